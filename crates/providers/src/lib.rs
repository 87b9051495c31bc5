//! The clouds that the command and the Terraform provider support. A new one is a crate and a line here.

pub const ALL: &[&dyn kedger_cloud::Provider] = &[
    &kedger_hetzner::Hetzner,
    #[cfg(target_os = "linux")]
    &kedger_local::Local,
    &kedger_openstack::OpenStack,
];
