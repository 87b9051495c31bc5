//! The control planes' credentials for a bucket or a container. They are kept in the state, so that
//! they do not change with whoever runs an update.

use kedger_engine::Failure;
use kedger_pki::Secret;
use kedger_state::{Entry, Keystone, Place, RequestOptions, Store, checked_endpoint};
use serde::{Deserialize, Serialize};

use crate::{Result, from_state};

/// The variables with a key's ID and its secret.
type KeyVariables = [&'static str; 2];

const S3_KEY: KeyVariables = [
    "KEDGER_BACKUP_ACCESS_KEY_ID",
    "KEDGER_BACKUP_SECRET_ACCESS_KEY",
];
const SWIFT_KEY: KeyVariables = [
    "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_ID",
    "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_SECRET",
];
const ENDPOINT: &str = "KEDGER_BACKUP_ENDPOINT";
const ORIGIN: &str = "backupStore";

/// An endpoint, and a key for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupCredentials {
    /// The operator's. Without one, it is AWS.
    endpoint: Option<String>,
    /// Where machines find the same service, if not there.
    machines_endpoint: Option<String>,
    pub(crate) region: String,
    #[serde(rename = "authorities")]
    pub(crate) ca_bundle: Option<String>,
    #[serde(default, skip_serializing_if = "RequestOptions::is_default")]
    pub(crate) options: RequestOptions,
    /// Only for Swift, where the key is an application credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) keystone: Option<Keystone>,
    pub(crate) key_id: String,
    pub(crate) secret: Secret,
    /// Whether the key was given for backups. An earlier kedger also stored the operator's own.
    pub is_separate: bool,
}

impl BackupCredentials {
    /// The credentials for the bucket at `address` from now on, given those that machines have and the
    /// variables of `store`'s operator. If there are none, the error says how to set them.
    pub async fn choose(
        store: &Store,
        address: &str,
        stored: Option<Self>,
    ) -> Result<Result<Self>> {
        let place = store
            .blob_store(address, ORIGIN)
            .map_err(from_state)?
            .place();
        let is_swift = matches!(place, Place::Container { .. });
        let variables @ [id_variable, secret_variable] = if is_swift { SWIFT_KEY } else { S3_KEY };
        let stored = stored.filter(|it| it.is_separate && it.keystone.is_some() == is_swift);
        let (named, endpoint) = (separate_key(store, variables)?, endpoint(store)?);
        let kept = stored
            .as_ref()
            .map(|it| (it.key_id.clone(), it.secret.clone()));
        let is_named = named.is_some();
        let Some((key_id, secret)) = named.or(kept) else {
            let failure = Failure::permanent(format!("control planes have no key to {address}"));
            return Ok(Err(failure.help(format!(
                "set {id_variable} and {secret_variable}, and update the cluster"
            ))));
        };
        let entry = store.entry(address, ORIGIN).await.map_err(from_state);
        let entry = entry.and_then(|entry| {
            entry.ok_or_else(|| Failure::permanent("the backup store is not a bucket"))
        });
        if is_named
            && (entry.as_ref()).is_ok_and(|it| it.operators_key_id.as_ref() == Some(&key_id))
        {
            let failure = Failure::permanent(format!(
                "{id_variable} names the application credential that you log in with"
            ));
            return Err(failure.help("create another for the control planes, with `openstack application credential create`"));
        }
        let mut backup_credentials = match (entry, stored) {
            (Ok(entry), Some(mut stored)) if entry.endpoint == stored.endpoint => {
                stored.learn(entry);
                stored
            }
            // This operator has another endpoint for it, or no credentials.
            (Ok(_), Some(stored)) if !is_named => stored,
            (Err(_), Some(stored)) => stored,
            (Ok(entry), stored) => Self {
                endpoint: entry.endpoint,
                machines_endpoint: stored.and_then(|stored| stored.machines_endpoint),
                region: entry.region,
                ca_bundle: entry.ca_bundle,
                options: entry.options,
                keystone: entry.keystone,
                key_id: key_id.clone(),
                secret: secret.clone(),
                is_separate: true,
            },
            (Err(failure), None) => return Ok(Err(failure)),
        };
        (backup_credentials.key_id, backup_credentials.secret) = (key_id, secret);
        backup_credentials.machines_endpoint = endpoint.or(backup_credentials.machines_endpoint);
        Ok(Ok(backup_credentials))
    }

    pub(crate) fn endpoint_for_machines(&self) -> Option<&str> {
        self.machines_endpoint
            .as_deref()
            .or(self.endpoint.as_deref())
    }

    /// Copies this operator's settings for the same service. An unavailable store changes nothing.
    fn learn(&mut self, entry: Entry) {
        if entry.is_reachable {
            self.region = entry.region;
            self.keystone = entry.keystone;
        }
        self.ca_bundle = entry.ca_bundle.or(self.ca_bundle.take());
        if !entry.options.is_default() {
            self.options = entry.options;
        }
    }
}

fn separate_key(
    store: &Store,
    [id_variable, secret_variable]: KeyVariables,
) -> Result<Option<(String, Secret)>> {
    match (store.variable(id_variable), store.variable(secret_variable)) {
        (None, None) => Ok(None),
        (Some(id), Some(secret))
            if [&id, &secret]
                .iter()
                .any(|text| text.contains(char::is_control)) =>
        {
            Err(Failure::permanent(format!(
                "{id_variable} or {secret_variable} holds a control character"
            ))
            .help("look for a stray line break"))
        }
        (Some(id), Some(secret)) => Ok(Some((id, Secret::new(secret)))),
        _ => Err(Failure::permanent(format!(
            "only one of {id_variable} and {secret_variable} is set"
        ))
        .help("set both")),
    }
}

fn endpoint(store: &Store) -> Result<Option<String>> {
    let checked = store.variable(ENDPOINT).map(|text| checked_endpoint(&text));
    checked
        .transpose()
        .map_err(|_| Failure::permanent(format!("{ENDPOINT} is not a plain HTTP or HTTPS address")))
}
