//! What has been built of one kind of part, so that only differences cost time.

use futures::future::join_all;

use crate::Result;
use crate::parts::{Number, Parts};

#[derive(Debug)]
struct Entry<T> {
    /// What was last tried.
    part: T,
    /// If not, anything of it may exist, and it is tried again.
    finished: bool,
}

#[derive(Debug)]
pub(crate) struct Ledger<T>(Parts<Entry<T>>);

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Self(Parts::new())
    }
}

impl<T: Clone + PartialEq> Ledger<T> {
    /// Removes all unwanted parts at once. A failure is reported when the others have finished.
    pub(crate) async fn prune<F>(
        &mut self,
        wanted: &Parts<T>,
        remove: impl Fn(Number, T) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let (mut numbers, mut removals) = (Vec::new(), Vec::new());
        for (number, entry) in self
            .0
            .iter()
            .filter(|(number, _)| !wanted.contains_key(number))
        {
            numbers.push(*number);
            removals.push(remove(*number, entry.part.clone()));
        }
        let outcomes = join_all(removals).await;
        for (number, _) in numbers
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| outcome.is_ok())
        {
            self.0.remove(number);
        }
        outcomes.into_iter().collect()
    }

    /// Builds all new and changed parts at once. `build` gets the old part, where that was finished.
    pub(crate) async fn build<F>(
        &mut self,
        wanted: &Parts<T>,
        build: impl Fn(Number, Option<T>, T) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let (mut changed, mut builds) = (Vec::new(), Vec::new());
        for (number, part) in wanted {
            let old = self
                .0
                .get(number)
                .filter(|entry| entry.finished)
                .map(|entry| &entry.part);
            if old != Some(part) {
                builds.push(build(*number, old.cloned(), part.clone()));
                changed.push((*number, part.clone()));
            }
        }
        let outcomes = join_all(builds).await;
        for ((number, part), outcome) in changed.into_iter().zip(&outcomes) {
            self.0.insert(
                number,
                Entry {
                    part,
                    finished: outcome.is_ok(),
                },
            );
        }
        outcomes.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::future::ready;

    use super::*;
    use crate::Error;

    #[tokio::test]
    async fn only_what_failed_is_built_again_and_it_is_still_removed() {
        let (mut ledger, calls) = (Ledger::default(), RefCell::new(Vec::new()));
        let act = |number, works| {
            calls.borrow_mut().push(number);
            ready(if works {
                Ok(())
            } else {
                Err(Error::NotIsolated)
            })
        };
        let wanted = Parts::from([(1, false), (2, true)]);
        for _ in 0..2 {
            assert!(
                ledger
                    .build(&wanted, |number, _, works| act(number, works))
                    .await
                    .is_err()
            );
        }
        assert_eq!(calls.take(), [1, 2, 1]);
        for _ in 0..2 {
            ledger
                .prune(&Parts::new(), |number, _| act(number, true))
                .await
                .unwrap();
        }
        assert_eq!(calls.take(), [1, 2]);
    }
}
