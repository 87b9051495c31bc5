//! What preflight chose from the cloud's catalogue, and the decisions that follow from it. No I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use kedger_cloud::MachinePlan;
use kedger_engine::Failure;
use kedger_spec::{Exposure, Group, Role, Spec, Subnet, SubnetKind};

use crate::credentials::{ClientCertificate, Method};
use crate::marks::fingerprint;
use crate::model::{Flavor, Image, Network};
use crate::settings::{BootVolume, GroupSettings, Settings};

pub(crate) const BOOT: &str = ".boot";
/// See [`Layout::api_way`].
pub(crate) const NO_BALANCER: &str = "no balancer";
/// With less, the system, the add-ons' images and a few pods fill a node's disk.
pub(crate) const NODE_DISK_GB: u64 = 20;
/// The microversion from which Nova has soft policies.
const SOFT_POLICIES: u16 = 15;

#[derive(Default)]
pub(crate) struct Layout {
    /// The address that the load balancer has, or had.
    pub front_address: Option<std::net::Ipv4Addr>,
    pub settings: Settings,
    pub microversion: u16,
    pub region: Option<String>,
    /// The CAs that the add-ons must trust, if those are in the operator's trust store and not in theirs.
    pub private_roots: Option<String>,
    /// By name, as in the spec.
    pub groups: BTreeMap<String, GroupLayout>,
    pub subnets: BTreeMap<String, SubnetLayout>,
    /// The DNS servers for new subnets.
    pub resolvers: Vec<IpAddr>,
    pub borrowed_network: Option<Network>,
    /// The router of pre-existing subnets, if it must get routes.
    pub borrowed_router: Option<String>,
    /// The router's gateway, and the source of machines' floating IPs.
    pub external: Option<External>,
    pub balancer: Option<BalancerLayout>,
    /// The Octavia provider that the cloud controller uses for Services' load balancers.
    pub service_provider: Option<String>,
    /// Whether Services may have load balancers, which keep serving while Octavia is unavailable.
    pub has_service_balancers: bool,
    pub service_floating: Option<External>,
    /// By the zone of their machine. Cinder chooses where there is none.
    pub storage_zones: BTreeMap<String, String>,
    /// Whether the cluster was built with a node in a zone that Cinder does not have.
    pub zones_differ: bool,
    /// IDs by the spec's names. Cinder chooses where there is none.
    pub volume_types: BTreeMap<String, String>,
    /// The most servers that a server group may have.
    pub group_limit: Option<usize>,
    pub credential: Option<OwnCredential>,
    /// The application credential that the operator has supplied for the add-ons.
    pub named_login: Option<Method>,
    /// The same for a cloud that asks for a client certificate.
    pub named_certificate: Option<ClientCertificate>,
}

#[derive(Default)]
pub(crate) struct GroupLayout {
    pub settings: GroupSettings,
    /// These two may be gone from the cloud while the group has all its machines.
    pub flavor: Option<Flavor>,
    pub image: Option<Image>,
    /// What to try, in order, when no host has capacity for `flavor`.
    pub alternatives: Vec<Flavor>,
    /// The IDs of its additional security groups.
    pub security_groups: Vec<String>,
}

pub(crate) struct SubnetLayout {
    pub range: Ipv4Net,
    pub borrowed: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct External {
    pub name: String,
    pub network: String,
    pub subnet: Option<String>,
}

pub(crate) struct BalancerLayout {
    pub provider: String,
    pub method: String,
    pub flavor: Option<String>,
    /// `None` for an internal load balancer.
    pub floating: Option<External>,
}

/// The application credential that the cluster's add-ons log in with.
pub(crate) struct OwnCredential {
    pub name: String,
    pub user: String,
}

/// A server group that should exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Placement {
    pub name: String,
    pub policy: String,
}

impl Placement {
    /// A policy is immutable, so a different policy means a different group.
    pub fn purpose(&self) -> String {
        format!("{}-{}", self.name, self.policy)
    }

    pub fn is_strict(&self) -> bool {
        !self.policy.starts_with("soft-")
    }
}

