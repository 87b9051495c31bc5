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

/// An etcd cluster that does as it is told, and objects to what is unsafe.
struct World {
    roll: Roll,
    seats: Vec<Seat>,
    running: BTreeSet<Ipv4Addr>,
    is_embedded: bool,
}

impl World {
    /// A letter for each host. `V` votes, `v` is a voter that is down and `?` one that cannot be
    /// asked; `b` has lost its data and `d` has damaged data; `n` is new; `r` has the data of a
    /// member that was removed; `g` is a member whose machine is gone from the blueprint.
    fn of(hosts: &str) -> Self {
        let (mut members, mut seats) = (Vec::new(), Vec::new());
        for (host, kind) in (0..).zip(hosts.chars()) {
            members.extend((!"nr".contains(kind)).then(|| voter(host, kind == 'V')));
            let store = match kind {
                'g' => continue,
                '?' => None,
                'b' | 'n' => Some(Store::Blank),
                'd' => Some(Store::Damaged),
                _ => Some(Store::Filled),
            };
            seats.push(Seat {
                machine: format!("machine-{host}"),
                name: format!("m{host}"),
                address: Some(at(host)),
                store,
                is_awaited: false,
            });
        }
        let name = "main".to_owned();
        Self {
            roll: Roll { name, members },
            running: seats.iter().filter_map(|seat| seat.address).collect(),
            seats,
            is_embedded: false,
        }
    }

    fn next_move(&self) -> Move {
        let mut roll = self.roll.clone();
        if !roll.has_quorum() {
            roll.members
                .iter_mut()
                .for_each(|one| one.is_healthy = false);
        }
        let situation = Situation {
            is_embedded: self.is_embedded,
            rolls: vec![&roll],
            seats: &self.seats,
            running: &self.running,
        };
        situation.next_move()
    }

    fn member(&mut self, address: Ipv4Addr) -> &mut Member {
        let mut members = self.roll.members.iter_mut();
        members.find(|member| member.address == address).unwrap()
    }

    fn joining(&self) -> Option<Ipv4Addr> {
        let mut seats = self.seats.iter();
        seats
            .find(|seat| seat.store == Some(Store::Joining))?
            .address
    }

    fn make(&mut self, step: Move) {
        match step {
            Move::Amend(Amendment::Remove(address)) => {
                self.roll.members.retain(|member| member.address != address);
            }
            Move::Amend(Amendment::AddLearner(address)) => {
                assert!(self.roll.is_whole());
                self.roll.members.push(Member {
                    name: String::new(),
                    address,
                    is_voter: false,
                    ..voter(0, false)
                });
            }
            Move::Amend(Amendment::Promote(address)) => {
                assert!(self.member(address).is_healthy);
                self.member(address).is_voter = true;
            }
            Move::Amend(Amendment::Move { from, to }) => self.member(from).address = to,
            Move::Clear(index) => {
                assert!(self.seats[index].member(&self.roll).is_none());
                self.seats[index].store = Some(Store::Blank);
            }
            Move::Join(index) if self.is_embedded => {
                assert_eq!(self.joining(), None, "two join at once");
                self.seats[index].store = Some(Store::Joining);
            }
            Move::Join(index) => self.seats[index].store = Some(Store::Held),
            Move::Release(index) => self.seats[index].store = Some(Store::Filled),
            Move::WaitFor(_) if self.is_embedded => {
                let host = self.joining().expect("nothing is on its way").octets()[3];
                assert!(self.roll.is_whole());
                self.roll.members.push(Member {
                    is_voter: false,
                    ..voter(host, true)
                });
            }
            Move::WaitFor(_) => {
                let seat = self
                    .seats
                    .iter()
                    .find(|seat| seat.store == Some(Store::Held));
                let seat = seat.expect("nothing is on its way").clone();
                let member = self.member(seat.address.unwrap());
                (member.name, member.is_healthy) = (seat.name, true);
            }
            Move::GiveUp | Move::Rest => unreachable!(),
        }
        assert!(self.roll.has_quorum(), "after {step:?}: {}", self.roll);
    }

    /// The moves until there are no more.
    fn play(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        while let step = self.next_move()
            && step != Move::Rest
        {
            assert!(moves.len() < 99, "{moves:?}");
            self.make(step);
            moves.push(step);
        }
        moves
    }
}

