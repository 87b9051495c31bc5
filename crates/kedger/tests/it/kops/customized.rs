//! A sample of every kind of setting, on a real cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{NAME, with_cluster};
use crate::local::site::Site;
use crate::operator::Operator;
use crate::support::{eventually, machines};

const HOSTILE: &str =
    "a 'b' \"c\" $(touch /pwned) `touch /pwned` ${HOME} %h %% \\ é\n--kedger-part\n; d\n";
const ODD_PATH: &str = "/srv/it's $(touch pwned) 100%.txt";
const IMAGE: &str = "registry.example.test/team/web:1";
const AUDIT_LOG: &str = "/var/log/audit $(x) %h.log";

fn customize(operator: &Operator) {
    let mut all = operator.kedger("get all -o json").json();
    let assets = operator.kedger("get assets -o json").json();
    let mut images = assets["images"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["canonical"]);
    let busybox = images
        .find(|it| it.as_str().unwrap().contains("probe"))
        .unwrap();
    let policy = |level| json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{ "level": level, "resources": [{ "resources": ["configmaps"] }] }] });
    let cluster = json!({
        "additionalSans": ["more.example.test"],
        "masterPublicName": "api.example.test",
        "encryptionConfig": true,
        "kubelet": { "maxPods": 50, "nodeLeaseDurationSeconds": 44 },
        "kubeAPIServer": { "auditLogPath": AUDIT_LOG, "auditPolicyFile": "/etc/audit.json", "serviceNodePortRange": "20000-20010" },
        "kubeControllerManager": { "leaderElection": { "leaderElectLeaseDuration": "17s" } },
        "kubeScheduler": { "config": { "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "leaderElection": { "leaseDuration": "18s" } } },
        "kubeProxy": { "metricsBindAddress": "127.0.0.1:10111" },
        "kubeDNS": { "upstreamNameservers": ["192.0.2.53"] },
        "containerd": {
            "registryMirrors": { "registry.example.test": ["http://mirror.example.test"] },
            "configAdditions": { "oom_score": 7 },
        },
        "egressProxy": { "httpProxy": { "host": "127.0.0.1", "port": 3128 } },
        "sysctlParameters": ["net.ipv4.tcp_keepalive_time=123"],
        "fileAssets": [
            { "path": "/etc/audit.json", "roles": ["ControlPlane"], "content": policy("Metadata").to_string() },
            { "path": ODD_PATH, "content": HOSTILE, "mode": "0604" },
            { "name": "binary", "content": "AP8K", "isBase64": true },
        ],
        "hooks": [{ "name": "early", "before": ["kubelet.service"], "manifest": "Type=oneshot\nExecStart=/bin/sh -c '! systemctl is-active kubelet && touch /early'" }],
    });
    let worker = json!({
        "kubelet": { "maxPods": 60 },
        "packages": ["sample"],
        "fileAssets": [
            { "path": "/srv/registry.py", "content": include_str!("registry.py") },
            // Only compressed does it fit in a public cloud's user data.
            { "name": "long", "content": "long\n".repeat(9000) },
        ],
        "hooks": [
            { "name": "registry", "manifest": "ExecStart=/usr/bin/python3 /srv/registry.py" },
            { "execContainer": { "image": busybox, "environment": { "A": HOSTILE }, "command": ["sh", "-c", "printf %s \"$A$0\" >/rootfs/from-container", HOSTILE] } },
        ],
        "additionalUserData": [
            { "name": "00-package.sh", "type": "text/x-shellscript", "content": include_str!("package.sh") },
            { "name": "more", "type": "text/cloud-config", "content": format!("#cloud-config\nruncmd: [[touch, /ran]]\nwrite_files: [{}]", json!({ "path": "/written", "content": HOSTILE })) },
        ],
    });
    for (index, fields) in [(0, cluster), (2, worker)] {
        let spec = all[index]["spec"].as_object_mut().unwrap();
        spec.extend(fields.as_object().unwrap().clone());
    }
    operator.write("all.json", all.to_string());
    operator.kedger("replace --strict -f all.json").succeeds();
    let login = BASE64_STANDARD.encode("me:hunter22");
    let logins = json!({ "auths": { "registry.example.test": { "auth": login } } });
    let key = json!({ "name": "mine", "secret": BASE64_STANDARD.encode([7; 32]) });
    let keys = json!({ "resources": [{ "resources": ["secrets"], "providers": [{ "aescbc": { "keys": [key] } }] }] });
    for (name, content) in [("dockerconfig", logins), ("encryptionconfig", keys)] {
        operator.write(name, content.to_string());
        (operator.kedger(&format!("create secret {name} -f {name}"))).succeeds();
    }
}

#[test]
fn every_kind_of_setting_takes_effect_and_changes_in_place() {
    let Some(_turn) = machines() else { return };
    let operator = with_cluster("");
    customize(&operator);
    (operator.kedger("update cluster --yes --timeout 6m")).succeeds();
    operator
        .kedger("export kubeconfig --all --auth-plugin")
        .succeeds();
    let site = Site::of(&operator, NAME);
    settings_reach_kubernetes(&operator, &site);
    settings_reach_the_machines(&site);
    settings_change(&operator, &site);
    other_ways_lead_to_the_api(&operator, &site);
}

fn get(operator: &Operator, what: &str, pointer: &str) -> Value {
    let object = operator.kubectl(&format!("get {what} -o json")).json();
    object.pointer(pointer).cloned().unwrap_or_default()
}

fn max_pods(operator: &Operator, site: &Site) -> Vec<Value> {
    let of = |node| get(operator, &format!("node {node}"), "/status/capacity/pods");
    site.machines.iter().map(of).collect()
}

fn settings_reach_kubernetes(operator: &Operator, site: &Site) {
    let (plane, worker) = (&site.machines[0], &site.machines[1]);
    assert_eq!(max_pods(operator, site), ["50", "60"]);
    let leases = [
        (format!("lease -n kube-node-lease {worker}"), 44),
        (
            "lease -n kube-system kube-controller-manager".to_owned(),
            17,
        ),
        ("lease -n kube-system kube-scheduler".to_owned(), 18),
    ];
    for (lease, seconds) in leases {
        eventually(&lease, || {
            operator.kubectl(&format!("get {lease}")).result()
        });
        assert_eq!(get(operator, &lease, "/spec/leaseDurationSeconds"), seconds);
    }
    for line in [
        &format!("run web --image {IMAGE} -- sleep 600"),
        "create service nodeport web --tcp 80 --node-port 20005",
        "create configmap audited",
        "create secret generic mine",
        "get --raw /readyz --tls-server-name more.example.test",
        "get --raw /readyz --tls-server-name api.example.test",
        // Its image comes only through the proxy, from the mirror, with the password.
        "wait pod web --for condition=Ready --timeout 2m",
    ] {
        operator.kubectl(line).succeeds();
    }
    let corefile = get(operator, "cm -n kube-system coredns", "/data/Corefile");
    assert!(corefile.to_string().contains("forward . 192.0.2.53"));
    site.run(plane, &format!("grep -q audited '{AUDIT_LOG}'"))
        .succeeds();
    (site.run(
        plane,
        "grep -qra k8s:enc:aescbc:v1:mine /mnt/etcd-main/data",
    ))
    .succeeds();
    assert!(!site.readable_user_data(plane).contains("audit.k8s.io"));
    let login = BASE64_STANDARD.encode("me:hunter22");
    for secret in [&login, "registry.py", "ExecStart=/usr/bin/python3"] {
        assert!(
            !site.readable_user_data(worker).contains(secret),
            "{secret}"
        );
    }
}

fn settings_reach_the_machines(site: &Site) {
    let odd = shlex::try_quote(ODD_PATH).unwrap();
    let on_both = [
        (format!("cat {odd}"), HOSTILE),
        (format!("stat -c %a {odd}"), "604\n"),
        (
            "od -An -tx1 /srv/kubernetes/assets/binary".into(),
            " 00 ff 0a\n",
        ),
        ("cat /proc/sys/net/ipv4/tcp_keepalive_time".into(), "123\n"),
        ("curl -s 127.0.0.1:10111/proxyMode".into(), "iptables"),
        (
            "cat /proc/$(systemctl show -P MainPID containerd)/oom_score_adj".into(),
            "7\n",
        ),
        ("ls /early; find / -xdev -name pwned".into(), "/early\n"),
    ];
    for (script, expected) in on_both {
        for machine in &site.machines {
            assert_eq!(site.run(machine, &script).succeeds(), expected, "{script}");
        }
    }
    let worker = &site.machines[1];
    assert!(site.user_data(worker).len() < 32 << 10);
    let script = "dpkg-query -W sample; wc -l </srv/kubernetes/assets/long; cat /ran /written /from-container";
    let expected = format!("sample\t1\n9000\n{}", HOSTILE.repeat(3));
    assert_eq!(site.run(worker, script).succeeds(), expected);
}

fn settings_change(operator: &Operator, site: &Site) {
    let changes = |flags: &str| {
        operator
            .kedger(&format!("update cluster -o json {flags}"))
            .json()["changes"]
            .clone()
    };
    assert_eq!(changes(""), json!([]));
    for line in [
        "edit cluster --set spec.kubelet.maxPods=51 --unset spec.hooks --unset spec.sysctlParameters",
        "edit ig nodes-local --set spec.kubelet.maxPods=61 --set spec.hooks[2].manifest=ExecStart=/bin/false",
        "edit ig nodes-local --set spec.fileAssets[2].path=/etc/sysctl.d/99-kedger.conf --set spec.fileAssets[2].content='#mine'",
        "delete secret dockerconfig",
    ] {
        operator.kedger(line).succeeds();
    }
    let workers = "update cluster --yes --timeout 4m --instance-group-roles node";
    operator
        .kedger(workers)
        .fails_saying(&["its hook kops-hook-2-ig.service failed"]);
    operator
        .kedger("edit ig nodes-local --unset spec.hooks[2]")
        .succeeds();
    operator.kedger(workers).succeeds();
    eventually("the worker's new limit", || {
        let limits = max_pods(operator, site);
        (limits == ["50", "61"]).then_some(()).ok_or(limits)
    });
    let dropped = "/var/lib/kubelet/config.json /etc/sysctl.d/99-kedger.conf /etc/systemd/system/early.service /etc/systemd/system/kops-hook-2-ig.service";
    let left = |machine| {
        site.run(machine, &format!("ls {dropped}"))
            .stdout
            .lines()
            .count()
    };
    assert_eq!(
        Vec::from_iter(site.machines.iter().map(|it| left(it))),
        [3, 1]
    );
    let taken_over = site.run(&site.machines[1], "cat /etc/sysctl.d/99-kedger.conf");
    assert_eq!(taken_over.succeeds(), "#mine");
    assert_eq!(changes("--ig nodes-local"), json!([]));
    let rest = changes("");
    assert_eq!(rest.as_array().unwrap().len(), 1, "{rest}");
    assert_eq!(rest[0]["name"], site.machines[0]);

    let gates = "spec.kubeScheduler.featureGates";
    (operator.kedger(&format!("edit cluster --set {gates}=NoSuchGate=true"))).succeeds();
    let update = "update cluster --yes --timeout 4m";
    (operator.kedger(update)).fails_saying(&["kube-scheduler", "NoSuchGate"]);
    (operator.kedger(&format!("edit cluster --unset {gates}"))).succeeds();
    operator.kedger(update).succeeds();
    assert_eq!(left(&site.machines[0]), 0);
}

fn other_ways_lead_to_the_api(operator: &Operator, site: &Site) {
    let version = operator.kedger("version --server --short").succeeds();
    assert_eq!(version, format!("{0}\n{0}\n", env!("CARGO_PKG_VERSION")));
    assert!(
        operator
            .kedger("toolbox addons list")
            .succeeds()
            .contains("coredns")
    );
    let astray = "export kubeconfig --kubeconfig astray --api-server 127.0.0.1:1 --user other";
    operator.kedger(astray).succeeds();
    let view = operator
        .kubectl("config view --kubeconfig astray -o json")
        .json();
    assert_eq!(view["contexts"][0]["context"]["user"], "other");
    let lost = operator.kedger("validate cluster --kubeconfig astray");
    lost.fails_saying(&["the API does not answer"]);
    site.cut_power(&site.machines[1]);
    let validate = "validate cluster --use-kubeconfig --max-unready-nodes";
    (operator.kedger(&format!("{validate} 0"))).fails_saying(&["powered off"]);
    let tolerant = operator
        .kedger(&format!("{validate} 1 --wait 3m"))
        .succeeds();
    assert!(tolerant.contains("WARNINGS") && tolerant.contains("powered off"));
}
