//! Removing what Neutron and Octavia hold.

use kedger_engine::{Failure, Name};
use serde_json::{Value, json};

use super::addresses::is_released;
use super::controllers::{is_controllers_balancer, is_controllers_group};
use super::{NOTHING, Removals, about, blocked};
use crate::api::Error;
use crate::listing::list;
use crate::model::{
    Balancer, FloatingIp, Network, Port, Resource, Route, Router, SecurityGroup, Subnet,
};
use crate::notes::Topic;
use crate::project::{Project, change_routes, idle};
use crate::resources::OpenStackInventory;

impl<'a> Removals<'a, '_> {
    pub(super) fn networks(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for network in self.going(&inventory.networks) {
            self.declare(about(network, "and its subnets"), NOTHING, move || {
                remove_network(inventory, network)
            });
        }
        for subnet in self.going(&inventory.subnets) {
            // Neutron deletes a network's subnets with it.
            if let Some(&whole) = self.declared.get(&subnet.network_id) {
                self.declared.insert(subnet.id.clone(), whole);
                continue;
            }
            self.declare(about(subnet, &subnet.cidr), NOTHING, move || async move {
                let outcome = project.delete::<Subnet>(&subnet.id).await;
                let on_it = |port: &Port| port.is_on(&subnet.id);
                name_users(
                    inventory,
                    outcome,
                    ("network_id", &subnet.network_id),
                    on_it,
                )
                .await
            });
        }
    }

    pub(super) fn routers(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for router in self.going(&inventory.routers) {
            self.declare(about(router, ""), NOTHING, move || async move {
                let outcome = project.delete::<Router>(&router.id).await;
                name_users(
                    inventory,
                    outcome,
                    ("device_id", &router.id),
                    Port::is_router_interface,
                )
                .await
            });
        }
        for router in inventory.ours(&inventory.routers) {
            for subnet in inventory.ours(&inventory.subnets) {
                let bases = [&router.id, &subnet.id];
                let link = inventory
                    .ports
                    .iter()
                    .find(|port| port.device_id == router.id && port.is_on(&subnet.id));
                if let Some(link) =
                    link.filter(|_| bases.iter().any(|id| self.declared.contains_key(*id)))
                {
                    let name = Name::new("router interface", format!("on {}", subnet.name()));
                    self.declare((&link.id, name, String::new()), bases, move || {
                        unlink(project, router, subnet)
                    });
                }
            }
        }
    }

    pub(super) fn security_groups(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for group in self.going_or(&inventory.security_groups, is_controllers_group) {
            let names_it = |other: &&SecurityGroup| {
                let mut rules = other.security_group_rules.iter();
                !inventory.owns(*other)
                    && other.id != group.id
                    && rules.any(|rule| rule.remote_group_id.as_ref() == Some(&group.id))
            };
            let others: Vec<_> = inventory
                .security_groups
                .iter()
                .filter(names_it)
                .map(Resource::name)
                .collect();
            let detail = match others.is_empty() {
                true => String::new(),
                false => format!(
                    "Neutron then drops the rules of {} that name it",
                    others.join(", ")
                ),
            };
            self.declare(about(group, detail), NOTHING, move || async move {
                let outcome = project.delete::<SecurityGroup>(&group.id).await;
                let has_it = |port: &Port| port.security_groups.contains(&group.id);
                name_users(
                    inventory,
                    outcome,
                    ("project_id", &inventory.session.project_id),
                    has_it,
                )
                .await
            });
        }
    }

    pub(super) fn ports(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for port in self.going(&inventory.ports) {
            let subnets = port.fixed_ips.iter().map(|fixed| &fixed.subnet_id);
            let bases = subnets
                .chain(&port.security_groups)
                .chain([&port.network_id]);
            let address = port.address().map(|address| address.to_string());
            let line = about(port, address.unwrap_or_default());
            self.declare(line, bases, move || async move {
                // Neutron would delete it even while a server uses it, also one that Nova cannot describe.
                let holder = inventory
                    .servers
                    .iter()
                    .filter(|server| port.server() == Some(&server.id));
                let foreign = holder.filter(|server| !inventory.owns(*server));
                blocked(
                    "it is attached to",
                    foreign
                        .map(|one| format!("server {}", one.name()))
                        .collect(),
                )?;
                Ok(project.delete::<Port>(&port.id).await?)
            });
        }
    }

    pub(super) fn routes(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for router in &inventory.routers {
            let going = router
                .routes
                .iter()
                .filter(|route| (self.doomed.route)(router, route));
            let routes: Vec<_> = going.cloned().collect();
            if routes.is_empty() {
                continue;
            }
            // If the state is lost, only the ports that they lead to prove that they are the cluster's.
            let ports = inventory
                .ports
                .iter()
                .filter(|port| port.device_id == router.id || inventory.owns(*port));
            let bases = ports.map(Resource::id).chain([router.id()]);
            let name = Name::new("routes", format!("of {}", router.name()));
            let detail = format!("{} of its {}", routes.len(), router.routes.len());
            self.declare((&Route::key(&router.id), name, detail), bases, move || {
                remove_routes(project, &router.id, routes.clone())
            });
        }
    }

    pub(super) fn floating_ips(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for address in self.going_or(&inventory.floating_ips, is_released) {
            let links = inventory
                .ports
                .iter()
                .filter(|port| port.is_router_interface());
            let bases = links.map(Resource::id).chain([address.port_id.as_str()]);
            let holder = project.marks.purpose(address).unwrap_or("a Service");
            let line = (
                address.id(),
                Name::new(FloatingIp::KIND, address.label()),
                format!("of {holder}"),
            );
            self.declare(line, bases, move || async move {
                Ok(project.delete::<FloatingIp>(&address.id).await?)
            });
        }
    }

    pub(super) fn balancers(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for balancer in self.going_or(&inventory.balancers, is_controllers_balancer) {
            // An amphora has ports on the subnets of its members too.
            let subnets = inventory.subnets.iter().map(Resource::id);
            // A floating IP that stays needs the router until its load balancer is gone.
            let links = inventory
                .ports
                .iter()
                .filter(|port| port.is_router_interface());
            let bases = subnets
                .chain(links.map(Resource::id))
                .chain([balancer.vip_port_id.as_str()]);
            let detail = match inventory.owns(balancer) {
                true => balancer.provisioning_status.to_lowercase(),
                false => "of a Service".to_owned(),
            };
            self.declare(about(balancer, detail), bases, move || {
                remove_balancer(project, balancer)
            });
        }
    }
}

