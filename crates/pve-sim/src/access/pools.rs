//! Pools of guests and storages.

use serde_json::{Value, json};

use super::{Access, Pool};
use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::util::{items, text};
use crate::{guests, pattern, resources};

pub fn register(registry: &mut Registry) {
    registry.route("GET /pools", list);
    registry.route("GET /pools/{poolid}", |state, call| {
        state.access.check(&call.user, &format!("/pool/{}", call.require("poolid")?), &["Pool.Audit"])?;
        read(state, call)
    });
    registry.route("POST /pools", |state, call| create(state, call).map_err(|e| e.prefixed("create pool failed: ")));
    for path in ["/pools", "/pools/{poolid}"] {
        registry.route(&format!("PUT {path}"), |state, call| {
            update(state, call).map_err(|error| error.prefixed("update pools failed: "))
        });
        registry.route(&format!("DELETE {path}"), |state, call| {
            delete(state, call).map_err(|error| error.prefixed("delete pool failed: "))
        });
    }
    registry.format("pve-poolid", |id| {
        ensure(id.split('/').count() <= 3, || format!("pool name '{id}' nested too deeply (max levels = 3)"))?;
        ensure(pattern::is_match(r"^[\w.-]+(/[\w.-]+)*$", id), || {
            format!("pool name '{id}' contains invalid characters")
        })
    });
    registry.loader(load);
}

impl Access {
    pub fn pool_of(&self, vmid: u32) -> Option<&str> {
        self.pools.iter().find(|(_, pool)| pool.guests.contains(&vmid)).map(|(name, _)| name.as_str())
    }

    /// The 403 that creating or cloning into a missing pool gives.
    pub fn check_pool_exists(&self, pool: &str) -> Result<()> {
        self.pool(pool).map(drop).map_err(|error| Error::forbidden(error.message))
    }

    /// Makes a new guest a member, if the pool still exists.
    pub fn add_to_pool(&mut self, pool: &str, vmid: u32) {
        if let Some(pool) = self.pools.get_mut(pool) {
            pool.guests.insert(vmid);
        }
    }

    fn pool(&self, id: &str) -> Result<&Pool> {
        self.pools.get(id).ok_or_else(|| Error::new(format!("pool '{id}' does not exist")))
    }
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    if call.has("poolid") {
        return Ok(json!([read(state, call)?]));
    }
    let visible =
        state.access.pools.iter().filter(|(id, _)| state.access.may(&call.user, &format!("/pool/{id}"), "Pool.Audit"));
    Ok(visible.map(|(id, pool)| row(id, pool)).collect())
}

fn row(id: &str, pool: &Pool) -> Value {
    crate::util::without_nulls(json!({"poolid": id, "comment": (!pool.comment.is_empty()).then_some(&pool.comment)}))
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("poolid")?;
    let mut members = guests::resource_rows(state);
    let pool = state.access.pool(id)?;
    members.retain(|guest| resources::vmid_of(guest).is_some_and(|vmid| pool.guests.contains(&vmid)));
    members.sort_by_key(resources::vmid_of);
    // A pool shows a guest's statistics only, not what the cluster's list adds from configurations.
    for guest in members.iter_mut().filter_map(Value::as_object_mut) {
        guest.retain(|name, _| !["tags", "lock", "hastate"].contains(&name.as_str()));
    }
    for storage in pool.storages.iter().filter_map(|id| state.storage.get(id).ok()) {
        let node = state.nodes.iter().find(|node| storage.is_on(&node.name));
        members.extend(node.map(|node| resources::storage_row(state, node, storage)));
    }
    members.retain(|member| call.get("type").is_none_or(|kind| member["type"] == kind));
    let mut row = row(id, pool);
    row["members"] = members.into();
    Ok(row)
}

fn create(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("poolid")?;
    let pools = &mut state.access.pools;
    let (parent, leaf) = id.rsplit_once('/').unwrap_or(("", id));
    ensure(!pools.contains_key(id), || format!("pool '{id}' already exists"))?;
    ensure(leaf.starts_with(|c: char| c.is_ascii_alphabetic()), || "pool name must start with a letter".into())?;
    ensure(parent.is_empty() || pools.contains_key(parent), || {
        format!("parent '{parent}' of pool '{id}' does not exist")
    })?;
    pools.insert(id.into(), Pool { comment: call.get("comment").unwrap_or_default().into(), ..Pool::default() });
    Ok(Value::Null)
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("poolid")?;
    let access = &mut state.access;
    let mut pool = access.pool(id)?.clone();
    let removing = call.flag("delete");
    let mut moved = Vec::new();
    for vmid in call.list("vms").into_iter().filter_map(|vmid| vmid.parse::<u32>().ok()) {
        access.check_acl_change(&call.user, &format!("/vms/{vmid}"))?;
        if removing {
            ensure(pool.guests.remove(&vmid), || format!("VM {vmid} is not a pool member"))?;
            continue;
        }
        ensure(pool.guests.insert(vmid), || format!("VM {vmid} is already a pool member"))?;
        if let Some(other) = access.pool_of(vmid) {
            ensure(call.flag("allow-move"), || {
                format!("VM {vmid} belongs already to pool '{other}' and 'allow-move' is not set")
            })?;
            access.check(&call.user, &format!("/pool/{other}"), &["Pool.Allocate"])?;
            moved.push(vmid);
        }
    }
    for storage in call.list("storage") {
        access.check_acl_change(&call.user, &format!("/storage/{storage}"))?;
        if removing {
            ensure(pool.storages.remove(storage), || format!("Storage '{storage}' is not a pool member"))?;
        } else {
            ensure(pool.storages.insert(storage.into()), || format!("Storage '{storage}' is already a pool member"))?;
        }
    }
    if let Some(comment) = call.get("comment") {
        pool.comment = comment.into();
    }
    access.pools.values_mut().for_each(|other| other.guests.retain(|vmid| !moved.contains(vmid)));
    access.pools.insert(id.into(), pool);
    Ok(Value::Null)
}

fn delete(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("poolid")?;
    let existing: Vec<_> = guests::resource_rows(state).iter().filter_map(resources::vmid_of).collect();
    let pool = state.access.pool(id)?;
    let children = state.access.pools.keys().filter(|other| other.starts_with(&format!("{id}/")));
    let guests = pool.guests.iter().filter(|vmid| existing.contains(vmid));
    let storages = pool.storages.iter().filter(|storage| state.storage.get(storage).is_ok());
    let mut members = (children.map(|child| format!("pool '{child}'")))
        .chain(guests.map(|vmid| format!("VM {vmid}")))
        .chain(storages.map(|storage| format!("storage '{storage}'")));
    if let Some(member) = members.next() {
        fail!("pool '{id}' is not empty (contains {member})");
    }
    state.access.pools.remove(id);
    state.access.remove_path(&format!("/pool/{id}"));
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    let lists = snapshot.iter().filter(|(path, _)| *path == "/pools" || path.starts_with("/pools?"));
    for row in lists.flat_map(|(_, rows)| items(rows)) {
        let pool = state.access.pools.entry(text(&row["poolid"])).or_default();
        pool.comment = text(&row["comment"]);
        if let Some(members) = row["members"].as_array() {
            pool.guests = members.iter().filter_map(resources::vmid_of).collect();
            pool.storages = members.iter().filter_map(|member| member.get("storage")).map(text).collect();
        }
    }
    Ok(())
}
