//! The credential with which a cluster's add-ons log in to its cloud. It is read from their Secret,
//! so that it stays the same whoever runs kedger.

use kedger_cloud::{AddonCredential, Cloud, SecretData};
use kedger_engine::Failure;
use kedger_remote::k8s_openapi::api::core::v1::Secret;
use kedger_remote::kube::Api;
use kedger_remote::kubernetes::Kube;
use kedger_workloads::from_kube;
use kedger_workloads::health::SYSTEM;

async fn held(
    credential: &dyn AddonCredential,
    kube: &Kube,
) -> Result<Option<SecretData>, Failure> {
    let secrets = Api::<Secret>::namespaced(kube.client(), SYSTEM);
    let secret = secrets.get_opt(credential.secret_name()).await;
    let data = secret
        .map_err(|error| from_kube(error.into()))?
        .and_then(|it| it.data);
    let text = |(key, bytes): (String, kedger_remote::k8s_openapi::ByteString)| {
        (key, String::from_utf8_lossy(&bytes.0).as_ref().into())
    };
    Ok(data.map(|data| data.into_iter().map(text).collect()))
}

/// Gives the provider the credential that the cluster already has. Call it before building add-ons to install.
pub(crate) async fn keep(cloud: &dyn Cloud, kube: &Kube) -> Result<(), Failure> {
    match cloud.addon_credential() {
        Some(credential) => credential.keep(held(credential, kube).await?.as_ref()),
        None => Ok(()),
    }
}

/// Why the cloud rejects the cluster's credential, if it does.
pub(crate) async fn refusal(cloud: &dyn Cloud, kube: &Kube) -> Result<Option<Failure>, Failure> {
    let Some(credential) = cloud.addon_credential() else {
        return Ok(None);
    };
    match held(credential, kube).await? {
        Some(data) => credential.refusal(&data).await,
        None => Ok(None),
    }
}
