//! Checks of the external network, and of the existing networks and subnets that the cluster uses.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use kedger_engine::Failure;
use kedger_spec::{Networking, Role, overlap};

use super::Review;
use crate::catalogue::{exactly, offer};
use crate::layout::{External, SubnetLayout, machines, subnet_of};
use crate::marks::CLUSTER;
use crate::model::{Network, Resource, Router, Subnet};
use crate::resources::owns_route;

/// The default of Neutron's `max_routes`.
const USUAL_ROUTES: usize = 30;

impl<'a> Review<'a> {
    pub(super) fn network(&mut self) {
        let (spec, inventory) = (self.spec, self.inventory);
        if let Some(id) = &spec.network_id {
            self.layout.borrowed_network =
                self.take(exactly(&inventory.networks, Network::KIND, id).cloned());
        }
        for subnet in &spec.subnets {
            let chosen = match (&subnet.id, subnet.cidr) {
                (Some(id), _) => self.borrowed_subnet(id, subnet.cidr),
                (None, Some(range)) => self.new_subnet(range),
                (None, None) => Err(Failure::permanent(format!(
                    "subnet {} has no cidr",
                    subnet.name
                ))),
            };
            if let Some(chosen) = self.take(chosen) {
                self.layout.subnets.insert(subnet.name.clone(), chosen);
            }
        }
        let borrowed = spec
            .subnets
            .iter()
            .filter(|subnet| subnet.id.is_some())
            .count();
        if borrowed > 0 && borrowed < spec.subnets.len() {
            let failure = Failure::permanent(
                "some subnets exist already and some are to be made, and no router would join them",
            );
            return self.object(failure.help("give every subnet an id, or none"));
        }
        self.layout.external = self.take(self.gateway(borrowed == 0)).flatten();
        if borrowed > 0 && spec.networking == Networking::Kubenet {
            self.layout.borrowed_router = self.take(self.borrowed_router()).flatten();
        }
        self.usual_limits();
        self.first_boot();
    }

    /// Whether a new server on a pre-existing subnet can get its address, user data and downloads.
    fn first_boot(&mut self) {
        let spec = self.spec;
        for (group, zone) in machines(spec) {
            let id = subnet_of(spec, group, zone)
                .and_then(|subnet| self.layout.subnets.get(&subnet.name)?.borrowed.as_ref());
            let Some(subnet) = self.neighbours().find(|subnet| Some(&subnet.id) == id) else {
                continue;
            };
            let name = subnet.name();
            if subnet.enable_dhcp == Some(false) && !self.layout.settings.uses_config_drive() {
                let failure = Failure::permanent(format!(
                    "subnet {name} has no DHCP, so without a config drive a server gets neither its address nor its user data"
                ));
                let help = "remove spec.cloudConfig.openstack.metadata.configDrive";
                self.object_if_lacking(group, failure.help(help));
            }
            if !subnet.has_default_route() {
                self.offer.note(format!(
                    "subnet {name} has no gateway, so machines on it reach only a mirror or a proxy on that subnet"
                ));
            }
        }
    }

    /// Warns of Neutron's default limits and policies. The API does not show whether a cloud changed them.
    fn usual_limits(&mut self) {
        let (spec, layout) = (self.spec, &self.layout);
        let routed = spec.networking == Networking::Kubenet;
        let has_pairs = layout
            .groups
            .values()
            .any(|group| !group.settings.address_pairs.is_empty());
        let network = layout.borrowed_network.as_ref();
        let anothers =
            network.filter(|network| network.project_id != self.inventory.session.project_id);
        if let Some(network) = anothers.filter(|_| routed || has_pairs || layout.makes_subnets()) {
            self.offer.note(format!(
                "network {} is another project's, and most clouds let only that project add subnets or allowed address pairs, which kubenet needs",
                network.name()
            ));
        }
        if let Some(network) = anothers.filter(|one| one.port_security_enabled == Some(false)) {
            self.offer.note(format!(
                "network {} is another project's and has port security off; most clouds let only that project turn it on, which security groups need",
                network.name()
            ));
        }
        let nodes = machines(spec)
            .filter(|(group, _)| group.role != Role::Bastion)
            .count();
        if routed && nodes > USUAL_ROUTES {
            self.offer.note(format!(
                "kubenet needs {nodes} routes, and most clouds allow a router {USUAL_ROUTES}"
            ));
        }
    }

