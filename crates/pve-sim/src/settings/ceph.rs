//! A healthy Ceph cluster with a monitor on each node, and its pools.

use std::time::Duration;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::Result;
use crate::props::parse_size;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Section};
use crate::storage::Storage;

const RULES: [&str; 3] = ["replicated_rule", "replicated_hdd", "replicated_ssd"];
const DEFAULTS: [(&str, &str); 6] = [
    ("size", "3"),
    ("min_size", "2"),
    ("pg_num", "128"),
    ("application", "rbd"),
    ("pg_autoscale_mode", "warn"),
    ("crush_rule", RULES[0]),
];

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/ceph/status", status).protected();
    registry.route("GET /nodes/{node}/ceph/status", status).protected();
    registry.route("GET /nodes/{node}/ceph/pool", list).protected();
    registry.route("GET /nodes/{node}/ceph/pool/{name}", |_, _| Ok(json!([{"name": "status"}])));
    registry.route("GET /nodes/{node}/ceph/pool/{name}/status", pool_status).protected();
    let mut task = |key: &str, kind: &'static str, work: fn(&mut State, &Call, &str) -> Result<()>| {
        registry.route_async(key, move |cluster: Cluster, call: Call| async move {
            let name = call.require("name")?.to_owned();
            let upid = cluster.spawn_task(&call.clone(), kind, name.clone(), move |task| async move {
                task.work(Duration::from_secs(3)).await?;
                task.cluster.with(|state| work(state, &call, &name))
            });
            Ok(upid.into())
        });
    };
    task("POST /nodes/{node}/ceph/pool", "cephcreatepool", create);
    task("PUT /nodes/{node}/ceph/pool/{name}", "cephsetpool", |state, call, name| {
        set(pool(state, name)?, settings(call))
    });
    task("DELETE /nodes/{node}/ceph/pool/{name}", "cephdestroypool", destroy);
}

fn status(state: &mut State, _: &Call) -> Result<Value> {
    let monitors: Vec<_> = state.nodes.iter().map(|node| &node.name).collect();
    Ok(
        json!({"fsid": "00000000-0000-4000-8000-00000000cef5", "health": {"status": "HEALTH_OK", "checks": {}}, "quorum_names": monitors}),
    )
}

fn pool<'a>(state: &'a mut State, name: &str) -> Result<&'a mut Section> {
    match state.settings.ceph_pools.get_mut(name) {
        Some(pool) => Ok(pool),
        None => fail!("error with 'osd pool get': mon_cmd failed - unrecognized pool '{name}'"),
    }
}

fn storage_on(pool: &str, id: &str) -> Storage {
    let options = [("pool", pool), ("content", "images,rootdir"), ("krbd", "0")];
    Storage {
        id: id.into(),
        kind: "rbd".into(),
        options: options.map(|(key, value)| (key.into(), value.into())).into(),
    }
}

fn numbers(pool: &Section) -> Value {
    let mut row = sections::to_json(pool, "size min_size pg_num pg_num_min target_size");
    if let Some(ratio) = pool.get("target_size_ratio") {
        row["target_size_ratio"] = json!(ratio.parse::<f64>().ok());
    }
    row
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let row = |(index, (name, pool)): (usize, (&String, &Section))| {
        let mut pool = pool.clone();
        let (application, rule) = (pool.remove("application"), pool.remove("crush_rule"));
        let mut row = numbers(&pool);
        row["pool"] = (index + 1).into();
        row["pool_name"] = name.as_str().into();
        row["crush_rule"] = RULES.iter().position(|known| rule.as_deref() == Some(known)).unwrap_or(RULES.len()).into();
        row["crush_rule_name"] = rule.into();
        row["application_metadata"] = application.into_iter().map(|name| (name, json!({}))).collect();
        row["bytes_used"] = state.storage.allocated(call.node(), &storage_on(name, name)).into();
        row
    };
    Ok(state.settings.ceph_pools.iter().enumerate().map(row).collect())
}

fn pool_status(state: &mut State, call: &Call) -> Result<Value> {
    let name = call.require("name")?;
    let mut pool = pool(state, name)?.clone();
    pool.remove("type");
    let application = pool.remove("application");
    let mut row = numbers(&pool);
    row["name"] = name.into();
    if call.flag("verbose") {
        row["application_list"] = application.into_iter().collect();
    }
    Ok(row)
}

