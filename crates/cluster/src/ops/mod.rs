//! The operations. Each is a method of [`crate::Kedger`], in a module of its name.

pub(crate) mod restore;
pub(crate) mod rolling_update;
mod scope;
pub(crate) mod update;
pub(crate) mod upgrade;
