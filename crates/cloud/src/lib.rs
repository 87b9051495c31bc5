//! The interface of every cloud: a catalogue, an inventory, the steps from that to a blueprint, and
//! data for diagnosis. It implements no cloud itself, and knows nothing of what runs on a machine.

mod addon;
mod blueprint;
mod catalogue;
mod check;
mod credential;
mod deletion;
mod environment;
mod firewall;
mod infrastructure;
mod listeners;
mod pool;
mod preflight;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use kedger_engine::{Done, Failure, Graph, Progress};
use kedger_spec::{CloudRules, Group, Manifests, Options, Problem, Spec};
use secrecy::SecretString;
use tokio::net::TcpStream;

pub use addon::{Addon, Chart, Example};
pub use blueprint::{Blueprint, Downloads, MachinePlan, VolumePlan};
pub use catalogue::{MachineType, Price, Stock, Zone};
pub use check::check_ssh_access;
pub use credential::{AddonCredential, SecretData};
pub use deletion::{DeleteOptions, Kept, Services, blocked};
pub use environment::Environment;
pub use firewall::describe_rule_changes;
pub use infrastructure::{
    Api, BootstrapEndpoints, CloudInstance, Infrastructure, Machine, NatRoute, TargetHealth,
    UserData,
};
pub use listeners::{Forward, Listeners};
pub use pool::{POOL_LABEL, PoolNetwork, PoolPlan, Pools};
pub use preflight::{Cost, Intent, PreflightErrors, PreflightResult, Quota};

/// Settings, by their user-facing names.
pub type Settings = BTreeMap<String, serde_json::Value>;

/// The name, among [`Provider::machine_settings`], of the subnet that a machine is in.
pub const SUBNET_SETTING: &str = "subnet";

/// A kind of cloud, before any credentials are needed.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Its name, its defaults and what manifests may ask of it.
    fn rules(&self) -> CloudRules;

    /// Fills in what the flags of `create cluster` leave to the cloud, such as machine types. It
    /// must send no request when nothing is left to fill in, since a dry run needs no credentials.
    async fn complete(
        &self,
        _options: &mut Options,
        _environment: &Environment,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// The machine types that it offers, in all its zones.
    async fn machine_types(&self, _environment: &Environment) -> Result<Vec<MachineType>, Failure> {
        Err(Failure::permanent(format!(
            "the {} cloud has no machine types to choose from",
            self.rules().name
        )))
    }

    async fn zones(&self, _environment: &Environment) -> Result<Vec<Zone>, Failure> {
        let zone = self.rules().default_zone.map(|name| Zone {
            name,
            region: None,
            description: None,
        });
        Ok(Vec::from_iter(zone))
    }

    /// Validates the settings that only this cloud reads.
    fn check(&self, manifests: &Manifests) -> Vec<Problem>;

    /// Stricter checks for manifests that are about to be stored. Manifests that an earlier kedger
    /// stored are exempt, so that they still load.
    fn check_new(&self, _manifests: &Manifests) -> Vec<Problem> {
        Vec::new()
    }

    /// The cloud-specific settings that apply to a group's machine in `zone` only at creation.
    fn machine_settings(&self, _spec: &Spec, _group: &Group, _zone: &str) -> Settings {
        Settings::new()
    }

    /// The cloud-specific settings that are immutable once the cluster is built.
    fn fixed_settings(&self, _spec: &Spec) -> Settings {
        Settings::new()
    }

    /// Whether its machines download from a folder on this computer, which the cloud serves to
    /// them, rather than from the internet.
    fn serves_downloads(&self) -> bool;

    /// Whether the control planes must enforce `kubernetesApiAccess`, because the load balancer cannot.
    /// It then sends the PROXY protocol to their [filter ports](Forward::filter_port).
    fn needs_api_filter(&self, _spec: &Spec) -> bool {
        false
    }

    /// Whether a state store at that address implies this cloud, when no cloud is specified.
    fn is_implied_by(&self, _store: &str, _variable: &dyn Fn(&str) -> Option<String>) -> bool {
        false
    }

    /// Whether its clusters live on this computer, so that their state may too.
    fn is_on_this_computer(&self) -> bool {
        false
    }

    /// Where its machines find the folder of [`Cloud::share_folder`], if they can be given one.
    fn shared_folder(&self) -> Option<&'static str> {
        None
    }

    /// The likely preflight result for a spec, without sending any request.
    fn estimate(&self, spec: &Spec) -> PreflightResult;

    /// The add-ons that are unavailable for the spec's Kubernetes version, each with the consequence.
    fn left_out(&self, _spec: &Spec) -> Vec<String> {
        Vec::new()
    }

    /// Its support for autoscaled pools, if its rules say that it has an autoscaler.
    fn pools(&self) -> Option<&'static dyn Pools> {
        None
    }

    /// Its add-ons for a spec of any cloud, with dummy credentials.
    fn addon_examples(&self, _spec: &Spec) -> Vec<Example> {
        Vec::new()
    }

    /// Where a new cluster would live. This is stored before anything is created and passed to every
    /// later [`Provider::open`], so that a changed environment cannot hide the cluster.
    fn default_location(&self, environment: &Environment) -> Result<serde_json::Value, Failure>;

    /// Whether the environment has any credentials for this cloud.
    fn has_credentials(&self, _environment: &Environment) -> bool {
        true
    }

    /// The IDs of the clusters of that name, found by their resources' ownership labels. Such a cluster
    /// is then opened with [`Provider::default_location`] and an empty provider state.
    async fn discover(
        &self,
        _name: &str,
        _environment: &Environment,
    ) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// Opens the cloud for one cluster.
    fn open(
        &self,
        owner: &Owner,
        home: &serde_json::Value,
        provider_state: Arc<dyn ProviderState>,
    ) -> Result<Box<dyn Cloud>, Failure>;
}

