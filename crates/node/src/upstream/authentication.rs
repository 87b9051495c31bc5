//! API server authentication other than client certificates and service account tokens.

use kedger_spec::{Customization, Oidc, parse_yaml};
use serde_json::{Value, json};

use super::Node;
use super::control_plane::{CONFINES_ANONYMOUS, HEALTH_PATHS};
use crate::File;

const CONFIG: &str = "/etc/kubernetes/authentication.json";

const CONFIG_FLAG: &str = "authentication-config";

/// Adds the arguments, and returns the file that they name. A server takes no OIDC flag beside that
/// file, nor a second file, so the operator's own is merged into it.
pub(super) fn arrange(node: &Node, arguments: &mut Vec<String>) -> Option<File> {
    let (oidc, customization) = (node.spec.oidc.as_ref(), &node.group.customization);
    if !node.at_least(CONFINES_ANONYMOUS) {
        arguments.extend(oidc.into_iter().flat_map(flags));
        return None;
    }
    let version = if node.at_least(34) { "v1" } else { "v1beta1" };
    let mut config = json!({
        "apiVersion": format!("apiserver.config.k8s.io/{version}"),
        "kind": "AuthenticationConfiguration",
        "anonymous": { "enabled": true, "conditions": HEALTH_PATHS.map(|path| json!({ "path": path })) },
    });
    let own = node.spec.components.api_server.get(CONFIG_FLAG);
    let own = own.and_then(|path| parse_yaml(path, customization.text_of(path)?).ok()?.pop());
    let own = own.and_then(|own| own["jwt"].as_array().cloned());
    let mut authenticators = own.unwrap_or_default();
    authenticators.extend(oidc.map(|oidc| authenticator(oidc, customization)));
    if !authenticators.is_empty() {
        config["jwt"] = authenticators.into();
    }
    arguments.retain(|argument| !argument.starts_with(&format!("--{CONFIG_FLAG}=")));
    arguments.push(format!("--{CONFIG_FLAG}={CONFIG}"));
    Some(File::json(CONFIG, &config))
}

pub(crate) fn flags(oidc: &Oidc) -> Vec<String> {
    let values = [
        ("issuer-url", Some(&oidc.issuer_url)),
        ("client-id", Some(&oidc.client_id)),
        ("ca-file", oidc.ca_file.as_ref()),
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

/// The JWT authenticator that is equivalent to the OIDC flags.
fn authenticator(oidc: &Oidc, customization: &Customization) -> Value {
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
    let mut issuer = json!({ "url": oidc.issuer_url, "audiences": [oidc.client_id] });
    if let Some(ca) = oidc
        .ca_file
        .as_ref()
        .and_then(|it| customization.text_of(it))
    {
        issuer["certificateAuthority"] = ca.into();
    }
    json!({
        "issuer": issuer,
        "claimMappings": mappings,
        "claimValidationRules": rules,
    })
}
