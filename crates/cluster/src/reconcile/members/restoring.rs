//! The steps of a restore: replacing etcd's data, and reconciling it with the machines that exist now.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use kedger_cloud::Infrastructure;
use kedger_distro::etcd::{ControlPlane, DataDirectory, Maintenance, Origin};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Progress, Work};
use kedger_plan::state::{ClusterRecord, RestoreRecord, RestoreStage};
use kedger_remote::k8s_openapi::api::coordination::v1::Lease;
use kedger_remote::k8s_openapi::api::core::v1::{Node, Pod};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, DeleteParams, ListParams, Preconditions};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::{EtcdCluster, Role};
use kedger_workloads::from_kube;
use kedger_workloads::health::{SYSTEM, list_nodes};

use super::EtcdSteps;
use super::hosts::EtcdHost;
use crate::Error;
use crate::execute::POLL;
use crate::observe::Hosts;

/// More revisions than any cluster makes in a second. The revision of a restore follows from the
/// time, and so is higher than those of all earlier restores, whichever backups they were from.
const REVISIONS_PER_SECOND: u64 = 10_000;

impl<'a> EtcdSteps<'a> {
    fn restore(&self) -> Option<RestoreRecord> {
        self.state.read(|record| record.restore.clone())
    }

    /// Whether a restore has begun, and has yet to reach that stage.
    pub(super) fn is_restore_before(&self, stage: RestoreStage) -> bool {
        self.restore().is_some_and(|one| one.stage < stage)
    }

    /// Until this step has ended, the etcd and the API that answer are the wrong ones.
    pub fn place_backup(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
    ) -> Result<Option<Done>, Failure> {
        let Some(due) = self
            .restore()
            .filter(|one| one.stage < RestoreStage::InPlace)
        else {
            return Ok(None);
        };
        let detail = format!(
            "all members stop, and start again from the backup {}",
            due.backup
        );
        let shared = Arc::new((self.hosts(infrastructure)?, due));
        let work = Work::new(move |(jump_host, _), progress| {
            let shared = Arc::clone(&shared);
            async move {
                self.enter_by(jump_host);
                self.replace_data(&shared.0, &shared.1, &progress).await
            }
        });
        // Control planes that are dropped must be gone first, or they would serve the old data.
        let has_surplus = self
            .state
            .read(|record| record.machines.values().any(|entry| entry.is_surplus));
        let removals = has_surplus.then(|| infrastructure.paths.clone());
        let (name, inputs) = (
            Name::new("data", "of etcd"),
            (self.jump_host(infrastructure)?, removals),
        );
        Ok(Some(
            graph
                .ensure(name, inputs, Found::Differs(detail), work)
                .done(),
        ))
    }

