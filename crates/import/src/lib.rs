//! Other tools' configurations, as manifests. There is one module for each tool, and one for
//! kOps' templates.
//!
//! Every key of the input is carried over, listed as needless, or warned about. No secret of the
//! input is in the manifests or in a message. This crate does no I/O.

mod hetzner_k3s;
mod kops;
pub mod kops_template;
mod leave_out;
mod secrets;
mod sheet;

use kedger_spec::{Manifests, Problem, Problems, Source};

pub use hetzner_k3s::hetzner_k3s;
pub use kops::kops;

/// Checks manifests as storing them would, and returns their warnings.
pub type Check<'a> = &'a dyn Fn(&Manifests) -> Result<Vec<Problem>, Problems>;

/// What an import needs besides its input.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The cluster's name, if it is not to be the input's.
    pub name: Option<&'a str>,
    /// Reads a file that the input names, if there is one.
    pub read: &'a dyn Fn(&str) -> Option<Source>,
    pub check: Check<'a>,
}

/// A configuration that has been converted.
#[derive(Debug)]
pub struct Imported {
    pub manifests: Manifests,
    /// Settings that have no equivalent or were converted with a difference, in the order of the input.
    pub warnings: Vec<Problem>,
    /// The keys that need nothing in the manifests.
    pub needless: Vec<String>,
    /// What the other tool does unasked, and the new cluster will not.
    pub lost_defaults: Vec<&'static str>,
}
