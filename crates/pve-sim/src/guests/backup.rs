//! Backing a guest up with `vzdump`, and making one from a backup.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Kind;
use super::config::{Config, Settings};
use super::devices::{Disk, is_unused};
use super::op::Op;
use super::ownership::{CLOUDINIT_SIZE, Undo};
use super::power::Halt;
use super::store::{Data, Image, NewVolume};
use super::text::{MIB, among, list};
use super::{lxc, qemu};
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::storage::Blob;
use crate::timing::typical;

const STOP_TIMEOUT: u64 = 600;

/// What an archive holds.
#[derive(Clone)]
pub struct Backup {
    kind: Kind,
    settings: Settings,
    images: BTreeMap<String, Image>,
}

pub async fn vzdump(op: Op) -> Result<Value> {
    let store = op.store(op.params.get("storage").unwrap_or("local"))?;
    op.require_space(&store.id)?;
    let named = op.call.list("vmid").into_iter().filter_map(|id| id.parse().ok());
    let mut ids: Vec<u32> = named.collect();
    if op.params.flag("all") || op.params.has("pool") {
        let state = op.state();
        ids.extend(state.guests.by_id.keys().filter(|&&id| {
            let pool = op.params.get("pool");
            let excluded = list(op.param("exclude")).any(|other| other == id.to_string());
            !excluded && (pool.is_none() || state.access.pool_of(id) == pool)
        }));
    } else if ids.is_empty() {
        return Err(Error::param("vmid", "property is missing"));
    }
    // Guests on other nodes are those nodes' business.
    ids.retain(|&id| op.state().guests.node_of(id).is_none_or(|node| node == op.node));
    if ids.is_empty() {
        return Ok("OK".into());
    }
    for &id in &ids {
        op.require(&format!("/vms/{id}"), &["VM.Backup"])?;
    }
    let only = if let [id] = ids[..] { id.to_string() } else { String::new() };
    op.spawn_as("vzdump", &only, |op| async move {
        if !store.holds("backup") {
            fail!(
                "could not get storage information for '{0}': can't use storage '{0}' for backups - wrong content type",
                store.id
            );
        }
        let mut failed = false;
        for id in ids {
            if let Err(error) = back_up(op.for_guest(id), &store.id).await {
                op.log(format!("ERROR: Backup of VM {id} failed - {error}"));
                failed = true;
            }
        }
        if failed { fail!("job errors") } else { Ok(()) }
    })
}

async fn back_up(mut op: Op, storage: &str) -> Result<()> {
    let Some(kind) = op.state().guests.kind_of(op.id) else {
        fail!("unable to find VM '{}'", op.id);
    };
    op.kind = kind;
    op.log(format!("INFO: Starting Backup of VM {} ({})", op.id, kind.path()));
    let lock = op.lock().await?;
    let mut settings = op.unlocked_config()?.current;
    if op.param("mode") == "stop" && op.is_running() {
        op.halt(Halt::Ask { timeout: Some(STOP_TIMEOUT), force: false }).await?;
        op.boot().await?;
    }
    let _locked = Undo::locking(&op, "backup")?;
    drop(lock);
    settings.0.retain(|key, _| !is_unused(key) && key != "parent");
    let mut images = BTreeMap::new();
    for (key, disk) in settings.disks() {
        let by_default = kind == Kind::Vm || key == "rootfs";
        let included = disk.options.get("backup").map_or(by_default, |flag| flag == "1");
        if included && !disk.is_cdrom() && !disk.is_path() {
            images.insert(key, op.volume(&disk.volume)?);
        }
    }
    let archive = archive_name(&op, storage);
    let path = op.state().storage.path(&archive)?;
    op.log(format!("INFO: creating vzdump archive '{path}'"));
    op.spend(typical::COPY_DISK).await?;
    op.state().storage.put_file(&op.node, &archive, Blob::of_size(MIB))?;
    op.state().guests.backups.insert(archive, Backup { kind, settings, images });
    op.log(format!("INFO: Finished Backup of VM {}", op.id));
    Ok(())
}

/// Named after the time, or the next second that no archive has taken.
fn archive_name(op: &Op, storage: &str) -> String {
    let compression = match op.param("compress") {
        "zstd" => ".zst",
        "gzip" => ".gz",
        "1" | "lzo" => ".lzo",
        _ => "",
    };
    let mut names = (op.epoch() as i64..).map(|second| {
        let time = jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%Y_%m_%d-%H_%M_%S");
        let (kind, format) = (op.kind.path(), op.kind.pick("vma", "tar"));
        format!("{storage}:backup/vzdump-{kind}-{}-{time}.{format}{compression}", op.id)
    });
    names.find(|name| op.volume(name).is_err()).unwrap_or_default()
}

