//! Reads a Cluster manifest's settings.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use ipnet::IpNet;
use kedger_spec::{Field, parse_duration, quoted};

use super::values::{labels, name, names, word};
use super::{Balancer, BlockStorage, Monitor, Network, Router, Settings};

const CONFIG: &str = "cloudConfig.openstack";
const CONTROLLER_NAME: &str = "cloudControllerManager.clusterName";

/// The paths under `spec` that are read here.
pub(crate) const PATHS: [&str; 4] = [CONFIG, CONTROLLER_NAME, "cloudLabels", "sshKeyName"];

/// The only algorithm that Octavia's `ovn` provider has.
pub(crate) const OVN_METHOD: &str = "SOURCE_IP_PORT";
const METHODS: [&str; 4] = ["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", OVN_METHOD];

/// The provider of Neutron's own load balancers, which Octavia has replaced.
pub(crate) const LEGACY_PROVIDER: &str = "haproxy";

/// Octavia's limit.
const MAX_RETRIES: u32 = 10;

const NO_EFFECT: &str = "has no effect";

pub(crate) fn read(root: &Field) -> Settings {
    let spec = root.get("spec");
    let config = spec.at(CONFIG);
    cluster_name(&spec.at(CONTROLLER_NAME));
    Settings {
        router: block(&config.get("router"), router).unwrap_or_default(),
        balancer: block(&config.get("loadbalancer"), balancer),
        block_storage: block(&config.get("blockStorage"), block_storage).unwrap_or_default(),
        monitor: block(&config.get("monitor"), monitor),
        network: block(&config.get("network"), network).unwrap_or_default(),
        config_drive: block(&config.get("metadata"), config_drive).flatten(),
        insecure: config.get("insecureSkipVerify").boolean().unwrap_or(false),
        ssh_key_name: name(&spec.get("sshKeyName")),
        cloud_labels: labels(&spec.get("cloudLabels")),
        own_credential: config
            .get("applicationCredential")
            .boolean()
            .unwrap_or(true),
    }
}

/// What `read` makes of a mapping that is present.
fn block<T>(field: &Field, read: impl FnOnce(&Field) -> T) -> Option<T> {
    (field.open() && !field.is_absent()).then(|| read(field))
}

fn config_drive(block: &Field) -> Option<bool> {
    block.get("configDrive").boolean()
}

fn router(block: &Field) -> Router {
    Router {
        external_network: name(&block.get("externalNetwork")),
        external_subnet: name(&block.get("externalSubnet")),
        dns_servers: block
            .get("dnsServers")
            .parse(dns_servers)
            .unwrap_or_default(),
        availability_zone_hints: names(&block.get("availabilityZoneHints")),
    }
}

fn split_at_commas(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|part| !part.is_empty())
}

/// Neutron refuses a resolver of another family than its subnet's, or one that is repeated.
fn dns_servers(text: &str) -> Result<Vec<IpAddr>, String> {
    let mut servers = Vec::new();
    for part in split_at_commas(text) {
        let server = part.parse::<Ipv4Addr>().map(IpAddr::from).map_err(|_| {
            format!(
                "{} is not an IPv4 address; write them as 192.0.2.53,192.0.2.54",
                quoted(part)
            )
        })?;
        if !servers.contains(&server) {
            servers.push(server);
        }
    }
    Ok(servers)
}

fn balancer(block: &Field) -> Balancer {
    let provider = name(&block.get("provider")).filter(|provider| provider != LEGACY_PROVIDER);
    let octavia = block.get("useOctavia");
    let use_octavia = octavia.boolean();
    if use_octavia == Some(false) {
        octavia.warn(
            "the load balancer is made with Octavia all the same, since Neutron no longer has its own",
            "set useOctavia to true (--os-octavia), or ask for no load balancer",
        );
    }
    Balancer {
        floating_network: name(&block.get("floatingNetwork")),
        floating_network_id: name(&block.get("floatingNetworkID")),
        floating_subnet: name(&block.get("floatingSubnet")),
        subnet_id: name(&block.get("subnetID")),
        flavor_id: name(&block.get("flavorID")),
        method: method(&block.get("method"), provider.as_deref()),
        provider,
        use_octavia,
        manage_security_groups: block.get("manageSecurityGroups").boolean(),
        enable_ingress_hostname: block.get("enableIngressHostname").boolean(),
        ingress_hostname_suffix: name(&block.get("ingressHostnameSuffix")),
    }
}

fn method(field: &Field, provider: Option<&str>) -> Option<String> {
    let method = word(field, &METHODS);
    if provider != Some("ovn") {
        return method;
    }
    if let Some(other) = method.filter(|method| method != OVN_METHOD) {
        field.refuse_with(
            format!("the ovn provider has no {other}"),
            format!("use {OVN_METHOD}"),
        );
    }
    Some(OVN_METHOD.to_owned())
}

fn block_storage(block: &Field) -> BlockStorage {
    let version = block.get("bs-version");
    if version
        .text()
        .is_some_and(|text| text != "v3" && text != "auto")
    {
        version.warn(NO_EFFECT, "Cinder's v3 is always used; write v3");
    }
    cluster_name(&block.get("clusterName"));
    BlockStorage {
        ignore_volume_az: block.get("ignore-volume-az").boolean(),
        override_volume_az: name(&block.get("override-volume-az")),
        create_storage_class: block.get("createStorageClass").boolean(),
        ignore_volume_microversion: block.get("ignore-volume-microversion").boolean(),
        csi_topology_support: block.get("csiTopologySupport").boolean(),
        csi_plugin_image: name(&block.get("csiPluginImage")),
        metrics_enabled: block.get("metricsEnabled").boolean(),
    }
}

/// kOps writes the cluster's own name here. Any other would hide what the add-ons make.
fn cluster_name(field: &Field) {
    if field
        .text()
        .is_some_and(|name| name != field.document().name())
    {
        field.warn(
            NO_EFFECT,
            "kedger marks what the add-ons make itself, so as to find it again; remove it",
        );
    }
}

fn monitor(block: &Field) -> Monitor {
    let usual = Monitor::default();
    let retries = block.get("maxRetries").number(1, MAX_RETRIES);
    Monitor {
        delay: block.get("delay").parse(seconds).unwrap_or(usual.delay),
        timeout: block.get("timeout").parse(seconds).unwrap_or(usual.timeout),
        max_retries: retries.unwrap_or(usual.max_retries),
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text)?;
    let in_range = (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&duration);
    match in_range && duration.subsec_nanos() == 0 {
        true => Ok(duration),
        false => Err(format!(
            "{} is not a whole number of seconds from 1s to 24h",
            quoted(text)
        )),
    }
}

fn network(block: &Field) -> Network {
    Network {
        availability_zone_hints: names(&block.get("availabilityZoneHints")),
        internal_network_names: names(&block.get("internalNetworkNames")),
        public_network_names: names(&block.get("publicNetworkNames")),
        address_sort_order: block.get("addressSortOrder").parse(ranges),
        ipv6_support_disabled: block.get("ipv6SupportDisabled").boolean(),
    }
}

fn ranges(text: &str) -> Result<String, String> {
    let parts: Vec<&str> = split_at_commas(text).collect();
    match parts.iter().find(|part| part.parse::<IpNet>().is_err()) {
        Some(wrong) => Err(format!(
            "{} is not an address range such as 10.0.0.0/16",
            quoted(wrong)
        )),
        None => Ok(parts.join(",")),
    }
}
