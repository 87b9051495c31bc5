//! Resources that a cluster's controllers created. They lack its ID, so their ownership needs other
//! proof. Sharing a network is no proof: uncertain resources are reported and kept.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use kedger_cloud::{Kept, VolumePlan};
use kedger_engine::Failure;

use crate::adoption::{SERVICE, has_generated_name};
use crate::api::{
    Balancer, Certificate, Id, Network, Pricing, PrimaryIp, Resource, Route, Server, Volume,
    address_on,
};
use crate::cost::Monthly;
use crate::labels::{self, DATA_LABEL, OWNER_LABEL, POOL};
use crate::notes::Note;
use crate::project::Project;
use crate::resources::{ControllerResources, HetznerInventory};

/// The inventory, with the controllers' resources. On return, all proof is in the provider state.
pub(crate) async fn deletion_inventory(
    project: &Arc<Project>,
) -> Result<HetznerInventory, Failure> {
    let client = &project.client;
    let pricing = async { Ok(client.pricing().await.ok()) };
    // These two are only reported, so a list that cannot be read must not stop the deletion.
    let addresses = async { Ok(client.list(&[]).await.unwrap_or_default()) };
    let of_services = [("label_selector", SERVICE.to_owned())];
    let certificates = async { Ok(client.list(&of_services).await.unwrap_or_default()) };
    let (mut inventory, volumes, pricing, addresses, certificates) = tokio::try_join!(
        HetznerInventory::take_at_rest(project),
        client.list(&[]),
        pricing,
        addresses,
        certificates
    )?;
    inventory.servers.append(&mut inventory.autoscaled);
    inventory.servers.append(&mut inventory.spares);
    let mut search = Search {
        inventory: &inventory,
        pricing: pricing.as_ref(),
        found: ControllerResources::default(),
        proof: Vec::new(),
    };
    for balancer in &inventory.balancers {
        search.balancer(balancer).await?;
    }
    search.primary_ips(&addresses);
    search.certificates(&certificates);
    volumes.iter().for_each(|volume| search.volume(volume));
    for network in inventory
        .networks
        .iter()
        .filter(|one| !inventory.owns(*one))
    {
        if search.networks().contains(&network.id()) {
            search.proof.push(Note::Network(network.id()));
        }
        search.routes(network);
        search.subnets(network);
    }
    search.servers().await?;

    let Search { found, proof, .. } = search;
    try_join_all(proof.iter().map(|note| project.notes.write(note))).await?;
    (inventory.controller_resources, inventory.notes) = (found, project.notes.all());
    Ok(inventory)
}

struct Search<'a> {
    inventory: &'a HetznerInventory,
    pricing: Option<&'a Pricing>,
    found: ControllerResources,
    /// Proof of ownership that deleting the cluster's servers would destroy.
    proof: Vec<Note>,
}

