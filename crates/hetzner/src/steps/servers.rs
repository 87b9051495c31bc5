//! Servers: made with all that they need, or brought back to that state.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use kedger_cloud::{Machine, MachinePlan, UserData};
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_spec::Role;

use super::Steps;
use super::attachment::Attachment;
use super::order::{Order, Parts};
use super::removal::describe;
use super::spares::Assigned;
use super::ssh_keys::Keys;
use crate::api::{Id, Resource, Server, address_on};
use crate::cost::server_type_price;
use crate::layout;
use crate::resources::machine;

/// What servers depend on.
pub(super) struct Prerequisites<'a> {
    pub network: Handle<Id>,
    pub api: SocketAddrV4,
    pub ssh_keys: Keys,
    pub firewalls: BTreeMap<Role, Handle<Id>>,
    /// By the name of the machine.
    pub placements: BTreeMap<&'a str, Handle<Id>>,
    pub spares: Assigned<'a>,
    /// By their own names.
    pub volumes: BTreeMap<&'a str, Handle<Id>>,
    /// The removals of surplus servers.
    pub leaving: BTreeMap<Id, Done>,
    /// The control planes that must get their addresses back before another server takes one.
    pub reserved: Vec<Done>,
    pub user_data: &'a dyn UserData,
}

impl<'a> Steps<'a, '_> {
    pub(super) fn servers(
        &mut self,
        prerequisites: &mut Prerequisites<'a>,
    ) -> BTreeMap<String, Handle<Machine>> {
        let plans = self.blueprint.machines.iter();
        let (first, rest): (Vec<_>, Vec<_>) =
            plans.partition(|plan| plan.role == Role::ControlPlane && plan.address.is_some());
        let mut machines = BTreeMap::new();
        for plans in [first, rest] {
            prerequisites.reserved = machines.values().map(Handle::done).collect();
            for plan in plans {
                machines.insert(plan.name.clone(), self.server(prerequisites, plan));
            }
        }
        machines
    }

    fn server(
        &mut self,
        prerequisites: &Prerequisites<'a>,
        plan: &'a MachinePlan,
    ) -> Handle<Machine> {
        match self.inventory.server(&plan.name) {
            Some(server) => self.existing_server(prerequisites, plan, server),
            None => self.new_server(prerequisites, plan),
        }
    }

    fn existing_server(
        &mut self,
        prerequisites: &Prerequisites,
        plan: &'a MachinePlan,
        server: &'a Server,
    ) -> Handle<Machine> {
        let project = self.project;
        let network = prerequisites.network.known();
        let address = network.and_then(|&id| address_on(&server.private_net, id));
        let attachment = Attachment::new(project, self.blueprint, plan, *prerequisites.api.ip());
        let lost = self.lost_volume(plan, server);
        let found = match (address, server.status.as_str()) {
            _ if let Some(volume) = lost => {
                Found::Differs(format!("restart it, to mount {volume} again"))
            }
            (Some(address), _) if server.is_running() => Found::Matches(machine(server, address)),
            (_, "off" | "stopping") => Found::Differs("start it".to_owned()),
            (None, _) if server.is_running() => {
                Found::Differs("attach it to the network".to_owned())
            }
            (_, status) => Found::Differs(format!("it is {status}; wait until it runs")),
        };
        let work = Work::new(move |(network, _), _| async move {
            if lost.is_some() {
                let reset = project
                    .client
                    .act::<Server>(server.id(), "reset", None)
                    .await;
                reset.map_err(|error| error.failure.repeatable())?;
            }
            attachment
                .settle(server.id(), network)
                .await?
                .ok_or_else(|| {
                    Failure::permanent(format!("{} has been deleted meanwhile", plan.name))
                        .help("run this again to replace it")
                })
        });
        // It must not start before its firewall is complete.
        let firewall = prerequisites.firewalls.get(&plan.role).map(Handle::done);
        let inputs = (prerequisites.network.clone(), firewall);
        self.graph
            .ensure(Name::new(Server::KIND, &plan.name), inputs, found, work)
    }

    /// A volume that was detached from a running server. Its mount there is dead, and attaching
    /// it again does not bring that back.
    fn lost_volume(&self, plan: &MachinePlan, server: &Server) -> Option<&'a str> {
        let inventory = self.inventory;
        let mut own = self
            .blueprint
            .volumes
            .iter()
            .filter(|one| one.machine == plan.name);
        let lost = own.find(|one| {
            let volume = inventory.named(&inventory.volumes, &one.name);
            volume.is_some_and(|volume| volume.holder().is_none())
        });
        let lost = lost.filter(|_| plan.is_set_up && server.is_running());
        lost.map(|volume| volume.name.as_str())
    }

    /// The plan's price is that of the first type, and the others may cost several times as much.
    fn describe_fallback(&self, types: &[&str], location: &str) -> String {
        if types.is_empty() {
            return String::new();
        }
        let pricing = (self.project.catalogue.get()).and_then(|all| all.pricing.as_ref());
        let price = pricing.and_then(|pricing| {
            let prices = types
                .iter()
                .filter_map(|name| server_type_price(pricing, name, location));
            let (cents, currency) = (prices.max()?, &pricing.currency);
            Some(format!(
                " at up to {}.{:02} {currency} a month",
                cents / 100,
                cents % 100
            ))
        });
        format!(
            "; or else {}{}",
            types.join(", "),
            price.unwrap_or_default()
        )
    }

    fn new_server(
        &mut self,
        prerequisites: &Prerequisites<'a>,
        plan: &'a MachinePlan,
    ) -> Handle<Machine> {
        let (inventory, project, spec) = (self.inventory, self.project, &self.blueprint.spec);
        let mut after = prerequisites.reserved.clone();
        let mut volumes = Vec::new();
        for volume in self
            .blueprint
            .volumes
            .iter()
            .filter(|one| one.machine == plan.name)
        {
            let holder = inventory
                .named(&inventory.volumes, &volume.name)
                .and_then(|one| one.holder());
            let release = holder.and_then(|id| prerequisites.leaving.get(&id));
            after.extend(release);
            // A volume that stays attached to another server is left to its attachment step.
            if holder.is_none() || release.is_some() {
                volumes.extend(prerequisites.volumes.get(volume.name.as_str()).cloned());
            }
        }
        let public = layout::is_public(spec, plan);
        let firewall = prerequisites
            .firewalls
            .get(&plan.role)
            .filter(|_| public)
            .cloned();
        let placement = prerequisites.placements.get(plan.name.as_str()).cloned();
        let inputs = (
            prerequisites.network.clone(),
            (prerequisites.ssh_keys.own.clone(), firewall, placement),
            volumes,
            after,
        );
        let (first, others) = inventory.types_for(plan);
        let fallback = self.describe_fallback(&others, &plan.zone);
        let attachment = Attachment::new(project, self.blueprint, plan, *prerequisites.api.ip());
        let order = Order {
            attachment,
            project,
            spec,
            plan,
            types: (first, others),
            api: prerequisites.api,
            primary_ip: inventory.primary_ip(spec, plan).map(Resource::id),
            borrowed_keys: prerequisites.ssh_keys.borrowed.clone(),
            user_data: prerequisites.user_data,
        };
        if let Some(spare) = prerequisites.spares.get(plan.name.as_str()) {
            let what = format!("from the spare {}, {}", describe(spare), plan.image);
            let id = spare.id();
            let work = Work::new(move |parts, _| {
                let order = order.clone();
                async move { order.rebuild(id, parts).await.map_err(Failure::repeatable) }
            });
            let name = Name::new(Server::KIND, &plan.name);
            return self.graph.ensure(name, inputs, Found::Missing(what), work);
        }
        let work = Work::new(move |parts, progress| order.clone().place(parts, progress)).or_look(
            move |(network, ..): Parts| async move {
                match project.find::<Server>(&plan.name).await? {
                    Some(server) => attachment.settle(server.id(), network).await,
                    None => Ok(None),
                }
            },
        );
        let reach = if public { "" } else { ", no public address" };
        let what = format!("{first} in {}, {}{reach}{fallback}", plan.zone, plan.image);
        self.graph.ensure(
            Name::new(Server::KIND, &plan.name),
            inputs,
            Found::Missing(what),
            work,
        )
    }
}
