//! The commands that people run by hand.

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
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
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
