//! What this program and the Python package must agree on.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Description {
    pub region: String,
    pub user: Account,
    pub admin: Account,
    /// By the first segment of their paths.
    pub apis: BTreeMap<String, Api>,
}

#[derive(Deserialize)]
pub(super) struct Account {
    pub name: String,
    pub project: String,
    pub password: String,
}

#[derive(Deserialize)]
pub(super) struct Api {
    pub port: u16,
}

/// Swift runs only on request, so the supervisor is told its port. Its paths must begin with the
/// version of its API.
pub(super) const SWIFT: (&str, u16) = ("v1", 8080);

impl Description {
    pub fn read() -> Result<Self> {
        serde_json::from_str(include_str!("simulated/cloud.json")).context("cloud.json is damaged")
    }
}
