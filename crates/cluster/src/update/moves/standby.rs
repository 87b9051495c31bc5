//! Letting the other control planes do without one, and taking it back.

use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_distro::Shell;
use kedger_distro::etcd::Roll;
use kedger_engine::{Action, Failure, Nature, Progress};
use kedger_remote::k8s_openapi::api::coordination::v1::Lease;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_spec::Role;
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::Error;
use crate::health::SYSTEM;
use crate::update::campaign::Campaign;
use crate::update::{POLL, Up};

/// How long etcd and the balancer may take to see that the previous control plane is back.
const PATIENCE: Duration = Duration::from_secs(60);
/// For what only saves time.
const BRIEFLY: Duration = Duration::from_secs(3);
const LEASES: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];

/// The leases that a control plane's controllers hold, each with its holder.
pub(super) struct Held(Vec<(&'static str, String)>);

impl Campaign<'_> {
    /// Takes those that are control planes out of the balancer and out of etcd's leadership.
    pub(in crate::update) async fn stand_by(
        &self,
        up: &Up<'_>,
        machines: &[&MachinePlan],
    ) -> Result<(), Error> {
        let has_others = up.recipe.blueprint.control_planes().count() > 1;
        let planes = machines.iter().copied();
        let planes = planes.filter(|plan| plan.role == Role::ControlPlane && has_others);
        let work = |plan, progress| up.take_out(plan, progress);
        let outcome = self
            .each((Action::Wait, "handover from"), planes, work)
            .await;
        if outcome.is_err() {
            up.reopen(machines).await;
        }
        outcome
    }
}

impl Up<'_> {
    async fn take_out(&self, plan: &MachinePlan, progress: Progress) -> Result<(), Failure> {
        let waiting = async {
            self.await_spare_vote(plan, &progress).await?;
            self.await_other_target(plan, &progress).await
        };
        match waiting.await {
            Err(failure) if self.care.cloud_only => self
                .kedger
                .note(format!("going on, though {}", failure.message)),
            outcome => outcome?,
        }
        self.aim(Some(plan)).await?;
        let cluster = &self.recipe.cluster;
        match self.knock(&plan.name).await {
            Some(shell) => {
                cluster
                    .distribution
                    .etcd()
                    .step_down(&shell, &cluster.spec)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Has the balancer serve from every control plane but this one.
    pub(in crate::update) async fn aim(
        &self,
        without: Option<&MachinePlan>,
    ) -> Result<(), Failure> {
        let mut blueprint = self.recipe.blueprint.clone();
        blueprint.withdrawn = without.iter().map(|plan| plan.name.clone()).collect();
        self.fleet.cloud.aim(&blueprint).await
    }

    /// A control plane other than `but` that has a quorum, or else any that answers, with each etcd
    /// cluster as it sees it.
    pub(in crate::update) async fn witness(
        &self,
        but: Option<&str>,
    ) -> Result<(Shell, Vec<Roll>), Failure> {
        let (etcd, spec) = (
            self.recipe.cluster.distribution.etcd(),
            &self.recipe.cluster.spec,
        );
        let mut outcome = Err(Failure::permanent(
            "no control plane can be reached over SSH",
        ));
        for plan in self.recipe.blueprint.control_planes() {
            if but != Some(&plan.name)
                && let Some(shell) = self.knock(&plan.name).await
            {
                outcome = etcd.rolls(&shell, spec).await.map(|rolls| (shell, rolls));
            }
            // A learner takes no change of the members.
            let votes = |roll: &Roll| {
                roll.has_quorum() && roll.voters().any(|one| Some(one.address) == plan.address)
            };
            if outcome
                .as_ref()
                .is_ok_and(|(_, rolls)| rolls.iter().all(votes))
            {
                break;
            }
        }
        outcome
    }

    /// A connection to a control plane other than `but`, whose etcd has a quorum if any has.
    pub(in crate::update) async fn healthy_peer(
        &self,
        but: Option<&str>,
    ) -> Result<Shell, Failure> {
        // They may be booting.
        let witness = self.witness(but).await.map_err(|failure| Failure {
            nature: Nature::Passing,
            ..failure
        });
        Ok(witness?.0)
    }

    /// Of two members neither can be spared, so then it is enough that both are well.
    async fn await_spare_vote(
        &self,
        plan: &MachinePlan,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let Some(address) = plan.address else {
            return Ok(());
        };
        let start = Instant::now();
        loop {
            let (_, rolls) = self.witness(Some(&plan.name)).await?;
            let needy = |roll: &&Roll| !roll.can_spare(address) && !roll.is_whole();
            let Some(roll) = rolls.iter().find(needy) else {
                return Ok(());
            };
            if start.elapsed() > PATIENCE {
                let message = format!(
                    "without {}, etcd {} would have no quorum",
                    plan.name, roll.name
                );
                return Err(Failure::permanent(message)
                    .with("members", roll)
                    .help("`kedger diagnose cluster` says why the others are unwell"));
            }
            progress.status(format!("etcd {} cannot spare it yet: {roll}", roll.name));
            progress.pause(POLL).await?;
        }
    }

    async fn await_other_target(
        &self,
        plan: &MachinePlan,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let start = Instant::now();
        loop {
            let targets = self
                .fleet
                .cloud
                .balancer_health(&self.recipe.blueprint)
                .await?;
            let mut others = targets
                .iter()
                .filter(|one| Some(one.address) != plan.address);
            // A balancer that checks nobody has no verdict to wait for.
            let checks = targets.iter().any(|one| one.healthy.is_some());
            if !checks || others.any(|one| one.healthy == Some(true)) {
                return Ok(());
            }
            if start.elapsed() > PATIENCE {
                let message = format!(
                    "the balancer finds no control plane healthy but {}",
                    plan.name
                );
                return Err(Failure::permanent(message).help("`kedger diagnose cluster` says why"));
            }
            progress.status("waiting for the balancer to find another control plane healthy");
            progress.pause(POLL * 5).await?;
        }
    }

    pub(super) async fn leases_of(&self, plan: &MachinePlan) -> Held {
        let mut held = Vec::new();
        let Some(leases) = self.leases().filter(|_| plan.role == Role::ControlPlane) else {
            return Held(held);
        };
        for name in LEASES {
            let lease = timeout(BRIEFLY, leases.get(name))
                .await
                .ok()
                .and_then(Result::ok);
            let holder = lease.and_then(|lease| lease.spec?.holder_identity);
            let own = holder.filter(|holder| holder.starts_with(&format!("{}_", plan.name)));
            held.extend(own.map(|holder| (name, holder)));
        }
        Held(held)
    }

    /// Frees leases whose holders have ended, which otherwise takes fifteen seconds in which no
    /// controller runs. Call it only once they have.
    pub(super) async fn free_leases(&self, held: Held) {
        let Some(leases) = self.leases() else { return };
        for (name, holder) in held.0 {
            let releasing = async {
                let lease = leases.get(name).await?;
                if lease.spec.and_then(|spec| spec.holder_identity) == Some(holder) {
                    let patch = json!({
                        "metadata": { "resourceVersion": lease.metadata.resource_version },
                        "spec": { "holderIdentity": "" },
                    });
                    leases
                        .patch(name, &PatchParams::default(), &Patch::Merge(patch))
                        .await?;
                }
                Ok::<_, kedger_remote::kube::Error>(())
            };
            if !matches!(timeout(BRIEFLY, releasing).await, Ok(Ok(()))) {
                tracing::debug!("the lease {name} is left to run out");
            }
        }
    }

    fn leases(&self) -> Option<Api<Lease>> {
        Some(Api::namespaced(self.kube().ok()?.client(), SYSTEM))
    }
}
