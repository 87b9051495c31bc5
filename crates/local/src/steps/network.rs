//! The network, which carries the cluster's marks, and its routes.

use std::net::Ipv4Addr;

use kedger_cloud::MachinePlan;
use kedger_engine::{Done, Found, Name, Work};
use kedger_machines::{NetworkSpec, Route};

use super::{START, Steps};
use crate::error::failure;
use crate::marks;
use crate::settings::has_egress;

impl Steps<'_, '_> {
    pub(super) fn network(&mut self) -> Done {
        let (site, cidr, egress) = (
            self.site,
            self.blueprint.spec.network_cidr,
            has_egress(&self.blueprint.spec),
        );
        let what = format!("{cidr}, with {}egress", if egress { "" } else { "no " });
        let marks = marks::of(&self.blueprint.spec, &self.inventory.marks);
        let found = match &self.inventory.found.network {
            None => Found::Missing(what),
            Some(state) if state.spec != (NetworkSpec { cidr, egress }) => Found::Differs(what),
            Some(state) if !state.up => Found::Differs(START.to_owned()),
            Some(_) if self.inventory.marks != marks => Found::Differs(marks::describe(&marks)),
            Some(_) => Found::Matches(()),
        };
        let spec = &self.blueprint.spec;
        let work = Work::new(move |(), _| async move {
            let network = NetworkSpec { cidr, egress };
            site.ensure_network(&network).await.map_err(failure)?;
            // The serial has changed since the inventory.
            let marks = marks::of(spec, &site.labels().map_err(failure)?);
            site.set_labels(&marks).await.map_err(failure)
        });
        self.graph
            .ensure(
                Name::new("network", &self.inventory.cloud.name),
                (),
                found,
                work,
            )
            .done()
    }

    pub(super) fn route(&mut self, network: Done, plan: &MachinePlan, via: Ipv4Addr) -> Done {
        let (site, destination) = (self.site, plan.pod_range);
        let what = format!("to the pods of {}", plan.name);
        let found = match self
            .inventory
            .found
            .routes
            .iter()
            .find(|route| route.destination == destination)
        {
            None => Found::Missing(what),
            Some(route) if route.via != via => Found::Differs(what),
            Some(_) => Found::Matches(()),
        };
        let work = Work::new(move |(), _| async move {
            site.ensure_route(&Route { destination, via })
                .await
                .map_err(failure)
        });
        self.graph
            .ensure(Name::new("route", destination), network, found, work)
            .done()
    }
}
