//! containerd, and `kubenet`: a bridge on each machine, to which the cloud routes.

use kedger_release::{Component, ImageRole};
use kedger_spec::Networking;
use serde_json::json;

use super::{Node, image};
use crate::setup::{HOST_UNIT, script, unit};
use crate::{Error, File};

/// Imports the image archive on its standard input, and prints the name of each image.
pub const IMPORT_PROGRAM: &str = "/usr/local/lib/kedger/import";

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
    let pause = image(node.release, ImageRole::Pause)?;
    let registries = json!({ "config_path": "/etc/containerd/certs.d" });
    let mut runtime = json!({
        // Where containerd may not lower its own OOM score, no pod could start otherwise.
        "restrict_oom_score_adj": true,
        "containerd": { "runtimes": { "runc": {
            "runtime_type": "io.containerd.runc.v2",
            "options": { "SystemdCgroup": true },
        } } },
    });
    let containerd = node.release.files.get(&Component::Containerd);
    let config = if containerd.is_some_and(|download| download.version.starts_with("1.")) {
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
    Ok(toml::to_string(&config)?)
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
                // Leases in /run vanish with the pods that held them when the power goes.
                "ipam": { "type": "host-local", "dataDir": "/run/cni-ipam", "subnet": node.pod_range },
            },
            { "type": "portmap", "capabilities": { "portMappings": true } },
        ],
    });
    File::json("/etc/cni/net.d/10-kubenet.conflist", &config)
}
