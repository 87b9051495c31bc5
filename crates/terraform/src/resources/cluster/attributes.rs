//! The inputs and outputs of a `kedger_cluster`.

use std::time::Duration;

use kedger_cluster::{Error, Phase, Update};
use kedger_engine::Failure;
use kedger_pki::Secret;
use kedger_spec::{Document, Source};
use kedger_state::terraform::{CREDENTIALS, STATE};

use crate::plugin::{Attribute, Kind, Object};
use crate::resources::diagnostics::{ALIASES, MANIFESTS};
use crate::resources::session::Session;
use crate::resources::{ID, NAME, OF_IDENTITY};

const PHASE: &str = "phase";
const TIMEOUT: &str = "timeout";
const KEEP_OUTDATED: &str = "keep_outdated";
pub const DELETE_VOLUMES: &str = "delete_volumes";
const TOKEN_VERSION: &str = "token_version";
pub const CLIENT_CERTIFICATE: &str = "client_certificate";
pub const VERSION: &str = "kubernetes_version";
pub const HOST: &str = "host";
pub const CA_CRT: &str = "ca_crt";
pub const TOKEN: &str = "token";
pub const KUBECONFIG: &str = "kubeconfig";
pub const CLIENT_CRT: &str = "client_crt";
pub const CLIENT_KEY: &str = "client_key";
pub const DRIFT: &str = "drift";

/// The two lines of `drift` that only an apply clears.
pub const UNFINISHED: &str = "finish the last apply";
pub const NEVER_FINISHED: &str = "finish the first apply";
const USUAL_TIMEOUT: Duration = Duration::from_mins(20);
const CLIENT_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);

#[rustfmt::skip]
pub const ATTRIBUTES: &[Attribute] = &[
    Attribute::required(OF_IDENTITY, Kind::Text, "The state of a kedger_checkpoint. With another, the cluster is replaced.").sensitive(),
    Attribute::required(MANIFESTS, Kind::TextMap, "The Cluster, its InstanceGroups and its SSHCredentials in YAML or JSON, by the names that messages are to use."),
    Attribute::optional(CREDENTIALS, Kind::TextMap, "The cloud's variables, such as HCLOUD_TOKEN. They come before the environment's.").sensitive(),
    Attribute::optional(TOKEN_VERSION, Kind::Text, "With another value comes another token, and the old one is revoked."),
    Attribute::optional(TIMEOUT, Kind::Text, "How long an update or a deletion may take, apart from replacing machines: 20m, unless this says otherwise."),
    Attribute::optional(PHASE, Kind::Text, "How far an apply goes: infrastructure, or by default cluster."),
    Attribute::optional(KEEP_OUTDATED, Kind::Flag, "Leaves machines that need replacing to `kedger rolling-update cluster`."),
    Attribute::optional(DELETE_VOLUMES, Kind::Flag, "Has a destroy also delete the volumes of PersistentVolumeClaims, with their data."),
    Attribute::optional(CLIENT_CERTIFICATE, Kind::Flag, "Also exports client_crt and client_key."),
    Attribute::optional(ALIASES, Kind::TextMap, "Words of messages, such as spec.networkID, and what a module calls them."),
    Attribute::computed(ID, Kind::Text, "The identity's ID."),
    Attribute::computed(NAME, Kind::Text, "The cluster's name."),
    Attribute::computed(VERSION, Kind::Text, "The version that the cluster runs."),
    Attribute::computed(HOST, Kind::Text, "The API's URL."),
    Attribute::computed(CA_CRT, Kind::Text, "The certificates by which to trust it, as PEM."),
    Attribute::computed(TOKEN, Kind::Text, "A bearer token with every right, which does not expire.").sensitive(),
    Attribute::computed(KUBECONFIG, Kind::Text, "A kubeconfig with that token.").sensitive(),
    Attribute::computed(CLIENT_CRT, Kind::Text, "With client_certificate, an administrator's certificate as PEM. It cannot be revoked.").sensitive(),
    Attribute::computed(CLIENT_KEY, Kind::Text, "Its private key, as PEM.").sensitive(),
    Attribute::computed(DRIFT, Kind::TextList, "What it would take to bring the cluster back to its manifests."),
    Attribute::computed(STATE, Kind::Text, "All that kedger stores of the cluster, with its keys.").sensitive(),
];

