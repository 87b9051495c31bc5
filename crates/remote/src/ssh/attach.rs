//! A command or a login shell that is attached to the caller's input and output.

use russh::ChannelMsg;
use russh::client::Handle;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::SshError;
use super::command::{Input, NO_STATUS, quote};
use super::pins::Pins;

/// Where a command's standard streams lead.
pub struct Streams<'a> {
    pub stdin: &'a mut (dyn AsyncRead + Unpin + Send),
    pub stdout: &'a mut (dyn AsyncWrite + Unpin + Send),
    pub stderr: &'a mut (dyn AsyncWrite + Unpin + Send),
    /// Gives the command a terminal, which then carries both kinds of output.
    pub terminal: Option<Terminal>,
}

pub struct Terminal {
    /// As in `TERM`.
    pub kind: String,
    /// Its columns and rows, now and after each change.
    pub size: watch::Receiver<(u16, u16)>,
}

pub(super) async fn attach(
    handle: &Handle<Pins>,
    argv: &[&str],
    streams: Streams<'_>,
) -> Result<u32, SshError> {
    let channel = handle.channel_open_session().await;
    let (mut reader, writer) = channel.map_err(SshError::lost)?.split();
    let input = Input::new(writer);
    start(&input, argv, streams.terminal.as_ref()).await?;
    let printing = async {
        let mut exit = Err(NO_STATUS.to_owned());
        while let Some(message) = reader.wait().await {
            match message {
                ChannelMsg::Data { data } => print(streams.stdout, &data).await?,
                ChannelMsg::ExtendedData { data, .. } => print(streams.stderr, &data).await?,
                ChannelMsg::ExitStatus { exit_status } => exit = Ok(exit_status),
                ChannelMsg::ExitSignal { signal_name, .. } => {
                    exit = Err(format!("it was killed by signal {signal_name:?}"));
                }
                ChannelMsg::Failure | ChannelMsg::Close => break,
                _ => {}
            }
        }
        exit.map_err(SshError::Lost)
    };
    tokio::select! {
        outcome = printing => outcome,
        Err(cause) = input.feed(streams.stdin) => Err(SshError::Input(cause)),
        Some(error) = pass_sizes_on(&input, streams.terminal) => Err(error),
    }
}

async fn start(input: &Input, argv: &[&str], terminal: Option<&Terminal>) -> Result<(), SshError> {
    let channel = input.channel();
    if let Some(Terminal { kind, size }) = terminal {
        let (columns, rows) = *size.borrow();
        let asking = channel.request_pty(false, kind, columns.into(), rows.into(), 0, 0, &[]);
        asking.await.map_err(SshError::lost)?;
    }
    let started = match argv {
        [] => channel.request_shell(true).await,
        _ => channel.exec(true, quote(argv)?).await,
    };
    started.map_err(SshError::lost)
}

async fn print(to: &mut (dyn AsyncWrite + Unpin + Send), data: &[u8]) -> Result<(), SshError> {
    to.write_all(data).await.map_err(SshError::Output)?;
    to.flush().await.map_err(SshError::Output)
}

/// Ends without an error when there will be no more changes.
async fn pass_sizes_on(input: &Input, terminal: Option<Terminal>) -> Option<SshError> {
    let mut size = terminal?.size;
    loop {
        size.changed().await.ok()?;
        let (columns, rows) = *size.borrow();
        let telling = input
            .channel()
            .window_change(columns.into(), rows.into(), 0, 0);
        if let Err(cause) = telling.await {
            return Some(SshError::lost(cause));
        }
    }
}
