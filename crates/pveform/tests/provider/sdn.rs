//! SDN objects, and the two ways of applying them.

use crate::harness::{
    Action, Driver, EveryField, Fault, Json, On, Release, Sim, Value, get, json, merged, switch_case, take_writes,
};

const ZONE: &str = "proxmox_sdn_zone_simple.lab";
const APPLY: &str = "PUT /cluster/sdn";

async fn post(sim: &Sim, list: &str, params: Json) {
    sim.call("POST", &format!("/cluster/sdn/{list}"), params).await.unwrap();
}

async fn running(sim: &Sim, list: &str) -> usize {
    let rows = sim.call("GET", &format!("/cluster/sdn/{list}"), json!({"running": 1})).await;
    Value::from(rows.unwrap()).items().len()
}

fn applies(sim: &Sim) -> usize {
    take_writes(sim).iter().filter(|write| *write == APPLY).count()
}

fn automatic(sim: Sim) -> Driver {
    Driver::new(sim).with_provider(json!({"sdn_auto_apply": true}))
}

/// Creates the object, and demands that its data source reads back what was written.
async fn check_lookup(driver: &Driver, name: &str, config: &Json, keys: &[&str]) {
    let address = format!("{name}.looked_up");
    driver.apply(&address, config).await;
    let found = driver.data(name, &keys.iter().map(|key| (*key, config[key].clone())).collect()).await.unwrap();
    for (key, value) in Value::from(config).entries() {
        assert_eq!(&found[key], value, "{name}.{key}");
    }
    driver.destroy(&address).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn every_field_of_every_zone_is_set_changed_unset_and_looked_up() {
    let driver = Driver::new(sim!(nodes: 2));
    post(&driver.sim, "ipams", json!({"ipam": "netbox", "type": "netbox", "url": "http://ipam.invalid", "token": "t"}))
        .await;
    for name in ["one", "two"] {
        post(&driver.sim, "dns", json!({"dns": name, "type": "powerdns", "url": "http://dns.invalid", "key": "k"}))
            .await;
    }
    post(&driver.sim, "controllers", json!({"controller": "main", "type": "evpn", "asn": 65000, "peers": "192.0.2.1"}))
        .await;
    for (name, own) in [
        ("proxmox_sdn_zone_simple", json!({"dhcp": "dnsmasq"})),
        ("proxmox_sdn_zone_vlan", json!({"bridge": "vmbr0"})),
        ("proxmox_sdn_zone_qinq", json!({"bridge": "vmbr0", "service_vlan": 100})),
        ("proxmox_sdn_zone_vxlan", json!({"peers": ["192.0.2.1"]})),
        ("proxmox_sdn_zone_evpn", json!({"controller": "main", "vrf_vxlan": 4000})),
    ] {
        let base = merged(&own, &json!({"id": "lab"}));
        check_lookup(&driver, name, &base, &["id"]).await;
        let test = EveryField::new(name, base)
            .sample("id", "east", "west")
            .sample("nodes", ["pve"], ["pve2", "pve"])
            .sample("ipam", "pve", "netbox")
            .sample("dns", "one", "two")
            .sample("reverse_dns", "one", "two")
            .along_with("dns_zone", json!({"dns": "one"}));
        // `dhcp` and `controller` can have only one value, which the lookup has read.
        let test = match name.rsplit('_').next().unwrap() {
            "simple" => test.tested_elsewhere(["dhcp"]),
            "vxlan" => test.sample("peers", ["192.0.2.2"], ["fd00::1", "192.0.2.2"]),
            "evpn" => test
                .tested_elsewhere(["controller"])
                .sample("exit_nodes", ["pve"], ["pve2", "pve"])
                .sample("primary_exit_node", "pve", "pve2")
                .sample("rt_import", "65000:1", "65000:1,65001:2"),
            _ => test,
        };
        test.run(&driver).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_field_of_vnets_and_subnets_is_set_changed_unset_and_looked_up() {
    let driver = Driver::new(sim!());
    for zone in ["east", "west"] {
        post(&driver.sim, "zones", json!({"zone": zone, "type": "vlan", "bridge": "vmbr0"})).await;
        post(&driver.sim, "vnets", json!({"vnet": zone, "zone": zone, "tag": 900})).await;
    }
    let vnet = json!({"id": "net", "zone": "east", "tag": 10});
    check_lookup(&driver, "proxmox_sdn_vnet", &vnet, &["id"]).await;
    EveryField::new("proxmox_sdn_vnet", vnet)
        .sample("id", "one", "two")
        .sample("zone", "west", "east")
        .run(&driver)
        .await;

    let subnet = json!({"vnet": "east", "cidr": "192.0.2.0/24"});
    let range = json!({"dhcp_range": {"start_address": "192.0.2.100", "end_address": "192.0.2.200"}});
    check_lookup(&driver, "proxmox_sdn_subnet", &merged(&subnet, &range), &["vnet", "cidr"]).await;
    EveryField::new("proxmox_sdn_subnet", subnet)
        .sample("vnet", "west", "east")
        .sample("cidr", "fd00::/64", "198.51.100.0/24")
        .sample("gateway", "192.0.2.1", "192.0.2.2")
        .sample("dhcp_dns_server", "192.0.2.3", "192.0.2.4")
        .sample("dhcp_range.start_address", "192.0.2.10", "192.0.2.20")
        .sample("dhcp_range.end_address", "192.0.2.210", "192.0.2.220")
        .along_with("dhcp_range", range)
        .import_id(|state| format!("{}/{}", state["vnet"], state["id"]))
        .run(&driver)
        .await;

    post(&driver.sim, "zones", json!({"zone": "lab", "type": "simple"})).await;
    let zones = driver.data("proxmox_sdn_zones", &json!({"type": "vlan"})).await.unwrap();
    let zones = Vec::from_iter(
        zones["zones"].items().iter().map(|zone| format!("{} {} {}", zone["id"], zone["bridge"], zone["state"])),
    );
    assert_eq!(zones, ["east vmbr0 new", "west vmbr0 new"]);
    assert_eq!(driver.data("proxmox_sdn_vnets", &json!({})).await.unwrap()["vnets"][1]["zone"], "west");
}

#[tokio::test(start_paused = true)]
async fn every_field_of_fabrics_and_controllers_is_set_changed_unset_and_looked_up() {
    let driver = Driver::new(sim!(nodes: 2));
    let (v4, v6) = ("198.51.100.0/24", "fd00::/64");
    let mesh = json!({"id": "mesh", "ip_prefix": v4, "ip6_prefix": v6});
    let core = json!({"id": "core", "ip_prefix": v4, "area": "0"});
    for (protocol, base) in [("openfabric", mesh), ("ospf", core)] {
        let (fabric, node) = match protocol {
            "ospf" => ("proxmox_sdn_fabric_ospf", "proxmox_sdn_fabric_node_ospf"),
            _ => ("proxmox_sdn_fabric_openfabric", "proxmox_sdn_fabric_node_openfabric"),
        };
        check_lookup(&driver, fabric, &base, &["id"]).await;
        let test = EveryField::new(fabric, base.clone()).sample("id", "one", "two").sample(
            "ip_prefix",
            "192.0.2.0/24",
            "192.0.2.0/25",
        );
        let test = if protocol == "ospf" {
            test.sample("area", "1", "0.0.0.2")
        } else {
            test.sample("ip6_prefix", "fd01::/64", "fd02::/64")
        };
        test.run(&driver).await;

        let names = [1, 2].map(|n| format!("{}{n}", base["id"].as_str().unwrap()));
        for name in &names {
            post(&driver.sim, "fabrics/fabric", merged(&base, &json!({"id": name, "protocol": protocol}))).await;
        }
        let member =
            json!({"fabric_id": names[0], "node_id": "pve", "ip": "198.51.100.1", "interface_names": ["eno2"]});
        check_lookup(&driver, node, &member, &["fabric_id", "node_id"]).await;
        let test = EveryField::new(node, member)
            .sample("fabric_id", &*names[1], &*names[0])
            .sample("node_id", "pve2", "pve")
            .sample("ip", "198.51.100.2", "198.51.100.3")
            .sample("interface_names", ["eno1", "eno2"], [""; 0]);
        if protocol == "ospf" { test } else { test.sample("ip6", "fd00::1", "fd00::2") }.run(&driver).await;
    }

    let (name, controller) =
        ("proxmox_sdn_controller_evpn", json!({"id": "main", "asn": 65000, "peers": ["192.0.2.1"]}));
    check_lookup(&driver, name, &controller, &["id"]).await;
    let test = EveryField::new(name, controller.clone()).sample("id", "one", "two").sample(
        "peers",
        ["192.0.2.2"],
        ["192.0.2.3"],
    );
    test.tested_elsewhere(["fabric"]).run(&driver).await;
    let address = format!("{name}.main");
    for config in [&controller, &json!({"id": "main", "asn": 65000, "fabric": "core1"}), &controller] {
        driver.apply(&address, config).await;
    }
}

#[tokio::test(start_paused = true)]
async fn f45_automatic_apply_is_batched_and_awaited_on_create_and_destroy() {
    let driver = automatic(sim!(nodes: 2));
    assert!(driver.apply(ZONE, &json!({"id": "lab"})).await["pending"].is_null());
    assert_eq!(applies(&driver.sim), 1);
    let vnets = Vec::from_iter(
        (0..10).map(|n| (format!("proxmox_sdn_vnet.n{n}"), json!({"id": format!("net{n}"), "zone": "lab"}))),
    );
    driver.try_apply_all(&vnets).await.unwrap();
    assert_eq!(applies(&driver.sim), 1);
    driver.try_plan_all(&vnets).await.unwrap();
    assert_eq!(driver.sim.take_requests().len(), 1);
    assert_eq!(running(&driver.sim, "vnets").await, 10);

    driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 100, "net0": "virtio,bridge=net3"})).await.unwrap();
    driver.sim.call("POST", "/nodes/pve/qemu/100/status/start", Json::Null).await.unwrap();
    for (address, _) in &vnets {
        driver.destroy(address).await.unwrap();
    }
    driver.destroy(ZONE).await.unwrap();
    assert_eq!(running(&driver.sim, "zones").await, 0);
}

