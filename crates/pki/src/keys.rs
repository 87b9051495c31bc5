use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Authority, Result, Secret, SigningKey, SshKey, random};

/// The lasting secrets of one cluster. Every other credential is issued from these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// For the API server, its clients and the kubelets.
    pub kubernetes: Authority,
    /// For the aggregation layer. It stands apart because its clients may speak for any user.
    pub aggregator: Authority,
    /// For etcd's members and clients.
    pub etcd: Authority,
    /// Signs service account tokens.
    pub service_account: SigningKey,
    /// Encrypts Secrets in etcd: 32 bytes, as base64.
    pub secrets_key: Secret,
    /// Logs in to the machines.
    pub ssh: SshKey,
}

impl Keys {
    /// Makes every key afresh.
    pub fn generate(now: Timestamp) -> Result<Self> {
        Ok(Self {
            kubernetes: Authority::new("kubernetes-ca", now)?,
            aggregator: Authority::new("apiserver-aggregator-ca", now)?,
            etcd: Authority::new("etcd-ca", now)?,
            service_account: SigningKey::new()?,
            secrets_key: Secret::new(BASE64_STANDARD.encode(random::bytes::<32>()?)),
            ssh: SshKey::generate()?,
        })
    }
}