/// Neutron would delete others' subnets with it.
async fn remove_network(inventory: &OpenStackInventory, network: &Network) -> Result<(), Failure> {
    let foreign = inventory
        .subnets
        .iter()
        .filter(|subnet| subnet.network_id == network.id && !inventory.owns(*subnet));
    blocked(
        "it has",
        foreign
            .map(|subnet| format!("subnet {}", subnet.name()))
            .collect(),
    )?;
    let outcome = inventory.project.delete::<Network>(&network.id).await;
    name_users(inventory, outcome, ("network_id", &network.id), |_| true).await
}

async fn unlink(project: &Project, router: &Router, subnet: &Subnet) -> Result<(), Failure> {
    let path = format!("{}/{}/remove_router_interface", Router::PATH, router.id);
    let body = json!({ "subnet_id": subnet.id });
    match project
        .client
        .put::<Value>(Router::SERVICE, &path, "", &body)
        .await
    {
        Err(error) if error.kind == "RouterInterfaceInUseByFloatingIP" => {
            let (addresses, ports) =
                tokio::try_join!(project.list::<FloatingIp>(), project.list::<Port>())?;
            let is_behind = |one: &&FloatingIp| {
                ports
                    .iter()
                    .any(|port| port.id == one.port_id && port.is_on(&subnet.id))
            };
            let foreign = addresses
                .iter()
                .filter(is_behind)
                .filter(|one| !project.marks.owns(*one));
            blocked(
                "it is needed by",
                foreign
                    .map(|one| format!("floating IP {}", one.label()))
                    .collect(),
            )?;
            Err(error.into())
        }
        Err(error) if error.status != Some(404) => Err(error.into()),
        _ => Ok(()),
    }
}

