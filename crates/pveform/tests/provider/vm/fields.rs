//! Every attribute does its work.

use super::*;

/// Attributes that only steer the provider, or that name a volume: the tests beside this file cover them.
const STEERING: [&str; 13] = [
    "node_name",
    "vm_id",
    "clone",
    "restore",
    "template",
    "mac_addresses",
    "disk.interface",
    "disk.size",
    "disk.path_in_datastore",
    "disk.file_id",
    "disk.import_from",
    "initialization.user_account.password_wo",
    "agent.wait_for_ip.ipv6",
];

#[tokio::test(start_paused = true)]
async fn every_field_of_a_vm() {
    let driver = Driver::new(sim!()).as_root();
    let sim = &driver.sim;
    for name in ["a", "b"] {
        sim.put_file("pve", &format!("local:snippets/{name}"), "#cloud-config\n").unwrap();
        sim.call("POST", "/pools", json!({"poolid": name})).await.unwrap();
        let maps = [("pci", "id=8086:4680,path=0000:00:02.0"), ("usb", "id=1a86:7523"), ("dir", "path=/srv/other")];
        for (kind, map) in maps {
            sim.call(
                "POST",
                &format!("/cluster/mapping/{kind}"),
                json!({"id": format!("map{name}"), "map": [format!("node=pve,{map}")]}),
            )
            .await
            .unwrap();
        }
    }
    let block = |name: &str, fields: Json| json!({name: [fields]});
    let running = networked(
        json!({"started": true, "initialization": [{"ip_config": [{"ipv6": [{"address": "2001:db8::5/64"}], "ipv4": [{"address": "dhcp"}]}]}]}),
    );
    let mut run = EveryField::new(TYPE, vm(json!({"started": false})))
        .import_id(|state| format!("pve/{}", state["id"]))
        .tested_elsewhere(STEERING)
        .along_with("agent", running)
        .sample("initialization.user_data", "#cloud-config\n", "#!/bin/sh\n")
        .sample("agent.timeout", "1m", "2m")
        .sample("agent.wait_for_ip.devices", ["net0"], ["net0", "net1"])
        .sample("agent.wait_for_ip.cidrs", ["198.18.0.0/15"], ["2001:db8::/32"])
        .sample("pool_id", "a", "b")
        .along_with("boot_order", json!({"disk": [disk("scsi0", 1)], "network_device": [{}]}))
        .sample("boot_order", ["net0", "scsi0"], ["scsi0"])
        .sample("hotplug", "0", "disk,usb")
        .sample("machine", "q35", "pc")
        .sample("cpu.type", "host", "x86-64-v3")
        .sample("cpu.flags", ["+aes"], ["+aes", "-pcid"])
        .sample("cpu.affinity", "0", "0-1")
        .sample("memory.dedicated", 1024, 2048)
        .along_with("numa", block("numa", json!({"device": "numa0", "cpus": "0", "memory": 512})))
        .sample("numa.device", "numa1", "numa2")
        .sample("numa.cpus", "0-1", "0;2")
        .sample("numa.hostnodes", "0", "0-1")
        .sample("smbios.uuid", "5b0f6c1e-7d0a-4c59-9a52-000000000001", "5b0f6c1e-7d0a-4c59-9a52-000000000002")
        .along_with("smbios.uuid", block("smbios", json!({"family": "lab"})))
        .sample("smbios.serial", "ds=nocloud;h=a,b", "café")
        .sample("network_device.bridge", "vmbr1", "vmbr2")
        .sample("network_device.mac_address", "02:00:00:00:00:01", "02:00:00:00:00:02")
        .sample("network_device.trunks", "10", "10;20")
        .sample("network_device.rate_limit", 12.5, 50)
        .along_with("hostpci", block("hostpci", json!({"device": "hostpci0", "mapping": "mapa"})))
        .along_with("hostpci.id", block("hostpci", json!({"mapping": null, "id": "0000:00:01"})))
        .sample("hostpci.device", "hostpci1", "hostpci2")
        .sample("hostpci.id", "0000:00:02.0", "0000:00:03;0000:00:04")
        .sample("hostpci.mapping", "mapb", "mapa")
        .along_with("usb.usb3", block("usb", json!({"host": "spice"})))
        .sample("usb.host", "spice", "1-2")
        .sample("usb.mapping", "mapa", "mapb")
        .sample("serial_device.device", "/dev/ttyS0", "socket")
        .along_with("virtiofs", block("virtiofs", json!({"mapping": "mapa"})))
        .sample("virtiofs.mapping", "mapb", "mapa")
        .along_with("rng", block("rng", json!({"source": "/dev/urandom"})))
        .along_with("watchdog.model", block("watchdog", json!({"enabled": true})))
        .along_with("watchdog.action", block("watchdog", json!({"enabled": true})))
        .along_with("disk", json!({"disk": [disk("scsi0", 1)]}))
        .along_with("disk.file_format", block("disk", json!({"datastore_id": "other"})))
        .along_with("efi_disk.file_format", block("efi_disk", json!({"datastore_id": "other"})))
        .along_with("initialization.file_format", block("initialization", json!({"datastore_id": "other"})))
        .sample("vga.clipboard", "vnc", "")
        .sample("disk.serial", "a b,c", "plain")
        .sample("cdrom.file_id", "local:iso/tiny.iso", "none")
        .sample("cdrom.interface", "sata1", "ide0")
        .sample("initialization.interface", "scsi1", "ide0")
        .sample("initialization.dns.servers", ["198.18.0.2"], ["198.18.0.2", "2001:db8::53"])
        .along_with(
            "initialization.ip_config.ipv4.gateway",
            block("initialization", json!({"ip_config": [{"ipv4": [{"address": "198.18.0.5/24"}]}]})),
        )
        .along_with(
            "initialization.ip_config.ipv6.gateway",
            block("initialization", json!({"ip_config": [{"ipv6": [{"address": "2001:db8::5/64"}]}]})),
        )
        .sample("initialization.ip_config.ipv4.address", "dhcp", "198.18.0.5/24")
        .sample("initialization.ip_config.ipv4.gateway", "198.18.0.1", "198.18.0.2")
        .sample("initialization.ip_config.ipv6.address", "auto", "2001:db8::5/64")
        .sample("initialization.ip_config.ipv6.gateway", "2001:db8::1", "2001:db8::2")
        .sample("initialization.user_account.keys", [KEY], [KEY, &KEY.replace("a@", "b@")]);
    for path in ["disk.datastore_id", "efi_disk.datastore_id", "tpm_state.datastore_id", "initialization.datastore_id"]
    {
        run = run.sample(path, "other", "local-lvm");
    }
    for path in [
        "hook_script_file_id",
        "initialization.user_data_file_id",
        "initialization.network_data_file_id",
        "initialization.vendor_data_file_id",
        "initialization.meta_data_file_id",
    ] {
        run = run.sample(path, "local:snippets/a", "local:snippets/b");
    }
    run.run(&driver).await;
}

