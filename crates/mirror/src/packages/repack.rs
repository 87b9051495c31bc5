//! Giving unpacked packages the shapes of the official downloads.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kedger_release::{Component, Download, Image, ImageRole, Origin};

use super::{Package, images};
use crate::archive::{self, Content};
use crate::checksum::{self, base_name};
use crate::fill::Filling;
use crate::folder::blocking;
use crate::oci::Parts;
use crate::{Error, Result};

/// `.invalid` never resolves, so a node that has lost an image cannot pull someone else's.
const REGISTRY: &str = "kedger.invalid";

/// Where packages put programs. Debian's `usr/bin/runc` is a link, so `usr/sbin` comes first.
const PROGRAM_FOLDERS: [&str; 4] = ["usr/sbin", "usr/bin", "bin", "lib/cni"];

pub(super) async fn file(
    filling: &Filling<'_>,
    component: Component,
    package: &Package,
) -> Result<Download> {
    let arch = filling.order.arch;
    let official = component.official_path(&package.version, arch);
    let name = base_name(&official);
    let members = component.members(&package.version, arch);
    if members.is_empty() {
        return program(filling, package, component.name(), name).await;
    }
    let mut content = Vec::new();
    for member in &members {
        content.push((
            member.clone(),
            Content::Program(package.program(base_name(member))?),
        ));
    }
    // Uncompressed, because local machines unpack these all at once on one computer.
    let name = format!(
        "{}.tar",
        name.trim_end_matches(".tar.gz").trim_end_matches(".tgz")
    );
    let file = publish(filling, package, &name, move |to| {
        archive::write_tar(to, &content)
    })
    .await?;
    Ok(Download { members, ..file })
}

/// One of a package's programs, as it is.
pub(super) async fn program(
    filling: &Filling<'_>,
    package: &Package,
    name: &str,
    file_name: &str,
) -> Result<Download> {
    let program = package.program(name)?;
    let copy =
        move |to: &Path| io::copy(&mut File::open(program)?, &mut File::create(to)?).map(drop);
    publish(filling, package, file_name, copy).await
}

pub(super) async fn image(
    filling: &Filling<'_>,
    role: ImageRole,
    package: &Package,
) -> Result<Image> {
    let arch = filling.order.arch;
    let reference = format!("{REGISTRY}/{role}:{}", plain(&package.build));
    let (files, config) = images::recipe(role, package)?;
    let (layer, name) = (filling.folder.scratch_path(), reference.clone());
    let write = move |to: &Path| Parts::build(&files, config, arch, &layer)?.write(&name, arch, to);
    let archive = publish(filling, package, &format!("{role}-image.tar"), write).await?;
    Ok(Image {
        reference,
        archive: Some(archive),
    })
}

/// Has `write` make a file, and puts it under a path that names the very package it is from.
async fn publish(
    filling: &Filling<'_>,
    package: &Package,
    file_name: &str,
    write: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
) -> Result<Download> {
    let (origin, name) = package.name;
    let prefix = if origin == Origin::Debian {
        "debian"
    } else {
        "conda-forge"
    };
    let path = format!(
        "{prefix}/{name}/{}/{}/{file_name}",
        plain(&package.build),
        filling.order.arch
    );
    let scratch = filling.folder.scratch_path();
    let to = scratch.clone();
    let sha256 = blocking(move || write(&to).and_then(|()| checksum::of_file(&to)))
        .await
        .map_err(Error::io("write", &filling.folder.root().join(&path)))?;
    filling.folder.publish(&scratch, &path, &sha256).await?;
    let version = package.version.clone();
    Ok(Download {
        version,
        path,
        official_url: None,
        sha256,
        origin,
        members: Vec::new(),
    })
}

/// A version without `~` and `+`, which image tags forbid and some web servers misread.
fn plain(build: &str) -> String {
    build.replace(['~', '+'], "_")
}

impl Package {
    /// A link is never followed: an absolute one would lead to this host's own program.
    pub(super) fn program(&self, name: &str) -> Result<PathBuf> {
        let (origin, package) = self.name;
        PROGRAM_FOLDERS
            .iter()
            .map(|folder| self.root.join(folder).join(name))
            .find(|path| {
                path.symlink_metadata()
                    .is_ok_and(|metadata| metadata.is_file())
            })
            .ok_or_else(|| {
                Error::unusable(format!("{origin}'s {package}"), format!("it has no {name}"))
            })
    }
}
