//! Which credential the add-ons use. It is the first of these that is available:
//!
//! 1. The application credential that the operator supplies for the cluster.
//! 2. One that kedger creates, unless one was supplied earlier or the manifest forbids it.
//! 3. The one that the cluster already has.
//! 4. The operator's own, if the manifest asks for that.
//!
//! The same goes for a client certificate, except that kedger creates none.

use std::collections::BTreeMap;

use kedger_cloud::Owner;
use kedger_engine::{Failure, FailureKind};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};

use crate::addons::{Login, SECRET};
use crate::api::Client;
use crate::credentials::{ClientCertificate, Method, Named, Scope};
use crate::layout::Layout;
use crate::marks::fingerprint;
use crate::project::Project;

pub(crate) const ID: &str = "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_ID";
pub(crate) const PROOF: &str = "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_SECRET";
const CERTIFICATE: &str = "KEDGER_CLUSTER_OS_CERT";

pub(crate) type Held = (Method, Option<Scope>);

/// The application credential that the operator's variables name for the cluster.
pub(crate) fn named(owner: &Owner) -> Result<Option<Method>, Failure> {
    let variables = BTreeMap::from_iter(owner.environment.variables());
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

/// The client certificate that the operator supplies for the cluster, in one file with its key.
pub(crate) fn named_certificate(owner: &Owner) -> Result<Option<ClientCertificate>, Failure> {
    let Some(path) = owner
        .environment
        .get(CERTIFICATE)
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
    /// The name of the application credential that kedger creates with a secret.
    pub fn credential_name(&self, secret: &SecretString) -> String {
        self.marks.name(&fingerprint(secret.expose_secret()))
    }

    /// Keystone's reason for refusing a login, if it does.
    pub async fn refusal_of(&self, (method, scope): Held) -> Result<Option<Failure>, Failure> {
        let mut credentials = self.client.credentials().clone();
        (credentials.method, credentials.scope) = (method, scope);
        credentials.source = format!("the Secret kube-system/{SECRET}");
        match Client::new(credentials)?.session().await {
            Err(failure) if failure.kind != FailureKind::Permanent => Err(failure),
            outcome => Ok(outcome.err()),
        }
    }

    /// Whether an application credential that kedger created still logs in.
    pub async fn still_works(&self, user: &str, secret: &SecretString) -> Result<bool, Failure> {
        let method = Method::ApplicationName {
            name: self.credential_name(secret),
            user: Named::Id(user.to_owned()),
            secret: secret.clone(),
        };
        Ok(self.refusal_of((method, None)).await?.is_none())
    }
}

pub(crate) fn choose<'a>(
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
