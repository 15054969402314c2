//! The commands that people run by hand.

mod doctor;
mod import;
pub mod install;
mod migrate;
mod session;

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
    /// Print import blocks and configuration for the guests that a cluster already has
    Import(import::Args),
    /// Check the connection, the account's privileges, the storages and SSH
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Install(args) => install::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Import(args) => session::block_on(import::run(args)),
        Command::Doctor(args) => session::block_on(doctor::run(args)),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "pveform", &mut std::io::stdout());
            Ok(())
        }
    }
}
