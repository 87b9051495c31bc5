//! A restricted API, lasting addresses, firewall rules and data volumes, on machines that boot.

use serde_json::{Value, json};

use super::{OPERATOR, OTHER, Rehearsal, public};
use crate::diagnosis;
use crate::support::eventually;

const NAME: &str = "net.k8s.local";

impl Rehearsal {
    fn kedger(&self, command: &str) -> crate::operator::Ran {
        self.operator.kedger(&format!("{command} --name {NAME}"))
    }

    fn store(&self, flags: &str) {
        let usual = "--cloud hetzner --zones fsn1 --networking kubenet --kubernetes-version 1.34.3";
        self.kedger(&format!("create cluster {usual} {flags}"))
            .succeeds();
    }

    fn change(&self, what: &str, change: impl FnOnce(&mut Value)) {
        let mut manifest = self.kedger(&format!("get {what} -o json")).json();
        change(&mut manifest["spec"]);
        self.operator.write("changed.json", manifest.to_string());
        self.operator.kedger("replace -f changed.json").succeeds();
    }

    fn update(&self) {
        self.kedger("update cluster --yes --admin --timeout 12m")
            .succeeds();
        self.has_nothing_to_change(NAME);
    }

    fn on(&self, group: &str, script: &str) -> crate::operator::Ran {
        let (machine, script) = (self.server(group), shlex::try_quote(script).unwrap());
        let machine = machine["name"].as_str().unwrap();
        self.operator.kedger(&format!(
            "ssh {machine} --name {NAME} -- sudo sh -c {script}"
        ))
    }

    /// Replaces machines, and sees that each is a new server afterwards.
    fn roll(&self, flags: &str, groups: &[&str]) {
        let ids = || Vec::from_iter(groups.iter().map(|it| self.server(it)["id"].clone()));
        let before = ids();
        self.kedger(&format!("rolling-update cluster --yes --force {flags}"))
            .succeeds();
        assert!(ids().iter().all(|id| !before.contains(id)));
    }
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_stranger_is_refused_and_the_addresses_stay_while_control_planes_and_bastions_are_replaced() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    // The list's IPv6 range must not admit an IPv4 client.
    let access = format!("--admin-access {OPERATOR}/32,::/0");
    rehearsal.store(&format!(
        "--control-plane-count 3 --node-count 1 --topology private {access}"
    ));
    rehearsal.update();
    let balancer = rehearsal.list("load_balancers").remove(0);
    let egress = public(&rehearsal.server("bastions")).to_owned();
    let holds = || {
        let config = rehearsal
            .operator
            .kubectl("config view --minify")
            .succeeds();
        assert!(config.contains(public(&balancer)), "{config}");
        // The load balancer takes the control planes in turn.
        for _ in 0..6 {
            assert!(rehearsal.admits(public(&balancer), OPERATOR));
            assert!(!rehearsal.admits(public(&balancer), OTHER));
        }
        assert_eq!(public(&rehearsal.server("bastions")), egress);
    };
    holds();
    let groups = [
        "bastions",
        "control-plane-fsn1-1",
        "control-plane-fsn1-2",
        "control-plane-fsn1-3",
    ];
    rehearsal.roll("--instance-group-roles bastion,control-plane", &groups);
    holds();

    // With every filter stopped the API is down. That is named, and one update repairs it.
    for group in &groups[1..] {
        (rehearsal.on(group, "systemctl stop kedger-api-filter")).succeeds();
    }
    let finding = diagnosis::finds(&rehearsal.operator, NAME, &["unit-stopped"]);
    assert!(finding.to_string().contains("kedger-api-filter"));
    rehearsal.update();
    holds();

