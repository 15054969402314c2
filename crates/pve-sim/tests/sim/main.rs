//! The simulator from outside: against the recordings, and through its controls.

mod api;
mod connections;
mod guests;
mod recordings;
#[cfg(unix)]
mod ssh;

use std::path::PathBuf;

use pve_sim::Options;

/// The simulator's defaults, with Proxmox's API schema where the outside test data has it.
fn options() -> Options {
    Options { api_schema: shared("pve/api-schema.json"), ..Options::default() }
}

/// A file among the outside test data, or `None`, with a notice, where that is missing.
fn shared(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}
