//! Copying files to and from a machine, as tar archives over SSH.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use kedger_engine::Failure;
use kedger_remote::ssh::Streams;
use tokio::io::{AsyncRead, AsyncWrite, duplex, empty, sink};
use tokio::task::spawn_blocking;
use tokio_util::io::SyncIoBridge;

use crate::SshSession;

const BUFFER: usize = 256 << 10;
/// Prints `name` in the folder as an archive. Links are followed, as scp follows them.
const PACK: &str =
    r#"cd -- "$(dirname -- "$0")" && exec tar -chf - --hard-dereference "./$(basename -- "$0")""#;
/// Unpacks an archive that holds `$1` into the folder `$0`, or else under the name `$0`. Nothing is
/// replaced until all of it has arrived.
const UNPACK: &str = r#"
    if [ -d "$0" ]; then set -- "$0/$1" "$1"; else set -- "$0" "$1"; fi
    work=$(mktemp -d -- "$(dirname -- "$1")/.kedger-XXXXXX") || exit
    trap 'rm -rf -- "$work"' EXIT
    tar -xf - --no-same-owner -C "$work" && [ -e "$work/complete" ] || exit
    if [ -d "$1" ]; then cp -RfT -- "$work/item" "$1"; else mv -fT -- "$work/item" "$1"; fi"#;

impl SshSession {
    /// Copies a file or a folder to `target` on the machine, or into it if it is a folder.
    pub async fn upload(&self, source: &Path, target: &str, as_root: bool) -> Result<(), Failure> {
        let unreadable =
            |error| Failure::permanent(format!("cannot read {}: {error}", source.display()));
        let whole = fs::canonicalize(source).map_err(unreadable)?;
        let name = source
            .file_name()
            .or(whole.file_name())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let (writer, mut reader) = duplex(BUFFER);
        let packing = spawn_blocking(move || {
            let mut archive = tar::Builder::new(SyncIoBridge::new(writer));
            match whole.is_dir() {
                true => archive.append_dir_all("item", &whole)?,
                false => archive.append_path_with_name(&whole, "item")?,
            }
            // tar also succeeds if its input ends between two files.
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            archive.append_data(&mut header, "complete", io::empty())?;
            archive.finish()
        });
        let command = ["sh", "-c", UNPACK, target, &name];
        let outcome = self.pipe(&command, as_root, &mut reader, &mut sink()).await;
        drop(reader);
        match packing.await.map_err(Failure::permanent)? {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(unreadable(error)),
            _ => outcome,
        }
    }

    /// Copies a file or a folder from the machine to `target`, or into it if it is a folder.
    pub async fn download(
        &self,
        source: &str,
        target: &Path,
        as_root: bool,
    ) -> Result<(), Failure> {
        let name = Path::new(source).file_name().unwrap_or(OsStr::new("."));
        let target = if target.is_dir() {
            target.join(name)
        } else {
            target.to_owned()
        };
        let unwritable =
            |error| Failure::permanent(format!("cannot write {}: {error}", target.display()));
        let (mut writer, reader) = duplex(BUFFER);
        let (top, name) = (target.clone(), name.to_owned());
        let unpacking = spawn_blocking(move || unpack(SyncIoBridge::new(reader), &name, &top));
        let outcome = self
            .pipe(
                &["sh", "-c", PACK, source],
                as_root,
                &mut empty(),
                &mut writer,
            )
            .await;
        drop(writer);
        let unpacked = unpacking.await.map_err(Failure::permanent)?;
        outcome.and(unpacked.map_err(unwritable))
    }

    /// Whether the path on the machine is a folder.
    pub async fn has_folder(&self, path: &str, as_root: bool) -> bool {
        self.pipe(&["test", "-d", path], as_root, &mut empty(), &mut sink())
            .await
            .is_ok()
    }

    async fn pipe(
        &self,
        command: &[&str],
        as_root: bool,
        stdin: &mut (dyn AsyncRead + Unpin + Send),
        stdout: &mut (dyn AsyncWrite + Unpin + Send),
    ) -> Result<(), Failure> {
        let mut errors = Vec::new();
        let streams = Streams {
            stdin,
            stdout,
            stderr: &mut errors,
            terminal: None,
        };
        let status = match as_root {
            true => self.shell.attach_as_root(command, streams).await?,
            false => self.shell.attach(command, streams).await?,
        };
        if status == 0 {
            return Ok(());
        }
        let failure = Failure::permanent(format!("the copy failed on {}", self.shell.machine()));
        let failure = failure.with("evidence", String::from_utf8_lossy(&errors));
        Err(failure.help(if as_root {
            ""
        } else {
            "--sudo reads and writes as root"
        }))
    }
}

/// Takes only plain files and folders below `name`, so that a machine cannot write anywhere else.
fn unpack(stream: impl Read, name: &OsStr, target: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let below = path.strip_prefix(Path::new(".").join(name)).ok();
        let below = below.filter(|it| {
            it.components()
                .all(|part| matches!(part, Component::Normal(_)))
        });
        let below = below.ok_or_else(|| io::Error::other(format!("the machine sent {path:?}")))?;
        let path: std::path::PathBuf = target.components().chain(below.components()).collect();
        let kind = entry.header().entry_type();
        if kind.is_dir() {
            fs::create_dir_all(&path)?;
        } else if kind.is_file() {
            let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
            if io::copy(&mut entry, &mut file)? != entry.size() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            fs::set_permissions(
                &file,
                fs::Permissions::from_mode(entry.header().mode()? & 0o755),
            )?;
            file.persist(&path)?;
        }
    }
    // The padding must be read too, or the machine's tar would be cut off.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_cannot_write_beside_what_was_asked_for() {
        for (path, is_taken) in [
            ("./logs/a", true),
            ("./other", false),
            ("./logs/../b", false),
        ] {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(0);
            header.set_mode(0o644);
            header.set_cksum();
            let mut archive = tar::Builder::new(Vec::new());
            archive.append(&header, io::empty()).unwrap();
            let (bytes, folder) = (archive.into_inner().unwrap(), tempfile::tempdir().unwrap());
            let outcome = unpack(bytes.as_slice(), "logs".as_ref(), folder.path());
            let written = folder.path().read_dir().unwrap().count();
            assert_eq!(
                (outcome.is_ok(), written),
                (is_taken, is_taken.into()),
                "{path}"
            );
        }
    }
}
