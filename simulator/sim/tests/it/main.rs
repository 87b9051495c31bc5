//! The API's rules are tested in this process, on a paused clock. The rest runs the program.

#![allow(clippy::unwrap_used)]

mod api;
mod balancers;
mod faults;
mod firewalls;
mod needs;
mod networks;
mod openstack;
mod rancher;
mod real_openstack;
mod requests;
mod runner;
mod servers;
mod timing;
