//! Taking a cluster to a newer Kubernetes, and to the newest patches of its programs and charts.

use std::collections::BTreeSet;

use kedger_distro::etcd::Roll as EtcdRoll;
use kedger_engine::{Action, Failure, Progress};
use kedger_mirror::Location;
use kedger_release::{Product, SUPPORTED_MINORS, intermediate_release};
use kedger_spec::{Problems, Role, Spec};
use kedger_state::Locked;
use semver::Version;

use super::campaign::Campaign;
use super::releases::release_changes;
use super::{Care, Depth, Outcome, Pending, Roll, Up, Update};
use crate::backup::Reason;
use crate::cluster::Cluster;
use crate::create::{Parity, check_change};
use crate::downloads::Supply;
use crate::record::Record;
use crate::{Error, Kedger};

const VERSION: &str = "spec.kubernetesVersion";

#[derive(Clone, Debug)]
pub struct Upgrade {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    /// As a manifest would have it, or a minor version for its newest patch. Without one, the
    /// newest that is one step away.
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
    /// The name, the old version and the new one of each other program or image that changes.
    pub programs: Vec<(String, String, String)>,
    /// The same for the built-in charts.
    pub charts: Vec<(String, String, String)>,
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
            Some(text) => self.exact_version(&stored, &record, text).await?,
            None if from < has || record.upgrading => has.to_string(),
            None => self.next_version(&stored, &record).await?.to_string(),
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
        cluster.manifests = Some(manifests.clone().into());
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
        let (mut campaign, sight) = begun.await?;
        let is_unfinished = campaign.ledger.read(|record| record.upgrading);
        let mut charts = Vec::new();
        // An upgrade that has begun is finished with the versions that it began with.
        if !is_unfinished || campaign.awaits_upgrade() {
            campaign.find_newest_releases().await?;
            charts = campaign.find_newest_charts().await?;
            Box::pin(campaign.find_images(false)).await?;
        }
        let programs =
            (campaign.ledger).read(|record| release_changes(&record.releases, &campaign.releases));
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
            let upgrading = async {
                campaign.prepare(&pending).await?;
                campaign.carry_upgrade_out(upgrade, &pending).await
            };
            outcome.works = campaign.conclude(upgrading).await?;
        }
        Ok(Upgraded {
            from,
            to,
            programs: Vec::from_iter(programs),
            charts,
            update: outcome,
        })
    }

    /// A channel is asked anew, since to upgrade to it is to want what it says today.
    async fn exact_version(
        &self,
        cluster: &Cluster,
        record: &Record,
        text: &str,
    ) -> Result<String, Error> {
        let spec = &cluster.spec;
        if let Some(channel) = spec.distribution.channel(text) {
            return Ok(self.ask_channel(spec, &channel).await?.to_string());
        }
        let minor = text.trim_start_matches('v').strip_prefix("1.");
        let Some(minor) = minor.and_then(|minor| minor.parse().ok()) else {
            return Ok(text.to_owned());
        };
        let own = Some(spec.kubernetes_version.clone()).filter(|has| has.minor == minor);
        let newest = self.newest_patch(cluster, record, minor).await?.max(own);
        let unknown = || {
            Failure::permanent(format!("kedger finds no release of Kubernetes 1.{minor}"))
                .help("check the version; with a mirror, `kedger mirror` must have stored it there")
        };
        Ok(newest.ok_or_else(unknown)?.to_string())
    }

    /// The newest that skips no minor version, or else the spec's own.
    async fn next_version(&self, cluster: &Cluster, record: &Record) -> Result<Version, Error> {
        let (spec, has) = (&cluster.spec, &cluster.spec.kubernetes_version);
        if Product::of(has).is_some() {
            return self.next_in_channels(spec).await;
        }
        let own = self.newest_patch(cluster, record, has.minor).await?;
        let next = self.newest_patch(cluster, record, has.minor + 1).await?;
        Ok(next_known(has, own.into_iter().chain(next)))
    }

    async fn next_in_channels(&self, spec: &Spec) -> Result<Version, Error> {
        let has = &spec.kubernetes_version;
        let [own, next] = [has.minor, has.minor + 1].map(|minor| format!("v1.{minor}"));
        // The next minor version may not be out yet.
        let newest = match self.ask_channel(spec, &next).await {
            Err(Error::Failed(_)) => self.ask_channel(spec, &own).await?,
            answer => answer?,
        };
        let next = next_known(has, [newest]);
        let Some(first) = intermediate_release(has, &next) else {
            return Ok(next);
        };
        self.note(format!(
            "{next} has etcd 3.6, to which the only safe way leads through {first}; upgrade once more after this"
        ));
        Ok(first)
    }

    /// The newest release of upstream Kubernetes 1.`minor` that the cluster's machines can get.
    async fn newest_patch(
        &self,
        cluster: &Cluster,
        record: &Record,
        minor: u64,
    ) -> Result<Option<Version>, Error> {
        if !SUPPORTED_MINORS.contains(&minor) {
            return Ok(None);
        }
        let (supply, mirror) = (self.supply(cluster)?, self.mirror_of(&cluster.spec)?);
        let architectures = &BTreeSet::from_iter(record.releases.keys().copied());
        let ask = |mirror: Option<Location>| async move {
            kedger_mirror::newest_kubernetes(mirror.as_ref(), minor, architectures).await
        };
        let asking = async {
            match (ask(mirror).await, supply) {
                (
                    Err(error @ kedger_mirror::Error::Unreachable { .. }),
                    Supply::Cache(cache, _),
                ) => {
                    self.note(format!(
                        "{error}; the newest 1.{minor} is taken from the cache"
                    ));
                    Ok(ask(Some(Location::Folder(cache))).await?)
                }
                (answer, _) => Ok(answer?),
            }
        };
        self.unless_interrupted(asking).await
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
        let beginning = self.ledger.store(|record| {
            self.adopt_versions(record);
            record.upgrading = true;
        });
        beginning.await?;
        self.notes().awaits_patches = false;
        Ok(())
    }

    /// Makes the versions that the cluster is to get those that it is given.
    pub(super) fn adopt_versions(&self, record: &mut Record) {
        record.adopt(&self.releases);
        if let Some(pins) = &self.chart_pins {
            record.chart_pins = pins.clone();
        }
    }

    async fn carry_upgrade_out(&self, upgrade: &Upgrade, pending: &Pending) -> Result<bool, Error> {
        if upgrade.replace {
            self.notes().scheduled = self.ledger.read(|record| {
                let machines = record.machines.iter();
                let behind = machines.filter(|(name, entry)| {
                    let mut due = pending.due.iter();
                    record.role(entry) != Some(Role::Bastion)
                        && (entry.kubernetes.as_ref() != record.version()
                            || due.any(|due| due.plan.name == **name && due.is_upgrade()))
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
