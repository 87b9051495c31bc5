//! Observing etcd and making one membership change at a time, until none is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use kedger_distro::Shell;
use kedger_distro::etcd::{DataDirectory, MemberList, MembershipChange, MembershipMode};
use kedger_engine::{Failure, FailureKind, Progress};
use kedger_plan::etcd::membership::{DesiredMember, EtcdStatus, MembershipAction, is_stale};
use kedger_spec::EtcdCluster;
use tokio::time::Instant;

use super::hosts::EtcdHost;
use super::{EtcdSteps, MAIN};
use crate::execute::POLL;

/// How long nothing may change once every machine is there. A learner may have gigabytes to copy.
const PATIENCE: Duration = Duration::from_secs(300);
/// The same without a quorum, when only a leader election is awaited.
const ELECTION_PATIENCE: Duration = Duration::from_secs(90);
const BOOT_POLL: Duration = Duration::from_secs(1);

/// What the control planes said, in the order of the hosts.
#[derive(Default)]
struct Survey {
    shells: Vec<Option<Shell>>,
    member_lists: Vec<(Shell, MemberList)>,
    stores: Vec<BTreeMap<String, DataDirectory>>,
}

/// The result of one round for one etcd cluster.
enum Turn {
    Rested,
    Moved,
    Stuck { has_quorum: bool, why: Failure },
}

