//! The stages of a machine's life, and the only ways from one to another.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub enum Lifecycle {
    /// It has a name and a slot. Its server may exist, but has not been seen to finish its set-up.
    #[default]
    Provisioning,
    Running,
    /// Its units may have been stopped, and have not yet been seen to run again.
    Restarting,
    /// It has been drained, and may have been stopped or deleted.
    Deleting {
        was_set_up: bool,
    },
}

/// A beginning is stored before the machine is touched, and an end once it has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    FinishSetUp,
    BeginRestart,
    FinishRestart,
    BeginDeletion,
    /// A restore leaves the deletion to the reconciliation, since its etcd members need not be removed first.
    CancelDeletion,
}

impl Lifecycle {
    /// `None` if that transition is not legal here. A machine that is deleted or lost gets a new
    /// entry, and begins again with [`Lifecycle::Provisioning`].
    pub fn after(self, transition: Transition) -> Option<Self> {
        use Lifecycle::*;
        use Transition::*;
        Some(match (self, transition) {
            (Provisioning | Running, FinishSetUp) => Running,
            (Running | Restarting, BeginRestart) => Restarting,
            (Running | Restarting, FinishRestart) => Running,
            (_, BeginDeletion) => Deleting {
                was_set_up: self.is_set_up(),
            },
            (Deleting { was_set_up: true }, CancelDeletion) => Running,
            (Deleting { was_set_up: false }, CancelDeletion) => Provisioning,
            _ => return None,
        })
    }

    /// Whether it has finished its set-up, and so has mounted its volumes and can be restarted.
    pub fn is_set_up(self) -> bool {
        !matches!(
            self,
            Self::Provisioning | Self::Deleting { was_set_up: false }
        )
    }

    pub fn is_deleting(self) -> bool {
        matches!(self, Self::Deleting { .. })
    }
}

/// The keys of state format 1.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    set_up: bool,
    #[serde(default)]
    restarting: bool,
    #[serde(default)]
    removing: bool,
}

impl From<Stored> for Lifecycle {
    fn from(stored: Stored) -> Self {
        match (stored.removing, stored.set_up, stored.restarting) {
            (true, was_set_up, _) => Self::Deleting { was_set_up },
            (false, false, _) => Self::Provisioning,
            (false, true, true) => Self::Restarting,
            (false, true, false) => Self::Running,
        }
    }
}

impl From<Lifecycle> for Stored {
    fn from(lifecycle: Lifecycle) -> Self {
        Self {
            set_up: lifecycle.is_set_up(),
            restarting: lifecycle == Lifecycle::Restarting,
            removing: lifecycle.is_deleting(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_stage_is_stored_with_the_keys_of_the_first_release() {
        for (lifecycle, set_up, restarting, removing) in [
            (Lifecycle::Provisioning, false, false, false),
            (Lifecycle::Running, true, false, false),
            (Lifecycle::Restarting, true, true, false),
            (Lifecycle::Deleting { was_set_up: true }, true, false, true),
            (
                Lifecycle::Deleting { was_set_up: false },
                false,
                false,
                true,
            ),
        ] {
            let stored = json!({"setUp": set_up, "restarting": restarting, "removing": removing});
            assert_eq!(json!(lifecycle), stored);
            assert_eq!(Lifecycle::deserialize(stored).unwrap(), lifecycle);
        }
    }

    #[test]
    fn only_a_cancellation_ends_a_deletion() {
        use Transition::*;
        let deleting = Lifecycle::Restarting.after(BeginDeletion).unwrap();
        for transition in [FinishSetUp, BeginRestart, FinishRestart] {
            assert_eq!(deleting.after(transition), None);
        }
        assert_eq!(deleting.after(CancelDeletion), Some(Lifecycle::Running));
    }
}
