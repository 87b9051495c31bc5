//! Making a plan real.

use std::future::ready;
use std::sync::Arc;

use kedger_machines::{Guest, Host, Hypervisor, Namespace, Site, Stop};
use tokio::sync::watch;

use crate::fabric::{gateway, switch};
use crate::ledger::Ledger;
use crate::parts::{Disk, Gateway, Machine, Number, Parts, Plug, Proxy, Router, Switch};
use crate::plan::{OUTSIDE, Plan};
use crate::wiring::Wiring;
use crate::{Flaws, Login, Result, dhcp, flaws, metadata, router};

/// What parts are made with.
#[derive(Debug)]
pub(crate) struct Builder {
    pub(crate) site: Site,
    /// Has the images.
    pub(crate) host: Host,
    /// How the names of virtual machines begin.
    pub(crate) vm_prefix: Option<String>,
    pub(crate) wiring: Wiring,
    pub(crate) flaws: Flaws,
    /// The latest plan, for the services that answer servers.
    pub(crate) latest: watch::Receiver<Arc<Plan>>,
}

/// What has been made.
#[derive(Debug, Default)]
pub(crate) struct Built {
    routers: Ledger<Router>,
    switches: Ledger<Switch>,
    plugs: Ledger<Plug>,
    gateways: Ledger<Gateway>,
    dhcp: dhcp::Services,
    metadata: metadata::Services,
    machines: Ledger<Machine>,
    disks: Ledger<Disk>,
    balancers: Ledger<Parts<Plug>>,
    proxies: Ledger<Proxy>,
}

pub(crate) fn machine_name(number: Number) -> String {
    format!("server{number}")
}

pub(crate) fn proxy_name(number: Number) -> String {
    format!("service{number}")
}

fn volume_name(number: Number) -> String {
    format!("volume{number}")
}

fn balancer_name(number: Number) -> String {
    format!("balancer{number}")
}

impl Builder {
    /// A server, volume or balancer that fails holds up no other, and is tried again next time.
    pub(crate) async fn converge(&self, built: &mut Built, plan: &Plan) -> Result<()> {
        let removed = self.remove_members(built, plan).await;
        self.change_networks(built, plan).await?;
        let routed = self.change_gateways(built, plan).await;
        let leased = built.dhcp.follow(&self.site, plan).await;
        let served = built.metadata.follow(&self.site, plan, &self.latest).await;
        let made = self.build_members(built, plan).await;
        removed.and(routed).and(leased).and(served).and(made)
    }

    async fn remove_members(&self, built: &mut Built, plan: &Plan) -> Result<()> {
        let site = &self.site;
        let (machines, proxies) = tokio::join!(
            built
                .machines
                .prune(&plan.machines, |number, _| async move {
                    Ok(site.remove_machine(&machine_name(number)).await?)
                }),
            built.proxies.prune(&plan.proxies, |number, _| async move {
                Ok(site.remove_proxy(&proxy_name(number)).await?)
            }),
        );
        let (disks, balancers) = tokio::join!(
            built.disks.prune(&plan.disks, |number, _| async move {
                Ok(site.remove_volume(&volume_name(number)).await?)
            }),
            built
                .balancers
                .prune(&plan.balancers, |number, _| async move {
                    Ok(site.remove_namespace(&balancer_name(number))?)
                }),
        );
        machines.and(proxies).and(disks).and(balancers)
    }

    /// A plug is listed only while its port exists, since a server may boot at any moment.
    async fn change_networks(&self, built: &mut Built, plan: &Plan) -> Result<()> {
        let site = &self.site;
        let unplug = |number, plug| ready(self.wiring.remove(number, &plug));
        built.plugs.prune(&plan.plugs, unplug).await?;
        let remove = |number, _| router::remove(site, number);
        built.routers.prune(&plan.routers, remove).await?;
        let remove = |number, _| router::remove(site, number);
        built.switches.prune(&plan.switches, remove).await?;
        let build = |number, old: Option<Switch>, new| async move {
            switch::build(site, number, old.is_none(), &new).await?;
            flaws::drop_packets(site, number, &self.flaws.private_drops).await
        };
        built.switches.build(&plan.switches, build).await?;
        let build = |number, old: Option<Router>, new| async move {
            router::build(site, number, old.as_ref(), &new).await?;
            let drops = match new.firewalls {
                Some(_) => &self.flaws.internet_drops,
                None => &self.flaws.private_drops,
            };
            flaws::drop_packets(site, number, drops).await
        };
        built.routers.build(&plan.routers, build).await?;
        built
            .plugs
            .build(&plan.plugs, |number, _, plug| self.plug(plan, number, plug))
            .await
    }

