//! Serves the plugin when Terraform or OpenTofu starts it, and otherwise runs a command.

use std::process::ExitCode;
use std::sync::Arc;

use pveform::plugin::Pveform;

fn main() -> ExitCode {
    let outcome = if tf_plugin::started_by_cli() { serve() } else { pveform::commands::run() };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(tf_plugin::serve(Arc::new(Pveform::default())));
    // The CLI waits for us to exit, so do not wait for blocking work that nobody wants any more.
    runtime.shutdown_background();
    Ok(served?)
}
