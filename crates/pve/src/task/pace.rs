//! When a list of tasks is worth a look. Tasks of one kind take similar times, so looks are saved for when one may end.

use std::collections::HashMap;
use std::time::Duration;

use crate::wait::LONGEST_PAUSE;
use crate::{Shortest, Wait};

const BRISK: Duration = Duration::from_millis(32);
/// Until a task of the kind has ended, and whenever the looks have outrun the tasks.
const LEISURELY: Duration = Duration::from_millis(120);
/// For a task of low urgency.
const IDLE: Duration = Duration::from_millis(250);

/// How much it matters that the end of a task is noticed at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Urgency {
    #[default]
    High,
    /// A longer wait follows, whose time runs whether or not the end has been noticed.
    Low,
}

#[derive(Default)]
pub(super) struct Pace {
    /// By kind of task.
    shortest: HashMap<String, Shortest>,
    brisk_looks_left: f64,
}

impl Pace {
    /// Each task brings its share of looks, sized to keep a run under what a provider that polls each second sends.
    pub fn note_start(&mut self, urgency: Urgency) {
        self.brisk_looks_left += match urgency {
            Urgency::High => 2.3,
            Urgency::Low => 0.75,
        };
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

    pub fn interval(&self, kind: &str, urgency: Urgency, wait: &Wait) -> Duration {
        let first_look = self.shortest.get(kind).and_then(|shortest| shortest.first_look());
        let step = match urgency {
            Urgency::Low => IDLE.max(wait.interval()),
            Urgency::High if first_look.is_some() && self.brisk_looks_left > 0.0 => BRISK.max(wait.interval() / 4),
            Urgency::High => LEISURELY.max(wait.interval()),
        };
        first_look.unwrap_or_default().saturating_sub(wait.elapsed()).max(step).min(LONGEST_PAUSE)
    }
}
