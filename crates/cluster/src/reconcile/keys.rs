//! The end of a key rotation's step: rewriting the cluster's Secrets with the current keys.

use futures::{StreamExt, TryStreamExt, stream};
use kedger_engine::{Done, Found, Graph, Handle, Name, Progress, Work};
use kedger_pki::Purpose;
use kedger_remote::k8s_openapi::api::core::v1::Secret;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams, PostParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_workloads::from_kube;

use crate::observe::Snapshot;

const PAGE: u32 = 200;
const AT_ONCE: usize = 8;
const LONG_LIVED_TOKEN: &str = "kubernetes.io/service-account-token";

/// Records that the cluster uses its current keys, which lets a rotation take its next step. Declare it only
/// when every machine has what it should.
pub(super) fn settle<'a>(
    graph: &mut Graph<'a>,
    snapshot: &'a Snapshot<'a>,
    kube: &Handle<Kube>,
    mut after: Vec<Done>,
) -> Vec<Done> {
    let wanted = snapshot.config.cluster.keys.in_use();
    let has = snapshot
        .state
        .read(|record| record.keys_in_use.clone())
        .unwrap_or_default();
    let awaits_all = snapshot.awaited.machines.len() == snapshot.config.blueprint.machines.len();
    if has == wanted || !awaits_all {
        return after;
    }
    let is_new = |purpose| {
        has.get(&purpose).map(|one| &one.primary) != wanted.get(&purpose).map(|one| &one.primary)
    };
    let (secrets, tokens) = (is_new(Purpose::Secrets), is_new(Purpose::ServiceAccount));
    let work = Work::new(move |(kube, _): (Kube, _), progress: Progress| async move {
        if secrets || tokens {
            rewrite_secrets(&kube, tokens, &progress)
                .await
                .map_err(from_kube)?;
        }
        let in_use = snapshot.config.cluster.keys.in_use();
        snapshot
            .state
            .store(|record| record.keys_in_use = Some(in_use))
            .await
    });
    let detail = match secrets || tokens {
        true => "write every Secret again, with the primary keys",
        false => "note that the whole cluster has them",
    };
    let name = Name::new("keys", &snapshot.config.cluster.spec.name);
    let step = graph.ensure(
        name,
        (kube.clone(), after.clone()),
        Found::Differs(detail.to_owned()),
        work,
    );
    after.push(step.done());
    after
}

/// On a write, an API server re-encrypts whatever it read with a key that is not its primary.
async fn rewrite_secrets(
    kube: &Kube,
    renew_tokens: bool,
    progress: &Progress,
) -> Result<(), KubeError> {
    let (all, mut params, mut count) = (
        Api::<Secret>::all(kube.client()),
        ListParams::default().limit(PAGE),
        0,
    );
    loop {
        let page = all.list(&params).await?;
        count += page.items.len();
        let rewriting: Vec<_> = page
            .items
            .into_iter()
            .map(|secret| rewrite(kube, secret, renew_tokens))
            .collect();
        stream::iter(rewriting)
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>()
            .await?;
        progress.status(format!("{count} Secrets written again"));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

async fn rewrite(kube: &Kube, mut secret: Secret, renew_tokens: bool) -> Result<(), KubeError> {
    let is_token =
        secret.type_.as_deref() == Some(LONG_LIVED_TOKEN) && secret.immutable != Some(true);
    if let Some(data) = secret.data.as_mut().filter(|_| renew_tokens && is_token) {
        // The controller manager fills it in again, signed with the new key.
        data.remove("token");
    }
    let secrets = Api::<Secret>::namespaced(kube.client(), &secret.namespace().unwrap_or_default());
    let writing = secrets
        .replace(&secret.name_any(), &PostParams::default(), &secret)
        .await;
    match writing.map_err(KubeError::from) {
        // Whoever changed it meanwhile has written it again too.
        Err(error) if error.status() == Some(404) || (error.status() == Some(409) && !is_token) => {
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}
