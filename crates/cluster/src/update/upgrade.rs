//! Taking a cluster to a newer Kubernetes.

use kedger_distro::etcd::Roll as EtcdRoll;
use kedger_engine::{Action, Failure, Progress};
use kedger_spec::{Problems, Role, Spec};
use kedger_state::Locked;
use semver::Version;

use super::campaign::Campaign;
use super::{Care, Depth, Outcome, Roll, Up, Update};
use crate::backup::Reason;
use crate::create::{Parity, check_change};
use crate::record::Record;
use crate::{Error, Kedger};

const VERSION: &str = "spec.kubernetesVersion";

#[derive(Clone, Debug)]
pub struct Upgrade {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    /// As a manifest would have it. Without one, the newest known that is one step away.
    pub version: Option<String>,
    /// Whether to replace machines, and not change them in place.
    pub replace: bool,
    pub care: Care,
}

/// What an upgrade did, or would do.
#[derive(Clone, Debug)]
pub struct Upgraded {
    /// The oldest version that a machine ran.
    pub from: Version,
    pub to: Version,
    pub update: Outcome,
}

impl Kedger {
    /// Stores the version, once nothing speaks against it, and takes the cluster there.
    pub async fn upgrade(&self, name: &str, upgrade: Upgrade) -> Result<Upgraded, Error> {
        let work = |locked| self.upgrade_locked(name, &upgrade, locked);
        self.holding_if(upgrade.apply, name, "upgrade cluster", work)
            .await
    }

    async fn upgrade_locked(
        &self,
        name: &str,
        upgrade: &Upgrade,
        locked: Option<Locked>,
    ) -> Result<Upgraded, Error> {
        let (stored, record) = self.open(name).await?;
        stored.api(&record)?;
        let has = stored.spec.kubernetes_version.clone();
        let from = record.oldest_version().unwrap_or(&has).clone();
        let wanted = match &upgrade.version {
            Some(text) => self.exact_version(&stored.spec, text).await?,
            None if from < has || record.upgrading => has.to_string(),
            None => self.next_version(&stored.spec).await?.to_string(),
        };
        let mut manifests = self.store.cluster(name)?.manifests().await?;
        let old = manifests.clone();
        let assignment = format!("{VERSION}={wanted}");
        manifests
            .cluster
            .set(&assignment, "--kubernetes-version")
            .map_err(Problems::from)?;
        manifests.succeed(&old);
        let (cluster, _) = check_change(&manifests, Some((&record, &stored.keys)), Parity::Any)?;
        let mut cluster =
            cluster.ok_or_else(|| Failure::permanent(format!("{name} has not been built yet")))?;
        cluster.api_server.clone_from(&stored.api_server);
        let to = cluster.spec.kubernetes_version.clone();

        let update = Update::unhurried(upgrade.apply);
        let deadline = crate::deadline(update.timeout);
        let begun = Campaign::begin(
            self,
            (cluster, record),
            locked,
            update,
            upgrade.care,
            deadline,
        );
        let (campaign, sight) = begun.await?;
        let pending = campaign.pending(&sight.seen)?;
        if pending.is_upgrade {
            let view = campaign.glance().await?;
            self.unless_interrupted(async { Ok(view.up().require_quorum().await?) })
                .await?;
        }
        let mut outcome = campaign.foresee(sight, &pending).await?;
        if upgrade.replace {
            let changes = outcome.plan.changes.iter_mut();
            for change in changes.filter(|change| pending.upgrades(&change.name)) {
                change.detail = format!("replaced by one with Kubernetes {to}");
            }
        }
        let is_unfinished = campaign.ledger.read(|record| record.upgrading);
        if upgrade.apply
            && (to != has
                || is_unfinished
                || !pending.is_empty()
                || !outcome.plan.changes.is_empty())
        {
            if upgrade.replace {
                campaign.require_successors(
                    &pending
                        .due
                        .iter()
                        .map(|due| due.plan.name.clone())
                        .collect(),
                )?;
            }
            campaign.ledger.store_manifests(&manifests).await?;
            campaign.prepare(&pending).await?;
            outcome.works = campaign.carry_upgrade_out(upgrade).await?;
        }
        Ok(Upgraded {
            from,
            to,
            update: outcome,
        })
    }

    /// A channel is asked anew, since to upgrade to it is to want what it says today.
    async fn exact_version(&self, spec: &Spec, text: &str) -> Result<String, Error> {
        match spec.distribution.channel(text) {
            Some(channel) => Ok(self.ask_channel(spec, &channel).await?.to_string()),
            None => Ok(text.to_owned()),
        }
    }