/// The cluster that resources belong to. Only its random `id` proves that, never its name.
#[derive(Clone, Debug)]
pub struct Owner {
    pub id: String,
    pub name: String,
    /// The public half of the cluster's own SSH key; empty when it is only being deleted.
    pub ssh_key: String,
    /// Stored only in the cluster's state, for the cluster's own cloud credential. Like `ssh_key`, it is
    /// empty when the cluster is only being deleted.
    pub secret: SecretString,
    /// Where the cloud's credentials are found.
    pub environment: Environment,
    /// Whether it may have autoscaled machines, which can take an extra request to find.
    pub has_pools: bool,
}

/// A cloud's notes in the cluster's state, about resources that cannot be labelled with the cluster's ID.
#[async_trait]
pub trait ProviderState: Send + Sync {
    fn notes(&self) -> BTreeSet<String>;

    /// Stores a note. Call it before creating the resource.
    async fn note(&self, note: String) -> Result<(), Failure>;

    /// Removes a note. Call it once the resource is deleted.
    async fn remove_note(&self, note: &str) -> Result<(), Failure>;

    /// Whether the notes may be lost if the run is killed.
    fn is_provisional(&self) -> bool {
        false
    }
}

/// One cluster's part of a cloud.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// Validates the spec against the catalogue, changing nothing, and returns all errors at once.
    async fn preflight(
        &self,
        spec: &Spec,
        listeners: Listeners,
        intent: Intent,
    ) -> Result<PreflightResult, Vec<Failure>>;

    /// The CIDR of an existing network that a spec may use, on a cloud whose networks have one.
    async fn network_range(&self, _network: &str) -> Result<Option<Ipv4Net>, Failure> {
        Ok(None)
    }

    /// Starts a machine, on a cloud where an interrupted run can leave one that never ran.
    async fn start_machine(&self, _name: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Finds everything that the cluster owns, including partly created resources.
    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure>;

    /// The serial of the latest state that has changed the cluster, in as few requests as possible.
    async fn serial(&self) -> Result<Option<Serial>, Failure> {
        Ok(self.inventory().await?.serial())
    }

    /// Records that serial. It does nothing while the cluster has no resource that could carry it.
    async fn set_serial(&self, serial: u64) -> Result<(), Failure>;

    /// Called before a deletion, on a cloud where a Service can ask for a resource to be retained.
    async fn review_services(&self, _services: Services<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// The inventory for a deletion, with the resources that the cluster's controllers provably created.
    /// Proof of ownership that the deletion would destroy is first saved in the provider state.
    async fn deletion_inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        self.inventory().await
    }

    /// Its controllers and drivers, for a spec that passed preflight.
    fn addons(&self, _spec: &Spec) -> Result<Vec<Addon>, Failure> {
        Ok(Vec::new())
    }

    /// How its add-ons log in, if they do.
    fn addon_credential(&self) -> Option<&dyn AddonCredential> {
        None
    }

    /// The autoscaler add-on, configured for these pools.
    fn autoscaler(&self, spec: &Spec, _pools: &[PoolPlan]) -> Result<Addon, Failure> {
        Err(Failure::permanent(format!(
            "the {} cloud has no autoscaler",
            spec.cloud
        )))
    }

    /// Opens a TCP connection to a machine, if that takes more than this computer's own network.
    async fn dial(&self, _address: SocketAddr) -> Option<io::Result<TcpStream>> {
        None
    }

    /// Only the cluster's machines. This is polled every few seconds, so it should cost one request.
    async fn instances(&self) -> Result<Vec<CloudInstance>, Failure> {
        Ok(self.inventory().await?.machines())
    }

    /// What the cluster costs in a month as it is now, on a cloud that has prices.
    async fn monthly_price(&self) -> Result<Option<Price>, Failure> {
        Ok(None)
    }

    /// Sets the load balancer's targets to the control planes that are not withdrawn, and nothing else.
    async fn sync_targets(&self, blueprint: &Blueprint) -> Result<(), Failure>;

    /// Reserves capacity for these machines, before those that they replace are removed. The next
    /// [`Inventory::converge`] creates them from it, and releases what is unused.
    async fn reserve_machines(
        &self,
        _spec: &Spec,
        _machines: &[MachinePlan],
        _progress: &Progress,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Removes one of the cluster's machines, if it exists, as if it had been lost. Its volumes and
    /// its address stay for a replacement, or until a blueprint no longer has them.
    async fn remove_machine(&self, name: &str) -> Result<(), Failure>;

    /// Lets a machine write to a folder on this computer, from now on, in place of any earlier one.
    async fn share_folder(&self, machine: &str, _folder: &Path) -> Result<(), Failure> {
        Err(Failure::permanent(format!(
            "{machine} cannot be given a folder"
        )))
    }

    /// The health of each target of the API's load balancer, combined over all the blueprint's ports.
    /// Empty if there is no load balancer.
    async fn balancer_health(&self, _blueprint: &Blueprint) -> Result<Vec<TargetHealth>, Failure> {
        Ok(Vec::new())
    }

    /// The tail of a machine's console log, for diagnosis when it is unreachable.
    async fn console(&self, machine: &str) -> Result<String, Failure>;
}

/// The number of the latest state that has changed a cluster, as its cloud has recorded it.
#[derive(Clone, Debug)]
pub struct Serial {
    pub value: u64,
    /// How to remove it by hand, as a clause such as "run `hcloud volume remove-label`".
    pub removal: String,
}

/// A snapshot of the resources that a cluster owns, from which steps are planned.
pub trait Inventory: Send + Sync {
    fn machines(&self) -> Vec<CloudInstance>;

    /// See [`Cloud::serial`].
    fn serial(&self) -> Option<Serial>;

    /// The names of the cluster's etcd volumes that are not among `known`.
    fn volumes_besides(&self, known: &[String]) -> Vec<String>;

    /// The current cost, and the blueprint's once the `outdated` machines are replaced, on a cloud that
    /// has prices.
    fn cost(&self, _blueprint: &Blueprint, _outdated: &BTreeSet<String>) -> Option<Cost> {
        None
    }

    /// Declares the steps that create what the blueprint has and remove what it does not. A load
    /// balancer sends nothing to the control planes' filters before the steps in `filters` have ended.
    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
        filters: &[Done],
    ) -> Result<Infrastructure, Failure>;

    /// Declares the removal of everything: the plan towards an empty blueprint.
    fn clear<'a>(&'a self, graph: &mut Graph<'a>, delete_options: DeleteOptions);

    /// What [`Inventory::clear`] keeps: users' data, and resources whose ownership is uncertain.
    fn kept(&self, _options: DeleteOptions) -> Vec<Kept> {
        Vec::new()
    }

    /// If the cluster's deletion protection is set in the cloud, how to remove it by hand.
    fn protection(&self) -> Option<String> {
        None
    }
}
