//! Decides what happens to a cluster's machines next. Nothing here does I/O.
//!
//! An operation is a loop: the caller observes the cluster, a [`Planner`] turns those [`Facts`] into
//! the next [`Action`]s, and the caller executes them. What must survive an interruption is in the
//! [`state::ClusterRecord`], so a new planner continues where an old one was interrupted.

mod action;
pub mod blueprint;
mod data_volumes;
mod downtime;
pub mod etcd;
mod facts;
mod in_place;
mod observed;
mod pending;
mod planner;
mod selection;
pub mod state;
pub mod surplus;

pub use action::{Action, Afterwards, Deletion, Depth, DrainFor, StateChange};
pub use downtime::api_downtime;
pub use facts::Facts;
pub use in_place::{DesiredConfig, PendingUpdate};
pub use observed::{
    Fault, NEEDS_UPDATE, NodeState, Observed, ObservedMachine, PoolMember, PoolStatus, Power,
};
pub use pending::{Outdated, Pending, outdated};
pub use planner::{Goal, Intervals, Planner, Rollout, Scope};
pub use selection::{Boot, GroupStatus, Selected, Selection, Strategy};