impl BalancerLayout {
    /// OVN preserves a packet's source address, whereas an amphora is a proxy.
    pub fn is_ovn(&self) -> bool {
        self.provider == "ovn"
    }
}

impl GroupLayout {
    /// The settings of its machines' boot volumes, if they have any.
    pub fn boot_volume(&self) -> Option<&BootVolume> {
        let volume = &self.settings.boot_volume;
        let is_diskless = self.flavor.as_ref().is_some_and(|flavor| flavor.disk == 0);
        let implied = volume.size_gb.is_some() || is_diskless;
        self.settings
            .volume_boot
            .unwrap_or(implied)
            .then_some(volume)
    }

    /// The size of its machines' boot volumes, if they have any.
    pub fn boot_gb(&self) -> Option<u64> {
        let asked = self.boot_volume()?.size_gb.map(u64::from);
        // An image's own minimum leaves no room for Kubernetes.
        let flavor = self.flavor.as_ref().map_or(0, |flavor| flavor.disk);
        let least = self.image.as_ref().map_or(0, Image::least_disk_gb);
        Some(asked.unwrap_or(flavor.max(least).max(NODE_DISK_GB)))
    }
}

impl Image {
    pub fn least_disk_gb(&self) -> u64 {
        self.min_disk
            .max(self.size.max(self.virtual_size).div_ceil(1 << 30))
    }
}

impl Layout {
    pub fn group(&self, name: &str) -> Result<&GroupLayout, Failure> {
        let group = self.groups.get(name);
        group.ok_or_else(|| Failure::permanent(format!("preflight has not seen the group {name}")))
    }

    /// Whether the cluster creates its subnets, and so a router for them.
    pub fn makes_subnets(&self) -> bool {
        self.subnets
            .values()
            .all(|subnet| subnet.borrowed.is_none())
    }

    /// Whether a group's machines in a zone get floating IPs.
    pub fn is_public(&self, spec: &Spec, group: &Group, zone: &str) -> bool {
        self.external.is_some() && self.wants_address(spec, group, zone)
    }

    pub fn wants_address(&self, spec: &Spec, group: &Group, zone: &str) -> bool {
        let settings = self.groups.get(&group.name).map(|group| &group.settings);
        let exposed =
            subnet_of(spec, group, zone).is_some_and(|subnet| subnet.kind != SubnetKind::Private);
        settings.and_then(|settings| settings.associate_public_ip) != Some(false)
            && (exposed || group.role == Role::Bastion)
    }

    pub fn has_address(&self, spec: &Spec, machine: &MachinePlan) -> bool {
        spec.group(&machine.group)
            .is_some_and(|group| self.is_public(spec, group, &machine.zone))
    }

    /// How many of a role's machines get floating IPs, and how many there are.
    pub fn exposure(&self, spec: &Spec, role: Role) -> (usize, usize) {
        let machines = || machines(spec).filter(|(group, _)| group.role == role);
        let public = machines().filter(|(group, zone)| self.is_public(spec, group, zone));
        (public.count(), machines().count())
    }

    /// Whether kedger creates the load balancer's port. OVN's provider works only with one of its own.
    pub fn makes_front_port(&self) -> bool {
        self.balancer
            .as_ref()
            .is_some_and(|balancer| !balancer.is_ovn())
    }

    /// Whether the operator reaches the API through a bastion, because there is no other way.
    pub fn api_through_bastion(&self, spec: &Spec) -> bool {
        self.balancer.is_none()
            && self.exposure(spec, Role::ControlPlane).0 == 0
            && self.exposure(spec, Role::Bastion).0 > 0
    }

