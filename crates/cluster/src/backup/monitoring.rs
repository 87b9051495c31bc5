//! Whether scheduled backups happen. The control planes say so, or else the backup store does.

use std::time::Duration;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kedger_backup::{MANAGE_SCRIPT, Report};
use kedger_diagnosis::Link;
use kedger_distro::Shell;
use kedger_plan::state::ClusterRecord;
use kedger_state::Place;
use kedger_workloads::health::Symptom;

use super::state_copy::briefly;
use crate::Kedger;
use crate::access::ssh_pool::BRIEF;
use crate::access::view::ClusterView;
use crate::diagnosis::maintenance::Concern;

const KIND: &str = "Backup";
/// On top of one missed interval, for a large upload or a change of etcd's leader.
const GRACE: Duration = Duration::from_secs(300);

impl Kedger {
    /// What is wrong, and the age of the newest backup if anybody can tell it.
    pub(crate) async fn backup_concerns(
        &self,
        view: &ClusterView,
        control_planes: &[Shell],
    ) -> (Vec<Concern>, Option<Duration>) {
        let (spec, record) = (&view.cluster.spec, view.state.read(ClusterRecord::clone));
        let has_schedule = |name: &str| {
            record
                .machines
                .get(name)
                .is_some_and(|entry| entry.schedule.is_some())
        };
        if !view
            .blueprint
            .control_planes()
            .any(|plan| has_schedule(&plan.name))
        {
            let message =
                "there are no scheduled backups; `kedger update cluster --yes` starts them";
            return (vec![warning(&spec.name, message.to_owned())], None);
        }
        let scheduled = control_planes
            .iter()
            .filter(|shell| has_schedule(shell.machine()));
        let asking = scheduled.map(|shell| async move {
            let words = ["report".to_owned()];
            let text = tokio::time::timeout(BRIEF, shell.script(MANAGE_SCRIPT, &words)).await;
            Some((shell.machine(), Report::parse(&text.ok()?.ok()?)))
        });
        let reports: Vec<_> = join_all(asking).await.into_iter().flatten().collect();
        let mut concerns = troubles(&reports);
        // Only etcd's leader knows of the newest backup, so the followers' reports are not enough.
        let mut idle = reports.iter().filter_map(|(_, report)| report.idle).min();
        if idle.is_none_or(|idle| is_overdue(idle, spec.backups.interval)) {
            idle = idle
                .into_iter()
                .chain(self.idle_in_store(view, &record).await)
                .min();
        }
        concerns.extend(judge(&spec.name, spec.backups.interval, idle));
        (concerns, idle)
    }

    /// The age of the newest backup in the store, if control planes send theirs there.
    async fn idle_in_store(&self, view: &ClusterView, record: &ClusterRecord) -> Option<Duration> {
        let archive = self.archive(&view.cluster.spec, record).ok()?;
        match archive.blob_store().place() {
            Place::Folder(_) => view.cluster.provider.shared_folder().map(drop)?,
            Place::Bucket { .. } | Place::Container { .. } => {
                record.backup_credentials.as_ref().map(drop)?
            }
        }
        let newest = briefly(&archive, archive.catalogue())
            .await
            .ok()?
            .complete
            .pop_last()?;
        Some(Timestamp::now().duration_since(newest.taken).unsigned_abs())
    }
}

fn warning(name: &str, message: String) -> Concern {
    Concern::new(
        Link::Backups,
        "backup-overdue",
        Symptom::new(KIND, name, message),
    )
}

fn is_overdue(idle: Duration, interval: Duration) -> bool {
    idle > interval.saturating_mul(2).saturating_add(GRACE)
}

fn troubles(reports: &[(&str, Report)]) -> Vec<Concern> {
    let stopped =
        "its backup timer is stopped; `systemctl enable --now kedger-backup.timer` starts it";
    let trouble = |(machine, report): &(&str, Report)| match report.is_running {
        true => Some(warning(machine, report.failure.clone()?)),
        false => Some(warning(machine, stopped.to_owned())),
    };
    reports.iter().filter_map(trouble).collect()
}

/// `idle` is the age of the newest backup, if anybody could tell it.
fn judge(cluster: &str, interval: Duration, idle: Option<Duration>) -> Option<Concern> {
    let Some(idle) = idle else {
        let message = "backups were not checked, since no control plane answers over SSH";
        return Some(warning(cluster, message.to_owned()));
    };
    let age = SignedDuration::from_secs(idle.as_secs().try_into().unwrap_or(i64::MAX));
    let message = format!("a backup is overdue: none has been stored for {age:#}");
    is_overdue(idle, interval).then(|| warning(cluster, message).failing_if(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_attempt_and_a_stopped_timer_are_warnings() {
        let reports = ["active\n5\n", "active\n5\nrefused\n", "inactive\n5\n"];
        let concerns = troubles(&reports.map(|text| ("cp", Report::parse(text))));
        let [refused, stopped] = &concerns[..] else {
            panic!("{concerns:?}");
        };
        assert_eq!(refused.symptom.message, "refused");
        assert!(stopped.symptom.message.contains("timer is stopped"));
        assert!(!refused.fails && !stopped.fails);
    }

    #[test]
    fn a_long_silence_is_a_failure_and_an_unknown_one_a_warning() {
        let fails = |seconds: Option<u64>| {
            let idle = seconds.map(Duration::from_secs);
            judge("demo", Duration::from_secs(900), idle).map(|concern| concern.fails)
        };
        assert_eq!(
            [Some(2100), Some(2101), None].map(fails),
            [None, Some(true), Some(false)]
        );
    }
}
