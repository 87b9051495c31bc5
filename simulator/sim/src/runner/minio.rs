//! A real MinIO with one bucket. Unless it is made public, it listens on loopback, where machines
//! cannot reach it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use super::environment::Environment;
use super::{Tell, programs};
use crate::faults::{Fault, Faults};
use crate::secret;

const BUCKET: &str = "kedger-sim";
const REGION: &str = "us-east-1";
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

fn own_copy() -> Result<PathBuf> {
    Ok(kedger_mirror::cache_folder()?.with_file_name("tools/minio"))
}

fn find() -> Option<PathBuf> {
    let own = || own_copy().ok().filter(|program| program.is_file());
    let others = programs::on_path("minio").or_else(|| programs::among_tools("minio"));
    others.or_else(own)
}

/// Installs MinIO beside the download cache, unless there is one already.
pub(super) async fn install(tell: Tell) -> Result<()> {
    if find().is_some() {
        return Ok(());
    }
    let micromamba = programs::on_path("micromamba")
        .context("--s3 needs minio on PATH, or micromamba to install it with")?;
    tell("fetching minio-server from conda-forge");
    let program = own_copy()?;
    let tools = program.parent().context("the cache has no parent folder")?;
    fs::create_dir_all(tools).with_context(|| format!("cannot create {}", tools.display()))?;
    let scratch = tempfile::tempdir_in(tools)?;
    let prefix = scratch.path().join("prefix");
    let output = Command::new(micromamba)
        .args(["create", "--yes", "--quiet", "--no-deps"])
        .args(["--override-channels", "-c", "conda-forge", "minio-server"])
        .arg("--prefix")
        .arg(&prefix)
        .env("MAMBA_ROOT_PREFIX", scratch.path().join("root"))
        .env("CONDA_PKGS_DIRS", scratch.path().join("packages"))
        .kill_on_drop(true)
        .output()
        .await
        .context("cannot run micromamba")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot install MinIO: {errors}");
    fs::rename(prefix.join("bin/minio"), &program).context("cannot install MinIO")
}

pub(super) struct Minio {
    process: Child,
    home: TempDir,
}

impl Minio {
    /// Starts it, and points kOps' variables at it.
    pub async fn start(
        host: Ipv4Addr,
        environment: &mut Environment,
        faults: &Faults,
    ) -> Result<Self> {
        let (key, secret) = (secret::random(20), secret::random(40));
        let address = TcpListener::bind((host, 0))?.local_addr()?;
        let mut minio = Self::spawn(address, &key, &secret).context("cannot start MinIO")?;
        minio.wait_until_ready(address).await?;
        environment.unset("KEDGER_STATE_STORE");
        environment.set("KOPS_STATE_STORE", format!("s3://{BUCKET}"));
        environment.set("S3_ENDPOINT", format!("http://{address}"));
        environment.set("S3_ACCESS_KEY_ID", key);
        environment.set("S3_SECRET_ACCESS_KEY", secret);
        environment.set("S3_REGION", REGION);
        environment.set("AWS_ALLOW_HTTP", "true");
        if faults.has(Fault::StoreDenied) {
            environment.set("S3_SECRET_ACCESS_KEY", secret::random(40));
        }
        if faults.has(Fault::StoreDown) {
            minio.process.kill().await?;
        }
        Ok(minio)
    }

    fn spawn(address: SocketAddr, key: &str, secret: &str) -> Result<Self> {
        let home = TempDir::with_prefix("kedger-sim-")?;
        let data = home.path().join("data");
        // MinIO takes each folder that it finds for a bucket.
        fs::create_dir_all(data.join(BUCKET))?;
        let log = File::create(home.path().join("log"))?;
        let process = Command::new(find().context("it is not installed")?)
            .args(["server", "--quiet", "--address", &address.to_string()])
            .arg(data)
            .env_clear()
            .env("HOME", home.path())
            .envs([("MINIO_ROOT_USER", key), ("MINIO_ROOT_PASSWORD", secret)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            // Or it sets aside a gigabyte of memory.
            .env("MINIO_CI_CD", "on")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // It must outlive a Ctrl-C, for the command to release its lock.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { process, home })
    }

    async fn wait_until_ready(&mut self, address: SocketAddr) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !matches!(timeout(PATIENCE, is_ready(address)).await, Ok(Ok(true))) {
            if self.process.try_wait()?.is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(self.home.path().join("log"))?;
                bail!("MinIO did not start: {}", log.trim());
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Ends it before its folder is removed, so that it writes nothing back.
    pub async fn stop(mut self) {
        // This fails only if it has ended already.
        let _ = self.process.kill().await;
    }
}

async fn is_ready(address: SocketAddr) -> std::io::Result<bool> {
    let mut connection = TcpStream::connect(address).await?;
    let request = b"GET /minio/health/cluster HTTP/1.0\r\n\r\n";
    connection.write_all(request).await?;
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await?;
    Ok(reply.split(' ').nth(1) == Some("200"))
}
