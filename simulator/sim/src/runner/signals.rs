//! The signals that ask a program to end.

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// While this exists they end nothing, and wait here.
pub(super) struct Signals(UnboundedReceiver<Signal>);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let (sender, receiver) = unbounded_channel();
        for kind in [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP] {
            let (mut arrivals, sender) =
                (signal(SignalKind::from_raw(kind.as_raw()))?, sender.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() && sender.send(kind).is_ok() {}
            });
        }
        Ok(Self(receiver))
    }

    pub fn pending(&mut self) -> Option<Signal> {
        self.0.try_recv().ok()
    }

    pub async fn next(&mut self) -> Signal {
        match self.0.recv().await {
            Some(signal) => signal,
            None => std::future::pending().await,
        }
    }
}

/// The status that a shell gives a command that a signal ended.
pub(super) fn exit_status(signal: i32) -> u8 {
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}
