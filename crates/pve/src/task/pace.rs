//! When a list of tasks is worth a look. Tasks of one kind take similar times, so looks are saved for when one may end.

use std::collections::HashMap;
use std::time::Duration;

use crate::Wait;
use crate::wait::LONGEST_PAUSE;

const BRISK: Duration = Duration::from_millis(40);
/// Until a task of the kind has ended, and whenever the looks have outrun the tasks.
const LEISURELY: Duration = Duration::from_millis(160);
const LOOKS_PER_TASK: f64 = 2.25;

#[derive(Default)]
pub(super) struct Pace {
    /// The shortest time that each kind of task has taken in this run.
    shortest: HashMap<String, Duration>,
    brisk_looks_left: f64,
}

impl Pace {
    pub fn note_start(&mut self) {
        self.brisk_looks_left += LOOKS_PER_TASK;
    }

    pub fn note_look(&mut self) {
        self.brisk_looks_left = (self.brisk_looks_left - 1.0).max(0.0);
    }

    pub fn note_end(&mut self, kind: &str, took: Duration) {
        self.shortest.entry(kind.into()).and_modify(|shortest| *shortest = took.min(*shortest)).or_insert(took);
    }

    pub fn interval(&self, kind: &str, wait: &Wait) -> Duration {
        match self.shortest.get(kind).filter(|_| self.brisk_looks_left > 0.0) {
            None => wait.interval().max(LEISURELY),
            Some(shortest) => {
                let too_early_by = shortest.saturating_sub(wait.elapsed());
                too_early_by.max(wait.interval() / 3).clamp(BRISK, LONGEST_PAUSE)
            }
        }
    }
}
