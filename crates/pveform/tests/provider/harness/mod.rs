//! Drivers that play the CLI in process or run the real one, and the table-driven checks built on them.

/// A pristine simulator that checks requests against Proxmox's API schema, with any `Options` fields given:
/// `sim!()` or `sim!(nodes: 2)`. Skips the test where `../shared` is missing.
macro_rules! sim {
    ($($option:ident: $value:expr),* $(,)?) => {{
        let Some(schema) = $crate::harness::shared("pve/api-schema.json") else { return };
        pve_sim::Sim::new(pve_sim::Options { api_schema: Some(schema), $($option: $value,)* ..$crate::harness::usual_options() })
    }};
}

mod case;
mod cli;
mod command;
mod consistency;
mod driver;
mod every_field;
mod example;
mod findings;
mod leaf;

use std::path::{Path, PathBuf};

pub use case::switch_case;
pub use cli::{Cli, Output};
pub use consistency::keeps_known;
pub use driver::{Action, Driver, Failure, Planned, UNKNOWN};
pub use every_field::EveryField;
pub use example::{Example, FILES, Stage, evaluate_body, is_block_of};
pub use findings::Findings;
pub use leaf::Leaf;
pub use pve_sim::{Fault, On, Options, Release, Sim, Timing};
pub use serde_json::{Value as Json, json};
pub use tf_plugin::Value;

/// The simulator's defaults, but PVE 8 where `PVEFORM_TEST_PVE` asks for it.
pub fn usual_options() -> Options {
    let mut options = Options::default();
    if std::env::var("PVEFORM_TEST_PVE").is_ok_and(|release| release == "8") {
        options.pve = Release::V8;
    }
    options
}

/// A path under `../shared`, or `None` after saying that the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
        return None;
    }
    Some(path)
}

pub fn read_json(path: &Path) -> Json {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The writes since the log was last taken, as `PUT /pools`. Empties the log.
pub fn take_writes(sim: &Sim) -> Vec<String> {
    let writes = sim.take_requests().into_iter().filter(|request| request.is_write());
    writes.map(|request| format!("{} {}", request.method, request.path)).collect()
}

/// What the simulator holds at `path`.
pub async fn get(sim: &Sim, path: &str) -> Json {
    sim.call("GET", path, Json::Null).await.unwrap()
}

/// `base` with `extra`'s entries, merged into its objects and into the first of its blocks. A null removes an entry.
pub fn merged(base: &Json, extra: &Json) -> Json {
    match (base, extra) {
        (Json::Object(base), Json::Object(extra)) => {
            let mut all = base.clone();
            for (key, value) in extra {
                all.insert(key.clone(), merged(base.get(key).unwrap_or(&Json::Null), value));
            }
            all.retain(|_, value| !value.is_null());
            all.into()
        }
        (Json::Array(blocks), Json::Array(edits)) if base[0].is_object() && edits.len() == 1 => {
            [merged(&base[0], &edits[0])].into_iter().chain(blocks[1..].iter().cloned()).collect()
        }
        _ => extra.clone(),
    }
}
