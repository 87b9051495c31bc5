//! The credential with which a cluster's add-ons log in to its cloud. Only the cluster stores it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use kedger_engine::Failure;
use secrecy::SecretString;

/// The decoded `data` of a Kubernetes Secret.
pub type SecretData = BTreeMap<String, SecretString>;

#[async_trait]
pub trait AddonCredential: Send + Sync {
    /// The name of the Secret in kube-system that holds it.
    fn secret_name(&self) -> &'static str;

    /// Makes [`crate::Cloud::addons`] keep the cluster's current credential, unless the operator has
    /// supplied another. Fails if the cluster has none and none can be provided.
    fn keep(&self, held: Option<&SecretData>) -> Result<(), Failure>;

    /// Why the cloud rejects that credential, if it does. An error means that the check itself failed.
    async fn refusal(&self, held: &SecretData) -> Result<Option<Failure>, Failure>;

    /// Files for control planes alone, by path, for an add-on that would mount a Secret on workers.
    fn control_plane_files(&self) -> Result<SecretData, Failure> {
        Ok(SecretData::new())
    }

    /// Revokes the credentials that kedger created earlier, once the add-ons use the current one.
    /// Fails while one is still valid. `secrets` are the earlier values of [`crate::Owner::secret`].
    async fn revoke_former(&self, _secrets: &[SecretString]) -> Result<(), Failure> {
        Ok(())
    }
}
