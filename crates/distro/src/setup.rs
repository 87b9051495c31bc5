//! Driving a machine's set-up program, which is the same for every distribution.

use std::collections::BTreeSet;
use std::io;

use kedger_engine::Failure;
use kedger_node::setup::{INSTALL_SCRIPT, PROGRAM, REPORTS, Report, State, stage};
use kedger_node::{File, NodeComponent, NodeConfig};
use kedger_pki::SshKey;
use tokio::io::AsyncRead;

use crate::Shell;

/// The set-up program's status when the cause of its failure is in its record.
const FAILED_ON_RECORD: u32 = 99;
/// The last file of a delivery, which tells the set-up program that all have arrived.
const END_OF_SECRETS: &str = "/var/lib/kedger/received.next";
/// Where it looks for the key that replaces the one from user data.
const NEXT_HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key.next";

/// Starts the set-up, or restarts one that failed, and follows it until it is complete, or fails, or
/// `go_on` returns false. Returns the last report.
pub async fn follow(
    shell: &Shell,
    mut go_on: impl FnMut(&Report) -> bool + Send,
) -> Result<Report, Failure> {
    let started = shell
        .attempt(&[PROGRAM, "start"], tokio::io::empty())
        .await?;
    if ![0, FAILED_ON_RECORD].contains(&started.status) {
        let message = format!("{} cannot start its set-up", shell.machine());
        return Err(Failure::permanent(message).with("evidence", started.stderr));
    }
    let mut lines = shell
        .lines(&["tail", "-n", "1", "-s", "0.1", "-F", REPORTS])
        .await?;
    while let Some(line) = lines.next().await.map_err(|error| shell.lost(&error))? {
        let Some(report) = Report::parse(&line) else {
            continue;
        };
        if report.state != State::Running || !go_on(&report) {
            return Ok(report);
        }
    }
    Err(Failure::transient(format!(
        "{} stopped reporting on its set-up",
        shell.machine()
    )))
}

/// The error for a set-up that ended with this report.
pub fn failure(machine: &str, report: &Report) -> Failure {
    Failure::permanent(format!("{machine} did not join: {}", report.message))
        .with("stage", format!("{} ({})", report.stage, report.position))
        .with("evidence", &report.evidence)
        .help(&report.help)
}

/// The checksums of the downloads that a machine does not have in place.
pub async fn lacking(shell: &Shell) -> Result<Vec<String>, Failure> {
    let sums = shell.run(&[PROGRAM, "lacking"]).await?;
    Ok(sums.lines().map(str::to_owned).collect())
}

/// Uploads a file in place of a download. The machine's set-up still verifies the checksum.
pub async fn bring(
    shell: &Shell,
    sum: &str,
    file: impl AsyncRead + Unpin + Send,
) -> Result<(), Failure> {
    shell.feed(&[PROGRAM, "take", sum], file).await.map(drop)
}

/// Ends a machine's own attempts to download, so that the next [`follow`] starts afresh.
pub async fn stop_downloading(shell: &Shell) -> Result<(), Failure> {
    shell
        .run(&[PROGRAM, "stop", stage::DOWNLOAD])
        .await
        .map(drop)
}

/// Gives a machine the files that its set-up waits for. A machine that has them keeps its own.
pub async fn deliver(shell: &Shell, files: &[File]) -> Result<(), Failure> {
    let files = [files, &[File::plain(END_OF_SECRETS, "")]].concat();
    let archive = pack(&files).map_err(Failure::permanent)?;
    shell
        .feed(&[PROGRAM, "receive"], archive.as_slice())
        .await
        .map(drop)
}

/// Puts new files on a machine that is set up. The next [`follow`] brings them into effect.
pub async fn install(shell: &Shell, files: &[File]) -> Result<(), Failure> {
    let archive = pack(files).map_err(Failure::permanent)?;
    let output = shell
        .attempt(&["sh", "-c", INSTALL_SCRIPT], archive.as_slice())
        .await?;
    if output.success() {
        return Ok(());
    }
    let message = format!("{} cannot store its new files", shell.machine());
    Err(Failure::permanent(message).with("evidence", output.stderr))
}

/// The components of `node_config` with a file that is missing on the machine, or differs there.
pub async fn drifted(
    shell: &Shell,
    node_config: &NodeConfig,
) -> Result<BTreeSet<NodeComponent>, Failure> {
    let files = node_config.checksums();
    let mut command = vec!["sha256sum", "--zero", "--"];
    command.extend(files.iter().map(|(_, path, _)| *path));
    let output = shell.attempt(&command, tokio::io::empty()).await?;
    let lines = BTreeSet::from_iter(output.stdout.split('\0'));
    let differing =
        (files.iter()).filter(|(_, path, sum)| !lines.contains(&*format!("{sum}  {path}")));
    Ok(differing.map(|(component, ..)| *component).collect())
}

/// Starts those of the units that do not run, and waits for none.
pub async fn start_units(shell: &Shell, units: impl Iterator<Item = &str>) -> Result<(), Failure> {
    let script =
        r#"systemctl reset-failed -- "$@" 2>/dev/null; systemctl start --no-block -- "$@""#;
    let command = Vec::from_iter(["sh", "-c", script, "start"].into_iter().chain(units));
    shell.run(&command).await.map(drop)
}

/// Writes files, and starts nothing.
pub async fn put(shell: &Shell, files: &[File]) -> Result<(), Failure> {
    let archive = pack(files).map_err(Failure::permanent)?;
    let unpack = ["tar", "-xpf", "-", "-C", "/"];
    shell.feed(&unpack, archive.as_slice()).await.map(drop)
}

/// The files as a tar archive, with their modes.
pub fn pack(files: &[File]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in files {
        let content = file.expose().as_bytes();
        let mut header = tar::Header::new_gnu();
        header.set_mode(file.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, file.path.trim_start_matches('/'), content)?;
    }
    archive.into_inner()
}

/// Gives the machine the host key that is to replace the one from its user data.
pub async fn give_host_key(shell: &Shell, key: &SshKey) -> Result<(), Failure> {
    let files = [
        File::secret(NEXT_HOST_KEY, key.private.clone()),
        File::plain(format!("{NEXT_HOST_KEY}.pub"), format!("{}\n", key.public)),
    ];
    put(shell, &files).await
}

/// Puts that key to use. Store it first, or a crash in between locks kedger out.
pub async fn use_host_key(shell: &Shell) -> Result<(), Failure> {
    shell.run(&[PROGRAM, "use-host-key"]).await.map(drop)
}
