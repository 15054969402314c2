//! Volumes keep their data, whatever happens to the blocks that describe them.

use super::*;

fn with_disks(disks: &[Json]) -> Json {
    vm(json!({"disk": disks}))
}

fn image(sim: &Sim) -> impl Future<Output = Json> {
    let params = json!({"url": "http://127.0.0.1:8080/tiny.qcow2", "content": "import", "filename": "tiny.qcow2"});
    async move { sim.call("POST", "/nodes/pve/storage/local/download-url", params).await.unwrap() }
}

#[tokio::test(start_paused = true)]
async fn f06_a_disk_is_known_by_its_interface() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    let [a, b, c] = [disk("scsi0", 1), disk("scsi2", 2), disk("scsi10", 3)];
    driver.apply(VM, &with_disks(&[a.clone(), b.clone(), c.clone()])).await;
    let before = config(sim).await;

    driver.assert_no_changes(VM, &with_disks(&[c.clone(), a.clone(), b])).await;
    driver.apply(VM, &with_disks(&[c, a])).await;
    let after = config(sim).await;
    assert_eq!(
        (&after["scsi0"], &after["scsi10"], &after["scsi2"]),
        (&before["scsi0"], &before["scsi10"], &Json::Null)
    );
}

#[tokio::test(start_paused = true)]
async fn f07_a_removed_disk_frees_its_slot_and_keeps_its_data() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &with_disks(&[disk("scsi0", 1), disk("scsi1", 5)])).await;
    let old = data_in(sim, "scsi1");

    driver.plan(VM, &with_disks(&[disk("scsi0", 1)])).await;
    assert_warned(&driver, &["VM 100 will have a volume detached", "disk (scsi1)", "vm-100-disk-1", "kept as unused"]);
    driver.apply(VM, &with_disks(&[disk("scsi0", 1)])).await;
    driver.apply(VM, &with_disks(&[disk("scsi0", 1), disk("scsi1", 2)])).await;
    assert_eq!(data_in(sim, "unused0"), old);
    assert_ne!(data_in(sim, "scsi1"), old);
    assert!(setting(sim, "scsi1").await.contains("size=2G"));
}

#[tokio::test(start_paused = true)]
async fn f08_a_shrink_is_refused_before_any_write() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let too_small = vm(json!({"clone": [{"vm_id": 9000}], "disk": [disk("scsi0", 2)]}));
    driver.try_apply(VM, &too_small).await.unwrap_err().assert_says("has 4G and the configuration asks for 2G");
    assert_eq!(take_writes(&driver.sim), [""; 0]);

    driver.apply(VM, &with_disks(&[disk("scsi0", 10)])).await;
    driver
        .try_plan(VM, &with_disks(&[disk("scsi0", 8)]))
        .await
        .unwrap_err()
        .assert_says("has 10G and the configuration asks for 8G");
    driver.assert_no_changes(VM, &with_disks(&[json!({"interface": "scsi0"})])).await;
}

#[tokio::test(start_paused = true)]
async fn f09_volumes_that_others_attach_survive_update_import_and_destroy() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &with_disks(&[disk("scsi0", 1)])).await;
    let claim = json!({"vmid": 9999, "filename": "vm-9999-pvc-1", "size": "1G"});
    sim.call("POST", "/nodes/pve/storage/local-lvm/content", claim).await.unwrap();
    edit(sim, json!({"scsi1": "local-lvm:vm-9999-pvc-1"})).await;
    let foreign = data_in(sim, "scsi1");

    driver.apply(VM, &with_disks(&[disk("scsi0", 2)])).await;
    driver
        .try_plan(VM, &with_disks(&[disk("scsi0", 2), disk("scsi1", 1)]))
        .await
        .unwrap_err()
        .assert_says("already holds");
    driver.import(VM, "pve/100").await.unwrap();
    driver.apply(VM, &with_disks(&[disk("scsi0", 3)])).await;
    assert_warned(&driver, &["keeps the drives that the configuration does not name", "scsi1"]);
    assert_eq!(data_in(sim, "scsi1"), foreign);

    take_writes(sim);
    driver.destroy(VM).await.unwrap();
    assert_eq!(take_power_calls(sim), ["shutdown"], "a volume that survives must be left clean");
    assert_eq!(sim.guest_volumes().iter().map(|volume| volume.data).collect::<Vec<_>>(), [foreign]);
}

