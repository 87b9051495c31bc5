//! The settings of the API server, its controllers, kube-proxy and CoreDNS.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value;

use super::field::Field;
use super::flags;
use super::groups::Draft;
use crate::problem::quoted;
use crate::read::SCHEDULER_KIND;
use crate::{Components, Distro, FlagValue, Flags, Role, parse_yaml};

const NODE_PORTS: (u16, u16) = (30000, 32767);
/// The admission plugin that restricts a worker's credential to that worker's own objects.
const NODE_RESTRICTION: &str = "NodeRestriction";
/// Files that kedger itself must read, to merge them into its own.
const MERGED_FILES: [&str; 2] = ["oidcCAFile", "authenticationConfigFile"];
/// Files without which the API server does not start.
const NEEDED_FILES: [&str; 6] = [
    "admissionControlConfigFile",
    "auditPolicyFile",
    "auditWebhookConfigFile",
    "authenticationTokenWebhookConfigFile",
    "authorizationWebhookConfigFile",
    "tokenAuthFile",
];

pub(super) fn read(spec: &Field, distro: Distro, dns_domain: Option<&str>) -> Components {
    let server = spec.get("kubeAPIServer");
    let mut api_server = flags::read(spec, "kubeAPIServer");
    keep_nodes_confined(&server, &mut api_server);
    add_issuers(&server, &mut api_server, dns_domain.unwrap_or_default());
    if let Some(extends) = server.get("serviceAccountExtendTokenExpiration").boolean() {
        let flag = "service-account-extend-token-expiration".to_owned();
        (api_server.0).insert(flag, FlagValue::One(extends.to_string()));
    }
    let modes = ["iptables", "ipvs", "nftables"].map(|mode| (mode, ()));
    spec.at("kubeProxy.proxyMode").choice(&modes);
    let resolvers = spec.at("kubeDNS.upstreamNameservers").items().into_iter();
    let always_allow = spec.at("authorization.alwaysAllow");
    Components {
        api_server,
        controller_manager: flags::read(spec, "kubeControllerManager"),
        scheduler: flags::read(spec, "kubeScheduler"),
        scheduler_config: scheduler_config(&spec.at("kubeScheduler.config"), distro),
        proxy: flags::read(spec, "kubeProxy"),
        node_ports: (server.get("serviceNodePortRange").parse(ports)).unwrap_or(NODE_PORTS),
        always_allow: always_allow.open() && !always_allow.is_absent(),
        own_encryption: own_encryption(&spec.get("encryptionConfig"), distro),
        corefile: spec.at("kubeDNS.externalCoreFile").plain(),
        upstream_resolvers: resolvers
            .filter_map(|item| item.required().text_that(resolver))
            .collect(),
        dns_pods: super::dns_pods::read(&spec.get("kubeDNS")),
    }
}

/// The files that the API server is told to read should be on every control plane.
pub(super) fn check_files(spec: &Field, groups: &[Draft]) {
    let groups = groups.iter().filter_map(|draft| draft.group.as_ref());
    let planes: Vec<_> = groups.filter(|it| it.role == Role::ControlPlane).collect();
    for key in MERGED_FILES.into_iter().chain(NEEDED_FILES) {
        let field = spec.get("kubeAPIServer").get(key);
        let Some(path) = field.text() else { continue };
        let texts: Option<Vec<_>> = planes
            .iter()
            .map(|it| it.customization.text_of(&path))
            .collect();
        let message = format!(
            "{} is not a file asset of every control plane",
            quoted(&path)
        );
        match texts {
            None if MERGED_FILES.contains(&key) => {
                field.refuse_with(message, "add it to spec.fileAssets");
            }
            None => field.warn(
                message,
                "unless the image has it, add it to spec.fileAssets",
            ),
            Some(texts) if key == "authenticationConfigFile" => {
                let is_mapping = |text: &&str| {
                    parse_yaml(&path, text).is_ok_and(|all| matches!(all[..], [Value::Object(_)]))
                };
                if !texts.iter().all(is_mapping) {
                    field.refuse(format!("{} is not one YAML mapping", quoted(&path)));
                }
            }
            Some(_) => {}
        }
    }
}

