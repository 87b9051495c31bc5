use std::collections::VecDeque;
use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// How much of each stream is kept.
pub(crate) const LIMIT: usize = 4 << 20;

/// How a command ended, and what it printed.
///
/// Of a stream longer than 4 MiB only the end is kept, after a line that says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub status: u32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Whether the exit status is 0.
    pub fn success(&self) -> bool {
        self.status == 0
    }
}

/// The end of a stream, which is where a command says why it failed.
#[derive(Default)]
pub(crate) struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
}

impl Tail {
    pub async fn read(mut stream: impl AsyncRead + Unpin) -> io::Result<Self> {
        let mut tail = Self::default();
        let mut chunk = Vec::with_capacity(8 << 10);
        while stream.read_buf(&mut chunk).await? > 0 {
            tail.push(&chunk);
            chunk.clear();
        }
        Ok(tail)
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(chunk);
        let excess = self.bytes.len().saturating_sub(LIMIT);
        self.bytes.drain(..excess);
        self.dropped += excess;
    }

    pub fn into_text(mut self) -> String {
        let text = String::from_utf8_lossy(self.bytes.make_contiguous());
        match self.dropped {
            0 => text.into_owned(),
            dropped => format!("[{dropped} earlier bytes left out]\n{text}"),
        }
    }
}
