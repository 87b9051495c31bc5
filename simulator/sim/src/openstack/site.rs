//! One run's folder: the services' code, configuration, state and logs.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::process::Command;

use super::software;

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!($path))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "etc/mariadb.cnf",
    "etc/rabbitmq.config",
    "simulated/__init__.py",
    "simulated/balancer.py",
    "simulated/binding.py",
    "simulated/client.py",
    "simulated/cloud.json",
    "simulated/compute.py",
    "simulated/database.py",
    "simulated/faults.py",
    "simulated/hypervisor.py",
    "simulated/identity.py",
    "simulated/image.py",
    "simulated/launch.py",
    "simulated/left.py",
    "simulated/network.py",
    "simulated/object_store.py",
    "simulated/ovn.py",
    "simulated/parts.py",
    "simulated/placement.py",
    "simulated/processes.py",
    "simulated/schemas.py",
    "simulated/seed.py",
    "simulated/serving.py",
    "simulated/snapshots.py",
    "simulated/supervisor.py",
    "simulated/volume.py",
    "simulated/volume_driver.py",
    "simulated/watch.py",
    "simulated/watch.sql",
];
/// Each follows `etc/common.conf`.
const CONFIGURATIONS: &[(&str, &str)] = embedded![
    "etc/cinder.conf",
    "etc/glance-api.conf",
    "etc/keystone.conf",
    "etc/neutron.conf",
    "etc/nova.conf",
    "etc/octavia.conf",
    "etc/placement.conf",
];

/// It is removed with this value.
pub(super) struct Site {
    folder: TempDir,
    software: PathBuf,
}

impl Site {
    pub fn lay_out() -> Result<Self> {
        let site = Self {
            folder: TempDir::with_prefix("kedger-sim-").context("cannot make a folder")?,
            software: software::folder()?,
        };
        for (path, text) in FILES {
            site.put(path, text)?;
        }
        for (path, own) in CONFIGURATIONS {
            site.configure(path, &[include_str!("etc/common.conf"), own].concat())?;
        }
        site.configure("etc/swift.conf", include_str!("etc/swift.conf"))?;
        // The services find their plug-ins among the entry points of Python's packages.
        let metadata = "Name: simulated\nVersion: 0\n";
        site.put("simulated-0.dist-info/METADATA", metadata)?;
        let plug_ins = include_str!("etc/entry_points.txt");
        site.put("simulated-0.dist-info/entry_points.txt", plug_ins)?;
        fs::create_dir(site.path("log"))?;
        fs::create_dir(site.path("state"))?;
        std::os::unix::fs::symlink(&site.software, site.path("software"))?;
        std::os::unix::fs::symlink(software::swift_folder()?, site.path("swift-software"))?;
        Ok(site)
    }

    fn configure(&self, within: &str, text: &str) -> Result<PathBuf> {
        let account = include_str!("etc/account.conf");
        self.put(within, &text.replace("@account\n", account))
    }

    pub fn path(&self, within: &str) -> PathBuf {
        self.folder.path().join(within)
    }

    /// Writes a file, and says where it is.
    pub fn put(&self, within: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(within);
        let written = fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// The folder that holds the official client, and nothing else.
    pub fn clients(&self) -> PathBuf {
        self.software.join("bin")
    }

    pub fn python(&self) -> PathBuf {
        self.software.join("venv/bin/python")
    }

    /// A command that runs here, and sees none of the user's variables or signals.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let software = self.software.display();
        let path = format!("{software}/venv/bin:{software}/conda/bin:/usr/bin:/bin");
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.folder.path())
            .envs([("LANG", "C.UTF-8"), ("PYTHONWARNINGS", "ignore")])
            .envs(
                ["KEYSTONE", "GLANCE", "PLACEMENT"]
                    .map(|it| (format!("OS_{it}_CONFIG_DIR"), "etc")),
            )
            .stdin(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        command
    }
}
