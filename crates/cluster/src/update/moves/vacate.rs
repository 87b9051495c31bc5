//! Getting pods off nodes, and leaving none cordoned when that fails.

use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};
use kedger_spec::Role;

use crate::Error;
use crate::drain::{self, Eviction};
use crate::update::Up;
use crate::update::campaign::Campaign;

/// For taking a cordon back, which must not hold up the verdict.
const TIDY_LIMIT: Duration = Duration::from_secs(5);

/// Whether a machine's pods would outlive the move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::update) enum Purpose {
    /// They would, so those that have nowhere else to go may stay.
    Restart,
    Shutdown,
}

impl Campaign<'_> {
    pub(in crate::update) async fn vacate(
        &self,
        up: &Up<'_>,
        machines: &[&MachinePlan],
        purpose: Purpose,
    ) -> Result<(), Error> {
        if self.care.cloud_only {
            return Ok(());
        }
        let machines = machines.iter().copied();
        let machines: Vec<_> = machines
            .filter(|plan| up.is_worth_draining(plan, purpose))
            .collect();
        if !machines.is_empty() {
            self.require_new_pod(up).await?;
        }
        let work = |plan, progress| up.drain(plan, purpose, progress);
        let step = (Action::Wait, "drain of");
        let outcome = self
            .each_until(self.deadline, step, machines.clone(), work)
            .await;
        if outcome.is_err() {
            up.reopen(&machines).await;
        }
        outcome
    }
}

impl Up<'_> {
    /// Evicting pods that no other node could take would only stop them sooner.
    fn is_worth_draining(&self, plan: &MachinePlan, purpose: Purpose) -> bool {
        let mut others = self
            .recipe
            .blueprint
            .nodes()
            .filter(|other| other.name != plan.name);
        match (plan.role, purpose) {
            (Role::Bastion, _) => false,
            (Role::Node, Purpose::Restart) => others.any(|other| other.role == Role::Node),
            _ => others.next().is_some(),
        }
    }

    async fn drain(
        &self,
        plan: &MachinePlan,
        purpose: Purpose,
        progress: Progress,
    ) -> Result<(), Failure> {
        let kube = self.kube()?;
        drain::cordon(&kube, &plan.name).await?;
        let eviction = Eviction {
            timeout: self.care.drain_timeout,
            spares_homeless: purpose == Purpose::Restart,
            only: None,
        };
        match drain::evict(&kube, &plan.name, eviction, &progress).await {
            Err(failure) if !self.care.fail_on_drain_error => {
                self.kedger
                    .note(format!("going on, though {}", failure.message));
            }
            outcome => outcome?,
        }
        progress.pause(self.care.post_drain_delay).await
    }

    /// Uncordons machines that a failed move did not get to. The next update would too.
    pub(in crate::update) async fn reopen(&self, machines: &[&MachinePlan]) {
        let Ok(kube) = self.kube() else { return };
        let uncordoning = machines
            .iter()
            .map(|plan| drain::uncordon(&kube, &plan.name));
        _ = tokio::time::timeout(TIDY_LIMIT, futures::future::join_all(uncordoning)).await;
    }
}
