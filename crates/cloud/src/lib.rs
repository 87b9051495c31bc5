//! What every cloud provides: a catalogue, an inventory, the steps from one to a blueprint, and
//! evidence. It holds no cloud itself, and nothing here knows what runs on a machine.

mod addon;
mod blueprint;
mod check;
mod credential;
mod deletion;
mod environment;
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
use kedger_engine::{Failure, Graph, Progress};
use kedger_spec::{CloudRules, Group, Manifests, Options, Problem, Spec};
use secrecy::SecretString;
use tokio::net::TcpStream;

pub use addon::{Addon, Chart, Example};
pub use blueprint::{Blueprint, Downloads, MachinePlan, VolumePlan};
pub use check::check_ssh_access;
pub use credential::{AddonCredential, SecretData};
pub use deletion::{DeleteOptions, Kept, Services, blocked};
pub use environment::Environment;
pub use infrastructure::{
    Api, BootstrapEndpoints, CloudInstance, Infrastructure, Machine, NatRoute, TargetHealth,
    UserData,
};
pub use listeners::{Forward, Listeners};
pub use pool::{POOL_LABEL, PoolNetwork, PoolPlan, Pools};
pub use preflight::{Cost, Intent, PreflightErrors, PreflightResult, Quota};

/// Settings, by the names that the operator knows them by.
pub type Settings = BTreeMap<String, serde_json::Value>;

/// The name, among [`Provider::machine_settings`], of the subnet that a machine is in.
pub const SUBNET_SETTING: &str = "subnet";

/// A kind of cloud, before any credentials are needed.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Its name, its defaults and what manifests may ask of it.
    fn rules(&self) -> CloudRules;

    /// Fills in what the flags of `create cluster` leave to the cloud, such as machine types. It
    /// must ask the cloud nothing when nothing is left open, since a dry run needs no credentials.
    async fn complete(
        &self,
        _options: &mut Options,
        _environment: &Environment,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// What is wrong with the settings that only this cloud reads.
    fn check(&self, manifests: &Manifests) -> Vec<Problem>;

    /// What else is wrong with manifests that are about to be stored. Those that an earlier kedger
    /// has stored are not held to it, so that they still open.
    fn check_new(&self, _manifests: &Manifests) -> Vec<Problem> {
        Vec::new()
    }

    /// Those of its settings that a group's machine in `zone` takes only when it is made.
    fn machine_settings(&self, _spec: &Spec, _group: &Group, _zone: &str) -> Settings {
        Settings::new()
    }

    /// Those of its settings that a built cluster cannot change.
    fn fixed_settings(&self, _spec: &Spec) -> Settings {
        Settings::new()
    }

    /// Whether its machines download from a folder on this computer, which the cloud serves to
    /// them, rather than from the internet.
    fn serves_downloads(&self) -> bool;

    /// Whether a state store at that address means this cloud, when none is named.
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

    /// Its likely offer for a spec, without asking the cloud.
    fn estimate(&self, spec: &Spec) -> PreflightResult;

    /// Each add-on that the spec's version of Kubernetes cannot have, and what is lost with it.
    fn left_out(&self, _spec: &Spec) -> Vec<String> {
        Vec::new()
    }

    /// How it holds autoscaled pools, if its rules say that it has an autoscaler.
    fn pools(&self) -> Option<&'static dyn Pools> {
        None
    }

    /// Its add-ons for a spec of any cloud, with made-up credentials.
    fn addon_examples(&self, _spec: &Spec) -> Vec<Example> {
        Vec::new()
    }

    /// Where a new cluster would live. This is stored before anything is made and passed to every
    /// later [`Provider::open`], so that a changed environment cannot hide the cluster.
    fn default_location(&self, environment: &Environment) -> Result<serde_json::Value, Failure>;

    /// Whether the operator has the means to ask this cloud at all.
    fn has_credentials(&self, _environment: &Environment) -> bool {
        true
    }

    /// The IDs of the clusters of that name, found by the marks on what they own. Such a cluster
    /// is then opened with [`Provider::default_location`] and an empty notebook.
    async fn discover(
        &self,
        _name: &str,
        _environment: &Environment,
    ) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// The cloud as one cluster sees it.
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
    /// Known only to the cluster's state, for a credential of its own in the cloud; as empty as
    /// `ssh_key`.
    pub secret: SecretString,
    /// Where the cloud's credentials are found.
    pub environment: Environment,
    /// Whether it may have autoscaled machines, which can take a request more to find.
    pub has_pools: bool,
}

/// A cloud's notes in the cluster's state, about what it makes that cannot carry the cluster's ID.
#[async_trait]
pub trait ProviderState: Send + Sync {
    fn notes(&self) -> BTreeSet<String>;

    /// Stores a note. Call it before making the thing.
    async fn note(&self, note: String) -> Result<(), Failure>;

