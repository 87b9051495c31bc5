//! Hetzner Cloud: a cluster's network, firewalls, balancer, servers and volumes in one project.
//!
//! `api` speaks to the cloud, `preflight` holds a spec against it, and `steps` leads from what
//! exists to a blueprint. Nothing here knows what runs on a server.

mod addons;
mod adoption;
mod api;
mod autoscaler;
mod catalogue;
mod check;
mod cloud;
mod cloud_labels;
mod cluster_token;
mod cost;
mod credentials;
mod defaults;
mod discovery;
mod evidence;
mod ids;
mod key_notes;
mod labels;
mod layout;
mod notes;
mod offspring;
mod pools;
mod preflight;
mod project;
mod serial;
mod serving;
mod steps;
mod stock;

use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use kedger_cloud::{Cloud, Example, Notebook, Offer, Owner, Pools, Provider, Settings};
use kedger_engine::Failure;
use kedger_spec::{
    CloudRules, Defaults, Group, Manifests, Networking, Options, Problem, Role, Spec,
};

pub use labels::{DATA_LABEL, OWNER_LABEL};

const DEFAULT_IMAGE: &str = "ubuntu-24.04";
const DEFAULT_TYPE: &str = "cx23";

/// Names a key of the project that servers get beside the cluster's own.
const SSH_KEY_NAME: &str = "sshKeyName";

/// The `hetzner` cloud.
#[derive(Clone, Copy, Debug)]
pub struct Hetzner;

#[async_trait]
impl Provider for Hetzner {
    fn rules(&self) -> CloudRules {
        CloudRules {
            defaults: Defaults {
                image: Some(DEFAULT_IMAGE.to_owned()),
                machine_type: Some(DEFAULT_TYPE.to_owned()),
                machine_types_by_zone: defaults::types_by_location(),
                network_cidr: Some(const { Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16) }),
                pods_in_network: true,
                ..Defaults::kops()
            },
            networking: Networking::COMMON.into(),
            roles: vec![Role::ControlPlane, Role::Node, Role::Bastion],
            needs_gateway: true,
            settings: vec![SSH_KEY_NAME, cloud_labels::FIELD],
            group_settings: vec![cloud_labels::FIELD],
            alternative_types: true,
            autoscaler: true,
            ..CloudRules::basic("hetzner")
        }
    }

    async fn complete(&self, options: &mut Options) -> Result<(), Failure> {
        defaults::complete(options).await;
        Ok(())
    }

    fn check(&self, manifests: &Manifests) -> Vec<Problem> {
        check::problems(&manifests.cluster)
    }

    fn check_new(&self, manifests: &Manifests) -> Vec<Problem> {
        cloud_labels::problems(manifests)
    }

    fn machine_settings(&self, spec: &Spec, group: &Group, zone: &str) -> Settings {
        let values = [
            (
                "public address",
                layout::is_public_in(spec, group, zone).into(),
            ),
            (
                SSH_KEY_NAME,
                spec.settings.get(SSH_KEY_NAME).cloned().into(),
            ),
        ];
        values.map(|(name, value)| (name.to_owned(), value)).into()
    }

    fn is_implied_by(&self, store: &str, variable: &dyn Fn(&str) -> Option<String>) -> bool {
        store.starts_with("hos://")
            || store.starts_with("s3://") && variable("HCLOUD_TOKEN").is_some()
    }

    fn serves_downloads(&self) -> bool {
        false
    }

    fn estimate(&self, spec: &Spec) -> Offer {
        let architectures = spec.groups.iter().map(|group| {
            let arch = catalogue::likely_architecture(&group.machine_type);
            (group.name.clone(), arch)
        });
        Offer {
            architectures: architectures.collect(),
            mtu: Some(1450),
            mac_prefix: Some("86:"),
            has_controller: true,
            user_data_limit: Some(32 << 10),
            notes: layout::notes(spec),
            obstacles: Vec::new(),
            quotas: Vec::new(),
        }
    }

    fn left_out(&self, spec: &Spec) -> Vec<String> {
        addons::left_out(spec)
    }

    fn pools(&self) -> Option<&'static dyn Pools> {
        Some(&Self)
    }

    fn addon_examples(&self, spec: &Spec) -> Vec<Example> {
        let mut examples = addons::examples(spec);
        examples.extend(autoscaler::example(spec));
        examples
    }

    /// The API has no name for a project. The notebook records which tokens belong to it instead.
    fn home(&self) -> Result<serde_json::Value, Failure> {
        Ok(serde_json::json!({}))
    }

    fn has_credentials(&self) -> bool {
        credentials::Credentials::from_environment().is_ok()
    }

    async fn discover(&self, name: &str) -> Result<Vec<String>, Failure> {
        discovery::cluster_ids(name).await
    }

    fn open(
        &self,
        owner: &Owner,
        _home: &serde_json::Value,
        notebook: Arc<dyn Notebook>,
    ) -> Result<Box<dyn Cloud>, Failure> {
        Ok(Box::new(cloud::HetznerCloud::new(owner, notebook)))
    }
}
