//! What a graph would change, as data.

use std::fmt;

use serde::Serialize;

const MACHINE: &str = "machine";
/// The kinds of step that come with every new machine, network or load balancer.
const INTERNAL: [&str; 13] = [
    "attachment",
    "backups",
    "certificate",
    "cloud credential",
    "host key",
    "members",
    "node",
    "port",
    "route",
    "router interface",
    "routes",
    "secrets",
    "targets",
];

/// What a step is about, in the operator's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Name {
    pub kind: &'static str,
    pub name: String,
}

impl Name {
    pub fn new(kind: &'static str, name: impl fmt::Display) -> Self {
        Self {
            kind,
            name: name.to_string(),
        }
    }

    /// For a machine that is changed in place, or deleted so that it can be replaced.
    pub fn machine(name: &str) -> Self {
        Self::new(MACHINE, name)
    }

    pub fn is_machine(&self) -> bool {
        self.kind == MACHINE
    }
}

impl Change {
    /// Whether it only follows from another line of the plan, as the host key of a new machine does.
    pub fn is_internal(&self) -> bool {
        self.action == Action::Create && INTERNAL.contains(&self.name.kind)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// What a step does to its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// It changes nothing, so no plan lists it and it can be dropped at any moment.
    Wait,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Wait => "await",
        })
    }
}

/// One line of a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub action: Action,
    #[serde(flatten)]
    pub name: Name,
    pub detail: String,
}

/// The difference between what should exist and what does, in an order that could be run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What could not be seen, and so may or may not change.
    pub unknown: Vec<Name>,
    /// How many things are as they should be.
    pub unchanged: usize,
    /// The changes and the waits between them.
    #[serde(skip)]
    pub outline: crate::Outline,
}

impl Plan {
    /// Whether it is certain that nothing changes.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.unknown.is_empty()
    }

    pub fn count(&self, action: Action) -> usize {
        self.changes
            .iter()
            .filter(|change| change.action == action)
            .count()
    }
}
