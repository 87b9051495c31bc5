//! Which changes of etcd's version a cluster's data survives.

use semver::Version;

use crate::{Product, upstream_version};

/// etcd 3.6 takes the list of members from another store than 3.5 does. This is the first version
/// that copies the list there; without it, members that were removed reappear and break quorum.
pub const ETCD_BEFORE_3_6: Version = Version::new(3, 5, 26);

/// Why etcd cannot go straight from one version to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdHazard {
    /// An earlier minor cannot read the data of a later one.
    Downgrade,
    /// Members of one cluster may be one minor apart at most.
    SkippedMinor,
    /// See [`ETCD_BEFORE_3_6`].
    RemovedMembersReturn,
}

impl EtcdHazard {
    /// The hazard, if any, of going from `from` to `to`.
    pub fn between(from: &Version, to: &Version) -> Option<Self> {
        match to.minor.checked_sub(from.minor) {
            None => Some(Self::Downgrade),
            Some(0) => None,
            Some(1) => (*from < ETCD_BEFORE_3_6).then_some(Self::RemovedMembersReturn),
            Some(_) => Some(Self::SkippedMinor),
        }
    }
}

/// The release of k3s or rke2 that a cluster must run on its way from `from` to `to`, if `from`
/// has an etcd before [`ETCD_BEFORE_3_6`] and `to` has etcd 3.6. It is the last with etcd 3.5.
pub fn intermediate_release(from: &Version, to: &Version) -> Option<Version> {
    let suffix = Product::of(from)?.suffix();
    let revision: u16 = from.build.strip_prefix(suffix)?.parse().ok()?;
    let has_fix = match from.minor {
        ..=31 => false,
        32 => from.patch >= 12,
        33 => (from.patch, revision) >= (7, 3),
        34.. => true,
    };
    let has_3_6 = upstream_version(to) >= Version::new(1, 33, 11);
    let last = format!("1.33.10+{suffix}1").parse().ok()?;
    (has_3_6 && !has_fix).then_some(last)
}
