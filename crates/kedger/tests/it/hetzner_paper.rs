//! Hetzner's resources, made by the command in a simulated project whose servers do not boot.

mod building;
mod changing;
mod project;
mod refusing;
mod sharing;
