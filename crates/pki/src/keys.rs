use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::{
    CertificateAuthority, Error, KeyStatus, Keypair, Result, Rotating, Secret, SecretsKey,
    SigningKey, SshKeys, StoredSecret,
};

/// The long-lived secrets of one cluster. Every other credential is issued from these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// For the API server, its clients and the kubelets.
    pub kubernetes: CertificateAuthority,
    /// For the aggregation layer. It is a separate CA because its clients may impersonate any user.
    pub aggregator: CertificateAuthority,
    /// For etcd's members and clients.
    pub etcd: CertificateAuthority,
    /// Signs service account tokens.
    pub service_account: SigningKey,
    /// Encrypts Secrets in etcd.
    pub secrets_key: SecretsKey,
    /// Logs in to the machines.
    pub ssh: SshKeys,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stored: BTreeMap<StoredSecret, Secret>,
    /// What k3s' and rke2's agents join with, once that has been rotated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_token: Option<Secret>,
}

/// One of a cluster's keysets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Kubernetes,
    Aggregator,
    Etcd,
    ServiceAccount,
    Secrets,
    Ssh,
}

/// For each keyset, the IDs of the keys that a cluster uses.
pub type KeysInUse = BTreeMap<Purpose, InUse>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InUse {
    /// `None` while things may have been signed or encrypted with any of them.
    pub primary: Option<String>,
    pub trusted: BTreeSet<String>,
}

impl Purpose {
    pub const ALL: [Self; 6] = [
        Self::Kubernetes,
        Self::Aggregator,
        Self::Etcd,
        Self::ServiceAccount,
        Self::Secrets,
        Self::Ssh,
    ];

    /// The keyset's name, which is the same as in kOps if kOps has that keyset.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes-ca",
            Self::Aggregator => "apiserver-aggregator-ca",
            Self::Etcd => "etcd-ca",
            Self::ServiceAccount => "service-account",
            Self::Secrets => "secrets-encryption",
            Self::Ssh => "ssh",
        }
    }

    /// kOps' several etcd CAs all map to the one here.
    pub fn named(name: &str) -> Option<Self> {
        let is_etcds = ["etcd-clients-ca", "etcd-manager-ca", "etcd-peers-ca"]
            .iter()
            .any(|start| name.starts_with(start));
        let mut all = Self::ALL.into_iter();
        all.find(|one| one.name() == name)
            .or(is_etcds.then_some(Self::Etcd))
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Keys {
    /// Generates all keys.
    pub fn generate(now: Timestamp) -> Result<Self> {
        let ca = |purpose: Purpose| CertificateAuthority::new(purpose.name(), now);
        Ok(Self {
            kubernetes: ca(Purpose::Kubernetes)?,
            aggregator: ca(Purpose::Aggregator)?,
            etcd: ca(Purpose::Etcd)?,
            service_account: SigningKey::new()?,
            secrets_key: SecretsKey::new()?,
            ssh: SshKeys::new()?,
            stored: BTreeMap::new(),
            agent_token: None,
        })
    }

    pub fn keyset(&self, purpose: Purpose) -> &dyn Rotating {
        match purpose {
            Purpose::Kubernetes => &self.kubernetes.0,
            Purpose::Aggregator => &self.aggregator.0,
            Purpose::Etcd => &self.etcd.0,
            Purpose::ServiceAccount => &self.service_account.0,
            Purpose::Secrets => &self.secrets_key.0,
            Purpose::Ssh => &self.ssh.0,
        }
    }

    pub fn keyset_mut(&mut self, purpose: Purpose) -> &mut dyn Rotating {
        match purpose {
            Purpose::Kubernetes => &mut self.kubernetes.0,
            Purpose::Aggregator => &mut self.aggregator.0,
            Purpose::Etcd => &mut self.etcd.0,
            Purpose::ServiceAccount => &mut self.service_account.0,
            Purpose::Secrets => &mut self.secrets_key.0,
            Purpose::Ssh => &mut self.ssh.0,
        }
    }

    /// Adds a candidate to a keyset, and returns its ID. For a CA, `own` may supply the operator's keypair.
    pub fn add(
        &mut self,
        purpose: Purpose,
        own: Option<Keypair>,
        now: Timestamp,
    ) -> Result<String> {
        let ca = match purpose {
            Purpose::Kubernetes => &mut self.kubernetes,
            Purpose::Aggregator => &mut self.aggregator,
            Purpose::Etcd => &mut self.etcd,
            _ if own.is_some() => {
                return Err(Error::Unfit("only a CA can be given a certificate"));
            }
            Purpose::ServiceAccount => {
                return Ok(self.service_account.0.add(SigningKey::new()?.0.primary));
            }
            Purpose::Secrets => return self.secrets_key.add(),
            Purpose::Ssh => return Ok(self.ssh.0.add(SshKeys::new()?.0.primary)),
        };
        let new = match own {
            Some(pair) => CertificateAuthority::of(pair, now)?,
            None => CertificateAuthority::new(purpose.name(), now)?,
        };
        Ok(ca.0.add(new.0.primary))
    }

    /// The keys that a cluster uses once every machine has been updated to these.
    pub fn in_use(&self) -> KeysInUse {
        let of = |purpose| {
            let mut entries = self.keyset(purpose).entries();
            entries.retain(|entry| entry.status != KeyStatus::Distrusted);
            InUse {
                primary: entries.first().map(|entry| entry.id.clone()),
                trusted: entries.into_iter().map(|entry| entry.id).collect(),
            }
        };
        Purpose::ALL.map(|purpose| (purpose, of(purpose))).into()
    }

    /// A password for one purpose, in hexadecimal. It is derived from the Secrets encryption key,
    /// which the distributions that need passwords neither receive nor rotate.
    pub fn password(&self, purpose: &str) -> Secret {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secrets_key.expose().as_bytes());
        Secret::new(hex::encode(hmac::sign(&key, purpose.as_bytes())))
    }

    pub fn cas(&self) -> [(&'static str, &CertificateAuthority); 3] {
        [
            (Purpose::Kubernetes.name(), &self.kubernetes),
            (Purpose::Aggregator.name(), &self.aggregator),
            (Purpose::Etcd.name(), &self.etcd),
        ]
    }
}
