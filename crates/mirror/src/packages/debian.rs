//! Packages from Debian 13, through mmdebstrap, whose apt checks the archive's signatures.

use std::path::Path;

use kedger_release::Origin;

use super::tool::Tool;
use super::{Package, file_names};
use crate::Result;
use crate::fill::Filling;

const SUITE: &str = "trixie";

const MMDEBSTRAP: Tool = Tool {
    program: "mmdebstrap",
    if_missing: "run `apt-get install mmdebstrap debian-archive-keyring`, or set KEDGER_MIRROR to a mirror filled on another machine",
    if_failing: "check that apt can reach Debian's archive, and that debian-archive-keyring is recent enough for Debian 13",
};

pub(super) async fn unpack(filling: &Filling<'_>, names: &[&'static str]) -> Result<Vec<Package>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    filling.announce(format!("{} from Debian 13", names.join(", ")));
    let root = filling.folder.scratch_path();
    let mut command = MMDEBSTRAP.command(filling)?;
    command
        // This mode needs no root and mounts nothing, so it can be killed at any moment. Its check
        // guards against package scripts, which extraction never runs.
        .args([
            "--variant=extract",
            "--mode=chrootless",
            "--skip=check/chrootless",
        ])
        // The names of the downloaded files are the only record of their versions.
        .args([
            "--skip=cleanup/apt",
            "--format=directory",
            "--aptopt=Acquire::Retries \"2\"",
        ])
        .arg(format!("--architectures={}", filling.order.arch))
        .arg(format!("--include={}", names.join(",")))
        .arg(SUITE)
        .arg(&root);
    MMDEBSTRAP.run(command).await?;
    let files = file_names(&root.join("var/cache/apt/archives"))?;
    Ok(files
        .iter()
        .filter_map(|file| package(file, names, &root))
        .collect())
}

/// Reads apt's name for a download: `NAME_VERSION_ARCH.deb`, with `%3a` after an epoch.
fn package(file: &str, names: &[&'static str], root: &Path) -> Option<Package> {
    let (name, rest) = file.strip_suffix(".deb")?.split_once('_')?;
    let (build, _arch) = rest.split_once('_')?;
    let build = build
        .split_once("%3a")
        .map_or(build, |(_epoch, build)| build);
    Some(Package {
        name: (
            Origin::Debian,
            names.iter().find(|wanted| **wanted == name)?,
        ),
        version: build.split(['~', '+', '-']).next()?.to_owned(),
        build: build.to_owned(),
        root: root.to_owned(),
    })
}
