//! How many of a group's machines go at once.

use kedger_spec::{Group, Limits, Role};

use super::Rollout;
use crate::Strategy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Batch {
    /// How many go only once their successors work.
    pub surge: usize,
    /// How many go before their successors are made.
    pub unavailable: usize,
}

impl Batch {
    pub fn next(group: &Group, roll: &Rollout, left: usize, is_first: bool) -> Self {
        let mut limits = group.rolling_update.limits(group.min_size);
        if group.role != Role::Node {
            (limits.surge, limits.unavailable) = (0, 1);
        } else if roll.strategy == Strategy::Reboot || !group.volumes.is_empty() {
            (limits.surge, limits.unavailable) = (0, limits.unavailable.max(1));
        } else if roll.surge {
            limits.surge = limits.surge.max(1);
        }
        Self::within(limits, if is_first { 1 } else { left })
    }

    fn within(limits: Limits, left: usize) -> Self {
        let surge = left.min(limits.surge as usize);
        Self {
            surge,
            unavailable: (left - surge).min(limits.unavailable as usize),
        }
    }

    pub fn size(self) -> usize {
        self.surge + self.unavailable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_keeps_to_both_limits_and_prefers_surging() {
        let batch = |surge, unavailable, left| {
            let batch = Batch::within(Limits { surge, unavailable }, left);
            (batch.surge, batch.unavailable)
        };
        assert_eq!(batch(0, 1, 9), (0, 1));
        assert_eq!(batch(2, 0, 9), (2, 0));
        assert_eq!(batch(2, 3, 9), (2, 3));
        assert_eq!(batch(2, 3, 3), (2, 1));
        assert_eq!(batch(2, 3, 1), (1, 0));
    }
}
