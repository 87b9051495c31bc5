//! What a cloud says of a spec before anything is made.

use std::collections::BTreeMap;

use kedger_engine::Failure;
use kedger_release::Arch;
use serde::Serialize;

/// What the operator is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Preview,
    /// Credentials that can only read will not do.
    Apply,
}

/// What a cloud offers for a spec that it can serve.
#[derive(Clone, Debug, Default)]
pub struct PreflightResult {
    /// The architecture of each instance group's machines.
    pub architectures: BTreeMap<String, Arch>,
    /// The MTU of the network between machines. Where only the network itself can tell, machines
    /// get it with their [`crate::BootstrapEndpoints`], and add-ons find it out.
    pub mtu: Option<u16>,
    /// How the MAC address of a machine's interface on that network begins, if it has others too.
    pub mac_prefix: Option<&'static str>,
    /// Whether a cloud controller looks after the nodes.
    pub has_controller: bool,
    /// The most bytes that a machine's user data may have.
    pub user_data_limit: Option<usize>,
    /// What the operator should know before saying yes.
    pub notes: Vec<String>,
    /// Why a group that has all its machines could get no other, by its name.
    pub obstacles: Vec<(String, Failure)>,
    /// The limits that the update draws on, on a cloud that tells them.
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

/// Why a cloud cannot serve a spec, in the order in which that was found.
#[derive(Debug, Default)]
pub struct PreflightErrors(Vec<Failure>);

impl PreflightErrors {
    /// Adds one, unless it is there already: groups often share a fault.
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

/// How much of a limited thing an update needs.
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
