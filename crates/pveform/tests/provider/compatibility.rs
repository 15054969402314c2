//! Behaviour that bpg's users rely on, and the example in the simulator's guide.

use crate::container::{self, CT, container};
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

/// bpg reads a root volume with no `replicate` as having it off, and would plan a change after a switch back.
#[tokio::test(start_paused = true)]
async fn replicating_a_root_volume_is_spelled_out() {
    let root = |replicate: bool| container(json!({"started": false, "disk": [{"replicate": replicate}]}));
    for stages in [&[true][..], &[false, true], &[true, false, true]] {
        let driver = Driver::new(sim!());
        for replicate in stages {
            driver.apply(CT, &root(*replicate)).await;
        }
        let rootfs = container::setting(&driver.sim, "rootfs");
        assert!(rootfs.contains("replicate=1"), "{rootfs} after {stages:?}");
        driver.forget(CT);
        assert_eq!(driver.import(CT, "pve/100").await.unwrap()["disk"][0]["replicate"], true);
    }
}

/// bpg misreads the absence of these keys too.
#[tokio::test(start_paused = true)]
async fn a_new_containers_console_is_spelled_out() {
    let driver = Driver::new(sim!());
    driver.apply(CT, &container(json!({}))).await;
    assert_eq!(container::setting(&driver.sim, "console"), "1");
}

