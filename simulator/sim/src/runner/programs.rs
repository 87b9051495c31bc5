//! Finding other programs.

use std::path::PathBuf;

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(name));
    candidates.find(|candidate| candidate.is_file())
}

/// Looks in `tools/bin` of the Cargo target folder that this program was built in.
pub(super) fn among_tools(name: &str) -> Option<PathBuf> {
    let this = std::env::current_exe().ok()?;
    let candidate = this.parent()?.parent()?.join("tools/bin").join(name);
    candidate.is_file().then_some(candidate)
}
