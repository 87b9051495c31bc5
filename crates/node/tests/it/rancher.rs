//! What the machines of k3s and rke2 get.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_node::{
    File, Login, Node, NodeComponent, NodeConfig, NodeEndpoints, Placement, cloud_config, rancher,
};
use kedger_release::Arch;
use kedger_spec::{Distro, Group, Networking, Options, Role, config_keys, own_config_key};
use serde_json::{Value, json};

use crate::{Cluster, OWN, by_path, transcript};

const BALANCER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const VERSIONS: [&str; 2] = ["v1.34.3+k3s1", "v1.24.8+rke2r1"];

fn cluster(version: &str) -> Cluster {
    let options = Options {
        kubernetes_version: Some(version.to_owned()),
        control_plane_count: Some(3),
        ..Options::default()
    };
    Cluster::of(options, Arch::Amd64)
}

fn node_endpoints() -> NodeEndpoints {
    NodeEndpoints {
        api: (BALANCER, rancher::API_PORT).into(),
        mirror: None,
        gateway: None,
    }
}

fn servers(cluster: &Cluster) -> impl Iterator<Item = &Group> {
    let groups = cluster.spec.groups.iter();
    groups.filter(|group| group.role == Role::ControlPlane)
}

fn user_data(cluster: &Cluster, role: Role) -> Vec<File> {
    rancher::user_data_files(&cluster.node(role), &node_endpoints()).unwrap()
}

/// Those in its user data, and those that come over SSH.
fn agents_files(cluster: &Cluster) -> Vec<File> {
    let secret = rancher::worker_secret_files(&cluster.node(Role::Node), &node_endpoints());
    [user_data(cluster, Role::Node), secret.unwrap()].concat()
}

/// What each server gets over SSH.
fn secrets(cluster: &Cluster, founding: bool) -> Vec<Vec<File>> {
    let placement = Placement {
        address: OWN,
        peers: servers(cluster)
            .map(|one| (one.name.clone(), OWN))
            .collect(),
        devices: [("main".to_owned(), "/dev/main".to_owned())].into(),
        api: vec![BALANCER.into()],
        founding,
    };
    let node = cluster.node(Role::ControlPlane);
    let files = |group| rancher::secret_files(&Node { group, ..node }, &placement).unwrap();
    servers(cluster).map(files).collect()
}

fn config(files: &[File], name: &str) -> Value {
    let file = files.iter().find(|file| file.path.ends_with(name)).unwrap();
    kedger_spec::parse_yaml(name, file.expose())
        .unwrap()
        .remove(0)
}

fn node_config(cluster: &Cluster, role: Role) -> NodeConfig {
    let api = [BALANCER.into()];
    let addresses = (role == Role::ControlPlane).then_some((OWN, &api[..]));
    rancher::node_config(&cluster.node(role), &node_endpoints(), addresses).unwrap()
}

#[test]
fn a_k3s_founders_files() {
    insta::assert_snapshot!(transcript(secrets(&cluster(VERSIONS[0]), true).remove(0)));
}

#[test]
fn a_second_rke2_servers_files() {
    insta::assert_snapshot!(transcript(secrets(&cluster(VERSIONS[1]), true).remove(1)));
}

#[test]
fn an_rke2_agents_files() {
    insta::assert_snapshot!(transcript(agents_files(&cluster(VERSIONS[1]))));
}

#[test]
fn one_server_founds_once_and_all_others_join_at_the_supervisors_port() {
    for (version, port) in VERSIONS.into_iter().zip([6443, 9345]) {
        let (cluster, url) = (
            cluster(version),
            json!(format!("https://{BALANCER}:{port}")),
        );
        let (first, later) = (secrets(&cluster, true), secrets(&cluster, false));
        let founder = config(&first[0], "/config.yaml");
        assert_eq!(founder.get("server"), None);
        assert_eq!(founder.get("cluster-init").is_some(), port == 6443);
        assert_eq!(
            config(&first[0], "/founding"),
            config(&later[0], "/config.yaml")
        );

        let agent = agents_files(&cluster);
        for files in first[1..].iter().chain(&later).chain([&agent]) {
            let config = config(files, "/config.yaml");
            assert_eq!(
                (&config["server"], config.get("cluster-init")),
                (&url, None)
            );
            let founds =
                |file: &File| file.path.contains("/tls/") || file.path.ends_with("/founding");
            assert!(!files.iter().any(founds));
        }
    }
}

