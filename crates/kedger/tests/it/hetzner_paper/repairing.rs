//! Types that are sold out, and control planes that have lost their server or a volume.

use kedger_sim::Latency;
use kedger_sim::faults::{Fault, Faults};
use serde_json::{Value, json};

use super::others::{Other, network_of};
use super::project::{NAME, Project, apply, text};
use super::served::Served;
use crate::operator::Operator;

/// Paper machines are never reached, so this records what setting them up would.
pub fn note_as_set_up(operator: &Operator, servers: &[Value]) {
    let mut record = operator.record(NAME, "cluster");
    for server in servers {
        let machine = &mut record["machines"][text(&server["name"])];
        (machine["address"], machine["setUp"]) = (address(server), json!(true));
    }
    let file = format!(".local/state/kedger/{NAME}/cluster.record.json");
    operator.write(&file, record.to_string());
}

pub fn pretend_set_up(project: &mut Project) {
    let servers = project.list("servers");
    note_as_set_up(&project.operator, &servers);
}

fn address(server: &Value) -> Value {
    server["private_net"][0]["ip"].clone()
}

fn delete_server(project: &mut Project, server: &Value) {
    project.ask(&format!("DELETE /servers/{}", server["id"]), Value::Null);
}

fn list_alternatives(project: &mut Project, machine_type: &str, alternatives: &str) {
    let own = format!("  machineType: {machine_type}\n");
    project.edit(
        NAME,
        "  machineType: cx33\n",
        &format!("{own}  mixedInstancesPolicy:\n    instances: [{alternatives}]\n"),
    );
}

#[test]
fn a_type_that_the_catalogue_calls_sold_out_is_still_ordered_first() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project
        .create(NAME, "--zones hel1 --node-size cx33")
        .succeeds();
    list_alternatives(&mut project, "cx53", "cax11, huge, cx43");
    project
        .apply(NAME)
        .fails_saying(&["cax11 is arm64", "huge is retired or does not exist"]);
    project.edit(NAME, "cax11", "cpx42");
    project.edit(NAME, "huge", "cpx52");
    let preview = project.preview(NAME);
    assert!(
        preview
            .stderr
            .contains("cx53 as unavailable in hel1; it is ordered all the same"),
        "{preview:?}"
    );
    assert!(
        preview
            .succeeds()
            .contains("cx53 in hel1, ubuntu-24.04; or else cpx42, cpx52, cx43 at up to 100.49 EUR")
    );
    project.converge(NAME);
    assert_eq!(
        project.find("servers", "nodes-hel1")["server_type"]["name"],
        "cpx42"
    );
    project.report();
}

#[test]
fn a_type_that_turns_out_to_be_sold_out_gives_way_too() {
    let project = Served::new(Latency::None, &Faults::new(&[Fault::SoldOut], 0));
    let operator = &project.operator;
    let update = format!("update cluster {NAME} --phase infrastructure");
    project.store("--networking cni");
    let manifests = operator
        .kedger(&format!("get all --name {NAME} -o yaml"))
        .succeeds();
    let own = "  machineType: cx23\n";
    let listed = format!("{own}  mixedInstancesPolicy:\n    instances: [cpx22]\n");
    operator.write("listed.yaml", manifests.replace(own, &listed));
    operator.kedger("replace -f listed.yaml").succeeds();
    operator.kedger(&format!("{update} --yes")).succeeds();
    let servers = (&project).all("servers");
    let types: Vec<_> = servers
        .iter()
        .map(|one| &one["server_type"]["name"])
        .collect();
    assert_eq!(types, ["cpx22"; 2]);
    assert!(
        operator
            .kedger(&update)
            .succeeds()
            .contains("nothing to change")
    );
}

#[test]
fn a_control_plane_comes_back_at_the_address_that_its_peers_know() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--control-plane-count 3");
    pretend_set_up(&mut project);
    let mut servers = project.list("servers");
    servers.sort_by_key(|server| text(&address(server)).to_owned());
    // Left to itself, Hetzner would give it the lowest address that is free.
    let last = servers
        .iter()
        .rfind(|one| text(&one["name"]).starts_with("control"))
        .unwrap();
    let name = text(&last["name"]);
    servers
        .iter()
        .for_each(|server| delete_server(&mut project, server));
    let stranger = project.server_on(network_of(last), "stranger", json!({}));
    let action = |action| format!("POST /servers/{}/actions/{action}", stranger["id"]);
    project.ask(
        &action("detach_from_network"),
        json!({ "network": network_of(last) }),
    );
    project.ask(
        &action("attach_to_network"),
        json!({ "network": network_of(last), "ip": address(last) }),
    );
    project
        .run(&apply(NAME))
        .fails_saying(&[text(&address(last)), name, "is taken"]);

    delete_server(&mut project, &stranger);
    project.converge(NAME);
    for old in servers
        .iter()
        .filter(|one| text(&one["name"]).starts_with("control"))
    {
        let new = project.find("servers", text(&old["name"]));
        assert_eq!(
            (address(&new), &new["volumes"]),
            (address(old), &old["volumes"])
        );
    }
    project.report();
}

