//! A node's network interfaces.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::State;
use crate::error::Result;
use crate::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/network", list);
}

/// The MTU of a bridge or vnet that is up on the node, or `None` if there is no such bridge.
pub fn bridge_mtu(_state: &State, _node: &str, bridge: &str) -> Option<u32> {
    (bridge == "vmbr0").then_some(1500)
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let address = state.node(call.node())?.address;
    let port = |name: &str, priority: u32| {
        json!({
            "iface": name, "type": "eth", "exists": 1, "active": 1, "priority": priority, "families": ["inet"],
            "method": "manual", "method6": "manual",
        })
    };
    let bridge = json!({
        "iface": "vmbr0", "type": "bridge", "active": 1, "autostart": 1, "priority": 5, "families": ["inet"],
        "method": "static", "method6": "manual", "address": address, "netmask": "24", "cidr": format!("{address}/24"),
        "bridge_ports": "eno1", "bridge_stp": "off", "bridge_fd": "0",
    });
    let wanted = |row: &Value| {
        call.get("type")
            .is_none_or(|kind| row["type"] == kind.trim_start_matches("any_"))
    };
    Ok([port("eno1", 3), port("eno2", 4), bridge]
        .into_iter()
        .filter(wanted)
        .collect())
}
