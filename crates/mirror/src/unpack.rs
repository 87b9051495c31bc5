//! Turning a mirror's downloads into programs that can be run where they are.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kedger_release::Download;

use crate::checksum::{self, base_name};
use crate::folder::blocking;
use crate::{Error, Result};

/// Makes `programs/<its sum>` hold a download of `mirror`: the program itself, or an archive's
/// members under their base names. Such a folder is checked and whole, or it does not exist.
pub async fn unpack(mirror: &Path, download: &Download, programs: &Path) -> Result<()> {
    let (source, target) = (mirror.join(&download.path), programs.join(&download.sha256));
    if target.is_dir() {
        return Ok(());
    }
    let file = source.clone();
    let actual = blocking(move || checksum::of_file(&file))
        .await
        .map_err(Error::io("read", &source))?;
    if actual != download.sha256 {
        let (address, expected) = (source.display().to_string(), download.sha256.clone());
        return Err(Error::Corrupt {
            address,
            expected,
            actual,
        });
    }
    let (file, members, programs) = (
        source.clone(),
        download.members.clone(),
        programs.to_owned(),
    );
    let placing = blocking(move || {
        fs::create_dir_all(&programs)?;
        fs::set_permissions(&programs, Permissions::from_mode(0o755))?;
        let scratch = tempfile::Builder::new()
            .prefix(".unpacking")
            .tempdir_in(programs)?;
        fs::set_permissions(&scratch, Permissions::from_mode(0o755))?;
        extract(&file, &members, scratch.path())?;
        // Another run may have been quicker, with the same files.
        fs::rename(&scratch, &target)
            .or_else(|error| if target.is_dir() { Ok(()) } else { Err(error) })
    });
    placing.await.map_err(Error::io("unpack", &source))
}

fn extract(source: &Path, members: &[String], folder: &Path) -> io::Result<()> {
    let name = source.to_string_lossy();
    let mut file = File::open(source)?;
    if members.is_empty() {
        return write_program(&mut file, &folder.join(base_name(&name)));
    }
    let plain: Box<dyn io::Read> = if name.ends_with("gz") {
        Box::new(flate2::read::GzDecoder::new(file))
    } else {
        Box::new(file)
    };
    for entry in tar::Archive::new(plain).entries()? {
        let mut entry = entry?;
        if let Some(member) = members
            .iter()
            .find(|member| member.as_bytes() == &*entry.path_bytes())
        {
            write_program(&mut entry, &folder.join(base_name(member)))?;
        }
    }
    match members
        .iter()
        .find(|member| !folder.join(base_name(member)).exists())
    {
        Some(missing) => Err(io::Error::other(format!("it has no {missing}"))),
        None => Ok(()),
    }
}

fn write_program(content: &mut impl io::Read, path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    io::copy(content, &mut file)?;
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use kedger_release::Origin;

    use super::*;

    /// A folder with `a.tgz`, and the download that wants one of its two members.
    fn mirror() -> (tempfile::TempDir, Download) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("wanted"), "program").unwrap();
        fs::write(folder.path().join("other"), "").unwrap();
        let tar = Command::new("tar")
            .args(["-czf", "a.tgz", "./wanted", "./other"])
            .current_dir(&folder)
            .status();
        assert!(tar.unwrap().success());
        let download = Download {
            version: "1".to_owned(),
            path: "a.tgz".to_owned(),
            official_url: None,
            sha256: checksum::of_file(&folder.path().join("a.tgz")).unwrap(),
            origin: Origin::Official,
            members: vec!["./wanted".to_owned()],
        };
        (folder, download)
    }

    #[tokio::test]
    async fn only_the_wanted_members_become_programs() {
        let (folder, download) = mirror();
        let programs = folder.path().join("programs");
        unpack(folder.path(), &download, &programs).await.unwrap();
        let unpacked = programs.join(&download.sha256);
        assert_eq!(fs::read_dir(&unpacked).unwrap().count(), 1);
        assert_eq!(
            fs::read_to_string(unpacked.join("wanted")).unwrap(),
            "program"
        );
        assert_eq!(
            unpacked
                .join("wanted")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o755
        );
    }

    #[tokio::test]
    async fn a_corrupt_file_is_named_and_leaves_nothing() {
        let (folder, download) = mirror();
        fs::write(folder.path().join("a.tgz"), "something else").unwrap();
        let programs = folder.path().join("programs");
        let error = unpack(folder.path(), &download, &programs)
            .await
            .unwrap_err();
        assert!(matches!(&error, Error::Corrupt { address, .. } if address.ends_with("a.tgz")));
        assert!(!programs.exists());
    }
}
