//! What is stored about a cluster besides its manifests and keys: the choices that must not
//! change, and the progress that cannot be observed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use kedger_addons::{Frozen, Holdings};
use kedger_cloud::{Api, Bearings};
use kedger_release::{Arch, Release};
use kedger_spec::Defaults;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const RECORD: &str = "cluster";
pub(crate) const KEYS: &str = "keys";

/// Settings by their path in a manifest.
pub(crate) type Settings = BTreeMap<String, Value>;
pub(crate) type Releases = BTreeMap<Arch, Release>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// Random, and on everything that the cluster owns.
    pub id: String,
    pub cloud: String,
    pub defaults: Defaults,
    /// Where in its cloud the cluster lives. While there is none, nothing has been made.
    pub home: Option<Value>,
    /// The settings that the cluster was built with and cannot change.
    pub built_with: Settings,
    pub releases: Releases,
    pub api: Option<Api>,
    /// Whether etcd has ever had a quorum.
    pub founded: bool,
    pub machines: BTreeMap<String, MachineRecord>,
    #[serde(default)]
    pub chart_pins: Frozen,
    #[serde(default)]
    pub addons: Holdings,
    /// The cloud's [`kedger_cloud::Notebook`].
    pub notes: BTreeSet<String>,
}

impl Record {
    pub fn new(id: String, cloud: &str, defaults: Defaults) -> Self {
        Self {
            id,
            cloud: cloud.to_owned(),
            defaults,
            home: None,
            built_with: Settings::new(),
            releases: Releases::new(),
            api: None,
            founded: false,
            machines: BTreeMap::new(),
            chart_pins: Frozen::default(),
            addons: Holdings::default(),
            notes: BTreeSet::new(),
        }
    }

    /// Changes a machine's entry, if it has one.
    pub fn machine(&mut self, name: &str, change: impl FnOnce(&mut MachineRecord)) {
        if let Some(machine) = self.machines.get_mut(name) {
            change(machine);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MachineRecord {
    pub group: String,
    pub slot: u32,
    pub zone: String,
    /// The settings that went into its user data.
    pub built_with: Settings,
    pub bearings: Option<Bearings>,
    pub address: Option<Ipv4Addr>,
    /// The SSH host keys that it may show. There are several only while one replaces another.
    pub host_keys: Vec<String>,
    pub host_key_replaced: bool,
    pub set_up: bool,
}

/// The paths whose values are no longer what something was built with.
pub(crate) fn changed<'a>(built_with: &'a Settings, now: &Settings) -> Vec<&'a str> {
    let differing = built_with
        .iter()
        .filter(|(path, value)| now.get(*path) != Some(value));
    differing.map(|(path, _)| path.as_str()).collect()
}
