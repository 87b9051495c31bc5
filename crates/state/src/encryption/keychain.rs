//! The operator's passphrase and identities, and the keyrings that they have opened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use age::DecryptError;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, OnceCell};

use super::keyring::{self, Keyring};
use super::{Protection, Recipient};
use crate::layout::KEYRING;
use crate::{ClusterStore, Error, Result, Variables};

const PASSPHRASE: &str = "KEDGER_STATE_PASSPHRASE";
const NEW_PASSPHRASE: &str = "KEDGER_STATE_NEW_PASSPHRASE";
const IDENTITY_FILE: &str = "KEDGER_STATE_IDENTITY_FILE";
const RECIPIENTS: &str = "KEDGER_STATE_RECIPIENTS";

const SET_PASSPHRASE: &str = "set KEDGER_STATE_PASSPHRASE or KEDGER_STATE_PASSPHRASE_FILE";
pub(super) const SET_IDENTITY: &str = "name your age identity file in KEDGER_STATE_IDENTITY_FILE";

/// scrypt takes 2^15 KiB, or 32 MiB: the most that fits in the 50 MB that a command may use.
const WORK_FACTOR: u8 = 15;
/// For a keyring that was encrypted by hand. The age program uses 18.
const MAX_WORK_FACTOR: u8 = 20;
/// The length has to make up for the low work factor.
const MIN_PASSPHRASE: usize = 12;

type Identity = Box<dyn age::Identity + Send + Sync>;

/// Each file is read once, when it is first needed, so it may be a pipe.
pub struct Keychain {
    variables: Variables,
    passphrase: OnceCell<Option<SecretString>>,
    new_passphrase: OnceCell<Option<SecretString>>,
    identities: OnceCell<Vec<(Recipient, Identity)>>,
    /// By cluster. The mutex is held while scrypt runs, so that two runs never take memory at once.
    opened: Mutex<BTreeMap<String, Opened>>,
}

struct Opened {
    sealed: Vec<u8>,
    ring: Arc<Keyring>,
}

impl Keychain {
    pub fn new(variables: Variables) -> Self {
        Self {
            variables,
            passphrase: OnceCell::new(),
            new_passphrase: OnceCell::new(),
            identities: OnceCell::new(),
            opened: Mutex::default(),
        }
    }

    /// How this operator's keys would protect a cluster, if there are any.
    pub(super) async fn own_protection(&self) -> Result<Option<Protection>> {
        let listed = self.variables.get(RECIPIENTS).unwrap_or_default();
        let listed = listed.split([',', ' ', '\n']).filter(|it| !it.is_empty());
        let mut recipients: BTreeSet<_> = listed.map(str::parse).collect::<Result<_>>()?;
        if let Some((own, _)) = self.identities().await?.first() {
            recipients.insert(own.clone());
            Ok(Some(Protection::Recipients(recipients)))
        } else if recipients.is_empty() {
            Ok(self
                .passphrase(false)
                .await?
                .map(|_| Protection::Passphrase))
        } else {
            let reason = format!("{RECIPIENTS} is set, but you have no key to read the state with");
            Err(Error::refused(reason, SET_IDENTITY))
        }
    }

    /// Fails unless this operator could open a keyring with that protection.
    pub(super) async fn check(&self, protection: &Protection, new_passphrase: bool) -> Result<()> {
        let Protection::Recipients(recipients) = protection else {
            return self.sealing_passphrase(new_passphrase).await.map(drop);
        };
        let identities = self.identities().await?;
        if !identities.iter().any(|(own, _)| recipients.contains(own)) {
            return Err(Error::refused(
                "no key of yours would be a recipient, and that could lock everyone out",
                "have a recipient who stays make this change",
            ));
        }
        keyring::encrypt(&keys_of(recipients)?, &[]).map(drop)
    }

    /// The keyring that was last opened or sealed for a cluster. It may be out of date.
    pub(super) async fn known(&self, cluster: &str) -> Option<Arc<Keyring>> {
        Some(Arc::clone(&self.opened.lock().await.get(cluster)?.ring))
    }

    pub(super) async fn seal(
        &self,
        cluster: &str,
        ring: &Arc<Keyring>,
        new_passphrase: bool,
    ) -> Result<Vec<u8>> {
        let mut opened = self.opened.lock().await;
        let recipients = match &ring.protection {
            Protection::Recipients(recipients) => keys_of(recipients)?,
            Protection::Passphrase => {
                let passphrase = self.sealing_passphrase(new_passphrase).await?;
                let mut recipient = age::scrypt::Recipient::new(passphrase);
                recipient.set_work_factor(WORK_FACTOR);
                vec![Box::new(recipient) as _]
            }
        };
        let sealed = keyring::encrypt(&recipients, ring.to_text().expose_secret().as_bytes())?;
        let entry = Opened {
            sealed: sealed.clone(),
            ring: Arc::clone(ring),
        };
        opened.insert(cluster.to_owned(), entry);
        Ok(sealed)
    }

