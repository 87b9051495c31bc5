//! Which builds a cluster's machines have, and which they are to get.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_plan::Observed;
use kedger_plan::state::{ClusterRecord, Releases};
use kedger_release::{
    Arch, Component, ETCD_BEFORE_3_6, EtcdHazard, NamedVersions, Product, Release,
};
use kedger_spec::Role;
use semver::Version;

use super::{Desired, Lookup};
use crate::Error;
use crate::desired::downloads::{LookupDepth, Order};

impl Lookup<'_> {
    /// Finds the builds of the wanted version, and of the running one until an upgrade begins.
    pub async fn releases(self, desired: &mut Desired, seen: &Observed) -> Result<(), Error> {
        let record = self.state.read(ClusterRecord::clone);
        let order = Order::of(&desired.cluster.spec);
        let wanted = &order.version;
        let staying = || {
            record
                .machines
                .iter()
                .filter(|(_, entry)| !entry.is_surplus)
        };
        // A pool may be the first to need an architecture, and its user data contains the checksums.
        let is_unknown = |group: &kedger_spec::Group| {
            let arch = desired.preflight.architectures.get(&group.name);
            group.autoscale
                && arch
                    .is_some_and(|arch| !record.releases.get(arch).is_some_and(Release::has_sums))
        };
        let lacks_machines = staying().any(|(name, _)| !seen.is_set_up(name, &record))
            || desired.cluster.spec.groups.iter().any(is_unknown);
        let is_behind = staying().any(|(_, entry)| {
            record.role(entry) != Some(Role::Bastion)
                && entry.kubernetes.as_ref().is_some_and(|v| v != wanted)
        });
        let names_others = (record.releases.values()).any(|it| order.named.would_change(it));
        // An unfinished upgrade already has its backup, and may be what broke the cluster, so a
        // change of its versions takes effect at once.
        let awaits_patches = names_others && record.version() == Some(wanted) && !record.upgrading;
        desired.has_patches = awaits_patches;
        // Until an upgrade has begun, new machines get the versions that the cluster runs.
        let mut earlier = None;
        if let Some(running) = record
            .releases
            .values()
            .next()
            .filter(|_| self.state.read(|record| desired.awaits_upgrade(record)))
        {
            let order = Order {
                version: running.kubernetes.clone(),
                named: NamedVersions::of(running),
                takes_pins: false,
            };
            earlier = Some(
                self.releases_of(desired, &order, self.effort(lacks_machines))
                    .await?,
            );
        }
        let effort = self.effort(lacks_machines || is_behind || names_others);
        desired.releases = self.releases_of(desired, &order, effort).await?;
        refuse_etcd_hazards(&record, &desired.releases)?;
        let current = earlier.as_ref().unwrap_or(&desired.releases);
        self.state.stage(|record| record.adopt(current));
        Box::pin(self.images(desired, lacks_machines)).await
    }

    /// Selects the current pins, or what the mirror has, in place of the cluster's recorded builds.
    pub async fn newest_releases(self, desired: &mut Desired) -> Result<(), Error> {
        let spec = &desired.cluster.spec;
        let order = Order {
            // k3s and rke2 bring their own programs.
            takes_pins: Product::of(&spec.kubernetes_version).is_none(),
            ..Order::of(spec)
        };
        let effort = match self.apply {
            true => LookupDepth::Download,
            false => LookupDepth::Resolve,
        };
        desired.releases = self.releases_of(desired, &order, effort).await?;
        let record = self.state.read(ClusterRecord::clone);
        refuse_etcd_hazards(&record, &desired.releases)?;
        desired.has_patches = !release_changes(&record.releases, &desired.releases).is_empty();
        Ok(())
    }

    /// Checks that new machines can get their downloads, before any machine is removed for replacement.
    pub async fn secure_downloads(self, desired: &mut Desired) -> Result<(), Error> {
        let order = Order::of(&desired.cluster.spec);
        desired.releases = self.releases_of(desired, &order, self.effort(true)).await?;
        (self.state).read(|record| refuse_etcd_hazards(record, &desired.releases))?;
        if !self.state.read(|record| desired.awaits_upgrade(record)) {
            self.state.stage(|record| record.adopt(&desired.releases));
        }
        Box::pin(self.images(desired, true)).await
    }

    fn effort(&self, is_needed: bool) -> LookupDepth {
        match self.apply && is_needed {
            true => LookupDepth::Download,
            false => LookupDepth::Offline,
        }
    }

    async fn releases_of(
        &self,
        desired: &Desired,
        order: &Order,
        effort: LookupDepth,
    ) -> Result<Releases, Error> {
        let (pinned, mut architectures) = self.state.read(|record| {
            let machines = record.machines.values();
            let architectures: BTreeSet<Arch> = machines.filter_map(|entry| entry.arch).collect();
            (record.releases.clone(), architectures)
        });
        architectures.extend(desired.preflight.architectures.values());
        let (kedger, download_source) = (self.kedger, &desired.download_source);
        if effort == LookupDepth::Download {
            return (kedger.provide(
                download_source,
                order,
                &architectures,
                &pinned,
                self.deadline,
            ))
            .await;
        }
        let planning = download_source.plan(order, effort, &architectures, &pinned);
        (kedger.unless_interrupted(async { Ok(planning.await?) })).await
    }
}

