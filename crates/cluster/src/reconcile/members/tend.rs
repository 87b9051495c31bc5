//! Looking at etcd and making one move, until there is none left.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use kedger_distro::Shell;
use kedger_distro::etcd::{Amendment, Manner, Roll, Store};
use kedger_engine::{Failure, Nature, Progress};
use kedger_spec::EtcdCluster;
use tokio::time::Instant;

use super::EtcdSteps;
use super::MAIN;
use super::planes::Post;
use crate::execute::POLL;
use kedger_plan::etcd::membership::{Move, Seat, Situation, is_hearsay};

/// How long nothing may change once every machine is there. A learner may have gigabytes to get.
const PATIENCE: Duration = Duration::from_secs(300);
/// The same without a quorum, when nothing is on its way but an election.
const ELECTION_PATIENCE: Duration = Duration::from_secs(90);
const BOOT_POLL: Duration = Duration::from_secs(1);

/// What the control planes said, in the order of their posts.
#[derive(Default)]
struct Survey {
    shells: Vec<Option<Shell>>,
    rolls: Vec<(Shell, Roll)>,
    stores: Vec<BTreeMap<String, Store>>,
}

/// What came of one look at one etcd cluster.
enum Turn {
    Rested,
    Moved,
    Stuck { has_quorum: bool, why: Failure },
}

