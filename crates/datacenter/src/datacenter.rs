//! The datacenter's interface. None can be opened yet.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output};

use kedger_machines::{Host, Needs};

use crate::{Error, Result, TargetHealth, World};

/// Checks the host, builds the image in `data_dir` if need be, and clears away what killed simulators
/// left. Building downloads packages, so call this before entering the namespace.
pub async fn prepare(data_dir: &Path) -> Result<()> {
    let host = Host::new(data_dir.into());
    let lacks = host.check(Needs::default());
    if !lacks.is_empty() {
        return Err(Error::Unfit(lacks));
    }
    host.build_image().await?;
    Ok(())
}

/// A command that becomes `program`, in new network and mount namespaces.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--propagation", "slave", "--"]);
    unshare.arg(program);
    unshare
}

/// Gives a fresh network namespace its loopback and the outside's addresses, for a simulator that
/// opens no datacenter. It needs no image, and may be repeated.
pub async fn set_up_outside() -> Result<()> {
    Err(Error::NotIsolated)
}

/// All that one simulator runs. Its methods may be called from several tasks at once.
#[derive(Debug)]
pub struct Datacenter(Infallible);

impl Datacenter {
    /// Opens an empty datacenter, with the caller's network namespace as its outside.
    pub async fn open(data_dir: &Path) -> Result<Self> {
        prepare(data_dir).await?;
        Err(Error::NotIsolated)
    }

    /// Makes `world` real, without waiting for servers to boot. Calls take turns.
    pub async fn apply(&self, _world: &World) -> Result<()> {
        match self.0 {}
    }

    /// The verdict on each target of each service of each balancer.
    pub async fn health(&self) -> Result<Vec<TargetHealth>> {
        match self.0 {}
    }

    /// The last lines on the console of the server with this ID.
    pub async fn console(&self, _server: &str) -> Result<String> {
        match self.0 {}
    }

    /// Runs a command as root in a powered server. Its failure is in the output, and is no error.
    pub async fn exec(&self, _server: &str, _command: &[&str]) -> Result<Output> {
        match self.0 {}
    }

    /// Removes everything.
    pub async fn close(self) -> Result<()> {
        match self.0 {}
    }
}
