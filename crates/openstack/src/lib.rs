//! OpenStack: a cluster's network, security groups, balancer, servers and volumes in one project.
//!
//! `api` speaks to the services, `preflight` holds a spec against them and chooses a `layout`,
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
mod inventory;
mod layout;
mod listing;
mod marks;
mod model;
mod notes;
mod preflight;
mod project;
mod removal;
mod rules;
mod serial;
mod service;
pub mod settings;
mod sightings;
mod steps;
mod stock;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use async_trait::async_trait;
use kedger_cloud::{Cloud, Example, Notebook, Offer, Owner, Provider};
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

    fn check(&self, manifests: &Manifests) -> Vec<Problem> {
        check::problems(manifests)
    }

    fn check_new(&self, manifests: &Manifests) -> Vec<Problem> {
        check::new_problems(manifests)
    }

    async fn complete(&self, options: &mut Options) -> Result<(), Failure> {
        completion::complete(options).await
    }

    fn machine_settings(&self, spec: &Spec, group: &Group, zone: &str) -> kedger_cloud::Settings {
        changes::of_machine(spec, group, zone)
    }

    fn fixed_settings(&self, spec: &Spec) -> kedger_cloud::Settings {
        changes::of_cluster(spec)
    }

    fn serves_downloads(&self) -> bool {
        false
    }

    fn estimate(&self, spec: &Spec) -> Offer {
        preflight::estimate(spec)
    }

    fn addon_examples(&self, spec: &Spec) -> Vec<Example> {
        addons::examples(spec)
    }

    /// Only Keystone can tell the project's ID, so the notebook records it instead.
    fn home(&self) -> Result<serde_json::Value, Failure> {
        Ok(serde_json::json!({}))
    }

    fn has_credentials(&self) -> bool {
        Credentials::from_environment().is_ok()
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
        Ok(Box::new(cloud::OpenStackCloud::new(owner, notebook)))
    }
}
