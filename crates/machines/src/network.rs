//! A site's network: a bridge in a namespace of its own, the router, with no link to the host.

use std::ffi::{OsStr, OsString};
use std::net::Ipv4Addr;
use std::process::Stdio;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::daemon::{Daemon, Launch};
use crate::folder::{Folder, Lock};
use crate::router::UPLINK;
use crate::site::for_each;
use crate::{Error, Result, Site};

const WAY_OUT_ON: &str = include_str!("../assets/way-out-on.nft");
const WAY_OUT_OFF: &str = include_str!("../assets/way-out-off.nft");
const JOIN_NETWORK: &str = include_str!("../assets/join-network.sh");

/// The desired state of a network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkSpec {
    /// Its addresses. Sites may use the same ones.
    pub cidr: Ipv4Net,
    /// Whether machines reach what the host reaches, other than its loopback and 169.254.0.0/16.
    #[serde(rename = "way_out")]
    pub egress: bool,
}

/// The observed state of a network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkState {
    /// What was last asked for.
    pub spec: NetworkSpec,
    /// Whether it works as its spec says.
    pub up: bool,
}

/// The router's address, which is the network's first. It is also the machines' name server.
pub fn gateway(cidr: Ipv4Net) -> Ipv4Addr {
    cidr.hosts().next().unwrap_or(cidr.network())
}

impl Site {
    /// Creates the network or restores it. Egress can be switched on and off while machines run.
    pub async fn ensure_network(&self, spec: &NetworkSpec) -> Result<()> {
        if spec.cidr.prefix_len() > 30 || spec.cidr.contains(&UPLINK) || UPLINK.contains(&spec.cidr)
        {
            let rule = format!("it must be a /30 or larger, and stay clear of {UPLINK}");
            return Err(Error::invalid("network", spec.cidr, rule));
        }
        let folder = self.network_folder()?;
        let lock = folder.create_and_lock().await?;
        match folder.read::<NetworkSpec>()? {
            Some(old) if old.cidr != spec.cidr => {
                return Err(Error::Conflict {
                    problem: format!(
                        "the network is {} and cannot become {}",
                        old.cidr, spec.cidr
                    ),
                    help: "remove the network and its machines first".into(),
                });
            }
            Some(old) if old == *spec => {}
            _ => lock.write(spec).await?,
        }
        if !self.router_is_up()? {
            self.make_router(&lock, spec.cidr).await?;
        }
        match spec.egress {
            true => self.open_egress(&lock, spec.cidr).await,
            false => self.close_egress(spec.cidr).await,
        }
    }

    /// Removes the network and its routes. Whatever still runs on it loses power, and keeps its disk.
    pub async fn remove_network(&self) -> Result<()> {
        let Some(lock) = self.network_folder()?.lock().await? else {
            return Ok(());
        };
        for_each(&self.machine_names()?, |name| self.cut_machine(name)).await?;
        for_each(&self.balancer_names()?, |name| self.cut_balancer(name)).await?;
        self.cut_file_server().await?;
        self.egress()?.stop().await?;
        self.remove_router()?;
        lock.remove().await
    }

    pub(crate) fn network_state(&self) -> Result<Option<NetworkState>> {
        let Some(spec) = self.network_folder()?.read::<NetworkSpec>()? else {
            return Ok(None);
        };
        let egress = self.egress()?;
        let as_asked = if spec.egress {
            egress.is_ready()?
        } else {
            !egress.is_alive()?
        };
        Ok(Some(NetworkState {
            up: self.router_is_up()? && as_asked,
            spec,
        }))
    }

    pub(crate) fn cidr(&self) -> Result<Ipv4Net> {
        let spec = self.network_folder()?.read::<NetworkSpec>()?;
        Ok(spec
            .ok_or(Error::NotFound {
                what: "network".into(),
            })?
            .cidr)
    }

    /// Refuses an address that `owner`, a machine or load balancer, cannot have.
    pub(crate) fn check_address(&self, address: Ipv4Addr, owner: &str) -> Result<()> {
        let cidr = self.cidr()?;
        if address <= gateway(cidr) || address >= cidr.broadcast() {
            let rule = format!("it must be a host of {cidr} other than the gateway");
            return Err(Error::invalid("address", address, rule));
        }
        let machines = self
            .machine_states()?
            .into_iter()
            .map(|machine| machine.spec);
        let balancers = self
            .balancer_states()?
            .into_iter()
            .map(|balancer| balancer.spec);
        let holder = machines
            .map(|spec| (spec.address, format!("machine {}", spec.name)))
            .chain(balancers.map(|spec| (spec.address, format!("balancer {}", spec.name))))
            .find(|(held, holder)| *held == address && holder != owner);
        holder.map_or(Ok(()), |(_, holder)| {
            Err(Error::Conflict {
                problem: format!("{owner} cannot have {address}, which belongs to {holder}"),
                help: format!("choose another address, or remove {holder}"),
            })
        })
    }

    /// Gives a daemon the script that joins the network, and returns the variables for it.
    pub(crate) fn wire(
        &self,
        daemon: &Daemon,
        address: Ipv4Addr,
    ) -> Result<Vec<(&'static str, OsString)>> {
        daemon.write("join-network.sh", JOIN_NETWORK)?;
        let cidr = self.cidr()?;
        let [a, b, c, d] = address.octets();
        Ok(vec![
            ("ROUTER", self.live_router()?.into()),
            ("LINK", format!("v{:08x}", address.to_bits()).into()),
            // Tied to the address, so that neighbours' ARP entries outlast a reboot or a replacement.
            (
                "MAC",
                format!("02:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}").into(),
            ),
            ("ADDRESS", address.to_string().into()),
            ("PREFIX", cidr.prefix_len().to_string().into()),
            ("GATEWAY", gateway(cidr).to_string().into()),
        ])
    }

    pub(crate) fn network_folder(&self) -> Result<Folder> {
        self.folder("network")
    }

    fn egress(&self) -> Result<Daemon> {
        self.daemon("way-out", "the network's egress")
    }

    async fn open_egress(&self, lock: &Lock, cidr: Ipv4Net) -> Result<()> {
        let daemon = self.egress()?;
        self.load_rules(WAY_OUT_ON, cidr).await?;
        if daemon.is_ready()? {
            return Ok(());
        }
        daemon.reset().await?;
        let (router, log) = (self.router_namespace()?, daemon.join("log"));
        let range = format!("--cidr={UPLINK}");
        let slirp = [
            "slirp4netns",
            "--configure",
            "--disable-host-loopback",
            "--netns-type=path",
            &range,
        ];
        let command = &[
            &slirp.map(OsStr::new)[..],
            &[router.as_ref(), "uplink".as_ref()],
        ]
        .concat();
        daemon
            .launch(
                lock,
                Launch {
                    command,
                    variables: vec![],
                    input: Stdio::null(),
                    log: &log,
                },
            )
            .await?;
        daemon
            .wait_until(&log, || async { self.has_uplink().await.unwrap_or(false) })
            .await?;
        daemon.mark_ready()
    }

    async fn close_egress(&self, cidr: Ipv4Net) -> Result<()> {
        self.load_rules(WAY_OUT_OFF, cidr).await?;
        self.egress()?.stop().await
    }
}
