//! What holds for every graph.

use std::time::Duration;

use kedger_engine::Action;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tokio::time::Instant;

use crate::world::{Fate, Thing, World, run};

const AMPLE: u64 = 100_000;

fn things() -> impl Strategy<Value = Vec<Thing>> {
    vec((vec(any::<Index>(), 0..4), 1..9u64), 1..30).prop_map(|drafts| {
        let things = drafts
            .into_iter()
            .enumerate()
            .map(|(index, (bases, seconds))| Thing {
                rests_on: bases
                    .iter()
                    .filter(|_| index > 0)
                    .map(|base| base.index(index))
                    .collect(),
                seconds,
            });
        things.collect()
    })
}

fn critical_path(things: &[Thing]) -> Duration {
    let mut ends: Vec<u64> = Vec::new();
    for thing in things {
        let start = thing
            .rests_on
            .iter()
            .map(|&base| ends[base])
            .max()
            .unwrap_or(0);
        ends.push(start + thing.seconds);
    }
    Duration::from_secs(ends.into_iter().max().unwrap())
}

fn paused<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(test)
}

/// Moves the world to its first `wanted` things, and returns how long that took on its clock.
fn converge(world: &World, wanted: usize) -> Duration {
    paused(async {
        let start = Instant::now();
        world.towards(wanted).run(&run(AMPLE)).await.unwrap();
        assert_eq!(world.sorted(), (0..wanted).collect::<Vec<_>>());
        start.elapsed()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn order_holds_and_a_run_lasts_exactly_its_critical_path(things in things()) {
        let world = World::new(things.clone());
        prop_assert_eq!(converge(&world, things.len()), critical_path(&things));
    }

    #[test]
    fn a_second_apply_does_nothing(things in things()) {
        let (count, world) = (things.len(), World::new(things));
        prop_assert_eq!(world.towards(count).plan().count(Action::Create), count);
        converge(&world, count);
        let plan = world.towards(count).plan();
        prop_assert_eq!((plan.changes, plan.unchanged), (vec![], count));
        prop_assert_eq!(converge(&world, count), Duration::ZERO);
    }

    #[test]
    fn deletion_is_the_reverse(things in things()) {
        let world = World::new(things.clone());
        let names = |wanted| world.towards(wanted).plan().changes.into_iter().map(|change| change.name);
        let reversed: Vec<_> = names(things.len()).rev().collect();
        converge(&world, things.len());
        prop_assert_eq!(names(0).collect::<Vec<_>>(), reversed);
        prop_assert_eq!(converge(&world, 0), critical_path(&things));
    }

    #[test]
    fn a_run_that_was_cut_off_is_finished_or_undone_by_the_next(things in things(), seconds in 0..30u64, wanted in any::<Index>()) {
        let (count, world) = (things.len(), World::new(things));
        let cut = paused(async { world.towards(count).run(&run(seconds)).await });
        prop_assert!(cut.is_err() || world.sorted().len() == count);
        converge(&world, wanted.index(count + 1));
    }

    #[test]
    fn lost_requests_and_replies_never_make_a_duplicate(
        things in things(),
        fates in vec(select(vec![Fate::Served, Fate::Refused, Fate::ReplyLost, Fate::RequestLost]), 0..20),
    ) {
        let (count, world) = (things.len(), World::new(things));
        world.fates.lock().unwrap().extend(fates);
        converge(&world, count);
    }
}
