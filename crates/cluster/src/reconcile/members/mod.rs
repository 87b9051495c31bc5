//! Making etcd's members those of the blueprint: growth, repair, and a restore.

mod converge;
mod hosts;
mod restoring;

use std::collections::BTreeSet;
use std::sync::Arc;

use kedger_cloud::{Blueprint, Infrastructure, Machine, MachinePlan};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Work};
use kedger_plan::state::RestoreStage;
use kedger_remote::kubernetes::Kube;
use kedger_spec::Role;

use self::hosts::EtcdHost;
use super::former_node::delete_former_node;
use super::machines::powered;
use crate::Kedger;
use crate::access::ssh_pool::SshPool;
use crate::desired::config::ClusterConfig;
use crate::diagnosis::Watch;
use crate::observe::{Observation, Snapshot};
use crate::store::writer::StateWriter;

/// The other etcd clusters hold only data that expires, and are recreated empty if they are lost.
pub(crate) const MAIN: &str = "main";

pub(super) struct EtcdSteps<'a> {
    kedger: &'a Kedger,
    config: &'a ClusterConfig,
    awaited: &'a Blueprint,
    state: &'a StateWriter,
    ssh_pool: &'a SshPool<'a>,
    seen: &'a Observation,
    watch: &'a Watch<'a>,
}

impl<'a> EtcdSteps<'a> {
    pub fn new(kedger: &'a Kedger, snapshot: &'a Snapshot<'a>, watch: &'a Watch<'a>) -> Self {
        Self {
            kedger,
            config: &snapshot.config,
            awaited: &snapshot.awaited,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            seen: &snapshot.seen,
            watch,
        }
    }

    /// One step handles all members, each as soon as its machine is there, since one may need
    /// another for a quorum. If no change is expected it only checks, and no other step waits for it.
    pub(super) fn converge_members(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        placed: Option<Done>,
    ) -> Result<Option<Done>, Failure> {
        if !self.state.read(|record| record.founded) {
            return self.fix_founders().map(|()| None);
        }
        let hosts = self.hosts(infrastructure)?;
        let tasks = match placed {
            Some(_) => Vec::new(),
            None => self.planned(&hosts, &infrastructure.new_volumes)?,
        };
        let inputs = (self.jump_host(infrastructure)?, placed);
        let work = self.convergence(hosts);
        let name = Name::new("members", "of etcd");
        if tasks.is_empty() {
            let look = graph.wait(name, inputs, work);
            return Ok(placed.map(|_| look.done()));
        }
        let found = Found::Differs(tasks.join("; "));
        Ok(Some(graph.ensure(name, inputs, found, work).done()))
    }

    /// Where one control plane founds etcd alone, lets the others in once its API has answered.
    pub(super) fn follow_founder(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        founded: Done,
    ) -> Result<Option<Done>, Failure> {
        let hosts = self.hosts(infrastructure)?;
        let is_due =
            self.membership_mode().is_embedded && !self.state.read(|record| record.founded);
        if !is_due || hosts.len() == 1 {
            return Ok(None);
        }
        let inputs = (self.jump_host(infrastructure)?, Some(founded));
        let step = graph.wait(
            Name::new("members", "of etcd"),
            inputs,
            self.convergence(hosts),
        );
        Ok(Some(step.done()))
    }

    /// Deletes the Nodes that replaced servers have left. If the cloud controller was first, it has
    /// removed their members, perhaps after `converged`. So the members are reconciled once more.
    pub(super) fn replace_server_nodes(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        kube: &Handle<Kube>,
        converged: Option<Done>,
    ) -> Result<Option<Done>, Failure> {
        let Some(converged) = converged.filter(|_| self.membership_mode().is_embedded) else {
            return Ok(None);
        };
        let mut successors = self.hosts(infrastructure)?;
        successors.retain(|host| host.is_awaited && host.plan.address.is_some());
        if successors.is_empty() {
            return Ok(None);
        }
        let mut steps = vec![converged];
        for host in successors.into_iter().map(Arc::new) {
            let name = Name::new("former node of", &host.plan.name);
            let work = Work::new(move |(kube, jump_host): (Kube, _), progress| {
                let host = Arc::clone(&host);
                async move {
                    self.enter_by(jump_host);
                    let (plan, distribution) = (host.plan, self.config.cluster.distribution);
                    let successor = || {
                        let machine = host.machine().or(self.seen.machine(&plan.name));
                        (machine, self.state.machine(&plan.name).host_key_replaced)
                    };
                    delete_former_node(
                        distribution,
                        self.ssh_pool,
                        plan,
                        &kube,
                        successor,
                        &progress,
                    )
                    .await
                }
            });
            let inputs = (kube.clone(), self.jump_host(infrastructure)?);
            steps.push(graph.wait(name, inputs, work).done());
        }
        let ended = graph.after(steps, kube).done();
        let inputs = (self.jump_host(infrastructure)?, Some(ended));
        let work = self.convergence(self.hosts(infrastructure)?);
        let name = Name::new("members", "of etcd, again");
        Ok(Some(graph.wait(name, inputs, work).done()))
    }

