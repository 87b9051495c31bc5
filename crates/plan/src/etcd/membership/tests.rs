use super::*;

fn at(host: u8) -> Ipv4Addr {
    [192, 0, 2, host].into()
}

fn voter(host: u8, is_healthy: bool) -> Member {
    Member {
        name: format!("m{host}"),
        address: at(host),
        is_voter: true,
        is_healthy,
        is_leader: false,
    }
}

/// An etcd cluster that does as it is told, and panics at an unsafe change.
struct World {
    member_list: MemberList,
    desired_members: Vec<DesiredMember>,
    running: BTreeSet<Ipv4Addr>,
    is_embedded: bool,
}

impl World {
    /// A letter for each host. `V` votes, `v` is a voter that is down and `?` one that cannot be
    /// asked; `b` has lost its data and `d` has damaged data; `n` is new; `r` has the data of a
    /// member that was removed; `g` is a member whose machine is gone from the blueprint.
    fn of(hosts: &str) -> Self {
        let (mut members, mut desired_members) = (Vec::new(), Vec::new());
        for (host, kind) in (0..).zip(hosts.chars()) {
            members.extend((!"nr".contains(kind)).then(|| voter(host, kind == 'V')));
            let store = match kind {
                'g' => continue,
                '?' => None,
                'b' | 'n' => Some(DataDirectory::Blank),
                'd' => Some(DataDirectory::Damaged),
                _ => Some(DataDirectory::Filled),
            };
            desired_members.push(DesiredMember {
                machine: format!("machine-{host}"),
                name: format!("m{host}"),
                address: Some(at(host)),
                store,
                is_awaited: false,
            });
        }
        let name = "main".to_owned();
        Self {
            member_list: MemberList { name, members },
            running: desired_members
                .iter()
                .filter_map(|desired_member| desired_member.address)
                .collect(),
            desired_members,
            is_embedded: false,
        }
    }

    fn next_action(&self) -> MembershipAction {
        let mut list = self.member_list.clone();
        if !list.has_quorum() {
            list.members
                .iter_mut()
                .for_each(|one| one.is_healthy = false);
        }
        let status = EtcdStatus {
            is_embedded: self.is_embedded,
            member_lists: vec![&list],
            desired_members: &self.desired_members,
            running: &self.running,
        };
        status.next_action()
    }

    fn member(&mut self, address: Ipv4Addr) -> &mut Member {
        let mut members = self.member_list.members.iter_mut();
        members.find(|member| member.address == address).unwrap()
    }

    fn joining(&self) -> Option<Ipv4Addr> {
        let mut desired_members = self.desired_members.iter();
        desired_members
            .find(|desired_member| desired_member.store == Some(DataDirectory::Joining))?
            .address
    }

    fn make(&mut self, step: MembershipAction) {
        match step {
            MembershipAction::Amend(MembershipChange::Remove(address)) => {
                self.member_list
                    .members
                    .retain(|member| member.address != address);
            }
            MembershipAction::Amend(MembershipChange::AddLearner(address)) => {
                assert!(self.member_list.is_whole());
                self.member_list.members.push(Member {
                    name: String::new(),
                    address,
                    is_voter: false,
                    ..voter(0, false)
                });
            }
            MembershipAction::Amend(MembershipChange::Promote(address)) => {
                assert!(self.member(address).is_healthy);
                self.member(address).is_voter = true;
            }
            MembershipAction::Amend(MembershipChange::Move { from, to }) => {
                self.member(from).address = to
            }
            MembershipAction::Clear(index) => {
                assert!(
                    self.desired_members[index]
                        .member(&self.member_list)
                        .is_none()
                );
                self.desired_members[index].store = Some(DataDirectory::Blank);
            }
            MembershipAction::Join(index) if self.is_embedded => {
                assert_eq!(self.joining(), None, "two join at once");
                self.desired_members[index].store = Some(DataDirectory::Joining);
            }
            MembershipAction::Join(index) => {
                self.desired_members[index].store = Some(DataDirectory::Held)
            }
            MembershipAction::Release(index) => {
                self.desired_members[index].store = Some(DataDirectory::Filled)
            }
            MembershipAction::WaitFor(_) if self.is_embedded => {
                let host = self.joining().expect("nothing is on its way").octets()[3];
                assert!(self.member_list.is_whole());
                self.member_list.members.push(Member {
                    is_voter: false,
                    ..voter(host, true)
                });
            }
            MembershipAction::WaitFor(_) => {
                let desired_member = self
                    .desired_members
                    .iter()
                    .find(|desired_member| desired_member.store == Some(DataDirectory::Held));
                let desired_member = desired_member.expect("nothing is on its way").clone();
                let member = self.member(desired_member.address.unwrap());
                (member.name, member.is_healthy) = (desired_member.name, true);
            }
            MembershipAction::GiveUp | MembershipAction::Rest => unreachable!(),
        }
        assert!(
            self.member_list.has_quorum(),
            "after {step:?}: {}",
            self.member_list
        );
    }

    /// Runs the actions until there are no more, and returns them.
    fn play(&mut self) -> Vec<MembershipAction> {
        let mut moves = Vec::new();
        while let step = self.next_action()
            && step != MembershipAction::Rest
        {
            assert!(moves.len() < 99, "{moves:?}");
            self.make(step);
            moves.push(step);
        }
        moves
    }
}

