//! Finds the first broken link between a cloud and a working cluster. Nothing here does I/O.
//!
//! The caller collects [`evidence::Evidence`], and the [`rules`] turn it into findings. During a
//! wait, [`debounce`] decides when a finding has lasted long enough to end it.

pub mod debounce;
pub mod evidence;
mod finding;
pub mod rules;
mod ssh_failure;

pub use finding::{Diagnosis, Finding, Link, Prognosis};
pub use ssh_failure::{SshFailure, SshFailureKind};

/// The cause that an update repairs by uploading the image itself.
pub const IMAGE_PULL_FAILED: &str = "image-pull-failed";
pub const SETUP_FAILED: &str = "setup-failed";
pub const UNIT_CRASHING: &str = "unit-crashing";
