#![allow(clippy::unwrap_used)]

mod kubernetes;
mod proxies;
mod ssh;
