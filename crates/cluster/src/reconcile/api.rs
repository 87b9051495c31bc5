//! The steps that store where the Kubernetes API is, and wait until it answers.

use std::time::Duration;

use kedger_cloud::{Api, Infrastructure};
use kedger_engine::{Failure, Graph, Handle, Name, Progress, Work};
use kedger_remote::kubernetes::{Kube, KubeError};

use crate::execute::POLL;
use crate::observe::Snapshot;
use crate::store::writer::StateWriter;

/// Until then, how exactly the API fails to answer is only noise.
const USUAL_BOOT: Duration = Duration::from_secs(60);

pub(super) fn remember<'a>(
    graph: &mut Graph<'a>,
    state: &'a StateWriter,
    infrastructure: &Infrastructure,
) -> Handle<Api> {
    let (api, stored) = (infrastructure.api.clone(), state.read(|it| it.api.clone()));
    if let Some(known) = stored.filter(|stored| api.known() == Some(stored)) {
        return graph.given(api, known);
    }
    let work = Work::new(move |api: Api, progress: Progress| async move {
        state.store(|record| record.move_api(&api)).await?;
        progress.status(format!("https://{}", api.external));
        Ok(api)
    });
    graph.wait(Name::new("address", "of the API"), api, work)
}

pub(super) fn await_ready<'a>(
    graph: &mut Graph<'a>,
    snapshot: &'a Snapshot<'a>,
    api: Handle<Api>,
) -> Result<Handle<Kube>, Failure> {
    let (cluster, state) = (&snapshot.config.cluster, snapshot.state);
    let has_answered = snapshot.seen.api_answers && state.read(|record| record.founded);
    if let Some(known) = api.known().filter(|_| has_answered) {
        return Ok(graph.given(api.done(), cluster.kube(known)?));
    }
    let work = Work::new(move |api, progress: Progress| async move {
        let (kube, start) = (cluster.kube(&api)?, tokio::time::Instant::now());
        while let Err(error) = kube.ready().await {
            if matches!(error, KubeError::Proxy { .. }) {
                return Err(Failure::permanent(error));
            }
            tracing::debug!("the API is not ready: {error}");
            progress.status(
                match error.status().is_none() && start.elapsed() < USUAL_BOOT {
                    true => "no control plane answers yet".to_owned(),
                    false => error.to_string(),
                },
            );
            progress.pause(POLL).await?;
        }
        state.store(|record| record.founded = true).await?;
        Ok(kube)
    });
    Ok(graph.wait(Name::new("API", &cluster.spec.name), api, work))
}
