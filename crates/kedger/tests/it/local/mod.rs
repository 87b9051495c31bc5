//! Real clusters on the local cloud.

mod available;
mod lost;
pub mod site;
mod small;
