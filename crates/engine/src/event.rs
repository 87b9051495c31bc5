//! The progress events of a run.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::{Action, Failure, Name, StepId};

/// An event of a run. Every `Started` is followed by `Finished`, `Failed` or `Abandoned`.
#[derive(Clone, Debug)]
pub enum Event {
    Started {
        step: StepId,
        action: Action,
        name: Name,
    },
    /// What the step is doing or waiting for now.
    Status {
        step: StepId,
        text: String,
    },
    Finished {
        step: StepId,
        took: Duration,
    },
    Failed {
        step: StepId,
        message: String,
    },
    /// The run ended before the step did.
    Abandoned {
        step: StepId,
    },
    /// The run is over. Each of these steps waited for the one before it, and nothing ended later.
    CriticalPath(Vec<StepTiming>),
}

/// A step that has run, and when.
#[derive(Clone, Debug)]
pub struct StepTiming {
    pub action: Action,
    pub name: Name,
    pub since: Instant,
    pub took: Duration,
}

/// Receives events. It must return quickly.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// Lets a running step report its status and notice cancellation.
#[derive(Clone)]
pub struct Progress {
    step: StepId,
    observer: Observer,
    halt: CancellationToken,
    status: Arc<Mutex<String>>,
}

impl Progress {
    pub(crate) fn new(step: StepId, observer: Observer, halt: CancellationToken) -> Self {
        Self {
            step,
            observer,
            halt,
            status: Arc::default(),
        }
    }

    /// Says what the step is doing. The last status explains a step that never ends.
    pub fn status(&self, text: impl Into<String>) {
        let text = text.into();
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        if *status != text {
            status.clone_from(&text);
            drop(status);
            (self.observer)(Event::Status {
                step: self.step,
                text,
            });
        }
    }

    /// Sleeps between two polls. Fails once the run is ending: pass that on with `?`.
    pub async fn pause(&self, duration: Duration) -> Result<(), Failure> {
        let sleep = self.halt.run_until_cancelled(tokio::time::sleep(duration));
        sleep.await.ok_or_else(Self::halted)
    }

    pub(crate) fn halted() -> Failure {
        Failure::permanent("the run is ending")
    }

    pub(crate) fn last_status(&self) -> String {
        self.status
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}
