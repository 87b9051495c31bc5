//! Getting pods off a node, and waiting for pods, through the Kubernetes API alone.

mod blocker;
mod cordon;
mod evict;
mod pods;

pub use self::cordon::{cordon, is_cordoned_by_kedger, uncordon};
pub use self::evict::{Eviction, evict};
pub use self::pods::{
    await_published, await_ready, await_room, count_unscheduled, pods_with_ca_bundle, ready_pods,
};
