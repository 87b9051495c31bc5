//! Beginning a restore. From there on it is an update, whose reconciliation puts the backup in place.

use std::time::Duration;

use jiff::Timestamp;
use kedger_distro::Shell;
use kedger_distro::etcd::MemberList;
use kedger_engine::Failure;
use kedger_pki::{Keys, Purpose};
use kedger_plan::state::{ClusterRecord, KEYS, RECORD, RestoreRecord, RestoreStage};
use kedger_spec::Role;
use kedger_state::Locked;
use semver::Version;

use crate::backup::{Fetched, Reason};
use crate::cluster::Cluster;
use crate::operation::Options;
use crate::reconcile::MAIN;
use crate::{Error, Kedger, Outcome, Phase, Update};

const TOKEN_LENGTH: usize = 16;

#[derive(Clone, Debug)]
pub struct Restore {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    /// Defaults to the backup of an interrupted restore, or else to the latest, unless etcd has a quorum.
    pub backup: Option<String>,
    pub timeout: Duration,
}

impl Kedger {
    /// Restores a cluster's data from a backup, creates what is missing, and waits until it works.
    pub async fn restore(&self, name: &str, restore: Restore) -> Result<Outcome, Error> {
        let work = |locked| self.restore_locked(name, &restore, locked);
        self.holding_if(restore.apply, name, "restore cluster", work)
            .await
    }

    /// Cancels a restore that has stopped nothing yet, and returns its backup's ID.
    pub async fn abandon_restore(&self, name: &str) -> Result<Option<String>, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        let work = |locked: Locked| async move {
            let (_, mut record) = self.open(name).await?;
            let Some(begun) = record.restore.take() else {
                return Ok(None);
            };
            if begun.stage > RestoreStage::Due {
                let message = format!(
                    "the restore of backup {} has gone too far to be called off",
                    begun.backup
                );
                let help = "`kedger restore cluster --yes` finishes it";
                return Err(Failure::permanent(message).help(help).into());
            }
            locked.write(RECORD, &record).await?;
            Ok(Some(begun.backup))
        };
        self.holding(&store, "restore cluster", work).await
    }

    /// Drops a restore that was abandoned long ago, before it had stopped anything.
    pub(crate) fn let_restore_lapse(&self, record: &mut ClusterRecord) {
        let now = Timestamp::now();
        if let Some(lapsed) = record.restore.take_if(|one| one.has_lapsed(now)) {
            self.note(format!(
                "the restore of backup {} was left before it stopped anything, and has lapsed",
                lapsed.backup
            ));
        }
    }

    async fn restore_locked(
        &self,
        name: &str,
        restore: &Restore,
        locked: Option<Locked>,
    ) -> Result<Outcome, Error> {
        let options = Options::of_update(Update {
            apply: restore.apply,
            phase: Phase::Cluster,
            timeout: restore.timeout,
        });
        let (mut cluster, mut record) = self.open_to_restore(name).await?;
        cluster.api(&record)?;
        self.let_restore_lapse(&mut record);
        let begun = record.restore.as_ref();
        let id = restore.backup.as_ref().or(begun.map(|one| &one.backup));
        if let Some(begun) =
            begun.filter(|one| Some(&one.backup) == id && one.stage >= RestoreStage::InPlace)
        {
            self.note(format!(
                "the data of backup {} is in place already, so its restore continues",
                begun.backup
            ));
            return self.update_opened((cluster, record), options, locked).await;
        }
        let view = self.view_of((cluster.clone(), record.clone()))?;
        let surveying = async {
            let shells = view.control_planes().await;
            let live = with_quorum(&cluster, &shells).await;
            Ok((shells, live.filter(|_| begun.is_none())))
        };
        let (shells, live) = self.unless_interrupted(surveying).await?;
        if live.is_some() && id.is_none() && restore.apply {
            let failure = Failure::permanent(format!(
                "{name} has a quorum, so a restore would give up data that is in use"
            ));
            return Err(failure
                .help("name the backup with --backup; `kedger get backups` lists them")
                .into());
        }
        if restore.apply {
            self.require_current(name).await?;
        }
        let fetching = self.fetch_backup(
            (&cluster, &record),
            id.map(String::as_str),
            &shells,
            restore.apply,
        );
        let Fetched {
            backup,
            keys,
            snapshots,
        } = self.unless_interrupted(fetching).await?;
        let mut clusters = cluster.spec.etcd.iter();
        if let Some(etcd) = clusters.find(|etcd| !snapshots.contains_key(&etcd.name)) {
            return Err(Failure::permanent(format!(
                "backup {} has no snapshot of etcd {}",
                backup.id, etcd.name
            ))
            .into());
        }
        let oldest = record.oldest_among(|role| role == Role::ControlPlane);
        for runs in oldest.into_iter().chain(record.version()) {
            require_fit(&backup.id, &backup.kubernetes_version, runs)?;
        }
        self.note(format!(
            "backup {} is intact; all that was written after {:.0} is given up",
            backup.id, backup.taken
        ));

        let before = (cluster.clone(), record.clone());
        admit_keys(&mut cluster.keys, &keys, &mut record);
        record.begin_restore(
            &cluster.spec,
            RestoreRecord {
                backup: backup.id,
                token: kedger_pki::random_id(TOKEN_LENGTH)?,
                began: Timestamp::now(),
                stage: RestoreStage::Due,
            },
        );
        if let Some(locked) = &locked {
            // Preview the update first, so that it refuses anything before the restore is recorded.
            let opened = (cluster.clone(), record.clone());
            self.quiet()
                .update_opened(
                    opened,
                    Options {
                        apply: false,
                        ..options
                    },
                    None,
                )
                .await?;
            if let Some((_, false)) = live {
                self.note("no backup of the present data is taken, since one of its etcd clusters has no quorum");
            } else if let Some((shell, _)) = &live {
                let taking = async {
                    Ok(self
                        .back_up(&before.0, &before.1, shell, Reason::Restore)
                        .await?)
                };
                let taken = self.unless_interrupted(taking).await?;
                self.note(format!("the present data is kept as backup {}", taken.id));
            }
            locked.write(KEYS, &cluster.keys).await?;
            locked.write(RECORD, &record).await?;
        }
        self.update_opened((cluster, record), options, locked).await
    }
}

