//! Disks, CD-ROMs, the cloud-init drive, and EFI and TPM state.

use pve_guest::{CloudInitDrive, Content, Drive, Observed, Spec, Volume, Want, keys};

use super::super::fields::{extent, shown_size, size, storage};
use super::super::guest::renames;
use super::super::slots::{Entry, Family, IGNORE, Key, graft, slot_blocks, variants};
use crate::guest::fields::{trimmed, volume_id};
use crate::guest::hardware::{decode_serial, encode_serial, lacks_option};
use crate::guest::{Memory, binding};
use crate::prelude::*;

const DRIVES: Family = Family::listed("disk", "", Key::Field("slot")).or_tree("disks");
const EFI: Family = Family::only("efidisk", "efidisk0");
const TPM: Family = Family::only("tpm_state", "tpmstate0");
pub const FAMILIES: [Family; 3] = [DRIVES, EFI, TPM];

const DISK: &str = "disk";
const CDROM: &str = "cdrom";
const CLOUD_INIT: &str = "cloudinit";
const PASSTHROUGH: &str = "passthrough";

pub fn fields() -> Vec<Field> {
    let efi = [
        storage().required().doc("Storage for the volume. Changing it moves the volume."),
        format().optional_computed(),
        string("efitype")
            .optional_computed()
            .absent("2m")
            .one_of(["2m", "4m"])
            .doc("Size of the firmware, by default `4m`. Changing it starts with blank variables."),
        flag("pre_enrolled_keys")
            .api("pre-enrolled-keys")
            .optional_computed()
            .absent(false)
            .doc("Enrol the usual keys and turn Secure Boot on. Changing it starts with blank variables."),
    ];
    let tpm = [
        storage().required().doc("Storage for the volume. Changing it moves the volume, with the VM stopped."),
        string("version")
            .default("v2.0")
            .absent("v1.2")
            .one_of(["v1.2", "v2.0"])
            .doc("Version of the TPM. Changing it starts with a blank TPM."),
    ];
    let unused = [
        string("storage").doc("Its storage."),
        string("file").doc("Its name there."),
        int("slot").doc("Its number among the unused volumes."),
    ];
    let buses = [("ide", 4), ("sata", 6), ("scsi", 31), ("virtio", 16)].map(|(bus, count)| {
        block(bus, slot_blocks(bus, 0..count, slot(bus), "The drive in this slot.")).doc("The slots of this bus.")
    });
    vec![
        listed(),
        block("disks", buses).unsent().conflicts_with("disk").doc("Drives by bus and slot, in place of `disk`."),
        block("efidisk", efi).unsent().optional_computed().doc("The volume that keeps UEFI's variables. Left out, it stays as it is."),
        block("tpm_state", tpm).unsent().doc("A TPM, and the volume that keeps its state."),
        objects("unused_disk", unused).local().computed().doc("Volumes that the VM owns, but that are in no slot."),
        int("linked_vmid").local().computed().doc("Id of the template that the VM's volumes are named after, or 0. Only file storage and a few others record it."),
    ]
}

fn listed() -> Field {
    let own = [
        string("slot")
            .local()
            .required()
            .normalize(|slot| slot.trim().to_lowercase())
            .pattern(
                "ide[0-3]|sata[0-5]|scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])",
                "ide0 to ide3, sata0 to sata5, scsi0 to scsi30, or virtio0 to virtio15",
            )
            .doc("Slot, such as `scsi0`. Changing it alone attaches the same volume to the new slot."),
        string("type")
            .unsent()
            .default(DISK)
            .one_of([CDROM, CLOUD_INIT, DISK, IGNORE])
            .doc("What the slot holds. `ignore` leaves it as it is."),
        storage().doc("Storage for a disk or the cloud-init drive. Changing it moves the disk."),
        size().optional_computed(),
        format().optional_computed(),
        iso(),
        flag(PASSTHROUGH)
            .unsent()
            .default(false)
            .doc("Attach `disk_file` as the disk, or the node's own drive as the CD-ROM."),
        file("disk_file"),
    ];
    blocks("disk", own.into_iter().chain(numbers()).chain(options("")).collect::<Table>()).unsent().keyed_by("slot").doc("A drive. Removing the block detaches a disk, and keeps it as unused. A clone that declares none keeps its template's.")
}

