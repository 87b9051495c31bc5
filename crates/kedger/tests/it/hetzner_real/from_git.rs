//! The how-tos on a private cluster, from its files to its last machine.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use super::{OPERATOR, OTHER, Rehearsal, public};
use crate::manual::page::Page;
use crate::monitoring;
use crate::support::eventually;

const NAME: &str = "prod.k8s.local";
const FILE: &str = "clusters/prod/cluster.yaml";

fn start() -> Option<Rehearsal> {
    let mut rehearsal = Rehearsal::start()?;
    (rehearsal.operator.variables).push(("KOPS_CLUSTER_NAME".to_owned(), NAME.to_owned()));
    Some(rehearsal)
}

/// Changes the last place in the cluster's file that has `from`.
#[track_caller]
fn edit(rehearsal: &Rehearsal, from: &str, to: &str) {
    let text = fs::read_to_string(rehearsal.operator.path(FILE)).unwrap();
    let (before, after) = text.rsplit_once(from).unwrap();
    rehearsal
        .operator
        .write(FILE, format!("{before}{to}{after}"));
}

fn run_block(rehearsal: &Rehearsal, page: &str, heading: &str) -> String {
    rehearsal
        .sh(&Page::read(page).block(heading, "sh").text)
        .succeeds()
}

/// The workflow's two commands: the one that plans, and the one that applies.
fn pipeline() -> [String; 2] {
    let page = Page::read("docs/git.md");
    let lines = page.block("Add the pipeline", "yml").text.lines();
    let steps = lines
        .filter_map(|line| line.split_once("- run: kedger "))
        .map(|it| it.1.to_owned());
    Vec::from_iter(steps).try_into().unwrap()
}

fn plan_with_a_read_only_token(rehearsal: &Rehearsal) -> String {
    let script = format!(
        "HCLOUD_TOKEN=$KEDGER_SIM_READ_ONLY_TOKEN kedger {}; cat plan.md",
        pipeline()[0]
    );
    rehearsal.sh(&script).succeeds()
}

