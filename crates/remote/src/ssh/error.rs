use std::io;

pub(super) const CLOSED: &str = "the connection was closed";

/// Why a machine could not be reached, or a command not be run to its end.
#[derive(Debug, thiserror::Error)]
pub enum SshError {
    /// The connection failed before the login. This is usual while a machine boots.
    #[error("the SSH handshake failed: {0}")]
    Handshake(String),
    /// The host holds none of the pinned keys. Nothing was sent to it.
    #[error("the machine's SSH host key is not the expected one: it offered {offered}")]
    HostKey { offered: String },
    /// The right host, but it does not know the user or the key.
    #[error("the machine rejected the cluster's SSH key")]
    Rejected,
    /// There is no exit status, so the command may or may not have done its work.
    #[error("the command over SSH was cut off: {0}")]
    Lost(String),
    /// A command whose output was being streamed has failed.
    #[error("the command ended with status {status}: {stderr}")]
    Failed { status: u32, stderr: String },
    /// The command has seen only a part of its input.
    #[error("cannot read the input for a command: {0}")]
    Input(io::Error),
    /// What an attached command printed could not be passed on.
    #[error("cannot write the output of a command: {0}")]
    Output(io::Error),
    /// The fault is in the arguments, so another try will not help.
    #[error("{0}")]
    Invalid(&'static str),
}

impl SshError {
    pub(super) fn lost(cause: russh::Error) -> Self {
        Self::Lost(describe(&cause))
    }
}

pub(super) fn describe(cause: &russh::Error) -> String {
    use russh::Error::{Disconnect, HUP, IO, SendError};
    match cause {
        // The stream that russh sees is a pipe of ours, whose only failure is being closed.
        Disconnect | HUP | IO(_) | SendError => CLOSED.to_owned(),
        other => other.to_string(),
    }
}
