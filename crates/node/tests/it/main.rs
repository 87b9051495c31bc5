//! What machines get, for every supported version and architecture.
#![allow(clippy::unwrap_used)]

mod defaults;
mod pools;
mod rancher;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_node::{File, Login, Node, NodeEndpoints, Placement, bastion, cloud_config, upstream};
use kedger_pki::{Keys, SshKey};
use kedger_release::{Arch, Release, SUPPORTED_MINORS};
use kedger_spec::{CloudRules, Defaults, Networking, Options, Role, Spec, UserDataPart};

const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);

struct Cluster {
    spec: Spec,
    keys: Keys,
    release: Release,
}

impl Cluster {
    fn new(minor: u64, arch: Arch) -> Self {
        let options = Options {
            kubernetes_version: Some(format!("1.{minor}.3")),
            ..Options::default()
        };
        Self::of(options, arch)
    }

    fn of(options: Options, arch: Arch) -> Self {
        let defaults = Defaults {
            networking: Networking::Kubenet,
            image: Some("image".to_owned()),
            machine_type: Some("type".to_owned()),
            network_cidr: Some("10.0.0.0/16".parse().unwrap()),
            ..Defaults::kops()
        };
        let rules = CloudRules {
            defaults,
            default_zone: Some("zone".to_owned()),
            networking: vec![Networking::Kubenet],
            roles: vec![Role::ControlPlane, Role::Node, Role::Bastion],
            needs_gateway: true,
            ..CloudRules::basic("test")
        };
        let options = Options {
            name: "a.k8s.local".to_owned(),
            topology: Some("private".to_owned()),
            ..options
        };
        let manifests = kedger_spec::new_cluster(&options, &rules).unwrap();
        let spec = kedger_spec::check(&manifests, &rules, &rules.defaults)
            .unwrap()
            .spec;
        let mut release = Release::outline(&spec.kubernetes_version, arch).unwrap();
        release
            .files
            .values_mut()
            .for_each(|file| file.sha256 = "0".repeat(64));
        Self {
            spec,
            keys: Keys::generate(Timestamp::now()).unwrap(),
            release,
        }
    }

    fn node(&self, role: Role) -> Node<'_> {
        Node {
            spec: &self.spec,
            keys: &self.keys,
            release: &self.release,
            addon_images: &[],
            group: self
                .spec
                .groups
                .iter()
                .find(|group| group.role == role)
                .unwrap(),
            name: "machine",
            pod_range: "100.96.1.0/24".parse().unwrap(),
            mtu: 1450,
            mac_prefix: "86:00:00",
            has_controller: true,
            allocates_ranges: false,
            pool: None,
            now: Timestamp::now(),
        }
    }

    fn user_data_files(&self, role: Role) -> Vec<File> {
        let gateway = Some((
            Ipv4Addr::new(10, 0, 0, 1),
            vec![Ipv4Addr::new(192, 0, 2, 53)],
        ));
        let node_endpoints = NodeEndpoints {
            api: "192.0.2.2:443".parse().unwrap(),
            mirror: None,
            gateway,
        };
        let files = if role == Role::Bastion {
            bastion::user_data_files
        } else {
            upstream::user_data_files
        };
        files(&self.node(role), &node_endpoints).unwrap()
    }

    fn secret_files(&self, founding: bool) -> Vec<File> {
        let node = self.node(Role::ControlPlane);
        let devices = self
            .spec
            .etcd
            .iter()
            .map(|etcd| (etcd.name.clone(), format!("/dev/{}", etcd.name)))
            .collect();
        let peers = [(node.group.name.clone(), OWN)].into();
        let placement = Placement {
            address: OWN,
            peers,
            devices,
            api: vec![[192, 0, 2, 2].into()],
            founding,
        };
        upstream::secret_files(&node, &placement).unwrap()
    }
}

/// The files that are made from values. Scripts are the same for all, and keys differ each time.
fn transcript(files: Vec<File>) -> String {
    let describe = |file: File| {
        let is_fixed = file.mode == 0o755 || file.expose().starts_with("-----BEGIN");
        let heading = format!("=== {} {:o}\n", file.path, file.mode);
        heading + if is_fixed { "" } else { file.expose() }
    };
    files.into_iter().map(File::masked).map(describe).collect()
}

fn by_path(files: Vec<File>) -> BTreeMap<String, String> {
    files
        .into_iter()
        .map(|file| (file.path.clone(), file.expose().to_owned()))
        .collect()
}

