//! The crate against servers on loopback and stand-ins for the package tools.

mod images;
mod location;
mod mirrors;
mod official;
mod packages;
mod patches;
mod products;
mod server;
mod tools;
mod world;