    /// The newest that skips no minor version, or else the spec's own.
    async fn next_version(&self, spec: &Spec) -> Result<Version, Error> {
        let (has, distribution) = (&spec.kubernetes_version, spec.distribution);
        let channel = |minor| distribution.channel(&format!("v1.{minor}"));
        if let Some((own, next)) = channel(has.minor).zip(channel(has.minor + 1)) {
            // The next minor version may not be out yet.
            let newest = match self.ask_channel(spec, &next).await {
                Err(Error::Failed(_)) => self.ask_channel(spec, &own).await?,
                answer => answer?,
            };
            return Ok(next_known(has, [newest]));
        }
        let next = next_known(has, kedger_release::known_versions());
        if next == *has && kedger_release::known_versions().any(|known| known.minor > has.minor) {
            self.note(format!(
                "kedger knows no release of 1.{}; --kubernetes-version names one",
                has.minor + 1
            ));
        }
        Ok(next)
    }
}

/// The newest of `known` that skips no minor version, or else `has`.
fn next_known(has: &Version, known: impl IntoIterator<Item = Version>) -> Version {
    let near = known
        .into_iter()
        .filter(|known| known.minor <= has.minor + 1);
    near.fold(has.clone(), Version::max)
}

impl Campaign<'_> {
    /// Backs the cluster up, and only then lets machines have the new version.
    pub(super) async fn begin_upgrade(&self) -> Result<(), Error> {
        if !self.awaits_upgrade() {
            return Ok(());
        }
        let view = self.glance().await?;
        let up = &view.up();
        let work = |_, progress| up.back_up(progress);
        self.each(
            (Action::Create, "backup of"),
            [&self.cluster.spec.name],
            work,
        )
        .await?;
        Ok(self
            .ledger
            .store(|record| {
                record.adopt(&self.releases);
                record.upgrading = true;
            })
            .await?)
    }

    async fn carry_upgrade_out(&self, upgrade: &Upgrade) -> Result<bool, Error> {
        if upgrade.replace {
            self.notes().scheduled = self.ledger.read(|record| {
                let machines = record.machines.iter();
                let behind = machines.filter(|(_, entry)| {
                    record.role(entry) != Some(Role::Bastion)
                        && entry.kubernetes.as_ref() != record.version()
                });
                behind.map(|(name, _)| name.clone()).collect()
            });

            self.roll(&Roll::of_stale(true)).await?;
            self.notes().scheduled.clear();
        }
        self.refresh_all().await?;
        self.renew_pools().await?;
        self.pass(Depth::Verified).await
    }
}

impl Up<'_> {
    /// Each control plane will be away in turn, so none may be already.
    async fn require_quorum(&self) -> Result<(), Failure> {
        let refusal = |cause: String| {
            Failure::permanent(format!("{} cannot be upgraded without a healthy etcd quorum", self.recipe.cluster.spec.name))
                .with("evidence", cause)
                .help("`kedger diagnose cluster` says what is wrong, and `kedger update cluster --yes` mends most of it")
        };
        let (_, rolls) = self
            .witness(None)
            .await
            .map_err(|failure| refusal(failure.message))?;
        match rolls.iter().find(|roll| !EtcdRoll::is_whole(roll)) {
            Some(roll) => Err(refusal(format!("etcd {}: {roll}", roll.name))),
            None => Ok(()),
        }
    }

    async fn back_up(&self, progress: Progress) -> Result<(), Failure> {
        self.require_quorum().await?;
        let shell = self.healthy_peer(None).await?;
        let record = self.ledger.read(Record::clone);
        let taking = (self.kedger).back_up(&self.recipe.cluster, &record, &shell, Reason::Upgrade);
        progress.status(taking.await?.id);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_version_an_upgrade_goes_one_minor_ahead_at_most_and_never_back() {
        let version = |text| Version::parse(text).unwrap();
        let next = |has| {
            next_known(
                &version(has),
                ["1.33.13", "1.34.3", "1.34.10", "1.35.7"].map(version),
            )
        };
        assert_eq!(next("1.33.4"), version("1.34.10"));
        assert_eq!(next("1.35.1"), version("1.35.7"));
        assert_eq!(next("1.35.9"), version("1.35.9"));
        assert_eq!(next("1.29.4"), version("1.29.4"));
    }
}
