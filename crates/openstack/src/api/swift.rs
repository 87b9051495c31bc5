//! The login with which state stores and backup stores reach Swift.

use std::sync::OnceLock;

use async_trait::async_trait;
use kedger_cloud::Environment;
use kedger_engine::Failure;
use kedger_state::{SwiftLogin, SwiftSession};
use secrecy::{ExposeSecret, SecretString};

use super::Client;
use crate::credentials::Credentials;

/// It reads the credentials, and logs in, only when a store first needs Swift.
pub struct Swift {
    environment: Environment,
    client: OnceLock<Result<Client, Failure>>,
}

impl Swift {
    pub fn new(environment: Environment) -> Self {
        Self {
            environment,
            client: OnceLock::new(),
        }
    }

    fn client(&self) -> Result<&Client, Failure> {
        let new = || Client::new(Credentials::from_environment(&self.environment)?);
        self.client.get_or_init(new).as_ref().map_err(Clone::clone)
    }
}

#[async_trait]
impl SwiftLogin for Swift {
    async fn session(&self, refused: Option<&SecretString>) -> Result<SwiftSession, Failure> {
        let client = self.client()?;
        let mut token = client.keystone.token().await?;
        if refused.is_some_and(|it| it.expose_secret() == token.secret.expose_secret()) {
            token.discard();
            token = client.keystone.token().await?;
        }
        Ok(SwiftSession {
            url: token.swift_account(&client.credentials)?,
            token: token.secret.clone(),
            client: client.http.client.clone(),
        })
    }
}
