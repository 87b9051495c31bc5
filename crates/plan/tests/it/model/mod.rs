//! A cluster in memory, and `kedger-cluster`'s loop and executors as they act on it.
//!
//! The planner, the blueprint, the state's transitions and etcd's membership decisions are the real
//! ones. When an executor in `kedger-cluster` changes what it does or stores, change it here too.

mod convergence;
mod etcd;
mod execute;
mod invariants;
mod manifest;
mod observe;
mod operation;
mod reconcile;
mod transcript;
mod world;

pub use convergence::require_converged;
pub use manifest::{BAD, Manifest};
pub use operation::{Cluster, Command, Run, Stop, Tamper};
pub use world::{Loss, Unit, World};
