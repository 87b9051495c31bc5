//! One etcd cluster with its data on volumes, and the loop of `reconcile/members`.

use std::net::Ipv4Addr;

use kedger_cloud::MachinePlan;
use kedger_distro::etcd::{DataDirectory, Member, MemberList, MembershipChange};
use kedger_plan::etcd::membership::{DesiredMember, EtcdStatus, MembershipAction, is_stale};

use super::observe::Snapshot;
use super::operation::{Outcome, require};
use super::world::Server;
use super::{Run, Stop, Unit, World};

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub store: DataDirectory,
    /// Whether a restore keeps its member from running.
    pub is_paused: bool,
}

/// An entry in etcd's list of members.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    /// That of its group. It is empty until the member has run.
    pub name: String,
    pub address: Ipv4Addr,
    pub is_voter: bool,
}

impl Volume {
    pub fn with(store: DataDirectory) -> Self {
        let is_paused = false;
        Self { store, is_paused }
    }

    pub fn has_data(&self) -> bool {
        self.store != DataDirectory::Blank
    }
}

impl World {
    pub fn runs_member(&self, server: &Server) -> bool {
        server.runs(Unit::Etcd)
            && (self.members.iter()).any(|peer| peer.name == server.group)
            && (self.volumes.get(&server.group)).is_some_and(|it| it.has_data() && !it.is_paused)
    }

    fn is_up(&self, peer: &Peer) -> bool {
        let mut servers = self.servers.values();
        let server = servers.find(|it| it.address == peer.address && it.group == peer.name);
        server.is_some_and(|server| self.runs_member(server))
    }

    /// How many voters there are, and how many of them run.
    pub fn votes(&self) -> (usize, usize) {
        let voters = self.members.iter().filter(|peer| peer.is_voter);
        let running = voters.clone().filter(|peer| self.is_up(peer));
        (voters.count(), running.count())
    }

    pub fn has_quorum(&self) -> bool {
        let (voters, running) = self.votes();
        2 * running > voters
    }

    /// How many voters of other groups have the data.
    pub fn copies_besides(&self, group: &str) -> usize {
        let others = (self.members.iter()).filter(|peer| peer.is_voter && peer.name != group);
        let volumes = others.filter_map(|peer| self.volumes.get(&peer.name));
        volumes.filter(|volume| volume.has_data()).count()
    }

    pub fn member_list(&self) -> MemberList {
        let has_quorum = self.has_quorum();
        let member = |peer: &Peer| Member {
            name: peer.name.clone(),
            address: peer.address,
            is_voter: peer.is_voter,
            is_healthy: has_quorum && self.is_up(peer),
            is_leader: false,
        };
        MemberList {
            name: "main".to_owned(),
            members: self.members.iter().map(member).collect(),
        }
    }

    /// Makes these control planes the only members, each with such a volume.
    pub fn found_etcd<'a>(&mut self, all: impl Iterator<Item = &'a MachinePlan>, volume: &Volume) {
        self.members.clear();
        for plan in all {
            self.volumes.insert(plan.group.clone(), volume.clone());
            self.members.push(Peer {
                name: plan.group.clone(),
                address: self.servers[&plan.name].address,
                is_voter: true,
            });
        }
    }
}

