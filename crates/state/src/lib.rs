//! The state store: each cluster's manifests and records, its lock, and the format's version.
//!
//! Anyone may read, with no lock and no write access. Only the holder of a cluster's lock can
//! write. What the records mean is their owners' matter, and where the bytes live is a
//! [`Backend`]'s; the one here is a folder.

mod backend;
mod cluster;
mod error;
mod folder;
mod holder;
mod layout;
mod locate;
mod locked;
mod store;

pub use backend::{Backend, Lease};
pub use cluster::ClusterStore;
pub use error::{Error, Result};
pub use holder::Holder;
pub use locked::Locked;
pub use store::Store;