fn slot(bus: &str) -> Vec<Field> {
    let disk = [
        storage().required().doc("Storage for the disk. Changing it moves the disk."),
        size().required(),
        format().default("raw"),
    ];
    let passed = [file("file").required(), size().computed().doc("Size of the device.")];
    let cdrom = vec![iso(), flag(PASSTHROUGH).unsent().conflicts_with("iso").doc("Use the node's own drive.")];
    let mut kinds = vec![
        (
            DISK,
            disk.into_iter().chain(numbers()).chain(options(bus)).collect(),
            "A disk of the VM's own. Removing it keeps the volume as unused.",
        ),
        (PASSTHROUGH, passed.into_iter().chain(options(bus)).collect(), "A device of the node, or an existing volume."),
        (CDROM, cdrom, "A CD-ROM drive."),
    ];
    kinds.extend(
        (bus != "virtio")
            .then(|| (CLOUD_INIT, vec![storage().required().doc("Storage for the drive.")], "The cloud-init drive.")),
    );
    variants(kinds).into_iter().chain([flag(IGNORE).local().doc("Leave the slot as it is.")]).collect()
}

fn format() -> Field {
    string("format")
        .unsent()
        .one_of(["", "cloop", "cow", "qcow", "qcow2", "qed", "raw", "vmdk"])
        .doc("Format on file storage. Changing it converts the volume.")
}

fn iso() -> Field {
    volume_id("iso").unsent().doc("The ISO in the drive, such as `local:iso/debian.iso`. Left out, the drive is empty.")
}

fn file(name: &'static str) -> Field {
    string(name)
        .unsent()
        .normalize(trimmed)
        .doc("A device of the node, which needs a root login, or the id of an existing volume.")
}

fn numbers() -> [Field; 2] {
    [
        int("id").local().computed().doc("Number in the volume's name."),
        int("linked_disk_id").local().computed().doc("Number of the template's volume that it is linked to, or -1."),
    ]
}

/// The options of a disk on `bus`, or on any if that is empty.
fn options(bus: &str) -> Vec<Field> {
    let limit = |field: Field, key, doc| field.api(key).default(0).range(0..).zero_means_unset().doc(doc);
    let mut options = vec![
        string("asyncio")
            .api("aio")
            .one_of(["", "io_uring", "native", "threads"])
            .same_if(|prior, new| prior.is_zero() && *new == "io_uring" || *prior == "io_uring" && new.is_zero())
            .doc("How QEMU submits I/O."),
        string("cache")
            .default("")
            .one_of(["directsync", "none", "unsafe", "writeback", "writethrough"])
            .same_if(|prior, new| [prior, new].iter().all(|mode| matches!(mode.text(), "" | "none")))
            .doc("How the host's page cache is used."),
        flag("backup").default(true).doc("Include the disk in backups."),
        flag("replicate").default(false).absent(true).doc("Include the disk in replication jobs."),
        flag("discard")
            .convert(|on| on.is_true().then_some("on").into(), |mode| (*mode == "on").into())
            .doc("Give space that the guest trims back to the storage."),
        flag("emulatessd").api("ssd").doc("Present it as a solid-state disk. VirtIO disks cannot be."),
        flag("iothread").doc("Give a SCSI or VirtIO disk a thread of its own."),
        flag("readonly").api("ro").doc("Keep the guest from writing to a SCSI or VirtIO disk."),
        string("serial")
            .default("")
            .length(0..=60)
            .convert(encode_serial, decode_serial)
            .doc("Serial number that the guest sees."),
        string("wwn")
            .pattern("(0x[0-9a-fA-F]{16})?", "0x and 16 hexadecimal digits")
            .doc("World Wide Name that the guest sees. VirtIO disks have none."),
        limit(float("mbps_r_concurrent"), "mbps_rd", "Most MB read each second."),
        limit(float("mbps_r_burst"), "mbps_rd_max", "Most MB read each second in a burst."),
        limit(float("mbps_wr_concurrent"), "mbps_wr", "Most MB written each second."),
        limit(float("mbps_wr_burst"), "mbps_wr_max", "Most MB written each second in a burst."),
        limit(int("iops_r_concurrent"), "iops_rd", "Most reads each second."),
        limit(int("iops_r_burst"), "iops_rd_max", "Most reads each second in a burst."),
        limit(int("iops_r_burst_length"), "iops_rd_max_length", "Seconds that a burst of reads may last."),
        limit(int("iops_wr_concurrent"), "iops_wr", "Most writes each second."),
        limit(int("iops_wr_burst"), "iops_wr_max", "Most writes each second in a burst."),
        limit(int("iops_wr_burst_length"), "iops_wr_max_length", "Seconds that a burst of writes may last."),
    ];
    // Telmate's VirtIO slots take a `wwn`, although Proxmox's do not.
    options.retain(|option| option.name == "wwn" || !lacks_option(bus, option.api_key()));
    options
}

