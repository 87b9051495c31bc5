//! How add-ons differ from what the cluster has. Finding that out takes the API alone.

use futures::{StreamExt, TryStreamExt, stream};
use kedger_addons::{AddonResources, Reference, read_objects, values};
use kedger_cloud::{Addon, Chart};
use kedger_engine::{Failure, FailureKind, Found};
use kedger_remote::helm::{Revision, Status, latest_revision};
use kedger_remote::kubernetes::{AnyKind, Kube};
use kedger_workloads::from_kube;

use super::few;
use super::wanted::Wanted;
use crate::cluster::Cluster;
use crate::desired::charts::address;
use crate::observe::Observation;
use crate::store::writer::StateWriter;

const AT_ONCE: usize = 8;

pub(super) async fn all(
    wanted: &mut [Wanted],
    cluster: &Cluster,
    state: &StateWriter,
    seen: &Observation,
) -> Result<(), Failure> {
    let record = state.read(Clone::clone);
    let api = record.api.as_ref().filter(|_| seen.api_answers);
    let kube = api.map(|api| cluster.kube(api)).transpose()?;
    let comparing = wanted.iter_mut().map(|wanted| async {
        let installed = record.addons.0.get(&wanted.addon.name);
        let outcome = match &kube {
            Some(kube) => one(wanted, installed, kube).await,
            None if record.founded && installed.is_some() => Err(Failure::transient("no answer")),
            None => Ok(()),
        };
        match outcome {
            Err(failure) if failure.kind == FailureKind::Transient => {
                tracing::debug!("{} was not seen: {failure}", wanted.addon.name);
                (wanted.found, wanted.needs_chart) = (Found::Unknown, false);
                Ok(())
            }
            Ok(()) if matches!(wanted.found, Found::Matches(())) => {
                let version = &cluster.spec.kubernetes_version;
                let images = record.images.of_addon(version, &wanted.addon.name);
                if images.is_some_and(|images| images.rendered_from.is_empty()) {
                    wanted.found = Found::Differs("nodes import its images from the mirror".into());
                }
                Ok(())
            }
            outcome => outcome,
        }
    });
    futures::future::try_join_all(comparing).await.map(drop)
}

async fn one(
    wanted: &mut Wanted,
    installed: Option<&AddonResources>,
    kube: &Kube,
) -> Result<(), Failure> {
    let (addon, kinds) = (&wanted.addon, AnyKind::new(kube.clone()));
    let mut changes = Vec::new();
    let release_in = installed.and_then(|installed| installed.release_in.as_deref());
    if let Some(chart) = &addon.chart {
        let revision = own_revision(kube, &addon.name, chart, release_in).await?;
        changes.extend(of_release(revision.as_ref(), chart, &kinds).await?);
        wanted.needs_chart = !changes.is_empty();
    }
    if let Some(namespace) = left_namespace(addon, release_in) {
        changes.push(format!("removes its release in {namespace}"));
    }
    let unapplied = unapplied(addon, &kinds).await?;
    changes.extend((!unapplied.is_empty()).then(|| format!("applies {}", few(unapplied))));
    let dropped = installed
        .map(|installed| installed.dropped(Some(addon)))
        .unwrap_or_default();
    changes.extend((!dropped.is_empty()).then(|| format!("removes {}", few(dropped))));

    if changes.is_empty() {
        wanted.found = Found::Matches(());
    } else if installed.is_some() {
        wanted.found = Found::Differs(changes.join("; "));
    }
    Ok(())
}

/// The namespace of a release that the add-on had, and has no longer.
pub(super) fn left_namespace<'a>(addon: &Addon, release_in: Option<&'a str>) -> Option<&'a str> {
    release_in.filter(|&held| {
        addon
            .chart
            .as_ref()
            .is_none_or(|chart| chart.namespace != held)
    })
}

/// The release's latest revision, provided that the release is kedger's.
pub(super) async fn own_revision(
    kube: &Kube,
    name: &str,
    chart: &Chart,
    release_in: Option<&str>,
) -> Result<Option<Revision>, Failure> {
    let namespace = chart.namespace.as_str();
    let revision = latest_revision(kube, name, namespace)
        .await
        .map_err(from_kube)?;
    if revision.is_some() && release_in != Some(namespace) {
        return Err(Failure::permanent(format!(
            "{namespace} has a Helm release named {name}, which kedger did not install"
        ))
        .help("remove it with `helm uninstall`, or take the add-on out of the spec"));
    }
    Ok(revision)
}

/// Why Helm must run, if it must.
pub(super) async fn of_release(
    revision: Option<&Revision>,
    chart: &Chart,
    kinds: &AnyKind,
) -> Result<Vec<String>, Failure> {
    let (name, version) = (&chart.name, &chart.version);
    let Some(revision) = revision else {
        return Ok(vec![format!("installs {name} {version}")]);
    };
    let mut changes = Vec::new();
    if revision.status != Status::Deployed {
        changes.push("repairs a release that did not finish".to_owned());
    }
    if revision.chart != *name {
        changes.push(format!("{} -> {name} {version}", revision.chart));
    } else if revision.version.trim_start_matches('v') != version.trim_start_matches('v') {
        changes.push(format!("{name} {} -> {version}", revision.version));
    }
    let paths = values::differences(&revision.values, &chart.values);
    changes.extend((!paths.is_empty()).then(|| format!("changes {}", few(paths))));
    if changes.is_empty() {
        let lost = lost_workloads(revision, chart, kinds).await?;
        changes.extend((!lost.is_empty()).then(|| format!("restores {}", few(lost))));
    }
    Ok(changes)
}

/// Only workloads: other objects, such as Jobs, may be deleted by design.
async fn lost_workloads(
    revision: &Revision,
    chart: &Chart,
    kinds: &AnyKind,
) -> Result<Vec<Reference>, Failure> {
    // Helm accepts YAML that kedger rejects, and such a chart is still installed.
    let objects = read_objects(&chart.name, &revision.manifest).unwrap_or_default();
    let references = objects
        .iter()
        .flat_map(|object| Reference::within(object, &chart.namespace));
    let mut lost = Vec::new();
    for workload in references
        .filter(Reference::is_workload)
        .collect::<Vec<_>>()
    {
        if kinds
            .get(address(&workload))
            .await
            .map_err(from_kube)?
            .is_none()
        {
            lost.push(workload);
        }
    }
    Ok(lost)
}

async fn unapplied(addon: &Addon, kinds: &AnyKind) -> Result<Vec<Reference>, Failure> {
    let looks = addon.objects.iter().map(|object| async move {
        let reference = Reference::to(object)?;
        let applied = kinds.is_applied(address(&reference), object).await;
        Ok::<_, Failure>((!applied.map_err(from_kube)?).then_some(reference))
    });
    let looks = stream::iter(looks.collect::<Vec<_>>()).buffered(AT_ONCE);
    let unapplied: Vec<_> = looks.try_collect().await?;
    Ok(unapplied.into_iter().flatten().collect())
}
