//! Snapshots of either kind of guest.

use serde_json::{Value, json};

use super::config::{Config, Settings};
use super::devices::is_unused;
use super::op::Op;
use super::ownership::Undo;
use super::power::Halt;
use super::store::NewVolume;
use super::text::{MIB, among};
use super::{Kind, qemu};
use crate::error::{Error, Result};
use crate::timing::typical;

pub async fn list(op: Op) -> Result<Value> {
    let config = op.config()?;
    let entry = |name: &str, description: &str, settings: &Settings| {
        let mut entry = json!({ "name": name, "description": description });
        if let Some(parent) = settings.get("parent") {
            entry["parent"] = parent.into();
        }
        entry
    };
    let mut entries = Vec::new();
    for (name, snapshot) in &config.snapshots {
        let mut entry = entry(name, snapshot.get("description").unwrap_or(""), snapshot);
        entry["snaptime"] = snapshot.number("snaptime").into();
        if op.kind == Kind::Vm {
            entry["vmstate"] = u8::from(snapshot.has("vmstate")).into();
        }
        entries.push(entry);
    }
    let mut current = entry("current", "You are here!", &config.current);
    current["digest"] = config.digest().into();
    current["running"] = u8::from(op.is_running()).into();
    entries.push(current);
    Ok(entries.into())
}

pub async fn create(op: Op) -> Result<Value> {
    let name = op.param("snapname").to_owned();
    if among(&name.to_lowercase(), op.kind.pick("current pending", "current vzdump")) {
        fail!("unable to use snapshot name '{name}' (reserved name)");
    }
    if op.kind == Kind::Vm {
        op.config()?;
    }
    op.spawn(&op.kind.task("snapshot"), |op| async move {
        let lock = op.lock().await?;
        if op.config()?.current.flag("template") {
            fail!("you can't take a snapshot if it's a template");
        }
        let config = op.unlocked_config()?;
        if config.snapshots.contains_key(&name) {
            fail!("snapshot name '{name}' already used");
        }
        if !op.can_snapshot(&config.current) {
            fail!("snapshot feature is not available");
        }
        let _locked = Undo::locking(&op, "snapshot")?;
        drop(lock);
        let mut snapshot = config.current.clone();
        snapshot.0.retain(|key, _| !is_unused(key) && key != "description");
        snapshot.set("snaptime", op.epoch());
        describe(&op, &mut snapshot);
        if op.params.flag("vmstate") && op.is_running() {
            snapshot.set("vmstate", op.save_memory(&config.current, &name).await?);
        }
        for (key, disk) in snapshot.disks() {
            if op.kind == Kind::Vm && !disk.is_cdrom() {
                op.log(format!("snapshotting 'drive-{key}' ({})", disk.volume));
            }
        }
        op.spend(typical::RESIZE).await?;
        op.edit(|config| {
            config.current.set("parent", &name);
            config.snapshots.insert(name, snapshot);
        })
    })
}

pub async fn read(op: Op) -> Result<Value> {
    let config = op.config()?;
    Ok(op.view().settings(find(&config, op.param("snapname"))?).into())
}

pub async fn update(op: Op) -> Result<Value> {
    if op.params.has("description") {
        let _lock = op.lock().await?;
        let name = op.param("snapname");
        let mut snapshot = find(&op.unlocked_config()?, name)?.clone();
        describe(&op, &mut snapshot);
        op.edit(|config| config.snapshots.insert(name.to_owned(), snapshot))?;
    }
    Ok(Value::Null)
}