async fn remove_routes(project: &Project, router: &str, routes: Vec<Route>) -> Result<(), Failure> {
    change_routes(project, router, "remove_extraroutes", &routes).await?;
    for route in routes {
        project
            .notes
            .remove_note(Topic::Routes(router), &route.note())
            .await?;
    }
    Ok(())
}

async fn remove_balancer(project: &Project, balancer: &Balancer) -> Result<(), Failure> {
    let id = &balancer.id;
    if balancer.is_busy() && idle(project, id).await?.is_none() {
        return Ok(());
    }
    project
        .delete::<Balancer>(&format!("{id}?cascade=true"))
        .await?;
    match idle(project, id).await? {
        Some(left) => Err(Failure::transient(format!(
            "Octavia has left it in {}",
            left.provisioning_status
        ))
        .help(format!(
            "only the cloud's operators can see why: give them the ID {id}"
        ))),
        None => Ok(()),
    }
}

/// After an "in use" error, names the ports that use the resource and are not the cluster's.
async fn name_users(
    inventory: &OpenStackInventory,
    outcome: Result<(), Error>,
    filter: (&str, &str),
    uses: impl Fn(&Port) -> bool,
) -> Result<(), Failure> {
    let Err(error) = outcome else { return Ok(()) };
    if error.status == Some(409) {
        let ports: Vec<Port> = list(&inventory.project.client, &[filter]).await?;
        let neutrons_own = ["network:dhcp", "network:distributed"];
        let foreign = ports.iter().filter(|port| {
            uses(port)
                && !inventory.owns(*port)
                && !neutrons_own.contains(&port.device_owner.as_str())
        });
        let (monitors, foreign): (Vec<_>, Vec<_>) =
            foreign.partition(|port| is_ovn_monitor(inventory, port));
        blocked(
            "it is used by",
            foreign.iter().map(|port| user(inventory, port)).collect(),
        )?;
        // The subnet has neither a load balancer nor a member any more, so the error is transient.
        for port in monitors {
            inventory.project.delete::<Port>(&port.id).await?;
        }
    }
    Err(error.into())
}

/// Older OVN providers leave the port of their health checks behind, on the members' subnet.
fn is_ovn_monitor(inventory: &OpenStackInventory, port: &Port) -> bool {
    port.device_owner == "ovn-lb-hm:distributed"
        && inventory
            .ours(&inventory.subnets)
            .any(|subnet| port.is_on(&subnet.id))
}

/// Describes the resource that a port belongs to.
fn user(inventory: &OpenStackInventory, port: &Port) -> String {
    let server = inventory
        .servers
        .iter()
        .find(|server| server.id == port.device_id);
    let balancer = inventory
        .balancers
        .iter()
        .find(|balancer| balancer.vip_port_id == port.id);
    let subnet = inventory
        .subnets
        .iter()
        .find(|subnet| port.is_on(&subnet.id));
    let router = inventory
        .routers
        .iter()
        .find(|router| router.id == port.device_id);
    match (server, balancer, router.zip(subnet)) {
        (Some(server), ..) => format!("server {}", server.name()),
        (_, Some(balancer), _) => format!("load balancer {}", balancer.name()),
        (.., Some((router, subnet))) => format!(
            "the interface of router {} on subnet {}",
            router.name(),
            subnet.name()
        ),
        _ => format!("port {}", port.name()),
    }
}
