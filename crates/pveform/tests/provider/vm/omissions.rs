//! What a configuration leaves out, or no longer has right, costs no data.

use tf_plugin::Instance;

use super::*;
use crate::container::{CT, container};

/// Leaves the state as bpg would have written it, with nothing remembered beside it.
fn as_if_by_bpg(driver: &Driver, address: &str) {
    let state = driver.state(address);
    let private = Default::default();
    driver.save(address, Instance { state, private });
}

#[tokio::test(start_paused = true)]
async fn a_template_is_never_started_in_the_state() {
    let guests = [(VM, vm(json!({"template": true}))), (CT, container(json!({"template": true})))];
    for (address, config) in guests {
        let driver = Driver::new(sim!());
        let made = driver.try_apply(address, &config).await.unwrap();
        assert_eq!(made["started"], false);
        driver.assert_no_changes(address, &config).await;
        let imported = driver.import(address, "pve/100").await.unwrap();
        assert_eq!(imported["started"], false);

        driver.destroy(address).await.unwrap();
        let running = merged(&config, &json!({"template": null}));
        assert_eq!(driver.apply(address, &running).await["started"], true);
        let converted = driver.try_apply(address, &config).await.unwrap();
        assert_eq!(converted["started"], false);
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_whose_own_name_is_written_out_moves_with_its_data() {
    let driver = Driver::new(sim!());
    let on = |storage: &str| {
        let disk = json!({"interface": "scsi0", "datastore_id": storage, "path_in_datastore": "vm-100-disk-0"});
        vm(json!({"disk": [disk]}))
    };
    let first = vm(json!({"disk": [disk("scsi0", 1)]}));
    driver.apply(VM, &first).await;
    let data = data_in(&driver.sim, "scsi0");
    driver.assert_no_changes(VM, &on("local-lvm")).await;
    driver.apply(VM, &on("other")).await;
    assert!(setting(&driver.sim, "scsi0").await.starts_with("other:"));
    assert_eq!(data_in(&driver.sim, "scsi0"), data);
    assert_warned(&driver, &["VM 100", "path_in_datastore", "vm-100-disk-0"]);
}

#[tokio::test(start_paused = true)]
async fn naming_a_volume_that_does_not_exist_leaves_the_old_one_attached() {
    let driver = Driver::new(sim!());
    let first = networked(json!({"disk": [disk("scsi0", 1)]}));
    driver.apply(VM, &first).await;
    let before = config(&driver.sim).await;
    let typo = json!({"disk": [{"path_in_datastore": "vm-777-disk-0"}]});
    let failure = driver.try_apply(VM, &merged(&first, &typo)).await;
    failure.unwrap_err().assert_says("vm-777-disk-0");
    let after = config(&driver.sim).await;
    assert_eq!((&after["scsi0"], &after["boot"]), (&before["scsi0"], &before["boot"]));
    driver.assert_no_changes(VM, &first).await;
}

#[tokio::test(start_paused = true)]
async fn a_clone_keeps_its_uefi_variables_unless_another_kind_is_written() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let clone = vm(json!({"clone": [{"vm_id": 9000}], "efi_disk": [{"datastore_id": "other"}]}));
    assert_eq!(driver.apply(VM, &clone).await["efi_disk"][0]["type"], "4m");
    assert_eq!(setting(&driver.sim, "unused0").await, "");
}

#[tokio::test(start_paused = true)]
async fn an_efi_disk_that_only_bpgs_state_names_stays() {
    let driver = Driver::new(sim!());
    let with_disk = vm(json!({"bios": "ovmf", "efi_disk": [{"type": "4m"}]}));
    driver.apply(VM, &with_disk).await;
    as_if_by_bpg(&driver, VM);
    let without = vm(json!({"bios": "ovmf"}));
    driver.assert_no_changes(VM, &without).await;
}

#[tokio::test(start_paused = true)]
async fn cloud_init_values_that_bpg_read_from_a_clone_stay_until_they_are_emptied() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let with = |account: Json| vm(json!({"clone": [{"vm_id": 9000}], "initialization": [{"user_account": [account]}]}));
    let as_read = with(json!({"username": "debian", "keys": [KEY]}));
    driver.apply(VM, &as_read).await;
    as_if_by_bpg(&driver, VM);
    let written = with(json!({"keys": [KEY]}));
    driver.assert_no_changes(VM, &written).await;
    driver.apply(VM, &with(json!({"keys": []}))).await;
    assert_eq!(setting(&driver.sim, "ciuser").await, "debian");
    assert_eq!(setting(&driver.sim, "sshkeys").await, "");
}

