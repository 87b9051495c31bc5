//! The inventory: a snapshot of a project's resources.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kedger_cloud::{DeleteOptions, Kept, Machine, MachinePlan};
use kedger_engine::Failure;
use kedger_spec::{Role, Spec};

use crate::api::{
    Balancer, Firewall, Id, Membership, Network, PlacementGroup, PrimaryIp, Resource, Route,
    Server, SshKey, Volume, address_on,
};
use crate::catalogue::StockStatus;
use crate::labels::{given_name, is_autoscaled, is_spare, shorten};
use crate::layout::{self, EVERYWHERE};
use crate::notes::{Note, Part};
use crate::project::Project;

pub(crate) const PROVIDER: &str = "hcloud://";

pub(crate) struct HetznerInventory {
    pub project: Arc<Project>,
    /// Only the cluster's own, since a project may have thousands.
    pub servers: Vec<Server>,
    /// The autoscaler manages these. They are included in `servers` only for a deletion.
    pub autoscaled: Vec<Server>,
    /// These are not machines yet. They too are included in `servers` only for a deletion.
    pub spares: Vec<Server>,
    pub volumes: Vec<Volume>,
    pub data_volumes: Vec<Volume>,
    pub primary_ips: Vec<PrimaryIp>,
    /// All of the project's networks, not only the cluster's.
    pub networks: Vec<Network>,
    pub firewalls: Vec<Firewall>,
    pub balancers: Vec<Balancer>,
    pub placement_groups: Vec<PlacementGroup>,
    pub ssh_keys: Vec<SshKey>,
    pub notes: Vec<Note>,
    /// Looked for only when the cluster is to be deleted.
    pub controller_resources: ControllerResources,
}

/// What the cluster's controllers created.
///
/// Routes are not here: once proven they are in the provider state, like those that kedger created. Nor are
/// autoscaled servers, whose proof is the cluster's ID, in a label or in their pool's name.
#[derive(Default)]
pub(crate) struct ControllerResources {
    pub balancers: Vec<Balancer>,
    /// They hold users' data.
    pub volumes: Vec<Volume>,
    /// The same volumes, as they are listed while they are kept.
    pub data: Vec<Kept>,
    pub doubtful: Vec<Kept>,
}

impl ControllerResources {
    pub fn has_balancer(&self, id: Id) -> bool {
        self.balancers.iter().any(|one| one.id() == id)
    }

    pub fn kept(&self, delete_options: DeleteOptions) -> Vec<Kept> {
        let data = self.data.iter().filter(|_| !delete_options.volumes);
        data.chain(&self.doubtful).cloned().collect()
    }
}

impl HetznerInventory {
    pub async fn take(project: &Arc<Project>) -> Result<Self, Failure> {
        let client = &project.client;
        let (
            servers,
            volumes,
            data_volumes,
            primary_ips,
            networks,
            firewalls,
            balancers,
            placement_groups,
            ssh_keys,
        ) = tokio::try_join!(
            project.all_servers(),
            project.owned(),
            project.data_volumes(),
            project.owned(),
            client.list(&[]),
            client.list(&[]),
            client.list(&[]),
            client.list(&[]),
            client.list(&[]),
        )?;
        project.read_key_notes(&ssh_keys).await?;
        let (spares, servers): (_, Vec<_>) = servers.into_iter().partition(is_spare);
        let (autoscaled, servers) = servers.into_iter().partition(is_autoscaled);
        let inventory = Self {
            project: Arc::clone(project),
            servers,
            autoscaled,
            spares,
            volumes,
            data_volumes,
            primary_ips,
            networks,
            firewalls,
            balancers,
            placement_groups,
            ssh_keys,
            notes: project.notes.all(),
            controller_resources: ControllerResources::default(),
        };
        inventory.prove_project()?;
        Ok(inventory)
    }

    /// Takes the inventory once no subnet or route that a killed run requested can still appear.
    pub async fn take_at_rest(project: &Arc<Project>) -> Result<Self, Failure> {
        let mut inventory = Self::take(project).await?;
        for network in &mut inventory.networks {
            let mut parts = inventory.notes.iter().filter_map(Part::noted);
            if parts.any(|(part, id)| id == network.id() && !part.is_in(network)) {
                project.client.await_actions::<Network>(network.id()).await;
                *network = project.read(network.id()).await?;
            }
        }
        Ok(inventory)
    }

