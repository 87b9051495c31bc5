//! The login with which state stores and backup stores reach Swift.

use std::sync::OnceLock;

use async_trait::async_trait;
use kedger_cloud::Environment;
use kedger_engine::Failure;
use kedger_state::{Entry, Keystone, RequestOptions, SwiftLogin, SwiftSession};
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

    async fn entry(&self) -> Result<Entry, Failure> {
        let client = self.client()?;
        let (token, credentials) = (client.keystone.token().await?, &client.credentials);
        Ok(Entry {
            endpoint: Some(token.swift_account(credentials)?),
            region: String::new(),
            is_reachable: false,
            options: RequestOptions::default(),
            ca_bundle: (credentials.ca_pem.clone()).or_else(|| client.private_roots()),
            keystone: Some(Keystone {
                auth_url: credentials.auth_url.clone(),
                insecure: credentials.insecure,
            }),
            operators_key_id: token.application_credential_id().map(str::to_owned),
        })
    }
}
