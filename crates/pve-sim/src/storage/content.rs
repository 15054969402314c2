//! A node's storages and what is on them.

use std::time::Duration;

use serde_json::{Value, json};

use super::names::{file_format, image_format};
use super::{Blob, CAPACITY, Storage, Volume, VolumeName, split_volid};
use crate::call::Call;
use crate::cluster::{Cluster, Snapshot, State};
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::timing::typical;
use crate::util::{items, text};

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/storage", list_storages).protected();
    registry.route("GET /nodes/{node}/storage/{storage}/status", status).protected();
    registry.route("GET /nodes/{node}/storage/{storage}/content", list).protected();
    registry.route_async("POST /nodes/{node}/storage/{storage}/content", allocate);
    registry.route("GET /nodes/{node}/storage/{storage}/content/{volume}", attributes).protected();
    registry.route_async("DELETE /nodes/{node}/storage/{storage}/content/{volume}", delete);
    registry.loader(load);
}

fn list_storages(state: &mut State, call: &Call) -> Result<Value> {
    let contents = call.list("content");
    let target = call.get("target").filter(|target| *target != call.node());
    let wanted = |storage: &&Storage| {
        state.may_see_storage(call, storage)
            && call.get("storage").is_none_or(|id| id == storage.id)
            && (contents.is_empty() || contents.iter().any(|content| storage.holds(content)))
            && target.is_none_or(|target| storage.is_shared() && storage.is_on(target))
            && (!call.flag("enabled") || state.storage.enabled(call.node(), &storage.id).is_ok())
    };
    let row = |storage: &Storage| {
        let mut row = usage(state, call.node(), storage);
        row["storage"] = storage.id.as_str().into();
        if row["active"] == 1 {
            row["used_fraction"] = json!(state.storage.used(call.node(), storage) as f64 / CAPACITY as f64);
        }
        if call.flag("format") {
            let valid: Value = storage.formats().iter().map(|format| (*format, 1)).collect();
            row["format"] = json!([valid, storage.default_format()]);
        }
        row
    };
    Ok(state.storage.definitions.values().filter(wanted).map(row).collect())
}

fn status(state: &mut State, call: &Call) -> Result<Value> {
    let storage =
        state.storage.get(call.require("storage")?).map_err(|_| Error::param("storage", "No such storage."))?;
    Ok(usage(state, call.node(), storage))
}

fn usage(state: &State, node: &str, storage: &Storage) -> Value {
    let enabled = state.storage.enabled(node, &storage.id).is_ok();
    let (total, used) = if enabled { (CAPACITY, state.storage.used(node, storage)) } else { (0, 0) };
    json!({
        "type": storage.kind, "content": storage.get("content"), "shared": u8::from(storage.is_shared()),
        "enabled": u8::from(enabled), "active": u8::from(enabled),
        "total": total, "used": used, "avail": total.saturating_sub(used),
    })
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let storage = state.storage.enabled(call.node(), call.require("storage")?)?;
    let mut rows = Vec::new();
    for (volid, volume) in state.storage.list(call.node(), storage) {
        let name = state.storage.parse(&volid)?;
        let in_container =
            name.content == "images" && name.owner.is_some_and(|id| crate::guests::is_container(state, id));
        let content = if in_container { "rootdir" } else { name.content };
        if storage.holds(content)
            && call.get("content").is_none_or(|wanted| wanted == content)
            && call.number("vmid").is_none_or(|vmid| name.owner == Some(vmid))
            && state.check_volume_access(&call.user, None, &volid, None).is_ok()
        {
            rows.push(list_row(storage, &volid, content, &name, volume));
        }
    }
    Ok(rows.into())
}

fn list_row(storage: &Storage, volid: &str, content: &str, name: &VolumeName, volume: &Volume) -> Value {
    let format = file_format(content, &name.name).unwrap_or_else(|| name.format.clone());
    // Proxmox reads a file name's bytes as Latin-1 and encodes them again.
    let volid: String = volid.bytes().map(char::from).collect();
    let mut row =
        json!({"volid": volid, "content": content, "format": format, "size": volume.size, "ctime": volume.ctime});
    if let Some(owner) = name.owner {
        row["vmid"] = owner.into();
    }
    if storage.kind.starts_with("lvm") {
        row["ctime"] = volume.ctime.to_string().into();
    } else if name.content == "images" && storage.path().is_some() {
        row["used"] = 0.into();
        row["parent"] = json!(volume.base.as_ref().map(|base| format!("../{base}")));
    }
    row
}

