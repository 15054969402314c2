//! Decides when a VM's own cloud-init seed is replaced, and whether the VM has to read it again.

use super::volumes::cloud_init_slot;
use super::{Edit, Step, Work};
use crate::observed::boot_order;
use crate::seed::Outset;
use crate::{Observed, Problem, Spec};

/// Comes after the other comparisons, since the seed is rendered from the settings that they write.
pub(super) fn compare(spec: &Spec, guest: &Observed, work: &mut Work) -> Result<(), Problem> {
    let Some(seed) = spec.seed.value() else {
        return Ok(());
    };
    let slot = cloud_init_slot(seed.slot.as_deref(), spec, guest)?;
    let held = guest.drive(&slot);
    let is_free =
        |drive: &crate::Drive| drive.volume == "none" || drive.is_cloud_init() || drive.seed_owner().is_some();
    if let Some(drive) = held.as_ref().filter(|drive| !is_free(drive)) {
        // A medium that the spec removes can simply be swapped.
        if drive.is_data() || work.edit.take_if(&slot, true).is_none() {
            return Err(Problem::new(
                &slot,
                format!("{slot} of {} already holds {}", guest.place, drive.volume),
                "Give the cloud-init data a free interface, or empty that one first.",
            ));
        }
    }
    let outset = seed.outset.clone().unwrap_or_else(|| outset(guest, &slot));

    let mut future = guest.as_seeded(spec);
    for (key, value) in work.edit.iter() {
        match value {
            Some(value) => future.config.insert(key.to_owned(), value.to_owned()),
            None => future.config.remove(key),
        };
    }
    let storage = seed.storage.as_deref().unwrap_or("local");
    let volume = format!("{storage}:{}", seed.file_name(&future));
    // Proxmox refuses to migrate a VM that has an ISO on local storage.
    let migrates = spec.node.iter().any(|node| *node != guest.place.node);
    let ejected = guest.seed_drive().filter(|drive| migrates && !outset.shared && drive.slot == slot);
    if let Some(drive) = &ejected {
        let mut eject = Edit::default();
        eject.put(&drive.slot, Some("none,media=cdrom".to_owned()));
        work.eject = Some(Step::Configure(eject));
    }
    if ejected.is_some() || outset.lost || held.as_ref().is_none_or(|drive| drive.volume != volume) {
        work.imports.push(Step::InsertSeed { slot: slot.clone(), volume });
    }

    // As with Proxmox's own drive, a new name waits for the next start.
    match &outset.name {
        Some(name) => future.config.insert("name".to_owned(), name.clone()),
        None => future.config.remove("name"),
    };
    work.reseeds = !outset.stopped && outset.digest != Some(seed.digest(&future));
    work.offline.extend(guest.cloud_init_drive().map(|drive| drive.slot));

    // Proxmox appends each CD-ROM that is written to the boot order.
    let mut order = guest.boot_order();
    if !outset.in_boot_order && order.contains(&slot) && !spec.settings.contains_key("boot") {
        order.retain(|device| *device != slot);
        work.edit.put("boot", Some(format!("order={}", order.join(";"))));
    }
    Ok(())
}

/// As much of the outset as a configuration shows.
pub(crate) fn outset(guest: &Observed, slot: &str) -> Outset {
    let read = guest.seed_drive().filter(|drive| guest.in_force(&drive.slot).is_some());
    Outset {
        digest: read.and_then(|drive| drive.seed_digest().map(str::to_owned)),
        name: guest.get("name").map(str::to_owned),
        in_boot_order: boot_order(guest.in_force("boot")).iter().any(|device| device == slot),
        shared: false,
        lost: false,
        stopped: false,
    }
}