#[tokio::test(start_paused = true)]
async fn the_nodes_own_cdrom_drive_blocks_a_migration_in_the_plan() {
    let driver = Driver::new(sim!(nodes: 2)).as_root();
    let on = |node: &str, cdrom: Json| vm(json!({"node_name": node, "cdrom": [cdrom]}));
    driver.apply(VM, &on("pve", json!({}))).await;
    let failure = driver.try_plan(VM, &on("pve2", json!({}))).await;
    failure.unwrap_err().assert_says("ide3 ties it to the node");
    let ejected = on("pve2", json!({"file_id": "none"}));
    driver.apply(VM, &ejected).await;
}

#[tokio::test(start_paused = true)]
async fn an_imported_container_is_made_privileged_only_if_that_is_written() {
    let driver = Driver::new(sim!());
    let with = |unprivileged: Json| container(json!({"unprivileged": unprivileged}));
    driver.apply(CT, &with(json!(true))).await;
    driver.import(CT, "pve/100").await.unwrap();
    let planned = driver.plan(CT, &with(Json::Null)).await;
    assert_ne!(planned.action, Action::Replace);
    let planned = driver.plan(CT, &with(json!(false))).await;
    assert_eq!(planned.action, Action::Replace);
}

#[tokio::test(start_paused = true)]
async fn an_ha_guest_that_moved_before_the_switch_is_not_rebuilt() {
    let driver = Driver::new(sim!(nodes: 2));
    let on = |node: &str| vm(json!({"node_name": node, "migrate": false}));
    driver.apply(VM, &on("pve2")).await;
    let entry = json!({"sid": "vm:100"});
    let enrolled = driver.sim.call("POST", "/cluster/ha/resources", entry);
    enrolled.await.unwrap();
    as_if_by_bpg(&driver, VM);
    driver.assert_no_changes(VM, &on("pve")).await;
}

#[tokio::test(start_paused = true)]
async fn a_detached_volume_that_another_vm_took_over_blocks_the_destroy() {
    let driver = Driver::new(sim!());
    let first = vm(json!({"disk": [disk("scsi1", 1)]}));
    driver.apply(VM, &first).await;
    driver.apply(VM, &vm(json!({}))).await;
    let heir = format!("{TYPE}.heir");
    let taken = json!({"interface": "scsi1", "path_in_datastore": "vm-100-disk-0"});
    let config = vm(json!({"vm_id": 101, "disk": [taken]}));
    driver.apply(&heir, &config).await;

    let failure = driver.destroy(VM).await.unwrap_err();
    failure.assert_says("VM 101 uses local-lvm:vm-100-disk-0");
    assert!(is_running(&driver.sim));
    driver.destroy(&heir).await.unwrap();
    driver.destroy(VM).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn f29_an_agent_that_refuses_the_question_blanks_no_address() {
    let driver = Driver::new(sim!());
    let before = driver.apply(VM, &networked(json!({}))).await;
    driver.edit_replies(|request, body| {
        if request.contains("/agent/") {
            let refusal = json!({"class": "CommandNotFound", "desc": "It has been disabled"});
            body["data"]["result"] = json!({"error": refusal});
        }
    });
    let after = driver.refresh(VM).await.unwrap();
    assert_eq!(after["ipv4_addresses"], before["ipv4_addresses"]);
    assert_warned(&driver, &["last known addresses", "It has been disabled"]);
}
