//! What a cloud's steps need from the rest of a run, and what they give it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use async_trait::async_trait;
use kedger_engine::{Done, Failure, Handle};
use serde::{Deserialize, Serialize};

use crate::MachinePlan;

/// The addresses that user data may hold: those that exist before any machine does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bearings {
    /// Where machines reach the API.
    pub api: SocketAddr,
    /// The URL at which the cloud serves the blueprint's downloads, if it does.
    pub downloads: Option<String>,
}

/// Makes a machine's user data.
#[async_trait]
pub trait UserData: Send + Sync {
    /// Call it just before creating the machine: the credential in it starts to age at once.
    async fn issue(&self, machine: &MachinePlan, bearings: &Bearings) -> Result<String, Failure>;
}

/// Where the API is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Api {
    /// For machines.
    pub internal: SocketAddr,
    /// For the operator.
    pub external: SocketAddr,
}

/// A machine that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// Its address on the cluster's network.
    pub address: Ipv4Addr,
    /// What to dial for its SSH server.
    pub ssh: SocketAddr,
}

/// A machine as an inventory saw it.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub name: String,
    pub machine: Machine,
    pub running: bool,
}

/// The results of a cloud's steps, for the steps that build on them.
pub struct Infrastructure {
    pub api: Handle<Api>,
    /// Every machine of the blueprint, by name, once it is powered on.
    pub machines: BTreeMap<String, Handle<Machine>>,
    /// Every volume of the blueprint, by name: its device on its machine, once attached.
    pub volumes: BTreeMap<String, Handle<String>>,
    /// The rest that traffic depends on, such as routes, balancer targets and removals.
    pub paths: Vec<Done>,
}
