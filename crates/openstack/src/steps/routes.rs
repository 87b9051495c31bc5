//! With `kubenet`, the router's route to each node's pods.

use std::sync::Arc;

use ipnet::Ipv4Net;
use kedger_cloud::MachinePlan;
use kedger_engine::{Done, Found, Handle, Name, Work};

use super::Steps;
use super::ports::{PortMap, Ports};
use crate::model::{Route, Router};
use crate::notes::Topic;
use crate::project::change_routes;
use crate::resources::OpenStackInventory;

impl<'a> Steps<'a, '_> {
    /// Adds the missing ones, in one request. Wrong ones are surplus, and go first.
    pub(super) fn routes(&mut self, router: Option<Handle<Router>>, ports: &Ports, links: &[Done]) {
        let (inventory, project) = (self.inventory, self.project);
        let routed = || self.blueprint.routed();
        let Some(router) = router.filter(|_| routed().next().is_some()) else {
            return;
        };
        let routes = router.known().map_or(&[][..], |router| &router.routes);
        let is_there = |plan: &&MachinePlan| {
            route_to(inventory, plan).is_some_and(|route| routes.contains(&route))
        };
        let missing: Arc<[_]> = routed().filter(|plan| !is_there(plan)).collect();
        let found = match missing.len() {
            0 => Found::Matches(()),
            count => Found::Missing(format!("to the pods of {count} nodes")),
        };
        let wrong = router
            .known()
            .and_then(|router| self.leaving.get(&Route::key(&router.id)));
        let inputs = (
            router.clone(),
            missing
                .iter()
                .map(|plan| ports.of(&plan.name))
                .collect::<Vec<_>>(),
            links.iter().chain(wrong).copied().collect::<Vec<_>>(),
        );
        let work = Work::new(move |(router, ports, _): (Router, Vec<PortMap>, _), _| {
            let missing = Arc::clone(&missing);
            async move {
                let mut routes = Vec::new();
                for (plan, ports) in missing.iter().zip(ports) {
                    let route = Route::new(plan.pod_range, ports.get(&plan.name)?.address()?);
                    if !inventory.owns(&router) {
                        project
                            .notes
                            .add(Topic::Routes(&router.id), &route.note())
                            .await?;
                    }
                    routes.push(route);
                }
                change_routes(project, &router.id, "add_extraroutes", &routes).await
            }
        });
        let name = Name::new("routes", format!("into {}", self.spec.pod_cidr));
        let added = self.graph.ensure(name, inputs, found, work);
        self.paths.push(added.done());
    }
}

impl Route {
    fn new(destination: Ipv4Net, nexthop: std::net::Ipv4Addr) -> Self {
        Self {
            destination: destination.to_string(),
            nexthop: nexthop.to_string(),
        }
    }

    /// Another cluster may come to have the same destination, but not the same port.
    pub fn note(&self) -> String {
        format!("{} via {}", self.destination, self.nexthop)
    }

    /// Stands for a router's routes where other resources have an ID.
    pub fn key(router: &str) -> String {
        format!("routes of {router}")
    }
}

/// A node's route, if its port exists.
pub(super) fn route_to(inventory: &OpenStackInventory, plan: &MachinePlan) -> Option<Route> {
    let address = inventory
        .find(&inventory.ports, &plan.name)?
        .address()
        .ok()?;
    Some(Route::new(plan.pod_range, address))
}
