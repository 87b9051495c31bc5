//! The host's errors, as failures of steps.

use kedger_engine::Failure;

/// Nothing lies between kedger and the host that could make a second try go better.
pub(crate) fn failure(error: kedger_machines::Error) -> Failure {
    Failure::advised(&error, error.help())
}
