//! Draining nodes, and uncordoning them if that fails.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_engine::{Action, AfterFailure, Graph, Name, Progress, Work};
use kedger_plan::DrainFor;
use kedger_workloads::drain::{self, Eviction};

use super::Steps;
use crate::Error;
use crate::cluster::Cluster;
use crate::observe::Connector;
use crate::store::writer::StateWriter;

/// The timeout for uncordoning, which must not delay the error.
const UNCORDON_LIMIT: Duration = Duration::from_secs(5);

pub(super) async fn drain(
    steps: Steps<'_>,
    api: Connector<'_>,
    machines: &[String],
    purpose: DrainFor,
) -> Result<(), Error> {
    let rolling = steps.options.rolling;
    let work = |name: &String, progress: Progress| {
        let name = name.clone();
        async move {
            let kube = api.kube()?;
            drain::cordon(&kube, &name).await?;
            let eviction = Eviction {
                timeout: rolling.drain_timeout,
                spares_unscheduled: purpose == DrainFor::Restart,
                only: None,
            };
            match drain::evict(&kube, &name, eviction, &progress).await {
                Err(failure) if !rolling.fail_on_drain_error => {
                    (steps.kedger).note(format!("going on, though {}", failure.message));
                }
                outcome => outcome?,
            }
            progress.pause(rolling.post_drain_delay).await
        }
    };
    let draining = (steps.patient()).each((Action::Wait, "drain of"), machines, work);
    undo_on_failure(api, machines, draining.await).await
}

/// Uncordons the machines if `outcome` is a failure. The next update would too.
pub(super) async fn undo_on_failure(
    api: Connector<'_>,
    machines: &[String],
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    if let (Err(_), Ok(kube)) = (&outcome, api.kube()) {
        let uncordoning = machines.iter().map(|name| drain::uncordon(&kube, name));
        _ = tokio::time::timeout(UNCORDON_LIMIT, futures::future::join_all(uncordoning)).await;
    }
    outcome
}

/// Waits until new pods get the current CA bundle, and returns the pods that were started before.
pub(super) async fn await_ca_bundle(
    steps: Steps<'_>,
    api: Connector<'_>,
    cluster: &Cluster,
) -> Result<BTreeSet<String>, Error> {
    let (kube, bundle) = (&api.kube()?, &cluster.keys.kubernetes.bundle());
    let work = Work::new(|(), progress| async move {
        drain::await_published(kube, bundle, &progress).await?;
        drain::pods_with_ca_bundle(kube).await
    });
    let mut graph = Graph::new();
    let pods = graph.wait(Name::new("CA bundles in", &cluster.spec.name), (), work);
    (steps
        .kedger
        .run(graph, steps.deadline(), AfterFailure::Stop))
    .await?;
    Ok(pods.known().cloned().unwrap_or_default())
}

/// Evicts those of `pods` that are on the machine.
pub(super) async fn restart_pods(
    steps: Steps<'_>,
    api: Connector<'_>,
    (cluster, state): (&Cluster, &StateWriter),
    machine: &String,
    pods: &BTreeSet<String>,
) -> Result<(), Error> {
    let work = |_, progress| async move {
        let eviction = Eviction {
            timeout: steps.options.rolling.drain_timeout,
            spares_unscheduled: false,
            only: Some(pods),
        };
        drain::evict(&api.kube()?, machine, eviction, &progress).await?;
        let trusted = cluster.keys.kubernetes.trusted_ids();
        (state.store_machine(machine, |entry| entry.trusts = trusted)).await
    };
    let step = (Action::Update, "pods of");
    steps.patient().each(step, [machine], work).await
}
