//! Running a command against a cloud.
//!
//! The program runs twice. First, on the real network, it downloads what it needs. Then it
//! becomes itself again in a new namespace, where it serves the cloud and runs the command.

mod command;
mod environment;
mod minio;
mod mirror;
mod namespace;
mod programs;
mod signals;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use kedger_datacenter::{Datacenter, MIRROR};
use tokio::net::TcpListener;

use self::environment::Environment;
use self::minio::Minio;
use self::namespace::Namespace;
use self::signals::Signals;
use crate::arguments::{Cloud, Machines, Options};
use crate::hetzner::{Document, Hetzner};
use crate::{Arguments, Report};

/// Receives a line for the user.
pub type Tell = fn(&str);

/// Runs the command, and returns its exit status. This replaces the calling process on the way.
pub async fn run(arguments: Arguments, tell: Tell) -> Result<u8> {
    let Cloud::Hetzner(options) = arguments.cloud;
    let mut signals = Signals::listen()?;
    if let Some(namespace) = Namespace::entered()? {
        return simulate(&options, &namespace, &mut signals, tell).await;
    }
    tokio::select! {
        prepared = prepare(&options, tell) => prepared?,
        signal = signals.next() => return Ok(signals::exit_status(signal.as_raw())),
    }
    Err(namespace::enter())
}

/// Does all that needs the real network.
async fn prepare(options: &Options, tell: Tell) -> Result<()> {
    if let Some(path) = &options.report {
        // Better to learn now than after the run, and an old report must not pass for this one.
        write(path, "")?;
    }
    if options.machines == Machines::Real {
        let prepared = kedger_datacenter::prepare(&options.data_dir).await;
        prepared.context("cannot run real machines (--machines paper needs less)")?;
    }
    if options.s3 {
        minio::install(tell).await?;
    }
    mirror::fill(&options.kubernetes_version.0, tell).await
}

async fn simulate(
    options: &Options,
    namespace: &Namespace,
    signals: &mut Signals,
    tell: Tell,
) -> Result<u8> {
    let document = options.openapi.as_deref().map(Document::read).transpose()?;
    kedger_datacenter::set_up_outside().await?;
    let datacenter = match options.machines {
        Machines::Real => Some(Datacenter::open(&options.data_dir).await?),
        Machines::Paper => None,
    };
    let cloud = Hetzner::new(options.latency, document, datacenter);
    let work = async {
        let status = host(options, &cloud, signals, tell).await;
        (status, cloud.report(), cloud.close().await)
    };
    let ((status, report, closed), ()) = tokio::join!(work, cloud.drive(tell));
    namespace.evict().await;
    publish(&report, options.report.as_deref(), tell)?;
    closed.context("cannot remove the machines")?;
    status
}

/// Serves everything that the command is promised, and runs it.
async fn host(
    options: &Options,
    cloud: &Arc<Hetzner>,
    signals: &mut Signals,
    tell: Tell,
) -> Result<u8> {
    let api = serve((Ipv4Addr::LOCALHOST, 0).into(), cloud.router()).await?;
    let stand_ins = tempfile::tempdir()?;
    crate::stand_ins::lay(stand_ins.path(), &options.kubernetes_version.0).await?;
    let overlays = [&options.overlay[..], &[stand_ins.path().to_owned()]].concat();
    let mut files = mirror::router(&overlays)?;
    if options.machines == Machines::Paper {
        files = mirror::for_any_release(files);
    }
    serve((MIRROR, 80).into(), files).await?;
    let mut environment = Environment::inherited();
    environment.set("HCLOUD_TOKEN", &cloud.token);
    environment.set("HCLOUD_ENDPOINT", format!("http://{api}/v1"));
    environment.set("KEDGER_SIM_READ_ONLY_TOKEN", &cloud.read_only_token);
    environment.set("KEDGER_MIRROR", format!("http://{MIRROR}"));
    let minio = match options.s3 {
        true => Some(Minio::start(&mut environment).await?),
        false => None,
    };
    let status = command::run(&options.command, environment, signals, tell).await;
    if let Some(minio) = minio {
        minio.stop().await;
    }
    status
}

/// Serves until the program ends, and says where.
async fn serve(address: SocketAddr, router: Router) -> Result<SocketAddr> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    // Otherwise a body can wait 40 ms for its headers to be acknowledged.
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}

fn publish(report: &Report, path: Option<&Path>, tell: Tell) -> Result<()> {
    for violation in &report.violations {
        tell(&format!("violation: {violation}"));
    }
    match path {
        Some(path) => write(
            path,
            &format!("{}\n", serde_json::to_string_pretty(report)?),
        ),
        None => Ok(()),
    }
}

fn write(report: &Path, text: &str) -> Result<()> {
    let written = std::fs::write(report, text);
    written.with_context(|| format!("cannot write the report {}", report.display()))
}
