//! The encrypted copy of a cluster's state that a control plane keeps. Nothing on the machine reads it.

use kedger_engine::Failure;

use crate::Shell;

const SCRIPT: &str = include_str!("journal.sh");

/// Replaces the machine's copy, and returns once that is on its disk.
pub async fn write(shell: &Shell, serial: u64, sealed: &str) -> Result<(), Failure> {
    let (length, serial) = (sealed.len().to_string(), serial.to_string());
    let command = ["sh", "-c", SCRIPT, "journal", "write", &length, &serial];
    shell.feed(&command, sealed.as_bytes()).await.map(drop)
}

/// The machine's copy, which is empty if it has none.
pub async fn read(shell: &Shell) -> Result<String, Failure> {
    shell.script(SCRIPT, &["read".to_owned()]).await
}

/// The serial of the machine's copy, if it has one.
pub async fn serial(shell: &Shell) -> Result<Option<u64>, Failure> {
    let text = shell.script(SCRIPT, &["serial".to_owned()]).await?;
    Ok(text.trim().parse().ok())
}
