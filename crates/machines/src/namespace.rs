//! Network namespaces that last without a process in them, for owners that build their own networks.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::command::{command, feed, run};
use crate::error::Context;
use crate::router::net_option;
use crate::{Result, Site, files, kernel, names, sys};

const EXTENSION: &str = "net";

/// A network namespace to run the host's programs in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    path: PathBuf,
}

impl Namespace {
    /// The one that the caller is in.
    pub fn own() -> Self {
        Self {
            path: "/proc/self/ns/net".into(),
        }
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Calls `make` in this namespace. A socket stays in the namespace where it was created.
    pub async fn make_socket<T: Send + 'static>(
        &self,
        make: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let namespace = File::open(&self.path)?;
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // The thread cannot return to its old namespace, so it is discarded.
        std::thread::Builder::new().spawn(move || {
            let _ = sender.send(sys::enter_network(&namespace).and_then(|()| make()));
        })?;
        receiver.await.map_err(io::Error::other)?
    }

    /// Its file, for `nsenter --net=PATH`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs a program here, and returns its standard output. `action` completes "cannot ...".
    pub async fn run(&self, program: &[&str], input: Option<&str>, action: &str) -> Result<String> {
        let mut nsenter = command("nsenter");
        feed(
            nsenter.arg(net_option(&self.path)).args(program),
            input,
            action,
        )
        .await
    }
}

impl Site {
    /// Where a namespace of the site's is, whether or not it exists.
    pub fn namespace(&self, name: &str) -> Result<Namespace> {
        names::check("namespace name", name, 128)?;
        Ok(Namespace {
            path: self.runtime_dir()?.join(format!("{name}.{EXTENSION}")),
        })
    }

    /// Creates an empty namespace, unless it exists. Only the caller's mount namespace sees it.
    pub async fn ensure_namespace(&self, name: &str) -> Result<Namespace> {
        let namespace = self.namespace(name)?;
        if !is_namespace(&namespace.path) {
            kernel::load_modules().await?;
            files::make_private(&self.runtime_dir()?)?;
            files::write(&namespace.path, "", 0o600)?;
            let mut unshare = command("unshare");
            unshare.arg(net_option(&namespace.path)).arg("true");
            run(&mut unshare, "make a network namespace").await?;
        }
        Ok(namespace)
    }

    /// Releases a namespace, if it exists. The kernel removes it soon after its last process exits.
    pub fn remove_namespace(&self, name: &str) -> Result<()> {
        release(&self.namespace(name)?.path)
    }

    pub(crate) fn remove_namespaces(&self) -> Result<()> {
        files::children(&self.runtime_dir()?)?
            .iter()
            .filter(|path| path.is_file() && path.extension().is_some_and(|end| end == EXTENSION))
            .try_for_each(|path| release(path))
    }
}

/// Unmounts and removes a namespace's file.
pub(crate) fn release(path: &Path) -> Result<()> {
    while is_namespace(path) {
        sys::unmount(path).context("unmount", path)?;
    }
    // This also drops the copies of the mount that other mount namespaces inherited.
    files::remove_file(path)
}

/// Whether a namespace is mounted on the file; they all live on one device.
pub(crate) fn is_namespace(path: &Path) -> bool {
    matches!((fs::metadata(path), fs::metadata("/proc/self/ns/net")), (Ok(a), Ok(b)) if a.dev() == b.dev())
}
