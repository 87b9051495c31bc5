//! What befalls an action after it has been accepted.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{Mishaps, neighbours};
use crate::faults::Fault;
use crate::hetzner::project::Project;
use crate::hetzner::table::{Id, Kind};

const FAILURE: &str = "Action failed";
const UNTIL_STOPPED: Duration = Duration::from_secs(2);
const UNTIL_RESET: Duration = Duration::from_secs(8);

/// An action that has just started. What is made due at its end comes after its own effect.
struct Started<'a> {
    id: Id,
    command: &'a str,
    resource: Id,
    ends: Instant,
}

impl Mishaps {
    /// Strikes the actions that a reply has started.
    pub(super) fn befall(&mut self, project: &mut Project, reply: &Value) {
        let next = reply["next_actions"].as_array().into_iter().flatten();
        for action in [&reply["action"]].into_iter().chain(next) {
            let resource = &action["resources"][0];
            let started = action["id"].as_u64().and_then(|id| {
                Some(Started {
                    id,
                    command: action["command"].as_str()?,
                    resource: resource["id"].as_u64()?,
                    ends: project.actions.due(id)?,
                })
            });
            match started {
                Some(it) if resource["type"] == "server" => self.befall_server(project, it),
                Some(it) => self.befall_other(project, it),
                None => {}
            }
        }
    }

    fn befall_other(&mut self, project: &mut Project, action: Started) {
        if action.command == "create_load_balancer" && self.faults.has(Fault::BalancerFails) {
            project.actions.doom(action.id, FAILURE);
            project.at(action.ends, move |it| it.remove_balancer(action.resource));
        }
    }

    fn befall_server(&mut self, project: &mut Project, action: Started) {
        let (server, ends) = (action.resource, action.ends);
        match action.command {
            "create_server" if self.strikes_first(Fault::ServerFails) => {
                project.actions.doom(action.id, FAILURE);
                project.at(ends, move |it| it.remove_server(server));
            }
            "attach_to_network" if self.strikes_each(Fault::AttachFails, server) => {
                project.actions.doom(action.id, FAILURE);
                project.at(ends, move |it| unplug(it, server));
            }
            "attach_to_network" if self.strikes_first(Fault::ControllerBalancer) => {
                project.at(ends, move |it| neighbours::add_balancer_for(it, server));
            }
            "start_server" => self.befall_running(project, server, ends),
            _ => {}
        }
    }

    fn befall_running(&mut self, project: &mut Project, server: Id, since: Instant) {
        if self.strikes_first(Fault::ServerStopped) {
            project.at(since + UNTIL_STOPPED, move |project| {
                project.servers.change(server, |it| it.powered = false);
            });
        }
        if self.strikes_each(Fault::PowerCut, server) {
            project.at(since + UNTIL_RESET, move |project| {
                project.servers.change(server, |it| it.boots += 1);
            });
        }
    }
}

fn unplug(project: &mut Project, server: Id) {
    project.leave_networks(Kind::Server.at(server));
    // Without any interface it cannot start.
    let starts = project.is_public(server);
    project.servers.change(server, |it| it.powered &= starts);
}
