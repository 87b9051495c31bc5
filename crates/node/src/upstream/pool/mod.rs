//! How the servers of an autoscaled pool join, from shared user data and without kedger's help.
//!
//! The pool's certificate can do one thing: ask for the client certificate of a node with one of
//! the pool's names. Nobody would approve a serving certificate, so each server makes its own,
//! under a CA that is good for nothing else.

mod confinement;

use jiff::SignedDuration;
use kedger_pki::{Delegation, Request, Usage};
use kedger_spec::{CONFINES_POOLS, Spec};
use serde_json::Value;

use super::credentials::kubeconfig;
use super::rbac::{binding, subject};
use crate::setup::Stage;
use crate::{Error, File, Node, NodeEndpoints};

pub(super) const IDENTITY: Stage = Stage("identity", include_str!("../scripts/identity.sh"));
pub(super) const KUBECONFIG: &str = "/etc/kubernetes/pool.kubeconfig";
/// The serving certificate that the stage above creates.
pub(super) const SERVING_CERTIFICATE: &str = "/var/lib/kubelet/pki/pool-server.crt";
pub(super) const SERVING_KEY: &str = "/var/lib/kubelet/pki/pool-server.key";

const CREDENTIAL: &str = "/var/lib/kubelet/pki/pool-client.pem";
const CA_FILE: &str = "/var/lib/kubelet/pki/pool-authority.pem";

/// The roles that let a user ask for a node's client certificate, and have it approved.
const ROLES: [(&str, &str); 2] = [
    ("asks", "system:node-bootstrapper"),
    (
        "joins",
        "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
    ),
];

fn user(pool: &str) -> String {
    format!("kedger:pool:{pool}")
}

/// The pool's two credentials, which last as long as the cluster's CA.
pub(super) fn files(
    node: &Node,
    node_endpoints: &NodeEndpoints,
    api: &str,
) -> Result<[File; 3], Error> {
    let (ca, range) = (&node.keys.kubernetes, node.spec.network_cidr);
    let not_before = node.now.checked_sub(SignedDuration::from_hours(24))?;
    let client = ca.issue(&Request {
        common_name: user(node.name),
        organizations: Vec::new(),
        usage: Usage::Client,
        names: Vec::new(),
        not_before,
        not_after: ca.primary().expires()?,
    })?;
    let balancer = match node_endpoints.api.ip() {
        std::net::IpAddr::V4(address) => address,
        std::net::IpAddr::V6(_) => range.network(),
    };
    let delegate = ca.delegate(&Delegation {
        common_name: format!("kubelets of {}", node.name),
        range: (range.network(), range.prefix_len()),
        except: balancer,
        not_before,
    })?;
    let issuer = ca.primary_id();
    Ok([
        kubeconfig(KUBECONFIG, api, CREDENTIAL),
        File::keypair(CREDENTIAL, &client).standing_for(&issuer),
        File::keypair(CA_FILE, &delegate).standing_for(format!("{issuer} {range} {balancer}")),
    ])
}

/// The objects that let the named pool join. Its restrictions come first, so they are never missing.
pub fn pool_rights(spec: &Spec, pool: &str) -> Vec<Value> {
    let user = user(pool);
    let mut objects = Vec::new();
    if spec.kubernetes_version.minor >= CONFINES_POOLS {
        objects.extend(confinement::policy(pool, &user));
    }
    let holder = subject("User", &user);
    objects.extend(ROLES.map(|(what, role)| binding(&format!("{user}:{what}"), role, &holder)));
    objects
}
