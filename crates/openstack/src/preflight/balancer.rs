//! Octavia, and the ways by which the API and the machines are reached.

use kedger_engine::Failure;
use kedger_spec::{Exposure, Role};

use super::Review;
use crate::catalogue::unknown;
use crate::layout::{BalancerLayout, External, machines, wanted_balancer};
use crate::model::{Provider, Resource};
use crate::notes::Topic;
use crate::settings;

impl Review<'_> {
    pub(super) fn balancers(&mut self) {
        let exposure = wanted_balancer(self.spec, &self.layout.settings);
        let wanted = self.layout.settings.balancer.clone().unwrap_or_default();
        let Some(providers) = &self.catalogue.providers else {
            if exposure.is_some() {
                let failure = Failure::permanent(
                    "the cloud has no Octavia for this user, so the API cannot have a balancer",
                );
                self.object(failure.help(
                    "ask for the role load-balancer_member, or leave out --api-loadbalancer-type, or spec.cloudConfig.openstack.loadbalancer; the API is then served by one control plane",
                ));
            }
            return;
        };
        self.layout.service_floating = self.take(self.floating(&wanted)).flatten();
        let provider = provider(providers, wanted.provider.as_deref());
        self.layout.service_provider = provider.clone().ok();
        let Some(exposure) = exposure else { return };
        let Some(provider) = self.take(provider) else {
            return;
        };
        let floating = self
            .layout
            .service_floating
            .clone()
            .filter(|_| exposure == Exposure::Public);
        if exposure == Exposure::Public && floating.is_none() && self.objections.is_empty() {
            let failure = Failure::permanent(
                "a public balancer needs an external network, and none is named",
            );
            self.object(
                failure.help(
                    "name one with --os-ext-net, or ask for --api-loadbalancer-type internal",
                ),
            );
        }
        let mut chosen = BalancerLayout {
            provider,
            method: wanted.method.unwrap_or_else(|| "ROUND_ROBIN".to_owned()),
            flavor: wanted.flavor_id,
            floating,
        };
        if chosen.is_ovn() {
            settings::cluster::OVN_METHOD.clone_into(&mut chosen.method);
        }
        self.layout.balancer = Some(chosen);
    }

    /// Where balancers' floating IPs come from.
    fn floating(&self, wanted: &settings::Balancer) -> Result<Option<External>, Failure> {
        let gateway = self.layout.external.as_ref();
        let named = wanted
            .floating_network_id
            .as_ref()
            .or(wanted.floating_network.as_ref());
        let Some(name) = named.or(gateway.map(|gateway| &gateway.network)) else {
            return Ok(None);
        };
        let floating = self.external(name, wanted.floating_subnet.as_deref())?;
        match gateway
            .filter(|gateway| gateway.network != floating.network && self.layout.makes_subnets())
        {
            Some(gateway) => Err(Failure::permanent(format!(
                "balancers' floating IPs are to come from {}, but the router's gateway is on {}",
                floating.name, gateway.name
            ))
            .help("make loadbalancer.floatingNetwork the same as router.externalNetwork")),
            None => Ok(Some(floating)),
        }
    }

    /// Says how the operator gets in, and refuses what would shut everybody out.
    pub(super) fn reach(&mut self) {
        if !self.objections.is_empty() {
            return;
        }
        let (spec, stock, layout) = (self.spec, self.stock, &self.layout);
        let way = layout.api_way();
        let is_built = stock.ours(&stock.servers).next().is_some();
        if let Some(built) = stock
            .project
            .notes
            .get(Topic::Api)
            .filter(|built| is_built && built != way)
        {
            let failure = Failure::permanent(format!(
                "the cluster was built with {built}, and cannot change to {way}"
            ));
            return self.object(failure.help("its machines and certificates hold the API's address; put it back, or make a new cluster"));
        }
        let (public_control_planes, _) = layout.exposure(spec, Role::ControlPlane);
        let has_door = layout.exposure(spec, Role::Bastion).0 > 0;
        let inside = "kedger and kubectl must run where they can reach the cluster's network, or go through a proxy there";
        let mut notes = Vec::new();
        match &layout.balancer {
            Some(balancer) if balancer.floating.is_some() => {}
            Some(_) => notes.push(format!("the API's balancer is internal: {inside}")),
            None => {
                let how = match (public_control_planes, has_door) {
                    (0, true) => "through the bastion's floating IP".to_owned(),
                    (0, false) => format!("at its private address; {inside}"),
                    _ => "at its floating IP".to_owned(),
                };
                notes.push(format!("the API has no balancer, so it is not highly available: everything uses the first control plane, which you reach {how}; --api-loadbalancer-type gives a new cluster one"));
            }
        }
        if !has_door && machines(spec).any(|(group, zone)| !layout.is_public(spec, group, zone)) {
            notes.push("some machines have neither a floating IP nor a bastion with one, and kedger sets them up over SSH at their private addresses".to_owned());
        }
        if layout.external.is_none() && layout.makes_subnets() {
            notes.push(
                "the cloud has no external network, so machines have no way out to download from"
                    .to_owned(),
            );
        }
        notes.into_iter().for_each(|note| self.offer.note(note));
    }
}

/// `octavia` is an old name of `amphora`, and a cloud may offer either.
fn provider(offered: &[Provider], wanted: Option<&str>) -> Result<String, Failure> {
    let names = || offered.iter().map(Resource::name);
    let find = |wanted: &str| names().find(|name| *name == wanted);
    let amphora = find("amphora").or(find("amphorav2")).or(find("octavia"));
    let found = match wanted {
        None => amphora.or(names().next()),
        Some("octavia" | "amphora") => amphora,
        Some(wanted) => find(wanted),
    };
    let refusal = || unknown(Provider::KIND, wanted.unwrap_or("amphora"), names());
    found
        .map(str::to_owned)
        .ok_or_else(|| refusal().help("choose one with --os-octavia-provider"))
}
