//! Real clusters on the local cloud.

mod available;
mod site;
mod small;