#[tokio::test(start_paused = true)]
async fn a_write_only_password_is_sent_once_for_each_version() {
    let driver = Driver::new(sim!());
    let with = |password: &str, version: u32| {
        vm(json!({"initialization": [{"user_account": [{"password_wo": password, "password_wo_version": version}]}]}))
    };
    let sent = || {
        driver
            .sim
            .take_requests()
            .into_iter()
            .filter_map(|request| request.params.get("cipassword").cloned())
            .collect::<Vec<_>>()
    };

    let state = driver.apply(VM, &with("first-secret", 1)).await;
    assert_eq!(sent(), ["first-secret"]);
    assert!(!format!("{state} {:?}", driver.instance(VM).private).contains("first-secret"));
    driver.apply(VM, &merged(&with("second-secret", 1), &json!({"name": "renamed"}))).await;
    assert_eq!(sent(), [""; 0]);
    driver.apply(VM, &with("second-secret", 2)).await;
    assert_eq!(sent(), ["second-secret"]);
}

#[tokio::test(start_paused = true)]
async fn a_password_is_rotated_but_a_row_of_asterisks_is_never_sent() {
    let driver = Driver::new(sim!());
    let with =
        |password: &str| vm(json!({"initialization": [{"user_account": [{"username": "a", "password": password}]}]}));
    let sent = || {
        driver
            .sim
            .take_requests()
            .into_iter()
            .filter_map(|request| request.params.get("cipassword").cloned())
            .collect::<Vec<_>>()
    };
    driver.apply(VM, &with("first-secret")).await;
    driver.apply(VM, &with("second-secret")).await;
    assert_eq!(sent(), ["first-secret", "second-secret"]);

    let imported = driver.import(VM, "pve/100").await.unwrap();
    assert_eq!(imported["initialization"][0]["user_account"][0]["password"], "**********");
    driver.apply(VM, &merged(&with("third-secret"), &json!({"name": "renamed"}))).await;
    assert_eq!(sent(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_vm_becomes_a_template_and_stays_one() {
    let driver = Driver::new(sim!());
    let plain = vm(json!({"disk": [disk("scsi0", 1)]}));
    driver.apply(VM, &plain).await;
    let state = driver.apply(VM, &merged(&plain, &json!({"template": true}))).await;
    assert_eq!(state["disk"][0]["path_in_datastore"], "base-100-disk-0");
    driver.try_plan(VM, &plain).await.unwrap_err().assert_says("cannot become a guest again");
}

#[tokio::test(start_paused = true)]
async fn ids_are_the_lowest_free_or_drawn_from_a_range() {
    let driver = Driver::new(sim!());
    assert_eq!(driver.apply(VM, &json!({"node_name": "pve", "vm_id": -1})).await["vm_id"], 100);
    assert_eq!(driver.plan(VM, &json!({"node_name": "pve", "vm_id": 101})).await.action, Action::Replace);

    let driver =
        driver.with_provider(json!({"random_vm_ids": true, "random_vm_id_start": 5000, "random_vm_id_end": 5001}));
    let shared_memory = json!({"node_name": "pve", "memory": [{"shared": 32}]});
    let id = driver.as_root().apply(&format!("{TYPE}.random"), &shared_memory).await["vm_id"].as_i64().unwrap();
    assert!((5000..=5001).contains(&id));
}

#[tokio::test(start_paused = true)]
async fn the_data_sources_find_vms_by_id_tags_and_filters() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    driver.apply(VM, &vm(json!({"name": "web-1", "tags": ["web", "Prod"]}))).await;
    let one = driver.data(TYPE, &json!({"node_name": "pve", "vm_id": 100})).await.unwrap();
    assert_eq!(
        one.to_json(),
        json!({"id": "100", "vm_id": 100, "node_name": "pve", "name": "web-1", "status": "running", "tags": ["prod", "web"], "template": false})
    );
    driver.data(TYPE, &json!({"node_name": "pve", "vm_id": 101})).await.unwrap_err().assert_says("VM 101 not found");

    for (query, expected) in [
        (json!({}), vec![100, 9000]),
        (json!({"tags": ["PROD", "web"]}), vec![100]),
        (json!({"tags": ["prod", "db"]}), vec![]),
        (json!({"filter": [{"name": "template", "values": ["true"]}]}), vec![9000]),
        (json!({"filter": [{"name": "name", "values": ["web"]}]}), vec![]),
        (json!({"node_name": "pve", "filter": [{"name": "name", "regex": true, "values": ["^web-"]}]}), vec![100]),
    ] {
        let found = driver.data("proxmox_virtual_environment_vms", &query).await.unwrap();
        assert_eq!(
            found["vms"].items().iter().filter_map(|vm| vm["vm_id"].as_i64()).collect::<Vec<_>>(),
            expected,
            "{query}"
        );
    }
}
