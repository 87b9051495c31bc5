//! A jump host, through the operator's own `ssh`: their settings, agent and known hosts apply.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, ReadBuf};
use tokio::process::{Child, ChildStdout, Command};

use super::{PROXY_TIMEOUT, Proxy, Stream, authority};
use crate::output::Tail;

pub(super) async fn tunnel(proxy: &Proxy, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
    let unusable = |cause| {
        proxy.error(
            ErrorKind::InvalidInput,
            format!("needs the ssh program: {cause}"),
        )
    };
    let mut ssh = command(proxy, host, port).spawn().map_err(unusable)?;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take())
    else {
        return Err(unusable(ErrorKind::BrokenPipe.into()));
    };
    // Read for as long as ssh runs, so that it never waits on a full pipe.
    let complaints = tokio::spawn(Tail::read(stderr));
    let mut stdout = BufReader::new(stdout);
    // The only sign of success is the target's SSH banner.
    if !stdout.fill_buf().await?.is_empty() {
        return Ok(Box::new(tokio::io::join(
            Incoming { stdout, _ssh: ssh },
            stdin,
        )));
    }
    drop(stdin);
    let said = complaints.await??.into_text();
    let said = said
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace(char::is_control, "");
    let (kind, said) = match ssh.wait().await?.success() {
        true => (
            ErrorKind::ConnectionReset,
            "the connection was closed".to_owned(),
        ),
        false => (kind_of(&said), said),
    };
    Err(proxy.error(
        kind,
        format!("gave no way to {}: {said}", authority(host, port)),
    ))
}

fn command(proxy: &Proxy, host: &str, port: u16) -> Command {
    let mut ssh = Command::new("ssh");
    // The target's refusal is logged at INFO, which the operator's settings may hide.
    ssh.args([
        "-oBatchMode=yes",
        "-oLogLevel=INFO",
        "-W",
        &authority(host, port),
    ]);
    ssh.arg(format!("-oConnectTimeout={}", PROXY_TIMEOUT.as_secs()));
    if !proxy.user.is_empty() {
        ssh.args(["-l", &proxy.user]);
    }
    if let Some(port) = proxy.port {
        ssh.args(["-p", &port.to_string()]);
    }
    ssh.args(["--", &proxy.host]);
    ssh.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    ssh
}

/// ssh has one exit status for every failure, so only its message tells which host failed.
fn kind_of(said: &str) -> ErrorKind {
    const TRANSIENT: [(&str, ErrorKind); 6] = [
        ("connect failed: Connection timed out", ErrorKind::TimedOut),
        ("connect failed", ErrorKind::ConnectionRefused),
        // The only message that a multiplexed connection gives.
        ("open refused by peer", ErrorKind::ConnectionRefused),
        // A jump host drops some of many logins that come at once.
        ("kex_exchange_identification", ErrorKind::ConnectionReset),
        ("Connection closed by", ErrorKind::ConnectionReset),
        ("Connection reset by", ErrorKind::ConnectionReset),
    ];
    let found = TRANSIENT
        .into_iter()
        .find(|(words, _)| said.contains(words));
    found.map_or(ErrorKind::PermissionDenied, |(_, kind)| kind)
}

/// What the target sends. ssh ends when this is dropped.
struct Incoming {
    stdout: BufReader<ChildStdout>,
    _ssh: Child,
}

impl AsyncRead for Incoming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stdout).poll_read(cx, buf)
    }
}
