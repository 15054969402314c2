//! ZFS pools on a node's spare disks, `/dev/sdb` to `/dev/sdz`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::Result;
use crate::pattern::is_match;
use crate::props;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::storage::{CAPACITY, Storage};
use crate::util::split_list;

/// What an empty pool's own records take up.
const OVERHEAD: u64 = 600 << 10;

#[derive(Default)]
pub struct Disks {
    pools: BTreeMap<String, Vec<String>>,
    /// A disk stays in use until it is wiped.
    used: BTreeSet<String>,
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/disks/zfs", list).protected();
    registry.route("GET /nodes/{node}/disks/zfs/{name}", status).protected();
    registry.route_async("POST /nodes/{node}/disks/zfs", create);
    registry.route_async("DELETE /nodes/{node}/disks/zfs/{name}", destroy);
}

fn disks<'a>(state: &'a mut State, call: &Call) -> &'a mut Disks {
    state.settings.zfs.entry(call.node().into()).or_default()
}

fn storage_on(pool: &str) -> Storage {
    Storage {
        id: pool.into(),
        kind: "zfspool".into(),
        options: [("pool".into(), pool.into()), ("content".into(), "images,rootdir".into())].into(),
    }
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let names: Vec<_> = disks(state, call).pools.keys().cloned().collect();
    let row = |name: String| {
        let used = OVERHEAD + state.storage.allocated(call.node(), &storage_on(&name));
        json!({"name": name, "size": CAPACITY, "alloc": used, "free": CAPACITY.saturating_sub(used), "frag": 0, "dedup": 1, "health": "ONLINE"})
    };
    Ok(names.into_iter().map(row).collect())
}

fn status(state: &mut State, call: &Call) -> Result<Value> {
    let name = call.require("name")?;
    let Some(devices) = disks(state, call).pools.get(name) else {
        fail!("command '/sbin/zpool status -P {name}' failed: exit code 1")
    };
    let leaves: Value =
        devices.iter().map(|device| json!({"name": format!("{device}1"), "state": "ONLINE", "leaf": 1})).collect();
    Ok(json!({"name": name, "state": "ONLINE", "errors": "No known data errors", "leaf": 0,
        "children": [{"name": name, "state": "ONLINE", "leaf": 0, "children": leaves}]}))
}

async fn create(cluster: Cluster, call: Call) -> Result<Value> {
    cluster.with(|state| check_new(state, &call))?;
    let name = call.require("name")?.to_owned();
    let upid = cluster.spawn_task(&call.clone(), "zfscreate", name.clone(), |task| async move {
        task.work(Duration::from_secs(3)).await?;
        let mut state = task.cluster.state();
        check_new(&mut state, &call)?;
        let devices: Vec<_> = call.list("devices").into_iter().map(String::from).collect();
        disks(&mut state, &call).used.extend(devices.clone());
        disks(&mut state, &call).pools.insert(name.clone(), devices);
        if call.flag("add_storage") {
            let is_new = !state.storage.definitions.contains_key(&name);
            let storage = state.storage.definitions.entry(name.clone()).or_insert(storage_on(&name));
            if is_new {
                storage.options.insert("nodes".into(), call.node().into());
            } else if let Some(nodes) = storage.options.get_mut("nodes") {
                *nodes = format!("{nodes},{}", call.node());
            }
        }
        Ok(())
    });
    Ok(upid.into())
}

fn check_new(state: &mut State, call: &Call) -> Result<()> {
    let (name, level, devices) = (call.require("name")?, call.require("raidlevel")?, call.list("devices"));
    ensure(!call.has("draid-config") || level.starts_with("draid"), || {
        "draid-config set without using dRAID level".into()
    })?;
    for device in &devices {
        ensure(is_match("^/dev/sd[a-z]$", device), || format!("unable to get device path for '{device}'"))?;
        ensure(*device != "/dev/sda" && !disks(state, call).used.contains(*device), || {
            format!("device '{device}' is already in use")
        })?;
    }
    if let Some(other) = state.storage.definitions.get(name).filter(|_| call.flag("add_storage")) {
        ensure(other.kind == "zfspool" && other.get("pool") == Some(name), || {
            format!("Storage ID '{name}' already exists")
        })?;
    }
    ensure(!disks(state, call).pools.contains_key(name), || {
        format!("pool '{name}' already exists on node '{}'", call.node())
    })?;
    let fewest = match level {
        "single" => 1,
        "mirror" => 2,
        "raidz" | "draid" => 3,
        "raid10" | "raidz2" | "draid2" => 4,
        _ => 5,
    };
    ensure(level != "raid10" || devices.len() % 2 == 0, || "raid10 needs an even number of disks".into())?;
    ensure(level != "single" || devices.len() < 2, || "please give only one disk for single disk mode".into())?;
    ensure(devices.len() >= fewest, || format!("{level} needs at least {fewest} disks"))?;
    let layout = props::parse(call.get("draid-config").unwrap_or_default(), None)?;
    let needed =
        (fewest + layout.values().filter_map(|count| count.parse::<usize>().ok()).sum::<usize>()).saturating_sub(2);
    ensure(devices.len() >= needed, || format!("At least {needed} disks needed for current dRAID config"))
}

/// Like Proxmox, it does not look at what the pool holds.
async fn destroy(cluster: Cluster, call: Call) -> Result<Value> {
    let name = call.require("name")?.to_owned();
    let upid = cluster.spawn_task(&call.clone(), "zfsremove", name.clone(), |task| async move {
        task.work(Duration::from_secs(2)).await?;
        let (mut state, node) = (task.cluster.state(), call.node());
        let Some(devices) = disks(&mut state, &call).pools.remove(&name) else {
            fail!("command 'zpool destroy {name}' failed: exit code 1")
        };
        state.storage.wipe(node, &storage_on(&name));
        if call.flag("cleanup-disks") {
            disks(&mut state, &call).used.retain(|device| !devices.contains(device));
        }
        if call.flag("cleanup-config") {
            let all: Vec<_> = state.nodes.iter().map(|node| node.name.clone()).collect();
            state.storage.definitions.retain(|_, storage| {
                if storage.kind != "zfspool" || storage.get("pool") != Some(&name) {
                    return true;
                }
                let nodes = storage.get("nodes").map_or(all.join(","), String::from);
                let others: Vec<_> = split_list(&nodes).into_iter().filter(|other| *other != node).collect();
                storage.options.insert("nodes".into(), others.join(","));
                !others.is_empty()
            });
        }
        Ok(())
    });
    Ok(upid.into())
}
