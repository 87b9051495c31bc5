//! Servers, each made in one request with its port, its volumes and its user data.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kedger_cloud::{BootstrapEndpoints, MachinePlan, UserData};
use kedger_engine::{Done, Failure, Found, Handle, Name, Progress, Work};
use serde_json::json;

use super::order::Order;
use super::placement::Placements;
use super::ports::{PortMap, Ports};
use super::settling::{remedy, reset, settle};
use super::volumes::{Volumes, free, remember};
use super::{Running, Steps};
use crate::instances;
use crate::layout::{Placement, boot_volume};
use crate::marks::SPARE;
use crate::model::{FloatingIp, Network, Port, Resource, Server, ServerGroup, Volume};

/// What servers depend on.
pub(super) struct Prerequisites<'a, 'g> {
    pub network: Handle<Network>,
    pub ports: &'g Ports,
    pub floating: &'g BTreeMap<&'a str, Handle<FloatingIp>>,
    pub keypair: (Option<String>, Option<Done>),
    pub placements: Placements<'a>,
    pub volumes: Volumes,
    /// A machine needs egress as soon as it boots, and its security group rules before that.
    pub before: Vec<Done>,
    /// The latest server of each group with a strict policy. Concurrent creations race in Nova.
    pub turns: BTreeMap<Placement, Done>,
    pub user_data: &'a dyn UserData,
}

/// The network, the server's port and the API's; its group; its boot volume and its others.
type Parts = (
    (Network, PortMap, PortMap),
    Option<ServerGroup>,
    (Option<Volume>, Vec<Volume>),
    Vec<()>,
);

