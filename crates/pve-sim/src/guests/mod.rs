//! VMs and containers.

use serde_json::Value;

use crate::cluster::{Cluster, State};
use crate::error::Result;
use crate::registry::Registry;

/// Types that the crate exports for tests.
pub mod public {}

#[derive(Default)]
pub struct Guests {}

pub fn register(_registry: &mut Registry) {}

/// Whether a container has this id, which decides how its volumes are listed.
pub fn is_container(_state: &State, _vmid: u32) -> bool {
    false
}

/// Every guest's row of `/cluster/resources`, without `pool` and not yet filtered by privilege.
pub fn resource_rows(_state: &mut State) -> Vec<Value> {
    Vec::new()
}

/// Runs `qm` or `pct` on a node, and gives what it prints.
pub async fn shim(
    _cluster: Cluster,
    _node: String,
    program: String,
    _arguments: Vec<String>,
) -> Result<String> {
    fail!("{program}: unknown command")
}

/// The text of `/etc/pve/lxc/<vmid>.conf` for each container on a node.
pub fn container_files(_state: &State, _node: &str) -> Vec<(u32, String)> {
    Vec::new()
}

/// Takes over what an editor on the node wrote to a container's configuration file.
pub fn write_container_file(_state: &mut State, _vmid: u32, _text: &str) {}
