//! What goes on a machine: files, checksummed downloads and units, set up in named stages that
//! record their outcome there. Nothing here does I/O, and nothing of kedger runs on the machine.
//!
//! [`setup`] is what all distributions share; [`upstream`] is upstream Kubernetes, [`rancher`] is
//! k3s and rke2, and [`bastion`] a machine without any.

pub mod api_filter;
pub mod bastion;
mod cloud_config;
mod customization;
pub mod data_volumes;
mod defaults;
mod file;
pub mod metrics;
mod multipart;
mod node;
mod node_config;
mod ports;
pub mod quote;
pub mod rancher;
pub mod setup;
mod tools;
pub mod upstream;

pub use cloud_config::{LOGIN_USER, Login, cloud_config, shared_cloud_config};
pub use file::File;
pub use multipart::user_data;
pub use node::{Node, NodeEndpoints, Placement, Pool};
pub use node_config::{ConfigHashes, NodeComponent, NodeConfig};
pub use ports::{HostPort, Protocol, host_ports};

/// Why a machine's files could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Pki(#[from] kedger_pki::Error),
    #[error("a setting holds a NUL character, which no script can take")]
    Nul(#[from] shlex::QuoteError),
    #[error("a certificate's lifetime is out of range: {0}")]
    Time(#[from] jiff::Error),
    #[error("{0} has no official address, so it can only come from the mirror that built it")]
    NoSource(String),
    #[error("the release has no {0}")]
    Incomplete(String),
    #[error("a file asset or a hook would take the place of kedger's own {0}")]
    Clash(String),
    #[error(
        "spec.encryptionConfig is true, but there is no such secret; store it with `kedger create secret encryptionconfig -f FILE`"
    )]
    NoEncryptionConfig,
    #[error(
        "etcd {cluster} cannot serve its metrics at {url}, since {unit} listens on that port; choose another in ETCD_LISTEN_METRICS_URLS, under its manager.env"
    )]
    MetricsPort {
        cluster: String,
        url: String,
        unit: String,
    },
    #[error("{0} is not in the blueprint")]
    Unplaced(String),
    #[error("a configuration file cannot be written: {0}")]
    Toml(#[from] toml::ser::Error),
}
