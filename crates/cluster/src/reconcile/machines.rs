//! From user data to a machine that is set up.

use async_trait::async_trait;
use jiff::Timestamp;
use kedger_cloud::{
    Api, Blueprint, BootstrapEndpoints, Infrastructure, Machine, MachinePlan, UserData,
};
use kedger_distro::{Shell, setup};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Progress, Work};
use kedger_node::NodeComponent;
use kedger_pki::SshKey;
use kedger_plan::state::{Lifecycle, MachineRecord, Transition};
use kedger_spec::Role;
use tokio::sync::Mutex;

use super::preparations::Preparations;
use crate::access::ssh_pool::SshPool;
use crate::desired::config::ClusterConfig;
use crate::desired::settings::machine_settings;
use crate::diagnosis::Watch;
use crate::execute::{Installer, Uploader};
use crate::observe::{Observation, Snapshot};
use crate::store::journal;
use crate::store::writer::StateWriter;

pub(super) struct MachineSteps<'a> {
    config: &'a ClusterConfig,
    awaited: &'a Blueprint,
    state: &'a StateWriter,
    ssh_pool: &'a SshPool<'a>,
    seen: &'a Observation,
    watch: &'a Watch<'a>,
    installer: Installer<'a>,
    /// Held by the control plane that is restarting, so that they restart one at a time.
    turn: Mutex<()>,
}

/// The last step of each machine.
pub(super) struct Declared {
    /// Each of the awaited nodes, in their order, once it is set up.
    pub nodes: Vec<Handle<Machine>>,
    pub bastions: Vec<Done>,
    /// The control planes that may need a certificate for a new address of the API. Until all have
    /// it, a request to that address fails whenever it reaches one of the others.
    pub recertified: Vec<Done>,
}

#[async_trait]
impl UserData for MachineSteps<'_> {
    async fn issue(
        &self,
        machine: &MachinePlan,
        endpoints: &BootstrapEndpoints,
    ) -> Result<String, Failure> {
        let config = self.config;
        let host_key = match self.state.read(|record| record.journal.clone()) {
            Some(own) => journal::first_host_key(&own.seed, &machine.name)?,
            None => SshKey::generate().map_err(Failure::permanent)?,
        };
        let cluster = &config.cluster;
        let mut made = MachineRecord {
            endpoints: Some(endpoints.clone()),
            built_with: machine_settings(cluster, cluster.group(machine)?, &machine.zone),
            arch: Some(config.node(machine)?.release.arch),
            kubernetes: Some(cluster.spec.kubernetes_version.clone()),
            trusts: cluster.keys.kubernetes.trusted_ids(),
            ..self.state.machine(&machine.name).reset()
        };
        let node_config = config.node_config(machine, &made, None)?;
        (made.hashes, made.certificates_expire) = (node_config.hashes(), node_config.expires());
        let storing = self.state.store_machine(&machine.name, |entry| {
            // An earlier request for this machine may yet succeed, so its key stays valid.
            made.host_keys = std::mem::take(&mut entry.host_keys);
            made.host_keys.push(host_key.public.clone());
            *entry = made;
        });
        storing.await?;
        config.user_data(machine, endpoints, &host_key)
    }
}

