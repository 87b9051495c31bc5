//! containerd, and `kubenet`: a bridge on each machine, to which the cloud routes.

use std::collections::BTreeSet;

use kedger_release::{Component, ImageRole};
use kedger_spec::Networking;
use serde_json::json;

use super::{Node, image};
use crate::customization::put;
use crate::setup::{HOST_UNIT, script, unit};
use crate::{Error, File};

/// Imports the image archive on its standard input, and prints the name of each image.
pub const IMPORT_PROGRAM: &str = "/usr/local/lib/kedger/import";

const HOSTS: &str = "/etc/containerd/certs.d";

pub(super) fn files(node: &Node) -> Result<Vec<File>, Error> {
    let mut files = vec![
        script("host", include_str!("scripts/host.sh")),
        script("import", include_str!("scripts/import.sh")),
        unit("kedger-host", HOST_UNIT),
        unit("containerd", include_str!("units/containerd.service")),
        File::plain("/etc/containerd/config.toml", containerd(node)?),
    ];
    files.extend((node.spec.networking == Networking::Kubenet).then(|| kubenet(node)));
    Ok(files)
}

fn containerd(node: &Node) -> Result<String, Error> {
    let own = &node.group.customization.runtime;
    if let Some(text) = &own.replacement {
        return Ok(text.clone());
    }
    let pause = image(node.release, ImageRole::Pause)?;
    let pause = own.sandbox_image.as_deref().unwrap_or(pause);
    let registries = json!({ "config_path": HOSTS });
    let mut runtime = json!({
        // Where containerd may not lower its own OOM score, no pod could start otherwise.
        "restrict_oom_score_adj": true,
        "containerd": { "runtimes": { "runc": {
            "runtime_type": "io.containerd.runc.v2",
            "options": { "SystemdCgroup": true },
        } } },
    });
    let containerd = node.release.files.get(&Component::Containerd);
    let mut config = if containerd.is_some_and(|download| download.version.starts_with("1.")) {
        runtime["sandbox_image"] = pause.into();
        runtime["registry"] = registries;
        // Debian's build looks elsewhere by default.
        runtime["cni"] = json!({ "bin_dir": "/opt/cni/bin" });
        json!({ "version": 2, "plugins": { "io.containerd.grpc.v1.cri": runtime } })
    } else {
        json!({ "version": 3, "plugins": {
            "io.containerd.cri.v1.runtime": runtime,
            "io.containerd.cri.v1.images": { "pinned_images": { "sandbox": pause }, "registry": registries },
        } })
    };
    for (keys, value) in &own.additions {
        put(&mut config, keys.iter().map(String::as_str), value);
    }
    Ok(toml::to_string(&config)?)
}

/// For each registry, the mirrors that are asked before it, in order.
pub(super) fn mirrors(node: &Node) -> Result<Vec<File>, Error> {
    let host = |address: &String| {
        let has_path = address.matches('/').count() > 2;
        let host = json!({ "capabilities": ["pull", "resolve"], "override_path": has_path });
        toml::to_string(&json!({ "host": { address: host } }))
    };
    let mirrors = node.group.customization.runtime.mirrors.iter();
    let files = mirrors.map(|(registry, addresses)| {
        let folder = if registry == "*" {
            "_default"
        } else {
            registry
        };
        let mut seen = BTreeSet::new();
        let hosts = addresses.iter().filter(|it| seen.insert(*it)).map(host);
        let text = hosts.collect::<Result<String, _>>()?;
        Ok(File::plain(format!("{HOSTS}/{folder}/hosts.toml"), text))
    });
    files.collect()
}

pub(crate) fn kubenet(node: &Node) -> File {
    let config = json!({
        "cniVersion": "1.0.0",
        "name": "kubenet",
        "plugins": [
            {
                "type": "bridge",
                "bridge": "cni0",
                "mtu": node.mtu,
                "isDefaultGateway": true,
                "hairpinMode": true,
                // IP leases are kept in /run, so that a power loss clears them along with their pods.
                "ipam": { "type": "host-local", "dataDir": "/run/cni-ipam", "subnet": node.pod_range },
            },
            { "type": "portmap", "capabilities": { "portMappings": true } },
        ],
    });
    File::json("/etc/cni/net.d/10-kubenet.conflist", &config)
}
