//! The physical side of a simulated cloud: servers that boot, networks, firewalls, balancers, volumes.
//!
//! A simulator calls [`prepare`] on the real network, starts itself again with [`isolated`], and there
//! opens a [`Datacenter`] and tells it what [`World`] should exist. The simulator's own network
//! namespace is "the outside": it is on the simulated internet, and has no other way out.
//!
//! This crate knows no cloud's API, allocates no addresses, and keeps nothing beyond one run.

mod addresses;
mod datacenter;
mod error;
mod world;

pub use addresses::{BALANCER_RANGE, MIRROR, OPERATOR, PUBLIC_GATEWAY, SERVER_RANGE, STRANGER};
pub use datacenter::{Datacenter, isolated, prepare, set_up_outside};
pub use error::{Error, Result};
pub use world::{
    Balancer, Firewall, Health, HealthCheck, Id, Interface, Network, Probe, Protocol, Public,
    Route, Rule, Server, Service, Target, TargetHealth, Volume, World,
};
