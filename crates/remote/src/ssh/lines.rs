use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::mpsc;

use super::command::Command;
use super::{SshError, Task};
use crate::output::{LIMIT, Tail};

/// How many pieces of output, of up to 32 KiB, may wait for the reader.
const BACKLOG: usize = 512;
/// A full backlog blocks the session's other commands, so it is not tolerated for long.
const STALL_LIMIT: Duration = Duration::from_secs(5);

/// The standard output of a running command.
///
/// Dropping it closes the command's output, which ends the command when it next prints. Until
/// then sshd counts it among the ten that one session may run at once.
pub struct Lines {
    chunks: mpsc::Receiver<Vec<u8>>,
    unread: VecDeque<u8>,
    pump: Option<Task<Result<(), SshError>>>,
}

impl Lines {
    pub(super) fn follow(command: Command) -> Self {
        let (sender, chunks) = mpsc::channel(BACKLOG);
        Self {
            chunks,
            unread: VecDeque::new(),
            pump: Some(Task(tokio::spawn(pump(command, sender)))),
        }
    }

    /// The next line without its line end, or `None` when the command has ended with status 0.
    /// Any other status is [`SshError::Failed`]. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<String>, SshError> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(Some(self.take(end + 1)));
            }
            if self.unread.len() >= LIMIT {
                return Ok(Some(self.take(LIMIT)));
            }
            match self.chunks.recv().await {
                Some(chunk) => self.unread.extend(chunk),
                None => return self.finish().await,
            }
        }
    }

    /// A last line with no line end counts only if the command was not cut off in the middle of it.
    async fn finish(&mut self) -> Result<Option<String>, SshError> {
        let Some(pump) = &mut self.pump else {
            return Ok(None);
        };
        let outcome = (&mut pump.0).await;
        self.pump = None;
        let rest = self.take(self.unread.len());
        outcome.map_err(|cause| SshError::Lost(cause.to_string()))??;
        Ok(Some(rest).filter(|rest| !rest.is_empty()))
    }

    fn take(&mut self, len: usize) -> String {
        let line: Vec<u8> = self.unread.drain(..len).collect();
        String::from_utf8_lossy(&line)
            .trim_end_matches(['\r', '\n'])
            .to_owned()
    }
}

async fn pump(mut command: Command, sender: mpsc::Sender<Vec<u8>>) -> Result<(), SshError> {
    command.input.end().await;
    while let Some(chunk) = command.events.next_stdout().await {
        let sent = sender.send_timeout(chunk, STALL_LIMIT).await;
        sent.map_err(|_| SshError::Lost("its output was not being read".to_owned()))?;
    }
    let output = command.events.finish(Tail::default())?;
    if output.success() {
        return Ok(());
    }
    Err(SshError::Failed {
        status: output.status,
        stderr: output.stderr.trim().to_owned(),
    })
}
