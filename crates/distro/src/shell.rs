//! Running commands as root on one machine.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kedger_engine::Failure;
use kedger_remote::ssh::{Lines, Session, SshError, Streams};
use kedger_remote::{Output, Stream};
use tokio::io::AsyncRead;

/// An SSH connection whose errors name its machine. A lost connection is a transient failure.
#[derive(Clone)]
pub struct Shell {
    machine: Arc<str>,
    session: Arc<Session>,
    broken: Arc<AtomicBool>,
}

impl Shell {
    pub fn new(machine: &str, session: Session) -> Self {
        Self {
            machine: machine.into(),
            session: Arc::new(session),
            broken: Arc::default(),
        }
    }

    pub fn machine(&self) -> &str {
        &self.machine
    }

    /// Whether the connection has failed, so that a new one is needed.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed) || self.session.is_closed()
    }

    /// A connection from the machine to `address`.
    pub async fn tunnel(&self, address: SocketAddr) -> io::Result<Box<dyn Stream>> {
        self.session.tunnel(address).await
    }

    /// The same to a host that the machine may have to look up.
    pub async fn forward(&self, host: &str, port: u16) -> Result<Box<dyn Stream>, Failure> {
        let outcome = self.session.forward(host, port).await;
        outcome.map_err(|error| Failure::transient(format!("{} {error}", self.machine)))
    }

    /// Runs a command that must succeed, and gives what it printed.
    pub async fn run(&self, command: &[&str]) -> Result<String, Failure> {
        self.feed(command, tokio::io::empty()).await
    }

    /// The same for a shell script, which is sent along and never stored.
    pub async fn script(&self, script: &str, arguments: &[String]) -> Result<String, Failure> {
        let arguments = arguments.iter().map(String::as_str);
        let command: Vec<_> = ["sh", "-s", "--"].into_iter().chain(arguments).collect();
        let output = self.attempt(&command, script.as_bytes()).await?;
        if output.success() {
            return Ok(output.stdout);
        }
        let message = format!(
            "{}: a script ended with status {}",
            self.machine, output.status
        );
        Err(Failure::permanent(message).with("evidence", output.stderr))
    }

    /// Runs a command that must succeed, with standard input.
    pub async fn feed(
        &self,
        command: &[&str],
        input: impl AsyncRead + Unpin + Send,
    ) -> Result<String, Failure> {
        let output = self.attempt(command, input).await?;
        if output.status == 0 {
            return Ok(output.stdout);
        }
        let message = format!(
            "{}: `{}` ended with status {}",
            self.machine,
            command.join(" "),
            output.status
        );
        Err(Failure::permanent(message).with("evidence", output.stderr + &output.stdout))
    }

    /// Runs a command, and returns its output whatever its exit status.
    pub async fn attempt(
        &self,
        command: &[&str],
        input: impl AsyncRead + Unpin + Send,
    ) -> Result<Output, Failure> {
        // Only the first line is logged, since an inline script would fill the screen.
        let words = command.join(" ");
        let first_line = words.lines().next().unwrap_or_default();
        tracing::debug!("{}: {first_line}", self.machine);
        self.session
            .run(&as_root(command), input)
            .await
            .map_err(|error| self.lost(&error))
    }

    /// Runs a command, or with none a shell, as the login user and on the caller's streams.
    pub async fn attach(&self, command: &[&str], streams: Streams<'_>) -> Result<u32, Failure> {
        match self.session.attach(command, streams).await {
            // A reader that has seen enough, such as `head`, is no error.
            Err(SshError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
            outcome => outcome.map_err(|error| self.lost(&error)),
        }
    }

    /// The same as root.
    pub async fn attach_as_root(
        &self,
        command: &[&str],
        streams: Streams<'_>,
    ) -> Result<u32, Failure> {
        self.attach(&as_root(command), streams).await
    }

    pub(crate) async fn lines(&self, command: &[&str]) -> Result<Lines, Failure> {
        self.session
            .lines(&as_root(command))
            .await
            .map_err(|error| self.lost(&error))
    }

    pub(crate) fn lost(&self, error: &SshError) -> Failure {
        self.broken.store(true, Ordering::Relaxed);
        Failure::transient(format!("{}: {error}", self.machine))
    }
}

fn as_root<'a>(command: &[&'a str]) -> Vec<&'a str> {
    [&["sudo", "-n", "--"], command].concat()
}
