//! Archives whose bytes depend on their members alone.
//!
//! Clusters keep the sums of these archives, and the cache may be deleted and filled again.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Crc;
use tar::{Builder, EntryType, Header};

/// What a member of an archive is.
pub(crate) enum Content {
    /// A copy of a file, executable.
    Program(PathBuf),
    /// A copy of a file.
    File(PathBuf),
    Bytes(Vec<u8>),
    /// A symbolic link to this target.
    Link(&'static str),
    /// A folder with this mode.
    Folder(u32),
}

/// A path in an archive, and what is there.
pub(crate) type Member = (String, Content);

pub(crate) fn write_tar(to: &Path, members: &[Member]) -> io::Result<()> {
    append_all(BufWriter::new(File::create(to)?), members)?.flush()
}

pub(crate) fn write_tar_gz(to: &Path, members: &[Member]) -> io::Result<()> {
    append_all(StoredGzip::new(BufWriter::new(File::create(to)?))?, members)?.finish()
}

fn append_all<W: Write>(out: W, members: &[Member]) -> io::Result<W> {
    let mut tar = Builder::new(out);
    for (name, content) in members {
        match content {
            Content::Program(path) | Content::File(path) => {
                let mode = if matches!(content, Content::Program(_)) {
                    0o755
                } else {
                    0o644
                };
                let file = File::open(path)?;
                let size = file.metadata()?.len();
                tar.append(&header(name, EntryType::Regular, mode, size)?, file)?;
            }
            Content::Bytes(bytes) => {
                let header = header(name, EntryType::Regular, 0o644, bytes.len() as u64)?;
                tar.append(&header, bytes.as_slice())?;
            }
            Content::Link(target) => {
                let mut header = header(name, EntryType::Symlink, 0o777, 0)?;
                header.set_link_name(target)?;
                header.set_cksum();
                tar.append(&header, io::empty())?;
            }
            Content::Folder(mode) => {
                tar.append(&header(name, EntryType::Directory, *mode, 0)?, io::empty())?;
            }
        }
    }
    tar.into_inner()
}

fn header(name: &str, kind: EntryType, mode: u32, size: u64) -> io::Result<Header> {
    let mut header = Header::new_ustar();
    // `set_path` would drop the "./" that the official CNI archive has.
    let field = header.as_old_mut().name.get_mut(..name.len());
    field
        .ok_or_else(|| io::Error::other(format!("the name {name} is too long")))?
        .copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    Ok(header)
}

/// gzip without compression, which a local node unpacks as cheaply as any.
///
/// Framed here because a library's output, even at level 0, changes with its version and backend.
struct StoredGzip<W> {
    out: W,
    block: Vec<u8>,
    crc: Crc,
}

impl<W: Write> StoredGzip<W> {
    /// RFC 1952: deflate, no flags, no time, unknown system.
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    const BLOCK_SIZE: usize = u16::MAX as usize;

    fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&Self::HEADER)?;
        Ok(Self {
            out,
            block: Vec::with_capacity(Self::BLOCK_SIZE),
            crc: Crc::new(),
        })
    }

    /// RFC 1951, section 3.2.4.
    fn write_block(&mut self, last: bool) -> io::Result<()> {
        let length = self.block.len() as u16;
        self.out.write_all(&[u8::from(last)])?;
        self.out.write_all(&length.to_le_bytes())?;
        self.out.write_all(&(!length).to_le_bytes())?;
        self.out.write_all(&self.block)?;
        self.crc.update(&self.block);
        self.block.clear();
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.write_block(true)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        self.out.flush()
    }
}

impl<W: Write> Write for StoredGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == Self::BLOCK_SIZE {
            self.write_block(false)?;
        }
        let taken = bytes.len().min(Self::BLOCK_SIZE - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