    /// Removes a note. Call it once the thing is gone.
    async fn remove_note(&self, note: &str) -> Result<(), Failure>;

    /// Whether a run that is killed may take its notes with it.
    fn is_provisional(&self) -> bool {
        false
    }
}

/// One cluster's part of a cloud.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// Holds the spec against the catalogue, changing nothing, and gives every objection at once.
    async fn preflight(
        &self,
        spec: &Spec,
        listeners: Listeners,
        intent: Intent,
    ) -> Result<PreflightResult, Vec<Failure>>;

    /// The range of a network that a spec may borrow, on a cloud whose networks have one.
    async fn network_range(&self, _network: &str) -> Result<Option<Ipv4Net>, Failure> {
        Ok(None)
    }

    /// Starts a machine, on a cloud where a run that is cut off can leave one that never ran.
    async fn start_machine(&self, _name: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Finds everything that the cluster owns, half-made things included.
    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure>;

    /// The serial of the latest state that has changed the cluster, in as few requests as possible.
    async fn serial(&self) -> Result<Option<Serial>, Failure> {
        Ok(self.inventory().await?.serial())
    }

    /// Records that serial. It does nothing while the cluster has no resource that could carry it.
    async fn set_serial(&self, serial: u64) -> Result<(), Failure>;

    /// Comes before a deletion, on a cloud where a Service can ask for something to outlive it.
    async fn review_services(&self, _services: Services<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// The inventory for a deletion: with it comes what the cluster's controllers made, as far as
    /// that can be proven. Proof that deleting would destroy goes into the notebook first.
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

    /// The autoscaler, set up for these pools.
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

    /// The cluster's machines alone. Waits ask every few seconds, so it should cost one request.
    async fn instances(&self) -> Result<Vec<CloudInstance>, Failure> {
        Ok(self.inventory().await?.machines())
    }

    /// Has the balancer serve from the control planes that are not withdrawn, and does nothing else.
    async fn sync_targets(&self, blueprint: &Blueprint) -> Result<(), Failure>;

    /// Secures the capacity for these machines, before those that they replace are removed. The next
    /// [`Inventory::converge`] makes them from it, and gives back what it has no use for.
    async fn reserve_machines(
        &self,
        _spec: &Spec,
        _machines: &[MachinePlan],
        _progress: &Progress,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Removes one of the cluster's machines, if it exists, as if it had been lost. Its volumes and
    /// its address stay for a successor, or until a blueprint no longer has them.
    async fn remove_machine(&self, name: &str) -> Result<(), Failure>;

    /// Lets a machine write to a folder on this computer, from now on, in place of any earlier one.
    async fn share_folder(&self, machine: &str, _folder: &Path) -> Result<(), Failure> {
        Err(Failure::permanent(format!(
            "{machine} cannot be given a folder"
        )))
    }

    /// What the API's balancer thinks of each of its targets, on all the blueprint's ports
    /// together; nothing if there is no balancer.
    async fn balancer_health(&self, _blueprint: &Blueprint) -> Result<Vec<TargetHealth>, Failure> {
        Ok(Vec::new())
    }

    /// The end of a machine's console, as evidence when it cannot be reached.
    async fn console(&self, machine: &str) -> Result<String, Failure>;
}

/// The number of the latest state that has changed a cluster, as its cloud has recorded it.
#[derive(Clone, Debug)]
pub struct Serial {
    pub value: u64,
    /// How to remove it by hand, as a clause such as "run `hcloud volume remove-label`".
    pub removal: String,
}

/// What a cluster owned at one moment, and the steps that lead on from there.
pub trait Inventory: Send + Sync {
    fn machines(&self) -> Vec<CloudInstance>;

    /// See [`Cloud::serial`].
    fn serial(&self) -> Option<Serial>;

    /// The names of the cluster's etcd volumes that are not among `known`.
    fn volumes_besides(&self, known: &[String]) -> Vec<String>;

    /// The bill as it is, and as it will be for the blueprint, on a cloud that has prices.
    fn cost(&self, _blueprint: &Blueprint) -> Option<Cost> {
        None
    }

    /// Declares the steps that make the blueprint real and remove what is not in it.
    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
    ) -> Result<Infrastructure, Failure>;

    /// Declares the removal of everything: the plan towards an empty blueprint.
    fn clear<'a>(&'a self, graph: &mut Graph<'a>, delete_options: DeleteOptions);

    /// What [`Inventory::clear`] leaves: users' data, and doubtful things.
    fn kept(&self, _sweep: DeleteOptions) -> Vec<Kept> {
        Vec::new()
    }

    /// If the cloud carries the cluster's mark against deletion, how to take that off by hand.
    fn protection(&self) -> Option<String> {
        None
    }
}
