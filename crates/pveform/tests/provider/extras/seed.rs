//! Cloud-init data given as text.

use std::process::Command;

use super::*;
use crate::vm::{KEY, TYPE, VM, assert_warned, disk, edit, networked, setting, take_power_calls, template, vm};

const TEXT: &str = "#cloud-config\npackages: [nginx]\n";

pub fn seeded(initialization: Json) -> Json {
    let base =
        json!({"user_data": TEXT, "ip_config": [{"ipv4": [{"address": "198.18.0.5/24", "gateway": "198.18.0.1"}]}]});
    networked(json!({"name": "web", "disk": [disk("scsi0", 1)], "initialization": [merged(&base, &initialization)]}))
}

/// Every seed in the cluster, as its node and storage.
pub async fn seeds(sim: &Sim) -> Vec<String> {
    let mut places = Vec::new();
    for node in get(sim, "/nodes").await.as_array().unwrap() {
        let node = node["node"].as_str().unwrap();
        for storage in ["local", "shared"] {
            let found = files(sim, node, storage, "pveform-seed").await;
            let counts = storage == "local" || node == "pve";
            places.extend(found.iter().filter(|_| counts).map(|_| format!("{node}/{storage}")));
        }
    }
    places
}

fn read(sim: &Sim, id: u32, file: &str) -> String {
    sim.guest(id).unwrap().seed.remove(file).unwrap_or_default()
}

fn document(sim: &Sim, file: &str) -> Json {
    serde_json::from_str(read(sim, 100, file).trim_start_matches("#cloud-config")).unwrap()
}

fn instance(sim: &Sim) -> String {
    sim.guest(100).unwrap().instance_id.unwrap()
}

fn attached(sim: &Sim) -> String {
    let drive = sim.guest(100).unwrap().config.remove("ide2").unwrap();
    drive.split(',').next().unwrap().to_owned()
}

fn uploads(sim: &Sim) -> usize {
    take_writes(sim).iter().filter(|write| write.ends_with("/upload")).count()
}