#[tokio::test(start_paused = true)]
async fn f10_efi_and_tpm_state_are_added_and_moved_in_place() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &vm(json!({}))).await;
    let on = |storage: &str, kind: &str| {
        vm(json!({"efi_disk": [{"datastore_id": storage, "type": kind}], "tpm_state": [{"datastore_id": storage}]}))
    };
    assert_eq!(driver.plan(VM, &on("local-lvm", "2m")).await.action, Action::Update);
    driver.apply(VM, &on("local-lvm", "2m")).await;
    let before = (data_in(sim, "efidisk0"), data_in(sim, "tpmstate0"));

    driver.apply(VM, &on("other", "2m")).await;
    assert_eq!((data_in(sim, "efidisk0"), data_in(sim, "tpmstate0")), before);
    assert!(setting(sim, "tpmstate0").await.starts_with("other:"));
    driver.take_warnings();
    assert_eq!(driver.plan(VM, &on("other", "4m")).await.action, Action::Update);
    assert_warned(&driver, &["efi_disk (efidisk0)", "no longer sees that data"]);
    driver.apply(VM, &on("other", "4m")).await;
    assert_eq!(data_in(sim, "unused0"), before.0);
}

#[tokio::test(start_paused = true)]
async fn f11_create_only_inputs_are_adopted_after_an_import() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    image(&driver.sim).await;
    let from_image = vm(json!({"disk": [{"interface": "scsi0", "size": 2, "file_id": "local:import/tiny.qcow2"}]}));
    let cloned = vm(
        json!({"clone": [{"vm_id": 9000}], "memory": [{"dedicated": 2048}], "initialization": [{"user_account": [{"username": "a", "password": "secret"}]}]}),
    );
    for built in [from_image, cloned] {
        driver.apply(VM, &built).await;
        driver.import(VM, "pve/100").await.unwrap();
        take_writes(&driver.sim);
        assert_eq!(driver.plan(VM, &built).await.action, Action::Update);
        driver.apply(VM, &built).await;
        assert_eq!(take_writes(&driver.sim), [""; 0]);
        driver.destroy(VM).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn only_another_origin_replaces_a_vm_and_the_plan_names_what_is_lost() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    image(&driver.sim).await;
    let from = |file: &str| json!({"interface": "scsi0", "size": 2, "file_id": file});
    driver.apply(VM, &with_disks(&[from("local:import/tiny.qcow2")])).await;
    let second = json!({"interface": "scsi1", "size": 3, "file_id": "local:import/tiny.qcow2"});
    assert_eq!(
        driver.plan(VM, &with_disks(&[from("local:import/tiny.qcow2"), second.clone()])).await.action,
        Action::Update
    );
    driver.apply(VM, &with_disks(&[from("local:import/tiny.qcow2"), second])).await;
    assert!(setting(&driver.sim, "scsi1").await.contains("size=3G"));

    assert_eq!(driver.plan(VM, &with_disks(&[from("local:import/other.qcow2")])).await.action, Action::Replace);
    assert_warned(&driver, &["VM 100 will be replaced", "local-lvm:vm-100-disk-0 (scsi0)", "ignore_changes"]);
    assert_eq!(driver.plan(VM, &vm(json!({"clone": [{"vm_id": 9000}]}))).await.action, Action::Replace);

    driver.destroy(VM).await.unwrap();
    driver.apply(VM, &vm(json!({"clone": [{"vm_id": 9000}]}))).await;
    driver.assert_no_changes(VM, &vm(json!({}))).await;
    assert_eq!(
        driver.plan(VM, &vm(json!({"clone": [{"vm_id": 9000, "retries": 3, "node_name": "pve"}]}))).await.action,
        Action::Update
    );
}

