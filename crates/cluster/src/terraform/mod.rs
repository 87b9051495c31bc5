//! The operations that only Terraform's provider calls.
//!
//! All else that its state needs follows from [`kedger_state::Capabilities`], and is done by
//! [`crate::store::journal`].

pub(crate) mod declare;
pub(crate) mod identity;
