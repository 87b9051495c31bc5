//! What a machine lacks of its desired configuration.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kedger_cloud::MachinePlan;
use kedger_node::{ConfigHashes, NodeComponent};
use kedger_spec::Role;
use semver::Version;

use crate::state::MachineRecord;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// An update renews from this many days ahead, so whoever updates monthly never sees a warning.
const RENEWAL_DAYS: i32 = 90;

/// A summary of the files and programs that a machine should have.
#[derive(Clone, Debug)]
pub struct DesiredConfig {
    pub hashes: ConfigHashes,
    pub kubernetes: Version,
    /// The IDs of the CAs that its pods should trust.
    pub trusts: BTreeSet<String>,
    /// When certificates that it got now would expire.
    pub certificates_expire: Option<Timestamp>,
    /// The component with which it gets new certificates.
    pub renewed_with: NodeComponent,
}

/// The in-place update that a machine needs.
#[derive(Clone, Debug)]
pub struct PendingUpdate {
    pub plan: MachinePlan,
    pub components: BTreeSet<NodeComponent>,
    /// The version that it runs and the one that it should, if they differ.
    pub versions: Option<(Version, Version)>,
    /// Whether its certificates expire soon.
    pub renewal: bool,
    /// Whether its pods must restart, since they read the CA bundle only once.
    pub pods: bool,
}

impl PendingUpdate {
    /// `None` if the machine has all that it should, as far as it has been given anything.
    pub fn of(
        plan: &MachinePlan,
        entry: &MachineRecord,
        desired: &DesiredConfig,
        now: Timestamp,
    ) -> Option<Self> {
        let differing = desired.hashes.iter().filter(|(component, hash)| {
            let had = entry.hashes.get(component);
            had.map_or(entry.is_set_up(), |had| had != *hash)
        });
        let mut components: BTreeSet<_> = differing.map(|(component, _)| *component).collect();
        let renewal = needs_renewal(entry.certificates_expire, desired.certificates_expire, now);
        if renewal {
            components.insert(desired.renewed_with);
            components.extend(
                desired
                    .renewed_with
                    .is_secret()
                    .then_some(NodeComponent::Api),
            );
        }
        let (is_node, wanted) = (plan.role != Role::Bastion, &desired.kubernetes);
        let has = entry.kubernetes.clone();
        let due = Self {
            plan: plan.clone(),
            components,
            versions: (has.filter(|has| is_node && has != wanted)).map(|has| (has, wanted.clone())),
            renewal,
            pods: is_node && !desired.trusts.is_subset(&entry.trusts),
        };
        (due.pods || !due.components.is_empty()).then_some(due)
    }

    /// Kubernetes supports no change of a kubelet's minor version under running pods.
    pub fn needs_drain(&self) -> bool {
        let mut versions = self.versions.iter();
        versions.any(|(has, wanted)| has.minor != wanted.minor)
    }

    pub fn is_upgrade(&self) -> bool {
        self.versions.is_some() || self.components.contains(&NodeComponent::Programs)
    }

    pub fn restarts_api(&self) -> bool {
        self.components
            .iter()
            .any(|component| component.is_secret())
    }

    /// Whether it restarts nothing.
    pub fn is_quiet(&self) -> bool {
        !self.pods && self.components.iter().all(|component| component.is_quiet())
    }

    pub fn describe(&self) -> String {
        let mut parts: Vec<_> = match &self.versions {
            Some((has, wanted)) => vec![format!("Kubernetes {has} to {wanted}")],
            None => self
                .components
                .iter()
                .map(NodeComponent::to_string)
                .collect(),
        };
        parts.extend(self.renewal.then(|| "renewed certificates".to_owned()));
        parts.extend(self.needs_drain().then(|| "after a drain".to_owned()));
        parts.extend((self.pods).then(|| "pods restarted to trust the new CA".to_owned()));
        format!("in place: {}", parts.join(", "))
    }
}

/// Whether certificates that expire at `has` should be replaced by ones that expire at `would_have`.
/// Near the expiry of their CA, new ones would last no longer.
fn needs_renewal(has: Option<Timestamp>, would_have: Option<Timestamp>, now: Timestamp) -> bool {
    has.zip(would_have).is_some_and(|(has, would_have)| {
        has.duration_since(now) < DAY * RENEWAL_DAYS && would_have.duration_since(has) > DAY
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_are_renewed_near_their_end_and_only_if_new_ones_would_last_longer() {
        let now = Timestamp::UNIX_EPOCH;
        let in_days = |days| Some(now + DAY * days);
        assert!(needs_renewal(in_days(-3), in_days(365), now));
        assert!(needs_renewal(in_days(89), in_days(365), now));
        assert!(!needs_renewal(in_days(91), in_days(365), now));
        assert!(!needs_renewal(in_days(30), in_days(30), now));
        assert!(!needs_renewal(None, in_days(365), now));
    }
}
