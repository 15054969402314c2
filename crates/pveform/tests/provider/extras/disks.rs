//! `proxmox_disk`.

use super::*;
use crate::vm::{VM, assert_warned, data_in, setting, vm};

const DISK: &str = "proxmox_disk.data";

fn lasting(settings: Json) -> Json {
    merged(&json!({"node_name": "pve", "datastore_id": "local-lvm", "name": "data", "size": 2}), &settings)
}

fn holding(disk: &Value, settings: Json) -> Json {
    let block = json!({"interface": "scsi1", "datastore_id": disk["datastore_id"].text(), "path_in_datastore": disk["path_in_datastore"].text()});
    merged(&vm(json!({"disk": [block]})), &settings)
}

/// Each lasting disk's data and GiB.
fn kept(sim: &Sim) -> Vec<(u64, u64)> {
    let volumes = sim.guest_volumes().into_iter();
    volumes.filter(|volume| volume.volid.contains("-keep-")).map(|volume| (volume.data, volume.size >> 30)).collect()
}

#[tokio::test]
async fn the_example_grows_its_disk_and_rebuilds_the_vm_around_it() {
    let cli = Cli::new(sim!()).await;
    cli.apply(&example("lasting-disk")).await;
    let data = data_in(&cli.sim, "scsi1");
    cli.apply(&example("lasting-disk").replace("= 20", "= 30")).await;
    assert_eq!(cli.sim.guest(100).unwrap().boots, 1);
    cli.run(&["apply", "-auto-approve", "-replace=proxmox_virtual_environment_vm.db"]).await.success();
    assert_eq!(cli.sim.guests()[0].data["scsi1"], data);
    assert_eq!(kept(&cli.sim), [(data, 30)]);
    cli.destroy().await;
    assert_eq!(cli.sim.guest_volumes(), []);
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_disk() {
    EveryField::new("proxmox_disk", lasting(json!({"datastore_id": "other"})))
        .import_id(|state| format!("pve/{}", state["id"]))
        .tested_elsewhere(["node_name", "size"])
        .sample("datastore_id", "local-lvm", "shared")
        .sample("name", "logs", "db_2")
        .sample("owner_id", 9990, 9991)
        .run(&Driver::new(sim!()))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_disk_grows_with_or_without_a_vm_and_never_shrinks() {
    let driver = Driver::new(sim!());
    driver.apply(DISK, &lasting(json!({}))).await;
    let data = kept(&driver.sim)[0].0;
    let disk = driver.apply(DISK, &lasting(json!({"size": 3}))).await;
    assert_eq!((kept(&driver.sim), driver.sim.guests().len()), (vec![(data, 3)], 0));

    let sized = |size: u32| holding(&disk, json!({"disk": [{"size": size}]}));
    driver.apply(VM, &sized(3)).await;
    assert_eq!(driver.plan(VM, &sized(4)).await.action, Action::Update);
    driver.apply(DISK, &lasting(json!({"size": 4}))).await;
    driver.apply(VM, &sized(4)).await;
    assert!(setting(&driver.sim, "scsi1").await.contains("size=4G"));
    driver.try_plan(DISK, &lasting(json!({}))).await.unwrap_err().assert_says("cannot shrink");
}

#[tokio::test(start_paused = true)]
async fn an_attached_disk_is_not_destroyed() {
    let driver = Driver::new(sim!());
    let disk = driver.apply(DISK, &lasting(json!({}))).await;
    driver.apply(VM, &holding(&disk, json!({}))).await;
    driver.destroy(DISK).await.unwrap_err().assert_says("attached to VM 100");
    let template = holding(&disk, json!({"template": true}));
    driver.try_plan(VM, &template).await.unwrap_err().assert_says("A template cannot have");
    driver.apply(VM, &vm(json!({}))).await;
    assert_eq!(kept(&driver.sim).len(), 1);
    driver.destroy(DISK).await.unwrap();
    assert_eq!(kept(&driver.sim), []);
}

#[tokio::test(start_paused = true)]
async fn a_vm_that_gets_the_owners_id_cannot_take_the_disk_with_it() {
    let driver = Driver::new(sim!());
    let disk = driver.apply(DISK, &lasting(json!({"owner_id": 100}))).await;
    let before = kept(&driver.sim);
    driver.try_apply(VM, &holding(&disk, json!({}))).await.unwrap_err().assert_says("Give the VM another id");
    assert_eq!(driver.apply(VM, &holding(&disk, json!({"vm_id": null}))).await["vm_id"], 101);
    driver.destroy(VM).await.unwrap();

    driver.apply(VM, &vm(json!({}))).await;
    driver.try_plan(VM, &holding(&disk, json!({}))).await.unwrap_err().assert_says("Give the VM another id");
    driver.destroy(VM).await.unwrap();
    assert_warned(&driver, &["is a disk of its own"]);

    driver.apply(VM, &vm(json!({}))).await;
    crate::vm::edit(&driver.sim, json!({"scsi2": disk["id"].text()})).await;
    driver.destroy(VM).await.unwrap_err().assert_says("is meant to last");
    assert_eq!(kept(&driver.sim), before);
}

#[tokio::test(start_paused = true)]
async fn only_a_shared_disk_survives_a_new_node() {
    for (storage, action) in [("shared", Action::Update), ("local-lvm", Action::Replace)] {
        let driver = Driver::new(sim!(nodes: 2));
        driver.apply(DISK, &lasting(json!({"datastore_id": storage}))).await;
        let moved = lasting(json!({"datastore_id": storage, "node_name": "pve2"}));
        assert_eq!(driver.plan(DISK, &moved).await.action, action);
        assert_eq!(driver.take_warnings().concat().contains("data lost"), action == Action::Replace);
        driver.apply(DISK, &moved).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_is_not_ours_is_neither_taken_nor_imported_unprotected() {
    let driver = Driver::new(sim!());
    driver.apply(DISK, &lasting(json!({}))).await;
    let second = "proxmox_disk.second";
    driver
        .try_apply(second, &lasting(json!({})))
        .await
        .unwrap_err()
        .assert_says("import it with the id pve/local-lvm:vm-999999999-keep-data");
    assert!(driver.state(second).is_null());
    driver.import(second, "pve/local-lvm:vm-100-disk-0").await.unwrap_err().assert_says("rename it");
}

#[tokio::test(start_paused = true)]
async fn any_failed_request_can_be_resumed() {
    let faults = [Fault::Refused, Fault::RequestLost, Fault::ReplyLost, Fault::TaskFails];
    for (fault, nth) in faults.iter().flat_map(|fault| (1..=18).map(move |nth| (fault, nth))) {
        eprintln!("{fault:?} at request {nth}");
        let driver = Driver::new(sim!());
        let mut sizes = Vec::new();
        for size in [2, 3] {
            driver.sim.inject(On::nth(nth), fault.clone());
            _ = driver.try_apply(DISK, &lasting(json!({"size": size}))).await;
            driver.sim.clear_faults();
            driver.sim.settle().await;
            driver.apply(DISK, &lasting(json!({"size": size}))).await;
            sizes.extend(kept(&driver.sim));
        }
        assert_eq!(sizes, [(sizes[0].0, 2), (sizes[0].0, 3)]);
        driver.sim.inject(On::nth(nth), fault.clone());
        _ = driver.destroy(DISK).await;
        driver.sim.clear_faults();
        driver.sim.settle().await;
        driver.destroy(DISK).await.unwrap();
        assert_eq!((kept(&driver.sim).len(), driver.sim.guests().len()), (0, 0));
    }
}
