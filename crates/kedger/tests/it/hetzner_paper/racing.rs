//! Deleting races the cluster's controllers, and destroys the proof of what they made.

use std::fs;
use std::sync::{Mutex, Once};

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::others::{Other, network_of};
use super::project::{NAME, text};
use super::served::{BORROWED_NETWORK, Model, OWN_NETWORK};
use crate::cutting::{Drill, Moment, Point, for_each, points, watch};

#[test]
fn what_controllers_make_after_the_first_list_goes_too() {
    for_each(&[OWN_NETWORK, BORROWED_NETWORK], 2, |flags| {
        let model = Model::new(flags);
        let trial = model.copy();
        trial.creates_despite(&[]);
        let worker = Mutex::new(Some((&trial.project).worker_of(NAME)));
        let deleting = watch(trial.operator(), &trial.delete(), |point, _| {
            // The lock holds back every other request meanwhile.
            if let Some(worker) = worker.lock().unwrap().take_if(|_| point.writes()).as_ref() {
                let mut project = &trial.project;
                let server = project.make("server", json!({
                    "name": "late", "server_type": "cx23", "image": "debian-13", "location": "fsn1",
                    "networks": [network_of(worker)],
                    "firewalls": [{ "firewall": worker["public_net"]["firewalls"][0]["id"] }],
                    "labels": { "hcloud/node-group": "pool", "kedger/cluster-id": worker["labels"]["kedger/cluster-id"] },
                }));
                project.service_balancer("late", network_of(worker), &[&server]);
            }
            true
        });
        deleting.succeeds();
        trial.is_gone();
    });
}

#[test]
fn a_deletion_that_is_killed_once_the_servers_are_gone_still_knows_their_balancer_and_route() {
    let model = Model::new(BORROWED_NETWORK);
    let trial = model.copy();
    trial.creates_despite(&[]);
    trial.add_controllers_things();
    // These two come only after the servers, and the others are lost on the way until then.
    let (late, lost) = (
        ["DELETE /v1/firewalls/*", "DELETE /v1/placement_groups/*"],
        ["load_balancers/*", "delete_route"],
    );
    watch(trial.operator(), &trial.delete(), |point, kedger| {
        if late.contains(&point.request.as_str()) && (&trial.project).all("servers").len() == 1 {
            kill_process(kedger, Signal::KILL).unwrap();
        }
        !(point.writes() && lost.iter().any(|end| point.request.ends_with(end)))
    });
    let balancers = (&trial.project).all("load_balancers");
    let web = balancers
        .iter()
        .find(|one| text(&one["name"]).starts_with("web."));
    assert_eq!(web.unwrap()["targets"], json!([]));
    trial.deletes_despite(&[]);
}

#[test]
fn without_a_state_to_keep_proof_in_balancers_and_routes_go_before_servers() {
    let model = Model::new(BORROWED_NETWORK);
    let trial = model.copy();
    trial.creates_despite(&[]);
    trial.add_controllers_things();
    let operator = trial.operator();
    let record = operator.record(NAME, "cluster");
    fs::remove_dir_all(operator.store()).unwrap();
    let external = format!(
        "{} --external --cloud hetzner --id {}",
        trial.delete(),
        text(&record["id"])
    );
    let points = points(operator, &external);
    let position = |moment, request, nth| {
        let sought = Point::new(moment, request, nth);
        points.iter().position(|point| *point == sought).unwrap()
    };
    let first_server = position(Moment::Before, "DELETE /v1/servers/*", 1);
    assert!(position(Moment::After, "DELETE /v1/load_balancers/*", 2) < first_server);
    assert!(position(Moment::After, "POST /v1/networks/*/actions/delete_route", 3) < first_server);
}

#[test]
fn a_balancer_that_loses_its_targets_before_it_is_seen_is_still_named() {
    let model = Model::new(BORROWED_NETWORK);
    let trial = model.copy();
    trial.creates_despite(&[]);
    let worker = (&trial.project).worker_of(NAME);
    let late = Once::new();
    let deleting = watch(trial.operator(), &trial.delete(), |point, _| {
        if point.writes() {
            late.call_once(|| {
                drop((&trial.project).service_balancer("late", network_of(&worker), &[&worker]))
            });
        }
        true
    });
    // It got its address in the subnet that the cluster added, and so keeps that too.
    deleting.fails_saying(&["balancer late is kept", "subnet 10.0.2.0/24"]);
}
