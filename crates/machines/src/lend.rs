//! Letting a machine write to one of the host's folders.

use std::fs;
use std::path::Path;

use crate::error::Context;
use crate::{Result, Site, files, sys};

/// Where a machine finds the folder. `boot.sh` says the same.
pub const LENT: &str = "/mnt/lent";
/// A link to the folder, among the machine's own files and in its runtime folder.
pub(crate) const LINK: &str = "lent";

impl Site {
    /// Makes `folder` the machine's [`LENT`], at once and at each boot. A boot that does not find the
    /// folder does without it.
    pub async fn lend_folder(&self, name: &str, folder: &Path) -> Result<()> {
        let machine = self.machine(name)?;
        let _lock = machine.lock().await?;
        let (folder, link) = (
            fs::canonicalize(folder).context("find", folder)?,
            machine.folder.join(LINK),
        );
        if !fs::read_link(&link).is_ok_and(|target| target == folder) {
            files::remove_file(&link)?;
            files::link(&link, &folder)?;
        }
        let Some(mounts) = machine.hold_mounts() else {
            return Ok(());
        };
        let mount = move |folder: &Path| sys::bind_into(folder, &mounts, Path::new(LENT));
        files::blocking(&folder, "share", mount).await
    }
}
