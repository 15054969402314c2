//! Growing a disk, moving it to another storage, and handing it to another guest.

use serde_json::Value;

use super::Kind;
use super::config::Config;
use super::devices::{Disk, is_unused};
use super::op::Op;
use super::ownership::{Destination, Undo};
use super::store::owner;
use crate::call::MISSING;
use crate::error::{Error, Result};
use crate::props::parse_size;
use crate::timing::typical;

pub async fn resize(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock")?;
    // A VM's resize is checked only in its task.
    if op.kind == Kind::Container {
        plan_resize(&op)?;
    }
    op.spawn("resize", |op| async move {
        let _lock = op.lock().await?;
        let Some((mut disk, size)) = plan_resize(&op)? else {
            return Ok(());
        };
        op.spend(typical::RESIZE).await?;
        op.set_volume_size(&disk.volume, size)?;
        disk.set_size(size);
        op.edit(|config| config.current.set(op.param("disk"), disk.print()))
    })
}

fn plan_resize(op: &Op) -> Result<Option<(Disk, u64)>> {
    let config = op.config()?;
    op.check_digest(&config)?;
    op.unlocked_config()?;
    let disk = find(op, &config, op.param("disk"))?;
    let Some(storage) = disk.storage() else {
        fail!("unable to parse volume ID '{}'", disk.volume);
    };
    if disk.is_cdrom() {
        fail!("you can't resize a cdrom");
    }
    let foreign = owner(&disk.volume).filter(|&owner| owner != op.id);
    if let Some(owner) = foreign.filter(|_| op.kind == Kind::Container) {
        fail!("can't resize mount point owned by another container ({owner})");
    }
    op.require_space(storage)?;
    let actual = op.volume(&disk.volume)?.size;
    let size = match op.param("size").strip_prefix('+') {
        Some(more) => actual.saturating_add(parse_size(more).unwrap_or_default()),
        None => parse_size(op.param("size")).unwrap_or_default(),
    };
    match op.kind {
        Kind::Vm if size < actual => fail!("shrinking disks is not supported"),
        Kind::Container if size < actual => fail!("unable to shrink disk size"),
        Kind::Container if size == actual => fail!("disk is already at specified size"),
        _ => Ok((size > actual).then_some((disk, size))),
    }
}

pub async fn relocate(op: Op) -> Result<Value> {
    let task = op.kind.pick("qmmove", "move_volume");
    let both = |text: &str| Err(Error::params(["storage", "target-vmid"].map(|k| (k.into(), text.into())).into()));
    match (op.params.has("storage"), op.params.has("target-vmid")) {
        (true, true) => both("either set 'storage' or 'target-vmid', but not both"),
        (false, false) => both("both 'storage' and 'target-vmid' missing, either needs to be set"),
        (true, false) => {
            op.require_space(op.param("storage"))?;
            check_move(&op)?;
            op.spawn(task, move_to_storage)
        }
        (false, true) => {
            let (target, slot) = reassignment_target(&op);
            target.require_on_guest(&["VM.Config.Disk"])?;
            check_reassignment(&op)?;
            let id = format!("{}-{}>{}-{slot}", op.id, source_slot(&op), target.id);
            op.spawn_as(task, &id, reassign)
        }
    }
}

fn source_slot(op: &Op) -> &str {
    op.param(op.kind.pick("disk", "volume"))
}

fn check_move(op: &Op) -> Result<Disk> {
    let config = op.unlocked_config()?;
    op.check_file_digest(&config, "digest")?;
    let key = source_slot(op);
    if op.kind == Kind::Container {
        if op.is_running() {
            fail!("cannot move volumes of a running container");
        }
        if is_unused(key) {
            fail!("cannot move volume '{key}', only configured volumes can be moved to another storage");
        }
    }
    let disk = find(op, &config, key)?;
    if op.kind == Kind::Vm {
        let store = op.store(op.param("storage"))?;
        store.check_holds_vm_images()?;
        if disk.is_removable() {
            fail!("you can't move a cdrom");
        }
        let format = op.volume(&disk.volume)?.format;
        let same_format = op.params.get("format").is_none_or(|wanted| wanted == format);
        if disk.storage() == Some(&store.id) && same_format {
            fail!("you can't move to the same storage with same format");
        }
    }
    if op.params.flag("delete") && config.used_elsewhere(&disk.volume, key) {
        let noun = op.kind.pick("disk", "volume");
        fail!("you can't move a {noun} with snapshots and delete the source");
    }
    Ok(disk)
}

