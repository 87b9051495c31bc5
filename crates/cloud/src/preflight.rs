//! The results of a cloud's checks of a spec, before anything is created.

use std::collections::BTreeMap;

use kedger_engine::Failure;
use kedger_release::Arch;
use serde::Serialize;

/// What the operator is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Preview,
    /// Read-only credentials are not enough.
    Apply,
}

/// What preflight found out about a spec that passed.
#[derive(Clone, Debug, Default)]
pub struct PreflightResult {
    /// The architecture of each instance group's machines.
    pub architectures: BTreeMap<String, Arch>,
    /// The MTU of the network between machines. If it is known only once the network exists, machines
    /// get it with their [`crate::BootstrapEndpoints`], and add-ons detect it.
    pub mtu: Option<u16>,
    /// The MAC address prefix of a machine's interface on that network, if it has other interfaces too.
    pub mac_prefix: Option<&'static str>,
    /// Whether a cloud controller manages the nodes.
    pub has_controller: bool,
    /// The most bytes that a machine's user data may have.
    pub user_data_limit: Option<usize>,
    /// What the operator should know before confirming.
    pub notes: Vec<String>,
    /// For groups that have all their machines, by name: why no new machine could be created.
    pub obstacles: Vec<(String, Failure)>,
    /// The quotas that the update uses, on a cloud that reports them.
    pub quotas: Vec<Quota>,
}

impl PreflightResult {
    /// Adds a note, unless it is there already.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// The errors that preflight found, in order.
#[derive(Debug, Default)]
pub struct PreflightErrors(Vec<Failure>);

impl PreflightErrors {
    /// Adds an error, unless it is a duplicate: groups often have the same one.
    pub fn raise(&mut self, failure: Failure) {
        if !self.0.contains(&failure) {
            self.0.push(failure);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with all of them, if there are any.
    pub fn verdict(self) -> Result<(), Vec<Failure>> {
        if self.is_empty() { Ok(()) } else { Err(self.0) }
    }
}

/// How much of a quota an update needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quota {
    pub name: String,
    pub needed: u64,
    /// `None` if there is no limit.
    pub free: Option<u64>,
}

/// What a cluster costs in a month, before tax, in hundredths of the currency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    pub currency: String,
    pub now_cents: u64,
    pub planned_cents: u64,
}
