//! The CAs, tokens and passwords that k3s and rke2 would otherwise generate.

use kedger_pki::Secret;
use kedger_spec::Role;
use ring::digest::{SHA256, digest};

use super::Layout;
use crate::{File, Node};

pub(super) const TOKEN: &str = "token";
pub(super) const AGENT_TOKEN: &str = "agent-token";

/// A node's join credentials. The server token decrypts the CA keys; the agent token does not.
pub(super) fn files(node: &Node) -> Vec<File> {
    let (layout, keys) = (Layout::of(node), node.keys);
    let agents = (keys.agent_token.clone()).unwrap_or_else(|| keys.password("agent"));
    // The secure token format makes a node verify the server that it joins.
    let hash = digest(&SHA256, keys.kubernetes.primary().certificate.as_bytes());
    let token = |user: &str, password: &Secret| {
        let token = format!("K10{}::{user}:{}", hex::encode(hash), password.expose());
        File::secret(layout.etc(TOKEN), Secret::new(token))
    };
    // A machine that reuses a node name can join only with that node's password. Each server of a
    // pool generates its own.
    let own = keys.password(&format!("node {}", node.name));
    let own = File::secret("/etc/rancher/node/password", own);
    let mut files = Vec::from_iter(node.pool.is_none().then_some(own));
    match node.group.role {
        Role::ControlPlane => files.extend([
            token("server", &keys.password("server")),
            File::secret(layout.etc(AGENT_TOKEN), agents),
        ]),
        _ => files.push(token("node", &agents)),
    }
    files
}

/// The CAs go only to the first server, and only once. The other servers get them from it.
pub(super) fn cas(node: &Node) -> Vec<File> {
    let (layout, keys) = (Layout::of(node), node.keys);
    let path = |name: String| layout.data(&format!("server/tls/{name}"));
    let cas = [
        ("server-ca", &keys.kubernetes),
        ("client-ca", &keys.kubernetes),
        ("request-header-ca", &keys.aggregator),
        ("etcd/server-ca", &keys.etcd),
        ("etcd/peer-ca", &keys.etcd),
    ];
    let pairs = cas.into_iter().flat_map(|(name, ca)| {
        let pair = ca.primary();
        [
            File::plain(path(format!("{name}.crt")), &pair.certificate),
            File::secret(path(format!("{name}.key")), pair.key.clone()),
        ]
    });
    // An API server cannot read a public key from an elliptic-curve private key in PKCS #8.
    let signer = &keys.service_account;
    let signer = format!("{}{}", signer.private_pem().expose(), signer.public_pems());
    let signer = File::secret(path("service.key".to_owned()), Secret::new(signer));
    pairs.chain([signer]).collect()
}