async fn allocate(cluster: Cluster, call: Call) -> Result<Value> {
    let (storage, name, size, vmid) =
        (call.require("storage")?, call.require("filename")?, call.require("size")?, call.vmid()?);
    let bytes = crate::props::parse_size(&if size.ends_with(['M', 'G']) { size.into() } else { format!("{size}K") });
    let bytes = bytes.ok_or_else(|| Error::param("size", format!("unable to parse size '{size}'")))?;
    let named = image_format(name).ok();
    if let Some((asked, named)) = call.get("format").zip(named).filter(|(asked, named)| asked != named) {
        return Err(Error::param("format", format!("different storage formats ({asked} != {named})")));
    }
    let (node, format) = (call.node(), named.or(call.get("format")));
    Ok(cluster
        .with_storage(node, storage, |all| all.alloc(node, storage, vmid, format, Some(name), bytes))
        .await?
        .into())
}

/// The full id of the volume in the path, which may be given without its storage.
fn volid(call: &Call) -> Result<String> {
    let (storage, volume) = (call.require("storage")?, call.require("volume")?);
    match split_volid(volume) {
        Some((other, _)) if other != storage => {
            Err(Error::param("volume", format!("storage ID mismatch ({other} != {storage})\n")))
        }
        Some(_) => Ok(volume.into()),
        None => Ok(format!("{storage}:{volume}")),
    }
}

fn attributes(state: &mut State, call: &Call) -> Result<Value> {
    let volid = volid(call)?;
    state.check_volume_access(&call.user, None, &volid, None)?;
    let (name, path) = (state.storage.parse(&volid)?, state.storage.path(&volid)?);
    let Some(volume) = state.storage.find(call.node(), &volid) else {
        match state.storage.get(&name.storage)?.get("vgname") {
            Some(_) => fail!(
                "can't get size of '{path}': Failed to find logical volume \"{}\"",
                path.trim_start_matches("/dev/")
            ),
            None => fail!("volume_size_info on '{volid}' failed - no format"),
        }
    };
    let size = state.storage.size(call.node(), &volid)?;
    ensure(size > 0 || name.format == "subvol", || format!("volume '{volid}' has size zero"))?;
    let used = volume.blob.as_ref().map_or(0, |blob| blob.size);
    Ok(json!({"path": path, "size": size, "used": used, "format": name.format}))
}

async fn delete(cluster: Cluster, call: Call) -> Result<Value> {
    let volid = volid(&call)?;
    let name = cluster.with(|state| {
        let name = state.storage.parse(&volid)?;
        match name.owner.filter(|_| name.content == "backup") {
            Some(_) => state.check_volume_access(&call.user, None, &volid, None)?,
            None => state.access.check(&call.user, &format!("/storage/{}", name.storage), &["Datastore.Allocate"])?,
        }
        Ok(name)
    })?;
    let id = name.owner.map_or(name.storage.clone(), |owner| format!("{owner}@{}", name.storage));
    let node = call.node().to_owned();
    let upid = cluster.spawn_task(&call, "imgdel", id, |task| async move {
        task.work(typical::SMALL_TASK).await?;
        let (existed, path) =
            task.cluster.with_storage(&node, &volid, |all| Ok((all.free(&node, &volid)?, all.path(&volid)?))).await?;
        if !existed {
            task.log(format!("disk image '{path}' does not exist"));
        }
        task.log(format!("Removed volume '{volid}'"));
        Ok(())
    });
    if let Some(delay) = call.number("delay")
        && let Ok(outcome) = tokio::time::timeout(Duration::from_secs(delay), cluster.await_task(&upid)).await
    {
        return outcome.map(|()| Value::Null);
    }
    Ok(upid.into())
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for (path, rows) in snapshot {
        let ["", "nodes", node, "storage", id, "content"] = path.split('/').collect::<Vec<_>>()[..] else {
            continue;
        };
        let storage = state.storage.get(id)?.clone();
        // Another definition of the same place may list what this one does not.
        let listed = |volid: &String| {
            state.storage.parse(volid).is_ok_and(|name| name.content != "images" && storage.holds(name.content))
        };
        let files: Vec<_> =
            state.storage.list(node, &storage).into_iter().map(|(volid, _)| volid).filter(listed).collect();
        files.iter().try_for_each(|volid| state.storage.free(node, volid).map(drop))?;
        for row in items(rows) {
            let (volid, size) = (text(&row["volid"]), row["size"].as_u64().unwrap_or_default());
            if state.storage.parse(&volid)?.content == "images" {
                state.storage.restore(node, &volid, size)?;
            } else {
                let blob = state.storage.known_file(size).filter(|blob| blob.disk_size.is_some());
                state.storage.put_file(node, &volid, blob.unwrap_or(Blob::of_size(size)))?;
            }
            state.storage.existing_mut(node, &volid)?.ctime = text(&row["ctime"]).parse().unwrap_or_default();
        }
    }
    Ok(())
}
