//! The next safe membership change for one etcd cluster.
//!
//! Each change leaves something that can be observed, so nothing is stored. Data is cleared only
//! after its member has been removed, and a learner is added only for a blank volume. So data
//! whose member is in the member list belongs to that member.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use kedger_distro::etcd::{DataDirectory, Member, MemberList, MembershipChange};

/// The member that a control plane should have in one etcd cluster.
#[derive(Clone, Debug)]
pub struct DesiredMember {
    pub machine: String,
    /// Its member's name.
    pub name: String,
    /// `None` until its machine has one.
    pub address: Option<Ipv4Addr>,
    /// `None` if its machine cannot be asked.
    pub store: Option<DataDirectory>,
    /// Whether this update creates or starts its machine, and so waits for its member.
    pub is_awaited: bool,
}

/// One etcd cluster, at one moment.
pub struct EtcdStatus<'a> {
    /// From each control plane that could be reached.
    pub member_lists: Vec<&'a MemberList>,
    pub desired_members: &'a [DesiredMember],
    /// The addresses of the cluster's machines that are on.
    pub running: &'a BTreeSet<Ipv4Addr>,
    /// Whether a member adds itself as a learner, when it is started.
    pub is_embedded: bool,
}

/// A number is an index into the desired members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MembershipAction {
    Amend(MembershipChange),
    Clear(usize),
    Join(usize),
    Release(usize),
    WaitFor(usize),
    /// Too few members have their data for there ever to be a quorum again.
    GiveUp,
    /// The membership is right, whatever else may be wrong.
    Rest,
}

impl DesiredMember {
    /// A member has no name until it has run.
    fn is(&self, member: &Member) -> bool {
        match member.name.as_str() {
            "" => Some(member.address) == self.address,
            name => name == self.name,
        }
    }

    fn member<'r>(&self, list: &'r MemberList) -> Option<&'r Member> {
        let named = list.members.iter().find(|member| member.name == self.name);
        named.or_else(|| list.members.iter().find(|member| self.is(member)))
    }

    fn has_lost_data(&self) -> bool {
        matches!(
            self.store,
            Some(DataDirectory::Blank | DataDirectory::Damaged)
        )
    }
}

/// Whether the others have a quorum without the member at `source`, which returned this list. The
/// list may then be out of date, and no change can be made through it.
pub fn is_stale(list: &MemberList, source: Option<Ipv4Addr>) -> bool {
    let mut own = list
        .members
        .iter()
        .filter(|member| Some(member.address) == source);
    list.has_quorum() && own.any(|member| !member.is_voter || !member.is_healthy)
}

