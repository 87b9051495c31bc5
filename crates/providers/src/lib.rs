//! The clouds that the command and the Terraform provider support. A new one is a crate and a line here.

use std::sync::Arc;

use kedger_cloud::Environment;
use kedger_state::Store;

pub const ALL: &[&dyn kedger_cloud::Provider] = &[
    &kedger_hetzner::Hetzner,
    #[cfg(target_os = "linux")]
    &kedger_local::Local,
    &kedger_openstack::OpenStack,
];

/// Gives a store the login that `swift://` addresses need.
pub fn with_login(store: Store) -> Store {
    let environment = Environment::of_this_process().with(store.shared_credentials());
    store.with_swift(Arc::new(kedger_openstack::api::Swift::new(environment)))
}
