//! This host, and where it keeps things.

use std::path::{Path, PathBuf};

use crate::Site;

/// The computer that machines run on.
#[derive(Clone, Debug)]
pub struct Host {
    data_dir: PathBuf,
}

impl Host {
    /// A host that keeps images and disks in `data_dir`. Makes nothing yet.
    pub fn new(data_dir: PathBuf) -> Self {
        // Daemons run from other folders.
        Self {
            data_dir: std::path::absolute(&data_dir).unwrap_or(data_dir),
        }
    }

    /// Where images and disks are kept.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// One owner's resources. `id` is 1 to 32 of `a-z0-9`, or else every operation fails. It must be
    /// unique on the host, even across data folders, as runtime files and cgroups are named by it.
    pub fn site(&self, id: &str) -> Site {
        Site::new(self.clone(), id)
    }

    pub(crate) fn sites_dir(&self) -> PathBuf {
        self.data_dir.join("sites")
    }
}
