//! The error type of all operations.

use std::fmt;

use kedger_engine::{Failure, StopReason, Stopped};
use kedger_spec::Problems;

/// How many unfinished steps a timeout names. The first are the causes of the rest.
const NAMED_STEPS: usize = 8;

#[derive(Debug)]
pub enum Error {
    /// The manifests or flags are wrong. Nothing was stored or made.
    Input(Problems),
    Failed(Vec<Failure>),
    Interrupted,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(problems) => problems.fmt(f),
            Self::Failed(failures) => f.write_str(
                &failures
                    .iter()
                    .map(Failure::to_string)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        Self::Input(problems)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(vec![failure])
    }
}

impl From<kedger_state::Error> for Error {
    fn from(error: kedger_state::Error) -> Self {
        from_state(&error).into()
    }
}

impl From<kedger_mirror::Error> for Error {
    fn from(error: kedger_mirror::Error) -> Self {
        from_mirror(&error).into()
    }
}

impl From<kedger_pki::Error> for Error {
    fn from(error: kedger_pki::Error) -> Self {
        Failure::permanent(error).into()
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        let mut failures: Vec<_> = stopped
            .failures
            .into_iter()
            .map(|(name, mut failure)| {
                // A message that names its subject needs no prefix.
                if !failure.message.contains(&name.name) {
                    failure.message = format!("{name}: {}", failure.message);
                }
                failure.about(name.name)
            })
            .collect();
        match stopped.halt {
            StopReason::Interrupted => return Self::Interrupted,
            StopReason::Failed => {}
            StopReason::TimedOut => {
                let steps = stopped.unfinished.iter().take(NAMED_STEPS);
                let lines: Vec<_> = steps
                    .map(|step| {
                        format!("{}: {}", step.name, step.status)
                            .trim_end_matches(": ")
                            .to_owned()
                    })
                    .collect();
                let failure = Failure::permanent("the time ran out")
                    .with_code("timeout")
                    .with("waiting", lines.join("\n"))
                    .help("the same command continues from here");
                let steps = stopped.unfinished.into_iter().take(NAMED_STEPS);
                failures.push(steps.map(|it| it.name.name).fold(failure, Failure::about));
            }
        }
        Self::Failed(failures)
    }
}

pub(crate) fn from_state(error: &kedger_state::Error) -> Failure {
    let failure = Failure::advised(error, error.help());
    match error {
        kedger_state::Error::Locked { name, .. } => failure.with_code("locked").about(name.clone()),
        kedger_state::Error::NotFound { name, .. } => {
            failure.with_code("not-found").about(name.clone())
        }
        _ => failure.with_code("state-store"),
    }
}

/// The mirror has done its own retrying, so all that it reports is final.
pub(crate) fn from_mirror(error: &kedger_mirror::Error) -> Failure {
    Failure::advised(error, error.help()).with_code("download")
}
