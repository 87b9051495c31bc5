//! The API's load balancer, and the addresses at which the API is reached.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};

use kedger_cloud::{Api, Blueprint, Machine, MachinePlan};
use kedger_engine::{Done, Failure, Found, Handle, Inputs, Name, Work};
use serde_json::json;

use super::Steps;
use super::services::{body, is_served, restore, services};
use crate::api::{Balancer, Id, Resource, address_on};
use crate::layout::{self, BALANCER_TYPE};
use crate::notes::Note;
use crate::project::Project;

/// A load balancer that is on the network, and is public or private as desired.
#[derive(Clone, Copy)]
pub(super) struct Ready {
    id: Id,
    public: Option<Ipv4Addr>,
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
        } else {
            let lost = services(self.blueprint).find(|one| !is_served(*one, balancer))?;
            Some(format!("restore its service on port {}", lost.forward.port))
        }
    }

    /// It is created without a network, where it would get an arbitrary address, and so has to be public
    /// at first. It has no targets until that is corrected.
    async fn make(self, network: Id) -> Result<Ready, Failure> {
        let fields = json!({
            "load_balancer_type": BALANCER_TYPE,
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
        if balancer.public_net.enabled != self.public {
            let action = if self.public {
                "enable_public_interface"
            } else {
                "disable_public_interface"
            };
            client
                .achieve(id, action, None, |now: &Balancer| {
                    now.public_net.enabled == self.public
                })
                .await?;
            if self.public {
                balancer = self.project.read(id).await?;
            }
        }
        for service in services(self.blueprint) {
            restore(self.project, &balancer, service).await?;
        }
        Ok(Ready::from(&balancer))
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
    /// Where machines reach the API. Once a machine has been given the address, it never changes.
    pub(super) fn api_address(&self) -> Result<SocketAddrV4, Failure> {
        let (inventory, spec) = (self.inventory, &self.blueprint.spec);
        let network = inventory.network(spec);
        let address_of = |balancer: &Balancer| address_on(&balancer.private_net, network?.id());
        let noted = inventory.notes.iter().find_map(|note| match note {
            Note::ApiAddress(address) => Some(*address),
            _ => None,
        });
        let address = noted
            .or_else(|| address_of(inventory.balancer()?))
            .or_else(|| {
                let taken: Vec<_> = inventory.balancers.iter().filter_map(address_of).collect();
                let roomiest = layout::subnets(spec, network)
                    .into_iter()
                    .min_by_key(|one| one.prefix_len())?;
                layout::balancer_address(roomiest, &self.project.naming.0.id, &taken)
            });
        let address = address.ok_or_else(|| {
            Failure::permanent("the cluster's subnets have no address left for its load balancer")
                .help("give spec.subnets a larger cidr")
        })?;
        Ok(SocketAddrV4::new(address, self.blueprint.api_port))
    }

    pub(super) fn balancer(&mut self, network: &Handle<Id>, api: SocketAddrV4) -> Handle<Ready> {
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
            let found = Found::Missing(format!("{BALANCER_TYPE} at {api} {faces}"));
            let work = Work::new(move |network, _| wanted.make(network))
                .or_look(move |network| wanted.look(network));
            return self.graph.ensure(name, network.clone(), found, work);
        };
        let found = match wanted.difference(existing, network.known().copied()) {
            Some(difference) => Found::Differs(difference),
            None => Found::Matches(Ready::from(existing)),
        };
        let work = Work::new(move |network, _| wanted.repair(existing.id(), network));
        self.graph.ensure(name, network.clone(), found, work)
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

    /// The machines at whose public addresses the API can be reached, the preferred one first.
    fn api_hosts(&self) -> Vec<&'a MachinePlan> {
        let mut hosts = Vec::from_iter(&self.blueprint.machines);
        hosts.retain(|plan| plan.role == layout::api_hosts(&self.blueprint.spec));
        hosts.sort_by_key(|plan| {
            let server = self.inventory.server(&plan.name);
            (plan.leaving, !server.is_some_and(|it| it.is_running()))
        });
        hosts
    }

    /// The external address that [`Self::api`] will give, if what has that address exists already.
    pub(super) fn existing_api_address(&self) -> Option<SocketAddr> {
        let public_net = match layout::balancer_is_public(&self.blueprint.spec) {
            true => &self.inventory.balancer()?.public_net,
            false => &(self.inventory.server(&self.api_hosts().first()?.name)?).public_net,
        };
        Some((public_net.address()?, self.blueprint.api_port).into())
    }

    pub(super) fn api(
        &mut self,
        balancer: &Handle<Ready>,
        internal: SocketAddrV4,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> Handle<Api> {
        let hosts = self.api_hosts().into_iter();
        let hosts = Vec::from_iter(hosts.filter_map(|plan| machines.get(&plan.name).cloned()));
        let public = layout::balancer_is_public(&self.blueprint.spec);
        let api = move |(balancer, hosts): (Ready, Vec<Machine>)| {
            let addresses = || hosts.iter().filter_map(|host| host.public);
            let external = if public {
                balancer.public
            } else {
                addresses().next()
            };
            let external = external.ok_or_else(|| {
                Failure::permanent("nothing that serves the API has a public address")
            })?;
            let mut alternatives: Vec<_> = addresses()
                .chain(balancer.public)
                .map(IpAddr::from)
                .collect();
            alternatives.sort();
            Ok(Api {
                internal: internal.into(),
                external: SocketAddr::from((external, internal.port())),
                alternatives,
            })
        };
        let inputs = (balancer.clone(), hosts);
        if let Some(Ok(known)) = inputs.values().map(api) {
            return self.graph.given(inputs, known);
        }
        let work = Work::new(move |values, _| std::future::ready(api(values)));
        self.graph.wait(
            Name::new("addresses", self.project.naming.balancer()),
            inputs,
            work,
        )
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
