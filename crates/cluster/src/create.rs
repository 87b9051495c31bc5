//! Checking manifests and storing them. Nothing is made in a cloud.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kedger_cloud::{Intent, Provider};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_spec::{Defaults, Document, Manifests, Options, Place, Problem, Problems};
use kedger_state::Locked;

use crate::cluster::{open_cloud, required};
use crate::ledger::Ledger;
use crate::record::{KEYS, RECORD, Record};
use crate::{Error, Kedger, clouds};

const ID_LENGTH: usize = 12;

/// The manifests that `create cluster`'s flags stand for.
pub fn draft(cloud: Option<&str>, options: &Options) -> Result<Manifests, Error> {
    let provider = clouds::provider(cloud, Some(Place::Flag("--cloud".to_owned())))?;
    let manifests = kedger_spec::new_cluster(options, &provider.rules())?;
    clouds::also_check(provider, &manifests, Ok(()))?;
    Ok(manifests)
}

/// What a new cluster's manifests say that will have no effect.
pub fn warnings(manifests: &Manifests) -> Result<Vec<Problem>, Error> {
    let rules = provider_of(manifests)?.rules();
    Ok(kedger_spec::check_partial(
        manifests,
        &rules,
        &rules.defaults,
    )?)
}

impl Kedger {
    /// Holds a new cluster's manifests against its cloud, so that what cannot be built is not stored.
    pub async fn preflight(&self, manifests: &Manifests, intent: Intent) -> Result<(), Error> {
        let provider = provider_of(manifests)?;
        let rules = provider.rules();
        let spec = kedger_spec::check(manifests, &rules, &rules.defaults)?.spec;
        let record = Record::new(
            kedger_pki::random_id(ID_LENGTH)?,
            rules.name,
            rules.defaults,
        );
        self.mirror_of(&spec)?;
        let cloud = open_cloud(
            provider,
            &spec.name,
            Some(&Keys::generate(Timestamp::now())?),
            &Ledger::new(record, None),
        )?;
        self.unless_interrupted(async {
            cloud
                .preflight(&spec, intent)
                .await
                .map(drop)
                .map_err(Error::Failed)
        })
        .await
    }

    /// Stores new clusters, and new groups and keys of stored ones: all of them, or none if any is
    /// wrong. It gives the warnings about them.
    pub async fn create(&self, mut documents: Vec<Document>) -> Result<Vec<Problem>, Error> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        documents
            .iter_mut()
            .for_each(|document| document.set_creation_timestamp(&now));
        // Checking before locking keeps bad input from making so much as the store's folder, and
        // checking again after it sees what another run stored in between.
        self.gather(documents.clone()).await?;
        let mut locks = BTreeMap::new();
        for name in kedger_spec::cluster_names(&documents) {
            locks.insert(
                name.clone(),
                self.store.cluster(&name)?.lock("create").await?,
            );
        }
        let (clusters, warnings) = self.gather(documents).await?;
        for manifests in clusters {
            let name = manifests.cluster.name().to_owned();
            let locked = locks
                .get(&name)
                .ok_or_else(|| Failure::permanent(format!("{name} is not locked")))?;
            self.store_manifests(locked, manifests).await?;
        }
        Ok(warnings)
    }

    /// Each named cluster as it would be with the documents added.
    async fn gather(
        &self,
        documents: Vec<Document>,
    ) -> Result<(Vec<Manifests>, Vec<Problem>), Error> {
        let mut stored: BTreeMap<String, (Manifests, Defaults)> = BTreeMap::new();
        // A name that cannot be a folder's is reported below, with its place.
        let names = kedger_spec::cluster_names(&documents);
        for name in names
            .into_iter()
            .filter(|name| kedger_spec::check_cluster_name(name).is_ok())
        {
            let store = self.store.cluster(&name)?;
            if store.exists().await? {
                let record: Record = required(&store, RECORD).await?;
                stored.insert(name, (store.manifests().await?, record.defaults));
            }
        }
        let clusters = kedger_spec::gather(documents, |name| Some(stored.get(name)?.0.clone()))?;
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        for manifests in &clusters {
            let frozen = stored
                .get(manifests.cluster.name())
                .map(|(_, defaults)| defaults);
            let checked = provider_of(manifests).and_then(|provider| {
                let rules = provider.rules();
                clouds::also_check(
                    provider,
                    manifests,
                    kedger_spec::check_partial(
                        manifests,
                        &rules,
                        frozen.unwrap_or(&rules.defaults),
                    ),
                )
            });
            match checked {
                Ok(found) => warnings.extend(found),
                Err(Problems(found)) => problems.extend(found),
            }
        }
        if problems.is_empty() {
            Ok((clusters, warnings))
        } else {
            Err(Problems(problems).into())
        }
    }

    async fn store_manifests(
        &self,
        locked: &Locked,
        mut manifests: Manifests,
    ) -> Result<(), Error> {
        let store = self.store.cluster(manifests.cluster.name())?;
        if !store.exists().await? {
            let rules = provider_of(&manifests)?.rules();
            locked
                .write(KEYS, &Keys::generate(Timestamp::now())?)
                .await?;
            locked
                .write(
                    RECORD,
                    &Record::new(
                        kedger_pki::random_id(ID_LENGTH)?,
                        rules.name,
                        rules.defaults,
                    ),
                )
                .await?;
            manifests.cluster.set_config_base(&store.address());
        }
        Ok(locked.write_manifests(&manifests).await?)
    }
}

fn provider_of(manifests: &Manifests) -> Result<&'static dyn Provider, Problems> {
    clouds::provider(
        manifests.cloud(),
        manifests.cluster.place("spec.cloudProvider"),
    )
}
