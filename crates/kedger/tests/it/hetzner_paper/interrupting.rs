//! Runs that are killed, or whose requests go wrong, leave no duplicate and no leak, and touch
//! nothing foreign.

use std::ops::Range;

use kedger_sim::Latency;
use kedger_sim::faults::{Fault, Faults};
use serde_json::json;

use super::others::Other;
use super::project::NAME;
use super::served::{BORROWED_NETWORK, Model, OWN_NETWORK, Served};
use crate::cutting::{Drill, Moment, Point, cut, for_each, points};

/// Enough to fill the time that runs spend waiting for actions.
const AT_ONCE: usize = 12;
/// Runs on a flaky API mostly wait.
const FLAKY_AT_ONCE: usize = 32;

/// Each life of the cluster tries one point of creating, and one of deleting.
fn is_cut_at_every_request_and_run_again(flags: &str) {
    let model = Model::new(flags);
    let [creating, deleting] = model.copy().survey();
    let lives = 0..creating.len().max(deleting.len());
    let lives: Vec<_> = lives
        .map(|n| (creating.get(n).cloned(), deleting.get(n).cloned()))
        .collect();
    for_each(&lives, AT_ONCE, |(creating, deleting)| {
        let trial = model.copy();
        trial.creates_despite(creating.as_slice());
        trial.add_controllers_things();
        trial.deletes_despite(deleting.as_slice());
    });
}

fn is_cut_at_every_request_and_deleted(flags: &str) {
    let model = Model::new(flags);
    let [creating, _] = model.copy().survey();
    for_each(&creating, AT_ONCE, |point| {
        model.copy().deletes_what_was_cut_off(point)
    });
}

#[test]
fn on_its_own_network_a_run_that_is_killed_at_any_request_is_finished_by_the_next() {
    is_cut_at_every_request_and_run_again(OWN_NETWORK);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn on_a_borrowed_network_a_run_that_is_killed_at_any_request_is_finished_by_the_next() {
    is_cut_at_every_request_and_run_again(BORROWED_NETWORK);
}

#[test]
fn on_its_own_network_a_creation_that_is_killed_at_any_request_can_be_deleted() {
    is_cut_at_every_request_and_deleted(OWN_NETWORK);
}

#[test]
fn on_a_borrowed_network_a_creation_that_is_killed_at_any_request_can_be_deleted() {
    is_cut_at_every_request_and_deleted(BORROWED_NETWORK);
}

#[test]
fn a_subnet_that_is_still_being_added_after_a_kill_is_neither_added_twice_nor_left_behind() {
    let add_subnet = "POST /v1/networks/*/actions/add_subnet";
    for_each(&["update", "delete"], 2, |&next| {
        let project = Served::new(Latency::Published, &Faults::new(&[], 0));
        let operator = &project.operator;
        (&project).make(
            "network",
            json!({ "name": "theirs", "ip_range": "10.0.0.0/16" }),
        );
        project.store(BORROWED_NETWORK);
        let update = format!("update cluster {NAME} --phase infrastructure --yes");
        cut(operator, &update, &Point::new(Moment::After, add_subnet, 1));
        if next == "update" {
            let requests = points(operator, &update);
            assert!(requests.iter().all(|point| point.request != add_subnet));
        } else {
            operator
                .kedger(&format!("delete cluster {NAME} --yes"))
                .succeeds();
            let actions = (&project).request("GET /networks/actions", json!(null));
            assert!(
                actions["actions"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|one| one["status"] == "success")
            );
            assert_eq!(project.census(), ["networks theirs"]);
        }
        project.saw_no_violation();
    });
}

fn converges_on_a_flaky_api(seeds: Range<u64>) {
    let models = [OWN_NETWORK, BORROWED_NETWORK].map(Model::new);
    for_each(&seeds.collect::<Vec<_>>(), FLAKY_AT_ONCE, |&seed| {
        let project = Served::new(Latency::None, &Faults::new(&[Fault::FlakyApi], seed));
        let trial = models[seed as usize % 2].copy_into(project);
        trial.creates_despite(&[]);
        trial.add_controllers_things();
        trial.deletes_despite(&[]);
    });
}

#[test]
fn with_a_fifth_of_all_requests_going_wrong_each_command_succeeds_at_its_first_run() {
    converges_on_a_flaky_api(0..24);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_same_holds_for_the_rest_of_two_hundred_seeds() {
    converges_on_a_flaky_api(24..200);
}
