//! What makes a node fit for production, as a running machine shows it.

use std::collections::BTreeSet;

use kedger_spec::{CloudRules, Defaults, Networking, Options, Role, Spec};
use serde_json::{Value, json};

use super::site::Site;
use crate::operator::Operator;

/// Prints each listening socket of the machine as `TCP 10250 kubelet`.
pub const SOCKETS: &str = r#"ss -Hlntup | while read -r protocol _ _ _ address _ process; do
    pid=$(echo "$process" | sed -n 's/.*pid=\([0-9]*\).*/\1/p')
    unit=$(ps -o unit= -p "${pid:-0}" 2>/dev/null || echo kernel)
    echo "$(echo "$protocol" | tr a-z A-Z) ${address##*:} ${unit%.service}"
done"#;

/// Prints whether each certificate in use on a node lasts five more years, and its file. The one
/// with which a kubelet first joins is short-lived by design.
pub const KUBERNETES_CERTIFICATES: &str = r#"find /etc/kubernetes/pki /var/lib/kubelet/pki /var/lib/rancher/*/server/tls /var/lib/rancher/*/agent \
    -maxdepth 2 -name '*.crt' -o -name '*.pem' ! -name 'kubelet-*-2*' ! -name '*-join.pem' 2>/dev/null | while read -r file; do
    ! grep -q 'BEGIN CERTIFICATE' "$file" || echo "$(openssl x509 -noout -checkend 157800000 -in "$file") $file"
done"#;

/// How many [`KUBERNETES_CERTIFICATES`] has found. All must last.
#[track_caller]
pub fn lasting_certificates(listed: &str) -> usize {
    assert!(
        listed.lines().all(|line| line.contains("will not expire")),
        "{listed}"
    );
    listed.lines().count()
}

/// The output of [`SOCKETS`], without the image's own, ports that the kernel picked, and the
/// forwarded copies of the metrics' ports.
pub fn listening(sockets: &str) -> BTreeSet<(String, u16, String)> {
    let socket = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        (words[0].into(), words[1].parse().unwrap(), words[2].into())
    };
    let is_kedgers = |(_, port, unit): &(String, u16, String)| {
        *port != 22 && *port < 32768 && !unit.starts_with("systemd-")
    };
    let all = sockets.lines().map(socket).filter(is_kedgers);
    let (forwarded, own): (BTreeSet<_>, BTreeSet<_>) = all.partition(|it| it.2 == "kedger-metrics");
    for (_, port, _) in forwarded {
        let is_served = own.iter().any(|it| it.1 == port);
        assert!(is_served, "{port} is forwarded to nothing:\n{sockets}");
    }
    own
}

/// The same as kedger lists them for a cluster of that version with the usual settings.
pub fn listed(version: &str, role: Role) -> BTreeSet<(String, u16, String)> {
    let ports = kedger_node::host_ports(&usual_spec(version), role).into_iter();
    let ports = ports.map(|port| (port.protocol.to_string(), port.number, port.unit));
    ports.collect()
}

fn usual_spec(version: &str) -> Spec {
    let rules = CloudRules {
        defaults: Defaults {
            networking: Networking::Kubenet,
            image: Some("image".to_owned()),
            machine_type: Some("type".to_owned()),
            network_cidr: "10.0.0.0/16".parse().ok(),
            ..Defaults::kops()
        },
        default_zone: Some("zone".to_owned()),
        networking: vec![Networking::Kubenet],
        ..CloudRules::basic("test")
    };
    let options = Options {
        name: "a.k8s.local".to_owned(),
        kubernetes_version: Some(version.to_owned()),
        ..Options::default()
    };
    let manifests = kedger_spec::new_cluster(&options, &rules).unwrap();
    let checked = kedger_spec::check(&manifests, &rules, &rules.defaults);
    checked.unwrap().spec
}

/// The configuration that a node's kubelet runs with. It must have kedger's limits.
pub fn kubelet_has_limits(operator: &Operator, node: &str) -> Value {
    let request = format!("get --raw /api/v1/nodes/{node}/proxy/configz");
    let config = operator.kubectl(&request).json()["kubeletconfig"].take();
    assert_eq!(
        [&config["podPidsLimit"], &config["shutdownGracePeriod"]],
        [&json!(4096), &json!("30s")]
    );
    let status = operator.kubectl(&format!("get node {node} -o json")).json()["status"].take();
    let amount = |value: &Value, unit| {
        let digits = value.as_str().unwrap().strip_suffix(unit).unwrap();
        digits.parse::<u64>().unwrap()
    };
    let reserved = amount(&config["kubeReserved"]["memory"], "Mi");
    let [capacity, allocatable] =
        ["capacity", "allocatable"].map(|key| amount(&status[key]["memory"], "Ki"));
    // The rest is the threshold for evictions.
    assert_eq!((capacity - allocatable) / 1024, reserved + 100);
    config
}

