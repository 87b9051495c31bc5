//! Runs that are killed, and runs whose requests fail.

use serde_json::json;

use super::cloud::{Cloud, text};
use crate::cutting::Moment::{After, Before};
use crate::cutting::{Drill, Point};
use crate::operator::Operator;

const NAME: &str = "a.k8s.local";
const KINDS: [&str; 10] = [
    "networks",
    "subnets",
    "routers",
    "security_groups",
    "floatingips",
    "loadbalancers",
    "servers",
    "server_groups",
    "volumes",
    "application_credentials",
];
const WHOLE: [usize; 10] = [1, 2, 1, 2, 1, 1, 1, 1, 1, 1];

struct Interrupted<'a> {
    cloud: &'a Cloud,
    /// The IDs of what was there before, by kind.
    others: [Vec<String>; 10],
}

fn everything(cloud: &Cloud) -> [Vec<String>; 10] {
    KINDS.map(|kind| {
        cloud
            .list(kind)
            .iter()
            .map(|one| text(&one["id"]).to_owned())
            .collect()
    })
}

impl Interrupted<'_> {
    fn store(&self) {
        let flags = "--node-count 0 --topology private --api-loadbalancer-type public";
        self.cloud.create(NAME, flags).succeeds();
    }
}

impl Drill for Interrupted<'_> {
    fn operator(&self) -> &Operator {
        self.cloud.operator()
    }

    fn create(&self) -> String {
        format!("update cluster {NAME} --yes --phase infrastructure --timeout 8m")
    }

    fn delete(&self) -> String {
        format!("delete cluster {NAME} --yes")
    }

    fn is_whole(&self) {
        let now = everything(self.cloud);
        let added: Vec<_> = now
            .iter()
            .zip(&self.others)
            .map(|(now, before)| now.len() - before.len())
            .collect();
        assert_eq!(added, WHOLE, "of {KINDS:?}");
        assert_eq!(self.cloud.changes(NAME), [""; 0]);
    }

    fn is_gone(&self) {
        assert_eq!(everything(self.cloud), self.others);
    }
}

pub fn each_kill_is_followed_by_a_run_that_carries_on(cloud: &Cloud) {
    let namesake = cloud.make(
        "network",
        json!({ "name": NAME, "description": format!("kedger cluster {NAME} other: cluster") }),
    );
    let drill = Interrupted {
        cloud,
        others: everything(cloud),
    };
    drill.store();
    drill.creates_despite(&[
        Point::new(After, "POST /network/v2.0/networks", 1),
        // Ports wait for their subnets, but not for the answer to the other's order.
        Point::new(Before, "POST /network/v2.0/subnets", 1),
        Point::new(After, "POST /network/v2.0/ports", 1),
        Point::new(Before, "POST /compute/v2.1/servers", 1),
        Point::new(After, "POST /compute/v2.1/servers", 1),
    ]);
    drill.deletes_despite(&[
        Point::new(After, "DELETE /compute/v2.1/servers/*", 1),
        Point::new(
            Before,
            "PUT /network/v2.0/routers/*/remove_router_interface",
            1,
        ),
        Point::new(After, "DELETE /network/v2.0/networks/*", 1),
    ]);
    drill.store();
    drill.deletes_what_was_cut_off(&Point::new(
        After,
        "POST /load-balancer/v2.0/lbaas/loadbalancers",
        1,
    ));
    cloud.ask(
        &format!("DELETE network/v2.0/networks/{namesake}"),
        json!(null),
    );
}
