//! The operations. Each is a method of [`crate::Kedger`], in a module of its name.

pub(crate) mod apply;
pub(crate) mod assets;
mod catalogue;
pub(crate) mod check_addons;
mod copy;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod dump;
pub(crate) mod edit;
pub(crate) mod export;
pub(crate) mod installed_addons;
pub(crate) mod instances;
pub(crate) mod keypairs;
pub(crate) mod load;
mod lockout;
pub(crate) mod render;
pub(crate) mod restore;
pub(crate) mod rolling_update;
mod scope;
pub(crate) mod secrets;
pub(crate) mod ssh;
pub(crate) mod status;
pub(crate) mod token;
pub(crate) mod tunnel;
pub(crate) mod update;
pub(crate) mod upgrade;
pub(crate) mod validate;
