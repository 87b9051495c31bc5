//! Which of a node's files and programs belong to which of its aspects.

use std::net::{IpAddr, Ipv4Addr};

use kedger_release::{Component, ImageRole};
use kedger_spec::Role;

use super::{
    CONTROL_PLANE, ETCD, JOIN, RUNTIME, api_url, components, control_plane, etcd, fitted, image,
    join_credential, kubelet, runtime, setup,
};
use crate::defaults::CERTIFICATE_DAYS;
use crate::fittings::{FITTINGS, HOOKS, unit_changed_by};
use crate::setup::Stage;
use crate::{Aspect, Error, Node, Outfit, Surroundings};

const STOP: Stage = Stage(crate::setup::STOP, include_str!("scripts/stop.sh"));

/// What a node should have while it runs. A control plane's own part needs its address, and those
/// at which clients reach the API.
pub fn outfit(
    node: &Node,
    surroundings: &Surroundings,
    addresses: Option<(Ipv4Addr, &[IpAddr])>,
) -> Result<Outfit, Error> {
    // It refuses fittings that are in the place of kedger's own files.
    super::user_data_files(node, surroundings)?;
    let mut outfit = Outfit::default();
    outfit.restart = vec![STOP.0, RUNTIME.0, FITTINGS.0];
    if node.group.role == Role::ControlPlane {
        outfit.restart.extend([ETCD.0, CONTROL_PLANE.0]);
    }
    outfit.restart.extend([JOIN.0, HOOKS.0]);

    outfit.add(Aspect::Setup, setup(node, surroundings)?.files()?);
    outfit.add(Aspect::Setup, [STOP, FITTINGS, HOOKS].map(Stage::file));
    let (fittings, proxy) = (fitted(node)?.into_files(), node.spec.proxy_variables());
    let proxy = format!("{proxy:?}");
    outfit.note(Aspect::Runtime, &proxy);
    outfit.add(Aspect::Runtime, runtime::files(node)?);
    let api = api_url(node, surroundings);
    outfit.add(Aspect::Agent, kubelet::files(node, &api));
    // A kubelet that starts gives its pods new tokens, so none from the old key stays in use.
    let signer = node.keys.service_account.private_pem();
    outfit.note(Aspect::Agent, signer.expose());
    outfit.add(Aspect::Credential, [join_credential(node)?]);
    outfit.note(Aspect::Credential, format!("for {CERTIFICATE_DAYS} days"));
    if let Some((address, api)) = addresses {
        outfit.add(Aspect::Etcd, etcd::lasting_files(node, address)?);
        outfit.add(Aspect::Api, control_plane::files(node, address, api)?);
        outfit.note(Aspect::Api, node.keys.kubernetes.bundle());
        outfit.note(Aspect::Api, proxy);
        // It reads its policies and its webhooks' settings only as it starts.
        let assets = &node.group.fittings.files;
        let assets = fittings.iter().filter(|it| assets.contains_key(&it.path));
        let mut assets: Vec<_> = assets.cloned().collect();
        outfit.watch(Aspect::Api, &assets);
        assets.retain(|it| unit_changed_by(&it.path).is_some_and(|unit| unit.starts_with("etcd-")));
        outfit.watch(Aspect::Etcd, &assets);
    }
    outfit.add(Aspect::Runtime, fittings);
    for component in components(node) {
        let version = node.release.files.get(&component).map(|one| &one.version);
        let version = version.ok_or_else(|| Error::Incomplete(component.to_string()))?;
        let fact = format!("{component} {version}");
        let aspect = aspect_of(component);
        if addresses.is_some() || !aspect.is_secret() {
            outfit.note(aspect, &fact);
        }
        outfit.note(Aspect::Programs, fact);
    }
    outfit.note_images(node);
    for role in ImageRole::ALL {
        outfit.note(Aspect::Programs, image(node.release, role)?);
    }
    Ok(outfit)
}

fn aspect_of(component: Component) -> Aspect {
    use Component::*;
    match component {
        Containerd | Runc | CniPlugins => Aspect::Runtime,
        Kubelet | KubeProxy | Kubectl => Aspect::Agent,
        KubeApiserver | KubeControllerManager | KubeScheduler => Aspect::Api,
        _ => Aspect::Etcd,
    }
}