impl Run<'_> {
    /// The members, as a control plane other than `but` lists them.
    pub(super) fn ask_etcd(
        &self,
        snapshot: &Snapshot,
        but: Option<&str>,
    ) -> Result<MemberList, Stop> {
        let (world, mut control_planes) = (&self.world, snapshot.blueprint.control_planes());
        let answers = control_planes.any(|plan| {
            but != Some(&plan.name)
                && world.answers_ssh(&plan.name)
                && world.runs_member(&world.servers[&plan.name])
        });
        require(answers, "no member of etcd can be asked")?;
        Ok(world.member_list())
    }

    /// Like etcd's strict reconfiguration check, it refuses to give up a quorum.
    pub(super) fn remove_member(&mut self, address: Ipv4Addr) -> Outcome {
        let mut list = self.world.member_list();
        let Some(index) = list.members.iter().position(|it| it.address == address) else {
            return Ok(());
        };
        require(list.has_quorum(), "etcd has no quorum to remove a member")?;
        let name = list.members.remove(index).name;
        require(list.has_quorum(), "etcd refuses to remove a member")?;
        self.log(format_args!("    remove the etcd member {name}"));
        self.change(|world| _ = world.members.remove(index))
    }

    pub(super) fn reconcile_members(&mut self, snapshot: &Snapshot, awaited: &[&str]) -> Outcome {
        let plans = Vec::from_iter(snapshot.blueprint.control_planes());
        for _ in 0..50 {
            let (world, list) = (&self.world, self.world.member_list());
            let desired_member = |plan: &&MachinePlan| {
                let is_asked = snapshot.awaits(&plan.name) && world.answers_ssh(&plan.name);
                let server = world.servers.get(&plan.name).filter(|_| is_asked);
                DesiredMember {
                    machine: plan.name.clone(),
                    name: plan.group.clone(),
                    address: server.map(|it| it.address).or(plan.address),
                    store: server.map(|_| world.volumes[&plan.group].store),
                    is_awaited: awaited.contains(&&*plan.name),
                }
            };
            let desired_members = Vec::from_iter(plans.iter().map(desired_member));
            let is_known = desired_members.iter().any(|desired_member| {
                desired_member.store.is_some()
                    && world.runs_member(&world.servers[&desired_member.machine])
                    && !is_stale(&list, desired_member.address)
            });
            let status = EtcdStatus {
                member_lists: Vec::from_iter(is_known.then_some(&list)),
                desired_members: &desired_members,
                running: &snapshot.running_addresses,
                is_embedded: false,
            };
            match status.next_action() {
                MembershipAction::Rest => return Ok(()),
                step => self.change_membership(step, &desired_members)?,
            }
        }
        Err(Stop::Failed("etcd's members never settle".to_owned()))
    }

    fn change_membership(
        &mut self,
        step: MembershipAction,
        desired_members: &[DesiredMember],
    ) -> Outcome {
        let at = |world: &World, address| {
            let index = world.members.iter().position(|it| it.address == address);
            index.expect("a member at that address")
        };
        match step {
            MembershipAction::Amend(MembershipChange::Remove(address)) => {
                self.remove_member(address)
            }
            MembershipAction::Amend(MembershipChange::AddLearner(address)) => {
                self.change(|world| {
                    world.members.push(Peer {
                        name: String::new(),
                        address,
                        is_voter: false,
                    });
                })
            }
            MembershipAction::Join(index) => {
                let DesiredMember { name, address, .. } = &desired_members[index];
                let index = at(&self.world, address.expect("an address"));
                self.log(format_args!("    start the etcd learner {name}"));
                self.change(|world| {
                    world.members[index].name.clone_from(name);
                    (world.volumes).insert(name.clone(), Volume::with(DataDirectory::Held));
                })
            }
            MembershipAction::Amend(MembershipChange::Promote(address)) => {
                let index = at(&self.world, address);
                let name = self.world.members[index].name.clone();
                self.log(format_args!("    promote the etcd learner {name}"));
                self.change(|world| world.members[index].is_voter = true)
            }
            MembershipAction::Amend(MembershipChange::Move { from, to }) => {
                let index = at(&self.world, from);
                self.change(|world| world.members[index].address = to)
            }
            MembershipAction::Release(index) | MembershipAction::Clear(index) => {
                let volume = Volume::with(match step {
                    MembershipAction::Clear(_) => DataDirectory::Blank,
                    _ => DataDirectory::Filled,
                });
                self.change(|world| {
                    _ = world
                        .volumes
                        .insert(desired_members[index].name.clone(), volume)
                })
            }
            // Nothing in the model takes time, so a wait would never end.
            MembershipAction::WaitFor(_) | MembershipAction::GiveUp | MembershipAction::Rest => {
                Err(Stop::Failed(format!(
                    "etcd is stuck at {step:?}: {}",
                    self.world.member_list()
                )))
            }
        }
    }
}
