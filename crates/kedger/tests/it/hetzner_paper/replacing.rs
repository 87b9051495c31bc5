//! A machine that runs is removed only once Hetzner has accepted the order of its successor.

use kedger_sim::faults::{Fault, Faults};
use serde_json::{Value, json};

use super::others::Other;
use super::project::{NAME, Project, text};
use super::repairing::{note_as_set_up, pretend_set_up};
use super::served::Served;

const SPARE: &str = "kedger/spare-for";

fn built() -> Option<Project> {
    let mut project = Project::new()?;
    let create = format!(
        "kedger create cluster {NAME} --cloud hetzner --zones hel1 --kubernetes-version 1.34.3 --topology private"
    );
    project.run(&create).succeeds();
    project.converge(NAME);
    pretend_set_up(&mut project);
    Some(project)
}

fn set_type(project: &mut Project, group: &str, name: &str) {
    let edit = format!("kedger edit ig {group} --name {NAME} --set spec.machineType={name}");
    project.run(&edit).succeeds();
}

fn roll(flags: &str) -> String {
    format!("kedger rolling-update cluster {NAME} --yes --cloudonly {flags}")
}

#[test]
fn a_refused_order_leaves_each_kind_of_machine_as_it_was() {
    let Some(mut project) = built() else { return };
    let before = project.snapshot();
    for group in ["control-plane-hel1", "nodes-hel1", "bastions"] {
        set_type(&mut project, group, "cx53");
        let refusal = ["resource_unavailable", "cx53 in hel1", "a spare", group];
        project.run(&roll("")).fails_saying(&refusal);
        assert_eq!(project.snapshot(), before);
        set_type(&mut project, group, "cx23");
    }
    project.report();
}

/// Has a roll reserve two successors and be refused the third, which leaves two spares.
fn with_spares() -> Option<(Project, Vec<Value>)> {
    let mut project = built()?;
    set_type(&mut project, "control-plane-hel1", "cx33");
    set_type(&mut project, "bastions", "cx33");
    set_type(&mut project, "nodes-hel1", "cx53");
    project.run(&roll("")).fails_saying(&["cx53"]);
    let mut spares = project.list("servers");
    spares.retain(|server| server["labels"][SPARE].is_string());
    assert_eq!(
        Vec::from_iter(spares.iter().map(|one| &one["status"])),
        ["off"; 2]
    );
    Some((project, spares))
}

#[test]
fn a_spare_takes_the_place_of_a_machine_that_is_gone_and_is_otherwise_deleted() {
    let Some((mut project, spares)) = with_spares() else {
        return;
    };
    let instances = project.run(&format!("kedger get instances --name {NAME}"));
    assert!(!instances.succeeds().contains("spare"));
    let old = project.find("servers", "control-plane");
    project.ask(&format!("DELETE /servers/{}", old["id"]), Value::Null);
    project.converge(NAME);

    let new = project.find("servers", "control-plane");
    assert!(spares.iter().any(|spare| spare["id"] == new["id"]));
    let traits = |server: &Value| {
        let [name, status, labels] = ["name", "status", "labels"].map(|key| &server[key]);
        let (address, group) = (
            &server["private_net"][0]["ip"],
            &server["placement_group"]["id"],
        );
        json!([name, status, labels, address, group, server["volumes"]])
    };
    assert_eq!(traits(&new), traits(&old));
    let actions = project.ask(&format!("GET /servers/{}/actions", new["id"]), Value::Null);
    assert_eq!(actions.to_string().matches("rebuild_server").count(), 1);
    let servers = project.list("servers");
    let names: Vec<_> = servers.iter().map(|one| text(&one["name"])).collect();
    assert!(
        names.len() == 3 && !names.concat().contains("spare"),
        "{names:?}"
    );
    project.report();
}

#[test]
fn delete_takes_the_spares_too() {
    let Some((mut project, _)) = with_spares() else {
        return;
    };
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_bastion_stays_while_the_one_that_takes_over_is_refused() {
    let Some(mut project) = built() else { return };
    let old = project.find("servers", "bastions");
    let create = format!("kedger create ig gate --role bastion --name {NAME} --edit=false");
    project.run(&create).succeeds();
    set_type(&mut project, "gate", "cx53");
    let delete = format!("kedger delete ig bastions --name {NAME} --yes");
    project
        .run(&delete)
        .fails_saying(&["still waiting", "without a bastion"]);
    project.apply(NAME).fails_saying(&["resource_unavailable"]);
    project.run(&delete).fails_saying(&["resource_unavailable"]);
    assert_eq!(project.find("servers", "bastions")["id"], old["id"]);
    project.report();
}

#[test]
fn at_the_accounts_limit_a_machine_goes_first_only_if_the_spec_allows_it() {
    let project = Served::calm();
    let kedger = |command: &str| project.operator.kedger(&format!("{command} --name {NAME}"));
    project.store("--networking cni");
    kedger("update cluster --phase infrastructure --yes").succeeds();
    note_as_set_up(&project.operator, &(&project).all("servers"));
    project.suffer(&Faults::new(&[Fault::LimitExceeded], 0));
    let roll = "rolling-update cluster --yes --cloudonly --force --instance-group nodes-fsn1";
    kedger(roll).fails_saying(&["server_limit", "maxUnavailable"]);
    assert_eq!((&project).all("servers").len(), 2);

    kedger("edit cluster --set spec.rollingUpdate.maxUnavailable=1").succeeds();
    // The roll gets no further than that, since this project serves no charts.
    kedger(roll).fails_saying(&["deleted  machine nodes-fsn1"]);
    assert_eq!((&project).all("servers").len(), 1);
}
