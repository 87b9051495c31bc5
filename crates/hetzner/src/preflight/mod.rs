//! Validates a spec against the catalogue and the project before anything is created.

mod firewalls;
mod gateway;
mod network;
mod pools;
mod products;

use std::sync::Arc;

use kedger_cloud::{Intent, Listeners, PreflightErrors, PreflightResult};
use kedger_engine::Failure;
use kedger_spec::Spec;

pub(crate) use self::network::no_network;
use crate::api::{Resource, Volume};
use crate::catalogue::{Catalogue, likely_architecture};
use crate::check::{BALANCER_TYPE, named_key};
use crate::labels::shorten;
use crate::layout;
use crate::project::{Project, name_taken};
use crate::resources::HetznerInventory;

const LARGEST_VOLUME_GB: u32 = 10_240;
/// About what the largest cluster takes to build.
const AMPLE_REQUESTS: u64 = 300;

/// What the checks share, and what they have found.
struct Review<'a> {
    spec: &'a Spec,
    listeners: Listeners,
    inventory: &'a HetznerInventory,
    catalogue: &'a Catalogue,
    offer: PreflightResult,
    errors: PreflightErrors,
}

pub(crate) async fn run(
    project: Result<&Arc<Project>, Failure>,
    spec: &Spec,
    listeners: Listeners,
    intent: Intent,
) -> Result<(PreflightResult, HetznerInventory), Vec<Failure>> {
    let project = project.map_err(|failure| vec![failure])?;
    let client = &project.client;
    let writable = async {
        Ok(match intent {
            Intent::Apply => client.prove_writable().await,
            Intent::Preview => Ok(()),
        })
    };
    let image_ids = spec.groups.iter().flat_map(|group| group.image.parse());
    let catalogue = project
        .catalogue
        .get_or_try_init(|| Catalogue::fetch(client, image_ids.collect()));
    let looked = tokio::try_join!(HetznerInventory::take(project), catalogue, writable);
    let (inventory, catalogue, writable) = looked.map_err(|failure| vec![failure])?;

    let mut review = Review {
        spec,
        listeners,
        inventory: &inventory,
        catalogue,
        offer: estimate(spec),
        errors: PreflightErrors::default(),
    };
    if let Err(failure) = writable {
        review.object(failure);
    }
    review.locations();
    review.products();
    review.pools();
    review.network();
    review.firewalls();
    review.balancer();
    review.names();
    review.ssh_key();
    review.allowance();
    if let Err(failure) = review.gateway().await {
        review.object(failure);
    }
    if let Err(failure) = review.volumes().await {
        review.object(failure);
    }
    let Review { offer, errors, .. } = review;
    errors.verdict()?;
    Ok((offer, inventory))
}

impl Review<'_> {
    fn object(&mut self, failure: Failure) {
        self.errors.raise(failure);
    }

    fn balancer(&mut self) {
        if self.spec.api.declines_balancer && self.inventory.balancer().is_some() {
            let message = "spec.api.loadBalancer.type cannot become None, since machines know the API by the load balancer's address";
            self.object(Failure::permanent(message).help("put it back, or make a new cluster"));
        }
        let listed = self.catalogue.pricing.iter();
        let listed = listed.flat_map(|pricing| &pricing.load_balancer_types);
        let listed = Vec::from_iter(listed.map(|it| it.name.as_str()));
        let wanted = layout::balancer_type(self.spec);
        if let Some(wanted) = wanted.filter(|it| !listed.is_empty() && !listed.contains(it)) {
            let message =
                format!("spec.{BALANCER_TYPE}: Hetzner has no load balancer type {wanted}");
            self.object(
                Failure::permanent(message).help(format!("use one of: {}", listed.join(", "))),
            );
        }
    }

    fn names(&mut self) {
        let (spec, inventory) = (self.spec, self.inventory);
        let naming = &inventory.project.naming;
        if spec.network_id.is_none() {
            self.name_is_free(&inventory.networks, &naming.network());
        }
        if !spec.api.declines_balancer {
            self.name_is_free(&inventory.balancers, &naming.balancer());
        }
        self.name_is_free(&inventory.ssh_keys, &naming.ssh_key());
        for role in layout::roles(spec, true) {
            self.name_is_free(&inventory.firewalls, &naming.firewall(role));
        }
        for group in &spec.groups {
            if !group.firewall_rules.is_empty() {
                self.name_is_free(&inventory.firewalls, &naming.group_firewall(&group.name));
            }
            for index in 1..=(group.min_size as usize)
                .div_ceil(crate::steps::SPREAD)
                .min(10)
            {
                let name = naming.placement_group(group.role, &group.name, index);
                self.name_is_free(&inventory.placement_groups, &name);
            }
        }
    }

    fn name_is_free<T: Resource>(&mut self, things: &[T], name: &str) {
        let other = things.iter().find(|thing| thing.name() == name);
        if let (Some(other), None) = (other, self.inventory.named(things, name)) {
            self.object(name_taken(other));
        }
    }

    /// Others' volumes are listed only while some of the cluster's are yet to be created.
    async fn volumes(&mut self) -> Result<(), Failure> {
        let (spec, inventory) = (self.spec, self.inventory);
        let mut missing = Vec::new();
        for etcd in &spec.etcd {
            for member in &etcd.members {
                let name = spec.volume_name(etcd, member);
                if member.volume_size_gb > LARGEST_VOLUME_GB {
                    let message =
                        format!("volume {name} is larger than Hetzner's {LARGEST_VOLUME_GB} GB");
                    self.object(Failure::permanent(message).help("lower its volumeSize"));
                }
                if inventory.named(&inventory.volumes, &name).is_none() {
                    missing.push(shorten(&name));
                }
            }
        }
        if !missing.is_empty() {
            let all: Vec<Volume> = inventory.project.client.list(&[]).await?;
            missing
                .iter()
                .for_each(|name| self.name_is_free(&all, name));
        }
        Ok(())
    }

    fn ssh_key(&mut self) {
        let keys = &self.inventory.ssh_keys;
        if let Some(name) = named_key(self.spec)
            && !keys.iter().any(|key| key.is_named(&name))
        {
            self.object(
                Failure::permanent(format!("the project has no SSH key named {name:?}"))
                    .help("set spec.sshKeyName to one from `hcloud ssh-key list`, or remove it"),
            );
        }
    }

    fn allowance(&mut self) {
        let left = self.inventory.project.client.remaining();
        if left < AMPLE_REQUESTS {
            self.offer.note(format!(
                "the project's rate limit has {left} requests left; after those, kedger makes one a second"
            ));
        }
    }
}

/// The preflight result as far as it is known without asking Hetzner.
pub(crate) fn estimate(spec: &Spec) -> PreflightResult {
    let architectures = spec.groups.iter().map(|group| {
        let arch = likely_architecture(&group.machine_type);
        (group.name.clone(), arch)
    });
    PreflightResult {
        architectures: architectures.collect(),
        mtu: Some(1450),
        mac_prefix: Some("86:"),
        has_controller: true,
        user_data_limit: Some(32 << 10),
        notes: layout::notes(spec),
        obstacles: Vec::new(),
        quotas: Vec::new(),
    }
}
