//! What manifests may ask of OpenStack.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_spec::{CloudRules, Defaults, Networking, Role};

use crate::settings::{cluster, group};
use crate::{check, flags};

/// No image or flavor is a default, since each cloud has its own.
pub fn rules() -> CloudRules {
    CloudRules {
        defaults: Defaults {
            network_cidr: Some(const { Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16) }),
            ..Defaults::kops()
        },
        networking: Networking::COMMON.into(),
        roles: vec![Role::ControlPlane, Role::Node, Role::Bastion],
        settings: cluster::PATHS.into(),
        group_settings: group::PATHS.into(),
        annotation_prefix: Some(group::PREFIX),
        separate_subnets: true,
        firewalls: true,
        strict_labels: false,
        alternative_types: true,
        flags: flags::ALL.into(),
        assignments: flags::assignments,
        warnings: check::warnings,
        ..CloudRules::basic("openstack")
    }
}
