//! Everything about a cluster that helps somebody else to see what is wrong, without its secrets.

mod bundle;

use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_cloud::{Blueprint, DeleteOptions, Inventory};
use kedger_diagnosis::Finding;
use kedger_engine::{Failure, Graph, Name};
use kedger_node::LOGIN_USER;
use kedger_spec::Role;
use serde::Serialize;

use self::bundle::Bundle;
use crate::{Error, Kedger};

/// Takes one file of a bundle: its relative path, and its text.
pub type Sink<'a> = &'a (dyn Fn(&str, &str) -> Result<(), Failure> + Sync);

/// How much goes into a dump.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub cloud_resources: bool,
    pub kubernetes: bool,
    /// The most machines whose logs are collected, control planes first.
    pub machines: usize,
    /// The timeout for each of those machines.
    pub patience: Duration,
}

/// A cluster's resources and machines, in the format of kOps' dump, and what is wrong with it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Dump {
    pub resources: Vec<Name>,
    pub instances: Vec<Instance>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub name: String,
    pub public_addresses: Vec<Ipv4Addr>,
    pub private_addresses: Vec<Ipv4Addr>,
    pub roles: Vec<&'static str>,
    pub ssh_user: &'static str,
}

impl Kedger {
    /// Describes a cluster and, if there is a sink, collects its logs. What cannot be reached is
    /// noted and left out. It needs no lock.
    pub async fn dump(
        &self,
        name: &str,
        extent: Extent,
        sink: Option<Sink<'_>>,
    ) -> Result<Dump, Error> {
        let view = self.view(name).await?;
        let manifests = self.store.cluster(name)?.manifests().await?;
        let ssh_pool = view.ssh_pool();
        let dumping = async {
            let collector = view.collector(&ssh_pool);
            let listing = async { ssh_pool.as_ref().ok()?.cloud.inventory().await.ok() };
            let (diagnosis, inventory) = tokio::join!(collector.diagnose(), listing);
            let mut dump = inventory
                .map(|inventory| describe(&*inventory, &view.blueprint))
                .unwrap_or_default();
            dump.resources.retain(|_| extent.cloud_resources);
            dump.findings = diagnosis.findings;
            if let Some(sink) = sink {
                let bundle = Bundle {
                    kedger: self,
                    view: &view,
                    redactor: &collector.redactor,
                    sink,
                    extent,
                };
                bundle
                    .collect(&dump, &manifests, ssh_pool.as_ref().ok())
                    .await?;
            }
            Ok(dump)
        };
        self.unless_interrupted(dumping).await
    }
}

fn describe(inventory: &dyn Inventory, blueprint: &Blueprint) -> Dump {
    // The deletion plan names every resource. It is never run.
    let mut graph = Graph::new();
    inventory.clear(&mut graph, DeleteOptions::default());
    let instances = inventory.machines().into_iter().map(|seen| {
        let plan = blueprint
            .machines
            .iter()
            .find(|plan| plan.name == seen.name);
        let role = plan.map(|plan| plan.role);
        let roles = role
            .or(seen.pool.map(|_| Role::Node))
            .map(|role| match role {
                Role::ControlPlane => "control-plane",
                Role::Node => "node",
                Role::Bastion => "bastion",
            });
        Instance {
            public_addresses: seen
                .machine
                .iter()
                .filter_map(|machine| machine.public)
                .collect(),
            private_addresses: seen.machine.iter().map(|machine| machine.address).collect(),
            name: seen.name,
            roles: roles.into_iter().collect(),
            ssh_user: LOGIN_USER,
        }
    });
    Dump {
        resources: graph
            .plan()
            .changes
            .into_iter()
            .map(|change| change.name)
            .collect(),
        instances: instances.collect(),
        findings: Vec::new(),
    }
}
