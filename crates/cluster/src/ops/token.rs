//! A cluster-admin bearer token that never expires, for programs that cannot request a new one.

use std::time::Duration;

use kedger_engine::Failure;
use kedger_pki::Secret;
use kedger_remote::k8s_openapi::api::core::v1::Secret as Holder;
use kedger_remote::kube::api::ListParams;
use kedger_remote::kube::{Api, ResourceExt};
use kedger_remote::kubernetes::{Address, AnyKind, Kube};
use kedger_workloads::from_kube;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{Error, Kedger};

const NAMESPACE: &str = "kube-system";
/// The name of the service account, and of its binding.
const ACCOUNT: &str = "kedger-terraform";
const LABEL: &str = "kedger/token-of";
const VERSION: &str = "kedger/token-version";
const RBAC: &str = "rbac.authorization.k8s.io";

/// How long the controller manager may take to fill a Secret in, a new leader's election included.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(200);

impl Kedger {
    /// The cluster's token of that version, if it has one that works.
    pub async fn find_token(&self, name: &str, version: &str) -> Result<Option<Secret>, Error> {
        let kube = self.kube(name).await?;
        self.unless_interrupted(async {
            let (kinds, binding) = (AnyKind::new(kube.clone()), binding());
            let is_bound = kinds.is_applied(address(&binding), &binding).await;
            let is_bound = is_bound.map_err(from_kube)?;
            let holders = holders(&kube).await?;
            let mut own = holders.iter().filter(|holder| is_of(holder, version));
            Ok(own.find_map(token).filter(|_| is_bound))
        })
        .await
    }

    /// Returns the token of that version, made if need be, and revokes all others.
    pub async fn issue_token(&self, name: &str, version: &str) -> Result<Secret, Error> {
        let kube = self.kube(name).await?;
        // A Secret that reused its old name would get its old token again.
        let fresh = format!("{ACCOUNT}-{}", kedger_pki::random_id(8)?);
        let start = Instant::now();
        self.unless_interrupted(async {
            loop {
                match issue(&kube, version, &fresh).await {
                    Err(failure)
                        if failure.kind == kedger_engine::FailureKind::Transient
                            && start.elapsed() < PATIENCE => {}
                    outcome => return Ok(outcome?),
                }
                tokio::time::sleep(POLL).await;
            }
        })
        .await
    }

    async fn kube(&self, name: &str) -> Result<Kube, Error> {
        let (cluster, record) = self.quiet().open(name).await?;
        Ok(cluster.kube(&cluster.api(&record)?)?)
    }
}

async fn issue(kube: &Kube, version: &str, fresh: &str) -> Result<Secret, Failure> {
    let kinds = AnyKind::new(kube.clone());
    let holders = holders(kube).await?;
    let own = holders.iter().find(|holder| is_of(holder, version));
    let name = own.map_or_else(|| fresh.to_owned(), ResourceExt::name_any);
    for object in [account(), binding(), holder(&name, version)] {
        let applied = kinds.apply(address(&object), &object).await;
        applied.map_err(from_kube)?;
    }
    let token = own.and_then(token).ok_or_else(|| {
        Failure::transient(format!(
            "the Secret {NAMESPACE}/{name} has not been given a token"
        ))
        .help("`kedger diagnose cluster` says what is wrong with the controller manager")
    })?;
    for other in holders.iter().filter(|one| one.name_any() != name) {
        let other = holder(&other.name_any(), version);
        kinds.delete(address(&other)).await.map_err(from_kube)?;
    }
    Ok(token)
}

async fn holders(kube: &Kube) -> Result<Vec<Holder>, Failure> {
    let selector = ListParams::default().labels(&format!("{LABEL}={ACCOUNT}"));
    let secrets = Api::<Holder>::namespaced(kube.client(), NAMESPACE);
    let listed = secrets.list(&selector).await;
    Ok(listed.map_err(|error| from_kube(error.into()))?.items)
}

fn is_of(holder: &Holder, version: &str) -> bool {
    holder.annotations().get(VERSION).map(String::as_str) == Some(version)
}

fn token(holder: &Holder) -> Option<Secret> {
    let bytes = &holder.data.as_ref()?.get("token")?.0;
    Some(Secret::new(std::str::from_utf8(bytes).ok()?)).filter(|_| !bytes.is_empty())
}

fn address(object: &Value) -> Address<'_> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    Address {
        api_version: text("/apiVersion").unwrap_or_default(),
        kind: text("/kind").unwrap_or_default(),
        namespace: NAMESPACE,
        name: text("/metadata/name").unwrap_or_default(),
    }
}

fn account() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": { "name": ACCOUNT, "namespace": NAMESPACE },
        "automountServiceAccountToken": false,
    })
}

fn binding() -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": { "name": ACCOUNT },
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE }],
    })
}

/// Kubernetes never lets the token in such a Secret expire, unless the account lists the Secret.
fn holder(name: &str, version: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": { LABEL: ACCOUNT },
            "annotations": { "kubernetes.io/service-account.name": ACCOUNT, VERSION: version },
        },
    })
}
