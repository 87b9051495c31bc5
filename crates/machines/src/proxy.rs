//! Proxies: haproxy on one port of a [`Namespace`], with health checks of the owner's choosing.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::net::SocketAddrV4;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::daemon::{Daemon, Launch};
use crate::folder::{Folder, Lock};
use crate::router::net_option;
use crate::{Image, Namespace, Result, Site, haproxy, names};

const CONFIG: &str = include_str!("../assets/proxy.cfg");
/// Used by a proxy that has no health check to take its timeout from.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The desired state of a TCP proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxySpec {
    /// Its port, on every address that the namespace has or gets.
    pub port: u16,
    /// How long a session may be silent before it is closed.
    pub idle_timeout: Duration,
    /// Whether each connection to a target begins with a header of the PROXY protocol, version 2.
    /// Only a proxy with a check can do that.
    pub proxy_protocol: bool,
    /// Without one, every target gets connections.
    pub check: Option<ProxyCheck>,
}

/// A proxy's health check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxyCheck {
    /// The targets' port that is checked, if not the one that they serve on.
    pub port: Option<u16>,
    /// A check gets this path. Without one it only connects.
    pub path: Option<String>,
    /// The statuses that pass, such as `200,202` or `200-204`, if not 2xx and 3xx.
    pub statuses: Option<String>,
    /// Whether checks speak TLS, accepting any certificate.
    pub tls: bool,
    /// The time between checks, and the most that a check's connection and handshake may take.
    pub interval: Duration,
    /// The time that a target has to answer.
    pub timeout: Duration,
    /// How many checks in a row must pass to bring a target up.
    pub rise: u32,
    /// How many must fail to take it down.
    pub fall: u32,
}

/// A target's health, according to the proxy's checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No check of it has ended. It gets connections only if the proxy has no check.
    Unchecked,
    /// It gets connections.
    Up,
    /// It gets none.
    Down,
}

impl ProxyCheck {
    fn options(&self) -> String {
        let port = self
            .port
            .map(|port| format!("port {port}"))
            .unwrap_or_default();
        let (rise, fall) = (self.rise.max(1), self.fall.max(1));
        let interval = milliseconds(self.interval);
        let tls = if self.tls {
            "check-ssl verify none"
        } else {
            ""
        };
        format!("check {port} inter {interval} rise {rise} fall {fall} {tls}")
    }
}

impl ProxySpec {
    fn path(&self) -> Option<&str> {
        self.check.as_ref()?.path.as_deref()
    }

    fn variables(&self) -> Vec<(&'static str, OsString)> {
        let check = self.check.as_ref();
        let timeout = check.map_or(CONNECT_TIMEOUT, |check| check.timeout);
        let mut variables = vec![
            ("PORT", self.port.to_string().into()),
            ("TIMEOUT", milliseconds(timeout).into()),
            ("IDLE_TIMEOUT", milliseconds(self.idle_timeout).into()),
        ];
        // haproxy reads the path as a format.
        let path = self.path().map(|path| path.replace('%', "%%"));
        variables.extend(path.map(|path| ("HEALTH_PATH", path.into())));
        let statuses = check.and_then(|check| check.statuses.as_ref());
        variables.extend(statuses.map(|statuses| ("HEALTH_STATUSES", statuses.into())));
        variables
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{}ms", time.as_millis().max(1))
}

impl Site {
    /// Starts a proxy, with haproxy from `image`, or changes it. Sessions to the targets that are
    /// kept continue, unless the spec changes.
    pub async fn ensure_proxy(
        &self,
        name: &str,
        namespace: &Namespace,
        image: &Image,
        spec: &ProxySpec,
        targets: &BTreeSet<SocketAddrV4>,
    ) -> Result<()> {
        let (folder, daemon) = self.proxy(name)?;
        spec.path().map_or(Ok(()), haproxy::check_path)?;
        let lock = folder.create_and_lock().await?;
        if folder.read::<ProxySpec>()?.as_ref() != Some(spec) || !daemon.is_ready()? {
            daemon.reset().await?;
            lock.write(spec).await?;
            haproxy::install(&daemon, CONFIG, image)?;
            start(&daemon, &lock, namespace, spec).await?;
        }
        let checks = spec.check.as_ref().map(ProxyCheck::options);
        let checks = checks.map(|checks| match spec.proxy_protocol {
            true => format!("{checks} send-proxy-v2"),
            false => checks,
        });
        haproxy::set_servers(
            &daemon.folder,
            haproxy::TARGETS,
            targets,
            &checks.unwrap_or_default(),
        )
        .await
    }

    /// The health of each target, or nothing while the proxy is not running.
    pub async fn proxy_verdicts(&self, name: &str) -> Result<BTreeMap<SocketAddrV4, Verdict>> {
        let (folder, daemon) = self.proxy(name)?;
        let _lock = folder.lock().await?;
        match daemon.is_ready()? {
            true => haproxy::verdicts(&daemon.folder).await,
            false => Ok(BTreeMap::new()),
        }
    }

    /// Removes a proxy, if it exists.
    pub async fn remove_proxy(&self, name: &str) -> Result<()> {
        let (folder, daemon) = self.proxy(name)?;
        let Some(lock) = folder.lock().await? else {
            return Ok(());
        };
        daemon.stop().await?;
        lock.remove().await
    }

    fn proxy(&self, name: &str) -> Result<(Folder, Daemon)> {
        names::check("proxy name", name, 128)?;
        let daemon = self.daemon(&format!("proxy-{name}"), &format!("proxy {name}"))?;
        Ok((self.folder(&format!("proxies/{name}"))?, daemon))
    }
}

async fn start(
    daemon: &Daemon,
    lock: &Lock,
    namespace: &Namespace,
    spec: &ProxySpec,
) -> Result<()> {
    let (network, log) = (net_option(namespace.path()), daemon.join("log"));
    let script = [
        "unshare",
        "--mount",
        "--propagation",
        "slave",
        "sh",
        "haproxy.sh",
    ];
    let launch = Launch {
        command: &[
            &[OsStr::new("nsenter"), &network][..],
            &script.map(OsStr::new),
        ]
        .concat(),
        variables: spec.variables(),
        input: Stdio::null(),
        log: &log,
    };
    daemon.launch(lock, launch).await?;
    daemon
        .wait_until(&log, || haproxy::answers(&daemon.folder))
        .await?;
    daemon.mark_ready()
}