impl<'a> EtcdSteps<'a> {
    pub(super) async fn converge(
        &self,
        hosts: &[EtcdHost<'a>],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (mut changed, mut before) = (Instant::now(), None);
        loop {
            let survey = self.survey(hosts).await;
            let clusters = self.config.cluster.spec.etcd.iter();
            let turns =
                join_all(clusters.map(|etcd| self.take_turn(etcd, hosts, &survey, progress)));
            let turns = turns.await.into_iter().collect::<Result<Vec<_>, _>>()?;
            if turns.iter().all(|turn| matches!(turn, Turn::Rested)) {
                return Ok(());
            }
            // An action that changes nothing, such as a learner's start that fails, is no progress.
            let now = Some(survey.summary());
            let is_early = hosts.iter().zip(&survey.stores).any(is_on_its_way);
            if before != now || is_early {
                (changed, before) = (Instant::now(), now);
            }
            let is_hopeful = |turn: &Turn| {
                !matches!(
                    turn,
                    Turn::Stuck {
                        has_quorum: false,
                        ..
                    }
                )
            };
            let is_hopeful = turns.iter().all(is_hopeful);
            let has_moved = turns.iter().any(|turn| matches!(turn, Turn::Moved));
            if has_moved || survey.shows_loss() {
                self.watch.allow_for_repair(true);
            }
            let patience = if is_hopeful {
                PATIENCE
            } else {
                ELECTION_PATIENCE
            };
            if changed.elapsed() > patience + self.membership_mode().warm_up {
                return Err(no_progress(turns));
            }
            let pause = match (has_moved, is_early) {
                (true, _) => Duration::ZERO,
                (false, true) => BOOT_POLL,
                (false, false) => POLL + changed.elapsed() / 20,
            };
            progress.pause(pause).await?;
        }
    }

    async fn survey(&self, hosts: &[EtcdHost<'a>]) -> Survey {
        let cluster = &self.config.cluster;
        let (etcd, spec) = (cluster.distribution.etcd(), &cluster.spec);
        let mut survey = Survey {
            shells: join_all(hosts.iter().map(|host| self.call_on(host))).await,
            ..Survey::default()
        };
        for (host, shell) in hosts.iter().zip(&survey.shells) {
            let Some(shell) = shell else { continue };
            let mut lists = etcd.member_lists(shell, spec).await.unwrap_or_default();
            lists.retain(|list| !is_stale(list, host.address()));
            survey
                .member_lists
                .extend(lists.into_iter().map(|list| (shell.clone(), list)));
            if spec
                .etcd
                .iter()
                .all(|one| survey.quorum(&one.name).is_some())
            {
                break;
            }
        }
        // Read after the member lists, so that a member that is listed by name already has its data.
        let stores = hosts
            .iter()
            .zip(&survey.shells)
            .map(|(host, shell)| async move {
                let stores = self.stores_of(host, shell.as_ref()?).await;
                stores
                    .inspect_err(|failure| tracing::debug!("{failure}"))
                    .ok()
            });
        let stores = join_all(stores).await;
        survey.stores = stores.into_iter().map(Option::unwrap_or_default).collect();
        survey
    }

    async fn take_turn(
        &self,
        etcd: &EtcdCluster,
        hosts: &[EtcdHost<'a>],
        survey: &Survey,
        progress: &Progress,
    ) -> Result<Turn, Failure> {
        let name = &etcd.name;
        let is_embedded = self.membership_mode().is_embedded;
        let status = EtcdStatus {
            is_embedded,
            member_lists: survey.views(name).map(|(_, list)| list).collect(),
            desired_members: &desired_members(etcd, is_embedded, hosts, &survey.stores),
            running: &self.running_addresses(),
        };
        let (step, has_quorum) = (status.next_action(), status.member_list().is_some());
        let words = format!(
            "{name}: {}",
            describe(step, status.desired_members, has_quorum)
        );
        let why = match step {
            MembershipAction::Rest => return Ok(Turn::Rested),
            MembershipAction::GiveUp if name != MAIN => {
                progress.status(format!("{name}: it is lost, and is recreated empty"));
                match self.found_new_cluster(name, hosts, survey).await {
                    Ok(()) => return Ok(Turn::Moved),
                    Err(failure) if failure.kind == FailureKind::Transient => {
                        Failure::permanent(failure.message)
                    }
                    Err(failure) => return Err(failure),
                }
            }
            MembershipAction::GiveUp => {
                // With its data lost, a restore cannot continue, and the next must start from the beginning.
                self.forget_restore().await?;
                return Err(self
                    .lost(name)
                    .with("evidence", losses(status.desired_members)));
            }
            MembershipAction::WaitFor(index) => {
                progress.status(&words);
                Failure::permanent(format!("etcd {words}"))
                    .about(&status.desired_members[index].machine)
            }
            step => {
                progress.status(words);
                match self.make(step, name, hosts, survey).await {
                    Ok(()) => return Ok(Turn::Moved),
                    Err(failure) if failure.kind == FailureKind::Transient => {
                        Failure::permanent(failure.message)
                    }
                    Err(failure) => return Err(failure),
                }
            }
        };
        let mut lists = status
            .member_list()
            .into_iter()
            .chain(status.member_lists.iter().copied());
        let list = lists.find(|list| !list.members.is_empty());
        let why = why.with(
            "members",
            list.map(MemberList::to_string).unwrap_or_default(),
        );
        let why = why.help(match has_quorum {
            true => "etcd takes a new member only while all others are healthy; `kedger diagnose cluster` tells more",
            false => "`kedger diagnose cluster` tells more; if most members are lost, `kedger restore cluster` brings back a backup",
        });
        Ok(Turn::Stuck { has_quorum, why })
    }

    async fn make(
        &self,
        step: MembershipAction,
        name: &str,
        hosts: &[EtcdHost<'a>],
        survey: &Survey,
    ) -> Result<(), Failure> {
        let cluster = &self.config.cluster;
        let etcd = cluster.distribution.etcd();
        let out_of_reach = || Failure::transient(format!("etcd {name} is out of reach"));
        let quorum = || survey.quorum(name).ok_or_else(out_of_reach);
        let shell = |index: usize| survey.shells[index].clone().ok_or_else(out_of_reach);
        match step {
            MembershipAction::Amend(change) => {
                etcd.change_members(&quorum()?.0, name, change).await
            }
            MembershipAction::Join(index) => {
                etcd.join(&self.plane(&hosts[index], shell(index)?)?, &quorum()?.1)
                    .await
            }
            MembershipAction::Release(index) => etcd.release(&shell(index)?, name).await,
            MembershipAction::Clear(index) => {
                let shell = shell(index)?;
                let own = etcd.member_lists(&shell, &cluster.spec).await?;
                match own
                    .iter()
                    .find(|list| list.name == name && list.has_quorum())
                {
                    Some(own) => Err(split_brain(shell.machine(), own, &quorum()?.1)),
                    None => etcd.clear(&shell, name).await,
                }
            }
            MembershipAction::WaitFor(_) | MembershipAction::GiveUp | MembershipAction::Rest => {
                Ok(())
            }
        }
    }

    /// Starts an empty cluster on one control plane, which the others then join as blank members.
    async fn found_new_cluster(
        &self,
        name: &str,
        hosts: &[EtcdHost<'a>],
        survey: &Survey,
    ) -> Result<(), Failure> {
        // Without `main` there is no cluster to repair, and an unreachable member might hold a quorum's data.
        let shells: Option<Vec<_>> = survey.shells.iter().cloned().collect();
        let shells = shells
            .filter(|_| survey.quorum(MAIN).is_some())
            .unwrap_or_default();
        let Some((host, founder)) = hosts.first().zip(shells.first()) else {
            return Err(Failure::transient(format!(
                "etcd {name} is lost, and is recreated empty once every control plane answers and etcd {MAIN} has a quorum"
            )));
        };
        let etcd = self.config.cluster.distribution.etcd();
        for shell in &shells {
            etcd.clear(shell, name).await?;
        }
        etcd.found(&self.plane(host, founder.clone())?, name)
            .await?;
        etcd.release(founder, name).await
    }

    pub(super) fn membership_mode(&self) -> MembershipMode {
        self.config.cluster.distribution.etcd().membership_mode()
    }

    fn running_addresses(&self) -> BTreeSet<Ipv4Addr> {
        let running = self
            .seen
            .instances()
            .into_iter()
            .filter(|seen| seen.running);
        running
            .filter_map(|seen| Some(seen.machine?.address))
            .collect()
    }
}

impl Survey {
    fn views<'s>(&'s self, etcd: &str) -> impl Iterator<Item = &'s (Shell, MemberList)> {
        self.member_lists
            .iter()
            .filter(move |(_, list)| list.name == etcd)
    }

    /// The member list that has a quorum, and a connection through which to change it.
    fn quorum(&self, etcd: &str) -> Option<&(Shell, MemberList)> {
        self.views(etcd).find(|(_, list)| list.has_quorum())
    }

    fn shows_loss(&self) -> bool {
        let mut stores = self.stores.iter().flat_map(BTreeMap::values);
        stores.any(|store| matches!(store, DataDirectory::Blank | DataDirectory::Damaged))
    }

    /// What only a membership change affects, unlike health, which may come and go.
    fn summary(&self) -> BTreeSet<(String, String, Ipv4Addr, bool)> {
        let members = self.member_lists.iter().flat_map(|(_, list)| {
            let members = list.members.iter();
            members.map(|one| {
                (
                    list.name.clone(),
                    one.name.clone(),
                    one.address,
                    one.is_voter,
                )
            })
        });
        members.collect()
    }
}

/// The steps that create a machine and set it up have their own timeouts.
fn is_on_its_way((host, stores): (&EtcdHost, &BTreeMap<String, DataDirectory>)) -> bool {
    host.is_awaited
        && (stores.is_empty() || stores.values().any(|store| *store == DataDirectory::Absent))
}

fn desired_members(
    etcd: &EtcdCluster,
    is_embedded: bool,
    hosts: &[EtcdHost],
    stores: &[BTreeMap<String, DataDirectory>],
) -> Vec<DesiredMember> {
    let desired_member = |(index, host): (usize, &EtcdHost)| {
        let member = etcd.members.iter().find(|one| one.group == host.plan.group);
        DesiredMember {
            machine: host.plan.name.clone(),
            name: match is_embedded {
                true => host.plan.name.clone(),
                false => member.map(|member| member.name.clone()).unwrap_or_default(),
            },
            address: host.address(),
            store: stores
                .get(index)
                .and_then(|stores| stores.get(&etcd.name))
                .copied(),
            is_awaited: host.is_awaited,
        }
    };
    hosts.iter().enumerate().map(desired_member).collect()
}

fn describe(step: MembershipAction, desired_members: &[DesiredMember], has_quorum: bool) -> String {
    let at = |address: Ipv4Addr| {
        let desired_member = desired_members
            .iter()
            .find(|desired_member| desired_member.address == Some(address));
        desired_member.map_or_else(
            || address.to_string(),
            |desired_member| desired_member.machine.clone(),
        )
    };
    match step {
        MembershipAction::Amend(MembershipChange::AddLearner(address)) => {
            format!("adding {} as a learner", at(address))
        }
        MembershipAction::Amend(MembershipChange::Promote(address)) => {
            format!("giving {} its vote", at(address))
        }
        MembershipAction::Amend(MembershipChange::Remove(address)) => {
            format!("removing the former member on {}", at(address))
        }
        MembershipAction::Amend(MembershipChange::Move { to, .. }) => {
            format!("moving {} to {to}", at(to))
        }
        MembershipAction::Clear(index) => format!(
            "moving the old data on {} aside",
            desired_members[index].machine
        ),
        MembershipAction::Join(index) | MembershipAction::Release(index) => {
            format!("starting {}", desired_members[index].machine)
        }
        MembershipAction::WaitFor(index) if has_quorum => {
            format!("waiting for {}", desired_members[index].machine)
        }
        MembershipAction::WaitFor(_) | MembershipAction::GiveUp | MembershipAction::Rest => {
            "waiting for a quorum".to_owned()
        }
    }
}

fn losses(desired_members: &[DesiredMember]) -> String {
    let lines = desired_members
        .iter()
        .filter_map(|desired_member| match desired_member.store? {
            DataDirectory::Blank => Some(format!("{} has no data\n", desired_member.machine)),
            DataDirectory::Damaged => Some(format!(
                "{} keeps crashing on its data\n",
                desired_member.machine
            )),
            _ => None,
        });
    lines.collect()
}

fn no_progress(turns: Vec<Turn>) -> Failure {
    let why = turns.into_iter().find_map(|turn| match turn {
        Turn::Stuck { why, .. } => Some(why),
        _ => None,
    });
    why.unwrap_or_else(|| {
        Failure::permanent("a new member of etcd does not start")
            .help("`kedger diagnose cluster` tells more")
    })
}

/// The failure is transient, since a member that has just been removed may not know it yet.
fn split_brain(machine: &str, own: &MemberList, others: &MemberList) -> Failure {
    Failure::transient(format!(
        "{machine} runs an etcd {} of its own ({own}) beside the others' ({others}); delete the volumes of the wrong one",
        own.name
    ))
}
