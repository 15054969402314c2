//! Pools, nodes and HA, and the data sources that look across them.

use std::time::Duration;

use super::*;

#[tokio::test(start_paused = true)]
async fn f05_the_pool_changes_in_place_even_from_a_third_one() {
    for driver in drivers() {
        let sim = &driver.sim;
        make_pools(sim).await;
        let has_it = async |pool: &str| get(sim, &format!("/pools/{pool}")).await["members"][0]["vmid"] == 100;
        driver.apply(CT, &container(json!({}))).await;
        driver.apply(CT, &container(json!({"pool_id": "a"}))).await;
        assert!(has_it("a").await);
        sim.call("PUT", "/pools", json!({"poolid": "c", "vms": "100", "allow-move": 1})).await.unwrap();
        driver.apply(CT, &container(json!({"pool_id": "b"}))).await;
        assert!(has_it("b").await);
        driver.apply(CT, &container(json!({}))).await;
        assert!(!has_it("b").await);

        sim.call("PUT", "/pools", json!({"poolid": "c", "vms": "100"})).await.unwrap();
        driver.assert_no_changes(CT, &container(json!({}))).await;
        assert_eq!(take_power_calls(sim), ["start"]);
    }
}

#[tokio::test(start_paused = true)]
async fn f13_a_new_node_migrates_with_one_restart_and_a_move_by_hand_is_undone() {
    for driver in drivers() {
        let sim = &driver.sim;
        let on =
            |node: &str| networked(json!({"node_name": node, "mount_point": [mount("/a", "1G"), mount("/b", "1G")]}));
        driver.apply(CT, &on("pve")).await;
        let data = sim.guest(100).unwrap().data;
        take_writes(sim);
        driver.apply(CT, &on("pve2")).await;
        assert_warned(&driver, &["Container 100 will be restarted", "node_name"]);
        assert_eq!(take_power_calls(sim), ["shutdown", "start"]);

        sim.move_guest(100, "pve").await.unwrap();
        assert_eq!(driver.refresh(CT).await.unwrap()["node_name"], "pve");
        driver.apply(CT, &on("pve2")).await;
        let guest = sim.guest(100).unwrap();
        assert_eq!((guest.node.as_str(), guest.running, guest.data), ("pve2", true, data));
    }
}

#[tokio::test(start_paused = true)]
async fn f14_f17_a_container_that_ha_moved_stays_there_and_can_be_destroyed() {
    for driver in drivers() {
        let sim = &driver.sim;
        let config = |text: &str| container(json!({"disk": [{"datastore_id": "shared"}], "description": text}));
        driver.apply(CT, &config("first")).await;
        sim.call("POST", "/cluster/ha/resources", json!({"sid": "ct:100", "state": "started"})).await.unwrap();
        tokio::time::sleep(Duration::from_secs(30)).await;
        sim.fail_over(100, "pve2").await.unwrap();
        assert_eq!(driver.apply(CT, &config("second")).await["node_name"], "pve2");
        driver.destroy(CT).await.unwrap();
        assert_eq!(node_of(sim, 100), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bind_mount_blocks_a_migration_before_any_write_unless_it_is_shared() {
    for driver in drivers().into_iter().map(Driver::as_root) {
        let on = |node: &str, shared: bool| {
            container(
                json!({"node_name": node, "mount_point": [{"volume": "/mnt/media", "path": "/media", "shared": shared}]}),
            )
        };
        driver.apply(CT, &on("pve", false)).await;
        driver.try_plan(CT, &on("pve2", false)).await.unwrap_err().assert_says("mp0 ties it to the node pve");
        driver.apply(CT, &on("pve", true)).await;
        driver.apply(CT, &on("pve2", true)).await;
        assert_eq!(node_of(&driver.sim, 100).unwrap(), "pve2");
    }
}

#[tokio::test(start_paused = true)]
async fn f16_the_data_sources_find_containers_even_on_a_node_that_is_down() {
    for driver in drivers() {
        template(&driver.sim).await;
        let config = container(json!({"node_name": "pve2", "tags": ["web"], "initialization": [{"hostname": "www"}]}));
        driver.apply(CT, &config).await;
        driver.sim.refresh_resources();
        let ids = async |query: Json| {
            let found = driver.data(&format!("{TYPE}s"), &query).await.unwrap();
            found["containers"].items().iter().filter_map(|guest| guest["vm_id"].as_i64()).collect::<Vec<_>>()
        };
        for down in [false, true] {
            driver.sim.set_node_down("pve2", down).unwrap();
            let one = driver.data(TYPE, &json!({"node_name": "pve2", "vm_id": 100})).await.unwrap();
            assert_eq!((one["name"].text(), one["tags"].to_json()), ("www", json!(["web"])));
            assert_eq!(ids(json!({})).await, [9000, 100]);
            assert_eq!(ids(json!({"tags": ["WEB"]})).await, [100]);
            assert_eq!(ids(json!({"filter": [{"name": "template", "values": ["true"]}]})).await, [9000]);
            driver.assert_no_changes(CT, &config).await;
        }
        let missing = driver.data(TYPE, &json!({"node_name": "pve", "vm_id": 100})).await;
        missing.unwrap_err().assert_says("Container 100 not found");
    }
}
