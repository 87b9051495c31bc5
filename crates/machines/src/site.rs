//! A site as a whole: where its resources are, listing them, and removing them all.

use std::path::{Path, PathBuf};

use futures::future::join_all;

use crate::daemon::Daemon;
use crate::folder::Folder;
use crate::{
    BalancerState, FileServerState, Host, MachineState, NetworkState, Result, Route, VolumeState,
    files, names,
};

const RUNTIME: &str = "/run/kedger";

/// One owner's network, and all that is on it. A site never touches another's resources.
#[derive(Clone, Debug)]
pub struct Site {
    pub(crate) host: Host,
    pub(crate) id: String,
}

/// A site's resources, including partly created ones, sorted by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// The network, if it was made.
    pub network: Option<NetworkState>,
    /// The routes that are live in the router. A host reboot loses them.
    pub routes: Vec<Route>,
    /// The machines, running or not.
    pub machines: Vec<MachineState>,
    /// The volumes, attached or not.
    pub volumes: Vec<VolumeState>,
    /// The load balancers, running or not.
    pub balancers: Vec<BalancerState>,
    /// The file server, if it was made.
    pub file_server: Option<FileServerState>,
}

impl Site {
    pub(crate) fn new(host: Host, id: &str) -> Self {
        Self {
            host,
            id: id.into(),
        }
    }

    /// Lists what exists, changing nothing.
    pub async fn inventory(&self) -> Result<Inventory> {
        Ok(Inventory {
            network: self.network_state()?,
            routes: self.routes().await?,
            machines: self.machine_states()?,
            volumes: self.volume_states()?,
            balancers: self.balancer_states()?,
            file_server: self.file_server_state()?,
        })
    }

    /// Loses exactly what a host reboot loses: processes, namespaces, loop devices and runtime files.
    pub async fn halt(&self) -> Result<()> {
        let runtime = self.runtime_dir()?;
        let _lock = self.network_folder()?.lock().await?;
        for_each(&files::folder_names(&runtime)?, |name| async move {
            self.daemon(name, name)?.stop().await
        })
        .await?;
        self.release_loop_devices().await?;
        self.remove_router()?;
        self.remove_namespaces()?;
        files::remove_tree(&runtime).await
    }

    /// Removes whatever is left of the site, disks included.
    pub async fn remove_site(&self) -> Result<()> {
        for_each(&self.machine_names()?, |name| self.remove_machine(name)).await?;
        self.remove_network().await?;
        self.halt().await?;
        files::remove_tree(&self.data_dir()?).await
    }

    pub(crate) fn data_dir(&self) -> Result<PathBuf> {
        names::check_site(&self.id)?;
        Ok(self.host.sites_dir().join(&self.id))
    }

    pub(crate) fn runtime_dir(&self) -> Result<PathBuf> {
        names::check_site(&self.id)?;
        Ok(Path::new(RUNTIME).join(&self.id))
    }

    pub(crate) fn folder(&self, path: &str) -> Result<Folder> {
        Ok(Folder(self.data_dir()?.join(path)))
    }

    pub(crate) fn daemon(&self, name: &str, what: &str) -> Result<Daemon> {
        Ok(Daemon {
            what: what.into(),
            cgroup: format!("kedger-{}-{name}", self.id),
            folder: self.runtime_dir()?.join(name),
        })
    }
}

/// Acts on all at once. A failure is reported only when the others have finished.
pub(crate) async fn for_each<'a, F>(names: &'a [String], act: impl Fn(&'a str) -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let actions: Vec<_> = names.iter().map(String::as_str).map(act).collect();
    join_all(actions).await.into_iter().collect()
}
