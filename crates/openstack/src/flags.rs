//! What the `--os-*` flags of `create cluster` write into the manifest: the same as in kOps.

use kedger_spec::{Assignment, Options};
use serde_json::{Value, json};

use crate::settings::Monitor;
use crate::settings::cluster::{LEGACY_PROVIDER, OVN_METHOD};

/// An existing network's name or ID. Unless it has been looked up, it is taken for an ID.
pub(crate) const NETWORK: &str = "--os-network";
const EXTERNAL_NETWORK: &str = "--os-ext-net";
const EXTERNAL_SUBNET: &str = "--os-ext-subnet";
const DNS_SERVERS: &str = "--os-dns-servers";
const IGNORE_ZONES: &str = "--os-kubelet-ignore-az";
const OCTAVIA: &str = "--os-octavia";
const PROVIDER: &str = "--os-octavia-provider";
const FLOATING_SUBNET: &str = "--os-lb-floating-subnet";

pub(crate) const ALL: [&str; 8] = [
    NETWORK,
    EXTERNAL_NETWORK,
    EXTERNAL_SUBNET,
    DNS_SERVERS,
    IGNORE_ZONES,
    OCTAVIA,
    PROVIDER,
    FLOATING_SUBNET,
];

const BALANCER_TYPE: &str = "--api-loadbalancer-type";

/// A path under `cloudConfig.openstack`, its value or null, and its flag.
type Setting = (&'static str, Value, &'static str);

pub(crate) fn assignments(options: &Options) -> Vec<Assignment> {
    let mut settings = always(options);
    let kind = options.api_loadbalancer_type.as_deref();
    if kind.is_some_and(|kind| !kind.is_empty() && !kind.eq_ignore_ascii_case("none")) {
        settings.extend(balancer(options));
    }
    let network = options
        .cloud_flag(NETWORK)
        .filter(|_| !is_given(&options.network_id));
    let general = [
        (
            "cloudControllerManager.clusterName",
            json!(options.name),
            "--name",
        ),
        ("networkID", json!(network), NETWORK),
    ];
    settings
        .into_iter()
        .map(|(path, value, flag)| (format!("cloudConfig.openstack.{path}"), value, flag))
        .chain(general.map(|(path, value, flag)| (path.to_owned(), value, flag)))
        .filter(|(_, value, _)| !value.is_null())
        .map(|(path, value, flag)| (path, value, flag.to_owned()))
        .collect()
}

pub(crate) fn is_given(flag: &Option<String>) -> bool {
    flag.as_ref().is_some_and(|text| !text.is_empty())
}

fn is_on(options: &Options, switch: &str) -> bool {
    options.cloud_flag(switch) == Some("true")
}

fn external_network(options: &Options) -> Value {
    json!(options.cloud_flag(EXTERNAL_NETWORK).unwrap_or_default())
}

fn always(options: &Options) -> Vec<Setting> {
    let plain = |path, flag| (path, json!(options.cloud_flag(flag)), flag);
    let usual = Monitor::default();
    let monitor = json!({
        "delay": format!("{}s", usual.delay.as_secs()),
        "maxRetries": usual.max_retries,
        "timeout": format!("{}s", usual.timeout.as_secs()),
    });
    vec![
        (
            "blockStorage",
            json!({"bs-version": "v3", "clusterName": options.name}),
            "--cloud",
        ),
        (
            "blockStorage.ignore-volume-az",
            json!(is_on(options, IGNORE_ZONES)),
            IGNORE_ZONES,
        ),
        ("monitor", monitor, "--cloud"),
        (
            "router.externalNetwork",
            external_network(options),
            EXTERNAL_NETWORK,
        ),
        plain("router.externalSubnet", EXTERNAL_SUBNET),
        plain("router.dnsServers", DNS_SERVERS),
    ]
}

fn balancer(options: &Options) -> Vec<Setting> {
    let octavia = is_on(options, OCTAVIA);
    let usual = if octavia { "octavia" } else { LEGACY_PROVIDER };
    let provider = options.cloud_flag(PROVIDER).unwrap_or(usual);
    let method = if provider == "ovn" {
        OVN_METHOD
    } else {
        "ROUND_ROBIN"
    };
    vec![
        ("loadbalancer", json!({"method": method}), BALANCER_TYPE),
        (
            "loadbalancer.floatingNetwork",
            external_network(options),
            EXTERNAL_NETWORK,
        ),
        (
            "loadbalancer.floatingSubnet",
            json!(options.cloud_flag(FLOATING_SUBNET)),
            FLOATING_SUBNET,
        ),
        ("loadbalancer.provider", json!(provider), PROVIDER),
        ("loadbalancer.useOctavia", json!(octavia), OCTAVIA),
    ]
}
