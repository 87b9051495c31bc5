//! Finding out which part of a login Keystone refuses.

use kedger_engine::Failure;
use secrecy::SecretString;
use serde_json::Value;

use super::Error;
use super::http::TOKENS;
use super::keystone::Keystone;
use crate::credentials::{Credentials, Method, Scope};

impl Keystone {
    /// Keystone has one answer for a wrong password and a wrong project. A login without the
    /// project tells them apart.
    pub async fn explain(&self, error: Error) -> Failure {
        let Credentials {
            method,
            scope,
            auth_url,
            ..
        } = &self.credentials;
        // Keystone answers 404 for an unknown token or application credential, in its own words.
        let is_unknown = error.status == Some(404)
            && ["token", "credential", "trust"].iter().any(|word| {
                let message = error.message.to_lowercase().replace(TOKENS, "");
                message.contains(word)
            });
        if matches!(error.status, Some(404 | 405)) && !is_unknown {
            return Failure::permanent(format!("there is no Keystone at {auth_url}"))
                .with("answer", &error.failure.message)
                .help("take OS_AUTH_URL or auth_url from the dashboard's API Access page");
        }
        if error.status != Some(401) && !is_unknown {
            return error.into();
        }
        if let Some(scope) = scope
            && let Ok(reply) = self.issue(Some("unscoped".into())).await
        {
            let failure = Failure::permanent(match scope {
                Scope::Project(project) => format!("the user has no project {project}"),
                Scope::Trust(id) => format!("the user cannot use the trust {id:?}"),
            });
            return self.offer_projects(failure, &reply.subject).await;
        }
        let (what, help) = refused(method);
        Failure::permanent(format!("Keystone does not accept {what}"))
            .with("endpoint", auth_url)
            .with("answer", error.message)
            .help(help)
    }

    pub async fn offer_projects(&self, failure: Failure, token: &SecretString) -> Failure {
        let reply = self.get("auth/projects", token).await;
        let body = reply.map(|reply| reply.body).unwrap_or_default();
        let line = |project: &Value| {
            let [name, id, domain] = ["name", "id", "domain_id"].map(|key| project[key].as_str());
            Some(format!("{} (ID {}, domain ID {})", name?, id?, domain?))
        };
        let projects = body["projects"].as_array();
        if projects.is_some_and(Vec::is_empty) {
            return failure.help("the user has none: ask the cloud's operators for a role in one");
        }
        let lines: Vec<_> = projects.into_iter().flatten().filter_map(line).collect();
        failure
            .with("projects", lines.join("\n"))
            .help("set OS_PROJECT_ID, or project_id in clouds.yaml")
    }
}

pub(super) fn no_project() -> Failure {
    Failure::permanent("the credentials for OpenStack name no project")
}

/// What was rejected, and the help text.
fn refused(method: &Method) -> (String, &'static str) {
    let application = "check its secret, and that it has not expired or been deleted";
    match method {
        Method::Password { user, .. } => (
            format!("the password of the user {user}"),
            "check the password, the user's name and the user's domain",
        ),
        Method::ApplicationId { id, .. } => {
            (format!("the application credential {id:?}"), application)
        }
        Method::ApplicationName { name, user, .. } => (
            format!("the application credential {name:?} of the user {user}"),
            application,
        ),
        Method::Token(_) => (
            "the token".to_owned(),
            "it may have expired: get another with `openstack token issue`",
        ),
    }
}
