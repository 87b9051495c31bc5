//! `hooks`: the operator's systemd units.

use super::{RoleScoped, push};
use crate::check::field::Field;
use crate::check::flags::words;
use crate::problem::quoted;
use crate::{Distro, Hook, HookAction};

const UNIT_TYPES: [&str; 9] = [
    "automount",
    "mount",
    "path",
    "service",
    "slice",
    "socket",
    "swap",
    "target",
    "timer",
];

/// Unnamed hooks get the names that kOps would give them, ending in `suffix`.
pub(super) fn read(list: &Field, distro: Distro, suffix: &str) -> Vec<RoleScoped<Hook>> {
    let mut all = Vec::new();
    for (index, item) in list.items().iter().enumerate() {
        let name = item.get("name").parse(unit);
        let name = name.unwrap_or_else(|| format!("kops-hook-{index}{suffix}.service"));
        let hook = hook(item, &name, distro).unwrap_or(Hook::Disabled);
        if !matches!(hook, Hook::Disabled)
            && own_services(distro)
                .iter()
                .any(|own| name.strip_suffix(".service") == Some(own))
        {
            let help = "give the hook another name; `before` and `requires` can name that unit";
            (item.get("name")).refuse_with("is the name of one of kedger's own units", help);
        }
        push(&mut all, item, name, hook);
    }
    all
}

fn own_services(distro: Distro) -> &'static [&'static str] {
    match distro {
        Distro::Kubernetes => &[
            "containerd",
            "etcd-events",
            "etcd-leases",
            "etcd-main",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-proxy",
            "kube-scheduler",
            "kubelet",
        ],
        Distro::K3s => &["k3s", "k3s-agent"],
        Distro::Rke2 => &["rke2-agent", "rke2-server"],
    }
}

fn hook(item: &Field, name: &str, distro: Distro) -> Option<Hook> {
    let units = |key| -> Vec<_> {
        let items = item.get(key).items().into_iter();
        items.filter_map(|it| it.required().parse(unit)).collect()
    };
    let (requires, before) = (units("requires"), units("before"));
    let (manifest, raw) = (item.get("manifest").plain(), item.get("useRawManifest"));
    let container = container(&item.get("execContainer"), distro);
    let is_raw = raw.boolean() == Some(true);
    let action = match (manifest, container) {
        _ if item.get("disabled").boolean() == Some(true) => return Some(Hook::Disabled),
        (Some(text), None) if is_raw && requires.is_empty() && before.is_empty() => {
            return Some(Hook::Raw(text));
        }
        _ if is_raw => {
            raw.refuse("goes only with a manifest, which must say `before` and `requires` itself");
            return None;
        }
        (Some(text), None) => HookAction::Section(text),
        (None, Some(container)) => container,
        _ => {
            item.refuse("needs either a manifest or an execContainer");
            return None;
        }
    };
    if !name.ends_with(".service") {
        (item.get("name")).refuse("only a hook with useRawManifest can be other than a service");
    }
    Some(Hook::Service {
        requires,
        before,
        action,
    })
}

fn container(field: &Field, distro: Distro) -> Option<HookAction> {
    if field.is_absent() {
        return None;
    }
    if distro.is_all_in_one() {
        let help = format!("{distro} starts its runtime only after the hooks; give a manifest");
        field.refuse_with(format!("is not supported with {distro}"), help);
    }
    let variables = field.get("environment").entries().into_iter();
    let variables = variables.map(|(name, value)| {
        if name.is_empty() || name.contains('=') {
            value.refuse("is not the name of an environment variable");
        }
        (name.to_owned(), value.plain().unwrap_or_default())
    });
    Some(HookAction::Container {
        environment: variables.collect(),
        command: words(&field.get("command")),
        image: (field.get("image").required().parse(image)).unwrap_or_default(),
    })
}

/// A unit's full name, with its suffix.
fn unit(name: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.@\\".contains(c);
    let begins_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !begins_well || !name.chars().all(is_allowed) || name.len() > 200 || name.ends_with('\\') {
        return Err(format!("{} is not the name of a unit", quoted(name)));
    }
    Ok(match name.rsplit_once('.') {
        Some((_, suffix)) if UNIT_TYPES.contains(&suffix) || suffix == "device" => name.to_owned(),
        _ => format!("{name}.service"),
    })
}

/// An image's fully qualified name, since containerd does not expand short names.
pub(super) fn image(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
        return Err(format!("{} is not the name of an image", quoted(text)));
    }
    let registry = match name.split_once('/') {
        None => "docker.io/library/",
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => "",
        Some(_) => "docker.io/",
    };
    let has_tag = name.rsplit('/').next().is_some_and(|it| it.contains(':'));
    let tag = if has_tag { "" } else { ":latest" };
    Ok(format!("{registry}{name}{tag}"))
}
