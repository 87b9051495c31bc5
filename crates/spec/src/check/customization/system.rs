//! Operating system settings: sysctls, packages, cloud-init and the egress proxy.

use crate::check::field::Field;
use crate::problem::quoted;
use crate::{EgressProxy, UserDataPart, names};

/// The media types that kOps allows.
const MEDIA_TYPES: [&str; 8] = [
    "text/cloud-boothook",
    "text/cloud-config",
    "text/cloud-config-archive",
    "text/part-handler",
    "text/upstart-job",
    "text/x-include-once-url",
    "text/x-include-url",
    "text/x-shellscript",
];

pub(super) fn sysctls(list: &Field) -> Vec<(String, String)> {
    let parse = |text: &str| {
        let (key, value) = text.split_once('=').unwrap_or_default();
        let (key, value) = (key.trim(), value.trim());
        let is_word = |word: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            !word.is_empty() && word.chars().all(is_allowed)
        };
        let is_key = key.starts_with(char::is_alphabetic) && key.split(['.', '/']).all(is_word);
        match is_key && !value.contains(|c: char| c.is_control() && c != '\t') {
            true => Ok((key.to_owned(), value.to_owned())),
            false => Err(format!("{} is not one line of key=value", quoted(text))),
        }
    };
    let items = list.items().into_iter();
    items.filter_map(|it| it.required().parse(parse)).collect()
}

pub(super) fn packages(list: &Field) -> Vec<String> {
    let is_package = |text: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.:=~".contains(c);
        // To apt, a final `-` means that the package is to be removed.
        let has_good_ends =
            text.starts_with(|c: char| c.is_ascii_alphanumeric()) && !text.ends_with('-');
        match has_good_ends && text.chars().all(is_allowed) {
            true => Ok(()),
            false => Err(format!("{} is not a package's name", quoted(text))),
        }
    };
    let items = list.items().into_iter();
    items
        .filter_map(|item| item.required().text_that(is_package))
        .collect()
}

pub(super) fn user_data(list: &Field) -> Vec<UserDataPart> {
    let mut parts: Vec<UserDataPart> = Vec::new();
    for item in list.items() {
        let name = item.get("name").required().text_that(|name| {
            // cloud-init keeps scripts by their names, and kedger's own is `runcmd`.
            match name == "runcmd" || parts.iter().any(|part| part.name == name) {
                true => Err(format!("another part is named {}", quoted(name))),
                false => names::file_name(name),
            }
        });
        let media_type = item.get("type").required();
        let media_type = media_type.choice(&MEDIA_TYPES.map(|one| (one, one)));
        let content = item.get("content").required().plain();
        if let (Some(name), Some(media_type), Some(content)) = (name, media_type, content) {
            parts.push(UserDataPart {
                name,
                media_type: media_type.to_owned(),
                content,
            });
        }
    }
    parts
}

pub(in crate::check) fn egress_proxy(spec: &Field) -> Option<EgressProxy> {
    let block = spec.get("egressProxy");
    if block.is_absent() {
        return None;
    }
    let excludes = block.get("excludes").parse(|text| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:/*[]".contains(c);
        let all = text.split(',').map(str::trim).filter(|one| !one.is_empty());
        let one = |one: &str| match one.chars().all(is_allowed) {
            true => Ok(one.to_owned()),
            false => Err(format!(
                "{} is not a host, a domain or a range",
                quoted(one)
            )),
        };
        all.map(one).collect()
    });
    let host = block.at("httpProxy.host").required().parse(|text| {
        let host = text.strip_prefix("http://").unwrap_or(text);
        match host.contains('@') {
            true => Err("must not hold credentials, which would end up in user data".to_owned()),
            false => names::host(host).map(|()| match host.contains(':') {
                true => format!("[{host}]"),
                false => host.to_owned(),
            }),
        }
    });
    let port = block.at("httpProxy.port").number(1, 65535).unwrap_or(80);
    Some(EgressProxy {
        url: format!("http://{}:{port}", host?),
        excludes: excludes.unwrap_or_default(),
    })
}
