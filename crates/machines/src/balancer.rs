//! Load balancers: haproxy on the site's network, which also listens on the host's loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

use crate::daemon::{Daemon, Launch};
use crate::folder::{Folder, Lock};
use crate::{Error, Host, Image, Result, Site, Verdict, files, haproxy, names};

const SCRIPT: &str = include_str!("../assets/balancer.sh");
const CONFIG: &str = include_str!("../assets/haproxy.cfg");
const CHECKS: &str = "check inter 500ms fastinter 100ms downinter 150ms rise 1 fall 3 \
    on-marked-down shutdown-sessions";
/// The backend behind the second port.
const SECOND: &str = "second";
const FIRST_HOST_PORT: u16 = 16443;

/// The desired state of a TCP load balancer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BalancerSpec {
    /// Up to 128 of `a-z0-9.-`.
    pub name: String,
    /// Its address in the site's network.
    pub address: Ipv4Addr,
    /// Its port at that address.
    pub port: u16,
    /// A target is used while it answers this path over HTTPS with success, or else while it
    /// accepts connections.
    pub health_path: Option<String>,
    /// Another port at that address, which leads to the same port of the targets that accept
    /// connections there. The host does not see it.
    #[serde(default)]
    pub second_port: Option<u16>,
}

/// Where a load balancer sends connections.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// Kept for the owner, and otherwise unused.
    pub name: String,
    /// Its address in the site's network.
    pub address: Ipv4Addr,
    /// The port for both traffic and health checks.
    pub port: u16,
}

/// The observed state of a load balancer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BalancerState {
    /// What was last asked for.
    pub spec: BalancerSpec,
    /// Its port on the host's 127.0.0.1.
    pub host_port: u16,
    /// Its targets, healthy or not.
    pub targets: Vec<Target>,
    /// Whether it is serving.
    pub running: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    spec: BalancerSpec,
    host_port: u16,
    targets: Vec<Target>,
}

impl Site {
    /// Creates a load balancer or restarts it with its targets, and returns its port on 127.0.0.1
    /// of the caller's network namespace. The port stays the same unless something else has taken
    /// it. Builds the image if necessary, since haproxy comes from there.
    pub async fn ensure_balancer(&self, spec: &BalancerSpec) -> Result<u16> {
        let (folder, daemon) = self.balancer(&spec.name)?;
        check(spec)?;
        self.check_address(spec.address, &daemon.what)?;
        let lock = folder.create_and_lock().await?;
        let old = folder.read::<Record>()?;
        if let Some(old) = &old
            && old.spec == *spec
            && daemon.is_ready()?
        {
            return Ok(old.host_port);
        }
        let image = self.host.build_image().await?;
        daemon.stop().await?;
        let (listener, host_port) = listen(&self.host, old.as_ref().map(|old| old.host_port))?;
        let targets = old.map(|old| old.targets).unwrap_or_default();
        let record = Record {
            spec: spec.clone(),
            host_port,
            targets,
        };
        lock.write(&record).await?;
        self.start_haproxy(&daemon, &lock, spec, &image, listener)
            .await?;
        sync_targets(&daemon, spec, &record.targets).await?;
        daemon.mark_ready()?;
        Ok(host_port)
    }

    /// Replaces a load balancer's targets. Sessions to those that are kept continue; the others are cut.
    pub async fn set_targets(&self, balancer: &str, targets: &[Target]) -> Result<()> {
        let (folder, daemon) = self.balancer(balancer)?;
        let lock = folder.lock().await?;
        let Some((lock, record)) = lock.zip(folder.read::<Record>()?) else {
            return Err(Error::NotFound { what: daemon.what });
        };
        // Recorded last, so that the inventory never shows a change that has not been made.
        if daemon.is_ready()? {
            sync_targets(&daemon, &record.spec, targets).await?;
        }
        lock.write(&Record {
            targets: targets.to_vec(),
            ..record
        })
        .await
    }

    /// The health of each port of each target of the running load balancers.
    pub async fn balancer_verdicts(&self) -> Result<BTreeMap<SocketAddrV4, Verdict>> {
        let mut verdicts = BTreeMap::new();
        for name in self.balancer_names()? {
            let (_, daemon) = self.balancer(&name)?;
            if daemon.is_ready()? {
                verdicts.extend(haproxy::verdicts(&daemon.folder).await?);
            }
        }
        Ok(verdicts)
    }

    /// Removes a load balancer, if it exists.
    pub async fn remove_balancer(&self, name: &str) -> Result<()> {
        let (folder, daemon) = self.balancer(name)?;
        let Some(lock) = folder.lock().await? else {
            return Ok(());
        };
        daemon.stop().await?;
        lock.remove().await
    }

    pub(crate) fn balancer_names(&self) -> Result<Vec<String>> {
        files::folder_names(&self.data_dir()?.join("balancers"))
    }

    pub(crate) fn balancer_states(&self) -> Result<Vec<BalancerState>> {
        let mut states = Vec::new();
        for name in self.balancer_names()? {
            let (folder, daemon) = self.balancer(&name)?;
            if let Some(Record {
                spec,
                host_port,
                targets,
            }) = folder.read()?
            {
                states.push(BalancerState {
                    spec,
                    host_port,
                    targets,
                    running: daemon.is_ready()?,
                });
            }
        }
        Ok(states)
    }

    pub(crate) async fn cut_balancer(&self, name: &str) -> Result<()> {
        let (folder, daemon) = self.balancer(name)?;
        let _lock = folder.lock().await?;
        daemon.stop().await
    }

    fn balancer(&self, name: &str) -> Result<(Folder, Daemon)> {
        names::check("balancer name", name, 128)?;
        let daemon = self.daemon(&format!("balancer-{name}"), &format!("balancer {name}"))?;
        Ok((self.folder(&format!("balancers/{name}"))?, daemon))
    }

