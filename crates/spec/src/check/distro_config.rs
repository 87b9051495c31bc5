//! What passes through to k3s and rke2: `spec.k3s` and `spec.rke2`, of a cluster and of a group.

use std::collections::BTreeMap;

use serde_json::Value;

use super::config_keys::{CRITICAL_KEYS, config_keys, own_config_key};
use super::field::Field;
use super::groups::Draft;
use super::{Context, packaged};
use crate::problem::nearest;
use crate::taints::control_plane_taints;
use crate::{Config, Distro, DistroConfig, Group, GroupDistroConfig, Networking, Role};

pub(super) fn cluster(
    spec: &Field,
    distro: Distro,
    networking: Option<Networking>,
    has_metrics_server: bool,
    cx: &Context,
) -> DistroConfig {
    let Some(block) = block(spec, distro) else {
        return DistroConfig::default();
    };
    let server = block.get("server");
    let mut entries = config(&server, distro, true);
    let distro_config = DistroConfig {
        disabled: packaged::disabled(
            &block,
            distro,
            &mut entries,
            has_metrics_server,
            cx.defaults,
        ),
        server: entries,
        agent: config(&block.get("agent"), distro, false),
        registries: registries(&block.get("registries")),
    };
    let has_other = networking.is_some() && networking != distro.built_in_network();
    if let Some(backend) = distro_config.server.get("flannel-backend") {
        let field = server.get("flannel-backend");
        if has_other || backend == "none" {
            field.refuse_with("follows from the pod network", "set spec.networking");
        } else if !matches!(backend.as_str(), Some("vxlan" | "wireguard-native")) {
            let help = "a cloud's network routes no pod's address by itself";
            field.refuse_with("must be vxlan or wireguard-native", help);
        }
    }
    block.refuse_unread();
    distro_config
}

pub(super) fn group(spec: &Field, distro: Distro, role: Option<Role>) -> GroupDistroConfig {
    let Some(block) = block(spec, distro).filter(|block| !block.is_absent()) else {
        return GroupDistroConfig::default();
    };
    if role == Some(Role::Bastion) {
        block.refuse(format!("a bastion does not run {distro}"));
    }
    let entries = block.get("config");
    let config = config(&entries, distro, role != Some(Role::Node));
    for key in CRITICAL_KEYS.into_iter().chain(["disable"]) {
        if config.contains_key(key) {
            let help = format!("set it in the cluster's spec.{distro}.server");
            (entries.get(key)).refuse_with("must be the same on all control planes", help);
        }
    }
    let distro_config = GroupDistroConfig {
        config,
        environment: environment(&block.get("environment"), distro),
        before: scripts(&block.get("before")),
        after: scripts(&block.get("after")),
    };
    block.refuse_unread();
    distro_config
}

/// rke2 installs Canal with a Job that runs on a control plane, and tolerates only a few taints.
pub(super) fn check_room_for_canal(groups: &[Draft], distro_config: &DistroConfig) {
    let is_tolerated = |taint: &str| {
        let key = taint.split(['=', ':']).next().unwrap_or_default();
        match (key, taint.rsplit(':').next().unwrap_or_default()) {
            (_, "PreferNoSchedule") | ("CriticalAddonsOnly", _) => true,
            ("node-role.kubernetes.io/control-plane", effect) => effect == "NoSchedule",
            ("node-role.kubernetes.io/etcd", effect) => effect == "NoExecute",
            _ => false,
        }
    };
    let obstacle = |group: &Group| {
        let mut taints = control_plane_taints(group, distro_config).into_iter();
        taints.find(|taint| !is_tolerated(taint))
    };
    let servers = groups.iter().filter_map(|draft| {
        let group = draft.group.as_ref()?;
        (group.role == Role::ControlPlane).then(|| Some((draft, obstacle(group)?)))
    });
    let obstacles: Option<Vec<_>> = servers.collect();
    if let Some((draft, taint)) = obstacles.iter().flatten().next() {
        draft.root.at("spec.taints").refuse_with(
            format!("with the taint {taint}, no control plane admits the Job that installs Canal"),
            "use CriticalAddonsOnly=true:NoExecute, or another pod network",
        );
    }
}

/// The block of the chosen distribution. That of another distribution is refused.
fn block<'r, 'a>(spec: &Field<'r, 'a>, distro: Distro) -> Option<Field<'r, 'a>> {
    let mut own = None;
    for other in Distro::ALL
        .into_iter()
        .filter(|one| one.has_distro_config())
    {
        let field = spec.get(other.name());
        if other == distro {
            own = Some(field);
        } else if !field.is_absent() {
            field.refuse_with(
                format!("is for {other}, and the distribution is {distro}"),
                "remove it, or set spec.distribution",
            );
        }
    }
    own
}

