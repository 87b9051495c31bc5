//! Checking manifests and storing them. Nothing is made in a cloud.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kedger_cloud::{Intent, Provider};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_spec::{Document, Manifests, Options, Place, Problem, Problems, Spec};
use kedger_state::{ClusterStore, Locked};

use crate::cluster::{open_cloud, required};
use crate::impossible::refuse_impossible;
use crate::ledger::Ledger;
use crate::record::{KEYS, RECORD, Record};
use crate::{Error, Kedger, clouds};

const ID_LENGTH: usize = 12;

/// What a document does to a stored one of its name.
#[derive(Clone, Copy)]
enum Mode {
    Create,
    Replace { force: bool },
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
    /// The manifests that `create cluster`'s flags stand for, with what they leave to the cloud.
    pub async fn draft(
        &self,
        cloud: Option<&str>,
        mut options: Options,
    ) -> Result<Manifests, Error> {
        let provider = clouds::provider(cloud, Some(Place::Flag("--cloud".to_owned())))?;
        self.unless_interrupted(async { Ok(provider.complete(&mut options).await?) })
            .await?;
        let manifests = kedger_spec::new_cluster(&options, &provider.rules())?;
        clouds::also_check(provider, &manifests, Ok(()))?;
        Ok(manifests)
    }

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
    pub async fn create(&self, documents: Vec<Document>) -> Result<Vec<Problem>, Error> {
        self.accept(documents, Mode::Create).await
    }

    /// Like [`Kedger::create`], but each document takes the place of the stored one of its name.
    /// With `force`, there need be none.
    pub async fn replace(
        &self,
        documents: Vec<Document>,
        force: bool,
    ) -> Result<Vec<Problem>, Error> {
        self.accept(documents, Mode::Replace { force }).await
    }

    async fn accept(
        &self,
        mut documents: Vec<Document>,
        mode: Mode,
    ) -> Result<Vec<Problem>, Error> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        documents
            .iter_mut()
            .for_each(|document| document.set_creation_timestamp(&now));
        // Checking before locking keeps bad input from making so much as the store's folder, and
        // checking again after it sees what another run stored in between.
        self.gather(documents.clone(), mode).await?;
        let operation = match mode {
            Mode::Create => "create",
            Mode::Replace { .. } => "replace",
        };
        let mut locks = BTreeMap::new();
        for name in kedger_spec::cluster_names(&documents) {
            locks.insert(
                name.clone(),
                self.lock(&self.store.cluster(&name)?, operation).await?,
            );
        }
        let (clusters, warnings) = self.gather(documents, mode).await?;
        for manifests in clusters {
            let name = manifests.cluster.name().to_owned();
            let locked = locks
                .get(&name)
                .ok_or_else(|| Failure::permanent(format!("{name} is not locked")))?;
            self.store_manifests(locked, manifests).await?;
        }
        Ok(warnings)
    }

    /// Each named cluster as it would be with the documents stored.
    async fn gather(
        &self,
        documents: Vec<Document>,
        mode: Mode,
    ) -> Result<(Vec<Manifests>, Vec<Problem>), Error> {
        let mut stored: BTreeMap<String, (Manifests, Record)> = BTreeMap::new();
        // A name that cannot be a folder's is reported below, with its place.
        let names = kedger_spec::cluster_names(&documents);
        for name in names
            .into_iter()
            .filter(|name| kedger_spec::check_cluster_name(name).is_ok())
        {
            let store = self.store.cluster(&name)?;
            if store.exists().await? {
                let record: Record = required(&store, RECORD).await?;
                stored.insert(name, (store.manifests().await?, record));
            }
        }
        let find = |name: &str| Some(stored.get(name)?.0.clone());
        let clusters = match mode {
            Mode::Create => kedger_spec::gather(documents, find)?,
            Mode::Replace { force } => kedger_spec::replace(documents, find, force)?,
        };
        let (mut problems, mut warnings, mut built) = (Vec::new(), Vec::new(), Vec::new());
        for manifests in &clusters {
            let record = stored
                .get(manifests.cluster.name())
                .map(|(_, record)| record);
            match check(manifests, record) {
                Ok((spec, found)) => {
                    warnings.extend(found);
                    built.extend(spec.zip(record).map(|pair| (pair, &manifests.cluster)));
                }
                Err(Problems(found)) => problems.extend(found),
            }
        }
        if !problems.is_empty() {
            return Err(Problems(problems).into());
        }
        for ((spec, record), manifest) in built {
            refuse_impossible(&spec, record, Some(manifest))?;
        }
        Ok((clusters, warnings))
    }

    async fn store_manifests(
        &self,
        locked: &Locked,
        mut manifests: Manifests,
    ) -> Result<(), Error> {
        let store = self.store.cluster(manifests.cluster.name())?;
        if !store.exists().await? {
            let provider = provider_of(&manifests)?;
            if self.store.is_default() && !provider.is_on_this_computer() {
                self.warn(vec![only_here(&store)]);
            }
            let rules = provider.rules();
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

/// Gives the warnings, and the spec of a cluster that is built. Any other may still lack groups.
fn check(
    manifests: &Manifests,
    record: Option<&Record>,
) -> Result<(Option<Spec>, Vec<Problem>), Problems> {
    if let Some(record) = record.filter(|record| manifests.cloud() != Some(&record.cloud)) {
        let message = format!(
            "the cluster is on the {} cloud, which cannot change",
            record.cloud
        );
        let problem = manifests.cluster.problem("spec.cloudProvider", message);
        return Err(problem
            .with_help("put it back, or make a new cluster")
            .into());
    }
    let provider = provider_of(manifests)?;
    let rules = provider.rules();
    let defaults = record.map_or(&rules.defaults, |record| &record.defaults);
    let checked = if record.is_some_and(|record| !record.built_with.is_empty()) {
        kedger_spec::check(manifests, &rules, defaults)
            .map(|checked| (Some(checked.spec), checked.warnings))
    } else {
        kedger_spec::check_partial(manifests, &rules, defaults).map(|warnings| (None, warnings))
    };
    clouds::also_check(provider, manifests, checked)
}

fn only_here(store: &ClusterStore) -> Problem {
    let (name, address) = (store.name(), store.address());
    let message = format!(
        "the state of {name} is only on this computer, in {address}; \
         without it the cluster cannot be changed"
    );
    Problem::new(None, message).with_help(format!(
        "keep it in a bucket: kedger move cluster --name {name} --to s3://BUCKET"
    ))
}

fn provider_of(manifests: &Manifests) -> Result<&'static dyn Provider, Problems> {
    clouds::provider(
        manifests.cloud(),
        manifests.cluster.place("spec.cloudProvider"),
    )
}
