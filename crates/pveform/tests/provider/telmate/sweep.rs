//! The fault sweep, in this dialect.

use super::*;
use crate::sweep::Operation;

async fn nothing(_: &Sim) {}

fn server() -> Json {
    vm(json!({"agent": 1, "skip_ipv6": true, "network": card(), "disk": [disk("scsi0", "4G"), disk("scsi1", "1G")]}))
}

#[tokio::test(start_paused = true)]
async fn cloning_a_vm_by_name_into_ha() {
    let config =
        merged(&server(), &json!({"clone": "golden", "vmid": null, "hastate": "started", "disk": [{"size": "6G"}]}));
    Operation::new(VM, None, config).sweep(template).await;
}

#[tokio::test(start_paused = true)]
async fn updating_and_migrating_a_vm() {
    let mut after = merged(&server(), &json!({"target_node": "pve2", "memory": 1024}));
    after["disk"] = json!([disk("scsi0", "6G"), disk("scsi2", "2G")]);
    Operation::new(VM, server(), after).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn destroying_a_vm_under_ha() {
    Operation::new(VM, vm(json!({"hastate": "started"})), None).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn creating_a_container() {
    Operation::new(LXC, None, lxc(json!({"start": true}))).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn updating_a_container() {
    let mount = merged(&volume("1G"), &json!({"slot": "mp0", "guest_path": "/srv"}));
    let after = lxc_guest(json!({"root_mount": [{"storage": "other", "size": "3G"}], "mount": [mount]}));
    Operation::new(LXC_GUEST, lxc_guest(json!({})), after).sweep(nothing).await;
}