impl<'a> MachineSteps<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, uploader: &'a Uploader, watch: &'a Watch<'a>) -> Self {
        Self {
            config: &snapshot.config,
            awaited: &snapshot.awaited,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            seen: &snapshot.seen,
            watch,
            installer: Installer::new(snapshot, uploader),
            turn: Mutex::default(),
        }
    }

    pub fn declare(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        api: &Handle<Api>,
        preparations: &mut Preparations<'a>,
    ) -> Result<Declared, Failure> {
        let blueprint = self.awaited;
        let (mut bastions, jump_host) =
            (Vec::new(), preparations.jump_host(graph, infrastructure)?);
        for plan in blueprint.bastions() {
            let machine = powered(infrastructure, plan)?;
            bastions.push(self.set_up(graph, plan, machine, infrastructure)?.done());
        }
        let (mut nodes, mut recertified) = (Vec::new(), Vec::new());
        for plan in blueprint.nodes() {
            let machine = graph.after(jump_host, &powered(infrastructure, plan)?);
            let machine = graph.after(
                preparations.steps.get(plan.name.as_str()).copied(),
                &machine,
            );
            let may_lack_address = plan.role == Role::ControlPlane
                && self.state.read(|record| {
                    let entry = record.machines.get(&plan.name);
                    let lacks = |api| entry.is_some_and(|entry| entry.lacks_address(api));
                    self.seen.is_set_up(&plan.name, record)
                        && (api.known() != record.api.as_ref() || api.known().is_some_and(lacks))
                });
            let machine = self.finish_restart(graph, plan, machine, api, may_lack_address);
            recertified.extend(may_lack_address.then(|| machine.done()));
            nodes.push(self.set_up(graph, plan, machine, infrastructure)?);
        }
        Ok(Declared {
            nodes,
            bastions,
            recertified,
        })
    }

    /// Restarts a machine that the other steps would otherwise wait for forever: one whose last restart did not
    /// finish, or a control plane whose certificates are unusable.
    fn finish_restart(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
        api: &Handle<Api>,
        may_lack_address: bool,
    ) -> Handle<Machine> {
        let (name, entry) = (&plan.name, self.state.machine(&plan.name));
        // A CA is made primary before machines trust it only when the one before has expired.
        let primary = self.config.cluster.keys.kubernetes.primary_id();
        let has_expired = !entry.trusts.contains(&primary)
            || (entry.certificates_expire).is_some_and(|end| end < Timestamp::now());
        let is_restarting = move || self.state.machine(name).lifecycle == Lifecycle::Restarting;
        let is_in_use = entry.is_set_up() && self.seen.exists(name);
        if !is_in_use || !(is_restarting() || has_expired || may_lack_address) {
            return machine;
        }
        let work = Work::new(move |(machine, _): (Machine, Api), progress| async move {
            let due = self.state.read(|record| self.config.due(plan, record))?;
            if let Some(mut due) = due.filter(|_| has_expired || is_restarting()) {
                // API errors are expected meanwhile, and must not fail the run.
                let _repair = may_lack_address.then(|| self.watch.expect_restart());
                // Control planes that still have a quorum restart one at a time.
                let _turn = match has_expired {
                    true => None,
                    false => Some(self.turn.lock().await),
                };
                due.components.remove(&NodeComponent::Credential);
                if due.components.contains(&NodeComponent::Programs) {
                    self.installer.download(&due, &machine, &progress).await?;
                }
                self.installer.update(&due, &machine, &progress).await?;
            }
            (self
                .state
                .store_machine(name, |it| it.advance(Transition::FinishRestart)))
            .await?;
            Ok(machine)
        });
        graph.wait(Name::new("restart of", name), (machine, api.clone()), work)
    }

    fn set_up(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
        infrastructure: &Infrastructure,
    ) -> Result<Handle<Machine>, Failure> {
        if self
            .state
            .read(|record| self.seen.is_set_up(&plan.name, record))
        {
            return Ok(machine);
        }
        let machine = self.await_ssh(graph, plan, machine);
        let machine = self.replace_host_key(graph, plan, machine);
        match plan.role {
            Role::ControlPlane => self.deliver_secrets(graph, plan, &machine, infrastructure)?,
            Role::Node => self.deliver_workers_secrets(graph, plan, &machine),
            Role::Bastion => {}
        }
        Ok(self.follow_set_up(graph, plan, machine))
    }

    fn await_ssh(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
    ) -> Handle<Machine> {
        let work = Work::new(move |machine: Machine, progress| async move {
            self.ssh_pool.reach(&plan.name, &machine, &progress).await?;
            Ok(machine)
        });
        graph.wait(Name::new("boot of", &plan.name), machine, work)
    }

    fn replace_host_key(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
    ) -> Handle<Machine> {
        let name = &plan.name;
        if self.seen.exists(name)
            && self.state.read(|record| {
                record
                    .machines
                    .get(name)
                    .is_some_and(|entry| entry.host_key_replaced)
            })
        {
            return machine;
        }
        let work = Work::new(move |machine: Machine, progress| async move {
            let shell = self.ssh_pool.reach(name, &machine, &progress).await?;
            let key = self.next_host_key(&shell, &machine).await?;
            self.state
                .store(|record| record.machine(name, |entry| entry.host_keys.push(key.clone())))
                .await?;
            setup::use_host_key(&shell).await?;
            let settling = self.state.store(|record| {
                record.machine(name, |entry| {
                    (entry.host_keys, entry.host_key_replaced, entry.address) =
                        (vec![key], true, Some(machine.address));
                    entry.provider_id.clone_from(&machine.provider_id);
                });
            });
            settling.await?;
            if plan.role == Role::ControlPlane {
                self.state.send_journal(&shell).await?;
            }
            Ok(machine)
        });
        graph.ensure(
            Name::new("host key", name),
            machine,
            Found::Missing("replaces the one in its user data".to_owned()),
            work,
        )
    }

    /// The key is derived, since a state with no entry for the machine needs it to read the journal over SSH.
    async fn next_host_key(&self, shell: &Shell, machine: &Machine) -> Result<String, Failure> {
        let seed = (self.state).read(|record| journal::seed(record, &self.config.cluster.keys));
        let key = journal::permanent_host_key(&seed, shell.machine(), machine)?;
        setup::give_host_key(shell, &key).await?;
        Ok(key.public)
    }

    /// Runs even with no secrets, since the machine may have been created when there were some to wait for.
    fn deliver_workers_secrets(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: &Handle<Machine>,
    ) {
        let work = Work::new(move |machine: Machine, progress| async move {
            let unmade = || Failure::permanent(format!("{} has not been made", plan.name));
            let endpoints = self
                .state
                .machine(&plan.name)
                .endpoints
                .ok_or_else(unmade)?;
            let files = self.config.worker_secret_files(plan, &endpoints)?;
            setup::deliver(
                &self.ssh_pool.reach(&plan.name, &machine, &progress).await?,
                &files,
            )
            .await
        });
        graph.wait(Name::new("secrets", &plan.name), machine.clone(), work);
    }

    fn deliver_secrets(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: &Handle<Machine>,
        infrastructure: &Infrastructure,
    ) -> Result<(), Failure> {
        let config = self.config;
        let peers: Result<Vec<_>, _> = config
            .blueprint
            .control_planes()
            .map(|peer| powered(infrastructure, peer))
            .collect();
        let devices: Option<Vec<_>> = config
            .volumes(plan)
            .values()
            .map(|volume| infrastructure.volumes.get(volume).cloned())
            .collect();
        let devices = devices.ok_or_else(|| {
            Failure::permanent(format!("the cloud left out a volume of {}", plan.name))
        })?;
        // The others may have founded etcd by the time a slow founder can be reached.
        let founding = self.state.read(|record| !record.founded);
        let work = Work::new(
            move |(machine, peers, devices, api): (_, Vec<Machine>, _, _), progress| async move {
                let addresses = peers.iter().map(|peer| peer.address).collect();
                let placement = config.placement(plan, addresses, devices, &api, founding)?;
                let files = config
                    .cluster
                    .distribution
                    .secret_files(&config.node(plan)?, &placement)?;
                self.note_secrets(plan, &machine, &api).await?;
                setup::deliver(
                    &self.ssh_pool.reach(&plan.name, &machine, &progress).await?,
                    &files,
                )
                .await
            },
        );
        let inputs = (machine.clone(), peers?, devices, infrastructure.api.clone());
        graph.ensure(
            Name::new("secrets", &plan.name),
            inputs,
            Found::Missing("certificates and keys, over SSH".to_owned()),
            work,
        );
        Ok(())
    }

    /// A machine keeps the first secrets that it gets, and so does the record.
    async fn note_secrets(
        &self,
        plan: &MachinePlan,
        machine: &Machine,
        api: &Api,
    ) -> Result<(), Failure> {
        let entry = MachineRecord {
            address: Some(machine.address),
            ..self.state.machine(&plan.name)
        };
        let node_config = self.config.node_config(plan, &entry, Some(api))?;
        let noting = self.state.store_machine(&plan.name, |entry| {
            if entry.certificates_expire.is_none() {
                (entry.certificates_expire, entry.api_addresses) =
                    (node_config.expires(), api.addresses());
            }
            for (component, hash) in node_config.hashes() {
                entry.hashes.entry(component).or_insert(hash);
            }
        });
        noting.await
    }

    fn follow_set_up(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
    ) -> Handle<Machine> {
        let work = Work::new(move |machine, progress: Progress| async move {
            self.installer
                .follow_setup(plan, &machine, &progress)
                .await?;
            self.state
                .store_machine(&plan.name, |entry| entry.advance(Transition::FinishSetUp))
                .await?;
            Ok(machine)
        });
        graph.wait(Name::new("set-up of", &plan.name), machine, work)
    }
}

pub(super) fn powered(
    infrastructure: &Infrastructure,
    plan: &MachinePlan,
) -> Result<Handle<Machine>, Failure> {
    let handle = infrastructure.machines.get(&plan.name).cloned();
    handle.ok_or_else(|| Failure::permanent(format!("the cloud left out {}", plan.name)))
}
