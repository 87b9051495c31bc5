//! Simulated clouds to rehearse and test on.
//!
//! [`run`] gives a command a cloud, a mirror and perhaps a bucket, inside a network namespace with
//! no way out. Each cloud is a module that holds its API's rules, or runs the upstream's own services;
//! `kedger-datacenter` makes its machines real.
//!
//! The simulator is strict on purpose, and shares no API types with the clients that it tests.

mod arguments;
pub mod faults;
pub mod hetzner;
mod openstack;
mod report;
mod runner;
mod secret;
mod stand_ins;
mod tls;

pub use arguments::{Arguments, Latency};
pub use report::{Left, Report};
pub use runner::{Tell, run};
