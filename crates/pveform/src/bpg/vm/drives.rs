//! Disks, the CD-ROM, and EFI and TPM state.
//!
//! Only slots that the state names are read, so volumes that others attach are never shown, and never removed.

use std::collections::BTreeSet;

use pve::{Size, VmId, VolumeId};
use pve_guest::{Content, Drive, Extent, Observed, Spec, Volume, Want, keys};

use crate::guest::Memory;
use crate::guest::binding::{self, Silence};
use crate::guest::fields::{trimmed, volume_id};
use crate::guest::hardware::{decode_serial, encode_serial, lacks_option};
use crate::prelude::*;

/// The blocks that each stand for one fixed slot.
const FIRMWARE: [(&str, &str); 2] = [("efi_disk", "efidisk0"), ("tpm_state", "tpmstate0")];
const DEFAULT_SIZE: Size = Size::gib(8);
/// Options that bpg restarts a VM for. Others stay pending.
const RESTARTING_OPTIONS: [&str; 2] = ["aio", "queues"];

pub fn fields() -> Vec<Field> {
    let efi = [
        datastore().doc("Storage for the volume. Changing it moves the volume."),
        file_format().doc("Format of the volume on file storage. By default `raw`."),
        string("type")
            .api("efitype")
            .default("2m")
            .one_of(["2m", "4m"])
            .doc("Size of the firmware. Secure Boot needs `4m`. Changing it starts with blank variables."),
        flag("pre_enrolled_keys")
            .api("pre-enrolled-keys")
            .default(false)
            .doc("Enrol the usual keys and turn Secure Boot on. Changing it starts with blank variables."),
    ];
    let tpm = [
        datastore().doc("Storage for the volume. Changing it moves the volume, with the VM stopped."),
        string("version")
            .default("v2.0")
            .absent("v1.2")
            .one_of(["v1.2", "v2.0"])
            .doc("Version of the TPM. Changing it starts with a blank TPM."),
    ];
    let cdrom = [
        string("file_id")
            .local()
            .default("")
            .normalize(|medium| Some(medium.trim()).filter(|medium| !medium.is_empty()).unwrap_or("cdrom").to_owned())
            .pattern(r"none|cdrom|[a-zA-Z][\w.-]*:.+", "an ISO's id such as local:iso/debian.iso, none or cdrom")
            .doc("The ISO, `none` for an empty drive, or by default `cdrom` for the node's own drive."),
        interface("ide[0-3]|sata[0-5]|scsi([12]?[0-9]|30)", "ide0 to ide3, sata0 to sata5, or scsi0 to scsi30")
            .default("ide3")
            .doc("Slot of the drive. `q35` has only `ide0` and `ide2` of the IDE slots."),
        flag("enabled")
            .local()
            .default(false)
            .deprecated("Remove it, and set file_id to none for an empty drive.")
            .doc("Has no effect: the block itself gives the VM the drive."),
    ];
    vec![
        disk(),
        block("cdrom", cdrom).local().doc("A CD-ROM drive."),
        block("efi_disk", efi).local().api("efidisk0").doc("The volume that keeps UEFI's variables."),
        block("tpm_state", tpm).local().api("tpmstate0").doc("A TPM, and the volume that keeps its state."),
    ]
}