/// The attributes that control how an apply runs.
pub struct Settings {
    pub phase: Phase,
    pub timeout: Duration,
    pub replaces_machines: bool,
    pub token_version: String,
}

impl Settings {
    pub fn of(resource: &Object) -> Result<Self, Error> {
        let phase = match resource.text(PHASE) {
            None | Some("cluster") => Phase::Cluster,
            Some("infrastructure") => Phase::Infrastructure,
            Some(_) => Err(Failure::permanent(
                "phase must be infrastructure or cluster",
            ))?,
        };
        let timeout = resource.text(TIMEOUT).map(kedger_spec::parse_duration);
        let timeout = timeout.unwrap_or(Ok(USUAL_TIMEOUT));
        Ok(Self {
            phase,
            timeout: timeout.map_err(|why| Failure::permanent(format!("timeout: {why}")))?,
            replaces_machines: phase == Phase::Cluster && !resource.flag(KEEP_OUTDATED),
            token_version: resource.text(TOKEN_VERSION).unwrap_or_default().to_owned(),
        })
    }

    pub fn update(&self, apply: bool) -> Update {
        Update {
            apply,
            phase: self.phase,
            timeout: self.timeout,
        }
    }
}

/// The attributes that the configuration sets.
pub fn configured() -> impl Iterator<Item = &'static str> {
    let set = ATTRIBUTES.iter().filter(|one| !one.is_computed());
    set.map(|one| one.name)
}

/// Those of the manifests that are known.
pub fn documents(resource: &Object) -> Result<Vec<Document>, Error> {
    let sources = resource.map(MANIFESTS).map(|(name, text)| Source {
        name: name.to_owned(),
        bytes: text.into(),
    });
    Ok(kedger_spec::read(&Vec::from_iter(sources))?)
}

/// Sets all that follows from the cluster's files and from `token`.
pub async fn describe(
    session: &Session,
    state: &mut Object,
    token: Option<Secret>,
) -> Result<(), Error> {
    state.set(STATE, &*session.pack().await?);
    let summary = session.kedger.summary(&session.name).await?;
    state.set(ID, &*summary.id);
    state.set(NAME, &*session.name);
    state.set(VERSION, summary.version.map(|it| it.to_string()).as_deref());
    state.set(TOKEN, token.as_ref().map(Secret::expose));
    if summary.has_api {
        let access = session.kedger.access(&session.name, None).await?;
        let has_certificate =
            state.text(CLIENT_CRT).is_some() && state.text(CA_CRT) == Some(&access.ca);
        if state.flag(CLIENT_CERTIFICATE) && !has_certificate {
            issue_certificate(session, state).await?;
        }
        let kubeconfig = token.map(|token| access.to_yaml_with(&token));
        state.set(HOST, &*access.server);
        state.set(CA_CRT, &*access.ca);
        state.set(KUBECONFIG, kubeconfig.as_ref().map(Secret::expose));
    }
    Ok(())
}

async fn issue_certificate(session: &Session, state: &mut Object) -> Result<(), Error> {
    let issuing = session.kedger.access(&session.name, Some(CLIENT_LIFETIME));
    if let Some(client) = issuing.await?.client {
        state.set(CLIENT_CRT, &*client.certificate);
        state.set(CLIENT_KEY, client.key.expose());
    }
    Ok(())
}

pub fn token(resource: &Object) -> Option<Secret> {
    resource.text(TOKEN).map(Secret::new)
}
