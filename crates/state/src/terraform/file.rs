//! Terraform's state file. Everything except kedger's own attribute and the serial number is preserved
//! byte for byte, since other providers' numbers may be more precise than a JSON parser's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;

use super::{CHECKPOINT, CLUSTER, CREDENTIALS, IDENTITY, InMemoryCluster, PackedState, STATE};
use crate::{Error, Result};

/// The name under which Terraform itself reads the file.
const USUAL_NAME: &str = "terraform.tfstate";
const SERIAL: &str = "serial";

/// Whether a store's address names a Terraform state file rather than a folder.
pub fn is_state_file(path: &Path) -> bool {
    let is_named_so = path.extension().is_some_and(|end| end == "tfstate");
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => false,
        Ok(found) if found.file_type().is_fifo() => true,
        _ if is_named_so => true,
        Ok(found) if found.is_file() => {
            let mut start = String::new();
            let read = File::open(path).and_then(|file| file.take(256).read_to_string(&mut start));
            read.is_ok() && start.contains("\"terraform_version\"")
        }
        _ => false,
    }
}

pub struct StateFile {
    path: PathBuf,
    text: String,
    /// Each cluster's attribute as it is in `text`. A cluster with only an identity resource has none.
    words: BTreeMap<String, String>,
    /// The file while it is locked, as Terraform locks it.
    held: Option<File>,
}

impl StateFile {
    pub(super) fn read(path: &Path) -> Result<(Self, BTreeMap<String, InMemoryCluster>)> {
        let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
        let state = parse(path, &text)?;
        let (mut clusters, mut words) = (BTreeMap::new(), BTreeMap::new());
        for kind in [IDENTITY, CHECKPOINT, CLUSTER] {
            let mut names = Vec::new();
            for attributes in instances(&state, kind) {
                let word = attributes[STATE].as_str().unwrap_or_default();
                let PackedState { name, files } = PackedState::unpack(word)
                    .ok_or_else(|| damaged(path, &format!("a {kind} in it cannot be read")))?;
                if names.contains(&name) {
                    return Err(Error::refused(
                        format!("{} has two clusters named {name}", path.display()),
                        "name a copy from which `terraform state rm -state=COPY` has taken the other",
                    ));
                }
                let given = attributes[CREDENTIALS].as_object().into_iter().flatten();
                let credentials = given
                    .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
                    .collect();
                words.extend((kind == CLUSTER).then(|| (name.clone(), word.to_owned())));
                clusters.insert(name.clone(), InMemoryCluster { files, credentials });
                names.push(name);
            }
        }
        let file = Self {
            path: path.to_owned(),
            text,
            words,
            held: None,
        };
        Ok((file, clusters))
    }

    /// Takes Terraform's own lock, provided that the file is still as it was read.
    pub fn lock(&mut self, cluster: &str) -> Result<()> {
        let (path, address) = (&self.path, self.path.display());
        if !path.is_file() {
            return Err(Error::refused(
                format!("{address} is no file, so changes could not be stored in it"),
                "write the state to a file, name that, and then run `terraform state push FILE`",
            ));
        }
        let locked = || Error::Locked {
            name: cluster.to_owned(),
            holder: None,
            lease: None,
        };
        // Closing a second descriptor of the file would end the lock.
        if self.held.is_some() {
            return Err(locked());
        }
        let opened = File::options().read(true).write(true).open(path);
        let file = opened.map_err(|cause| Error::io("write", path, cause))?;
        try_lock(&file).map_err(|_| locked())?;
        let now = io::read_to_string(&file).map_err(|cause| Error::io("read", path, cause))?;
        if now != self.text {
            return Err(Error::refused(
                format!("{address} has changed since it was read"),
                "run the command again",
            ));
        }
        self.held = Some(file);
        Ok(())
    }

    pub fn unlock(&mut self) {
        self.held = None;
    }

    pub fn caveat(&self) -> Option<String> {
        let path = self.path.display();
        (!self.path.ends_with(USUAL_NAME)).then(|| {
            format!("if {path} is a copy, let nobody run Terraform until `terraform state push {path}` has taken the changes back")
        })
    }

    /// Stores a cluster's files, if its resource is there to hold them.
    pub fn save(&mut self, packed_state: &PackedState) -> Result<()> {
        let Some(old) = self.words.get(&packed_state.name) else {
            return Ok(());
        };
        let word = packed_state.pack();
        let text = with_next_serial(&self.text.replace(old, &word))
            .ok_or_else(|| damaged(&self.path, "it has no serial number"))?;
        let file = replace(&self.path, &text);
        self.held = Some(file.map_err(|cause| Error::io("write", &self.path, cause))?);
        self.text = text;
        self.words.insert(packed_state.name.clone(), word);
        Ok(())
    }
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    let state: Value = serde_json::from_str(text).unwrap_or_default();
    if state.get("encrypted_data").is_some() {
        return Err(Error::refused(
            format!("OpenTofu has encrypted {}", path.display()),
            "name what `tofu state pull` prints instead",
        ));
    }
    match state["version"] == 4 {
        true => Ok(state),
        false => Err(damaged(path, "it is not a state of Terraform's format 4")),
    }
}

/// The attributes of each current instance of a kind of resource.
fn instances<'a>(state: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let items = |list: &'a Value| list.as_array().into_iter().flatten();
    items(&state["resources"])
        .filter(move |resource| resource["type"] == kind)
        .flat_map(move |resource| items(&resource["instances"]))
        .filter(|instance| instance.get("deposed").is_none())
        .map(|instance| &instance["attributes"])
}

/// Terraform accepts a pushed state only if its serial is higher than the current one.
fn with_next_serial(text: &str) -> Option<String> {
    let serial = |text: &str| serde_json::from_str::<Value>(text).ok()?[SERIAL].as_u64();
    let now = serial(text)?;
    let (old, next) = (now.to_string(), now.checked_add(1)?);
    // Resources may have attributes of the same name.
    let places = text.match_indices("\"serial\"");
    let mut attempts = places.map(|(at, _)| {
        let (before, rest) = text.split_at(at);
        before.to_owned() + &rest.replacen(&old, &next.to_string(), 1)
    });
    attempts.find(|attempt| serial(attempt) == Some(next))
}

/// The new file is complete and locked before it replaces the old one.
fn replace(path: &Path, text: &str) -> io::Result<File> {
    let path = fs::canonicalize(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    try_lock(new.as_file())?;
    new.write_all(text.as_bytes())?;
    (new.as_file()).set_permissions(fs::metadata(&path)?.permissions())?;
    crate::folder::give_to_folder_owner(new.path())?;
    new.as_file().sync_all()?;
    let file = new.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

fn try_lock(file: &File) -> io::Result<()> {
    Ok(fcntl_lock(file, FlockOperation::NonBlockingLockExclusive)?)
}

fn damaged(path: &Path, reason: &str) -> Error {
    Error::Damaged {
        address: path.display().to_string(),
        reason: reason.to_owned(),
    }
}
