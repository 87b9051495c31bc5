//! Doing once, by hand, what the stand-in for the autoscaler does not.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kedger_datacenter::API;

/// Adds a server to the first pool whose name begins so. This replaces the calling process.
pub(crate) fn autoscale(pool: &str) -> Result<u8> {
    // With any other endpoint, it would order a real server.
    let endpoint = std::env::var("HCLOUD_ENDPOINT").unwrap_or_default();
    ensure!(
        endpoint == format!("http://{API}/v1"),
        "run this inside `kedger-sim hetzner`"
    );
    let program = ["-c", include_str!("autoscale.py"), pool];
    Err(Command::new("python3").args(program).exec()).context("cannot run python3")
}
