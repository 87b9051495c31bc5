//! The API's load balancer: created in one request, and repaired part by part.

use std::collections::BTreeSet;
use std::net::IpAddr;

use kedger_cloud::Blueprint;
use kedger_engine::{Done, Failure, Found, Name, Work};
use serde_json::{Value, json};

use super::Steps;
use super::listener::Service;
use super::network::Subnets;
use super::ports::{PortMap, Ports, note_address, subnet};
use crate::layout::{BalancerLayout, Layout};
use crate::marks::API;
use crate::model::{Balancer, Listener, Pool, Resource, Subnet};
use crate::notes::{NEW, Topic};
use crate::project::{Project, idle, vanished};
use crate::resources::Front;

#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub project: &'a Project,
    pub layout: &'a Layout,
    pub wanted: &'a BalancerLayout,
    pub blueprint: &'a Blueprint,
}

/// The load balancer's port, if kedger creates it; its subnet; the control planes' ports.
type Prerequisites = (Option<PortMap>, Subnet, Vec<PortMap>, Vec<()>);

impl<'a> Steps<'a, '_> {
    /// The API's load balancer, unless it must be recreated. A new one gets the same address.
    pub(super) fn sound_balancer(&self) -> Option<&'a Balancer> {
        self.layout.balancer.as_ref()?;
        self.inventory.api_balancer(self.blueprint.api_port)
    }

    /// An OVN load balancer creates its own port, which is then added to `ports`.
    pub(super) fn balancer(
        &mut self,
        ports: &mut Ports,
        subnets: &Subnets,
        links: &[Done],
    ) -> Result<(), Failure> {
        let (inventory, project, blueprint) = (self.inventory, self.project, self.blueprint);
        let Some(wanted) = &self.layout.balancer else {
            return Ok(());
        };
        let order = Order {
            project,
            layout: self.layout,
            wanted,
            blueprint,
        };
        let members: Vec<_> = blueprint
            .control_planes()
            .map(|plan| ports.of(&plan.name))
            .collect();
        let (found, work) = match (self.sound_balancer(), inventory.port(API)) {
            (Some(balancer), Some(port)) => {
                let known: Option<Vec<_>> =
                    members.iter().map(|ports| ports.known().cloned()).collect();
                let found = match order
                    .changes(balancer, &inventory.fronts, known.as_deref())
                    .join(", ")
                {
                    none if none.is_empty() => Found::Matches(PortMap::of(API, port.clone())),
                    changes => Found::Differs(changes),
                };
                let work = Work::new(move |(.., members, _): Prerequisites, _| async move {
                    order.repair(&balancer.id, members).await?;
                    serving(project, &balancer.id).await
                });
                (found, work)
            }
            _ => {
                let reach = if wanted.floating.is_some() {
                    "public"
                } else {
                    "internal"
                };
                let ports = match blueprint.join_port {
                    None => format!("port {}", blueprint.api_port),
                    Some(second) => format!("ports {} and {second}", blueprint.api_port),
                };
                let detail = format!(
                    "{}, {reach}, to {ports} of the control planes",
                    wanted.provider
                );
                let work = Work::new(move |prerequisites, _| order.place(prerequisites)).or_look(
                    move |_| async move {
                        match project.look::<Balancer>(API).await? {
                            Some(balancer) => serving(project, &balancer.id).await.map(Some),
                            None => Ok(None),
                        }
                    },
                );
                (Found::Missing(detail), work)
            }
        };
        let former = [
            self.predecessors(&inventory.balancers, API),
            self.predecessors(&inventory.ports, API),
        ];
        let inputs = (
            self.layout.makes_front_port().then(|| ports.of(API)),
            subnet(subnets, self.layout.front_subnet(self.spec))?,
            members,
            [links, &former.concat()].concat(),
        );
        let step = self
            .graph
            .ensure(Name::new(Balancer::KIND, order.name()), inputs, found, work);
        self.paths.push(step.done());
        if !self.layout.makes_front_port() {
            ports.add(API, step);
        }
        Ok(())
    }
}

