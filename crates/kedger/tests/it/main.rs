//! The `kedger` command, run as an operator would.
#![allow(clippy::unwrap_used)]

mod addons;
mod applying;
mod backups;
mod bad_input;
mod commands;
mod cutting;
mod day_two;
mod diagnosis;
mod distributions;
mod faults;
mod hetzner_paper;
mod hetzner_real;
mod importing;
mod kops;
mod local;
mod manual;
mod monitoring;
mod openstack;
mod openstack_flags;
mod operator;
mod real_programs;
mod replace;
mod safeguards;
mod simulation;
mod state;
mod support;
mod swift;
mod templates;
mod terraform;
mod workload;
