//! The services' resources, as far as kedger reads them. What a cloud leaves out is empty.

pub(crate) mod mark;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use kedger_engine::Failure;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::mark::Mark;
use crate::api::Service;

/// Something that a service lists, makes and deletes.
pub(crate) trait Resource: DeserializeOwned + Clone + Send + Sync + 'static {
    const SERVICE: Service;
    /// Its kind, as shown in messages.
    const KIND: &'static str;
    const PATH: &'static str;
    /// The key of one in a body; that of a list has an `s` added.
    const KEY: &'static str;

    fn id(&self) -> &str;
    /// Its name, or else its ID.
    fn name(&self) -> &str;
    fn mark(&self) -> Option<Mark<'_>>;
}

/// Parses a reply, treating null fields as absent.
pub(crate) fn read<T: Resource>(mut value: Value) -> Result<T, Failure> {
    drop_nulls(&mut value);
    serde_json::from_value(value).map_err(|error| {
        Failure::permanent(format!(
            "{} described a {} in an unknown way: {error}",
            T::SERVICE,
            T::KIND
        ))
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Declares a resource: its service, kind, path and key, where its mark is, and its other fields.
macro_rules! resource {
    (
        $type:ident: $service:ident, $kind:literal, $path:literal, $key:literal
        $(, $read:ident($carrier:ident))? { $($(#[$attribute:meta])* $field:ident: $of:ty,)* }
    ) => {
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default)]
        pub(crate) struct $type {
            pub id: String,
            pub name: String,
            $($(#[$attribute])* pub $field: $of,)*
        }

        impl Resource for $type {
            const SERVICE: Service = Service::$service;
            const KIND: &'static str = $kind;
            const PATH: &'static str = $path;
            const KEY: &'static str = $key;

            fn id(&self) -> &str {
                &self.id
            }

            fn name(&self) -> &str {
                if self.name.is_empty() { &self.id } else { &self.name }
            }

            fn mark(&self) -> Option<Mark<'_>> {
                None$(.or(Mark::$read(&self.$carrier)))?
            }
        }
    };
}

resource!(Network: Network, "network", "networks", "network", in_description(description) {
    description: String,
    project_id: String,
    subnets: Vec<String>,
    mtu: Option<u16>,
    port_security_enabled: Option<bool>,
    #[serde(rename = "router:external")]
    external: bool,
});

resource!(Subnet: Network, "subnet", "subnets", "subnet", in_description(description) {
    description: String,
    network_id: String,
    cidr: String,
    project_id: String,
    dns_nameservers: Vec<IpAddr>,
    enable_dhcp: Option<bool>,
    gateway_ip: String,
    host_routes: Vec<Route>,
});

resource!(Router: Network, "router", "routers", "router", in_description(description) {
    description: String,
    external_gateway_info: Gateway,
    routes: Vec<Route>,
});

resource!(Port: Network, "port", "ports", "port", in_description(description) {
    description: String,
    network_id: String,
    device_id: String,
    device_owner: String,
    fixed_ips: Vec<FixedIp>,
    port_security_enabled: Option<bool>,
    security_groups: Vec<String>,
    allowed_address_pairs: Vec<Pair>,
});

resource!(SecurityGroup: Network, "security group", "security-groups", "security_group", in_description(description) {
    description: String,
    tags: Vec<String>,
    security_group_rules: Vec<Rule>,
});

resource!(FloatingIp: Network, "floating IP", "floatingips", "floatingip", in_description(description) {
    description: String,
    floating_ip_address: Option<Ipv4Addr>,
    port_id: String,
});

resource!(Server: Compute, "machine", "servers", "server", in_metadata(metadata) {
    metadata: BTreeMap<String, String>,
    status: String,
    fault: Fault,
    flavor: ServerFlavor,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: String,
    #[serde(rename = "OS-SRV-USG:launched_at")]
    launched_at: String,
});

resource!(ServerGroup: Compute, "server group", "os-server-groups", "server_group", in_name(name) {
    members: Vec<String>,
});

resource!(Keypair: Compute, "keypair", "os-keypairs", "keypair", in_name(name) {});

resource!(Flavor: Compute, "flavor", "flavors", "flavor" {
    vcpus: u64,
    ram: u64,
    disk: u64,
    extra_specs: BTreeMap<String, Value>,
});

resource!(Image: Image, "image", "images", "image" {
    status: String,
    min_disk: u64,
    min_ram: u64,
    size: u64,
    virtual_size: u64,
    architecture: String,
    hw_architecture: String,
    disk_format: String,
    os_distro: String,
    os_type: String,
});

resource!(Volume: Volume, "volume", "volumes", "volume", in_metadata(metadata) {
    metadata: BTreeMap<String, String>,
    status: String,
    size: u64,
    created_at: String,
    attachments: Vec<Attachment>,
});

resource!(Snapshot: Volume, "snapshot", "snapshots", "snapshot" {
    metadata: BTreeMap<String, String>,
    size: u64,
    status: String,
    volume_id: String,
});

resource!(Backup: Volume, "volume backup", "backups", "backup" {
    metadata: BTreeMap<String, String>,
    size: u64,
});

resource!(VolumeType: Volume, "volume type", "types", "volume_type" {});

resource!(Balancer: Balancer, "balancer", "lbaas/loadbalancers", "loadbalancer", in_description(description) {
    description: String,
    tags: Vec<String>,
    provider: String,
    flavor_id: String,
    provisioning_status: String,
    vip_port_id: String,
    vip_subnet_id: String,
    listeners: Vec<Value>,
    pools: Vec<Value>,
});

resource!(Listener: Balancer, "listener", "lbaas/listeners", "listener" {
    protocol_port: u16,
    default_pool_id: String,
    allowed_cidrs: Vec<String>,
});

resource!(Pool: Balancer, "pool", "lbaas/pools", "pool" {
    healthmonitor_id: String,
    lb_algorithm: String,
});

resource!(HealthMonitor: Balancer, "health monitor", "lbaas/healthmonitors", "healthmonitor" {});

resource!(Member: Balancer, "member", "members", "member" {
    address: Option<IpAddr>,
    protocol_port: u16,
    admin_state_up: bool,
    operating_status: String,
});

resource!(Provider: Balancer, "balancer provider", "lbaas/providers", "provider" {});

resource!(BalancerFlavor: Balancer, "balancer flavor", "lbaas/flavors", "flavor" {
    enabled: Option<bool>,
});

resource!(Credential: Identity, "application credential", "application_credentials", "application_credential", in_name(name) {});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Gateway {
    pub network_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Route {
    pub destination: String,
    pub nexthop: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct FixedIp {
    pub subnet_id: String,
    pub ip_address: String,
}

/// An address, or a range, that a port may use besides its own.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Pair {
    pub ip_address: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mac_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Rule {
    #[serde(skip_serializing)]
    pub id: String,
    pub security_group_id: String,
    pub direction: String,
    pub ethertype: String,
    pub protocol: Option<String>,
    pub port_range_min: Option<u16>,
    pub port_range_max: Option<u16>,
    pub remote_ip_prefix: Option<String>,
    pub remote_group_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fault {
    pub message: String,
}

/// Nova gives the ID before microversion 2.47, and the sizes from then on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServerFlavor {
    pub id: String,
    pub vcpus: u64,
    pub ram: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Attachment {
    pub server_id: String,
}

impl Subnet {
    /// `None` for IPv6.
    pub fn range(&self) -> Option<Ipv4Net> {
        self.cidr.parse().ok()
    }

    pub fn has_default_route(&self) -> bool {
        let mut routes = self.host_routes.iter();
        !self.gateway_ip.is_empty() || routes.any(|route| route.destination == "0.0.0.0/0")
    }
}

impl Port {
    pub fn address(&self) -> Result<Ipv4Addr, Failure> {
        let mut addresses = self.fixed_ips.iter();
        let found = addresses.find_map(|fixed| fixed.ip_address.parse().ok());
        found.ok_or_else(|| {
            Failure::permanent(format!("port {} has no IPv4 address", self.name()))
                .help("delete the port, and run this again")
        })
    }

    /// The ID of the server that has it.
    pub fn server(&self) -> Option<&str> {
        (self.device_owner.starts_with("compute:") && !self.device_id.is_empty())
            .then_some(&self.device_id)
    }

    pub fn is_on(&self, subnet: &str) -> bool {
        self.fixed_ips.iter().any(|fixed| fixed.subnet_id == subnet)
    }

    /// Whether it is a router's interface on a subnet, for a legacy, distributed or HA router.
    pub fn is_router_interface(&self) -> bool {
        let owner = self.device_owner.as_str();
        owner.starts_with("network:router_interface")
            || owner == "network:ha_router_replicated_interface"
    }
}

impl FloatingIp {
    pub fn label(&self) -> String {
        self.floating_ip_address
            .map_or_else(|| self.id.clone(), |address| address.to_string())
    }
}

impl Server {
    /// Whether it has never run and never will, or is being deleted.
    pub fn is_lost(&self) -> bool {
        (self.status == "ERROR" && self.launched_at.is_empty()) || self.is_leaving()
    }

    /// It also runs while it is migrated live, and while a resize awaits confirmation.
    pub fn is_running(&self) -> bool {
        ["ACTIVE", "MIGRATING", "VERIFY_RESIZE"].contains(&self.status.as_str())
    }

    pub fn is_leaving(&self) -> bool {
        self.task.ends_with("deleting") || self.status.ends_with("DELETED")
    }

    /// Whether Nova's scheduler found no host for it.
    pub fn has_no_host(&self) -> bool {
        self.is_lost() && self.fault.message.contains("No valid host")
    }

    /// Nova's reason for an error.
    pub fn trouble(&self) -> Option<String> {
        let reason = self.fault.message.trim();
        let reason = if reason.is_empty() {
            "Nova gives no reason"
        } else {
            reason
        };
        (self.status == "ERROR").then(|| reason.to_owned())
    }
}

impl Volume {
    pub fn holder(&self) -> Option<&str> {
        Some(&self.attachments.first()?.server_id)
    }

    pub fn is_at_rest(&self) -> bool {
        ["available", "in-use"].contains(&self.status.as_str()) || self.status.starts_with("error")
    }

    /// The rest of the name depends on the bus, and virtio cuts the serial number short.
    pub fn device(&self) -> String {
        format!("/dev/disk/by-id/*{:.20}*", self.id)
    }
}

impl Balancer {
    pub fn is_busy(&self) -> bool {
        self.provisioning_status.starts_with("PENDING")
    }
}
