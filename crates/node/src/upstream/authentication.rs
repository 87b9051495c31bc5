//! Who an API server lets in besides those with certificates and service accounts' tokens.

use kedger_spec::Oidc;
use serde_json::{Value, json};

use super::Node;
use super::control_plane::{CONFINES_ANONYMOUS, HEALTH_PATHS};
use crate::File;

const CONFIG: &str = "/etc/kubernetes/authentication.json";

/// The arguments, and the file that they name. A server takes no OIDC flag beside that file.
pub(super) fn settings(node: &Node) -> (Vec<String>, Option<File>) {
    let oidc = node.spec.oidc.as_ref();
    if !node.at_least(CONFINES_ANONYMOUS) {
        return (oidc.map(flags).unwrap_or_default(), None);
    }
    let version = if node.at_least(34) { "v1" } else { "v1beta1" };
    let mut config = json!({
        "apiVersion": format!("apiserver.config.k8s.io/{version}"),
        "kind": "AuthenticationConfiguration",
        "anonymous": { "enabled": true, "conditions": HEALTH_PATHS.map(|path| json!({ "path": path })) },
    });
    if let Some(oidc) = oidc {
        config["jwt"] = json!([authenticator(oidc)]);
    }
    (
        vec![format!("--authentication-config={CONFIG}")],
        Some(File::json(CONFIG, &config)),
    )
}

pub(crate) fn flags(oidc: &Oidc) -> Vec<String> {
    let values = [
        ("issuer-url", Some(&oidc.issuer_url)),
        ("client-id", Some(&oidc.client_id)),
        ("username-claim", oidc.username_claim.as_ref()),
        ("username-prefix", oidc.username_prefix.as_ref()),
        ("groups-claim", oidc.groups_claim.as_ref()),
        ("groups-prefix", oidc.groups_prefix.as_ref()),
    ];
    let claims = oidc
        .required_claims
        .iter()
        .map(|claim| ("required-claim", Some(claim)));
    let values = values.into_iter().chain(claims);
    values
        .filter_map(|(flag, value)| Some(format!("--oidc-{flag}={}", value?)))
        .collect()
}

/// What the flags would mean.
fn authenticator(oidc: &Oidc) -> Value {
    let claim = oidc.username_claim.as_deref().unwrap_or("sub");
    let prefix = match oidc.username_prefix.as_deref() {
        Some("-") => String::new(),
        Some(prefix) => prefix.to_owned(),
        None if claim == "email" => String::new(),
        None => format!("{}#", oidc.issuer_url),
    };
    let mut mappings = json!({ "username": { "claim": claim, "prefix": prefix } });
    if let Some(claim) = &oidc.groups_claim {
        mappings["groups"] =
            json!({ "claim": claim, "prefix": oidc.groups_prefix.clone().unwrap_or_default() });
    }
    let rules = oidc
        .required_claims
        .iter()
        .filter_map(|pair| pair.split_once('='));
    let rules: Vec<_> = rules
        .map(|(claim, value)| json!({ "claim": claim, "requiredValue": value }))
        .collect();
    json!({
        "issuer": { "url": oidc.issuer_url, "audiences": [oidc.client_id] },
        "claimMappings": mappings,
        "claimValidationRules": rules,
    })
}