pub async fn rollback(op: Op) -> Result<Value> {
    op.spawn(&op.kind.task("rollback"), |op| async move {
        let _lock = op.lock().await?;
        let name = op.param("snapname");
        let mut restored = find(&op.config()?, name)?.clone();
        op.unlocked_config()?;
        op.halt(Halt::Kill).await?;
        op.spend(typical::RESIZE).await?;
        let mut config = op.config()?;
        let resumes = restored.take("vmstate").is_some();
        restored.0.retain(|key, _| !among(key, "snaptime description"));
        let kept = config.current.iter();
        for (key, value) in kept.filter(|(key, _)| is_unused(key) || *key == "description") {
            restored.set(key, value);
        }
        for (_, disk) in config.current.disks() {
            let stays = restored.disks().iter().any(|(_, d)| d.volume == disk.volume);
            if op.owns(&disk) && !disk.is_cdrom() && !stays {
                restored.add_unused(&disk.volume);
            }
        }
        for (_, disk) in restored.disks() {
            if let Some(size) = disk.size().filter(|_| op.owns(&disk)) {
                op.set_volume_size(&disk.volume, size)?;
            }
        }
        qemu::renew_generation(&op, &mut restored);
        restored.set("parent", name);
        config.current = restored;
        op.write(config)?;
        if resumes {
            op.boot().await?;
        } else if op.params.flag("start") {
            op.spawn_start()?;
        }
        Ok(())
    })
}

pub async fn delete(op: Op) -> Result<Value> {
    op.spawn(&op.kind.task("delsnapshot"), |op| async move {
        let _lock = op.lock().await?;
        let name = op.param("snapname");
        let snapshot = find(&op.unlocked_config()?, name)?.clone();
        let _locked = Undo::locking(&op, "snapshot-delete")?;
        if let Some(state) = snapshot.get("vmstate") {
            op.free(state).await?;
        }
        op.spend(typical::RESIZE).await?;
        op.edit(|config| {
            config.snapshots.remove(name);
            for section in config.sections_mut() {
                if section.get("parent") == Some(name) {
                    section.take("parent");
                    if let Some(parent) = snapshot.get("parent") {
                        section.set("parent", parent);
                    }
                }
            }
            for (_, disk) in snapshot.disks() {
                if op.owns(&disk) && !disk.is_cdrom() && !config.used_elsewhere(&disk.volume, "") {
                    config.current.add_unused(&disk.volume);
                }
            }
        })
    })
}

/// `GET feature`: whether the guest can be snapshotted, cloned or copied.
pub async fn feature(op: Op) -> Result<Value> {
    let config = op.config()?;
    let settings = match op.params.get("snapname") {
        Some(name) => find(&config, name)?,
        None => &config.current,
    };
    let disks = settings.disks();
    let mut disks = disks.iter().map(|(_, disk)| disk).filter(|d| !d.is_cdrom());
    let available = match op.param("feature") {
        "snapshot" => op.can_snapshot(settings),
        "clone" => disks.all(|disk| op.can_link(&disk.volume, op.params.has("snapname"))),
        _ => disks.all(|disk| !disk.is_path()),
    };
    let mut reply = json!({ "hasFeature": u8::from(available) });
    if op.kind == Kind::Vm {
        reply["nodes"] = match op.uses_local_storage(settings) {
            true => json!([op.node]),
            false => op.nodes().into(),
        };
    }
    Ok(reply)
}

pub fn find<'a>(config: &'a Config, name: &str) -> Result<&'a Settings> {
    let missing = || Error::new(format!("snapshot '{name}' does not exist"));
    config.snapshots.get(name).ok_or_else(missing)
}

fn describe(op: &Op, snapshot: &mut Settings) {
    snapshot.store(op.kind, "description", op.param("description"));
    if snapshot.text("description").is_none() {
        snapshot.take("description");
    }
}

impl Op {
    fn can_snapshot(&self, settings: &Settings) -> bool {
        let mut disks = settings.disks().into_iter();
        disks.all(|(_, disk)| disk.is_cdrom() || self.supports_snapshots(&disk.volume))
    }

    /// Allocates the volume that holds a VM's memory, beside its first disk unless told otherwise.
    pub async fn save_memory(&self, settings: &Settings, name: &str) -> Result<String> {
        let disks = settings.disks();
        let mut disks = disks.iter().filter(|(_, disk)| !disk.is_cdrom());
        let chosen = self.params.get("statestorage");
        let storage = chosen.or(settings.get("vmstatestorage"));
        let storage = storage.or_else(|| disks.find_map(|(_, disk)| disk.storage()));
        let request = NewVolume {
            storage: storage.unwrap_or("local"),
            size: (settings.memory_mib() * 2 + 500) * MIB,
            suffix: Some(&format!("state-{name}")),
            ..NewVolume::default()
        };
        self.allocate(request).await
    }
}
