//! `pveform migrate`: moves a project over from either peer.
//!
//! Invariant: without `--write` nothing is changed, and a second run finds nothing to change.

mod findings;
mod project;
mod report;
mod source;
mod state;
mod syntax;
#[cfg(test)]
mod tests;
mod vm;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::project::Project;
use self::source::Requirements;
use self::state::StateMove;

#[derive(clap::Args)]
pub struct Args {
    /// The root module. The local modules that it calls are migrated too.
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Change the files and move the state, instead of showing a diff.
    #[arg(long)]
    write: bool,
    /// The program that moves the state [default: tofu or terraform, whichever the project uses].
    #[arg(long, value_name = "PROGRAM")]
    cli: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    migrate(args, &mut out)?;
    Ok(out.flush()?)
}

fn migrate(Args { dir, write, cli }: Args, out: &mut dyn Write) -> Result<()> {
    let mut project = Project::read(&dir)?;
    let mut required = Requirements::default();
    for module in &mut project.modules {
        source::rewrite(module, &mut required)?;
        vm::rewrite(module)?;
    }
    ensure!(
        required.pveform || !required.peers.is_empty() || !project.remote_calls.is_empty(),
        "no `required_providers` in {} or its modules names bpg/proxmox or Telmate/proxmox, so no file was changed",
        dir.display()
    );
    if write {
        project.write()?;
    } else {
        report::diffs(&project, out)?;
    }
    report::findings(&project, write, out)?;

    let changed = project.files().filter(|file| file.changed()).count();
    let files = if changed == 1 { "file" } else { "files" };
    match (changed, write) {
        (0, _) => writeln!(out, "No file to change.")?,
        (_, true) => writeln!(out, "Changed {changed} {files}.")?,
        (_, false) => writeln!(out, "Run again with --write to change {changed} {files}.")?,
    }
    let state = StateMove::plan(&dir, &project, &required, cli);
    state.carry_out(write, out)?;
    if write && changed > 0 {
        writeln!(out, "Next, run `{0} init` and `{0} plan`.", state.cli)?;
    }
    Ok(())
}
