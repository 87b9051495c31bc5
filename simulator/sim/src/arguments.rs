//! The command line.

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use semver::Version;

use crate::faults::{Fault, Faults};

/// Runs a command against a simulated cloud, in a network namespace with no way out
#[derive(Debug, Parser)]
#[command(name = "kedger-sim", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub(crate) cloud: Simulated,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub(crate) enum Simulated {
    /// Hetzner Cloud
    Hetzner {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        own: HetznerOptions,
    },
    /// OpenStack's own services, which it installs
    Openstack {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        own: OpenStackOptions,
    },
    /// Install OpenStack's services now, rather than at their first run
    InstallOpenstack,
    /// Inside a simulated Hetzner, add a server to a cluster's pool as its autoscaler would
    Autoscale {
        /// How the pool's name begins, such as with its group's. The cluster is kubectl's current one
        #[arg(default_value = "", hide_default_value = true)]
        pool: String,
    },
    /// List the faults that --fault can inject
    Faults,
}

#[derive(Debug, Args)]
pub(crate) struct HetznerOptions {
    /// Also check every request and reply against this OpenAPI document
    #[arg(long, value_name = "FILE", env = "KEDGER_SIM_OPENAPI")]
    pub openapi: Option<PathBuf>,
    /// The project's requests an hour, in place of 3600
    #[arg(long, value_name = "N")]
    pub rate_limit: Option<NonZeroU16>,
}

#[derive(Debug, Args)]
pub(crate) struct OpenStackOptions {
    /// Serve HTTPS, under a private CA
    #[arg(long)]
    pub tls: bool,
    /// The most items on a page of any list
    #[arg(long, value_name = "N")]
    pub page_size: Option<NonZeroU16>,
    /// How long a token lasts
    #[arg(long, value_name = "SECONDS")]
    pub token_lifetime: Option<NonZeroU32>,
    /// Add Swift
    #[arg(long)]
    pub swift: bool,
    /// Start only Keystone and Swift, which is much quicker
    #[arg(long, conflicts_with = "swift")]
    pub only_swift: bool,
}

impl OpenStackOptions {
    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

// The options that every cloud takes.
#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Whether servers boot, or exist only in the API
    #[arg(long, value_enum, default_value = "real")]
    pub machines: Machines,
    /// Boot the servers whose names begin so as QEMU virtual machines, with a kernel of their own
    #[arg(long, value_name = "PREFIX")]
    pub vm: Option<String>,
    /// How long requests and actions take
    #[arg(long, value_enum, default_value = "none")]
    pub latency: Latency,
    /// Add a MinIO, and keep the state there
    #[arg(long)]
    pub s3: bool,
    /// Put that MinIO where machines can reach it, as scheduled backups need
    #[arg(long, requires = "s3")]
    pub public_s3: bool,
    /// Make something go wrong; `kedger-sim faults` lists the names
    #[arg(long, value_name = "NAME", value_enum, hide_possible_values = true)]
    pub fault: Vec<Fault>,
    /// Decides what faults leave to chance
    #[arg(long, value_name = "NUMBER", default_value_t = 1)]
    pub seed: u64,
    /// Write what was left, and what broke the specification, as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// The releases to put in the mirror first, or `none`
    #[arg(
        long,
        value_name = "VERSIONS",
        default_value = "1.34.3,1.33.4",
        env = "KEDGER_SIM_KUBERNETES_VERSION",
        value_parser = versions
    )]
    pub kubernetes_version: Versions,
    /// A folder whose files the mirror serves in place of the cache's
    #[arg(long, value_name = "DIR")]
    pub overlay: Vec<PathBuf>,
    /// Serve stand-ins even for the add-ons that the download cache has
    #[arg(long, env = "KEDGER_SIM_STAND_IN_ADD_ONS")]
    pub stand_in_add_ons: bool,
    /// Where real machines keep their image and disks
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/var/lib/kedger",
        env = "KEDGER_LOCAL_DIR"
    )]
    pub data_dir: PathBuf,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Options {
    pub fn faults(&self) -> Faults {
        Faults::new(&self.fault, self.seed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Machines {
    Real,
    Paper,
}

/// How long requests and actions take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Latency {
    /// No longer than the work needs
    None,
    /// As long as at the real cloud
    Published,
}

impl Latency {
    pub(crate) fn of(self, published: Duration) -> Duration {
        match self {
            Self::None => Duration::ZERO,
            Self::Published => published,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Versions(pub Vec<Version>);

fn versions(text: &str) -> Result<Versions, semver::Error> {
    let listed = text.split(',').filter(|_| text != "none");
    let parsed = listed.map(|version| version.trim_start_matches('v').parse());
    parsed.collect::<Result<_, _>>().map(Versions)
}