    /// Under another project's token a cluster seems gone: delete would forget it, and update
    /// would build it twice.
    fn prove_project(&self) -> Result<(), Failure> {
        let untouched = !self.notes.iter().any(|note| matches!(note, Note::Token(_)));
        if untouched || self.notes.contains(&self.project.token_note()) || self.shows_cluster() {
            return Ok(());
        }
        let (source, name) = (
            &self.project.credentials.source,
            &self.project.naming.0.name,
        );
        Err(Failure::permanent(format!(
            "the token in {source} seems to be for another project: it did not build {name}, and finds nothing of it"
        ))
        .help("use a token of the cluster's project; if all of the cluster is really gone, `kedger delete cluster --unregister` removes its state"))
    }

    fn shows_cluster(&self) -> bool {
        let mut borrowed = self.notes.iter().filter_map(Part::noted);
        !self.servers.is_empty()
            || !self.autoscaled.is_empty()
            || !self.spares.is_empty()
            || !self.volumes.is_empty()
            || !self.primary_ips.is_empty()
            || self.ours(&self.networks).next().is_some()
            || self.ours(&self.firewalls).next().is_some()
            || self.ours(&self.balancers).next().is_some()
            || self.ours(&self.placement_groups).next().is_some()
            || self.ours(&self.ssh_keys).next().is_some()
            || borrowed.any(|(_, id)| self.networks.iter().any(|one| one.id() == id))
            || self
                .balancers
                .iter()
                .any(|one| self.notes.contains(&Note::Balancer(one.id())))
    }

    pub fn owns(&self, thing: &impl Resource) -> bool {
        self.project.naming.owns(thing)
    }

    pub fn ours<'a, T: Resource>(&'a self, things: &'a [T]) -> impl Iterator<Item = &'a T> {
        things.iter().filter(|thing| self.owns(*thing))
    }

    /// The cluster's resource that has this name, or was created with it.
    pub fn named<'a, T: Resource>(&'a self, things: &'a [T], name: &str) -> Option<&'a T> {
        let name = shorten(name);
        let renamed = || self.ours(things).find(|thing| given_name(*thing) == name);
        self.ours(things)
            .find(|thing| thing.name() == name)
            .or_else(renamed)
    }

    pub fn server(&self, machine: &str) -> Option<&Server> {
        self.named(&self.servers, machine)
    }

    pub fn data_volume(&self, name: &str) -> Option<&Volume> {
        let name = shorten(name);
        self.data_volumes.iter().find(|it| given_name(*it) == name)
    }

    pub fn balancer(&self) -> Option<&Balancer> {
        self.ours(&self.balancers).next()
    }

    /// The existing network that the spec names, or else the cluster's own.
    pub fn network(&self, spec: &Spec) -> Option<&Network> {
        let Some(wanted) = &spec.network_id else {
            return self.ours(&self.networks).next();
        };
        borrowed(&self.networks, wanted)
    }

    /// Whether the cluster may change a conflicting route.
    pub fn owns_route(&self, network: &Network, route: Route) -> bool {
        self.owns(network) || self.notes.contains(&Note::Route(network.id(), route))
    }

    /// Where machines have been told that the API is.
    pub fn api_address(&self) -> Option<Ipv4Addr> {
        self.notes.iter().find_map(|note| match note {
            Note::ApiAddress(address) => Some(*address),
            _ => None,
        })
    }

    /// See [`layout::subnets`].
    pub fn subnets(&self, spec: &Spec) -> Vec<Ipv4Net> {
        layout::subnets(spec, self.network(spec), self.api_address())
    }

    /// Where the network's default route leads, if that route is not the cluster's.
    pub fn foreign_gateway(&self, spec: &Spec) -> Option<Ipv4Addr> {
        let network = self.network(spec)?;
        let route = network
            .routes
            .iter()
            .find(|it| it.destination == EVERYWHERE)?;
        (!self.owns_route(network, *route)).then_some(route.gateway)
    }

