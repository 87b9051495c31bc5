use std::time::Duration;

use kedger_http::root_cause;
use kube::client::UpgradeConnectionError;

use crate::proxy::Fault;

/// Why a request failed, in one line.
#[derive(Clone, Debug, thiserror::Error)]
pub enum KubeError {
    /// The server answered, with an error.
    #[error("the Kubernetes API answered {status}: {message}")]
    Api { status: u16, message: String },
    /// The server is up, but these checks of `/readyz` fail.
    #[error("the Kubernetes API is not ready; failing checks: {}", checks.join(", "))]
    NotReady { status: u16, checks: Vec<String> },
    /// The connection could not be made, or broke.
    #[error("cannot reach the Kubernetes API: {0}")]
    Connection(String),
    /// The proxy is set wrongly, is down, or refuses.
    #[error("cannot reach the Kubernetes API: {0}")]
    Proxy(String),
    /// The server's certificate does not come from the cluster's CA, or is not valid.
    #[error("the Kubernetes API is not trusted: {0}")]
    Untrusted(String),
    #[error("the Kubernetes API gave no answer in {0:?}")]
    Timeout(Duration),
    /// A command in a pod ended without an exit status.
    #[error("cannot run a command in the pod: {0}")]
    Exec(String),
    /// The request could not be made, or its answer not be understood.
    #[error("cannot use the Kubernetes API: {0}")]
    Invalid(String),
}

impl KubeError {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api { status, .. } => matches!(status, 408 | 409 | 429 | 500..),
            Self::NotReady { .. } | Self::Connection(_) | Self::Timeout(_) | Self::Exec(_) => true,
            Self::Proxy(_) | Self::Untrusted(_) | Self::Invalid(_) => false,
        }
    }

    /// Whether the object, or its kind, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }

    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api { status, .. } | Self::NotReady { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Picks the checks that fail out of a health report, where each is `[-]name failed: why`.
    pub(super) fn with_failing_checks(self) -> Self {
        let Self::Api { status, message } = &self else {
            return self;
        };
        let names = message
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("[-]"));
        let checks: Vec<_> = names.map(str::to_owned).collect();
        if checks.is_empty() {
            self
        } else {
            Self::NotReady {
                status: *status,
                checks,
            }
        }
    }
}

impl From<kube::Error> for KubeError {
    fn from(error: kube::Error) -> Self {
        use kube::Error::{Api, HyperError, ReadEvents, Service, UpgradeConnection};
        let cause = root_cause(&error);
        let message = one_line(&cause.to_string());
        match &error {
            Api(status) => Self::Api {
                status: status.code,
                message: one_line(&status.message),
            },
            UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => Self::Api {
                status: status.as_u16(),
                message: "it would not open a stream to the pod".to_owned(),
            },
            _ if cause.downcast_ref().is_some_and(Fault::is_final) => Self::Proxy(message),
            _ if matches!(
                cause.downcast_ref(),
                Some(rustls::Error::InvalidCertificate(_))
            ) =>
            {
                Self::Untrusted(message)
            }
            HyperError(_) | ReadEvents(_) | Service(_) | UpgradeConnection(_) => {
                Self::Connection(message)
            }
            _ => Self::Invalid(message),
        }
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
