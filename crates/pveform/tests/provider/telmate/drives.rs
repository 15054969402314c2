//! A VM's disks.

use super::*;

#[tokio::test(start_paused = true)]
async fn f06_order_and_syntax_mean_nothing_and_removal_touches_one_slot() {
    let driver = Driver::new(sim!());
    let disks = |slots: &[&str]| vm(json!({"disk": slots.iter().map(|slot| disk(slot, "1G")).collect::<Json>()}));
    driver.apply(VM, &disks(&["scsi0", "scsi2", "scsi10"])).await;
    let before = driver.sim.guest(100).unwrap().data;
    driver.assert_no_changes(VM, &disks(&["scsi10", "scsi0", "scsi2"])).await;

    let slot = json!([{"disk": [volume("1024M")]}]);
    take_writes(&driver.sim);
    driver.apply(VM, &vm(json!({"disks": [{"scsi": [{"scsi0": slot, "scsi1": [{}], "scsi2": slot, "scsi10": slot}], "ide": [{}]}]}))).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);

    driver.apply(VM, &disks(&["scsi0", "scsi10"])).await;
    assert_eq!(
        ["scsi0", "scsi10", "unused0"].map(|slot| data_in(&driver.sim, slot)),
        ["scsi0", "scsi10", "scsi2"].map(|slot| before[slot])
    );
}

#[tokio::test(start_paused = true)]
async fn f07_a_removed_disk_is_kept_and_its_slot_is_really_freed() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({"disk": [disk("scsi0", "1G"), disk("scsi1", "4G")]}))).await;
    let old = data_in(&driver.sim, "scsi1");
    let state = driver.apply(VM, &vm(json!({"disk": [disk("scsi0", "1G")]}))).await;
    assert_warned(&driver, "kept as unused");
    assert_eq!(state["unused_disk"].to_json(), json!([{"storage": "local-lvm", "file": "vm-100-disk-1", "slot": 0}]));

    driver.apply(VM, &vm(json!({"disk": [disk("scsi0", "1G"), disk("scsi1", "2")]}))).await;
    assert!(setting(&driver.sim, "scsi1").contains("size=2G"));
    assert_eq!(data_in(&driver.sim, "unused0"), old);
}

#[tokio::test(start_paused = true)]
async fn f08_a_shrink_is_refused_at_plan_time() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let sized = |size| clone(json!({"disks": [{"scsi": [{"scsi0": [{"disk": [volume(size)]}]}]}]}));
    driver.try_plan(VM, &sized("3G")).await.err().unwrap().assert_says("has 4G and the configuration asks for 3G");
    driver.apply(VM, &sized("6G")).await;
    assert!(setting(&driver.sim, "scsi0").contains("size=6G"));
    driver.try_plan(VM, &sized("5G")).await.err().unwrap().assert_says("cannot shrink");
}

#[tokio::test(start_paused = true)]
async fn f09_a_storage_drivers_volume_survives_even_from_telmates_state() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({"disk": [disk("scsi0", "1G")]}))).await;
    let claim = json!({"vmid": 9999, "filename": "vm-9999-pvc", "size": "1G"});
    driver.sim.call("POST", "/nodes/pve/storage/local-lvm/content", claim).await.unwrap();
    driver.sim.call("PUT", "/nodes/pve/qemu/100/config", json!({"scsi1": "local-lvm:vm-9999-pvc"})).await.unwrap();
    driver.assert_no_changes(VM, &vm(json!({"disk": [disk("scsi0", "1G")]}))).await;

    let mut instance = driver.instance(VM);
    instance.state.set("disk", [instance.state["disk"][0].clone(), disk("scsi1", "1G").into()]);
    driver.save(VM, instance);
    driver.apply(VM, &vm(json!({"disk": [disk("scsi0", "2G")]}))).await;
    assert!(setting(&driver.sim, "scsi1").contains("vm-9999-pvc") && setting(&driver.sim, "scsi0").contains("size=2G"));
    driver.destroy(VM).await.unwrap();
    assert!(driver.sim.volume("pve", "local-lvm:vm-9999-pvc").is_some());
}

#[tokio::test(start_paused = true)]
async fn f10_efi_and_tpm_volumes_are_added_and_moved_in_place() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({}))).await;
    let on =
        |storage| vm(json!({"bios": "ovmf", "efidisk": [{"storage": storage}], "tpm_state": [{"storage": storage}]}));
    update(&driver, VM, &on("local-lvm")).await;
    assert!(setting(&driver.sim, "efidisk0").contains("efitype=4m"));
    let before = driver.sim.guest(100).unwrap().data;
    update(&driver, VM, &on("other")).await;
    assert_eq!(driver.sim.guest(100).unwrap().data, before);
    assert!(setting(&driver.sim, "tpmstate0").starts_with("other:"));
}

