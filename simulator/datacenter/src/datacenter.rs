//! The datacenter as a whole: opening it, changing it, looking into it, closing it.

use std::path::Path;
use std::process::Output;
use std::sync::Arc;

use kedger_machines::{Host, Hypervisor, Needs, Verdict};
use tokio::sync::{Mutex, watch};

use crate::builder::{Builder, Built, machine_name, proxy_name};
use crate::check::check;
use crate::claim::{self, Claim};
use crate::plan::Plan;
use crate::wiring::Wiring;
use crate::{Error, Flaws, Health, Result, TargetHealth, World, set_up_outside};

/// Checks the host, builds the image in `data_dir` if need be, and clears away what killed simulators
/// left. Building downloads packages, so call this before entering the namespace.
pub async fn prepare(data_dir: &Path) -> Result<()> {
    let host = Host::new(data_dir.into());
    let lacks = host.check(Needs::default());
    if !lacks.is_empty() {
        return Err(Error::Unfit(lacks));
    }
    host.build_guest_image(Hypervisor::None).await?;
    claim::sweep(&host).await
}

/// Does the same for virtual machines, after [`prepare`].
pub async fn prepare_vms(data_dir: &Path) -> Result<()> {
    let host = Host::new(data_dir.into());
    let lacks = host.check_qemu();
    if !lacks.is_empty() {
        return Err(Error::Unfit(lacks));
    }
    host.build_guest_image(Hypervisor::Qemu).await?;
    Ok(())
}

/// All that one simulator runs. Its methods may be called from several tasks at once.
///
/// If it is never closed, its servers run on until the next [`prepare`] or [`Datacenter::open`].
#[derive(Debug)]
pub struct Datacenter {
    claim: Claim,
    builder: Arc<Builder>,
    built: Arc<Mutex<Built>>,
    /// The latest plan, which can be read while it is being built.
    plan: watch::Sender<Arc<Plan>>,
}

impl Datacenter {
    /// Opens an empty datacenter, with the caller's network namespace as its outside.
    pub async fn open(data_dir: &Path) -> Result<Self> {
        Self::open_with(data_dir, Flaws::default(), None).await
    }

    /// Opens one in which things are wrong. A server whose name begins with `vm_prefix` is a
    /// virtual machine, which takes [`prepare_vms`].
    pub async fn open_with(
        data_dir: &Path,
        flaws: Flaws,
        vm_prefix: Option<String>,
    ) -> Result<Self> {
        set_up_outside().await?;
        prepare(data_dir).await?;
        let host = Host::new(data_dir.into());
        let claim = Claim::new(&host).await?;
        let (plan, latest) = watch::channel(Arc::default());
        let builder = Builder {
            wiring: Wiring::create(claim.furnish().await?.join("wiring"))?,
            site: claim.site(),
            host,
            vm_prefix,
            flaws,
            latest,
        };
        let datacenter = Self {
            claim,
            builder: Arc::new(builder),
            built: Arc::default(),
            plan,
        };
        if let Err(error) = datacenter.apply(&World::default()).await {
            // The first failure says more, and the next sweep finishes what this cannot.
            let _ = datacenter.close().await;
            return Err(error);
        }
        Ok(datacenter)
    }

    /// Makes `world` real, without waiting for servers to boot. Calls take turns, and one that has
    /// begun finishes even if it is dropped. What fails is tried again by the next call.
    pub async fn apply(&self, world: &World) -> Result<()> {
        check(world)?;
        let mut built = self.built.clone().lock_owned().await;
        let (builder, plan) = (self.builder.clone(), Arc::new(self.plan().next(world)));
        self.plan.send_replace(plan.clone());
        tokio::spawn(async move { builder.converge(&mut built, &plan).await }).await?
    }

    /// The verdict on each target of each service of each balancer.
    pub async fn health(&self) -> Result<Vec<TargetHealth>> {
        let mut all = Vec::new();
        for (number, proxy) in &self.plan().proxies {
            let verdicts = self
                .builder
                .site
                .proxy_verdicts(&proxy_name(*number))
                .await?;
            all.extend(proxy.targets.iter().map(|(server, address)| TargetHealth {
                balancer: proxy.balancer.clone(),
                listen_port: proxy.spec.port,
                server: server.clone(),
                health: match verdicts.get(address) {
                    Some(Verdict::Up) => Health::Healthy,
                    Some(Verdict::Down) => Health::Unhealthy,
                    Some(Verdict::Unchecked) | None => Health::Unknown,
                },
            }));
        }
        Ok(all)
    }

    /// The last lines on the console of the server with this ID.
    pub async fn console(&self, server: &str) -> Result<String> {
        Ok(self.builder.site.console(&self.machine(server)?).await?)
    }

    /// Runs a command as root in a powered server. Its failure is in the output, and is no error.
    pub async fn exec(&self, server: &str, command: &[&str]) -> Result<Output> {
        Ok(self
            .builder
            .site
            .exec(&self.machine(server)?, command)
            .await?)
    }

    /// Removes everything.
    pub async fn close(self) -> Result<()> {
        let mut built = self.built.lock().await;
        if let Err(error) = self.builder.converge(&mut built, &Plan::default()).await {
            tracing::debug!("the rest goes with the site: {error}");
        }
        self.claim.release().await
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.borrow().clone()
    }

    fn machine(&self, server: &str) -> Result<String> {
        let number = self.plan().machine_of(server);
        number
            .map(machine_name)
            .ok_or_else(|| Error::NoServer(server.into()))
    }
}
