//! The operations. Each is a method of [`crate::Kedger`], in a module of its name.

pub(crate) mod assets;
pub(crate) mod check_addons;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod dump;
pub(crate) mod edit;
pub(crate) mod export;
pub(crate) mod installed_addons;
pub(crate) mod instances;
pub(crate) mod keypairs;
pub(crate) mod load;
pub(crate) mod render;
pub(crate) mod restore;
pub(crate) mod rolling_update;
mod scope;
pub(crate) mod secrets;
pub(crate) mod ssh;
pub(crate) mod token;
pub(crate) mod update;
pub(crate) mod upgrade;
pub(crate) mod validate;
