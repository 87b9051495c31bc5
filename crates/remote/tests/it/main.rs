#![allow(clippy::unwrap_used)]

mod kubernetes;
mod ssh;
