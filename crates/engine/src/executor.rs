//! Running a graph: each step starts the moment its inputs exist.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::graph::Step;
use crate::{Action, Event, Failure, Graph, Name, Observer, Progress, StepId, StepTiming};

/// How long a change in progress may take to finish once the run is stopped early.
const GRACE: Duration = Duration::from_secs(5);

/// What becomes of the other steps when one fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFailure {
    /// Start nothing more: what is made for a cluster that cannot come up only costs money.
    Stop,
    /// Do everything that does not need the failed step.
    Continue,
}

/// The conditions of one run.
#[derive(Clone)]
pub struct Run {
    pub observer: Observer,
    pub interrupt: CancellationToken,
    pub deadline: Instant,
    pub after_failure: AfterFailure,
}

/// Why a run ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Failed,
    Interrupted,
    TimedOut,
}

/// A step that had started and not ended.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub name: Name,
    pub status: String,
}

/// A run that did not do everything.
#[derive(Clone, Debug)]
pub struct Stopped {
    pub halt: StopReason,
    pub failures: Vec<(Name, Failure)>,
    /// In the order of declaration, so causes come before their consequences.
    pub unfinished: Vec<Unfinished>,
}

impl Graph<'_> {
    /// Does every step that has something to do. Results are then [`crate::Handle::known`].
    pub async fn run(self, run: &Run) -> Result<(), Stopped> {
        Executor::new(self.steps, run).drive().await
    }
}

struct Running {
    action: Action,
    name: Name,
    progress: Progress,
    since: Instant,
}

impl Running {
    fn timing(&self) -> StepTiming {
        StepTiming {
            action: self.action,
            name: self.name.clone(),
            since: self.since.into_std(),
            took: self.since.elapsed(),
        }
    }
}

struct Executor<'a, 'r> {
    run: &'r Run,
    steps: Vec<Step<'a>>,
    /// For each step, how many of its inputs are outstanding, and which steps it is an input of.
    outstanding: Vec<usize>,
    dependents: Vec<Vec<StepId>>,
    ready: VecDeque<StepId>,
    running: BTreeMap<StepId, Running>,
    futures: FuturesUnordered<BoxFuture<'a, (StepId, Result<(), Failure>)>>,
    halting: CancellationToken,
    failures: Vec<(Name, Failure)>,
    /// For each step that has become ready, the input that finished last.
    causes: BTreeMap<StepId, StepId>,
    timings: BTreeMap<StepId, StepTiming>,
}

impl<'a, 'r> Executor<'a, 'r> {
    fn new(steps: Vec<Step<'a>>, run: &'r Run) -> Self {
        let mut dependents = vec![Vec::new(); steps.len()];
        for (index, step) in steps.iter().enumerate() {
            step.after
                .iter()
                .for_each(|input| dependents[input.0].push(StepId(index)));
        }
        let outstanding: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
        let ready = (0..steps.len())
            .filter(|&index| outstanding[index] == 0)
            .map(StepId)
            .collect();
        Self {
            run,
            steps,
            outstanding,
            dependents,
            ready,
            running: BTreeMap::new(),
            futures: FuturesUnordered::new(),
            halting: CancellationToken::new(),
            failures: Vec::new(),
            causes: BTreeMap::new(),
            timings: BTreeMap::new(),
        }
    }

    async fn drive(mut self) -> Result<(), Stopped> {
        let halt = self.advance().await;
        self.tell_critical_path();
        let Some(halt) = halt else {
            return Ok(());
        };
        self.halting.cancel();
        let grace = Instant::now() + GRACE;
        while let Ok(Some((step, result))) =
            tokio::time::timeout_at(grace, self.futures.next()).await
        {
            self.end(step, result);
        }
        let unfinished = self.running.into_iter().map(|(step, running)| {
            (self.run.observer)(Event::Abandoned { step });
            Unfinished {
                name: running.name,
                status: running.progress.last_status(),
            }
        });
        Err(Stopped {
            halt,
            unfinished: unfinished.collect(),
            failures: self.failures,
        })
    }

    fn tell_critical_path(&mut self) {
        let running = self.running.iter();
        self.timings
            .extend(running.map(|(step, it)| (*step, it.timing())));
        let ends = self
            .timings
            .iter()
            .map(|(step, it)| (it.since + it.took, *step));
        let last = ends.max().map(|(_, step)| step);
        let chain = std::iter::successors(last, |step| self.causes.get(step).copied());
        let mut path: Vec<_> = chain
            .filter_map(|it| self.timings.get(&it).cloned())
            .collect();
        path.reverse();
        (self.run.observer)(Event::CriticalPath(path));
    }

    /// Runs steps until all are done or there is a reason to halt.
    async fn advance(&mut self) -> Option<StopReason> {
        loop {
            if self.run.interrupt.is_cancelled() {
                return Some(StopReason::Interrupted);
            }
            while let Some(step) = self.ready.pop_front() {
                self.start(step);
            }
            if self.futures.is_empty() {
                return (!self.failures.is_empty()).then_some(StopReason::Failed);
            }
            tokio::select! {
                biased;
                () = self.run.interrupt.cancelled() => return Some(StopReason::Interrupted),
                () = sleep_until(self.run.deadline) => return Some(StopReason::TimedOut),
                Some((step, result)) = self.futures.next() => self.end(step, result),
            }
            if !self.failures.is_empty() && self.run.after_failure == AfterFailure::Stop {
                return Some(StopReason::Failed);
            }
        }
    }

    fn start(&mut self, step: StepId) {
        let Some((change, start)) = self.steps[step.0].job.take() else {
            return self.release(step);
        };
        let progress = Progress::new(step, self.run.observer.clone(), self.halting.clone());
        (self.run.observer)(Event::Started {
            step,
            action: change.action,
            name: change.name.clone(),
        });
        let mut future = start(progress.clone());
        if change.action == Action::Wait {
            let droppable = self.halting.clone().run_until_cancelled_owned(future);
            future = droppable
                .map(|result| result.unwrap_or_else(|| Err(Progress::halted())))
                .boxed();
        }
        self.futures
            .push(future.map(move |result| (step, result)).boxed());
        self.running.insert(
            step,
            Running {
                action: change.action,
                name: change.name,
                progress,
                since: Instant::now(),
            },
        );
    }

    fn end(&mut self, step: StepId, result: Result<(), Failure>) {
        if result == Err(Progress::halted()) {
            return;
        }
        let Some(running) = self.running.remove(&step) else {
            return;
        };
        self.timings.insert(step, running.timing());
        match result {
            Ok(()) => {
                (self.run.observer)(Event::Finished {
                    step,
                    took: running.since.elapsed(),
                });
                self.release(step);
            }
            Err(failure) => {
                (self.run.observer)(Event::Failed {
                    step,
                    message: failure.message.clone(),
                });
                self.failures.push((running.name, failure));
            }
        }
    }

    fn release(&mut self, step: StepId) {
        for dependent in std::mem::take(&mut self.dependents[step.0]) {
            self.outstanding[dependent.0] -= 1;
            if self.outstanding[dependent.0] == 0 {
                self.causes.insert(dependent, step);
                self.ready.push_back(dependent);
            }
        }
    }
}
