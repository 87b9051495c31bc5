//! Reaching a cluster: its machines over SSH, and its Kubernetes API.
//!
//! Every call is one attempt whose error says what kind of failure it was. Whether to try again,
//! which commands to run, and how a connection finds its way to a machine are the caller's matter.

pub mod kubernetes;
mod output;
pub mod ssh;

pub use k8s_openapi;
pub use kube;
pub use kubernetes::{Kube, KubeError};
pub use output::Output;
pub use ssh::{Lines, Session, SshError};
