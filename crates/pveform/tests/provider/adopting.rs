//! Adopting guests that exist: `pveform import`, identity, queries and moves between dialects.

use expect_test::expect;
use tf_plugin::ImportKey;

use crate::harness::*;

const VM: &str = "proxmox_virtual_environment_vm";
const CONTAINER: &str = "proxmox_virtual_environment_container";

async fn make_vm(sim: &Sim, node: &str, settings: Json) {
    let path = format!("/nodes/{node}/qemu");
    sim.call("POST", &path, settings).await.unwrap();
}

async fn make_container(sim: &Sim, id: u32, name: &str) {
    let settings = json!({
        "vmid": id, "hostname": name, "ostemplate": "local:vztmpl/tiny.tar.gz", "rootfs": "local-lvm:4",
        "mp0": "local-lvm:1,mp=/srv", "net0": "name=eth0,bridge=vmbr0,ip=dhcp,hwaddr=BC:24:11:00:00:02", "unprivileged": 1,
    });
    sim.call("POST", "/nodes/pve/lxc", settings).await.unwrap();
}

/// The plan for `hcl` imports that many guests, and changes nothing.
async fn assert_only_imports(cli: &Cli, hcl: &str, guests: usize) {
    let plan = cli.plan(hcl).await;
    let summary = format!("{guests} to import, 0 to add, 0 to change, 0 to destroy");
    assert!(plan.says(&summary), "{hcl}\n{}", plan.text());
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}

fn ids(output: &Output) -> Vec<&str> {
    let lines = output.stdout.lines();
    lines.filter_map(|line| line.strip_prefix("  id = \"")?.strip_suffix('"')).collect()
}

