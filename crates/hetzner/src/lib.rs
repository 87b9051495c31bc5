//! Hetzner Cloud: a cluster's network, firewalls, load balancer, servers and volumes in one project.
//!
//! `api` is the client, `preflight` validates a spec against the cloud, and `steps` leads from what
//! exists to a blueprint. Nothing here knows what runs on a server.

mod addons;
mod adoption;
mod api;
mod autoscaler;
mod catalogue;
mod check;
mod cloud;
mod cloud_labels;
mod controller_resources;
mod cost;
mod credentials;
mod defaults;
mod discovery;
mod evidence;
mod ids;
mod inventory;
mod key_notes;
mod labels;
mod layout;
mod notes;
mod offers;
mod pools;
mod preflight;
mod project;
mod resources;
mod rules;
mod serial;
mod serving;
mod steps;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use kedger_cloud::{
    BootstrapEndpoints, Cloud, Environment, Example, Owner, PoolNetwork, Pools, PreflightResult,
    Provider, ProviderState, Settings,
};
use kedger_engine::Failure;
use kedger_release::UpstreamChart;
use kedger_spec::{
    CloudRules, Defaults, Group, Manifests, Networking, Options, Problem, Role, Spec,
};

pub use labels::{DATA_LABEL, OWNER_LABEL};

use self::catalogue::DEFAULT_IMAGE;
use self::check::{BALANCER_TYPE, SSH_KEY_NAME};

const DEFAULT_TYPE: &str = "cx23";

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
            firewalls: true,
            proxy_protocol: true,
            settings: vec![SSH_KEY_NAME, BALANCER_TYPE, cloud_labels::FIELD],
            group_settings: vec![cloud_labels::FIELD],
            alternative_types: true,
            autoscaler: true,
            ..CloudRules::basic("hetzner")
        }
    }

    async fn complete(
        &self,
        options: &mut Options,
        environment: &Environment,
    ) -> Result<(), Failure> {
        defaults::complete(options, environment).await;
        Ok(())
    }

    async fn machine_types(
        &self,
        environment: &Environment,
    ) -> Result<Vec<kedger_cloud::MachineType>, Failure> {
        offers::machine_types(environment).await
    }

    async fn zones(&self, environment: &Environment) -> Result<Vec<kedger_cloud::Zone>, Failure> {
        offers::zones(environment).await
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

    /// Machines know the API by the load balancer's address, or else by the first control plane's.
    fn fixed_settings(&self, spec: &Spec) -> Settings {
        let kind = if spec.api.declines_balancer {
            "None"
        } else {
            "Public or Internal"
        };
        Settings::from([("spec.api.loadBalancer.type".to_owned(), kind.into())])
    }

    fn needs_api_filter(&self, spec: &Spec) -> bool {
        layout::filters_api(spec)
    }

    fn is_implied_by(&self, store: &str, variable: &dyn Fn(&str) -> Option<String>) -> bool {
        store.starts_with("hos://")
            || store.starts_with("s3://") && variable("HCLOUD_TOKEN").is_some()
    }

    fn serves_downloads(&self) -> bool {
        false
    }

    fn estimate(&self, spec: &Spec) -> PreflightResult {
        preflight::estimate(spec)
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

    /// The API has no name for a project. The provider state records which tokens belong to it instead.
    fn default_location(&self, _environment: &Environment) -> Result<serde_json::Value, Failure> {
        Ok(serde_json::json!({}))
    }

    fn has_credentials(&self, environment: &Environment) -> bool {
        credentials::Credentials::from_environment(environment).is_ok()
    }

    async fn discover(
        &self,
        name: &str,
        environment: &Environment,
    ) -> Result<Vec<String>, Failure> {
        discovery::cluster_ids(name, environment).await
    }

    fn open(
        &self,
        owner: &Owner,
        _home: &serde_json::Value,
        provider_state: Arc<dyn ProviderState>,
    ) -> Result<Box<dyn Cloud>, Failure> {
        Ok(Box::new(cloud::HetznerCloud::new(owner, provider_state)))
    }
}

impl Pools for Hetzner {
    fn name(&self, cluster_id: &str, spec: &Spec, group: &Group, zone: &str) -> String {
        pools::name(cluster_id, &spec.name, &group.name, zone)
    }

    fn pool_network(&self, spec: &Spec, group: &Group, zone: &str, api: SocketAddr) -> PoolNetwork {
        let is_public = layout::is_public_in(spec, group, zone);
        PoolNetwork {
            endpoints: BootstrapEndpoints {
                api,
                downloads: None,
                nat_route: (!is_public).then(|| layout::nat_route(spec)),
                mtu: None,
            },
            provider_prefix: resources::PROVIDER,
            has_controller: addons::is_enabled(spec, UpstreamChart::HCLOUD_CONTROLLER),
            labels: resources::topology(&group.machine_type, zone),
        }
    }
}
