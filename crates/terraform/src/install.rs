//! Putting this program in a filesystem mirror.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use kedger_state::terraform::PROVIDER_SOURCE;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Terraform and OpenTofu both look here, unless their configuration says where else to.
const USUAL_MIRROR: &str = ".terraform.d/plugins";

/// Returns the path of the installed copy.
pub fn install(mirror: Option<PathBuf>) -> io::Result<PathBuf> {
    let usual = || Some(std::env::home_dir()?.join(USUAL_MIRROR));
    let mirror = (mirror.or_else(usual))
        .ok_or_else(|| io::Error::other("there is no home folder; name a mirror with --dir"))?;
    let folder = mirror.join(PROVIDER_SOURCE).join(VERSION).join(platform());
    let path = folder.join(format!("{NAME}_v{VERSION}"));
    copy_self(&folder, &path).map_err(|cause| {
        io::Error::new(
            cause.kind(),
            format!("cannot write {}: {cause}", path.display()),
        )
    })?;
    Ok(path)
}

/// A copy that is running cannot be written to, but it can be replaced.
fn copy_self(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let new = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(std::env::current_exe()?, &new)?;
    new.persist(path)?;
    Ok(())
}

/// As Go names it.
fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{os}_{arch}")
}
