//! A cluster's ID and keys on their own, for a front end that must save them before anything else.

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, Journal, KEYS, RECORD};
use kedger_spec::Role;
use kedger_state::ClusterStore;
use semver::Version;

use crate::cluster::required;
use crate::ops::create::ID_LENGTH;
use crate::{Error, Kedger};

/// What the state alone says about a cluster.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Random, and on everything that the cluster owns.
    pub id: String,
    pub cloud: String,
    /// Whether an update has got as far as making anything.
    pub is_built: bool,
    /// Whether its API has an address.
    pub has_api: bool,
    /// Whether a control plane may have been given its secrets, and so may hold data.
    pub has_begun: bool,
    /// The version that its machines are given, once it has run.
    pub version: Option<Version>,
}

impl Kedger {
    /// Stores a new ID and new keys, and no manifests yet.
    pub async fn create_identity(&self, name: &str, cloud: &str) -> Result<(), Error> {
        let rules = self.dependencies.provider(Some(cloud), None)?.rules();
        let id = kedger_pki::random_id(ID_LENGTH)?;
        let record = ClusterRecord::new(id, rules.name, rules.defaults);
        self.store_identity(name, record, &Keys::generate(Timestamp::now())?)
            .await
    }

    /// Stores the ID and the keys that a cluster has in another store.
    pub async fn import_identity(&self, source: &ClusterStore) -> Result<(), Error> {
        source.require().await?;
        let whole: ClusterRecord = required(source, RECORD).await?;
        let record = ClusterRecord {
            location: whole.location,
            journal: whole.journal.map(|it| Journal::new(it.seed)),
            ..ClusterRecord::new(whole.id, &whole.cloud, whole.defaults)
        };
        self.store_identity(source.name(), record, &required(source, KEYS).await?)
            .await
    }

    async fn store_identity(
        &self,
        name: &str,
        mut record: ClusterRecord,
        keys: &Keys,
    ) -> Result<(), Error> {
        // A purge must know where to look, even if nothing else was ever saved.
        let provider = self.dependencies.provider(Some(&record.cloud), None)?;
        record.location = Some(record.location.map_or_else(
            || provider.default_location(&self.dependencies.environment),
            Ok,
        )?);
        record.journal = Some(
            record
                .journal
                .map_or_else(|| kedger_pki::Seed::generate().map(Journal::new), Ok)?,
        );
        let locked = self.lock(&self.store.cluster(name)?, "create").await?;
        locked.write(KEYS, keys).await?;
        Ok(locked.write(RECORD, &record).await?)
    }

    /// Stores all that another store has of a cluster, decrypted, and leaves that as it is.
    pub async fn import(&self, source: &ClusterStore) -> Result<(), Error> {
        let manifests = source.manifests().await?;
        let (keys, record): (Keys, ClusterRecord) = (
            required(source, KEYS).await?,
            required(source, RECORD).await?,
        );
        let target = self.store.cluster(source.name())?;
        let locked = self.lock(&target, "import").await?;
        locked.write(KEYS, &keys).await?;
        locked.write(RECORD, &record).await?;
        Ok(locked.write_manifests(&manifests).await?)
    }

    /// Gives an imported cluster the journal of its identity, which was imported separately.
    pub async fn adopt_journal(&self, name: &str, identity: &ClusterStore) -> Result<(), Error> {
        let store = self.store.cluster(name)?;
        let mut record: ClusterRecord = required(&store, RECORD).await?;
        let ClusterRecord { id, journal, .. } = required(identity, RECORD).await?;
        if id != record.id {
            let failure = Failure::permanent(format!("that is not the identity of {name}"));
            return Err(failure.help("import its kedger_identity too").into());
        }
        if record.journal.is_none() {
            record.journal = journal;
            let locked = self.lock(&store, "import").await?;
            locked.write(RECORD, &record).await?;
        }
        Ok(())
    }

    /// Reads only the record, so it works before any manifests are stored.
    pub async fn summary(&self, name: &str) -> Result<Summary, Error> {
        let record: ClusterRecord = required(&self.store.cluster(name)?, RECORD).await?;
        let machines = record.machines.values();
        let mut planes = machines.filter(|one| record.role(one) == Some(Role::ControlPlane));
        Ok(Summary {
            is_built: !record.built_with.is_empty(),
            has_api: record.api.is_some(),
            has_begun: record.founded || planes.any(|one| one.host_key_replaced),
            version: record.version().cloned(),
            id: record.id,
            cloud: record.cloud,
        })
    }
}
