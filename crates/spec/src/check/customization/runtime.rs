//! `containerd`, and the registries of `assets`.

use serde_json::Value;
use url::Url;

use super::hooks::image;
use crate::check::field::Field;
use crate::{Distro, Runtime, parse_duration};

const NRI: [&str; 2] = ["plugins", "io.containerd.nri.v1.nri"];
/// The fields that k3s and rke2 do not support, since they write containerd's configuration themselves.
const OF_UPSTREAM: [&str; 4] = ["configAdditions", "configOverride", "logLevel", "nri"];

pub(super) fn read(block: &Field, distro: Distro) -> Runtime {
    let mut runtime = Runtime {
        replacement: block.get("configOverride").text_that(is_toml),
        sandbox_image: block.get("sandboxImage").parse(image),
        ..Runtime::default()
    };
    for (registry, list) in block.get("registryMirrors").entries() {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-:".contains(c);
        let begins_well = registry.starts_with(|c: char| c.is_ascii_alphanumeric());
        if registry != "*" && !(begins_well && registry.chars().all(is_allowed)) {
            list.refuse("is not a registry's host, or *");
        }
        let items = list.items().into_iter();
        let addresses = items.filter_map(|item| item.required().parse(address));
        runtime.mirrors.insert(registry.into(), addresses.collect());
    }
    let mut add = |keys: &[&str], value: Option<Value>| {
        let keys = keys.iter().map(|key| (*key).to_owned()).collect();
        runtime.additions.extend(value.map(|value| (keys, value)));
    };
    let levels = ["trace", "debug", "info", "warn", "error", "fatal", "panic"];
    let level = block.get("logLevel").choice(&levels.map(|it| (it, it)));
    add(&["debug", "level"], level.map(Value::from));
    let enabled = block.at("nri.enabled").boolean();
    add(&[NRI[0], NRI[1], "disable"], enabled.map(|on| (!on).into()));
    for (path, key) in [
        (
            "nri.pluginRegistrationTimeout",
            "plugin_registration_timeout",
        ),
        ("nri.pluginRequestTimeout", "plugin_request_timeout"),
    ] {
        let limit = block.at(path).text_that(|it| parse_duration(it).map(drop));
        add(&[NRI[0], NRI[1], key], limit.map(Value::from));
    }
    for (path, field) in block.get("configAdditions").entries() {
        match dotted_keys(path) {
            Some(keys) => add(&keys, addition(&field)),
            None => field.refuse("is not a path such as plugins.\"io.containerd.cri.v1.images\".a"),
        }
    }
    let foreign = OF_UPSTREAM.iter().map(|key| block.get(key));
    for field in foreign.filter(|it| distro.is_all_in_one() && !it.is_absent()) {
        let help = format!("{distro} writes containerd's configuration, from a template");
        field.refuse_with(format!("is not supported with {distro}"), help);
    }
    runtime
}

/// Makes containerd pull every image from the registry that `assets` names.
pub(super) fn add_registry(spec: &Field, runtime: &mut Runtime) {
    let fields = ["assets.containerProxy", "assets.containerRegistry"].map(|path| spec.at(path));
    let addresses = fields.each_ref().map(|field| field.parse(registry));
    if let [Some(_), Some(_)] = addresses {
        fields[1].refuse("cannot be given along with containerProxy");
    }
    for address in addresses.into_iter().flatten() {
        runtime.mirrors.entry("*".into()).or_default();
        for addresses in runtime.mirrors.values_mut() {
            addresses.push(address.clone());
        }
    }
}

pub(super) fn merge(runtime: &mut Runtime, later: &Runtime) {
    runtime.mirrors.extend(later.mirrors.clone());
    runtime.additions.extend(later.additions.clone());
    runtime.replacement = later.replacement.clone().or(runtime.replacement.take());
    runtime.sandbox_image = later.sandbox_image.clone().or(runtime.sandbox_image.take());
}

/// The address is never repeated in a message, since it may hold a password.
fn address(text: &str) -> Result<String, String> {
    let whole = match text.contains("://") {
        true => text.to_owned(),
        false => format!("https://{text}"),
    };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().or(url.fragment()).is_none()
            && text.chars().all(|c| c.is_ascii_graphic())
    };
    let url = Url::parse(&whole).ok().filter(is_plain);
    let url = url.ok_or("must be an http:// or https:// address")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold credentials; `create secret dockerconfig` takes those".into());
    }
    Ok(whole.trim_end_matches('/').to_owned())
}

/// Images are named under `host/project`, but the registry API for them is at `host/v2/project`.
fn registry(text: &str) -> Result<String, String> {
    let address = address(text)?;
    let mut parts: Vec<_> = address.splitn(4, '/').collect();
    if parts.len() == 4 {
        parts.insert(3, "v2");
    }
    Ok(parts.join("/"))
}

fn is_toml(text: &str) -> Result<(), String> {
    // The parser's message would quote the text.
    text.parse::<toml::Table>().map(drop).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or_default().split('\n').count();
        format!("its line {line} is not valid TOML")
    })
}

/// Splits `a."b.c".d` into its three keys.
fn dotted_keys(path: &str) -> Option<Vec<&str>> {
    let (mut keys, mut rest) = (Vec::new(), path);
    loop {
        let (key, tail) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_at(rest.find(['.', '"']).unwrap_or(rest.len())),
        };
        keys.push(Some(key).filter(|key| !key.is_empty())?);
        if tail.is_empty() {
            return (keys.len() <= 16).then_some(keys);
        }
        rest = tail.strip_prefix('.')?;
    }
}

/// As in kOps, the strings `true` and `false` are booleans.
fn addition(field: &Field) -> Option<Value> {
    let value = field.value();
    if value.is_i64() || value.is_boolean() || *value == "" {
        return Some(value.clone());
    }
    if value.is_array() {
        return Some(crate::check::flags::words(field).into());
    }
    let text = field.clone().required().plain()?;
    Some(text.parse::<bool>().map_or(text.into(), Value::from))
}