#[tokio::test(start_paused = true)]
async fn a_bus_change_keeps_the_data_even_with_reordered_blocks() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &with_disks(&[disk("scsi0", 4), disk("scsi1", 2)])).await;
    let before = (data_in(sim, "scsi0"), data_in(sim, "scsi1"));
    driver.apply(VM, &with_disks(&[disk("scsi1", 2), disk("virtio0", 4)])).await;
    assert_warned(&driver, &["disk (scsi0) keeps its data, and becomes virtio0"]);
    assert_eq!((data_in(sim, "virtio0"), data_in(sim, "scsi1")), before);
    assert_eq!(setting(sim, "boot").await, "order=virtio0");
}

#[tokio::test(start_paused = true)]
async fn another_vms_volume_is_attached_by_its_path_and_never_swept_away() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    let owner = format!("{TYPE}.owner");
    driver.apply(&owner, &json!({"node_name": "pve", "vm_id": 200, "started": false})).await;
    for name in ["vm-200-disk-7", "vm-200-disk-8"] {
        sim.call("POST", "/nodes/pve/storage/local-lvm/content", json!({"vmid": 200, "filename": name, "size": "2G"}))
            .await
            .unwrap();
    }
    let state =
        driver.apply(VM, &with_disks(&[json!({"interface": "scsi1", "path_in_datastore": "vm-200-disk-7"})])).await;
    assert_eq!(state["disk"][0]["size"], 2);

    driver.destroy(&owner).await.unwrap();
    assert_warned(&driver, &["Unreferenced volumes of VM 200 were not deleted", "VM 100 uses local-lvm:vm-200-disk-7"]);
    driver.destroy(VM).await.unwrap();
    assert_eq!(sim.guest_volumes().len(), 2);
    driver.apply(&owner, &json!({"node_name": "pve", "vm_id": 200, "started": false})).await;
    driver.destroy(&owner).await.unwrap();
    assert_eq!(sim.guest_volumes().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_changed_cloud_init_file_keeps_the_vm() {
    let driver = Driver::new(sim!());
    let with = |file: &str| vm(json!({"disk": [disk("scsi0", 1)], "initialization": [{"user_data_file_id": file}]}));
    for file in ["local:snippets/a", "local:snippets/b"] {
        driver.sim.put_file("pve", file, "#cloud-config\n").unwrap();
    }
    driver.apply(VM, &with("local:snippets/a")).await;
    let data = data_in(&driver.sim, "scsi0");
    driver.apply(VM, &with("local:snippets/b")).await;
    assert_warned(&driver, &["keeps its disks", "replace_triggered_by"]);
    driver.apply(VM, &with_disks(&[disk("scsi0", 1)])).await;
    assert_eq!((data_in(&driver.sim, "scsi0"), setting(&driver.sim, "ide2").await), (data, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_vm_that_took_over_the_id_is_left_alone() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &vm(json!({"started": false}))).await;
    sim.call("DELETE", "/nodes/pve/qemu/100", Json::Null).await.unwrap();
    sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 100, "name": "stranger", "scsi0": "local-lvm:1"}))
        .await
        .unwrap();
    take_writes(sim);
    driver
        .try_apply(VM, &vm(json!({"started": false})))
        .await
        .unwrap_err()
        .assert_says("is not the VM that this resource made");
    driver.destroy(VM).await.unwrap_err().assert_says("state rm");
    assert_eq!(take_writes(sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn f27_no_storage_is_listed_whole() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    driver.apply(VM, &vm(json!({"clone": [{"vm_id": 9000}], "disk": [disk("scsi0", 8)]}))).await;
    driver.destroy(VM).await.unwrap();
    let listings: Vec<_> =
        driver.sim.requests().into_iter().filter(|request| request.path.ends_with("/content")).collect();
    assert!(!listings.is_empty() && listings.iter().all(|request| request.params["vmid"] == "100"));
}
