//! Machines' consoles, for `simulated/hypervisor.py`. It sends a server's ID, and gets the text.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use kedger_datacenter::Datacenter;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

/// An abstract name, which only this network namespace knows.
const SOCKET: &str = "\0kedger-sim-consoles";
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn serve(datacenter: &Datacenter) -> Result<Infallible> {
    let listener = UnixListener::bind(SOCKET).context("cannot serve the consoles")?;
    loop {
        let (nova, _) = listener.accept().await?;
        // An exchange that fails leaves the asker with an empty console, and harms nobody else.
        let _ = timeout(PATIENCE, answer(datacenter, nova)).await;
    }
}

async fn answer(datacenter: &Datacenter, mut nova: UnixStream) -> Result<()> {
    let mut server = String::new();
    nova.read_to_string(&mut server).await?;
    let console = datacenter.console(&server).await?;
    Ok(nova.write_all(console.as_bytes()).await?)
}