fn settings(call: &Call) -> Section {
    let mut settings = call.scalars_except(&["node", "name", "add_storages", "erasure-coding"]);
    if let Some(size) = settings.get_mut("target_size") {
        *size = parse_size(size).unwrap_or(0).to_string();
    }
    settings
}

/// Applies what Ceph accepts, and then names the rest.
fn set(pool: &mut Section, settings: Section) -> Result<()> {
    let mut refused = Vec::new();
    let is_erasure = pool.get("type").is_some_and(|kind| kind == "erasure");
    let count = |text: Option<&String>| text.and_then(|text| text.parse::<u32>().ok());
    let size = count(settings.get("size").or(pool.get("size")));
    for (key, value) in settings {
        match key.as_str() {
            "size" | "crush_rule" if is_erasure => {}
            "crush_rule" if !RULES.contains(&value.as_str()) => refused.push(key),
            "min_size" if count(Some(&value)) > size => refused.push(key),
            // A second application needs a confirmation that Proxmox does not send.
            "application" if pool.get(&key).is_some_and(|old| *old != value) => refused.push(key),
            _ if value == "0" => drop(pool.remove(&key)),
            _ => drop(pool.insert(key, value)),
        }
    }
    ensure(refused.is_empty(), || format!("Could not set: {}", refused.join(", ")))
}

/// Ceph takes the creation of a pool that exists for a success, so that pool gets the settings.
fn create(state: &mut State, call: &Call, name: &str) -> Result<()> {
    let mut wanted: Section = DEFAULTS.map(|(key, value)| (key.into(), value.into())).into();
    wanted.extend(settings(call));
    let blank = |kind: &str, rule: &str, size: u32| -> Section {
        [("type".into(), kind.into()), ("crush_rule".into(), rule.into()), ("size".into(), size.to_string())].into()
    };
    let pools = &mut state.settings.ceph_pools;
    let (mut main, mut storage) = (name.to_owned(), storage_on(name, name));
    if let Some(coding) = call.get("erasure-coding") {
        let coding = crate::props::parse(coding, None)?;
        let count = |key: &str| coding.get(key).and_then(|count| count.parse::<u32>().ok()).unwrap_or(0);
        let data = format!("{name}-data");
        let mut own = wanted.clone();
        own.retain(|key, _| key != "size");
        own.insert("min_size".into(), (count("k") + 1).to_string());
        set(pools.entry(data.clone()).or_insert(blank("erasure", &data, count("k") + count("m"))), own)?;
        wanted.insert("pg_num".into(), "32".into());
        main = format!("{name}-metadata");
        storage = storage_on(&main, name);
        storage.options.insert("data-pool".into(), data);
    }
    set(pools.entry(main).or_insert(blank("replicated", RULES[0], 3)), wanted)?;
    if call.opt_flag("add_storages").unwrap_or(call.has("erasure-coding")) {
        ensure(!state.storage.definitions.contains_key(name), || {
            format!(
                "adding PVE storage for ceph pool '{name}' failed: create storage failed: storage ID '{name}' already defined"
            )
        })?;
        state.storage.definitions.insert(name.into(), storage);
    }
    Ok(())
}

fn destroy(state: &mut State, call: &Call, name: &str) -> Result<()> {
    let is_on_it = |storage: &Storage| {
        storage.kind == "rbd"
            && (storage.get("pool").unwrap_or("rbd") == name || storage.get("data-pool") == Some(name))
    };
    for storage in state.storage.definitions.values().filter(|storage| is_on_it(storage) && !call.flag("force")) {
        ensure(state.storage.list(call.node(), storage).is_empty(), || {
            format!("ceph pool '{name}' still in use by storage '{}'", storage.id)
        })?;
    }
    pool(state, name)?;
    state.settings.ceph_pools.remove(name);
    state.storage.wipe(call.node(), &storage_on(name, name));
    if call.flag("remove_storages") {
        state.storage.definitions.retain(|_, storage| !is_on_it(storage) || storage.get("monhost").is_some());
    }
    Ok(())
}