/// Each program and image that changes its version on some architecture, with both versions.
pub(crate) fn release_changes(
    from: &Releases,
    to: &Releases,
) -> BTreeSet<(String, String, String)> {
    let pairs = from
        .iter()
        .filter_map(|(arch, old)| Some((old, to.get(arch)?)));
    pairs.flat_map(|(old, new)| old.changes(new)).collect()
}

/// Refuses unsafe changes of etcd's version. A release outline is a guess, so it is checked once resolved.
fn refuse_etcd_hazards(record: &ClusterRecord, coming: &Releases) -> Result<(), Failure> {
    let has_etcd = |release: &&Release| release.files.contains_key(&Component::KubeApiserver);
    let etcd =
        |release: &Release| Version::parse(&release.files.get(&Component::Etcd)?.version).ok();
    let running = record
        .releases
        .values()
        .filter(|_| record.founded)
        .filter(has_etcd);
    for old in running {
        let new = coming.get(&old.arch).filter(|new| new.has_sums());
        // An upgrade that is rolled back has not reached every member, so the data is unchanged.
        let new = new.filter(|new| new.kubernetes >= old.kubernetes);
        let Some((from, to)) = etcd(old).zip(new.and_then(etcd)) else {
            continue;
        };
        let help = match EtcdHazard::between(&from, &to) {
            None if record.upgrading && from.minor != to.minor => {
                "some members may still run an earlier version; finish the upgrade that has begun first".to_owned()
            }
            None => continue,
            Some(EtcdHazard::Downgrade) => format!(
                "an earlier minor cannot read its data; name {from} or later in spec.etcdClusters[*].version"
            ),
            Some(EtcdHazard::SkippedMinor) => format!(
                "that skips a minor version; first upgrade to a release that has etcd 3.{}",
                from.minor + 1
            ),
            Some(EtcdHazard::RemovedMembersReturn) => format!(
                "members that were removed could come back and cost the quorum, unless it runs {ETCD_BEFORE_3_6} or later first; `kedger upgrade cluster --kubernetes-version {}` gets that from the official downloads, or from a mirror of them",
                old.kubernetes
            ),
        };
        return Err(Failure::permanent(format!("etcd cannot go from {from} to {to}")).help(help));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn releases(kubernetes: &str, etcd: &str) -> Releases {
        let mut release = Release::outline(&kubernetes.parse().unwrap(), Arch::Amd64).unwrap();
        let file = Component::Etcd.official(etcd, Arch::Amd64);
        release.files.insert(Component::Etcd, file);
        (release.files.values_mut()).for_each(|file| file.sha256 = "0".repeat(64));
        [(Arch::Amd64, release)].into()
    }

    #[test]
    fn etcd_goes_only_where_its_data_is_safe() {
        let verdict = |from: Releases, to: Releases, upgrading| {
            let mut record =
                ClusterRecord::new("id".to_owned(), "any", kedger_spec::Defaults::kops());
            (record.releases, record.founded, record.upgrading) = (from, true, upgrading);
            let refusal = refuse_etcd_hazards(&record, &to).err();
            refusal
                .map(|failure| failure.to_string())
                .unwrap_or_default()
        };
        let new = || releases("1.34.3", "3.6.14");
        let fixed = || releases("1.33.4", "3.5.26");
        assert_eq!(verdict(fixed(), new(), false), "");
        assert_eq!(verdict(new(), fixed(), true), "");
        assert!(verdict(fixed(), new(), true).contains("finish the upgrade"));
        let refusal = verdict(releases("1.33.4", "3.5.25"), new(), false);
        assert!(refusal.contains("--kubernetes-version 1.33.4"), "{refusal}");
        assert!(verdict(new(), releases("1.35.0", "3.5.16"), false).contains("cannot read"));
        assert!(verdict(fixed(), releases("1.34.3", "3.7.2"), false).contains("skips"));
        // k3s and rke2 releases include etcd only for its tools.
        let k3s = releases("1.33.10+k3s1", "3.5.16");
        assert_eq!(verdict(k3s, releases("1.34.3+k3s1", "3.6.14"), false), "");
    }
}
