//! What is particular to containers.

mod access;
pub mod create;
pub mod file;
mod pending;
pub mod update;

use serde_json::Value;

use super::Kind;
use super::addresses::Interface;
use super::config::Settings;
use super::op::Op;
use crate::error::Result;

/// A stopped or missing container has none, and that is no error.
pub async fn interfaces(op: Op) -> Result<Value> {
    // `PVE::LXC::get_interfaces` looks through the init process, which is also what sets the addresses.
    if op.with_run(|run| run.starting).unwrap_or(true) {
        return Ok(Value::Null);
    }
    let computed = || op.interfaces().iter().map(Interface::container_entry).collect();
    Ok(op.behaviour().pinned.remove("interfaces").unwrap_or_else(computed))
}

pub fn prepare_start(op: &Op, settings: &Settings) -> Result<()> {
    let disks = settings.disks();
    let mut volumes = disks.iter().filter(|(_, disk)| !disk.is_path());
    let checked = volumes.try_for_each(|(_, disk)| op.volume(&disk.volume).map(drop));
    let nics = settings.nics(Kind::Container);
    let checked = checked.and_then(|()| nics.values().try_for_each(|nic| op.check_bridge_exists(nic)));
    checked.map_err(|cause| {
        op.log(cause.to_string());
        op.start_failure()
    })
}

pub async fn apply_pending(op: &Op) -> Result<()> {
    let mut config = op.config()?;
    let keys = config.deletions.keys().cloned().chain(config.pending.keys()).collect();
    pending::apply(op, &mut config, &keys).await;
    op.write(config)
}

/// A privileged container has no `unprivileged` key.
pub fn drop_false_unprivileged(settings: &mut Settings) {
    if !settings.flag("unprivileged") {
        settings.take("unprivileged");
    }
}
