//! The keypair, and the application credential of the cluster's add-ons.

use kedger_engine::{Done, Failure, Found, Name, Work};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Steps, found};
use crate::layout::OwnCredential;
use crate::model::{Credential, Keypair, Resource};
use crate::notes::Topic;
use crate::project::{Project, not_created};
use crate::resources::credentials;

impl<'a> Steps<'a, '_> {
    /// The name of the keypair for new servers, and the step that makes it.
    pub(super) fn keypair(&mut self) -> (Option<String>, Option<Done>) {
        let (inventory, marks) = (self.inventory, &self.project.marks);
        let Some((purpose, key)) = self.layout.keypair(self.spec, &marks.0.ssh_key) else {
            return (self.layout.settings.ssh_key_name.clone(), None);
        };
        let existing = inventory.find(&inventory.keypairs, &purpose);
        // A keypair is its user's, so a colleague needs one only to make a server.
        let machines = || self.blueprint.machines.iter();
        if existing.is_none() && machines().all(|plan| inventory.server(&plan.name).is_some()) {
            return (None, None);
        }
        let name = marks.name(&purpose);
        let fields = json!({ "name": name, "public_key": key });
        let names = (name.clone(), purpose);
        let step =
            self.simple::<Keypair, _>(names, found(existing, ""), (), move |()| fields.clone());
        (Some(name), Some(step.done()))
    }

    pub(super) fn credential(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        let Some(own) = &self.layout.credential else {
            return;
        };
        // Keystone shows a colleague's credential to nobody else, so the note has to be trusted.
        let exists = own.user != inventory.session.user_id
            || inventory.credentials.is_none()
            || inventory
                .credentials
                .iter()
                .flatten()
                .any(|one| one.name == own.name);
        let found = match exists {
            true => Found::Matches(()),
            false => Found::Missing("for the add-ons, in place of your own login".to_owned()),
        };
        let work =
            Work::new(move |(), _| make_credential(project, own)).or_look(move |()| async move {
                let all = credentials(project, &own.user).await?;
                Ok(all
                    .iter()
                    .flatten()
                    .any(|one| one.name == own.name)
                    .then_some(()))
            });
        let step = self
            .graph
            .ensure(Name::new(Credential::KIND, &own.name), (), found, work);
        self.paths.push(step.done());
    }
}

/// kedger supplies the secret, which Keystone would otherwise tell only once.
async fn make_credential(project: &Project, own: &OwnCredential) -> Result<(), Failure> {
    let (marks, topic) = (&project.marks, Topic::Credential(&own.name));
    project.notes.set(topic, &own.user).await?;
    let body = json!({ Credential::KEY: {
        "name": own.name,
        "description": marks.description("add-ons"),
        "secret": marks.0.secret.expose_secret(),
    } });
    let path = Credential::path(&own.user);
    let request = project
        .client
        .post::<Value>(Credential::SERVICE, &path, "", &body);
    match project.making(request).await? {
        Ok(_) => Ok(()),
        Err(error) if matches!(error.status, Some(400 | 403 | 404)) => {
            project.notes.remove_note(topic, &own.user).await?;
            let help = "set spec.cloudConfig.openstack.applicationCredential to false to give the add-ons your own login";
            Err(Failure::from(error).help(help))
        }
        Err(error) => Err(not_created(error)),
    }
}
