//! Checking manifests and storing them. Nothing is made in a cloud.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kedger_cloud::Intent;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_spec::{Checked, Document, Manifests, Options, Place, Problem, Problems, Spec};
use kedger_state::{ClusterStore, Locked};

use crate::cluster::{Cluster, distribution_of, required};
use crate::desired::immutable::refuse_impossible;
use crate::desired::{cloud_checks, versions};
use crate::store::writer::StateWriter;
use crate::{Dependencies, Error, Kedger};

pub(crate) const ID_LENGTH: usize = 12;

/// How a document treats a stored one of the same name.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Create,
    Replace {
        force: bool,
    },
    /// The same as `Replace` with `force`, and the stored groups and keys that are not given are removed.
    Prune,
    /// The documents replace all of the cluster's manifests.
    Declare,
}

impl Dependencies {
    /// Checks a new cluster's manifests as storing them would, and returns their warnings.
    pub fn warnings(&self, manifests: &Manifests) -> Result<Vec<Problem>, Problems> {
        check(self, manifests, None, Parity::Odd).map(|(_, warnings)| warnings)
    }
}

impl Kedger {
    /// The manifests that `create cluster`'s flags stand for, with what they leave to the cloud.
    pub async fn draft(
        &self,
        cloud: Option<&str>,
        mut options: Options,
    ) -> Result<Manifests, Error> {
        let provider = self
            .dependencies
            .provider(cloud, Some(Place::Flag("--cloud".to_owned())))?;
        self.unless_interrupted(async {
            Ok(provider
                .complete(&mut options, &self.dependencies.environment)
                .await?)
        })
        .await?;
        let manifests = kedger_spec::new_cluster(&options, &provider.rules())?;
        cloud_checks::also_check_new(provider, &manifests, Ok(()))?;
        Ok(manifests)
    }

    /// Fails if the store has a cluster of that name, or what is left of one.
    pub async fn require_new(&self, name: &str) -> Result<(), Error> {
        let store = self.store.cluster(name)?;
        if !store.exists().await? {
            return require_no_remains(&store).await;
        }
        let failure = Failure::permanent(format!("{name} already exists in {}", self.store));
        Err(failure.help(format!("`kedger update cluster {name} --yes --admin` builds it, or continues where an earlier run stopped; for another cluster, choose another name")).into())
    }

    /// Checks a new cluster's manifests against its cloud, so that what cannot be built is not stored.
    pub async fn preflight(&self, manifests: &Manifests, intent: Intent) -> Result<(), Error> {
        let provider = self.dependencies.provider_of(manifests)?;
        let rules = provider.rules();
        let spec = kedger_spec::check(manifests, &rules, &rules.defaults)?.spec;
        let record = self.new_record(manifests)?;
        self.mirror_of(&spec)?;
        let cloud = self.cloud_of(
            &spec.name,
            Some(&Keys::generate(Timestamp::now())?),
            &StateWriter::new(record, None),
        )?;
        self.unless_interrupted(async {
            cloud
                .preflight(&spec, distribution_of(&spec).listeners(), intent)
                .await
                .map(drop)
                .map_err(Error::Failed)
        })
        .await
    }

    /// Stores new clusters, and new groups and keys of stored ones: all of them, or none if any is
    /// wrong. It returns the warnings about them.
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

    pub(crate) async fn accept(
        &self,
        documents: Vec<Document>,
        mode: Mode,
    ) -> Result<Vec<Problem>, Error> {
        // Checking before locking keeps bad input from even creating the store's folder, and
        // checking again afterwards catches what another run stored in between.
        self.gather(documents.clone(), mode).await?;
        let operation = match mode {
            Mode::Create => "create",
            Mode::Replace { .. } | Mode::Prune | Mode::Declare => "replace",
        };
        let mut locks = BTreeMap::new();
        for name in kedger_spec::cluster_names(&documents) {
            locks.insert(
                name.clone(),
                self.lock(&self.store.cluster(&name)?, operation).await?,
            );
        }
        let (clusters, warnings) = self.gather(documents, mode).await?;
        // Terraform skips this: it has read its control planes' journal, and its update checks the cloud.
        for name in locks.keys().filter(|_| !matches!(mode, Mode::Declare)) {
            if self.store.cluster(name)?.exists().await? {
                self.require_current(name).await?;
            }
        }
        for manifests in clusters {
            let name = manifests.cluster.name().to_owned();
            let locked = locks
                .get(&name)
                .ok_or_else(|| Failure::permanent(format!("{name} is not locked")))?;
            self.store_manifests(locked, manifests).await?;
            // What is declared may be only a plan's draft, and the update that follows keeps a copy.
            if !matches!(mode, Mode::Declare) {
                self.keep_state_copy(&name).await;
            }
        }
        Ok(warnings)
    }

