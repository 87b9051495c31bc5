//! The token that the cloud controller, the CSI driver and the autoscaler use.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use kedger_cloud::{AddonCredential, Owner, SecretData};
use kedger_engine::{Failure, FailureKind};
use secrecy::{ExposeSecret, SecretString};

use super::Project;
use crate::api::{Client, Volume};
use crate::credentials::Credentials;

pub(crate) const SECRET: &str = "hcloud";
pub(crate) const KEY: &str = "token";
const VARIABLE: &str = "KEDGER_CLUSTER_HCLOUD_TOKEN";

pub(crate) struct ClusterToken {
    /// The token that the operator has supplied for the cluster.
    named: Option<SecretString>,
    held: Mutex<Option<SecretString>>,
}

impl ClusterToken {
    pub fn find(owner: &Owner) -> Result<Self, Failure> {
        let named = owner
            .environment
            .get(VARIABLE)
            .filter(|token| !token.trim().is_empty());
        let named = named.map(|token| Credentials::new(&token, VARIABLE.to_owned(), None));
        Ok(Self {
            named: named.transpose()?.map(|named| named.token),
            held: Mutex::default(),
        })
    }
}

impl Project {
    /// Fails if Hetzner rejects the token, or if the cluster `is_built` and the token cannot see it.
    async fn try_token(&self, token: &str, source: String, is_built: bool) -> Result<(), Failure> {
        let endpoint = Some(self.credentials.endpoint.clone());
        let client = Client::new(Credentials::new(token, source.clone(), endpoint)?)?;
        let selector = [("label_selector", self.naming.selector())];
        let volumes: Vec<Volume> = client.list(&selector).await?;
        match is_built && volumes.is_empty() {
            true => Err(Failure::permanent(format!(
                "the token in {source} is for another project"
            ))),
            false => Ok(()),
        }
    }

    /// A token that does not work must not replace one that does.
    pub async fn check_named_token(&self, is_built: bool) -> Result<(), Failure> {
        match self
            .cluster_token
            .named
            .as_ref()
            .map(ExposeSecret::expose_secret)
        {
            Some(named) if named != self.credentials.token.expose_secret() => {
                self.try_token(named, VARIABLE.to_owned(), is_built).await
            }
            _ => Ok(()),
        }
    }

    /// The operator's own token is used only if the cluster has none.
    pub fn token_for_addons(&self) -> SecretString {
        let ClusterToken { named, held } = &self.cluster_token;
        let held = held.lock().unwrap_or_else(PoisonError::into_inner);
        let chosen = named.as_ref().or(held.as_ref());
        chosen.unwrap_or(&self.credentials.token).clone()
    }
}

#[async_trait]
impl AddonCredential for Project {
    fn secret_name(&self) -> &'static str {
        SECRET
    }

    fn keep(&self, held: Option<&SecretData>) -> Result<(), Failure> {
        let mut kept = (self.cluster_token.held.lock()).unwrap_or_else(PoisonError::into_inner);
        *kept = held.and_then(|data| data.get(KEY)).cloned();
        Ok(())
    }

    async fn refusal(&self, held: &SecretData) -> Result<Option<Failure>, Failure> {
        let token = held.get(KEY).map_or("", ExposeSecret::expose_secret);
        let asking = self.try_token(token, format!("the Secret kube-system/{SECRET}"), true);
        match asking.await {
            Err(failure) if failure.kind == FailureKind::Permanent => Ok(Some(failure.with_other_help(format!(
                "set {VARIABLE} to a token of the cluster's project, and run `kedger update cluster --yes`"
            )))),
            outcome => outcome.map(|()| None),
        }
    }
}
