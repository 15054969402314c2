//! What is particular to VMs: hot-plug and the boot order.

use super::settings::differing;
use super::{Effect, Work};
use crate::observed::boot_order;
use crate::{Kind, Observed, Problem, Spec, Want, keys};

/// Keeps the boot order true to the devices that will exist.
pub(super) fn keep_boot_order(spec: &Spec, guest: &Observed, work: &mut Work) -> Result<(), Problem> {
    // Creating a VM is the one write whose boot order Proxmox does not check.
    if guest.get("digest").is_none() {
        return Ok(());
    }
    let remains = |work: &Work, device: &str| {
        work.writes().filter(|(key, _)| *key == device).last().map_or(guest.get(device), |(_, value)| value).is_some()
    };
    let rewritten = work.edit.get("boot").map(boot_order);
    let order = rewritten.clone().unwrap_or_else(|| guest.boot_order());
    if spec.settings.get("boot").and_then(Want::value).is_some() {
        let leaves = |device: &&String| !remains(work, device) && (rewritten.is_some() || guest.get(device).is_some());
        return order.iter().find(leaves).map_or(Ok(()), |device| {
            let summary = format!("The boot order of {} names {device}, which it will not have", guest.place);
            Err(Problem::new("boot", summary, format!("Remove {device} from the boot order, or add that device.")))
        });
    }
    // Proxmox drops a device from the order when its slot is emptied, even if only for a moment.
    if order.iter().any(|device| work.reattached.contains_key(device)) {
        let renamed = order.iter().map(|device| work.reattached.get(device).unwrap_or(device));
        let order: Vec<&str> = renamed.map(String::as_str).filter(|device| remains(work, device)).collect();
        work.edit.put("boot", Some(format!("order={}", order.join(";"))));
    }
    Ok(())
}

/// What writing `after` to `key` does to the running VM (qemu-server, `vmconfig_hotplug_pending`).
pub(super) fn effect(guest: &Observed, key: &str, after: Option<&str>) -> Effect {
    let before = guest.in_force(key);
    let changed = before.zip(after).map(|(before, after)| differing(Kind::Vm, key, before, after));
    let changes_only =
        |live: &[&str]| changed.as_ref().is_some_and(|names| names.iter().all(|name| live.contains(&name.as_str())));
    let megabytes = |memory: Option<&str>| keys::parse(Kind::Vm, key, memory?).get("current")?.parse::<u64>().ok();
    let live = match keys::family(key) {
        "name" | "description" | "tags" | "onboot" | "startup" | "protection" | "shares" | "hookscript"
        | "vmstatestorage" | "migrate_speed" | "migrate_downtime" | "cpulimit" | "cpuunits" => true,
        // Proxmox stores these at once, but the guest reads them only while it boots.
        _ if keys::is_cloud_init(key) => guest.cloud_init_drive().is_none(),
        "balloon" => (before == Some("0")) == (after == Some("0")),
        // Taking memory away fails whenever the guest is using it.
        "memory" => allows(guest, "memory") && megabytes(after) > megabytes(before),
        "vcpus" => allows(guest, "cpu"),
        "tablet" => allows(guest, "usb"),
        "usb" => allows(guest, "usb") && matches!(guest.in_force("ostype"), Some("l26" | "win8" | "win10" | "win11")),
        "hotplug" => ![before, after].into_iter().flatten().any(|list| list.contains("cpu") || list.contains("memory")),
        "agent" => changes_only(&["fstrim_cloned_disks"]),
        "net" => {
            allows(guest, "network") || changes_only(&["bridge", "tag", "trunks", "firewall", "rate", "link_down"])
        }
        _ if keys::is_bus_slot(key) => return drive_effect(guest, key, after, changed),
        _ => false,
    };
    if live { Effect::Live } else { Effect::AtNextStart }
}

fn drive_effect(guest: &Observed, slot: &str, after: Option<&str>, changed: Option<Vec<String>>) -> Effect {
    const AT_START: [&str; 9] = ["aio", "cache", "discard", "iothread", "queues", "ssd", "ro", "product", "vendor"];
    let boots_from_it = boot_order(guest.in_force("boot")).iter().any(|device| device == slot);
    let is_cloud_init = after.is_some_and(|value| value.contains(":cloudinit"))
        || guest.drive(slot).is_some_and(|drive| drive.is_cloud_init());
    match changed {
        _ if is_cloud_init && after.is_some() => Effect::Offline,
        Some(names) if names.iter().any(|name| AT_START.contains(&name.as_str())) => Effect::AtNextStart,
        Some(_) => Effect::Live,
        None if !hot_plugs(guest, slot) => Effect::AtNextStart,
        None if after.is_none() && boots_from_it => Effect::Offline,
        None => Effect::Live,
    }
}

pub(super) fn hot_plugs(guest: &Observed, slot: &str) -> bool {
    matches!(keys::family(slot), "scsi" | "virtio") && allows(guest, "disk")
}

fn allows(guest: &Observed, feature: &str) -> bool {
    let features = guest.in_force("hotplug").filter(|list| *list != "1").unwrap_or("network,disk,usb");
    keys::words(features).contains(&feature)
}
