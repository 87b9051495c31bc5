//! Careful changes to machines that are in use. Each is safe to cut off and to repeat.

mod defragment;
mod gate;
mod images;
mod pool_servers;
mod pools;
mod reboot;
mod refresh;
mod removal;
mod restart;
mod standby;
mod vacate;

use kedger_cloud::{Machine, MachinePlan};
use kedger_distro::Shell;
use kedger_engine::{Action, AfterFailure, Failure, Found, Graph, Name, Progress, Work};
use kedger_remote::kubernetes::Kube;
use tokio::time::Instant;

pub(super) use self::gate::Tolerance;
use super::Up;
use super::campaign::Campaign;
use crate::Error;

/// What a move is about.
pub(super) trait Subject: Sync {
    fn name(&self) -> &str;
}

impl Subject for MachinePlan {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Subject for String {
    fn name(&self) -> &str {
        self
    }
}

impl Subject for super::pending::Due {
    fn name(&self) -> &str {
        &self.plan.name
    }
}

impl Campaign<'_> {
    /// Does one thing to several subjects at once, as steps that the operator sees.
    pub(super) async fn each<'a, S: Subject + 'a, F>(
        &self,
        step: (Action, &'static str),
        subjects: impl IntoIterator<Item = &'a S>,
        work: impl Fn(&'a S, Progress) -> F + Copy + Send + Sync + 'a,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'a,
    {
        self.each_until(self.next_deadline(), step, subjects, work)
            .await
    }

    pub(super) async fn each_until<'a, S: Subject + 'a, F>(
        &self,
        deadline: Instant,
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
        self.kedger.run(graph, deadline, AfterFailure::Stop).await
    }
}

impl Up<'_> {
    pub(super) fn kube(&self) -> Result<Kube, Failure> {
        let cluster = &self.recipe.cluster;
        cluster.kube(&self.ledger.read(|record| cluster.api(record))?)
    }

    pub(super) fn machine(&self, name: &str) -> Result<&Machine, Failure> {
        self.seen.machine(name).ok_or_else(|| {
            Failure::permanent(format!("{name} no longer exists")).help("run this again")
        })
    }

    /// A connection to a machine that was there when this view was taken.
    pub(super) async fn shell(&self, name: &str, progress: &Progress) -> Result<Shell, Failure> {
        self.fleet
            .find_bastion(&self.recipe.blueprint, &self.seen.sightings());
        self.fleet.reach(name, self.machine(name)?, progress).await
    }

    /// The same, if one can be had at once.
    pub(super) async fn knock(&self, name: &str) -> Option<Shell> {
        const LIMIT: std::time::Duration = std::time::Duration::from_secs(5);
        self.fleet
            .find_bastion(&self.recipe.blueprint, &self.seen.sightings());
        let machine = self
            .seen
            .machine(name)
            .filter(|_| self.seen.is_running(name))?;
        self.fleet.knock(name, machine, LIMIT).await.ok()
    }

    /// Adds what diagnosis finds on the machines that a move's failures name.
    pub(super) async fn explained(&self, outcome: Result<(), Error>) -> Result<(), Error> {
        let Err(Error::Failed(failures)) = outcome else {
            return outcome;
        };
        let explaining = async { Err(Error::Failed(self.watch.explain(failures, true).await)) };
        self.kedger.unless_interrupted(Box::pin(explaining)).await
    }
}