    /// The subnets of the pre-existing network.
    fn neighbours(&self) -> impl Iterator<Item = &'a Subnet> {
        let network = self.layout.borrowed_network.as_ref().map(Resource::id);
        self.inventory
            .subnets
            .iter()
            .filter(move |subnet| Some(subnet.network_id.as_str()) == network)
    }

    fn borrowed_subnet(&self, id: &str, stated: Option<Ipv4Net>) -> Result<SubnetLayout, Failure> {
        let subnet = exactly(self.neighbours(), "subnet, on that network,", id)?;
        let (name, spec) = (subnet.name(), self.spec);
        let refuse = |cause: String, help| {
            Err(Failure::permanent(format!("subnet {name} is {}{cause}", subnet.cidr)).help(help))
        };
        let Some(range) = subnet.range() else {
            return refuse(String::new(), "choose an IPv4 subnet");
        };
        let mut inner = [("pods", spec.pod_cidr), ("Services", spec.service_cidr)].into_iter();
        match (
            stated.filter(|stated| *stated != range),
            inner.find(|(_, inner)| overlap(*inner, range)),
        ) {
            (Some(stated), _) => refuse(
                format!(", not {stated}"),
                "correct its cidr in the manifest, or remove that",
            ),
            (_, Some((whose, inner))) => refuse(
                format!(", which overlaps the {whose}' {inner}"),
                "give them another range",
            ),
            _ if !spec.network_cidr.contains(&range) => refuse(
                format!(", outside {}", spec.network_cidr),
                "set --network-cidr to a range that holds it",
            ),
            _ => Ok(SubnetLayout {
                range,
                borrowed: Some(subnet.id.clone()),
            }),
        }
    }

    fn new_subnet(&self, range: Ipv4Net) -> Result<SubnetLayout, Failure> {
        let mut foreign = self
            .neighbours()
            .filter(|subnet| !self.inventory.owns(*subnet));
        match foreign.find(|subnet| subnet.range().is_some_and(|theirs| overlap(theirs, range))) {
            Some(other) => Err(Failure::permanent(format!(
                "{range} overlaps subnet {}, which is {}",
                other.name(),
                other.cidr
            ))
            .help(format!(
                "choose another --network-cidr, or use that subnet with --subnets {}",
                other.id
            ))),
            None => Ok(SubnetLayout {
                range,
                borrowed: None,
            }),
        }
    }

    /// The external network that the spec names or, for a router of the cluster's own, the only one.
    fn gateway(&self, own_router: bool) -> Result<Option<External>, Failure> {
        let (inventory, wanted) = (self.inventory, &self.layout.settings.router);
        let router = inventory.find(&inventory.routers, CLUSTER);
        let present = router
            .map(|router| &router.external_gateway_info.network_id)
            .filter(|id| !id.is_empty());
        let externals: Vec<_> = inventory
            .networks
            .iter()
            .filter(|network| network.external)
            .collect();
        let name = match (wanted.external_network.as_ref().or(present), &externals[..]) {
            (Some(name), _) => name,
            (None, []) => return Ok(None),
            (None, _) if !own_router => return Ok(None),
            (None, [only]) => &only.id,
            (None, _) => {
                let failure = Failure::permanent("the cloud has several external networks");
                let names = offer("", externals.iter().map(|network| network.name()));
                return Err(failure
                    .with("it has", names)
                    .help("choose one with --os-ext-net"));
            }
        };
        self.external(name, wanted.external_subnet.as_deref())
            .map(Some)
    }

    pub(super) fn external(
        &self,
        network: &str,
        subnet: Option<&str>,
    ) -> Result<External, Failure> {
        let externals = self
            .inventory
            .networks
            .iter()
            .filter(|network| network.external);
        let network = exactly(externals, "external network", network)?;
        let on_it = || {
            self.inventory
                .subnets
                .iter()
                .filter(|subnet| subnet.network_id == network.id)
        };
        let subnet = subnet.map(|name| match network.subnets.iter().find(|id| *id == name) {
            // Many clouds show a project only the IDs of these.
            Some(id) => Ok(id.clone()),
            None => exactly(on_it(), "external subnet", name).map(|subnet| subnet.id.clone()),
        });
        Ok(External {
            name: network.name().to_owned(),
            network: network.id.clone(),
            subnet: subnet.transpose()?,
        })
    }

    /// The router that gets `kubenet`'s routes, if none of its existing routes conflicts with them.
    fn borrowed_router(&self) -> Result<Option<String>, Failure> {
        let (spec, inventory) = (self.spec, self.inventory);
        let nodes = machines(spec).filter(|(group, _)| group.role != Role::Bastion);
        let subnets = nodes.filter_map(|(group, zone)| {
            self.layout
                .subnets
                .get(&subnet_of(spec, group, zone)?.name)?
                .borrowed
                .as_ref()
        });
        let routers: BTreeSet<_> = subnets
            .map(|subnet| Some(&inventory.interface(subnet)?.device_id))
            .collect();
        let named = |id| {
            inventory
                .routers
                .iter()
                .find(|router: &&Router| router.id == id)
        };
        let router = match Vec::from_iter(routers)[..] {
            [] => return Ok(None),
            [Some(id)] => named(id.as_str()),
            _ => None,
        };
        let router = router.ok_or_else(|| {
            Failure::permanent("kubenet needs routes on a router, and the nodes' subnets are not all on one of this project's")
                .help("choose --networking cilium, calico or flannel, which need none")
        })?;
        // A wider route, such as a default one, is no conflict: the cluster's takes precedence.
        let collides = |destination: Ipv4Net| spec.pod_cidr.contains(&destination);
        let mut foreign = router
            .routes
            .iter()
            .filter(|route| !owns_route(inventory, router, route));
        match foreign.find(|route| route.destination.parse().is_ok_and(collides)) {
            Some(route) => Err(Failure::permanent(format!(
                "router {} has a route to {}, inside the pods' {}",
                router.name(),
                route.destination,
                spec.pod_cidr
            ))
            .help("set spec.podCIDR to a range that no other cluster on it has")),
            None => Ok(Some(router.id.clone())),
        }
    }
}