#[tokio::test(start_paused = true)]
async fn defaults_that_are_written_in_a_vms_cpu_are_spelled_out() {
    let bare = json!({"node_name": "pve", "id": 100});
    let written = merged(&bare, &json!({"cpu": {"cores": 1, "sockets": 1, "numa": false, "limit": 0}}));
    for stages in [&[&written][..], &[&bare, &written]] {
        let driver = Driver::new(sim!());
        for config in stages {
            driver.apply("proxmox_vm.a", config).await;
        }
        let stored = ["cores", "sockets", "numa", "cpulimit"].map(|key| container::setting(&driver.sim, key));
        assert_eq!(stored, ["1", "1", "0", "0"]);
        driver.apply("proxmox_vm.a", &bare).await;
        let stored = ["cores", "sockets", "numa", "cpulimit"].map(|key| container::setting(&driver.sim, key));
        assert_eq!(stored, [""; 4]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guests_list_or_map_that_is_removed_is_empty_and_not_null() {
    for (address, bare, name, value, empty) in [
        (CT, container(json!({})), "environment_variables", json!({"A": "b"}), json!({})),
        (CT, container(json!({})), "tags", json!(["web"]), json!([])),
        (VM, vm(json!({})), "tags", json!(["web"]), json!([])),
    ] {
        let driver = Driver::new(sim!(pve: Release::V9));
        driver.apply(address, &merged(&bare, &json!({name: value}))).await;
        assert_eq!(driver.apply(address, &bare).await[name].to_json(), empty, "{name} of {address}");
        assert_eq!(driver.refresh(address).await.unwrap()[name].to_json(), empty, "{name} of {address}");
        assert_eq!(container::setting(&driver.sim, "env") + &container::setting(&driver.sim, "tags"), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_container_template_gives_linked_clones() {
    let driver = Driver::new(sim!());
    driver.apply(&format!("{CT}_source"), &container(json!({"vm_id": 9000, "template": true}))).await;
    driver.apply(CT, &json!({"node_name": "pve", "vm_id": 100, "clone": [{"vm_id": 9000, "full": false}]})).await;
    assert!(driver.sim.guest(9000).unwrap().config["rootfs"].starts_with("local-lvm:base-9000-disk-0"));
}

#[tokio::test(start_paused = true)]
async fn a_dns_block_that_is_emptied_can_still_be_referred_to() {
    let driver = Driver::new(sim!());
    let within = |domain: &str| container(json!({"initialization": [{"dns": [{"domain": domain}]}]}));
    driver.apply(CT, &within("example.test")).await;
    assert_eq!(driver.apply(CT, &within("")).await["initialization"][0]["dns"][0]["domain"], "");
    assert_eq!(container::setting(&driver.sim, "searchdomain"), "");
}

#[tokio::test(start_paused = true)]
async fn untidy_input_that_bpg_refuses_gives_what_the_tidy_input_gives() {
    let hotplug = |list: &str| vm(json!({"started": false, "hotplug": list}));
    let notes = |text: Option<&str>| json!({"node_name": "pve", "description": text});
    let bridge = |vids: &str| json!({"node_name": "pve", "name": "vmbr1", "vlan_aware": true, "vids": vids});
    let (node, node_path) = ("proxmox_node_config.a", "/nodes/pve/config");
    let (vmbr, vmbr_path) = ("proxmox_network_linux_bridge.a", "/nodes/pve/network/vmbr1");
    for (address, typed, tidy, path, key) in [
        (VM, hotplug("disk,usb,disk"), hotplug("disk,usb"), "/nodes/pve/qemu/100/config", "hotplug"),
        (node, notes(Some("Notes\n")), notes(Some("Notes")), node_path, "description"),
        (node, notes(Some("")), notes(None), node_path, "description"),
        (vmbr, bridge("2,3,4"), bridge("2 3 4"), vmbr_path, "bridge_vids"),
    ] {
        let [driver, other] = [Driver::new(sim!()), Driver::new(sim!())];
        driver.apply(address, &typed).await;
        other.apply(address, &tidy).await;
        let stored = get(&other.sim, path).await[key].take();
        assert_eq!(get(&driver.sim, path).await[key], stored, "{typed}");
        driver.apply(address, &tidy).await;
        assert_eq!(get(&driver.sim, path).await[key], stored, "{typed}");
    }
}

#[tokio::test(start_paused = true)]
async fn dhcp_may_hand_out_a_name_server_beyond_its_subnet() {
    let driver = Driver::new(sim!());
    driver.apply("proxmox_sdn_zone_simple.a", &json!({"id": "zone"})).await;
    driver.apply("proxmox_sdn_vnet.a", &json!({"id": "lan", "zone": "zone"})).await;
    let subnet = json!({"vnet": "lan", "cidr": "192.0.2.0/24", "dhcp_dns_server": "198.51.100.53"});
    driver.apply("proxmox_sdn_subnet.a", &subnet).await;
    assert_eq!(get(&driver.sim, "/cluster/sdn/vnets/lan/subnets").await[0]["dhcp-dns-server"], "198.51.100.53");
}

#[tokio::test(start_paused = true)]
async fn a_zones_exit_nodes_stay_until_they_are_written_as_empty() {
    let (driver, address) = (Driver::new(sim!()), "proxmox_sdn_zone_evpn.a");
    driver.apply("proxmox_sdn_controller_evpn.a", &json!({"id": "main", "asn": 65000, "peers": ["192.0.2.1"]})).await;
    let zone = json!({"id": "routed", "controller": "main", "vrf_vxlan": 4000});
    for (settings, exits) in [
        (json!({"exit_nodes": ["pve"]}), json!("pve")),
        (json!({"mtu": 1450}), json!("pve")),
        (json!({"exit_nodes": []}), Json::Null),
    ] {
        driver.apply(address, &merged(&zone, &settings)).await;
        assert_eq!(get(&driver.sim, "/cluster/sdn/zones/routed").await["exitnodes"], exits, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_without_its_write_only_value_leaves_the_secret_alone() {
    let plugin = json!({"plugin": "dns", "api": "cf"});
    let server = json!({"name": "influx", "type": "influxdb", "server": "influx.test", "port": 8086});
    for (address, bare, name, secret, key) in [
        ("proxmox_acme_dns_plugin.a", plugin, "data_wo", json!({"CF_Token": "secret"}), "data"),
        ("proxmox_metrics_server.a", server, "influx_token_wo", json!("secret"), "token"),
    ] {
        let driver = Driver::new(sim!());
        let versioned = |version: u32| merged(&bare, &json!({format!("{name}_version"): version}));
        driver.apply(address, &merged(&versioned(1), &json!({name: secret}))).await;
        driver.sim.take_requests();
        driver.assert_no_changes(address, &versioned(1)).await;
        driver.apply(address, &versioned(2)).await;
        for write in driver.sim.take_requests().iter().filter(|request| request.is_write()) {
            assert!(!write.to_string().contains(key), "{write}");
        }
    }
}
