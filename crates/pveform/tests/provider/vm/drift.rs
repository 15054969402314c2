//! Plans settle, and settings that we do not manage survive.

use super::*;

#[tokio::test(start_paused = true)]
async fn f34_values_as_people_write_them_plan_empty() {
    let driver = Driver::new(sim!());
    let written = vm(json!({
        "tags": ["Web", "b,a", " prod "], "description": "Two\r\nlines\n", "bios": "SeaBIOS", "hotplug": "usb, disk",
        "network_device": [{"mac_address": "bc:24:11:aa:bb:cc"}], "agent": [{"timeout": "900s"}],
        "disk": [{"interface": "SCSI0", "size": 1}], "initialization": [{"user_account": [{"keys": [format!("{KEY}\r\n"), "\n"]}]}],
    }));
    assert_eq!(driver.apply(VM, &written).await["tags"][0], "Web");
    assert_eq!(setting(&driver.sim, "tags").await, "a;b;prod;web");
    let clean = json!({
        "tags": ["a", "b", "prod", "web"], "description": "Two\nlines", "bios": "seabios", "hotplug": "disk,usb",
        "network_device": [{"mac_address": "BC:24:11:AA:BB:CC"}], "agent": [{"timeout": "15m"}],
        "disk": [disk("scsi0", 1)], "initialization": [{"user_account": [{"keys": [KEY]}]}],
    });
    driver.assert_no_changes(VM, &vm(clean)).await;
}

#[tokio::test(start_paused = true)]
async fn f34_the_case_of_tags_counts_where_the_cluster_keeps_it() {
    let driver = Driver::new(sim!());
    driver.sim.call("PUT", "/cluster/options", json!({"tag-style": "case-sensitive=1"})).await.unwrap();
    driver.apply(VM, &vm(json!({"tags": ["web"]}))).await;
    driver.apply(VM, &vm(json!({"tags": ["Web"]}))).await;
    assert_eq!(setting(&driver.sim, "tags").await, "Web");
}

#[tokio::test(start_paused = true)]
async fn f35_an_inheriting_clone_keeps_all_that_is_not_written() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    template(sim).await;
    let written = vm(
        json!({"name": "a", "clone": [{"vm_id": 9000, "inherit": true}], "cpu": [{"sockets": 2}], "disk": [disk("scsi0", 9)]}),
    );
    driver.apply(VM, &written).await;
    let (source, clone) = (get(sim, "/nodes/pve/qemu/9000/config").await, config(sim).await);
    for key in ["bios", "machine", "cores", "cpu", "memory", "scsihw", "description", "onboot", "balloon", "keyboard"] {
        assert_eq!(clone[key], source[key], "{key}");
    }
    assert!(setting(sim, "scsi0").await.ends_with("discard=on,iothread=1,size=9G"));

    driver.apply(VM, &merged(&written, &json!({"bios": "seabios", "cpu": null}))).await;
    assert_eq!((setting(sim, "bios").await, setting(sim, "sockets").await), ("seabios".into(), "2".into()));
}

