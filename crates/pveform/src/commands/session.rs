//! What the commands that talk to a cluster share.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, anyhow};
use tf_plugin::{Call, Diagnostic, Value};

use crate::provider::{self, Settings};

/// What a provider block would make of the environment, if it held only `block`.
pub fn settings(call: &Call, block: &Value) -> Result<Settings> {
    provider::settings(call, block, &|name| std::env::var(name).ok()).map_err(error)
}

pub fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A name look-up that hangs must not keep the command from ending.
    runtime.shutdown_background();
    outcome
}

pub fn error(diagnostic: Diagnostic) -> anyhow::Error {
    anyhow!("{diagnostic}")
}

/// "1 guest", "2 guests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Overwrites the terminal's last line. An empty `line` clears it.
pub fn show_progress(line: &str) {
    if io::stderr().is_terminal() {
        _ = write!(io::stderr(), "\r{line:60}\r");
    }
}
