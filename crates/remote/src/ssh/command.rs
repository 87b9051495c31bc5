use std::sync::Arc;

use russh::client::{Handle, Msg};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::pins::Pins;
use super::{BUFFER, SshError};
use crate::output::{Output, Tail};

pub(super) const NO_STATUS: &str = "the machine closed the connection or stopped answering";

/// A command that has been started on a channel of its own.
pub(super) struct Command {
    pub input: Input,
    pub events: Events,
}

impl Command {
    pub async fn start(handle: &Handle<Pins>, argv: &[&str]) -> Result<Self, SshError> {
        let line = quote(argv)?;
        let channel = handle
            .channel_open_session()
            .await
            .map_err(SshError::lost)?;
        let (reader, writer) = channel.split();
        let input = Input::new(writer);
        input.0.exec(true, line).await.map_err(SshError::lost)?;
        Ok(Self {
            input,
            events: Events {
                reader,
                stderr: Tail::default(),
                exit: None,
            },
        })
    }

    pub async fn run(mut self, stdin: impl AsyncRead + Unpin) -> Result<Output, SshError> {
        let mut stdout = Tail::default();
        let drain = async {
            while let Some(chunk) = self.events.next_stdout().await {
                stdout.push(&chunk);
            }
        };
        tokio::select! {
            () = drain => {}
            Err(cause) = self.input.feed(stdin) => return Err(SshError::Input(cause)),
        }
        self.events.finish(stdout)
    }
}

/// The one place where arguments become a line for the login shell.
pub(super) fn quote(argv: &[&str]) -> Result<String, SshError> {
    if argv.is_empty() {
        return Err(SshError::Invalid("the command is empty"));
    }
    shlex::try_join(argv.iter().copied())
        .map_err(|_| SshError::Invalid("a command's argument holds a NUL byte"))
}

/// The sending half of a channel. Dropping it closes the channel, of which sshd allows only a few.
pub(super) struct Input(Arc<ChannelWriteHalf<Msg>>);

impl Input {
    pub fn new(writer: ChannelWriteHalf<Msg>) -> Self {
        Self(Arc::new(writer))
    }

    pub fn channel(&self) -> &ChannelWriteHalf<Msg> {
        &self.0
    }

    /// Only a failure to read is an error: a command may end without taking all of its input, and
    /// a lost connection shows in its events.
    pub async fn feed(&self, mut stdin: impl AsyncRead + Unpin) -> std::io::Result<()> {
        loop {
            let mut chunk = Vec::with_capacity(BUFFER);
            if stdin.read_buf(&mut chunk).await? == 0 {
                self.end().await;
                return Ok(());
            }
            if self.0.data_bytes(chunk).await.is_err() {
                return Ok(());
            }
        }
    }

    pub async fn end(&self) {
        let _ = self.0.eof().await;
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        let writer = Arc::clone(&self.0);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { writer.close().await });
        }
    }
}

/// The receiving half of a channel.
pub(super) struct Events {
    reader: ChannelReadHalf,
    stderr: Tail,
    /// The exit status, or why there will be none.
    exit: Option<Result<u32, String>>,
}

impl Events {
    /// The next piece of standard output, or `None` once the channel has closed.
    pub async fn next_stdout(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.reader.wait().await? {
                ChannelMsg::Data { data } => return Some(data.into()),
                ChannelMsg::ExtendedData { data, .. } => self.stderr.push(&data),
                ChannelMsg::ExitStatus { exit_status } => self.exit = Some(Ok(exit_status)),
                ChannelMsg::ExitSignal { signal_name, .. } => {
                    self.exit = Some(Err(format!("it was killed by signal {signal_name:?}")));
                }
                ChannelMsg::Failure => {
                    self.exit = Some(Err("the machine would not start it".to_owned()));
                    return None;
                }
                ChannelMsg::Close => return None,
                _ => {}
            }
        }
    }

    pub fn finish(self, stdout: Tail) -> Result<Output, SshError> {
        let silent = || Err(NO_STATUS.to_owned());
        Ok(Output {
            status: self.exit.unwrap_or_else(silent).map_err(SshError::Lost)?,
            stdout: stdout.into_text(),
            stderr: self.stderr.into_text(),
        })
    }
}
