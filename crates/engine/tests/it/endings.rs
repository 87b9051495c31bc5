//! How runs end when not everything succeeds.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use kedger_engine::{
    AfterFailure, Failure, Found, Graph, Handle, Inputs, Name, Progress, Run, StopReason, Work,
};
use tokio::time::sleep;

use crate::world::run;

/// A change that takes `seconds` and then ends with `result`.
fn change(
    graph: &mut Graph<'_>,
    name: &str,
    inputs: impl Inputs + 'static,
    seconds: u64,
    result: Result<(), Failure>,
) -> Handle<()> {
    let work = Work::new(move |_, _| {
        let result = result.clone();
        async move {
            sleep(Duration::from_secs(seconds)).await;
            result
        }
    });
    graph.ensure(
        Name::new("thing", name),
        inputs,
        Found::Missing(String::new()),
        work,
    )
}

fn endless_wait(graph: &mut Graph<'_>) {
    let work = Work::new(|(), progress: Progress| {
        progress.status("port 22 is closed");
        std::future::pending::<Result<(), Failure>>()
    });
    graph.wait(Name::new("machine", "a"), (), work);
}

async fn attempts_until_it_gives_up(failure: Failure) -> usize {
    let attempts = AtomicUsize::new(0);
    let mut graph = Graph::new();
    let work = Work::new(|(), _| {
        attempts.fetch_add(1, SeqCst);
        std::future::ready(Err::<(), _>(failure.clone()))
    });
    graph.ensure(
        Name::new("thing", "a"),
        (),
        Found::Missing(String::new()),
        work,
    );
    let stopped = graph.run(&run(1000)).await.unwrap_err();
    assert_eq!(
        (stopped.halt, &stopped.failures[0].1.message),
        (StopReason::Failed, &failure.message)
    );
    attempts.load(SeqCst)
}

#[tokio::test(start_paused = true)]
async fn only_what_is_safe_to_repeat_is_repeated_and_not_for_ever() {
    assert_eq!(
        attempts_until_it_gives_up(Failure::permanent("no such flavor")).await,
        1
    );
    assert_eq!(
        attempts_until_it_gives_up(Failure::ambiguous("no reply")).await,
        1
    );
    assert!(attempts_until_it_gives_up(Failure::transient("busy")).await > 10);
}

#[tokio::test(start_paused = true)]
async fn a_failure_ends_waits_lets_changes_finish_and_starts_nothing_more() {
    let mut graph = Graph::new();
    endless_wait(&mut graph);
    change(
        &mut graph,
        "bad",
        (),
        1,
        Err(Failure::permanent("sold out")),
    );
    let under_way = change(&mut graph, "under way", (), 2, Ok(()));
    let later = change(&mut graph, "later", under_way.clone(), 0, Ok(()));
    let stopped = graph.run(&run(1000)).await.unwrap_err();
    assert_eq!(
        (stopped.halt, stopped.failures.len()),
        (StopReason::Failed, 1)
    );
    assert_eq!((under_way.known(), later.known()), (Some(&()), None));
}

#[tokio::test(start_paused = true)]
async fn carrying_on_does_all_that_does_not_need_the_failed_step() {
    let mut graph = Graph::new();
    let bad = change(&mut graph, "bad", (), 1, Err(Failure::permanent("in use")));
    let blocked = change(&mut graph, "blocked", bad, 0, Ok(()));
    let first = change(&mut graph, "first", (), 20, Ok(()));
    let second = change(&mut graph, "second", first, 20, Ok(()));
    let run = Run {
        after_failure: AfterFailure::Continue,
        ..run(1000)
    };
    assert_eq!(graph.run(&run).await.unwrap_err().halt, StopReason::Failed);
    assert_eq!((blocked.known(), second.known()), (None, Some(&())));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_says_what_each_step_was_waiting_for() {
    let mut graph = Graph::new();
    endless_wait(&mut graph);
    let stopped = graph.run(&run(10)).await.unwrap_err();
    assert_eq!(stopped.halt, StopReason::TimedOut);
    assert_eq!(stopped.unfinished[0].name.to_string(), "machine a");
    assert_eq!(stopped.unfinished[0].status, "port 22 is closed");
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_is_not_held_up_by_a_change_that_hangs() {
    let mut graph = Graph::new();
    let hanging = change(&mut graph, "hanging", (), 500, Ok(()));
    let run = run(1000);
    let interrupt = async {
        sleep(Duration::from_secs(1)).await;
        run.interrupt.cancel();
    };
    let (result, ()) = tokio::join!(graph.run(&run), interrupt);
    assert_eq!(
        (result.unwrap_err().halt, hanging.known()),
        (StopReason::Interrupted, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_with_nothing_to_do_still_passes_its_order_on() {
    let mut graph = Graph::new();
    let bad = change(&mut graph, "bad", (), 1, Err(Failure::permanent("gone")));
    let kept = graph.given(bad, 7);
    let last = change(&mut graph, "last", kept, 0, Ok(()));
    graph.run(&run(1000)).await.unwrap_err();
    assert_eq!(last.known(), None);
}
