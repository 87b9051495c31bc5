//! Finds the resources that the cluster owns and the blueprint does not have.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;

use super::Steps;
use super::routes::route_to;
use crate::layout::{boot_volume, group_purpose, role_purpose, roles};
use crate::marks::{API, CLUSTER};
use crate::model::{Resource, Route, Router};
use crate::removal::{self, DeletionSet};
use crate::resources::owns_route;

impl<'a> Steps<'a, '_> {
    pub(super) fn remove_surplus(&mut self) {
        let inventory = self.inventory;
        let needed = self.needed();
        let routes: Vec<_> = self
            .blueprint
            .routed()
            .filter_map(|plan| route_to(inventory, plan))
            .collect();
        let pods = self.spec.pod_cidr;
        // On the cluster's own router, an operator's routes to other places are left alone.
        let route = |router: &Router, route: &Route| {
            let to_pods = route
                .destination
                .parse::<Ipv4Net>()
                .is_ok_and(|range| pods.contains(&range));
            !routes.contains(route)
                && ((to_pods && inventory.owns(router)) || owns_route(inventory, router, route))
        };
        let doomed = DeletionSet {
            thing: &|id| !needed.contains(id),
            route: &route,
            delete_options: None,
        };
        self.leaving = removal::remove(inventory, self.graph, &doomed);
        self.paths.extend(self.leaving.values());
    }

    /// The IDs of the resources that stay, or their names where Nova gives them no other.
    fn needed(&self) -> BTreeSet<&'a str> {
        let (inventory, layout, spec) = (self.inventory, self.layout, self.spec);
        let mut needed = BTreeSet::new();
        needed.extend(self.id(&inventory.networks, CLUSTER));
        needed.extend(self.id(&inventory.routers, CLUSTER));
        needed.extend(
            layout
                .subnets
                .keys()
                .filter_map(|name| self.id(&inventory.subnets, name)),
        );
        let groups = roles(spec).into_iter();
        needed.extend(
            groups.filter_map(|role| self.id(&inventory.security_groups, role_purpose(role))),
        );
        let of_groups = spec.groups.iter().map(|group| group_purpose(&group.name));
        needed.extend(of_groups.filter_map(|it| self.id(&inventory.security_groups, &it)));
        let floating = self.wanted_floating_ips().into_iter();
        needed
            .extend(floating.filter_map(|(purpose, _)| self.id(&inventory.floating_ips, purpose)));
        needed.extend(
            self.id(&inventory.ports, API)
                .filter(|_| layout.makes_front_port()),
        );
        needed.extend(self.sound_balancer().map(Resource::id));
        let keypair = layout.keypair(spec, &self.project.marks.0.ssh_key);
        needed.extend(
            keypair
                .and_then(|(purpose, _)| inventory.find(&inventory.keypairs, &purpose))
                .map(Resource::name),
        );
        // A former one is revoked only once the add-ons have been seen to run without it.
        needed.extend(inventory.credentials.iter().flatten().map(Resource::id));

        for plan in &self.blueprint.machines {
            needed.extend(self.id(&inventory.ports, &plan.name));
            let placement = self.placement(plan);
            needed.extend(
                placement
                    .and_then(|placement| self.id(&inventory.server_groups, &placement.purpose())),
            );
            if let Some(server) = inventory.server(&plan.name) {
                needed.insert(&server.id);
                needed.extend(self.volumes_for(&boot_volume(&plan.name)));
                let groups = inventory.server_groups.iter();
                needed.extend(
                    groups
                        .filter(|group| group.members.contains(&server.id))
                        .map(Resource::id),
                );
            }
        }
        for plan in &self.blueprint.volumes {
            needed.extend(self.volumes_for(&plan.name));
        }
        needed
    }

    /// A duplicate cannot be proven empty, so all are kept. Preflight reports them.
    fn volumes_for(&self, purpose: &str) -> Vec<&'a str> {
        let volumes = self.inventory.volumes.iter();
        let twins = volumes.filter(|volume| self.project.marks.purpose(*volume) == Some(purpose));
        twins.map(Resource::id).collect()
    }

    fn id<T: Resource>(&self, things: &'a [T], purpose: &str) -> Option<&'a str> {
        self.inventory.find(things, purpose).map(Resource::id)
    }
}
