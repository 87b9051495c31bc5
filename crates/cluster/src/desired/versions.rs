//! Resolves release channels to versions, and warns about versions past their end of life.

use jiff::Zoned;
use jiff::civil::Date;
use kedger_cloud::Provider;
use kedger_plan::state::{Channel, ClusterRecord};
use kedger_release::{Component, Pins};
use kedger_spec::{Distro, Manifests, Problem, Spec};
use semver::Version;

use crate::desired::downloads::Order;
use crate::error::from_mirror;
use crate::{Error, Kedger};

/// Fills in the fields that the manifests omit from the decisions recorded in the state.
pub(crate) fn complete(spec: &mut Spec, record: &ClusterRecord) {
    apply_channel_version(spec, record);
    // Losing its workers must not move a cluster's pods to the machines that hold its keys.
    if record.made_with_workers == Some(true) {
        spec.schedule_on_control_planes.get_or_insert(false);
    }
}

/// Gives a spec that names a channel the version which is pinned for it. Until there is one, the
/// version that the cluster runs is the best guess.
pub(crate) fn apply_channel_version(spec: &mut Spec, record: &ClusterRecord) {
    let guess = record.version().filter(|_| spec.channel.is_some());
    let is_own = |version: &&Version| Distro::of(version) == Some(spec.distribution);
    if let Some(version) = pinned(spec, record).or(guess.filter(is_own)) {
        spec.kubernetes_version = version.clone();
    }
}

/// The spec's channel, if no version is pinned for it.
pub(crate) fn unasked<'s>(spec: &'s Spec, record: &ClusterRecord) -> Option<&'s str> {
    let channel = spec.channel.as_deref();
    channel.filter(|_| pinned(spec, record).is_none())
}

fn pinned<'r>(spec: &Spec, record: &'r ClusterRecord) -> Option<&'r Version> {
    let channel = record.channel.as_ref()?;
    let is_same = spec.channel.as_ref() == Some(&channel.name)
        && Distro::of(&channel.version) == Some(spec.distribution);
    is_same.then_some(&channel.version)
}

impl Kedger {
    /// Resolves the spec's channel, unless that has been done, and pins the version in `record`.
    pub(crate) async fn settle_version(
        &self,
        spec: &mut Spec,
        record: &mut ClusterRecord,
    ) -> Result<(), Error> {
        match spec.channel.clone() {
            None => record.channel = None,
            Some(_) if pinned(spec, record).is_some() => {}
            Some(name) => {
                let version = self.ask_channel(spec, &name).await?;
                self.note(format!(
                    "{}'s channel {name} stands for {version}, which the cluster keeps until `kedger upgrade cluster`",
                    spec.distribution
                ));
                record.channel = Some(Channel { name, version });
            }
        }
        apply_channel_version(spec, record);
        Ok(())
    }

    pub(crate) async fn ask_channel(&self, spec: &Spec, name: &str) -> Result<Version, Error> {
        let mirror = self.mirror_of(spec)?;
        let asking = kedger_mirror::channel(mirror.as_ref(), spec.distribution.name(), name);
        self.unless_interrupted(async { Ok(asking.await.map_err(|error| from_mirror(&error))?) })
            .await
    }
}

/// Warnings about the spec's versions.
pub(crate) fn warnings(spec: &Spec, provider: &dyn Provider) -> Vec<Problem> {
    [of_age(spec, provider), unused_versions(spec)].concat()
}

/// Warnings about versions that the manifest names, but that do not override kedger's pins.
fn unused_versions(spec: &Spec) -> Vec<Problem> {
    let Order { version, named, .. } = Order::of(spec);
    let unused = named
        .0
        .iter()
        .filter(|(component, _)| named.applied(**component, &version).is_none());
    let warnings = unused.filter_map(|(component, unused)| {
        let pin = Pins::of(&version).ok()?.version_of(*component)?;
        let (path, kind) = match component {
            Component::Containerd => ("containerd", "version"),
            Component::Runc => ("containerd.runc", "version"),
            _ => ("etcdClusters[*]", "patch"),
        };
        let message = format!(
            "spec.{path}.version is not used: with Kubernetes 1.{} kedger pins {component} {pin}, and {unused} is no later {kind}",
            version.minor
        );
        Some(Problem::new(None, message).with_help("remove it; `kedger upgrade cluster` takes a cluster to the pins"))
    });
    warnings.collect()
}

/// Warnings about an old version: its end of life, and what the provider leaves out for it.
fn of_age(spec: &Spec, provider: &dyn Provider) -> Vec<Problem> {
    let left_out = provider.left_out(spec).into_iter();
    let age = end_of_life(spec, Zoned::now().date()).into_iter();
    age.chain(left_out.map(|text| Problem::new(None, text)))
        .collect()
}

/// The same for manifests, if their minor version is known without resolving a channel.
pub(crate) fn planned_warnings(manifests: &Manifests, provider: &dyn Provider) -> Vec<Problem> {
    let rules = provider.rules();
    let checked = kedger_spec::check_stored(manifests, &rules, &rules.defaults).ok();
    let spec = checked.map(|checked| checked.spec);
    let is_known = |spec: &Spec| {
        spec.channel
            .as_ref()
            .is_none_or(|name| name.starts_with('v'))
    };
    let place = manifests.cluster.place("spec.kubernetesVersion");
    let unused = spec.as_ref().map(unused_versions).unwrap_or_default();
    let found = spec.filter(is_known).map(|spec| of_age(&spec, provider));
    let mut found = found.unwrap_or_default();
    found
        .iter_mut()
        .for_each(|one| one.place.clone_from(&place));
    [found, unused].concat()
}

fn end_of_life(spec: &Spec, today: Date) -> Option<Problem> {
    let (distribution, version) = (spec.distribution, &spec.kubernetes_version);
    let end: Date = kedger_release::end_of_life(version)?.parse().ok()?;
    (distribution.warns_of_end_of_life() && end < today).then(|| {
        let message = format!(
            "Kubernetes 1.{} reached its end of life on {end}, so this {distribution} gets no security fixes",
            version.minor
        );
        Problem::new(None, message).with_help("choose a newer version, or `kedger upgrade cluster`")
    })
}
