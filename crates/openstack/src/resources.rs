//! The inventory: a snapshot of a project's resources, and which of them are the cluster's.

use std::cmp::Reverse;
use std::sync::Arc;

use futures::future::try_join_all;
use kedger_engine::Failure;

use crate::api;
use crate::layout::Layout;
use crate::listing::{list, list_at, list_if_allowed};
use crate::marks::API;
use crate::model::{
    Backup, Balancer, Credential, FloatingIp, Keypair, Listener, Member, Network, Pool, Port,
    Resource, Route, Router, SecurityGroup, Server, ServerGroup, Snapshot, Subnet, Volume,
};
use crate::notes::Topic;
use crate::project::Project;

pub(crate) struct OpenStackInventory {
    pub project: Arc<Project>,
    pub session: api::Session,
    /// What preflight chose. Only a deletion can do without.
    pub layout: Option<Arc<Layout>>,
    /// These three hold what other projects share, too.
    pub networks: Vec<Network>,
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    pub routers: Vec<Router>,
    pub ports: Vec<Port>,
    pub floating_ips: Vec<FloatingIp>,
    pub servers: Vec<Server>,
    pub server_groups: Vec<ServerGroup>,
    pub keypairs: Vec<Keypair>,
    pub volumes: Vec<Volume>,
    /// These two are listed only for a deletion.
    pub snapshots: Vec<Snapshot>,
    pub backups: Vec<Backup>,
    pub balancers: Vec<Balancer>,
    /// The listeners and pools of the API's load balancer.
    pub fronts: Vec<Front>,
    /// The user's. `None` if the cloud lets the user have none.
    pub credentials: Option<Vec<Credential>>,
}

/// One listener of a load balancer, with its pool.
pub(crate) struct Front {
    pub listener: Listener,
    pub pool: Pool,
    pub members: Vec<Member>,
}

impl OpenStackInventory {
    pub async fn take(project: &Arc<Project>) -> Result<Self, Failure> {
        project.check_location().await?;
        let client = &project.client;
        let session = client.session().await?;
        let neutron = async {
            tokio::try_join!(
                list(client, &[]),
                list(client, &[]),
                list(client, &[]),
                project.list(),
                project.list(),
                project.list(),
            )
        };
        let nova = async { tokio::try_join!(project.list(), project.list(), project.list()) };
        let (neutron, nova, volumes, balancers, credentials) = tokio::try_join!(
            neutron,
            nova,
            project.list_if_served(),
            project.balancers(),
            credentials(project, &session.user_id),
        )?;
        let (networks, subnets, security_groups, routers, ports, floating_ips) = neutron;
        let (servers, server_groups, keypairs) = nova;
        let mut inventory = Self {
            project: Arc::clone(project),
            session,
            layout: None,
            networks,
            subnets,
            security_groups,
            routers,
            ports,
            floating_ips,
            servers,
            server_groups,
            keypairs,
            volumes,
            snapshots: Vec::new(),
            backups: Vec::new(),
            balancers,
            fronts: Vec::new(),
            credentials,
        };
        inventory.add_unlisted_servers().await?;
        inventory.put_the_used_first();
        Ok(inventory)
    }

    /// The same, with what an update needs to know of the API's load balancer.
    pub async fn take_whole(project: &Arc<Project>) -> Result<Self, Failure> {
        let mut inventory = Self::take(project).await?;
        if let Some(balancer) = inventory.find(&inventory.balancers, API) {
            inventory.fronts = Front::read(project, &balancer.id).await?;
        }
        Ok(inventory)
    }

    /// A soft-deleted server is in no list, and still holds its port and its volumes.
    async fn add_unlisted_servers(&mut self) -> Result<(), Failure> {
        let holders = self.ours(&self.ports).filter_map(Port::server);
        let unlisted = holders.filter(|id| self.servers.iter().all(|server| server.id != *id));
        let found = try_join_all(unlisted.map(|id| self.project.get::<Server>(id))).await?;
        self.servers.extend(found.into_iter().flatten());
        Ok(())
    }

    /// OpenStack's names are not unique, so a request that outlives its sender can leave a duplicate.
    /// The first of each purpose counts, and the rest are surplus.
    fn put_the_used_first(&mut self) {
        let is_front = |port: &Port| self.balancers.iter().any(|one| one.vip_port_id == port.id);
        let is_floated = |port: &Port| self.floating_ips.iter().any(|one| one.port_id == port.id);
        self.ports.sort_by_key(|port| {
            (
                port.device_id.is_empty() && !is_front(port),
                !is_floated(port),
            )
        });
        let ports = || self.ports.iter();
        self.networks
            .sort_by_key(|network| network.subnets.is_empty());
        self.routers
            .sort_by_key(|router| ports().all(|port| port.device_id != router.id));
        self.security_groups
            .sort_by_key(|group| ports().all(|port| !port.security_groups.contains(&group.id)));
        self.floating_ips
            .sort_by_key(|address| address.port_id.is_empty());
        self.servers.sort_by_key(Server::is_lost);
        self.server_groups
            .sort_by_key(|group| group.members.is_empty());
        // A volume that is restored from a backup has the mark of its original.
        let (marks, notes) = (&self.project.marks, &self.project.notes);
        self.volumes.sort_by_cached_key(|volume| {
            let noted = marks
                .purpose(volume)
                .and_then(|purpose| notes.get(Topic::Volume(purpose)));
            (
                noted.as_ref() != Some(&volume.id),
                volume.holder().is_none(),
                Reverse(volume.created_at.clone()),
            )
        });
        self.balancers
            .sort_by_key(|balancer| balancer.provisioning_status != "ACTIVE");
    }