    pub(super) async fn open(
        &self,
        cluster: &ClusterStore,
        sealed: Vec<u8>,
    ) -> Result<Arc<Keyring>> {
        let mut opened = self.opened.lock().await;
        if let Some(known) = opened.get(&cluster.name).filter(|it| it.sealed == sealed) {
            return Ok(Arc::clone(&known.ring));
        }
        let ring = Keyring::from_text(&self.unseal(cluster, &sealed).await?);
        let ring = ring.ok_or_else(|| cluster.damaged(KEYRING, "it holds no keys".to_owned()))?;
        let ring = Arc::new(ring);
        let entry = Opened {
            sealed,
            ring: Arc::clone(&ring),
        };
        opened.insert(cluster.name.clone(), entry);
        Ok(ring)
    }

    async fn unseal(&self, cluster: &ClusterStore, sealed: &[u8]) -> Result<Vec<u8>> {
        let damaged = |error: DecryptError| cluster.damaged(KEYRING, error.to_string());
        let no_key = |reason, help| Error::NoKey {
            address: cluster.address(),
            reason,
            help,
        };
        if !keyring::needs_passphrase(sealed).map_err(damaged)? {
            let identities = self.identities().await?;
            if identities.is_empty() {
                return Err(no_key("no identity is given", SET_IDENTITY));
            }
            return match keyring::decrypt(identities.iter().map(|(_, it)| &**it as _), sealed) {
                Err(DecryptError::NoMatchingKeys) => Err(no_key(
                    "your identity is not among its recipients",
                    "have one of them add you with `kedger create recipient`",
                )),
                other => other.map_err(damaged),
            };
        }
        // The new one opens it if a change of passphrase was interrupted.
        let mut reason = "no passphrase is given";
        for is_new in [false, true] {
            let Some(passphrase) = self.passphrase(is_new).await? else {
                continue;
            };
            let mut identity = age::scrypt::Identity::new(passphrase);
            identity.set_max_work_factor(MAX_WORK_FACTOR);
            match keyring::decrypt([&identity as _].into_iter(), sealed) {
                Err(DecryptError::DecryptionFailed) => reason = "the passphrase is wrong",
                other => return other.map_err(damaged),
            }
        }
        Err(no_key(reason, SET_PASSPHRASE))
    }

    async fn sealing_passphrase(&self, is_new: bool) -> Result<SecretString> {
        match self.passphrase(is_new).await? {
            None => Err(Error::refused("no passphrase is given", SET_PASSPHRASE)),
            Some(it) if it.expose_secret().chars().count() < MIN_PASSPHRASE => Err(Error::refused(
                format!("the passphrase has fewer than {MIN_PASSPHRASE} characters"),
                "use a long random one, such as `openssl rand -base64 24` prints",
            )),
            Some(passphrase) => Ok(passphrase),
        }
    }

    pub(super) async fn passphrase(&self, is_new: bool) -> Result<Option<SecretString>> {
        let (cell, name) = match is_new {
            true => (&self.new_passphrase, NEW_PASSPHRASE),
            false => (&self.passphrase, PASSPHRASE),
        };
        let read = || async {
            match (
                self.variables.get(name),
                self.file(&format!("{name}_FILE"))?,
            ) {
                (Some(_), Some(_)) => Err(Error::refused(
                    format!("both {name} and {name}_FILE are set"),
                    "unset one of them",
                )),
                (None, Some(text)) => Ok(Some(
                    text.expose_secret().trim_end_matches(['\r', '\n']).into(),
                )),
                (given, None) => Ok(given.map(SecretString::from)),
            }
        };
        cell.get_or_try_init(read).await.cloned()
    }

    async fn identities(&self) -> Result<&Vec<(Recipient, Identity)>> {
        let read = || async {
            let Some(text) = self.file(IDENTITY_FILE)? else {
                return Ok(Vec::new());
            };
            let lines = text.expose_secret().lines().map(str::trim);
            let keys = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
            let identities: Option<Vec<_>> = keys.map(identity).collect();
            identities.filter(|all| !all.is_empty()).ok_or_else(|| {
                Error::refused(
                    format!("the file in {IDENTITY_FILE} is not an age identity file"),
                    "make one with `age-keygen -o FILE`; SSH keys and plugins are not supported",
                )
            })
        };
        self.identities.get_or_try_init(read).await
    }

    /// The path stays out of the error, since it may be the secret itself, given by mistake.
    fn file(&self, variable: &str) -> Result<Option<SecretString>> {
        let text = self.variables.path(variable).map(std::fs::read_to_string);
        let text = text.transpose().map_err(|cause| {
            Error::refused(
                format!("cannot read the file in {variable}: {cause}"),
                "set the variable to the file's path",
            )
        })?;
        Ok(text.map(SecretString::from))
    }
}

fn keys_of(recipients: &BTreeSet<Recipient>) -> Result<Vec<Box<dyn age::Recipient + Send>>> {
    recipients.iter().map(Recipient::key).collect()
}

fn identity(line: &str) -> Option<(Recipient, Identity)> {
    if let Ok(key) = line.parse::<age::x25519::Identity>() {
        return Some((key.to_public().to_string().parse().ok()?, Box::new(key)));
    }
    let key: age::pq::Identity = line.parse().ok()?;
    Some((key.to_public().to_string().parse().ok()?, Box::new(key)))
}
