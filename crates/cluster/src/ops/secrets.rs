//! The secrets that an operator stores with a cluster. No message includes any part of one.

use kedger_cloud::Addon;
use kedger_engine::Failure;
use kedger_pki::{Keys, Secret, StoredSecret};
use kedger_plan::state::KEYS;
use kedger_spec::{Networking, Problems, Source, parse_yaml};
use serde_json::{Value, json};

use crate::cluster::{Cluster, required};
use crate::{Error, Kedger};

/// Enough characters for 256 bits.
const TOKEN_LENGTH: usize = 50;

impl Kedger {
    pub async fn secrets(&self, name: &str) -> Result<Vec<StoredSecret>, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        let keys: Keys = required(&store, KEYS).await?;
        Ok(keys.stored.into_keys().collect())
    }

    /// With `force`, it replaces a stored secret.
    pub async fn create_secret(
        &self,
        name: &str,
        (which, source): (StoredSecret, &Source),
        force: bool,
    ) -> Result<(), Error> {
        let secret = read(which, source)?;
        self.change_keys(name, |keys| match keys.stored.insert(which, secret) {
            Some(_) if !force => {
                let failure = Failure::permanent(format!("{name} has a {which} already"));
                Err(failure.help("add --force to replace it"))
            }
            _ => Ok(()),
        })
        .await
    }

    /// Deletes all of them, or none.
    pub async fn delete_secrets(&self, name: &str, all: &[StoredSecret]) -> Result<(), Error> {
        if all.contains(&StoredSecret::EncryptionConfig)
            && self
                .quiet()
                .open(name)
                .await?
                .0
                .spec
                .components
                .own_encryption
        {
            let failure = Failure::permanent(format!(
                "{name} could not read the data that it has encrypted"
            ));
            return Err(failure
                .help("it is needed while spec.encryptionConfig is true")
                .into());
        }
        self.change_keys(name, |keys| {
            all.iter()
                .try_for_each(|which| match keys.stored.remove(which) {
                    Some(_) => Ok(()),
                    None => Err(Failure::permanent(format!("{name} has no {which}"))),
                })
        })
        .await
    }

    /// Stores a new token for k3s' or rke2's agents. An update gives it to every machine.
    pub async fn rotate_agent_token(&self, name: &str) -> Result<(), Error> {
        if self.quiet().open(name).await?.0.spec.distribution == kedger_spec::Distro::Kubernetes {
            let failure = Failure::permanent(format!("the workers of {name} join without a token"));
            return Err(failure
                .help("only k3s and rke2 have one; `kedger create keypair` rotates keys")
                .into());
        }
        let token = Secret::new(kedger_pki::random_id(TOKEN_LENGTH)?);
        self.change_keys(name, |keys| {
            keys.agent_token = Some(token);
            Ok(())
        })
        .await
    }

    async fn change_keys(
        &self,
        name: &str,
        change: impl FnOnce(&mut Keys) -> Result<(), Failure>,
    ) -> Result<(), Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        let work = async |locked: kedger_state::Locked| {
            let mut keys = required(&store, KEYS).await?;
            change(&mut keys)?;
            self.require_current(name).await?;
            Ok(locked.write(KEYS, &keys).await?)
        };
        self.holding(&store, "changing secrets", work).await
    }
}

/// The file as JSON, after checking that it is a valid secret of that kind.
fn read(which: StoredSecret, source: &Source) -> Result<Secret, Error> {
    let text = source.text().map_err(Problems::from)?;
    let value = match <[Value; 1]>::try_from(parse_yaml(&source.name, &text)?) {
        Ok([value]) => value,
        Err(_) => Value::Null,
    };
    let (is_sound, wanted) = match which {
        StoredSecret::DockerConfig => {
            let logins = value["auths"].as_object().into_iter().flatten();
            let has_login =
                |(_, it): (_, &Value)| it["auth"].is_string() || it["password"].is_string();
            (
                logins.into_iter().any(has_login),
                "has no credential under `auths`; a kubelet runs no credential helper",
            )
        }
        StoredSecret::EncryptionConfig => {
            let resources = value["resources"].as_array().filter(|all| !all.is_empty());
            let is_whole = |it: &Value| it["resources"].is_array() && it["providers"].is_array();
            (
                resources.is_some_and(|all| all.iter().all(is_whole)),
                "is not an EncryptionConfiguration",
            )
        }
        StoredSecret::CiliumPassword => (
            value["keys"].is_string(),
            "has no line that begins with `keys:`",
        ),
    };
    match is_sound {
        true => Ok(Secret::new(format!("{value:#}\n"))),
        false => Err(Failure::permanent(format!("{} {wanted}", source.name)).into()),
    }
}

impl Cluster {
    /// The Secret in which Cilium's chart looks for IPsec keys.
    pub fn cilium_keys(&self) -> Option<Addon> {
        let stored = self.keys.stored.get(&StoredSecret::CiliumPassword);
        let stored = stored.filter(|_| self.spec.networking == Networking::Cilium)?;
        let stored: Value = serde_json::from_str(stored.expose()).ok()?;
        Some(Addon {
            name: "cilium-keys".to_owned(),
            summary: "the keys for IPsec".to_owned(),
            objects: vec![json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": { "name": "cilium-ipsec-keys", "namespace": "kube-system" },
                "stringData": { "keys": stored["keys"] },
            })],
            chart: None,
        })
    }
}
