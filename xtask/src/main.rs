//! Development tasks: the demo, the tests, the benchmark, the reference and release archives.

mod archive;
#[cfg(unix)]
mod bench;
mod clis;
#[cfg(unix)]
mod compare;
#[cfg(unix)]
mod demo;
mod dist;
mod docs;
#[cfg(unix)]
mod lab;
mod test;
mod workspace;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

/// Development tasks. Those that start the simulator's SSH server need Unix.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Apply examples/quickstart to a simulated cluster, plan again, and destroy it
    #[cfg(unix)]
    Demo(demo::Args),
    /// Run every test
    Test(test::Args),
    /// Time pveform on the simulator, beside other providers if their binaries are given
    #[cfg(unix)]
    Bench(bench::Args),
    /// Run the recorded cases with another provider and with pveform, and hand each one's state to the other
    #[cfg(unix)]
    Compare(compare::Args),
    /// Write the reference under docs/ from the provider's tables
    Docs(docs::Args),
    /// Build a release archive in a registry's layout
    Dist(dist::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    #[cfg(unix)]
    if tf_plugin::started_by_cli() {
        return bench::serve_instant_provider().await;
    }
    let task = async {
        match Task::parse() {
            #[cfg(unix)]
            Task::Demo(args) => demo::run(args).await,
            Task::Test(args) => test::run(args).await,
            #[cfg(unix)]
            Task::Bench(args) => bench::run(args).await,
            #[cfg(unix)]
            Task::Compare(args) => compare::run(args).await,
            Task::Docs(args) => docs::run(args),
            Task::Dist(args) => dist::run(args),
        }
    };
    // Dropping the task ends its processes and removes its scratch folders.
    tokio::select! {
        outcome = task => outcome,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
