//! Paces the questions to containers. No agent holds one back until a container has booted, so many would flood a node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pve::Shortest;

use crate::guests::lock;

/// All the containers that wait share one question in this time.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(70);
/// A container that follows others is paced as one of this many, even if it waits alone.
const SMALLEST_CROWD: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

/// How long leases take in this run. Each container that waits holds a reference.
#[derive(Clone, Default)]
pub(crate) struct ContainerQueue(Arc<Mutex<Shortest>>);

impl ContainerQueue {
    pub fn pause(&self) -> Duration {
        let least = if self.first_look().is_some() { SMALLEST_CROWD } else { 1 };
        let crowd = least.max(Arc::strong_count(&self.0) - 1);
        BETWEEN_QUESTIONS.mul_f64(crowd as f64).min(LONGEST_PAUSE)
    }

    /// How long after its start a container is first asked for its lease.
    pub fn pause_for_lease(&self) -> Duration {
        self.first_look().unwrap_or_else(|| self.pause()).min(LONGEST_PAUSE)
    }

    pub fn note_lease(&self, took: Duration) {
        lock(&self.0).note(took);
    }

    fn first_look(&self) -> Option<Duration> {
        lock(&self.0).first_look()
    }
}
