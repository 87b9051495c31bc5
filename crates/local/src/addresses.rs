//! Address assignment. Each cluster has a network of its own, so nothing needs allocating:
//! the first address is the router's, the second the load balancer's, and machines follow by slot.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_cloud::{Machine, MachinePlan};
use kedger_engine::Failure;

const BALANCER: u32 = 2;
const FIRST_MACHINE: u32 = 8;

pub(crate) fn of_balancer(network: Ipv4Net) -> Ipv4Addr {
    nth(network, BALANCER)
}

pub(crate) fn of_machine(network: Ipv4Net, plan: &MachinePlan) -> Result<Ipv4Addr, Failure> {
    let address = nth(network, FIRST_MACHINE.saturating_add(plan.slot));
    if address < network.broadcast() {
        return Ok(address);
    }
    Err(Failure::permanent(format!(
        "the network {network} has no address left for {}",
        plan.name
    )))
}

pub(crate) fn machine(address: Ipv4Addr) -> Machine {
    Machine {
        address,
        public: None,
        other_public: Vec::new(),
        provider_id: None,
        labels: BTreeMap::new(),
    }
}

fn nth(network: Ipv4Net, offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(network.network().to_bits().saturating_add(offset))
}