#[tokio::test(start_paused = true)]
async fn automatic_apply_refuses_to_activate_foreign_edits() {
    for (path, params, named) in [
        ("/cluster/sdn/zones", json!({"zone": "theirs", "type": "simple"}), "zone theirs"),
        (
            "/cluster/sdn/vnets/old/subnets",
            json!({"subnet": "192.0.2.0/24", "type": "subnet"}),
            "subnet old-192.0.2.0-24",
        ),
        ("/nodes/pve2/network", json!({"iface": "vmbr9", "type": "bridge"}), "vmbr9"),
    ] {
        let driver = automatic(sim!(nodes: 2));
        driver.apply("proxmox_sdn_zone_simple.old", &json!({"id": "old"})).await;
        driver.apply("proxmox_sdn_vnet.old", &json!({"id": "old", "zone": "old"})).await;
        driver.sim.call("POST", path, params).await.unwrap();
        take_writes(&driver.sim);
        driver.try_apply(ZONE, &json!({"id": "lab"})).await.unwrap_err().assert_says(named);
        assert_eq!(take_writes(&driver.sim), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bridge_and_a_zone_are_activated_together_or_withdrawn_together() {
    let driver = automatic(sim!());
    let bridge = ("proxmox_network_linux_bridge.lab".into(), json!({"node_name": "pve", "name": "vmbr1"}));
    let both = [bridge, (ZONE.into(), json!({"id": "lab"}))];
    driver.sim.inject(On::request("PUT", "/cluster/sdn"), Fault::Refused);
    driver.try_apply_all(&both).await.unwrap_err().assert_says("withdrawn");
    take_writes(&driver.sim);
    driver.try_apply_all(&both).await.unwrap();
    assert_eq!(Vec::from_iter(take_writes(&driver.sim).into_iter().filter(|write| write.starts_with("PUT"))), [APPLY]);
}

#[tokio::test(start_paused = true)]
async fn without_the_option_only_an_applier_applies() {
    let (driver, applier) = (Driver::new(sim!()), "proxmox_sdn_applier.this");
    assert_eq!(driver.apply(ZONE, &json!({"id": "lab"})).await["state"], "new");
    driver.apply(applier, &json!({"on_create": false, "on_destroy": false})).await;
    assert_eq!(driver.plan(applier, &json!({})).await.action, Action::Replace);
    driver.destroy(applier).await.unwrap();
    assert_eq!(applies(&driver.sim), 0);
    driver.apply(applier, &json!({})).await;
    assert!(driver.refresh(ZONE).await.unwrap()["pending"].is_null());
    driver.destroy(ZONE).await.unwrap();
    assert_eq!(running(&driver.sim, "zones").await, 1);
    driver.destroy(applier).await.unwrap();
    assert_eq!(running(&driver.sim, "zones").await, 0);
}

#[tokio::test(start_paused = true)]
async fn version_8_refuses_fabrics_by_name_and_applies_the_rest() {
    let driver = automatic(sim!(pve: Release::V8));
    for (address, config, message) in [
        (
            "proxmox_sdn_fabric_ospf.core",
            json!({"id": "core", "area": "0", "ip_prefix": "192.0.2.0/24"}),
            "proxmox_sdn_fabric_ospf needs Proxmox VE 9.0",
        ),
        (
            "proxmox_sdn_controller_evpn.main",
            json!({"id": "main", "asn": 1, "fabric": "core"}),
            "fabric needs Proxmox VE 9.0",
        ),
    ] {
        driver.try_apply(address, &config).await.unwrap_err().assert_says(message);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    driver.apply(ZONE, &json!({"id": "lab"})).await;
    assert_eq!(running(&driver.sim, "zones").await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_update_keeps_the_ranges_and_link_addresses_that_were_added_by_hand() {
    let driver = Driver::new(sim!());
    post(&driver.sim, "zones", json!({"zone": "lab", "type": "simple"})).await;
    post(&driver.sim, "vnets", json!({"vnet": "lab", "zone": "lab"})).await;
    let ranges = [10, 30].map(|n| format!("start-address=192.0.2.{n},end-address=192.0.2.{}", n + 9));
    post(&driver.sim, "vnets/lab/subnets", json!({"subnet": "192.0.2.0/24", "type": "subnet", "dhcp-range": ranges}))
        .await;
    let address = "proxmox_sdn_subnet.lab";
    driver.import(address, "lab/lab-192.0.2.0-24").await.unwrap();
    let range = json!({"start_address": "192.0.2.11", "end_address": "192.0.2.19"});
    driver.apply(address, &json!({"vnet": "lab", "cidr": "192.0.2.0/24", "dhcp_range": range})).await;
    let subnets = get(&driver.sim, "/cluster/sdn/vnets/lab/subnets").await;
    assert_eq!(subnets[0]["dhcp-range"][1]["start-address"], "192.0.2.30");

    post(
        &driver.sim,
        "fabrics/fabric",
        json!({"id": "core", "protocol": "ospf", "area": "0", "ip_prefix": "198.51.100.0/24"}),
    )
    .await;
    let link = "name=eno1,ip=203.0.113.0/31";
    post(
        &driver.sim,
        "fabrics/node/core",
        json!({"node_id": "pve", "protocol": "ospf", "ip": "198.51.100.1", "interfaces": [link]}),
    )
    .await;
    let address = "proxmox_sdn_fabric_node_ospf.pve";
    driver.import(address, "core/pve").await.unwrap();
    driver
        .apply(
            address,
            &json!({"fabric_id": "core", "node_id": "pve", "ip": "198.51.100.1", "interface_names": ["eno1", "eno2"]}),
        )
        .await;
    let node = get(&driver.sim, "/cluster/sdn/fabrics/node/core/pve").await;
    assert_eq!(node["interfaces"], json!([link, "name=eno2"]));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_fails_to_reload_fails_the_apply() {
    let driver = Driver::new(sim!());
    // The node's newest reload fails while we are about to look it up.
    let pause = std::time::Duration::from_secs(5);
    driver.sim.inject(On::request("GET", "/nodes/pve/tasks").always(), Fault::Slow(pause));
    driver.sim.inject(On::request("PUT", "/nodes/pve/network"), Fault::TaskFails);
    let other = Driver::new(driver.sim.clone());
    let break_reload = async {
        tokio::time::sleep(pause / 2).await;
        other
            .try_apply("proxmox_network_linux_bridge.lab", &json!({"node_name": "pve", "name": "vmbr1"}))
            .await
            .unwrap_err();
    };
    let config = json!({});
    let (outcome, ()) = tokio::join!(driver.try_apply("proxmox_sdn_applier.this", &config), break_reload);
    outcome.unwrap_err().assert_says("pve could not reload its network");
}

#[tokio::test]
async fn the_peers_case_switches() {
    switch_case("bpg/sdn").await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_applier() {
    EveryField::new("proxmox_sdn_applier", json!({})).without_import().permanent().run(&Driver::new(sim!())).await;
}