pub fn extract_config(state: &mut State, call: &Call) -> Result<Value> {
    let archive = call.require("volume")?;
    state.check_volume_access(&call.user, None, archive, Some("backup"))?;
    Ok(find(state, call.node(), archive)?.settings.print().into())
}

fn find(state: &State, node: &str, archive: &str) -> Result<Backup> {
    state.storage.size(node, archive)?;
    let unreadable = || Error::new(format!("ERROR: file '{archive}' is not a readable archive"));
    state.guests.backups.get(archive).cloned().ok_or_else(unreadable)
}

/// Makes a guest from an archive, with `overrides` over the settings that it holds.
pub fn restore(op: Op, overrides: Settings) -> Result<Value> {
    let archive = op.param(op.kind.pick("archive", "ostemplate")).to_owned();
    op.require_volume(&archive, Some("backup"))?;
    let context = format!("unable to restore {} {}", op.kind.label(), op.id);
    let old = op.config().ok().filter(|_| op.params.flag("force"));
    let mut undo = match &old {
        None => op.reserve("create").map_err(|error| error.prefixed(format!("{context} - ")))?,
        Some(_) if op.is_running() => {
            fail!("{context} - {}", op.kind.pick("vm is running", "can't overwrite running container"))
        }
        Some(old) => {
            old.check_protection(&context)?;
            op.unlocked_config()?;
            Undo::locking(&op, "create")?
        }
    };
    op.spawn(&op.kind.task("restore"), |op| async move {
        let lock = op.lock().await?;
        let restored = unpack(&op, &archive, overrides, old, &mut undo).await;
        restored.map_err(|error| error.prefixed(format!("{context} - ")))?;
        drop((undo, lock));
        op.join_pool().await?;
        op.finish_creation()
    })
}

async fn unpack(op: &Op, archive: &str, overrides: Settings, old: Option<Config>, undo: &mut Undo) -> Result<()> {
    let backup = find(&op.state(), &op.node, archive)?;
    if backup.kind != op.kind {
        fail!("'{archive}' is a backup of another kind of guest");
    }
    op.spend(typical::COPY_DISK).await?;
    if let Some(old) = old {
        op.free_volumes(&old).await?;
    }
    let mut settings = backup.settings;
    if op.params.flag("unique") {
        op.renew_identity(&mut settings);
    } else if op.kind == Kind::Vm {
        qemu::renew_generation(op, &mut settings);
    }
    // A container's mount points are either all given anew or all recovered.
    if overrides.has("rootfs") {
        settings.0.retain(|key, _| !super::devices::is_disk(key));
    }
    settings.0.extend(overrides.0);
    for nic in settings.nics(op.kind).values() {
        op.require_bridge(&nic.print())?;
    }
    for (key, disk) in settings.disks() {
        match restore_disk(op, disk, backup.images.get(&key), undo).await? {
            Some(disk) => settings.set(&key, disk.print()),
            None => drop(settings.take(&key)),
        }
    }
    if op.kind == Kind::Container {
        lxc::drop_false_unprivileged(&mut settings);
    }
    let is_template = settings.flag("template");
    op.write(Config::of(settings))?;
    undo.keep();
    if is_template {
        op.convert_to_template(None).await?;
    }
    Ok(())
}

/// A VM's disk that was left out of the backup is dropped; a mount point comes back empty.
async fn restore_disk(op: &Op, mut disk: Disk, image: Option<&Image>, undo: &mut Undo) -> Result<Option<Disk>> {
    let Some(own_storage) = disk.storage().filter(|_| !disk.is_removable()) else {
        return Ok(Some(disk));
    };
    if op.kind == Kind::Vm && image.is_none() && !disk.is_cloudinit() {
        return Ok(None);
    }
    let chosen = op.params.get("storage").unwrap_or(op.kind.pick(own_storage, "local"));
    let recorded = image.map(|image| image.size).or(disk.size()).unwrap_or(CLOUDINIT_SIZE);
    let (storage, size) = disk.allocation().unwrap_or((chosen, recorded));
    let store = op.store(storage)?;
    op.require_space(storage)?;
    if !store.holds(op.kind.content()) {
        fail!("Content type '{}' is not available on storage '{storage}'", op.kind.content());
    }
    let format = image.map(|image| image.format.as_str());
    let request = NewVolume {
        storage,
        format: format.filter(|format| store.supports(format) && !among(format, "subvol")),
        size,
        suffix: disk.is_cloudinit().then_some("cloudinit"),
        data: image.map_or(Data::Blank, |image| Data::CopyOf(image.data)),
    };
    disk.volume = op.allocate(request).await?;
    undo.volumes.push(disk.volume.clone());
    disk.set_size(size);
    Ok(Some(disk))
}