impl EtcdStatus<'_> {
    /// The list from a member that has a quorum. Any other may be out of date.
    pub fn member_list(&self) -> Option<&MemberList> {
        self.member_lists
            .iter()
            .copied()
            .find(|list| list.has_quorum())
    }

    pub fn next_action(&self) -> MembershipAction {
        let Some(list) = self.member_list() else {
            return self.without_quorum();
        };
        // etcd takes no new member while it has a dead one, so those go first.
        if let Some(member) = list.members.iter().find(|one| self.is_stale(list, one)) {
            return match member.is_voter && list.voters().count() == 1 {
                true => MembershipAction::GiveUp,
                false => MembershipAction::Amend(MembershipChange::Remove(member.address)),
            };
        }
        let mut desired_members = self.desired_members.iter().enumerate();
        (desired_members
            .clone()
            .find_map(|(index, desired_member)| repair(list, index, desired_member)))
        .or_else(|| self.next_to_join(list))
        .or_else(|| {
            desired_members.find_map(|(index, desired_member)| {
                is_pending(list, desired_member).then_some(MembershipAction::WaitFor(index))
            })
        })
        .unwrap_or(MembershipAction::Rest)
    }

    fn is_stale(&self, list: &MemberList, member: &Member) -> bool {
        let mut desired_members = self.desired_members.iter();
        match desired_members
            .find(|desired_member| desired_member.member(list) == Some(member))
            .map(|desired_member| desired_member.store)
        {
            // A learner that has never run has promised nothing, and can still start.
            Some(Some(DataDirectory::Blank)) => member.is_voter || !member.name.is_empty(),
            Some(Some(DataDirectory::Damaged)) => !member.is_healthy,
            Some(_) => false,
            None => self.is_gone(member),
        }
    }

    /// For a member that is not a desired one. Its address may have passed to a new control plane.
    fn is_gone(&self, member: &Member) -> bool {
        let is_taken = (self.desired_members.iter())
            .any(|desired_member| desired_member.address == Some(member.address));
        !member.is_healthy
            && (is_taken || !member.is_voter || !self.running.contains(&member.address))
    }

    /// One at a time, and only into a healthy cluster.
    fn next_to_join(&self, list: &MemberList) -> Option<MembershipAction> {
        let mut desired_members = self.desired_members.iter();
        let is_free = list.is_whole()
            && !desired_members
                .any(|desired_member| desired_member.store == Some(DataDirectory::Joining));
        let is_new = |desired_member: &DesiredMember| {
            desired_member.store == Some(DataDirectory::Blank)
                && desired_member.member(list).is_none()
        };
        let index = self
            .desired_members
            .iter()
            .position(is_new)
            .filter(|_| is_free)?;
        let address = self.desired_members[index].address?;
        Some(match self.is_embedded {
            true => MembershipAction::Join(index),
            false => MembershipAction::Amend(MembershipChange::AddLearner(address)),
        })
    }

    fn without_quorum(&self) -> MembershipAction {
        let find =
            |wanted: fn(&DesiredMember) -> bool| self.desired_members.iter().position(wanted);
        if let Some(index) =
            find(|desired_member| desired_member.store == Some(DataDirectory::Held))
        {
            return MembershipAction::Release(index);
        }
        let may_return = |member: &Member| match self
            .desired_members
            .iter()
            .find(|desired_member| desired_member.is(member))
        {
            Some(desired_member) => !desired_member.has_lost_data(),
            None => !self.is_gone(member),
        };
        let known: Vec<_> = self
            .member_lists
            .iter()
            .filter(|list| !list.members.is_empty())
            .collect();
        let is_outvoted =
            !known.is_empty() && !known.iter().any(|list| list.has_majority(may_return));
        if is_outvoted
            || self
                .desired_members
                .iter()
                .all(DesiredMember::has_lost_data)
        {
            return MembershipAction::GiveUp;
        }
        find(|desired_member| desired_member.is_awaited || desired_member.has_lost_data())
            .map_or(MembershipAction::Rest, MembershipAction::WaitFor)
    }
}

/// The action for one desired member that does not have to wait for any other.
fn repair(
    list: &MemberList,
    index: usize,
    desired_member: &DesiredMember,
) -> Option<MembershipAction> {
    let (store, address) = (desired_member.store?, desired_member.address?);
    match (store, desired_member.member(list)) {
        (DataDirectory::Absent, _) | (DataDirectory::Blank | DataDirectory::Joining, None) => None,
        (_, None) => Some(MembershipAction::Clear(index)),
        (DataDirectory::Blank, Some(_)) => Some(MembershipAction::Join(index)),
        (_, Some(member)) if member.address != address => {
            Some(MembershipAction::Amend(MembershipChange::Move {
                from: member.address,
                to: address,
            }))
        }
        // Promoting a learner that lags would stall a cluster of one.
        (_, Some(member)) if !member.is_voter => member
            .is_healthy
            .then_some(MembershipAction::Amend(MembershipChange::Promote(address))),
        (_, Some(_)) => matches!(store, DataDirectory::Held | DataDirectory::Joining)
            .then_some(MembershipAction::Release(index)),
    }
}

fn is_pending(list: &MemberList, desired_member: &DesiredMember) -> bool {
    match desired_member.member(list) {
        Some(member) if member.is_voter && member.is_healthy => {
            desired_member.is_awaited && Some(member.address) != desired_member.address
        }
        Some(member) if member.is_voter => {
            desired_member.is_awaited || desired_member.store == Some(DataDirectory::Absent)
        }
        _ => desired_member.is_awaited || desired_member.store.is_some(),
    }
}

#[cfg(test)]
mod tests;
