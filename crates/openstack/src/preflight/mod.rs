//! Validates a spec against the cloud's catalogue and the project before anything is created.

mod balancer;
mod image;
mod needs;
mod network;
mod products;
mod quota;
mod resolvers;

use std::sync::Arc;

use kedger_cloud::{Listeners, PreflightErrors, PreflightResult};
use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::{Group, Spec};

use crate::addon_login;
use crate::api::Service;
use crate::catalogue::{Catalogue, exactly};
use crate::layout::{GroupLayout, Layout, OwnCredential};
use crate::marks::GROUP_KEY;
use crate::model::{Keypair, Resource, SecurityGroup};
use crate::notes::Topic;
use crate::project::Project;
use crate::resources::OpenStackInventory;
use crate::settings::{GroupSettings, Settings};

/// Nova takes 65,535 characters of base64.
const USER_DATA_LIMIT: usize = 65_535 / 4 * 3;

/// What the checks share, what they have chosen, and what they have found.
struct Review<'a> {
    spec: &'a Spec,
    listeners: Listeners,
    inventory: &'a OpenStackInventory,
    catalogue: &'a Catalogue,
    layout: Layout,
    offer: PreflightResult,
    errors: PreflightErrors,
}

pub(crate) async fn run(
    project: &Arc<Project>,
    spec: &Spec,
    listeners: Listeners,
) -> Result<(PreflightResult, Layout, OpenStackInventory), Vec<Failure>> {
    let client = &project.client;
    let looking = async {
        project.check_location().await?;
        let (inventory, catalogue) = tokio::try_join!(
            OpenStackInventory::take_whole(project),
            Catalogue::fetch(client, spec)
        )?;
        let mut layout = Layout {
            settings: Settings::of(spec)?,
            microversion: client.microversion(Service::Compute).await?,
            region: inventory.session.region.clone(),
            private_roots: client.private_roots(),
            front_address: inventory
                .port(crate::marks::API)
                .and_then(|port| port.address().ok()),
            ..Layout::default()
        };
        for group in &spec.groups {
            let settings = GroupSettings::of(group)?;
            layout.groups.insert(
                group.name.clone(),
                GroupLayout {
                    settings,
                    ..GroupLayout::default()
                },
            );
        }
        Ok((inventory, catalogue, layout))
    };
    let (inventory, catalogue, layout) = looking.await.map_err(|failure| vec![failure])?;
    let mut review = Review {
        spec,
        listeners,
        inventory: &inventory,
        catalogue: &catalogue,
        layout,
        offer: estimate(spec),
        errors: PreflightErrors::default(),
    };
    review.zones();
    review.flavors_and_images();
    review.storage();
    review.driver();
    review.network();
    review.resolvers();
    review.balancers();
    review.reach();
    review.security_groups();
    review.keypair();
    review.twins();
    let outcomes = [review.credential().await, review.quotas().await];
    outcomes
        .into_iter()
        .for_each(|outcome| _ = review.take(outcome));
    let Review {
        offer,
        layout,
        errors,
        ..
    } = review;
    errors.verdict()?;
    Ok((offer, layout, inventory))
}

