//! Running work as steps that the operator sees, within the operation's time limits.

use std::collections::BTreeSet;

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, AfterFailure, Failure, Found, Graph, Name, Progress, Work};
use kedger_node::NodeComponent;
use kedger_plan::{Deletion, PendingUpdate};
use tokio::time::Instant;

use crate::operation::Options;
use crate::{Error, Kedger};

#[derive(Clone, Copy)]
pub(crate) struct Steps<'a> {
    pub kedger: &'a Kedger,
    pub options: Options,
}

impl<'k> Steps<'k> {
    pub fn new(kedger: &'k Kedger, options: Options) -> Self {
        Self { kedger, options }
    }

    /// For work that has a time limit of its own, such as a drain.
    pub fn patient(mut self) -> Self {
        self.options.each_wait = None;
        self
    }

    /// The deadline of a wait that begins now.
    pub fn deadline(self) -> Instant {
        (self.options.each_wait).map_or(self.options.deadline, crate::deadline)
    }

    /// Does one thing to several subjects at once.
    pub async fn each<'a, S: Subject + 'a, F>(
        self,
        (action, kind): (Action, &'static str),
        subjects: impl IntoIterator<Item = &'a S>,
        work: impl Fn(&'a S, Progress) -> F + Copy + Send + Sync + 'a,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'a,
    {
        let mut graph = Graph::new();
        for subject in subjects {
            let name = Name::new(kind, subject.name());
            let work = Work::new(move |(), progress| work(subject, progress));
            match action {
                Action::Create => drop(graph.ensure(name, (), Found::Missing(String::new()), work)),
                Action::Update => drop(graph.ensure(name, (), Found::Differs(String::new()), work)),
                Action::Delete => _ = graph.remove(name, "", None, work),
                Action::Wait => drop(graph.wait(name, (), work)),
            }
        }
        (self.kedger.run(graph, self.deadline(), AfterFailure::Stop)).await
    }

    /// Turns a failed validation into a note after `preface`, if the operator has asked for that.
    pub fn tolerate(self, outcome: Result<(), Error>, preface: &str) -> Result<(), Error> {
        match outcome {
            Err(error @ Error::Failed(_)) if !self.options.rolling.fail_on_validate_error => {
                self.kedger.note(format!("{preface}{error}"));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// What a step is about.
pub(crate) trait Subject: Sync {
    fn name(&self) -> &str;
}

impl Subject for String {
    fn name(&self) -> &str {
        self
    }
}

impl Subject for MachinePlan {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Subject for PendingUpdate {
    fn name(&self) -> &str {
        &self.plan.name
    }
}

impl Subject for Deletion {
    fn name(&self) -> &str {
        &self.machine
    }
}

impl Subject for (String, BTreeSet<NodeComponent>) {
    fn name(&self) -> &str {
        &self.0
    }
}