fn disk() -> Field {
    let limit = |name, key, doc| int(name).api(key).default(0).range(0..).zero_means_unset().doc(doc);
    let speed = [
        limit("read", "mbps_rd", "Most MB read each second."),
        limit("read_burstable", "mbps_rd_max", "Most MB read each second in a burst."),
        limit("write", "mbps_wr", "Most MB written each second."),
        limit("write_burstable", "mbps_wr_max", "Most MB written each second in a burst."),
        limit("iops_read", "iops_rd", "Most reads each second."),
        limit("iops_read_burstable", "iops_rd_max", "Most reads each second in a burst."),
        limit("iops_write", "iops_wr", "Most writes each second."),
        limit("iops_write_burstable", "iops_wr_max", "Most writes each second in a burst."),
    ];
    let fields = [
        interface(
            "ide[0-3]|sata[0-5]|scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])",
            "ide0 to ide3, sata0 to sata5, scsi0 to scsi30, or virtio0 to virtio15",
        )
        .required()
        .doc("Slot, such as `scsi0`. Changing it alone attaches the same volume to the new slot."),
        datastore().doc("Storage for the disk. Changing it moves the disk. Empty for a device of the node."),
        int("size")
            .local()
            .optional_computed()
            .range(1..)
            .doc("Size in GiB, which can only grow. Left out, a disk has at least 8 and otherwise keeps its size."),
        file_format().doc("Format on file storage. Changing it converts the disk."),
        volume_id("import_from")
            .local()
            .default("")
            .doc("Image that fills a new disk, from `import` or `images` content. Changing it later does nothing."),
        volume_id("file_id").local().default("").doc(
            "Like `import_from`, but also takes `iso` content, with SSH or a root login. Changing it replaces the VM.",
        ),
        string("path_in_datastore").without_commas().local().optional_computed().normalize(trimmed).doc(
            "Name of the volume. Written out, it attaches that volume, or with an empty `datastore_id` that device.",
        ),
        string("aio").default("io_uring").one_of(["io_uring", "native", "threads"]).doc("How QEMU submits I/O."),
        string("cache")
            .default("none")
            .one_of(["directsync", "none", "unsafe", "writeback", "writethrough"])
            .doc("How the host's page cache is used."),
        string("discard")
            .default("ignore")
            .one_of(["ignore", "on"])
            .doc("`on` gives space that the guest trims back to the storage."),
        flag("backup").default(true).doc("Include the disk in backups."),
        flag("replicate").default(true).doc("Include the disk in replication jobs."),
        flag("iothread").default(false).doc("Give a SCSI or VirtIO disk a thread of its own."),
        flag("ssd").default(false).doc("Present it as a solid-state disk. VirtIO disks cannot be."),
        int("queues")
            .default(0)
            .range(2..)
            .zero_means_unset()
            .doc("Number of queues of a SCSI disk. 0 for QEMU's default."),
        string("serial")
            .default("")
            .length(0..=20)
            .convert(encode_serial, decode_serial)
            .doc("Serial number that the guest sees."),
        block("speed", speed).flat().doc("Limits on the disk's I/O. 0 is no limit."),
    ];
    blocks("disk", fields)
        .local()
        .keyed_by("interface")
        .max_items(31)
        .doc("A disk, known by its `interface`. Removing the block detaches the volume, and keeps it as unused.")
}

pub fn datastore() -> Field {
    // It is bound by hand, but takes part in `clone.inherit` like any setting.
    string("datastore_id").api(STORAGE).default("local-lvm").normalize(trimmed).without_commas()
}

/// The property under which a block's storage passes through the table.
const STORAGE: &str = "(storage)";

pub fn file_format() -> Field {
    string("file_format").local().optional_computed().one_of(["", "qcow2", "raw", "vmdk"])
}

pub fn interface(slots: &'static str, expected: &'static str) -> Field {
    string("interface").local().normalize(|slot| slot.trim().to_lowercase()).pattern(slots, expected)
}

pub fn validate(config: &Value) -> Result<()> {
    let cdrom = &config["cdrom"][0];
    let cdrom_slot = cdrom["interface"].as_str().or((cdrom.is_set() && cdrom["interface"].is_null()).then_some("ide3"));
    for (index, disk) in config["disk"].items().iter().enumerate() {
        let Some(slot) = disk["interface"].as_str() else {
            continue;
        };
        let sources = ["file_id", "import_from"].into_iter().filter(|name| disk[*name].non_empty().is_some()).count();
        let fault = match () {
            () if disk["queues"].as_i64() > Some(0) && keys::family(slot) != "scsi" => {
                "Only SCSI disks have queues. Remove queues, or use a SCSI slot."
            }
            () if sources > 1 => "It has both file_id and import_from. Keep one of the two.",
            () if cdrom_slot == Some(slot) => "The CD-ROM is in the same slot. Give one of them another interface.",
            () => continue,
        };
        return Err(Diagnostic::error(format!("Invalid disk {slot}"), fault).at(format!("disk.{index}").as_str()));
    }
    Ok(())
}

