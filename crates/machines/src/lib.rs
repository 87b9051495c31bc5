//! Container machines, networks, load balancers and volumes on this host.
//!
//! A [`Host`] holds images and [`Site`]s. A site is one owner's network with all that is on it; its
//! machines are runc containers that boot systemd and cloud-init as a cloud's servers do.
//!
//! Every operation can be repeated, and repeating one finishes it if its caller was killed. What is
//! started outlives the caller. After the host reboots, the same calls bring everything back with its
//! disks. The host's own links, routes, firewall and sysctls are never changed.
//!
//! An owner that needs other networks than the site's one builds them from [`Namespace`]s, and puts
//! [`Guest`]s and proxies on them. Namespaces and proxies are not listed in the inventory.
//!
//! This crate knows nothing of clusters. Machines share the host's kernel and are no security boundary.

mod balancer;
mod cgroup;
mod check;
mod command;
mod daemon;
mod disk;
mod error;
mod file_server;
mod files;
mod folder;
mod guest;
mod haproxy;
mod host;
mod image;
mod kernel;
mod labels;
mod lend;
mod loop_device;
mod machine;
mod names;
mod namespace;
mod network;
mod proxy;
mod route;
mod router;
mod runc;
mod site;
mod sys;
mod volume;

pub use balancer::{BalancerSpec, BalancerState, Target};
pub use check::{MissingRequirement, Needs};
pub use error::{Error, Result};
pub use file_server::{FileServerState, file_server_address};
pub use guest::{Guest, Hypervisor};
pub use host::Host;
pub use image::Image;
pub use labels::Labels;
pub use lend::LENT;
pub use machine::{MachineSpec, MachineState, Stop};
pub use namespace::Namespace;
pub use network::{NetworkSpec, NetworkState, gateway};
pub use proxy::{ProxyCheck, ProxySpec, Verdict};
pub use route::Route;
pub use site::{Inventory, Site};
pub use std::process::Output;
pub use volume::{VolumeState, device_path};
