//! The physical side of a simulated cloud: servers that boot, networks, firewalls, balancers, volumes.
//!
//! A simulator calls [`prepare`] on the real network, starts itself again with [`isolated`], and there
//! opens a [`Datacenter`] and tells it what [`World`] should exist. The simulator's own network
//! namespace is "the outside": it is on the simulated internet, and has no other way out.
//!
//! This crate knows no cloud's API, allocates no addresses, and keeps nothing beyond one run.

mod addresses;
mod builder;
mod check;
mod claim;
mod datacenter;
mod dhcp;
mod error;
pub mod fabric;
mod firewall;
mod flaws;
mod ledger;
mod memory;
mod metadata;
mod outside;
mod parts;
mod plan;
mod router;
mod wiring;
mod world;

pub use addresses::{
    API, BALANCER_RANGE, METADATA, MIRROR, OPERATOR, PUBLIC_GATEWAY, SERVER_RANGE, STRANGER,
};
pub use datacenter::{Datacenter, prepare, prepare_vms};
pub use error::{Error, Result};
pub use flaws::Flaws;
pub use outside::{isolated, set_up_outside};
pub use world::{
    Balancer, Firewall, Health, HealthCheck, Id, Interface, Login, Network, Probe, Protocol,
    Public, Route, Rule, Server, Service, Target, TargetHealth, Volume, World,
};
