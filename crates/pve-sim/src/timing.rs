//! The cluster's clock, and how long its work takes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// How long the cluster's work takes. Timeouts take their full time under either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Timing {
    /// Work takes no time.
    #[default]
    Instant,
    /// Work takes about as long as on a fast host.
    Realistic,
}

/// Typical durations, for `Cluster::work` and `Task::work`.
pub mod typical {
    use std::time::Duration;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    pub const PROXY_REQUEST: Duration = ms(1);
    pub const WORKER_REQUEST: Duration = ms(10);
    pub const RESOURCE_ROW: Duration = Duration::from_micros(50);
    pub const GUEST_LIST_ROW: Duration = Duration::from_micros(300);
    /// Any task that has no duration of its own here.
    pub const SMALL_TASK: Duration = ms(100);
    pub const CREATE_VM: Duration = ms(300);
    pub const DESTROY: Duration = ms(300);
    pub const LINKED_CLONE: Duration = ms(500);
    pub const RESIZE: Duration = ms(150);
    pub const START: Duration = ms(1000);
    pub const STOP: Duration = ms(100);
    pub const CREATE_CONTAINER: Duration = ms(700);
    pub const COPY_DISK: Duration = ms(2000);
    pub const SHUTDOWN: Duration = ms(2000);
    pub const MIGRATION: Duration = ms(3000);
    pub const AGENT_BOOT: Duration = ms(5000);
    pub const DHCP_LEASE: Duration = ms(2000);
}

/// Varies durations by up to 30%. Each kind of work has a sequence of its own, so that two clients meet the same
/// durations however often each of them polls.
pub struct Durations {
    seed: u64,
    sequences: BTreeMap<Duration, fastrand::Rng>,
}

impl Durations {
    pub fn new(seed: u64) -> Self {
        Self { seed, sequences: BTreeMap::new() }
    }

    pub fn draw(&mut self, typical: Duration) -> Duration {
        let seed = self.seed.rotate_left(32) ^ typical.as_micros() as u64;
        let start = || fastrand::Rng::with_seed(seed);
        typical.mul_f64(0.7 + 0.6 * self.sequences.entry(typical).or_insert_with(start).f64())
    }
}

/// Wall time that advances with tokio's clock.
#[derive(Clone, Copy)]
pub struct Clock {
    epoch: Duration,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), started: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Seconds since 1970.
    pub fn now(&self) -> u64 {
        (self.epoch + self.elapsed()).as_secs()
    }
}

/// Sleeps without the timer's millisecond of rounding when there is nothing to wait for.
pub async fn pause(duration: Duration) {
    if duration.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(duration).await }
}
