//! Runs Helm, isolated from the operator's own Helm configuration, and reads its releases.

mod evaluate;
mod releases;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use kedger_pki::Access;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub use releases::{Revision, Status, kedgers_releases, latest_revision};

/// The label on the Secrets of the releases that kedger installs.
const MARK: &str = "installed-by=kedger";
/// How long a chart's hooks may take. They may have to wait for the first node.
const HOOK_TIMEOUT: &str = "--timeout=15m";
const LINES_SHOWN: usize = 12;

/// Fragments of Helm's messages for transient failures.
const TRANSIENT: [&str; 9] = [
    "cluster unreachable",
    "connection refused",
    "connection reset",
    "i/o timeout",
    "TLS handshake timeout",
    "etcdserver:",
    "unable to handle the request",
    "failed calling webhook",
    "ensure CRDs are installed first",
];

/// Why Helm did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    #[error("cannot run Helm: {0}")]
    Io(#[from] io::Error),
    /// Helm ran, and printed this error.
    #[error("{0}")]
    Failed(String),
}

impl HelmError {
    /// Whether the same command may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Failed(said) if TRANSIENT.iter().any(|sign| said.contains(sign)))
    }
}

/// The desired state of a release.
#[derive(Clone, Copy)]
pub struct Installation<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    /// A chart's archive or folder.
    pub chart: &'a Path,
    pub values: &'a Value,
}

/// The Helm program with a private temporary home folder, which is removed when this is dropped.
/// Dropping one of its futures kills the process.
pub struct Helm {
    program: PathBuf,
    home: TempDir,
}