async fn move_to_storage(op: Op) -> Result<()> {
    let _lock = op.lock().await?;
    let (key, storage) = (source_slot(&op), op.param("storage"));
    let old = check_move(&op)?;
    let mut undo = match op.kind {
        Kind::Vm => Undo::new(&op),
        Kind::Container => Undo::locking(&op, "disk")?,
    };
    if op.kind == Kind::Container && !op.store(storage)?.holds("rootdir") {
        fail!("content type 'rootdir' is not available or configured on storage '{storage}'");
    }
    if key == "tpmstate0" && op.is_running() {
        fail!("storage migration failed: cannot move TPM state while VM is running");
    }
    op.log(format!("create full clone of drive {key} ({})", old.volume));
    let to = Destination { storage: Some(storage), format: op.params.get("format"), is_move: true };
    let failed = |error| Error::new(format!("storage migration failed: {error}"));
    let mut new = op.copy_disk(key, &old, to, &mut undo).await.map_err(failed)?;
    if is_unused(key) {
        new.options.0.clear();
    }
    undo.keep();
    op.edit(|config| config.current.set(key, new.print()))?;
    if !op.params.flag("delete") {
        op.edit(|config| config.current.add_unused(&old.volume))?;
    } else if let Err(error) = op.free(&old.volume).await {
        op.log(error.to_string());
    }
    Ok(())
}

fn reassignment_target(op: &Op) -> (Op, &str) {
    let id = op.params.number("target-vmid").unwrap_or_default();
    let slot = op.params.get(op.kind.pick("target-disk", "target-volume"));
    (op.for_guest(id as u32), slot.unwrap_or(source_slot(op)))
}

fn check_reassignment(op: &Op) -> Result<Disk> {
    let (target, slot) = reassignment_target(op);
    if target.id == op.id {
        let text = "must be different than source VMID to reassign disk";
        return Err(Error::param("target-vmid", text));
    }
    let [from, to] = [op.unlocked_config()?, target.unlocked_config()?];
    op.check_file_digest(&from, "digest")?;
    op.check_file_digest(&to, "target-digest")?;
    let key = source_slot(op);
    let disk = find(op, &from, key)?;
    let problem: String = if from.current.flag("template") || to.current.flag("template") {
        "Can't move disks from or to template VMs".into()
    } else if to.current.has(slot) {
        format!("Target disk key '{slot}' is already in use for VM '{}'", target.id)
    } else if key == "rootfs" || slot == "rootfs" {
        "Cannot reassign the root file system of a container".into()
    } else if disk.is_cdrom() {
        "CD drive contents can't be moved to another VM".into()
    } else if disk.is_path() {
        "Can't move physical disk to another VM".into()
    } else if from.used_elsewhere(&disk.volume, key) {
        "Can't move disk used by a snapshot to another VM".into()
    } else if op.is_running() && !is_unused(key) {
        "Cannot move disk to another VM while the source VM is running - detach first".into()
    } else {
        return Ok(disk);
    };
    Err(Error::new(problem))
}

async fn reassign(op: Op) -> Result<()> {
    let (target, slot) = reassignment_target(&op);
    let _locks = (op.lock().await?, target.lock().await?);
    let key = source_slot(&op);
    let mut disk = check_reassignment(&op)?;
    op.spend(typical::RESIZE).await?;
    disk.volume = target.adopt(&disk.volume).await?;
    match is_unused(slot) {
        true => disk.options.0.clear(),
        false => disk.set_size(op.volume(&disk.volume)?.size),
    }
    op.edit(|config| {
        config.current.take(key);
        let mut order = config.current.boot_order();
        if order.iter().any(|device| device == key) {
            order.retain(|device| device != key);
            config.current.set_boot_order(&order);
        }
    })?;
    target.edit(|config| config.current.set(slot, disk.print()))
}

fn find(op: &Op, config: &Config, key: &str) -> Result<Disk> {
    config.current.disk(key).ok_or_else(|| match op.kind {
        Kind::Vm => Error::new(format!("disk '{key}' does not exist")),
        Kind::Container => Error {
            errors: ["mp", "volume"].map(|key| (key.into(), MISSING.into())).into(),
            ..Error::new("format error")
        },
    })
}
