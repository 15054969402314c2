//! Mount points and the root file system keep their data.

use super::*;

fn with(mounts: Json) -> Json {
    container(json!({"mount_point": mounts}))
}

#[tokio::test(start_paused = true)]
async fn f01_f06_adding_growing_reordering_and_removing_touch_one_slot() {
    for driver in drivers() {
        let sim = &driver.sim;
        let (a, b, c) = (mount("/a", "1G"), mount("/b", "10G"), mount("/c", "1G"));
        driver.apply(CT, &with(json!([a, b]))).await;
        take_writes(sim);
        driver.apply(CT, &with(json!([c, a, b]))).await;
        assert_eq!(take_writes(sim), ["PUT /nodes/pve/lxc/100/config"]);
        let data = sim.guest(100).unwrap().data;

        let b = mount("/b", "20G");
        driver.apply(CT, &with(json!([c, a, b]))).await;
        assert_eq!(take_writes(sim), ["PUT /nodes/pve/lxc/100/resize"]);
        driver.assert_no_changes(CT, &with(json!([a, mount("b/", "20480M"), c]))).await;

        driver.apply(CT, &with(json!([b, c]))).await;
        assert_warned(&driver, &["Container 100 will have a volume detached", "mount_point (mp0)"]);
        assert_eq!(
            ["unused0", "mp1", "mp2"].map(|slot| data_in(sim, slot)),
            ["mp0", "mp1", "mp2"].map(|slot| data[slot])
        );

        // The freed slot gets a fresh volume, and the old one can be had back by its id.
        driver.apply(CT, &with(json!([b, c, mount("/a", "2G")]))).await;
        assert_ne!(data_in(sim, "mp0"), data["mp0"]);
        driver.apply(CT, &with(json!([b, c, {"volume": setting(sim, "unused0"), "path": "/a"}]))).await;
        assert_eq!((data_in(sim, "mp0"), sim.guest_volumes().len()), (data["mp0"], 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_path_or_storage_keeps_the_data() {
    for driver in drivers() {
        let sim = &driver.sim;
        driver.apply(CT, &with(json!([mount("/a", "1G"), mount("/b", "2G")]))).await;
        let data = sim.guest(100).unwrap().data;
        driver.apply(CT, &with(json!([mount("/y", "2G"), mount("/x", "1G")]))).await;
        let moved = json!([{"volume": "other", "path": "/x", "size": "1G"}, {"volume": "local-lvm:3", "path": "/y"}]);
        driver.apply(CT, &merged(&with(moved), &json!({"disk": [{"datastore_id": "other"}]}))).await;
        assert!(setting(sim, "mp0").starts_with("other:") && setting(sim, "rootfs").starts_with("other:"));
        assert!(setting(sim, "mp1").contains("mp=/y,size=3G"));
        assert_eq!((sim.guest(100).unwrap().data, sim.guest_volumes().len()), (data, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn f08_an_ambiguous_match_or_a_shrink_is_an_error_at_plan_time() {
    let driver = Driver::new(sim!());
    let state = driver.apply(CT, &with(json!([mount("/a", "2G"), mount("/b", "2G")]))).await;
    for (config, refusal) in [
        (with(json!([mount("/x", "2G"), mount("/y", "2G")])), "unclear which volume belongs at /x"),
        (with(json!([mount("/a", "2G"), mount("/y", "3G")])), "(at /b)"),
        (with(json!([mount("/a", "1G"), mount("/b", "2G")])), "has 2G and the configuration asks for 1G"),
        (with(json!([{"volume": "other", "path": "/c"}])), "/c has no size"),
        (container(json!({"disk": [{"size": 2}]})), "rootfs of Container 100 cannot shrink"),
    ] {
        driver.try_plan(CT, &config).await.unwrap_err().assert_says(refusal);
    }
    let data = data_in(&driver.sim, "mp1");
    let named = json!({"volume": state["mount_point"][1]["path_in_datastore"].text(), "path": "/x"});
    driver.apply(CT, &with(json!([named, mount("/y", "2G")]))).await;
    assert!(setting(&driver.sim, "mp1").contains("mp=/x") && data_in(&driver.sim, "mp1") == data);
}

#[tokio::test(start_paused = true)]
async fn f09_volumes_of_others_survive_updates_and_destroy() {
    for driver in drivers() {
        let sim = &driver.sim;
        let owner = merged(&with(json!([mount("/a", "1G")])), &json!({"vm_id": 101}));
        let owner = driver.apply(&format!("{TYPE}.owner"), &owner).await;
        let borrowed =
            json!({"volume": owner["mount_point"][0]["path_in_datastore"].text(), "path": "/shared", "size": "5G"});
        driver.apply(CT, &with(json!([borrowed]))).await;
        edit(sim, json!({"mp1": "local-lvm:1,mp=/by-hand"})).await;
        driver.assert_no_changes(CT, &with(json!([borrowed]))).await;
        driver.apply(CT, &with(json!([borrowed, mount("/own", "1G")]))).await;
        assert!(setting(sim, "mp1").contains("/by-hand") && setting(sim, "mp2").contains("/own"));
        driver.destroy(CT).await.unwrap();
        assert_eq!(sim.guest_volumes().iter().map(|volume| volume.size >> 30).collect::<Vec<_>>(), [4, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_is_named_by_its_id_survives_a_rename() {
    let driver = Driver::new(sim!(nodes: 2));
    let sim = &driver.sim;
    let state = driver.apply(CT, &with(json!([mount("/a", "1G")]))).await;
    let data = sim.guest(100).unwrap().data;
    let named = with(json!([{"volume": state["mount_point"][0]["path_in_datastore"].text(), "path": "/a"}]));
    driver.import(CT, "pve/100").await.unwrap();
    driver.apply(CT, &merged(&named, &json!({"template": true}))).await;
    assert!(setting(sim, "mp0").contains(":base-100-"));
    assert_eq!(sim.guest(100).unwrap().data, data);
    driver.try_plan(CT, &named).await.unwrap_err().assert_says("cannot become a guest again");
}

#[tokio::test(start_paused = true)]
async fn the_root_keeps_what_its_block_leaves_out() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    let root = |settings: Json| container(json!({"started": false, "disk": settings}));
    driver.apply(CT, &root(json!([{"size": 6, "replicate": true}]))).await;
    driver.apply(CT, &root(json!([{}]))).await;
    assert_eq!(setting(sim, "rootfs"), "local-lvm:vm-100-disk-0,replicate=0,size=6G");
    driver.assert_no_changes(CT, &root(Json::Null)).await;
}
