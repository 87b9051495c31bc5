//! Decisions about etcd: its members, and the space in its databases.

pub mod membership;

use kedger_distro::etcd::Database;

const MIB: u64 = 1 << 20;
/// Below this, free pages are not worth pausing a member for.
const WORTH_DEFRAGMENTING: u64 = 256 * MIB;

/// Whether an update compacts and defragments its cluster.
pub fn needs_defragmenting(database: &Database) -> bool {
    let is_sparse = database.size > WORTH_DEFRAGMENTING && database.size_in_use < database.size / 2;
    // Clearing the alarm for space would clear that for corruption too.
    !database.is_corrupt && (database.is_full || is_sparse)
}

pub fn describe(database: &Database) -> String {
    let [size, in_use] = [database.size, database.size_in_use].map(|bytes| bytes.div_ceil(MIB));
    format!("its database has {size} MiB, of which {in_use} MiB are in use")
}
