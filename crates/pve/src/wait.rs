//! The one place that decides when to look again, and when to give up.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{Error, Kind, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A pause is this fraction of the time waited, which bounds how late a change is noticed.
const PAUSES_PER_WAIT: u32 = 10;

/// A deadline and a cancellation. The default has neither.
#[derive(Clone, Debug, Default)]
pub struct Waiter {
    cancel: CancellationToken,
    deadline: Option<(Instant, Duration)>,
}

impl Waiter {
    pub fn with_cancel(&self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self.clone() }
    }

    /// Ends `limit` from now, unless an earlier deadline already holds.
    pub fn with_timeout(&self, limit: Duration) -> Self {
        let wanted = Instant::now().checked_add(limit).map(|at| (at, limit));
        let deadline = self.deadline.into_iter().chain(wanted).min();
        Self { deadline, ..self.clone() }
    }

    /// The time until the deadline, if there is one.
    pub fn remaining(&self) -> Option<Duration> {
        self.deadline.map(|(at, _)| at - Instant::now())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Looks at once and then at growing intervals, until `look` gives a value or an error.
    /// `what` completes "waiting for ...".
    pub async fn until<T, F>(&self, what: &str, mut look: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let mut wait = self.start(what);
        loop {
            if let Some(found) = self.guard(what, look()).await?? {
                return Ok(found);
            }
            wait.pause().await?;
        }
    }

    /// Starts a wait for a loop that keeps state of its own between looks.
    pub fn start(&self, what: impl Into<String>) -> Wait {
        Wait { waiter: self.clone(), what: what.into(), started: Instant::now() }
    }

    /// Runs `work`, dropping it on cancellation or at the deadline.
    pub async fn guard<T>(&self, what: &str, work: impl Future<Output = T>) -> Result<T> {
        let deadline = async {
            let Some((at, limit)) = self.deadline else {
                return std::future::pending().await;
            };
            if Instant::now() < at {
                sleep_until(at).await;
            }
            limit
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => {
                Err(Error::new(Kind::Cancelled, format!("Interrupted while waiting for {what}.")))
            }
            limit = deadline => {
                let seconds = limit.as_secs_f64();
                Err(Error::new(Kind::TimedOut, format!("Gave up waiting for {what}: the limit of {seconds} s has passed.")))
            }
            done = work => Ok(done),
        }
    }
}

/// One wait in progress.
#[derive(Debug)]
pub struct Wait {
    waiter: Waiter,
    what: String,
    started: Instant,
}

impl Wait {
    /// Sleeps until the next look is due. Fails on cancellation or at the deadline.
    pub async fn pause(&mut self) -> Result<()> {
        self.pause_at_least(Duration::ZERO).await
    }

    /// The same, for a look that is too dear to repeat quickly.
    pub async fn pause_at_least(&mut self, shortest: Duration) -> Result<()> {
        let pause = self.interval().max(shortest);
        self.waiter.guard(&self.what, sleep(pause)).await
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn interval(&self) -> Duration {
        (self.elapsed() / PAUSES_PER_WAIT).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

/// The shortest time that waits of one kind have taken, before which a look is hardly worth its request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortest(Option<Duration>);

impl Shortest {
    pub fn note(&mut self, took: Duration) {
        self.0 = Some(self.0.map_or(took, |shortest| shortest.min(took)));
    }

    /// How long after its start a wait first looks, if one has ended. That is a little early, or a slow first wait
    /// would set the pace for good.
    pub fn first_look(self) -> Option<Duration> {
        self.0.map(|shortest| shortest.mul_f64(0.95))
    }
}
