//! What a kind of resource must be able to do.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use kedger_engine::CancellationToken;

use super::{Attribute, Diagnostic, Object};

/// One request of Terraform's. An error among its diagnostics fails it.
#[derive(Clone)]
pub struct Call {
    /// Terraform wants the work to end soon, and still waits for the answer.
    pub interrupt: CancellationToken,
    diagnostics: Arc<Mutex<Vec<Diagnostic>>>,
}

impl Call {
    pub(super) fn new(interrupt: CancellationToken) -> Self {
        Self {
            interrupt,
            diagnostics: Arc::default(),
        }
    }

    /// Adds a diagnostic, unless it is there already.
    pub fn tell(&self, diagnostic: Diagnostic) {
        let mut all = (self.diagnostics.lock()).unwrap_or_else(PoisonError::into_inner);
        if !all.contains(&diagnostic) {
            all.push(diagnostic);
        }
    }

    pub(super) fn diagnostics(&self) -> Vec<Diagnostic> {
        let all = self.diagnostics.lock();
        all.unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A change that is to be planned.
pub struct Change {
    /// `None` if the resource is to be made.
    pub prior: Option<Object>,
    /// The configuration. What is computed is as it was or, for a new resource, unknown.
    pub proposed: Object,
    /// Whether a new resource takes the place of one that exists until the apply.
    pub is_successor: bool,
}

/// What an apply will make of a resource.
pub struct Planned {
    pub state: Object,
    /// The attribute that forces its replacement, if any.
    pub replaced_for: Option<&'static str>,
}

impl From<Object> for Planned {
    fn from(state: Object) -> Self {
        Self {
            state,
            replaced_for: None,
        }
    }
}

/// A kind of resource. Where a method gives an `Option`, `None` says that the resource does not exist.
#[async_trait(?Send)]
pub trait Resource: Sync {
    /// Its name in a configuration.
    fn name(&self) -> &'static str;

    fn description(&self) -> &'static str;

    fn attributes(&self) -> &'static [Attribute];

    /// Validates a configuration without any network call.
    fn validate(&self, _call: &Call, _config: &Object) {}

    /// The resource as it is now.
    async fn read(&self, _call: &Call, state: Object) -> Option<Object> {
        Some(state)
    }

    /// Terraform calls it again just before the apply, and values that were known must not change.
    async fn plan(&self, call: &Call, change: Change) -> Planned;

    /// Whatever exists after an error is tainted, so that the next apply destroys it first.
    async fn create(&self, call: &Call, planned: Object) -> Option<Object>;

    async fn update(&self, _call: &Call, _prior: Object, planned: Object) -> Object {
        planned
    }

    async fn delete(&self, _call: &Call, _state: Object) -> Option<Object> {
        None
    }

    async fn import(&self, call: &Call, _id: &str) -> Option<Object> {
        let summary = format!("a {} cannot be imported", self.name());
        call.tell(Diagnostic::error(summary, "Let an apply create it."));
        None
    }
}
