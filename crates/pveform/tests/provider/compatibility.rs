//! Behaviour that bpg's users rely on, and the example in the simulator's guide.

use crate::harness::*;
use crate::vm::{VM, vm};

#[tokio::test]
async fn the_simulators_guide_tests_a_module() {
    let guide = include_str!("../../../../docs/simulator.md");
    let blocks: Vec<_> = guide.split("```hcl").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let [test, module] = blocks[..] else {
        panic!("the guide should hold a test and a module");
    };
    let cli = Cli::new(sim!()).await;
    std::fs::remove_file(cli.dir().join("provider.tf")).unwrap();
    let test = test.replace("https://127.0.0.1:8006", &cli.listener.url());
    cli.write("main.tftest.hcl", &test);
    cli.write("main.tf", module);
    let output = cli.run(&["test"]).await.success();
    output.assert_says("1 passed, 0 failed");
    assert!(cli.sim.guests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_import_shows_false_and_empty_values_as_an_apply_does() {
    let driver = Driver::new(sim!());
    let user = json!({"user_id": "ada@pve", "enabled": false});
    for (address, id, config, switch, text) in [
        ("proxmox_virtual_environment_user.a", "ada@pve", user, "enabled", "email"),
        (VM, "pve/100", vm(json!({"started": false})), "started", "name"),
    ] {
        driver.apply(address, &config).await;
        driver.forget(address);
        let state = driver.import(address, id).await.unwrap();
        assert_eq!(state[switch], false, "{address}");
        assert_eq!(state[text], "", "{address}");
    }
}

const REALM: &str = "proxmox_realm_openid.a";

fn realm(settings: Json) -> Json {
    let base = json!({"realm": "sso", "issuer_url": "https://sso.test", "client_id": "pve"});
    merged(&base, &settings)
}

#[tokio::test(start_paused = true)]
async fn an_update_turns_off_the_openid_switches_that_are_left_out() {
    let driver = Driver::new(sim!());
    let open = json!({"autocreate": true, "groups_autocreate": true, "groups_overwrite": true});
    driver.apply(REALM, &realm(open.clone())).await;
    let state = driver.apply(REALM, &realm(json!({"comment": "Staff"}))).await;
    for name in open.as_object().unwrap().keys() {
        assert_eq!(state[name.as_str()], false, "{name}");
    }
    assert!(state["scopes"].is_null());
    assert!(get(&driver.sim, "/access/domains/sso").await["autocreate"].is_null());
}

#[tokio::test(start_paused = true)]
async fn what_bpg_takes_for_a_slip_is_refused() {
    let driver = Driver::new(sim!());
    for (address, config, advice) in [
        (REALM, realm(json!({"client_key_wo_version": 1})), "needs client_key_wo"),
        (
            "proxmox_storage_nfs.a",
            json!({"id": "nas", "server": "nas.test", "export": "/vms", "shared": false}),
            "shared is read-only",
        ),
    ] {
        let outcome = driver.try_apply(address, &config).await;
        outcome.unwrap_err().assert_says(advice);
    }
}

#[tokio::test(start_paused = true)]
async fn an_import_of_cluster_options_shows_a_default_that_is_written_down() {
    let (driver, address) = (Driver::new(sim!()), "proxmox_cluster_options.a");
    let config = json!({"migration_type": "secure"});
    driver.apply(address, &config).await;
    driver.forget(address);
    let state = driver.import(address, "cluster").await.unwrap();
    assert_eq!(state["migration_type"], "secure");
}

#[tokio::test(start_paused = true)]
async fn a_cloned_vms_disk_may_name_an_option_that_its_bus_lacks() {
    let driver = Driver::new(sim!());
    crate::vm::template(&driver.sim).await;
    let disk = json!({"datastore_id": "local-lvm", "size_gb": 4, "ssd": true, "discard": "on"});
    let config = json!({"node_name": "pve", "id": 100, "clone": {"source_vm_id": 9000}, "disk": {"virtio0": disk}});
    driver.apply("proxmox_cloned_vm.a", &config).await;
    let drive = crate::vm::setting(&driver.sim, "virtio0").await;
    assert!(drive.contains("discard=on") && !drive.contains("ssd"), "{drive}");
}

#[tokio::test(start_paused = true)]
async fn an_imported_interface_has_its_comment_as_it_was_written() {
    let (driver, address) = (Driver::new(sim!()), "proxmox_network_linux_vlan.a");
    let config = json!({"node_name": "pve", "name": "eno2.5", "comment": "Storage"});
    driver.apply(address, &config).await;
    driver.forget(address);
    let state = driver.import(address, "pve:eno2.5").await.unwrap();
    assert_eq!(state["comment"], "Storage");
}

#[tokio::test(start_paused = true)]
async fn an_ip_sets_entry_is_found_however_proxmox_spells_it() {
    let driver = Driver::new(sim!());
    let (address, path) = ("proxmox_virtual_environment_firewall_ipset.a", "/cluster/firewall/ipset/lan");
    let set = |entries: Json| json!({"name": "lan", "cidr": entries});
    driver.apply(address, &set(json!([]))).await;
    let spelled = "2001:0DB8::1";
    driver.sim.call("POST", path, json!({"cidr": spelled})).await.unwrap();
    assert_eq!(get(&driver.sim, path).await[0]["cidr"], spelled);
    driver.apply(address, &set(json!([{"name": spelled, "comment": "Router"}]))).await;
    assert_eq!(get(&driver.sim, path).await.as_array().unwrap().len(), 1);
    driver.apply(address, &set(json!([]))).await;
    assert_eq!(get(&driver.sim, path).await, json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_controller_without_a_fabric_is_looked_up_with_an_empty_one() {
    let (driver, name) = (Driver::new(sim!()), "proxmox_sdn_controller_evpn");
    let config = json!({"id": "main", "asn": 65000, "peers": ["192.0.2.1"]});
    driver.apply(&format!("{name}.a"), &config).await;
    let found = driver.data(name, &json!({"id": "main"})).await.unwrap();
    assert_eq!(found["fabric"], "");
}