/// What the entry asks its slot to hold, by the name of the tree's block for that.
fn kind<'a>(entry: &Entry<'a>) -> &'a str {
    match entry.item["type"].non_empty().unwrap_or(DISK) {
        _ if !entry.variant.is_empty() => entry.variant,
        DISK if entry.item[PASSTHROUGH].is_true() => PASSTHROUGH,
        kind => kind,
    }
}

fn kind_of(drive: &Drive, entry: &Entry) -> &'static str {
    match () {
        () if drive.is_cloud_init() => CLOUD_INIT,
        () if drive.is_cdrom() => CDROM,
        () if drive.storage().is_none() || kind(entry) == PASSTHROUGH => PASSTHROUGH,
        () => DISK,
    }
}

pub fn validate(config: &Value) -> Result<()> {
    let entries = DRIVES.entries(&super::table::TABLE, config);
    let mut cloud_init = entries.iter().filter(|entry| kind(entry) == CLOUD_INIT).map(|entry| &entry.slot);
    if let (Some(first), Some(second)) = (cloud_init.next(), cloud_init.next()) {
        return Err(Diagnostic::error(
            "A VM has one cloud-init drive",
            format!("Remove the one on {first}, or the one on {second}."),
        )
        .at(DRIVES.attribute(config)));
    }
    if let Some(entry) =
        entries.iter().find(|entry| entry.slot.starts_with("virtio") && matches!(kind(entry), CDROM | CLOUD_INIT))
    {
        return Err(Diagnostic::error(
            format!("{} cannot be a CD-ROM or the cloud-init drive", entry.slot),
            "Proxmox takes only disks on VirtIO. Use an IDE, SATA or SCSI slot.",
        )
        .at(DRIVES.attribute(config)));
    }
    for entry in entries.iter().filter(|entry| {
        entry.variant.is_empty() && !entry.item["type"].is_unknown() && !entry.item[PASSTHROUGH].is_unknown()
    }) {
        let needed: &[&str] = match kind(entry) {
            DISK => &["storage", "size"],
            CLOUD_INIT => &["storage"],
            PASSTHROUGH => &["disk_file"],
            _ => &[],
        };
        if let Some(name) = needed.iter().find(|name| entry.item[**name].is_zero()) {
            return Err(Diagnostic::error(
                format!("The drive on {} has no {name}", entry.slot),
                format!("Set {name}, or give the drive another type."),
            )
            .at("disk"));
        }
    }
    Ok(())
}

