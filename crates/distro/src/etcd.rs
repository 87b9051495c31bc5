//! Listing, adding and removing etcd's members.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_node::Node;
use kedger_spec::Spec;

use crate::Shell;

/// Operations on etcd from a control plane. All are idempotent, and what etcd refuses only
/// temporarily is a transient failure.
#[async_trait]
pub trait Etcd: Send + Sync {
    fn membership_mode(&self) -> MembershipMode;

    /// Each etcd cluster as that control plane sees it, within a few seconds. Without a quorum no
    /// member is healthy, and if the machine's own member does not run, none is known.
    async fn member_lists(&self, shell: &Shell, spec: &Spec) -> Result<Vec<MemberList>, Failure>;

    /// Hands the leadership of each etcd cluster that this machine leads to a healthy voter
    /// elsewhere, if there is one.
    async fn step_down(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure>;

    /// Removes the members at that address from every etcd cluster, through another control plane.
    async fn remove_members(
        &self,
        via: &Shell,
        spec: &Spec,
        address: Ipv4Addr,
    ) -> Result<(), Failure>;

    /// Stops this machine's members cleanly and flushes their volumes, before the machine is removed.
    async fn stop(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure>;

    /// Changes the members of one etcd cluster, through a control plane that has its quorum.
    async fn change_members(
        &self,
        via: &Shell,
        cluster: &str,
        change: MembershipChange,
    ) -> Result<(), Failure>;

    /// The databases of this machine's members, as far as those answer.
    async fn databases(&self, shell: &Shell, spec: &Spec) -> Result<Vec<Database>, Failure>;

    /// Does one kind of maintenance through this machine's member.
    async fn maintain(
        &self,
        shell: &Shell,
        cluster: &str,
        task: Maintenance,
    ) -> Result<(), Failure>;

    /// What this machine's volumes hold, by etcd cluster.
    async fn stores(
        &self,
        shell: &Shell,
        spec: &Spec,
    ) -> Result<BTreeMap<String, DataDirectory>, Failure>;

    /// Mounts the volume at `device`, if the machine waits for another or still has a lost one mounted.
    async fn mount(&self, shell: &Shell, cluster: &str, device: &str) -> Result<(), Failure>;

    /// Stops a member and moves its data aside, which leaves it [`DataDirectory::Blank`].
    async fn clear(&self, shell: &Shell, cluster: &str) -> Result<(), Failure>;

    /// Starts a blank member that is in the member list, or is embedded. It becomes [`DataDirectory::Held`], or
    /// [`DataDirectory::Joining`].
    async fn join(&self, plane: &ControlPlane<'_>, member_list: &MemberList)
    -> Result<(), Failure>;

    /// Starts a blank member as the only one of a new, empty cluster. It becomes [`DataDirectory::Held`].
    async fn found(&self, plane: &ControlPlane<'_>, cluster: &str) -> Result<(), Failure>;

    /// Lets a held member run, and the machine's API server use it.
    async fn release(&self, shell: &Shell, cluster: &str) -> Result<(), Failure>;

    /// Restores a snapshot for each of a machine's members, beside the data that they use.
    async fn unpack(&self, plane: &ControlPlane<'_>, origin: &Origin) -> Result<(), Failure>;

    /// Stops a machine's API and members until they are released, also across a reboot. Its API
    /// server then starts with the node's keys for Secrets. Its scheduled backups end.
    async fn hold(&self, plane: &ControlPlane<'_>) -> Result<(), Failure>;

    /// Gives held members their unpacked data, and moves the old aside.
    async fn swap(&self, plane: &ControlPlane<'_>) -> Result<(), Failure>;
}

/// How a distribution adds etcd members.
#[derive(Clone, Copy, Debug, Default)]
pub struct MembershipMode {
    /// Whether a member is part of a server, which adds it as a learner when it starts. Then one
    /// server bootstraps etcd, the others join in turn, and each member is named after its machine.
    pub is_embedded: bool,
    /// How long a machine may take before its member even starts.
    pub warm_up: Duration,
}

/// A control plane that can be reached.
pub struct ControlPlane<'a> {
    pub shell: Shell,
    pub node: Node<'a>,
    pub address: Ipv4Addr,
}

/// A change to the member at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MembershipChange {
    AddLearner(Ipv4Addr),
    Promote(Ipv4Addr),
    Remove(Ipv4Addr),
    Move { from: Ipv4Addr, to: Ipv4Addr },
}

/// One member's database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Database {
    /// As in the spec, such as `main`.
    pub cluster: String,
    /// The size of its file, in bytes, which shrinks only by defragmentation.
    pub size: u64,
    pub size_in_use: u64,
    /// Whether its cluster has reached the quota, and refuses writes.
    pub is_full: bool,
    /// Whether its cluster has found that the members' data differ.
    pub is_corrupt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintenance {
    /// Drops the history of the whole cluster.
    Compact,
    /// Shrinks this member's file. The member serves no requests meanwhile.
    Defragment,
    /// Clears the alarms of the whole cluster.
    Disarm,
}

/// What a member's volume holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataDirectory {
    /// It is not mounted.
    Absent,
    Blank,
    /// Its server has been started to add its own member, which may not be in the member list yet.
    Joining,
    /// Data that the machine's API server may not use yet: a learner's, or a restore's.
    Held,
    /// Data on which the member keeps crashing.
    Damaged,
    Filled,
}

/// What all members of a restore start from.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The cluster token, which keeps them from talking to any member from before the restore.
    pub token: String,
    /// The revision to continue from. Older ones are marked as compacted, so controllers reload their caches.
    pub revision: u64,
    /// A file on this computer for each etcd cluster.
    pub snapshots: BTreeMap<String, Arc<File>>,
    /// The address of each control plane, by its group.
    pub addresses: BTreeMap<String, Ipv4Addr>,
}

/// The members of one etcd cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberList {
    /// As in the spec, such as `main`.
    pub name: String,
    pub members: Vec<Member>,
}

/// A member, as its cluster knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Empty until it has run.
    pub name: String,
    /// The address in its peer URL.
    pub address: Ipv4Addr,
    /// If not, it is a learner.
    pub is_voter: bool,
    /// Whether it follows a leader that has a quorum, and has caught up.
    pub is_healthy: bool,
    pub is_leader: bool,
}

impl MemberList {
    /// The members that count towards a quorum.
    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_voter)
    }

    /// Whether a majority of the voters satisfy `counts`.
    pub fn has_majority(&self, counts: impl Fn(&Member) -> bool) -> bool {
        2 * self.voters().filter(|member| counts(member)).count() > self.voters().count()
    }

    /// Whether most voters are healthy.
    pub fn has_quorum(&self) -> bool {
        self.has_majority(|member| member.is_healthy)
    }

    /// Whether a quorum remains while the member at that address is stopped.
    pub fn can_spare(&self, address: Ipv4Addr) -> bool {
        self.has_majority(|member| member.is_healthy && member.address != address)
    }

    /// Whether every member is a healthy voter.
    pub fn is_whole(&self) -> bool {
        let is_well = |member: &Member| member.is_voter && member.is_healthy;
        !self.members.is_empty() && self.members.iter().all(is_well)
    }
}