    /// The network zone of the cluster's locations.
    pub fn network_zone<'a>(&'a self, spec: &'a Spec) -> Result<&'a str, Failure> {
        let catalogue = self.project.catalogue.get();
        let mut locations = spec.groups.iter().flat_map(|group| &group.zones);
        let zone =
            locations.find_map(|name| Some(catalogue?.location(name)?.network_zone.as_str()));
        zone.ok_or_else(|| {
            Failure::permanent("the cluster's network zone is not known without preflight")
        })
    }

    /// The type to order for a machine, and those to fall back on. What the catalogue calls sold
    /// out keeps its place, since it may be wrong and a refused order costs nothing.
    pub fn types_for<'a>(&self, plan: &'a MachinePlan) -> (&'a str, Vec<&'a str>) {
        let catalogue = self.project.catalogue.get();
        let status = |name: &str| catalogue.map(|all| all.status(name, &plan.zone));
        let listed = std::iter::once(&plan.machine_type).chain(&plan.alternative_types);
        let mut types: Vec<_> = listed.map(String::as_str).collect();
        types.retain(|name| {
            !matches!(
                status(name),
                Some(StockStatus::Retired | StockStatus::Unknown)
            )
        });
        let mut types = types.into_iter();
        (types.next().unwrap_or(&plan.machine_type), types.collect())
    }

    /// A server's address on the cluster's network, as far as that can be told without the spec.
    pub fn likely_address(&self, server: &Server) -> Option<Ipv4Addr> {
        let own = self.ours(&self.networks).next().map(Resource::id);
        let network = own.or_else(|| self.balancer()?.private_net.first()?.network);
        let network = network.or_else(|| server.private_net.first()?.network);
        address_on(&server.private_net, network?)
    }

    /// The networks of each of the cluster's servers and load balancers.
    pub fn memberships(&self) -> impl Iterator<Item = &[Membership]> {
        let servers = self.servers.iter().map(|one| &one.private_net[..]);
        servers.chain(self.ours(&self.balancers).map(|one| &one.private_net[..]))
    }

    /// Records the IDs of the existing resources in the project.
    pub fn record_ids(&self) {
        let (naming, ids) = (&self.project.naming, &self.project.ids);
        // The spec may name any of them. As in the spec, an ID takes precedence over a name.
        for network in &self.networks {
            ids.insert(network.name(), network);
        }
        for network in &self.networks {
            ids.insert(&network.id().to_string(), network);
        }
        if let Some(network) = self.ours(&self.networks).next() {
            ids.insert(&naming.network(), network);
        }
        let name = naming.firewall(Role::Node);
        if let Some(firewall) = self.named(&self.firewalls, &name) {
            ids.insert(&name, firewall);
        }
        // The key from before a rotation is about to be deleted.
        if let Some(key) = self.ssh_keys.iter().find(|key| key.is(&naming.0.ssh_key)) {
            ids.insert(&naming.ssh_key(), key);
        }
    }

    pub fn has_server(&self, id: Id) -> bool {
        self.servers.iter().any(|server| server.id() == id)
    }
}

/// The network that has this ID, or else this name.
pub(crate) fn borrowed<'a>(networks: &'a [Network], wanted: &str) -> Option<&'a Network> {
    let by_id = networks.iter().find(|one| one.id().to_string() == wanted);
    by_id.or_else(|| networks.iter().find(|one| one.name() == wanted))
}

/// The labels that the cloud controller gives a node.
pub(crate) fn topology(server_type: &str, location: &str) -> BTreeMap<String, String> {
    let labels = [
        ("instance.hetzner.cloud/provided-by", "cloud"),
        ("node.kubernetes.io/instance-type", server_type),
        ("topology.kubernetes.io/region", location),
    ];
    BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())))
}

/// A server as the rest of kedger sees it.
pub(crate) fn machine(server: &Server, address: Ipv4Addr) -> Machine {
    Machine {
        address,
        public: server.public_net.address(),
        other_public: Vec::new(),
        provider_id: Some(format!("{PROVIDER}{}", server.id())),
        labels: topology(server.server_type.name(), server.location.name()),
    }
}

/// The ID of the server that [`machine`] described.
pub(crate) fn server_id(machine: &Machine) -> Result<Id, Failure> {
    let provider_id = machine.provider_id.as_deref();
    let id = provider_id.and_then(|id| id.strip_prefix(PROVIDER)?.parse().ok());
    id.ok_or_else(|| Failure::permanent(format!("{} is not a Hetzner server", machine.address)))
}
