//! Exports credentials for kubeconfigs.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kedger_engine::Failure;
use kedger_pki::{Access, Request, Usage};
use kedger_spec::Spec;

use crate::{Error, Kedger};

/// How long an exported administrator's certificate lasts, as in kOps.
pub const ADMIN_LIFETIME: Duration = Duration::from_secs(18 * 3600);
/// How far a control plane's clock may lag behind this computer's.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A user who has only the permissions that the cluster's RBAC bindings grant.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    pub lifetime: Duration,
}

/// Which address kubectl uses for the API, and which user if it gets no credential.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// Whether to use the address that the cluster's own machines use.
    pub internal: bool,
    /// A user that the kubeconfig has already.
    pub user: Option<String>,
}

impl Kedger {
    /// Applies `route` to `access`.
    pub async fn reroute(&self, mut access: Access, route: &Route) -> Result<Access, Error> {
        if route.internal && self.api_server.is_none() {
            let (cluster, record) = self.quiet().open(&access.name).await?;
            access.server = format!("https://{}", cluster.api(&record)?.internal);
        }
        access.user.clone_from(&route.user);
        Ok(access)
    }

    /// How to reach a cluster's API, with an admin credential if `admin` gives its lifetime. It
    /// needs only the state store.
    pub async fn access(&self, name: &str, admin: Option<Duration>) -> Result<Access, Error> {
        let (cluster, record) = self.quiet().open(name).await?;
        Ok(cluster.access(
            &cluster.api(&record)?,
            admin.map(|lifetime| ("admin", lifetime)),
        )?)
    }

    /// The same with a certificate for a named user. It cannot be revoked before it expires.
    pub async fn access_as(&self, name: &str, user: &User) -> Result<Access, Error> {
        for word in user.groups.iter().chain([&user.name]) {
            if word.is_empty() || word.contains(char::is_control) || word.starts_with("system:") {
                let failure = Failure::permanent(format!("{word:?} cannot be a user or a group"));
                return Err(failure.help("names that begin with system: are Kubernetes' own; --admin gives every right").into());
            }
        }
        let (cluster, record) = self.quiet().open(name).await?;
        let now = Timestamp::now();
        let request = Request {
            common_name: user.name.clone(),
            organizations: user.groups.clone(),
            usage: Usage::Client,
            names: Vec::new(),
            not_before: now - SKEW,
            not_after: now
                .saturating_add(user.lifetime)
                .map_err(Failure::permanent)?,
        };
        Ok(Access {
            client: Some(cluster.keys.kubernetes.issue(&request)?),
            ..cluster.access(&cluster.api(&record)?, None)?
        })
    }

    /// The same with no secret in it: kubectl logs in at the cluster's identity provider.
    pub async fn access_by_oidc(&self, name: &str) -> Result<Access, Error> {
        let (cluster, record) = self.quiet().open(name).await?;
        Ok(Access {
            plugin: Some(login_arguments(&cluster.spec)?),
            ..cluster.access(&cluster.api(&record)?, None)?
        })
    }
}

/// What kubectl runs: the plug-in kubelogin, which uses PKCE where the provider offers it.
fn login_arguments(spec: &Spec) -> Result<Vec<String>, Failure> {
    let oidc = spec.oidc.as_ref().ok_or_else(|| {
        Failure::permanent(format!("{} has no identity provider", spec.name)).help(
            "set oidcIssuerURL and oidcClientID under spec.kubeAPIServer, and update the cluster",
        )
    })?;
    let mut arguments = Vec::from(["kubectl", "oidc-login", "get-token"].map(str::to_owned));
    arguments.push(format!("--oidc-issuer-url={}", oidc.issuer_url));
    arguments.push(format!("--oidc-client-id={}", oidc.client_id));
    // A provider gives these claims only to a client that asks for the scope of the same name.
    let claims = [&oidc.username_claim, &oidc.groups_claim]
        .into_iter()
        .flatten();
    let scopes = claims.filter(|claim| ["email", "groups"].contains(&claim.as_str()));
    arguments.extend(scopes.map(|scope| format!("--oidc-extra-scope={scope}")));
    Ok(arguments)
}
