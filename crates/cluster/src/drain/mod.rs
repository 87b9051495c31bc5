//! Getting pods off a node, and waiting for pods, through the Kubernetes API alone.

mod cordon;
mod evict;
mod obstacle;
mod pods;

pub(crate) use self::cordon::{cordon, is_cordoned_by_kedger, uncordon};
pub(crate) use self::evict::{Eviction, evict};
pub(crate) use self::pods::{
    await_published, await_ready, await_room, count_homeless, pods_with_authority, ready_pods,
};
