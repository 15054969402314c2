//! `proxmox_vm` and `proxmox_cloned_vm`.

use std::time::Duration;

use crate::container::{drivers, setting};
use crate::harness::*;
use crate::sweep::Operation;
use crate::vm::{assert_warned, data_in, edit, node_of, pending, take_power_calls, template};

const BLANK: &str = "proxmox_vm.subject";
const CLONED: &str = "proxmox_cloned_vm.subject";

fn blank(settings: Json) -> Json {
    merged(&json!({"node_name": "pve", "id": 100}), &settings)
}

fn cloned(settings: Json) -> Json {
    merged(&blank(json!({"clone": {"source_vm_id": 9000}})), &settings)
}

#[tokio::test]
async fn vm2_and_cloned_vm() {
    switch_case("bpg/vm2-and-cloned-vm").await;
}

fn shared_fields(name: &'static str, base: Json) -> EveryField {
    let mut run = EveryField::new(name, base)
        .import_id(|state| format!("pve/{}", state["id"]))
        .sample("node_name", "pve2", "pve")
        .sample("cpu.type", "host", "kvm64")
        .sample("cpu.flags", ["+aes"], ["+aes", "-pcid"])
        .along_with("cpu.flags", json!({"cpu": {"type": "host"}}))
        .sample("cpu.cores", 3, 4)
        .sample("cpu.sockets", 2, 3)
        .sample("cpu.affinity", "0", "0-1")
        .along_with("rng", json!({"rng": {"source": "/dev/urandom"}}))
        .tested_elsewhere(["cdrom", "vga.clipboard"]);
    for path in ["timeouts.create", "timeouts.read", "timeouts.update", "timeouts.delete"] {
        run = run.sample(path, "10m", "1h");
    }
    run
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_vm() {
    let driver = Driver::new(sim!(nodes: 2)).as_root();
    shared_fields("proxmox_vm", json!({"node_name": "pve"})).tested_elsewhere(["template"]).run(&driver).await;
}

/// What is unset stays on a clone, so an import cannot be compared with the state. The slots are tried below.
#[tokio::test(start_paused = true)]
async fn every_field_of_a_clone() {
    let driver = Driver::new(sim!(nodes: 2)).as_root();
    template(&driver.sim).await;
    shared_fields("proxmox_cloned_vm", cloned(json!({"id": null, "started": false})))
        .without_import()
        .tested_elsewhere(["clone", "delete", "disk", "network"])
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_vm_owns_its_drives_and_becomes_a_template_in_place() {
    for driver in drivers() {
        let sim = &driver.sim;
        driver
            .apply(
                BLANK,
                &blank(json!({"cdrom": {"ide2": {"file_id": "local:iso/tiny.iso"}, "sata1": {"file_id": "none"}}})),
            )
            .await;
        edit(sim, json!({"ide0": "none,media=cdrom", "cores": 4, "memory": 2048})).await;
        let config = blank(
            json!({"cdrom": {"ide2": {"file_id": "none"}}, "cpu": {"sockets": 1}, "vga": {"clipboard": "vnc"}, "tags": ["a"], "template": true}),
        );
        driver.apply(BLANK, &config).await;
        let found = ["ide0", "sata1", "ide2", "cores", "memory", "template"].map(|key| setting(sim, key));
        assert_eq!(found, ["", "", "none,media=cdrom", "", "2048", "1"]);
        driver.try_plan(BLANK, &blank(json!({}))).await.unwrap_err().assert_says("cannot become a guest again");

        for name in ["proxmox_vm", "proxmox_virtual_environment_vm2"] {
            let read = driver.data(name, &blank(json!({}))).await.unwrap();
            let expected = json!({
                "id": 100, "node_name": "pve", "name": "", "description": "", "status": "stopped", "template": true,
                "tags": ["a"], "vga": {"clipboard": "vnc"}, "cdrom": {"ide2": {"file_id": "none"}},
                "cpu": {"flags": [], "sockets": 1},
            });
            assert_eq!(read.to_json(), expected);
        }
        driver.data("proxmox_vm", &blank(json!({"id": 101}))).await.unwrap_err().assert_says("VM 101 does not exist");
    }
}

#[tokio::test(start_paused = true)]
async fn every_setting_of_a_clones_slots_is_written_read_and_removed() {
    for driver in drivers() {
        let sim = &driver.sim;
        template(sim).await;
        sim.put_file("pve", "local:import/tiny.qcow2", "image").unwrap();
        let card = json!({
            "bridge": "vmbr0", "model": "virtio", "mac_address": "02:00:00:00:00:01", "tag": 5, "trunks": [6, 7],
            "firewall": true, "link_down": true, "mtu": 1400, "queues": 2, "rate_limit": 1.5,
        });
        let disk = json!({
            "datastore_id": "other", "size_gb": 6, "aio": "threads", "cache": "unsafe", "discard": "on", "backup": false,
            "replicate": false, "iothread": true, "ssd": true, "serial": "a b",
        });
        let slots = json!({
            "started": false, "network": {"net0": card}, "cdrom": {"ide0": {"file_id": "none"}},
            "disk": {
                "scsi0": merged(&disk, &json!({"format": "qcow2", "media": "disk"})),
                "scsi1": {"datastore_id": "local-lvm", "import_from": "local:import/tiny.qcow2", "size_gb": 2},
                "sata0": {"media": "cdrom", "file": "local:iso/tiny.iso"},
            },
        });
        driver.apply(CLONED, &cloned(slots)).await;
        let found = driver.import("proxmox_cloned_vm.imported", "pve/100").await.unwrap().to_json();
        assert_eq!(found["network"]["net0"], card);
        assert_eq!(found["disk"]["scsi0"], merged(&disk, &json!({"format": "qcow2"})));
        assert_eq!(found["cdrom"], json!({"ide0": {"file_id": "none"}, "sata0": {"file_id": "local:iso/tiny.iso"}}));

        let (data, bare) = (
            data_in(sim, "scsi1"),
            json!({"started": false, "network": {"net0": {"bridge": "vmbr0"}}, "disk": {"scsi0": {}}}),
        );
        driver.apply(CLONED, &cloned(bare)).await;
        assert_eq!(setting(sim, "net0"), "virtio=02:00:00:00:00:01,bridge=vmbr0");
        assert!(!setting(sim, "scsi0").contains("cache") && data_in(sim, "scsi1") == data);

        driver
            .apply(CLONED, &cloned(json!({"started": false, "delete": {"disk": ["scsi1"], "network": ["net0"]}})))
            .await;
        assert_warned(&driver, &["VM 100 will have a volume detached", "disk (scsi1)"]);
        assert_eq!((setting(sim, "net0"), data_in(sim, "unused0")), (String::new(), data));
    }
}

#[tokio::test(start_paused = true)]
async fn a_clone_manages_only_what_it_declares_and_is_never_restarted() {
    for driver in drivers() {
        let sim = &driver.sim;
        template(sim).await;
        driver.apply(CLONED, &cloned(json!({"cpu": {"sockets": 2}}))).await;
        edit(sim, json!({"name": "by-hand"})).await;
        driver.apply(CLONED, &cloned(json!({"memory": {"size": 2048}}))).await;
        assert_warned(&driver, &["VM 100 will have pending changes", "memory.size"]);
        assert_eq!((pending(sim), take_power_calls(sim)), (vec!["memory".to_owned()], vec!["start".to_owned()]));
        assert_eq!(["sockets", "cores", "name"].map(|key| setting(sim, key)), ["2", "2", "by-hand"]);

        driver.apply(CLONED, &cloned(json!({"node_name": "pve2"}))).await;
        assert_eq!(node_of(sim, 100).unwrap(), "pve2");
        driver.import(CLONED, "pve2/100").await.unwrap();
        take_writes(sim);
        driver.apply(CLONED, &cloned(json!({"node_name": "pve2"}))).await;
        assert_eq!(take_writes(sim), [""; 0]);
        assert_eq!(
            driver.plan(CLONED, &cloned(json!({"clone": {"source_vm_id": 9001}}))).await.action,
            Action::Replace
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_source_is_cloned_as_it_says() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 9000, "scsi0": "local-lvm:1"})).await.unwrap();
    sim.call("POST", "/nodes/pve/qemu/9000/snapshot", json!({"snapname": "clean"})).await.unwrap();
    sim.call("POST", "/pools", json!({"poolid": "a"})).await.unwrap();
    sim.inject(On::request("POST", "*/clone"), Fault::TaskFails);
    let source = json!({
        "source_node_name": "pve", "snapshot_name": "clean", "target_datastore": "other", "target_format": "qcow2",
        "pool_id": "a", "bandwidth_limit": 1000, "retries": 2,
    });
    driver.apply(CLONED, &cloned(json!({"clone": source}))).await;
    let request = sim.requests().into_iter().rfind(|request| request.path.ends_with("/clone")).unwrap();
    let sent = ["snapname", "storage", "format", "pool", "bwlimit", "full"].map(|name| request.params[name].as_str());
    assert_eq!(sent, ["clean", "other", "qcow2", "a", "1000", "1"]);
}

#[tokio::test(start_paused = true)]
async fn bad_slots_and_slow_reads_are_errors() {
    let driver = Driver::new(sim!());
    for (settings, refusal) in [
        (json!({"disk": {"net0": {}}}), "disk cannot have the slot \"net0\""),
        (json!({"network": {"net1": {}}, "delete": {"network": ["net1"]}}), "more than once"),
        (json!({"clone": null}), "needs a source"),
    ] {
        driver.try_plan(CLONED, &cloned(settings)).await.unwrap_err().assert_says(refusal);
    }
    driver.apply(BLANK, &blank(json!({"timeouts": {"read": "2s"}}))).await;
    driver.sim.inject(On::request("GET", "*/pending"), Fault::Slow(Duration::from_secs(5)));
    driver.refresh(BLANK).await.unwrap_err().assert_says("limit of 2 s");
}

#[tokio::test(start_paused = true)]
async fn state_moves_from_the_old_names() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    for (old, new, config) in [
        ("proxmox_virtual_environment_vm2.subject", BLANK, blank(json!({"id": 101}))),
        ("proxmox_virtual_environment_cloned_vm.subject", CLONED, cloned(json!({}))),
    ] {
        driver.apply(old, &config).await;
        driver.move_state(old, new).await.unwrap();
        driver.assert_no_changes(new, &config).await;
    }
}

#[tokio::test(start_paused = true)]
async fn cloning_survives_each_fault() {
    Operation::new(CLONED, None, cloned(json!({"disk": {"scsi0": {"size_gb": 6}}}))).sweep(template).await;
}
