//! Taking a cluster to a newer Kubernetes, and to the newest patches of its programs and charts.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_mirror::Location;
use kedger_plan::Goal;
use kedger_plan::state::ClusterRecord;
use kedger_release::{Product, SUPPORTED_MINORS, intermediate_release};
use kedger_spec::{Manifests, Problems, Spec};
use kedger_state::Locked;
use semver::Version;

use crate::cluster::Cluster;
use crate::desired::downloads::DownloadSource;
use crate::desired::release_changes;
use crate::execute::etcd;
use crate::operation::{Operation, Options};
use crate::ops::create::{Parity, check_change};
use crate::{Error, Kedger, Outcome, RollingUpdateOptions};

const VERSION: &str = "spec.kubernetesVersion";

#[derive(Clone, Debug)]
pub struct Upgrade {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    /// A version as in a manifest, or a minor version for its newest patch. Defaults to the newest
    /// that skips no minor version.
    pub version: Option<String>,
    /// Whether to replace machines, and not change them in place.
    pub replace: bool,
    pub rolling: RollingUpdateOptions,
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
    /// Stores the version once all checks have passed, and upgrades the cluster to it.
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
        let (cluster, manifests) = self.with_version(&stored, &record, &wanted).await?;
        let (to, is_unfinished) = (cluster.spec.kubernetes_version.clone(), record.upgrading);
        let options = Options::without_deadline(upgrade.apply, upgrade.rolling);
        let begun = Operation::begin(self, (cluster, record), locked, options);
        let (mut operation, observation) = begun.await?;
        let charts = find_newest(&mut operation, is_unfinished).await?;
        let releases = &operation.desired.releases;
        let programs = (operation.state).read(|it| release_changes(&it.releases, releases));
        let pending = operation.pending(&observation.seen)?;
        if pending.is_upgrade {
            let snapshot = operation.snapshot().await?;
            let checking = etcd::require_all_healthy(&snapshot.config.cluster, snapshot.hosts());
            self.unless_interrupted(async { Ok(checking.await?) })
                .await?;
        }
        let (goal, replaced) = match upgrade.replace {
            true => (
                Goal::UpgradeByReplacement,
                Some(format!("replaced by one with Kubernetes {to}")),
            ),
            false => (Goal::Update, None),
        };
        let planner = operation.planner(goal, pending, &observation.seen);
        let pending = planner.pending();
        let mut update = (operation.preview(observation, pending, replaced.as_deref())).await?;
        let has_changes = !pending.is_empty() || !update.plan.is_empty();
        if upgrade.apply && (to != has || is_unfinished || has_changes) {
            if upgrade.replace {
                let machines = pending.updates.iter().map(|due| due.plan.name.clone());
                operation.require_replacements(&machines.collect())?;
            }
            operation.state.store_manifests(&manifests).await?;
            let ending = operation.run(planner, None).await;
            update.works = operation.conclude(ending).await?.works;
        }
        Ok(Upgraded {
            from,
            to,
            programs: Vec::from_iter(programs),
            charts,
            update,
        })
    }

    /// The cluster and its manifests with another version, if that change is allowed.
    async fn with_version(
        &self,
        stored: &Cluster,
        record: &ClusterRecord,
        version: &str,
    ) -> Result<(Cluster, Manifests), Error> {
        let name = &stored.spec.name;
        let mut manifests = self.store.cluster(name)?.manifests().await?;
        let (old, assignment) = (manifests.clone(), format!("{VERSION}={version}"));
        (manifests.cluster.set(&assignment, "--kubernetes-version")).map_err(Problems::from)?;
        manifests.succeed(&old);
        let (cluster, _) = check_change(
            &self.dependencies,
            &manifests,
            Some((record, &stored.keys)),
            Parity::Any,
        )?;
        let mut cluster =
            cluster.ok_or_else(|| Failure::permanent(format!("{name} has not been built yet")))?;
        cluster.api_server.clone_from(&stored.api_server);
        cluster.manifests = Some(manifests.clone().into());
        Ok((cluster, manifests))
    }

    /// Resolves `text` to a version. A channel is queried again, since an upgrade wants its current version.
    async fn exact_version(
        &self,
        cluster: &Cluster,
        record: &ClusterRecord,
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
    pub(super) async fn next_version(
        &self,
        cluster: &Cluster,
        record: &ClusterRecord,
    ) -> Result<Version, Error> {
        let (spec, has) = (&cluster.spec, &cluster.spec.kubernetes_version);
        if Product::of(has).is_some() {
            return self.next_in_channels(spec).await;
        }
        let (own, next) = tokio::try_join!(
            self.newest_patch(cluster, record, has.minor),
            self.newest_patch(cluster, record, has.minor + 1),
        )?;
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
        record: &ClusterRecord,
        minor: u64,
    ) -> Result<Option<Version>, Error> {
        if !SUPPORTED_MINORS.contains(&minor) {
            return Ok(None);
        }
        let (download_source, mirror) = (
            self.download_source(cluster)?,
            self.mirror_of(&cluster.spec)?,
        );
        let architectures = &BTreeSet::from_iter(record.releases.keys().copied());
        let ask = |mirror: Option<Location>| async move {
            kedger_mirror::newest_kubernetes(mirror.as_ref(), minor, architectures).await
        };
        let asking = async {
            match (ask(mirror).await, download_source) {
                (
                    Err(error @ kedger_mirror::Error::Unreachable { .. }),
                    DownloadSource::Cache(cache, _),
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

/// Selects the newest patches, and returns the charts that change. An upgrade that has begun is
/// finished with the versions that it began with.
async fn find_newest(
    operation: &mut Operation<'_>,
    is_unfinished: bool,
) -> Result<Vec<(String, String, String)>, Error> {
    let (lookup, desired) = operation.lookup();
    if is_unfinished && !lookup.state.read(|record| desired.awaits_upgrade(record)) {
        return Ok(Vec::new());
    }
    lookup.newest_releases(desired).await?;
    let charts = lookup.newest_charts(desired).await?;
    Box::pin(lookup.images(desired, false)).await?;
    Ok(charts)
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
