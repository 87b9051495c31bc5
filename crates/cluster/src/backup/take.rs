//! Taking a backup over SSH.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kedger_backup::{Archive, Packed, Packer, StateCopy};
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_plan::state::ClusterRecord;
use kedger_remote::ssh::Streams;
use kedger_spec::Role;
use kedger_state::Cipher;

use super::{Backup, Reason};
use crate::access::view::ClusterView;
use crate::cluster::Cluster;
use crate::{Error, Kedger};

/// A backup that has its place and its keys, and no snapshots yet.
struct Order<'a> {
    kedger: &'a Kedger,
    cluster: &'a Cluster,
    record: &'a ClusterRecord,
    archive: Archive,
    state: StateCopy,
    cipher: Option<Cipher>,
}

/// Snapshots that are not in the store yet.
struct Taken {
    when: Timestamp,
    machine: String,
    snapshots: BTreeMap<String, Packed>,
}

impl Kedger {
    /// Takes a backup now, from the first control plane that can give one, and says where it is.
    pub async fn create_backup(&self, name: &str) -> Result<(Backup, String), Error> {
        // The lock keeps the keys from changing between their copy and the snapshot.
        let work = |locked| async move {
            let _locked = locked;
            self.require_current(name).await?;
            let view = self.view(name).await?;
            self.unless_interrupted(self.back_up_any(&view)).await
        };
        self.holding_if(true, name, "create backup", work).await
    }

    /// Takes a backup from the control plane at the other end of `shell`. It needs no lock, and may
    /// be called with it.
    pub(crate) async fn back_up(
        &self,
        cluster: &Cluster,
        record: &ClusterRecord,
        shell: &Shell,
        reason: Reason,
    ) -> Result<Backup, Failure> {
        let order = self.order(cluster, record).await?;
        order.upload(order.take(shell).await?, reason).await
    }

    /// Terraform's state may be encrypted, so its keys reach this computer only if a store is named.
    pub(crate) fn keeps_backups_unasked(&self, cluster: &Cluster) -> bool {
        !self.store.capabilities().is_confidential
            || cluster.spec.backups.store.is_some()
            || cluster.provider.is_on_this_computer()
    }

    async fn back_up_any(&self, view: &ClusterView) -> Result<(Backup, String), Error> {
        let (cluster, record) = (&view.cluster, view.state.read(ClusterRecord::clone));
        cluster.api(&record)?;
        let (ssh_pool, mut failures) = (view.ssh_pool()?, Vec::new());
        let order = self.order(cluster, &record).await?;
        let machines = view.blueprint.machines.iter();
        for plan in machines.filter(|plan| plan.role == Role::ControlPlane) {
            let taking = async { order.take(&view.enter(&ssh_pool, plan).await?).await };
            match taking.await {
                Ok(taken) => {
                    let backup = order.upload(taken, Reason::Asked).await?;
                    return Ok((backup, order.archive.address()));
                }
                Err(failure) => failures.push(failure),
            }
        }
        Err(Error::Failed(failures))
    }

    /// The keys go first: without them a snapshot is of no use, and a store that refuses writes is noticed
    /// before gigabytes are transferred.
    async fn order<'a>(
        &'a self,
        cluster: &'a Cluster,
        record: &'a ClusterRecord,
    ) -> Result<Order<'a>, Failure> {
        let archive = self.archive(&cluster.spec, record)?;
        let (state, cipher) = self.copy_state(&cluster.spec.name, record).await?;
        archive.keep_state(&state).await?;
        Ok(Order {
            kedger: self,
            cluster,
            record,
            archive,
            state,
            cipher,
        })
    }
}

impl Order<'_> {
    async fn take(&self, shell: &Shell) -> Result<Taken, Failure> {
        let (when, mut snapshots) = (Timestamp::now(), BTreeMap::new());
        for etcd in &self.cluster.spec.etcd {
            snapshots.insert(etcd.name.clone(), self.snapshot(shell, &etcd.name).await?);
        }
        Ok(Taken {
            when,
            machine: shell.machine().to_owned(),
            snapshots,
        })
    }

    async fn snapshot(&self, shell: &Shell, etcd: &str) -> Result<Packed, Failure> {
        let script = self.cluster.distribution.snapshot_script();
        let (mut packer, mut said) = (Packer::new(self.cipher.as_ref())?, Vec::new());
        let streams = Streams {
            stdin: &mut tokio::io::empty(),
            stdout: &mut packer,
            stderr: &mut said,
            terminal: None,
        };
        let command = ["sh", "-c", script, "snapshot", "take", etcd];
        if shell.attach_as_root(&command, streams).await? != 0 {
            let message = format!("{} gave no snapshot of etcd {etcd}", shell.machine());
            return Err(Failure::permanent(message)
                .with("evidence", String::from_utf8_lossy(&said))
                .help("`kedger diagnose cluster` says what is wrong"));
        }
        packer.finish().await
    }

    async fn upload(&self, taken: Taken, reason: Reason) -> Result<Backup, Failure> {
        let spec = &self.cluster.spec;
        let name = self.archive.next_name(taken.when, reason).await?;
        // The spec is ahead of the machines until an upgrade has begun.
        let version = self.record.version().unwrap_or(&spec.kubernetes_version);
        let backup = Backup::new(name, &self.state, version.clone(), &taken.machine);
        let backup = self.archive.add(backup, taken.snapshots).await?;
        if let Err(failure) = self
            .archive
            .prune(&backup, spec.backups.retention_days)
            .await
        {
            (self.kedger).note(format!("old backups were not pruned: {}", failure.message));
        }
        Ok(backup)
    }
}
