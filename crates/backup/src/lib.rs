//! Backups: their format, the place where they are kept, and the schedule that control planes follow.
//!
//! A cluster's backups are in one flat folder, named by its random ID, in the backup store:
//!
//! | File | Holds |
//! |---|---|
//! | `<backup>.<etcd>.db.gz[.age]` | A snapshot of one etcd cluster |
//! | `<backup>.json` | The index. It is written last, and without it there is no backup. |
//! | `state.json` | A copy of the cluster's state, as the last change left it |
//! | `state.<generation>.json` | The last such copy with the keys of one generation |
//! | `readers.<key>` | Nothing. Its name is the public key that snapshots are to be encrypted to, or `all`. |
//!
//! It knows neither how a snapshot is taken nor how one is restored.

mod archive;
mod credentials;
mod fetch;
mod index;
mod schedule;
mod search;
mod snapshot;
mod state_copy;

use kedger_engine::Failure;

pub use archive::{Archive, Catalogue};
pub use credentials::BackupCredentials;
pub use fetch::Opened;
pub use index::{Backup, Name, Reason, Snapshot};
pub use schedule::{MANAGE_SCRIPT, OWN_SNAPSHOTS, Report, Schedule, Target};
pub use search::search;
pub use snapshot::{Packed, Packer};
pub use state_copy::{StateCopy, generation};

type Result<T, E = Failure> = std::result::Result<T, E>;

/// The version of the format, in every index and every copy of the state.
const FORMAT: u32 = 1;

fn from_state(error: kedger_state::Error) -> Failure {
    Failure::advised(&error, error.help())
}

/// The SHA-256 sum, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// Reads one of the format's JSON files. The reason quotes nothing, since the file may hold keys.
fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let broken = |error: serde_json::Error| match error.is_eof() {
        true => "is cut short".to_owned(),
        false => format!("is damaged at line {}", error.line()),
    };
    match serde_json::from_slice(bytes).map_err(broken)? {
        Versioned { format: FORMAT } => serde_json::from_slice(bytes).map_err(broken),
        Versioned { format } => Err(format!(
            "is in format {format}, and this kedger knows only format {FORMAT}"
        )),
    }
}

fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value).map_err(Failure::permanent)?;
    bytes.push(b'\n');
    Ok(bytes)
}

/// Runs work that reads or writes a whole snapshot.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    (tokio::task::spawn_blocking(work).await).map_err(Failure::permanent)
}

/// A temporary folder that only this user can enter.
pub fn private_folder() -> Result<tempfile::TempDir> {
    use std::os::unix::fs::PermissionsExt;
    let mut builder = tempfile::Builder::new();
    let builder = builder.prefix("kedger-backup-");
    let made = builder
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir();
    made.map_err(no_room)
}

fn no_room(cause: std::io::Error) -> Failure {
    let folder = std::env::temp_dir();
    Failure::permanent(format!("cannot write in {}: {cause}", folder.display()))
        .help("set TMPDIR to a folder with room for etcd's database")
}
