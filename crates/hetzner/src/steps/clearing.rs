//! The steps that delete a whole cluster, each resource before those that it depends on.

use kedger_cloud::DeleteOptions;
use kedger_engine::{Failure, Graph, Name, Removal, Work};

use super::removal::{describe, name, plain, route};
use super::volumes::release;
use super::{blockers, firewalls, primary_ips};
use crate::api::{Id, Network, PlacementGroup, Resource, Volume};
use crate::notes::Part;
use crate::project::Project;
use crate::resources::HetznerInventory;

struct Clearing<'a, 'g> {
    inventory: &'a HetznerInventory,
    project: &'a Project,
    graph: &'g mut Graph<'a>,
    /// What every member of the network depends on.
    prerequisites: Vec<Removal>,
    /// What each server uses.
    held: Vec<(Id, Removal)>,
}

pub(crate) fn clear<'a>(
    inventory: &'a HetznerInventory,
    graph: &mut Graph<'a>,
    delete_options: DeleteOptions,
) {
    let mut clearing = Clearing {
        inventory,
        project: &inventory.project,
        graph,
        prerequisites: Vec::new(),
        held: Vec::new(),
    };
    let provisional = inventory.project.notes.are_provisional();
    let bearers = provisional.then(|| clearing.ssh_keys());
    clearing.networks(bearers.as_deref().unwrap_or_default());
    let keys = bearers.unwrap_or_else(|| clearing.ssh_keys());
    clearing.placement_groups();
    clearing.firewalls();
    clearing.primary_ips();
    for volume in &inventory.volumes {
        clearing.volume(volume, "", &[]);
    }
    // Without a state, an interrupted run leaves no record. So the proof that a resource is the cluster's
    // must be deleted after it: the key has the cluster's name, and servers are load balancer targets.
    let forgetful = inventory.project.state_is_lost || provisional;
    if provisional {
        clearing.prerequisites.extend(&keys);
    }
    for volume in inventory
        .controller_resources
        .volumes
        .iter()
        .filter(|_| delete_options.volumes)
    {
        clearing.volume(
            volume,
            " of users' data",
            if forgetful { &keys } else { &[] },
        );
    }
    let servers = clearing.servers();
    if forgetful {
        clearing.prerequisites.extend(servers);
    }
    clearing.balancers();
    clearing.routes();
}

impl<'a> Clearing<'a, '_> {
    /// The cluster's own network, or the subnets that it added to a pre-existing one. Those are deleted before
    /// `keys`, which carry their notes.
    fn networks(&mut self, keys: &[Removal]) {
        let (inventory, project) = (self.inventory, self.project);
        for network in &inventory.networks {
            let id = network.id();
            if inventory.owns(network) {
                // Hetzner would detach whatever is on it.
                let work = Work::new(move |(), _| async move {
                    blockers::of_network(inventory, network).await?;
                    project.delete::<Network>(id).await
                });
                let detail = network.ip_range.to_string();
                self.prerequisites
                    .push(self.graph.remove(name(network), detail, None, work));
                continue;
            }
            for range in network.subnets.iter().map(|subnet| subnet.ip_range) {
                if inventory.notes.contains(&Part::Subnet(range).note(id)) {
                    let work = Work::new(move |(), _| async move {
                        blockers::of_range(inventory, id, range).await?;
                        Part::Subnet(range).remove(project, id).await
                    });
                    let detail = format!("from network {}", network.name());
                    self.prerequisites.push(self.graph.remove(
                        Name::new("subnet", range),
                        detail,
                        keys.to_vec(),
                        work,
                    ));
                }
            }
        }
    }

    fn ssh_keys(&mut self) -> Vec<Removal> {
        let keys = self.inventory.ours(&self.inventory.ssh_keys);
        keys.map(|key| plain(self.project, self.graph, key, "", None))
            .collect()
    }

    fn placement_groups(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for group in inventory.ours(&inventory.placement_groups) {
            let work = Work::new(move |(), _| async move {
                blockers::of_servers(inventory, "it holds", &group.servers).await?;
                project.delete::<PlacementGroup>(group.id()).await
            });
            let removal = self.graph.remove(name(group), "", None, work);
            self.held
                .extend(group.servers.iter().map(|&server| (server, removal)));
        }
    }

    fn primary_ips(&mut self) {
        let inventory = self.inventory;
        for ip in &inventory.primary_ips {
            let work = Work::new(move |(), _| primary_ips::remove(inventory, ip.id()));
            let removal = self.graph.remove(name(ip), &ip.ip, None, work);
            self.held
                .extend(ip.assignee_id.map(|server| (server, removal)));
        }
    }

    fn firewalls(&mut self) {
        let inventory = self.inventory;
        for firewall in inventory.ours(&inventory.firewalls) {
            let work = Work::new(move |(), _| firewalls::remove(inventory, firewall.id()));
            let removal = self.graph.remove(name(firewall), "", None, work);
            let servers = firewall.applied_to.iter().filter_map(|to| to.server());
            self.held.extend(servers.map(|server| (server, removal)));
        }
    }

    fn volume(&mut self, volume: &'a Volume, of: &str, rests_on: &[Removal]) {
        let project = self.project;
        let work = Work::new(move |(), _| remove_volume(project, volume.id()));
        let detail = format!("{} GB{of}", volume.size);
        let removal = self
            .graph
            .remove(name(volume), detail, rests_on.to_vec(), work);
        self.held
            .extend(volume.holder().map(|server| (server, removal)));
    }

    fn servers(&mut self) -> Vec<Removal> {
        let servers = self.inventory.servers.iter().map(|server| {
            let held = self.held.iter().filter(|one| one.0 == server.id());
            let rests_on = held.map(|one| one.1).chain(self.prerequisites.clone());
            plain(
                self.project,
                self.graph,
                server,
                &describe(server),
                rests_on,
            )
        });
        servers.collect()
    }

    fn balancers(&mut self) {
        let inventory = self.inventory;
        let own = inventory.ours(&inventory.balancers).map(|one| (one, ""));
        let of_services = inventory
            .controller_resources
            .balancers
            .iter()
            .map(|one| (one, " of a Service"));
        for (balancer, of) in own.chain(of_services) {
            let detail = format!("{}{of}", balancer.type_name());
            plain(
                self.project,
                self.graph,
                balancer,
                &detail,
                self.prerequisites.clone(),
            );
        }
    }

    /// Those of the cluster's own network go with it.
    fn routes(&mut self) {
        let inventory = self.inventory;
        for network in inventory
            .networks
            .iter()
            .filter(|one| !inventory.owns(*one))
        {
            for &found in network
                .routes
                .iter()
                .filter(|one| inventory.owns_route(network, **one))
            {
                route(
                    self.project,
                    self.graph,
                    network,
                    found,
                    self.prerequisites.clone(),
                );
            }
        }
    }
}

pub(super) async fn remove_volume(project: &Project, id: Id) -> Result<(), Failure> {
    if let Some(volume) = project.client.get::<Volume>(id).await? {
        release(project, &volume).await?;
        project.delete::<Volume>(id).await?;
    }
    Ok(())
}