    fn convergence(
        &'a self,
        hosts: Vec<EtcdHost<'a>>,
    ) -> Work<'a, (Option<Machine>, Option<()>), ()> {
        let hosts = Arc::new(hosts);
        Work::new(move |(jump_host, _), progress| {
            let hosts = Arc::clone(&hosts);
            async move {
                self.enter_by(jump_host);
                let outcome = self.converge(&hosts, &progress).await;
                self.watch.allow_for_repair(false);
                match outcome {
                    Ok(()) if self.is_restore_before(RestoreStage::Serving) => {
                        self.disarm_restored(&hosts).await
                    }
                    outcome => outcome,
                }
            }
        })
    }

    fn bastion(&self) -> Option<&'a MachinePlan> {
        let mut machines = self.awaited.machines.iter();
        machines.find(|plan| plan.role == Role::Bastion)
    }

    fn jump_host(
        &self,
        infrastructure: &Infrastructure,
    ) -> Result<Option<Handle<Machine>>, Failure> {
        let jump_host = self.bastion().map(|plan| powered(infrastructure, plan));
        jump_host.transpose()
    }

    fn enter_by(&self, jump_host: Option<Machine>) {
        if let Some((plan, machine)) = self.bastion().zip(jump_host) {
            self.ssh_pool.go_through(&plan.name, machine);
        }
    }

    /// What the `new` volumes mean for etcd. It fails if no volume of `main` is left.
    fn planned(&self, hosts: &[EtcdHost], new: &BTreeSet<String>) -> Result<Vec<String>, Failure> {
        let spec = &self.config.cluster.spec;
        // A restore that has lost its data in turn must get far enough to record that.
        let is_restoring = self.state.read(|record| record.restore.is_some());
        for etcd in spec
            .etcd
            .iter()
            .filter(|etcd| etcd.name == MAIN && !is_restoring)
        {
            if (etcd.members.iter()).all(|member| new.contains(&spec.volume_name(etcd, member))) {
                return Err(self
                    .lost(&etcd.name)
                    .with("evidence", "none of its volumes exists"));
            }
        }
        let task = |host: &EtcdHost| {
            let (name, volumes) = (&host.plan.name, self.config.volumes(host.plan));
            match (
                volumes.values().any(|volume| new.contains(volume)),
                host.is_arriving,
            ) {
                (true, _) => Some(format!("{name} joins as a learner, and then votes")),
                (false, true) => Some(format!(
                    "{name} starts from its volumes, or else joins as a learner"
                )),
                (false, false) => (self.seen.is_silent(name) && self.seen.node(name).is_some())
                    .then(|| format!("{name} joins as a learner if it has lost its data")),
            }
        };
        Ok(hosts.iter().filter_map(task).collect())
    }

    fn lost(&self, etcd: &str) -> Failure {
        let name = &self.config.cluster.spec.name;
        let message =
            format!("etcd {etcd} has lost its quorum: too few of its members have their data");
        Failure::permanent(message).with_code("etcd-lost").help(format!(
            "`kedger restore cluster --name {name}` brings back the latest backup; kedger never starts an empty etcd in its place"
        ))
    }

    /// Control planes that were told of different founders could found two clusters.
    fn fix_founders(&self) -> Result<(), Failure> {
        let planes = self.config.blueprint.control_planes();
        let groups: BTreeSet<_> = planes.map(|plan| plan.group.clone()).collect();
        self.state.stage(|record| {
            let has_begun = record.machines.iter().any(|(name, entry)| {
                record.founders.contains(&entry.group)
                    && entry.host_key_replaced
                    && self.seen.exists(name)
            });
            if has_begun && record.founders != groups {
                let founders = Vec::from_iter(record.founders.clone()).join(", ");
                let message = format!(
                    "etcd is still being founded by {founders}, so its members cannot change yet"
                );
                return Err(Failure::permanent(message)
                    .help("put them back until `kedger update cluster --yes` has succeeded once"));
            }
            record.founders = groups;
            Ok(())
        })
    }
}
