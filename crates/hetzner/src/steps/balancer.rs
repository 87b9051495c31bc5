//! The API's load balancer.

use std::net::{Ipv4Addr, SocketAddrV4};

use kedger_cloud::Blueprint;
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use serde_json::json;

use super::Steps;
use super::services::{body, is_served, restore, services};
use crate::api::{Balancer, Id, Resource, address_on};
use crate::layout;
use crate::notes::Note;
use crate::project::Project;

/// A load balancer that is on the network, and is public or private as desired.
#[derive(Clone, Copy)]
pub(super) struct Ready {
    id: Id,
    pub public: Option<Ipv4Addr>,
}

impl From<&Balancer> for Ready {
    fn from(balancer: &Balancer) -> Self {
        Self {
            id: balancer.id(),
            public: balancer.public_net.address(),
        }
    }
}

/// The load balancer's desired state.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    project: &'a Project,
    blueprint: &'a Blueprint,
    address: Ipv4Addr,
    public: bool,
}

impl Wanted<'_> {
    fn difference(self, balancer: &Balancer, network: Option<Id>) -> Option<String> {
        if network.and_then(|id| address_on(&balancer.private_net, id)) != Some(self.address) {
            Some(format!("attach it at {}", self.address))
        } else if balancer.public_net.enabled != self.public {
            Some(format!(
                "turn its public address {}",
                if self.public { "on" } else { "off" }
            ))
        } else if let Some(kind) = self.other_type(balancer) {
            Some(format!("type: {} -> {kind}", balancer.type_name()))
        } else {
            let lost = services(self.blueprint).find(|one| !is_served(*one, balancer))?;
            let (port, mut all) = (lost.forward.port, balancer.services.iter());
            let was_filtered = all.find(|it| it["listen_port"] == port);
            Some(match was_filtered.map(|it| it["proxyprotocol"] == true) {
                Some(false) if lost.is_filtered => {
                    format!("send port {port} through the control planes' filter")
                }
                Some(true) if !lost.is_filtered => {
                    format!("send port {port} past the control planes' filter")
                }
                _ => format!("restore its service on port {port}"),
            })
        }
    }

    /// A type that was changed by hand stays, unless the manifest names one.
    fn other_type(&self, balancer: &Balancer) -> Option<&str> {
        layout::balancer_type(&self.blueprint.spec).filter(|kind| *kind != balancer.type_name())
    }

    /// It is created without a network, where it would get an arbitrary address, and so has to be public
    /// at first. It has no targets until that is corrected.
    async fn make(self, network: Id) -> Result<Ready, Failure> {
        let fields = json!({
            "load_balancer_type": layout::new_balancer_type(&self.blueprint.spec),
            "location": layout::balancer_location(self.blueprint),
            "services": services(self.blueprint).map(body).collect::<Vec<_>>(),
        });
        let made: Balancer = self
            .project
            .create(&self.project.naming.balancer(), fields)
            .await?;
        self.repair(made.id(), network)
            .await
            .map_err(Failure::in_doubt)
    }

    async fn look(self, network: Id) -> Result<Option<Ready>, Failure> {
        match self
            .project
            .find::<Balancer>(&self.project.naming.balancer())
            .await?
        {
            Some(balancer) => self.repair(balancer.id(), network).await.map(Some),
            None => Ok(None),
        }
    }

    async fn repair(self, id: Id, network: Id) -> Result<Ready, Failure> {
        let client = &self.project.client;
        let mut balancer: Balancer = self.project.read(id).await?;
        if address_on(&balancer.private_net, network) != Some(self.address) {
            self.attach(&balancer, network).await?;
        }
        // In this order, a service that admits everyone is never public by mistake.
        if !self.public {
            self.set_exposure(&balancer).await?;
        }
        for service in services(self.blueprint) {
            restore(self.project, &balancer, service).await?;
        }
        if self.public && self.set_exposure(&balancer).await? {
            balancer = self.project.read(id).await?;
        }
        if let Some(kind) = self.other_type(&balancer) {
            let body = Some(json!({ "load_balancer_type": kind }));
            let changed = |now: &Balancer| now.type_name() == kind;
            client.achieve(id, "change_type", body, changed).await?;
        }
        Ok(Ready::from(&balancer))
    }

    /// Turns its public address on or off, and returns whether that was needed.
    async fn set_exposure(self, balancer: &Balancer) -> Result<bool, Failure> {
        let is_right = |now: &Balancer| now.public_net.enabled == self.public;
        if is_right(balancer) {
            return Ok(false);
        }
        let action = match self.public {
            true => "enable_public_interface",
            false => "disable_public_interface",
        };
        (self.project.client)
            .achieve(balancer.id(), action, None, is_right)
            .await?;
        Ok(true)
    }

    async fn attach(self, balancer: &Balancer, network: Id) -> Result<(), Failure> {
        let (client, id, address) = (&self.project.client, balancer.id(), self.address);
        self.project.notes.write(&Note::ApiAddress(address)).await?;
        if let Some(other) = balancer.private_net.first() {
            let body = Some(json!({ "network": other.network }));
            client
                .achieve(id, "detach_from_network", body, |now: &Balancer| {
                    now.private_net.is_empty()
                })
                .await?;
        }
        let body = Some(json!({ "network": network, "ip": address }));
        let attached = |now: &Balancer| address_on(&now.private_net, network) == Some(address);
        let outcome = client
            .achieve(id, "attach_to_network", body, attached)
            .await;
        outcome.map_err(|error| match error.code.as_str() {
            "ip_not_available" => Failure::permanent(format!(
                "{address}, where machines look for the API, is taken"
            ))
            .help("detach whatever has that address from the network, and run this again"),
            _ => error.failure,
        })
    }
}

