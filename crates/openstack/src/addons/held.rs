//! Reading the login back from the `cloud.conf` that a cluster holds.

use std::collections::BTreeMap;

use kedger_cloud::SecretData;
use secrecy::ExposeSecret;

use super::config::{PROJECT, USER};
use crate::credentials::{ClientCertificate, Domain, Method, Named, Scope};

pub(crate) fn held_login(secret: &SecretData) -> Option<(Method, Option<Scope>)> {
    let text = secret.get("cloud.conf")?.expose_secret();
    let entries = text.lines().filter_map(|line| line.split_once(" = "));
    // Once its other control characters are escaped too, a gcfg value is a JSON string.
    let unquoted = |value: &str| {
        let escape = |c: char| match c.is_control() {
            true => format!("\\u{:04x}", u32::from(c)),
            false => c.to_string(),
        };
        serde_json::from_str::<String>(&value.chars().map(escape).collect::<String>()).ok()
    };
    let entries: BTreeMap<_, _> = entries
        .filter_map(|(key, value)| Some((key, unquoted(value)?)))
        .collect();
    let get = |key: &str| entries.get(key).cloned();
    let named = |[id, name, domain_id, domain_name]: [&str; 4]| {
        let domain = get(domain_id)
            .map(Domain::Id)
            .or(get(domain_name).map(Domain::Name));
        let by_name = get(name)
            .zip(domain)
            .map(|(name, domain)| Named::Name(name, domain));
        get(id).map(Named::Id).or(by_name)
    };
    let method = match (
        get("application-credential-secret"),
        get("application-credential-id"),
    ) {
        (Some(secret), Some(id)) => Method::ApplicationId {
            id,
            secret: secret.into(),
        },
        (Some(secret), None) => Method::ApplicationName {
            name: get("application-credential-name")?,
            user: named(USER)?,
            secret: secret.into(),
        },
        (None, _) => Method::Password {
            user: named(USER)?,
            password: get("password")?.into(),
        },
    };
    let scope = named(PROJECT).map(Scope::Project);
    Some((method, scope.or(get("trust-id").map(Scope::Trust))))
}

pub(crate) fn held_certificate(secret: &SecretData) -> Option<ClientCertificate> {
    Some(ClientCertificate {
        chain_pem: secret.get("client.crt")?.expose_secret().to_owned(),
        key_pem: secret.get("client.key")?.clone(),
    })
}
