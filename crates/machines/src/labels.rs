//! A site's labels, with which its owner can find it without its ID.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Error, Host, Result, Site, files, names};

/// Text by key. It means nothing to this crate.
pub type Labels = BTreeMap<String, String>;

impl Host {
    /// The IDs of the sites in this host's data folder.
    pub fn site_ids(&self) -> Result<Vec<String>> {
        let mut ids = files::folder_names(&self.sites_dir())?;
        ids.retain(|id| names::check_site(id).is_ok());
        Ok(ids)
    }
}

impl Site {
    /// The site's labels, which last as long as its network.
    pub fn labels(&self) -> Result<Labels> {
        Ok(files::read_json(&self.labels_file()?)?.unwrap_or_default())
    }

    pub async fn set_labels(&self, labels: &Labels) -> Result<()> {
        let what = "network".into();
        let lock = self.network_folder()?.lock().await?;
        let _lock = lock.ok_or(Error::NotFound { what })?;
        files::write_json(&self.labels_file()?, labels).await
    }

    /// The JSON file that holds the labels.
    pub fn labels_file(&self) -> Result<PathBuf> {
        Ok(self.network_folder()?.join("labels.json"))
    }
}