#[tokio::test]
async fn import_prints_tidy_hcl_that_applies_without_a_write() {
    let cli = Cli::new(sim!()).await;
    let web = json!({
        "vmid": 100, "name": "Web-1", "memory": 2048, "cores": 2, "onboot": 1, "scsihw": "virtio-scsi-pci", "tags": "a;b",
        "scsi0": "local-lvm:20,discard=on", "ide2": "local-lvm:cloudinit", "boot": "order=scsi0", "serial0": "socket",
        "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "ipconfig0": "ip=dhcp", "cipassword": "planted-secret",
    });
    make_vm(&cli.sim, "pve", web).await;
    make_container(&cli.sim, 101, "db").await;
    let hcl = cli.pveform(&["import"], &[]).await.success().stdout;
    expect![[r#"
        import {
          to = proxmox_virtual_environment_vm.web_1
          id = "pve/100"
        }

        resource "proxmox_virtual_environment_vm" "web_1" {
          node_name  = "pve"
          vm_id      = 100
          name       = "Web-1"
          tags       = ["a", "b"]
          boot_order = ["scsi0"]
          started    = false

          cpu {
            cores = 2
          }

          memory {
            dedicated = 2048
          }

          network_device {
            mac_address = "BC:24:11:00:00:01"
          }

          serial_device {}

          disk {
            interface = "scsi0"
            size      = 20
            discard   = "on"
          }

          initialization {
            interface = "ide2"

            ip_config {
              ipv4 {
                address = "dhcp"
              }
            }

            user_account {}
          }
        }

        import {
          to = proxmox_virtual_environment_container.db
          id = "pve/101"
        }

        resource "proxmox_virtual_environment_container" "db" {
          node_name     = "pve"
          vm_id         = 101
          start_on_boot = false
          started       = false
          unprivileged  = true

          memory {
            swap = 512
          }

          operating_system {
            type = "debian"
          }

          initialization {
            hostname = "db"

            ip_config {
              ipv4 {
                address = "dhcp"
              }
            }
          }

          network_interface {
            name        = "eth0"
            mac_address = "BC:24:11:00:00:02"
          }

          disk {
            datastore_id = "local-lvm"
          }

          mount_point {
            volume = "local-lvm:vm-101-disk-1"
            path   = "/srv"
            size   = "1G"
          }
        }
    "#]]
    .assert_eq(&hcl);

    assert_only_imports(&cli, &hcl, 2).await;
    cli.apply(&hcl).await;
    assert_eq!(take_writes(&cli.sim), [""; 0]);
    cli.run(&["fmt", "-check", "main.tf"]).await.success();
}

async fn recorded_guests_import_cleanly(dialect: &str, recording: &str) {
    let Some(cases) = shared(&format!("cases/{dialect}")) else {
        return;
    };
    let mut total = 0;
    for case in cases.read_dir().unwrap() {
        let (file, sim) = (case.unwrap().path().join(recording), sim!());
        if !file.exists() {
            continue;
        }
        sim.load(&read_json(&file)).unwrap();
        let guests = sim.guests().len();
        if guests > 0 {
            let cli = Cli::new(sim).await;
            let hcl = cli.pveform(&["import"], &[]).await.success().stdout;
            assert!(!hcl.contains("ignore_changes"), "{file:?}:\n{hcl}");
            assert_only_imports(&cli, &hcl, guests).await;
        }
        total += guests;
    }
    assert!(total > 3);
}

#[tokio::test]
async fn every_guest_that_bpg_made_imports_cleanly() {
    recorded_guests_import_cleanly("bpg", "after.json").await;
}

#[tokio::test]
async fn every_guest_that_bpg_changed_imports_cleanly() {
    recorded_guests_import_cleanly("bpg", "after-update.json").await;
}

#[tokio::test]
async fn every_guest_that_telmate_made_or_changed_imports_cleanly() {
    recorded_guests_import_cleanly("telmate", "after.json").await;
    recorded_guests_import_cleanly("telmate", "after-update.json").await;
}

#[tokio::test]
async fn text_stays_text_names_are_unique_and_odd_hardware_is_ignored() {
    let cli = Cli::new(sim!()).await;
    let text = "\"q\" \\n ${path.cwd} $${a} $$${b} %{ if x } %%{c} $%{d} $ %\n\tü \u{1b}[0m EOT #";
    for guest in [
        json!({"vmid": 100, "name": "web", "description": text}),
        json!({"vmid": 101, "name": "WEB", "net0": "ne2k_pci,bridge=vmbr0"}),
        json!({"vmid": 102, "name": "web-100", "scsi0": "local-lvm:0.5", "net2": "virtio,bridge=vmbr0"}),
        json!({"vmid": 103, "name": "1.example.com", "ide0": "none,media=cdrom", "ide2": "local:iso/tiny.iso,media=cdrom"}),
        json!({"vmid": 104, "ostype": "win11", "machine": "q35", "numa0": "cpus=0", "serial2": "socket", "usb1": "spice"}),
    ] {
        make_vm(&cli.sim, "pve", guest).await;
    }
    let output = cli.pveform(&["import"], &[]).await.success();
    let lines = output.stdout.lines();
    let names: Vec<_> = lines.filter_map(|line| Some(line.strip_prefix("  to = ")?.split_once('.')?.1)).collect();
    let expected = ["web_100_100", "web_101", "web_100", "guest_1_example_com", "vm_104"];
    assert_eq!(names, expected);
    output.assert_says("ignore_changes = [network_device[0].model]");
    assert!(!output.stdout.contains("[description"));
    assert_only_imports(&cli, &output.stdout, 5).await;
}

#[tokio::test]
async fn import_filters_by_node_pool_tag_and_id_and_owns_up_to_a_dead_node() {
    let cli = Cli::new(sim!(nodes: 2)).await;
    let pool = json!({"poolid": "lab"});
    cli.sim.call("POST", "/pools", pool).await.unwrap();
    make_vm(&cli.sim, "pve", json!({"vmid": 100, "tags": "a;b", "pool": "lab"})).await;
    make_vm(&cli.sim, "pve2", json!({"vmid": 101, "tags": "a"})).await;
    make_container(&cli.sim, 102, "db").await;
    for (filter, expected) in [
        (&["--node", "pve2"][..], &["pve2/101"][..]),
        (&["--pool", "lab"], &["pve/100"]),
        (&["--tag", "A"], &["pve/100", "pve2/101"]),
        (&["--tag", "a, b"], &["pve/100"]),
        (&["--vm", "101,102", "--node", "pve"], &["pve/102"]),
    ] {
        let output = cli.pveform(&[&["import"], filter].concat(), &[]).await;
        assert_eq!(ids(&output.success()), expected);
    }
    let in_pool = cli.pveform(&["import", "--vm", "100"], &[]).await;
    in_pool.assert_says("pool_id = \"lab\"");
    let none = cli.pveform(&["import", "--pool", "other"], &[]).await;
    assert_eq!((none.code, none.stdout.as_str()), (Some(1), ""));
    none.assert_says("no guest matches");

    cli.sim.set_node_down("pve2", true).unwrap();
    let partial = cli.pveform(&["import"], &[]).await;
    assert_eq!((partial.code, ids(&partial)), (Some(1), vec!["pve/100", "pve/102"]));
    partial.assert_says("The node pve2 does not answer");
}

#[tokio::test]
async fn import_takes_one_request_for_each_guest_and_asks_no_agent() {
    let cli = Cli::new(sim!()).await;
    for id in 100..150 {
        let guest = json!({"vmid": id, "name": "noagent", "agent": 1, "start": 1});
        make_vm(&cli.sim, "pve", guest).await;
    }
    assert_eq!(ids(&cli.pveform(&["import"], &[]).await.success()).len(), 50);
    assert_eq!(cli.sim.take_requests().len(), 50 + 2);
}

#[tokio::test(start_paused = true)]
async fn an_identity_or_a_bare_id_finds_the_guest_on_any_node() {
    let driver = Driver::new(sim!(nodes: 2));
    make_vm(&driver.sim, "pve2", json!({"vmid": 100})).await;
    let identity = ImportKey::Identity(json!({"vm_id": 100}).into());
    let state = driver.import_by(&format!("{VM}.a"), identity).await.unwrap();
    assert_eq!(state["node_name"], "pve2");
    let absent = driver.import(&format!("{VM}.b"), "101").await;
    absent.unwrap_err().assert_says("No guest has that id");
    let other = driver.import(&format!("{CONTAINER}.c"), "100").await;
    other.unwrap_err().assert_says("of another kind");
}

#[tokio::test]
async fn the_examples_query_generates_a_configuration_that_only_imports() {
    let cli = Cli::new(sim!()).await;
    let query = include_str!("../../../../examples/adopt/guests.tfquery.hcl");
    cli.write("guests.tfquery.hcl", query);
    if !cli.is_terraform() {
        cli.plan("").await.success();
        return;
    }
    let Some(case) = shared("cases/bpg/vm-every-block/after.json") else {
        return;
    };
    cli.sim.load(&read_json(&case)).unwrap();
    make_container(&cli.sim, 900, "db").await;
    let generate = ["query", "-generate-config-out=guests.tf"];
    cli.run(&generate).await.success();
    let generated = std::fs::read_to_string(cli.dir().join("guests.tf")).unwrap();
    assert!(generated.contains("identity = {"), "{generated}");
    assert!(!generated.contains("\"1800\"") && !generated.contains("= 1800"), "{generated}");
    assert_only_imports(&cli, "", cli.sim.guests().len()).await;
    cli.apply("").await;
}

#[tokio::test]
async fn an_imported_guest_can_be_migrated_and_replaced() {
    let cli = Cli::new(sim!(nodes: 2)).await;
    make_vm(&cli.sim, "pve", json!({"vmid": 100})).await;
    let vm = |node: &str, id: u32| {
        format!("resource \"{VM}\" \"a\" {{\nnode_name = {node:?}\nvm_id = {id}\nstarted = false\n}}\n")
    };
    let key = match cli.is_terraform() {
        true => "identity = { vm_id = 100 }",
        false => "id = \"100\"",
    };
    cli.apply(&format!("{}import {{\nto = {VM}.a\n{key}\n}}", vm("pve2", 100))).await;
    assert_eq!(cli.sim.guest(100).unwrap().node, "pve2");
    cli.apply(&vm("pve2", 101)).await;
    assert!(cli.sim.guest(100).is_none() && cli.sim.guest(101).is_some());
}

/// Takes Telmate's own state of `case`, and moves each guest in it to what `pveform import` prints.
async fn moves_without_a_write(case: &str) {
    let Some(case) = shared(&format!("cases/telmate/{case}")) else {
        return;
    };
    let cli = Cli::new(sim!()).await;
    cli.sim.load(&read_json(&case.join("after.json"))).unwrap();
    let mut state = read_json(&case.join("terraform.tfstate"));
    let resources = state["resources"].as_array_mut().unwrap();
    resources.retain(|it| it["type"] == "proxmox_vm_qemu" || it["type"] == "proxmox_lxc");
    let mut hcl = String::new();
    for resource in resources {
        resource["provider"] = r#"provider["local/pveform/proxmox"]"#.into();
        let guest = Value::from(&*resource);
        let id = guest["instances"][0]["attributes"]["id"].text();
        let only = ["import", "--vm", id.rsplit('/').next().unwrap()];
        let printed = cli.pveform(&only, &[]).await.success().stdout;
        let from = format!("from = {}.{}", guest["type"], guest["name"]);
        hcl += &(printed.replacen("import {", "moved {", 1)).replacen(
            &format!("id = \"{}\"", id.replace("/qemu", "").replace("/lxc", "")),
            &from,
            1,
        );
    }
    cli.write("terraform.tfstate", &state.to_string());
    let output = cli.apply(&hcl).await;
    output.assert_says("has moved to proxmox_virtual_environment_");
    output.assert_says("0 added, 0 changed, 0 destroyed");
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}

#[tokio::test]
async fn a_telmate_vm_moves_to_bpgs_type() {
    moves_without_a_write("vm-cloud-init").await;
}

#[tokio::test]
async fn a_telmate_container_moves_to_bpgs_type() {
    moves_without_a_write("lxc-mountpoints").await;
}

#[tokio::test(start_paused = true)]
async fn a_move_keeps_the_kind_of_guest_and_the_guard_on_its_uuid() {
    let driver = Driver::new(sim!());
    let (old, new) = ("proxmox_vm_qemu.a", &format!("{VM}.a"));
    make_vm(&driver.sim, "pve", json!({"vmid": 100})).await;
    driver.import(old, "pve/qemu/100").await.unwrap();
    let wrong = driver.move_state(old, &format!("{CONTAINER}.a")).await;
    wrong.unwrap_err().assert_says("only to another type of VM");

    let destroy = driver.sim.call("DELETE", "/nodes/pve/qemu/100", Json::Null);
    destroy.await.unwrap();
    make_vm(&driver.sim, "pve", json!({"vmid": 100})).await;
    driver.move_state(old, new).await.unwrap();
    let refusal = driver.destroy(new).await.unwrap_err();
    refusal.assert_says("is not the VM that this resource made");
}

#[tokio::test]
async fn a_move_that_is_not_refreshed_is_refused_and_replaces_nothing() {
    let cli = Cli::new(sim!()).await;
    make_container(&cli.sim, 100, "db").await;
    cli.write("main.tf", "resource \"proxmox_lxc\" \"db\" {\ntarget_node = \"pve\"\n}");
    cli.import("proxmox_lxc.db", "pve/lxc/100").await.success();
    let printed = cli.pveform(&["import"], &[]).await.success().stdout;
    let moved = printed.replace("import {", "moved {");
    cli.write("main.tf", &moved.replace("id = \"pve/100\"", "from = proxmox_lxc.db"));
    let output = cli.run(&["apply", "-auto-approve", "-refresh=false"]).await;
    output.assert_says("Container 100 has not been read since it was moved");
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}
