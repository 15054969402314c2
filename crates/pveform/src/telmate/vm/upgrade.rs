//! Gives the state of Telmate 2.9 and the early 3.0 release candidates the shape that `migrate` gives their
//! configurations. The refresh that follows reads the values.

use super::super::slots::graft;
use super::cpu::LEGACY;
use crate::prelude::*;

pub fn upgrade(mut state: Value) -> Value {
    for name in ["network", "usb"] {
        for (position, device) in
            state.items_mut(name).iter_mut().enumerate().filter(|(_, device)| device["id"].is_null())
        {
            device.set("id", position);
        }
    }
    for (position, disk) in state.items_mut("disk").iter_mut().enumerate() {
        if pve_guest::keys::BUSES.contains(&disk["type"].text()) {
            let number = disk["slot"].as_int().filter(|slot| *slot > 0).unwrap_or(position);
            disk.set("slot", format!("{}{number}", disk["type"]));
            disk.set("type", "disk");
        }
    }
    if let Value::String(model) = state["cpu"].clone() {
        // Depending on the number of disks, 2.9 lists the CD-ROM or the cloud-init drive as one more.
        let is_disk = |disk: &&Value| {
            disk["type"] != "disk" || (disk["format"] != "iso" && (disk["slot"] != "ide2" || disk["size"] != "4M"))
        };
        let disks: Value = state["disk"].items().iter().filter(is_disk).collect();
        state.set("disk", disks);
        // The configuration keeps `cores` and the like unless it also named the model, so the state needs both forms.
        state.set("cpu_type", model);
        state.set("cpu", [Value::object(LEGACY.map(|(old, new)| (new, state[old].clone())))]);
        add_implicit_drive(&mut state);
    }
    state
}

/// The CLI has already dropped `iso` and `cloudinit_cdrom_storage`, so this names the slot that they stood for. The
/// refresh lets go of it if it is empty.
fn add_implicit_drive(state: &mut Value) {
    let uses_cloud_init =
        ["ipconfig0", "ciuser", "cipassword", "cicustom", "sshkeys"].iter().any(|name| !state[*name].is_zero());
    let branch = |name: &str, inner: Value| Value::from([Value::empty().with(name, inner)]);
    let has_tree = !state["disks"].is_zero();
    let cdrom = (!super::is_clone(state)).then_some(("ide2", "cdrom"));
    let cloud_init = uses_cloud_init.then_some((if has_tree { "ide3" } else { "ide2" }, "cloudinit"));
    for (slot, kind) in cdrom.into_iter().chain(cloud_init) {
        if has_tree {
            graft(state, "disks", &branch("ide", branch(slot, branch(kind, [Value::empty()].into()))));
        } else if state["disk"].items().iter().all(|disk| disk["slot"] != slot) {
            let drive = Value::empty().with("slot", slot).with("type", kind);
            let disks: Value = state["disk"].items().iter().chain([&drive]).collect();
            state.set("disk", disks);
        }
    }
}