impl<'a> Steps<'a, '_> {
    pub(super) fn server(
        &mut self,
        prerequisites: &mut Prerequisites<'a, '_>,
        plan: &'a MachinePlan,
    ) -> Result<Running, Failure> {
        let inventory = self.inventory;
        let server = match inventory.server(&plan.name) {
            Some(server) => self.existing_server(prerequisites, plan, server),
            None => self.new_server(prerequisites, plan)?,
        };
        let floating = prerequisites.floating.get(plan.name.as_str()).cloned();
        let inputs = (server.clone(), prerequisites.ports.of(&plan.name), floating);
        let name = Name::new("port", format!("of {}", plan.name));
        let machine = self.derive(
            name,
            inputs,
            move |(id, ports, floating): (String, PortMap, Option<FloatingIp>)| {
                instances::machine(
                    &inventory.session,
                    &id,
                    ports.get(&plan.name)?,
                    floating.as_ref(),
                )
            },
        );
        Ok((server, machine))
    }

    fn existing_server(
        &mut self,
        prerequisites: &Prerequisites,
        plan: &'a MachinePlan,
        server: &'a Server,
    ) -> Handle<String> {
        let project = self.project;
        let port = self.inventory.find(&self.inventory.ports, &plan.name);
        let plugged = port.is_some_and(|port| port.device_id == server.id);
        let lost = self.lost_volume(plan).filter(|_| server.status == "ACTIVE");
        let found = match (remedy(server), server.status.as_str()) {
            _ if let Some(volume) = lost => {
                Found::Differs(format!("reset it, since it has lost {volume}"))
            }
            (Some((words, _)), _) => Found::Differs(words.to_owned()),
            (None, _) if server.is_running() && plugged => Found::Matches(server.id.clone()),
            (None, "ACTIVE") => Found::Differs("attach its port".to_owned()),
            (None, status) => Found::Differs(format!("it is in {status}; wait until it runs")),
        };
        let work = Work::new(move |(ports, _): (PortMap, _), progress| async move {
            settle(project, &server.id, Some(&progress)).await?;
            if lost.is_some() {
                project.command(&server.id, "action", reset()).await?;
                settle(project, &server.id, Some(&progress)).await?;
            }
            let port = &ports.get(&plan.name)?.id;
            if project.require::<Port>(port).await?.device_id != server.id {
                let body = json!({ "interfaceAttachment": { "port_id": port } });
                project.command(&server.id, "os-interface", body).await?;
            }
            Ok(server.id.clone())
        });
        let inputs = (
            prerequisites.ports.of(&plan.name),
            prerequisites.before.clone(),
        );
        self.graph
            .ensure(Name::new(Server::KIND, &plan.name), inputs, found, work)
    }

    /// A volume that was detached while mounted. Attaching it again would not restore the mount.
    fn lost_volume(&self, plan: &MachinePlan) -> Option<&'a str> {
        let own = self
            .blueprint
            .volumes
            .iter()
            .filter(|volume| volume.machine == plan.name);
        let mut own =
            own.filter_map(|volume| self.inventory.find(&self.inventory.volumes, &volume.name));
        own.find(|volume| plan.is_set_up && volume.holder().is_none())
            .map(Resource::name)
    }

    fn new_server(
        &mut self,
        prerequisites: &mut Prerequisites<'a, '_>,
        plan: &'a MachinePlan,
    ) -> Result<Handle<String>, Failure> {
        let project = self.project;
        let order = Order::new(
            project,
            self.layout,
            plan,
            prerequisites.keypair.0.clone(),
            false,
        )?;
        let (api, user_data) = (
            (self.front()?, self.blueprint.api_port),
            prerequisites.user_data,
        );
        let (placement, group) = prerequisites
            .placements
            .get(plan.name.as_str())
            .cloned()
            .unzip();
        let strict = placement.filter(Placement::is_strict);
        let own = self
            .blueprint
            .volumes
            .iter()
            .filter(|volume| volume.machine == plan.name);
        let volumes: Vec<_> = own
            .filter_map(|volume| prerequisites.volumes.get(&volume.name).cloned())
            .collect();
        let boot = prerequisites.volumes.get(&boot_volume(&plan.name)).cloned();
        let mut before = [
            &prerequisites.before[..],
            &self.predecessors(&self.inventory.servers, &plan.name),
            &self.predecessors(&self.inventory.servers, SPARE),
        ]
        .concat();
        before.extend(prerequisites.keypair.1);
        before.extend(
            strict
                .as_ref()
                .and_then(|strict| prerequisites.turns.get(strict)),
        );
        // Servers that are being removed count towards the group's limit until they are gone.
        let members = group
            .iter()
            .filter_map(Handle::known)
            .flat_map(|group| &group.members);
        before.extend(members.filter_map(|member| self.leaving.get(member)));

        let disk = if boot.is_some() { " on a volume" } else { "" };
        let detail = format!(
            "{} in {}, {}{disk}",
            order
                .group
                .flavor
                .as_ref()
                .map_or(&*plan.machine_type, Resource::name),
            plan.zone,
            plan.image
        );
        let addresses = (
            prerequisites.network.clone(),
            prerequisites.ports.of(&plan.name),
            prerequisites.ports.of(api.0),
        );
        let work = Work::new(move |parts, progress| {
            create(order.clone(), api, user_data, parts, progress)
        })
        .or_look(move |_| async move {
            match project.look::<Server>(&plan.name).await? {
                Some(server) => settle(project, &server.id, None)
                    .await
                    .map(|()| Some(server.id)),
                None => Ok(None),
            }
        });
        let inputs = (addresses, group, (boot, volumes), before);
        let server = self.graph.ensure(
            Name::new(Server::KIND, &plan.name),
            inputs,
            Found::Missing(detail),
            work,
        );
        prerequisites
            .turns
            .extend(strict.map(|strict| (strict, server.done())));
        Ok(server)
    }
}

/// `api` is the purpose of the API's port, and its TCP port.
async fn create(
    order: Order<'_>,
    api: (&str, u16),
    user_data: &dyn UserData,
    parts: Parts,
    progress: Progress,
) -> Result<String, Failure> {
    let Order { project, plan, .. } = order;
    let ((network, own, front), group, (boot, volumes), _) = parts;
    for volume in &volumes {
        if volume.holder().is_some() {
            free(project, &volume.id, None).await?;
        }
        remember(project, volume).await?;
    }
    let endpoints = BootstrapEndpoints {
        api: (front.get(api.0)?.address()?, api.1).into(),
        downloads: None,
        nat_route: None,
        mtu: network.mtu.filter(|mtu| *mtu > 0),
    };
    let mut body = json!({ "server": {
        "networks": [{ "port": own.get(&plan.name)?.id }],
        "user_data": BASE64_STANDARD.encode(user_data.issue(plan, &endpoints).await?),
    } });
    if let Some(group) = &group {
        body["os:scheduler_hints"] = json!({ "group": group.id });
    }
    order.place(&body, boot, &volumes, &progress).await
}
