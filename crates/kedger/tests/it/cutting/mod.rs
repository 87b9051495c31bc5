//! Killing kedger at a chosen request, on any cloud, and seeing that the next run carries on.

mod proxy;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use rustix::process::{Signal, kill_process};

pub use self::proxy::{Moment, Point, watch};
use crate::operator::Operator;

/// A cloud with other people's things in it, and a cluster that is stored and not yet built.
///
/// The store must be a folder, whose lock ends with its holder.
pub trait Drill {
    fn operator(&self) -> &Operator;

    /// kedger's arguments.
    fn create(&self) -> String;
    fn delete(&self) -> String;

    /// Sees that all of the cluster exists, and nothing twice.
    fn is_whole(&self);

    /// Sees that nothing of the cluster is left, and that all else is as it was.
    fn is_gone(&self);

    /// Makes what the cluster's controllers would.
    fn add_controllers_things(&self) {}

    /// Creates and deletes undisturbed, and gives the points of each.
    fn survey(&self) -> [Vec<Point>; 2] {
        let creating = points(self.operator(), &self.create());
        self.is_whole();
        self.add_controllers_things();
        let deleting = points(self.operator(), &self.delete());
        self.is_gone();
        [creating, deleting]
    }

    /// Creates, killed at each of the points in turn, and then to the end.
    fn creates_despite(&self, points: &[Point]) {
        if points
            .iter()
            .all(|point| cut(self.operator(), &self.create(), point))
        {
            self.operator().kedger(&self.create()).succeeds();
        }
        self.is_whole();
    }

    /// Deletes, killed at each of the points in turn, and then to the end.
    fn deletes_despite(&self, points: &[Point]) {
        if points
            .iter()
            .all(|point| cut(self.operator(), &self.delete(), point))
        {
            self.operator().kedger(&self.delete()).succeeds();
        }
        self.is_gone();
    }

    /// Deletes what was made until a kill at that point.
    fn deletes_what_was_cut_off(&self, point: &Point) {
        cut(self.operator(), &self.create(), point);
        self.deletes_despite(&[]);
    }
}

/// Every point of a run that succeeds.
pub fn points(operator: &Operator, arguments: &str) -> Vec<Point> {
    let seen = Mutex::new(Vec::new());
    let ran = watch(operator, arguments, |point, _| {
        seen.lock().unwrap().push(point.clone());
        true
    });
    ran.succeeds();
    seen.into_inner().unwrap()
}

/// Runs kedger until SIGKILL ends it at that point, and says whether it came to that. How often a
/// run polls can vary, so it may succeed without reaching a read, but never without a write.
pub fn cut(operator: &Operator, arguments: &str, at: &Point) -> bool {
    let ran = watch(operator, arguments, |point, kedger| {
        if point == at {
            kill_process(kedger, Signal::KILL).unwrap();
        }
        point != at
    });
    let was_killed = ran.status.is_none();
    if !was_killed {
        ran.succeeds();
        assert!(!at.writes(), "the run never came to {at:?}");
    }
    was_killed
}

/// Tries every case, `at_once` of them side by side, and names those that fail.
pub fn for_each<T: Debug + Sync>(cases: &[T], at_once: usize, test: impl Fn(&T) + Sync) {
    assert!(!cases.is_empty());
    let (queue, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if catch_unwind(AssertUnwindSafe(|| test(case))).is_err() {
                        failed.lock().unwrap().push(case);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "{} of {} failed: {failed:?}",
        failed.len(),
        cases.len()
    );
}
