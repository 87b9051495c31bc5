//! The journal: the encrypted copy of a cluster's state that its control planes keep.
//!
//! They get it at the end of each operation that changes the cluster, and `recover state` reads it. Their
//! host keys are derived from the seed that encrypts it, so an old state can still log in to read it.
//!
//! Terraform saves a resource only when its operation has ended. So there each change of the record
//! goes to the control planes at once, and the next run finds it. Terraform has saved the seed before
//! anything was made. No machine is given a secret until a control plane has the journal, so one that
//! no journal knows of holds nothing.

mod read_back;
mod unknown_machines;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use kedger_cloud::Machine;
use kedger_distro::{Shell, journal};
use kedger_engine::Failure;
use kedger_pki::{Keys, Seed, SshKey};
use kedger_plan::state::{ClusterRecord, Journal};
use kedger_spec::Role;
use kedger_state::ClusterStore;

pub(crate) use self::read_back::kept_by_control_planes;
pub(crate) use self::unknown_machines::is_unknown;
use crate::error::from_state;

/// How long an unresponsive control plane can delay a run. It does so only once.
const PATIENCE: Duration = Duration::from_secs(20);

/// The host key in a machine's user data.
pub(crate) fn first_host_key(seed: &Seed, name: &str) -> Result<SshKey, Failure> {
    (seed.ssh_key(&format!("first {name}"))).map_err(Failure::permanent)
}

/// All of a cluster's files, as its control planes keep them.
pub(crate) async fn seal(journal: &Journal, store: &ClusterStore) -> Result<String, Failure> {
    let packed_state = store
        .packed_state()
        .await
        .map_err(|error| from_state(&error))?;
    (journal.seed.seal(&packed_state.pack())).map_err(Failure::permanent)
}

/// A Terraform identity has its own seed. Any other is derived from the SSH key, which no machine holds.
pub(crate) fn seed(record: &ClusterRecord, keys: &Keys) -> Seed {
    match &record.journal {
        Some(journal) => journal.seed.clone(),
        None => Seed::from_secret(&keys.ssh.private),
    }
}

/// The host key that replaces the one in a machine's user data. A successor of the same name gets another.
pub(crate) fn permanent_host_key(
    seed: &Seed,
    name: &str,
    machine: &Machine,
) -> Result<SshKey, Failure> {
    let id = machine.provider_id.as_deref().unwrap_or_default();
    let key = seed.ssh_key(&format!("lasting {name} {id}"));
    key.map_err(Failure::permanent)
}

/// Writes a copy to control planes, and returns which took it. A repair must work even if none does.
pub(crate) async fn hand_to(shells: &[Shell], serial: u64, sealed: &str) -> Vec<bool> {
    let writes = shells.iter().map(|shell| async move {
        let written = tokio::time::timeout(PATIENCE, journal::write(shell, serial, sealed)).await;
        if let Ok(Err(failure)) = &written {
            tracing::debug!("the journal was not written: {failure}");
        }
        matches!(written, Ok(Ok(())))
    });
    join_all(writes).await
}

/// The control planes that a run has logged in to, each with the connection to its bastion, which
/// must stay open.
#[derive(Default)]
pub(crate) struct JournalHosts(Mutex<BTreeMap<String, (Shell, Option<Shell>)>>);

impl JournalHosts {
    /// Adds a connection, if its machine is one that keeps the journal.
    pub fn add_journal_host(
        &self,
        record: &ClusterRecord,
        shell: &Shell,
        jump_host: Option<&Shell>,
    ) {
        if keeps_journal(record, shell.machine()) {
            let connections = (shell.clone(), jump_host.cloned());
            self.all().insert(shell.machine().to_owned(), connections);
        }
    }

    /// Writes the journal to every host, and drops those where that fails.
    pub async fn hand_out(
        &self,
        record: &ClusterRecord,
        store: &ClusterStore,
    ) -> Result<(), Failure> {
        let shells: Vec<_> = {
            let mut all = self.all();
            all.retain(|name, (shell, _)| !shell.is_broken() && keeps_journal(record, name));
            all.values().map(|(shell, _)| shell.clone()).collect()
        };
        let Some(journal) = record.journal.as_ref().filter(|_| !shells.is_empty()) else {
            return Ok(());
        };
        let taken = hand_to(&shells, record.serial, &seal(journal, store).await?).await;
        for (shell, _) in shells.iter().zip(taken).filter(|(_, is_taken)| !is_taken) {
            self.all().remove(shell.machine());
        }
        Ok(())
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, (Shell, Option<Shell>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn keeps_journal(record: &ClusterRecord, machine: &str) -> bool {
    let entry = record.machines.get(machine);
    record.journal.is_some()
        && entry.is_some_and(|entry| {
            record.role(entry) == Some(Role::ControlPlane)
                && entry.endpoints.is_some()
                && !entry.lifecycle.is_deleting()
        })
}
