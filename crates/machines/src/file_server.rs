//! The file server: busybox's httpd in the router, for machines that have no egress.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::daemon::{Daemon, Launch};
use crate::error::Context;
use crate::folder::Folder;
use crate::router::net_option;
use crate::{Result, Site, gateway};

/// The observed state of a file server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileServerState {
    /// What it serves, as an absolute path.
    pub folder: PathBuf,
    /// Whether it is serving.
    pub running: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    folder: PathBuf,
}

/// Where machines find the file server.
pub fn file_server_address(cidr: Ipv4Net) -> SocketAddrV4 {
    SocketAddrV4::new(gateway(cidr), 80)
}

impl Site {
    /// Serves a folder over HTTP at [`file_server_address`], whatever its files' owners and modes,
    /// and following its links. Builds the image if necessary, as the server comes from there.
    pub async fn ensure_file_server(&self, folder: &Path) -> Result<()> {
        let folder = fs::read_dir(folder)
            .and_then(|_| std::path::absolute(folder))
            .context("serve", folder)?;
        let (router, address) = (
            net_option(&self.live_router()?),
            file_server_address(self.cidr()?),
        );
        let (home, daemon) = self.file_server()?;
        let lock = home.create_and_lock().await?;
        let record = Record { folder };
        if home.read()?.as_ref() == Some(&record) && daemon.is_ready()? {
            return Ok(());
        }
        let busybox = self
            .host
            .build_image()
            .await?
            .root()
            .join("usr/bin/busybox");
        daemon.stop().await?;
        lock.write(&record).await?;
        daemon.reset().await?;

        let (listen, log) = (address.to_string(), daemon.join("log"));
        let program = ["nsenter".as_ref(), router.as_os_str(), busybox.as_os_str()];
        let options = ["httpd", "-f", "-c", "/dev/null", "-p", &listen, "-h"].map(OsStr::new);
        let command = &[&program[..], &options, &[record.folder.as_os_str()]].concat();
        daemon
            .launch(
                &lock,
                Launch {
                    command,
                    variables: vec![],
                    input: Stdio::null(),
                    log: &log,
                },
            )
            .await?;
        daemon
            .wait_until(&log, || async {
                self.connect(address.into()).await.is_ok()
            })
            .await?;
        daemon.mark_ready()
    }

    /// Removes the file server, if it exists. The folder that it served is untouched.
    pub async fn remove_file_server(&self) -> Result<()> {
        let (home, daemon) = self.file_server()?;
        let Some(lock) = home.lock().await? else {
            return Ok(());
        };
        daemon.stop().await?;
        lock.remove().await
    }

    pub(crate) fn file_server_state(&self) -> Result<Option<FileServerState>> {
        let (home, daemon) = self.file_server()?;
        let running = daemon.is_ready()?;
        Ok(home
            .read()?
            .map(|Record { folder }| FileServerState { folder, running }))
    }

    pub(crate) async fn cut_file_server(&self) -> Result<()> {
        let (home, daemon) = self.file_server()?;
        let _lock = home.lock().await?;
        daemon.stop().await
    }

    fn file_server(&self) -> Result<(Folder, Daemon)> {
        Ok((
            self.folder("file-server")?,
            self.daemon("file-server", "the file server")?,
        ))
    }
}
