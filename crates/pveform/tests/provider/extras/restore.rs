//! Guests made from a backup.

use super::*;
use crate::vm::{TYPE, VM, disk, networked, setting, vm};

const CONTAINER: &str = "proxmox_virtual_environment_container.subject";

/// Makes and backs up VM 9000.
async fn original(driver: &Driver) -> String {
    let config = networked(
        json!({"vm_id": 9000, "name": "shop", "description": "Orders: 100% é", "cpu": [{"cores": 3}], "disk": [disk("scsi0", 4)]}),
    );
    driver.apply(&format!("{TYPE}.original"), &config).await;
    back_up(&driver.sim, 9000).await
}

fn restored(archive: &str, settings: Json) -> Json {
    merged(&vm(json!({"restore": [{"file_id": archive}]})), &settings)
}

#[tokio::test(start_paused = true)]
async fn a_restored_vm_keeps_all_that_is_not_written() {
    let driver = Driver::new(sim!());
    let (sim, archive) = (&driver.sim, original(&driver).await);
    let config = restored(&archive, json!({"memory": [{"dedicated": 2048}], "disk": [disk("scsi0", 6)]}));
    assert!(driver.apply(VM, &config).await["primary_ipv4"].is_set());
    let [old, new] = [9000, 100].map(|id| sim.guest(id).unwrap());
    for key in ["name", "description", "cores", "agent"] {
        assert_eq!(new.config[key], old.config[key]);
    }
    assert_ne!(new.config["net0"], old.config["net0"]);
    assert!(setting(sim, "memory").await.contains("2048"));
    let volumes = sim.guest_volumes();
    let copy = volumes.iter().find(|volume| volume.data == new.data["scsi0"]).unwrap();
    assert_eq!((copy.origin, copy.size >> 30), (Some(old.data["scsi0"]), 6));

    let other = merged(&config, &json!({"restore": [{"file_id": "local:backup/vzdump-qemu-1.vma"}]}));
    assert_eq!(driver.plan(VM, &other).await.action, Action::Replace);
    driver.assert_no_changes(VM, &merged(&config, &json!({"restore": null}))).await;
    driver.forget(VM);
    driver.import(VM, "pve/100").await.unwrap();
    sim.take_requests();
    driver.apply(VM, &config).await;
    assert_eq!(take_writes(sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_can_keep_the_macs_and_choose_the_storage() {
    let driver = Driver::new(sim!());
    let archive = original(&driver).await;
    driver.apply(VM, &restored(&archive, json!({"restore": [{"unique": false, "datastore_id": "other"}]}))).await;
    assert_eq!(setting(&driver.sim, "net0").await, driver.sim.guest(9000).unwrap().config["net0"]);
    assert!(setting(&driver.sim, "scsi0").await.starts_with("other:"));
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_restored_is_refused_before_anything_is_made() {
    let driver = Driver::new(sim!());
    let archive = original(&driver).await;
    driver.sim.take_requests();
    for (address, config, message) in [
        (VM, restored(&archive, json!({"disk": [disk("scsi0", 2)]})), "cannot shrink"),
        (VM, restored(&archive, json!({"clone": [{"vm_id": 9000}]})), "clone"),
        (VM, restored("local:backup/vzdump-qemu-1-2020_01_01-00_00_00.vma", json!({})), "Could not restore a VM"),
        (CONTAINER, restored(&archive, json!({})), "the other kind of guest"),
    ] {
        driver.try_apply(address, &config).await.unwrap_err().assert_says(message);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    driver.try_apply(VM, &restored(&archive, json!({"vm_id": 9000}))).await.unwrap_err().assert_says("is taken");
}

#[tokio::test(start_paused = true)]
async fn a_restored_vm_gets_its_seed_again() {
    let driver = Driver::new(sim!());
    let config = seed::seeded(json!({}));
    driver.apply(VM, &config).await;
    let (archive, first) = (back_up(&driver.sim, 100).await, driver.sim.guest(100).unwrap().instance_id);
    driver.destroy(VM).await.unwrap();
    driver.apply(VM, &merged(&config, &json!({"restore": [{"file_id": archive, "unique": false}]}))).await;
    assert_eq!(driver.sim.guest(100).unwrap().instance_id, first);
    driver.destroy(VM).await.unwrap();
    driver.apply(VM, &restored(&archive, json!({}))).await;
    assert_eq!(setting(&driver.sim, "ide2").await, "");
}

#[tokio::test(start_paused = true)]
async fn a_container_is_restored_to_the_storage_that_it_was_on() {
    let driver = Driver::new(sim!());
    container(&driver.sim).await;
    let config = restored(&back_up(&driver.sim, 200).await, json!({"cpu": [{"cores": 2}]}));
    driver.apply(CONTAINER, &config).await;
    let [old, new] = [200, 100].map(|id| driver.sim.guest(id).unwrap());
    for key in ["hostname", "memory", "description", "unprivileged"] {
        assert_eq!(new.config[key], old.config[key]);
    }
    assert!(new.running && new.config["cores"] == "2" && new.config["net0"].contains("ip=dhcp"));
    assert!(["rootfs", "mp0"].iter().all(|slot| new.config[*slot].starts_with("local-lvm:vm-100-")));
    driver.assert_no_changes(CONTAINER, &merged(&config, &json!({"restore": null}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_restore_is_resumed_and_leaves_one_guest() {
    for fault in [Fault::Refused, Fault::RequestLost, Fault::ReplyLost, Fault::TimedOut, Fault::TaskFails] {
        let driver = Driver::new(sim!());
        let config = restored(&original(&driver).await, json!({"vm_id": null}));
        driver.sim.inject(On::request("POST", "/nodes/pve/qemu"), fault);
        _ = driver.try_apply(VM, &config).await;
        driver.apply(VM, &config).await;
        assert_eq!((driver.sim.guests().len(), driver.sim.guest_volumes().len()), (2, 2));
    }
}
