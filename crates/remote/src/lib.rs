//! Reaching a cluster: its machines over SSH, and its Kubernetes API.
//!
//! Every call is one attempt, whose error says what kind of failure it was. The caller decides
//! whether to retry, which commands to run, and whether to go through a bastion.

pub mod helm;
pub mod kubernetes;
mod output;
mod proxy;
pub mod ssh;

pub use k8s_openapi;
pub use kube;
pub use kubernetes::{Kube, KubeError};
pub use output::Output;
pub use proxy::{Proxy, Stream, dial};
pub use ssh::{Lines, Session, SshError};
