//! The inputs and outputs of a cloud's steps.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use async_trait::async_trait;
use kedger_engine::{Done, Failure, Handle};
use serde::{Deserialize, Serialize};

use crate::MachinePlan;

/// The addresses that user data may hold: those that exist before any machine does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootstrapEndpoints {
    /// Where machines reach the API. A bastion does NAT for the cluster's network, and forwards
    /// this port of its public address to here. The join port is at this address too.
    pub api: SocketAddr,
    /// The URL at which the cloud serves the blueprint's downloads, if it does.
    pub downloads: Option<String>,
    /// For a machine with no public address of its own.
    #[serde(rename = "way_out")]
    pub nat_route: Option<NatRoute>,
    /// The MTU of its network, if preflight could not determine it.
    #[serde(default)]
    pub mtu: Option<u16>,
}

/// What a machine must set up by itself to reach the internet through a gateway.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NatRoute {
    /// The next hop of its default route.
    pub via: Ipv4Addr,
    pub resolvers: Vec<Ipv4Addr>,
}

/// Generates a machine's user data.
#[async_trait]
pub trait UserData: Send + Sync {
    /// Call it just before creating the machine: the credential in it expires, counting from now.
    async fn issue(
        &self,
        machine: &MachinePlan,
        endpoints: &BootstrapEndpoints,
    ) -> Result<String, Failure>;
}

/// Where the API is served.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Api {
    /// For machines.
    pub internal: SocketAddr,
    /// For the operator.
    pub external: SocketAddr,
    /// The addresses that `external` could become when the allow-list changes. They are in the API's
    /// certificate from the start, so that such a change needs no work on any machine.
    pub alternatives: Vec<IpAddr>,
}

impl Api {
    /// Its current and possible addresses.
    pub fn addresses(&self) -> Vec<IpAddr> {
        [
            &[self.internal.ip(), self.external.ip()][..],
            &self.alternatives,
        ]
        .concat()
    }
}

/// A machine that exists and is on the cluster's network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    /// Its address on the cluster's network.
    pub address: Ipv4Addr,
    /// Its address on the internet. A machine without one is reached through a bastion, if the
    /// cluster has any.
    pub public: Option<Ipv4Addr>,
    /// Public addresses that the operator has attached to it. kedger does not connect to them.
    pub other_public: Vec<Ipv4Addr>,
    /// The provider ID that the cloud controller uses for it, such as `hcloud://42`.
    pub provider_id: Option<String>,
    /// The topology labels that the controller would give its node, in place of the usual ones.
    pub labels: BTreeMap<String, String>,
}

/// The observed state of a machine in the cloud.
#[derive(Clone, Debug)]
pub struct CloudInstance {
    pub name: String,
    /// The cloud's ID for it.
    pub id: String,
    /// Its actual type, if the cloud reports it.
    pub machine_type: Option<String>,
    /// `None` while it is only partly created.
    pub machine: Option<Machine>,
    pub running: bool,
    /// The cloud's error message, if the cloud reports the machine as failed.
    pub fault: Option<String>,
    /// Its pool, if the autoscaler created it. No blueprint has such a machine.
    pub pool: Option<String>,
}

/// The result of a load balancer's health check of one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetHealth {
    /// The target's address on the cluster's network.
    pub address: Ipv4Addr,
    /// `None` while it has not been checked.
    pub healthy: Option<bool>,
}

impl TargetHealth {
    /// Combines the results for each port into one for each address: it is unhealthy if any port is,
    /// and healthy only if all are.
    pub fn combine(verdicts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut targets: Vec<Self> = Vec::new();
        for verdict in verdicts {
            let earlier = targets
                .iter_mut()
                .find(|one| one.address == verdict.address);
            match earlier {
                None => targets.push(verdict),
                Some(target) if target.healthy == Some(false) || verdict.healthy == Some(true) => {}
                Some(target) => *target = verdict,
            }
        }
        targets
    }
}

/// The results of a cloud's steps, for the steps that build on them.
pub struct Infrastructure {
    pub api: Handle<Api>,
    /// The API's external address, if it is known before any step runs. That may be so while `api`
    /// still waits for its alternatives.
    pub api_address: Option<SocketAddr>,
    /// Every machine of the blueprint, by name, once it is powered on.
    pub machines: BTreeMap<String, Handle<Machine>>,
    /// Every volume of the blueprint, by name: its device on its machine, once attached. The path
    /// may hold `*`, where the hypervisor chooses the rest.
    pub volumes: BTreeMap<String, Handle<String>>,
    /// The blueprint's volumes that do not exist yet, and so hold no data.
    pub new_volumes: BTreeSet<String>,
    /// The other steps that traffic depends on, such as routes, load balancer targets and removals.
    pub paths: Vec<Done>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_as_healthy_as_its_worst_port() {
        let from_worst = [Some(false), None, Some(true)];
        let target = |last, healthy| TargetHealth {
            address: Ipv4Addr::new(10, 0, 0, last),
            healthy,
        };
        for (one, api) in from_worst.into_iter().enumerate() {
            for (other, joining) in from_worst.into_iter().enumerate() {
                let bystander = target(2, Some(true));
                assert_eq!(
                    TargetHealth::combine([target(1, api), bystander, target(1, joining)]),
                    [target(1, from_worst[one.min(other)]), bystander]
                );
            }
        }
    }
}
