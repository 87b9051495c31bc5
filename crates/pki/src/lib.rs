//! A cluster's CAs, certificates, keys and kubeconfigs.
//!
//! This crate makes and reads them. It does not store them, does not decide which component gets
//! which certificate, and never reads the date: time is passed in. Only [`kubeconfig`] touches
//! files.

mod ca;
mod cipher;
mod csr;
mod delegate;
mod error;
mod groups;
mod keys;
mod keyset;
pub mod kubeconfig;
mod random;
mod secret;
mod seed;
mod signing;
mod ssh;
mod stored;

pub use ca::{CertificateAuthority, Keypair, Request, Usage, expiry, expiry_of_der};
pub use cipher::SecretsKey;
pub use csr::CertificateRequest;
pub use delegate::Delegation;
pub use error::{Error, Result};
pub use keys::{InUse, Keys, KeysInUse, Purpose};
pub use keyset::{Entry, KeyStatus, Rotating};
pub use kubeconfig::Access;
pub use random::random_id;
pub use secret::Secret;
pub use seed::Seed;
pub use signing::SigningKey;
pub use ssh::{SshKey, SshKeys};
pub use stored::StoredSecret;
