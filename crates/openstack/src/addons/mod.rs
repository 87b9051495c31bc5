//! OpenStack's cloud controller and the Cinder CSI driver, as values for the upstream charts.

mod config;
mod examples;
mod held;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use kedger_cloud::{Addon, Chart, SecretData};
use kedger_engine::Failure;
use kedger_release::UpstreamChart;
use kedger_spec::Spec;
use ring::pbkdf2;
use serde_json::{Value, json};

pub use self::examples::examples;
pub(crate) use self::held::{held_certificate, held_login};
use self::values::Values;
use crate::credentials::{ClientCertificate, Credentials, Method, Scope};
use crate::settings::Settings;

const NAMESPACE: &str = "kube-system";
/// The name that the upstream documentation uses.
pub(crate) const SECRET: &str = "cloud-config";
/// Where both add-ons' pods mount the Secret.
const FOLDER: &str = "/etc/config";
/// Where control planes have them, for the Cinder driver. On workers this folder is empty.
const HOST_FOLDER: &str = "/etc/kedger/cloud-config";
const DIGEST_ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(50_000);

/// Who the add-ons log in as.
#[derive(Clone, Copy)]
pub enum Login<'a> {
    /// The cluster's application credential.
    Own {
        user_id: &'a str,
        name: &'a str,
        secret: &'a str,
    },
    /// Whoever runs kedger.
    Operators,
    /// One that the operator has supplied for the cluster, or that the cluster already has.
    Given(&'a Method, Option<&'a Scope>),
}

/// What the two add-ons must know of a cluster's project.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    /// Both add-ons tag what they create with it, which is how a deletion finds those resources.
    pub cluster_id: &'a str,
    pub credentials: &'a Credentials,
    /// The CAs to trust when the credentials name none, unless the public ones will do.
    pub private_roots: Option<&'a str>,
    pub region: Option<&'a str>,
    pub login: Login<'a>,
    pub client_certificate: Option<&'a ClientCertificate>,
    pub settings: &'a Settings,
    /// Whether the cloud has Octavia.
    pub has_balancers: bool,
    pub balancer_provider: Option<&'a str>,
    /// Whether the network is an existing one, whose range the nodes' security group does not admit.
    pub shares_network: bool,
    pub floating_network_id: Option<&'a str>,
    pub floating_subnet_id: Option<&'a str>,
    /// Whether the storage zones are not the compute zones.
    pub zones_differ: bool,
}

impl Account<'_> {
    /// Each includes the Secret, so that it exists as long as either add-on does.
    pub fn addons(&self, spec: &Spec) -> Result<Vec<Addon>, Failure> {
        let files = config::files(self)?;
        let digest = self.digest(&files);
        let values = Values {
            account: self,
            spec,
            digest: &digest,
        };
        let addon = |upstream: UpstreamChart, purpose: &str, values| Addon {
            name: upstream.name.to_owned(),
            summary: format!("{purpose}; it holds {}", self.held()),
            objects: vec![secret(&files)],
            chart: Some(Chart::pinned(upstream, spec, NAMESPACE, values)),
        };
        let purpose = match self.has_balancers {
            true => "load balancers for Services",
            false => "nodes' addresses",
        };
        let controller = addon(
            UpstreamChart::OPENSTACK_CONTROLLER,
            purpose,
            values.controller(),
        );
        let mut driver = addon(
            UpstreamChart::CINDER_CSI,
            "PersistentVolumes",
            values.driver(),
        );
        let creates_class = self.settings.block_storage.create_storage_class;
        if creates_class.unwrap_or(!spec.addon_settings.omits_storage_class) {
            driver.objects.push(storage_class());
        }
        Ok(vec![controller, driver])
    }

    /// The driver's chart mounts the same volumes in its controller and on every node. So they get
    /// a folder of the host, which only control planes fill.
    pub fn control_plane_files(&self) -> Result<SecretData, Failure> {
        let files = config::files(self)?.into_iter();
        Ok(files
            .map(|(name, text)| (format!("{HOST_FOLDER}/{name}"), text.into()))
            .collect())
    }

    fn held(&self) -> &'static str {
        match self.login {
            Login::Own { .. } | Login::Given(..) => "the cluster's own credential",
            Login::Operators => "your credentials",
        }
    }

    /// A pod reads the files only at startup, so it carries this digest. Whoever may list pods can see
    /// it, and a plain hash would let them try passwords quickly.
    fn digest(&self, files: &BTreeMap<&str, String>) -> String {
        let (salt, text) = (self.cluster_id.as_bytes(), json!(files).to_string());
        let mut digest = [0; 8];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            DIGEST_ROUNDS,
            salt,
            text.as_bytes(),
            &mut digest,
        );
        hex::encode(digest)
    }
}

/// Whether the cluster gets a driver that does not know Cinder by the type `block-storage`.
pub fn driver_needs_volumev3(spec: &Spec, settings: &Settings) -> bool {
    let chart = UpstreamChart::CINDER_CSI;
    let changes = spec.addon_overrides.get(chart.name);
    changes.is_none_or(|changes| changes.enabled != Some(false))
        && settings.block_storage.csi_plugin_image.is_none()
        && !values::reaches(spec, chart, "2.34.0")
}

/// As `data`: a key that is dropped from `stringData` would stay in the Secret.
fn secret(files: &BTreeMap<&str, String>) -> Value {
    let encoded = files
        .iter()
        .map(|(name, text)| (name, BASE64_STANDARD.encode(text)));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": SECRET, "namespace": NAMESPACE },
        "data": BTreeMap::from_iter(encoded),
    })
}

/// Named as in kOps. The chart's own StorageClasses choose a volume's zone before its pod is scheduled.
fn storage_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {
            "name": "default",
            "annotations": { "storageclass.kubernetes.io/is-default-class": "true" },
        },
        "provisioner": "cinder.csi.openstack.org",
        "allowVolumeExpansion": true,
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}