#[tokio::test(start_paused = true)]
async fn a_clone_drops_what_it_does_not_declare_unless_it_ignores_it() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    let ignoring = clone(
        json!({"disks": [{"scsi": [{"scsi0": [{"disk": [volume("4G")]}]}], "ide": [{"ide2": [{"ignore": true}]}]}]}),
    );
    driver.plan(VM, &ignoring).await;
    assert_warned(&driver, "does not declare scsi1");
    driver.apply(VM, &ignoring).await;
    let held =
        ["scsi0", "ide2", "unused0", "scsi1", "serial0", "net0"].map(|key| !setting(&driver.sim, key).is_empty());
    assert_eq!(held, [true, true, true, false, false, false]);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_comes_to_be_ignored_keeps_what_it_holds() {
    let driver = Driver::new(sim!());
    driver
        .apply(
            VM,
            &vm(json!({"disk": [disk("scsi0", "1G"), {"slot": "ide2", "type": "cloudinit", "storage": "local-lvm"}]})),
        )
        .await;
    take_writes(&driver.sim);
    driver
        .apply(VM, &vm(json!({"disk": [{"slot": "scsi0", "type": "ignore"}, {"slot": "ide2", "type": "ignore"}]})))
        .await;
    driver.apply(VM, &vm(json!({}))).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_disk_keeps_its_data_on_another_bus_and_its_format_if_none_is_written() {
    let driver = Driver::new(sim!());
    driver
        .apply(VM, &vm(json!({"disk": [{"slot": "scsi0", "storage": "other", "size": "1G", "format": "qcow2"}]})))
        .await;
    let data = data_in(&driver.sim, "scsi0");
    driver.assert_no_changes(VM, &vm(json!({"disk": [{"slot": "scsi0", "storage": "other", "size": "1G"}]}))).await;
    driver.apply(VM, &vm(json!({"disk": [{"slot": "virtio0", "storage": "other", "size": "1G"}]}))).await;
    assert_eq!(driver.apply(VM, &vm(json!({"disk": [disk("virtio0", "1G")]}))).await["disk"][0]["format"], "raw");
    assert_eq!(data_in(&driver.sim, "virtio0"), data);
}

#[tokio::test(start_paused = true)]
async fn a_linked_clone_names_its_template() {
    let driver = Driver::new(sim!());
    driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 9000, "scsi0": "other:1,format=qcow2"})).await.unwrap();
    driver.sim.call("POST", "/nodes/pve/qemu/9000/template", Json::Null).await.unwrap();
    let state = driver.apply(VM, &vm(json!({"clone_id": 9000, "full_clone": false, "disk": [{"slot": "scsi0", "storage": "other", "size": "1G"}]}))).await;
    assert_eq!([&state["linked_vmid"], &state["disk"][0]["linked_disk_id"]].map(Value::as_i64), [Some(9000), Some(0)]);
}

#[tokio::test(start_paused = true)]
async fn every_slot_of_the_tree_is_bound() {
    let driver = Driver::new(sim!());
    let buses = [("ide", 4), ("sata", 6), ("scsi", 31), ("virtio", 16)];
    let slots = |bus, count| (0..count).map(move |number| format!("{bus}{number}"));
    let bus = |(bus, count)| {
        (
            bus,
            json!([slots(bus, count)
                .map(|slot| (slot.clone(), json!([{"disk": [merged(&volume("1G"), &json!({"serial": slot}))]}])))
                .collect::<Json>()]),
        )
    };
    driver
        .apply(VM, &vm(json!({"power_state": "stopped", "disks": [buses.map(bus).into_iter().collect::<Json>()]})))
        .await;
    for slot in buses.into_iter().flat_map(|(bus, count)| slots(bus, count)) {
        assert!(setting(&driver.sim, &slot).contains(&format!("serial={slot},")), "{slot}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_seed_iso_is_rewritten_in_place_and_never_over_a_strangers_file() {
    const SEED: &str = "proxmox_cloud_init_disk.subject";
    let driver = Driver::new(sim!());
    let seed = |name: &str, data: &str| json!({"name": name, "pve_node": "pve", "storage": "local", "user_data": data});
    driver.apply(SEED, &seed("web", "first")).await;
    assert_eq!(driver.plan(SEED, &seed("web", "second")).await.plan.planned["id"], "local:iso/tf-ci-web.iso");
    update(&driver, SEED, &seed("web", "second")).await;
    assert!(driver.sim.file("pve", "local:iso/tf-ci-web.iso").unwrap().windows(6).any(|bytes| bytes == b"second"));

    driver.sim.put_file("pve", "local:iso/tf-ci-taken.iso", "theirs").unwrap();
    driver.try_apply(SEED, &seed("taken", "ours")).await.unwrap_err().assert_says("already exists");
}
