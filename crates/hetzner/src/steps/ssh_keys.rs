//! The SSH keys that new servers get.

use kedger_engine::{Failure, Found, Handle, Name, Work};
use kedger_spec::Spec;
use serde_json::json;

use super::Steps;
use crate::api::{Id, Resource, SshKey};
use crate::check::named_key;
use crate::labels::PROTECTED;
use crate::resources::HetznerInventory;

/// The keys that new servers get, by name.
pub(super) struct Keys {
    pub own: Handle<String>,
    pub borrowed: Vec<String>,
}

impl<'a> Steps<'a, '_> {
    /// A server without a key gets an expired root password. Operators' keys travel in user data,
    /// so they are never uploaded; those that the project has anyway are passed along.
    pub(super) fn ssh_keys(&mut self) -> Keys {
        let (inventory, spec, naming) =
            (self.inventory, &self.blueprint.spec, &self.project.naming);
        let public_key = &naming.0.ssh_key;
        let same = || inventory.ssh_keys.iter().find(|key| key.is(public_key));
        let existing = inventory.ours(&inventory.ssh_keys).next().or_else(same);
        let name = existing.map_or_else(|| naming.ssh_key(), |key| key.name().to_owned());
        let borrowed = borrowed_keys(inventory, spec, &name);
        let own = match existing {
            Some(key) if key.is(public_key) || public_key.is_empty() => self.marked_key(key),
            former => self.new_key(name, former.map(Resource::id)),
        };
        Keys { own, borrowed }
    }

    /// `former` is the key that the cluster had before a rotation.
    fn new_key(&mut self, name: String, former: Option<Id>) -> Handle<String> {
        let (project, step) = (self.project, Name::new(SshKey::KIND, &name));
        let public_key = &project.naming.0.ssh_key;
        let mut fields = json!({ "public_key": public_key });
        if self.blueprint.spec.deletion_protection {
            fields["labels"] = json!({ PROTECTED: "true" });
        }
        let work = Work::new(move |(), _| {
            let (name, fields) = (name.clone(), fields.clone());
            async move {
                if let Some(id) = former {
                    project
                        .delete::<SshKey>(id)
                        .await
                        .map_err(Failure::repeatable)?;
                }
                let key: SshKey = project.create(&name, fields).await?;
                project.ids.insert(&project.naming.ssh_key(), &key);
                Ok(name)
            }
        });
        // A project takes each key only once, under whatever name.
        let work = work.or_look(move |()| async move {
            let keys: Vec<SshKey> = project.client.list(&[]).await?;
            let same = match keys.into_iter().find(|key| key.is(public_key)) {
                None if former.is_none() => project.find(&project.naming.ssh_key()).await?,
                same => same,
            };
            let same = same.inspect(|key| project.ids.insert(&project.naming.ssh_key(), key));
            Ok(same.map(|key| key.name().to_owned()))
        });
        let found = match former {
            Some(_) => Found::Differs("replace it with the cluster's new key".to_owned()),
            None => Found::Missing("the cluster's own".to_owned()),
        };
        self.graph.ensure(step, (), found, work)
    }

    /// The key carries the deletion protection label, since it is the first resource to be created.
    fn marked_key(&mut self, key: &'a SshKey) -> Handle<String> {
        let (project, protected) = (self.project, self.blueprint.spec.deletion_protection);
        let found = if key.label(PROTECTED).is_some() == protected || !self.inventory.owns(key) {
            Found::Matches(key.name().to_owned())
        } else {
            let how = if protected { "" } else { "not " };
            Found::Differs(format!(
                "mark the cluster as {how}protected against deletion"
            ))
        };
        let work = Work::new(move |(), _| async move {
            let mut labels = key.labels().clone();
            labels.remove(PROTECTED);
            labels.extend(protected.then(|| (PROTECTED.to_owned(), "true".to_owned())));
            project.client.relabel::<SshKey>(key.id(), &labels).await?;
            Ok(key.name().to_owned())
        });
        self.graph
            .ensure(Name::new(SshKey::KIND, key.name()), (), found, work)
    }
}

/// The names of the project's keys that servers get besides the cluster's `own`.
pub(super) fn borrowed_keys(inventory: &HetznerInventory, spec: &Spec, own: &str) -> Vec<String> {
    let named = named_key(spec);
    let borrowed = inventory.ssh_keys.iter().filter(|key| {
        let wanted = named.as_ref().is_some_and(|name| key.is_named(name))
            || spec.ssh_public_keys.iter().any(|line| key.is(line));
        wanted && key.name() != own
    });
    borrowed.map(|key| key.name().to_owned()).collect()
}
