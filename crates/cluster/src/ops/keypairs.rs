//! Rotating a cluster's long-lived keys. This changes only the store; an update brings them to the machines.

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_pki::{Entry, InUse, KeyStatus, Keypair, Keys, Purpose};
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_spec::Role;
use serde::Serialize;

use crate::cluster::{Cluster, required};
use crate::{Error, Kedger};

/// A row of `get keypairs`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeypairInfo {
    pub name: String,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_after: Option<Timestamp>,
    pub is_primary: bool,
    pub is_distrusted: bool,
    /// Whether the store has the private key. A machine's own keys are only on that machine.
    pub has_private_key: bool,
}

/// One step of a rotation.
#[derive(Clone, Debug)]
pub enum Rotation {
    /// Adds a key that is only trusted, unless it is to be `primary` at once.
    Create {
        own: Option<Keypair>,
        primary: bool,
    },
    /// Without an ID, the newest candidate.
    Promote(Option<String>),
    /// Without IDs, all former primaries.
    Distrust(Vec<String>),
    Trust(Vec<String>),
}

impl Kedger {
    /// Every keyset's keys, and a row for each control plane's certificates.
    pub async fn keypairs(&self, name: &str) -> Result<Vec<KeypairInfo>, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        let (keys, record): (Keys, ClusterRecord) = (
            required(&store, KEYS).await?,
            required(&store, RECORD).await?,
        );
        let lasting = Purpose::ALL.into_iter().flat_map(|purpose| {
            let entries = keys.keyset(purpose).entries().into_iter();
            entries.map(move |entry| KeypairInfo {
                name: purpose.to_string(),
                id: entry.id,
                not_before: entry.validity.map(|(start, _)| start),
                not_after: entry.validity.map(|(_, end)| end),
                is_primary: entry.status == KeyStatus::Primary,
                is_distrusted: entry.status == KeyStatus::Distrusted,
                has_private_key: true,
            })
        });
        let issued = record.machines.iter().filter_map(|(machine, entry)| {
            Some(KeypairInfo {
                name: match record.role(entry) {
                    Some(Role::Node) => "node".to_owned(),
                    _ => "control-plane".to_owned(),
                },
                id: machine.clone(),
                not_before: None,
                not_after: Some(entry.certificates_expire?),
                is_primary: false,
                is_distrusted: false,
                has_private_key: false,
            })
        });
        Ok(lasting.chain(issued).collect())
    }

    /// Takes one step in each keyset, or in none if any would break the cluster. It returns the keys
    /// that changed.
    pub async fn rotate(
        &self,
        name: &str,
        keysets: &[Purpose],
        step: &Rotation,
    ) -> Result<Vec<(Purpose, String)>, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        let locked = self.lock(&store, "changing keypairs").await?;
        let (mut keys, mut record): (Keys, ClusterRecord) = (
            required(&store, KEYS).await?,
            required(&store, RECORD).await?,
        );
        let is_built = record.founded
            || record
                .machines
                .values()
                .any(|entry| entry.endpoints.is_some());
        if is_built {
            refuse_unrotatable(&self.quiet().open(name).await?.0, keysets)?;
        }
        self.require_current(name).await?;
        let is_of_ssh = is_built && keysets.contains(&Purpose::Ssh);
        if is_of_ssh && matches!(step, Rotation::Distrust(_)) && record.has_former_cloud_credential
        {
            let failure =
                Failure::permanent("the cloud credential of the former SSH key may still log in");
            return Err(failure
                .help("run `kedger update cluster --yes` first")
                .into());
        }
        let ssh_before = keys.ssh.public.clone();
        let mut in_use = record.keys_in_use.take().unwrap_or_else(|| keys.in_use());
        let mut changed = Vec::new();
        for &purpose in keysets {
            let cluster = Some(in_use.entry(purpose).or_default()).filter(|_| is_built);
            let ids = take_step(&mut keys, purpose, step, cluster)?;
            changed.extend(ids.into_iter().map(|id| (purpose, id)));
        }
        record.keys_in_use = is_built.then_some(in_use);
        record.has_former_cloud_credential |= is_built && keys.ssh.public != ssh_before;
        // The record now lists no more keys in use than before, so it is safe if the second write fails.
        locked.write(RECORD, &record).await?;
        locked.write(KEYS, &keys).await?;
        self.keep_state_copy(name).await;
        Ok(changed)
    }
}

fn refuse_unrotatable(cluster: &Cluster, keysets: &[Purpose]) -> Result<(), Failure> {
    let mut keysets = keysets.iter();
    let Some(fixed) = keysets.find(|purpose| !cluster.distribution.can_rotate(**purpose)) else {
        return Ok(());
    };
    let distribution = cluster.spec.distribution;
    let message = format!("kedger cannot rotate {fixed} in a cluster that runs {distribution}");
    Err(Failure::permanent(message)
        .help("`kedger update cluster --yes` renews its certificates, and the keyset ssh and the agents' token can be rotated; for other keys, make a new cluster"))
}