    /// Each named cluster as it would be with the documents stored.
    pub(super) async fn gather(
        &self,
        mut documents: Vec<Document>,
        mode: Mode,
    ) -> Result<(Vec<Manifests>, Vec<Problem>), Error> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        documents
            .iter_mut()
            .for_each(|document| document.set_creation_timestamp(&now));
        let mut stored: BTreeMap<String, (Manifests, ClusterRecord, Keys)> = BTreeMap::new();
        // A name that cannot be a folder's is reported below, with its place.
        let names = kedger_spec::cluster_names(&documents);
        for name in names
            .into_iter()
            .filter(|name| kedger_spec::check_cluster_name(name).is_ok())
        {
            let store = self.store.cluster(&name)?;
            if store.exists().await? {
                let record: ClusterRecord = required(&store, RECORD).await?;
                let keys = required(&store, KEYS).await?;
                stored.insert(name, (store.manifests().await?, record, keys));
            } else if !self.store.capabilities().saves_at_end {
                require_no_remains(&store).await?;
            }
        }
        let find = |name: &str| Some(stored.get(name)?.0.clone());
        let mut clusters = match mode {
            Mode::Create => kedger_spec::gather(documents, find)?,
            Mode::Replace { force } => kedger_spec::replace(documents, find, force)?,
            Mode::Prune => {
                let pruned = |name: &str| {
                    let mut manifests = find(name)?;
                    manifests.prune(&documents);
                    Some(manifests)
                };
                kedger_spec::replace(documents.clone(), pruned, true)?
            }
            Mode::Declare => kedger_spec::gather(documents, |_| None)?,
        };
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        for manifests in &mut clusters {
            let stored = stored.get(manifests.cluster.name());
            let mut parity = Parity::Odd;
            if let Some((old, record, _)) = stored {
                if matches!(mode, Mode::Declare) {
                    manifests.succeed(old);
                }
                // A group can only be created on its own, so its etcd members are added with it.
                let has_grown = matches!(mode, Mode::Create)
                    && record.location.is_some()
                    && manifests.add_members();
                if has_grown
                    || old.control_planes() == manifests.control_planes()
                        && old.control_planes() % 2 == 0
                        && old.control_planes() > 0
                {
                    parity = Parity::Any;
                }
            }
            match check_change(
                &self.dependencies,
                manifests,
                stored.map(|(_, record, keys)| (record, keys)),
                parity,
            ) {
                Ok((_, found)) => warnings.extend(found),
                Err(Error::Input(Problems(found))) => problems.extend(found),
                Err(error) => return Err(error),
            }
        }
        if !problems.is_empty() {
            return Err(Problems(problems).into());
        }
        let known = stored.values().flat_map(|(old, record, _)| {
            warnings_about(&self.dependencies, old, record, &warnings)
        });
        let known: Vec<_> = known.collect();
        Ok((clusters, self.judge_change(warnings, &known)?))
    }

    async fn store_manifests(&self, locked: &Locked, manifests: Manifests) -> Result<(), Error> {
        // Terraform has made the identity already.
        if locked.cluster().exists().await? || self.store.capabilities().saves_at_end {
            return Ok(locked.write_manifests(&manifests).await?);
        }
        let record = self.new_record(&manifests)?;
        self.store_new(locked, manifests, &record).await
    }

    /// The record of a cluster that is not stored yet.
    pub(super) fn new_record(&self, manifests: &Manifests) -> Result<ClusterRecord, Error> {
        let rules = self.dependencies.provider_of(manifests)?.rules();
        let id = kedger_pki::random_id(ID_LENGTH)?;
        Ok(ClusterRecord::new(id, rules.name, rules.defaults))
    }

    /// The manifests come last, since a cluster exists once it has them.
    pub(super) async fn store_new(
        &self,
        locked: &Locked,
        mut manifests: Manifests,
        record: &ClusterRecord,
    ) -> Result<(), Error> {
        let (store, provider) = (locked.cluster(), self.dependencies.provider_of(&manifests)?);
        if self.store.is_default() && !provider.is_on_this_computer() {
            self.warn(vec![only_here(store)]);
        }
        (locked.write(KEYS, &Keys::generate(Timestamp::now())?)).await?;
        locked.write(RECORD, record).await?;
        manifests.cluster.set_config_base(&store.address());
        Ok(locked.write_manifests(&manifests).await?)
    }
}