#[test]
fn every_key_is_one_that_the_program_takes_and_that_a_manifest_cannot_break() {
    let open = [
        "disable",
        "disable-network-policy",
        "flannel-backend",
        "secrets-encryption",
        "tls-san",
        "node-taint",
    ];
    for version in VERSIONS {
        for networking in [
            Networking::Flannel,
            Networking::Canal,
            Networking::Kubenet,
            Networking::Cilium,
        ] {
            let mut cluster = cluster(version);
            cluster.spec.networking = networking;
            cluster.spec.kube_proxy = networking != Networking::Cilium;
            let roles = [
                (secrets(&cluster, true).remove(0), true),
                (agents_files(&cluster), false),
            ];
            for (files, is_server) in roles {
                let known: BTreeSet<_> =
                    config_keys(cluster.spec.distribution, is_server).collect();
                for key in config(&files, "/config.yaml").as_object().unwrap().keys() {
                    assert!(known.contains(key.as_str()), "{version}: {key}");
                    let may_be_set = open.contains(&key.as_str()) || key.ends_with("-arg");
                    assert_eq!(own_config_key(key).is_none(), may_be_set, "{key}");
                }
            }
        }
    }
}

#[test]
fn user_data_holds_no_token_and_leaves_the_operator_room() {
    for version in VERSIONS {
        let cluster = cluster(version);
        let login = Login {
            host_key: &cluster.keys.ssh,
            authorized_keys: vec![&cluster.keys.ssh.public; 3],
        };
        for role in [Role::ControlPlane, Role::Node] {
            let files = user_data(&cluster, role);
            let holds = |text: &str| files.iter().any(|file| file.expose().contains(text));
            let password = |of| cluster.keys.password(of).expose().to_owned();
            assert!(!holds("PRIVATE KEY") && !holds(&password("server")));
            assert!(!holds(&password("agent")));
            crate::leaves_the_operator_room(cloud_config("machine", &login, &files));
        }
    }
}

#[test]
fn a_token_pins_the_very_bytes_of_the_ca_that_the_founder_gets() {
    let cluster = cluster(VERSIONS[0]);
    let founder = by_path(secrets(&cluster, true).remove(0));
    let ca = &founder["/var/lib/rancher/k3s/server/tls/server-ca.crt"];
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, ca.as_bytes()));
    assert_eq!(
        by_path(agents_files(&cluster))["/etc/rancher/k3s/token"],
        format!(
            "K10{hash}::node:{}",
            founder["/etc/rancher/k3s/agent-token"]
        )
    );
}

#[test]
fn control_planes_are_tainted_only_while_there_are_workers() {
    let mut cluster = cluster(VERSIONS[1]);
    let taints = |cluster: &Cluster| {
        config(&secrets(cluster, true)[0], "/config.yaml")["node-taint"].clone()
    };
    let hashes = node_config(&cluster, Role::ControlPlane).hashes();
    assert_eq!(
        taints(&cluster),
        json!(["node-role.kubernetes.io/control-plane:NoSchedule"])
    );
    cluster.spec.groups.retain(|group| group.role != Role::Node);
    assert_eq!(taints(&cluster), Value::Null);
    assert_eq!(
        node_config(&cluster, Role::ControlPlane).hashes(),
        hashes,
        "that needs no restart"
    );
}

#[test]
fn the_operators_lists_add_to_kedgers_and_credentials_go_where_only_root_reads() {
    let mut cluster = cluster(VERSIONS[0]);
    let hostile = "a: 'b' $(c) #\n- yes";
    let own = json!({ "kubelet-arg": hostile, "disable": ["runtimes"], "v": "1", "etcd-s3-secret-key": "0123" });
    cluster.spec.distro_config.server = serde_json::from_value(own).unwrap();
    for group in &mut cluster.spec.groups {
        group.distro_config.config = BTreeMap::from([("v".to_owned(), json!("2"))]);
        group.distro_config.environment =
            BTreeMap::from([("A".to_owned(), "\"$b\" \\ %c\nd".to_owned())]);
    }
    let files = secrets(&cluster, false).remove(0);
    let plain = config(&files, "/config.yaml");
    assert_eq!(
        plain["kubelet-arg"],
        json!([
            "cloud-provider=external",
            "config=/etc/kedger/kubelet.json",
            hostile
        ])
    );
    assert_eq!(
        (&plain["disable"], &plain["v"]),
        (
            &json!([
                "coredns",
                "local-storage",
                "metrics-server",
                "servicelb",
                "traefik",
                "runtimes"
            ]),
            &json!("2")
        )
    );
    assert_eq!(
        config(&files, "secrets.yaml"),
        json!({ "etcd-s3-secret-key": "0123" })
    );
    assert!(!transcript(files.clone()).contains("0123"));
    assert_eq!(
        by_path(files)["/etc/kedger/environment"],
        "A=\"\\\"\\$b\\\" \\\\ %c\nd\"\nCATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS=\"3653\"\n"
    );
}

