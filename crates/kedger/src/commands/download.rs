//! Files that `-f` names by a URL.

use kedger_engine::Failure;
use kedger_mirror::{Error, Location};
use kedger_spec::{Document, MAX_FILE_BYTES, Problems, Source};

pub fn is_url(text: &str) -> bool {
    let scheme = text
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// Its name is the URL without a login or a query.
pub async fn source(url: &str) -> Result<Source, Failure> {
    let plain = url.split(['?', '#']).next().unwrap_or_default();
    let name = Location::parse(plain).map_err(|_| {
        Failure::permanent("the URL given to -f is not valid")
            .help("check its host and port, and percent-encode any /, ? or # in a password")
    })?;
    let bytes = kedger_mirror::read(url, MAX_FILE_BYTES).await;
    let bytes =
        bytes.map_err(|error| Failure::advised(&error, help(&error)).with_code("download"))?;
    let start = bytes
        .trim_ascii_start()
        .iter()
        .take(15)
        .map(u8::to_ascii_lowercase);
    let start = Vec::from_iter(start);
    if start.starts_with(b"<!doctype html") || start.starts_with(b"<html") {
        return Err(Failure::permanent(format!("{name} is a web page"))
            .help("give the URL of the raw file, with any login that it needs"));
    }
    Ok(Source {
        name: name.to_string(),
        bytes,
    })
}

fn help(error: &Error) -> Option<&'static str> {
    match error {
        Error::Unreachable { .. } | Error::Interrupted { .. } => {
            Some("check the network, HTTPS_PROXY, and SSL_CERT_FILE for a private CA")
        }
        Error::NotFound { .. }
        | Error::Status {
            status: 401 | 403, ..
        } => Some("check the URL; a login is written https://USER:PASSWORD@HOST/PATH"),
        _ => None,
    }
}

/// Whoever serves a manifest must not be able to send this computer's files to a cluster.
pub fn refuse_paths(document: &Document) -> Result<(), Problems> {
    let addons = document.value()["spec"]["addons"].as_array();
    let is_path = |text: &str| !text.is_empty() && !is_url(text);
    let paths = (addons.into_iter().flatten().enumerate())
        .filter(|(_, addon)| addon["manifest"].as_str().is_some_and(is_path));
    let problems = Vec::from_iter(paths.map(|(index, _)| {
        let field = format!("spec.addons[{index}].manifest");
        (document.problem(
            &field,
            "a manifest from a URL cannot name a file on this computer",
        ))
        .with_help("give the add-on's URL, or download the manifest and give its path")
    }));
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Problems(problems)),
    }
}