#[tokio::test]
async fn the_quickstart_needs_only_a_token() {
    let cli = Cli::new(sim!()).await;
    cli.apply(&example("quickstart-token")).await;
    assert_eq!(cli.output("addresses").as_object().unwrap().len(), 3);
    for guest in cli.sim.guests().iter().filter(|guest| guest.running) {
        assert!(guest.seed["user-data"].contains("qemu-guest-agent"));
        assert!(guest.seed["vendor-data"].contains("debian"));
        assert!(guest.seed["meta-data"].contains(&guest.config["name"]));
        assert_eq!(guest.commands, [["cloud-init", "status", "--long"]]);
    }
    let edited = cli.apply(&example("quickstart-token").replace("package_update", "package_upgrade")).await;
    edited.assert_says("will be restarted");
    edited.assert_says("0 added, 3 changed, 0 destroyed");
    assert_eq!(seeds(&cli.sim).await.len(), 3);
    cli.destroy().await;
    assert_eq!(seeds(&cli.sim).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_guest_gets_the_text_the_account_and_the_addresses() {
    let driver = Driver::new(sim!());
    let account = json!([{"username": "ops", "keys": [KEY], "password": "first-secret"}]);
    let config =
        seeded(json!({"user_account": account, "dns": [{"servers": ["198.18.0.2"], "domain": "example.test"}]}));
    let state = driver.apply(VM, &config).await;
    let sim = &driver.sim;
    assert_eq!(state["primary_ipv4"], "198.18.0.5");
    assert_eq!(read(sim, 100, "user-data"), TEXT);
    assert_eq!(document(sim, "meta-data")["local-hostname"], "web");
    let vendor = document(sim, "vendor-data");
    assert_eq!([&vendor["user"], &vendor["ssh_authorized_keys"][0]], ["ops", KEY]);
    assert!(vendor["password"].as_str().unwrap().starts_with("$6$"));
    let network = document(sim, "network-config");
    assert_eq!(
        network["config"][0]["subnets"],
        json!([{"type": "static", "address": "198.18.0.5/24", "gateway": "198.18.0.1"}])
    );
    assert_eq!(
        network["config"][1],
        json!({"type": "nameserver", "address": ["198.18.0.2"], "search": ["example.test"]})
    );
    assert_eq!(setting(sim, "boot").await, "order=scsi0;net0");
    assert!(sim.guest_volumes().iter().all(|volume| !volume.volid.contains("cloudinit")));
}

#[tokio::test(start_paused = true)]
async fn a_static_address_without_dns_gets_the_nodes_servers() {
    let driver = Driver::new(sim!());
    let dns = json!({"search": "lab.test", "dns1": "198.18.0.53"});
    driver.sim.call("PUT", "/nodes/pve/dns", dns).await.unwrap();
    driver.apply(VM, &seeded(json!({}))).await;
    assert_eq!(document(&driver.sim, "network-config")["config"][1]["address"], json!(["198.18.0.53"]));
}

#[tokio::test(start_paused = true)]
async fn each_text_is_passed_on_as_it_is() {
    let driver = Driver::new(sim!());
    let network = "version: 2\nethernets:\n  eth0:\n    addresses: [198.18.7.7/24]\n";
    let texts = json!({"ip_config": null, "network_data": network, "vendor_data": "#!/bin/sh\n", "meta_data": "instance-id: fixed\n"});
    assert_eq!(driver.apply(VM, &seeded(texts)).await["primary_ipv4"], "198.18.7.7");
    let files = ["network-config", "vendor-data"].map(|file| read(&driver.sim, 100, file));
    assert_eq!(files, [network, "#!/bin/sh\n"]);
    assert_eq!(instance(&driver.sim), "fixed");
}

/// libarchive reads the ISO, and PyYAML, which cloud-init uses, the documents.
#[tokio::test(start_paused = true)]
async fn other_readers_find_the_users_text_as_text() {
    let driver = Driver::new(sim!());
    let user = "no: [x] # 'a' \"b\" \\ é \u{85} \u{2028} 🦀";
    let config = seeded(json!({"user_data": null, "vendor_data": TEXT, "user_account": [{"username": user}]}));
    driver.apply(VM, &config).await;
    let folder = tempfile::tempdir().unwrap();
    let image = driver.sim.file("pve", &attached(&driver.sim)).unwrap();
    std::fs::write(folder.path().join("seed.iso"), image).unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(folder.path()).output();
        let output = output.ok().filter(|output| output.status.code() != Some(77));
        output.inspect(|output| assert!(output.status.success(), "{output:?}"))
    };
    if run("bsdtar", &["-xf", "seed.iso"]).is_none() {
        return eprintln!("skipped: bsdtar is missing");
    }
    for (name, text) in driver.sim.guest(100).unwrap().seed {
        assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), text);
    }
    let script = "import json, sys\ntry: import yaml\nexcept ImportError: sys.exit(77)\nprint(json.dumps(yaml.safe_load(open('user-data'))))";
    let Some(parsed) = run("python3", &["-c", script]) else {
        return eprintln!("skipped: PyYAML is missing");
    };
    let parsed: Json = serde_json::from_slice(&parsed.stdout).unwrap();
    assert_eq!([&parsed["user"], &parsed["hostname"]], [user, "web"]);
}

#[tokio::test(start_paused = true)]
async fn the_seed_is_replaced_when_its_content_changes_and_only_then() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    let account = json!({"user_account": [{"password": "first-secret"}]});
    let mut config = seeded(account);
    driver.apply(VM, &config).await;
    let first = instance(sim);
    sim.take_requests();
    let windows_text = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    config = merged(&config, &json!({"cpu": [{"cores": 2}], "initialization": [{"user_data": windows_text}]}));
    driver.apply(VM, &config).await;
    assert_eq!((uploads(sim), instance(sim)), (0, first));

    for change in [
        json!({"user_data": "#!/bin/sh\n"}),
        json!({"ip_config": [{"ipv4": [{"address": "198.18.0.6/24"}]}]}),
        json!({"user_account": [{"password": "second-secret"}]}),
    ] {
        let (before, data) = (instance(sim), sim.guest(100).unwrap().data["scsi0"]);
        driver.take_warnings();
        config = merged(&config, &json!({"initialization": [change]}));
        driver.apply(VM, &config).await;
        assert_warned(&driver, &["will be restarted", "cloud-init data"]);
        assert_eq!(take_power_calls(sim), ["shutdown", "start"]);
        assert_ne!(instance(sim), before);
        assert_eq!(sim.guest(100).unwrap().data["scsi0"], data);
        assert_eq!(seeds(sim).await, ["pve/local"]);
    }
    assert_eq!(driver.state(VM)["primary_ipv4"], "198.18.0.6");
}

