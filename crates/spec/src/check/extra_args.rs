//! A component's `extraArgs`: the flags that have no field.

use serde_json::Value;

use super::field::Field;
use crate::fields::{self, Support};
use crate::{FlagValue, Flags};

/// The flags whose values kedger depends on, beside those of refused fields. One that ends in `-` is a prefix.
const RESERVED: &str = "
    anonymous-auth authentication-config authentication-kubeconfig authorization-config
    authorization-kubeconfig bind-address bootstrap-kubeconfig cert-dir client-ca-file cloud-provider
    cluster-cidr cluster-signing-cert-file cluster-signing-key-file config container-runtime-endpoint
    etcd-cafile etcd-certfile etcd-keyfile etcd-servers healthz- hostname-override kubeconfig node-ip
    node-labels oidc- port provider-id register-with-taints requestheader- secure-port";

/// The `extraArgs` of the block `section` of a `spec`.
pub(super) fn read(spec: &Field, section: &'static str) -> Flags {
    let extra = spec.get(section).get("extraArgs");
    let flags = entries(&extra).filter_map(|(flag, field)| {
        let fields = fields::below(spec.document().kind(), section);
        let owner = fields
            .into_iter()
            .find(|(path, entry)| entry.flag(path) == flag);
        match owner {
            Some((path, entry)) if entry.support.is_applied() => {
                field.refuse_with("has a field of its own", format!("set {section}.{path}"));
            }
            Some((_, entry)) if entry.support == Support::Refused => {
                field.refuse_with("is not supported", entry.note);
            }
            _ if is_reserved(flag) => {
                field.refuse_with("is not supported", "kedger depends on its own choice");
            }
            _ => return Some((flag.to_owned(), value(&field)?)),
        }
        None
    });
    Flags(flags.collect())
}

/// The entries whose keys are names of flags.
pub(super) fn entries<'r, 'a>(
    extra: &Field<'r, 'a>,
) -> impl Iterator<Item = (&'a str, Field<'r, 'a>)> + use<'r, 'a> {
    extra.entries().into_iter().filter(|(flag, field)| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_name = !flag.is_empty() && !flag.starts_with('-') && flag.chars().all(is_allowed);
        if !is_name {
            let help = "write it without the leading dashes, as in `goaway-chance: 0.001`";
            field.refuse_with("is not the name of a flag", help);
        }
        is_name
    })
}

fn is_reserved(flag: &str) -> bool {
    let matches = |name: &str| flag == name || name.ends_with('-') && flag.starts_with(name);
    RESERVED.split_whitespace().any(matches)
}

/// A list gives the flag once for each item, and an empty text gives it an empty value.
fn value(field: &Field) -> Option<FlagValue> {
    match field.value() {
        Value::Array(_) => Some(FlagValue::Repeated(super::flags::words(field))),
        Value::String(text) if text.is_empty() => Some(FlagValue::One(String::new())),
        _ => field.clone().required().plain().map(FlagValue::One),
    }
}
