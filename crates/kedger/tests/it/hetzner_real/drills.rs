//! Real machines that are taken from a cluster, and runs that are killed while real machines boot.

use serde_json::{Value, json};

use super::Rehearsal;
use crate::cutting::Moment::{After, Before};
use crate::cutting::{Drill, Point};
use crate::day_two::anywhere::{grows_rolls_and_shrinks, rotates_its_ssh_key};
use crate::hetzner_paper::KINDS;
use crate::operator::Operator;
use crate::support::eventually;

const NAME: &str = "drill.k8s.local";

impl Rehearsal {
    /// With a stored cluster of one worker, in a folder.
    fn drill(control_planes: u32) -> Option<Self> {
        Self::drill_with(control_planes, "")
    }

    /// The same, with more options for the simulator.
    fn drill_with(control_planes: u32, options: &str) -> Option<Self> {
        let rehearsal = Self::with_own_store(&format!("1.34.3 {options}"))?;
        let operator = &rehearsal.operator;
        let shape =
            format!("--zones fsn1 --control-plane-count {control_planes} --networking kubenet");
        let key = "--ssh-public-key .ssh/hetzner.pub";
        operator
            .kedger(&format!(
                "create cluster {NAME} --cloud hetzner {shape} {key} --kubernetes-version 1.34.3"
            ))
            .succeeds();
        Some(rehearsal)
    }

    /// A request without a body, behind kedger's back.
    pub(super) fn interfere(&self, method: &str, path: &str) {
        let curl = r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN""#;
        let reply = self
            .sh(&format!("{curl} -X {method} $HCLOUD_ENDPOINT/{path}"))
            .json();
        eventually("its action end", || {
            let id = &reply["action"]["id"];
            let action = self
                .sh(&format!("{curl} $HCLOUD_ENDPOINT/actions/{id}"))
                .json();
            (action["action"]["status"] == "success")
                .then_some(())
                .ok_or(action)
        });
    }

    /// The same for a deletion that has no action.
    pub(super) fn erase(&self, path: &str) {
        let curl = r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN""#;
        self.sh(&format!("{curl} -X DELETE $HCLOUD_ENDPOINT/{path}"))
            .succeeds();
    }

    /// Sees that the plan holds these words, and that the cluster is whole once it is carried out.
    fn is_repaired(&self, planned: &[&str]) {
        let plan = self
            .operator
            .kedger(&format!("update cluster {NAME}"))
            .succeeds();
        assert!(planned.iter().all(|words| plan.contains(words)), "{plan}");
        self.creates_despite(&[]);
        let kept = self.operator.kubectl("get configmap before -o name");
        assert_eq!(kept.succeeds(), "configmap/before\n");
        // A control plane is ready only while it can read from each of its own etcd members.
        let serves = "mountpoint /mnt/etcd-main && mountpoint /mnt/etcd-events && curl -fsk https://127.0.0.1/readyz";
        let servers = self.list("servers").into_iter();
        for server in servers.filter(|one| one["volumes"] != json!([])) {
            self.ssh(&server, serves).succeeds();
        }
    }
}

impl Drill for Rehearsal {
    fn operator(&self) -> &Operator {
        &self.operator
    }

    fn create(&self) -> String {
        format!("update cluster {NAME} --yes --admin --timeout 3m")
    }

    fn delete(&self) -> String {
        format!("delete cluster {NAME} --yes")
    }

