//! The three resources that make a cluster.
//!
//! Terraform saves nothing of a resource while it is being made. So the `identity` comes first, the
//! `checkpoint` waits until that is saved, and only then is the `cluster` made. All that it makes
//! carries the identity's ID, by which any later run finds it.

mod checkpoint;
mod cluster;
mod diagnostics;
mod identity;
mod session;

use crate::plugin::Resource;

pub const ALL: &[&dyn Resource] = &[
    &identity::Identity,
    &checkpoint::Checkpoint,
    &cluster::Cluster,
];

const ID: &str = "id";
const NAME: &str = "name";
/// The attribute that takes an identity's `state`.
const OF_IDENTITY: &str = "identity";