    async fn start_haproxy(
        &self,
        daemon: &Daemon,
        lock: &Lock,
        spec: &BalancerSpec,
        image: &Image,
        listener: TcpListener,
    ) -> Result<()> {
        daemon.reset().await?;
        daemon.write("balancer.sh", SCRIPT)?;
        haproxy::install(daemon, CONFIG, image)?;
        let mut variables = self.wire(daemon, spec.address)?;
        variables.push(("PORT", spec.port.to_string().into()));
        variables.extend(
            spec.health_path
                .as_ref()
                .map(|path| ("HEALTH_PATH", path.into())),
        );
        variables.extend(
            spec.second_port
                .map(|port| ("SECOND_PORT", port.to_string().into())),
        );
        let command = [
            "unshare",
            "--net",
            "--mount",
            "--propagation",
            "slave",
            "sh",
            "balancer.sh",
        ];
        let (input, log) = (OwnedFd::from(listener).into(), daemon.join("log"));
        daemon
            .launch(
                lock,
                Launch {
                    command: &command.map(OsStr::new),
                    variables,
                    input,
                    log: &log,
                },
            )
            .await?;
        daemon
            .wait_until(&log, || haproxy::answers(&daemon.folder))
            .await
    }
}

fn check(spec: &BalancerSpec) -> Result<()> {
    spec.health_path
        .as_deref()
        .map_or(Ok(()), haproxy::check_path)?;
    if spec.port == 0 || spec.second_port == Some(0) {
        return Err(Error::invalid("balancer port", 0, "the least is 1"));
    }
    if spec.second_port == Some(spec.port) {
        return Err(Error::invalid(
            "second port",
            spec.port,
            "it must differ from the first",
        ));
    }
    Ok(())
}

async fn sync_targets(daemon: &Daemon, spec: &BalancerSpec, targets: &[Target]) -> Result<()> {
    let at = |port: Option<u16>| {
        let address = |one: &Target| SocketAddrV4::new(one.address, port.unwrap_or(one.port));
        targets.iter().map(address).collect::<BTreeSet<_>>()
    };
    haproxy::set_servers(&daemon.folder, haproxy::TARGETS, &at(None), CHECKS).await?;
    if spec.second_port.is_some() {
        haproxy::set_servers(&daemon.folder, SECOND, &at(spec.second_port), CHECKS).await?;
    }
    Ok(())
}

/// Listens on the load balancer's earlier port, or else on one that is unlikely to be needed.
fn listen(host: &Host, earlier: Option<u16>) -> Result<(TcpListener, u16)> {
    let (recorded, ephemeral) = (recorded_ports(host)?, ephemeral_ports());
    let fresh = (FIRST_HOST_PORT..=u16::MAX).chain(1024..FIRST_HOST_PORT);
    let fresh = fresh.filter(|port| !recorded.contains(port) && !ephemeral.contains(port));
    let bind = |port| Some((TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?, port));
    earlier
        .into_iter()
        .chain(fresh)
        .find_map(bind)
        .ok_or_else(|| Error::Conflict {
            problem: "no port outside the ephemeral range is free on 127.0.0.1".into(),
            help: "check that the loopback link is up, and net.ipv4.ip_local_port_range".into(),
        })
}

/// The ports of all sites, which stay reserved even while a site is down.
fn recorded_ports(host: &Host) -> Result<BTreeSet<u16>> {
    let sites = files::folder_names(&host.sites_dir())?;
    // Another site's damaged files must not stop this one.
    let balancers = sites
        .iter()
        .flat_map(|id| host.site(id).balancer_states().unwrap_or_default());
    Ok(balancers.map(|balancer| balancer.host_port).collect())
}

fn ephemeral_ports() -> RangeInclusive<u16> {
    let text = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut bounds = text
        .split_whitespace()
        .filter_map(|bound| bound.parse().ok());
    bounds.next().unwrap_or(32768)..=bounds.next().unwrap_or(60999)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(health_path: &str) -> BalancerSpec {
        let address = Ipv4Addr::new(10, 0, 0, 2);
        BalancerSpec {
            name: "api".into(),
            address,
            port: 443,
            health_path: Some(health_path.into()),
            second_port: None,
        }
    }

    #[test]
    fn a_health_path_is_one_word_from_the_root() {
        assert!(check(&spec("/readyz?verbose=1")).is_ok());
        for path in ["", "readyz", "/a b", "/a\n"] {
            assert!(check(&spec(path)).is_err(), "{path:?}");
        }
    }

    #[test]
    fn a_record_with_a_path_and_no_second_port_is_read() {
        let stored = r#"{"name": "api", "address": "10.0.0.2", "port": 443, "health_path": "/"}"#;
        assert_eq!(
            serde_json::from_str::<BalancerSpec>(stored).unwrap(),
            spec("/")
        );
    }

    #[tokio::test]
    async fn a_taken_port_is_given_up_for_one_that_no_site_has_recorded() {
        let scratch = tempfile::tempdir().unwrap();
        let host = Host::new(scratch.path().into());
        let (_squatter, taken) = listen(&host, None).unwrap();
        let (_, recorded) = listen(&host, None).unwrap();
        let (folder, _) = host.site("other").balancer("api").unwrap();
        let record = Record {
            spec: spec("/"),
            host_port: recorded,
            targets: vec![],
        };
        folder
            .create_and_lock()
            .await
            .unwrap()
            .write(&record)
            .await
            .unwrap();

        let (_, port) = listen(&host, Some(taken)).unwrap();
        assert!(port != taken && port != recorded && !ephemeral_ports().contains(&port));
    }
}
