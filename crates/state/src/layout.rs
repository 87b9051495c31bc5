//! The files in a cluster's folder. None is named `config`, or kOps would treat the folder as its own.

use crate::{Error, Result};

pub const VERSION: u64 = 1;

/// Holds the format's version, and marks the folder as ours. Written first, deleted last.
pub const FORMAT: &str = "format";
/// Every manifest, in one file so that a change to several is atomic.
pub const MANIFESTS: &str = "manifests.yaml";
/// Present while a cluster is being removed.
pub const REMOVING: &str = "removing";
/// Present while a cluster is being copied in from another store.
pub const ARRIVING: &str = "arriving";
/// While one of these markers exists, records without manifests are leftovers.
pub const MARKS: [&str; 2] = [REMOVING, ARRIVING];
/// The keys that an encrypted cluster's files are encrypted with, themselves encrypted.
pub const KEYRING: &str = "keyring.age";
/// The folder of backups. It is not part of the state, and stays when the state is removed.
pub const BACKUPS: &str = "backups";
/// Marks the folder as kOps'.
pub const KOPS_CONFIG: &str = "config";

/// Distinguishes records from other JSON files in the folder.
const RECORD_SUFFIX: &str = ".record.json";
/// The records that clusters have. One that is missing here is found only once a listing shows it.
const RECORDS: [&str; 3] = ["cluster", "keys", "applied"];

/// The files to ask for by name where listings lag.
pub fn known_files() -> impl Iterator<Item = String> {
    let fixed = [FORMAT, MANIFESTS, KEYRING, KOPS_CONFIG]
        .into_iter()
        .chain(MARKS);
    let records = RECORDS.map(|record| format!("{record}{RECORD_SUFFIX}"));
    fixed.map(str::to_owned).chain(records)
}

pub fn record_file(record: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if record.is_empty() || record.starts_with('.') || !record.chars().all(is_allowed) {
        return Err(Error::BadName {
            of: "record",
            name: record.to_owned(),
            reason: "it must be a plain file name".to_owned(),
        });
    }
    Ok(format!("{record}{RECORD_SUFFIX}"))
}

pub fn is_record(file: &str) -> bool {
    file.ends_with(RECORD_SUFFIX)
}

/// Whether the file is one of those that encryption covers.
pub fn is_content(file: &str) -> bool {
    is_record(file) || file == MANIFESTS
}

pub fn is_ours(file: &str) -> bool {
    is_content(file) || MARKS.contains(&file) || [FORMAT, KEYRING].contains(&file)
}
