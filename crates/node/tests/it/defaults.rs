//! The defaults for production on each distribution, and how the operator's settings win.

use std::collections::BTreeMap;

use kedger_node::{Error, File, NodeEndpoints, Placement, host_ports, rancher, upstream};
use kedger_release::Arch;
use kedger_spec::{Distro, Options, Role, parse_yaml};
use serde_json::{Value, json};

use crate::{Cluster, OWN, by_path};

const UPSTREAM: &str = "1.34.3";
const K3S: &str = "v1.34.3+k3s1";
const RKE2: &str = "v1.34.3+rke2r1";
const ALL: [&str; 3] = [UPSTREAM, K3S, RKE2];
const ENV: &str = "etcdClusters[0].manager.env";

/// All that a control plane gets.
struct Plane(BTreeMap<String, String>);

fn cluster(version: &str, set: &[&str]) -> Cluster {
    let options = Options {
        kubernetes_version: Some(version.to_owned()),
        set: set.iter().map(|field| format!("spec.{field}")).collect(),
        ..Options::default()
    };
    Cluster::of(options, Arch::Amd64)
}

fn files(cluster: &Cluster) -> Result<Vec<File>, Error> {
    let node = cluster.node(Role::ControlPlane);
    let node_endpoints = NodeEndpoints {
        api: "192.0.2.2:443".parse().unwrap(),
        mirror: None,
        gateway: None,
    };
    let devices = cluster.spec.etcd.iter();
    let placement = Placement {
        address: OWN,
        peers: [(node.group.name.clone(), OWN)].into(),
        devices: (devices.map(|it| (it.name.clone(), "/dev/a".to_owned()))).collect(),
        api: vec![node_endpoints.api.ip()],
        founding: false,
    };
    Ok(match cluster.spec.distribution {
        Distro::Kubernetes => [
            upstream::user_data_files(&node, &node_endpoints)?,
            upstream::secret_files(&node, &placement)?,
        ],
        _ => [
            rancher::user_data_files(&node, &node_endpoints)?,
            rancher::secret_files(&node, &placement)?,
        ],
    }
    .concat())
}

impl Plane {
    fn of(version: &str, set: &[&str]) -> Self {
        Self(by_path(files(&cluster(version, set)).unwrap()))
    }

    fn parsed(&self, end: &str) -> Value {
        let (path, text) = self.0.iter().find(|it| it.0.ends_with(end)).unwrap();
        parse_yaml(path, text).unwrap().remove(0)
    }

    /// The values that its units and its `config.yaml` give something with that name.
    fn values(&self, name: &str) -> Vec<&str> {
        let is_wanted = |path: &str| path.ends_with(".service") || path.ends_with("/config.yaml");
        let texts = self.0.iter().filter(|(path, _)| is_wanted(path));
        let words = texts.flat_map(|(_, text)| text.split_whitespace());
        let pairs = words.filter_map(|it| it.trim_matches(['"', '\'', '-']).split_once('='));
        pairs.filter(|it| it.0 == name).map(|it| it.1).collect()
    }

    fn reserved(&self) -> &str {
        let mut lines = self.0.values().flat_map(|text| text.lines());
        let start = "ExecStartPre=/usr/local/lib/kedger/limits ";
        lines.find_map(|line| line.strip_prefix(start)).unwrap()
    }
}

#[test]
fn memory_is_reserved_unless_the_operator_reserves_it() {
    for (version, usual) in ALL.into_iter().zip(["1280", "1280", "256"]) {
        for (set, expected) in [
            ("kubelet.systemReserved=cpu=100m", usual),
            ("kubelet.systemReserved=memory=1Gi", "none"),
            ("masterKubelet.kubeReserved=memory=0", "none"),
        ] {
            let plane = Plane::of(version, &[set]);
            assert_eq!(plane.reserved(), expected, "{version} {set}");
        }
    }
    let own = Plane::of(K3S, &["k3s.server.kubelet-arg=--kube-reserved=cpu=1"]);
    assert_eq!(own.reserved(), "none");
}

