//! Paces the questions to containers. No agent holds one back until a container has booted, so many would flood a node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pve::Shortest;

use super::wait::BETWEEN_QUESTIONS;
use crate::guests::lock;

/// Until a lease has been seen, all the containers that wait share one question in this time.
const BETWEEN_SHARED_QUESTIONS: Duration = Duration::from_millis(70);
/// After that none is asked early, and each can be asked this often in the time that a lease takes.
const QUESTIONS_PER_LEASE: u32 = 7;
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

/// How long leases take in this run. Each container that waits holds a reference.
#[derive(Clone, Default)]
pub(crate) struct ContainerQueue(Arc<Mutex<Shortest>>);

impl ContainerQueue {
    pub fn pause(&self) -> Duration {
        let pause = match self.first_look() {
            Some(lease) => BETWEEN_QUESTIONS.max(lease / QUESTIONS_PER_LEASE),
            None => BETWEEN_SHARED_QUESTIONS.mul_f64((Arc::strong_count(&self.0) - 1) as f64),
        };
        pause.min(LONGEST_PAUSE)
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
