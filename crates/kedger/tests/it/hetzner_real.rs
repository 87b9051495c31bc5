//! Real clusters on the simulator's Hetzner, whose servers boot from a bare image.

mod add_ons;
mod distributions;
mod drills;
mod e2e;
mod from_git;
mod hosts;
mod images;
mod networking;
mod pools;
mod private_machines;

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::process::Child;

use serde_json::{Value, json};

use self::pools::Pools;
use crate::operator::Ran;
use crate::simulation::Simulation;
use crate::support::{eventually, machines, openapi_flag, shared};
use crate::{diagnosis, workload};

/// The address that the operator's own connections come from, and another of the same computer.
const OPERATOR: &str = "198.51.100.2";
const OTHER: &str = "198.51.100.3";

/// A simulation with the state in its MinIO.
struct Rehearsal {
    simulation: Simulation,
    proxy: Option<Child>,
    _turn: File,
}

impl Deref for Rehearsal {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.simulation
    }
}

impl DerefMut for Rehearsal {
    fn deref_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }
}

impl Rehearsal {
    fn start() -> Option<Self> {
        Self::serving("1.34.3")
    }

    /// With the state in a folder.
    fn with_own_store(versions: &str) -> Option<Self> {
        let mut rehearsal = Self::serving(versions)?;
        let store = rehearsal.operator.store().display().to_string();
        (rehearsal.operator.variables).push(("KEDGER_STATE_STORE".to_owned(), store));
        Some(rehearsal)
    }

    fn serving(versions: &str) -> Option<Self> {
        Self::with_options(&format!("--kubernetes-version={versions}"))
    }

    fn with_options(options: &str) -> Option<Self> {
        let openapi = openapi_flag();
        let turn = machines()?;
        let simulation = Simulation::start(&format!("hetzner --s3 {options} {openapi}"));
        simulation
            .sh("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/hetzner")
            .succeeds();
        Some(Self {
            simulation,
            proxy: None,
            _turn: turn,
        })
    }

    fn list(&self, kind: &str) -> Vec<Value> {
        let reply = self
            .sh(&format!(
                r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN" "$HCLOUD_ENDPOINT/{kind}""#
            ))
            .json();
        reply[kind].as_array().unwrap().clone()
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        self.operator.write("body.json", body.to_string());
        self.sh(&format!(
            r#"curl -fsS -X {method} --json @body.json -H "Authorization: Bearer $HCLOUD_TOKEN" "$HCLOUD_ENDPOINT/{path}""#
        ))
        .json()
    }

    fn server(&self, group: &str) -> Value {
        self.list("servers")
            .into_iter()
            .find(|server| server["name"].as_str().unwrap().starts_with(group))
            .unwrap()
    }

    fn ssh(&self, server: &Value, script: &str) -> Ran {
        let options = "-F /dev/null -i .ssh/hetzner -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=20";
        self.sh(&format!(
            "ssh {options} kedger@{} {}",
            public(server),
            shlex::try_quote(script).unwrap()
        ))
    }

    /// Whether the API answers at an address, to a client at `from`.
    fn admits(&self, address: &str, from: &str) -> bool {
        self.sh(&format!(
            "curl -fsk --noproxy '*' --max-time 3 --interface {from} https://{address}/readyz"
        ))
        .status
            == Some(0)
    }

    /// Builds the cluster of a kOps user's command line, with today's image, a version that the mirror has, and that networking.
    /// `amend` gets its name before anything is made.
    fn build_as_in_kops(&self, networking: &str, amend: impl Fn(&str)) -> Option<&'static str> {
        let arguments = fs::read_to_string(shared("cases/1-hetzner/create.args")?).unwrap();
        self.operator
            .kedger(
                &arguments
                    .replace("ubuntu-20.04", "ubuntu-24.04")
                    .replace("1.26.7", "1.34.3")
                    .replace("calico", networking),
            )
            .succeeds();
        let name = "test.example.k8s.local";
        amend(name);
        self.operator
            .kedger(&format!(
                "update cluster --name {name} --yes --admin --timeout 8m"
            ))
            .succeeds();
        assert_eq!(
            self.operator
                .kubectl("get nodes")
                .succeeds()
                .matches(" Ready ")
                .count(),
            2
        );
        Some(name)
    }

    fn has_nothing_to_change(&self, name: &str) {
        assert_eq!(
            self.operator
                .kedger(&format!("update cluster {name} -o json"))
                .json()["changes"],
            json!([])
        );
    }

    fn allow_api_only_from(&self, name: &str, address: &str) {
        let manifest = self
            .operator
            .kedger(&format!("get cluster {name} -o json"))
            .json();
        let mut narrowed = manifest;
        narrowed["spec"]["kubernetesApiAccess"] = json!([format!("{address}/32")]);
        self.operator.write("narrowed.json", narrowed.to_string());
        self.operator.kedger("replace -f narrowed.json").succeeds();
    }

    fn deletes_everything(mut self, name: &str) {
        self.operator
            .kedger(&format!("delete cluster {name} --yes"))
            .succeeds();
        self.sh("KOPS_CLUSTER_NAME= kedger get clusters")
            .succeeds_saying(&["no clusters"]);
        self.stop_proxy();
        assert_eq!(self.simulation.end(), [""; 0]);
    }

    fn stop_proxy(&mut self) {
        if let Some(mut proxy) = self.proxy.take() {
            proxy.kill().unwrap();
            proxy.wait().unwrap();
        }
    }
}