    // A second bastion is a way in while the first, which runs, takes no connections.
    rehearsal
        .on("bastions", "systemctl is-active ssh")
        .succeeds();
    let first = rehearsal.server("bastions");
    rehearsal.change("ig bastions", |spec| {
        (spec["minSize"], spec["maxSize"]) = (json!(2), json!(2))
    });
    rehearsal.update();
    let block = format!("ip daddr {} drop", public(&first));
    (rehearsal.sh(&format!(
        "nft 'table ip cut {{ chain out {{ type filter hook output priority 0; {block}; }}; }}'"
    )))
    .succeeds();
    rehearsal
        .on("nodes", "systemctl is-active kubelet")
        .succeeds();
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_small_cluster_has_its_firewall_rules_and_its_data_before_and_after_a_roll() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    rehearsal.store("--node-count 1 --api-loadbalancer-type none");
    rehearsal.change("ig nodes-fsn1", |spec| {
        spec["firewallRules"] = json!([{"ports": "8080", "cidrs": [format!("{OPERATOR}/32")]}]);
        spec["volumes"] = json!([{"device": "/dev/xvdd", "size": 10}]);
        spec["volumeMounts"] =
            json!([{"device": "/dev/xvdd", "path": "/my data", "mountOptions": ["noatime"]}]);
    });
    rehearsal.update();
    rehearsal
        .on("nodes", "echo precious >'/my data/index.html'")
        .succeeds();
    let api = public(&rehearsal.server("control-plane")).to_owned();
    let serves_its_data = || {
        assert!(rehearsal.admits(&api, OPERATOR));
        rehearsal
            .on(
                "nodes",
                "systemd-run busybox httpd -f -p 8080 -h '/my data'",
            )
            .succeeds();
        let url = format!("http://{}:8080/", public(&rehearsal.server("nodes")));
        let get = |from| {
            rehearsal
                .sh(&format!("curl -fs --max-time 3 --interface {from} {url}"))
                .result()
        };
        assert_eq!(eventually("the port open", || get(OPERATOR)), "precious\n");
        assert!(get(OTHER).is_err());
    };
    serves_its_data();
    rehearsal
        .kedger("rolling-update cluster --yes --force --reboot --instance-group nodes-fsn1")
        .succeeds();
    serves_its_data();

    rehearsal.change("ig nodes-fsn1", |spec| {
        spec["volumes"][0]["size"] = json!(12)
    });
    rehearsal.roll("", &["control-plane", "nodes"]);
    serves_its_data();
    let size = rehearsal
        .on("nodes", "df -BG --output=size '/my data'")
        .succeeds();
    assert!(size.contains("12G"), "{size}");
    rehearsal.has_nothing_to_change(NAME);
    rehearsal
        .kedger("delete cluster --yes --delete-volumes")
        .succeeds();
    let mut rehearsal = rehearsal;
    assert_eq!(rehearsal.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn behind_the_operators_own_gateway_a_cluster_is_set_up_over_its_private_addresses() {
    let Some(mut rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    let subnet = json!({"type": "cloud", "ip_range": "10.0.0.0/24", "network_zone": "eu-central"});
    let network = json!({"name": "backbone", "ip_range": "10.0.0.0/16", "subnets": [subnet]});
    let network = rehearsal.send("POST", "networks", &network)["network"]["id"].clone();
    let key = rehearsal.sh("cat .ssh/hetzner.pub").succeeds();
    let user_data = json!({
        "users": [{"name": "me", "ssh_authorized_keys": [key.trim()]}],
        "runcmd": [
            "echo 1 >/proc/sys/net/ipv4/ip_forward",
            "iptables -t nat -A POSTROUTING -s 10.0.0.0/16 ! -d 10.0.0.0/16 -j MASQUERADE",
        ],
    });
    let gateway = json!({
        "name": "gateway", "server_type": "cx23", "image": "debian-13", "location": "fsn1",
        "networks": [network], "user_data": format!("#cloud-config\n{user_data}"),
    });
    let gateway = rehearsal.send("POST", "servers", &gateway)["server"].clone();
    // A SOCKS tunnel stands for the operator's VPN.
    let ssh = format!(
        "ssh -F /dev/null -i .ssh/hetzner -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null me@{}",
        public(&gateway)
    );
    eventually("the gateway boot", || {
        rehearsal.sh(&format!("{ssh} true")).result()
    });
    let mut tunnel = rehearsal.operator.command("sh");
    rehearsal.proxy = Some(
        tunnel
            .args(["-c", &format!("exec {ssh} -qND 1080")])
            .spawn()
            .unwrap(),
    );
    (rehearsal.operator.variables).push((
        "HTTPS_PROXY".to_owned(),
        "socks5://127.0.0.1:1080".to_owned(),
    ));

    rehearsal.store(
        "--node-count 1 --topology private --network-id backbone --api-loadbalancer-type internal",
    );
    rehearsal.change("cluster", |spec| {
        spec["subnets"][0]["egress"] = json!("10.0.0.2")
    });
    rehearsal.kedger("delete ig bastions --yes").succeeds();
    rehearsal.update();
    assert_eq!(
        rehearsal
            .operator
            .kubectl("get nodes")
            .succeeds()
            .matches(" Ready ")
            .count(),
        2
    );
    assert_eq!(rehearsal.list("servers").len(), 3);
    rehearsal.kedger("delete cluster --yes").succeeds();
    rehearsal.stop_proxy();
    assert_eq!(rehearsal.list("servers").len(), 1);
}
