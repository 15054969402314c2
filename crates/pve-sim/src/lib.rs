//! A simulated Proxmox VE cluster.
//!
//! Invariant: it shares no code with the provider, computes every answer, and reads time only from tokio's clock, so
//! tests can run it paused.

#![cfg_attr(all(unix, not(test)), warn(unused_crate_dependencies))]

#[macro_use]
mod error;

mod access;
mod call;
mod cluster;
mod controls;
mod differences;
mod dispatch;
mod faults;
mod guests;
mod http;
mod locks;
mod network;
mod nodes;
mod pattern;
mod props;
mod registry;
mod resources;
mod schema;
mod sections;
mod settings;
#[cfg(unix)]
mod ssh;
mod storage;
mod tasks;
mod timing;
mod util;

pub use cluster::{Options, Release};
pub use controls::Sim;
pub use error::Error;
pub use faults::{Fault, LoggedRequest, On, ReplyLost};

pub use guests::public::*;
pub use http::Listener;
#[cfg(unix)]
pub use ssh::SshServer;
pub use storage::{Blob, Download, Volume};
pub use timing::{Durations, Timing, typical};

/// The API token of `root@pam` that every simulated cluster starts with.
pub const ROOT_TOKEN: &str = "root@pam!sim=00000000-0000-4000-8000-000000000000";

/// Adds every area's routes, formats and loaders. Loaders run in this order.
fn register(registry: &mut registry::Registry) {
    schema::register(registry);
    access::register(registry);
    nodes::register(registry);
    network::register(registry);
    resources::register(registry);
    settings::register(registry);
    storage::register(registry);
    tasks::register(registry);
    guests::register(registry);
}