#[test]
fn a_workers_files() {
    insta::assert_snapshot!(transcript(
        Cluster::new(34, Arch::Amd64).user_data_files(Role::Node)
    ));
}

#[test]
fn a_control_planes_files_over_ssh() {
    insta::assert_snapshot!(transcript(Cluster::new(34, Arch::Amd64).secret_files(true)));
}

#[test]
fn every_version_and_architecture_gets_its_own_downloads_and_settings() {
    for minor in SUPPORTED_MINORS {
        for (arch, other) in [(Arch::Amd64, "arm64"), (Arch::Arm64, "amd64")] {
            let cluster = Cluster::new(minor, arch);
            let files = by_path(
                [
                    cluster.user_data_files(Role::ControlPlane),
                    cluster.secret_files(true),
                ]
                .concat(),
            );
            let holds = |path: &str, text: &str| files[path].contains(text);
            assert!(holds(
                "/etc/kedger/downloads",
                &format!("https://dl.k8s.io/release/v1.{minor}.3/bin/linux/{arch}/kube-apiserver ")
            ));
            assert!(!holds("/etc/kedger/downloads", other));
            assert_eq!(
                holds("/etc/containerd/config.toml", "version = 2"),
                holds("/etc/kedger/downloads", "/containerd-1.")
            );
            assert_eq!(
                holds(
                    "/etc/systemd/system/kubelet.service",
                    "--container-runtime-endpoint"
                ),
                minor == 26
            );
            assert_eq!(
                holds("/etc/kubernetes/kubelet.json", "failCgroupV1"),
                minor >= 35
            );
            assert_eq!(holds("/etc/kedger/settings", "conntrack"), minor < 32);
            let narrowed_by_rbac = upstream::rbac(&cluster.spec)
                .iter()
                .any(|object| object["metadata"]["name"] == "system:public-info-viewer");
            assert_ne!(
                holds(
                    "/etc/systemd/system/kube-apiserver.service",
                    "--authentication-config"
                ),
                narrowed_by_rbac
            );
        }
    }
}

#[test]
fn only_a_worker_has_a_credential_in_user_data_and_all_fit_in_32_kib() {
    let cluster = Cluster::new(36, Arch::Arm64);
    let key = SshKey::generate().unwrap();
    let login = Login {
        host_key: &key,
        authorized_keys: vec![&key.public; 3],
    };
    for (role, expected) in [(Role::Node, 1), (Role::ControlPlane, 0), (Role::Bastion, 0)] {
        let files = cluster.user_data_files(role);
        assert_eq!(
            files
                .iter()
                .filter(|file| file.expose().contains("PRIVATE KEY"))
                .count(),
            expected,
            "{role}"
        );
        leaves_the_operator_room(cloud_config("machine", &login, &files));
    }
}

/// Hetzner takes 32 KiB, and kedger compresses its own part when it must.
#[track_caller]
fn leaves_the_operator_room(cloud_config: String) {
    let part = UserDataPart {
        name: "mine".to_owned(),
        media_type: "text/x-shellscript".to_owned(),
        content: "#\n".repeat(6 << 10),
    };
    let size = kedger_node::user_data(cloud_config, &[part]).len();
    assert!(
        size <= 32 << 10,
        "{size} bytes with 12 KiB of the operator's"
    );
}

#[test]
fn once_etcd_is_founded_no_machine_is_told_to_found_it() {
    let cluster = Cluster::new(34, Arch::Amd64);
    let founds = |founding| {
        cluster
            .secret_files(founding)
            .iter()
            .any(|file| file.expose().contains("STATE=new"))
    };
    assert_eq!((founds(true), founds(false)), (true, false));
}

#[test]
fn any_text_comes_out_of_user_data_as_it_went_in() {
    let text = "yes: 'a' \"b\" $(c) {{ d }} #\n---\n\t\u{7f}";
    let key = SshKey::generate().unwrap();
    let user_data = cloud_config(
        "1e3",
        &Login {
            host_key: &key,
            authorized_keys: vec!["key \u{85} ü"],
        },
        &[File::plain("/a", text)],
    );
    assert!(
        !user_data.contains(['\u{7f}', '\u{85}']),
        "YAML refuses the one and folds the other"
    );
    let config: serde_json::Value =
        serde_json::from_str(user_data.strip_prefix("#cloud-config\n").unwrap()).unwrap();
    assert_eq!(
        [
            &config["hostname"],
            &config["write_files"][0]["content"],
            &config["users"][1]["ssh_authorized_keys"][0]
        ],
        ["1e3", text, "key \u{85} ü"]
    );
}
