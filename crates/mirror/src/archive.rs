//! Archives whose bytes depend on their members alone.
//!
//! Clusters keep the sums of these archives, and the cache may be deleted and filled again.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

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
