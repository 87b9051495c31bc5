//! Hetzner's cloud controller and CSI driver, as values for the upstream charts.

use std::collections::BTreeMap;

use kedger_cloud::{Addon, Chart, Example};
use kedger_release::UpstreamChart;
use kedger_spec::{Role, Spec};
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::api::{Firewall, Network, SshKey};
use crate::credentials::DEFAULT_ENDPOINT;
use crate::labels::DATA_LABEL;
use crate::project::Project;
use crate::project::cluster_token::{KEY, SECRET};

const NAMESPACE: &str = "kube-system";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// What the controllers must know of a cluster's project.
pub(crate) struct Account<'a> {
    pub cluster_id: &'a str,
    pub cluster_name: &'a str,
    pub token: SecretString,
    pub endpoint: &'a str,
    /// This and the next two are IDs, once the resources exist.
    pub network: String,
    pub ssh_key: String,
    pub node_firewall: String,
}

impl<'a> Account<'a> {
    pub fn of(project: &'a Project, spec: &Spec) -> Self {
        let (naming, ids) = (&project.naming, &project.ids);
        let network = spec.network_id.clone().unwrap_or_else(|| naming.network());
        Self {
            cluster_id: &naming.0.id,
            cluster_name: &naming.0.name,
            token: project.token_for_addons(),
            endpoint: &project.credentials.endpoint,
            network: ids.id_or_name::<Network>(&network),
            ssh_key: ids.id_or_name::<SshKey>(&naming.ssh_key()),
            node_firewall: ids.id_or_name::<Firewall>(&naming.firewall(Role::Node)),
        }
    }

    pub fn example() -> Self {
        Self {
            cluster_id: "example-id",
            cluster_name: "example",
            token: "example".into(),
            endpoint: "https://hetzner.example/v1",
            network: "11".to_owned(),
            ssh_key: "12".to_owned(),
            node_firewall: "13".to_owned(),
        }
    }

    /// The environment variables by which each controller reaches the API that the token is for.
    pub fn api_variables(&self, spec: &Spec) -> BTreeMap<String, String> {
        let mut variables = spec.proxy_variables();
        if self.endpoint != DEFAULT_ENDPOINT {
            variables.insert("HCLOUD_ENDPOINT".to_owned(), self.endpoint.to_owned());
        }
        variables
    }

    /// Each includes the Secret, so that it exists as long as either add-on does.
    pub fn addons(&self, spec: &Spec) -> [Addon; 2] {
        let addon = |upstream: UpstreamChart, summary: &str, values| Addon {
            name: upstream.name.to_owned(),
            summary: summary.to_owned(),
            objects: vec![self.secret()],
            chart: Some(Chart::pinned(upstream, spec, NAMESPACE, values)),
        };
        [
            addon(
                UpstreamChart::HCLOUD_CONTROLLER,
                "load balancers for Services; it holds the token",
                self.controller(spec),
            ),
            addon(
                UpstreamChart::HCLOUD_CSI,
                "PersistentVolumes; it holds the token",
                self.driver(spec),
            ),
        ]
    }