    pub fn owns(&self, thing: &impl Resource) -> bool {
        self.project.marks.owns(thing)
    }

    pub fn ours<'a, T: Resource>(&'a self, things: &'a [T]) -> impl Iterator<Item = &'a T> {
        things.iter().filter(|thing| self.owns(*thing))
    }

    /// The cluster's resource for a purpose.
    pub fn find<'a, T: Resource>(&self, things: &'a [T], purpose: &str) -> Option<&'a T> {
        things
            .iter()
            .find(|thing| self.project.marks.purpose(*thing) == Some(purpose))
    }

    /// A machine's server, unless it has to be recreated.
    pub fn server(&self, machine: &str) -> Option<&Server> {
        self.find(&self.servers, machine)
            .filter(|server| !server.is_lost())
    }

    /// The API's load balancer, unless it certainly serves nothing and so must be recreated. One in
    /// ERROR often keeps serving, and the same cause would break its replacement too.
    pub fn api_balancer(&self, api_port: u16) -> Option<&Balancer> {
        let balancer = self.find(&self.balancers, API)?;
        let may_serve = match balancer.provisioning_status.as_str() {
            "PENDING_DELETE" | "DELETED" => false,
            "ERROR" => {
                self.project.notes.get(Topic::Balancer).is_none()
                    && Front::at(&self.fronts, api_port).is_some()
            }
            _ => true,
        };
        (may_serve && balancer.vip_port_id == self.port(API)?.id).then_some(balancer)
    }

    /// The port of a machine or of the API. An OVN load balancer's is its own, and has no mark.
    pub fn port(&self, purpose: &str) -> Option<&Port> {
        let of_balancer = || {
            let balancer = self.find(&self.balancers, purpose)?;
            self.ports
                .iter()
                .find(|port| port.id == balancer.vip_port_id)
        };
        self.find(&self.ports, purpose).or_else(of_balancer)
    }

    /// A router's interface port on a subnet.
    pub fn interface(&self, subnet: &str) -> Option<&Port> {
        self.ports
            .iter()
            .find(|port| port.is_router_interface() && port.is_on(subnet))
    }
}

impl Front {
    /// Those of a load balancer's listeners that have a pool.
    pub async fn read(project: &Project, balancer: &str) -> Result<Vec<Self>, Failure> {
        let (client, of) = (&project.client, [("loadbalancer_id", balancer)]);
        let (listeners, pools) =
            tokio::try_join!(list::<Listener>(client, &of), list::<Pool>(client, &of))?;
        let serving = listeners.into_iter().filter_map(|listener| {
            let pool = pools
                .iter()
                .find(|pool| pool.id == listener.default_pool_id)?;
            Some((listener, pool.clone()))
        });
        try_join_all(serving.map(|(listener, pool)| async move {
            let members = list_at(client, &pool.members_path(), &[]).await?;
            Ok(Self {
                listener,
                pool,
                members,
            })
        }))
        .await
    }

    pub fn at(fronts: &[Self], port: u16) -> Option<&Self> {
        fronts.iter().find(|one| one.listener.protocol_port == port)
    }
}

impl Pool {
    pub fn members_path(&self) -> String {
        format!("{}/{}/{}", Self::PATH, self.id, Member::PATH)
    }
}

impl Credential {
    pub fn path(user: &str) -> String {
        format!("users/{user}/{}", Self::PATH)
    }
}

/// A user's application credentials, or `None` if the cloud has or allows no such resource.
pub(crate) async fn credentials(
    project: &Project,
    user: &str,
) -> Result<Option<Vec<Credential>>, Failure> {
    list_if_allowed(&project.client, &Credential::path(user), &[]).await
}

/// Whether kedger added a route: it is noted, or it leads to a port of the cluster's that has
/// just that range as its own.
pub(crate) fn owns_route(inventory: &OpenStackInventory, router: &Router, route: &Route) -> bool {
    let leads_to_us = inventory.ours(&inventory.ports).any(|port| {
        port.allowed_address_pairs
            .iter()
            .any(|pair| pair.ip_address == route.destination)
            && port.fixed_ips.iter().any(|fixed| {
                fixed.ip_address == route.nexthop
                    && inventory
                        .interface(&fixed.subnet_id)
                        .is_some_and(|link| link.device_id == router.id)
            })
    });
    leads_to_us
        || inventory
            .project
            .notes
            .all(Topic::Routes(&router.id))
            .contains(&route.note())
}