    /// How the API is served, in words that are stored.
    pub fn api_way(&self) -> &'static str {
        match &self.balancer {
            Some(balancer) if balancer.floating.is_some() => "a public balancer",
            Some(_) => "an internal balancer",
            None => NO_BALANCER,
        }
    }

    /// Control planes share one server group, since each has an instance group to itself.
    pub fn placement(&self, group: &Group) -> Option<Placement> {
        let settings = &self.groups.get(&group.name)?.settings;
        let usual = group.role != Role::Bastion && self.microversion >= SOFT_POLICIES;
        let policy = settings
            .server_group_policy
            .as_deref()
            .or(usual.then_some("soft-anti-affinity"))?;
        let own = if group.role == Role::ControlPlane {
            "control-plane"
        } else {
            &group.name
        };
        Some(Placement {
            name: settings
                .server_group_name
                .as_deref()
                .unwrap_or(own)
                .to_owned(),
            policy: policy.to_owned(),
        })
    }

    /// The purpose and the key of the keypair to make, unless the spec names one that exists.
    /// It gives the image's own account the operator's key, as kOps does.
    pub fn keypair<'a>(&self, spec: &'a Spec, clusters_key: &'a str) -> Option<(String, &'a str)> {
        let key = spec
            .ssh_public_keys
            .first()
            .map_or(clusters_key, String::as_str);
        self.settings
            .ssh_key_name
            .is_none()
            .then(|| (fingerprint(key), key))
    }

    /// The load balancer is on the first control plane's subnet, and stays there once it exists.
    pub fn front_subnet<'a>(&self, spec: &'a Spec) -> Option<&'a Subnet> {
        let holds_it = |subnet: &&Subnet| {
            let range = self.subnets.get(&subnet.name).map(|one| one.range);
            range
                .zip(self.front_address)
                .is_some_and(|(range, address)| range.contains(&address))
        };
        spec.subnets.iter().find(holds_it).or_else(|| {
            let (group, zone) =
                machines(spec).find(|(group, _)| group.role == Role::ControlPlane)?;
            subnet_of(spec, group, zone)
        })
    }

    /// The CIDR of the load balancer's subnet.
    pub fn front_range(&self, spec: &Spec) -> Option<Ipv4Net> {
        Some(self.subnets.get(&self.front_subnet(spec)?.name)?.range)
    }
}

/// Whether the API gets a load balancer, and from where that is reached.
pub(crate) fn wanted_balancer(spec: &Spec, settings: &Settings) -> Option<Exposure> {
    spec.api.balancer.filter(|_| settings.balancer.is_some())
}

/// The group and the zone of each machine that a spec asks for.
pub(crate) fn machines(spec: &Spec) -> impl Iterator<Item = (&Group, &str)> {
    spec.groups.iter().flat_map(|group| {
        let zones = group.zones.iter().cycle().take(group.min_size as usize);
        zones.map(move |zone| (group, zone.as_str()))
    })
}

/// A Neutron subnet spans all zones, so a group's first serves a zone that has none of its own.
pub(crate) fn subnet_of<'a>(spec: &'a Spec, group: &Group, zone: &str) -> Option<&'a Subnet> {
    let named = |name: &String| spec.subnets.iter().find(|subnet| subnet.name == *name);
    let subnets = || group.subnets.iter().filter_map(named);
    subnets()
        .find(|subnet| subnet.zone == zone)
        .or_else(|| subnets().next())
}

/// The roles that get a security group.
pub(crate) fn roles(spec: &Spec) -> Vec<Role> {
    let has_bastion = spec.groups.iter().any(|group| group.role == Role::Bastion);
    [Role::ControlPlane, Role::Node]
        .into_iter()
        .chain(has_bastion.then_some(Role::Bastion))
        .collect()
}

/// The purpose of a role's security group, which is also what kOps begins its name with.
pub(crate) fn role_purpose(role: Role) -> &'static str {
    match role {
        Role::ControlPlane => "masters",
        Role::Node => "nodes",
        Role::Bastion => "bastion",
    }
}

/// The purpose of the security group for an instance group's own rules.
pub(crate) fn group_purpose(group: &str) -> String {
    format!("rules.{group}")
}

/// The purpose and the name of a machine's boot volume.
pub(crate) fn boot_volume(machine: &str) -> String {
    format!("{machine}{BOOT}")
}

/// Clusters have no IPv6.
pub(crate) fn ipv4(ranges: &[IpNet]) -> impl Iterator<Item = Ipv4Net> {
    ranges.iter().filter_map(|range| match range {
        IpNet::V4(range) => Some(range.trunc()),
        IpNet::V6(_) => None,
    })
}
