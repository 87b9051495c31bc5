//! The ways into a cluster: SSH connections, a read-only view, and what keeps its secrets out of logs.

pub(crate) mod cloud_credential;
pub(crate) mod redactor;
pub(crate) mod ssh_pool;
pub(crate) mod view;
