//! Paces the questions to containers. No agent holds one back until a container has booted, so many would flood a node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::guests::lock;

/// All the containers that wait share one question in this time.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(70);
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

/// The shortest time that a lease has taken in this run. Each container that waits holds a reference.
#[derive(Clone, Default)]
pub(crate) struct ContainerQueue(Arc<Mutex<Option<Duration>>>);

impl ContainerQueue {
    pub fn pause(&self) -> Duration {
        BETWEEN_QUESTIONS.mul_f64((Arc::strong_count(&self.0) - 1) as f64).min(LONGEST_PAUSE)
    }

    /// How long after its start a container is first asked for its lease.
    pub fn pause_for_lease(&self) -> Duration {
        lock(&self.0).unwrap_or_else(|| self.pause()).min(LONGEST_PAUSE)
    }

    pub fn note_lease(&self, took: Duration) {
        let mut shortest = lock(&self.0);
        *shortest = Some(shortest.map_or(took, |shortest| shortest.min(took)));
    }
}