/// Whether exactly the desired members are healthy voters, each at its address.
fn is_settled(list: &MemberList, desired_members: &[DesiredMember]) -> bool {
    let is_member = |desired_member: &DesiredMember| {
        desired_member
            .member(list)
            .is_some_and(|one| Some(one.address) == desired_member.address)
    };
    list.is_whole()
        && list.members.len() == desired_members.len()
        && desired_members.iter().all(is_member)
}

fn admission(host: u8) -> [MembershipAction; 5] {
    [
        MembershipAction::Amend(MembershipChange::AddLearner(at(host))),
        MembershipAction::Join(host.into()),
        MembershipAction::WaitFor(host.into()),
        MembershipAction::Amend(MembershipChange::Promote(at(host))),
        MembershipAction::Release(host.into()),
    ]
}

#[test]
fn new_members_come_one_at_a_time_and_vote_only_once_they_have_caught_up() {
    assert_eq!(
        World::of("Vnn").play(),
        [admission(1), admission(2)].concat()
    );
}

#[test]
fn servers_that_add_their_own_members_are_started_in_turn() {
    let mut world = World::of("Vnn");
    world.is_embedded = true;
    assert_eq!(
        world.play(),
        [&admission(1)[1..], &admission(2)[1..]].concat()
    );
}

#[test]
fn the_first_member_is_replaced_like_any_other() {
    let removal = MembershipAction::Amend(MembershipChange::Remove(at(0)));
    assert_eq!(
        World::of("bVV").play(),
        [&[removal][..], &admission(0)].concat()
    );
    let replacement = [&[removal, MembershipAction::Clear(0)][..], &admission(0)].concat();
    assert_eq!(World::of("dVV").play(), replacement);
    assert_eq!(World::of("rVV").play(), replacement[1..]);
}

#[test]
fn every_cluster_of_five_hosts_is_repaired_without_losing_its_quorum_or_given_up_untouched() {
    const KINDS: [char; 6] = ['V', 'b', 'd', 'n', 'r', 'g'];
    for number in 0..2 * 6_usize.pow(5) {
        let hosts: String = (0..5)
            .map(|place| KINDS[number / 6_usize.pow(place) % 6])
            .collect();
        let mut world = World::of(&hosts);
        world.is_embedded = number >= 6_usize.pow(5);
        if world.member_list.has_quorum() {
            world.play();
            assert!(
                is_settled(&world.member_list, &world.desired_members),
                "{hosts}"
            );
        } else if !world.member_list.members.is_empty() {
            assert_eq!(world.next_action(), MembershipAction::GiveUp, "{hosts}");
        }
    }
}

#[test]
fn a_member_that_has_its_data_or_may_have_is_never_given_up_or_removed() {
    for hosts in ["VVv", "VV?", "Vvv", "V??", "v", "?"] {
        assert_eq!(
            World::of(hosts).next_action(),
            MembershipAction::Rest,
            "{hosts}"
        );
    }
    assert_eq!(World::of("Vvb").next_action(), MembershipAction::WaitFor(2));
    assert_eq!(
        World::of("VV?n").next_action(),
        MembershipAction::WaitFor(3)
    );
}

#[test]
fn without_any_data_nothing_is_founded() {
    let mut world = World::of("nnn");
    assert_eq!(world.next_action(), MembershipAction::GiveUp);
    world.desired_members[1].store = None;
    assert_eq!(world.next_action(), MembershipAction::WaitFor(0));
}

#[test]
fn an_unwanted_member_stays_while_its_machine_runs_unless_a_desired_one_has_its_address() {
    let mut world = World::of("VVg");
    world.running.insert(at(2));
    assert_eq!(world.next_action(), MembershipAction::Rest);
    let mut world = World::of("VVn");
    world.member_list.members.push(Member {
        name: "former".to_owned(),
        ..voter(2, false)
    });
    assert_eq!(
        world.next_action(),
        MembershipAction::Amend(MembershipChange::Remove(at(2)))
    );
}

#[test]
fn the_only_member_follows_its_machine_to_another_address() {
    let mut world = World::of("V");
    world.desired_members[0].address = Some(at(9));
    assert!(!is_settled(&world.member_list, &world.desired_members));
    let (from, to) = (at(0), at(9));
    assert_eq!(
        world.play(),
        [MembershipAction::Amend(MembershipChange::Move { from, to })]
    );
}

#[test]
fn restored_members_are_released_without_waiting_for_a_quorum() {
    let mut world = World::of("vvv");
    world.desired_members[1].store = Some(DataDirectory::Held);
    assert_eq!(world.next_action(), MembershipAction::Release(1));
}

#[test]
fn only_a_healthy_voter_speaks_for_a_quorum() {
    let mut list = World::of("VVvV").member_list;
    list.members[3].is_voter = false;
    let stale = [0, 2, 3].map(|host| is_stale(&list, Some(at(host))));
    assert_eq!(stale, [false, true, true]);
    assert!(!is_stale(&World::of("vvv").member_list, Some(at(0))));
}