impl fmt::Display for MemberList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.members.is_empty() {
            return f.write_str("no member answers");
        }
        let members: Vec<_> = self.members.iter().map(Member::to_string).collect();
        f.write_str(&members.join(", "))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.name.as_str() {
            "" => "a new member",
            name => name,
        };
        let state = match (self.is_healthy, self.is_voter, self.is_leader) {
            (false, ..) => "is unhealthy",
            (true, false, _) => "learns",
            (true, true, false) => "votes",
            (true, true, true) => "leads",
        };
        write!(f, "{name} at {} {state}", self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `V` is a voter and `L` a learner; in lower case they are unhealthy.
    fn member_list(members: &str) -> MemberList {
        let member = |(index, kind): (u8, char)| Member {
            name: index.to_string(),
            address: [192, 0, 2, index].into(),
            is_voter: kind.eq_ignore_ascii_case(&'v'),
            is_healthy: kind.is_uppercase(),
            is_leader: false,
        };
        MemberList {
            name: "main".to_owned(),
            members: (0..).zip(members.chars()).map(member).collect(),
        }
    }

    #[test]
    fn only_healthy_voters_count_towards_a_quorum() {
        for (members, quorum, spares_first, whole) in [
            ("", false, false, false),
            ("V", true, false, true),
            ("VL", true, false, false),
            ("LV", true, true, false),
            ("VV", true, false, true),
            ("VvL", false, false, false),
            ("VVV", true, true, true),
            ("VVv", true, false, false),
            ("vVV", true, true, false),
            ("VVVVv", true, true, false),
        ] {
            let member_list = member_list(members);
            let spares = member_list.can_spare([192, 0, 2, 0].into());
            let found = (member_list.has_quorum(), spares, member_list.is_whole());
            assert_eq!(found, (quorum, spares_first, whole), "{members}");
        }
    }
}
