//! The manual's examples, taken from its pages and tried.

mod command_lines;
mod how_tos;
mod links;
mod manifests;
mod on_machines;
pub mod page;
mod quick_start;
