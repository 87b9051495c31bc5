//! A cluster's status, in the shape of its JSON. What could not be found out is null or empty.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_cloud::Price;
use semver::Version;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    pub health: Condition,
    /// Why it is not healthy.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub cloud: Option<String>,
    pub distribution: Option<String>,
    /// The oldest that a node has been given.
    pub kubernetes_version: Option<Version>,
    /// What `upgrade cluster` would choose. It is the cluster's own version if there is no newer one.
    pub newest_version: Option<Version>,
    pub api: Option<String>,
    pub groups: Vec<GroupRow>,
    pub nodes: Vec<NodeRow>,
    pub etcd: Vec<EtcdRow>,
    pub last_backup: Option<Timestamp>,
    pub next_expiry: Option<Expiry>,
    pub waiting: Waiting,
    pub monthly_cost: Option<Price>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Condition {
    Healthy,
    /// The API answers, and something is wrong.
    Degraded,
    Unreachable,
    /// Its API has never answered.
    NotBuilt,
    /// Its state cannot be read.
    #[default]
    Error,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRow {
    pub name: String,
    pub role: String,
    pub machine_type: String,
    pub min: u32,
    pub max: u32,
    pub machines: usize,
    pub ready: usize,
}

/// A machine. A bastion is `Running`, and so is a node while the API does not answer.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    pub name: String,
    pub group: String,
    /// `Ready`, `NotReady`, `Running` or `Stopped`.
    pub state: &'static str,
    pub is_ready: bool,
    pub version: Option<String>,
    pub address: Option<Ipv4Addr>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdRow {
    pub name: String,
    pub members: Vec<MemberRow>,
    pub size_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberRow {
    pub name: String,
    pub is_healthy: bool,
    pub is_leader: bool,
}

/// The CA or the machine whose certificate expires first.
#[derive(Clone, Debug, Serialize)]
pub struct Expiry {
    pub name: String,
    pub time: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// The fields that are stored and not applied, such as `InstanceGroup web spec.minSize`.
    pub fields: Vec<String>,
    pub machines_to_replace: Vec<String>,
}
