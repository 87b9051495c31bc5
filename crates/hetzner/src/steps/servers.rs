//! Servers: made in one call with all that they need, or brought back to that state.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::Duration;

use kedger_cloud::{Bearings, Machine, MachinePlan, UserData};
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_spec::{Role, Spec};
use serde_json::json;

use super::Steps;
use super::access::Keys;
use crate::api::{Id, Resource, Server, address_on, in_doubt};
use crate::cloud::Project;
use crate::labels::{GROUP, ROLE};
use crate::layout;
use crate::notes::Note;
use crate::stock::machine;

/// How often a server is looked at while actions run whose IDs are not known.
const POLL: Duration = Duration::from_secs(1);

/// What servers are built on.
pub(super) struct Ground<'a> {
    pub network: Handle<Id>,
    pub api: SocketAddrV4,
    pub ssh_keys: Keys,
    pub firewalls: BTreeMap<Role, Handle<Id>>,
    /// By the name of the machine.
    pub placements: BTreeMap<&'a str, Handle<Id>>,
    /// By their own names.
    pub volumes: BTreeMap<&'a str, Handle<Id>>,
    /// The removals of surplus servers.
    pub leaving: BTreeMap<Id, Done>,
    pub user_data: &'a dyn UserData,
}

/// The IDs of a new server's network, firewall and placement group, and volumes.
type Parts = (Id, (Option<Id>, Option<Id>), Vec<Id>, Vec<()>);

#[derive(Clone)]
struct Order<'a> {
    project: &'a Project,
    spec: &'a Spec,
    plan: &'a MachinePlan,
    api: SocketAddrV4,
    ssh_keys: Vec<String>,
    user_data: &'a dyn UserData,
}

impl<'a> Steps<'a, '_> {
    pub(super) fn server(&mut self, ground: &Ground<'a>, plan: &'a MachinePlan) -> Handle<Machine> {
        match self.stock.server(&plan.name) {
            Some(server) => self.existing_server(ground, plan, server),
            None => self.new_server(ground, plan),
        }
    }

    fn existing_server(
        &mut self,
        ground: &Ground,
        plan: &'a MachinePlan,
        server: &'a Server,
    ) -> Handle<Machine> {
        let project = self.project;
        let network = ground.network.known();
        let address = network.and_then(|&id| address_on(&server.private_net, id));
        let found = match (address, server.status.as_str()) {
            (Some(address), "running") => Found::Matches(machine(server, address)),
            (_, "off" | "stopping") => Found::Differs("start it".to_owned()),
            (None, "running") => Found::Differs("attach it to the network".to_owned()),
            (_, status) => Found::Differs(format!("it is {status}; wait until it runs")),
        };
        let work = Work::new(move |(network, _), _| async move {
            settle(project, server.id(), network).await?.ok_or_else(|| {
                Failure::permanent(format!("{} has been deleted meanwhile", plan.name))
                    .help("run this again to replace it")
            })
        });
        // It must not come up before its firewall is whole.
        let firewall = ground.firewalls.get(&plan.role).map(Handle::done);
        let inputs = (ground.network.clone(), firewall);
        self.graph
            .ensure(Name::new(Server::KIND, &plan.name), inputs, found, work)
    }

    fn new_server(&mut self, ground: &Ground<'a>, plan: &'a MachinePlan) -> Handle<Machine> {
        let (stock, project, spec) = (self.stock, self.project, &self.blueprint.spec);
        let mut after = vec![ground.ssh_keys.own.done()];
        let mut volumes = Vec::new();
        for volume in self
            .blueprint
            .volumes
            .iter()
            .filter(|one| one.machine == plan.name)
        {
            let holder = stock
                .named(&stock.volumes, &volume.name)
                .and_then(|one| one.holder());
            let release = holder.and_then(|id| ground.leaving.get(&id));
            after.extend(release);
            // One that another server keeps is left to its attachment step.
            if holder.is_none() || release.is_some() {
                volumes.extend(ground.volumes.get(volume.name.as_str()).cloned());
            }
        }
        let public = layout::is_public(spec, plan);
        let firewall = ground.firewalls.get(&plan.role).filter(|_| public).cloned();
        let placement = ground.placements.get(plan.name.as_str()).cloned();
        let inputs = (
            ground.network.clone(),
            (firewall, placement),
            volumes,
            after,
        );
        let order = Order {
            project,
            spec,
            plan,
            api: ground.api,
            ssh_keys: ground.ssh_keys.names.clone(),
            user_data: ground.user_data,
        };
        let work = Work::new(move |parts, _| order.clone().place(parts)).or_look(
            move |(network, ..): Parts| async move {
                match project.find::<Server>(&plan.name).await? {
                    Some(server) => settle(project, server.id(), network).await,
                    None => Ok(None),
                }
            },
        );
        let reach = if public { "" } else { ", no public address" };
        let what = format!(
            "{} in {}, {}{reach}",
            plan.machine_type, plan.zone, plan.image
        );
        self.graph.ensure(
            Name::new(Server::KIND, &plan.name),
            inputs,
            Found::Missing(what),
            work,
        )
    }
}

