//! `proxmox_snapshot`.

use std::time::Duration;

use super::*;
use crate::vm::{VM, disk, vm};

const SNAPSHOT: &str = "proxmox_snapshot.subject";

async fn with_vm(sim: Sim) -> Driver {
    let driver = Driver::new(sim);
    driver.apply(VM, &vm(json!({"disk": [disk("scsi0", 1)]}))).await;
    driver
}

#[tokio::test]
async fn the_example_snapshots_a_vm_and_restores_its_backup() {
    let cli = Cli::new(sim!()).await;
    cli.apply(&example("snapshots")).await;
    assert_eq!(snapshot_names(&cli.sim, "qemu/100").await, ["installed"]);
    cli.write("terraform.tfvars", &format!("backup = {:?}", back_up(&cli.sim, 100).await));
    cli.apply(&example("snapshots")).await;
    assert_eq!(cli.sim.guest(101).unwrap().config["name"], "app-rehearsal");
    cli.destroy().await;
    assert_eq!(cli.sim.guest_volumes(), []);
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_snapshot() {
    let driver = with_vm(sim!()).await;
    container(&driver.sim).await;
    EveryField::new("proxmox_snapshot", json!({"vm_id": 100, "name": "base"}))
        .sample("vm_id", 200, 100)
        .sample("name", "first", "Second_2")
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn several_are_taken_of_one_container_at_once_but_without_memory() {
    let driver = Driver::new(sim!(timing: Timing::Realistic));
    container(&driver.sim).await;
    let all = ["one", "three", "two"]
        .map(|name| (format!("proxmox_snapshot.{name}"), json!({"vm_id": 200, "name": name, "description": "é\n"})));
    driver.try_apply_all(&all).await.unwrap();
    assert_eq!(snapshot_names(&driver.sim, "lxc/200").await, ["one", "three", "two"]);
    driver.assert_no_changes(&all[0].0, &all[0].1).await;
    let with_memory = json!({"vm_id": 200, "name": "four", "include_memory": true});
    driver.try_apply(SNAPSHOT, &with_memory).await.unwrap_err().assert_says("Leave include_memory out");
}

#[tokio::test(start_paused = true)]
async fn somebody_elses_snapshot_of_the_same_name_is_left_alone() {
    let driver = with_vm(sim!()).await;
    let config = json!({"vm_id": 100, "name": "base"});
    driver.apply(SNAPSHOT, &config).await;
    let ours = driver.instance(SNAPSHOT);
    driver.destroy(SNAPSHOT).await.unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    driver.sim.call("POST", "/nodes/pve/qemu/100/snapshot", json!({"snapname": "base"})).await.unwrap();
    driver.try_apply(SNAPSHOT, &config).await.unwrap_err().assert_says("import that snapshot");
    driver.save(SNAPSHOT, ours);
    driver.destroy(SNAPSHOT).await.unwrap();
    assert_eq!(snapshot_names(&driver.sim, "qemu/100").await, ["base"]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_goes_with_its_guest() {
    let driver = with_vm(sim!()).await;
    let config = json!({"vm_id": 100, "name": "base"});
    driver.apply(SNAPSHOT, &config).await;
    driver.destroy(VM).await.unwrap();
    assert!(driver.refresh(SNAPSHOT).await.unwrap().is_null());
    driver.try_apply(SNAPSHOT, &config).await.unwrap_err().assert_says("Guest 100 does not exist");
}

#[tokio::test(start_paused = true)]
async fn a_lost_request_or_reply_is_got_over() {
    for fault in [Fault::RequestLost, Fault::ReplyLost] {
        let driver = with_vm(sim!()).await;
        driver.sim.inject(On::request("POST", "*/snapshot"), fault.clone());
        driver.sim.inject(On::request("DELETE", "*/snapshot/*"), fault);
        driver.apply(SNAPSHOT, &json!({"vm_id": 100, "name": "base"})).await;
        driver.destroy(SNAPSHOT).await.unwrap();
        assert_eq!(snapshot_names(&driver.sim, "qemu/100").await, [""; 0]);
    }
}
