//! An etcd cluster's settings, `manager.env` and `extraArgs`. As in kOps, the variables named `ETCD_*` are etcd's flags.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::check::field::Field;
use crate::check::{extra_args, flags};
use crate::problem::quoted;
use crate::{Distro, EtcdCluster, parse_duration};

const METRICS_URLS: &str = "ETCD_LISTEN_METRICS_URLS";
const QUOTA: &str = "ETCD_QUOTA_BACKEND_BYTES";
const HEARTBEAT: &str = "ETCD_HEARTBEAT_INTERVAL";
const ELECTION: &str = "ETCD_ELECTION_TIMEOUT";
/// In milliseconds. etcd does not start with more.
const LONGEST_ELECTION: u128 = 50_000;

/// The prefixes, after `ETCD_`, of the variables whose values kedger depends on.
const RESERVED: &str = "
    ADVERTISE_CLIENT_URLS AUTO_TLS CERT_FILE CLIENT_CERT_ CLIENT_KEY_FILE CONFIG_FILE DATA_DIR
    DISCOVERY ENABLE_GRPC_GATEWAY FORCE_NEW_CLUSTER INITIAL_ADVERTISE_PEER_URLS INITIAL_CLUSTER
    KEY_FILE LISTEN_CLIENT_ LISTEN_PEER_URLS LOG_OUTPUTS NAME PEER_AUTO_TLS PEER_CERT_ PEER_CLIENT_
    PEER_KEY_FILE PEER_TRUSTED_CA_FILE TRUSTED_CA_FILE WAL_DIR";

/// Adds the variables that fields stand for to the cluster, then those of `manager.env`, and then `extraArgs`, since each of etcd's flags
/// is a variable too. If a name is repeated, the last one wins.
pub(super) fn read(etcd: &Field, distro: Distro, cluster: &mut EtcdCluster) {
    let urls = etcd.at("manager.listenMetricsURLs");
    for url in flags::words(&urls) {
        match metrics_urls(&url) {
            Ok(listeners) => cluster.metrics_urls.extend(listeners),
            Err(message) => urls.refuse(message),
        }
    }
    let timings = [
        (HEARTBEAT, "heartbeatInterval"),
        (ELECTION, "leaderElectionTimeout"),
    ];
    let mut timing_field = None;
    for (name, key) in timings {
        let field = etcd.get(key);
        if let Some(duration) = field.parse(parse_duration) {
            (cluster.variables).insert(name.to_owned(), duration.as_millis().to_string());
            timing_field = Some(field);
        }
    }
    read_variables(etcd, cluster);
    if let Some(field) = timing_field {
        check_timings(&field, distro, cluster);
    }
}

/// Refuses the timings with which etcd does not start.
fn check_timings(field: &Field, distro: Distro, cluster: &EtcdCluster) {
    let usual = if distro.is_all_in_one() { 500 } else { 100 };
    let of = |name: &str| cluster.variables.get(name)?.parse::<u128>().ok();
    let heartbeat = of(HEARTBEAT).unwrap_or(usual);
    let election = of(ELECTION).unwrap_or(10 * usual);
    if heartbeat == 0 || election / 5 < heartbeat || election > LONGEST_ELECTION {
        field.refuse_with(
            format!("etcd does not start with a heartbeat of {heartbeat}ms and an election timeout of {election}ms"),
            "make heartbeatInterval at least 1ms, and leaderElectionTimeout at least five times as long and at most 50s",
        );
    }
}

fn read_variables(etcd: &Field, cluster: &mut EtcdCluster) {
    for item in etcd.at("manager.env").items() {
        let (field, value) = (item.get("name").required(), item.get("value"));
        let (Some(name), text) = (field.text(), value.plain()) else {
            continue;
        };
        match why_unused(&name) {
            Some(help) => field.warn(format!("{} has no effect", quoted(&name)), help),
            None => add(name, text, &value, cluster),
        }
    }
    for (flag, value) in extra_args::entries(&etcd.get("extraArgs")) {
        let name = format!("ETCD_{}", flag.to_uppercase().replace('-', "_"));
        match why_unused(&name) {
            Some(help) => value.refuse_with("is not supported", help),
            None => add(name, value.plain(), &value, cluster),
        }
    }
}

fn add(name: String, text: Option<String>, value: &Field, cluster: &mut EtcdCluster) {
    // To etcd, an empty variable is one that is not set.
    let Some(text) = text else { return };
    if name == METRICS_URLS {
        cluster.metrics_urls = value.parse(metrics_urls).unwrap_or_default();
        return;
    }
    if name == QUOTA {
        check_quota(value, cluster);
    }
    cluster.variables.insert(name, text);
}

fn why_unused(name: &str) -> Option<&'static str> {
    let is_allowed = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let flag = name.strip_prefix("ETCD_");
    match flag.filter(|flag| !flag.is_empty() && flag.chars().all(is_allowed)) {
        None => Some("only etcd's own variables are passed on, such as ETCD_HEARTBEAT_INTERVAL"),
        Some(flag) if flag.starts_with("MANAGER_") => {
            Some("there is no etcd-manager; set manager.backupInterval and backupRetentionDays")
        }
        Some(flag) => (RESERVED.split_whitespace())
            .any(|start| flag.starts_with(start))
            .then_some("kedger decides etcd's names, addresses, files and certificates"),
    }
}

fn check_quota(value: &Field, cluster: &EtcdCluster) {
    let bytes = value.parse(|text| {
        let bytes = text.parse::<i64>();
        bytes.map_err(|_| format!("{} is not a number of bytes", quoted(text)))
    });
    let smallest = cluster.members.iter().map(|it| it.volume_size_gb).min();
    if let (Some(bytes), Some(size)) = (bytes, smallest)
        && bytes > i64::from(size) << 29
    {
        value.warn(
            format!("is more than half of a volume of {size} GB"),
            "defragmenting and restoring need room for a second copy; lower it",
        );
    }
}

fn metrics_urls(text: &str) -> Result<BTreeMap<String, SocketAddr>, String> {
    let listener = |url: &str| {
        let rest = url.strip_prefix("http://");
        let rest = rest.or_else(|| url.strip_prefix("https://"));
        let address = rest.and_then(|it| it.replace("localhost:", "127.0.0.1:").parse().ok());
        let wrong = || format!("{} is not a URL such as http://0.0.0.0:8081", quoted(url));
        Ok((url.to_owned(), address.ok_or_else(wrong)?))
    };
    text.split(',').map(str::trim).map(listener).collect()
}
