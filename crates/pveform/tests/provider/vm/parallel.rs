//! Many guests at once: locks, ids, time limits and the number of requests.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

fn clones(prefix: &str, count: usize, settings: &Json) -> Vec<(String, Json)> {
    let clone = json!({"node_name": "pve", "clone": [{"vm_id": 9000, "full": false}], "stop_on_destroy": true});
    (0..count)
        .map(|index| {
            (
                format!("{TYPE}.{prefix}{index}"),
                merged(&merged(&clone, settings), &json!({"name": format!("{prefix}{index}")})),
            )
        })
        .collect()
}

#[tokio::test(start_paused = true)]
async fn f19_f21_f22_two_runs_of_fifty_clones_are_made_replaced_and_destroyed() {
    let sim = sim!(timing: Timing::Realistic);
    template(&sim).await;
    sim.stop_logging();
    sim.set_storage_lock_time(Duration::from_millis(500));
    let (a, b) = (Driver::new(sim.clone()), Driver::new(sim.clone()));
    let quiet = json!({"agent": [{"enabled": false}]});
    for settings in [quiet.clone(), merged(&quiet, &json!({"clone": [{"full": true}]}))] {
        let (of_a, of_b) = (clones("a", 50, &settings), clones("b", 50, &settings));
        let (first, second) = tokio::join!(a.try_apply_all(&of_a), b.try_apply_all(&of_b));
        first.and(second).unwrap();
        for (driver, (address, config)) in of_a.iter().map(|vm| (&a, vm)).chain(of_b.iter().map(|vm| (&b, vm))) {
            let id = driver.state(address)["vm_id"].as_int().unwrap();
            assert_eq!(sim.guest(id).unwrap().config["name"], config["name"]);
        }
        assert_eq!((sim.guests().len(), sim.guest_volumes().len()), (101, 303));
    }
    let addresses = |prefix| clones(prefix, 50, &quiet).into_iter().map(|(address, _)| address).collect::<Vec<_>>();
    let (of_a, of_b) = (addresses("a"), addresses("b"));
    let (first, second) = tokio::join!(a.try_destroy_all(&of_a), b.try_destroy_all(&of_b));
    first.and(second).unwrap();
    assert_eq!((sim.guests().len(), sim.guest_volumes().len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn f20_a_lost_reply_leads_to_no_second_clone_disk_or_resize() {
    for fault in [Fault::ReplyLost, Fault::TimedOut] {
        let driver = Driver::new(sim!(timing: Timing::Realistic));
        template(&driver.sim).await;
        for (method, path) in
            [("POST", "*/clone"), ("POST", "*/config"), ("PUT", "*/resize"), ("POST", "*/start"), ("GET", "*/tasks/*")]
        {
            driver.sim.inject(On::request(method, path), fault.clone());
        }
        driver
            .apply(
                VM,
                &json!({"node_name": "pve", "clone": [{"vm_id": 9000}], "disk": [disk("scsi0", 6), disk("scsi1", 1)]}),
            )
            .await;
        let writes = take_writes(&driver.sim);
        assert_eq!(writes.iter().collect::<BTreeSet<_>>().len(), writes.len(), "{writes:#?}");
        assert_eq!((driver.sim.guests().len(), driver.sim.guest_volumes().len()), (2, 7));
    }
}

#[tokio::test(start_paused = true)]
async fn f23_the_configured_timeout_is_the_only_limit_and_leaves_nothing_behind() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    template(sim).await;
    sim.set_storage_lock_time(Duration::from_secs(900));
    let clone = |seconds: u32| vm(json!({"clone": [{"vm_id": 9000}], "timeout_clone": seconds}));
    driver.try_apply(VM, &clone(60)).await.unwrap_err().assert_says("limit of 60 s");
    sim.settle().await;
    assert_eq!(sim.guest(100).is_some(), driver.state(VM).is_set());
    driver.apply(VM, &clone(7200)).await;
    assert_eq!(sim.guests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn f26_a_refresh_costs_two_requests_a_vm_however_many_pools() {
    let driver = Driver::new(sim!()).as_root();
    let sim = &driver.sim;
    for pool in 0..30 {
        sim.call("POST", "/pools", json!({"poolid": format!("p{pool}")})).await.unwrap();
    }
    let member = |id: usize| {
        networked(
            json!({"vm_id": id, "pool_id": format!("p{}", id % 30), "disk": [disk("scsi0", 1)], "efi_disk": [{}]}),
        )
    };
    let fleet: Vec<_> = (100..300).map(|id| (format!("{TYPE}.n{id}"), member(id))).collect();
    driver.try_apply_all(&fleet).await.unwrap();
    for count in [1, 200] {
        sim.take_requests();
        assert!(
            driver.try_plan_all(&fleet[..count]).await.unwrap().iter().all(|planned| planned.action == Action::Nothing)
        );
        assert_eq!(sim.take_requests().len(), 2 * count + 3, "a login, two lists, and two for each VM");
    }
}
