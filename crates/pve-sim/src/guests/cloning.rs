//! Clones and templates.

use serde_json::Value;

use super::config::{Config, Settings};
use super::devices::{Disk, is_unused};
use super::op::Op;
use super::ownership::{Destination, Undo};
use super::text::among;
use super::{Kind, qemu, snapshots};
use crate::error::{Error, Result};
use crate::timing::typical;

pub async fn clone(op: Op) -> Result<Value> {
    let new = op.for_guest(op.params.number("newid").unwrap_or_default() as u32);
    op.check_pool()?;
    if let Some(target) = remote_target(&op) {
        op.check_node(target)?;
    }
    if let Some(storage) = op.params.get("storage") {
        let store = op.store(storage)?;
        if op.kind == Kind::Vm {
            store.check_holds_vm_images()?;
        }
        if let Some(target) = remote_target(&op) {
            op.on_node(target).store(storage)?;
            if !store.is_shared() {
                fail!("can't clone to non-shared storage '{storage}'");
            }
        }
    }
    match op.kind {
        Kind::Vm => clone_vm(op, new),
        Kind::Container => clone_container(op, new).await,
    }
}

/// The request reserves nothing. The task does, and shares the lock of a stopped source.
fn clone_vm(op: Op, new: Op) -> Result<Value> {
    op.check_vm_exists()?;
    check_source(&op)?;
    let check_id = |new: &Op| match new.config() {
        Ok(_) => fail!("unable to create VM {}: config file already exists", new.id),
        Err(_) => Ok(()),
    };
    check_id(&new)?;
    op.spawn("qmclone", move |op| async move {
        let new = op.for_guest(new.id);
        let _new_lock = new.lock_within(1).await?;
        let _source_lock = match op.is_running() {
            true => op.lock_within(1).await?,
            false => op.lock_shared(1).await?,
        };
        let source = check_source(&op)?;
        check_id(&new)?;
        let taken = |_| {
            let file = format!("/etc/pve/{}", new.config_path());
            Error::new(format!("close (rename) atomic file '{file}' failed: File exists"))
        };
        let undo = new.reserve("clone").map_err(taken)?;
        op.log(format!("creating a clone of VM {} with ID {}", op.id, new.id));
        copy(&op, source, undo, new.id).await
    })
}

/// The source carries `lock: disk` throughout, so a second clone of it is refused at once.
async fn clone_container(op: Op, new: Op) -> Result<Value> {
    let undo = new.reserve("create")?;
    let lock = op.lock().await?;
    let source = check_source(&op)?;
    let locked = Undo::locking(&op, "disk")?;
    drop(lock);
    op.spawn("vzclone", move |op| async move {
        let _locked = locked;
        op.log(format!("creating a clone of container {} with ID {}", op.id, new.id));
        copy(&op, source, undo, new.id).await
    })
}

struct Source {
    config: Config,
    full: bool,
}

fn check_source(op: &Op) -> Result<Source> {
    let mut config = op.unlocked_config()?;
    let full = match op.params.has("full") {
        true => op.params.flag("full"),
        false => !config.current.flag("template"),
    };
    let snapshot = op.params.get("snapname");
    if let Some(name) = snapshot {
        config.current = snapshots::find(&config, name)?.clone();
    }
    for param in ["storage", "format"] {
        if !full && op.params.has(param) {
            fail!("parameter '{param}' not allowed for linked clones");
        }
    }
    let settings = &config.current;
    if op.kind == Kind::Vm {
        qemu::require_clone_access(op, settings)?;
    }
    for nic in settings.nics(op.kind).values() {
        op.require_bridge(&nic.print())?;
    }
    for (key, disk) in settings.disks() {
        let volume = &disk.volume;
        match (op.kind, disk.host_mount_type()) {
            _ if disk.is_removable() => continue,
            (Kind::Container, Some(kind)) => {
                fail!("unable to clone mountpoint '{key}' (type {kind})")
            }
            (Kind::Vm, Some(_)) => fail!("unable to parse volume ID '{volume}'"),
            _ => op.require_space(op.params.get("storage").or(disk.storage()).unwrap_or(""))?,
        }
        let links = !full && !always_copied(&key, &disk);
        match op.kind {
            Kind::Vm if links && !op.can_link(volume, snapshot.is_some()) => {
                fail!("Linked clone feature is not supported for '{volume}' ({key})")
            }
            Kind::Container if links && !op.can_link(volume, snapshot.is_some()) => {
                fail!("Linked clone feature for '{volume}' is not available")
            }
            Kind::Container if full && snapshot.is_none() && op.is_running() => {
                fail!("Full clone of a running container is only possible from a snapshot")
            }
            _ => {}
        }
    }
    if let Some(target) = remote_target(op).filter(|_| op.uses_local_storage(settings)) {
        let label = op.kind.label();
        fail!("can't clone {label} to node '{target}' ({label} uses local storage)");
    }
    Ok(Source { config, full })
}