impl Search<'_> {
    /// A Service's load balancer is the cluster's if it targets the cluster's servers and no others.
    async fn balancer(&mut self, balancer: &Balancer) -> Result<(), Failure> {
        let inventory = self.inventory;
        if balancer.label(SERVICE).is_none() || balancer.label(OWNER_LABEL).is_some() {
            return Ok(());
        }
        let note = Note::Balancer(balancer.id());
        let (ours, others): (Vec<_>, Vec<_>) =
            balancer.servers().partition(|&id| inventory.has_server(id));
        let address = balancer.addresses().next().map(str::to_owned);
        if ours.is_empty() && !inventory.notes.contains(&note) {
            let networks = self.networks();
            let mut on = balancer.private_net.iter().filter_map(|one| one.network);
            if others.is_empty() && on.any(|id| networks.contains(&id)) {
                self.leave_unproven(balancer, "it is on the cluster's network, but has no target that shows whose Service it is for");
            }
        } else if let Some(foreign) = self.first_foreign(&others).await?.or(address) {
            let reason = format!("it sends to the cluster's machines, but also to {foreign}");
            self.leave_unproven(balancer, &reason);
        } else if balancer.protection.delete {
            // The controller leaves it too: this is how operators keep an address.
            self.leave_unproven(
                balancer,
                "it serves a Service of the cluster's, but is protected against deletion",
            );
        } else if let Some(sign) = self.sign_of_adoption(balancer) {
            let reason = format!("it serves a Service of the cluster's, but {sign}");
            self.leave_unproven(balancer, &reason);
        } else {
            self.proof.push(note);
            self.found.balancers.push(balancer.clone());
        }
        Ok(())
    }

    /// The controller also takes over an existing load balancer that a Service names.
    fn sign_of_adoption(&self, balancer: &Balancer) -> Option<String> {
        if has_generated_name(balancer) {
            return None;
        }
        if self.inventory.notes.contains(&Note::Adopted(balancer.id())) {
            return Some("is older than that Service".to_owned());
        }
        if let Some(key) = balancer.labels().keys().find(|key| *key != SERVICE) {
            return Some(format!(
                "has the label {key}, which the controller does not set"
            ));
        }
        // By now, an interrupted deletion may have removed the cluster's oldest resources.
        let is_proven = self
            .inventory
            .notes
            .contains(&Note::Balancer(balancer.id()));
        (!is_proven && balancer.created()? < self.cluster_created()?)
            .then(|| "is older than the cluster".to_owned())
    }

    fn cluster_created(&self) -> Option<Timestamp> {
        let inventory = self.inventory;
        (inventory.servers.iter().map(Resource::created))
            .chain(inventory.volumes.iter().map(Resource::created))
            .chain(inventory.ours(&inventory.networks).map(Resource::created))
            .chain(inventory.ours(&inventory.balancers).map(Resource::created))
            .chain(inventory.ours(&inventory.ssh_keys).map(Resource::created))
            .flatten()
            .min()
    }

    /// Reports the Primary IPs that outlive their server or load balancer, and are still billed.
    fn primary_ips(&mut self, addresses: &[PrimaryIp]) {
        let inventory = self.inventory;
        let servers = inventory
            .servers
            .iter()
            .map(|one| (one.name(), &one.public_net));
        let balancers = inventory
            .ours(&inventory.balancers)
            .chain(&self.found.balancers);
        let holders = servers.chain(balancers.map(|one| (one.name(), &one.public_net)));
        let kept = holders.filter_map(|(holder, net)| {
            let address = net.address()?.to_string();
            let ip = addresses.iter().find(|one| one.ip == address)?;
            let reason =
                format!("it is {address}, the address of {holder}, and has auto-delete off");
            (!ip.auto_delete && !inventory.owns(ip)).then(|| self.kept(ip, &reason))
        });
        let kept: Vec<_> = kept.collect();
        self.found.doubtful.extend(kept);
    }

    /// The controller orders them for Services. They are free, and other load balancers can use them too.
    fn certificates(&mut self, certificates: &[Certificate]) {
        for certificate in certificates {
            let mut balancers = self.found.balancers.iter();
            let user = balancers.find(|one| one.label(SERVICE) == certificate.label(SERVICE));
            if let Some(balancer) = user {
                let reason = format!("it was ordered for load balancer {}", balancer.name());
                self.doubt_part(Certificate::KIND, certificate.name().to_owned(), reason);
            }
        }
    }

    /// A server that was deleted or created between two lists does not count as foreign.
    async fn first_foreign(&self, servers: &[Id]) -> Result<Option<String>, Failure> {
        for &id in servers {
            let server = self.inventory.project.client.get::<Server>(id).await?;
            if let Some(server) = server.filter(|server| !self.inventory.owns(server)) {
                return Ok(Some(server.name().to_owned()));
            }
        }
        Ok(None)
    }

    /// A PersistentVolumeClaim's volume is the cluster's by its label or, without one, if attached there.
    fn volume(&mut self, volume: &Volume) {
        let inventory = self.inventory;
        if inventory.owns(volume) {
            return;
        }
        let note = Note::Volume(volume.id());
        let attached = volume.holder().is_some_and(|id| inventory.has_server(id));
        let ours = match volume.label(DATA_LABEL).or(volume.label(OWNER_LABEL)) {
            Some(id) => id == inventory.project.naming.0.id,
            None if attached && labels::is_of_claim(volume) => {
                self.proof.push(note);
                true
            }
            None => inventory.notes.contains(&note),
        };
        if ours {
            let claim = volume.label("pvc-namespace").zip(volume.label("pvc-name"));
            let claim = claim.map_or("a PersistentVolumeClaim".to_owned(), |(namespace, name)| {
                format!("PersistentVolumeClaim {namespace}/{name}")
            });
            let is_workers = VolumePlan::is_data_name(labels::given_name(volume));
            let claim = if is_workers { "a worker" } else { &claim };
            let reason = format!("it holds the data of {claim} ({} GB)", volume.size);
            self.found.data.push(self.kept(volume, &reason));
            self.found.volumes.push(volume.clone());
        } else if attached {
            self.leave_unproven(
                volume,
                "it is attached to one of the cluster's machines, but is not the cluster's",
            );
        }
    }

    /// A route is the cluster's if it leads to its pods through one of its servers.
    fn routes(&mut self, network: &Network) {
        let inventory = self.inventory;
        for &route in network
            .routes
            .iter()
            .filter(|one| !inventory.owns_route(network, **one))
        {
            let Route {
                destination,
                gateway,
            } = route;
            let mut servers = inventory.servers.iter();
            let via =
                servers.find(|one| address_on(&one.private_net, network.id()) == Some(gateway));
            let Some(server) = via else { continue };
            if labels::pod_range(server).is_some_and(|pods| pods.contains(&destination)) {
                self.proof.push(Note::Route(network.id(), route));
            } else {
                let (network, server) = (network.name(), server.name());
                let reason = format!(
                    "on network {network} it leads through {server}, but nothing proves that the cluster made it"
                );
                self.doubt_part("route", destination.to_string(), reason);
            }
        }
    }

    /// Only the provider state tells a subnet that kedger added from one that it found.
    fn subnets(&mut self, network: &Network) {
        let inventory = self.inventory;
        if !inventory.project.state_is_lost {
            return;
        }
        let addresses = || {
            inventory
                .memberships()
                .filter_map(|all| address_on(all, network.id()))
        };
        for range in network.subnets.iter().map(|subnet| subnet.ip_range) {
            if addresses().any(|address| range.contains(&address)) {
                let reason = format!(
                    "only the lost state could tell whether kedger added it to network {}",
                    network.name()
                );
                self.doubt_part("subnet", range.to_string(), reason);
            }
        }
    }

    /// Autoscaled servers on the cluster's network that carry no cluster's ID.
    async fn servers(&mut self) -> Result<(), Failure> {
        let (inventory, networks) = (self.inventory, self.networks());
        let used = inventory
            .networks
            .iter()
            .filter(|one| networks.contains(&one.id()));
        let members = used.flat_map(|network| network.servers.iter().copied());
        let others: BTreeSet<_> = members.filter(|&id| !inventory.has_server(id)).collect();
        if others.is_empty() {
            return Ok(());
        }
        let selector = [("label_selector", format!("{POOL},!{OWNER_LABEL}"))];
        let scaled: Vec<Server> = inventory.project.client.list(&selector).await?;
        let is_doubtful = |one: &&Server| others.contains(&one.id()) && !inventory.owns(*one);
        for server in scaled.iter().filter(is_doubtful) {
            self.leave_unproven(
                server,
                "an autoscaler made it on the cluster's network, but without the cluster's ID",
            );
        }
        Ok(())
    }

    /// The networks that the cluster is on, or was when its deletion began.
    fn networks(&self) -> BTreeSet<Id> {
        let inventory = self.inventory;
        let joined = inventory
            .memberships()
            .flatten()
            .filter_map(|one| one.network);
        let noted = inventory.notes.iter().filter_map(|note| match note {
            Note::Network(id) => Some(*id),
            _ => None,
        });
        joined
            .chain(noted)
            .chain(inventory.ours(&inventory.networks).map(Resource::id))
            .collect()
    }

    fn kept<T: Resource + Monthly>(&self, thing: &T, reason: &str) -> Kept {
        Kept {
            kind: T::KIND,
            name: thing.name().to_owned(),
            reason: reason.to_owned(),
            monthly: self
                .pricing
                .map(|pricing| (pricing.currency.clone(), thing.cents(pricing))),
        }
    }

    fn leave_unproven(&mut self, thing: &(impl Resource + Monthly), reason: &str) {
        self.found.doubtful.push(self.kept(thing, reason));
    }

    fn doubt_part(&mut self, kind: &'static str, name: String, reason: String) {
        self.found.doubtful.push(Kept {
            kind,
            name,
            reason,
            monthly: None,
        });
    }
}
