//! Which add-ons a cluster gets, at which versions and with which values, and what of theirs
//! kedger may remove again.
//!
//! It does no I/O. A cloud's own add-ons are defined by that cloud, and `kedger-cluster` installs
//! them all.

mod built_in;
mod choice;
mod examples;
mod installed;
mod node_local_dns;
mod objects;
mod optional;
mod users;
pub mod values;

pub use built_in::only_undoes;
pub use choice::{PinnedVersions, Setting};
pub use examples::{examples, examples_of_fields, unmet};
pub use installed::{AddonResources, InstalledAddons};
pub use objects::{Reference, read_objects};
pub use users::{refuse_clashes, users_chart, users_manifest};
