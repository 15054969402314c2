//! `/cluster/resources`: one list of guests, nodes, storages and pools.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::Result;
use crate::nodes::{self, Node};
use crate::registry::Registry;
use crate::storage::{CAPACITY, Storage};
use crate::timing::typical;

pub fn register(registry: &mut Registry) {
    registry.route_async("GET /cluster/resources", list);
}

async fn list(cluster: Cluster, call: Call) -> Result<Value> {
    let rows = cluster.with(|state| rows(state, &call));
    cluster.work(typical::RESOURCE_ROW * rows.len() as u32).await;
    Ok(rows.into())
}

fn rows(state: &mut State, call: &Call) -> Vec<Value> {
    let wanted = |kind: &str| call.get("type").is_none_or(|only| only == kind);
    let guests = if wanted("vm") { crate::guests::resource_rows(state) } else { Vec::new() };
    let may = |path: String, privilege: &str| state.access.may(&call.user, &path, privilege);
    let sees_pool = |pool: &&str| may(format!("/pool/{pool}"), "Pool.Audit");
    let mut rows = Vec::new();
    if wanted("pool") {
        let pools = state.access.pools.keys().map(String::as_str).filter(sees_pool);
        rows.extend(pools.map(|pool| json!({"id": format!("/pool/{pool}"), "pool": pool, "type": "pool"})));
    }
    for mut guest in guests {
        let Some(vmid) = vmid_of(&guest).filter(|vmid| may(format!("/vms/{vmid}"), "VM.Audit")) else {
            continue;
        };
        if let Some(pool) = state.access.pool_of(vmid).filter(sees_pool) {
            guest["pool"] = pool.into();
        }
        rows.push(guest);
    }
    if wanted("node") {
        rows.extend(state.nodes.iter().map(|node| nodes::resource_row(state, node, &call.user)));
    }
    for storage in state.storage.definitions.values().filter(|_| wanted("storage")) {
        if may(format!("/storage/{}", storage.id), "Datastore.Audit") && !storage.is_disabled() {
            let nodes = state.nodes.iter().filter(|node| storage.is_on(&node.name));
            rows.extend(nodes.map(|node| storage_row(state, node, storage)));
        }
    }
    rows
}

pub fn vmid_of(row: &Value) -> Option<u32> {
    row["vmid"].as_u64()?.try_into().ok()
}

pub fn storage_row(state: &State, node: &Node, storage: &Storage) -> Value {
    json!({
        "id": format!("storage/{}/{}", node.name, storage.id), "type": "storage", "storage": storage.id,
        "node": node.name, "plugintype": storage.kind, "content": storage.get("content"),
        "shared": u8::from(storage.is_shared()), "status": if node.online { "available" } else { "unknown" },
        "disk": state.storage.used(&node.name, storage), "maxdisk": CAPACITY,
    })
}
