//! Several nodes, HA, and things that happen while Terraform is not looking.

use std::time::Duration;

use super::*;

fn on(node: &str, settings: Json) -> Json {
    merged(
        &networked(json!({"node_name": node, "disk": [{"interface": "scsi0", "datastore_id": "shared", "size": 1}]})),
        &settings,
    )
}

async fn put_under_ha(sim: &Sim, id: u32) {
    sim.set_ha_cycle(Duration::from_secs(10));
    sim.call("POST", "/cluster/ha/resources", json!({"sid": format!("vm:{id}"), "state": "started"})).await.unwrap();
    tokio::time::sleep(Duration::from_secs(30)).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_node_name_migrates_live_with_local_disks() {
    let driver = Driver::new(sim!(nodes: 2));
    let local = json!({"disk": [{"datastore_id": "local-lvm"}], "initialization": [{}]});
    let before = driver.apply(VM, &on("pve", local.clone())).await;
    let data = data_in(&driver.sim, "scsi0");
    let after = driver.apply(VM, &on("pve2", local)).await;
    let guest = driver.sim.guest(100).unwrap();
    assert_eq!((guest.node.as_str(), guest.boots, guest.data["scsi0"]), ("pve2", 1, data));
    assert_eq!(after["primary_ipv4"], before["primary_ipv4"]);
    assert_eq!(driver.plan(VM, &on("pve", json!({"migrate": false}))).await.action, Action::Replace);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_vm_migrates_to_a_storage_that_only_the_target_has() {
    let driver = Driver::new(sim!(nodes: 2));
    let sim = &driver.sim;
    sim.call("PUT", "/storage/other", json!({"nodes": "pve"})).await.unwrap();
    sim.call("PUT", "/storage/local-lvm", json!({"nodes": "pve2"})).await.unwrap();
    let stored = |node, storage: &str| on(node, json!({"started": false, "disk": [{"datastore_id": storage}]}));
    driver.apply(VM, &stored("pve", "other")).await;
    let data = data_in(sim, "scsi0");

    take_writes(sim);
    driver
        .try_apply(VM, &stored("pve2", "other"))
        .await
        .unwrap_err()
        .assert_says("needs the storage other, which pve2 does not have");
    driver.try_apply(VM, &stored("pve9", "other")).await.unwrap_err().assert_says("cannot migrate to pve9");
    assert_eq!(take_writes(sim), [""; 0]);
    driver.apply(VM, &stored("pve2", "local-lvm")).await;
    assert_eq!((node_of(sim, 100).unwrap().as_str(), data_in(sim, "scsi0")), ("pve2", data));
}

#[tokio::test(start_paused = true)]
async fn a_local_iso_blocks_a_migration_unless_it_is_taken_out_too() {
    let driver = Driver::new(sim!(nodes: 2));
    let with = |node, iso: &str| on(node, json!({"cdrom": [{"file_id": iso}]}));
    driver.apply(VM, &with("pve", "local:iso/tiny.iso")).await;
    take_writes(&driver.sim);
    driver.try_apply(VM, &with("pve2", "local:iso/tiny.iso")).await.unwrap_err().assert_says("on local storage");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    driver.apply(VM, &with("pve2", "none")).await;
}

#[tokio::test(start_paused = true)]
async fn f14_a_moved_vm_is_migrated_back_or_accepted_but_never_rebuilt() {
    for (settings, under_ha, ends_on) in
        [(json!({}), false, "pve"), (json!({"migrate": false}), false, "pve2"), (json!({}), true, "pve2")]
    {
        let driver = Driver::new(sim!(nodes: 3));
        let sim = &driver.sim;
        driver.apply(VM, &on("pve", settings.clone())).await;
        let data = data_in(sim, "scsi0");
        if under_ha {
            put_under_ha(sim, 100).await;
        }
        sim.fail_over(100, "pve2").await.unwrap();

        let state = driver.apply(VM, &on("pve", merged(&settings, &json!({"description": "edited"})))).await;
        assert_eq!(
            (state["node_name"].text(), node_of(sim, 100).unwrap().as_str(), data_in(sim, "scsi0")),
            (ends_on, ends_on, data)
        );
        assert_eq!(setting(sim, "description").await, "edited");
        sim.fail_over(100, "pve3").await.unwrap();
        assert_ne!(driver.plan(VM, &on("pve2", settings)).await.action, Action::Replace);
        driver.destroy(VM).await.unwrap();
        assert!(sim.guest(100).is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn f15_vms_under_ha_are_configured_once_they_have_arrived() {
    let driver = Driver::new(sim!(nodes: 2));
    let fleet = |node, cores: u32| -> Vec<_> {
        (100..105)
            .map(|id| (format!("{TYPE}.n{id}"), on(node, json!({"vm_id": id, "cpu": [{"cores": cores}]}))))
            .collect()
    };
    driver.try_apply_all(&fleet("pve", 1)).await.unwrap();
    for id in 100..103 {
        put_under_ha(&driver.sim, id).await;
    }
    driver.try_apply_all(&fleet("pve2", 2)).await.unwrap();
    for guest in driver.sim.guests() {
        assert_eq!((guest.node.as_str(), guest.config["cores"].as_str(), guest.running), ("pve2", "2", true));
    }
}

#[tokio::test(start_paused = true)]
async fn f16_a_node_that_is_down_deletes_nothing_and_fails_no_list() {
    let driver = Driver::new(sim!(nodes: 3));
    let config = on("pve3", json!({"tags": ["web"]}));
    let before = driver.apply(VM, &config).await;
    driver.sim.set_node_down("pve3", true).unwrap();
    driver.assert_no_changes(VM, &config).await;
    assert_eq!(driver.state(VM), before);
    assert_warned(&driver, &["VM 100 was not refreshed"]);
    let listed = driver.data("proxmox_virtual_environment_vms", &json!({"tags": ["web"]})).await.unwrap();
    assert_eq!(listed["vms"][0]["vm_id"], 100);
    driver.destroy(VM).await.unwrap_err();
    assert!(driver.state(VM).is_set());
}

#[tokio::test(start_paused = true)]
async fn f17_a_running_ha_guest_is_destroyed_or_stays_in_state() {
    let driver = Driver::new(sim!(nodes: 2));
    let sim = &driver.sim;
    driver.apply(VM, &on("pve", json!({"purge_on_destroy": false}))).await;
    put_under_ha(sim, 100).await;
    driver.destroy(VM).await.unwrap_err().assert_says("It is an HA resource");
    assert!(is_running(sim));

    driver.apply(VM, &on("pve", json!({}))).await;
    sim.inject(On::request("DELETE", "/nodes/*/qemu/100"), Fault::TaskFails);
    driver.destroy(VM).await.unwrap_err();
    assert!(driver.state(VM).is_set());
    driver.destroy(VM).await.unwrap();
    assert!(sim.guest(100).is_none() && get(sim, "/cluster/ha/resources").await == json!([]));
}

#[tokio::test(start_paused = true)]
async fn f18_absence_from_the_clusters_list_proves_nothing() {
    let driver = Driver::new(sim!(nodes: 2));
    driver.sim.inject(On::request("GET", "/cluster/resources").always(), Fault::Raw(200, r#"{"data":[]}"#.into()));
    driver.apply(VM, &on("pve2", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_template_is_cloned_to_another_node_from_shared_or_local_storage() {
    for (storage, migrations) in [("shared", 0), ("local-lvm", 1)] {
        let driver = Driver::new(sim!(nodes: 2));
        template_on(&driver.sim, storage).await;
        let state = driver
            .apply(VM, &vm(json!({"node_name": "pve2", "clone": [{"vm_id": 9000}], "disk": [disk("scsi0", 8)]})))
            .await;
        assert_eq!(take_writes(&driver.sim).iter().filter(|write| write.ends_with("/migrate")).count(), migrations);
        assert!(node_of(&driver.sim, 100).unwrap() == "pve2" && state["primary_ipv4"].is_set());
        assert!(setting(&driver.sim, "scsi0").await.starts_with("local-lvm:"));
    }
}