    async fn change_gateways(&self, built: &mut Built, plan: &Plan) -> Result<()> {
        let site = &self.site;
        let remove = |number, _| async move { Ok(site.remove_namespace(&router::name(number))?) };
        let removed = built.gateways.prune(&plan.gateways, remove).await;
        let build = |number, old: Option<Gateway>, new| async move {
            gateway::build(site, &self.wiring, number, old.is_none(), &new).await
        };
        removed.and(built.gateways.build(&plan.gateways, build).await)
    }

    async fn build_members(&self, built: &mut Built, plan: &Plan) -> Result<()> {
        let servers = async {
            let machine = |number, old, new| self.machine(number, old, new);
            let machines = built.machines.build(&plan.machines, machine).await;
            let disk = |number, old, new| self.disk(number, old, new);
            machines.and(built.disks.build(&plan.disks, disk).await)
        };
        let balancers = async {
            let balancer = |number, _, _| self.balancer(number);
            built.balancers.build(&plan.balancers, balancer).await?;
            let proxy = |number, _, proxy| self.proxy(number, proxy);
            built.proxies.build(&plan.proxies, proxy).await
        };
        let (servers, balancers) = tokio::join!(servers, balancers);
        servers.and(balancers)
    }

    async fn plug(&self, plan: &Plan, number: Number, plug: Plug) -> Result<()> {
        let router = self.site.namespace(&router::name(plug.router))?;
        let uses_dhcp = plan.machines.contains_key(&plug.owner);
        self.wiring.add(number, &plug, router.path(), uses_dhcp)?;
        match plug.owner {
            OUTSIDE => self.wiring.connect(OUTSIDE, &Namespace::own()).await,
            _ => Ok(()),
        }
    }

    async fn machine(&self, number: Number, old: Option<Machine>, new: Machine) -> Result<()> {
        let (site, name, server) = (&self.site, &machine_name(number), &new.server);
        let hypervisor = match &self.vm_prefix {
            Some(prefix) if server.name.starts_with(prefix) => Hypervisor::Qemu,
            _ => Hypervisor::None,
        };
        let guest = Guest {
            hostname: server.name.clone(),
            instance_id: server.id.clone(),
            ssh_keys: server.ssh_keys.clone(),
            default_user: server.login == Login::DefaultUser,
            name_servers: new.resolvers.clone(),
            wiring: self.wiring.script(),
            wiring_argument: number.to_string(),
            before_boot: self.flaws.before_boot.clone(),
            free_disk_mib: self.flaws.free_disk_mib,
            hypervisor,
        };
        // Only a rebuild changes user data, and that gives the server a new disk.
        if (old.as_ref()).is_some_and(|old| old.server.user_data != server.user_data) {
            site.remove_machine(name).await?;
        }
        let image = self.host.guest_image(hypervisor);
        site.define_guest(name, &image, &guest, &server.user_data)
            .await?;
        let is_reset = old
            .as_ref()
            .is_some_and(|old| old.server.boots != server.boots);
        if is_reset || !server.powered {
            site.stop_machine(name, Stop::Cut).await?;
        }
        if old.as_ref().is_none_or(|old| old.plugs != new.plugs) {
            site.rewire_guest(name).await?;
        }
        // A server that shut itself down stays off.
        if server.powered && (is_reset || old.is_none_or(|old| !old.server.powered)) {
            site.start_machine(name).await?;
        }
        Ok(())
    }

    async fn disk(&self, number: Number, old: Option<Disk>, new: Disk) -> Result<()> {
        let (site, name, volume) = (&self.site, &volume_name(number), &new.volume);
        site.ensure_volume_as(name, volume.size_gb, &volume.device)
            .await?;
        if old.is_some_and(|old| old.machine == new.machine) {
            return Ok(());
        }
        let machine = new.machine.map(machine_name);
        let volumes = site.inventory().await?.volumes;
        if !volumes
            .iter()
            .any(|now| now.name == *name && now.attached_to == machine)
        {
            site.detach_volume(name).await?;
        }
        if let Some(machine) = machine {
            site.attach_volume(name, &machine).await?;
        }
        Ok(())
    }

    async fn balancer(&self, number: Number) -> Result<()> {
        let namespace = self.site.ensure_namespace(&balancer_name(number)).await?;
        self.wiring.connect(number, &namespace).await
    }

    async fn proxy(&self, number: Number, proxy: Proxy) -> Result<()> {
        let (site, name) = (&self.site, proxy_name(number));
        let namespace = site.namespace(&balancer_name(proxy.namespace))?;
        let targets = proxy.targets.iter().map(|(_, address)| *address).collect();
        Ok(site
            .ensure_proxy(&name, &namespace, &self.host.image(), &proxy.spec, &targets)
            .await?)
    }
}
