//! The configuration file of hetzner-k3s, in all its formats up to 2.6.

mod addons;
mod autoscaler;
mod cni;
mod commands;
mod datastore;
mod firewall;
mod input;
mod machines;
mod network;
mod pools;

use kedger_spec::{Distro, Kind, Manifests, Place, Problem, Problems, Source, Verbatim};
use serde_json::{Value, json};

use self::input::Input;
use crate::leave_out::leave_out;
use crate::secrets::Secrets;
use crate::sheet::Sheet;
use crate::{Imported, Setting};

const SECRET_KEYS: [&str; 9] = [
    "auth",
    "external_datastore_endpoint",
    "hetzner_token",
    "identity_token",
    "password",
    "robot_password",
    "robot_user",
    "s3_access_key",
    "s3_secret_key",
];
const UNKNOWN: &str = "is not a setting of hetzner-k3s, and is left out";
const UNNAMED: &str = "imported";

/// Each list of arguments, its key in k3s's configuration, and whether agents get it too.
#[rustfmt::skip]
const ARGUMENTS: [(&str, &str, bool); 6] = [
    ("kube_api_server_args", "kube-apiserver-arg", false),
    ("kube_scheduler_args", "kube-scheduler-arg", false),
    ("kube_controller_manager_args", "kube-controller-manager-arg", false),
    ("kube_cloud_controller_manager_args", "kube-cloud-controller-manager-arg", false),
    ("kube_proxy_args", "kube-proxy-arg", false),
    ("kubelet_args", "kubelet-arg", true),
];

/// The manifests of a cluster like the one that the file describes, or all that is wrong with it.
pub fn hetzner_k3s(source: &Source, setting: Setting) -> Result<Imported, Problems> {
    let mut secrets = Secrets::default();
    let file = parse(source).map_err(|problem| secrets.mask(problem))?;
    secrets.collect(&file.value, &SECRET_KEYS);
    secrets.collect(&addons::registries_in(&file.value), &SECRET_KEYS);

    let found = file.inspect(UNKNOWN, |root| {
        let input = Input::new(root, &secrets);
        (
            convert(&input, setting),
            input.needless(),
            lost_defaults(&input),
        )
    });
    if !found.errors.is_empty() {
        return Err(secrets.mask_all(found.errors));
    }
    let ((mut manifests, needless, lost_defaults), mut warnings) = (found.value, found.warnings);
    refuse_secrets(&manifests, &secrets)?;
    warnings.extend(leave_out(&mut manifests, setting.check));
    warnings.extend((setting.check)(&manifests).map_err(|all| secrets.mask_all(all.0))?);
    warnings.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(Imported {
        manifests,
        warnings: secrets.mask_all(warnings).0,
        needless,
        lost_defaults,
    })
}

fn parse(source: &Source) -> Result<Verbatim, Problem> {
    let file = Verbatim::parse(&source.name, source.text()?.as_bytes())?;
    let (message, help) = match &file.value {
        Value::Object(keys) if keys.contains_key("apiVersion") => (
            "this is a manifest, not a configuration of hetzner-k3s",
            "`kedger create -f` reads manifests",
        ),
        Value::Object(_) => return Ok(file),
        _ => (
            "this is not a configuration of hetzner-k3s",
            "give the file with cluster_name and masters_pool that `hetzner-k3s create --config` reads",
        ),
    };
    let (file, line) = (source.name.clone(), 1);
    Err(Problem::new(Some(Place::Line { file, line }), message).with_help(help))
}

fn convert(input: &Input, setting: Setting) -> Manifests {
    let mut cluster = Sheet::default();
    cluster.attribute("", &input.root);
    let name = name(input, setting.name, &mut cluster);
    basics(input, &mut cluster);
    arguments(input, &mut cluster);
    cni::convert(input, &mut cluster);
    addons::convert(input, &mut cluster);
    datastore::convert(input, &mut cluster);
    let topology = network::convert(input, &mut cluster);
    let groups = pools::convert(input, topology, &mut cluster).into_iter();
    let mut manifests = Manifests {
        cluster: cluster.finish(Kind::Cluster, &name, &name),
        groups: groups
            .map(|(group, sheet)| sheet.finish(Kind::InstanceGroup, &group, &name))
            .collect(),
        ssh_keys: Vec::new(),
    };
    network::ssh_key(input, setting.read, &mut manifests);
    manifests
}

fn name(input: &Input, chosen: Option<&str>, cluster: &mut Sheet) -> String {
    let field = input.at("cluster_name").required();
    if let Some(chosen) = chosen {
        input.pass_over(&field);
        return chosen.to_owned();
    }
    cluster.attribute("metadata.name", &field);
    input::filled(&field, UNNAMED).unwrap_or_else(|| UNNAMED.to_owned())
}

fn basics(input: &Input, cluster: &mut Sheet) {
    cluster.set("cloudProvider", "hetzner");
    cluster.set("distribution", Distro::K3s.name());
    cluster.set("authorization", json!({"rbac": {}}));
    let version = input.at("k3s_version").required();
    if let Some(text) = input::filled(&version, "the stable channel") {
        cluster.put("kubernetesVersion", text, &version);
    }

    let protected = input.at("protect_against_deletion").boolean();
    cluster.set("deletionProtection", protected.unwrap_or(!input.is_early));

    let format = input.at("config_format_version");
    match format.text().as_deref() {
        None | Some("1") => input.pass_over(&format),
        Some(_) => format.warn(
            "is read as format 1, the only one that kedger knows",
            "compare the manifests with the file",
        ),
    }
    for key in ["hetzner_token", "kubeconfig_path"] {
        input.pass_over(&input.at(key));
    }
}

/// These are on without any key in the file, so no line can be warned about.
fn lost_defaults(input: &Input) -> Vec<&'static str> {
    let root = input.root.value();
    let ipv6 = [
        &root["networking"]["public_network"]["ipv6"],
        &root["enable_public_net_ipv6"],
    ];
    let has_ipv6 = ipv6.into_iter().all(Value::is_null);
    let lost = has_ipv6.then_some("public IPv6 addresses").into_iter();
    lost.chain(["answers to ping", "fail2ban"]).collect()
}

fn arguments(input: &Input, cluster: &mut Sheet) {
    for (from, key, has_agents) in ARGUMENTS {
        for (text, item) in input.lines(&input.at(from), "add it under spec.k3s") {
            cluster.push(&format!("k3s.server.{key}"), text.as_str(), &item);
            if has_agents {
                cluster.push(&format!("k3s.agent.{key}"), text, &item);
            }
        }
    }
}

/// A YAML alias can put a secret into any field.
fn refuse_secrets(manifests: &Manifests, secrets: &Secrets) -> Result<(), Problem> {
    let mut documents = [&manifests.cluster].into_iter().chain(&manifests.groups);
    match documents.find(|document| secrets.are_in(&document.to_yaml())) {
        None => Ok(()),
        Some(document) => {
            let message = format!("a secret would be printed in this {}", document.kind());
            Err(Problem::new(document.place(""), message)
                .with_help("take it out of the names, labels and other settings"))
        }
    }
}
