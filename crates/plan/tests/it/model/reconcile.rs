//! One reconciliation. The real one is a graph, and this is one order in which its steps can end.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use kedger_cloud::{Blueprint, BootstrapEndpoints, MachinePlan};
use kedger_distro::etcd::DataDirectory;
use kedger_plan::state::{Lifecycle, MachineRecord, RestoreStage, Transition};
use kedger_plan::{Depth, Scope, blueprint};
use kedger_spec::{Group, Role};

use super::etcd::Volume;
use super::observe::{MACHINE_TYPE, Snapshot};
use super::operation::{Outcome, require};
use super::world::Server;
use super::{Run, Unit};

impl Run<'_> {
    pub(super) fn reconcile(&mut self, depth: Depth, scope: &Scope) -> Outcome {
        let mut snapshot = self.snapshot(scope)?;
        if depth < Depth::Verified {
            blueprint::hold_back(&mut snapshot.blueprint, &self.state, &snapshot.observed);
        }
        let (snapshot, blueprint) = (&snapshot, &snapshot.blueprint);
        let arriving = self.arriving_control_planes(snapshot);
        if depth > Depth::Infrastructure && self.state.founded && self.state.restore.is_none() {
            let mut control_planes = blueprint.control_planes();
            let has_data = control_planes.any(|it| self.world.volumes.contains_key(&it.group));
            require(has_data, "none of etcd's volumes exists")?;
        }
        self.store(|_| {});
        self.remove_resources(blueprint)?;
        self.create_resources(blueprint)?;
        if depth > Depth::Infrastructure {
            self.finish_restarts(snapshot)?;
            self.deliver_secrets(snapshot)?;
            self.restore_data(blueprint)?;
            if self.state.founded {
                self.reconcile_members(snapshot, &arriving)?;
            }
            self.await_api()?;
            self.join_nodes(snapshot)?;
            self.retire_nodes(blueprint)?;
        }
        if depth >= Depth::Installed {
            let template = self
                .manifest
                .pool()
                .map(|it| self.pool_server(it, blueprint).into());
            if template != self.world.pool_template {
                self.change(|world| world.pool_template = template)?;
            }
        }
        if depth == Depth::Verified {
            self.validate(false, snapshot)?;
            self.store(|state| (state.restore, state.upgrading) = (None, false));
        }
        self.world.deregistered.clear();
        Ok(())
    }

    /// Those whose members are waited for: this pass sets them up, starts them or restores them.
    fn arriving_control_planes<'s>(&self, snapshot: &'s Snapshot) -> Vec<&'s str> {
        let arriving = snapshot.blueprint.control_planes().filter(|plan| {
            let is_ready = plan.is_set_up
                && snapshot.observed.is_running(&plan.name)
                && self.world.volumes.contains_key(&plan.group);
            self.is_restore_before(RestoreStage::Serving)
                || snapshot.awaits(&plan.name) && !is_ready
        });
        arriving.map(|plan| plan.name.as_str()).collect()
    }

    fn remove_resources(&mut self, blueprint: &Blueprint) -> Outcome {
        let own = self
            .world
            .servers
            .iter()
            .filter(|(_, it)| !it.is_autoscaled);
        let unwanted =
            own.filter(|(name, _)| blueprint.machines.iter().all(|it| it.name != **name));
        for name in Vec::from_iter(unwanted.map(|(name, _)| name.clone())) {
            self.log(format_args!("    delete the server {name}"));
            self.change(|world| _ = world.servers.remove(&name))?;
        }
        let wanted = volumes(blueprint);
        let unwanted = self.world.volumes.keys().filter(|it| !wanted.contains(it));
        for group in Vec::from_iter(unwanted.cloned()) {
            self.log(format_args!("    delete the volume of {group}"));
            self.change(|world| _ = world.volumes.remove(&group))?;
        }
        Ok(())
    }

    fn create_resources(&mut self, blueprint: &Blueprint) -> Outcome {
        self.world.deregistered.clone_from(&blueprint.withdrawn);
        for group in volumes(blueprint) {
            let volume = self.world.volumes.entry(group.clone());
            volume.or_insert(Volume::with(DataDirectory::Blank));
        }
        for plan in &blueprint.machines {
            match self.world.servers.get(&plan.name) {
                Some(server) if server.is_on => {}
                Some(_) => {
                    self.log(format_args!("    power on {}", plan.name));
                    self.change(|world| world.boot(&plan.name))?;
                }
                None => self.create_server(plan, blueprint)?,
            }
        }
        Ok(())
    }

    /// Its entry is stored as its user data is issued. The cloud gives out the lowest free address.
    fn create_server(&mut self, plan: &MachinePlan, blueprint: &Blueprint) -> Outcome {
        let is_free = |address: &Ipv4Addr| {
            (self.world.servers.values()).all(|server| server.address != *address)
                && (blueprint.machines.iter()).all(|other| other.address != Some(*address))
        };
        let free = (1..=255).map(|host| [192, 0, 2, host].into()).find(is_free);
        let group = blueprint.spec.group(&plan.group).expect("its group");
        let mut server = self.new_server(group, blueprint);
        server.address = plan.address.or(free).expect("a free address");
        let entry = MachineRecord {
            endpoints: Some(BootstrapEndpoints {
                api: ([192, 0, 2, 0], 443).into(),
                downloads: None,
                nat_route: None,
                mtu: None,
            }),
            built_with: BTreeMap::from([(
                MACHINE_TYPE.to_owned(),
                plan.machine_type.clone().into(),
            )]),
            kubernetes: Some(server.version.clone()),
            trusts: server.pods_trust.clone(),
            hashes: server.files.clone(),
            ..self.state.machines[&plan.name].reset()
        };
        self.store(|state| _ = state.machines.insert(plan.name.clone(), entry));
        self.log(format_args!("    create {}", plan.name));
        self.change(|world| world.add_server(plan.name.clone(), server))
    }

    fn new_server(&self, group: &Group, blueprint: &Blueprint) -> Server {
        let mut files = self.desired_files(group.role, blueprint);
        files.retain(|part, _| !part.is_secret());
        let mut server = Server {
            group: group.name.clone(),
            role: group.role,
            address: Ipv4Addr::UNSPECIFIED,
            machine_type: group.machine_type.clone(),
            first_boot: 0,
            boot: 0,
            is_on: true,
            has_secrets: false,
            version: blueprint.spec.kubernetes_version.clone(),
            downloaded: blueprint.spec.kubernetes_version.clone(),
            files: BTreeMap::new(),
            crashing: 0,
            stopped: BTreeSet::new(),
            is_starting: true,
            pods_trust: self.manifest.cas.clone(),
            is_autoscaled: false,
            has_node_defaults: true,
        };
        server.write_files(files);
        server
    }

    fn pool_server(&self, group: &Group, blueprint: &Blueprint) -> Server {
        Server {
            has_secrets: true,
            is_autoscaled: true,
            ..self.new_server(group, blueprint)
        }
    }

    /// These steps wait for no other machine, so they end before a lost one is back.
    fn finish_restarts(&mut self, snapshot: &Snapshot) -> Outcome {
        for plan in snapshot.awaited_nodes() {
            let name = &plan.name;
            if self.state.machines[name].lifecycle != Lifecycle::Restarting {
                continue;
            }
            self.log(format_args!("    finish the restart of {name}"));
            if let Some(update) = self.updates(&snapshot.blueprint, &self.state).remove(name) {
                self.is_removing = false;
                if update.is_upgrade() {
                    self.download(&update, snapshot)?;
                }
                self.update(&[update], snapshot)?;
            }
            self.store(|state| state.machine(name, |it| it.advance(Transition::FinishRestart)));
        }
        Ok(())
    }

    /// A machine keeps the first secrets that it gets, and so does the state.
    fn deliver_secrets(&mut self, snapshot: &Snapshot) -> Outcome {
        let new = snapshot
            .awaited()
            .filter(|plan| !self.state.is_set_up(&plan.name));
        let new = Vec::from_iter(new);
        for plan in &new {
            self.require_ssh(&plan.name)?;
            let address = self.world.servers[&plan.name].address;
            (self.state).machine(&plan.name, |entry| entry.address = Some(address));
        }
        if self.world.members.is_empty() && !self.state.founded {
            let founders = snapshot.blueprint.control_planes();
            self.world
                .found_etcd(founders, &Volume::with(DataDirectory::Filled));
        }
        for plan in new {
            let files = self.desired_files(plan.role, &snapshot.blueprint);
            self.state.machine(&plan.name, |entry| {
                entry.hashes = files
                    .clone()
                    .into_iter()
                    .chain(entry.hashes.clone())
                    .collect();
            });
            self.store(|_| {});
            self.change(|world| {
                let server = world.server(&plan.name);
                server.write_files(files.into_iter().chain(server.files.clone()));
                server.has_secrets = true;
            })?;
        }
        Ok(())
    }

    fn restore_data(&mut self, blueprint: &Blueprint) -> Outcome {
        if !self.is_restore_before(RestoreStage::InPlace) {
            return Ok(());
        }
        require(self.world.has_backup, "there is no backup")?;
        self.reach_stage(RestoreStage::Holding);
        self.log(format_args!("    restore etcd from the backup"));
        let restored = Volume {
            store: DataDirectory::Held,
            is_paused: true,
        };
        self.change(|world| world.found_etcd(blueprint.control_planes(), &restored))?;
        self.reach_stage(RestoreStage::InPlace);
        Ok(())
    }

    fn reach_stage(&mut self, stage: RestoreStage) {
        self.store(|state| (state.restore.iter_mut()).for_each(|it| it.stage = stage));
    }

    fn await_api(&mut self) -> Outcome {
        self.require_api()?;
        if !self.state.founded {
            self.store(|state| state.founded = true);
        }
        if self.is_restore_before(RestoreStage::Serving) {
            self.reach_stage(RestoreStage::Serving);
        }
        Ok(())
    }

    fn join_nodes(&mut self, snapshot: &Snapshot) -> Outcome {
        self.world.await_kubelets();
        for plan in snapshot.awaited() {
            let (name, server) = (&plan.name, &self.world.servers[&plan.name]);
            if !self.state.is_set_up(name) {
                let crashes = Unit::ALL.iter().any(|unit| server.crashes(*unit));
                require(!crashes, format_args!("the set-up of {name} fails"))?;
                self.store(|state| state.machine(name, |it| it.advance(Transition::FinishSetUp)));
            }
            let has_joined = plan.role == Role::Bastion || self.world.is_ready(name);
            require(has_joined, format_args!("{name} did not join"))?;
            self.world.set_cordon(name, false);
        }
        Ok(())
    }

    /// Forgets the machines that are gone, and uncordons the autoscaled ones.
    fn retire_nodes(&mut self, blueprint: &Blueprint) -> Outcome {
        let entries = self.state.machines.iter();
        let retired = entries.filter(|(name, entry)| {
            entry.is_surplus && blueprint.machines.iter().all(|plan| plan.name != **name)
        });
        for name in Vec::from_iter(retired.map(|(name, _)| name.clone())) {
            self.delete_node(&name)?;
            self.store(|state| state.forget(&name));
        }
        let servers = &self.world.servers;
        self.world.nodes.retain(|name, is_cordoned| {
            let is_autoscaled = name.starts_with("pool-");
            *is_cordoned &= !is_autoscaled;
            !is_autoscaled || servers.contains_key(name)
        });
        Ok(())
    }
}

/// The groups whose control planes should have a volume.
fn volumes(blueprint: &Blueprint) -> Vec<&String> {
    let has_one = |plan: &&MachinePlan| blueprint.volumes.iter().any(|it| it.machine == plan.name);
    let owners = blueprint.control_planes().filter(has_one);
    owners.map(|plan| &plan.group).collect()
}