#[tokio::test(start_paused = true)]
async fn a_clone_keeps_what_bpg_would_inherit_and_still_plans_empty() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    template(sim).await;
    let inherited =
        json!({"ciuser": "debian", "searchdomain": "example.invalid", "cpulimit": 1, "usb0": "spice", "usb1": "spice"});
    sim.call("PUT", "/nodes/pve/qemu/9000/config", inherited).await.unwrap();
    let cloud_init = json!([{"user_account": [{"keys": [KEY]}], "dns": [{"servers": ["198.18.0.2"]}]}]);
    driver.apply(VM, &vm(json!({"clone": [{"vm_id": 9000}], "cpu": [{"cores": 4}], "usb": [{"host": "spice"}], "initialization": cloud_init}))).await;
    for (key, expected) in [
        ("ciuser", "debian"),
        ("searchdomain", "example.invalid"),
        ("cpulimit", "1"),
        ("usb1", "spice"),
        ("cpu", "qemu64"),
        ("description", "Rebuilt monthly"),
    ] {
        assert_eq!(setting(sim, key).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn f36_only_what_changed_is_sent_and_unknown_properties_survive() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    driver.apply(VM, &vm(json!({"started": false, "cpu": [{"type": "host"}], "disk": [disk("scsi0", 1)]}))).await;
    edit(
        sim,
        json!({"cpu": "host,hidden=1", "scsi0": "local-lvm:vm-100-disk-0,wwn=0x5000c50015ea71ad", "localtime": 1}),
    )
    .await;
    sim.take_requests();
    driver
        .apply(
            VM,
            &vm(json!({"started": false, "cpu": [{"type": "max"}], "disk": [{"interface": "scsi0", "ssd": true}]})),
        )
        .await;
    let writes: Vec<_> = sim.take_requests().into_iter().filter(|request| request.is_write()).collect();
    assert_eq!(writes.iter().flat_map(|write| write.params.keys()).collect::<Vec<_>>(), ["cpu", "digest", "scsi0"]);
    assert_eq!(setting(sim, "cpu").await, "max,hidden=1");
    assert!(setting(sim, "scsi0").await.contains("ssd=1,wwn=0x5000c50015ea71ad"));
}

#[tokio::test(start_paused = true)]
async fn f37_scalars_may_be_strings_or_numbers_and_nonsense_is_an_error() {
    let driver = Driver::new(sim!());
    let config = vm(json!({"started": false, "name": "7", "cpu": [{"cores": 2}], "memory": [{"dedicated": 1024}]}));
    driver.apply(VM, &config).await;
    let mut entries = get(&driver.sim, "/nodes/pve/qemu/100/pending").await;
    for entry in entries.as_array_mut().unwrap() {
        entry["value"] = match &entry["value"] {
            Json::String(text) => text.parse::<u32>().map_or_else(|_| json!(text), Json::from),
            number => json!(number.to_string()),
        };
    }
    entries.as_array_mut().unwrap().push(json!({"key": "future7", "value": {"a": []}}));
    let answer = |data: Json| {
        driver.sim.inject(On::request("GET", "*/pending"), Fault::Raw(200, json!({"data": data}).to_string().into()))
    };
    answer(entries);
    driver.assert_no_changes(VM, &config).await;
    for nonsense in [json!([]), json!({"cores": 2}), json!([7]), Json::Null] {
        answer(nonsense);
        driver.try_plan(VM, &config).await.unwrap_err().assert_says("Could not read VM 100");
    }
}

#[tokio::test(start_paused = true)]
async fn the_machine_version_that_proxmox_pins_for_windows_is_no_change() {
    let driver = Driver::new(sim!());
    let config = vm(json!({"machine": "q35", "operating_system": [{"type": "win11"}]}));
    driver.apply(VM, &config).await;
    assert!(setting(&driver.sim, "machine").await.starts_with("pc-q35-"));
    driver.import(VM, "pve/100").await.unwrap();
    driver.assert_no_changes(VM, &config).await;
}

#[tokio::test(start_paused = true)]
async fn edits_by_hand_show_in_the_plan_and_one_apply_undoes_them() {
    let driver = Driver::new(sim!());
    let config = networked(json!({"started": false, "cpu": [{"cores": 2}], "disk": [disk("scsi0", 1)]}));
    driver.apply(VM, &config).await;
    edit(
        &driver.sim,
        json!({"cores": 3, "memory": 4096, "net1": "virtio,bridge=vmbr0", "serial1": "socket", "delete": "agent"}),
    )
    .await;
    assert_eq!(driver.plan(VM, &config).await.action, Action::Update);
    driver.apply(VM, &config).await;
    for (key, expected) in [("cores", "2"), ("memory", "512"), ("net1", ""), ("serial1", ""), ("agent", "1")] {
        assert_eq!(setting(&driver.sim, key).await, expected, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn f38_a_setting_that_needs_root_is_named_at_plan_time() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({"cpu": [{"cores": 2}], "memory": [{}], "initialization": [{"upgrade": true}]}))).await;
    assert_eq!(driver.take_warnings(), [""; 0]);
    let needs_root = vm(json!({"cpu": [{"affinity": "0"}]}));
    driver.plan(VM, &needs_root).await;
    assert_warned(&driver, &["VM 100 needs a root login for cpu.affinity", "root@pam!sim"]);
    driver.plan(&format!("{TYPE}.new"), &needs_root).await;
    assert_warned(&driver, &["needs a root login for cpu.affinity"]);
}

#[tokio::test(start_paused = true)]
async fn f05_a_vm_changes_pool_in_place_even_from_a_third() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    for pool in ["a", "b", "c"] {
        sim.call("POST", "/pools", json!({"poolid": pool})).await.unwrap();
    }
    driver.apply(VM, &vm(json!({"pool_id": "a"}))).await;
    sim.call("PUT", "/pools", json!({"poolid": "c", "vms": "100", "allow-move": 1})).await.unwrap();
    assert_eq!(driver.plan(VM, &vm(json!({"pool_id": "b"}))).await.action, Action::Update);
    driver.apply(VM, &vm(json!({"pool_id": "b"}))).await;
    assert_eq!(get(sim, "/pools/b").await["members"][0]["vmid"], 100);
    driver.assert_no_changes(VM, &vm(json!({}))).await;
}
