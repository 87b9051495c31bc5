//! The host's errors, as failures of steps.

use kedger_engine::Failure;

/// Always permanent: there is no network between kedger and the host, so a retry would not help.
pub(crate) fn failure(error: kedger_machines::Error) -> Failure {
    Failure::advised(&error, error.help())
}
