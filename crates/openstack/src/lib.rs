//! OpenStack: a cluster's network, security groups, balancer, servers and volumes in one project.
//!
//! `api` speaks to the services, `preflight` holds a spec against them and chooses a `layout`,
//! and `steps` and `removal` lead from what exists to a blueprint or to nothing. Nothing here knows
//! what runs on a server.

mod access;
mod addons;
pub mod api;
mod catalogue;
pub mod changes;
mod check;
mod cloud;
mod completion;
pub mod credentials;
mod flags;
mod layout;
mod marks;
mod model;
mod notes;
mod preflight;
mod project;
mod removal;
mod rules;
pub mod settings;
mod sightings;
mod steps;
mod stock;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use kedger_cloud::{Cloud, Example, Notebook, Offer, Owner, Provider};
use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::{CloudRules, Group, Manifests, Options, Problem, Spec};

pub use rules::rules;

use self::api::{Client, Service};
use self::credentials::Credentials;
use self::model::{Network, Port, Resource, Router, SecurityGroup, Server, Subnet, Volume};

/// Nova takes 65,535 characters of base64.
const USER_DATA_LIMIT: usize = 65_535 / 4 * 3;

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
        let architectures = spec
            .groups
            .iter()
            .map(|group| (group.name.clone(), Arch::Amd64));
        Offer {
            architectures: architectures.collect(),
            has_controller: true,
            user_data_limit: Some(USER_DATA_LIMIT),
            ..Offer::default()
        }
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
        let client = &Client::new(Credentials::from_environment()?)?;
        let volumes = async {
            match client.has(Service::Volume).await? {
                true => owners::<Volume>(client, name).await,
                false => Ok(Vec::new()),
            }
        };
        // Whatever else a cluster has rests on one of these.
        let (a, b, c, d, e, f, g) = tokio::try_join!(
            owners::<Network>(client, name),
            owners::<Subnet>(client, name),
            owners::<Router>(client, name),
            owners::<SecurityGroup>(client, name),
            owners::<Port>(client, name),
            owners::<Server>(client, name),
            volumes,
        )?;
        Ok(BTreeSet::from_iter([a, b, c, d, e, f, g].concat())
            .into_iter()
            .collect())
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

/// The IDs of the clusters of a name that have something of a kind in the project.
async fn owners<T: Resource>(client: &Client, cluster: &str) -> Result<Vec<String>, Failure> {
    let things: Vec<T> = project::list_own(client).await?;
    let marks = things
        .iter()
        .filter_map(Resource::mark)
        .filter(|mark| mark.cluster == cluster);
    Ok(marks.map(|mark| mark.id.to_owned()).collect())
}
