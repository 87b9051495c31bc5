//! The running services.

use std::fs::{self, File};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::description::SWIFT;
use super::site::Site;
use crate::Left;
use crate::arguments::OpenStackOptions;
use crate::runner::Tell;

/// They end when their supervisor's input is closed, so even if this program is killed.
pub(super) struct Services(Child);

impl Services {
    /// Returns when all are ready, with `gate` as the URL in their catalogue.
    pub async fn start(
        site: &Site,
        gate: &str,
        options: &OpenStackOptions,
        tell: Tell,
    ) -> Result<Self> {
        let has_swift = options.swift || options.only_swift;
        let errors = site.path("log/supervisor.log");
        let mut supervisor = site
            .command("unshare")
            .args(["--uts", "--pid", "--mount-proc", "--kill-child", "--"])
            .arg(site.python())
            .args(["-m", "simulated.supervisor", gate])
            .args(has_swift.then(|| format!("--swift-port={}", SWIFT.1)))
            .args(options.only_swift.then_some("--only-swift"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&errors)?)
            .spawn()
            .context("cannot run unshare")?;
        let output = supervisor.stdout.take().context("there is no pipe")?;
        let mut lines = BufReader::new(output).lines();
        while let Some(line) = lines.next_line().await? {
            match line.as_str() {
                "ready" => return Ok(Self(supervisor)),
                news => tell(news),
            }
        }
        supervisor.wait().await?;
        let errors = fs::read_to_string(errors)?;
        bail!("OpenStack did not start: {}", errors.trim())
    }

    pub async fn stop(mut self) {
        // Waiting closes its input, and fails only if it has ended already.
        let _ = self.0.wait().await;
    }
}

/// What the user has.
pub(super) async fn left(site: &Site) -> Result<Vec<Left>> {
    let mut command = site.command(site.python());
    let output = command.args(["-m", "simulated.left"]).output().await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot list what is left: {}",
        errors.trim()
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}
