//! What is stored about a cluster besides its manifests and keys: the choices that must not
//! change, and the progress that cannot be observed.

mod changes;
mod images;
mod lifecycle;
mod machine;
mod migration;
mod pool;
mod restore;

use std::collections::{BTreeMap, BTreeSet};

use kedger_addons::{InstalledAddons, PinnedVersions};
use kedger_backup::BackupCredentials;
use kedger_cloud::Api;
use kedger_pki::{KeysInUse, Seed};
use kedger_release::{Arch, Release};
use kedger_spec::{Defaults, EtcdMember, Group, Role, Spec};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::images::{AddonImages, ChartImages, ImageArchive};
pub use self::lifecycle::{Lifecycle, Transition};
pub use self::machine::MachineRecord;
pub use self::pool::{KeptSecret, PoolRecord};
pub use self::restore::{RestoreRecord, RestoreStage};
use crate::Strategy;

pub const RECORD: &str = "cluster";
pub const KEYS: &str = "keys";
/// The manifests that an update last began to apply, as YAML.
pub const APPLIED: &str = "applied";

/// Settings by their path in a manifest.
pub type Settings = kedger_cloud::Settings;
pub type Releases = BTreeMap<Arch, Release>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase")]
pub struct ClusterRecord {
    /// Random, and on everything that the cluster owns.
    pub id: String,
    pub cloud: String,
    pub defaults: Defaults,
    /// Rises whenever the cluster is changed. A state with a lower serial than its cluster's is refused.
    #[serde(default)]
    pub serial: u64,
    /// The digest of the manifests in the record [`APPLIED`], and of the keys of that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// The signature of the saved plan that was begun last, and whether it has been completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_plan: Option<(String, bool)>,
    /// Whether it had workers at its first update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_with_workers: Option<bool>,
    /// Whether the cloud credential that was derived from a former SSH key may still log in.
    #[serde(default)]
    pub has_former_cloud_credential: bool,
    /// Where in its cloud the cluster lives. While there is none, nothing has been created.
    #[serde(rename = "home")]
    pub location: Option<Value>,
    /// The settings that the cluster was built with and cannot change.
    pub built_with: Settings,
    pub releases: Releases,
    /// The one that the manifest names in place of a version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    pub api: Option<Api>,
    /// Whether etcd has ever had a quorum.
    pub founded: bool,
    /// The groups whose control planes were told to found it.
    #[serde(default)]
    pub founders: BTreeSet<String>,
    pub machines: BTreeMap<String, MachineRecord>,
    #[serde(default)]
    pub chart_pins: PinnedVersions,
    #[serde(default)]
    pub addons: InstalledAddons,
    #[serde(default, skip_serializing_if = "AddonImages::is_empty")]
    pub images: AddonImages,
    /// The cloud's [`kedger_cloud::ProviderState`].
    pub notes: BTreeSet<String>,
    /// The groups that have machines, as the last update knew them.
    #[serde(default)]
    pub groups: BTreeMap<String, GroupRecord>,
    /// How many machines have left. It goes into new names, so that none is used twice.
    #[serde(default)]
    pub departures: u64,
    /// Whether an upgrade has begun and has not been verified as complete.
    #[serde(default)]
    pub upgrading: bool,
    /// The groups in which a forced rolling update has begun, each with its strategy.
    #[serde(default)]
    pub forced: BTreeMap<String, Strategy>,
    /// The keys that every machine, pod and Secret was last seen to have.
    #[serde(default)]
    pub keys_in_use: Option<KeysInUse>,
    #[serde(rename = "restoration", default)]
    pub restore: Option<RestoreRecord>,
    /// How control planes get into the backup store's bucket.
    #[serde(rename = "uplink", default)]
    pub backup_credentials: Option<BackupCredentials>,
    /// Only a cluster in Terraform's state has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<Journal>,
    /// The autoscaled pools that may have machines, by their names.
    #[serde(default)]
    pub pools: BTreeMap<String, PoolRecord>,
    /// Once set, Kubernetes always chooses nodes' pod ranges: a slot's range may be in use by another node.
    #[serde(default)]
    pub has_had_pools: bool,
    /// Whether every control plane has been told so. Until then kedger still assigns ranges.
    #[serde(default)]
    pub has_ceded_ranges: bool,
    /// The version of kedger that last changed the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_by: Option<String>,
}

/// What it takes to keep a group's machines running once its manifest is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRecord {
    pub group: Group,
    /// By etcd cluster.
    pub members: BTreeMap<String, EtcdMember>,
}

/// The version that a release channel named when it was first asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    pub name: String,
    pub version: Version,
}

/// What identifies the copy of a Terraform cluster's state that its control planes keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub seed: Seed,
    /// Of two copies of the record, the later has the higher revision.
    pub revision: i64,
    /// How often the creation of a resource has found the cluster running, and taken it over.
    #[serde(default)]
    pub takeovers: u32,
}

impl Journal {
    /// For a record that knows nothing yet.
    pub fn new(seed: Seed) -> Self {
        Self {
            seed,
            revision: 0,
            takeovers: 0,
        }
    }

