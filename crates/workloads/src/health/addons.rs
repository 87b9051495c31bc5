//! The check that add-ons run, in whatever namespace.

use std::collections::BTreeSet;

use kedger_remote::helm::kedgers_releases;
use kedger_remote::k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use kedger_remote::k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kedger_remote::kube::api::{Api, ListParams, ObjectMeta};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::events::{self, FAILED_CREATE};
use super::workloads::{is_critical, trouble};
use super::{PodFailure, Symptom, SymptomKind};

/// The rollout status of a Deployment, a DaemonSet or a StatefulSet.
struct Rollout {
    kind: &'static str,
    metadata: ObjectMeta,
    template: PodTemplateSpec,
    observed_generation: Option<i64>,
    wanted: i32,
    ready: i32,
    /// Pods of an earlier template that are yet to be replaced.
    outdated: i32,
}

/// Checks the workloads that kedger applied or installed with Helm, and those with a critical priority
/// class, such as a CNI operator creates. A DaemonSet may lack its pod on `ignored` nodes.
pub(super) async fn every_addon_has_rolled_out(
    kube: &Kube,
    ignored: usize,
) -> Result<Vec<Symptom>, KubeError> {
    let (releases, mut rollouts) = tokio::try_join!(kedgers_releases(kube), rollouts(kube))?;
    let ignored = i32::try_from(ignored).unwrap_or(i32::MAX);
    for daemons in rollouts.iter_mut().filter(|one| one.kind == "DaemonSet") {
        daemons.wanted -= ignored;
        daemons.outdated -= ignored;
    }
    let mut symptoms = Vec::new();
    for rollout in rollouts.iter().filter(|rollout| rollout.counts(&releases)) {
        let Some(shortfall) = rollout.shortfall() else {
            continue;
        };
        let name = format!(
            "{}/{}",
            rollout.namespace(),
            rollout.metadata.name.as_deref().unwrap_or_default()
        );
        let mut symptom = Symptom::new(
            rollout.kind,
            &name,
            format!("{name} is not ready: {shortfall}"),
        );
        if let Some((pod_failure, words)) = rollout.cause(kube).await? {
            symptom.message += &format!("; {}: {words}", pod_failure.pod);
            symptom.sign = SymptomKind::Pod(pod_failure);
        } else if let Some(own) = &rollout.metadata.name
            && let Some(said) =
                events::latest(kube, FAILED_CREATE, rollout.namespace(), own).await?
        {
            symptom.message += &format!("; {said}");
            symptom.sign = SymptomKind::Refused;
        }
        symptoms.push(symptom);
    }
    Ok(symptoms)
}

async fn rollouts(kube: &Kube) -> Result<Vec<Rollout>, KubeError> {
    let (all, client) = (ListParams::default(), || kube.client());
    let (deployments, daemons, stateful) =
        (Api::all(client()), Api::all(client()), Api::all(client()));
    let (deployments, daemons, stateful) = tokio::try_join!(
        deployments.list(&all),
        daemons.list(&all),
        stateful.list(&all)
    )?;
    let rollouts = (deployments.into_iter().filter_map(of_deployment))
        .chain(daemons.into_iter().filter_map(of_daemon_set))
        .chain(stateful.into_iter().filter_map(of_stateful_set));
    Ok(rollouts.collect())
}

fn of_deployment(object: Deployment) -> Option<Rollout> {
    let (spec, status) = (object.spec?, object.status.unwrap_or_default());
    Some(Rollout {
        kind: "Deployment",
        metadata: object.metadata,
        template: spec.template,
        observed_generation: status.observed_generation,
        wanted: spec.replicas.unwrap_or(1),
        ready: status.ready_replicas.unwrap_or(0),
        outdated: status.replicas.unwrap_or(0) - status.updated_replicas.unwrap_or(0),
    })
}

fn of_daemon_set(object: DaemonSet) -> Option<Rollout> {
    let (spec, status) = (object.spec?, object.status.unwrap_or_default());
    let rolls = spec
        .update_strategy
        .and_then(|strategy| strategy.type_)
        .as_deref()
        != Some("OnDelete");
    let outdated = status.current_number_scheduled - status.updated_number_scheduled.unwrap_or(0);
    Some(Rollout {
        kind: "DaemonSet",
        metadata: object.metadata,
        template: spec.template,
        observed_generation: status.observed_generation,
        wanted: status.desired_number_scheduled,
        ready: status.number_ready,
        outdated: if rolls { outdated } else { 0 },
    })
}

fn of_stateful_set(object: StatefulSet) -> Option<Rollout> {
    let (spec, status) = (object.spec?, object.status.unwrap_or_default());
    let strategy = spec.update_strategy.unwrap_or_default();
    let rolls = strategy.type_.as_deref() != Some("OnDelete");
    let held_back = strategy
        .rolling_update
        .and_then(|rolling| rolling.partition);
    let outdated = status.replicas - status.updated_replicas.unwrap_or(0) - held_back.unwrap_or(0);
    Some(Rollout {
        kind: "StatefulSet",
        metadata: object.metadata,
        template: spec.template,
        observed_generation: status.observed_generation,
        wanted: spec.replicas.unwrap_or(1),
        ready: status.ready_replicas.unwrap_or(0),
        outdated: if rolls { outdated } else { 0 },
    })
}

impl Rollout {
    fn counts(&self, releases: &BTreeSet<(String, String)>) -> bool {
        let note = |key| self.metadata.annotations.as_ref()?.get(key).cloned();
        let release = note("meta.helm.sh/release-namespace").zip(note("meta.helm.sh/release-name"));
        let mut managers = self.metadata.managed_fields.iter().flatten();
        let is_addon = release.is_some_and(|release| releases.contains(&release))
            || managers.any(|entry| entry.manager.as_deref() == Some("kedger"))
            || is_critical(self.template.spec.as_ref());
        is_addon && self.metadata.deletion_timestamp.is_none()
    }

    fn shortfall(&self) -> Option<String> {
        let Self {
            wanted,
            ready,
            outdated,
            ..
        } = self;
        if self.observed_generation < self.metadata.generation {
            Some("its controller has not seen its latest change".to_owned())
        } else if ready < wanted {
            Some(format!("{ready} of {wanted} pods are"))
        } else {
            (*outdated > 0).then(|| format!("{outdated} of its pods are yet to be replaced"))
        }
    }

    /// Why the first of its unready pods is not ready.
    async fn cause(&self, kube: &Kube) -> Result<Option<(PodFailure, String)>, KubeError> {
        let labels = self
            .template
            .metadata
            .iter()
            .flat_map(|metadata| &metadata.labels)
            .flatten();
        let selector: Vec<_> = labels
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let pods = Api::<Pod>::namespaced(kube.client(), self.namespace());
        let pods = pods
            .list(&ListParams::default().labels(&selector.join(",")))
            .await?;
        let mut staying = pods
            .iter()
            .filter(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(staying.find_map(|pod| Some((PodFailure::of(pod), trouble(pod)?))))
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }
}
