//! How far a restore has got.

use jiff::{SignedDuration, Timestamp};
use kedger_spec::{Role, Spec};
use serde::{Deserialize, Serialize};

use super::{ClusterRecord, Transition};

/// How long a restore may stay `Due`. The cluster still takes writes meanwhile, so a much later update
/// must not perform the restore unexpectedly.
const LAPSE: SignedDuration = SignedDuration::from_hours(1);

/// A restore that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreRecord {
    pub backup: String,
    /// Keeps the restored members from talking to any from before.
    pub token: String,
    pub began: Timestamp,
    pub stage: RestoreStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RestoreStage {
    /// Nothing that serves has been touched, so it can still be cancelled.
    Due,
    /// Members may have been stopped. None has run on the backup's data.
    Holding,
    /// Every control plane has the data, and the cluster may take writes again.
    InPlace,
    /// The Nodes of machines that are gone have been deleted.
    Serving,
}

impl RestoreRecord {
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.stage == RestoreStage::Due && now.duration_since(self.began) > LAPSE
    }
}

impl ClusterRecord {
    /// Dropped control planes are deleted at once, as they may be unreachable and need not be removed from
    /// etcd first. After that, or during another restore, the restore cannot be cancelled.
    pub fn begin_restore(&mut self, spec: &Spec, mut restore: RestoreRecord) {
        let mut is_bound = self
            .restore
            .as_ref()
            .is_some_and(|one| one.stage > RestoreStage::Due);
        for entry in self.machines.values_mut() {
            let role = self.groups.get(&entry.group).map(|one| one.group.role);
            if role == Some(Role::ControlPlane) && spec.group(&entry.group).is_none() {
                (entry.address, is_bound) = (None, true);
                entry.advance(Transition::CancelDeletion);
            }
        }
        if is_bound {
            restore.stage = RestoreStage::Holding;
        }
        self.restore = Some(restore);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_restore_that_has_stopped_nothing_lapses() {
        let has_lapsed = |stage, minutes| {
            let (backup, token, began) = (String::new(), String::new(), Timestamp::UNIX_EPOCH);
            let restore = RestoreRecord {
                backup,
                token,
                began,
                stage,
            };
            restore.has_lapsed(began + SignedDuration::from_mins(minutes))
        };
        assert!(has_lapsed(RestoreStage::Due, 61) && !has_lapsed(RestoreStage::Due, 59));
        assert!(!has_lapsed(RestoreStage::Holding, 9999));
    }
}
