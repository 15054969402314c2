//! Runs the tests, then those that need a CLI again under each further one and on PVE 8, then the recordings.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::clis::Cli;
use crate::workspace::{self, cargo};

#[derive(clap::Args)]
pub struct Args {
    /// The CLIs that the end-to-end tests run under [default: the one at hand, or else tofu]
    #[arg(long, value_enum, value_delimiter = ',')]
    cli: Vec<Cli>,
}

pub async fn run(Args { cli: clis }: Args) -> Result<()> {
    let first = clis.first().copied().unwrap_or_else(Cli::preferred);
    let roll = tempfile::NamedTempFile::new()?;
    let mut all = cargo_test(&first.program().await?)?;
    let mut outcomes = vec![(
        format!("the tests under {}", first.name()),
        workspace::run(all.env("PVEFORM_TEST_CLI_ROLL", roll.path())),
    )];

    let roll = workspace::read(roll.path())?;
    let end_to_end: BTreeSet<_> = roll.lines().collect();
    for cli in clis.iter().skip(1) {
        ensure!(!end_to_end.is_empty(), "no test used {}", first.name());
        eprintln!("{} tests again, under {}", end_to_end.len(), cli.name());
        let mut again = cargo_test(&cli.program().await?)?;
        again.args(["--test", "provider", "--", "--exact"]);
        outcomes.push((format!("the tests under {}", cli.name()), workspace::run(again.args(&end_to_end))));
    }

    let mut older = cargo_test(&first.program().await?)?;
    older.args(["--test", "provider", "--", "--exact"]);
    let of_guests = |test: &&&str| ["vm::", "container::"].iter().any(|area| test.starts_with(area));
    older.args(end_to_end.iter().filter(of_guests));
    outcomes.push(("the tests of guests on PVE 8".into(), workspace::run(older.env("PVEFORM_TEST_PVE", "8"))));

    outcomes.push(("the replay of recordings".into(), replay()));
    let failed: Vec<_> =
        outcomes.into_iter().filter_map(|(what, outcome)| Some(format!("{what}: {:#}", outcome.err()?))).collect();
    ensure!(failed.is_empty(), "{}", failed.join("\n       "));
    Ok(())
}

fn cargo_test(cli: &Path) -> Result<Command> {
    let folder = cli.parent().context("the CLI is in no folder")?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([folder.to_owned()]))?;
    let mut command = cargo(&["test", "--workspace", "--no-fail-fast"]);
    command
        .env("PVEFORM_TEST_CLI", cli)
        .env("PATH", path)
        .env("CHECKPOINT_DISABLE", "1")
        .env_remove("TF_CLI_CONFIG_FILE");
    Ok(command)
}

fn replay() -> Result<()> {
    let folder = match workspace::shared("pve/recordings") {
        Err(missing) if env::var_os("CI").is_none() => {
            eprintln!("skipped: {missing}");
            return Ok(());
        }
        found => found?,
    };
    let mut files = BTreeSet::new();
    for entry in folder.read_dir()? {
        files.insert(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|it| it == "jsonl"));
    workspace::run(
        Command::new("python3")
            .arg(folder.join("replay"))
            .arg("--sim")
            .arg(workspace::build_debug("pve-sim")?)
            .args(files),
    )
}
