//! Real clusters on the local cloud.

mod available;
mod lost;
mod site;
mod small;
