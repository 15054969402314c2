//! The firewall's options, rules, groups, sets and aliases.

use std::time::Duration;

use crate::harness::{Action, Driver, EveryField, Fault, Json, On, Sim, Value, get, json, switch_case, take_writes};

const RULES: &str = "proxmox_virtual_environment_firewall_rules";
const GROUP: &str = "proxmox_virtual_environment_cluster_firewall_security_group";
const IPSET: &str = "proxmox_virtual_environment_firewall_ipset";
const ALIAS: &str = "proxmox_virtual_environment_firewall_alias";
const OPTIONS: &str = "proxmox_virtual_environment_firewall_options";
const SELECTORS: [&str; 3] = ["node_name", "vm_id", "container_id"];
const CLUSTER_RULES: &str = "/cluster/firewall/rules";

fn accept(port: u32) -> Json {
    json!({"type": "in", "action": "ACCEPT", "proto": "tcp", "dport": port.to_string()})
}

fn with_rule_samples(test: EveryField) -> EveryField {
    test.sample("rule.macro", "SSH", "https")
        .sample("rule.proto", "udp", "tcp")
        .sample("rule.source", "192.0.2.0/24", "192.0.2.1, 192.0.2.9")
        .sample("rule.dest", "2001:db8::/64", "192.0.2.1-192.0.2.9")
        .sample("rule.sport", "80:85", "ssh")
        .sample("rule.dport", "80", "80,443")
}

fn in_cluster(state: &Value) -> String {
    format!("cluster/{}", state["id"])
}

