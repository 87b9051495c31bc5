//! What is stored about a cluster besides its manifests and keys: the choices that must not
//! change, and the progress that cannot be observed.

mod images;
mod machine;
mod pool;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kedger_addons::{Frozen, Holdings};
use kedger_backup::Uplink;
use kedger_cloud::Api;
use kedger_node::Aspect;
use kedger_pki::KeysInUse;
use kedger_release::{Arch, Release};
use kedger_spec::{Defaults, EtcdMember, Group, Role, Spec};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::images::{AddonImages, ChartImages, ImageArchive};
pub(crate) use self::machine::MachineRecord;
pub(crate) use self::pool::{KeptSecret, PoolRecord};
use crate::Means;
use crate::journal::Journal;
use crate::versions::Channel;

pub(crate) const RECORD: &str = "cluster";
pub(crate) const KEYS: &str = "keys";
/// The manifests that an update last began to apply, as YAML.
pub(crate) const APPLIED: &str = "applied";

/// Settings by their path in a manifest.
pub(crate) type Settings = kedger_cloud::Settings;
pub(crate) type Releases = BTreeMap<Arch, Release>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// Random, and on everything that the cluster owns.
    pub id: String,
    pub cloud: String,
    pub defaults: Defaults,
    /// Rises whenever the cluster is changed. See [`crate::serial`].
    #[serde(default)]
    pub serial: u64,
    /// The digest of the manifests in the record [`APPLIED`], and of the keys of that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// Whether it had workers at its first update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_with_workers: Option<bool>,
    /// Whether the cloud credential that follows from a former SSH key may still log in.
    #[serde(default)]
    pub has_former_cloud_credential: bool,
    /// Where in its cloud the cluster lives. While there is none, nothing has been made.
    pub home: Option<Value>,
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
    pub chart_pins: Frozen,
    #[serde(default)]
    pub addons: Holdings,
    #[serde(default, skip_serializing_if = "AddonImages::is_empty")]
    pub images: AddonImages,
    /// The cloud's [`kedger_cloud::Notebook`].
    pub notes: BTreeSet<String>,
    /// The groups that have machines, as the last update knew them.
    #[serde(default)]
    pub groups: BTreeMap<String, GroupRecord>,
    /// How many machines have left. It goes into new names, so that none is used twice.
    #[serde(default)]
    pub departures: u64,
    /// Whether an upgrade has begun and not been seen to its end.
    #[serde(default)]
    pub upgrading: bool,
    /// The groups that a forced roll has begun with, and by which means.
    #[serde(default)]
    pub forced: BTreeMap<String, Means>,
    /// The keys that every machine, pod and Secret was last seen to have.
    #[serde(default)]
    pub keys_in_use: Option<KeysInUse>,
    #[serde(default)]
    pub restoration: Option<Restoration>,
    /// How control planes get into the backup store's bucket.
    #[serde(default)]
    pub uplink: Option<Uplink>,
    /// Only a cluster in Terraform's state has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<Journal>,
    /// The autoscaled pools that may have machines, by their names.
    #[serde(default)]
    pub pools: BTreeMap<String, PoolRecord>,
    /// Once it has, Kubernetes chooses nodes' pod ranges for good: a slot's may have been given away.
    #[serde(default)]
    pub has_had_pools: bool,
    /// Whether every control plane has been told so. Until then kedger goes on giving ranges.
    #[serde(default)]
    pub has_ceded_ranges: bool,
    /// The version of kedger that last changed the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_by: Option<String>,
}

/// What it takes to keep a group's machines running once its manifest is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupRecord {
    pub group: Group,
    /// By etcd cluster.
    pub members: BTreeMap<String, EtcdMember>,
}

/// A restore that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restoration {
    pub backup: String,
    /// Keeps the restored members from talking to any from before.
    pub token: String,
    pub began: Timestamp,
    pub stage: RestoreStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RestoreStage {
    /// Nothing that serves has been touched, so it can still be called off.
    Due,
    /// Members may have been stopped. None has run on the backup's data.
    Holding,
    /// Every control plane has the data, and the cluster may take writes again.
    InPlace,
    /// The API no longer believes in machines that are gone.
    Serving,
}

impl Record {
    pub fn new(id: String, cloud: &str, defaults: Defaults) -> Self {
        Self {
            id,
            cloud: cloud.to_owned(),
            defaults,
            serial: 0,
            applied: None,
            made_with_workers: None,
            has_former_cloud_credential: false,
            home: None,
            built_with: Settings::new(),
            releases: Releases::new(),
            channel: None,
            api: None,
            founded: false,
            founders: BTreeSet::new(),
            machines: BTreeMap::new(),
            chart_pins: Frozen::default(),
            addons: Holdings::default(),
            images: AddonImages::default(),
            notes: BTreeSet::new(),
            groups: BTreeMap::new(),
            departures: 0,
            upgrading: false,
            forced: BTreeMap::new(),
            keys_in_use: None,
            restoration: None,
            uplink: None,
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
            machines.filter(|entry| entry.set_up && self.role(entry).is_some_and(&is_meant));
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

    /// Fills in what the manifests leave to earlier decisions.
    pub fn complete(&self, spec: &mut Spec) {
        crate::versions::recall(spec, self);
        // Losing its workers must not move a cluster's pods to the machines that hold its keys.
        if self.was_made_with_workers() == Some(true) {
            spec.schedule_on_control_planes.get_or_insert(false);
        }
    }

    /// A record from before this was stored tells by the groups of the last update.
    pub fn was_made_with_workers(&self) -> Option<bool> {
        let mut groups = self.groups.values().map(|known| &known.group);
        let has_workers = groups.any(|group| group.role == Role::Node && group.min_size > 0);
        (self.made_with_workers).or((!self.groups.is_empty()).then_some(has_workers))
    }

    /// Notes the spec's groups, and fills in what older records do not say of their machines.
    pub fn remember(&mut self, spec: &Spec, keys: &kedger_pki::Keys) {
        self.made_with_workers = self.was_made_with_workers().or(Some(spec.has_workers()));
        self.keys_in_use.get_or_insert_with(|| keys.in_use());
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
        let version = self
            .releases
            .values()
            .map(|release| &release.kubernetes)
            .max();
        let made = self
            .machines
            .values_mut()
            .filter(|entry| entry.bearings.is_some());
        for entry in made.filter(|entry| entry.kubernetes.is_none()) {
            entry.kubernetes = version.cloned();
            entry.trusts = [keys.kubernetes.primary_id()].into();
        }
    }

    /// Notes where the API is. A control plane whose certificate lacks a new address must restart.
    pub fn move_api(&mut self, api: &Api) {
        let former = self.api.replace(api.clone());
        if former.is_none_or(|former| former.external == api.external) {
            return;
        }
        let machines = self.machines.values_mut();
        for entry in machines.filter(|entry| entry.set_up && entry.has_secrets()) {
            entry.restarting |= !entry.api_addresses.contains(&api.external.ip());
        }
    }

    /// Stops believing that any node has its certificates, or that its pods trust more than
    /// the authority named by `pods`.
    pub fn doubt(&mut self, credentials: bool, pods: Option<String>) {
        for entry in self.machines.values_mut() {
            if credentials && entry.prints.contains_key(&Aspect::Credential) {
                entry.doubt(&[Aspect::Credential].into());
            }
            if let Some(primary) = &pods {
                entry.trusts.retain(|id| id == primary);
            }
        }
    }

    /// Takes a machine that is gone off the record, and frees its slot.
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