impl<'a> EtcdSteps<'a> {
    pub(super) async fn tend(
        &self,
        posts: &[Post<'a>],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (mut changed, mut before) = (Instant::now(), None);
        loop {
            let survey = self.survey(posts).await;
            let clusters = self.recipe.cluster.spec.etcd.iter();
            let turns =
                join_all(clusters.map(|etcd| self.take_turn(etcd, posts, &survey, progress)));
            let turns = turns.await.into_iter().collect::<Result<Vec<_>, _>>()?;
            if turns.iter().all(|turn| matches!(turn, Turn::Rested)) {
                return Ok(());
            }
            // A move that changes nothing, such as a learner's start that fails, is no progress.
            let now = Some(survey.gist());
            let is_early = posts.iter().zip(&survey.stores).any(is_on_its_way);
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
            if changed.elapsed() > patience + self.manner().warm_up {
                return Err(impasse(turns));
            }
            let pause = match (has_moved, is_early) {
                (true, _) => Duration::ZERO,
                (false, true) => BOOT_POLL,
                (false, false) => POLL + changed.elapsed() / 20,
            };
            progress.pause(pause).await?;
        }
    }

    async fn survey(&self, posts: &[Post<'a>]) -> Survey {
        let cluster = &self.recipe.cluster;
        let (etcd, spec) = (cluster.distribution.etcd(), &cluster.spec);
        let mut survey = Survey {
            shells: join_all(posts.iter().map(|post| self.call_on(post))).await,
            ..Survey::default()
        };
        for (post, shell) in posts.iter().zip(&survey.shells) {
            let Some(shell) = shell else { continue };
            let mut rolls = etcd.rolls(shell, spec).await.unwrap_or_default();
            rolls.retain(|roll| !is_hearsay(roll, post.address()));
            survey
                .rolls
                .extend(rolls.into_iter().map(|roll| (shell.clone(), roll)));
            if spec
                .etcd
                .iter()
                .all(|one| survey.quorum(&one.name).is_some())
            {
                break;
            }
        }
        // After the rolls, so that a member which is on one with its name had its data by now.
        let stores = posts
            .iter()
            .zip(&survey.shells)
            .map(|(post, shell)| async move {
                let stores = self.stores_of(post, shell.as_ref()?).await;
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
        posts: &[Post<'a>],
        survey: &Survey,
        progress: &Progress,
    ) -> Result<Turn, Failure> {
        let name = &etcd.name;
        let is_embedded = self.manner().is_embedded;
        let situation = Situation {
            is_embedded,
            rolls: survey.views(name).map(|(_, roll)| roll).collect(),
            seats: &seats(etcd, is_embedded, posts, &survey.stores),
            running: &self.running_addresses(),
        };
        let (step, has_quorum) = (situation.next_move(), situation.roll().is_some());
        let words = format!("{name}: {}", describe(step, situation.seats, has_quorum));
        let why = match step {
            Move::Rest => return Ok(Turn::Rested),
            Move::GiveUp if name != MAIN => {
                progress.status(format!("{name}: it is lost, and is founded anew"));
                match self.found_anew(name, posts, survey).await {
                    Ok(()) => return Ok(Turn::Moved),
                    Err(failure) if failure.nature == Nature::Passing => {
                        Failure::permanent(failure.message)
                    }
                    Err(failure) => return Err(failure),
                }
            }
            Move::GiveUp => {
                // With its data lost, a restore cannot carry on, and the next must begin anew.
                self.forget_restore().await?;
                return Err(self.lost(name).with("evidence", losses(situation.seats)));
            }
            Move::WaitFor(index) => {
                progress.status(&words);
                Failure::permanent(format!("etcd {words}")).about(&situation.seats[index].machine)
            }
            step => {
                progress.status(words);
                match self.make(step, name, posts, survey).await {
                    Ok(()) => return Ok(Turn::Moved),
                    Err(failure) if failure.nature == Nature::Passing => {
                        Failure::permanent(failure.message)
                    }
                    Err(failure) => return Err(failure),
                }
            }
        };
        let mut rolls = situation
            .roll()
            .into_iter()
            .chain(situation.rolls.iter().copied());
        let roll = rolls.find(|roll| !roll.members.is_empty());
        let why = why.with("members", roll.map(Roll::to_string).unwrap_or_default());
        let why = why.help(match has_quorum {
            true => "etcd takes a new member only while all others are well; `kedger diagnose cluster` tells more",
            false => "`kedger diagnose cluster` tells more; if most members are lost, `kedger restore cluster` brings back a backup",
        });
        Ok(Turn::Stuck { has_quorum, why })
    }

    async fn make(
        &self,
        step: Move,
        name: &str,
        posts: &[Post<'a>],
        survey: &Survey,
    ) -> Result<(), Failure> {
        let cluster = &self.recipe.cluster;
        let etcd = cluster.distribution.etcd();
        let out_of_reach = || Failure::passing(format!("etcd {name} is out of reach"));
        let quorum = || survey.quorum(name).ok_or_else(out_of_reach);
        let shell = |index: usize| survey.shells[index].clone().ok_or_else(out_of_reach);
        match step {
            Move::Amend(change) => etcd.amend(&quorum()?.0, name, change).await,
            Move::Join(index) => {
                etcd.join(&self.plane(&posts[index], shell(index)?)?, &quorum()?.1)
                    .await
            }
            Move::Release(index) => etcd.release(&shell(index)?, name).await,
            Move::Clear(index) => {
                let shell = shell(index)?;
                let own = etcd.rolls(&shell, &cluster.spec).await?;
                match own
                    .iter()
                    .find(|roll| roll.name == name && roll.has_quorum())
                {
                    Some(own) => Err(rivalry(shell.machine(), own, &quorum()?.1)),
                    None => etcd.clear(&shell, name).await,
                }
            }
            Move::WaitFor(_) | Move::GiveUp | Move::Rest => Ok(()),
        }
    }

    /// Starts an empty cluster on one control plane, which the others then join as blank members.
    async fn found_anew(
        &self,
        name: &str,
        posts: &[Post<'a>],
        survey: &Survey,
    ) -> Result<(), Failure> {
        // Without `main` there is no cluster to repair, and a member out of reach might hold a quorum's data.
        let shells: Option<Vec<_>> = survey.shells.iter().cloned().collect();
        let shells = shells
            .filter(|_| survey.quorum(MAIN).is_some())
            .unwrap_or_default();
        let Some((post, founder)) = posts.first().zip(shells.first()) else {
            return Err(Failure::passing(format!(
                "etcd {name} is lost, and is founded anew once every control plane answers and etcd {MAIN} has a quorum"
            )));
        };
        let etcd = self.recipe.cluster.distribution.etcd();
        for shell in &shells {
            etcd.clear(shell, name).await?;
        }
        etcd.found(&self.plane(post, founder.clone())?, name)
            .await?;
        etcd.release(founder, name).await
    }

    pub(super) fn manner(&self) -> Manner {
        self.recipe.cluster.distribution.etcd().manner()
    }

    fn running_addresses(&self) -> BTreeSet<Ipv4Addr> {
        let running = self
            .seen
            .sightings()
            .into_iter()
            .filter(|seen| seen.running);
        running
            .filter_map(|seen| Some(seen.machine?.address))
            .collect()
    }
}

impl Survey {
    fn views<'s>(&'s self, etcd: &str) -> impl Iterator<Item = &'s (Shell, Roll)> {
        self.rolls.iter().filter(move |(_, roll)| roll.name == etcd)
    }

    /// The roll that counts, and a way to change it.
    fn quorum(&self, etcd: &str) -> Option<&(Shell, Roll)> {
        self.views(etcd).find(|(_, roll)| roll.has_quorum())
    }

    fn shows_loss(&self) -> bool {
        let mut stores = self.stores.iter().flat_map(BTreeMap::values);
        stores.any(|store| matches!(store, Store::Blank | Store::Damaged))
    }

    /// What only a move changes, unlike health, which may come and go.
    fn gist(&self) -> BTreeSet<(String, String, Ipv4Addr, bool)> {
        let members = self.rolls.iter().flat_map(|(_, roll)| {
            let members = roll.members.iter();
            members.map(|one| {
                (
                    roll.name.clone(),
                    one.name.clone(),
                    one.address,
                    one.is_voter,
                )
            })
        });
        members.collect()
    }
}

/// The steps that make a machine and set it up have their own patience.
fn is_on_its_way((post, stores): (&Post, &BTreeMap<String, Store>)) -> bool {
    post.is_awaited && (stores.is_empty() || stores.values().any(|store| *store == Store::Absent))
}

fn seats(
    etcd: &EtcdCluster,
    is_embedded: bool,
    posts: &[Post],
    stores: &[BTreeMap<String, Store>],
) -> Vec<Seat> {
    let seat = |(index, post): (usize, &Post)| {
        let member = etcd.members.iter().find(|one| one.group == post.plan.group);
        Seat {
            machine: post.plan.name.clone(),
            name: match is_embedded {
                true => post.plan.name.clone(),
                false => member.map(|member| member.name.clone()).unwrap_or_default(),
            },
            address: post.address(),
            store: stores
                .get(index)
                .and_then(|stores| stores.get(&etcd.name))
                .copied(),
            is_awaited: post.is_awaited,
        }
    };
    posts.iter().enumerate().map(seat).collect()
}

fn describe(step: Move, seats: &[Seat], has_quorum: bool) -> String {
    let at = |address: Ipv4Addr| {
        let seat = seats.iter().find(|seat| seat.address == Some(address));
        seat.map_or_else(|| address.to_string(), |seat| seat.machine.clone())
    };
    match step {
        Move::Amend(Amendment::AddLearner(address)) => {
            format!("adding {} as a learner", at(address))
        }
        Move::Amend(Amendment::Promote(address)) => format!("giving {} its vote", at(address)),
        Move::Amend(Amendment::Remove(address)) => {
            format!("removing the former member on {}", at(address))
        }
        Move::Amend(Amendment::Move { to, .. }) => format!("moving {} to {to}", at(to)),
        Move::Clear(index) => format!("moving the old data on {} aside", seats[index].machine),
        Move::Join(index) | Move::Release(index) => format!("starting {}", seats[index].machine),
        Move::WaitFor(index) if has_quorum => format!("waiting for {}", seats[index].machine),
        Move::WaitFor(_) | Move::GiveUp | Move::Rest => "waiting for a quorum".to_owned(),
    }
}

fn losses(seats: &[Seat]) -> String {
    let lines = seats.iter().filter_map(|seat| match seat.store? {
        Store::Blank => Some(format!("{} has no data\n", seat.machine)),
        Store::Damaged => Some(format!("{} keeps crashing on its data\n", seat.machine)),
        _ => None,
    });
    lines.collect()
}

fn impasse(turns: Vec<Turn>) -> Failure {
    let why = turns.into_iter().find_map(|turn| match turn {
        Turn::Stuck { why, .. } => Some(why),
        _ => None,
    });
    why.unwrap_or_else(|| {
        Failure::permanent("a new member of etcd does not start")
            .help("`kedger diagnose cluster` tells more")
    })
}

/// It is passing, since a member that has just been removed may not know it yet.
fn rivalry(machine: &str, own: &Roll, others: &Roll) -> Failure {
    Failure::passing(format!(
        "{machine} runs an etcd {} of its own ({own}) beside the others' ({others}); delete the volumes of the wrong one",
        own.name
    ))
}
