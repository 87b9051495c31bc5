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

/// A proxy as it is wanted. It passes TCP through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxySpec {
    /// Its port, on every address that the namespace has or gets.
    pub port: u16,
    /// The targets' port that is checked.
    pub check_port: u16,
    /// A check gets this path and wants 2xx or 3xx. Without one it only connects.
    pub check_path: Option<String>,
    /// Whether checks speak TLS, accepting any certificate.
    pub check_tls: bool,
    /// The time between checks, and the most that a check's connection and handshake may take.
    pub interval: Duration,
    /// The time that a target has to answer.
    pub timeout: Duration,
    /// How many checks in a row change a verdict, either way.
    pub retries: u32,
}

/// What a proxy's checks say of a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its first check has not ended. It gets no connections.
    Unchecked,
    /// It gets connections.
    Up,
    /// It gets none.
    Down,
}

impl ProxySpec {
    fn checks(&self) -> String {
        let (port, retries) = (self.check_port, self.retries.max(1));
        let interval = milliseconds(self.interval);
        let tls = if self.check_tls {
            "check-ssl verify none"
        } else {
            ""
        };
        format!("check port {port} inter {interval} rise {retries} fall {retries} {tls}")
    }

    fn variables(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![
            ("PORT", self.port.to_string().into()),
            ("TIMEOUT", milliseconds(self.timeout).into()),
        ];
        // haproxy reads the path as a format.
        let path = self.check_path.as_ref().map(|path| path.replace('%', "%%"));
        variables.extend(path.map(|path| ("HEALTH_PATH", path.into())));
        variables
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{}ms", time.as_millis().max(1))
}

impl Site {
    /// Starts a proxy, with haproxy from `image`, or changes it. Sessions to the targets that are kept
    /// go on, unless the spec changes.
    pub async fn ensure_proxy(
        &self,
        name: &str,
        namespace: &Namespace,
        image: &Image,
        spec: &ProxySpec,
        targets: &BTreeSet<SocketAddrV4>,
    ) -> Result<()> {
        let (folder, daemon) = self.proxy(name)?;
        spec.check_path
            .as_deref()
            .map_or(Ok(()), haproxy::check_path)?;
        let lock = folder.create_and_lock().await?;
        if folder.read::<ProxySpec>()?.as_ref() != Some(spec) || !daemon.is_ready()? {
            daemon.reset().await?;
            lock.write(spec).await?;
            haproxy::install(&daemon, CONFIG, image)?;
            start(&daemon, &lock, namespace, spec).await?;
        }
        haproxy::set_servers(&daemon.folder, targets, &spec.checks()).await
    }

    /// The verdict on each target; nothing while the proxy is not running.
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
