//! The two charts' values, which hold no secret.

use kedger_release::{UpstreamChart, is_at_least};
use kedger_spec::Spec;
use serde_json::{Value, json};

use super::{Account, FOLDER, HOST_FOLDER, SECRET};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const DIGEST_LABEL: &str = "kedger/config-digest";

pub(super) struct Values<'a> {
    pub account: &'a Account<'a>,
    pub spec: &'a Spec,
    /// It changes when the Secret does.
    pub digest: &'a str,
}

impl Values<'_> {
    pub fn controller(&self) -> Value {
        let has = |version| reaches(self.spec, UpstreamChart::OPENSTACK_CONTROLLER, version);
        let own = &self.spec.addon_settings.cloud_controller;
        let mut controllers = own.controllers();
        controllers.retain(|name| *name != "service" || self.account.has_balancers);
        // It must not wait for a pod network, which may be waiting for its addresses.
        let taints = [
            "node.cloudprovider.kubernetes.io/uninitialized",
            "node.kubernetes.io/not-ready",
        ];
        let mut tolerations = self.spec.control_plane_tolerations();
        tolerations.extend(taints.map(tolerate));
        let mut values = json!({
            // The chart writes it into YAML unquoted, where an ID might be parsed as a number.
            "cluster": { "name": json!(self.account.cluster_id).to_string() },
            "enabledControllers": controllers,
            "secret": { "create": false, "name": SECRET },
            // Since the chart creates no Secret, this only affects the checksum that the pods carry.
            "cloudConfig": { "global": { "digest": self.digest } },
            "nodeSelector": { CONTROL_PLANE: self.spec.distribution.control_plane_label() },
            "tolerations": tolerations,
            // The chart would mount the folder of the cluster's keys.
            "extraVolumes": [],
            "extraVolumeMounts": [],
        });
        own.set_pod_values(&mut values);
        if !own.flags.is_empty() {
            // The chart takes the lines of a YAML list. They come last, so `--v` replaces its own.
            let lines = own
                .flags
                .iter()
                .map(|(flag, value)| format!("- --{flag}={value}\n"));
            values["controllerExtraArgs"] = lines.collect::<String>().into();
        }
        if has("2.28.0") {
            values["priorityClassName"] = "system-cluster-critical".into();
        }
        if let Some(env) = self.spec.proxy_env() {
            values["extraEnv"] = env;
        }
        if has("2.31.0") {
            // It must not wait for the cluster's DNS either.
            values["dnsPolicy"] = "Default".into();
        }
        values
    }

    /// Only the nodes' plug-in asks the metadata service, and the chart gives it the host's network.
    pub fn driver(&self) -> Value {
        let storage = &self.account.settings.block_storage;
        let folder = json!({ "path": HOST_FOLDER, "type": "DirectoryOrCreate" });
        let volumes =
            ["cloud-config", "cloud-files"].map(|name| json!({ "name": name, "hostPath": folder }));
        let mut values = json!({
            "clusterID": self.account.cluster_id,
            "secret": { "enabled": false, "hostMount": false },
            // The older charts give pods no annotations.
            "extraLabels": { DIGEST_LABEL: self.digest },
            "storageClass": { "enabled": false },
            "priorityClassName": "system-node-critical",
            "csi": { "plugin": {
                // The chart looks for cloud.conf in the first of these before 2.33, then in the second.
                "volumeMounts": [mount("cloud-config", "/etc/kubernetes"), mount("cloud-files", FOLDER)],
                "volumes": volumes,
                "controllerPlugin": {
                    "nodeSelector": { CONTROL_PLANE: self.spec.distribution.control_plane_label() },
                    "tolerations": self.spec.control_plane_tolerations(),
                },
            } },
        });
        let csi = &mut values["csi"];
        // With topology, a volume is asked for in its node's zone, which Cinder may not have.
        if !storage
            .csi_topology_support
            .unwrap_or(!self.account.zones_differ)
        {
            csi["plugin"]["extraArgs"] = "- --with-topology=false".into();
        }
        if let Some(env) = self.spec.proxy_env() {
            csi["plugin"]["extraEnv"] = env;
        }
        if let Some(reference) = &storage.csi_plugin_image {
            csi["plugin"]["image"] = image(reference);
        }
        if storage.metrics_enabled == Some(true) {
            csi["plugin"]["httpEndpoint"]["enabled"] = true.into();
        }
        values
    }
}

/// Whether the cluster gets this version of a chart, or a later one.
pub(super) fn reaches(spec: &Spec, upstream: UpstreamChart, version: &str) -> bool {
    let changes = spec.addon_overrides.get(upstream.name);
    let chosen = changes.and_then(|changes| changes.version.as_deref());
    is_at_least(
        chosen.unwrap_or(upstream.pin(&spec.kubernetes_version)),
        version,
    )
}

fn tolerate(taint: &str) -> Value {
    json!({ "key": taint, "operator": "Exists" })
}

fn mount(volume: &str, path: &str) -> Value {
    json!({ "name": volume, "mountPath": path, "readOnly": true })
}

/// The chart joins the two with a colon, which restores a digest too.
fn image(reference: &str) -> Value {
    match reference.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => {
            json!({ "repository": repository, "tag": tag })
        }
        _ => json!({ "repository": reference }),
    }
}
