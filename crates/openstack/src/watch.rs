//! One polled list, shared by all the steps that wait for resources of one kind.

use std::time::Duration;

use kedger_engine::Failure;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::model::Resource;

/// The minimum time from one response to the next request.
pub(crate) const PAUSE: Duration = Duration::from_millis(1500);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Watch<T>(Mutex<Option<Look<T>>>);

struct Look<T> {
    asked: Instant,
    answered: Instant,
    things: Vec<T>,
}

impl<T: Resource> Watch<T> {
    /// The resource, from a list that was asked for after this call began.
    pub async fn next(
        &self,
        id: &str,
        fetch: impl Future<Output = Result<Vec<T>, Failure>>,
    ) -> Result<Option<T>, Failure> {
        let called = Instant::now();
        let mut last = self.0.lock().await;
        if last.as_ref().is_none_or(|look| look.asked < called) {
            if let Some(look) = &*last {
                // A cloud that answers slowly is busy, with this cluster's work among the rest.
                let took = look.answered - look.asked;
                sleep_until(look.answered + (took * 2).clamp(PAUSE, LONGEST_PAUSE)).await;
            }
            let asked = Instant::now();
            let things = fetch.await?;
            *last = Some(Look {
                asked,
                answered: Instant::now(),
                things,
            });
        }
        let mut things = last.iter().flat_map(|look| &look.things);
        Ok(things.find(|thing| thing.id() == id).cloned())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::model::Server;

    #[tokio::test(start_paused = true)]
    async fn a_hundred_who_wait_share_each_list_and_none_gets_an_old_one() {
        let (watch, lists) = (Watch::default(), AtomicUsize::new(0));
        let fetch = || async {
            let status = lists.fetch_add(1, Ordering::Relaxed).to_string();
            tokio::time::sleep(Duration::from_millis(10)).await;
            Ok(vec![Server {
                id: "a".to_owned(),
                status,
                ..Server::default()
            }])
        };
        let wait = |_| async {
            let mut seen = Vec::new();
            for _ in 0..3 {
                seen.push(watch.next("a", fetch()).await.unwrap().unwrap().status);
            }
            assert_eq!(seen, ["0", "1", "2"]);
        };
        futures::future::join_all((0..100).map(wait)).await;
        assert_eq!(lists.into_inner(), 3);
    }
}
