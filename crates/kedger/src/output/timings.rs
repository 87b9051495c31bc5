//! The critical path of a command.

use std::time::{Duration, Instant};

use kedger_engine::StepTiming;

/// A shorter gap would be printed as 0.0s.
const NOTABLE: Duration = Duration::from_millis(50);

/// The steps in order, and the gaps between them, in which kedger reads the inventory and plans.
pub fn describe(path: &[StepTiming], start: Instant, end: Instant) -> String {
    let row = |since: Instant, took: Duration, what: String| {
        let seconds = |duration: Duration| format!("{:.1}s", duration.as_secs_f32());
        [seconds(since - start), seconds(took), what]
    };
    let between = |from: Instant, to: Instant| {
        (to - from >= NOTABLE).then(|| row(from, to - from, "(looking and planning)".to_owned()))
    };
    let (mut rows, mut reached) = (vec![["AT", "TOOK", "STEP"].map(str::to_owned)], start);
    for timing in path {
        rows.extend(between(reached, timing.since));
        rows.push(row(
            timing.since,
            timing.took,
            format!("{} {}", timing.action, timing.name),
        ));
        reached = reached.max(timing.since + timing.took);
    }
    rows.extend(between(reached, end));
    let total = (end - start).as_secs_f32();
    format!(
        "\nThe critical path, of {total:.1}s:\n{}",
        super::columns(rows)
    )
}
