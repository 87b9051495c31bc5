//! Hetzner's resources, made by the command in a simulated project whose servers do not boot.

mod building;
mod changing;
mod data_volumes;
mod deleting;
mod distributions;
mod firewalls;
mod interrupting;
mod labelling;
mod networking;
mod others;
mod pools;
pub mod project;
mod racing;
mod refusing;
mod repairing;
mod replacing;
mod served;
mod sharing;
mod storing;

pub use self::others::KINDS;