#[tokio::test(start_paused = true)]
async fn a_new_name_or_a_refused_restart_leaves_the_vm_running() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &seeded(json!({}))).await;
    let before = attached(&driver.sim);
    driver.apply(VM, &merged(&seeded(json!({})), &json!({"name": "renamed"}))).await;
    assert_ne!(attached(&driver.sim), before);
    let patient = merged(&seeded(json!({"user_data": "#!/bin/sh\n"})), &json!({"reboot_after_update": false}));
    driver.apply(VM, &patient).await;
    assert_warned(&driver, &["wait for a restart", "cloud-init data"]);
    let guest = driver.sim.guest(100).unwrap();
    assert_eq!((guest.boots, guest.pending.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_write_only_password_makes_a_new_seed_only_with_a_new_version() {
    let driver = Driver::new(sim!());
    let with = |password: &str, version: u32| {
        seeded(json!({"user_account": [{"password_wo": password, "password_wo_version": version}]}))
    };
    driver.apply(VM, &with("first-secret", 1)).await;
    let image = driver.sim.file("pve", &attached(&driver.sim)).unwrap();
    assert!(!String::from_utf8_lossy(&image).contains("first-secret"));
    let hash = document(&driver.sim, "vendor-data")["password"].take();
    driver.sim.take_requests();
    driver.apply(VM, &merged(&with("second-secret", 1), &json!({"tags": ["a"]}))).await;
    assert_eq!(uploads(&driver.sim), 0);
    driver.apply(VM, &with("second-secret", 2)).await;
    assert_ne!(document(&driver.sim, "vendor-data")["password"], hash);
}

#[tokio::test(start_paused = true)]
async fn the_seed_follows_a_live_migration() {
    for (storage, after, uploaded) in [("local-lvm", "pve2/local", 1), ("shared", "pve/shared", 0)] {
        let driver = Driver::new(sim!(nodes: 2));
        let config = seeded(json!({"datastore_id": storage}));
        driver.apply(VM, &config).await;
        let before = attached(&driver.sim);
        driver.sim.take_requests();
        driver.apply(VM, &merged(&config, &json!({"node_name": "pve2"}))).await;
        let guest = driver.sim.guest(100).unwrap();
        assert_eq!((guest.node.as_str(), guest.boots, guest.pending.len()), ("pve2", 1, 0));
        assert_eq!((attached(&driver.sim), uploads(&driver.sim)), (before, uploaded));
        assert_eq!(seeds(&driver.sim).await, [after]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_migration_puts_the_seed_back() {
    let driver = Driver::new(sim!(nodes: 2));
    driver.apply(VM, &seeded(json!({}))).await;
    let before = attached(&driver.sim);
    driver.sim.inject(On::request("POST", "*/migrate"), Fault::TaskFails);
    driver.try_apply(VM, &merged(&seeded(json!({})), &json!({"node_name": "pve2"}))).await.unwrap_err();
    assert_eq!(attached(&driver.sim), before);
    driver.assert_no_changes(VM, &seeded(json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_or_ejected_seed_is_noticed_and_put_back() {
    let driver = Driver::new(sim!());
    let (sim, config) = (&driver.sim, seeded(json!({})));
    driver.apply(VM, &config).await;
    let (file, first) = (attached(sim), instance(sim));
    let path = format!("/nodes/pve/storage/local/content/{file}");
    sim.call("DELETE", &path, Json::Null).await.unwrap();
    driver.apply(VM, &config).await;
    assert_eq!((seeds(sim).await.len(), sim.guest(100).unwrap().boots), (1, 1));
    edit(sim, json!({"ide2": "none,media=cdrom"})).await;
    driver.apply(VM, &config).await;
    assert_eq!((attached(sim), instance(sim)), (file, first));
}

#[tokio::test(start_paused = true)]
async fn a_vm_goes_from_proxmoxs_drive_to_a_seed_and_back() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    sim.put_file("pve", "local:snippets/a", TEXT).unwrap();
    let plain = seeded(json!({"user_data": null, "user_data_file_id": "local:snippets/a"}));
    driver.apply(VM, &plain).await;
    driver.apply(VM, &seeded(json!({}))).await;
    assert_eq!((read(sim, 100, "user-data").as_str(), setting(sim, "cicustom").await.as_str()), (TEXT, ""));
    driver.apply(VM, &plain).await;
    assert_eq!((attached(sim).as_str(), seeds(sim).await.len()), ("local-lvm:vm-100-cloudinit", 0));
    driver.apply(VM, &seeded(json!({"interface": "sata1"}))).await;
    driver.apply(VM, &merged(&plain, &json!({"initialization": null}))).await;
    assert_eq!((setting(sim, "sata1").await.as_str(), seeds(sim).await.len()), ("", 0));
}

#[tokio::test(start_paused = true)]
async fn a_clone_on_another_node_swaps_its_templates_drive_for_a_seed() {
    let driver = Driver::new(sim!(nodes: 2));
    template(&driver.sim).await;
    let clone = vm(
        json!({"node_name": "pve2", "clone": [{"vm_id": 9000, "inherit": true}], "initialization": [{"user_data": TEXT}]}),
    );
    let state = driver.apply(VM, &clone).await;
    assert!(state["primary_ipv4"].text().starts_with("198.19."));
    assert_eq!(read(&driver.sim, 100, "user-data"), TEXT);
    assert_eq!(seeds(&driver.sim).await, ["pve2/local"]);
}

#[tokio::test(start_paused = true)]
async fn a_templates_seed_serves_its_clones_and_stays_while_they_need_it() {
    let driver = Driver::new(sim!());
    let [golden, heir, own, copy] = ["golden", "heir", "own", "copy"].map(|name| format!("{TYPE}.{name}"));
    driver.apply(&golden, &merged(&seeded(json!({})), &json!({"vm_id": 9000, "template": true}))).await;
    let clone = |id: u32, source: u32| vm(json!({"vm_id": id, "clone": [{"vm_id": source}]}));
    driver.apply(&heir, &clone(101, 9000)).await;
    let seed = driver.sim.guest(101).unwrap().seed;
    assert_eq!(seed["user-data"], TEXT);
    assert!(!seed.contains_key("network-config") && !seed["meta-data"].contains("hostname"));

    driver.apply(&own, &merged(&clone(102, 9000), &json!({"initialization": [{"user_data": "#!/bin/sh\n"}]}))).await;
    assert_eq!(read(&driver.sim, 102, "user-data"), "#!/bin/sh\n");
    driver.apply(&copy, &clone(103, 102)).await;
    assert!(!driver.sim.guest(103).unwrap().config.contains_key("ide2"));
    driver.destroy(&own).await.unwrap();
    driver.destroy(&golden).await.unwrap();
    assert_warned(&driver, &["was kept", "VM 101 uses"]);
    assert_eq!(seeds(&driver.sim).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_snapshots_seed_stays_until_the_vm_goes() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &seeded(json!({}))).await;
    driver.apply("proxmox_snapshot.a", &json!({"vm_id": 100, "name": "before"})).await;
    driver.apply(VM, &seeded(json!({"user_data": "#!/bin/sh\n"}))).await;
    assert_eq!(seeds(&driver.sim).await.len(), 2);
    driver.destroy(VM).await.unwrap();
    assert_eq!(seeds(&driver.sim).await, [""; 0]);
    assert!(driver.sim.volume("pve", "local:iso/tiny.iso").is_some());
}

#[tokio::test(start_paused = true)]
async fn an_import_adopts_the_seed_without_a_write() {
    let driver = Driver::new(sim!());
    let config = seeded(json!({"user_account": [{"username": "ops", "password": "first-secret"}]}));
    driver.apply(VM, &config).await;
    driver.forget(VM);
    assert!(driver.import(VM, "pve/100").await.unwrap()["cdrom"].is_zero());
    driver.sim.take_requests();
    driver.apply(VM, &config).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn what_a_seed_cannot_hold_is_refused_before_anything_is_made() {
    let driver = Driver::new(sim!());
    for (settings, message) in [
        (json!({"vendor_data_file_id": "local:snippets/a"}), "Give both as text"),
        (json!({"type": "configdrive2"}), "Remove type"),
        (json!({"network_data": "version: 2"}), "takes the place of ip_config"),
        (json!({"vendor_data": TEXT, "user_account": [{"username": "a"}]}), "both are given"),
        (json!({"user_data": "#".repeat((1 << 20) + 1)}), "the limit is 1 MiB"),
    ] {
        driver.try_plan(VM, &seeded(settings)).await.unwrap_err().assert_says(message);
    }
    driver.sim.remove_storage("shared");
    driver.sim.call("PUT", "/storage/local", json!({"content": "backup"})).await.unwrap();
    driver.try_apply(VM, &seeded(json!({}))).await.unwrap_err().assert_says("takes ISOs");
    assert!(driver.sim.guests().is_empty());
}