    /// Uses the clock too, so that a run which could not read a copy still gets a higher revision.
    pub fn advance(&mut self, now: jiff::Timestamp) {
        self.revision = (self.revision + 1).max(now.as_millisecond());
    }
}

impl ClusterRecord {
    pub fn new(id: String, cloud: &str, defaults: Defaults) -> Self {
        Self {
            id,
            cloud: cloud.to_owned(),
            defaults,
            serial: 0,
            applied: None,
            saved_plan: None,
            made_with_workers: None,
            has_former_cloud_credential: false,
            location: None,
            built_with: Settings::new(),
            releases: Releases::new(),
            channel: None,
            api: None,
            founded: false,
            founders: BTreeSet::new(),
            machines: BTreeMap::new(),
            chart_pins: PinnedVersions::default(),
            addons: InstalledAddons::default(),
            images: AddonImages::default(),
            notes: BTreeSet::new(),
            groups: BTreeMap::new(),
            departures: 0,
            upgrading: false,
            forced: BTreeMap::new(),
            keys_in_use: None,
            restore: None,
            backup_credentials: None,
            journal: None,
            pools: BTreeMap::new(),
            has_had_pools: false,
            has_ceded_ranges: false,
            applied_by: None,
        }
    }

    /// The version of Kubernetes that machines are given, once the cluster has run.
    pub fn version(&self) -> Option<&Version> {
        let releases = self.releases.values().filter(|_| self.founded);
        releases.map(|release| &release.kubernetes).max()
    }

    /// The oldest version that a node runs.
    pub fn oldest_version(&self) -> Option<&Version> {
        self.oldest_among(|role| role != Role::Bastion)
    }

    pub fn oldest_among(&self, is_meant: impl Fn(Role) -> bool) -> Option<&Version> {
        let machines = self.machines.values();
        let meant =
            machines.filter(|entry| entry.is_set_up() && self.role(entry).is_some_and(&is_meant));
        let versions = meant.filter_map(|entry| entry.kubernetes.as_ref());
        versions.chain(self.version()).min()
    }

    /// Makes these the releases that machines are given.
    pub fn adopt(&mut self, releases: &Releases) {
        let version = releases.values().next().map(|release| &release.kubernetes);
        self.releases
            .retain(|_, release| Some(&release.kubernetes) == version);
        self.releases.extend(releases.clone());
    }

    pub fn role(&self, entry: &MachineRecord) -> Option<Role> {
        Some(self.groups.get(&entry.group)?.group.role)
    }

    pub fn is_set_up(&self, machine: &str) -> bool {
        let entry = self.machines.get(machine);
        entry.is_some_and(MachineRecord::is_set_up)
    }

    /// Whether some nodes have been given a version that others lack.
    pub fn is_upgrading(&self) -> bool {
        let machines = self.machines.values();
        let nodes = machines.filter(|it| it.is_set_up() && self.role(it) != Some(Role::Bastion));
        let mut versions = nodes.filter_map(|entry| entry.kubernetes.as_ref());
        self.founded && versions.any(|version| Some(version) != self.version())
    }

    /// Whether a control plane or a bastion may be out of service because a run was interrupted.
    pub fn is_rolling(&self) -> bool {
        self.machines.values().any(|entry| {
            self.role(entry) != Some(Role::Node)
                && (entry.lifecycle != Lifecycle::Running || entry.reboot_from.is_some())
        })
    }

    /// Records the spec's groups, and what a cluster's first update decides permanently.
    pub fn remember(&mut self, spec: &Spec, keys: KeysInUse) {
        self.made_with_workers.get_or_insert(spec.has_workers());
        self.keys_in_use.get_or_insert(keys);
        let machines = &self.machines;
        self.groups
            .retain(|name, _| machines.values().any(|entry| entry.group == *name));
        for group in &spec.groups {
            let members = spec.etcd.iter().filter_map(|etcd| {
                let member = etcd
                    .members
                    .iter()
                    .find(|member| member.group == group.name)?;
                Some((etcd.name.clone(), member.clone()))
            });
            let entry = GroupRecord {
                group: group.clone(),
                members: members.collect(),
            };
            self.groups.insert(group.name.clone(), entry);
        }
    }

    /// Notes where the API is. A control plane whose certificate lacks a new address must restart.
    pub fn move_api(&mut self, api: &Api) {
        let former = self.api.replace(api.clone());
        if former.is_none_or(|former| former.external == api.external) {
            return;
        }
        let machines = self.machines.values_mut();
        for entry in machines.filter(|entry| entry.lacks_address(api)) {
            entry.advance(Transition::BeginRestart);
        }
    }

    /// Removes the entry of a machine that is gone, and frees its slot.
    pub fn forget(&mut self, name: &str) {
        self.departures += u64::from(self.machines.remove(name).is_some());
    }

    /// Changes a machine's entry, if it has one.
    pub fn machine(&mut self, name: &str, change: impl FnOnce(&mut MachineRecord)) {
        if let Some(machine) = self.machines.get_mut(name) {
            change(machine);
        }
    }
}
