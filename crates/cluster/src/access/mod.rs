//! Access to a cluster: SSH connections, a read-only view, and the redaction of its secrets in logs.

pub(crate) mod cloud_credential;
pub(crate) mod field_diff;
pub(crate) mod redactor;
pub(crate) mod ssh_pool;
pub(crate) mod view;
