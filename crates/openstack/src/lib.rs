//! OpenStack: a cluster's network, security groups, balancer, servers and volumes in one project.
//!
//! Nothing here knows what runs on a server.

pub mod addons;
pub mod api;
pub mod check;
pub mod credentials;
mod flags;
mod rules;
pub mod settings;

pub use rules::rules;
