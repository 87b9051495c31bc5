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

impl Description {
    pub fn read() -> Result<Self> {
        serde_json::from_str(include_str!("simulated/cloud.json")).context("cloud.json is damaged")
    }
}
