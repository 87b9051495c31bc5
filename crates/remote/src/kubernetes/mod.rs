//! A client for one cluster's Kubernetes API.

mod any_kind;
mod config;
mod error;
mod exec;
mod proxied;

use std::time::Duration;

use kedger_pki::Access;
use kube::Client;

pub use crate::Output;
use crate::proxy::{Proxy, environment};
pub use any_kind::{Address, AnyKind};
pub use error::KubeError;
pub use {k8s_openapi, kube};

const FIELD_MANAGER: &str = "kedger";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const EXEC_TIMEOUT: Duration = Duration::from_secs(30);

/// A client for the API. Clones share their connections.
#[derive(Clone)]
pub struct Kube {
    client: Client,
    /// For commands in pods, which may be silent for longer than the API may.
    patient: Client,
}

impl Kube {
    /// Connects to nothing yet, but must be called within a Tokio runtime.
    ///
    /// It goes through the proxy that [`Proxy::for_https`] finds in the environment.
    pub fn new(access: &Access) -> Result<Self, KubeError> {
        let server = config::server(access)?;
        let (host, port) = config::host_and_port(&server);
        let proxy = Proxy::for_https(host, port, &environment);
        Self::through(
            access,
            proxy.map_err(|error| KubeError::Proxy(error.to_string()))?,
        )
    }

    /// Like [`Kube::new`], through this proxy or none, whatever the environment says.
    pub fn through(access: &Access, proxy: Option<Proxy>) -> Result<Self, KubeError> {
        // An error means only that a crypto provider is installed already.
        #[allow(deprecated, reason = "ring is the only crypto backend")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let config = config::config(access)?;
        let client = |silence| {
            let mut config = config.clone();
            config.read_timeout = Some(silence);
            match proxy.clone() {
                Some(proxy) => proxied::client(&config, proxy),
                None => Client::try_from(config),
            }
        };
        Ok(Self {
            client: client(REQUEST_TIMEOUT)?,
            patient: client(EXEC_TIMEOUT)?,
        })
    }

    /// The client underneath, for typed use. A request fails after 15 s of silence, even a watch.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Asks `/readyz`. If the server is not ready, the error lists the checks that fail.
    pub async fn ready(&self) -> Result<(), KubeError> {
        let answer = self.get_text("/readyz").await;
        answer.map(drop).map_err(KubeError::with_failing_checks)
    }

    /// The answer to a GET of a path that is no object.
    pub async fn get_text(&self, path: &str) -> Result<String, KubeError> {
        let request = http::Request::get(path)
            .body(Vec::new())
            .map_err(kube::Error::HttpError)?;
        within(REQUEST_TIMEOUT, self.client.request_text(request)).await
    }

    /// Runs a command with no input in a pod's only container, for 30 s at most.
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        argv: &[&str],
    ) -> Result<Output, KubeError> {
        within(
            EXEC_TIMEOUT,
            exec::exec(self.patient.clone(), namespace, pod, argv),
        )
        .await
    }
}

async fn within<T, E: Into<KubeError>>(
    limit: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, KubeError> {
    let outcome = tokio::time::timeout(limit, request).await;
    outcome
        .map_err(|_| KubeError::Timeout(limit))?
        .map_err(Into::into)
}
