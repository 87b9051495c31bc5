//! The fields that kedger reads. Others are ignored, and states are text, so new ones do no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) type Id = u64;

/// A resource that the API lists.
pub(crate) trait Resource: DeserializeOwned + Clone + Send + Sync + 'static {
    /// Its key in a reply, and the key and path of its list.
    const ONE: &str;
    const MANY: &str;
    /// Its kind, as shown in messages.
    const KIND: &str;

    fn head(&self) -> &Head;

    fn id(&self) -> Id {
        self.head().id
    }

    fn name(&self) -> &str {
        &self.head().name
    }

    fn created(&self) -> Option<Timestamp> {
        self.head().created
    }

    fn labels(&self) -> &BTreeMap<String, String> {
        &self.head().labels
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Head {
    id: Id,
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    labels: BTreeMap<String, String>,
    created: Option<Timestamp>,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

macro_rules! resource {
    ($name:ident, $one:literal, $kind:literal, { $($fields:tt)* }) => {
        #[derive(Clone, Debug, Deserialize)]
        pub(crate) struct $name {
            #[serde(flatten)]
            head: Head,
            $($fields)*
        }

        impl Resource for $name {
            const ONE: &str = $one;
            const MANY: &str = concat!($one, "s");
            const KIND: &str = $kind;

            fn head(&self) -> &Head {
                &self.head
            }
        }
    };
}

resource!(Server, "server", "machine", {
    pub status: String,
    pub server_type: ServerType,
    pub location: Location,
    pub public_net: PublicNet,
    #[serde(default)]
    pub private_net: Vec<Membership>,
    #[serde(default)]
    pub volumes: Vec<Id>,
});

resource!(Network, "network", "network", {
    pub ip_range: Ipv4Net,
    pub subnets: Vec<Subnet>,
    pub routes: Vec<Route>,
    #[serde(default)]
    pub servers: Vec<Id>,
    #[serde(default)]
    pub load_balancers: Vec<Id>,
});

resource!(Firewall, "firewall", "firewall", {
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub applied_to: Vec<Target>,
});

resource!(Balancer, "load_balancer", "balancer", {
    pub load_balancer_type: Head,
    pub location: Location,
    pub public_net: PublicNet,
    pub private_net: Vec<Membership>,
    pub services: Vec<serde_json::Value>,
    pub targets: Vec<Target>,
    #[serde(default)]
    pub protection: Protection,
});

resource!(Volume, "volume", "volume", {
    pub status: String,
    pub size: f64,
    server: Option<Id>,
    assignee: Option<Reference>,
});

resource!(PlacementGroup, "placement_group", "placement group", {
    pub servers: Vec<Id>,
});

resource!(SshKey, "ssh_key", "SSH key", {
    pub public_key: String,
});

resource!(PrimaryIp, "primary_ip", "Primary IP", {
    /// An IPv4 address, or an IPv6 network.
    pub ip: String,
    pub auto_delete: bool,
    pub assignee_id: Option<Id>,
    pub location: Location,
});

resource!(Certificate, "certificate", "certificate", {});

resource!(Location, "location", "location", {
    pub network_zone: String,
    #[serde(default)]
    pub city: String,
    #[serde(default)]
    pub country: String,
});

resource!(ServerType, "server_type", "server type", {
    pub cores: f64,
    pub memory: f64,
    pub disk: f64,
    pub architecture: String,
    #[serde(default)]
    pub locations: Vec<Availability>,
});

resource!(Image, "image", "image", {
    pub architecture: String,
    pub os_flavor: String,
    pub disk_size: f64,
    pub status: String,
    pub deprecation: Option<Deprecation>,
});

impl Server {
    /// A server goes on running while Hetzner moves it to another host.
    pub fn is_running(&self) -> bool {
        matches!(self.status.as_str(), "running" | "migrating")
    }
}

impl SshKey {
    /// Whether that is its name or its ID.
    pub fn is_named(&self, text: &str) -> bool {
        self.name() == text || self.id().to_string() == text
    }

    /// Keys with one fingerprint are the same, whatever their comments.
    pub fn is(&self, line: &str) -> bool {
        self.public_key.split_whitespace().nth(1) == line.split_whitespace().nth(1)
    }
}

impl Balancer {
    pub fn type_name(&self) -> &str {
        &self.load_balancer_type.name
    }

    /// Its IP targets, such as dedicated servers' addresses.
    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        self.targets
            .iter()
            .filter_map(|target| Some(target.ip.as_ref()?.ip.as_str()))
    }

    /// Its target servers, listed directly or matched by a label selector.
    pub fn servers(&self) -> impl Iterator<Item = Id> {
        let selected = self.targets.iter().flat_map(|target| &target.targets);
        self.targets
            .iter()
            .chain(selected)
            .filter_map(Target::server)
    }
}

impl Volume {
    /// The server that it is attached to, under the field's new name or its old one.
    pub fn holder(&self) -> Option<Id> {
        self.assignee.as_ref().and_then(|to| to.id).or(self.server)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Protection {
    pub delete: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Reference {
    pub id: Option<Id>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct PublicNet {
    /// Only load balancers have this switch.
    #[serde(default)]
    pub enabled: bool,
    ipv4: Option<PublicAddress>,
}

#[derive(Clone, Debug, Deserialize)]
struct PublicAddress {
    /// Its Primary IP's, on a server.
    id: Option<Id>,
    ip: Option<Ipv4Addr>,
    #[serde(default)]
    blocked: bool,
}

impl PublicNet {
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.ipv4.as_ref()?.ip
    }

    pub fn primary_ip(&self) -> Option<Id> {
        self.ipv4.as_ref()?.id
    }

    pub fn is_blocked(&self) -> bool {
        self.ipv4.as_ref().is_some_and(|address| address.blocked)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Membership {
    pub network: Option<Id>,
    pub ip: Option<Ipv4Addr>,
    #[serde(default, deserialize_with = "or_default")]
    pub alias_ips: Vec<Ipv4Addr>,
}

/// The address that a server or a load balancer has on a network.
pub(crate) fn address_on(memberships: &[Membership], network: Id) -> Option<Ipv4Addr> {
    memberships
        .iter()
        .find(|one| one.network == Some(network))?
        .ip
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Subnet {
    #[serde(rename = "type")]
    pub kind: String,
    pub ip_range: Ipv4Net,
    pub network_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub destination: Ipv4Net,
    pub gateway: Ipv4Addr,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub direction: String,
    pub protocol: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub source_ips: BTreeSet<IpNet>,
    #[serde(default, deserialize_with = "or_default")]
    pub destination_ips: BTreeSet<IpNet>,
}

/// What a firewall is applied to, or a load balancer's target.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Target {
    server: Option<Reference>,
    label_selector: Option<Selector>,
    ip: Option<TargetAddress>,
    #[serde(default)]
    pub use_private_ip: bool,
    /// The servers that a load balancer's selector matches.
    #[serde(default, deserialize_with = "or_default")]
    pub targets: Vec<Target>,
    /// One for each of a load balancer's services.
    #[serde(default, deserialize_with = "or_default")]
    pub health_status: Vec<HealthStatus>,
}

#[derive(Clone, Debug, Deserialize)]
struct TargetAddress {
    ip: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct HealthStatus {
    #[serde(default)]
    pub listen_port: u16,
    #[serde(default)]
    pub status: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Selector {
    selector: String,
}

impl Target {
    pub fn server(&self) -> Option<Id> {
        self.server.as_ref()?.id
    }

    pub fn selector(&self) -> Option<&str> {
        Some(&self.label_selector.as_ref()?.selector)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Availability {
    pub name: String,
    pub available: Option<bool>,
    pub deprecation: Option<Deprecation>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Deprecation {
    pub unavailable_after: Timestamp,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Pricing {
    pub currency: String,
    pub server_types: Vec<Priced>,
    pub load_balancer_types: Vec<Priced>,
    pub primary_ips: Vec<Priced>,
    pub volume: VolumePrice,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Priced {
    #[serde(alias = "type")]
    pub name: String,
    pub prices: Vec<LocalPrice>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct LocalPrice {
    pub location: String,
    pub price_monthly: Price,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct VolumePrice {
    pub price_per_gb_month: Price,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Price {
    /// A decimal number.
    pub net: String,
}