impl<'a> Order<'a> {
    fn services(self) -> impl Iterator<Item = Service<'a>> {
        let forwards = self.blueprint.listeners().forwards();
        forwards.map(move |forward| Service {
            order: self,
            forward,
        })
    }

    pub(super) fn name(self) -> String {
        format!("{API}.{}", self.project.marks.cluster())
    }

    /// What must change, given the control planes' ports if they all exist.
    fn changes(
        self,
        balancer: &Balancer,
        fronts: &[Front],
        members: Option<&[PortMap]>,
    ) -> Vec<&'static str> {
        let all = |holds: &dyn Fn(Service, &Front) -> bool| {
            self.services().all(|service| {
                let front = service.among(fronts).ok();
                front.is_none_or(|front| holds(service, front))
            })
        };
        let notes = &self.project.notes;
        let is_noted = notes.get(Topic::Address(API)).is_some();
        let is_new = notes.get(Topic::Balancer).is_some();
        let changes = [
            (
                balancer.is_busy() || is_new || (self.wanted.is_ovn() && !is_noted),
                "wait until it is active",
            ),
            (
                !self.services().all(|service| service.is_whole(fronts)),
                "add the listeners, pools and monitors that it lacks",
            ),
            (
                members.is_none_or(|members| {
                    !all(&|service, front| service.members_hold(front, members))
                }),
                "set its members",
            ),
            (
                !all(&|service, front| service.allow_list_holds(front)),
                "set who may use it",
            ),
            (
                !all(&|_, front| front.pool.lb_algorithm == self.wanted.method),
                "set its method",
            ),
        ];
        changes
            .iter()
            .filter(|change| change.0)
            .map(|change| change.1)
            .collect()
    }

    async fn place(self, (front, subnet, members, _): Prerequisites) -> Result<PortMap, Failure> {
        let name = self.name();
        let listeners = self.services().map(|service| service.fields(&members));
        let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
        let mut fields = json!({
            "name": name,
            "description": self.project.marks.description(API),
            "provider": self.wanted.provider,
            "vip_subnet_id": subnet.id,
            "listeners": listeners,
        });
        if let Some(front) = front {
            fields["vip_port_id"] = json!(front.get(API)?.id);
        } else if let Some(former) = self.project.notes.get(Topic::Address(API)) {
            fields["vip_address"] = former.into();
        }
        if let Some(flavor) = &self.wanted.flavor {
            fields["flavor_id"] = json!(flavor);
        }
        self.project.notes.set(Topic::Balancer, NEW).await?;
        let balancer: Balancer = self.project.create(fields).await?;
        serving(self.project, &balancer.id)
            .await
            .map_err(Failure::in_doubt)
    }

    async fn repair(self, id: &str, members: Vec<PortMap>) -> Result<(), Failure> {
        active(self.project, id).await?;
        let mut fronts = Front::read(self.project, id).await?;
        for service in self.services() {
            if !service.is_whole(&fronts) {
                service.complete(id).await.map_err(Failure::repeatable)?;
                fronts = Front::read(self.project, id).await?;
            }
        }
        for service in self.services() {
            service
                .repair(id, service.among(&fronts)?, &members)
                .await?;
        }
        Ok(())
    }
}

/// Disables and enables members, which every provider supports, unlike a weight of zero.
pub(crate) async fn sync_targets(project: &Project, blueprint: &Blueprint) -> Result<(), Failure> {
    let balancers = project.balancers().await?;
    let Some(balancer) = balancers
        .iter()
        .find(|one| project.marks.purpose(*one) == Some(API))
    else {
        return Ok(());
    };
    let fronts = Front::read(project, &balancer.id).await?;
    let mut changes = BTreeSet::new();
    for forward in blueprint.listeners().forwards() {
        let front = Front::at(&fronts, forward.port);
        let front = front.ok_or_else(|| vanished::<Listener>(balancer.name()))?;
        changes.extend(front.members.iter().filter_map(|member| {
            let mut planes = blueprint.control_planes();
            let plan = planes.find(|plan| plan.address.map(IpAddr::from) == member.address)?;
            let serves = !blueprint.withdrawn.contains(&plan.name);
            let path = format!("{}/{}", front.pool.members_path(), member.id);
            (serves != member.admin_state_up).then_some((serves, path))
        }));
    }
    // Members are enabled before others are disabled, so that there is always one.
    for (serves, path) in changes.into_iter().rev() {
        active(project, &balancer.id).await?;
        let body = json!({ "member": { "admin_state_up": serves } });
        project
            .client
            .put::<Value>(Pool::SERVICE, &path, "", &body)
            .await?;
        active(project, &balancer.id).await?;
    }
    Ok(())
}

/// The load balancer's port, once it is active.
async fn serving(project: &Project, id: &str) -> Result<PortMap, Failure> {
    let port = project
        .require(&active(project, id).await?.vip_port_id)
        .await?;
    note_address(project, API, &port).await?;
    project.notes.remove_note(Topic::Balancer, NEW).await?;
    Ok(PortMap::of(API, port))
}

pub(super) async fn active(project: &Project, id: &str) -> Result<Balancer, Failure> {
    let balancer = idle(project, id)
        .await?
        .ok_or_else(|| vanished::<Balancer>(id))?;
    if balancer.provisioning_status == "ACTIVE" {
        return Ok(balancer);
    }
    let status = &balancer.provisioning_status;
    let next = match project.notes.get(Topic::Balancer) {
        Some(_) => "Running this again makes a new one".to_owned(),
        None => format!(
            "It takes no change until they fail it over. To replace it, with the API down in between, run `openstack loadbalancer delete --cascade {id}` and this again"
        ),
    };
    Err(Failure::permanent(format!(
        "Octavia has put load balancer {} in {status}",
        balancer.name()
    ))
    .help(format!(
        "Octavia tells the reason only to the cloud's operators: give them the ID {id}. {next}"
    )))
}