/// Each rule's port or, for a group, its name.
async fn order(sim: &Sim, path: &str) -> Vec<String> {
    let rules = Value::from(get(sim, path).await);
    rules.items().iter().map(|rule| rule["dport"].or(&rule["action"]).to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn every_option_is_set_changed_and_unset() {
    let driver = Driver::new(sim!(nodes: 2));
    EveryField::new("proxmox_virtual_environment_cluster_firewall", json!({}))
        .sample("log_ratelimit.rate", "5/second", "9/hour")
        .permanent()
        .run(&driver)
        .await;
    EveryField::new("proxmox_node_firewall", json!({"node_name": "pve"}))
        .sample("node_name", "pve2", "pve")
        .permanent()
        .run(&driver)
        .await;
    assert_eq!(get(&driver.sim, "/nodes/pve/firewall/options").await["ndp"], Json::Null);
    EveryField::new(OPTIONS, json!({"node_name": "pve", "vm_id": 100}))
        .tested_elsewhere(SELECTORS)
        .import_id(|_| "vm/pve/100".into())
        .permanent()
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_lists_is_set_changed_and_unset() {
    let driver = Driver::new(sim!());
    let rules = EveryField::new(RULES, json!({"rule": [accept(22)]})).tested_elsewhere(SELECTORS);
    with_rule_samples(rules).import_id(|_| "cluster".into()).permanent().run(&driver).await;
    // Proxmox allows neither of these inside a group.
    let group = EveryField::new(GROUP, json!({"name": "web", "rule": [accept(22)]}))
        .tested_elsewhere(["rule.iface", "rule.security_group"]);
    with_rule_samples(group).tested_elsewhere(SELECTORS).run(&driver).await;
    EveryField::new(IPSET, json!({"name": "admins", "cidr": [{"name": "192.0.2.0/24"}]}))
        .sample("cidr.name", "198.51.100.7/24", "2001:DB8:0::1/128")
        .tested_elsewhere(SELECTORS)
        .import_id(in_cluster)
        .run(&driver)
        .await;
    EveryField::new(ALIAS, json!({"name": "Office", "cidr": "192.0.2.0/24"}))
        .sample("cidr", "192.0.2.1/32", "2001:db8::/32")
        .tested_elsewhere(SELECTORS)
        .import_id(in_cluster)
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn selectors_choose_the_firewall_and_it_follows_its_guest() {
    let driver = Driver::new(sim!(nodes: 2));
    for (selector, word, kind, vmid) in [("vm_id", "vm", "qemu", 230), ("container_id", "container", "lxc", 231)] {
        for (name, mut config, part, suffix) in [
            (RULES, json!({"rule": [accept(22)]}), "rules", ""),
            (OPTIONS, json!({"enabled": true}), "options", ""),
            (IPSET, json!({"name": "own", "cidr": [{"name": "192.0.2.1"}]}), "ipset/own", "/own"),
            (ALIAS, json!({"name": "own", "cidr": "192.0.2.1"}), "aliases", "/own"),
        ] {
            (config["node_name"], config[selector]) = (json!("pve"), json!(vmid));
            let address = format!("{name}.{word}");
            let state = driver.apply(&address, &config).await;
            let held = Value::from(get(&driver.sim, &format!("/nodes/pve/{kind}/{vmid}/firewall/{part}")).await);
            assert!(held[0].is_set() || held["enable"] == 1);
            let imported = driver.import(&format!("{name}.copy"), &format!("{word}/pve/{vmid}{suffix}")).await.unwrap();
            assert_eq!((&imported["id"], &imported[selector]), (&state["id"], &state[selector]));
            config["node_name"] = json!("pve2");
            assert_eq!(driver.plan(&address, &config).await.action, Action::Update);
            config[selector] = json!(999);
            assert_eq!(driver.plan(&address, &config).await.action, Action::Replace);
        }
    }
    assert_eq!(driver.state(&format!("{RULES}.vm"))["id"], "rule-3057416378");
    assert_eq!(driver.state(&format!("{OPTIONS}.vm"))["id"], "options-1793140738");
    driver.apply(&format!("{RULES}.node"), &json!({"node_name": "pve2", "rule": [accept(1)]})).await;
    assert_eq!(order(&driver.sim, "/nodes/pve2/firewall/rules").await, ["1"]);
    assert_eq!(get(&driver.sim, CLUSTER_RULES).await, json!([]));
}

#[tokio::test(start_paused = true)]
async fn f44_an_insertion_leaves_other_rules_alone_and_drift_is_repaired() {
    let (driver, address) = (Driver::new(sim!()), format!("{RULES}.cluster"));
    let (web, mail) = (json!({"security_group": "web"}), json!({"security_group": "Mail"}));
    driver.apply(&address, &json!({"rule": [web, mail]})).await;
    take_writes(&driver.sim);
    let config = json!({"rule": [accept(22), web, mail]});
    driver.apply(&address, &config).await;
    assert_eq!(take_writes(&driver.sim), [format!("POST {CLUSTER_RULES}")]);
    assert_eq!(order(&driver.sim, CLUSTER_RULES).await, ["22", "web", "mail"]);

    for (method, path, params) in [
        ("DELETE", "/1", json!({})),
        ("PUT", "/0", json!({"dport": 23})),
        ("PUT", "/2", json!({"moveto": 0})),
        ("POST", "", accept(9)),
    ] {
        driver.sim.call(method, &format!("{CLUSTER_RULES}{path}"), params).await.unwrap();
        assert_eq!(driver.plan(&address, &config).await.action, Action::Update);
        driver.apply(&address, &config).await;
        assert_eq!(order(&driver.sim, CLUSTER_RULES).await, ["22", "web", "mail"]);
    }
}

#[tokio::test(start_paused = true)]
async fn fifty_rules_take_a_write_each_and_one_read_to_plan() {
    let (driver, address) = (Driver::new(sim!()), format!("{RULES}.cluster"));
    let config = json!({"rule": (1..=50).map(accept).collect::<Json>()});
    driver.apply(&address, &config).await;
    assert_eq!(take_writes(&driver.sim).len(), 50);
    driver.assert_no_changes(&address, &config).await;
    assert_eq!(driver.sim.take_requests().len(), 1);
    assert_eq!(order(&driver.sim, CLUSTER_RULES).await, Vec::from_iter((1..=50).map(|port| port.to_string())));

    let aliases = Vec::from_iter(
        (1..=50).map(|n| (format!("{ALIAS}.a{n}"), json!({"name": format!("a{n}"), "cidr": format!("192.0.2.{n}")}))),
    );
    driver.try_apply_all(&aliases).await.unwrap();
    driver.sim.take_requests();
    driver.try_plan_all(&aliases).await.unwrap();
    assert_eq!(driver.sim.take_requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn rules_that_are_not_ours_are_never_touched() {
    let (driver, address) = (Driver::new(sim!()), format!("{RULES}.cluster"));
    driver.apply(&address, &json!({"rule": [accept(1), accept(2)]})).await;
    let second = driver.try_apply(&format!("{RULES}.second"), &json!({"rule": [accept(3)]})).await;
    second.unwrap_err().assert_says("Import it");

    // Somebody inserts a rule while our delete by position is on its way.
    driver.sim.inject(On::request("DELETE", "*"), Fault::Slow(Duration::from_secs(2)));
    let intrude = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        driver.sim.call("POST", CLUSTER_RULES, accept(9)).await.unwrap();
    };
    let config = json!({"rule": [accept(1)]});
    let (outcome, ()) = tokio::join!(driver.try_apply(&address, &config), intrude);
    outcome.unwrap_err();
    assert_eq!(order(&driver.sim, CLUSTER_RULES).await, ["9", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_never_leaves_a_rule_twice() {
    let (driver, address) = (Driver::new(sim!()), format!("{GROUP}.web"));
    let config = json!({"name": "Web", "rule": [accept(1), accept(2)]});
    driver.sim.inject(On::request("POST", "*").times(2), Fault::ReplyLost);
    driver.try_apply(&address, &config).await.unwrap_err();
    driver.apply(&address, &config).await;
    assert_eq!(order(&driver.sim, "/cluster/firewall/groups/web").await, ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn an_ip_set_is_edited_entry_by_entry() {
    let (driver, address) = (Driver::new(sim!()), format!("{IPSET}.admins"));
    driver
        .apply(&address, &json!({"name": "admins", "cidr": [{"name": "203.0.113.9/24"}, {"name": "192.0.2.1/32"}]}))
        .await;
    take_writes(&driver.sim);
    let entries =
        json!([{"name": "198.51.100.0/24"}, {"name": "192.0.2.1"}, {"name": "198.51.100.5", "nomatch": true}]);
    driver.apply(&address, &json!({"name": "admins", "cidr": entries})).await;
    let writes = take_writes(&driver.sim);
    assert_eq!(Vec::from_iter(writes.iter().filter_map(|write| write.split(' ').next())), ["POST", "POST", "DELETE"]);
    let held = Value::from(get(&driver.sim, "/cluster/firewall/ipset/admins").await);
    assert_eq!(
        Vec::from_iter(held.items().iter().map(|entry| entry["cidr"].text())),
        ["192.0.2.1", "198.51.100.0/24", "198.51.100.5"]
    );
}

#[tokio::test(start_paused = true)]
async fn bad_rules_are_refused_before_any_write() {
    let driver = Driver::new(sim!());
    let injected = json!({"type": "in", "action": "DROP", "comment": "x\nIN ACCEPT"});
    for (rule, message) in [(json!({"type": "in"}), "both type and action"), (injected, "single line")] {
        driver.try_apply(&format!("{RULES}.bad"), &json!({"rule": [rule]})).await.unwrap_err().assert_says(message);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test]
async fn the_peers_case_switches() {
    switch_case("bpg/firewall").await;
}
