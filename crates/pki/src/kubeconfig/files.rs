//! Several kubeconfig files, seen as one configuration.

use std::path::{Path, PathBuf};

use super::disk::{self, Lock};
use super::document::{Document, Node, Section};
use crate::{Error, Result};

pub(super) struct File {
    path: PathBuf,
    document: Document,
    changed: bool,
    private: bool,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            document: Document::parse(path, &disk::read(path)?)?,
            changed: false,
            private: false,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Document)) {
        let before = self.document.clone();
        edit(&mut self.document);
        self.changed |= self.document != before;
    }

    /// Marks the file as holding a key of ours.
    pub fn make_private(&mut self) {
        self.private = true;
    }
}

pub(super) struct Files {
    files: Vec<File>,
    default: usize,
}

impl Files {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let default_path = default_of(paths)?;
        let (mut files, mut targets, mut default) = (Vec::new(), Vec::new(), 0);
        for path in paths {
            let target = disk::resolve(path)?;
            // One file under two names must not become two copies that overwrite each other.
            let index = targets
                .iter()
                .position(|seen| *seen == target)
                .unwrap_or(files.len());
            if index == files.len() {
                files.push(File::read(path)?);
                targets.push(target);
            }
            if path == default_path {
                default = index;
            }
        }
        Ok(Self { files, default })
    }

    /// Applies `edit` and saves the files that it changes.
    ///
    /// Only those files are locked, since others may be read-only. Which they are is known only
    /// after editing, so the edit is repeated on a fresh read once the locks are held.
    pub fn edit<T>(paths: &[PathBuf], edit: impl Fn(&mut Self) -> T) -> Result<T> {
        let mut locked: Vec<PathBuf> = Vec::new();
        let mut locks = Vec::new();
        loop {
            let mut files = Self::read(paths)?;
            let outcome = edit(&mut files);
            let changed: Vec<_> = files.files.iter().filter(|file| file.changed).collect();
            if changed.iter().all(|file| locked.contains(&file.path)) {
                for file in changed {
                    disk::write(&file.path, file.document.to_yaml().expose(), file.private)?;
                }
                return Ok(outcome);
            }
            // Always taken in sorted order, as kubectl does, so that two processes cannot deadlock.
            locks.clear();
            locked.extend(changed.iter().map(|file| file.path.clone()));
            locked.sort();
            locked.dedup();
            for path in &locked {
                locks.push(Lock::take(path)?);
            }
        }
    }

    pub fn is_changed(&self) -> bool {
        self.files.iter().any(|file| file.changed)
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.files.iter().map(|file| &file.document)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut File> {
        self.files.iter_mut()
    }

    /// The settings that kubectl would use for `name`.
    pub fn find(&self, section: Section, name: &str) -> Option<&Node> {
        self.documents()
            .find_map(|document| document.get(section, name))
    }

    /// The file that holds an entry, or that would get it.
    pub fn home_of(&mut self, section: Section, name: &str) -> &mut File {
        let holder = self
            .documents()
            .position(|document| document.get(section, name).is_some());
        &mut self.files[holder.unwrap_or(self.default)]
    }

    /// No existing file comes before this one, so its current context wins.
    pub fn home_of_current_context(&mut self) -> &mut File {
        &mut self.files[self.default]
    }
}

/// kubectl's choice for new entries: the first file that exists, or else the last one named.
pub(super) fn default_of(paths: &[PathBuf]) -> Result<&PathBuf> {
    paths
        .iter()
        .find(|path| path.exists())
        .or(paths.last())
        .ok_or(Error::NoKubeconfig)
}
