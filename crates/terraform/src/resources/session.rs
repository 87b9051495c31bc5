//! One cluster's files, unpacked in memory for the length of a call.

use std::sync::Arc;
use std::time::Duration;

use kedger_cluster::{Delete, DeleteOptions, Error, Kedger};
use kedger_engine::Failure;
use kedger_state::terraform::{CREDENTIALS, PackedState};
use kedger_state::{ClusterStore, Store};

use super::diagnostics::Diagnostics;
use crate::plugin::Object;

pub const DELETE_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Session {
    pub kedger: Kedger,
    pub name: String,
    pub diagnostics: Arc<Diagnostics>,
}

impl Session {
    /// With the credentials that `resource` has.
    pub fn new(
        diagnostics: &Arc<Diagnostics>,
        packed_state: PackedState,
        resource: &Object,
    ) -> Self {
        let credentials = resource.map(CREDENTIALS);
        let credentials = credentials.map(|(name, value)| (name.to_owned(), value.into()));
        let name = packed_state.name.clone();
        let store = Store::in_terraform(packed_state, credentials.collect());
        let speaker = Arc::clone(diagnostics);
        let mirror = std::env::var("KEDGER_MIRROR").ok();
        Self {
            kedger: Kedger {
                store: kedger_providers::with_login(store),
                dependencies: kedger_cluster::Dependencies::new(kedger_providers::ALL),
                mirror: mirror.filter(|mirror| !mirror.is_empty()),
                report: Arc::new(move |event| speaker.event(event)),
                interrupt: diagnostics.call.interrupt.clone(),
                strict: false,
                api_server: None,
            },
            name,
            diagnostics: Arc::clone(diagnostics),
        }
    }

    /// Opens a session on the files that are packed in `word`.
    pub fn unpack(
        diagnostics: &Arc<Diagnostics>,
        word: Option<&str>,
        resource: &Object,
    ) -> Result<Self, Error> {
        let packed_state = word.and_then(PackedState::unpack).ok_or_else(|| {
            Failure::permanent("the cluster's identity or state cannot be read")
                .help("`identity` must be the `state` of a kedger_checkpoint, and that one's the `state` of a kedger_identity")
        })?;
        Ok(Self::new(diagnostics, packed_state, resource))
    }

    /// Discards progress events and warnings.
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
        Ok(self.store()?.packed_state().await?.pack())
    }

    /// Removes all that the cluster owns. Backups stay.
    pub async fn purge(&self, volumes: bool, timeout: Duration) -> Result<(), Error> {
        let delete = Delete {
            apply: true,
            delete_options: DeleteOptions { volumes },
            backups: false,
            timeout,
        };
        let deletion = Box::pin(self.kedger.purge(&self.name, delete)).await?;
        self.diagnostics.list_kept(&deletion.kept);
        Ok(())
    }
}

/// The cluster that an import's ID names: `STORE/NAME`, or `NAME` in the store that the command uses.
pub fn source(id: &str) -> Result<ClusterStore, Error> {
    let (store, name) = match id.trim_end_matches('/').rsplit_once('/') {
        Some((store, name)) => (Some(store), name),
        None => (None, id),
    };
    Ok(kedger_providers::with_login(Store::locate(store)?).cluster(name)?)
}