impl<'a> Steps<'a, '_> {
    pub(super) fn balancer(
        &mut self,
        network: &Handle<Id>,
        api: SocketAddrV4,
        filters: &[Done],
    ) -> Handle<Ready> {
        let wanted = Wanted {
            project: self.project,
            blueprint: self.blueprint,
            address: *api.ip(),
            public: layout::balancer_is_public(&self.blueprint.spec),
        };
        let name = Name::new(Balancer::KIND, self.project.naming.balancer());
        let Some(existing) = self.inventory.balancer() else {
            let faces = if wanted.public {
                "and a public address"
            } else {
                "only"
            };
            let kind = layout::new_balancer_type(&self.blueprint.spec);
            let found = Found::Missing(format!("{kind} at {api} {faces}"));
            let work = Work::new(move |network, _| wanted.make(network))
                .or_look(move |network| wanted.look(network));
            return self.graph.ensure(name, network.clone(), found, work);
        };
        let found = match wanted.difference(existing, network.known().copied()) {
            Some(difference) => Found::Differs(difference),
            None => Found::Matches(Ready::from(existing)),
        };
        let work = Work::new(move |(network, _), _| wanted.repair(existing.id(), network));
        self.graph
            .ensure(name, (network.clone(), filters.to_vec()), found, work)
    }

    /// A label selector matches each control plane as it is created, so this waits for none of them.
    pub(super) fn targets(&mut self, balancer: &Handle<Ready>) -> Done {
        let (project, spec) = (self.project, &self.blueprint.spec);
        let what = "the control planes".to_owned();
        let found = match self.inventory.balancer() {
            Some(existing)
                if target_is_private(project, existing) == Some(true)
                    && self
                        .inventory
                        .network(spec)
                        .is_some_and(|network| network.load_balancers.contains(&existing.id())) =>
            {
                Found::Matches(())
            }
            Some(_) => Found::Differs(what),
            None => Found::Missing(what),
        };
        let work = Work::new(move |ready: Ready, _| async move {
            sync_targets(project, ready.id)
                .await
                .map_err(Failure::repeatable)
        });
        let name = Name::new("targets", project.naming.balancer());
        self.graph
            .ensure(name, balancer.clone(), found, work)
            .done()
    }
}

/// `None` if the load balancer lacks the target.
fn target_is_private(project: &Project, balancer: &Balancer) -> Option<bool> {
    let selector = project.naming.control_planes();
    let target = balancer
        .targets
        .iter()
        .find(|one| one.selector() == Some(&selector));
    target.map(|target| target.use_private_ip)
}

async fn sync_targets(project: &Project, id: Id) -> Result<(), Failure> {
    let selector = json!({ "selector": project.naming.control_planes() });
    let mut body = json!({ "type": "label_selector", "label_selector": selector });
    match target_is_private(project, &project.read(id).await?) {
        Some(true) => return Ok(()),
        Some(false) => {
            project
                .client
                .act::<Balancer>(id, "remove_target", Some(body.clone()))
                .await?
        }
        None => {}
    }
    body["use_private_ip"] = json!(true);
    let aimed = |now: &Balancer| target_is_private(project, now) == Some(true);
    Ok(project
        .client
        .achieve(id, "add_target", Some(body), aimed)
        .await?)
}
