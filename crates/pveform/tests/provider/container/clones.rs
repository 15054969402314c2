//! What a clone inherits, and many clones at once.

use std::collections::BTreeSet;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_clone_inherits_unwritten_blocks_but_no_addresses() {
    for driver in drivers() {
        let sim = &driver.sim;
        template(sim).await;
        driver.apply(CT, &clone(json!({"memory": [{"dedicated": 2048}], "disk": [{}]}))).await;
        let found = ["cores", "memory", "swap", "features", "hostname"].map(|key| setting(sim, key));
        assert_eq!(found, ["2", "2048", "0", "nesting=1", "golden"]);
        assert!(setting(sim, "net0").contains("tag=7") && !setting(sim, "net0").contains("ip="));
        assert!(setting(sim, "rootfs").starts_with("local-lvm:") && setting(sim, "mp0").contains("mp=/data"));

        let addressed = json!({"initialization": [{"ip_config": [{"ipv4": [{"address": "dhcp"}]}]}]});
        assert!(driver.apply(CT, &clone(addressed)).await["ipv4"]["eth0"].is_set());
        driver.apply(CT, &clone(json!({}))).await;
        assert!(setting(sim, "net0").contains("tag=7") && !setting(sim, "net0").contains("ip="));
        assert_eq!(driver.plan(CT, &clone(json!({"clone": [{"vm_id": 9001}]}))).await.action, Action::Replace);
    }
}

#[tokio::test(start_paused = true)]
async fn f35_inherit_keeps_all_that_is_not_declared() {
    for driver in drivers() {
        let sim = &driver.sim;
        template(sim).await;
        let declared = json!({
            "clone": [{"inherit": true}], "memory": [{"dedicated": 2048}], "disk": [{"size": 8}],
            "network_interface": [{"name": "eth0", "firewall": true}], "initialization": [{"hostname": "copy"}],
            "mount_point": [mount("/data", "2G")],
        });
        driver.apply(CT, &clone(declared)).await;
        assert_eq!(["memory", "swap", "onboot", "hostname"].map(|key| setting(sim, key)), ["2048", "256", "", "copy"]);
        for (key, part) in
            [("net0", "tag=7"), ("net0", "ip=dhcp"), ("net0", "firewall=1"), ("rootfs", "size=8G"), ("mp0", "backup=1")]
        {
            assert!(setting(sim, key).contains(part), "{key} lacks {part}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_clones_mount_points_are_matched_with_its_sources_by_path() {
    for driver in drivers() {
        let sim = &driver.sim;
        template(sim).await;
        let state =
            driver.apply(CT, &clone(json!({"mount_point": [mount("/logs", "1G"), mount("/data", "2G")]}))).await;
        assert_eq!([0, 1].map(|index| state["mount_point"][index]["slot"].text()), ["mp1", "mp0"]);
        let copy = sim.guest_volumes().into_iter().find(|volume| volume.data == data_in(sim, "mp0")).unwrap();
        assert_eq!((copy.origin, copy.size), (Some(sim.guest(9000).unwrap().data["mp0"]), 2 << 30));
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_clone_cannot_be_given_is_refused_before_any_write() {
    let driver = Driver::new(sim!());
    template(&driver.sim).await;
    driver.apply(CT, &container(json!({"vm_id": 9001, "unprivileged": false, "template": true}))).await;
    driver.forget(CT);
    take_writes(&driver.sim);
    for (settings, refusal) in [
        (json!({"disk": [{"size": 5}]}), "cannot shrink"),
        (json!({"initialization": [{"user_account": [{"keys": [KEY]}]}]}), "cannot be given a password or keys"),
        (
            json!({"operating_system": [{"template_file_id": "local:vztmpl/tiny.tar.gz"}]}),
            "cannot have a template file",
        ),
        (json!({"clone": [{"vm_id": 9001}], "unprivileged": true}), "Container 9001 is privileged"),
        (json!({"clone": null}), "needs a source"),
    ] {
        driver.try_apply(CT, &clone(settings)).await.unwrap_err().assert_says(refusal);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn f11_an_imported_clone_is_adopted() {
    for driver in drivers() {
        template(&driver.sim).await;
        let config = clone(json!({"network_interface": [{"name": "eth0"}], "initialization": [{"hostname": "copy"}]}));
        driver.apply(CT, &config).await;
        driver.import(CT, "pve/100").await.unwrap();
        take_writes(&driver.sim);
        driver.apply(CT, &config).await;
        assert_eq!(take_writes(&driver.sim), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn f19_f21_f22_two_runs_of_fifty_clones_are_made_replaced_and_destroyed() {
    let sim = sim!(timing: Timing::Realistic);
    template(&sim).await;
    sim.stop_logging();
    let run = async |name: &str, driver: &Driver, full: bool| {
        let config = clone(
            json!({"vm_id": null, "clone": [{"full": full, "inherit": true}], "initialization": [{"hostname": name}]}),
        );
        let fleet: Vec<_> = (0..50).map(|index| (format!("{TYPE}.n{index}"), config.clone())).collect();
        driver.try_apply_all(&fleet).await.unwrap();
        let ids: BTreeSet<u32> =
            fleet.iter().filter_map(|(address, _)| driver.state(address)["vm_id"].as_int()).collect();
        assert!(ids.len() == 50 && ids.iter().all(|id| sim.guest(*id).unwrap().config["hostname"] == name));
    };
    let (a, b) = (Driver::new(sim.clone()), Driver::new(sim.clone()));
    for full in [false, true] {
        tokio::join!(run("a", &a, full), run("b", &b, full));
        assert_eq!((sim.guests().len(), sim.guest_volumes().len()), (101, 202));
    }
    let addresses: Vec<_> = (0..50).map(|index| format!("{TYPE}.n{index}")).collect();
    let (first, second) = tokio::join!(a.try_destroy_all(&addresses), b.try_destroy_all(&addresses));
    first.and(second).unwrap();
    assert_eq!((sim.guests().len(), sim.guest_volumes().len()), (1, 2));
}
