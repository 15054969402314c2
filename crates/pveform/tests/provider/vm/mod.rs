//! bpg's VM.

mod addresses;
mod cases;
mod cluster;
mod drift;
mod drives;
mod errors;
mod fields;
mod founding;
mod omissions;
mod parallel;
mod power;
mod unknowns;

use crate::harness::*;

pub const TYPE: &str = "proxmox_virtual_environment_vm";
pub const VM: &str = "proxmox_virtual_environment_vm.subject";
pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG64mHT/2rUKEd9IBk5/sFln9wdEkIdESCeZNt/5ut2h a@example.invalid";

/// VM 100 on `pve`, with these further settings.
pub fn vm(settings: Json) -> Json {
    merged(&json!({"node_name": "pve", "vm_id": 100}), &settings)
}

/// The same with an agent and a NIC, so that it gets an address.
pub fn networked(settings: Json) -> Json {
    merged(&vm(json!({"agent": [{"enabled": true}], "network_device": [{"bridge": "vmbr0"}]})), &settings)
}

pub fn disk(slot: &str, gib: u32) -> Json {
    json!({"interface": slot, "size": gib})
}

/// Makes template 9000: UEFI and q35, with an agent, a NIC, cloud-init and a tuned 4 GiB disk on `storage`.
pub async fn template_on(sim: &Sim, storage: &str) {
    let params = json!({
        "vmid": 9000, "name": "golden", "description": "Rebuilt monthly", "ostype": "l26", "agent": "1", "bios": "ovmf",
        "machine": "q35", "cores": 2, "cpu": "host", "memory": 1024, "scsihw": "virtio-scsi-single", "boot": "order=scsi0",
        "scsi0": format!("{storage}:4,discard=on,iothread=1"), "efidisk0": format!("{storage}:1,efitype=4m"),
        "ide2": format!("{storage}:cloudinit"), "ipconfig0": "ip=dhcp", "net0": "virtio,bridge=vmbr0",
    });
    sim.call("POST", "/nodes/pve/qemu", params).await.unwrap();
    sim.call("POST", "/nodes/pve/qemu/9000/template", Json::Null).await.unwrap();
}

pub async fn template(sim: &Sim) {
    template_on(sim, "local-lvm").await;
}

pub fn node_of(sim: &Sim, id: u32) -> Option<String> {
    Some(sim.guest(id)?.node)
}

fn config_path(sim: &Sim) -> String {
    format!("/nodes/{}/qemu/100/config", node_of(sim, 100).expect("VM 100 exists"))
}

pub async fn config(sim: &Sim) -> Json {
    get(sim, &config_path(sim)).await
}

/// The text of one key of VM 100, which is empty if the key is absent.
pub async fn setting(sim: &Sim, key: &str) -> String {
    let value = config(sim).await[key].take();
    value.as_str().map_or_else(
        || {
            if value.is_null() { String::new() } else { value.to_string() }
        },
        str::to_owned,
    )
}

/// Changes VM 100 behind the provider's back.
pub async fn edit(sim: &Sim, params: Json) {
    sim.call("PUT", &config_path(sim), params).await.unwrap();
}

pub fn is_running(sim: &Sim) -> bool {
    sim.guest(100).unwrap().running
}

pub fn pending(sim: &Sim) -> Vec<String> {
    sim.guest(100).unwrap().pending.into_keys().collect()
}

/// What the volume in a slot of guest 100 holds, which no move or rename changes.
pub fn data_in(sim: &Sim, slot: &str) -> u64 {
    sim.guest(100).unwrap().data[slot]
}

/// The power actions since the log was last taken. Empties the log.
pub fn take_power_calls(sim: &Sim) -> Vec<String> {
    take_writes(sim).iter().filter_map(|write| Some(write.split_once("/status/")?.1.to_owned())).collect()
}

#[track_caller]
pub fn assert_warned(driver: &Driver, parts: &[&str]) {
    let warnings = driver.take_warnings();
    assert!(
        warnings.iter().any(|warning| parts.iter().all(|part| warning.contains(part))),
        "no warning has {parts:?}: {warnings:#?}"
    );
}
