//! The manual's examples, taken from its pages and tried.

mod command_lines;
mod links;
mod manifests;
mod on_machines;
mod page;
mod quick_start;