/// All of this file, for an upstream cluster that has had a Secret `word`, which holds `swordfish`.
pub fn nodes_are_fit(operator: &Operator, site: &Site, plane: &str, worker: &str) {
    for (machine, role) in [(plane, Role::ControlPlane), (worker, Role::Node)] {
        let sockets = site.run(machine, SOCKETS).succeeds();
        assert_eq!(listening(&sockets), listed("1.34.3", role), "{machine}");
        kubelet_has_limits(operator, machine);
    }
    the_reservation_follows_the_machines_size(site, worker);
    files_and_etcd_are_as_the_cis_benchmark_asks(site, plane);
    the_audit_log_says_who_and_holds_no_secret(site, plane);
}

fn the_reservation_follows_the_machines_size(site: &Site, machine: &str) {
    for (gib, base, flag) in [
        (4, "256", "--kube-reserved=memory=460Mi"),
        (4, "1280", "--kube-reserved=memory=1484Mi"),
        (2, "1280", "--kube-reserved=memory=819Mi"),
        (192, "256", "--kube-reserved=memory=4096Mi"),
        (4, "none", ""),
    ] {
        let script = format!(
            "mount -t tmpfs none /run/kedger
            echo MemTotal: {} kB >/run/kedger/meminfo
            mount --bind /run/kedger/meminfo /proc/meminfo
            /usr/local/lib/kedger/limits {base}
            cat /run/kedger/reserved.env",
            gib << 20
        );
        let command = shlex::try_join(["unshare", "--mount", "sh", "-ec", &script]).unwrap();
        let expected = format!("RESERVED_FLAGS={flag}\n");
        assert_eq!(site.run(machine, &command).succeeds(), expected);
    }
}

fn files_and_etcd_are_as_the_cis_benchmark_asks(site: &Site, plane: &str) {
    let files = "/etc/systemd/system/kube*.service /etc/systemd/system/etcd-main.service \
        /etc/kubernetes/*.kubeconfig /etc/kubernetes/kubelet*.json /etc/kubernetes/pki/*.pem";
    for (script, expected) in [
        (
            &*format!("stat -c '%a %U:%G' {files} | sort -u"),
            "600 root:root\n",
        ),
        (
            "find /etc/kubernetes/pki -printf '%u:%g\\n' | sort -u",
            "root:root\n",
        ),
        (
            "stat -c '%a %U:%G' /mnt/etcd-*/data | sort -u",
            "700 etcd:etcd\n",
        ),
        ("ps -o user= -C etcd", "etcd\netcd\n"),
        (
            // A quarter of 20 GiB.
            "curl -s 127.0.0.1:8081/metrics | grep ^etcd_server_quota_backend_bytes",
            "etcd_server_quota_backend_bytes 5.36870912e+09\n",
        ),
    ] {
        assert_eq!(site.run(plane, script).succeeds(), expected, "{script}");
    }
}

/// The balancer has sent the administrator's request to any one of the control planes.
fn the_audit_log_says_who_and_holds_no_secret(site: &Site, plane: &str) {
    let planes = site.machines.iter().filter(|it| it.starts_with("control"));
    let read = |machine: &String| site.run(machine, "cat /var/log/kube-apiserver-audit.log");
    let log: String = planes.map(|machine| read(machine).succeeds()).collect();
    let events = log.lines().map(serde_json::from_str::<Value>);
    let events: Vec<_> = events.filter_map(Result::ok).collect();
    let made = |it: &&Value| it["verb"] == "create" && it["objectRef"]["name"] == "word";
    let event = events.iter().find(made).unwrap();
    assert_eq!(event["user"]["groups"][0], "system:masters");
    assert!(events.iter().all(|event| event["level"] == "Metadata"));
    let is_heartbeat = |event: &&Value| {
        let user = event["user"]["username"].as_str().unwrap_or_default();
        event["objectRef"]["resource"] == "leases" && user.starts_with("system:")
    };
    assert_eq!(events.iter().find(is_heartbeat), None);
    let mode = site.run(plane, "stat -c %a /var/log/kube-apiserver-audit.log");
    assert_eq!(mode.succeeds(), "600\n");
}