#[test]
fn no_shutdown_default_is_left_that_a_kubelet_would_refuse_beside_the_operators() {
    for version in ALL {
        for (set, periods, delay) in [
            ("kubelet.maxPods=9", json!(["30s", "10s"]), 30),
            ("kubelet.shutdownGracePeriod=0s", json!(["0s", null]), 30),
            ("kubelet.shutdownGracePeriod=2m", json!(["2m", null]), 120),
            (
                "kubelet.shutdownGracePeriodCriticalPods=5s",
                json!(["30s", "5s"]),
                30,
            ),
            (
                "kubelet.featureGates=GracefulNodeShutdown=false",
                json!([null, null]),
                30,
            ),
        ] {
            let plane = Plane::of(version, &[set]);
            let config = plane.parsed("/kubelet.json");
            let keys = ["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"];
            assert_eq!(json!(keys.map(|key| &config[key])), periods, "{set}");
            assert_eq!(config["podPidsLimit"], 4096);
            let logind = &plane.0["/etc/systemd/logind.conf.d/zz-kedger.conf"];
            assert!(logind.ends_with(&format!("={delay}\n")), "{logind}");
        }
    }
}

#[test]
fn a_kubelet_configuration_of_the_operators_is_the_only_one() {
    let plane = Plane::of(RKE2, &["rke2.server.kubelet-arg=config=/etc/mine.conf"]);
    assert_eq!(plane.values("config"), ["/etc/mine.conf"]);
    assert_eq!(plane.reserved(), "none");
}

#[test]
fn the_audit_log_is_rotated_and_the_operators_own_is_left_alone() {
    let flags = |plane: &Plane| {
        let names = ["policy-file", "log-path", "log-maxage", "log-maxbackup"];
        names.map(|name| plane.values(&format!("audit-{name}")).join(" "))
    };
    let policy = "/etc/kedger/audit-policy.yaml";
    for version in ALL {
        let plane = Plane::of(version, &["kubeAPIServer.auditLogMaxAge=7"]);
        let [named, path, age, backups] = flags(&plane);
        assert_eq!([named, age, backups], [policy, "7", "10"]);
        assert!(path.ends_with("audit.log") && plane.0.contains_key(policy));
        let own = Plane::of(version, &["kubeAPIServer.auditLogPath=/mine"]);
        assert_eq!(flags(&own), [policy, "/mine", "", ""]);
        let set = ["auditWebhookConfigFile=/hook", "auditPolicyFile=/all"];
        let set = set.map(|field| format!("kubeAPIServer.{field}"));
        let own = Plane::of(version, &[&set[0], &set[1]]);
        assert_eq!(flags(&own), ["/all", "", "", ""]);
    }
    let own = Plane::of(RKE2, &["rke2.server.audit-policy-file=/mine"]);
    assert_eq!(flags(&own), [""; 4]);
}

#[test]
fn the_quota_leaves_room_on_the_volume() {
    for (version, volume, mib) in [
        (UPSTREAM, 1, 512),
        (UPSTREAM, 5, 2048),
        (UPSTREAM, 20, 5120),
        (UPSTREAM, 100, 8192),
        (K3S, 20, 2560),
        (RKE2, 100, 8192_u64),
    ] {
        let size = |index| format!("etcdClusters[{index}].etcdMembers[0].volumeSize={volume}");
        let (plane, name) = match version {
            UPSTREAM => (
                Plane::of(version, &[&size(0), &size(1)]),
                "ETCD_QUOTA_BACKEND_BYTES",
            ),
            _ => (Plane::of(version, &[&size(0)]), "quota-backend-bytes"),
        };
        let mut quotas = plane.values(name);
        quotas.dedup();
        assert_eq!(quotas, [(mib << 20).to_string()], "{version} {volume}");
    }
}

fn with_variable(version: &str, name: &str, value: &str) -> Cluster {
    let set = [
        format!("{ENV}[0].name={name}"),
        format!("{ENV}[0].value={value}"),
    ];
    cluster(version, &[&set[0], &set[1]])
}

fn plane_with(version: &str, name: &str, value: &str) -> Plane {
    let cluster = with_variable(version, name, value);
    Plane(by_path(files(&cluster).unwrap()))
}

#[test]
fn the_operators_variables_reach_etcd() {
    let name = "ETCD_QUOTA_BACKEND_BYTES";
    let plane = plane_with(UPSTREAM, name, "123");
    let variables = ["main", "events"].map(|it| &plane.0[&format!("/etc/kedger/etcd-{it}.env")]);
    assert_eq!(variables, [&format!("{name}=\"123\"\n"), ""]);
    for version in [K3S, RKE2] {
        let plane = plane_with(version, name, "123");
        assert_eq!(plane.values("quota-backend-bytes"), ["123"]);
    }
    let own = Plane::of(K3S, &["k3s.server.etcd-arg=quota-backend-bytes=9"]);
    assert_eq!(own.values("quota-backend-bytes"), ["9"]);
}

