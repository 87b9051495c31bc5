//! What `--report` writes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub(crate) struct Whole<'a> {
    #[serde(flatten)]
    pub cloud: &'a Report,
    #[serde(flatten)]
    pub programs: Programs,
}

/// The add-ons and distributions, by what the mirror served for them.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Programs {
    pub real: BTreeSet<&'static str>,
    pub stand_ins: BTreeSet<&'static str>,
}

/// What a command did to its cloud.
#[derive(Debug, Serialize)]
pub struct Report {
    /// How many requests it made, refused ones included.
    pub requests: u64,
    /// What it made that is still there.
    pub left: Vec<Left>,
    /// One line for each way in which a request, or its reply, broke the specification.
    pub violations: Vec<String>,
}

/// A resource that is still there.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Left {
    /// The API's word for it, such as `load_balancer`.
    pub kind: String,
    /// Its name.
    pub name: String,
}
