//! The benchmark's peer: builds a cluster with kubeadm on the local cloud's machines, prints the
//! seconds that it took, and removes it.
//!
//! usage: kubeadm KIT CONTROL_PLANES WORKERS, where KIT is a folder that `scripts/bench-kit.py` filled

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use kedger_machines::{BalancerSpec, Host, MachineSpec, NetworkSpec, Route, Site, Stop, Target};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NODE: &str = include_str!("node.sh");
const BALANCER: Ipv4Addr = Ipv4Addr::new(172, 28, 0, 2);
const PORT: u16 = 6443;
const LIMIT: Duration = Duration::from_secs(600);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kit, planes, workers] = &arguments[..] else {
        return Err("usage: kubeadm KIT CONTROL_PLANES WORKERS".into());
    };
    let folder = std::env::var_os("KEDGER_LOCAL_DIR");
    let host = Host::new(folder.map_or("/var/lib/kedger".into(), PathBuf::from));
    let site = host.site(&format!("peer{:07}", std::process::id()));
    let (planes, workers): (u8, u8) = (planes.parse()?, workers.parse()?);
    let machines: Vec<_> = (0..planes + workers)
        .map(|slot| machine(&host, kit.as_ref(), slot))
        .collect();
    let (planes, workers) = machines.split_at(planes.into());
    let run = async {
        prepare(&site, &machines, planes).await?;
        let start = Instant::now();
        build(&site, planes, workers).await?;
        println!("{:.2}", start.elapsed().as_secs_f64());
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = tokio::time::timeout(LIMIT, run) => outcome.unwrap_or_else(|late| Err(late.into())),
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    site.remove_site().await?;
    outcome
}

fn machine(host: &Host, kit: &Path, slot: u8) -> MachineSpec {
    MachineSpec {
        name: format!("node-{slot}"),
        address: Ipv4Addr::new(172, 28, 0, 8 + slot),
        image: host.image(),
        shared: [("/opt/kit".to_owned(), kit.to_owned())].into(),
        labels: Default::default(),
    }
}

/// What is not timed: the network, the balancer, and machines that have their programs and images.
async fn prepare(site: &Site, machines: &[MachineSpec], planes: &[MachineSpec]) -> Result<()> {
    let (cidr, egress) = ("172.28.0.0/16".parse()?, false);
    site.ensure_network(&NetworkSpec { cidr, egress }).await?;
    let balancer = BalancerSpec {
        name: "api".to_owned(),
        address: BALANCER,
        port: PORT,
        health_path: Some("/readyz".to_owned()),
        second_port: None,
    };
    site.ensure_balancer(&balancer).await?;
    let target = |plane: &MachineSpec| Target {
        name: plane.name.clone(),
        address: plane.address,
        port: PORT,
    };
    let targets: Vec<_> = planes.iter().map(target).collect();
    site.set_targets(&balancer.name, &targets).await?;
    let each = machines.iter().enumerate().map(async |(slot, machine)| {
        let pods = format!("10.244.{slot}.0/24");
        let (destination, via) = (pods.parse()?, machine.address);
        site.ensure_route(&Route { destination, via }).await?;
        site.create_machine(machine, "#cloud-config\n{}\n").await?;
        on(site, machine, &["prepare", &pods]).await?;
        Result::Ok(site.stop_machine(&machine.name, Stop::Graceful).await?)
    });
    try_join_all(each).await?;
    Command::new("sync").status()?;
    Ok(())
}

/// Control planes join in turn, as kubeadm's manual has it. Workers join beside them.
async fn build(site: &Site, planes: &[MachineSpec], workers: &[MachineSpec]) -> Result<()> {
    let (Some((first, others)), Some(worker)) = (planes.split_first(), workers.first()) else {
        return Err("it takes a control plane and a worker".into());
    };
    let all = planes.iter().chain(workers);
    try_join_all(all.map(|machine| site.start_machine(&machine.name))).await?;
    on(site, first, &["init"]).await?;
    let in_turn = async {
        for plane in others {
            on(site, plane, &["join-control-plane"]).await?;
        }
        Ok(())
    };
    let at_once = try_join_all(workers.iter().map(|worker| on(site, worker, &["join"])));
    tokio::try_join!(in_turn, at_once, on(site, first, &["add-dns"]))?;
    let count = (planes.len() + workers.len()).to_string();
    on(site, first, &["await-nodes", &count]).await?;
    on(site, worker, &["await-dns"]).await
}

async fn on(site: &Site, machine: &MachineSpec, arguments: &[&str]) -> Result<()> {
    let api = format!("{BALANCER}:{PORT}");
    let command = [&["sh", "-c", NODE, "node", &api], arguments].concat();
    let output = site.exec(&machine.name, &command).await?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(format!("{} on {}: {said}", arguments.join(" "), machine.name).into())
}
