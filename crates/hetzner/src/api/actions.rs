//! One poller for all actions, so that a hundred servers cost few more requests than one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use kedger_engine::{Failure, FailureKind};
use reqwest::Method;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::error::{Error, ErrorBody};
use super::http::Http;
use super::{Id, field};

/// As many as Hetzner's own clients ask for at once.
const BATCH: usize = 25;
/// The minimum time between polls, for each action that the last poll found unfinished.
const GAP: Duration = Duration::from_millis(500);
/// With fewer requests left in the rate limit, polling slows down to leave them for the steps.
const SCARCE: u64 = 100;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Action {
    id: Id,
    #[serde(default)]
    command: String,
    status: String,
    error: Option<ErrorBody>,
}

impl Action {
    fn outcome(&self) -> Option<Result<(), Error>> {
        match self.status.as_str() {
            "success" => Some(Ok(())),
            "error" => {
                let what = format!("action {} ({})", self.command, self.id);
                Some(Err(self
                    .error
                    .clone()
                    .unwrap_or_default()
                    .about(&what, None)))
            }
            _ => None,
        }
    }
}

struct Waiter {
    id: Id,
    since: Instant,
    reply: oneshot::Sender<Result<(), Error>>,
}

/// Its task starts with the first action and ends when it is dropped.
#[derive(Default)]
pub(super) struct Poller(OnceLock<mpsc::UnboundedSender<Waiter>>);

impl Poller {
    pub async fn wait(&self, http: &Arc<Http>, action: &Action) -> Result<(), Error> {
        if let Some(outcome) = action.outcome() {
            return outcome;
        }
        let queue = self.0.get_or_init(|| {
            let (queue, arrivals) = mpsc::unbounded_channel();
            tokio::spawn(serve(Arc::clone(http), arrivals));
            queue
        });
        let (reply, outcome) = oneshot::channel();
        // If the task is gone, `reply` is dropped, which is reported below.
        let _ = queue.send(Waiter {
            id: action.id,
            since: Instant::now(),
            reply,
        });
        outcome.await.unwrap_or_else(|_| Err(lost(action.id)))
    }
}

async fn serve(http: Arc<Http>, mut arrivals: mpsc::UnboundedReceiver<Waiter>) {
    let mut waiters = Vec::new();
    let mut polled = None;
    loop {
        let due = next_poll(&waiters, polled, http.remaining());
        tokio::select! {
            biased;
            arrival = arrivals.recv() => match arrival {
                Some(waiter) => waiters.push(waiter),
                None => return,
            },
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                let at = Instant::now();
                waiters = poll(&http, waiters).await;
                polled = Some((at, waiters.len()));
            }
        }
    }
}

/// New actions are polled soon, and older ones less and less often. `polled` is when the last poll
/// was, and how many actions it found unfinished.
fn next_poll(
    waiters: &[Waiter],
    polled: Option<(Instant, usize)>,
    remaining: u64,
) -> Option<Instant> {
    let youngest = waiters.iter().map(|waiter| waiter.since).max()?;
    let oldest = waiters.iter().map(|waiter| waiter.since).min()?;
    let soonest = oldest + GAP / 5;
    let Some((polled, in_vain)) = polled else {
        return Some(soonest);
    };
    let age = polled.saturating_duration_since(youngest);
    let second = Duration::from_secs(1);
    let backoff = age.min(second).max(age / 30).min(5 * second);
    let gap = if remaining < SCARCE { 3 * second } else { GAP };
    let requests = u32::try_from(in_vain.div_ceil(BATCH)).unwrap_or(1);
    Some(soonest.max(polled + backoff.max(gap * requests)))
}

/// Notifies the waiters whose actions have ended, and returns the others.
async fn poll(http: &Http, mut waiters: Vec<Waiter>) -> Vec<Waiter> {
    waiters.retain(|waiter| !waiter.reply.is_closed());
    let batches = waiters.chunks(BATCH).map(|batch| async move {
        let query: Vec<_> = batch.iter().map(|one| ("id", one.id.to_string())).collect();
        let reply = http.call(Method::GET, "/actions", &query, None).await?;
        Ok::<Vec<Action>, Error>(field(&reply, "actions")?)
    });
    let batches = join_all(batches).await;
    let mut running = Vec::new();
    for (index, waiter) in waiters.into_iter().enumerate() {
        let outcome = match &batches[index / BATCH] {
            Ok(actions) => match actions.iter().find(|action| action.id == waiter.id) {
                Some(action) => action.outcome(),
                None => Some(Err(lost(waiter.id))),
            },
            Err(error) if error.failure.kind == FailureKind::Transient => None,
            Err(error) => Some(Err(error.clone())),
        };
        match outcome {
            Some(outcome) => drop(waiter.reply.send(outcome)),
            None => running.push(waiter),
        }
    }
    running
}

fn lost(id: Id) -> Error {
    Failure::ambiguous(format!("Hetzner does not say how action {id} ended")).into()
}
