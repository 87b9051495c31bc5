//! A store in a container of OpenStack's Swift.
//!
//! Swift is eventually consistent. Every read here asks for the newest replica, and whatever a
//! listing decides is confirmed by name.

mod blob_store;
mod container;
mod folders;
mod http;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use kedger_engine::Failure;
use secrecy::SecretString;

pub use self::blob_store::ContainerBlobStore;
pub use self::container::Container;
pub use self::folders::ClusterFolders;
use crate::{Entry, Store};

/// The operator's login to OpenStack, which a front end passes in.
#[async_trait]
pub trait SwiftLogin: Send + Sync {
    /// Logs in unless that is done, and again if the token is about to expire or was `refused`.
    async fn session(&self, refused: Option<&SecretString>) -> Result<SwiftSession, Failure>;

    /// How another program reaches the same account. It holds nothing secret.
    async fn entry(&self) -> Result<Entry, Failure>;
}

/// What requests to Swift are made with.
pub struct SwiftSession {
    /// The project's account, such as `https://swift.example/v1/AUTH_1234`.
    pub url: String,
    pub token: SecretString,
    /// It has the login's TLS settings.
    pub client: reqwest::Client,
}

/// The login of a store, and of every store that is opened from it.
#[derive(Clone, Default)]
pub struct SharedLogin(Arc<OnceLock<Arc<dyn SwiftLogin>>>);

impl Store {
    /// Gives it the login for `swift://` addresses. Only the first counts.
    pub fn with_swift(self, login: Arc<dyn SwiftLogin>) -> Self {
        self.swift.0.get_or_init(|| login);
        self
    }
}
