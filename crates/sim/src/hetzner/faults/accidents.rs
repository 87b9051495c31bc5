//! What befalls an order after it has been accepted.

use std::time::Duration;

use serde_json::Value;

use super::Mishaps;
use crate::faults::Fault;
use crate::hetzner::project::Project;
use crate::hetzner::table::{Id, Kind};
use crate::hetzner::timing;

const UNTIL_STOPPED: Duration = Duration::from_secs(2);
const UNTIL_RESET: Duration = Duration::from_secs(8);

impl Mishaps {
    /// `reply` is that to the order. An effect that is due with the order's own comes after them.
    pub(super) fn befall(&mut self, project: &mut Project, kind: Kind, reply: &Value) {
        let Some(id) = reply[kind.name()]["id"].as_u64() else {
            return;
        };
        match kind {
            Kind::Server if self.strikes_once(Fault::ServerFails) => {
                doom(project, reply, |_| true);
                project.later(timing::SERVER, move |project| project.remove_server(id));
            }
            Kind::Server => self.befall_server(project, id, reply),
            Kind::Balancer if self.faults.has(Fault::BalancerFails) => {
                doom(project, reply, |_| true);
                project.later(timing::BALANCER, move |project| project.remove_balancer(id));
            }
            _ => {}
        }
    }

    fn befall_server(&mut self, project: &mut Project, id: Id, reply: &Value) {
        if self.faults.has(Fault::AttachFails) {
            doom(project, reply, |command| command == "attach_to_network");
            project.later(timing::SERVER, move |project| {
                project.leave_networks(Kind::Server.at(id));
                // Without any interface it cannot start.
                let starts = project.is_public(id);
                project.servers.change(id, |it| it.powered &= starts);
            });
        }
        let made = project.now + project.latency.of(timing::SERVER);
        if self.strikes_once(Fault::ServerStopped) {
            project.at(made + UNTIL_STOPPED, move |project| {
                project.servers.change(id, |it| it.powered = false);
            });
        }
        if self.faults.has(Fault::PowerCut) {
            project.at(made + UNTIL_RESET, move |project| {
                project.servers.change(id, |it| it.boots += 1);
            });
        }
    }
}

/// Has those of a reply's actions end in an error whose commands are `chosen`.
fn doom(project: &mut Project, reply: &Value, chosen: fn(&str) -> bool) {
    let next = reply["next_actions"].as_array().into_iter().flatten();
    let actions = next.chain([&reply["action"]]);
    let doomed = actions.filter(|action| action["command"].as_str().is_some_and(chosen));
    for id in doomed.filter_map(|action| action["id"].as_u64()) {
        project.actions.doom(id, "Action failed");
    }
}