#[test]
fn a_lone_control_plane_whose_address_is_taken_gets_another() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    pretend_set_up(&mut project);
    let old = project.find("servers", "control");
    delete_server(&mut project, &old);
    assert_eq!(
        address(&project.server_on(network_of(&old), "stranger", json!({}))),
        address(&old)
    );
    project.converge(NAME);
    assert_eq!(project.find("servers", "control")["status"], "running");
    project.report();
}

#[test]
fn a_control_plane_whose_volume_was_detached_is_restarted_to_mount_it() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    pretend_set_up(&mut project);
    let (server, volume) = (
        project.find("servers", "control"),
        project.find("volumes", ""),
    );
    project.ask(
        &format!("POST /volumes/{}/actions/detach", volume["id"]),
        Value::Null,
    );
    assert_eq!(
        project.changes(NAME),
        ["create attachment", "update machine"]
    );
    assert!(project.preview(NAME).succeeds().contains("restart it"));
    project.converge(NAME);
    let actions = project.ask(
        &format!("GET /servers/{}/actions", server["id"]),
        Value::Null,
    );
    assert_eq!(actions.to_string().matches("reset_server").count(), 1);
    project.report();
}

fn server_types(project: &mut Project) -> Vec<String> {
    let servers = project.list("servers");
    let name = |server: &Value| text(&server["server_type"]["name"]).to_owned();
    servers.iter().map(name).collect()
}

#[test]
fn a_default_type_is_one_that_the_location_offers_and_its_alternatives_go_with_it() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let create = |zone| {
        format!(
            "kedger create cluster {NAME} --cloud hetzner --zones {zone} --kubernetes-version 1.34.3 --topology private"
        )
    };
    let elsewhere = project
        .run(&(create("sin") + " --dry-run -o yaml"))
        .succeeds();
    assert_eq!(elsewhere.matches("machineType: cpx22").count(), 3);
    let plan = project.run(&create("ash")).succeeds();
    assert_eq!(plan.matches(" or else ").count(), 3, "{plan}");

    let kedger = |project: &mut Project, arguments: &str| {
        let command = format!("kedger {arguments} --name {NAME}");
        project.run(&command).succeeds()
    };
    kedger(&mut project, "create ig more --edit=false");
    kedger(
        &mut project,
        "edit ig nodes-ash --set spec.machineType=ccx23",
    );
    kedger(&mut project, "edit ig bastions --unset spec.machineType");
    let plan = kedger(&mut project, "update cluster --phase infrastructure");
    let machines = Vec::from_iter(plan.split("  create  machine").skip(1));
    assert_eq!(machines.len(), 5, "{plan}");
    for lines in machines {
        assert_eq!(
            lines.contains("or else"),
            !lines.contains("nodes-ash"),
            "{plan}"
        );
    }
    project.converge(NAME);
    let mut types = server_types(&mut project);
    types.sort();
    assert_eq!(types, ["ccx23", "cpx21", "cpx21", "cpx21", "cpx21"]);
    project.report();
}

#[test]
fn only_a_refused_order_stops_a_run_and_it_says_what_else_there_is() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let flags = "--zones hel1 --control-plane-zones hel1 --control-plane-size cx53";
    project.create(NAME, flags).succeeds();
    let said = project.apply(NAME).fails_saying(&[
        "resource_unavailable",
        "cx53 in hel1",
        "such as cpx62",
        "delete it and create it again",
    ]);
    assert_eq!(said.matches("no room").count(), 1, "{said}");
    project.report();
}

#[test]
fn a_lone_control_plane_is_not_taken_out_for_one_slow_answer() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let service = &project.find("load_balancers", "api")["services"][0];
    assert_eq!(service["health_check"]["retries"], 2);
    project.report();
}
