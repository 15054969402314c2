//! Collects the faults of many trials, so that one run shows them all.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

#[derive(Default)]
pub struct Findings {
    trials: usize,
    faults: Vec<String>,
}

impl Findings {
    /// Notes the trial's complaint, or its panic.
    pub async fn check(&mut self, title: String, trial: impl Future<Output = Result<(), String>>) {
        self.trials += 1;
        let outcome = AssertUnwindSafe(Box::pin(trial)).catch_unwind().await.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(format!("it panicked: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()))
        });
        if let Err(complaint) = outcome {
            self.faults.push(format!("{title}: {}", complaint.trim().replace('\n', " | ")));
        }
    }

    #[track_caller]
    pub fn assert_none(self) {
        eprintln!("{} trials", self.trials);
        assert!(self.faults.is_empty(), "{} faults:\n{}", self.faults.len(), self.faults.join("\n"));
    }
}
