//! Telmate's guests.

mod cases;
mod cluster;
mod containers;
mod drives;
mod fields;
mod machine;
mod old_states;
mod sweep;

use crate::harness::*;
use crate::vm::{KEY, data_in};

pub const VM: &str = "proxmox_vm_qemu.subject";
pub const LXC: &str = "proxmox_lxc.subject";
pub const LXC_GUEST: &str = "proxmox_lxc_guest.subject";

/// VM 100 on `pve`, with these further settings.
pub fn vm(settings: Json) -> Json {
    merged(&json!({"target_node": "pve", "vmid": 100, "name": "subject"}), &settings)
}

/// The same as a clone of [`template`].
pub fn clone(settings: Json) -> Json {
    merged(&vm(json!({"clone": "golden"})), &settings)
}

pub fn lxc(settings: Json) -> Json {
    let base = json!({"target_node": "pve", "vmid": 100, "ostemplate": "local:vztmpl/tiny.tar.gz", "unprivileged": true, "rootfs": [volume("2G")]});
    merged(&base, &settings)
}

pub fn lxc_guest(settings: Json) -> Json {
    let base = json!({"target_node": "pve", "guest_id": 100, "template": [{"storage": "local", "file": "tiny.tar.gz"}], "unprivileged": true, "root_mount": [volume("2G")]});
    merged(&base, &settings)
}

pub fn volume(size: &str) -> Json {
    json!({"storage": "local-lvm", "size": size})
}

pub fn disk(slot: &str, size: &str) -> Json {
    merged(&volume(size), &json!({"slot": slot}))
}

pub fn card() -> Json {
    json!([{"id": 0, "model": "virtio", "bridge": "vmbr0"}])
}

/// Makes template 9000, `golden`, which boots from a 4 GiB `scsi0` and has a second disk and a cloud-init drive.
pub async fn template(sim: &Sim) {
    let params = json!({
        "vmid": 9000, "name": "golden", "ostype": "l26", "agent": "1", "memory": 1024, "boot": "order=scsi0;net0", "serial0": "socket",
        "scsi0": "local-lvm:4", "scsi1": "local-lvm:1", "ide2": "local-lvm:cloudinit", "net0": "virtio,bridge=vmbr0",
    });
    sim.call("POST", "/nodes/pve/qemu", params).await.unwrap();
    sim.call("POST", "/nodes/pve/qemu/9000/template", Json::Null).await.unwrap();
}

/// The value in force of one key of guest 100, which is empty if the key is absent.
fn setting(sim: &Sim, key: &str) -> String {
    sim.guest(100).unwrap().config.remove(key).unwrap_or_default()
}

#[track_caller]
fn assert_warned(driver: &Driver, text: &str) {
    let warnings = driver.take_warnings();
    assert!(warnings.iter().any(|warning| warning.contains(text)), "no warning has {text:?}: {warnings:#?}");
}

async fn update(driver: &Driver, address: &str, config: &Json) -> Value {
    assert_eq!(driver.plan(address, config).await.action, Action::Update);
    driver.apply(address, config).await
}
