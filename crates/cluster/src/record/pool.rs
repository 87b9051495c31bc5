//! What is stored about an autoscaled pool: what makes its user data come out the same each time.

use std::collections::BTreeMap;

use kedger_pki::{Secret, SshKey};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolRecord {
    pub group: String,
    pub zone: String,
    /// All of its servers show it.
    pub host_key: SshKey,
    /// By their paths on a server.
    pub secrets: BTreeMap<String, KeptSecret>,
}

/// A file that would come out differently if it were made again, such as a certificate with its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptSecret {
    /// See [`kedger_node::File::origin`].
    pub origin: Secret,
    pub content: Secret,
}
