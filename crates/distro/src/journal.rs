//! The sealed copy of a cluster's state that a control plane keeps. Nothing on the machine reads it.

use kedger_engine::Failure;

use crate::Shell;

const SCRIPT: &str = include_str!("journal.sh");

/// Replaces the machine's copy, and returns once that is on its disk.
pub async fn write(shell: &Shell, sealed: &str) -> Result<(), Failure> {
    let length = sealed.len().to_string();
    let command = ["sh", "-c", SCRIPT, "journal", "write", &length];
    shell.feed(&command, sealed.as_bytes()).await.map(drop)
}

/// The machine's copy, which is empty if it has none.
pub async fn read(shell: &Shell) -> Result<String, Failure> {
    shell.script(SCRIPT, &["read".to_owned()]).await
}
