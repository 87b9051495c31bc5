//! The step graph, its plan and its executor. It knows no cloud and no Kubernetes.
//!
//! A step names its inputs through the typed [`Handle`]s of steps declared before it, so a cycle
//! cannot be written down. Removals name their dependencies in the same way, and run in reverse.

mod event;
mod executor;
mod failure;
mod graph;
mod handle;
mod outline;
mod plan;
mod work;

pub use event::{Event, Observer, Progress, StepTiming};
pub use executor::{AfterFailure, Run, StopReason, Stopped, Unfinished};
pub use failure::{Failure, FailureKind};
pub use graph::{Found, Graph, Removal};
pub use handle::{Done, Handle, Inputs, StepId};
pub use outline::Outline;
pub use plan::{Action, Change, Name, Plan};
pub use tokio_util::sync::CancellationToken;
pub use work::Work;
