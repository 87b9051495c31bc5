//! OpenStack: a cluster's network, security groups, load balancer, servers and volumes in one project.
//!
//! `api` is the client, `preflight` validates a spec against the services and chooses a `layout`,
//! and `steps` and `removal` lead from what exists to a blueprint or to nothing. Nothing here knows
//! what runs on a server.

mod access;
mod addon_login;
mod addons;
pub mod api;
mod catalogue;
pub mod changes;
mod check;
mod cloud;
mod completion;
pub mod credentials;
mod discovery;
mod flags;
mod instances;
mod inventory;
mod layout;
mod listing;
mod marks;
mod model;
mod notes;
mod offers;
mod preflight;
mod project;
mod removal;
mod resources;
mod rules;
mod serial;
mod service;
pub mod settings;
mod steps;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use async_trait::async_trait;
use kedger_cloud::{Cloud, Environment, Example, Owner, PreflightResult, Provider, ProviderState};
use kedger_engine::Failure;
use kedger_spec::{CloudRules, Group, Manifests, Options, Problem, Spec};

pub use rules::rules;

use self::credentials::Credentials;

/// The `openstack` cloud.
#[derive(Clone, Copy, Debug)]
pub struct OpenStack;

#[async_trait]
impl Provider for OpenStack {
    fn rules(&self) -> CloudRules {
        rules()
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
        check::problems(manifests)
    }

    async fn complete(
        &self,
        options: &mut Options,
        environment: &Environment,
    ) -> Result<(), Failure> {
        completion::complete(options, environment).await
    }

    fn machine_settings(&self, spec: &Spec, group: &Group, zone: &str) -> kedger_cloud::Settings {
        changes::of_machine(spec, group, zone)
    }

    fn fixed_settings(&self, spec: &Spec) -> kedger_cloud::Settings {
        changes::of_cluster(spec)
    }

    fn is_implied_by(&self, store: &str, _variable: &dyn Fn(&str) -> Option<String>) -> bool {
        store.starts_with("swift://")
    }

    fn serves_downloads(&self) -> bool {
        false
    }

    fn estimate(&self, spec: &Spec) -> PreflightResult {
        preflight::estimate(spec)
    }

    fn addon_examples(&self, spec: &Spec) -> Vec<Example> {
        addons::examples(spec)
    }

    /// Only Keystone can tell the project's ID, so the provider state records it instead.
    fn default_location(&self, _environment: &Environment) -> Result<serde_json::Value, Failure> {
        Ok(serde_json::json!({}))
    }

    fn has_credentials(&self, environment: &Environment) -> bool {
        Credentials::from_environment(environment).is_ok()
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
        Ok(Box::new(cloud::OpenStackCloud::new(owner, provider_state)))
    }
}
