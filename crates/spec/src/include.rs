//! The files that `spec.addons` names by a relative path.
//!
//! Their text is copied into the manifest, so that the stored cluster depends on no checkout.

use std::path::{Path, PathBuf};

use crate::check::derived_name;
use crate::{Document, Kind, Place, Problems, Source};

impl Document {
    /// The index and the file of each add-on whose `manifest` is a relative path. It starts from the
    /// folder of the file that the document was read from.
    fn relative_manifests(&self) -> Vec<(usize, PathBuf)> {
        let addons = self.value()["spec"]["addons"].as_array();
        let addons = addons.filter(|_| self.kind() == Kind::Cluster);
        let file = |(index, addon): (usize, &serde_json::Value)| {
            let path = addon["manifest"].as_str()?;
            let is_relative = !path.is_empty() && !path.starts_with('/') && !path.contains("://");
            let Place::Line { file, .. } = self.place(&field(index))? else {
                return None;
            };
            (is_relative && addon["inline"].is_null())
                .then(|| (index, Path::new(&file).with_file_name(path)))
        };
        let addons = addons.into_iter().flatten().enumerate();
        addons.filter_map(file).collect()
    }

    /// The files that [`Document::include_files`] would read.
    pub fn included_files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.relative_manifests().into_iter().map(|(_, file)| file)
    }

    /// Replaces each relative `manifest` by `inline` with the file's text.
    pub fn include_files(
        &mut self,
        read: impl Fn(&Path) -> Result<Source, String>,
    ) -> Result<(), Problems> {
        for (index, file) in self.relative_manifests() {
            let source = read(&file).map_err(|cause| self.problem(&field(index), cause))?;
            let text = source.text()?;
            crate::parse_yaml(&source.name, &text)?;
            let addon = &mut self.spec_mut()["addons"][index];
            let path = addon.as_object_mut().and_then(|it| it.remove("manifest"));
            if addon["name"].is_null() {
                addon["name"] =
                    derived_name(path.unwrap_or_default().as_str().unwrap_or("")).into();
            }
            addon["inline"] = text.into();
        }
        Ok(())
    }
}

fn field(index: usize) -> String {
    format!("spec.addons[{index}].manifest")
}
