//! Turning the drive values of a request into drives with real volumes.

use crate::error::{Error, Result};
use crate::guests::config::Config;
use crate::guests::devices::Disk;
use crate::guests::op::Op;
use crate::guests::ownership::{CLOUDINIT_SIZE, Undo};
use crate::guests::store::{Data, Image, NewVolume, owner};
use crate::guests::text::{KIB, MIB, family};
use crate::timing::typical;

pub fn efi_size(disk: &Disk) -> u64 {
    match disk.options.get("efitype") {
        Some("4m") => 528 * KIB,
        _ => 128 * KIB,
    }
}

/// Checks a drive's value, and reprints it.
pub fn normalise(op: &Op, key: &str, value: &str) -> Result<String> {
    let mut disk = Disk::parse(value);
    let refuse = |text: &str| Err(Error::param(key, text));
    let has = |option: &str| disk.options.get(option).is_some();
    let conflicts =
        ["mbps", "iops"].iter().any(|total| has(total) && (has(&format!("{total}_rd")) || has(&format!("{total}_wr"))));
    let bad_cdrom = family(key) == "virtio" || has("snapshot") || has("format");
    if conflicts || (disk.is_cdrom() && bad_cdrom) {
        return refuse("unable to parse drive options");
    }
    if has("import-from") {
        if disk.allocation().is_none_or(|(_, size)| size != 0) {
            return refuse("'import-from' requires special syntax - use <storage ID>:0,import-from=<source>");
        }
        let required: &[&str] = match key {
            "efidisk0" => &["efitype", "pre-enrolled-keys"],
            "tpmstate0" => &["version"],
            _ => &[],
        };
        if let Some(option) = required.iter().find(|option| !has(option)) {
            return refuse(&format!("need to specify '{option}' when using 'import-from'"));
        }
    }
    let exists = disk.storage().is_some() && disk.allocation().is_none() && !disk.asks_for_cloudinit();
    if exists && op.content_type(&disk.volume)? == "iso" && !disk.is_cdrom() {
        return refuse("explicit 'media=cdrom' is required for iso images");
    }
    if matches!(disk.volume.as_str(), "none" | "cdrom") && !has("media") {
        disk.options.set("media", "cdrom");
    }
    Ok(disk.print())
}

/// Allocates, imports or looks up the drive's volume, and returns the value to store.
pub async fn realise(op: &Op, config: &Config, key: &str, value: &str, undo: &mut Undo) -> Result<String> {
    let mut disk = Disk::parse(value);
    let Some(storage) = disk.storage().map(str::to_owned) else {
        return Ok(value.to_owned());
    };
    if disk.is_cloudinit() {
        let mut drives = [config.current.disks(), config.pending.disks()].concat().into_iter();
        if let Some((other, _)) = drives.find(|(other, d)| d.is_cloudinit() && other != key) {
            fail!("{key} - cloud-init drive is already attached at '{other}'");
        }
    }
    let format = disk.options.get("format").map(str::to_owned);
    let mut request = NewVolume { storage: &storage, format: format.as_deref(), ..NewVolume::default() };
    let source = disk.options.take("import-from");
    if disk.asks_for_cloudinit() {
        let qcow2 = op.store(&storage)?.supports("qcow2");
        request.format = request.format.or(qcow2.then_some("qcow2"));
        request.suffix = Some("cloudinit");
        request.size = CLOUDINIT_SIZE;
        disk.options.set("media", "cdrom");
    } else if let Some(source) = &source {
        let image = import_source(op, source).await?;
        (request.size, request.data) = (image.size, Data::CopyOf(image.data));
        request.format = request.format.filter(|format| op.store(&storage).is_ok_and(|s| s.supports(format)));
    } else if let Some((_, size)) = disk.allocation() {
        request.size = match key {
            "efidisk0" => efi_size(&disk),
            "tpmstate0" => 4 * MIB,
            _ => size,
        };
        if key == "efidisk0" && disk.options.flag("pre-enrolled-keys") && efi_size(&disk) > 128 * KIB && !op.is_pve8() {
            disk.options.set("ms-cert", "2023k");
        }
    } else {
        let size = op.volume(&disk.volume)?.size;
        if !disk.is_cloudinit() {
            disk.set_size(size);
        }
        return Ok(disk.print());
    }
    let asked = request.size;
    disk.volume = op.allocate(request).await?;
    undo.volumes.push(disk.volume.clone());
    disk.options.take("format");
    if source.is_some() {
        op.spend(typical::COPY_DISK).await?;
    }
    match key {
        _ if disk.is_cloudinit() => drop(disk.options.take("size")),
        // Only here does the size show how the storage rounded it.
        _ if key == "efidisk0" || source.is_some() => disk.set_size(op.volume(&disk.volume)?.size),
        _ => disk.set_size(asked),
    }
    op.log(format!("{key}: successfully created disk '{}'", disk.print()));
    Ok(disk.print())
}

async fn import_source(op: &Op, source: &str) -> Result<Image> {
    let owner = owner(source).filter(|&owner| owner != op.id);
    if let Some(other) = owner.map(|owner| op.for_guest(owner)) {
        let node = op.state().guests.node_of(other.id).map(str::to_owned);
        if node.is_some_and(|node| node != op.node) {
            fail!("owner VM {} not on local node", other.id);
        }
        drop(other.lock_shared(30).await?);
    }
    op.import_source(source)
}