pub fn lower(table: &Table, state: &Value, spec: &mut Spec) -> Result<()> {
    let drives = DRIVES.entries(table, state);
    if !drives.is_empty() {
        spec.owned.extend(keys::BUSES);
    }
    for entry in drives.into_iter().chain(EFI.entries(table, state)).chain(TPM.entries(table, state)) {
        let text = |name: &str| entry.item[name].non_empty().map(str::to_owned);
        let mut options = binding::properties(entry.table, entry.item)?;
        // As with Telmate, an option that a bus lacks is left out, so that one block can serve any bus.
        options.retain(|name, _| !lacks_option(&entry.slot, name));
        let want = match kind(&entry) {
            IGNORE => Want::Keep,
            CLOUD_INIT => {
                spec.cloud_init =
                    Want::Set(CloudInitDrive { storage: text("storage"), slot: Some(entry.slot), format: None });
                continue;
            }
            CDROM => {
                let medium = if entry.item[PASSTHROUGH].is_true() { Some(CDROM.to_owned()) } else { text("iso") };
                Want::Set(Volume {
                    content: Content::Medium(medium.unwrap_or_else(|| "none".to_owned())),
                    ..Volume::default()
                })
            }
            PASSTHROUGH => Want::Set(Volume {
                content: Content::Named(text("file").or(text("disk_file")).unwrap_or_default()),
                options,
                ..Volume::default()
            }),
            _ => Want::Set(Volume {
                storage: text("storage"),
                size: extent(entry.item),
                format: text("format"),
                options,
                ..Volume::default()
            }),
        };
        spec.volumes.insert(entry.slot, want);
    }
    Ok(())
}

pub fn complete(table: &Table, spec: &mut Spec, prior: &Value, planned: &Value) {
    let now = DRIVES.entries(table, planned);
    for before in DRIVES.entries(table, prior) {
        let ignored = now.iter().any(|entry| entry.slot == before.slot && kind(entry) == IGNORE);
        match kind(&before) {
            CLOUD_INIT if ignored && spec.cloud_init == Want::Absent => spec.cloud_init = Want::Keep,
            // Telmate's own state lists every disk, also one that a storage driver has attached.
            DISK => _ = spec.spares_foreign.insert(before.slot),
            _ => {}
        }
    }
}

pub fn lift(table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    if everything {
        let branch = |name: &str, inner: Value| Value::from([Value::empty().with(name, inner)]);
        for drive in guest.drives().filter(|drive| keys::is_bus_slot(&drive.slot)) {
            graft(
                state,
                "disks",
                &branch(keys::family(&drive.slot), branch(&drive.slot, branch(DISK, [Value::empty()].into()))),
            );
        }
        TPM.name_all(table, guest, state);
    }
    if !state["efidisk"][0].is_set() {
        EFI.name_all(table, guest, state);
    }
    let read = |entry: &Entry| match kind(entry) {
        IGNORE => Some(entry.item.clone()),
        _ => guest.drive(&entry.slot).map(|drive| lift_drive(entry, &drive)),
    };
    for family in FAMILIES {
        family.edit(table, state, &|entry| guest.drive(&entry.slot).map(|drive| kind_of(&drive, entry)), &read);
    }
    let unused = guest.slots("unused").into_iter().filter_map(|slot| guest.drive(slot));
    let unused = unused.map(|drive| {
        Value::empty()
            .with("storage", drive.storage())
            .with("file", drive.name())
            .with("slot", keys::index(&drive.slot))
    });
    state.set("unused_disk", unused.collect::<Value>());
    let template = guest.drives().find_map(|drive| base(&drive)?.split('-').next()?.parse::<u32>().ok());
    state.set("linked_vmid", template.unwrap_or(0));
}

fn lift_drive(entry: &Entry, drive: &Drive) -> Value {
    let (kind, prior) = (kind_of(drive, entry), entry.item);
    let number = |name: &str| name.rsplit_once("-disk-")?.1.split('.').next()?.parse::<i64>().ok();
    let mut item = match kind {
        CDROM | CLOUD_INIT => prior.or(&Value::empty()).clone(),
        _ => binding::read_properties(entry.table, &drive.properties, prior),
    };
    let is_own = matches!(kind, DISK | CLOUD_INIT);
    let stands = |name: &str| prior[name].clone().without_unknowns();
    let found: [(&str, Value); 10] = [
        ("type", if kind == PASSTHROUGH { DISK } else { kind }.into()),
        ("storage", if is_own { drive.storage().into() } else { stands("storage") }),
        // A size beside a device of the node, or beside a CD-ROM, asks for nothing.
        (
            "size",
            if kind == DISK || kind == PASSTHROUGH && stands("size").is_zero() {
                shown_size(drive)
            } else {
                stands("size")
            },
        ),
        // Block storage has one format whatever is asked for, so there the configuration's choice stands.
        (
            "format",
            if kind == DISK {
                drive.file_format().or(prior["format"].non_empty()).unwrap_or(drive.format()).into()
            } else {
                stands("format")
            },
        ),
        ("iso", if kind == CDROM { drive.storage().map(|_| &drive.volume).into() } else { stands("iso") }),
        (PASSTHROUGH, (kind == PASSTHROUGH || drive.volume == CDROM).into()),
        ("file", (&drive.volume).into()),
        ("disk_file", if kind == PASSTHROUGH { (&drive.volume).into() } else { stands("disk_file") }),
        ("id", number(drive.name()).unwrap_or(0).into()),
        ("linked_disk_id", base(drive).and_then(number).unwrap_or(-1).into()),
    ];
    for (name, value) in found.into_iter().filter(|(name, _)| entry.table.field(name).is_some()) {
        item.set(name, value);
    }
    for option in entry.table.fields().iter().filter(|option| lacks_option(&drive.slot, option.api_key())) {
        item.set(&*option.name, &prior[&*option.name]);
    }
    item
}

