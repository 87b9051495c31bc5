//! What `--report` writes.

use serde::{Deserialize, Serialize};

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
