//! Charts, manifests and overrides of add-ons. No message repeats an address, which may be secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use url::Url;

use super::field::Field;
use crate::problem::quoted;
use crate::{AddonOverride, ManifestSource, Place, UserChart, UserManifest, names, parse_yaml};

/// The charts and the manifests, which share one set of names.
pub(super) fn read(spec: &Field) -> (Vec<UserChart>, Vec<UserManifest>) {
    let mut taken = BTreeSet::new();
    let charts = spec.get("charts").items();
    let charts = charts.iter().filter_map(|item| chart(item, &mut taken));
    let charts = charts.collect();
    let manifests = spec.get("addons").items();
    let manifests = manifests.iter().filter_map(|i| manifest(i, &mut taken));
    (charts, manifests.collect())
}

/// The Helm release whose ServiceMonitors are to find the components' metrics, if those are served.
pub(super) fn monitoring(spec: &Field, charts: &[UserChart]) -> Option<String> {
    const CHART: &str = "kube-prometheus-stack";
    let named = spec
        .at("monitoring.helmRelease")
        .text_that(names::addon_name);
    let listed = charts.iter().find(|it| it.chart == CHART);
    let release = named.unwrap_or_else(|| listed.map_or(CHART, |it| &it.name).to_owned());
    (spec.at("monitoring.enabled").boolean() != Some(false)).then_some(release)
}

pub(super) fn overrides(spec: &Field) -> BTreeMap<String, AddonOverride> {
    let read = |(name, field): (&str, Field)| {
        if let Err(message) = names::addon_name(name) {
            field.refuse(message);
        }
        let changes = AddonOverride {
            enabled: field.get("enabled").boolean(),
            version: field.get("version").text_that(version),
            values: values(&field),
        };
        (name.to_owned(), changes)
    };
    let entries = spec.get("addonOverrides").entries();
    entries.into_iter().map(read).collect()
}

fn chart(item: &Field, taken: &mut BTreeSet<String>) -> Option<UserChart> {
    let name = item.get("name").required().text_that(names::addon_name);
    claim(item, name.as_deref(), taken);
    let repository = item.get("repository").required().text_that(repository);
    let chart = item.get("chart").required().text_that(names::chart_name);
    let version = item.get("version").required().text_that(version);
    let namespace = item.get("namespace").text_that(names::dns_label);
    let values = values(item);
    Some(UserChart {
        name: name?,
        repository: repository?,
        chart: chart?,
        version: version?,
        namespace: namespace.unwrap_or_else(|| "kube-system".to_owned()),
        values,
    })
}

fn manifest(item: &Field, taken: &mut BTreeSet<String>) -> Option<UserManifest> {
    let (address, inline) = (item.get("manifest"), item.get("inline"));
    let source = match (address.is_absent(), inline.is_absent()) {
        (false, true) => address.text_that(location).map(ManifestSource::Url),
        (true, false) => inline.text_that(objects).map(ManifestSource::Inline),
        _ => {
            item.refuse("needs either manifest or inline");
            None
        }
    };
    let name = match (item.get("name"), &source) {
        (name, Some(ManifestSource::Url(url))) if name.is_absent() => Some(derived_name(url)),
        (name, None) => name.text_that(names::addon_name),
        (name, _) => name.required().text_that(names::addon_name),
    };
    claim(item, name.as_deref(), taken);
    Some(UserManifest {
        name: name?,
        source: source?,
    })
}

fn claim(item: &Field, name: Option<&str>, taken: &mut BTreeSet<String>) {
    if let Some(name) = name.filter(|name| !taken.insert((*name).to_owned())) {
        let message = format!("another chart or manifest is named {}", quoted(name));
        item.get("name")
            .refuse_with(message, "give each a name of its own");
    }
}

fn values(item: &Field) -> Value {
    let field = item.get("values");
    if !field.is_absent() && !field.value().is_object() {
        field.refuse("must be a mapping");
    }
    let values = field.value().as_object().cloned();
    values.unwrap_or_else(Map::new).into()
}

/// A range would let a chart change without a change of the manifest.
fn version(text: &str) -> Result<(), String> {
    let exact = semver::Version::parse(text.strip_prefix('v').unwrap_or(text));
    exact
        .map(drop)
        .map_err(|_| format!("{} is not an exact version such as 1.2.3", quoted(text)))
}

fn repository(text: &str) -> Result<(), String> {
    let expected = "an http://, https:// or oci:// address";
    address(text, &["http", "https", "oci"], expected)
}

fn location(text: &str) -> Result<(), String> {
    if text.starts_with('/') && !text.contains(char::is_control) {
        return Ok(());
    }
    let expected =
        "an http:// or https:// address, or an absolute path (with -f, also a relative one)";
    address(text, &["http", "https"], expected)
}

fn address(text: &str, schemes: &[&str], expected: &str) -> Result<(), String> {
    let known = text
        .split_once("://")
        .is_some_and(|(scheme, _)| schemes.contains(&scheme));
    let clean_up = known && text.chars().all(|c| c.is_ascii_graphic());
    let url = Url::parse(text)
        .ok()
        .filter(|url| clean_up && url.has_host());
    let url = url.ok_or_else(|| format!("must be {expected}"))?;
    match url.username().is_empty() && url.password().is_none() {
        true => Ok(()),
        false => Err("must not hold credentials, which plans would show".into()),
    }
}

fn objects(text: &str) -> Result<(), String> {
    let problems = parse_yaml("", text).err().unwrap_or_default();
    match problems.0.into_iter().next() {
        None => Ok(()),
        Some(problem) => Err(match problem.place {
            Some(Place::Line { line, .. }) => format!("in its line {line}: {}", problem.message),
            _ => problem.message,
        }),
    }
}

/// The file's name and a digest of its URL, both without version numbers: under a new name, a newer
/// release of a manifest would be removed and installed, not upgraded.
pub(crate) fn derived_name(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let url = url.to_ascii_lowercase();
    let is_version = |word: &str| {
        let digits = word.strip_prefix('v').unwrap_or(word);
        digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|w| !is_version(w) && !["yaml", "yml", "json"].contains(w));
        words.collect::<Vec<_>>().join("-")
    };
    // FNV-1a, since the standard library's hash may change between releases.
    let digest = words(&url).bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    let mut file = words(url.rsplit('/').next().unwrap_or_default());
    file.truncate(40);
    match file.trim_end_matches('-') {
        "" => format!("manifest-{digest:08x}"),
        file => format!("{file}-{digest:08x}"),
    }
}
