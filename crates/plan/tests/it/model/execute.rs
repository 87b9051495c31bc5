//! What each action does to the world and to the state: `kedger-cluster`'s `execute`.

use std::collections::BTreeSet;

use kedger_node::NodeComponent;
use kedger_plan::state::Transition;
use kedger_plan::{Action, Afterwards, Deletion, DrainFor, PendingUpdate, Scope, StateChange};
use kedger_spec::Role;

use super::observe::Snapshot;
use super::operation::{Outcome, require};
use super::{Command, Run, Unit};

impl Run<'_> {
    pub(super) fn execute(
        &mut self,
        action: &Action,
        snapshot: &Snapshot,
        scope: &Scope,
    ) -> Outcome {
        self.is_removing = match action {
            Action::Drain(_, DrainFor::Shutdown) => self.command != Command::ForcedReboot,
            Action::Delete(_) | Action::Reconcile(_) => true,
            _ => false,
        };
        match action {
            Action::Note(_) | Action::Pause { .. } | Action::Reserve(_) | Action::Confirm(_) => {}
            Action::Store(change) => self.store_change(change),
            Action::Reconcile(depth) => self.reconcile(*depth, scope)?,

            Action::Defragment(_) => {
                self.ask_etcd(snapshot, None)?;
                self.world.is_fragmented = false;
            }
            Action::BackUp => {
                let is_whole = self.ask_etcd(snapshot, None)?.is_whole();
                require(is_whole, "an upgrade needs a healthy etcd")?;
                self.world.has_backup = true;
            }

            Action::Repair(repairs) => self.repair(repairs, snapshot)?,
            Action::UpdateFiles(batch) => self.update(batch, snapshot)?,
            Action::Download(batch) => batch
                .iter()
                .try_for_each(|it| self.download(it, snapshot))?,
            Action::Restart(batch) => {
                self.require_api()?;
                self.update(batch, snapshot)?;
                self.require_api()?;
            }
            Action::Rejoin(batch) => {
                for update in batch {
                    self.rejoin(&update.plan.name, update.restarts_api())?;
                }
            }
            Action::Reboot(machines) => self.reboot(machines, snapshot)?,

            Action::CheckPodStart => {}
            Action::NoteFailures { except } => {
                self.known_failures = self.failures(snapshot);
                self.known_failures.retain(|name| !except.contains(name));
            }
            Action::Validate { tolerates, .. } => self.validate(*tolerates, snapshot)?,

            Action::Drain(machines, _) => {
                self.require_api()?;
                self.change(|world| machines.iter().for_each(|it| world.set_cordon(it, true)))?;
            }
            Action::AwaitCaBundle | Action::CountUnschedulable => self.require_api()?,
            Action::RestartPods(name) => self.restart_pods(name)?,
            Action::Deregister(name) => {
                let outcome = self.deregister(name, snapshot);
                outcome.inspect_err(|_| self.world.set_cordon(name, false))?;
            }
            Action::Delete(all) => all.iter().try_for_each(|it| self.delete(it, snapshot))?,

            Action::UpdateAutoscaled(name) => {
                self.require_ssh(name)?;
                self.change(|world| world.server(name).is_starting = true)?;
                self.world.await_kubelets();
                self.world.server(name).has_node_defaults = true;
            }
            Action::DeleteAutoscaled(name) => {
                self.change(|world| _ = world.servers.remove(name))?;
                if snapshot.observed.api_answers {
                    self.delete_node(name)?;
                }
            }
            Action::AwaitRoom(_) => self.world.pass_time(),
            Action::ImportImages(_) | Action::ImportImagesOnAutoscaled { .. } => {
                unreachable!("the model has no mirror")
            }
        }
        Ok(())
    }

    fn store_change(&mut self, change: &StateChange) {
        let (manifest, releases) = (self.manifest, self.releases());
        self.store(|state| {
            if *change == StateChange::BeginUpgrade {
                state.adopt(&releases);
            }
            state.apply(change, &manifest.spec, manifest.cas.first().expect("a CA"));
        });
    }

    fn repair(
        &mut self,
        repairs: &[(String, BTreeSet<NodeComponent>)],
        snapshot: &Snapshot,
    ) -> Outcome {
        let mut installs = Vec::new();
        for (name, parts) in repairs.iter().filter(|(it, _)| snapshot.plan(it).is_ok()) {
            self.require_ssh(name)?;
            self.store(|state| state.machine(name, |entry| entry.invalidate(parts)));
            installs.push((name.as_str(), NodeComponent::with_dependants(parts)));
        }
        self.install(&installs, snapshot)?;
        self.change(|world| (installs.iter()).for_each(|(it, _)| world.server(it).stopped.clear()))
    }

    pub(super) fn download(&mut self, update: &PendingUpdate, snapshot: &Snapshot) -> Outcome {
        let name = &update.plan.name;
        self.require_ssh(name)?;
        self.store(|state| state.machine(name, |entry| entry.invalidate(&update.components)));
        self.world.server(name).downloaded = snapshot.blueprint.spec.kubernetes_version.clone();
        Ok(())
    }

    /// See `Installer::update`. A control plane's set-up waits for etcd and its API server.
    pub(super) fn update(&mut self, batch: &[PendingUpdate], snapshot: &Snapshot) -> Outcome {
        let mut installs = Vec::new();
        for update in batch {
            let (name, parts) = (
                &update.plan.name,
                NodeComponent::with_dependants(&update.components),
            );
            self.require_ssh(name)?;
            self.state.machine(name, |entry| {
                entry.invalidate(&parts);
                if !parts.iter().all(|part| part.is_quiet()) {
                    entry.advance(Transition::BeginRestart);
                }
            });
            installs.push((name.as_str(), parts));
        }
        self.store(|_| {});
        self.install(&installs, snapshot)?;
        for (name, parts) in installs {
            let server = self.world.servers[name].clone();
            let crashes = server.crashes(Unit::Etcd) || server.crashes(Unit::ApiServer);
            require(!crashes, format_args!("the set-up of {name} fails"))?;
            self.state.machine(name, |entry| {
                let mut files = server.files.clone();
                files.retain(|part, _| parts.contains(part));
                entry.hashes.extend(files);
                entry.advance(Transition::FinishRestart);
                if parts.contains(&NodeComponent::Programs) {
                    entry.kubernetes = Some(server.version.clone());
                }
            });
            self.store(|_| {});
        }
        Ok(())
    }

    /// The machines stop their units at the same time, and start them again even if kedger is cut off.
    fn install(
        &mut self,
        installs: &[(&str, BTreeSet<NodeComponent>)],
        snapshot: &Snapshot,
    ) -> Outcome {
        let units =
            |parts: &BTreeSet<_>| Vec::from_iter(parts.iter().filter_map(|it| Unit::of(*it)));
        for (name, parts) in installs {
            let mut files = self.desired_files(self.world.servers[*name].role, &snapshot.blueprint);
            files.retain(|part, _| parts.contains(part));
            self.change_uninterrupted(|world| {
                let server = world.server(name);
                server.stopped.extend(units(parts));
                server.write_files(files);
                if parts.contains(&NodeComponent::Programs) {
                    server.version = server.downloaded.clone();
                }
            })?;
        }
        for (name, parts) in installs.iter().filter(|(_, it)| !units(it).is_empty()) {
            let server = self.world.server(name);
            server.stopped.retain(|unit| !units(parts).contains(unit));
            server.is_starting = true;
        }
        self.checkpoint();
        Ok(())
    }

    fn rejoin(&mut self, name: &str, registers: bool) -> Outcome {
        if registers {
            self.world.deregistered.clear();
        }
        self.require_api()?;
        self.world.await_kubelets();
        require(
            self.world.is_ready(name),
            format_args!("{name} does not report"),
        )?;
        self.change(|world| world.set_cordon(name, false))
    }

    fn reboot(&mut self, machines: &[String], snapshot: &Snapshot) -> Outcome {
        let mut rebooting = Vec::new();
        for name in machines {
            snapshot.plan(name)?;
            self.require_ssh(name)?;
            let boot = self.world.servers[name].boot.to_string();
            rebooting.extend((self.state.machines[name].reboot_from == Some(boot)).then_some(name));
        }
        for name in &rebooting {
            self.change_uninterrupted(|world| world.server(name).is_on = false)?;
        }
        rebooting.iter().for_each(|name| self.world.boot(name));
        self.checkpoint();
        for name in machines {
            match snapshot.plan(name)?.role {
                Role::Bastion => {}
                role => self.rejoin(name, role == Role::ControlPlane)?,
            }
            self.store(|state| state.machine(name, |entry| entry.reboot_from = None));
        }
        Ok(())
    }

    fn restart_pods(&mut self, name: &str) -> Outcome {
        self.require_api()?;
        let cas = &self.manifest.cas;
        if self.world.servers.contains_key(name) {
            self.world.server(name).pods_trust.clone_from(cas);
        }
        self.store(|state| state.machine(name, |entry| entry.trusts.clone_from(cas)));
        Ok(())
    }

    fn deregister(&mut self, name: &str, snapshot: &Snapshot) -> Outcome {
        if let Some(address) = snapshot.plan(name)?.address {
            let list = self.ask_etcd(snapshot, Some(name))?;
            let can_spare = list.can_spare(address) || list.is_whole();
            require(
                can_spare,
                format_args!("without {name}, etcd has no quorum"),
            )?;
        }
        let (world, mut servers) = (&self.world, self.world.servers.iter());
        let has_other = servers.any(|(other, server)| {
            other != name && world.serves_api(server) && !world.deregistered.contains(other)
        });
        require(has_other, "no other control plane is a healthy target")?;
        self.change(|world| world.deregistered = [name.to_owned()].into())
    }

    fn delete(&mut self, deletion: &Deletion, snapshot: &Snapshot) -> Outcome {
        let name = &deletion.machine;
        self.store(|state| state.machine(name, |it| it.advance(Transition::BeginDeletion)));
        let mut control_planes = snapshot.blueprint.control_planes();
        let stops_cleanly = control_planes.any(|plan| plan.name == *name && plan.is_set_up)
            && self.world.answers_ssh(name);
        if stops_cleanly {
            self.change(|world| _ = world.server(name).stopped.insert(Unit::ApiServer))?;
        }
        if let Some(address) = deletion.leaves_etcd {
            self.ask_etcd(snapshot, Some(name))?;
            self.remove_member(address)?;
        }
        if stops_cleanly {
            self.change(|world| _ = world.server(name).stopped.insert(Unit::Etcd))?;
        }
        self.change(|world| _ = world.servers.remove(name))?;
        if deletion.afterwards == Afterwards::DeleteNode {
            self.delete_node(name)?;
        }
        self.store(|state| state.finish_deletion(deletion));
        Ok(())
    }

    pub(super) fn delete_node(&mut self, name: &str) -> Outcome {
        self.require_api()?;
        self.change(|world| _ = world.nodes.remove(name))
    }

    /// The awaited machines that are no Ready nodes, or do not serve the API though they should.
    fn failures(&self, snapshot: &Snapshot) -> BTreeSet<String> {
        let world = &self.world;
        let failing = snapshot.awaited_nodes().filter(|plan| {
            !world.is_ready(&plan.name)
                || plan.role == Role::ControlPlane && !world.serves_api(&world.servers[&plan.name])
        });
        failing.map(|plan| plan.name.clone()).collect()
    }

    pub(super) fn validate(&mut self, tolerates: bool, snapshot: &Snapshot) -> Outcome {
        self.require_api()?;
        self.world.await_kubelets();
        let mut failures = self.failures(snapshot);
        failures.retain(|name| !tolerates || !self.known_failures.contains(name));
        require(
            failures.is_empty(),
            format_args!("{failures:?} are not healthy"),
        )
    }

    pub(super) fn require_api(&self) -> Outcome {
        require(self.world.api_answers(), "the API does not answer")
    }

    pub(super) fn require_ssh(&self, name: &str) -> Outcome {
        require(
            self.world.answers_ssh(name),
            format_args!("{name} cannot be reached"),
        )
    }
}
