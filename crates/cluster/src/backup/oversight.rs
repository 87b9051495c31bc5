//! Whether scheduled backups happen. The control planes say so, and the store is not asked.

use std::time::Duration;

use futures::future::join_all;
use jiff::SignedDuration;
use kedger_backup::{MANAGE_SCRIPT, Report};
use kedger_cloud::{MachinePlan, Sighting};
use kedger_engine::Failure;
use kedger_state::Place;

use super::SETTING;
use crate::Kedger;
use crate::fleet::Fleet;
use crate::health::Symptom;
use crate::record::Record;
use crate::scene::Scene;

const KIND: &str = "Backup";
const LOOK_LIMIT: Duration = Duration::from_secs(3);
/// On top of one missed interval, for a large upload or a change of etcd's leader.
const GRACE: Duration = Duration::from_secs(300);

pub(crate) fn folder_is_out_of_reach() -> Failure {
    Failure::permanent("machines cannot write to a folder on this computer").help(format!(
        "set {SETTING} to a bucket, or move the state to one"
    ))
}

impl Kedger {
    /// What is wrong with a cluster's scheduled backups, as far as its control planes can be asked.
    pub(crate) async fn backup_warnings(
        &self,
        scene: &Scene,
        reach: Option<(&Fleet<'_>, Vec<Sighting>)>,
    ) -> Vec<Symptom> {
        let (spec, record) = (&scene.cluster.spec, scene.ledger.read(Record::clone));
        let has_schedule = |plan: &&MachinePlan| {
            record
                .machines
                .get(&plan.name)
                .is_some_and(|entry| entry.schedule.is_some())
        };
        let scheduled: Vec<_> = scene
            .blueprint
            .control_planes()
            .filter(has_schedule)
            .collect();
        if scheduled.is_empty() {
            let cause = self.why_unscheduled(scene, &record);
            return vec![Symptom::new(
                KIND,
                &spec.name,
                format!("there are no scheduled backups: {cause}"),
            )];
        }
        let Some((fleet, sightings)) = &reach else {
            return Vec::new();
        };
        let asking = scheduled.into_iter().map(|plan| async move {
            let report = tokio::time::timeout(LOOK_LIMIT * 2, ask(fleet, sightings, plan));
            Some((plan.name.as_str(), report.await.ok()??))
        });
        let reports: Vec<_> = join_all(asking).await.into_iter().flatten().collect();
        judge(&spec.name, spec.backups.interval, &reports)
    }

    fn why_unscheduled(&self, scene: &Scene, record: &Record) -> String {
        let place = self
            .archive(&scene.cluster.spec, record)
            .map(|archive| archive.shelf().place());
        match (place, scene.cluster.provider.shared_folder()) {
            (Ok(Place::Folder(_)), None) => {
                format!("they need a bucket, as {SETTING} or as the state store")
            }
            _ => "`kedger update cluster --yes` begins them, or says why it cannot".to_owned(),
        }
    }
}

async fn ask(fleet: &Fleet<'_>, sightings: &[Sighting], plan: &MachinePlan) -> Option<Report> {
    let seen = sightings
        .iter()
        .find(|seen| seen.name == plan.name && seen.running)?;
    let shell = fleet
        .knock(&plan.name, seen.machine.as_ref()?, LOOK_LIMIT)
        .await
        .ok()?;
    let text = shell.script(MANAGE_SCRIPT, &["report".to_owned()]).await;
    Some(Report::parse(&text.ok()?))
}

fn judge(cluster: &str, interval: Duration, reports: &[(&str, Report)]) -> Vec<Symptom> {
    let own = reports.iter().filter_map(|(machine, report)| {
        let stopped =
            "its backup timer is stopped; `systemctl start kedger-backup.timer` starts it";
        let message = if report.is_running {
            report.failure.clone()?
        } else {
            stopped.to_owned()
        };
        Some(Symptom::new(KIND, machine, message))
    });
    let idle = reports.iter().filter_map(|(_, report)| report.idle).min();
    let late = idle.filter(|idle| *idle > interval.saturating_mul(2).saturating_add(GRACE));
    let overdue = late.map(|idle| {
        let idle = SignedDuration::try_from(idle).unwrap_or_default();
        let message = format!("a backup is overdue: none has been stored for {idle:#}");
        Symptom::new(KIND, cluster, message)
    });
    own.chain(overdue).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(reports: &[&str]) -> Vec<String> {
        let reports: Vec<_> = reports
            .iter()
            .map(|text| ("cp", Report::parse(text)))
            .collect();
        let symptoms = judge("demo", Duration::from_secs(900), &reports);
        symptoms
            .into_iter()
            .map(|symptom| symptom.message)
            .collect()
    }

    #[test]
    fn one_recent_backup_serves_the_whole_cluster() {
        assert_eq!(
            said(&["active\n99999\n", "active\n1000\n", "active\n\n"]),
            [""; 0]
        );
    }

    #[test]
    fn a_failure_shows_at_once_and_a_long_silence_beside_it() {
        assert_eq!(said(&["active\n5\nrefused\n"]), ["refused"]);
        assert_eq!(
            said(&["active\n7200\nrefused\n"]),
            [
                "refused",
                "a backup is overdue: none has been stored for 2h"
            ]
        );
        assert!(said(&["inactive\n5\n"])[0].contains("timer is stopped"));
    }
}