#[test]
fn whatever_restarts_a_server_counts_as_its_api_and_agents_certificates_are_renewed_too() {
    let mut cluster = cluster(VERSIONS[0]);
    assert_eq!(cluster.spec.distribution, Distro::K3s);
    let roles = [
        (Role::ControlPlane, NodeComponent::Api),
        (Role::Node, NodeComponent::Agent),
    ];
    let before = roles.map(|(role, _)| node_config(&cluster, role).hashes());
    cluster.spec.distro_config.registries = Some(json!({ "mirrors": { "r.test": {} } }));
    for ((role, component), before) in roles.into_iter().zip(before) {
        let node_config = node_config(&cluster, role);
        let mut changed = node_config.hashes();
        changed.retain(|component, print| before[component] != *print);
        assert_eq!(Vec::from_iter(changed.into_keys()), [component]);
        let left = node_config
            .expires()
            .unwrap()
            .duration_since(Timestamp::now());
        assert_eq!(left.as_hours() / 24, 3652);
        assert_eq!(
            node_config.renewal().is_secret(),
            role == Role::ControlPlane
        );
    }
}

#[test]
fn kops_settings_become_arguments_registries_and_variables() {
    let set = [
        "kubelet.maxPods=50",
        "kubelet.shutdownGracePeriod=45s",
        "kubeAPIServer.eventTTL=2h",
        "containerd.registryMirrors=docker.io=https://a.example,https://b.example",
        "egressProxy.httpProxy.host=proxy.example",
        "fileAssets[0].path=/etc/audit.yaml",
    ];
    let options = Options {
        kubernetes_version: Some(VERSIONS[0].to_owned()),
        set: set.map(|field| format!("spec.{field}")).into(),
        ..Options::default()
    };
    let cluster = Cluster::of(options, Arch::Amd64);
    let (agent, server) = (agents_files(&cluster), &secrets(&cluster, false)[0]);
    for files in [&agent, server] {
        assert_eq!(
            config(files, "config.yaml")["kubelet-arg"],
            json!([
                "cloud-provider=external",
                "max-pods=50",
                "config=/etc/kedger/kubelet.json"
            ])
        );
        assert_eq!(config(files, "kubelet.json")["shutdownGracePeriod"], "45s");
        let mirrors = &config(files, "registries.yaml")["mirrors"];
        assert_eq!(
            mirrors["docker.io"]["endpoint"],
            json!(["https://a.example", "https://b.example"])
        );
        let files = by_path(files.clone());
        assert!(
            files["/etc/kedger/environment"].contains("HTTPS_PROXY=\"http://proxy.example:80\"")
        );
        assert!(files.contains_key("/etc/audit.yaml"));
    }
    let arguments = |files| config(files, "config.yaml")["kube-apiserver-arg"].clone();
    assert_eq!(
        arguments(server).as_array().unwrap().last().unwrap(),
        "event-ttl=2h"
    );
    assert_eq!(arguments(&agent), Value::Null);
}

#[test]
fn a_file_asset_cannot_take_the_place_of_a_servers_configuration() {
    let options = Options {
        kubernetes_version: Some(VERSIONS[0].to_owned()),
        set: vec!["spec.fileAssets[0].path=/etc/rancher/k3s/config.yaml".to_owned()],
        ..Options::default()
    };
    let cluster = Cluster::of(options, Arch::Amd64);
    let refusal = rancher::user_data_files(&cluster.node(Role::ControlPlane), &node_endpoints());
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("kedger's own /etc/rancher")
    );
}