/// A control plane through which `main` has a quorum, and whether every other etcd cluster has one too.
async fn with_quorum(cluster: &Cluster, control_planes: &[Shell]) -> Option<(Shell, bool)> {
    for shell in control_planes {
        let member_lists = cluster
            .distribution
            .etcd()
            .member_lists(shell, &cluster.spec)
            .await;
        let member_lists = member_lists.unwrap_or_default();
        if member_lists
            .iter()
            .any(|member_list| member_list.name == MAIN && member_list.has_quorum())
        {
            return Some((
                shell.clone(),
                member_lists.iter().all(MemberList::has_quorum),
            ));
        }
    }
    None
}

/// An API server can read the data of its own minor version and of the one before.
fn require_fit(id: &str, has: &Version, runs: &Version) -> Result<(), Failure> {
    let cause = match runs.minor.checked_sub(has.minor) {
        Some(0 | 1) => return Ok(()),
        Some(_) => "more than one minor version older",
        None => "newer",
    };
    let message =
        format!("backup {id} is of Kubernetes {has}, which is {cause} than the cluster's {runs}");
    Err(Failure::permanent(message).help("`kedger get backups` shows the version of each"))
}

/// Makes the backup's Secrets readable, and has them rewritten if they depend on other keys than
/// the current primaries. No old CA or signing key is trusted again.
fn admit_keys(keys: &mut Keys, of_backup: &Keys, record: &mut ClusterRecord) {
    let (now, then) = (keys.in_use(), of_backup.in_use());
    let in_use = record.keys_in_use.get_or_insert_with(|| now.clone());
    for purpose in [Purpose::Secrets, Purpose::ServiceAccount] {
        let primary = now.get(&purpose).and_then(|one| one.primary.as_ref());
        let mut trusted = then.get(&purpose).into_iter().flat_map(|one| &one.trusted);
        if trusted.any(|id| Some(id) != primary) {
            in_use.entry(purpose).or_default().primary = None;
        }
    }
    keys.secrets_key.also_trust(&of_backup.secrets_key);
}

#[cfg(test)]
mod tests {
    use kedger_pki::KeyStatus;

    use super::*;

    #[test]
    fn a_backup_fits_its_own_minor_version_and_the_next() {
        let runs = Version::new(1, 34, 3);
        let fits = |minor, patch| require_fit("id", &Version::new(1, minor, patch), &runs).is_ok();
        assert!(fits(34, 9) && fits(34, 0) && fits(33, 4));
        assert!(!fits(35, 0) && !fits(32, 9));
    }

    #[test]
    fn secrets_are_written_again_only_if_the_backup_may_have_others_keys() {
        let then = Keys::generate(Timestamp::now()).unwrap();
        let admitted = |keys: &mut Keys| {
            let defaults = kedger_spec::Defaults::kops();
            let mut record = ClusterRecord::new("id".to_owned(), "local", defaults);
            admit_keys(keys, &then, &mut record);
            record.keys_in_use.unwrap()
        };
        let mut keys = then.clone();
        assert_eq!(admitted(&mut keys), then.in_use());

        let old = then.in_use()[&Purpose::Secrets].primary.clone().unwrap();
        let new = keys.add(Purpose::Secrets, None, Timestamp::now()).unwrap();
        for (id, status) in [(&new, KeyStatus::Primary), (&old, KeyStatus::Distrusted)] {
            keys.keyset_mut(Purpose::Secrets)
                .set_status(id, status)
                .unwrap();
        }
        assert_eq!(admitted(&mut keys)[&Purpose::Secrets].primary, None);
        let has = &keys.in_use()[&Purpose::Secrets];
        assert!(has.primary == Some(new) && has.trusted.contains(&old));
    }
}