impl Helm {
    pub fn new(program: PathBuf) -> Result<Self, HelmError> {
        let home = tempfile::Builder::new()
            .prefix("kedger-helm-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        Ok(Self { program, home })
    }

    /// A new folder in its home.
    pub fn scratch(&self) -> Result<PathBuf, HelmError> {
        Ok(tempfile::tempdir_in(&self.home)?.keep())
    }

    /// Downloads a chart from an `http`, `https` or `oci` repository, and returns its archive.
    pub async fn pull(
        &self,
        repository: &str,
        chart: &str,
        version: &str,
    ) -> Result<PathBuf, HelmError> {
        let folder = self.scratch()?;
        let mut command = self.command("pull");
        command.arg(format!("--version={version}"));
        command.arg("--destination").arg(&folder);
        if repository.starts_with("oci://") {
            command.arg(format!("{}/{chart}", repository.trim_end_matches('/')));
        } else {
            command.args(["--repo", repository, "--", chart]);
        }
        run(command, b"").await?;
        let archive = std::fs::read_dir(&folder)?.next();
        let none = || HelmError::Failed(format!("{repository} gave no archive of {chart}"));
        Ok(archive.ok_or_else(none)??.path())
    }

    /// The newest version in a repository that is `version` or a later patch of it.
    pub async fn newest_patch(
        &self,
        repository: &str,
        chart: &str,
        version: &str,
    ) -> Result<String, HelmError> {
        let archive = self.pull(repository, chart, &format!("~{version}")).await?;
        let name = archive.file_name().and_then(|name| name.to_str());
        let version = name.and_then(|name| {
            name.strip_prefix(chart)?
                .strip_prefix('-')?
                .strip_suffix(".tgz")
        });
        let unnamed = || HelmError::Failed(format!("the name of {chart}'s archive has no version"));
        Ok(version.ok_or_else(unnamed)?.to_owned())
    }

    /// The objects of a release as YAML, `with_crds` those of its `crds` folder too. It asks no cluster.
    pub async fn template(
        &self,
        release: Installation<'_>,
        kubernetes: &str,
        with_crds: bool,
    ) -> Result<String, HelmError> {
        let mut command = self.command("template");
        command.args(["--skip-tests", "--kube-version", kubernetes]);
        // Without a cluster Helm knows groups but no kinds, and Traefik's chart asks for this one.
        command.args(["--api-versions", "policy/v1/PodDisruptionBudget"]);
        command.args(with_crds.then_some("--include-crds"));
        run_for(command, release).await
    }

    /// Installs or upgrades a release. It waits for the chart's hooks, but not for its pods.
    pub async fn install(
        &self,
        access: &Access,
        release: Installation<'_>,
    ) -> Result<(), HelmError> {
        let kubeconfig = self.kubeconfig(access)?;
        let mut command = self.command("upgrade");
        command.env("KUBECONFIG", kubeconfig.path());
        command.args([
            "--install",
            "--create-namespace",
            "--reset-values",
            HOOK_TIMEOUT,
        ]);
        // Kubernetes operators write defaults into the objects that their charts created.
        command.args(["--server-side=true", "--force-conflicts"]);
        command.args(["--history-max=5", "--labels", MARK]);
        run_for(command, release).await.map(drop)
    }

    /// Removes a release, if it is there.
    pub async fn uninstall(
        &self,
        access: &Access,
        name: &str,
        namespace: &str,
    ) -> Result<(), HelmError> {
        let kubeconfig = self.kubeconfig(access)?;
        let mut command = self.command("uninstall");
        command.env("KUBECONFIG", kubeconfig.path());
        command.args(["--ignore-not-found", HOOK_TIMEOUT]);
        command.args(["--namespace", namespace, "--", name]);
        run(command, b"").await.map(drop)
    }

    /// A file that only this user can read, and that goes when it is dropped.
    fn kubeconfig(&self, access: &Access) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.home)?;
        file.write_all(access.to_yaml().expose().as_bytes())?;
        Ok(file)
    }

    /// The rest of the environment stays, and with it proxies and CAs.
    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        // Some of these would point Helm at another cluster.
        let is_helms = |name: &OsString| name.as_encoded_bytes().starts_with(b"HELM_");
        for name in std::env::vars_os().map(|(name, _)| name).filter(is_helms) {
            command.env_remove(name);
        }
        for name in [
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "KUBECACHEDIR",
            "KUBECONFIG",
        ] {
            command.env(name, self.home.path().join(name.to_lowercase()));
        }
        // kedger's own clients fall back on ALL_PROXY, which Helm does not read.
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_lowercase()].into_iter();
            spellings
                .filter_map(std::env::var_os)
                .find(|value| !value.is_empty())
        };
        if let (None, Some(proxy)) = (variable("HTTPS_PROXY"), variable("ALL_PROXY")) {
            command.env("HTTPS_PROXY", proxy);
        }
        // Helm would mistake a folder in the working directory for the repository's chart of that name.
        command
            .current_dir(&self.home)
            .env("TMPDIR", self.home.path());
        command.arg(verb).kill_on_drop(true);
        command
    }
}

/// Values may hold secrets, so they are neither arguments nor a file.
async fn run_for(mut command: Command, release: Installation<'_>) -> Result<String, HelmError> {
    command.args([
        "--values=-",
        "--namespace",
        release.namespace,
        "--",
        release.name,
    ]);
    command.arg(std::path::absolute(release.chart)?);
    run(command, release.values.to_string().as_bytes()).await
}

async fn output(mut command: Command, input: &[u8]) -> io::Result<Output> {
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let stdin = child.stdin.take();
    let feeding = async move {
        if let Some(mut stdin) = stdin {
            // If Helm exits without reading its input, its own error explains why.
            let _ = stdin.write_all(input).await;
        }
    };
    let ((), output) = tokio::join!(feeding, child.wait_with_output());
    output
}

async fn run(command: Command, input: &[u8]) -> Result<String, HelmError> {
    tracing::debug!(arguments = ?command.as_std().get_args(), "running Helm");
    let output = output(command, input).await?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    Err(HelmError::Failed(
        complaint(&String::from_utf8_lossy(&output.stderr))
            .unwrap_or_else(|| format!("Helm ended with {}", output.status)),
    ))
}

/// Helm's error, without the warnings before it and its advice about flags.
fn complaint(stderr: &str) -> Option<String> {
    let error = stderr
        .split_once("Error: ")
        .map_or(stderr, |(_, error)| error);
    let lines = error.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.contains("--debug"));
    let lines: Vec<_> = lines.take(LINES_SHOWN).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
