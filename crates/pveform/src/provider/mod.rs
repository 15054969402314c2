//! The provider block: from its attributes and the environment to settings.
//!
//! Invariant: one family of names, bpg's or Telmate's, supplies the endpoint, the login and TLS
//! together, so that one cluster's credentials never go to another's address.

mod connection;
mod logging;
mod schema;
mod source;
mod ssh;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use tf_plugin::{Call, Diagnostic, Result, Value};

pub use schema::definition;
use source::Source;

/// Looks up an environment variable.
pub type Env<'a> = dyn Fn(&str) -> Option<String> + 'a;

#[derive(Clone)]
pub struct Settings {
    pub client: pve::Config,
    /// Where a file from a URL is kept between its download and its upload.
    pub tmp_dir: PathBuf,
    /// Where to draw the id of a guest that names none, instead of taking the next free one.
    pub random_vm_ids: Option<RangeInclusive<u32>>,
    /// `pm_parallel`, if it is written.
    pub parallel: Option<usize>,
    /// `pm_timeout` or `PM_TIMEOUT`, if either is set.
    pub timeout: Option<Duration>,
    /// Whether each change to SDN is applied at once.
    pub sdn_auto_apply: bool,
}

/// Reads a block that is wholly known, and holds only what was written. A command passes null.
pub fn settings(call: &Call, block: &Value, env: &Env) -> Result<Settings> {
    let source = Source::new(block, env)?;
    let mut client = connection::read(&source)?;
    client.ssh = ssh::read(&source)?;
    client.log = logging::read(&source)?;
    for endpoint in client.endpoints.iter().filter(|endpoint| endpoint.is_exposed()) {
        call.warn(
            format!("The endpoint {endpoint} is not encrypted"),
            "Anyone on the way can read the credentials. Use https://.",
        );
    }
    Ok(Settings {
        client,
        tmp_dir: source.get("tmp_dir").map_or_else(std::env::temp_dir, |dir| dir.text.into()),
        random_vm_ids: random_vm_ids(block)?,
        parallel: block["pm_parallel"].as_int(),
        timeout: source.parse("pm_timeout")?.map(Duration::from_secs),
        sdn_auto_apply: block["sdn_auto_apply"].is_true(),
    })
}

fn random_vm_ids(block: &Value) -> Result<Option<RangeInclusive<u32>>> {
    let start = block["random_vm_id_start"].as_int().unwrap_or(10_000);
    let end = block["random_vm_id_end"].as_int().unwrap_or(99_999);
    match block["random_vm_ids"].is_true() {
        true if start > end => Err(Diagnostic::error(
            "The range of random ids is empty",
            format!("It starts at {start} and ends at {end}. Set random_vm_id_end above random_vm_id_start."),
        )
        .at("random_vm_id_start")),
        wanted => Ok(wanted.then_some(start..=end)),
    }
}
