//! What a step does, and how it is retried.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::{Failure, FailureKind, Progress};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// How long transient failures are retried, counted from the first.
const PATIENCE: Duration = Duration::from_secs(120);

type Call<'a, V, T> =
    Box<dyn Fn(V, Progress) -> BoxFuture<'a, Result<T, Failure>> + Send + Sync + 'a>;

/// Turns a step's input values `V` into its result `T`.
pub struct Work<'a, V, T> {
    attempt: Call<'a, V, T>,
    look: Option<Call<'a, V, Option<T>>>,
}

impl<'a, V, T> Work<'a, V, T> {
    pub fn new<F>(attempt: impl Fn(V, Progress) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = Result<T, Failure>> + Send + 'a,
    {
        Self {
            attempt: Box::new(move |values, progress| attempt(values, progress).boxed()),
            look: None,
        }
    }

    /// Sets the lookup that tells whether an attempt with an ambiguous failure took effect.
    /// Without one, such a failure is final, because a retry could create a duplicate.
    #[must_use]
    pub fn or_look<F>(mut self, look: impl Fn(V) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = Result<Option<T>, Failure>> + Send + 'a,
    {
        self.look = Some(Box::new(move |values, _| look(values).boxed()));
        self
    }

    pub(crate) async fn run(
        &self,
        values: impl Fn() -> Result<V, Failure>,
        progress: Progress,
    ) -> Result<T, Failure> {
        let mut in_doubt = false;
        let mut backoff = FIRST_BACKOFF;
        let mut failing_since = None;
        loop {
            let failure = match self.try_once(&values, &mut in_doubt, &progress).await {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            in_doubt |= failure.kind == FailureKind::Ambiguous;
            if failure.kind == FailureKind::Permanent || (in_doubt && self.look.is_none()) {
                return Err(failure);
            }
            let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
            if failing >= PATIENCE {
                return Err(failure.with("tried", format!("for {}s", failing.as_secs())));
            }
            progress.status(format!("trying again: {}", failure.message));
            progress.pause(backoff).await?;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }

    async fn try_once(
        &self,
        values: &impl Fn() -> Result<V, Failure>,
        in_doubt: &mut bool,
        progress: &Progress,
    ) -> Result<T, Failure> {
        if *in_doubt && let Some(look) = &self.look {
            let looking = look(values()?, progress.clone());
            if let Some(result) = looking.await? {
                return Ok(result);
            }
            *in_doubt = false;
        }
        let attempt = (self.attempt)(values()?, progress.clone());
        attempt.await
    }
}
