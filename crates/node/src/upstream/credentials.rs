//! The components' certificates. Each names one component and is valid for one purpose.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kedger_pki::{CertificateAuthority, Keypair, Keys, Request, Usage};
use serde_json::json;

use super::Node;
use crate::{Error, File};

/// The script that manages the kubelet's client certificate. Its commands are described at its top.
pub const CREDENTIAL_PROGRAM: &str = "/usr/local/lib/kedger/credential";

pub(super) const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";

/// How far a machine's clock may lag behind the operator's.
const SKEW: SignedDuration = SignedDuration::from_hours(1);

pub(super) fn path(name: &str) -> String {
    format!("/etc/kubernetes/pki/{name}")
}

/// An administrator's client certificate, valid for `lifetime`.
pub fn administrator(
    keys: &Keys,
    user: &str,
    lifetime: Duration,
    now: Timestamp,
) -> Result<Keypair, Error> {
    Ok(keys.kubernetes.issue(&Request {
        common_name: user.to_owned(),
        organizations: vec!["system:masters".to_owned()],
        usage: Usage::Client,
        names: Vec::new(),
        not_before: now.checked_sub(SKEW)?,
        not_after: now.checked_add(lifetime)?,
    })?)
}

/// The kubelet's first certificate, which expires at the end of the join window.
pub fn join_credential(node: &Node) -> Result<File, Error> {
    let pair = node.keys.kubernetes.issue(&Request {
        common_name: format!("system:node:{}", node.name),
        organizations: vec!["system:nodes".to_owned()],
        usage: Usage::Client,
        names: Vec::new(),
        // The kubelet renews a certificate after nine tenths of its lifetime, so it replaces this
        // backdated one as soon as it starts.
        not_before: node.now.checked_sub(SignedDuration::from_hours(24))?,
        not_after: node.now.checked_add(node.spec.join_window)?,
    })?;
    let file = File::keypair("/var/lib/kubelet/pki/kubelet-client-join.pem", &pair);
    Ok(file.standing_for(&node.keys.kubernetes.primary().certificate))
}

/// A certificate and its key, as the file `name` in the PKI folder. It lasts as long as its CA: a
/// shorter life would protect little on a machine that holds a CA's key and etcd's data.
pub(super) fn certificate(
    node: &Node,
    name: &str,
    ca: &CertificateAuthority,
    common_name: &str,
    usage: Usage,
    names: &[String],
) -> Result<File, Error> {
    let pair = ca.issue(&Request {
        common_name: common_name.to_owned(),
        organizations: Vec::new(),
        usage,
        names: names.to_vec(),
        not_before: node.now.checked_sub(SKEW)?,
        not_after: ca.primary().expires()?,
    })?;
    let issuer = &ca.primary().certificate;
    let essence = format!("until {issuer} {common_name} {}", names.join(" "));
    Ok(File::keypair(path(name), &pair).standing_for(essence))
}

/// A kubeconfig that only points at its credential, so that the credential can be renewed.
pub(super) fn kubeconfig(path: &str, server: &str, credential: &str) -> File {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "this", "cluster": { "server": server, "certificate-authority": CA_FILE } }],
        "users": [{ "name": "this", "user": { "client-certificate": credential, "client-key": credential } }],
        "contexts": [{ "name": "this", "context": { "cluster": "this", "user": "this" } }],
        "current-context": "this",
    });
    File::json(path, &config).for_root()
}