/// etcd does not start if a flag and a variable have the same name.
#[test]
fn no_variable_is_passed_on_for_a_flag_of_the_unit() {
    let plane = Plane::of(UPSTREAM, &[]);
    let unit = plane.0["/etc/systemd/system/etcd-main.service"].split_whitespace();
    let flags: Vec<_> = unit.filter_map(|word| word.strip_prefix("--")).collect();
    assert!(flags.len() > 10);
    for flag in flags {
        let name = flag.split('=').next().unwrap().replace('-', "_");
        let name = format!("ETCD_{}", name.to_uppercase());
        let cluster = with_variable(UPSTREAM, &name, "http://0.0.0.0:9");
        assert_eq!(cluster.spec.etcd[0].variables, [].into(), "{name}");
    }
}

#[test]
fn metrics_are_served_where_the_operator_asks_and_kedger_keeps_its_health_check() {
    let name = "ETCD_LISTEN_METRICS_URLS";
    for (version, url, kept) in [
        (UPSTREAM, "http://0.0.0.0:8081", ""),
        (UPSTREAM, "http://0.0.0.0:9379", "http://127.0.0.1:8081,"),
        (RKE2, "http://0.0.0.0:8081", "http://127.0.0.1:2381,"),
    ] {
        let plane = plane_with(version, name, url);
        let urls = plane.values("listen-metrics-urls");
        assert!(urls.contains(&&*format!("{kept}{url}")), "{urls:?}");
        let spec = with_variable(version, name, url).spec;
        let ports = host_ports(&spec, Role::ControlPlane);
        assert!(ports.iter().any(|it| url.ends_with(&it.number.to_string())));
    }
    for (version, url, holder) in [
        (UPSTREAM, "http://0.0.0.0:8082", "etcd-events"),
        (UPSTREAM, "https://0.0.0.0:8081", "etcd-main"),
        (K3S, "http://0.0.0.0:2379", "k3s"),
    ] {
        let refusal = files(&with_variable(version, name, url)).unwrap_err();
        let words = format!("{url}, since {holder} listens");
        assert!(refusal.to_string().contains(&words), "{refusal}");
    }
}

#[test]
fn metrics_are_forwarded_unless_they_are_off_or_the_component_has_its_own_address() {
    let ports = |version, set: &[&str]| {
        let plane = Plane::of(version, set);
        let unit = &plane.0["/etc/systemd/system/kedger-metrics.service"];
        let mut lines = unit.lines();
        let ports = lines.find_map(|it| it.strip_prefix("ExecStart=/usr/local/lib/kedger/metrics"));
        ports.unwrap().trim().to_owned()
    };
    assert_eq!(ports(UPSTREAM, &[]), "10259 10257 8081 8082 10249");
    assert_eq!(ports(RKE2, &[]), "10259 10257 2381 10249");
    let own = [
        "kubeProxy.metricsBindAddress=0.0.0.0",
        "etcdClusters[0].extraArgs.listen-metrics-urls=http://0.0.0.0:8081",
    ];
    assert_eq!(ports(UPSTREAM, &own), "10259 10257 8082");
    let passed = [
        "k3s.server.kube-scheduler-arg=bind-address=0.0.0.0",
        "k3s.server.etcd-expose-metrics=true",
    ];
    assert_eq!(ports(K3S, &passed), "10257 10249");
    for version in ALL {
        assert_eq!(ports(version, &["monitoring.enabled=false"]), "");
    }
}

#[test]
fn extra_args_reach_every_component_on_every_distribution() {
    let sections = [
        "kubelet",
        "kubeAPIServer",
        "kubeControllerManager",
        "kubeScheduler",
        "kubeProxy",
    ];
    let set = sections.map(|section| format!("{section}.extraArgs.vmodule={section}"));
    for version in ALL {
        let plane = Plane::of(version, &set.each_ref().map(String::as_str));
        let mut values = plane.values("vmodule");
        values.sort_by_key(|it| sections.iter().position(|section| section == it));
        assert_eq!(values, sections, "{version}");
    }
}