pub fn lower(table: &Table, state: &Value, silence: Silence, spec: &mut Spec) -> Result<()> {
    for disk in state["disk"].items() {
        let slot = disk["interface"].text();
        let mut volume = volume(table, "disk", disk)?;
        // As with bpg, an option that a bus lacks is left out, so that one block can serve any bus.
        volume.options.retain(|name, _| !lacks_option(slot, name));
        volume.size = match disk["size"].as_int() {
            Some(gib) => Some(Extent::Exactly(Size::gib(gib))),
            None => Some(Extent::AtLeast(DEFAULT_SIZE))
                .filter(|_| silence != Silence::Untouched && disk["size"].is_unknown()),
        };
        volume.import_from = disk["import_from"].non_empty().or(disk["file_id"].non_empty()).map(str::to_owned);
        if disk["file_id"].non_empty().is_some() && disk["file_format"].is_unknown() {
            volume.format = Some("qcow2".to_owned());
        }
        if let Some(name) = disk["path_in_datastore"].non_empty() {
            volume.content =
                Content::Named(volume.storage.as_ref().map_or(name.to_owned(), |storage| format!("{storage}:{name}")));
        }
        spec.volumes.insert(slot.to_owned(), Want::Set(volume));
    }
    for (name, slot) in FIRMWARE.into_iter().filter(|(name, _)| state[*name][0].is_set()) {
        spec.volumes.insert(slot.to_owned(), Want::Set(volume(table, name, &state[name][0])?));
    }
    if let Some(slot) = state["cdrom"][0]["interface"].non_empty() {
        let content = Content::Medium(state["cdrom"][0]["file_id"].non_empty().unwrap_or("cdrom").to_owned());
        spec.volumes.insert(slot.to_owned(), Want::Set(Volume { content, ..Volume::default() }));
    }
    Ok(())
}

fn volume(table: &Table, block: &str, object: &Value) -> Result<Volume> {
    let mut options = binding::properties(inner(table, block), object)?;
    let storage = options.remove(STORAGE).flatten();
    Ok(Volume { storage, format: object["file_format"].non_empty().map(str::to_owned), options, ..Volume::default() })
}

fn inner<'a>(table: &'a Table, block: &str) -> &'a Table {
    table.field(block).and_then(|field| field.shape.table()).unwrap_or(table)
}

pub fn lift(table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    let shape = std::mem::take(state);
    let prior_of = |slot: &str| shape["disk"].items().iter().find(|disk| disk["interface"] == slot);
    let mut disks: Vec<Drive> =
        guest.drives().filter(|drive| keys::is_bus_slot(&drive.slot) && drive.is_data()).collect();
    disks.retain(|drive| everything || prior_of(&drive.slot).is_some());
    disks.sort_by_key(|drive| (keys::family(&drive.slot).to_owned(), keys::index(&drive.slot)));
    let disks: Value = disks
        .iter()
        .map(|drive| lift_disk(table, guest, drive, prior_of(&drive.slot).unwrap_or(&Value::Null)))
        .collect();

    let slot = shape["cdrom"][0]["interface"].text();
    let cdrom = guest
        .drives()
        .filter(|drive| drive.is_cdrom() && (everything && drive.seed_owner().is_none() || drive.slot == slot))
        .min_by_key(|drive| drive.slot != "ide3");
    let cdrom: Value = cdrom
        .map(|drive| shape["cdrom"][0].clone().with("interface", drive.slot).with("file_id", drive.volume))
        .into_iter()
        .collect();

    *state = shape.clone().with("disk", disks).with("cdrom", cdrom);
    for (name, slot) in FIRMWARE {
        let drive = guest.drive(slot).filter(|_| everything || shape[name][0].is_set());
        state.set(
            name,
            drive.map(|drive| lift_volume(inner(table, name), &drive, &shape[name][0])).into_iter().collect::<Value>(),
        );
    }
}

