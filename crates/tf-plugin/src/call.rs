//! One request from the CLI: where its diagnostics and progress go, and how it learns of Ctrl-C.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;

use crate::{CancellationToken, Diagnostic, Result};

type Progress = Arc<dyn Fn(String) + Send + Sync>;

/// Clones share their diagnostics.
#[derive(Clone, Default)]
pub struct Call {
    diagnostics: Arc<Mutex<Vec<Diagnostic>>>,
    cancel: CancellationToken,
    progress: Option<Progress>,
}

impl Call {
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, ..Self::default() }
    }

    #[must_use]
    pub fn on_progress(self, listener: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(listener)), ..self }
    }

    /// Cancelled once the user has interrupted the run.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Adds an error or a warning to the reply, and carries on.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.diagnostics().push(diagnostic);
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.report(Diagnostic::warning(summary, detail));
    }

    /// Shows a line while an action runs. Other requests have nowhere to show it.
    pub fn progress(&self, message: impl Into<String>) {
        if let Some(listener) = &self.progress {
            listener(message.into());
        }
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics().iter().any(Diagnostic::is_error)
    }

    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.diagnostics())
    }

    /// Runs `work`, and reports its error or its panic.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
            // The panic's message may quote a value, and so a secret.
            Err(Diagnostic::error(
                "The provider crashed",
                "This is a bug in the provider. Run again with TF_LOG=debug to see where, and please report it.",
            ))
        });
        outcome.map_err(|diagnostic| self.report(diagnostic)).ok()
    }

    fn diagnostics(&self) -> MutexGuard<'_, Vec<Diagnostic>> {
        self.diagnostics.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_error_after_earlier_warnings() {
        let call = Call::default();
        let work = async {
            call.warn("Careful", "");
            panic!("hunter2")
        };
        assert_eq!(call.run::<()>(work).await, None);
        let diagnostics = call.take_diagnostics();
        assert_eq!(diagnostics.iter().map(Diagnostic::is_error).collect::<Vec<_>>(), [false, true]);
        assert!(!diagnostics[1].to_string().contains("hunter2"));
    }
}
