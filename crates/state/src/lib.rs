//! The state store: each cluster's manifests and records, its lock, its encryption, and the
//! format's version.
//!
//! Reading needs no lock and no write access. Only the holder of a cluster's lock can write. What
//! the records mean is their owners' matter, and where the bytes live is a [`Backend`]'s; the ones
//! here are a folder, an S3 bucket, a Swift container and Terraform's state. A [`BlobStore`] is one
//! of the first three without the lock, for backups.

mod backend;
mod blob_store;
mod cluster;
mod duplicate;
mod encryption;
mod error;
mod folder;
mod holder;
mod kops;
mod layout;
mod locate;
mod locked;
mod moving;
mod objects;
mod s3;
mod store;
mod swift;
pub mod terraform;
mod variables;

pub use backend::{Backend, Capabilities, Lease, Lost};
pub use blob_store::{BlobStore, Entry, Keystone, Listing, Place};
pub use cluster::ClusterStore;
pub use duplicate::Duplicate;
pub use encryption::{Change, Cipher, Encrypting, Envelope, Protection, Recipient};
pub use error::{Error, Result};
pub use holder::Holder;
pub use kops::KopsCluster;
pub use locked::Locked;
pub use s3::{RequestOptions, checked_endpoint};
pub use store::{Notice, Store};
pub use swift::{SwiftLogin, SwiftSession};
pub use variables::Variables;