fn lift_disk(table: &Table, guest: &Observed, drive: &Drive, prior: &Value) -> Value {
    let mut disk = lift_volume(inner(table, "disk"), drive, prior)
        .with("interface", &drive.slot)
        .with("path_in_datastore", drive.name());
    for option in
        ["ssd", "iothread"].into_iter().filter(|option| lacks_option(&drive.slot, option) && prior[*option].is_set())
    {
        disk.set(option, &prior[option]);
    }
    // The size of somebody else's volume is theirs to manage, and Proxmox's note of it may be out of date.
    if drive.owner() == Some(guest.place.id) || !prior["size"].is_set() {
        disk.set("size", drive.size.map(|size| size.bytes() >> 30).filter(|gib| *gib > 0));
    }
    disk
}

fn lift_volume(table: &Table, drive: &Drive, prior: &Value) -> Value {
    let mut object = binding::read_properties(table, &drive.properties, prior)
        .with("datastore_id", drive.storage().unwrap_or_default());
    if table.field("file_format").is_some() {
        object.set("file_format", shown_format(drive, prior).unwrap_or(drive.format()));
    }
    object
}

/// Block storage has one format whatever is asked for, so there the configuration's choice stands.
pub fn shown_format<'a>(drive: &'a Drive, prior: &'a Value) -> Option<&'a str> {
    drive.file_format().or(prior["file_format"].non_empty())
}

/// Naming a volume of the VM's own would ask a rebuilt VM to attach what went with the old one.
pub fn tidy(config: &mut Value, id: VmId) {
    for name in ["disk", "efi_disk", "initialization"] {
        for drive in config.items_mut(name) {
            let volume = VolumeId::new("", drive["path_in_datastore"].text());
            if volume.owner() == Some(id) {
                drive.take("path_in_datastore");
            }
            if drive["file_format"] == "raw" {
                drive.take("file_format");
            }
        }
    }
}

pub fn adjust(cx: &Context, plan: &mut Plan, memory: &Memory) {
    keep_efi_disk(plan, memory);
    let renames = ["node_name", "template"].iter().any(|name| plan.planned[*name] != plan.prior[*name]);
    let find = |state: &Value, slot: &Value| {
        state["disk"]
            .items()
            .iter()
            .find(|disk| disk["interface"].text().trim().eq_ignore_ascii_case(slot.text().trim()))
            .cloned()
            .unwrap_or_default()
    };
    for disk in plan.config["disk"].items() {
        let (image, prior) = (&disk["file_id"], find(&plan.prior, &disk["interface"]));
        let changed = image.is_unknown() || image.text().trim() != prior["file_id"].text().trim();
        // An import or a peer's state may simply not know the image, where a VM that we made would.
        let known = prior.is_set() && (memory.made_here || !prior["file_id"].is_zero());
        if changed && known && !image.is_zero() {
            plan.replace.push("disk".into());
        }
    }
    for disk in plan.planned.items_mut("disk") {
        let (mut config, prior) = (find(&plan.config, &disk["interface"]), find(&plan.prior, &disk["interface"]));
        if prior.is_null() {
            continue;
        }
        if let Some(guest) = &memory.seen
            && has_outdated_name(guest, disk, &prior)
        {
            let (slot, name) = (&disk["interface"], config.take("path_in_datastore"));
            if !name.is_zero() {
                cx.warn(
                    format!("{slot} of {} keeps the volume that it has", guest.place),
                    format!("Its path_in_datastore is {name}, which the VM does not have on that storage. Proxmox renames volumes when it moves them, so remove the attribute."),
                );
            }
            disk.set("path_in_datastore", &prior["path_in_datastore"]);
        }
        let changed = |name: &str| disk[name] != prior[name];
        let (other_volume, moves) = (changed("path_in_datastore"), changed("datastore_id"));
        let forgotten = [
            ("path_in_datastore", renames || moves || changed("file_format")),
            ("file_format", other_volume || moves),
            ("size", other_volume),
        ];
        for (name, _) in forgotten.into_iter().filter(|(name, forget)| *forget && config[*name].is_zero()) {
            disk.set(name, Value::Unknown);
        }
    }
    for name in ["efi_disk", "initialization"] {
        let moves = plan.prior[name][0].is_set()
            && plan.planned[name][0]["datastore_id"] != plan.prior[name][0]["datastore_id"];
        if let (true, [block]) = (moves && plan.config[name][0]["file_format"].is_zero(), plan.planned.items_mut(name))
        {
            block.set("file_format", Value::Unknown);
        }
    }
}

