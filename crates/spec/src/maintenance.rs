//! Maintenance settings: rolling updates, operating system updates, and backups.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a group's machines are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: Amount,
    /// Defaults to one machine, or to none if the group may surge.
    pub max_unavailable: Option<Amount>,
    /// If not, stale machines are only tainted.
    pub drain_and_terminate: bool,
}

/// A number or a percentage of a group's machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

/// The resolved `maxSurge` and `maxUnavailable` of a group. They are never both zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub surge: u32,
    pub unavailable: u32,
}

impl Default for RollingUpdate {
    fn default() -> Self {
        Self {
            max_surge: Amount::Count(0),
            max_unavailable: None,
            drain_and_terminate: true,
        }
    }
}

impl RollingUpdate {
    /// Whether the operator allows deleting a machine before its replacement exists, if the cloud
    /// has no capacity for both.
    pub fn allows_delete_first(&self, size: u32) -> bool {
        self.max_unavailable.is_some() && self.limits(size).unavailable > 0
    }

    /// As in kOps, a percentage is rounded up for surge, and down for unavailable, but not to zero.
    pub fn limits(&self, size: u32) -> Limits {
        let surge = match self.max_surge {
            Amount::Count(count) => count,
            Amount::Percent(share) => (size * share).div_ceil(100),
        };
        let unavailable = match self.max_unavailable {
            None => 0,
            Some(Amount::Count(count)) => count,
            Some(Amount::Percent(share)) => (size * share / 100).max(share.min(1)),
        };
        Limits {
            surge,
            unavailable: unavailable.max((surge == 0).into()),
        }
    }
}

/// Who installs the operating system's security updates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UpdatePolicy {
    /// The machine itself, daily, without rebooting.
    #[default]
    Automatic,
    /// Somebody else.
    External,
}

/// Where etcd's snapshots go, how often, and for how long.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backups {
    /// If unset, backups are stored next to the state.
    pub store: Option<String>,
    pub interval: Duration,
    pub retention_days: u32,
}

/// An identity provider whose tokens the API accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    pub issuer_url: String,
    pub client_id: String,
    pub username_claim: Option<String>,
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: Option<String>,
    /// The file asset with the CA of the provider's certificate.
    #[serde(rename = "authorityFile")]
    pub ca_file: Option<String>,
    /// Each as `claim=value`.
    pub required_claims: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::Amount::{Count, Percent};
    use super::*;

    #[test]
    fn limits_are_rounded_as_in_kops_and_always_let_a_roll_move() {
        let of_ten = |max_surge, max_unavailable| {
            let roll = RollingUpdate {
                max_surge,
                max_unavailable,
                drain_and_terminate: true,
            };
            let limits = roll.limits(10);
            (limits.surge, limits.unavailable)
        };
        assert_eq!(of_ten(Count(0), None), (0, 1));
        assert_eq!(of_ten(Count(2), None), (2, 0));
        assert_eq!(of_ten(Percent(25), Some(Percent(25))), (3, 2));
        assert_eq!(of_ten(Count(1), Some(Percent(5))), (1, 1));
        assert_eq!(of_ten(Count(1), Some(Percent(0))), (1, 0));
        assert_eq!(of_ten(Percent(0), Some(Count(0))), (0, 1));
    }
}