#[test]
fn a_private_cluster_is_built_worked_on_monitored_and_changed_from_its_files() {
    let Some(rehearsal) = start() else { return };
    let shape = "--cloud hetzner --zones fsn1 --topology private --networking kubenet --kubernetes-version 1.34.3";
    let draft = format!(
        "create cluster {NAME} {shape} --etcd-clusters main --admin-access {OPERATOR}/32 --dry-run -o yaml"
    );
    let operator = &rehearsal.operator;
    operator.write(FILE, operator.kedger(&draft).succeeds());
    edit(
        &rehearsal,
        "  kubelet:\n",
        "  kubelet:\n    extraArgs: {node-status-max-images: 77}\n",
    );
    run_block(&rehearsal, "docs/git.md", "Build it");
    assert!(plan_with_a_read_only_token(&rehearsal).contains("nothing to change"));
    let worker = rehearsal.server("nodes")["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let config = operator
        .kubectl(&format!("get --raw /api/v1/nodes/{worker}/proxy/configz"))
        .json();
    assert_eq!(config["kubeletconfig"]["nodeStatusMaxImages"], 77);

    nodes_can_be_worked_on(&rehearsal, &worker);
    monitoring::scrapes_all_components(operator, NAME, &worker, (1, 2));
    status_has_what_the_alerts_need(&rehearsal);
    let page = Page::read("docs/ingress.md");
    let objects = &page.block("Ask for a certificate", "yml").text;
    operator.write("ingress.yaml", objects.split_once("---").unwrap().1);
    operator
        .kubectl("apply --dry-run=server -f ingress.yaml")
        .succeeds();
    an_api_that_cannot_be_reached_is_unknown(&rehearsal);

    edit(
        &rehearsal,
        &format!("{OPERATOR}/32"),
        &format!("{OTHER}/32"),
    );
    operator
        .kedger("apply -f clusters/prod --yes")
        .fails_saying(&["sshAccess would lock out", OPERATOR]);
    edit(
        &rehearsal,
        &format!("{OTHER}/32"),
        &format!("{OPERATOR}/32"),
    );

    edit(&rehearsal, "machineType: cx23", "machineType: cx33");
    assert!(
        plan_with_a_read_only_token(&rehearsal).contains(&format!("! replace machine {worker}"))
    );
    let [_, apply] = pipeline();
    operator.kill_at(&apply, &format!("deleted  machine {worker}"));
    operator.kedger("delete lock --yes").succeeds();
    operator.kedger(&apply).succeeds();
    assert_eq!(rehearsal.server("nodes")["server_type"]["name"], "cx33");
    operator
        .kedger("apply -f clusters/prod --detailed-exitcode")
        .succeeds();
    rehearsal.deletes_everything(NAME);
}

fn nodes_can_be_worked_on(rehearsal: &Rehearsal, worker: &str) {
    let page = "docs/working-on-nodes.md";
    let printed = run_block(rehearsal, page, "Run commands");
    for words in [", started, ", " Ready ", &format!("{worker}: ")] {
        assert!(printed.contains(words), "no {words:?} in:\n{printed}");
    }
    let everywhere =
        rehearsal.sh("kedger ssh --role node,bastion -- 'test -e /usr/local/bin/kubelet'");
    assert!(
        !everywhere
            .fails_saying(&["status 1 on bastions"])
            .contains(worker)
    );

    run_block(rehearsal, page, "Copy files");
    let script = "kedger ssh nodes -- cat /tmp/kubelet.json | cmp - kubelet.json
        mkdir -p 'a b/c'; head -c 3000000 /dev/urandom >'a b/c/$(d)'; chmod 700 'a b/c/$(d)'
        kedger scp -r 'a b' nodes:; kedger scp -r 'nodes:a b' back; diff -r 'a b' back; test -x 'back/c/$(d)'";
    rehearsal.sh(script).succeeds();
    rehearsal
        .sh("kedger scp nodes:/etc/shadow kubelet.json")
        .fails_saying(&["Permission denied", "--sudo"]);
    rehearsal
        .sh("grep -q KubeletConfiguration kubelet.json")
        .succeeds();

    let forward = Page::read(page)
        .block("Forward a port", "console")
        .commands()
        .remove(0);
    let mut forwarding = rehearsal
        .operator
        .kedger_command(forward.trim_start_matches("kedger "));
    let mut forwarding = forwarding.stderr(Stdio::null()).spawn().unwrap();
    let health = eventually("the forwarded port", || {
        rehearsal.sh("curl -fsS 127.0.0.1:18081/health").result()
    });
    forwarding.kill().unwrap();
    forwarding.wait().unwrap();
    assert!(health.contains("true"));
    assert!(run_block(rehearsal, page, "Reach a private API").contains(worker));
}

fn status_has_what_the_alerts_need(rehearsal: &Rehearsal) {
    let status = rehearsal.operator.kedger("status -o json").json();
    assert_eq!(
        (&status["health"], &status["problems"]),
        (&json!("Healthy"), &json!([]))
    );
    let balancer = rehearsal.list("load_balancers").remove(0);
    assert_eq!(status["api"], format!("https://{}:443", public(&balancer)));
    assert_eq!(status["etcd"][0]["members"][0]["isLeader"], true);
    run_block(rehearsal, "docs/monitoring.md", "Alerts from outside");
    let gauges = rehearsal
        .sh("promtool check metrics <kedger.prom; cat kedger.prom")
        .succeeds();
    let page = Page::read("docs/monitoring.md");
    let rules = &page.block("Alerts from outside", "yml").text;
    for gauge in rules
        .split([' ', '(', ')', '\n'])
        .filter(|word| word.starts_with("kedger_"))
    {
        assert!(
            gauges.contains(&format!("\n{gauge}{{cluster=\"{NAME}\"")),
            "no {gauge} in:\n{gauges}"
        );
    }
    let addons = rehearsal
        .operator
        .kedger("toolbox addons list -o json")
        .json();
    assert!(
        addons
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["health"] == "Ready"),
        "{addons}"
    );
}

fn an_api_that_cannot_be_reached_is_unknown(rehearsal: &Rehearsal) {
    let kedger = |command: &str| {
        rehearsal
            .operator
            .kedger(&format!("{command} --api-server 127.0.0.1:1"))
    };
    let plan = kedger("apply -f clusters/prod -o json").json();
    assert!(
        plan["changes"] == json!([]) && plan["unknown"].is_array(),
        "{plan:#}"
    );
    kedger("apply -f clusters/prod --detailed-exitcode").fails_saying(&["cannot tell"]);
    assert_eq!(kedger("status -o json").json()["health"], "Unreachable");
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_production_starter_comes_up_and_its_control_planes_are_resized() {
    let Some(rehearsal) = start() else { return };
    run_block(&rehearsal, "docs/git.md", "Write the manifests");
    // The simulator's mirror has this version.
    rehearsal
        .sh(&format!(
            "sed -i 's/kubernetesVersion: .*/kubernetesVersion: 1.34.3/' {FILE}"
        ))
        .succeeds();
    assert!(run_block(&rehearsal, "docs/git.md", "Build it").contains("3 of 3 members healthy"));
    rehearsal
        .sh(&format!(
            "sed -i '/name: control-plane-/,/^---/s/cx23/cx33/' {FILE}"
        ))
        .succeeds();
    let plan = plan_with_a_read_only_token(&rehearsal);
    assert!(
        plan.contains("3 to replace") && plan.contains("The API stays available"),
        "{plan}"
    );
    rehearsal.operator.kedger(&pipeline()[1]).succeeds();
    assert_eq!(
        rehearsal.server("control-plane")["server_type"]["name"],
        "cx33"
    );
    rehearsal
        .operator
        .kedger("apply -f clusters/prod --detailed-exitcode")
        .succeeds();
    rehearsal.deletes_everything(NAME);
}