    /// Under the name and keys that both charts look for.
    fn secret(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": SECRET, "namespace": NAMESPACE },
            "stringData": { KEY: self.token.expose_secret(), "network": self.network },
        })
    }

    pub fn controller(&self, spec: &Spec) -> Value {
        let mut tolerations = spec.control_plane_tolerations();
        // It must not wait for a pod network, which may be waiting for its addresses.
        tolerations.push(json!({ "key": "node.kubernetes.io/not-ready", "effect": "NoSchedule" }));
        let mut values = json!({
            // This gives nodes their private addresses, and the pod the host's network, from which
            // it asks the metadata service whether its server is attached.
            "networking": { "enabled": true, "clusterCIDR": spec.pod_cidr },
            // kedger creates the routes, and the controller would delete those it does not know.
            "args": { "configure-cloud-routes": "false", "secure-port": "0" },
            "env": {
                "HCLOUD_NETWORK_ROUTES_ENABLED": { "value": "false" },
                "HCLOUD_INSTANCES_ZONE_LABEL_ENABLED": { "value": "false" },
                "HCLOUD_LOAD_BALANCERS_LOCATION": { "value": location(spec) },
                // Firewalls block load balancers from the nodes' public addresses.
                "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": { "value": "true" },
            },
            // With neither this nor a secure port, a new pod can start on the host beside the old.
            "monitoring": { "enabled": false },
            "nodeSelector": { CONTROL_PLANE: spec.distribution.control_plane_label() },
            "additionalTolerations": tolerations,
            "podAnnotations": self.restart_with_token(),
        });
        // It also reads the network only at startup.
        values["podAnnotations"]["kedger/network"] = json!(self.network);
        let own = &spec.addon_settings.cloud_controller;
        own.set_pod_values(&mut values);
        for (flag, value) in &own.flags {
            values["args"][flag] = json!(value);
        }
        if !own.disabled.is_empty() {
            values["args"]["controllers"] = own.controllers().join(",").into();
        }
        if spec.uses_ipvs() {
            // IPVS would bind the load balancer's private address on every node, which could then not
            // answer its health checks.
            values["env"]["HCLOUD_LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS"] =
                json!({ "value": "true" });
        }
        for (name, value) in self.api_variables(spec) {
            values["env"][name] = json!({ "value": value });
        }
        values
    }

    pub fn driver(&self, spec: &Spec) -> Value {
        let mut values = json!({
            "controller": {
                "volumeExtraLabels": { DATA_LABEL: self.cluster_id },
                // It cannot use the host network, so it must not depend on the metadata service.
                "hcloudVolumeDefaultLocation": location(spec),
                // It still queries that service once at startup, and waits for the timeout.
                "livenessProbe": { "initialDelaySeconds": 60 },
                "nodeSelector": { CONTROL_PLANE: spec.distribution.control_plane_label() },
                "tolerations": spec.control_plane_tolerations(),
                "priorityClassName": "system-cluster-critical",
                "podAnnotations": self.restart_with_token(),
            },
            // Only the metadata service tells a node's plug-in which server it is on.
            "node": { "hostNetwork": true, "priorityClassName": "system-node-critical" },
        });
        if spec.addon_settings.omits_storage_class {
            values["storageClasses"] = json!([]);
        }
        let variables = self.api_variables(spec).into_iter();
        let variables = variables.map(|(name, value)| json!({ "name": name, "value": value }));
        if variables.len() > 0 {
            values["controller"]["extraEnvVars"] = variables.collect();
        }
        values
    }

    /// A pod reads the token only at startup.
    fn restart_with_token(&self) -> Value {
        let hash = digest(
            &SHA256,
            format!("{} {}", self.cluster_id, self.token.expose_secret()).as_bytes(),
        );
        json!({ "kedger/token-digest": format!("{:.16}", hex::encode(hash)) })
    }
}

pub(crate) fn is_enabled(spec: &Spec, chart: UpstreamChart) -> bool {
    let changes = spec.addon_overrides.get(chart.name);
    changes.is_none_or(|changes| changes.enabled != Some(false))
}

/// The add-ons that have no version for the cluster's Kubernetes, each with the consequence.
pub(crate) fn left_out(spec: &Spec) -> Vec<String> {
    let (driver, kubernetes) = (UpstreamChart::HCLOUD_CSI, &spec.kubernetes_version);
    let is_wanted = is_enabled(spec, driver);
    let note = format!(
        "{} is left out, since no version serves both Kubernetes 1.{} and today's Hetzner API: there is no storage class, and PersistentVolumeClaims get no volumes until the cluster is upgraded",
        driver.name, kubernetes.minor
    );
    Vec::from_iter((is_wanted && !driver.serves(kubernetes)).then_some(note))
}

/// The default location of load balancers and volumes.
fn location(spec: &Spec) -> &str {
    spec.subnets.first().map_or("", |subnet| &subnet.zone)
}

pub(crate) fn examples(spec: &Spec) -> Vec<Example> {
    let account = Account::example();
    let variable =
        |name: &str, value: &str| ("Deployment", json!({ "name": name, "value": value }));
    let token = (
        "Deployment",
        json!({ "secretKeyRef": { "name": "hcloud", "key": "token" } }),
    );
    let controller = vec![
        token.clone(),
        (
            "Deployment",
            json!({ "secretKeyRef": { "name": "hcloud", "key": "network" } }),
        ),
        ("Deployment", json!({ "hostNetwork": true })),
        (
            "Deployment",
            json!(format!("--cluster-cidr={}", spec.pod_cidr)),
        ),
        ("Deployment", json!("--configure-cloud-routes=false")),
        variable("HCLOUD_ENDPOINT", account.endpoint),
        variable("HCLOUD_NETWORK_ROUTES_ENABLED", "false"),
        variable("HCLOUD_LOAD_BALANCERS_LOCATION", location(spec)),
    ];
    let mut driver = vec![
        token,
        variable(
            "HCLOUD_VOLUME_EXTRA_LABELS",
            &format!("{DATA_LABEL}=example-id"),
        ),
        variable("HCLOUD_ENDPOINT", account.endpoint),
        variable("HCLOUD_VOLUME_DEFAULT_LOCATION", location(spec)),
        ("DaemonSet", json!({ "hostNetwork": true })),
    ];
    driver.extend((!spec.addon_settings.omits_storage_class).then(|| {
        let mark = json!({ "storageclass.kubernetes.io/is-default-class": "true" });
        ("StorageClass", mark)
    }));
    let pairs = account.addons(spec).into_iter().zip([controller, driver]);
    pairs
        .map(|(addon, expected)| Example { addon, expected })
        .collect()
}
