//! Octavia, and the ways by which the API and the machines are reached.

use kedger_engine::Failure;
use kedger_spec::{Exposure, Role};

use super::Review;
use crate::catalogue::unknown;
use crate::layout::{BalancerLayout, External, NO_BALANCER, machines, wanted_balancer};
use crate::marks::CLUSTER;
use crate::model::{Balancer, BalancerFlavor, Provider, Resource};
use crate::notes::Topic;
use crate::removal::is_services_address;
use crate::settings;

/// Names of one provider, with the usual one first.
const AMPHORA: [&str; 3] = ["amphora", "amphorav2", "octavia"];

impl Review<'_> {
    pub(super) fn balancers(&mut self) {
        let exposure = wanted_balancer(self.spec, &self.layout.settings);
        let wanted = self.layout.settings.balancer.clone().unwrap_or_default();
        let providers = self.catalogue.providers.as_ref();
        let Some(providers) = providers.filter(|providers| !providers.is_empty()) else {
            let had_one = self
                .noted(Topic::Api)
                .is_some_and(|built| built != NO_BALANCER);
            return self.without_octavia(exposure.is_some() || had_one);
        };
        self.layout.has_service_balancers = true;
        self.layout.service_floating = self.take(self.floating(&wanted)).flatten();
        let present = self.inventory.api_balancer(self.listeners.api_port);
        let former = self
            .noted(Topic::Provider)
            .or(present.map(|balancer| balancer.provider.clone()));
        let provider = provider(providers, wanted.provider.as_deref(), former.as_deref());
        self.layout.service_provider = self.take(provider);
        let exposure = exposure.or_else(|| self.default_exposure(present.is_some()));
        let is_to_be_made = exposure.is_some() && present.is_none();
        self.balancer_flavor(wanted.flavor_id.as_deref(), is_to_be_made);
        let Some((exposure, provider)) = exposure.zip(self.layout.service_provider.clone()) else {
            return;
        };
        let floating = self
            .layout
            .service_floating
            .clone()
            .filter(|_| exposure == Exposure::Public);
        if exposure == Exposure::Public && floating.is_none() && self.errors.is_empty() {
            let failure = Failure::permanent(
                "a public load balancer needs an external network, and none is named",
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
        if let Some(present) = present {
            self.keep_balancer(present, &mut chosen);
        }
        if chosen.is_ovn() {
            settings::cluster::OVN_METHOD.clone_into(&mut chosen.method);
        }
        self.layout.balancer = Some(chosen);
    }

    /// Several control planes get a load balancer unless the manifest declines it. A cluster keeps
    /// what it was built with.
    fn default_exposure(&self, exists: bool) -> Option<Exposure> {
        let spec = self.spec;
        let exposure = spec.api.balancer.unwrap_or(Exposure::Public);
        let control_planes = spec
            .groups
            .iter()
            .filter(|it| it.role == Role::ControlPlane);
        let is_wanted = match self.noted(Topic::Api) {
            Some(built) => built != NO_BALANCER,
            None if !self.inventory.servers.is_empty() => exists,
            None => {
                control_planes.count() > 1
                    && (exposure == Exposure::Internal || self.layout.service_floating.is_some())
            }
        };
        (is_wanted && !spec.api.declines_balancer).then_some(exposure)
    }

    /// Turning the controller's load balancers off would cut all traffic to the cluster's Services.
    fn without_octavia(&mut self, is_needed_for_api: bool) {
        let inventory = self.inventory;
        let network = inventory
            .find(&inventory.networks, CLUSTER)
            .map(Resource::id);
        let mut ports = inventory.ports.iter();
        let mut addresses = inventory.floating_ips.iter();
        let was_used = self.noted(Topic::Provider).is_some()
            || ports.any(|one| one.device_owner == "Octavia" && Some(&*one.network_id) == network)
            || addresses.any(|one| is_services_address(inventory, one) && !one.port_id.is_empty());
        self.layout.has_service_balancers = was_used;
        if is_needed_for_api {
            let failure = Failure::permanent(
                "the cloud has no Octavia for this user, so the API cannot have a load balancer",
            );
            self.object(failure.help(
                "ask for the role load-balancer_member, or leave out --api-loadbalancer-type, or spec.cloudConfig.openstack.loadbalancer; the API is then served by one control plane",
            ));
        } else if was_used && self.catalogue.has_octavia {
            let failure = Failure::permanent(
                "the cluster's Services get load balancers from Octavia, which refuses this login",
            );
            self.object(failure.help("ask for the role load-balancer_member"));
        } else if was_used {
            self.offer.note("Octavia is no longer in the cloud's catalogue: Services keep their load balancers, and get no new ones until an update finds it again");
        }
    }

    /// An address can have only one load balancer, so trying a replacement would take the API down.
    fn keep_balancer(&mut self, present: &Balancer, chosen: &mut BalancerLayout) {
        let (name, id) = (present.name(), &present.id);
        let replace = format!(
            "run `openstack loadbalancer delete --cascade {id}` and update again; the API is down in between, and keeps its address"
        );
        if present.provisioning_status == "ERROR" {
            self.offer.note(format!(
                "load balancer {name} is in ERROR, and is left because it may still be serving. The cloud's operators can fail it over. To replace it, {replace}"
            ));
        }
        let providers = [present.provider.as_str(), &chosen.provider];
        let is_same =
            providers[0] == providers[1] || providers.iter().all(|one| AMPHORA.contains(one));
        let is_resized = (chosen.flavor.as_ref()).is_some_and(|one| *one != present.flavor_id);
        if !is_same || is_resized {
            self.offer.note(format!(
                "load balancer {name} keeps its provider and flavor, since it is serving. To replace it, {replace}"
            ));
        }
        // The other provider's method may be one that this one lacks.
        if let Some(front) = self.inventory.fronts.first().filter(|_| !is_same) {
            chosen.method.clone_from(&front.pool.lb_algorithm);
        }
        chosen.provider.clone_from(&present.provider);
    }

    fn balancer_flavor(&mut self, wanted: Option<&str>, is_needed: bool) {
        let Some((wanted, offered)) = wanted.zip(self.catalogue.balancer_flavors.as_ref()) else {
            return;
        };
        let enabled = || offered.iter().filter(|one| one.enabled != Some(false));
        if enabled().any(|one| one.id == wanted) {
            return;
        }
        let labels: Vec<_> = enabled()
            .map(|one| format!("{} ({})", one.id, one.name))
            .collect();
        let failure = unknown(
            BalancerFlavor::KIND,
            wanted,
            labels.iter().map(String::as_str),
        );
        match is_needed {
            true => {
                self.object(failure.help("set loadbalancer.flavorID to one's ID, or remove it"))
            }
            false => self.offer.note(format!(
                "no new load balancer can be made: {}",
                failure.message
            )),
        }
    }

    /// Where load balancers' floating IPs come from.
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
                "load balancers' floating IPs are to come from {}, but the router's gateway is on {}",
                floating.name, gateway.name
            ))
            .help("make loadbalancer.floatingNetwork the same as router.externalNetwork")),
            None => Ok(Some(floating)),
        }
    }

    /// Notes how the operator reaches the cluster, and rejects a layout that nobody could reach.
    pub(super) fn reach(&mut self) {
        if !self.errors.is_empty() {
            return;
        }
        let (spec, layout) = (self.spec, &self.layout);
        let way = layout.api_way();
        if let Some(built) = self.noted(Topic::Api).filter(|built| built != way) {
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
            Some(_) => notes.push(format!("the API's load balancer is internal: {inside}")),
            None => {
                let how = match (public_control_planes, has_door) {
                    (0, true) => "through the bastion's floating IP".to_owned(),
                    (0, false) => format!("at its private address; {inside}"),
                    _ => "at its floating IP".to_owned(),
                };
                notes.push(format!("the API has no load balancer, so it is not highly available: everything uses the first control plane, which you reach {how}; --api-loadbalancer-type gives a new cluster one"));
            }
        }
        if !has_door && machines(spec).any(|(group, zone)| !layout.is_public(spec, group, zone)) {
            notes.push("some machines have neither a floating IP nor a bastion with one, and kedger sets them up over SSH at their private addresses".to_owned());
        }
        if layout.external.is_none() && layout.makes_subnets() {
            notes.push(
                "the cloud has no external network, so machines have no internet access for their downloads"
                    .to_owned(),
            );
        }
        notes.into_iter().for_each(|note| self.offer.note(note));
    }
}

/// `--os-octavia` writes `octavia`, an old name of `amphora`, so that is no choice of a provider.
/// A cluster that names none keeps its `former` one, whatever the cloud adds.
fn provider(
    offered: &[Provider],
    wanted: Option<&str>,
    former: Option<&str>,
) -> Result<String, Failure> {
    let names = || offered.iter().map(Resource::name);
    let find = |wanted: &str| names().find(|name| *name == wanted);
    let amphora = AMPHORA.into_iter().find_map(find);
    let found = match wanted {
        None | Some("octavia") => former.and_then(find).or(amphora).or(names().next()),
        Some("amphora") => amphora,
        Some(wanted) => find(wanted),
    };
    let refusal = || unknown(Provider::KIND, wanted.unwrap_or("amphora"), names());
    found
        .map(str::to_owned)
        .ok_or_else(|| refusal().help("choose one with --os-octavia-provider"))
}
