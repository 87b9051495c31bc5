//! SSH keys.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::{Value, json};

use super::labels::Labels;
use super::listing::Listing;
use super::project::Project;
use super::refusal::{Refusal, Result};
use super::table::Id;

pub(super) const LISTING: Listing = Listing {
    filters: &[("name", &[]), ("fingerprint", &[]), ("label_selector", &[])],
    sorts: &["id", "name"],
};

pub(super) struct SshKey {
    pub public_key: String,
    /// With its white space. Terraform sends a file's last line break, and fails if it is not shown.
    as_given: String,
    fingerprint: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    public_key: String,
    #[serde(default)]
    labels: Labels,
}

impl Project {
    pub fn create_ssh_key(&mut self, order: Create) -> Result<Value> {
        let public_key = order.public_key.trim().to_owned();
        let fingerprint = fingerprint(&public_key)
            .ok_or_else(|| Refusal::invalid("public_key", "is no OpenSSH public key"))?;
        self.ssh_keys.admit(&order.name, &order.labels)?;
        if self.ssh_keys.iter().any(|it| it.fingerprint == fingerprint) {
            return Err(Refusal::not_unique("public_key"));
        }
        let id = self.new_id();
        let key = SshKey {
            public_key,
            as_given: order.public_key,
            fingerprint,
        };
        self.ssh_keys.insert(id, order.name, order.labels, key);
        Ok(json!({"ssh_key": self.show_ssh_key(id)?}))
    }

    pub fn show_ssh_key(&self, id: Id) -> Result<Value> {
        let key = self.ssh_keys.get(id)?;
        Ok(key.show(json!({"public_key": key.as_given, "fingerprint": key.fingerprint})))
    }
}

fn fingerprint(public_key: &str) -> Option<String> {
    let mut words = public_key.split_whitespace();
    let algorithm = words.next()?;
    let blob = BASE64_STANDARD.decode(words.next()?).ok()?;
    // A key begins with its algorithm's name, after four bytes of length.
    let material = blob.get(4..)?.strip_prefix(algorithm.as_bytes())?;
    if material.is_empty() || public_key.contains('\n') {
        return None;
    }
    let digest = Md5::digest(&blob);
    let pairs: Vec<_> = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(pairs.join(":"))
}
