//! Clusters that are changed while they are in use.

mod cluster;
mod growing;
pub mod load;
mod narration;
mod renewing;
mod rolling;
mod rotating;
mod upgrading;