/// `in_use` is the keys that a built cluster is known to have. The step removes what it invalidates.
fn take_step(
    keys: &mut Keys,
    purpose: Purpose,
    step: &Rotation,
    mut in_use: Option<&mut InUse>,
) -> Result<Vec<String>, Failure> {
    let entries = keys.keyset(purpose).entries();
    let with = |status| {
        entries
            .iter()
            .filter(move |entry: &&Entry| entry.status == status)
            .map(|entry| entry.id.clone())
    };
    let primary = with(KeyStatus::Primary).next();
    let too_soon = |message: String| {
        Failure::permanent(message).help("run `kedger update cluster --yes` first")
    };
    let failure = |error| Failure::permanent(format!("{purpose}: {error}"));
    let (ids, status) = match step {
        Rotation::Create {
            own,
            primary: false,
        } => {
            return Ok(vec![
                keys.add(purpose, own.clone(), Timestamp::now())
                    .map_err(failure)?,
            ]);
        }
        Rotation::Create { own, primary: true } => {
            let has_ended = entries
                .first()
                .and_then(|entry| entry.validity)
                .is_some_and(|(_, end)| end < Timestamp::now());
            if in_use.is_some() && !has_ended {
                let failure = Failure::permanent(format!(
                    "no machine would trust a new primary of {purpose}"
                ));
                return Err(failure
                    .help("create it without --primary, update the cluster, and then promote it"));
            }
            (
                vec![
                    keys.add(purpose, own.clone(), Timestamp::now())
                        .map_err(failure)?,
                ],
                KeyStatus::Primary,
            )
        }
        Rotation::Promote(id) => {
            let id = id
                .clone()
                .or_else(|| with(KeyStatus::Candidate).next_back());
            let ids = Vec::from_iter(id.filter(|id| Some(id) != primary.as_ref()));
            let is_known = |id: &&String| entries.iter().any(|entry| entry.id == **id);
            if let Some(id) = ids
                .iter()
                .find(|id| with(KeyStatus::Distrusted).any(|one| one == **id))
            {
                return Err(Failure::permanent(format!("{purpose} {id} is distrusted"))
                    .help("`kedger trust keypair` comes first"));
            }
            if let Some((id, _)) = ids
                .iter()
                .find(is_known)
                .zip(in_use.as_ref())
                .filter(|(id, has)| !has.trusted.contains(*id))
            {
                return Err(too_soon(format!(
                    "not all of the cluster trusts {purpose} {id} yet"
                )));
            }
            (ids, KeyStatus::Primary)
        }
        Rotation::Distrust(ids) => {
            let ids = if ids.is_empty() {
                with(KeyStatus::Former).collect()
            } else {
                ids.clone()
            };
            if !ids.is_empty() && in_use.as_ref().is_some_and(|has| has.primary != primary) {
                return Err(too_soon(format!(
                    "the cluster still depends on more than the primary of {purpose}"
                )));
            }
            (ids, KeyStatus::Distrusted)
        }
        Rotation::Trust(ids) => (ids.clone(), KeyStatus::Former),
    };
    for id in &ids {
        keys.keyset_mut(purpose)
            .set_status(id, status)
            .map_err(failure)?;
        match (status, in_use.as_deref_mut()) {
            (KeyStatus::Primary, Some(in_use)) => in_use.primary = None,
            (KeyStatus::Distrusted, Some(in_use)) => _ = in_use.trusted.remove(id),
            _ => {}
        }
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_of_a_rotation_waits_for_the_cluster_to_have_the_one_before() {
        for purpose in Purpose::ALL {
            let mut keys = Keys::generate(Timestamp::now()).unwrap();
            let updated = |keys: &Keys| keys.in_use()[&purpose].clone();
            let mut cluster = updated(&keys);
            let first = cluster.primary.clone().unwrap();
            let create = |primary| Rotation::Create { own: None, primary };
            let (promote, distrust) = (Rotation::Promote(None), Rotation::Distrust(Vec::new()));

            assert!(take_step(&mut keys, purpose, &create(true), Some(&mut cluster)).is_err());
            let new = take_step(&mut keys, purpose, &create(false), Some(&mut cluster)).unwrap();
            assert!(take_step(&mut keys, purpose, &promote, Some(&mut cluster)).is_err());
            cluster = updated(&keys);
            assert_eq!(
                take_step(&mut keys, purpose, &promote, Some(&mut cluster)).unwrap(),
                new
            );
            assert!(take_step(&mut keys, purpose, &distrust, Some(&mut cluster)).is_err());
            cluster = updated(&keys);
            let primary = Rotation::Distrust(new.clone());
            assert!(take_step(&mut keys, purpose, &primary, Some(&mut cluster)).is_err());
            assert_eq!(
                take_step(&mut keys, purpose, &distrust, Some(&mut cluster)).unwrap(),
                [first]
            );
            assert_eq!(Vec::from_iter(updated(&keys).trusted), new);

            let stored = serde_json::to_string(&keys).unwrap();
            assert_eq!(serde_json::from_str::<Keys>(&stored).unwrap(), keys);
        }
    }
}