    /// Leaves every control plane stopped, with the backup's data. No member runs on that data before
    /// the record says that all have it, so doing this again loses nothing.
    async fn replace_data(
        &self,
        hosts: &[EtcdHost<'a>],
        restore: &RestoreRecord,
        progress: &Progress,
    ) -> Result<(), Failure> {
        self.watch.allow_for_repair(true);
        let (cluster, record) = (&self.config.cluster, self.state.read(ClusterRecord::clone));
        let etcd = cluster.distribution.etcd();
        let fetching = async {
            let fetched =
                self.kedger
                    .fetch_backup((cluster, &record), Some(&restore.backup), &[], false);
            fetched.await.map_err(unfetched)
        };
        let planes = try_join_all(hosts.iter().map(|host| self.await_volumes(host, progress)));
        let (fetched, planes) = tokio::try_join!(fetching, planes)?;
        let address = |plane: &ControlPlane| (plane.node.group.name.clone(), plane.address);
        let origin = Origin {
            token: restore.token.clone(),
            revision: restore.began.as_second().unsigned_abs() * REVISIONS_PER_SECOND,
            snapshots: fetched.snapshots.clone(),
            addresses: planes.iter().map(address).collect(),
        };
        progress.status("unpacking the backup on each control plane");
        try_join_all(planes.iter().map(|plane| etcd.unpack(plane, &origin))).await?;
        // A scheduled backup would name too few keys until the schedule is installed again.
        self.state.stage(|record| {
            let schedules = record
                .machines
                .values_mut()
                .flat_map(|entry| &mut entry.schedule);
            schedules.for_each(String::clear);
        });
        self.reach_stage(RestoreStage::Holding).await?;
        progress.status("stopping the API and etcd");
        try_join_all(planes.iter().map(|plane| etcd.hold(plane))).await?;
        try_join_all(planes.iter().map(|plane| etcd.swap(plane))).await?;
        self.reach_stage(RestoreStage::InPlace).await
    }

    async fn reach_stage(&self, stage: RestoreStage) -> Result<(), Failure> {
        let reaching = |record: &mut ClusterRecord| {
            record.restore.iter_mut().for_each(|one| one.stage = stage)
        };
        self.state.store(reaching).await
    }

    async fn await_volumes(
        &self,
        host: &EtcdHost<'a>,
        progress: &Progress,
    ) -> Result<ControlPlane<'a>, Failure> {
        let (cluster, name) = (&self.config.cluster, &host.plan.name);
        let etcd = cluster.distribution.etcd();
        loop {
            if let Some(machine) = self.arrived(host) {
                let shell = self.ssh_pool.reach(name, machine, progress).await?;
                let stores = self.stores_of(host, &shell).await?;
                let is_mounted = |one: &EtcdCluster| {
                    stores
                        .get(&one.name)
                        .is_some_and(|store| *store != DataDirectory::Absent)
                };
                if cluster.spec.etcd.iter().all(is_mounted) {
                    let plane = self.plane(host, shell)?;
                    // Its set-up would fail if its members kept crashing on their old data.
                    if host.is_arriving {
                        etcd.hold(&plane).await?;
                    }
                    return Ok(plane);
                }
            }
            progress.status("waiting for every control plane to mount its volumes");
            progress.pause(POLL * 2).await?;
        }
    }

