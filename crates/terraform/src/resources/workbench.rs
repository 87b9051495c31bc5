//! One cluster's files, unpacked in memory for the length of a call.

use std::sync::Arc;
use std::time::Duration;

use kedger_cluster::{Delete, Error, Kedger, Sweep};
use kedger_engine::Failure;
use kedger_state::terraform::{CREDENTIALS, Parcel};
use kedger_state::{ClusterStore, Store};

use super::voice::Voice;
use crate::plugin::Object;

pub const DELETE_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Workbench {
    pub kedger: Kedger,
    pub name: String,
    pub voice: Arc<Voice>,
}

impl Workbench {
    /// With the credentials that `resource` has.
    pub fn new(voice: &Arc<Voice>, parcel: Parcel, resource: &Object) -> Self {
        let credentials = resource.map(CREDENTIALS);
        let credentials = credentials.map(|(name, value)| (name.to_owned(), value.into()));
        let (name, speaker) = (parcel.name.clone(), Arc::clone(voice));
        let mirror = std::env::var("KEDGER_MIRROR").ok();
        Self {
            kedger: Kedger {
                store: Store::in_terraform(parcel, credentials.collect()),
                mirror: mirror.filter(|mirror| !mirror.is_empty()),
                report: Arc::new(move |event| speaker.event(event)),
                interrupt: voice.call.interrupt.clone(),
                strict: false,
                api_server: None,
            },
            name,
            voice: Arc::clone(voice),
        }
    }

    /// The same, from the files that are packed in `word`.
    pub fn unpack(
        voice: &Arc<Voice>,
        word: Option<&str>,
        resource: &Object,
    ) -> Result<Self, Error> {
        let parcel = word.and_then(Parcel::unpack).ok_or_else(|| {
            Failure::permanent("the cluster's identity or state cannot be read")
                .help("`identity` must be the `state` of a kedger_checkpoint, and that one's the `state` of a kedger_identity")
        })?;
        Ok(Self::new(voice, parcel, resource))
    }

    /// The same, with nothing to say on the way.
    #[must_use]
    pub fn quiet(mut self) -> Self {
        self.kedger.report = Arc::new(drop);
        self
    }

    pub fn store(&self) -> Result<ClusterStore, Error> {
        Ok(self.kedger.store.cluster(&self.name)?)
    }

    /// The files as they are now, as the value of an attribute.
    pub async fn pack(&self) -> Result<String, Error> {
        Ok(self.store()?.parcel().await?.pack())
    }

    /// Removes all that the cluster owns. Backups stay.
    pub async fn sweep(&self, volumes: bool, timeout: Duration) -> Result<(), Error> {
        let delete = Delete {
            apply: true,
            sweep: Sweep { volumes },
            backups: false,
            timeout,
        };
        let deletion = Box::pin(self.kedger.sweep(&self.name, delete)).await?;
        self.voice.list_kept(&deletion.kept);
        Ok(())
    }
}

/// The cluster that an import's ID names: `STORE/NAME`, or `NAME` in the store that the command uses.
pub fn source(id: &str) -> Result<ClusterStore, Error> {
    let (store, name) = match id.trim_end_matches('/').rsplit_once('/') {
        Some((store, name)) => (Some(store), name),
        None => (None, id),
    };
    Ok(Store::locate(store)?.cluster(name)?)
}
