//! Giving the add-ons their login, and revoking former ones.

use async_trait::async_trait;
use kedger_cloud::{AddonCredential, SecretData};
use kedger_engine::Failure;
use secrecy::SecretString;

use super::OpenStackCloud;
use crate::addon_login::{ID, PROOF, choose, choose_certificate, none_to_give};
use crate::addons::{Account, Login, SECRET, held_certificate, held_login};
use crate::credentials::Method;
use crate::model::{Credential, Resource};
use crate::notes::Topic;
use crate::resources::credentials;

impl OpenStackCloud {
    /// Calls `work` with what the add-ons are made from.
    pub fn with_account<T>(
        &self,
        work: impl FnOnce(&Account) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (project, layout, held) = (
            self.project()?,
            self.layout()?,
            self.reviewed().held.clone(),
        );
        let floating = layout.service_floating.as_ref();
        let certificate = self.reviewed().held_certificate.clone();
        // A placeholder until the cluster's current credential has been read from its API.
        let unknown = Login::Own {
            user_id: "",
            name: "",
            secret: "",
        };
        work(&Account {
            cluster_id: &project.marks.0.id,
            credentials: project.client.credentials(),
            private_roots: layout.private_roots.as_deref(),
            region: layout.region.as_deref(),
            login: choose(project, &layout, held.as_ref()).unwrap_or(unknown),
            client_certificate: choose_certificate(project, &layout, certificate.as_ref())
                .unwrap_or_default(),
            settings: &layout.settings,
            has_balancers: layout.service_provider.is_some(),
            balancer_provider: layout.service_provider.as_deref(),
            shares_network: layout.borrowed_network.is_some(),
            floating_network_id: floating.map(|floating| floating.network.as_str()),
            floating_subnet_id: floating.and_then(|floating| floating.subnet.as_deref()),
            zones_differ: layout.zones_differ,
        })
    }
}

#[async_trait]
impl AddonCredential for OpenStackCloud {
    fn secret_name(&self) -> &'static str {
        SECRET
    }

    fn keep(&self, held: Option<&SecretData>) -> Result<(), Failure> {
        let (held, certificate) = (held.and_then(held_login), held.and_then(held_certificate));
        choose_certificate(self.project()?, &*self.layout()?, certificate.as_ref())?;
        self.reviewed().held_certificate = certificate;
        let chosen = choose(self.project()?, &*self.layout()?, held.as_ref()).map(drop);
        self.reviewed().held = held;
        chosen.ok_or_else(none_to_give)
    }

    async fn refusal(&self, held: &SecretData) -> Result<Option<Failure>, Failure> {
        let unreadable =
            || Failure::permanent(format!("the Secret kube-system/{SECRET} holds no login"));
        let refusal = match held_login(held) {
            Some(login) => self.project()?.refusal_of(login).await?,
            None => Some(unreadable()),
        };
        Ok(refusal.map(|failure| failure.with_other_help(format!(
            "`kedger update cluster --yes` replaces a credential that kedger made; for any other, first set {ID} and {PROOF}"
        ))))
    }

    fn control_plane_files(&self) -> Result<SecretData, Failure> {
        self.with_account(|account| account.control_plane_files())
    }

    async fn revoke_former(&self, secrets: &[SecretString]) -> Result<(), Failure> {
        let project = self.project()?;
        let in_use = self.with_account(|account| {
            Ok(match account.login {
                Login::Own { name, .. } => Some(name.to_owned()),
                Login::Given(Method::ApplicationName { name, .. }, _) => Some(name.clone()),
                _ => None,
            })
        })?;
        let (session, secret) = (project.client.session().await?, &project.marks.0.secret);
        for (name, user) in project.notes.credentials() {
            if Some(&name) == in_use.as_ref() {
                match name == project.credential_name(secret) {
                    true => continue,
                    false => return Err(none_to_give().with("replacing", name)),
                }
            }
            if user == session.user_id && session.may_make_credentials {
                let mut own = credentials(project, &user).await?.into_iter().flatten();
                if let Some(credential) = own.find(|one| one.name == name) {
                    let path = format!("{}/{}", Credential::path(&user), credential.id);
                    let deleting = project.client.delete(Credential::SERVICE, &path).await;
                    deleting.map_err(|error| Failure::from(error).repeatable())?;
                }
            } else if let Some(secret) =
                (secrets.iter().chain([secret])).find(|it| project.credential_name(it) == name)
                && project.still_works(&user, secret).await?
            {
                let failure = Failure::permanent(format!(
                    "the former application credential {name} still logs in, and only its user can delete it"
                ));
                return Err(failure.help(format!(
                    "as the user {user}, run `openstack application credential delete {name}`; then run this again"
                )));
            }
            project
                .notes
                .remove_note(Topic::Credential(&name), &user)
                .await?;
        }
        Ok(())
    }
}