impl Drop for Rehearsal {
    fn drop(&mut self) {
        self.stop_proxy();
    }
}

fn public(resource: &Value) -> &str {
    resource["public_net"]["ipv4"]["ip"].as_str().unwrap()
}

#[test]
fn a_cluster_with_kubenet_comes_up_and_its_allow_list_holds() {
    let Some(rehearsal) = Rehearsal::start() else {
        return;
    };
    let Some(name) = rehearsal.build_as_in_kops("kubenet", |_| {}) else {
        return;
    };
    let operator = &rehearsal.operator;
    workload::deploy(operator, &workload::busybox(operator), 1);
    workload::works(operator);
    rehearsal.has_nothing_to_change(name);

    let control_plane = rehearsal.server("control-plane");
    let node = operator
        .kubectl(&format!(
            "get node {} -o json",
            control_plane["name"].as_str().unwrap()
        ))
        .json();
    assert_eq!(
        node["spec"]["providerID"],
        format!("hcloud://{}", control_plane["id"])
    );
    let volumes = rehearsal.list("volumes");
    assert_eq!(volumes.len(), 2);
    hosts::pods_reach_the_cloud_api_but_not_the_metadata(&rehearsal);
    hosts::a_csi_node_plugin_finds_its_server_and_volume(&rehearsal, &control_plane, &volumes[0]);
    for volume in volumes {
        let script = format!(
            "sudo ls $(findmnt -no TARGET -S {})/data/member/wal",
            volume["linux_device"].as_str().unwrap()
        );
        assert!(
            rehearsal
                .ssh(&control_plane, &script)
                .succeeds()
                .contains(".wal"),
            "{volume}"
        );
    }
    let store = rehearsal
        .sh("echo $S3_SECRET_ACCESS_KEY; echo $HCLOUD_TOKEN")
        .succeeds();
    let user_data = rehearsal
        .ssh(
            &control_plane,
            // The second is the first as cloud-init has decoded it.
            "cd /var/lib/cloud/instance; sudo cat user-data.txt cloud-config.txt",
        )
        .succeeds();
    assert!(user_data.contains("write_files"));
    assert!(store.lines().all(|secret| !user_data.contains(secret)));
    let secrets = store.lines().map(str::to_owned).collect();
    diagnosis::a_dump_has_logs_and_no_secret(operator, name, "control-plane", secrets);
    let balancer = rehearsal.list("load_balancers").remove(0);
    assert_eq!(
        balancer["targets"][0]["targets"][0]["health_status"][0]["status"],
        "healthy"
    );
    assert!(
        rehearsal.admits(public(&balancer), OTHER)
            && !rehearsal.admits(public(&control_plane), OPERATOR)
    );

    // The operator locks themselves out, and gets back in over SSH, at the same address.
    rehearsal.allow_api_only_from(name, OTHER);
    operator
        .kedger(&format!(
            "update cluster {name} --yes --phase infrastructure"
        ))
        .succeeds();
    eventually("the load balancer find the filter healthy", || {
        let is_admitted = rehearsal.admits(public(&balancer), OTHER);
        is_admitted.then_some(()).ok_or("it is refused")
    });
    assert!(
        !rehearsal.admits(public(&control_plane), OPERATOR)
            && !rehearsal.admits(public(&balancer), OPERATOR)
    );
    diagnosis::finds(operator, name, &["api-blocked"]);
    rehearsal.allow_api_only_from(name, OPERATOR);
    operator
        .kedger(&format!("update cluster {name} --yes --timeout 4m"))
        .succeeds();
    operator.kubectl("get nodes").succeeds();
    assert!(
        !rehearsal.admits(public(&control_plane), OTHER)
            && !rehearsal.admits(public(&balancer), OTHER)
    );
    rehearsal.deletes_everything(name);
}