impl Review<'_> {
    fn object(&mut self, failure: Failure) {
        self.errors.raise(failure);
    }

    /// Returns the value, or records the error.
    fn take<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.object(failure)).ok()
    }

    /// A flavor or image that the cloud has withdrawn does not block a group that has all its machines.
    fn object_if_lacking(&mut self, group: &Group, failure: Failure) {
        if self.lacking(group).0 > 0 {
            return self.object(failure);
        }
        self.add_obstacle(group, failure);
    }

    /// Keeps a rolling update from deleting the group's machines.
    fn add_obstacle(&mut self, group: &Group, failure: Failure) {
        self.offer.note(format!(
            "{} could get no new machine: {}",
            group.name, failure.message
        ));
        self.offer.obstacles.push((group.name.clone(), failure));
    }

    /// A choice that was noted for a cluster that has servers by now.
    fn noted(&self, topic: Topic) -> Option<String> {
        let inventory = self.inventory;
        inventory.ours(&inventory.servers).next()?;
        inventory.project.notes.get(topic)
    }

    /// How many of a group's servers are yet to be created, and how many of those replace a lost one.
    fn lacking(&self, group: &Group) -> (u64, u64) {
        let servers = self.inventory.ours(&self.inventory.servers);
        let servers = servers.filter(|server| server.metadata.get(GROUP_KEY) == Some(&group.name));
        let (lost, sound): (Vec<_>, Vec<_>) = servers.partition(|server| server.is_lost());
        let lacking = u64::from(group.min_size).saturating_sub(sound.len() as u64);
        (lacking, lacking.min(lost.len() as u64))
    }

    fn security_groups(&mut self) {
        let inventory = self.inventory;
        for group in self.layout.groups.values_mut() {
            for name in &group.settings.additional_security_groups {
                match exactly(&inventory.security_groups, SecurityGroup::KIND, name) {
                    Ok(found) => group.security_groups.push(found.id.clone()),
                    Err(failure) => self.errors.raise(failure),
                }
            }
        }
    }

    fn keypair(&mut self) {
        let Some(name) = &self.layout.settings.ssh_key_name else {
            return;
        };
        if let Err(failure) = exactly(&self.inventory.keypairs, Keypair::KIND, name) {
            let failure = failure.help("set spec.sshKeyName to one of yours, or remove it");
            for group in &self.spec.groups {
                self.object_if_lacking(group, failure.clone());
            }
        }
    }

    fn twins(&mut self) {
        let inventory = self.inventory;
        for volume in inventory.ours(&inventory.volumes) {
            let purpose = inventory.project.marks.purpose(volume).unwrap_or_default();
            if let Some(used) = inventory
                .find(&inventory.volumes, purpose)
                .filter(|used| used.id != volume.id)
            {
                let (name, twin, used) = (volume.name(), &volume.id, &used.id);
                self.offer.note(format!("volume {twin} is marked as {name} too; the cluster uses {used}, and only delete removes either"));
            }
        }
    }

    /// Chooses whether kedger creates the add-ons' credential, and as which user.
    async fn credential(&mut self) -> Result<(), Failure> {
        let (inventory, project) = (self.inventory, &self.inventory.project);
        self.layout.named_certificate = addon_login::named_certificate(&project.marks.0)?;
        if self.noted(Topic::Api).is_none() {
            addon_login::choose_certificate(project, &self.layout, None)?;
        }
        if let Some(method) = addon_login::named(&project.marks.0)? {
            self.layout.named_login = Some(method.clone());
            let refusal = project.refusal_of((method, None)).await?;
            return refusal.map_or(Ok(()), |failure| {
                Err(Failure::permanent(
                    "Keystone refuses the credential in KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_*",
                )
                .with("evidence", failure.message))
            });
        }
        if !self.layout.settings.own_credential || self.noted(Topic::Login).is_some() {
            return Ok(());
        }
        let (secret, me) = (&project.marks.0.secret, &inventory.session.user_id);
        let name = project.credential_name(secret);
        let may_make = inventory.session.may_make_credentials && inventory.credentials.is_some();
        let is_mine = inventory
            .credentials
            .iter()
            .flatten()
            .any(|one| one.name == name);
        // A colleague's credential ends when they leave. Not every login can list this user's own.
        let noted = match project
            .notes
            .get(Topic::Credential(&name))
            .filter(|_| !is_mine)
        {
            Some(user) if project.still_works(&user, secret).await? => Some(user),
            _ => None,
        };
        match noted.or((is_mine || may_make).then(|| me.clone())) {
            Some(user) => self.layout.credential = Some(OwnCredential { name, user }),
            // A cluster that has been built may already have a credential.
            None if self.noted(Topic::Api).is_none() => return Err(addon_login::none_to_give()),
            None => {}
        }
        Ok(())
    }
}

/// The preflight result as far as it is known without asking OpenStack.
pub(crate) fn estimate(spec: &Spec) -> PreflightResult {
    let architectures = spec
        .groups
        .iter()
        .map(|group| (group.name.clone(), Arch::Amd64));
    PreflightResult {
        architectures: architectures.collect(),
        has_controller: true,
        user_data_limit: Some(USER_DATA_LIMIT),
        ..PreflightResult::default()
    }
}
