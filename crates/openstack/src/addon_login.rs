//! Which login the add-ons hold. It is the first of these that there is:
//!
//! 1. The application credential that the operator names for the cluster.
//! 2. One that kedger makes, unless one was named earlier or the manifest forbids it.
//! 3. The one that the cluster holds.
//! 4. The operator's own, if the manifest asks for that.
//!
//! The same goes for a client certificate, except that kedger makes none.

use async_trait::async_trait;
use kedger_cloud::{AddonCredential, Owner, SecretData};
use kedger_engine::{Failure, Nature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};

use crate::addons::{Account, Login, SECRET, held_certificate, held_login};
use crate::api::Client;
use crate::cloud::OpenStackCloud;
use crate::credentials::{ClientCertificate, Method, Named, Scope};
use crate::layout::Layout;
use crate::marks::fingerprint;
use crate::model::{Credential, Resource};
use crate::notes::Topic;
use crate::project::Project;
use crate::stock::credentials;

const ID: &str = "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_ID";
const PROOF: &str = "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_SECRET";
const CERTIFICATE: &str = "KEDGER_CLUSTER_OS_CERT";

pub(crate) type Held = (Method, Option<Scope>);

/// The application credential that the operator's variables name for the cluster.
pub(crate) fn named(owner: &Owner) -> Result<Option<Method>, Failure> {
    let variables = owner.variables();
    let get = |name| {
        variables
            .get(name)
            .map(|it| it.trim())
            .filter(|it| !it.is_empty())
    };
    match (get(ID), get(PROOF)) {
        (None, None) => Ok(None),
        (Some(id), Some(secret)) => Ok(Some(Method::ApplicationId {
            id: id.to_owned(),
            secret: secret.into(),
        })),
        _ => {
            Err(Failure::permanent(format!("only one of {ID} and {PROOF} is set")).help("set both"))
        }
    }
}

/// The client certificate that the operator names for the cluster, in one file with its key.
pub(crate) fn named_certificate(owner: &Owner) -> Result<Option<ClientCertificate>, Failure> {
    let Some(path) = owner
        .variables()
        .remove(CERTIFICATE)
        .filter(|it| !it.is_empty())
    else {
        return Ok(None);
    };
    let unusable = |cause: &dyn std::fmt::Display| {
        Failure::permanent(format!(
            "{CERTIFICATE} must name a PEM file with a certificate and its key: {cause}"
        ))
    };
    let text = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
    let text = text.replace(['\u{feff}', '\r'], "");
    CertificateDer::from_pem_slice(text.as_bytes())
        .map_err(|_| unusable(&"it has no certificate"))?;
    PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| unusable(&"it has no unencrypted key"))?;
    Ok(Some(ClientCertificate {
        chain_pem: text.clone(),
        key_pem: text.into(),
    }))
}

pub(crate) fn choose_certificate<'a>(
    project: &'a Project,
    layout: &'a Layout,
    held: Option<&'a ClientCertificate>,
) -> Result<Option<&'a ClientCertificate>, Failure> {
    let operators = project.client.credentials().client_certificate.as_ref();
    match layout.named_certificate.as_ref().or(held) {
        None if operators.is_some() && layout.settings.own_credential => Err(Failure::permanent(
            "you log in with a client certificate, and the add-ons have none",
        )
        .help(format!(
            "set {CERTIFICATE} to a PEM file with a certificate for them and its key"
        ))),
        chosen => Ok(chosen.or(operators)),
    }
}

pub(crate) fn none_to_give() -> Failure {
    Failure::permanent("the add-ons need a credential, and this login may not make an application credential for them")
        .help(format!("set {ID} and {PROOF} to one; or set spec.cloudConfig.openstack.applicationCredential to false, which gives them your own login"))
}

impl Project {
    /// The name of the application credential that kedger makes with a secret.
    pub fn credential_name(&self, secret: &SecretString) -> String {
        self.marks.name(&fingerprint(secret.expose_secret()))
    }

    /// Keystone's reason for refusing a login, if it does.
    pub async fn refusal_of(&self, (method, scope): Held) -> Result<Option<Failure>, Failure> {
        let mut credentials = self.client.credentials().clone();
        (credentials.method, credentials.scope) = (method, scope);
        credentials.source = format!("the Secret kube-system/{SECRET}");
        match Client::new(credentials)?.session().await {
            Err(failure) if failure.nature != Nature::Permanent => Err(failure),
            outcome => Ok(outcome.err()),
        }
    }

    /// Whether an application credential that kedger made still logs in.
    pub async fn still_works(&self, user: &str, secret: &SecretString) -> Result<bool, Failure> {
        let method = Method::ApplicationName {
            name: self.credential_name(secret),
            user: Named::Id(user.to_owned()),
            secret: secret.clone(),
        };
        Ok(self.refusal_of((method, None)).await?.is_none())
    }
}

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
        // It stands in until the cluster's API has told what the cluster holds.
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

fn choose<'a>(
    project: &'a Project,
    layout: &'a Layout,
    held: Option<&'a Held>,
) -> Option<Login<'a>> {
    let own = layout.credential.as_ref().map(|own| Login::Own {
        user_id: &own.user,
        name: &own.name,
        secret: project.marks.0.secret.expose_secret(),
    });
    let wants_operators = !layout.settings.own_credential;
    let is_kedgers = |method: &Method| matches!(method, Method::ApplicationName { name, .. } if name.starts_with(&project.marks.name("")));
    let held = held.filter(|(method, _)| !(wants_operators && is_kedgers(method)));
    let named = layout
        .named_login
        .as_ref()
        .map(|method| Login::Given(method, None));
    let held = held.map(|(method, scope)| Login::Given(method, scope.as_ref()));
    named
        .or(own)
        .or(held)
        .or(wants_operators.then_some(Login::Operators))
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
                .strike(Topic::Credential(&name), &user)
                .await?;
        }
        Ok(())
    }
}
