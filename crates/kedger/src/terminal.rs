//! Attaching the operator's terminal to an SSH session.

use std::io::{self, stdin};

use kedger_cluster::Terminal;
use kedger_engine::Failure;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Passes on every key as it is typed, Ctrl-C included, until it is dropped.
pub struct RawTerminal {
    before: Termios,
}

impl RawTerminal {
    pub fn take() -> Result<Self, Failure> {
        let unusable =
            |error| Failure::permanent(format!("cannot take over the terminal: {error}"));
        let before = tcgetattr(stdin()).map_err(unusable)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw).map_err(unusable)?;
        Ok(Self { before })
    }

    /// The terminal type and size for the remote PTY.
    pub fn describe(&self) -> Terminal {
        let (sender, receiver) = watch::channel(size());
        tokio::spawn(report_sizes(sender));
        Terminal {
            kind: crate::context::variable("TERM").unwrap_or_else(|| "dumb".to_owned()),
            size: receiver,
        }
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // A terminal that has gone needs no restoring.
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.before);
    }
}

fn size() -> (u16, u16) {
    tcgetwinsize(stdin()).map_or((80, 24), |size| (size.ws_col, size.ws_row))
}

async fn report_sizes(sender: watch::Sender<(u16, u16)>) -> io::Result<()> {
    let mut changes = signal(SignalKind::window_change())?;
    while changes.recv().await.is_some() && sender.send(size()).is_ok() {}
    Ok(())
}
