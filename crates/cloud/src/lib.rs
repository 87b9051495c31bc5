//! What every cloud provides: a catalogue, an inventory, the steps from one to a blueprint, and
//! evidence. It holds no cloud itself, and nothing here knows what runs on a machine.

mod blueprint;
mod infrastructure;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use kedger_engine::{Failure, Graph};
use kedger_release::Arch;
use kedger_spec::{CloudRules, Manifests, Problem, Spec};
use tokio::io::{AsyncRead, AsyncWrite};

pub use blueprint::{Blueprint, Downloads, MachinePlan, VolumePlan};
pub use infrastructure::{Api, Bearings, Infrastructure, Machine, Sighting, UserData};

/// A kind of cloud, before any credentials are needed.
pub trait Provider: Send + Sync {
    /// Its name, its defaults and what manifests may ask of it.
    fn rules(&self) -> CloudRules;

    /// What is wrong with the settings that only this cloud reads.
    fn check(&self, manifests: &Manifests) -> Vec<Problem>;

    /// Whether its machines download from a folder on this computer, which the cloud serves to
    /// them, rather than from the internet.
    fn serves_downloads(&self) -> bool;

    /// Its likely offer for a spec, without asking the cloud.
    fn estimate(&self, spec: &Spec) -> Offer;

    /// Where a new cluster would live. This is stored before anything is made and passed to every
    /// later [`Provider::open`], so that a changed environment cannot hide the cluster.
    fn home(&self) -> Result<serde_json::Value, Failure>;

    /// The cloud as one cluster sees it.
    fn open(&self, owner: &Owner, home: &serde_json::Value) -> Result<Box<dyn Cloud>, Failure>;
}

/// The cluster that resources belong to. Only its random `id` proves that, never its name.
#[derive(Clone, Debug)]
pub struct Owner {
    pub id: String,
    pub name: String,
}

/// What a cloud offers for a spec that it can serve.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// The architecture of each instance group's machines.
    pub architectures: BTreeMap<String, Arch>,
    /// The MTU of the network between machines.
    pub mtu: u16,
    /// What the operator should know before saying yes.
    pub notes: Vec<String>,
}

/// One cluster's part of a cloud.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// Holds the spec against the catalogue, changing nothing, and gives every objection at once.
    async fn preflight(&self, spec: &Spec) -> Result<Offer, Vec<Failure>>;

    /// Finds everything that the cluster owns, half-made things included.
    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure>;

    /// Opens a TCP connection to a machine, by whichever way leads there.
    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn Stream>>;

    /// The end of a machine's console, as evidence when it cannot be reached.
    async fn console(&self, machine: &str) -> Result<String, Failure>;
}

/// What a cluster owned at one moment, and the steps that lead on from there.
pub trait Inventory: Send + Sync {
    fn machines(&self) -> Vec<Sighting>;

    /// Declares the steps that make the blueprint real and remove what is not in it.
    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
    ) -> Result<Infrastructure, Failure>;

    /// Declares the removal of everything: the plan towards an empty blueprint.
    fn clear<'a>(&'a self, graph: &mut Graph<'a>);
}

/// A connection to a machine.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}
