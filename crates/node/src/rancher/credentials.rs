//! The authorities, tokens and passwords that the programs would otherwise make up.

use kedger_pki::Secret;
use kedger_spec::Role;
use ring::digest::{SHA256, digest};

use super::Layout;
use crate::{File, Node};

pub(super) const TOKEN: &str = "token";
pub(super) const AGENT_TOKEN: &str = "agent-token";

/// What a node joins with. A server's token opens the authorities' keys; an agent's does not.
pub(super) fn files(node: &Node) -> Vec<File> {
    let (layout, keys) = (Layout::of(node), node.keys);
    let agents = (keys.agent_token.clone()).unwrap_or_else(|| keys.password("agent"));
    // The secure form has a node check the server that it joins.
    let hash = digest(&SHA256, keys.kubernetes.primary().certificate.as_bytes());
    let token = |user: &str, password: &Secret| {
        let token = format!("K10{}::{user}:{}", hex::encode(hash), password.expose());
        File::secret(layout.etc(TOKEN), Secret::new(token))
    };
    // A machine that takes another's name is let in only with that one's password. Each server of
    // a pool makes up its own.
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

/// For the founder alone, and only once. The others get them from it.
pub(super) fn authorities(node: &Node) -> Vec<File> {
    let (layout, keys) = (Layout::of(node), node.keys);
    let path = |name: String| layout.data(&format!("server/tls/{name}"));
    let authorities = [
        ("server-ca", &keys.kubernetes),
        ("client-ca", &keys.kubernetes),
        ("request-header-ca", &keys.aggregator),
        ("etcd/server-ca", &keys.etcd),
        ("etcd/peer-ca", &keys.etcd),
    ];
    let pairs = authorities.into_iter().flat_map(|(name, authority)| {
        let pair = authority.primary();
        [
            File::plain(path(format!("{name}.crt")), &pair.certificate),
            File::secret(path(format!("{name}.key")), pair.key.clone()),
        ]
    });
    // An API server finds no public key in a PKCS #8 one for an elliptic curve.
    let signer = &keys.service_account;
    let signer = format!("{}{}", signer.private_pem().expose(), signer.public_pems());
    let signer = File::secret(path("service.key".to_owned()), Secret::new(signer));
    pairs.chain([signer]).collect()
}
