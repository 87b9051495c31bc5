//! Real clusters on the local cloud.

mod available;
mod lost;
mod members;
mod restoring;
pub mod site;
mod small;