#[test]
fn with_calico_the_same_flow_runs_on_a_stand_in_and_needs_no_routes_and_a_pool_grows() {
    let Some(rehearsal) = Rehearsal::start() else {
        return;
    };
    let enable = |name: &str| Pools::of(&rehearsal, name).enable();
    let Some(name) = rehearsal.build_as_in_kops("calico", enable) else {
        return;
    };
    let workloads = rehearsal
        .operator
        .kubectl("get daemonsets,deployments --all-namespaces -o name")
        .succeeds();
    for addon in ["calico", "hcloud-cloud-controller-manager", "hcloud-csi"] {
        assert!(
            workloads.contains(&format!("{addon}-stand-in")),
            "{workloads}"
        );
    }
    assert_eq!(rehearsal.list("networks")[0]["routes"], json!([]));
    let pools = Pools::of(&rehearsal, name);
    let machine = pools.grow();
    pools.has_as_its_own(&machine);
    pools.confines(&machine);
    rehearsal.deletes_everything(name);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_private_cluster_is_reached_only_through_a_proxy_the_balancer_and_the_bastion() {
    let Some(mut rehearsal) = Rehearsal::start() else {
        return;
    };
    let name = "private.k8s.local";
    rehearsal.operator.write("proxy.conf", format!("Port 3128\nListen 127.0.0.1\nBind {OTHER}\nTimeout 600\nMaxClients 200\nLogLevel Critical\n"));
    rehearsal.proxy = Some(
        rehearsal
            .operator
            .command("tinyproxy")
            .args(["-d", "-c", "proxy.conf"])
            .spawn()
            .unwrap(),
    );
    let block =
        format!("ip saddr {OPERATOR} ip daddr {{ 203.0.113.0/24, 198.51.100.128/25 }} reject");
    rehearsal.sh(&format!("nft 'table ip company {{ chain out {{ type filter hook output priority 0; {block}; }}; }}'")).succeeds();
    rehearsal
        .operator
        .variables
        .push(("HTTPS_PROXY".to_owned(), "http://127.0.0.1:3128".to_owned()));
    eventually("the proxy listen", || {
        rehearsal.sh("curl -s http://127.0.0.1:3128").result()
    });

    let operator = &rehearsal.operator;
    let shape = "--zones fsn1 --control-plane-zones fsn1,nbg1,hel1 --node-count 2 --topology private --networking kubenet";
    let created = operator.kedger(&format!("create cluster {name} --cloud hetzner {shape} --kubernetes-version 1.34.3 --ssh-access {OTHER}/32 --yes --timeout 10m"));
    assert!(created.stderr.contains("NAT"), "{}", created.stderr);
    created.succeeds();
    assert_eq!(
        operator
            .kubectl("get nodes")
            .succeeds()
            .matches(" Ready ")
            .count(),
        5
    );
    let servers = rehearsal.list("servers");
    let exposed: Vec<_> = servers
        .iter()
        .filter(|server| !server["public_net"]["ipv4"].is_null())
        .collect();
    assert_eq!(
        (servers.len(), exposed),
        (6, vec![&rehearsal.server("bastions")])
    );
    let balancer = rehearsal.list("load_balancers").remove(0);
    assert!(
        rehearsal.admits(public(&balancer), OTHER)
            && !rehearsal.admits(public(&balancer), OPERATOR)
    );
    workload::deploy(operator, &workload::busybox(operator), 2);
    workload::works(operator);
    rehearsal.has_nothing_to_change(name);
    diagnosis::finds_nothing(operator, name);
    diagnosis::ssh_and_logs_work(operator, name, "control-plane-nbg1");

    rehearsal.allow_api_only_from(name, OTHER);
    let without_filter = "--set spec.api.loadBalancer.proxyProtocol=false";
    operator
        .kedger(&format!("edit cluster {name} {without_filter}"))
        .succeeds();
    operator
        .kedger(&format!("update cluster {name} --yes --timeout 4m"))
        .succeeds();
    assert!(
        operator
            .kubectl("config view --minify")
            .succeeds()
            .contains(public(&rehearsal.server("bastions")))
    );
    operator.kubectl("get nodes").succeeds();
    assert!(!rehearsal.admits(public(&balancer), OTHER));
    rehearsal.deletes_everything(name);
}
