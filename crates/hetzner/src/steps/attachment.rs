//! Attaches a server to the network, at its previous address, and starts it.

use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_cloud::{Blueprint, Machine, MachinePlan};
use kedger_engine::Failure;
use kedger_spec::Role;
use serde_json::json;

use crate::api::{Error, Id, Server, address_on};
use crate::layout;
use crate::project::Project;
use crate::resources::machine;

/// How often a server is polled while actions with unknown IDs are running.
const POLL: Duration = Duration::from_secs(1);

/// A machine's attachment to the network.
#[derive(Clone, Copy)]
pub(super) struct Attachment<'a> {
    project: &'a Project,
    plan: &'a MachinePlan,
    /// The address that it must ask for. Otherwise Hetzner chooses.
    address: Option<Ipv4Addr>,
    /// Who knows it by that address, so that no other will do.
    known_to: Option<&'static str>,
}

impl<'a> Attachment<'a> {
    /// `api` is where machines reach the API.
    pub fn new(
        project: &'a Project,
        blueprint: &Blueprint,
        plan: &'a MachinePlan,
        api: Ipv4Addr,
    ) -> Self {
        let has_peers = plan.role == Role::ControlPlane && blueprint.control_planes().count() > 1;
        let (address, known_to) = match layout::api_server(blueprint) == Some(plan) {
            true => (Some(api), Some("the other machines")),
            false => (plan.address, has_peers.then_some("etcd's other members")),
        };
        Self {
            project,
            plan,
            address,
            known_to,
        }
    }

    /// Whether a new server must be attached at a certain address before it starts.
    pub fn is_reserved(self) -> bool {
        self.plan.role == Role::ControlPlane && self.address.is_some()
    }

    /// It works from any state. `None` if the server is gone.
    pub async fn settle(self, id: Id, network: Id) -> Result<Option<Machine>, Failure> {
        let client = &self.project.client;
        let mut patient = false;
        while let Some(server) = self.project.server(id).await? {
            match (
                server.status.as_str(),
                address_on(&server.private_net, network),
            ) {
                (_, Some(address)) if server.is_running() => {
                    return Ok(Some(machine(&server, address)));
                }
                _ if patient => tokio::time::sleep(POLL).await,
                ("running" | "off", None) => self.join(id, network).await?,
                ("off", Some(_)) => {
                    client
                        .achieve(id, "poweron", None, Server::is_running)
                        .await?
                }
                _ => tokio::time::sleep(POLL).await,
            }
            // Its state can lag behind an action, so there is a pause before the next action.
            patient = !patient;
        }
        Ok(None)
    }

    pub async fn join(self, id: Id, network: Id) -> Result<(), Failure> {
        let outcome = self.attach(id, network, self.address).await;
        let is_taken = outcome
            .as_ref()
            .is_err_and(|error| error.code == "ip_not_available");
        match (self.address.filter(|_| is_taken), self.known_to) {
            (None, _) => Ok(outcome?),
            (Some(address), Some(others)) => Err(Failure::permanent(format!(
                "{address}, where {others} look for {}, is taken",
                self.plan.name
            ))
            .help("detach whatever has that address from the network, and run this again")),
            (Some(_), None) => Ok(self.attach(id, network, None).await?),
        }
    }

    async fn attach(self, id: Id, network: Id, address: Option<Ipv4Addr>) -> Result<(), Error> {
        let mut body = json!({ "network": network });
        if let Some(address) = address {
            body["ip"] = json!(address);
        }
        let attached = |now: &Server| address_on(&now.private_net, network).is_some();
        let client = &self.project.client;
        client
            .achieve(id, "attach_to_network", Some(body), attached)
            .await
    }
}
