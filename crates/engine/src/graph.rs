//! Declaring steps.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{Action, Change, Done, Failure, Handle, Inputs, Name, Plan, Progress, StepId, Work};

/// How something that should exist compares with the inventory.
#[derive(Clone, Debug)]
pub enum Found<T> {
    /// It is not there; the text says what will be made.
    Missing(String),
    /// It is there but must change; the text says how.
    Differs(String),
    /// It cannot be seen now. Its step runs, and no plan lists it as a change.
    Unknown,
    /// It is as it should be, with this result.
    Matches(T),
}

/// The removal of something that exists and should not.
#[derive(Clone, Copy, Debug)]
pub struct Removal(StepId);

impl Removal {
    /// An input for a step that needs this resource gone, such as its replacement of the same name.
    pub fn done(self) -> Done {
        Done(self.0)
    }
}

pub(crate) type Start<'a> =
    Box<dyn FnOnce(Progress) -> BoxFuture<'a, Result<(), Failure>> + Send + 'a>;

pub(crate) struct Step<'a> {
    /// The steps that must end first.
    pub after: Vec<StepId>,
    /// `None` for a step with nothing to do. Its dependents still wait for its inputs.
    pub job: Option<(Change, Start<'a>)>,
}

/// Steps and their order. Declaring them does nothing until [`Graph::run`].
#[derive(Default)]
pub struct Graph<'a> {
    pub(crate) steps: Vec<Step<'a>>,
    unchanged: usize,
    /// The steps whose subjects could not be seen.
    unknown: BTreeSet<usize>,
}

impl<'a> Graph<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares something that should exist. `work` runs unless it is found to match.
    pub fn ensure<I, T>(
        &mut self,
        name: Name,
        inputs: I,
        found: Found<T>,
        work: Work<'a, I::Values, T>,
    ) -> Handle<T>
    where
        I: Inputs + 'a,
        T: Send + Sync + 'a,
    {
        let (action, detail) = match found {
            Found::Missing(detail) => (Action::Create, detail),
            Found::Differs(detail) => (Action::Update, detail),
            Found::Unknown => {
                self.unknown.insert(self.steps.len());
                (Action::Update, String::new())
            }
            Found::Matches(value) => {
                self.unchanged += 1;
                return self.given(inputs, value);
            }
        };
        self.push(
            Change {
                action,
                name,
                detail,
            },
            inputs,
            work,
        )
    }

    /// Declares a wait for something that happens by itself.
    pub fn wait<I, T>(&mut self, name: Name, inputs: I, work: Work<'a, I::Values, T>) -> Handle<T>
    where
        I: Inputs + 'a,
        T: Send + Sync + 'a,
    {
        self.push(
            Change {
                action: Action::Wait,
                name,
                detail: String::new(),
            },
            inputs,
            work,
        )
    }

    /// Declares a value that is known already, for steps that must still come after `inputs`.
    pub fn given<T>(&mut self, inputs: impl Inputs, value: T) -> Handle<T> {
        let id = self.add(&inputs);
        Handle {
            id,
            value: Arc::new(OnceLock::from(value)),
        }
    }

    /// The same result as `handle`, for steps that must come after `inputs` as well.
    pub fn after<T: Clone + Send + Sync>(
        &mut self,
        inputs: impl Inputs,
        handle: &Handle<T>,
    ) -> Handle<T> {
        let id = self.add(&(inputs, handle.done()));
        Handle {
            id,
            value: Arc::clone(&handle.value),
        }
    }

    /// Declares something to delete. Declare such things in the order in which they were made,
    /// each naming what it depends on: it is then deleted before those.
    pub fn remove(
        &mut self,
        name: Name,
        detail: impl Into<String>,
        rests_on: impl IntoIterator<Item = Removal>,
        work: Work<'a, (), ()>,
    ) -> Removal {
        let change = Change {
            action: Action::Delete,
            name,
            detail: detail.into(),
        };
        let id = self.push(change, (), work).id;
        // Removals wait only for later removals, and other steps only for earlier steps, so
        // these backward edges cannot close a cycle.
        for Removal(base) in rests_on {
            self.steps[base.0].after.push(id);
        }
        Removal(id)
    }

    /// What running the graph would change.
    pub fn plan(&self) -> Plan {
        let jobs = |are_unknown: bool| {
            let steps = self.steps.iter().enumerate();
            steps
                .filter(move |(index, _)| self.unknown.contains(index) == are_unknown)
                .filter_map(|(_, step)| Some(&step.job.as_ref()?.0))
        };
        let changes = || jobs(false);
        let deletions = changes()
            .rev()
            .filter(|change| change.action == Action::Delete);
        let others =
            changes().filter(|change| matches!(change.action, Action::Create | Action::Update));
        let vertices = self.steps.iter().map(|step| {
            let job = step
                .job
                .as_ref()
                .map(|job| (job.0.action, job.0.name.clone()));
            (job, step.after.iter().map(|id| id.0).collect())
        });
        Plan {
            outline: crate::Outline(vertices.collect()),
            changes: deletions.chain(others).cloned().collect(),
            unknown: jobs(true).map(|change| change.name.clone()).collect(),
            unchanged: self.unchanged,
        }
    }

    fn push<I, T>(&mut self, change: Change, inputs: I, work: Work<'a, I::Values, T>) -> Handle<T>
    where
        I: Inputs + 'a,
        T: Send + Sync + 'a,
    {
        let value = Arc::new(OnceLock::new());
        let result = Arc::clone(&value);
        let id = self.add(&inputs);
        let start: Start<'a> = Box::new(move |progress| {
            async move {
                let values = || {
                    inputs.values().ok_or_else(|| {
                        Failure::permanent("a step was given a handle of another graph")
                    })
                };
                let outcome = work.run(values, progress).await?;
                result.get_or_init(|| outcome);
                Ok(())
            }
            .boxed()
        });
        self.steps[id.0].job = Some((change, start));
        Handle { id, value }
    }

    fn add(&mut self, inputs: &impl Inputs) -> StepId {
        let mut after = Vec::new();
        inputs.edges(&mut after);
        self.steps.push(Step { after, job: None });
        StepId(self.steps.len() - 1)
    }
}
