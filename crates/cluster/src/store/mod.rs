//! Writing a cluster's state: the lock, the writer, and the checks that the state is the latest.

pub(crate) mod applied;
pub(crate) mod journal;
pub(crate) mod locking;
pub(crate) mod serial;
pub(crate) mod writer;
