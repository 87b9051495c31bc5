//! The cgroups of one daemon. They are how its processes are found and ended: unlike a process ID,
//! a cgroup never comes to mean someone else's process.
//!
//! | Host | Place | Reason |
//! |---|---|---|
//! | v2 | the top | the caller's cgroup holds processes, so it cannot pass controllers down |
//! | v1 with systemd | the top | the caller's session scope is killed when the session ends |
//! | v1 without | below the caller's | whatever limits the caller goes on limiting its machines |

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::command::Backoff;
use crate::error::Context;
use crate::{Error, Result, files};

pub(crate) const ROOT: &str = "/sys/fs/cgroup";

/// One folder in each hierarchy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cgroups {
    folders: Vec<PathBuf>,
    unified: bool,
}

/// The relative path for a daemon's container. It must be unique on the host: on a v1 host that
/// also mounts `unified`, runc puts it at the top of that hierarchy, wherever runc itself is.
pub(crate) fn of_container(daemon: &str) -> String {
    format!("{daemon}.root")
}

impl Cgroups {
    /// Chooses where the cgroups go, making nothing yet.
    pub(crate) fn place(name: &str) -> Result<Self> {
        let own = Path::new("/proc/self/cgroup");
        let own = fs::read_to_string(own).context("read", own)?;
        let systemd = Path::new("/run/systemd/system").exists();
        let cgroups = Self::place_in(Path::new(ROOT), &own, systemd, name);
        if cgroups.folders.is_empty() {
            return Err(Error::NotFound {
                what: format!("cgroup hierarchy under {ROOT}"),
            });
        }
        Ok(cgroups)
    }

    fn place_in(root: &Path, own: &str, systemd: bool, name: &str) -> Self {
        if root.join("cgroup.controllers").exists() {
            return Self {
                folders: vec![root.join(name)],
                unified: true,
            };
        }
        let place = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let top = match controllers.trim_start_matches("name=") {
                "" => root.join("unified"),
                folder => root.join(folder),
            };
            let callers = top.join(path.trim_start_matches('/'));
            let parent = if !systemd && callers.is_dir() {
                callers
            } else {
                top
            };
            parent.is_dir().then(|| parent.join(name))
        };
        Self {
            folders: own.lines().filter_map(place).collect(),
            unified: false,
        }
    }

    /// Where the daemon itself lives. Given a relative path, runc puts a container below its own
    /// cgroup on v1 and beside it on v2, where it also enables the controllers on the way down.
    pub(crate) fn homes(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().map(|folder| match self.unified {
            true => folder.join("supervisor"),
            false => folder.clone(),
        })
    }

    pub(crate) fn create(&self) -> Result<()> {
        for home in self.homes() {
            fs::create_dir_all(&home).context("make the cgroup", &home)?;
            if self.unified {
                continue;
            }
            // A new v1 cpuset is empty, and so admits no process.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                if let Ok(inherited) = fs::read(home.with_file_name(file)) {
                    fs::write(home.join(file), inherited).context("set up the cgroup", &home)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn is_inhabited(&self) -> bool {
        self.homes()
            .next()
            .is_some_and(|home| !processes(&home).is_empty())
    }

    /// Whether the process is the daemon itself, or a child that stayed beside it.
    pub(crate) fn holds(&self, process: Pid) -> bool {
        self.homes()
            .next()
            .is_some_and(|home| processes(&home).contains(&process))
    }

    /// Where runc may have put the daemon's container outside its folders.
    fn stray(&self) -> Option<PathBuf> {
        let name = self.folders.first()?.file_name()?.to_str()?;
        Some(Path::new(ROOT).join("unified").join(of_container(name)))
    }

    /// Kills every process and removes every cgroup, nested ones included.
    pub(crate) async fn destroy(&self) -> Result<()> {
        let backoff = Backoff::seconds(120);
        loop {
            let folders: Vec<_> = self.folders.iter().cloned().chain(self.stray()).collect();
            let delete_options =
                move |_: &Path| Ok(folders.into_iter().filter(|top| !purge(top)).min());
            let Some(left) = files::blocking(Path::new(ROOT), "clear", delete_options).await?
            else {
                return Ok(());
            };
            if !backoff.wait().await {
                return Err(Error::Stuck {
                    what: format!("cgroup {}", left.display()),
                });
            }
        }
    }
}

fn processes(cgroup: &Path) -> Vec<Pid> {
    let list = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    list.lines()
        .filter_map(|line| Pid::from_raw(line.parse().ok()?))
        .collect()
}

/// One attempt to clear a tree; true if it is gone. Processes and cgroups vanish meanwhile, so only
/// the outcome counts. Parents go first, so that no supervisor sees its child die.
fn purge(cgroup: &Path) -> bool {
    for process in processes(cgroup) {
        let _ = kill_process(process, Signal::KILL);
    }
    // On v1, a frozen process does not die.
    let freezer = cgroup.join("freezer.state");
    if freezer.exists() {
        let _ = fs::write(freezer, "THAWED");
    }
    for entry in fs::read_dir(cgroup).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            purge(&entry.path());
        }
    }
    fs::remove_dir(cgroup)
        .err()
        .is_none_or(|error| error.kind() == io::ErrorKind::NotFound)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HYBRID: &str =
        "4:memory:/job\n3:cpu,cpuacct:/\n2:rdma:/\n1:name=systemd:/job\n0::/hidden\n";

    fn homes(present: &[&str], systemd: bool) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for path in present {
            fs::create_dir_all(root.path().join(path)).unwrap();
        }
        let cgroups = Cgroups::place_in(root.path(), HYBRID, systemd, "m");
        let relative = |home: PathBuf| {
            home.strip_prefix(root.path())
                .unwrap()
                .display()
                .to_string()
        };
        cgroups.homes().map(relative).collect()
    }

    #[test]
    fn on_v1_machines_leave_the_callers_cgroups_only_where_systemd_would_end_them() {
        let present = ["memory/job", "cpu,cpuacct", "systemd/job", "unified"];
        assert_eq!(
            homes(&present, false),
            [
                "memory/job/m",
                "cpu,cpuacct/m",
                "systemd/job/m",
                "unified/m"
            ]
        );
        assert_eq!(
            homes(&present, true),
            ["memory/m", "cpu,cpuacct/m", "systemd/m", "unified/m"]
        );
    }

    #[test]
    fn on_v2_the_supervisor_is_in_a_leaf() {
        assert_eq!(homes(&["cgroup.controllers"], false), ["m/supervisor"]);
    }
}