fn keep_nodes_confined(server: &Field, api_server: &mut Flags) {
    const ENABLE: &str = "enable-admission-plugins";
    let has = |flag, word| {
        let list = api_server.get(flag)?;
        Some(list.split(',').any(|one| one.trim() == word))
    };
    if has("disable-admission-plugins", NODE_RESTRICTION) == Some(true) {
        server.get("disableAdmissionPlugins").refuse_with(
            format!("cannot hold {NODE_RESTRICTION}"),
            "without it, any worker's credential can change every node",
        );
    }
    if ["Node", "RBAC"]
        .map(|mode| has("authorization-mode", mode))
        .contains(&Some(false))
        || has("authorization-mode", "AlwaysAllow") == Some(true)
    {
        server.get("authorizationMode").refuse_with(
            "must hold Node and RBAC, and not AlwaysAllow",
            "write Node,RBAC,Webhook",
        );
    }
    let mut plugins = Vec::from_iter(api_server.get(ENABLE).map(str::to_owned));
    plugins.extend(flags::words(&server.get("appendAdmissionPlugins")));
    if !plugins.is_empty() {
        let is_missing = has(ENABLE, NODE_RESTRICTION) != Some(true);
        plugins.extend(is_missing.then(|| NODE_RESTRICTION.to_owned()));
        let plugins = FlagValue::One(plugins.join(","));
        api_server.0.insert(ENABLE.to_owned(), plugins);
    }
}

/// The first issuer signs. The default one stays accepted, since running pods hold its tokens.
fn add_issuers(server: &Field, api_server: &mut Flags, dns_domain: &str) {
    const ISSUER: &str = "service-account-issuer";
    let usual = format!("https://kubernetes.default.svc.{dns_domain}");
    let mut issuers = vec![api_server.get(ISSUER).unwrap_or(&usual).to_owned()];
    let more = flags::words(&server.get("additionalServiceAccountIssuers"));
    for issuer in more.into_iter().chain([usual]) {
        if !issuers.contains(&issuer) {
            issuers.push(issuer);
        }
    }
    if issuers.len() > 1 {
        let issuers = FlagValue::Repeated(issuers);
        api_server.0.insert(ISSUER.to_owned(), issuers);
    }
}

fn ports(text: &str) -> Result<(u16, u16), String> {
    let range = text.split_once('-');
    let range = range.and_then(|(first, last)| Some((first.parse().ok()?, last.parse().ok()?)));
    range
        .filter(|(first, last)| (1..=*last).contains(first))
        .ok_or_else(|| format!("{} is not a range such as 30000-32767", quoted(text)))
}

fn resolver(text: &str) -> Result<(), String> {
    match text.parse::<IpAddr>().is_ok() || text.parse::<SocketAddr>().is_ok() {
        true => Ok(()),
        false => Err(format!("{} is not an address", quoted(text))),
    }
}

fn own_encryption(field: &Field, distro: Distro) -> bool {
    let is_wanted = field.boolean() == Some(true);
    if is_wanted && distro.is_all_in_one() {
        let help = format!("{distro} encrypts Secrets with keys of its own");
        field.refuse_with(format!("is not supported with {distro}"), help);
    }
    is_wanted
}

fn scheduler_config(field: &Field, distro: Distro) -> Option<Value> {
    if field.is_absent() {
        return None;
    }
    let config = field.value();
    let connection = &config["clientConnection"];
    if config["kind"] != SCHEDULER_KIND || !(connection.is_null() || connection.is_object()) {
        field.refuse(format!("must be a {SCHEDULER_KIND}"));
    } else if distro.is_all_in_one() {
        let help = format!("make it a file asset, and name that in spec.{distro}.server");
        field.refuse_with(format!("is not supported with {distro}"), help);
    }
    Some(config.clone())
}
