//! A snapshot on its way to the store and back: checked, compressed and encrypted as it streams.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context as Task, Poll};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use kedger_engine::Failure;
use kedger_state::{Cipher, Encrypting};
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use tempfile::TempDir;
use tokio::io::AsyncWrite;

use crate::{Result, Snapshot, blocking, no_room, private_folder};

/// Takes a snapshot as etcd gives it. Only its stored form touches this computer's disk.
pub struct Packer {
    output: GzEncoder<Output>,
    seal: Seal,
    folder: TempDir,
    /// Kept for [`Packer::finish`], since the sender would take it for its own failure.
    failure: Option<io::Error>,
}

/// A snapshot that is ready to be stored.
pub struct Packed {
    pub(crate) snapshot: Snapshot,
    folder: TempDir,
}

enum Output {
    Plain(File),
    Encrypted(Encrypting<File>),
}

impl Packer {
    /// A packer that encrypts if there is a cipher.
    pub fn new(cipher: Option<&Cipher>) -> Result<Self> {
        let folder = private_folder()?;
        let file = File::create(packed_in(&folder)).map_err(no_room)?;
        let output = match cipher {
            Some(cipher) => Output::Encrypted(cipher.encrypt(file).map_err(no_room)?),
            None => Output::Plain(file),
        };
        Ok(Self {
            output: GzEncoder::new(output, Compression::fast()),
            seal: Seal::new(),
            folder,
            failure: None,
        })
    }

    /// Fails unless what it was given is a whole snapshot.
    pub async fn finish(self) -> Result<Packed> {
        if let Some(cause) = self.failure {
            return Err(no_room(cause));
        }
        if !self.seal.holds() {
            return Err(Failure::transient(
                "the snapshot does not match the hash that etcd put at its end",
            ));
        }
        let (output, folder) = (self.output, self.folder);
        let packing = blocking(move || {
            if let Output::Encrypted(stream) = output.finish()? {
                stream.finish()?;
            }
            let snapshot = measure(&packed_in(&folder))?;
            Ok(Packed { snapshot, folder })
        });
        packing.await?.map_err(no_room)
    }
}

impl Packed {
    pub(crate) fn path(&self) -> PathBuf {
        packed_in(&self.folder)
    }
}

fn packed_in(folder: &TempDir) -> PathBuf {
    folder.path().join("snapshot")
}

/// Each write is of one small piece to a local file, which is too brief to hand to another thread.
impl AsyncWrite for Packer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Task<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.failure.is_none() {
            self.seal.update(bytes);
            self.failure = self.output.write_all(bytes).err();
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Task<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Task<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.write(bytes),
            Self::Encrypted(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.flush(),
            Self::Encrypted(stream) => stream.flush(),
        }
    }
}

/// etcd ends a snapshot with the SHA-256 sum of all that comes before.
struct Seal {
    body: Context,
    tail: Vec<u8>,
}

impl Seal {
    fn new() -> Self {
        Self {
            body: Context::new(&SHA256),
            tail: Vec::new(),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        let excess = self.tail.len().saturating_sub(SHA256_OUTPUT_LEN);
        self.body.update(&self.tail[..excess]);
        self.tail.drain(..excess);
    }

    fn holds(self) -> bool {
        self.body.finish().as_ref() == self.tail
    }
}

/// Why a stored snapshot could not be unpacked.
pub(crate) enum Unpacking {
    /// What is wrong with it.
    Damaged(String),
    Local(io::Error),
}

/// Checks a stored snapshot against its index, and gives it as etcd did, in a file without a name.
pub(crate) fn unpack(
    stored: &Path,
    expected: &Snapshot,
    cipher: Option<&Cipher>,
) -> Result<File, Unpacking> {
    use Unpacking::{Damaged, Local};
    let found = measure(stored).map_err(Local)?;
    if found.size < expected.size {
        let (has, of) = (found.size, expected.size);
        return Err(Damaged(format!("is cut short: it has {has} of {of} bytes")));
    } else if found != *expected {
        return Err(Damaged("does not match its SHA-256 sum".to_owned()));
    }
    let unreadable = |cause| Damaged(format!("cannot be unpacked: {cause}"));
    let file = BufReader::new(File::open(stored).map_err(Local)?);
    let compressed: Box<dyn Read> = match cipher {
        Some(cipher) => Box::new(cipher.decrypt(file).map_err(unreadable)?),
        None => Box::new(file),
    };
    let (mut target, mut seal) = (tempfile::tempfile().map_err(Local)?, Seal::new());
    each_piece(GzDecoder::new(compressed), unreadable, |piece| {
        seal.update(piece);
        target.write_all(piece).map_err(Local)
    })?;
    match seal.holds() {
        true => Ok(target),
        false => Err(Damaged("does not match etcd's own hash".to_owned())),
    }
}

fn measure(path: &Path) -> io::Result<Snapshot> {
    let (file, mut sum) = (File::open(path)?, Context::new(&SHA256));
    let size = file.metadata()?.len();
    each_piece(file, std::convert::identity, |piece| {
        sum.update(piece);
        Ok(())
    })?;
    Ok(Snapshot {
        size,
        sha256: hex::encode(sum.finish()),
    })
}

fn each_piece<E>(
    mut input: impl Read,
    unreadable: impl Fn(io::Error) -> E,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match input.read(&mut buffer).map_err(&unreadable)? {
            0 => return Ok(()),
            length => take(&buffer[..length])?,
        }
    }
}
