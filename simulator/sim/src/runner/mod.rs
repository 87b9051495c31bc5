//! Running a command against a cloud.
//!
//! The program runs twice. First, on the real network, it downloads what it needs. Then it
//! becomes itself again in a new namespace, where it serves the cloud and runs the command.

mod cloud;
mod command;
mod environment;
mod minio;
mod mirror;
mod namespace;
pub(crate) mod programs;
mod request_log;
mod signals;

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::{Listener, ListenerExt, TapIo};
use kedger_datacenter::{Datacenter, MIRROR};
use tokio::net::{TcpListener, TcpStream};

pub(crate) use self::cloud::Cloud;
pub(crate) use self::environment::Environment;
use self::minio::Minio;
use self::namespace::Namespace;
use self::request_log::RequestLog;
use self::signals::Signals;
use crate::arguments::{Machines, Options, Simulated};
use crate::openstack::OpenStack;
use crate::report::Whole;
use crate::stand_ins::Origins;
use crate::{Arguments, Report, faults, hetzner};

/// Receives a line for the user.
pub type Tell = fn(&str);

/// Runs the command, and returns its exit status. This replaces the calling process on the way.
pub async fn run(arguments: Arguments, tell: Tell) -> Result<u8> {
    match arguments.cloud {
        Simulated::Hetzner { options, own } => run_on::<hetzner::Hosted>(&options, own, tell).await,
        Simulated::Openstack { options, own } => run_on::<OpenStack>(&options, own, tell).await,
        Simulated::InstallOpenstack => OpenStack::prepare(tell).await.map(|()| 0),
        Simulated::Autoscale { pool } => crate::stand_ins::autoscale(&pool),
        Simulated::Faults => {
            // A closed pipe means that the reader has seen enough.
            let _ = std::io::stdout().write_all(faults::listing().as_bytes());
            Ok(0)
        }
    }
}

async fn run_on<C: Cloud>(options: &Options, own: C::Options, tell: Tell) -> Result<u8> {
    faults::check(options, C::PROVIDER)?;
    let mut signals = Signals::listen()?;
    if let Some(namespace) = Namespace::entered()? {
        return simulate::<C>(options, own, &namespace, &mut signals, tell).await;
    }
    tokio::select! {
        prepared = prepare::<C>(options, tell) => prepared?,
        signal = signals.next() => return Ok(signals::exit_status(signal.as_raw())),
    }
    Err(namespace::enter())
}

/// Does all that needs the real network.
async fn prepare<C: Cloud>(options: &Options, tell: Tell) -> Result<()> {
    if let Some(path) = &options.report {
        // Better to learn now than after the run, and an old report must not pass for this one.
        write(path, "")?;
    }
    if options.machines == Machines::Real {
        let prepared = kedger_datacenter::prepare(&options.data_dir).await;
        prepared.context("cannot run real machines (--machines paper needs less)")?;
    }
    if options.vm.is_some() {
        let is_real = options.machines == Machines::Real;
        anyhow::ensure!(
            is_real,
            "--vm needs real machines: leave out --machines paper"
        );
        let prepared = kedger_datacenter::prepare_vms(&options.data_dir).await;
        prepared.context("cannot run virtual machines")?;
    }
    if options.s3 {
        minio::install(tell).await?;
    }
    C::prepare(tell).await?;
    mirror::fill(&options.kubernetes_version.0, tell).await
}

async fn simulate<C: Cloud>(
    options: &Options,
    own: C::Options,
    namespace: &Namespace,
    signals: &mut Signals,
    tell: Tell,
) -> Result<u8> {
    kedger_datacenter::set_up_outside().await?;
    let datacenter = async {
        let flaws = options.faults().flaws();
        Ok(match options.machines {
            Machines::Real => {
                Some(Datacenter::open_with(&options.data_dir, flaws, options.vm.clone()).await?)
            }
            Machines::Paper => None,
        })
    };
    let stand_ins = tempfile::tempdir()?;
    let origins = Arc::new(crate::stand_ins::lay(stand_ins.path(), options).await?);
    let cloud = C::open(options, own, datacenter).await?;
    let work = async {
        let status = host(options, &cloud, &origins, signals, tell).await;
        (status, cloud.report().await, cloud.close().await)
    };
    let ((status, report, closed), ()) = tokio::join!(work, cloud.drive(tell));
    namespace.evict().await;
    publish(&report?, &origins, options.report.as_deref(), tell)?;
    closed.context("cannot remove the machines")?;
    status
}

/// Serves everything that the command is promised, and runs it.
async fn host<C: Cloud>(
    options: &Options,
    cloud: &C,
    origins: &Arc<Origins>,
    signals: &mut Signals,
    tell: Tell,
) -> Result<u8> {
    let mut environment = Environment::inherited();
    let log = RequestLog::create(&mut environment)?;
    let faults = options.faults();
    let api = faults.around_api(cloud.api(), C::PROVIDER);
    tokio::select! {
        started = cloud.start(log.around(api), &mut environment, tell) => started?,
        signal = signals.next() => return Ok(signals::exit_status(signal.as_raw())),
    }
    let mut files = origins.around(mirror::router(&origins.overlays())?);
    if options.machines == Machines::Paper {
        files = mirror::for_any_release(files);
    }
    serve((MIRROR, 80).into(), faults.around_mirror(files).await?).await?;
    environment.set("KEDGER_MIRROR", format!("http://{MIRROR}"));
    let bucket_host = if options.public_s3 {
        MIRROR
    } else {
        std::net::Ipv4Addr::LOCALHOST
    };
    let minio = match options.s3 {
        true => Some(Minio::start(bucket_host, &mut environment, &faults).await?),
        false => None,
    };
    let status = command::run(&options.command, environment, signals, tell).await;
    if let Some(minio) = minio {
        minio.stop().await;
    }
    status
}

/// Serves until the program ends, and says where.
pub(crate) async fn serve(address: SocketAddr, router: Router) -> Result<SocketAddr> {
    let listener = listen(address).await?;
    let address = listener.local_addr()?;
    let router = router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}

pub(crate) async fn listen(address: SocketAddr) -> Result<TapIo<TcpListener, fn(&mut TcpStream)>> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    // Otherwise a body can wait 40 ms for its headers to be acknowledged.
    Ok(listener.tap_io(|connection| _ = connection.set_nodelay(true)))
}

fn publish(report: &Report, origins: &Origins, path: Option<&Path>, tell: Tell) -> Result<()> {
    for violation in &report.violations {
        tell(&format!("violation: {violation}"));
    }
    let whole = Whole {
        cloud: report,
        programs: origins.programs(),
    };
    match path {
        Some(path) => write(
            path,
            &format!("{}\n", serde_json::to_string_pretty(&whole)?),
        ),
        None => Ok(()),
    }
}

fn write(report: &Path, text: &str) -> Result<()> {
    let written = std::fs::write(report, text);
    written.with_context(|| format!("cannot write the report {}", report.display()))
}
