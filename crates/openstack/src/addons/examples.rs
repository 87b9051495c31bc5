//! The values for example configurations, with what the upstream charts must render from them.

use std::collections::BTreeMap;

use kedger_cloud::Example;
use kedger_spec::Spec;
use serde_json::{Value, json};

use super::{Account, FOLDER, Login, SECRET};
use crate::credentials::{Credentials, Method};
use crate::settings::{BlockStorage, Settings};

/// It looks like a number, as a random ID may.
const CLUSTER_ID: &str = "12345678";
const IMAGE: &str = "registry.example:5000/cinder:v1";

/// Both add-ons for the spec's Kubernetes version, with every value that a setting can add, and
/// the driver once more with the chart's own image.
pub fn examples(spec: &Spec) -> Vec<Example> {
    let credentials = Credentials {
        source: "an example".to_owned(),
        auth_url: "https://keystone.example/v3".to_owned(),
        method: Method::Token("example".into()),
        scope: None,
        region: None,
        ca_pem: None,
        insecure: false,
        client_certificate: None,
        endpoints: BTreeMap::new(),
    };
    let settings = Settings {
        block_storage: BlockStorage {
            csi_plugin_image: Some(IMAGE.to_owned()),
            metrics_enabled: Some(true),
            ..BlockStorage::default()
        },
        ..Settings::default()
    };
    let account = Account {
        cluster_id: CLUSTER_ID,
        credentials: &credentials,
        private_roots: None,
        client_certificate: None,
        region: None,
        login: Login::Own {
            user_id: "example",
            name: "example",
            secret: "example",
        },
        settings: &settings,
        has_balancers: true,
        balancer_provider: None,
        shares_network: false,
        floating_network_id: None,
        floating_subnet_id: None,
        zones_differ: true,
    };
    let spec = Spec {
        addon_overrides: BTreeMap::new(),
        ..spec.clone()
    };
    // Only a token, or a value that cannot be written, is refused.
    let addons = account.addons(&spec).unwrap_or_default();
    let plain = Account {
        settings: &Settings::default(),
        ..account
    };
    let plain = plain.addons(&spec).unwrap_or_default().pop();
    let addons = addons.into_iter().chain(plain);
    addons
        .zip([controller(), driver(), Vec::new()])
        .map(|(addon, expected)| Example { addon, expected })
        .collect()
}

fn controller() -> Vec<(&'static str, Value)> {
    let parts = [
        json!({ "name": "CLUSTER_NAME", "value": CLUSTER_ID }),
        json!({ "name": "CLOUD_CONFIG", "value": format!("{FOLDER}/cloud.conf") }),
        json!({ "mountPath": FOLDER }),
        json!({ "secretName": SECRET }),
        json!({ "hostNetwork": true }),
        json!("--controllers=cloud-node,cloud-node-lifecycle,service"),
    ];
    parts.map(|part| ("DaemonSet", part)).into()
}

fn driver() -> Vec<(&'static str, Value)> {
    let mut expected = vec![
        (
            "Deployment",
            json!({ "name": "CLUSTER_NAME", "value": CLUSTER_ID }),
        ),
        // Either the provisioner's gate or the driver's flag.
        ("Deployment", json!("opology=false")),
        ("DaemonSet", json!({ "hostNetwork": true })),
    ];
    for kind in ["Deployment", "DaemonSet"] {
        let parts = [
            json!({ "name": "cloud-config", "hostPath": { "path": super::HOST_FOLDER, "type": "DirectoryOrCreate" } }),
            json!({ "mountPath": FOLDER }),
            json!({ "image": IMAGE }),
        ];
        expected.extend(parts.map(|part| (kind, part)));
    }
    expected
}