/// Whether `disk` calls the VM's own volume by the name that it had before a move. Generated configurations do.
fn has_outdated_name(guest: &Observed, disk: &Value, prior: &Value) -> bool {
    let volume =
        |disk: &Value| VolumeId::new(disk["datastore_id"].text().trim(), disk["path_in_datastore"].text().trim());
    let is_own = |disk: &Value| volume(disk).owner() == Some(guest.place.id);
    let named = volume(disk).to_string();
    is_own(disk) && is_own(prior) && guest.owned_volumes().all(|drive| drive.volume != named)
}

/// UEFI's variables hold the boot entries, so those that came from elsewhere are not lost to an omission.
fn keep_efi_disk(plan: &mut Plan, memory: &Memory) {
    let (config, prior) = (&plan.config["efi_disk"], &plan.prior["efi_disk"]);
    // bpg shows an EFI disk that was added by hand, and never removes one.
    let from_bpg = plan.prior.is_set() && memory.may_be_a_peers();
    if from_bpg && config.is_zero() && plan.planned["bios"] == "ovmf" {
        return plan.planned.set("efi_disk", prior);
    }
    let is_clone = !plan.planned["clone"].is_zero();
    if let (true, [block]) = (is_clone, plan.planned.items_mut("efi_disk")) {
        for name in ["type", "pre_enrolled_keys"] {
            if config[0][name].is_null() {
                block.set(name, prior[0][name].or(&Value::Unknown));
            }
        }
    }
}

/// The slots whose changes bpg leaves pending in place of restarting the VM.
pub fn patient_slots(spec: &Spec, prior: &Value, planned: &Value) -> BTreeSet<String> {
    let restarts = |slot: &str| {
        let [before, after] =
            [prior, planned].map(|state| state["disk"].items().iter().find(|disk| disk["interface"] == slot));
        before
            .zip(after)
            .is_some_and(|(before, after)| RESTARTING_OPTIONS.iter().any(|option| before[*option] != after[*option]))
    };
    spec.volumes.keys().filter(|slot| keys::is_bus_slot(slot) && !restarts(slot)).cloned().collect()
}

/// The prior state's drives, and those that the plan adds.
pub fn widen(prior: &Value, planned: &Value) -> Value {
    let is_new = |disk: &&Value| prior["disk"].items().iter().all(|old| old["interface"] != disk["interface"]);
    let disks: Value = prior["disk"].items().iter().chain(planned["disk"].items().iter().filter(is_new)).collect();
    let added = ["cdrom", "efi_disk", "tpm_state"].into_iter().filter(|name| prior[*name].is_zero());
    added.fold(prior.clone().with("disk", disks), |shape, name| shape.with(name, &planned[name]))
}