    fn is_whole(&self) {
        self.has_nothing_to_change(NAME);
        let nodes = self.operator.kubectl("get nodes -o json").json();
        let nodes = nodes["items"].as_array().unwrap().iter();
        let mut nodes: Vec<_> = nodes
            .map(|node| node["spec"]["providerID"].to_string())
            .collect();
        let id = |server: &Value| format!(r#""hcloud://{}""#, server["id"]);
        let mut servers: Vec<_> = self.list("servers").iter().map(id).collect();
        nodes.sort();
        servers.sort();
        assert_eq!(nodes, servers);
    }

    fn is_gone(&self) {
        for kind in KINDS {
            assert_eq!(self.list(kind), Vec::<Value>::new());
        }
    }
}

fn is_ready_again_after_each_loss(control_planes: u32) {
    let Some(rehearsal) = Rehearsal::drill(control_planes) else {
        return;
    };
    rehearsal.creates_despite(&[]);
    rehearsal
        .operator
        .kubectl("create configmap before")
        .succeeds();

    let lost = ["nodes", "control-plane"].map(|group| rehearsal.server(group));
    for server in &lost {
        rehearsal.interfere("DELETE", &format!("servers/{}", server["id"]));
    }
    rehearsal.is_repaired(
        &lost
            .each_ref()
            .map(|server| server["name"].as_str().unwrap()),
    );
    let successor = rehearsal.server(lost[1]["name"].as_str().unwrap());
    assert_eq!(
        successor["private_net"][0]["ip"],
        lost[1]["private_net"][0]["ip"]
    );

    rehearsal.interfere(
        "POST",
        &format!("volumes/{}/actions/detach", successor["volumes"][0]),
    );
    let api = match control_planes {
        1 => "the only control plane, is down.",
        _ => "The API stays available.",
    };
    rehearsal.is_repaired(&["restart it", "1 internal step.", api]);
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_is_ready_again_after_losing_its_worker_its_only_control_plane_and_a_volume() {
    is_ready_again_after_each_loss(1);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_is_ready_again_after_losing_its_worker_one_of_three_control_planes_and_a_volume() {
    is_ready_again_after_each_loss(3);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_whose_runs_are_killed_again_and_again_comes_up_and_goes_away() {
    let Some(rehearsal) = Rehearsal::drill(1) else {
        return;
    };
    rehearsal.creates_despite(&[
        Point::new(After, "POST /v1/volumes", 1),
        Point::new(After, "POST /v1/servers", 1),
        Point::new(Before, "POST /v1/networks/*/actions/add_route", 1),
        Point::new(After, "POST /v1/networks/*/actions/add_route", 1),
    ]);
    rehearsal.deletes_despite(&[
        Point::new(Before, "DELETE /v1/servers/*", 1),
        Point::new(After, "DELETE /v1/servers/*", 1),
        Point::new(Before, "DELETE /v1/networks/*", 1),
    ]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_creation_that_is_killed_while_machines_boot_can_be_deleted() {
    let Some(rehearsal) = Rehearsal::drill(1) else {
        return;
    };
    rehearsal.deletes_what_was_cut_off(&Point::new(After, "POST /v1/servers", 2));
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn control_planes_come_and_go_and_machines_are_rolled() {
    let Some(mut rehearsal) = Rehearsal::drill(1) else {
        return;
    };
    let volumes = || rehearsal.list("volumes").len();
    grows_rolls_and_shrinks(&rehearsal.operator, NAME, volumes);
    rehearsal.is_whole();

    let token = rehearsal.variable("KEDGER_SIM_SECOND_TOKEN").to_owned();
    (rehearsal.operator.variables).push(("KEDGER_CLUSTER_HCLOUD_TOKEN".to_owned(), token.clone()));
    rotates_its_ssh_key(&rehearsal.operator, NAME);
    for addon in ["hcloud-cloud-controller-manager", "hcloud-csi"] {
        let asking = format!(
            "-n kube-system exec deployment/{addon}-stand-in -- sh -c 'echo $HCLOUD_TOKEN'"
        );
        assert_eq!(rehearsal.operator.kubectl(&asking).succeeds().trim(), token);
    }
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_running_control_plane_joins_again_on_a_new_volume() {
    let Some(rehearsal) = Rehearsal::drill(3) else {
        return;
    };
    rehearsal.creates_despite(&[]);
    rehearsal
        .operator
        .kubectl("create configmap before")
        .succeeds();
    let volume = format!(
        "volumes/{}",
        rehearsal.server("control-plane")["volumes"][0]
    );
    rehearsal.interfere("POST", &format!("{volume}/actions/detach"));
    rehearsal.erase(&volume);
    rehearsal.is_repaired(&["joins as a learner"]);
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_is_restored_after_losing_every_server_every_volume_and_its_balancer() {
    let Some(rehearsal) = Rehearsal::drill_with(1, "--fault address-reused") else {
        return;
    };
    let operator = &rehearsal.operator;
    rehearsal.creates_despite(&[]);
    operator
        .kubectl("create secret generic before --from-literal=word=hush")
        .succeeds();
    operator
        .kedger(&format!("create backup --name {NAME}"))
        .succeeds();
    let api = || operator.record(NAME, "cluster")["api"]["external"].clone();
    let former = api();

    for server in rehearsal.list("servers") {
        rehearsal.interfere("DELETE", &format!("servers/{}", server["id"]));
    }
    for kind in ["volumes", "load_balancers"] {
        for thing in rehearsal.list(kind) {
            rehearsal.erase(&format!("{kind}/{}", thing["id"]));
        }
    }
    let stranger = json!({ "name": "stranger", "load_balancer_type": "lb11", "location": "fsn1" });
    let post =
        r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN" -H Content-Type:application/json"#;
    // A deleted balancer holds its address a while longer.
    let stranger = eventually("a stranger at the former address", || {
        let make = format!("{post} -d '{stranger}' $HCLOUD_ENDPOINT/load_balancers");
        let made = rehearsal.sh(&make).json();
        let path = format!("load_balancers/{}", made["load_balancer"]["id"]);
        let address = eventually("its address", || {
            let listed = rehearsal.list("load_balancers").remove(0);
            let address = listed["public_net"]["ipv4"]["ip"].as_str();
            address.map(|ip| format!("{ip}:443")).ok_or("none yet")
        });
        if former == address {
            return Ok(path);
        }
        rehearsal.erase(&path);
        Err(address)
    });
    operator
        .kedger(&format!("restore cluster {NAME} --yes --timeout 4m"))
        .succeeds();
    assert_ne!(api(), former);
    rehearsal.erase(&stranger);
    rehearsal.is_whole();
    let word = operator.kubectl("get secret before -o jsonpath={.data.word}");
    assert_eq!(word.succeeds(), "aHVzaA==");
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_bastion_that_comes_back_at_another_address_takes_one_update() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    let operator = &rehearsal.operator;
    let shape = "--zones fsn1 --control-plane-count 3 --topology private --networking kubenet";
    let create = format!("create cluster {NAME} --cloud hetzner {shape} --node-count 0");
    let flags = "--api-loadbalancer-type internal --kubernetes-version 1.34.3";
    (operator.kedger(&format!("{create} {flags}"))).succeeds();
    rehearsal.allow_api_only_from(NAME, super::OPERATOR);
    operator.kedger(&rehearsal.create()).succeeds();

    let bastion = rehearsal.server("bastions");
    rehearsal.interfere("DELETE", &format!("servers/{}", bastion["id"]));
    let address = format!("primary_ips/{}", bastion["public_net"]["ipv4"]["id"]);
    let curl = r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN" -X DELETE"#;
    (rehearsal.sh(&format!("{curl} $HCLOUD_ENDPOINT/{address}"))).succeeds();
    let plan = (operator.kedger(&format!("update cluster {NAME}"))).succeeds();
    assert!(plan.contains("its address may change"), "{plan}");
    operator.kedger(&rehearsal.create()).succeeds();

    let successor = rehearsal.server("bastions");
    assert_ne!(super::public(&successor), super::public(&bastion));
    let config = operator.kubectl("config view --minify").succeeds();
    assert!(config.contains(&format!("//{}:", super::public(&successor))));
    // The load balancer takes the control planes in turn, and each must have the new certificate.
    for _ in 0..12 {
        operator.kubectl("get --raw /readyz").succeeds();
    }
    rehearsal.has_nothing_to_change(NAME);
    rehearsal.deletes_everything(NAME);
}
