//! When a list of tasks is worth a look. Tasks of one kind take similar times, so looks are saved for when one may end.

use std::collections::HashMap;
use std::time::Duration;

use crate::wait::LONGEST_PAUSE;
use crate::{Shortest, Wait};

const BRISK: Duration = Duration::from_millis(35);
/// Until a task of the kind has ended, and whenever the looks have outrun the tasks.
const LEISURELY: Duration = Duration::from_millis(160);
const LOOKS_PER_TASK: f64 = 2.25;

#[derive(Default)]
pub(super) struct Pace {
    /// By kind of task.
    shortest: HashMap<String, Shortest>,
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
        self.shortest.entry(kind.into()).or_default().note(took);
    }

    pub fn knows(&self, kind: &str) -> bool {
        self.shortest.contains_key(kind)
    }

    pub fn interval(&self, kind: &str, wait: &Wait) -> Duration {
        let first_look = self.shortest.get(kind).and_then(|shortest| shortest.first_look());
        let is_brisk = first_look.is_some() && self.brisk_looks_left > 0.0;
        let step = if is_brisk { BRISK.max(wait.interval() / 3) } else { LEISURELY.max(wait.interval()) };
        first_look.unwrap_or_default().saturating_sub(wait.elapsed()).max(step).min(LONGEST_PAUSE)
    }
}
