//! `kedger import`

mod commands;
mod everything;
mod kops;
mod networks;
mod wrong;

use std::fs;

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};
use crate::support::shared;

const SMALL: &str = "\
cluster_name: shop
k3s_version: v1.36.3+k3s1
masters_pool:
  instance_type: cx23
worker_node_pools:
- name: web
  instance_type: cx33
  instance_count: 2
";

/// An import that has succeeded, and that `create -f` has accepted.
struct Moved {
    manifests: Vec<Value>,
    printed: String,
    said: String,
}

fn import(operator: &Operator, file: impl AsRef<[u8]>) -> Ran {
    operator.write("in.yaml", file);
    operator.kedger("import hetzner-k3s in.yaml")
}

/// The import of a file from a public report.
fn report(name: &str) -> Option<Moved> {
    let file = shared(&format!("cases/reports/{name}.yaml"))?;
    Some(Moved::of(&fs::read_to_string(file).unwrap()))
}

impl Moved {
    #[track_caller]
    fn of(file: &str) -> Self {
        Self::by(&Operator::new(), file)
    }

    #[track_caller]
    fn by(operator: &Operator, file: &str) -> Self {
        let ran = import(operator, file);
        let (said, printed) = (ran.stderr.clone(), ran.succeeds());
        assert!(!operator.store().exists());
        operator.write("out.yaml", &printed);
        let stored = operator.kedger("create -f out.yaml");
        assert!(
            !stored.stderr.contains("is not a known field"),
            "{stored:?}"
        );
        stored.succeeds();
        Self {
            manifests: kedger_spec::parse_yaml("out.yaml", &printed).unwrap(),
            printed,
            said,
        }
    }

    /// The `spec` of the manifest of that name.
    #[track_caller]
    fn spec(&self, name: &str) -> &Value {
        let mut all = self.manifests.iter();
        &all.find(|one| one["metadata"]["name"] == name).unwrap()["spec"]
    }

    /// Each group's name, type, place and sizes.
    fn groups(&self) -> Vec<String> {
        let all = self.manifests.iter();
        let line = |group: &Value| {
            let (name, spec) = (&group["metadata"]["name"], &group["spec"]);
            let (size, place) = (&spec["machineType"], &spec["subnets"][0]);
            let line = format!(
                "{name} {size} {place} {}-{}",
                spec["minSize"], spec["maxSize"]
            );
            line.replace('"', "")
        };
        all.filter(|one| one["kind"] == "InstanceGroup")
            .map(line)
            .collect()
    }

    /// Without those that depend on today's date.
    fn warnings(&self) -> Vec<&str> {
        let all = self
            .said
            .lines()
            .filter_map(|it| it.strip_prefix("warning: "));
        all.filter(|it| !it.contains("end of life")).collect()
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(self.said.contains(words), "no {words:?} in:\n{}", self.said);
    }
}

#[test]
fn all_of_the_upstream_examples_convert() {
    let Some(folder) = shared("data/hetzner-k3s") else {
        return;
    };
    let spread =
        |size| ["fsn1", "hel1", "nbg1"].map(|at| format!("control-plane-{at} {size} {at} 1-1"));
    let together = |size, at| [1, 2, 3].map(|n| format!("control-plane-{at}-{n} {size} {at} 1-1"));
    #[rustfmt::skip]
    let examples: [(_, _, &[&str]); 7] = [
        ("docs-full-reference", spread("cpx22"), &["small-static cpx22 hel1 4-4", "medium-autoscaled cpx32 fsn1 0-3"]),
        ("docs-hello-world", spread("cpx22"), &["small cpx22 hel1 4-4", "big cpx32 fsn1 0-3"]),
        ("docs-large-cluster", spread("cpx32"), &["compute cpx42 nbg1 5-50", "storage cpx52 hel1 3-20"]),
        ("docs-small-cluster", together("cpx22", "nbg1"), &["workers cpx32 nbg1 1-5"]),
        ("e2e-config-simple", together("cpx11", "fsn1"), &["pool1 cpx11 fsn1 1-1"]),
        ("e2e-config-sshport-image", together("cpx11", "fsn1"), &["pool1 cpx11 fsn1 1-1"]),
        ("readme", spread("cpx22"), &["workers cpx32 hel1 3-3"]),
    ];
    let files = fs::read_dir(&folder)
        .unwrap()
        .map(|one| one.unwrap().path());
    let files = files.filter(|path| path.extension() == Some("yaml".as_ref()));
    assert_eq!(files.count(), examples.len());
    for (name, masters, workers) in examples {
        let file = fs::read_to_string(folder.join(format!("{name}.yaml"))).unwrap();
        let moved = Moved::of(&file);
        let mut groups = moved.groups();
        groups[..3].sort();
        assert_eq!(groups[..3], masters, "{name}");
        assert_eq!(groups[3..], *workers, "{name}");
        let scales = moved.manifests[0]["spec"]["clusterAutoscaler"]["enabled"] == true;
        assert_eq!(scales, file.contains("max_instances"), "{name}");
        assert!(!moved.said.contains("is not a setting"), "{}", moved.said);
    }
}

