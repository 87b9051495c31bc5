//! The steps for backups: each control plane's schedule, and a backup of what an update has changed.

use kedger_cloud::{Infrastructure, Machine};
use kedger_engine::{Done, Failure, Found, Graph, Name, Progress, Work};

use super::Up;
use super::machines::powered;
use crate::backup::Reason;
use crate::record::Record;

impl<'a> Up<'a> {
    /// Declares, after `rest`, what each control plane's schedule lacks, and gives what the next steps
    /// must wait for.
    pub(super) fn schedule_backups(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        mut rest: Vec<Done>,
    ) -> Result<Vec<Done>, Failure> {
        let Some(arrangement) = &self.backups else {
            return Ok(rest);
        };
        let (cloud, mut steps) = (self.fleet.cloud, Vec::new());
        for plan in self.tended.control_planes() {
            let has = self.ledger.read(|record| {
                let entry = record.machines.get(&plan.name)?;
                let has = entry.schedule.clone();
                let has = has.filter(|_| self.seen.is_set_up(&plan.name, record))?;
                // An earlier step of this very pass stops the schedule, to put a backup in place.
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
                        steps.push(graph.wait(name, rest.clone(), work).done());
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
            let inputs = (powered(infrastructure, plan)?, rest.clone());
            steps.push(graph.ensure(name, inputs, found, work).done());
        }
        // A rotation may take its next step only once backups name the present keys. Nothing else
        // waits for the schedule.
        let in_use = Some(self.recipe.cluster.keys.in_use());
        if self.ledger.read(|record| record.keys_in_use != in_use) {
            rest.extend(steps);
        }
        Ok(rest)
    }

    /// Declares a backup after `rest`, beside the check of the cluster's health.
    pub(super) fn back_up_changes(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        rest: Vec<Done>,
    ) -> Result<(), Failure> {
        let (cluster, kedger) = (&self.recipe.cluster, self.kedger);
        let has_store = kedger.keeps_backups_unasked(cluster);
        let Some(plan) = self.tended.control_planes().last().filter(|_| has_store) else {
            return Ok(());
        };
        let work = Work::new(
            move |(machine, _): (Machine, _), progress: Progress| async move {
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
