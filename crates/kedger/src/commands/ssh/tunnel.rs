//! `kedger tunnel`

use std::net::Ipv4Addr;

use kedger_cluster::{ADMIN_LIFETIME, Error, Kedger};
use kedger_engine::Failure;
use kedger_pki::kubeconfig;

use super::forward::{listen, serve};
use crate::context::Context;
use crate::output::print;

/// The API's usual port in a kubeconfig.
const USUAL_PORT: u16 = 6443;

#[derive(clap::Args)]
pub struct Tunnel {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The port on this computer's loopback; 0 for any [else: 6443, or any with a command]
    #[arg(long)]
    port: Option<u16>,
    /// A program to run meanwhile. KUBECONFIG gives it an administrator's access through the tunnel
    #[arg(last = true)]
    command: Vec<String>,
}

impl Tunnel {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let port = self.port.unwrap_or(if self.command.is_empty() {
            USUAL_PORT
        } else {
            0
        });
        let listening = listen((Ipv4Addr::LOCALHOST, port).into()).await;
        let (listener, address) = listening.map_err(|it| it.help("choose another with --port"))?;
        let (kedger, url) = (context.kedger()?, format!("https://{address}"));
        let tunnel = kedger.api_tunnel(&name).await?;
        let serving = serve(context, listener, async || tunnel.connect().await);
        let Some((program, arguments)) = self.command.split_first() else {
            let export = context.suggest(
                "export kubeconfig",
                &name,
                &format!("--admin --api-server {url}"),
            );
            print(&format!("{url}\n"))?;
            (context.console).say(format!(
                "The API of {name} is there until Ctrl-C. To point kubectl at it, run\n  {export}"
            ));
            context.interrupt.run_until_cancelled(serving).await;
            return Ok(());
        };
        let kedger = Kedger {
            api_server: Some(url),
            ..kedger.clone()
        };
        let folder = tempfile::tempdir().map_err(Failure::permanent)?;
        let access = kedger.access(&name, Some(ADMIN_LIFETIME)).await?;
        let file = kubeconfig::merge(&[folder.path().join("kubeconfig")], &access)?;
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", file)
            .kill_on_drop(true);
        let status = tokio::select! {
            status = command.status() => status,
            _ = context.interrupt.run_until_cancelled(serving) => return Err(Error::Interrupted),
        };
        let status =
            status.map_err(|error| Failure::permanent(format!("cannot run {program}: {error}")))?;
        context.status.set(
            status
                .code()
                .and_then(|it| it.try_into().ok())
                .unwrap_or(u8::MAX),
        );
        Ok(())
    }
}
