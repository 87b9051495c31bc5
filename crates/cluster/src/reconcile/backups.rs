//! The steps for backups: each control plane's schedule, and a backup of what an update has changed.

use std::sync::atomic::Ordering;

use kedger_cloud::{Blueprint, Infrastructure, Machine};
use kedger_engine::{Done, Failure, Found, Graph, Name, Progress, Work};
use kedger_plan::Depth;
use kedger_plan::state::ClusterRecord;

use super::machines::powered;
use crate::access::ssh_pool::SshPool;
use crate::backup::{Reason, ScheduleSetup};
use crate::desired::config::ClusterConfig;
use crate::observe::{Observation, Snapshot};
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

pub(super) struct BackupSteps<'a> {
    kedger: &'a Kedger,
    config: &'a ClusterConfig,
    awaited: &'a Blueprint,
    state: &'a StateWriter,
    ssh_pool: &'a SshPool<'a>,
    seen: &'a Observation,
    /// Set only in the last reconciliation.
    backups: Option<ScheduleSetup>,
}

impl<'a> BackupSteps<'a> {
    pub async fn prepare(
        kedger: &'a Kedger,
        snapshot: &'a Snapshot<'a>,
        depth: Depth,
    ) -> Result<Self, Error> {
        let (cluster, mut backups) = (&snapshot.config.cluster, None);
        if depth == Depth::Verified {
            let arranging = async { Ok(kedger.arrange_backups(cluster, snapshot.state).await?) };
            backups = Some(kedger.unless_interrupted(Box::pin(arranging)).await?);
        }
        Ok(Self {
            kedger,
            config: &snapshot.config,
            awaited: &snapshot.awaited,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            seen: &snapshot.seen,
            backups,
        })
    }

    /// Declares, after `rest`, what each control plane's schedule lacks, and gives those steps.
    pub(super) fn schedule(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        rest: &[Done],
    ) -> Result<Vec<Done>, Failure> {
        let Some(setup) = &self.backups else {
            return Ok(Vec::new());
        };
        let (cloud, mut steps) = (self.ssh_pool.cloud, Vec::new());
        for plan in self.awaited.control_planes() {
            let has = self.state.read(|record| {
                let entry = record.machines.get(&plan.name)?;
                let has = entry.schedule.clone();
                let has = has.filter(|_| self.seen.is_set_up(&plan.name, record))?;
                // An earlier step of this graph stops the schedule, to restore a backup.
                let is_stopped = record.restore.is_some();
                Some(if is_stopped { String::new() } else { has })
            });
            let name = Name::new("backups", &plan.name);
            let found = match has {
                Some(has) if has == setup.schedule.fingerprint(&plan.name)? => {
                    // A folder that was lost and put back is another folder to the machine, and no
                    // plan can see that.
                    if setup.folder.is_some() {
                        let work = Work::new(move |_, _| {
                            self.kedger.prepare_archive(setup, cloud, &plan.name)
                        });
                        steps.push(graph.wait(name, rest.to_vec(), work).done());
                    }
                    continue;
                }
                Some(_) => Found::Differs(setup.describe()),
                None => Found::Missing(setup.describe()),
            };
            let work = Work::new(move |(machine, _): (Machine, _), progress| async move {
                let shell = self.ssh_pool.reach(&plan.name, &machine, &progress).await?;
                (self
                    .kedger
                    .install_schedule(setup, (cloud, self.state), &shell))
                .await
            });
            let inputs = (powered(infrastructure, plan)?, rest.to_vec());
            steps.push(graph.ensure(name, inputs, found, work).done());
        }
        Ok(steps)
    }

    /// Declares a backup after `rest`, beside the check of the cluster's health. None is needed if one
    /// of `schedules`, which come after all changes, stores one.
    pub(super) fn back_up_changes(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        mut rest: Vec<Done>,
        schedules: Vec<Done>,
    ) -> Result<(), Failure> {
        let storing = self
            .backups
            .as_ref()
            .filter(|it| it.schedule.target.is_some() && !schedules.is_empty());
        rest.extend(schedules.into_iter().filter(|_| storing.is_some()));
        let (cluster, kedger) = (&self.config.cluster, self.kedger);
        let has_store = kedger.keeps_backups_unasked(cluster);
        let Some(plan) = self.awaited.control_planes().last().filter(|_| has_store) else {
            return Ok(());
        };
        let work = Work::new(
            move |(machine, _): (Machine, _), progress: Progress| async move {
                if storing.is_some_and(|it| it.has_stored.load(Ordering::Relaxed)) {
                    return Ok(());
                }
                let shell = self.ssh_pool.reach(&plan.name, &machine, &progress).await?;
                let record = self.state.read(ClusterRecord::clone);
                progress.status(
                    kedger
                        .back_up(cluster, &record, &shell, Reason::Update)
                        .await?
                        .id,
                );
                Ok(())
            },
        );
        let name = Name::new("backup of", &cluster.spec.name);
        graph.wait(name, (powered(infrastructure, plan)?, rest), work);
        Ok(())
    }
}
