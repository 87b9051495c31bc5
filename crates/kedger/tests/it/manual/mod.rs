//! The manual's examples, taken from its pages and tried.

mod command_lines;
mod links;
mod manifests;
mod page;
mod quick_start;
