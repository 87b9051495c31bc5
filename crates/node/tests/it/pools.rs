//! What all the servers of an autoscaled pool get.

use kedger_node::{File, Login, Node, NodeEndpoints, Pool, rancher, shared_cloud_config, upstream};
use kedger_pki::SshKey;
use kedger_release::Arch;
use kedger_spec::{Distro, Networking, Options, Role};

use crate::Cluster;

const POOL: &str = "nodes-zone-a-k8s-local-1f2e7k2m9x0c";

fn files(version: &str) -> Vec<File> {
    let options = Options {
        kubernetes_version: Some(version.to_owned()),
        ..Options::default()
    };
    let mut cluster = Cluster::of(options, Arch::Amd64);
    cluster.spec.networking = Networking::Cilium;
    let labels = [("kedger/pool".to_owned(), POOL.to_owned())].into();
    let node = Node {
        name: POOL,
        has_controller: false,
        pool: Some(Pool {
            labels: &labels,
            provider_prefix: "cloud://",
        }),
        ..cluster.node(Role::Node)
    };
    let node_endpoints = NodeEndpoints {
        api: "10.0.0.254:443".parse().unwrap(),
        mirror: None,
        gateway: None,
    };
    match cluster.spec.distribution {
        Distro::Kubernetes => upstream::user_data_files(&node, &node_endpoints).unwrap(),
        _ => rancher::user_data_files(&node, &node_endpoints).unwrap(),
    }
}

#[test]
fn a_pools_user_data_has_its_labels_and_nothing_of_one_machine() {
    for version in ["1.34.3", "v1.34.3+k3s1", "v1.24.8+rke2r1"] {
        let files = files(version);
        let has = |text: &str| files.iter().any(|file| file.expose().contains(text));
        assert!(
            has(&format!("kedger/pool={POOL}")) && has("cloud://"),
            "{version}"
        );
        for own in ["hostname-override", "node-name", "cloud-provider=external"] {
            assert!(!has(own), "{version} has {own}");
        }
        assert!(
            files
                .iter()
                .all(|file| !file.path.ends_with("node/password"))
        );
        let login = Login {
            host_key: &SshKey::generate().unwrap(),
            authorized_keys: Vec::new(),
        };
        let user_data = shared_cloud_config(&login, &files);
        assert!(!user_data.contains("\"hostname\""));
        crate::leaves_the_operator_room(user_data);
        for default in ["kedger/limits 256", "podPidsLimit", "shutdownGracePeriod"] {
            assert!(has(default), "{version} lacks {default}");
        }
    }
}

#[test]
fn a_pools_limits_come_before_its_rights_where_kubernetes_has_policies() {
    let kinds = |minor| {
        let rights = upstream::pool_rights(&Cluster::new(minor, Arch::Amd64).spec, POOL);
        Vec::from_iter(rights.iter().map(|object| object["kind"].clone()))
    };
    let (policy, right) = ("ValidatingAdmissionPolicy", "ClusterRoleBinding");
    assert_eq!(kinds(29), [right; 2]);
    assert_eq!(
        kinds(30),
        [policy, &format!("{policy}Binding"), right, right]
    );
}
