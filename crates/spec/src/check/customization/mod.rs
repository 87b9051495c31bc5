//! A group's node customization: the cluster's settings, overridden by the group's.

mod files;
mod hooks;
mod runtime;
mod system;

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) use system::egress_proxy;

use super::field::Field;
use super::{flags, groups};
use crate::problem::quoted;
use crate::{Customization, Distro, FileAsset, Flags, Hook, Role, Runtime, Taint};

/// The customization settings of one manifest.
pub(super) struct Layer {
    kubelet: Kubelet,
    /// Only a Cluster manifest has it.
    control_plane_kubelet: Kubelet,
    runtime: Runtime,
    files: Vec<RoleScoped<FileAsset>>,
    hooks: Vec<RoleScoped<Hook>>,
    sysctls: Vec<(String, String)>,
    packages: Vec<String>,
}

/// A named item that applies to machines of some roles, or of all roles if none is given.
struct RoleScoped<T> {
    name: String,
    roles: Vec<Role>,
    item: T,
}

#[derive(Default)]
struct Kubelet {
    flags: Flags,
    config: BTreeMap<String, Value>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

/// A group's customization, and the labels and taints that its kubelet settings add.
#[derive(Default)]
pub(super) struct NodeCustomization {
    pub customization: Customization,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

impl Layer {
    pub fn of_cluster(spec: &Field, distro: Distro) -> Self {
        let mut layer = Self::read(spec, distro, "");
        layer.control_plane_kubelet = Kubelet::read(spec, "masterKubelet");
        runtime::add_registry(spec, &mut layer.runtime);
        let needed = match spec.at("kubeProxy.proxyMode").value().as_str() {
            Some("ipvs") => Some("ipset"),
            Some("nftables") => Some("nftables"),
            _ => None,
        };
        layer.packages.extend(needed.map(str::to_owned));
        layer
    }

    /// This layer, overridden by a group's own settings.
    pub fn fit(&self, spec: &Field, distro: Distro, role: Option<Role>) -> NodeCustomization {
        let own = Self::read(spec, distro, "-ig");
        let mut customized = NodeCustomization::default();
        customized.customization.user_data = system::user_data(&spec.get("additionalUserData"));
        match role {
            Some(Role::Bastion) => warn_about_bastion(spec),
            Some(role) => [self, &own]
                .iter()
                .for_each(|it| it.add(role, &mut customized)),
            None => {}
        }
        customized
    }

    fn read(spec: &Field, distro: Distro, hook_suffix: &str) -> Self {
        Self {
            kubelet: Kubelet::read(spec, "kubelet"),
            control_plane_kubelet: Kubelet::default(),
            runtime: runtime::read(&spec.get("containerd"), distro),
            files: files::read(&spec.get("fileAssets")),
            hooks: hooks::read(&spec.get("hooks"), distro, hook_suffix),
            sysctls: system::sysctls(&spec.get("sysctlParameters")),
            packages: system::packages(&spec.get("packages")),
        }
    }

    fn add(&self, role: Role, customized: &mut NodeCustomization) {
        self.kubelet.add(customized);
        if role == Role::ControlPlane {
            self.control_plane_kubelet.add(customized);
        }
        let customization = &mut customized.customization;
        runtime::merge(&mut customization.runtime, &self.runtime);
        customization.files.extend(meant_for(role, &self.files));
        customization.hooks.extend(meant_for(role, &self.hooks));
        customization.sysctls.extend(self.sysctls.clone());
        customization.packages.extend(self.packages.clone());
    }
}

impl Kubelet {
    fn read(spec: &Field, section: &'static str) -> Self {
        Self {
            flags: flags::read(spec, section),
            config: flags::config(spec, section),
            labels: groups::labels(&spec.get(section).get("nodeLabels")),
            taints: groups::taints(&spec.get(section).get("taints")),
        }
    }

    fn add(&self, customized: &mut NodeCustomization) {
        customized.customization.kubelet.merge(&self.flags);
        customized
            .customization
            .kubelet_config
            .extend(self.config.clone());
        customized.labels.extend(self.labels.clone());
        groups::add_taints(&mut customized.taints, self.taints.clone());
    }
}

fn meant_for<T: Clone>(role: Role, all: &[RoleScoped<T>]) -> impl Iterator<Item = (String, T)> {
    let meant = all.iter();
    meant
        .filter(move |one| one.roles.is_empty() || one.roles.contains(&role))
        .map(|one| (one.name.clone(), one.item.clone()))
}

/// Adds an item to its list, unless an earlier one of that name applies to the same machines.
fn push<T>(all: &mut Vec<RoleScoped<T>>, item: &Field, name: String, value: T) {
    let roles = roles(&item.get("roles"));
    let shares_machines = |other: &RoleScoped<T>| {
        let mut shared = roles.iter().filter(|role| other.roles.contains(role));
        roles.is_empty() || other.roles.is_empty() || shared.next().is_some()
    };
    if all.iter().any(|it| it.name == name && shares_machines(it)) {
        item.refuse(format!("an earlier item is {} too", quoted(&name)));
    }
    all.push(RoleScoped {
        name,
        roles,
        item: value,
    });
}

fn roles(list: &Field) -> Vec<Role> {
    let role = |text: &str| {
        let role = Role::named(text);
        // Here only control planes run API servers.
        let role = role.or(text
            .eq_ignore_ascii_case("APIServer")
            .then_some(Role::ControlPlane));
        role.ok_or_else(|| format!("{} is not one of ControlPlane, Node", quoted(text)))
    };
    let items = list.items().into_iter();
    items
        .filter_map(|item| item.required().parse(role))
        .collect()
}

fn warn_about_bastion(spec: &Field) {
    let keys = "containerd fileAssets hooks kubelet packages sysctlParameters".split(' ');
    for field in keys.map(|key| spec.get(key)).filter(|it| !it.is_absent()) {
        let help = "as in kOps, a bastion takes only additionalUserData";
        field.warn("has no meaning on a bastion", help);
    }
}
