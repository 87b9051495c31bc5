//! The short, commented manifests that `kedger init` prints.

use serde_json::{Value, json};

use crate::create::new_cluster;
use crate::{CloudRules, Document, Kind, Manifests, Options, Problems, Role};

/// Stands in for the operator's addresses. It is reserved for documentation, so it admits nobody.
const EXAMPLE_RANGE: &str = "192.0.2.0/24";
/// For a cloud whose names kedger cannot know without credentials.
const EXAMPLE_TYPE: &str = "m1.medium";
const EXAMPLE_IMAGE: &str = "ubuntu-24.04";

/// The fields that `create cluster` writes only because kOps does.
const LEFT_OUT: [&str; 9] = [
    "authorization",
    "channel",
    "iam",
    "kubelet",
    "nodeLabels",
    "nonMasqueradeCIDR",
    "topology",
    "cpuRequest",
    "memoryRequest",
];

/// The comment above the first line that has each key.
#[rustfmt::skip]
const COMMENTS: [(&str, &str); 13] = [
    ("deletionProtection", "Set this to true once the cluster holds data. `kedger delete cluster` then refuses it."),
    ("etcdClusters", "Each control plane has one member of etcd, on a volume of its own."),
    ("manager", "Backups go beside the state. Keep the state in a bucket, so that they leave the machines."),
    ("kubernetesApiAccess", "Who may reach the Kubernetes API. It must include every computer that runs kedger."),
    ("kubernetesVersion", "To upgrade, raise this by one minor version at most."),
    ("networkCIDR", "The machines' private network. It cannot change later."),
    ("networking", "The pod network. It cannot change later."),
    ("sshAccess", "Who may reach SSH. It must include every computer that runs kedger."),
    ("subnets", "Machines in a Private subnet have no public address, and are reached through a bastion."),
    ("image", "A Debian or Ubuntu cloud image. A change replaces the group's machines."),
    ("machineType", "`kedger get machine-types` lists them. A change replaces the group's machines."),
    ("minSize", "The number of machines."),
    ("role", "Master is a control plane, Node a worker, and Bastion a jump host."),
];

/// The options of `kedger init`.
#[derive(Clone, Debug)]
pub struct Starter {
    pub options: Options,
    /// Three control planes, private machines, access lists and backups.
    pub is_production: bool,
}

/// The manifests as YAML with comments. They pass every check.
pub fn starter(starter: Starter, rules: &CloudRules) -> Result<String, Problems> {
    let Starter {
        mut options,
        is_production,
    } = starter;
    let mut to_do = Vec::new();
    if rules.defaults.machine_type.is_none() && options.node_size.is_none() {
        options.node_size = Some(EXAMPLE_TYPE.to_owned());
        options.control_plane_size = Some(EXAMPLE_TYPE.to_owned());
        to_do.push(format!(
            "Replace {EXAMPLE_TYPE} by a machine type of your cloud."
        ));
    }
    if rules.defaults.image.is_none() && options.image.is_none() {
        options.image = Some(EXAMPLE_IMAGE.to_owned());
        to_do.push(format!(
            "Replace {EXAMPLE_IMAGE} by an image of your cloud."
        ));
    }
    options.etcd_clusters = vec!["main".to_owned()];
    if is_production {
        (options.control_plane_count, options.node_count) = (Some(3), Some(3));
        if rules.roles.contains(&Role::Bastion) {
            (options.topology, options.bastion) = (Some("private".to_owned()), true);
        }
        if options.admin_access.is_empty() {
            options.admin_access.push(EXAMPLE_RANGE.to_owned());
            to_do.push(format!("Replace {EXAMPLE_RANGE} by your own addresses."));
        }
    }
    let Manifests {
        mut cluster,
        groups,
        ssh_keys,
    } = new_cluster(&options, rules)?;
    let spec = cluster.spec_mut();
    if let Some(main) = spec["etcdClusters"][0].as_object_mut() {
        main.remove("manager");
    }
    if is_production {
        spec["deletionProtection"] = false.into();
        spec["etcdClusters"][0]["manager"] =
            json!({ "backupInterval": "15m", "backupRetentionDays": 90 });
    }
    to_do.push("Preview with `kedger apply -f FILE`, and build by adding --yes.".to_owned());
    let documents = [cluster].into_iter().chain(groups).chain(ssh_keys);
    let documents = Vec::from_iter(documents.map(shortened));
    let header = String::from_iter(to_do.iter().map(|line| format!("# {line}\n")));
    Ok(header + &commented(&documents))
}

fn shortened(document: Document) -> Document {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, value| !LEFT_OUT.contains(&key.as_str()) && !value.is_null());
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = document.value().clone();
    strip(&mut value);
    Document::new(document.kind(), value, Default::default())
}

fn commented(documents: &[Document]) -> String {
    let mut unused = Vec::from(COMMENTS);
    let mut comment = |document: &Document| {
        let mut text = String::new();
        for line in document.to_yaml().lines() {
            let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
            let is_its = |(key, _): &mut (&str, &str)| {
                rest.split(':').next() == Some(key)
                    && (document.kind() == Kind::Cluster || *key != "subnets")
            };
            for (_, comment) in unused.extract_if(.., is_its) {
                text += &format!("{indent}# {comment}\n");
            }
            text += &format!("{line}\n");
        }
        text
    };
    Vec::from_iter(documents.iter().map(&mut comment)).join("---\n")
}
