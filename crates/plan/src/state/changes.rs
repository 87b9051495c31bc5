//! What the planner's actions do to the record.

use kedger_node::NodeComponent;
use kedger_spec::Spec;

use super::{ClusterRecord, MachineRecord};
use crate::{Afterwards, Deletion, StateChange, blueprint};

impl ClusterRecord {
    /// `primary_ca` is the ID of the CA that signs. For [`StateChange::BeginUpgrade`], the caller
    /// also adopts the new versions.
    pub fn apply(&mut self, change: &StateChange, spec: &Spec, primary_ca: &str) {
        match change {
            StateChange::BeginUpgrade => self.upgrading = true,
            StateChange::Invalidate { credentials, pods } => {
                for entry in self.machines.values_mut() {
                    if *credentials && entry.hashes.contains_key(&NodeComponent::Credential) {
                        entry.invalidate(&[NodeComponent::Credential].into());
                    }
                    entry.trusts.retain(|id| !pods || id == primary_ca);
                }
            }
            StateChange::Surge { group, machines } => {
                for name in machines {
                    self.machine(name, |entry| entry.is_surplus = true);
                }
                if let Some(group) = spec.group(group) {
                    blueprint::register_more(group, self, machines.len());
                }
            }
            StateChange::CedePodRanges => self.has_ceded_ranges = true,
            StateChange::ForgetPools(pools) => self.pools.retain(|name, _| !pools.contains(name)),
            StateChange::EndForcedRoll(groups) => {
                self.forced.retain(|name, _| !groups.contains(name));
            }
        }
    }

    /// Call it once the machine is gone, and its Node too if the deletion says so.
    pub fn finish_deletion(&mut self, deletion: &Deletion) {
        match deletion.afterwards {
            Afterwards::KeepEntry => self.machine(&deletion.machine, |entry| {
                *entry = MachineRecord {
                    address: entry.address.filter(|_| !entry.is_surplus),
                    ..entry.reset()
                };
            }),
            Afterwards::ForgetEntry | Afterwards::DeleteNode => self.forget(&deletion.machine),
        }
    }
}
