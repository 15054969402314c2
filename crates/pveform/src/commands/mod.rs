//! The commands that people run by hand.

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
    /// Move a project over from bpg/proxmox or Telmate/proxmox
    Migrate(migrate::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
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
