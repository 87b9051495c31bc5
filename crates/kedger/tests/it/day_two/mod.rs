//! Clusters that are changed while they are in use.

pub mod anywhere;
pub mod cluster;
mod growing;
pub mod load;
pub mod narration;
mod paper;
mod patches;
mod renewing;
mod repairing;
mod rolling;
mod rotating;
mod stored;
mod upgrading;
