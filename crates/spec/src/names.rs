//! Validation of names, labels and taints.

use std::net::IpAddr;

use crate::problem::quoted;
use crate::{Effect, Taint};

/// The longest DNS label, and the longest value of a Kubernetes label.
const MAX_LABEL: usize = 63;
const MAX_DNS_NAME: usize = 253;

/// Checks that `name` is a lower-case DNS name that also fits in a label's value.
pub fn check_cluster_name(name: &str) -> Result<(), String> {
    length(name, MAX_LABEL)?;
    dns_name(name)
}

/// A machine is `<group>-<5 characters>`, with dashes for dots, and that must be one DNS label.
pub(crate) fn group_name(name: &str) -> Result<(), String> {
    length(name, MAX_LABEL - "-abcde".len())?;
    let rule = "use a-z, 0-9, '-' and '.', with a letter or digit at each end and around each dot";
    valid(name.split('.').all(is_dns_label), name, "name", rule)
}

/// Helm allows no longer release name.
pub(crate) fn addon_name(name: &str) -> Result<(), String> {
    length(name, 53)?;
    dns_label(name)
}

pub(crate) fn chart_name(name: &str) -> Result<(), String> {
    valid(is_label_word(name), name, "chart name", LABEL_RULE)
}

pub(crate) fn file_name(name: &str) -> Result<(), String> {
    valid(is_label_word(name), name, "file name", LABEL_RULE)
}

pub(crate) fn dns_label(name: &str) -> Result<(), String> {
    length(name, MAX_LABEL)?;
    let rule = "use a-z, 0-9 and '-', with a letter or digit at each end";
    valid(is_dns_label(name), name, "name", rule)
}

pub(crate) fn dns_name(name: &str) -> Result<(), String> {
    length(name, MAX_DNS_NAME)?;
    let rule = "use a-z, 0-9 and '-' in parts of up to 63 characters, joined by dots, \
                with a letter or digit at each end";
    valid(name.split('.').all(is_dns_label), name, "DNS name", rule)
}

/// A DNS name or an address. A name that ends in a number is a mistyped address.
pub(crate) fn host(name: &str) -> Result<(), String> {
    if name.parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    dns_name(name)?;
    let named = name
        .rsplit('.')
        .next()
        .is_some_and(|top| !top.bytes().all(|b| b.is_ascii_digit()));
    valid(
        named,
        name,
        "address",
        "write four numbers up to 255, or a DNS name",
    )
}

/// A valid certificate SAN: a host, or a wildcard directly under a domain.
pub(crate) fn certificate_name(name: &str) -> Result<(), String> {
    name.strip_prefix("*.").map_or_else(|| host(name), dns_name)
}

/// A name that the cloud gives, such as an image's, about which little can be assumed.
pub fn cloud_name(name: &str) -> Result<(), String> {
    length(name, 255)?;
    let plain = name.trim() == name && !name.contains(char::is_control);
    valid(
        plain,
        name,
        "name",
        "remove control characters, and spaces at its ends",
    )
}

/// A zone, which becomes the value of a node label.
pub(crate) fn zone(name: &str) -> Result<(), String> {
    length(name, MAX_LABEL)?;
    valid(is_label_word(name), name, "zone", LABEL_RULE)
}

const LABEL_RULE: &str =
    "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

/// Checks a label by the rules of Kubernetes.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    label_key(key).and_then(|()| label_value(value))
}

pub(crate) fn label_key(key: &str) -> Result<(), String> {
    let name = match key.split_once('/') {
        Some((prefix, name)) => dns_name(prefix).map(|()| name)?,
        None => key,
    };
    valid(is_label_word(name), name, "key", LABEL_RULE)
}

pub(crate) fn label_value(value: &str) -> Result<(), String> {
    valid(
        value.is_empty() || is_label_word(value),
        value,
        "value",
        LABEL_RULE,
    )
}

/// Parses `key=value:Effect` or `key:Effect`.
pub(crate) fn taint(text: &str) -> Result<Taint, String> {
    let effects = [
        Effect::NoSchedule,
        Effect::PreferNoSchedule,
        Effect::NoExecute,
    ];
    let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
    let effect = effects
        .into_iter()
        .find(|known| known.to_string() == effect)
        .ok_or_else(|| {
            format!(
                "{} must end in :NoSchedule, :PreferNoSchedule or :NoExecute",
                quoted(text)
            )
        })?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    label_key(key)?;
    label_value(value)?;
    let value = (!value.is_empty()).then(|| value.to_owned());
    Ok(Taint {
        key: key.to_owned(),
        value,
        effect,
    })
}

fn valid(ok: bool, text: &str, what: &str, rule: &str) -> Result<(), String> {
    if ok {
        Ok(())
    } else {
        Err(format!("{} is not a valid {what}: {rule}", quoted(text)))
    }
}

fn length(name: &str, most: usize) -> Result<(), String> {
    match name.chars().count() {
        0 => Err("the name is empty".to_owned()),
        n if n > most => Err(format!(
            "{} is too long: {n} characters, at most {most}",
            quoted(name)
        )),
        _ => Ok(()),
    }
}

fn is_dns_label(text: &str) -> bool {
    is_label_word(text) && !text.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

/// Whether the text can be the value of a Kubernetes label, and is not empty.
pub fn is_label_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}