    /// A backup that was taken while etcd was out of space has the alarm in it.
    pub(super) async fn disarm_restored(&self, hosts: &[EtcdHost<'a>]) -> Result<(), Failure> {
        let (cluster, Some(host)) = (&self.config.cluster, hosts.first()) else {
            return Ok(());
        };
        let unreachable = || Failure::transient(format!("{} does not answer", host.plan.name));
        let (etcd, shell) = (
            cluster.distribution.etcd(),
            self.call_on(host).await.ok_or_else(unreachable)?,
        );
        for database in etcd.databases(&shell, &cluster.spec).await? {
            if database.is_full {
                etcd.maintain(&shell, &database.cluster, Maintenance::Defragment)
                    .await?;
                etcd.maintain(&shell, &database.cluster, Maintenance::Disarm)
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn forget_restore(&self) -> Result<(), Failure> {
        self.state.store(|record| record.restore = None).await
    }

    /// The API, once the backup's stale Nodes and leader leases have been deleted.
    pub fn catch_up(&'a self, graph: &mut Graph<'a>, kube: Handle<Kube>) -> Handle<Kube> {
        let early = self
            .restore()
            .filter(|one| one.stage < RestoreStage::Serving);
        let Some(began) = early.map(|one| one.began) else {
            return kube;
        };
        let work = Work::new(move |kube: Kube, _| async move {
            self.forget_nodes(&kube).await.map_err(from_kube)?;
            end_leases(&kube, began).await.map_err(from_kube)?;
            self.wake_workers().await;
            self.reach_stage(RestoreStage::Serving).await?;
            Ok(kube)
        });
        let found = Found::Differs("those whose machines are gone are deleted".to_owned());
        graph.ensure(Name::new("nodes", "in the backup"), kube, found, work)
    }

    /// Left to Kubernetes, their pods would stay in Services for another minute.
    async fn forget_nodes(&self, kube: &Kube) -> Result<(), KubeError> {
        let wanted = self.config.blueprint.nodes().map(|plan| plan.name.clone());
        let existing = self.seen.instances().into_iter().map(|seen| seen.name);
        let is_staying = |name: &String| {
            self.state.read(|record| {
                record
                    .machines
                    .get(name)
                    .is_none_or(|entry| !entry.is_surplus)
            })
        };
        let real: BTreeSet<_> = wanted.chain(existing.filter(is_staying)).collect();
        let nodes = Api::<Node>::all(kube.client());
        for name in list_nodes(kube)
            .await?
            .keys()
            .filter(|name| !real.contains(*name))
        {
            ignore_conflict(nodes.delete(name, &DeleteParams::default()).await)?;
        }
        // A pod that waits for a node has the empty name.
        let names = real.iter().map(String::as_str).chain([""]);
        let elsewhere: Vec<_> = names.map(|name| format!("spec.nodeName!={name}")).collect();
        let elsewhere = ListParams::default().fields(&elsewhere.join(","));
        for pod in Api::<Pod>::all(kube.client())
            .list_metadata(&elsewhere)
            .await?
        {
            let pods = Api::<Pod>::namespaced(kube.client(), &pod.namespace().unwrap_or_default());
            let at_once = DeleteParams::default()
                .grace_period(0)
                .preconditions(Preconditions {
                    resource_version: None,
                    uid: pod.uid(),
                });
            ignore_conflict(pods.delete(&pod.name_any(), &at_once).await)?;
        }
        Ok(())
    }

    /// It only saves time: a kubelet whose API was unavailable backs off for up to half a minute.
    async fn wake_workers(&self) {
        let distribution = self.config.cluster.distribution;
        let survivors = self.awaited.nodes().filter(|plan| plan.role == Role::Node);
        let survivors = survivors.filter(|plan| plan.is_set_up && self.seen.is_running(&plan.name));
        // Those that joined after the backup have no Node now, and would never make one again.
        let autoscaled = (self.state).read(|record| record.pool_servers(&self.seen.instances()));
        let hosts = Hosts {
            ssh_pool: self.ssh_pool,
            blueprint: &self.config.blueprint,
            seen: self.seen,
        };
        let waking = survivors.chain(&autoscaled).map(|plan| async move {
            distribution
                .register_again(&hosts.try_connect(&plan.name).await?)
                .await
                .ok()
        });
        join_all(waking).await;
    }

    /// Until then, a restore that is run again continues, and rolls nothing back.
    pub fn end_restore(&'a self, graph: &mut Graph<'a>, health: &Handle<bool>) {
        if let Some(restore) = self.restore() {
            let work = Work::new(move |(), _| self.forget_restore());
            graph.wait(Name::new("restore of", restore.backup), health.done(), work);
        }
    }
}

fn unfetched(error: Error) -> Failure {
    Failure::permanent("cannot download the backup that is being restored")
        .with("evidence", error)
        .help("`kedger restore cluster --backup ID --yes` continues with another")
}

/// Controllers would wait for the leader leases in the backup to expire.
async fn end_leases(kube: &Kube, began: Timestamp) -> Result<(), KubeError> {
    let leases = Api::<Lease>::namespaced(kube.client(), SYSTEM);
    for lease in leases.list(&ListParams::default()).await? {
        let renewed = lease.spec.and_then(|spec| spec.renew_time);
        let Some(name) = lease
            .metadata
            .name
            .filter(|_| renewed.is_some_and(|time| time.0 < began))
        else {
            continue;
        };
        let unchanged = DeleteParams::default().preconditions(Preconditions {
            resource_version: lease.metadata.resource_version,
            uid: None,
        });
        ignore_conflict(leases.delete(&name, &unchanged).await)?;
    }
    Ok(())
}

fn ignore_conflict<T>(outcome: Result<T, kedger_remote::kube::Error>) -> Result<(), KubeError> {
    match outcome.map_err(KubeError::from) {
        Err(error) if !matches!(error.status(), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}