#[test]
fn what_a_file_leaves_out_has_the_defaults_of_hetzner_k3s() {
    let moved = Moved::of(SMALL);
    assert_eq!(
        *moved.spec("shop"),
        json!({
            "api": {"loadBalancer": {"type": "None"}},
            "authorization": {"rbac": {}},
            "cloudProvider": "hetzner",
            "deletionProtection": true,
            "distribution": "k3s",
            "etcdClusters": [{"name": "main", "etcdMembers": [{"name": "fsn1", "instanceGroup": "control-plane-fsn1"}]}],
            "k3s": {
                "registries": {"mirrors": {"*": {}}},
                "server": {
                    "embedded-registry": true, "flannel-backend": "wireguard-native",
                    "etcd-snapshot-retention": 24, "etcd-snapshot-schedule-cron": "0 * * * *",
                },
            },
            "kubernetesApiAccess": ["0.0.0.0/0"],
            "kubernetesVersion": "v1.36.3+k3s1",
            "networkCIDR": "10.0.0.0/16",
            "networking": {"flannel": {}},
            "nodePortAccess": ["0.0.0.0/0", "::/0"],
            "podCIDR": "10.244.0.0/16",
            "serviceClusterIPRange": "10.43.0.0/16",
            "sshAccess": ["0.0.0.0/0"],
            "subnets": [{"name": "fsn1", "type": "Public", "zone": "fsn1"}],
        })
    );
    assert_eq!(
        moved.groups(),
        ["control-plane-fsn1 cx23 fsn1 1-1", "web cx33 fsn1 2-2"]
    );
    assert_eq!(moved.spec("web")["image"], "ubuntu-24.04");
    moved.says("these defaults of hetzner-k3s: public IPv6 addresses, answers to ping, fail2ban");
}

#[test]
fn what_every_file_has_gets_no_warning() {
    let moved = Moved::of(&format!(
        "{SMALL}hetzner_token: hush-token\nkubeconfig_path: ./kubeconfig\n\
         networking: {{ssh: {{port: 22, use_agent: true, private_key_path: ~/.ssh/id_ed25519}}}}\n"
    ));
    assert_eq!(moved.warnings(), [""; 0]);
    moved.says("need nothing in the manifests: hetzner_token, kubeconfig_path");
}

#[test]
fn a_file_from_before_2_0_has_its_own_keys_and_defaults() {
    let moved = Moved::of(
        "cluster_name: old
k3s_version: v1.26.4+k3s1
public_ssh_key_path: none.pub
ssh_allowed_networks: [203.0.113.7/32]
api_allowed_networks: [203.0.113.0/24]
private_network_subnet: 10.1.0.0/16
existing_network: backbone
location: nbg1
post_create_commands: [apt update, shutdown -r now]
masters: {instance_type: cx23, instance_count: 1}
worker_node_pools:
- {name: a, instance_type: cx23, labels: {purpose: worker}, taints: {gpu: 'only:NoSchedule'}}
",
    );
    let (cluster, group) = (moved.spec("old"), moved.spec("a"));
    assert_eq!(
        moved.groups(),
        ["control-plane-nbg1 cx23 nbg1 1-1", "a cx23 nbg1 1-1"]
    );
    for (found, expected) in [
        (
            &cluster["k3s"],
            json!({"server": {"flannel-backend": "vxlan"}}),
        ),
        (&cluster["sshAccess"], json!(["203.0.113.7/32"])),
        (&cluster["kubernetesApiAccess"], json!(["203.0.113.0/24"])),
        (&cluster["nodePortAccess"], json!([])),
        (&cluster["networkCIDR"], json!("10.1.0.0/16")),
        (&cluster["networkID"], json!("backbone")),
        (&cluster["deletionProtection"], json!(false)),
        (&group["image"], json!("ubuntu-22.04")),
        (&group["nodeLabels"], json!({"purpose": "worker"})),
        (&group["taints"], json!(["gpu=only:NoSchedule"])),
        (
            &group["k3s"],
            json!({"before": ["#!/bin/sh\nset +e\ntrap 'exit 0' EXIT\napt update\n"]}),
        ),
    ] {
        assert_eq!(*found, expected);
    }
    moved.says("in.yaml:9: post_create_commands[1]: is left out");
    assert!(!moved.said.contains("is taken for"), "{}", moved.said);
}

#[test]
fn a_key_that_has_moved_is_taken_with_a_warning_unless_its_successor_is_there() {
    let moved = Moved::of(&format!(
        "{SMALL}cluster_cidr: 10.244.0.0/15\nservice_cidr: 10.96.0.0/16\ndisable_flannel: true\n\
         networking: {{service_cidr: 10.97.0.0/16}}\n"
    ));
    let cluster = moved.spec("shop");
    assert_eq!(cluster["podCIDR"], "10.244.0.0/15");
    assert_eq!(cluster["serviceClusterIPRange"], "10.97.0.0/16");
    assert_eq!(cluster["networking"], json!({"cni": {}}));
    moved.says("in.yaml:9: cluster_cidr: is taken for networking.cluster_cidr");
    moved.says("in.yaml:10: service_cidr: is left out for networking.service_cidr");
}

#[test]
fn a_templates_variables_are_named_and_never_read_from_the_environment() {
    let mut operator = Operator::new();
    operator.variables = vec![("NAME".to_owned(), "laptop".to_owned())];
    let template = SMALL.replace("shop", "$NAME") + "image: ${IMAGE}\n";
    let moved = Moved::by(&operator, &template);
    assert_eq!(moved.manifests[0]["metadata"]["name"], "imported");
    assert_eq!(moved.spec("web")["image"], "ubuntu-24.04");
    moved.says("in.yaml:1: cluster_name: $NAME has not been filled in");
    moved.says("in.yaml:9: image: ${IMAGE} has not been filled in");

    let named = operator.kedger("import hetzner-k3s in.yaml --name next");
    assert_eq!(named.succeeds(), moved.printed.replace("imported", "next"));
    (operator.kedger("import hetzner-k3s in.yaml --name Next")).fails_saying(&["--name: \"Next\""]);
    // No default can stand for an allow-list.
    let open = format!("{SMALL}networking: {{allowed_networks: {{ssh: [$OFFICE]}}}}\n");
    import(&operator, open).fails_saying(&["in.yaml:9", "\"$OFFICE\" is not an address range"]);
}
