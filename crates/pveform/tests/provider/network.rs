//! A node's bridges, bonds and VLANs, and how their changes are activated.

use crate::harness::{Action, Driver, EveryField, Fault, Json, On, Sim, get, json, switch_case, take_writes};

const BRIDGE: &str = "proxmox_network_linux_bridge.lab";
const NETWORK: &str = "/nodes/pve/network";

fn bridge(name: &str) -> Json {
    json!({"node_name": "pve", "name": name})
}

fn interface(name: &'static str, base: Json) -> EveryField {
    EveryField::new(name, base)
        .sample("node_name", "pve2", "pve")
        .sample("address", "192.0.2.1/24", "192.0.2.2/25")
        .sample("address6", "fd00::1/64", "FD00:0::2/64")
        .sample("gateway", "192.0.2.254", "192.0.2.253")
        .along_with("gateway", json!({"address": "192.0.2.1/24"}))
        .sample("gateway6", "fd00::fe", "fd00::fd")
        .along_with("gateway6", json!({"address6": "fd00::1/64"}))
}

fn reloads(sim: &Sim) -> usize {
    take_writes(sim).iter().filter(|write| **write == format!("PUT {NETWORK}")).count()
}

async fn is_active(sim: &Sim, name: &str) -> bool {
    sim.call("GET", &format!("{NETWORK}/{name}"), Json::Null).await.is_ok_and(|found| found["active"] == 1)
}

#[tokio::test(start_paused = true)]
async fn every_field_is_set_changed_and_unset() {
    let driver = Driver::new(sim!(nodes: 2));
    interface("proxmox_network_linux_bridge", bridge("vmbr1"))
        .sample("name", "vmbr2", "lab_0")
        .sample("ports", ["eno2"], ["eno2.9", "eno2.5"])
        .sample("vids", "10 20-30", "40,50")
        .along_with("vids", json!({"vlan_aware": true}))
        .run(&driver)
        .await;
    interface(
        "proxmox_network_linux_vlan",
        json!({"node_name": "pve", "name": "storage", "interface": "eno2", "vlan": 40}),
    )
    .sample("interface", "vmbr0", "eno2")
    .run(&driver)
    .await;
    driver.sim.call("POST", NETWORK, json!({"iface": "eno3", "type": "eth"})).await.unwrap();
    driver.sim.call("PUT", NETWORK, Json::Null).await.unwrap();
    interface("proxmox_network_linux_bond", json!({"node_name": "pve", "name": "bond0", "slaves": ["eno2"]}))
        .sample("name", "bond1", "bond2")
        .sample("slaves", ["eno3"], ["eno3", "eno2"])
        .sample("bond_primary", "eno2", "eno3")
        .along_with("bond_primary", json!({"bond_mode": "active-backup", "slaves": ["eno2", "eno3"]}))
        .along_with("bond_xmit_hash_policy", json!({"bond_mode": "802.3ad"}))
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_update_keeps_the_addresses_static() {
    let driver = Driver::new(sim!());
    let mut config = json!({"node_name": "pve", "name": "vmbr1", "address": "192.0.2.1/24", "address6": "fd00::1/64"});
    driver.apply(BRIDGE, &config).await;
    config["comment"] = json!("edited\n");
    driver.apply(BRIDGE, &config).await;
    let found = get(&driver.sim, &format!("{NETWORK}/vmbr1")).await;
    assert_eq!([&found["method"], &found["method6"]], ["static", "static"]);
}

#[tokio::test(start_paused = true)]
async fn ten_bridges_share_one_reload_and_one_read() {
    let driver = Driver::new(sim!(timing: crate::harness::Timing::Realistic));
    let bridges = Vec::from_iter((1..=10).map(|n| (format!("{BRIDGE}{n}"), bridge(&format!("vmbr{n}")))));
    driver.try_apply_all(&bridges).await.unwrap();
    assert_eq!(reloads(&driver.sim), 1);
    assert!(driver.try_plan_all(&bridges).await.unwrap().iter().all(|planned| planned.action != Action::Update));
    assert_eq!(driver.sim.take_requests().len(), 1);
    for n in 1..=10 {
        assert!(is_active(&driver.sim, &format!("vmbr{n}")).await);
    }
}

#[tokio::test(start_paused = true)]
async fn foreign_staged_edits_are_an_error_and_stay_staged() {
    let driver = Driver::new(sim!());
    driver.sim.call("POST", NETWORK, json!({"iface": "vmbr9", "type": "bridge", "autostart": 1})).await.unwrap();
    take_writes(&driver.sim);
    driver.try_apply(BRIDGE, &bridge("vmbr1")).await.unwrap_err().assert_says("vmbr9");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn f24_a_bridge_is_in_state_or_withdrawn_whatever_fails() {
    let faults = [
        (On::request("GET", &format!("{NETWORK}/vmbr1")).always(), Fault::Refused),
        (On::request("POST", NETWORK), Fault::ReplyLost),
        (On::request("POST", NETWORK), Fault::RequestLost),
        (On::request("PUT", NETWORK), Fault::Refused),
        (On::request("PUT", NETWORK), Fault::ReplyLost),
        (On::request("PUT", NETWORK), Fault::TaskFails),
    ];
    for (on, fault) in faults {
        let driver = Driver::new(sim!());
        driver.sim.inject(on, fault.clone());
        let _ = driver.try_apply(BRIDGE, &bridge("vmbr1")).await;
        driver.sim.clear_faults();
        let exists = driver.sim.call("GET", &format!("{NETWORK}/vmbr1"), Json::Null).await.is_ok();
        assert_eq!(driver.state(BRIDGE).is_set(), exists, "{fault:?}");
        driver.apply(BRIDGE, &bridge("vmbr1")).await;
        assert!(is_active(&driver.sim, "vmbr1").await, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_whose_reply_is_lost_is_not_left_staged() {
    let driver = Driver::new(sim!());
    driver.apply(BRIDGE, &bridge("vmbr1")).await;
    let config = json!({"node_name": "pve", "name": "vmbr1", "mtu": 1400});
    driver.sim.inject(On::request("PUT", &format!("{NETWORK}/vmbr1")), Fault::ReplyLost);
    driver.try_apply(BRIDGE, &config).await.unwrap_err();
    assert_eq!(driver.plan(BRIDGE, &config).await.action, Action::Update);
}

#[tokio::test]
async fn the_peers_case_switches() {
    switch_case("bpg/node-network").await;
}

#[tokio::test(start_paused = true)]
async fn an_update_that_would_switch_dhcp_off_is_refused_before_any_write() {
    for (key, method, address, cidr) in
        [("method", "dhcp", "address", "192.0.2.1/24"), ("method6", "auto", "address6", "fd00::1/64")]
    {
        let (driver, mut config) = (Driver::new(sim!()), bridge("vmbr1"));
        driver.apply(BRIDGE, &config).await;
        // The API cannot set such a method: it is written into the node's file.
        driver.edit_replies(move |_, reply| {
            let rows = reply["data"].as_array_mut().into_iter().flatten();
            for row in rows.filter(|row| row["iface"] == "vmbr1") {
                row[key] = json!(method);
            }
        });
        driver.sim.take_requests();
        config["comment"] = json!("edited");
        let failure = driver.try_apply(BRIDGE, &config).await.unwrap_err();
        failure.assert_says(&format!("gets its {address} by {method}"));
        assert_eq!(take_writes(&driver.sim), [""; 0]);

        config[address] = json!(cidr);
        driver.apply(BRIDGE, &config).await;
    }
}
