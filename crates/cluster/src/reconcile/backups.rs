//! The steps for backups: each control plane's schedule, and a backup of what an update has changed.

use std::sync::atomic::Ordering;

use kedger_cloud::{Infrastructure, Machine};
use kedger_engine::{Done, Failure, Found, Graph, Name, Progress, Work};

use super::machines::powered;
use crate::backup::{Arrangement, Reason};
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::observe::{Seen, Snapshot};
use crate::recipe::Recipe;
use crate::{Error, Kedger};
use kedger_cloud::Blueprint;
use kedger_plan::Depth;
use kedger_plan::state::Record;

pub(super) struct BackupSteps<'a> {
    kedger: &'a Kedger,
    recipe: &'a Recipe,
    awaited: &'a Blueprint,
    ledger: &'a Ledger,
    fleet: &'a Fleet<'a>,
    seen: &'a Seen,
    /// Only the last reconciliation finds it out.
    backups: Option<Arrangement>,
}

impl<'a> BackupSteps<'a> {
    pub async fn prepare(
        kedger: &'a Kedger,
        snapshot: &'a Snapshot<'a>,
        depth: Depth,
    ) -> Result<Self, Error> {
        let (cluster, mut backups) = (&snapshot.recipe.cluster, None);
        if depth == Depth::Verified {
            let arranging = async { Ok(kedger.arrange_backups(cluster, snapshot.ledger).await?) };
            backups = Some(kedger.unless_interrupted(Box::pin(arranging)).await?);
        }
        Ok(Self {
            kedger,
            recipe: &snapshot.recipe,
            awaited: &snapshot.awaited,
            ledger: snapshot.ledger,
            fleet: &snapshot.fleet,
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
        let Some(arrangement) = &self.backups else {
            return Ok(Vec::new());
        };
        let (cloud, mut steps) = (self.fleet.cloud, Vec::new());
        for plan in self.awaited.control_planes() {
            let has = self.ledger.read(|record| {
                let entry = record.machines.get(&plan.name)?;
                let has = entry.schedule.clone();
                let has = has.filter(|_| self.seen.is_set_up(&plan.name, record))?;
                // An earlier step of this very graph stops the schedule, to put a backup in place.
                let is_stopped = record.restoration.is_some();
                Some(if is_stopped { String::new() } else { has })
            });
            let name = Name::new("backups", &plan.name);
            let found = match has {
                Some(has) if has == arrangement.schedule.fingerprint(&plan.name)? => {
                    // A folder that was lost and put back is another folder to the machine, and no
                    // plan can see that.
                    if arrangement.folder.is_some() {
                        let work = Work::new(move |_, _| {
                            self.kedger.prepare_archive(arrangement, cloud, &plan.name)
                        });
                        steps.push(graph.wait(name, rest.to_vec(), work).done());
                    }
                    continue;
                }
                Some(_) => Found::Differs(arrangement.describe()),
                None => Found::Missing(arrangement.describe()),
            };
            let work = Work::new(move |(machine, _): (Machine, _), progress| async move {
                let shell = self.fleet.reach(&plan.name, &machine, &progress).await?;
                (self
                    .kedger
                    .install_schedule(arrangement, (cloud, self.ledger), &shell))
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
        let (cluster, kedger) = (&self.recipe.cluster, self.kedger);
        let has_store = kedger.keeps_backups_unasked(cluster);
        let Some(plan) = self.awaited.control_planes().last().filter(|_| has_store) else {
            return Ok(());
        };
        let work = Work::new(
            move |(machine, _): (Machine, _), progress: Progress| async move {
                if storing.is_some_and(|it| it.has_stored.load(Ordering::Relaxed)) {
                    return Ok(());
                }
                let shell = self.fleet.reach(&plan.name, &machine, &progress).await?;
                let record = self.ledger.read(Record::clone);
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