fn config(mapping: &Field, distro: Distro, is_server: bool) -> Config {
    let known = config_keys(distro, is_server);
    let mut config = Config::new();
    for (written, field) in mapping.entries() {
        // Lists are appended to kedger's own, with or without the `+` suffix.
        let key = written.strip_suffix('+').unwrap_or(written);
        if !known.clone().any(|known| known == key) {
            let role = if is_server { "server" } else { "agent" };
            let help = match nearest(key, known.clone()) {
                _ if config_keys(distro, !is_server).any(|other| other == key) => {
                    format!("{distro} has it only for the other role")
                }
                Some(near) => format!("did you mean {near}?"),
                None => format!("`{distro} {role} --help` lists the keys"),
            };
            field.refuse_with(format!("is not a setting of `{distro} {role}`"), help);
        } else if let Some(help) = own_config_key(key) {
            field.refuse_with("is set by kedger", help);
        } else if let Some(value) = value(&field)
            && config.insert(key.to_owned(), value).is_some()
        {
            field.refuse(format!("repeats {key}"));
        }
    }
    config
}

fn value(field: &Field) -> Option<Value> {
    match field.value() {
        Value::Array(_) => {
            let items = field.items().into_iter();
            Some(items.filter_map(|item| item.required().text()).collect())
        }
        Value::Bool(_) => Some(field.value().clone()),
        _ => field.text().map(Value::from),
    }
}

/// The keys that the programs read are checked, and no message repeats a value.
fn registries(field: &Field) -> Option<Value> {
    let texts = |field: &Field, keys: &[&'static str]| {
        let entries = keys
            .iter()
            .filter_map(|key| Some((*key, field.get(key).text()?)));
        Value::from_iter(entries)
    };
    let mirror = |mirror: &Field| {
        let endpoints = mirror.get("endpoint").items().into_iter();
        let endpoints: Value = endpoints.filter_map(|one| one.required().text()).collect();
        let rewrites = mirror.get("rewrite").entries().into_iter();
        let rewrites = rewrites.filter_map(|(from, to)| Some((from, to.required().text()?)));
        let entries = [
            ("endpoint", endpoints),
            ("rewrite", Value::from_iter(rewrites)),
        ];
        mirror.refuse_unread();
        present(entries)
    };
    let config = |config: &Field| {
        let (auth, tls) = (config.get("auth"), config.get("tls"));
        let login = texts(&auth, &["username", "password", "auth", "identity_token"]);
        let mut files = texts(&tls, &["ca_file", "cert_file", "key_file"]);
        if let Some(skip) = tls.get("insecure_skip_verify").boolean() {
            files["insecure_skip_verify"] = skip.into();
        }
        [&auth, &tls, config]
            .into_iter()
            .for_each(Field::refuse_unread);
        present([("auth", login), ("tls", files)])
    };
    let each = |key, read: &dyn Fn(&Field) -> Value| {
        let entries = field.get(key).entries().into_iter();
        (key, entries.map(|(host, one)| (host, read(&one))).collect())
    };
    let all = present([each("mirrors", &mirror), each("configs", &config)]);
    field.refuse_unread();
    Some(all).filter(|all| !is_hollow(all))
}

fn present<const N: usize>(entries: [(&str, Value); N]) -> Value {
    let entries = entries.into_iter();
    entries.filter(|(_, value)| !is_hollow(value)).collect()
}

fn is_hollow(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

fn environment(mapping: &Field, distro: Distro) -> BTreeMap<String, String> {
    let prefix = format!("{}_", distro.name().to_uppercase());
    let variable = |(name, field): (&str, Field)| {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !name.chars().all(is_word) || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            field.refuse("is not the name of an environment variable");
        }
        let key = name.strip_prefix(&prefix).map(|rest| match rest {
            "URL" => "server".to_owned(),
            _ => rest.to_lowercase().replace('_', "-"),
        });
        if let Some(help) = key.as_deref().and_then(own_config_key) {
            field.refuse_with("is set by kedger", help);
        }
        (name.to_owned(), field.plain().unwrap_or_default())
    };
    mapping.entries().into_iter().map(variable).collect()
}

fn scripts(list: &Field) -> Vec<String> {
    let items = list.items().into_iter();
    items.filter_map(|item| item.plain()).collect()
}