/// Whether the seats and nobody else are healthy voters, each at its address.
fn is_settled(roll: &Roll, seats: &[Seat]) -> bool {
    let is_seated = |seat: &Seat| {
        seat.member(roll)
            .is_some_and(|one| Some(one.address) == seat.address)
    };
    roll.is_whole() && roll.members.len() == seats.len() && seats.iter().all(is_seated)
}

fn admission(host: u8) -> [Move; 5] {
    [
        Move::Amend(Amendment::AddLearner(at(host))),
        Move::Join(host.into()),
        Move::WaitFor(host.into()),
        Move::Amend(Amendment::Promote(at(host))),
        Move::Release(host.into()),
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
    let removal = Move::Amend(Amendment::Remove(at(0)));
    assert_eq!(
        World::of("bVV").play(),
        [&[removal][..], &admission(0)].concat()
    );
    let replacement = [&[removal, Move::Clear(0)][..], &admission(0)].concat();
    assert_eq!(World::of("dVV").play(), replacement);
    assert_eq!(World::of("rVV").play(), replacement[1..]);
}

#[test]
fn every_cluster_of_five_hosts_is_mended_without_losing_its_quorum_or_given_up_untouched() {
    const KINDS: [char; 6] = ['V', 'b', 'd', 'n', 'r', 'g'];
    for number in 0..2 * 6_usize.pow(5) {
        let hosts: String = (0..5)
            .map(|place| KINDS[number / 6_usize.pow(place) % 6])
            .collect();
        let mut world = World::of(&hosts);
        world.is_embedded = number >= 6_usize.pow(5);
        if world.roll.has_quorum() {
            world.play();
            assert!(is_settled(&world.roll, &world.seats), "{hosts}");
        } else if !world.roll.members.is_empty() {
            assert_eq!(world.next_move(), Move::GiveUp, "{hosts}");
        }
    }
}

#[test]
fn a_member_that_has_its_data_or_may_have_is_never_given_up_or_removed() {
    for hosts in ["VVv", "VV?", "Vvv", "V??", "v", "?"] {
        assert_eq!(World::of(hosts).next_move(), Move::Rest, "{hosts}");
    }
    assert_eq!(World::of("Vvb").next_move(), Move::WaitFor(2));
    assert_eq!(World::of("VV?n").next_move(), Move::WaitFor(3));
}

#[test]
fn without_any_data_nothing_is_founded() {
    let mut world = World::of("nnn");
    assert_eq!(world.next_move(), Move::GiveUp);
    world.seats[1].store = None;
    assert_eq!(world.next_move(), Move::WaitFor(0));
}

#[test]
fn a_member_without_a_seat_stays_while_its_machine_runs_unless_a_seat_has_its_address() {
    let mut world = World::of("VVg");
    world.running.insert(at(2));
    assert_eq!(world.next_move(), Move::Rest);
    let mut world = World::of("VVn");
    world.roll.members.push(Member {
        name: "former".to_owned(),
        ..voter(2, false)
    });
    assert_eq!(world.next_move(), Move::Amend(Amendment::Remove(at(2))));
}

#[test]
fn the_only_member_follows_its_machine_to_another_address() {
    let mut world = World::of("V");
    world.seats[0].address = Some(at(9));
    assert!(!is_settled(&world.roll, &world.seats));
    let (from, to) = (at(0), at(9));
    assert_eq!(world.play(), [Move::Amend(Amendment::Move { from, to })]);
}

#[test]
fn restored_members_are_released_without_waiting_for_a_quorum() {
    let mut world = World::of("vvv");
    world.seats[1].store = Some(Store::Held);
    assert_eq!(world.next_move(), Move::Release(1));
}

#[test]
fn only_a_healthy_voter_speaks_for_a_quorum() {
    let mut roll = World::of("VVvV").roll;
    roll.members[3].is_voter = false;
    let doubted = [0, 2, 3].map(|host| is_hearsay(&roll, Some(at(host))));
    assert_eq!(doubted, [false, true, true]);
    assert!(!is_hearsay(&World::of("vvv").roll, Some(at(0))));
}