impl Order<'_> {
    async fn place(self, parts: Parts) -> Result<Machine, Failure> {
        let Self {
            project,
            spec,
            plan,
            ..
        } = self;
        let (network, (firewall, placement), volumes, _) = parts;
        let public = layout::is_public(spec, plan);
        let bearings = Bearings {
            api: self.api.into(),
            downloads: None,
            way_out: (!public).then(|| layout::way_out(spec)),
            mtu: None,
        };
        project
            .notes
            .write(&Note::ApiAddress(*self.api.ip()))
            .await?;
        let mut fields = json!({
            "server_type": plan.machine_type,
            "image": plan.image,
            "location": plan.zone,
            "labels": { GROUP: plan.group, ROLE: plan.role.to_string() },
            "public_net": { "enable_ipv4": public, "enable_ipv6": false },
            "networks": [network],
            "ssh_keys": self.ssh_keys,
            "user_data": self.user_data.issue(plan, &bearings).await?,
        });
        if let Some(firewall) = firewall {
            fields["firewalls"] = json!([{ "firewall": firewall }]);
        }
        if let Some(placement) = placement {
            fields["placement_group"] = json!(placement);
        }
        if !volumes.is_empty() {
            (fields["volumes"], fields["automount"]) = (json!(volumes), json!(false));
        }
        let ordered = project.create::<Server>(&plan.name, fields).await;
        let server = ordered.map_err(|failure| {
            failure.with("ordered", format!("{} in {}", plan.machine_type, plan.zone))
        })?;
        let machine = settle(project, server.id(), network)
            .await
            .map_err(in_doubt)?;
        machine.ok_or_else(|| Failure::ambiguous(format!("{} vanished as it was made", plan.name)))
    }
}

/// Gets a server onto the network and running, from any state. `None` if it is gone.
async fn settle(project: &Project, id: Id, network: Id) -> Result<Option<Machine>, Failure> {
    let client = &project.client;
    let address = |server: &Server| address_on(&server.private_net, network);
    let mut patient = false;
    while let Some(server) = project.server(id).await? {
        match (server.status.as_str(), address(&server)) {
            ("running", Some(address)) => return Ok(Some(machine(&server, address))),
            _ if patient => tokio::time::sleep(POLL).await,
            ("running" | "off", None) => {
                let body = Some(json!({ "network": network }));
                client
                    .achieve(id, "attach_to_network", body, |now| address(now).is_some())
                    .await?;
            }
            ("off", Some(_)) => {
                client
                    .achieve(id, "poweron", None, Server::is_running)
                    .await?
            }
            _ => tokio::time::sleep(POLL).await,
        }
        // Its state can lag behind an action, so there is a pause before any second one.
        patient = !patient;
    }
    Ok(None)
}
