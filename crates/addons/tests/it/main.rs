//! The choice of add-ons, and the keeping of what they brought.
#![allow(clippy::unwrap_used)]

mod choosing;
mod keeping;
mod networks;
mod optional;
