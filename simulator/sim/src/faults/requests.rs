//! Faults on the way to a cloud's API and back, whatever is asked.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::time::{Instant, sleep};

use super::connection::hang_up;
use super::{Fault, Faults, Provider};

const SLOWNESS: Duration = Duration::from_millis(500);
const MOST_LATE_MILLISECONDS: u64 = 1000;
const OUTAGE: Duration = Duration::from_secs(5);
const CHANGES_BEFORE_OUTAGE: u32 = 2;

/// A refusal that any cloud can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    Internal,
    Unavailable,
    Timeout,
    Throttled,
    Unauthorized,
    ReadOnly,
}

/// How one cloud puts things.
pub(crate) trait Dialect: Send + Sync {
    fn refuse(&self, trouble: Trouble) -> Response;

    /// How long a spent allowance takes to gain one request.
    fn refill(&self) -> Duration;

    /// Says how many requests are left, if the cloud does.
    fn show_allowance(&self, _headers: &mut HeaderMap, _left: u64) {}

    /// Whether a request asks for a change.
    fn changes(&self, head: &Parts) -> bool {
        !head.method.is_safe()
    }
}

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Served,
    Refused(Trouble),
    NeverArrives,
    ArrivesLate(Duration),
    ReplyLate(Duration),
    /// It takes effect, but a gateway gives up on it.
    TimesOut,
    /// It takes effect, but the connection breaks.
    ReplyLost,
}

struct Weather {
    faults: Faults,
    dialect: &'static dyn Dialect,
    memory: Mutex<Memory>,
}

struct Memory {
    chance: fastrand::Rng,
    /// When the allowance of requests was, or would have been, last empty.
    empty_at: Instant,
    changes: u32,
    outage_ends: Option<Instant>,
    /// The digests of the requests that have lost their reply.
    lost: HashSet<u64>,
}

impl Faults {
    /// Puts the faults that strike requests in front of a cloud's API.
    pub fn around_api(&self, api: Router, provider: Provider) -> Router {
        if self.chosen.is_empty() {
            return api;
        }
        let weather = Weather {
            faults: self.clone(),
            dialect: match provider {
                Provider::Hetzner => &crate::hetzner::Wording,
                Provider::OpenStack => &crate::openstack::Wording,
            },
            memory: Mutex::new(Memory {
                chance: fastrand::Rng::with_seed(self.seed),
                empty_at: Instant::now(),
                changes: 0,
                outage_ends: None,
                lost: HashSet::new(),
            }),
        };
        api.layer(from_fn_with_state(Arc::new(weather), pass))
    }
}

async fn pass(State(weather): State<Arc<Weather>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let changes = weather.dialect.changes(&head);
    let mut digest = DefaultHasher::new();
    (&head.method, &head.uri, &body).hash(&mut digest);

    let mut fate = weather.fate(changes);
    match fate {
        Fate::Refused(trouble) => return weather.send(weather.dialect.refuse(trouble)).await,
        Fate::NeverArrives => return hang_up(),
        Fate::ArrivesLate(by) => sleep(by).await,
        _ => {}
    }
    let response = next.run(Request::from_parts(head, Body::from(body))).await;
    if changes && response.status().is_success() {
        fate = weather.loss(digest.finish()).unwrap_or(fate);
    }
    match fate {
        Fate::TimesOut => return weather.send(weather.dialect.refuse(Trouble::Timeout)).await,
        Fate::ReplyLost => return hang_up(),
        Fate::ReplyLate(by) => sleep(by).await,
        _ => {}
    }
    weather.send(response).await
}

impl Weather {
    fn fate(&self, changes: bool) -> Fate {
        let (has, mut memory) = (|fault| self.faults.has(fault), self.memory());
        if has(Fault::ApiDown) || (has(Fault::ApiOutage) && memory.is_away(changes)) {
            Fate::Refused(Trouble::Unavailable)
        } else if has(Fault::RateLimit) && !memory.spend(self.dialect.refill()) {
            Fate::Refused(Trouble::Throttled)
        } else if has(Fault::BadCredentials) {
            Fate::Refused(Trouble::Unauthorized)
        } else if has(Fault::ReadOnlyCredentials) && changes {
            Fate::Refused(Trouble::ReadOnly)
        } else if has(Fault::FlakyApi) {
            draw(&mut memory.chance)
        } else {
            Fate::Served
        }
    }

    /// How a change that has taken effect loses its reply, if it does: each way in turn.
    fn loss(&self, digest: u64) -> Option<Fate> {
        let lost = &mut self.memory().lost;
        let loses = self.faults.has(Fault::LostReply) && lost.insert(digest);
        loses.then(|| [Fate::TimesOut, Fate::ReplyLost][lost.len() % 2])
    }

    async fn send(&self, mut response: Response) -> Response {
        if self.faults.has(Fault::SlowApi) {
            sleep(SLOWNESS).await;
        }
        if self.faults.has(Fault::RateLimit) {
            let saved = self.memory().empty_at.elapsed();
            let left = saved.div_duration_f64(self.dialect.refill()) as u64;
            self.dialect.show_allowance(response.headers_mut(), left);
        }
        response
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Memory {
    fn is_away(&mut self, changes: bool) -> bool {
        self.changes += u32::from(changes);
        let now = Instant::now();
        self.changes > CHANGES_BEFORE_OUTAGE && now < *self.outage_ends.get_or_insert(now + OUTAGE)
    }

    fn spend(&mut self, refill: Duration) -> bool {
        let allowed = self.empty_at.elapsed() >= refill;
        if allowed {
            self.empty_at += refill;
        }
        allowed
    }
}

/// Nine in 45 go wrong: three before taking effect, three by being late, and three afterwards.
fn draw(chance: &mut fastrand::Rng) -> Fate {
    let by = Duration::from_millis(chance.u64(100..=MOST_LATE_MILLISECONDS));
    match chance.u8(..45) {
        0 => Fate::Refused(Trouble::Internal),
        1 => Fate::Refused(Trouble::Unavailable),
        2 => Fate::NeverArrives,
        3 => Fate::ArrivesLate(by),
        4 | 5 => Fate::ReplyLate(by),
        6 => Fate::TimesOut,
        7 | 8 => Fate::ReplyLost,
        _ => Fate::Served,
    }
}
