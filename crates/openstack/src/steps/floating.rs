//! Floating IPs, for the load balancer and for machines that face the outside.

use std::collections::BTreeMap;

use kedger_engine::{Done, Found, Handle, Name, Work};
use serde_json::json;

use super::Steps;
use super::ports::{PortMap, Ports};
use crate::layout::External;
use crate::marks::API;
use crate::model::{FloatingIp, Resource};

impl<'a> Steps<'a, '_> {
    /// The purpose of each port that should have one, and where it comes from.
    pub(super) fn wanted_floating_ips(&self) -> Vec<(&'a str, &'a External)> {
        let layout = self.layout;
        let front = layout
            .balancer
            .as_ref()
            .and_then(|balancer| balancer.floating.as_ref());
        let public = self
            .blueprint
            .machines
            .iter()
            .filter(|plan| layout.has_address(self.spec, plan));
        let machines =
            public.filter_map(|plan| Some((plan.name.as_str(), layout.external.as_ref()?)));
        front
            .map(|external| (API, external))
            .into_iter()
            .chain(machines)
            .collect()
    }

    pub(super) fn floating_ips(
        &mut self,
        ports: &Ports,
        links: &[Done],
    ) -> BTreeMap<&'a str, Handle<FloatingIp>> {
        let wanted = self.wanted_floating_ips().into_iter();
        wanted
            .map(|(purpose, external)| (purpose, self.floating_ip(purpose, external, ports, links)))
            .collect()
    }

    fn floating_ip(
        &mut self,
        purpose: &'a str,
        external: &'a External,
        ports: &Ports,
        links: &[Done],
    ) -> Handle<FloatingIp> {
        let (inventory, project) = (self.inventory, self.project);
        let existing = inventory.find(&inventory.floating_ips, purpose);
        let port = inventory
            .port(purpose)
            .filter(|port| !self.leaving.contains_key(&port.id));
        // An OVN load balancer that is recreated brings a new port.
        let port = port.filter(|port| inventory.owns(*port) || self.sound_balancer().is_some());
        let found = match existing {
            Some(one) if port.is_some_and(|port| port.id == one.port_id) => {
                Found::Matches(one.clone())
            }
            Some(one) => Found::Differs(format!("attach {}", one.label())),
            None => Found::Missing(format!("from {}", external.name)),
        };
        let work = Work::new(move |(ports, _): (PortMap, _), _| async move {
            let mut fields = json!({ "port_id": ports.get(purpose)?.id });
            if let Some(existing) = existing {
                return project.update(&existing.id, fields).await;
            }
            fields["description"] = project.marks.description(purpose).into();
            fields["floating_network_id"] = json!(external.network);
            if let Some(subnet) = &external.subnet {
                fields["subnet_id"] = json!(subnet);
            }
            project.create(fields).await
        })
        .or_look(move |_| async move {
            let found = project.look::<FloatingIp>(purpose).await?;
            Ok(found.filter(|found| !found.port_id.is_empty()))
        });
        // Neutron wants a router between the two networks first.
        let inputs = (ports.of(purpose), links.to_vec());
        self.graph.ensure(
            Name::new(FloatingIp::KIND, format!("of {purpose}")),
            inputs,
            found,
            work,
        )
    }
}
