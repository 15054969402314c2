//! A simulated cluster and a scratch project, on which a real CLI runs any provider's binary.
//!
//! Invariant: nothing started here sees the user's home or environment, or is given an address beyond loopback.

mod cluster;
mod process;
mod project;

pub use cluster::{Cluster, Dialect, Login};
pub use process::{Finished, watch};
pub use project::Project;

use std::path::{Path, PathBuf};

use crate::workspace::existing_file;

/// The binaries of the providers that pveform stands in for.
#[derive(clap::Args)]
pub struct Peers {
    /// A binary of bpg/proxmox
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    bpg: Option<PathBuf>,
    /// A binary of Telmate/proxmox
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    telmate: Option<PathBuf>,
}

impl Peers {
    pub fn of(&self, dialect: Dialect) -> Option<&Path> {
        match dialect {
            Dialect::Bpg => self.bpg.as_deref(),
            Dialect::Telmate => self.telmate.as_deref(),
        }
    }
}