/// Fails if the store has the records of a cluster that has been built, and lacks only its manifests.
async fn require_no_remains(store: &ClusterStore) -> Result<(), Error> {
    if !store.has_files().await? {
        return Ok(());
    }
    // An interrupted creation leaves keys, and perhaps a record with no cloud location.
    if store
        .read::<ClusterRecord>(RECORD)
        .await?
        .is_none_or(|record| record.location.is_none())
    {
        return Ok(());
    }
    Err(store.lacks_manifests().into())
}

/// Which numbers of control planes are allowed.
#[derive(Clone, Copy)]
pub(crate) enum Parity {
    Odd,
    /// Even numbers too, since control planes are added and deleted one at a time.
    Any,
}

/// Returns the warnings about manifests that are to be stored, and the cluster if it is built. A
/// cluster that is not built may still lack groups.
pub(crate) fn check_change(
    dependencies: &Dependencies,
    manifests: &Manifests,
    stored: Option<(&ClusterRecord, &Keys)>,
    parity: Parity,
) -> Result<(Option<Cluster>, Vec<Problem>), Error> {
    let (spec, warnings) = check(
        dependencies,
        manifests,
        stored.map(|(record, _)| record),
        parity,
    )?;
    let Some((mut spec, (record, keys))) = spec.zip(stored) else {
        return Ok((None, warnings));
    };
    crate::desired::versions::complete(&mut spec, record);
    let cluster = Cluster::new(
        spec,
        keys.clone(),
        dependencies.provider_of(manifests)?,
        dependencies,
    );
    refuse_impossible(&cluster, record, Some(&manifests.cluster))?;
    Ok((Some(cluster), warnings))
}

/// The warnings about stored manifests. They are needed only if the `new` warnings include a misspelling.
pub(crate) fn warnings_about(
    dependencies: &Dependencies,
    stored: &Manifests,
    record: &ClusterRecord,
    new: &[Problem],
) -> Vec<Problem> {
    if !new.iter().any(Problem::is_misspelling) {
        return Vec::new();
    }
    check(dependencies, stored, Some(record), Parity::Any)
        .map_or_else(|problems| problems.0, |(_, warnings)| warnings)
}

fn check(
    dependencies: &Dependencies,
    manifests: &Manifests,
    record: Option<&ClusterRecord>,
    parity: Parity,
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
    let provider = dependencies.provider_of(manifests)?;
    let rules = provider.rules();
    let defaults = record.map_or(&rules.defaults, |record| &record.defaults);
    let is_built = record.is_some_and(|record| !record.built_with.is_empty());
    let is_even = manifests.control_planes() > 0 && manifests.control_planes().is_multiple_of(2);
    let whole = |checked: Checked| (Some(checked.spec).filter(|_| is_built), checked.warnings);
    let checked = match parity {
        Parity::Any if is_built || is_even => {
            kedger_spec::check_stored(manifests, &rules, defaults).map(whole)
        }
        _ if is_built => kedger_spec::check(manifests, &rules, defaults).map(whole),
        _ => {
            kedger_spec::check_partial(manifests, &rules, defaults).map(|warnings| (None, warnings))
        }
    };
    let (spec, mut warnings) = cloud_checks::also_check_new(provider, manifests, checked)?;
    warnings.extend(versions::planned_warnings(manifests, provider));
    Ok((spec, warnings))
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