/// What follows `base-` in the name of a linked clone's volume, such as `9000-disk-0.qcow2`.
fn base(drive: &Drive) -> Option<&str> {
    Some(drive.name().split_once("base-")?.1.split_once('/')?.0)
}

pub fn adjust(table: &Table, plan: &mut Plan, memory: &Memory) {
    if let ([efi], true) = (plan.planned.items_mut("efidisk"), plan.prior["efidisk"].is_zero()) {
        for (name, default) in [("efitype", Value::from("4m")), ("pre_enrolled_keys", false.into())] {
            if plan.config["efidisk"][0][name].is_null() {
                efi.set(name, default);
            }
        }
    }
    if plan.prior.is_null() {
        return;
    }
    for family in [DRIVES, EFI] {
        forget_formats(table, &family, plan);
    }
    let (before, after) = (DRIVES.entries(table, &plan.prior), DRIVES.entries(table, &plan.planned));
    let undecided = ["disk", "disks"].iter().any(|name| plan.config[*name].has_unknown());
    // Telmate's own state lists the template's drives too, which such a clone keeps.
    let inherits = after.is_empty() && super::is_clone(&plan.planned) && !memory.made_here;
    let ignored: Vec<&String> = after.iter().filter(|entry| kind(entry) == IGNORE).map(|entry| &entry.slot).collect();
    let heeded = |entries: &[Entry]| -> std::collections::BTreeMap<String, Value> {
        entries
            .iter()
            .filter(|entry| !ignored.contains(&&entry.slot))
            .map(|entry| (entry.slot.clone(), entry.item.clone()))
            .collect()
    };
    // Ignoring a slot changes nothing. One that we recorded is written down all the same, so that it can be let go.
    let only_ignores = !ignored.is_empty() && !memory.made_here && heeded(&before) == heeded(&after);
    if !undecided && (inherits || only_ignores) {
        ["disk", "disks"].into_iter().for_each(|name| plan.planned.set(name, &plan.prior[name]));
    }
}

/// A format that is left out is the new storage's to choose when a volume moves.
fn forget_formats(table: &Table, family: &Family, plan: &mut Plan) {
    let (before, written) = (family.entries(table, &plan.prior), family.entries(table, &plan.config));
    let forget = |entry: &Entry| {
        let moves = before.iter().any(|old| old.slot == entry.slot && old.item["storage"] != entry.item["storage"]);
        let left_out = entry.variant.is_empty()
            && written.iter().any(|new| new.slot == entry.slot && new.item["format"].is_zero());
        Some(if moves && left_out { entry.item.clone().with("format", Value::Unknown) } else { entry.item.clone() })
    };
    family.edit(table, &mut plan.planned, &|_| None, &forget);
}

pub fn foresee(table: &Table, plan: &mut Plan, steps: &pve_guest::Plan) {
    let forget = |entry: &Entry| {
        let stale =
            ["id", "linked_disk_id"].into_iter().filter(|_| kind(entry) == DISK && renames(steps, Some(&entry.slot)));
        Some(stale.fold(entry.item.clone(), |item, name| item.with(name, Value::Unknown)))
    };
    DRIVES.edit(table, &mut plan.planned, &|_| None, &forget);
}
