//! Nodes, HA, pools, and many guests at once.

use super::*;

fn node(driver: &Driver) -> String {
    driver.sim.guest(100).unwrap().node
}

fn fleet(count: u32, settings: Json) -> Vec<(String, Json)> {
    (0..count)
        .map(|number| (format!("proxmox_vm_qemu.n{number}"), merged(&clone(json!({"vmid": null})), &settings)))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn f15_a_new_target_node_is_reached_before_the_vm_is_configured() {
    for ha in [Json::Null, json!("started")] {
        let driver = Driver::new(sim!(nodes: 2));
        let on = |node: &str| {
            vm(
                json!({"target_node": node, "description": node, "hastate": ha, "disk": [{"slot": "scsi0", "storage": "shared", "size": "1G"}]}),
            )
        };
        driver.apply(VM, &on("pve")).await;
        assert_eq!(update(&driver, VM, &on("pve2")).await["id"], "pve2/qemu/100");
        assert_eq!([node(&driver), setting(&driver.sim, "description")], ["pve2", "pve2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn f14_a_move_is_accepted_under_ha_or_within_target_nodes_and_otherwise_undone() {
    let driver = Driver::new(sim!(nodes: 3));
    driver.apply(VM, &vm(json!({}))).await;
    driver.sim.move_guest(100, "pve2").await.unwrap();
    update(&driver, VM, &vm(json!({}))).await;
    assert_eq!(node(&driver), "pve");

    let roaming = vm(json!({"target_node": null, "target_nodes": ["pve2", "pve3"]}));
    update(&driver, VM, &roaming).await;
    driver.sim.move_guest(100, "pve3").await.unwrap();
    driver.assert_no_changes(VM, &roaming).await;
    assert_eq!(driver.state(VM)["current_node"], "pve3");

    let managed = vm(json!({"target_node": "pve3", "hastate": "started"}));
    driver.apply(VM, &managed).await;
    driver.sim.fail_over(100, "pve").await.unwrap();
    driver.sim.refresh_resources();
    driver.assert_no_changes(VM, &managed).await;
    assert_eq!(driver.state(VM)["id"], "pve/qemu/100");
}

#[tokio::test(start_paused = true)]
async fn f17_ha_is_joined_changed_left_and_destroyed_with_the_vm() {
    let driver = Driver::new(sim!(pve: Release::V8));
    driver.sim.call("POST", "/cluster/ha/groups", json!({"group": "near", "nodes": "pve"})).await.unwrap();
    for (state, group, runs) in [
        (json!("started"), json!("near"), true),
        (json!("stopped"), Json::Null, false),
        (Json::Null, Json::Null, false),
        (json!("started"), json!("near"), true),
    ] {
        driver.apply(VM, &vm(json!({"hastate": state, "hagroup": group}))).await;
        let entries = get(&driver.sim, "/cluster/ha/resources").await;
        assert_eq!(
            (&entries[0]["state"], &entries[0]["group"], driver.sim.guest(100).unwrap().running),
            (&state, &group, runs)
        );
    }
    driver.sim.refresh_resources();
    assert_eq!(driver.import("proxmox_vm_qemu.imported", "pve/qemu/100").await.unwrap()["hagroup"], "near");
    driver.destroy(VM).await.unwrap();
    assert!(driver.sim.guests().is_empty() && get(&driver.sim, "/cluster/ha/resources").await == json!([]));
}

#[tokio::test(start_paused = true)]
async fn f40_an_ha_group_on_pve_9_is_a_warning() {
    let driver = Driver::new(sim!());
    let config = lxc(json!({"hastate": "started", "hagroup": "near"}));
    driver.plan(LXC, &config).await;
    assert_warned(&driver, "turned its HA groups into rules");
    driver.apply(LXC, &config).await;
    assert_eq!(get(&driver.sim, "/cluster/ha/resources").await[0]["sid"], "ct:100");
}

#[tokio::test(start_paused = true)]
async fn f19_f21_f26_ten_clones_are_made_at_once_and_refreshed_with_one_request_each() {
    let driver = Driver::new(sim!(nodes: 2, timing: Timing::Realistic));
    template(&driver.sim).await;
    let fleet = fleet(10, json!({"target_node": null, "target_nodes": ["pve", "pve2"]}));
    driver.try_apply_all(&fleet).await.unwrap();
    assert_eq!(driver.sim.guests().iter().filter(|guest| guest.running).count(), 10);

    driver.sim.refresh_resources();
    driver.sim.take_requests();
    assert!(driver.try_plan_all(&fleet).await.unwrap().iter().all(|plan| plan.action == Action::Nothing));
    assert!(driver.sim.requests().len() <= 10 + 3, "{:#?}", driver.sim.requests());
}

#[tokio::test(start_paused = true)]
async fn a_written_pm_parallel_is_honoured() {
    let (id, secret) = pve_sim::ROOT_TOKEN.split_once('=').unwrap();
    let login = json!({"endpoint": null, "api_token": null, "insecure": null, "pm_api_url": "https://127.0.0.1:8006/api2/json", "pm_api_token_id": id, "pm_api_token_secret": secret, "pm_parallel": 1});
    let driver = Driver::new(sim!(timing: Timing::Realistic)).with_provider(login);
    template(&driver.sim).await;
    driver.try_apply_all(&fleet(3, json!({}))).await.unwrap();
    let writes = take_writes(&driver.sim);
    let steps: Vec<&str> = writes
        .iter()
        .filter_map(|write| write.rsplit('/').next().filter(|step| matches!(*step, "clone" | "start")))
        .collect();
    assert_eq!(steps, ["clone", "start"].repeat(3));
}

#[tokio::test(start_paused = true)]
async fn f23_the_written_timeout_limits_a_clone_and_leaves_nothing_unknown() {
    let driver = Driver::new(sim!(timing: Timing::Realistic));
    template(&driver.sim).await;
    driver.try_apply(VM, &clone(json!({"timeouts": {"create": "1s"}}))).await.unwrap_err();
    driver.sim.settle().await;
    assert_eq!(driver.sim.guest(100).is_some(), driver.state(VM).is_set());
    driver.apply(VM, &clone(json!({"timeouts": {"create": "1h"}}))).await;
}

#[tokio::test(start_paused = true)]
async fn f39_the_pool_goes_with_the_clone_and_no_privileges_are_checked() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    driver.sim.call("POST", "/pools", json!({"poolid": "team"})).await.unwrap();
    driver.apply(VM, &clone(json!({"pool": "team"}))).await;
    let requests = driver.sim.take_requests();
    assert_eq!(requests.iter().find(|request| request.is("POST", "*/clone")).unwrap().params["pool"], "team");
    assert!(!requests.iter().any(|request| request.path.starts_with("/access") || request.is("PUT", "/pools*")));
    update(&driver, VM, &clone(json!({}))).await;
    assert_eq!(get(&driver.sim, "/pools/team").await["members"], json!([]));
}
