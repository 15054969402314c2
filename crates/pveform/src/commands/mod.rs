//! The commands that people run by hand.

pub mod install;
mod migrate;

use clap::{CommandFactory, Parser, Subcommand};

/// The Proxmox VE provider for Terraform and OpenTofu
#[derive(Parser)]
#[command(name = "pveform", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Put this program where Terraform and OpenTofu find it as a provider
    Install(install::Args),
    /// Move a project over from bpg/proxmox or Telmate/proxmox
    Migrate(migrate::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Install(args) => install::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Completions { shell } => {
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                "pveform",
                &mut std::io::stdout(),
            );
            Ok(())
        }
    }
}
