//! The next safe move for one etcd cluster.
//!
//! Each move leaves something that can be observed, so nothing is stored. Data is cleared only
//! after its member has left the roll, and a learner is added only for a blank volume. So data
//! whose member is on the roll belongs to that member.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use kedger_distro::etcd::{Amendment, Member, Roll, Store};

/// A control plane's place in one etcd cluster.
#[derive(Clone, Debug)]
pub struct Seat {
    pub machine: String,
    /// Its member's name.
    pub name: String,
    /// `None` until its machine has one.
    pub address: Option<Ipv4Addr>,
    /// `None` if its machine cannot be asked.
    pub store: Option<Store>,
    /// Whether this update makes or starts its machine, and so waits for its member.
    pub is_awaited: bool,
}

/// One etcd cluster, at one moment.
pub struct Situation<'a> {
    /// As those control planes see it that could be asked.
    pub rolls: Vec<&'a Roll>,
    pub seats: &'a [Seat],
    /// The addresses of the cluster's machines that are on.
    pub running: &'a BTreeSet<Ipv4Addr>,
    /// Whether a member adds itself as a learner, when it is started.
    pub is_embedded: bool,
}

/// A number is the index of a seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Amend(Amendment),
    Clear(usize),
    Join(usize),
    Release(usize),
    WaitFor(usize),
    /// Too few members have their data for there ever to be a quorum again.
    GiveUp,
    /// What may still be wrong is no matter of membership.
    Rest,
}

impl Seat {
    /// A member has no name until it has run.
    fn is(&self, member: &Member) -> bool {
        match member.name.as_str() {
            "" => Some(member.address) == self.address,
            name => name == self.name,
        }
    }

    fn member<'r>(&self, roll: &'r Roll) -> Option<&'r Member> {
        let named = roll.members.iter().find(|member| member.name == self.name);
        named.or_else(|| roll.members.iter().find(|member| self.is(member)))
    }

    fn has_lost_data(&self) -> bool {
        matches!(self.store, Some(Store::Blank | Store::Damaged))
    }
}

/// Whether the others have a quorum without the member at `teller`, which gave this roll. Its
/// list may then be out of date, and no change can be made through it.
pub fn is_hearsay(roll: &Roll, teller: Option<Ipv4Addr>) -> bool {
    let mut own = roll
        .members
        .iter()
        .filter(|member| Some(member.address) == teller);
    roll.has_quorum() && own.any(|member| !member.is_voter || !member.is_healthy)
}

impl Situation<'_> {
    /// The roll of a member that has a quorum. Any other may be out of date.
    pub fn roll(&self) -> Option<&Roll> {
        self.rolls.iter().copied().find(|roll| roll.has_quorum())
    }

    pub fn next_move(&self) -> Move {
        let Some(roll) = self.roll() else {
            return self.without_quorum();
        };
        // etcd takes no new member while it has a dead one, so those go first.
        if let Some(member) = roll.members.iter().find(|one| self.is_stale(roll, one)) {
            return match member.is_voter && roll.voters().count() == 1 {
                true => Move::GiveUp,
                false => Move::Amend(Amendment::Remove(member.address)),
            };
        }
        let mut seats = self.seats.iter().enumerate();
        (seats
            .clone()
            .find_map(|(index, seat)| mend(roll, index, seat)))
        .or_else(|| self.newcomer(roll))
        .or_else(|| {
            seats.find_map(|(index, seat)| is_pending(roll, seat).then_some(Move::WaitFor(index)))
        })
        .unwrap_or(Move::Rest)
    }

    fn is_stale(&self, roll: &Roll, member: &Member) -> bool {
        let mut seats = self.seats.iter();
        match seats
            .find(|seat| seat.member(roll) == Some(member))
            .map(|seat| seat.store)
        {
            // A learner that has never run has promised nothing, and can still start.
            Some(Some(Store::Blank)) => member.is_voter || !member.name.is_empty(),
            Some(Some(Store::Damaged)) => !member.is_healthy,
            Some(_) => false,
            None => self.is_gone(member),
        }
    }

    /// For a member without a seat. Its address may have passed to a new control plane.
    fn is_gone(&self, member: &Member) -> bool {
        let is_taken = (self.seats.iter()).any(|seat| seat.address == Some(member.address));
        !member.is_healthy
            && (is_taken || !member.is_voter || !self.running.contains(&member.address))
    }

    /// One at a time, and only into a cluster that is well.
    fn newcomer(&self, roll: &Roll) -> Option<Move> {
        let mut seats = self.seats.iter();
        let is_free = roll.is_whole() && !seats.any(|seat| seat.store == Some(Store::Joining));
        let is_new = |seat: &Seat| seat.store == Some(Store::Blank) && seat.member(roll).is_none();
        let index = self.seats.iter().position(is_new).filter(|_| is_free)?;
        let address = self.seats[index].address?;
        Some(match self.is_embedded {
            true => Move::Join(index),
            false => Move::Amend(Amendment::AddLearner(address)),
        })
    }

    fn without_quorum(&self) -> Move {
        let find = |wanted: fn(&Seat) -> bool| self.seats.iter().position(wanted);
        if let Some(index) = find(|seat| seat.store == Some(Store::Held)) {
            return Move::Release(index);
        }
        let may_return = |member: &Member| match self.seats.iter().find(|seat| seat.is(member)) {
            Some(seat) => !seat.has_lost_data(),
            None => !self.is_gone(member),
        };
        let known: Vec<_> = self
            .rolls
            .iter()
            .filter(|roll| !roll.members.is_empty())
            .collect();
        let is_outvoted =
            !known.is_empty() && !known.iter().any(|roll| roll.has_majority(may_return));
        if is_outvoted || self.seats.iter().all(Seat::has_lost_data) {
            return Move::GiveUp;
        }
        find(|seat| seat.is_awaited || seat.has_lost_data()).map_or(Move::Rest, Move::WaitFor)
    }
}

/// What a seat needs that waits for no other.
fn mend(roll: &Roll, index: usize, seat: &Seat) -> Option<Move> {
    let (store, address) = (seat.store?, seat.address?);
    match (store, seat.member(roll)) {
        (Store::Absent, _) | (Store::Blank | Store::Joining, None) => None,
        (_, None) => Some(Move::Clear(index)),
        (Store::Blank, Some(_)) => Some(Move::Join(index)),
        (_, Some(member)) if member.address != address => Some(Move::Amend(Amendment::Move {
            from: member.address,
            to: address,
        })),
        // A vote for one that lags would stall a cluster of one.
        (_, Some(member)) if !member.is_voter => member
            .is_healthy
            .then_some(Move::Amend(Amendment::Promote(address))),
        (_, Some(_)) => {
            matches!(store, Store::Held | Store::Joining).then_some(Move::Release(index))
        }
    }
}

fn is_pending(roll: &Roll, seat: &Seat) -> bool {
    match seat.member(roll) {
        Some(member) if member.is_voter && member.is_healthy => {
            seat.is_awaited && Some(member.address) != seat.address
        }
        Some(member) if member.is_voter => seat.is_awaited || seat.store == Some(Store::Absent),
        _ => seat.is_awaited || seat.store.is_some(),
    }
}

#[cfg(test)]
mod tests;