async fn copy(op: &Op, source: Source, mut undo: Undo, id: u32) -> Result<()> {
    let new = op.for_guest(id);
    let mut settings = inherit(op, source.config.current);
    let failed = |error| Error::new(format!("clone failed: {error}"));
    for (key, disk) in settings.disks() {
        if !disk.is_removable() {
            let copy = clone_disk(&new, &key, disk, source.full, &mut undo).await;
            settings.set(&key, copy.map_err(failed)?.print());
        }
    }
    op.spend(typical::LINKED_CLONE).await?;
    new.write(Config { raw: source.config.raw, ..Config::of(settings) })?;
    if let Some(target) = remote_target(op) {
        new.with_guest(|guest| guest.node = target.to_owned())?;
    }
    new.state().network.firewall.copy_guest(op.id, new.id);
    undo.keep();
    new.join_pool().await
}

async fn clone_disk(new: &Op, key: &str, mut disk: Disk, full: bool, undo: &mut Undo) -> Result<Disk> {
    let noun = new.kind.pick("drive", "mountpoint");
    if full || always_copied(key, &disk) {
        new.log(format!("create full clone of {noun} {key} ({})", disk.volume));
        let to = Destination { storage: new.params.get("storage"), format: new.params.get("format"), is_move: false };
        return new.copy_disk(key, &disk, to, undo).await;
    }
    new.log(format!("create linked clone of {noun} {key} ({})", disk.volume));
    disk.volume = new.link(&disk.volume).await?;
    undo.volumes.push(disk.volume.clone());
    disk.options.take("format");
    Ok(disk)
}

/// The source's settings, with whatever identifies a guest made anew.
fn inherit(op: &Op, mut settings: Settings) -> Settings {
    let dropped = "template parent snaptime vmstate lock";
    settings.0.retain(|key, _| !is_unused(key) && !among(key, dropped));
    op.renew_identity(&mut settings);
    if op.kind == Kind::Vm {
        let name = settings.get("name").map_or(op.id.to_string(), str::to_owned);
        settings.set("name", format!("Copy-of-VM-{name}"));
    }
    for key in ["name", "hostname", "description"] {
        if let Some(value) = op.params.text(key) {
            settings.store(op.kind, key, value);
        }
    }
    settings
}

fn always_copied(key: &str, disk: &Disk) -> bool {
    disk.is_cloudinit() || key == "tpmstate0"
}

fn remote_target(op: &Op) -> Option<&str> {
    let target = op.params.get("target");
    target.filter(|&target| target != op.node && target != "localhost")
}

pub async fn template(op: Op) -> Result<Value> {
    check_convertible(&op)?;
    let upid = op.spawn(&op.kind.task("template"), |op| async move {
        let _lock = op.lock().await?;
        check_convertible(&op)?;
        op.spend(typical::RESIZE).await?;
        op.convert_to_template(op.params.get("disk")).await
    })?;
    Ok(op.kind.pick(upid, Value::Null))
}

fn check_convertible(op: &Op) -> Result<()> {
    let config = op.unlocked_config()?;
    if !config.snapshots.is_empty() {
        let label = op.kind.label();
        fail!("unable to create template, because {label} contains snapshots");
    }
    if config.current.flag("template") && !op.params.has("disk") {
        fail!("you can't convert a template to a template");
    }
    if op.is_running() {
        return Err(Error::new(op.kind.pick(
            "you can't convert a VM to template if VM is running",
            "you can't convert a CT to template if the CT is running",
        )));
    }
    Ok(())
}

impl Op {
    /// Gives a copy of a guest its own MACs, and a VM its own ids.
    pub fn renew_identity(&self, settings: &mut Settings) {
        for (index, mut nic) in settings.nics(self.kind) {
            nic.mac = Some(self.new_mac());
            settings.set(&format!("net{index}"), nic.print());
        }
        if self.kind == Kind::Vm {
            qemu::renew_uuid(self, settings);
            qemu::renew_generation(self, settings);
        }
    }

    pub fn uses_local_storage(&self, settings: &Settings) -> bool {
        let disks = settings.disks();
        let mut storages = disks.iter().filter_map(|(_, disk)| disk.storage());
        storages.any(|storage| !self.store(storage).is_ok_and(|store| store.is_shared()))
    }
}
