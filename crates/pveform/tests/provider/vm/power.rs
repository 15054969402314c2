//! A guest is restarted only when it must be, only once, and never unannounced.

use std::time::Duration;

use tokio::time::Instant;

use super::*;

async fn running(driver: &Driver, settings: Json) -> Json {
    let config = networked(settings);
    driver.apply(VM, &config).await;
    driver.take_warnings();
    take_writes(&driver.sim);
    config
}

#[tokio::test(start_paused = true)]
async fn f30_what_proxmox_applies_live_restarts_nothing() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"disk": [disk("scsi0", 1)]})).await;
    let live = json!({
        "tablet_device": false, "name": "renamed", "cpu": [{"limit": 1, "units": 50}], "agent": [{"timeout": "1m"}],
        "disk": [{"size": 2, "datastore_id": "other", "backup": false}],
    });
    let planned = driver.plan(VM, &merged(&config, &live)).await.plan.planned;
    assert!(planned["primary_ipv4"].is_set(), "F29: a harmless change must leave the address known");
    driver.apply(VM, &merged(&config, &live)).await;
    assert_eq!((take_power_calls(&driver.sim), driver.take_warnings(), pending(&driver.sim)), Default::default());
}

#[tokio::test(start_paused = true)]
async fn f30_f31_one_announced_restart_leaves_nothing_pending() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"disk": [disk("scsi0", 1)], "initialization": [{}]})).await;
    let changes = json!({
        "cpu": [{"cores": 2}], "memory": [{"dedicated": 1024}], "boot_order": ["net0", "scsi0"],
        "disk": [{"size": 5, "cache": "unsafe"}], "initialization": [{"dns": [{"domain": "example.invalid"}]}],
    });
    assert!(driver.plan(VM, &merged(&config, &changes)).await.plan.planned["ipv4_addresses"].is_unknown());
    assert_warned(
        &driver,
        &["VM 100 will be restarted", "cpu.cores", "memory.dedicated", "boot_order", "initialization.dns.domain"],
    );
    let state = driver.apply(VM, &merged(&config, &changes)).await;
    assert_eq!(take_power_calls(&driver.sim), ["shutdown", "start"]);
    assert_eq!(pending(&driver.sim), [""; 0]);
    assert!(setting(&driver.sim, "scsi0").await.contains("size=5G") && state["primary_ipv4"].is_set());
}

#[tokio::test(start_paused = true)]
async fn f32_without_reboot_after_update_changes_are_named_and_left_pending() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"reboot_after_update": false, "disk": [disk("scsi0", 1)]})).await;
    let config = merged(&config, &json!({"cpu": [{"cores": 2}], "disk": [{"cache": "unsafe"}]}));
    driver.apply(VM, &config).await;
    assert_warned(&driver, &["VM 100 has changes that wait for a restart", "cores", "scsi0"]);
    driver.apply(VM, &merged(&config, &json!({"disk": [{"size": 3}]}))).await;
    assert_eq!(take_power_calls(&driver.sim), [""; 0]);
    assert!(
        setting(&driver.sim, "scsi0").await.contains("size=3G"),
        "the pending entry must not bring the old size back"
    );

    let on_another_bus = merged(&config, &json!({"disk": [{"size": 3, "interface": "virtio0"}]}));
    driver.try_plan(VM, &on_another_bus).await.unwrap_err().assert_says("reboot_after_update is false");
}

#[tokio::test(start_paused = true)]
async fn f32_a_stopped_vm_is_not_started_by_an_update() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"started": false})).await;
    driver.apply(VM, &merged(&config, &json!({"description": "edited", "cpu": [{"cores": 2}]}))).await;
    assert_eq!((take_power_calls(&driver.sim), driver.take_warnings()), Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_disk_option_that_bpg_leaves_pending_is_left_pending_with_a_warning() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"disk": [disk("scsi0", 1)]})).await;
    driver.apply(VM, &merged(&config, &json!({"disk": [{"discard": "on"}]}))).await;
    assert_warned(&driver, &["VM 100 will have pending changes", "disk (scsi0)"]);
    assert_eq!((take_power_calls(&driver.sim), pending(&driver.sim)), (vec![], vec!["scsi0".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_unknown_at_plan_time_may_restart() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({})).await;
    let planned = driver.plan(VM, &merged(&config, &json!({"cpu": [{"cores": UNKNOWN}]}))).await.plan.planned;
    assert!(planned["primary_ipv4"].is_unknown());
    assert_warned(&driver, &["VM 100 may be restarted", "cpu"]);
    assert!(
        driver.plan(VM, &merged(&config, &json!({"description": UNKNOWN}))).await.plan.planned["primary_ipv4"].is_set()
    );
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_ignores_shutdown_is_not_forced_off_for_an_update() {
    let driver = Driver::new(sim!());
    driver.apply(VM, &vm(json!({"name": "noagent"}))).await;
    let failure = driver.try_apply(VM, &vm(json!({"name": "noagent", "cpu": [{"cores": 2}]}))).await.unwrap_err();
    failure.assert_says("is not forced off for an update");
    assert!(is_running(&driver.sim) && setting(&driver.sim, "cores").await.is_empty());

    driver.apply(VM, &vm(json!({"name": "noagent", "cpu": [{"cores": 2}], "started": false}))).await;
    assert!(!is_running(&driver.sim));
}

#[tokio::test(start_paused = true)]
async fn a_failed_update_starts_the_guest_again() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({})).await;
    driver.sim.inject(On::request("PUT", "*/config"), Fault::Refused);
    driver.try_apply(VM, &merged(&config, &json!({"cpu": [{"cores": 2}]}))).await.unwrap_err();
    assert!(is_running(&driver.sim));
}

#[tokio::test(start_paused = true)]
async fn a_failed_hot_unplug_is_withdrawn_so_that_the_next_plan_shows_it() {
    let driver = Driver::new(sim!());
    let config = running(&driver, json!({"disk": [disk("scsi0", 1), disk("scsi1", 2)]})).await;
    driver.sim.behave(100, |guest| guest.unplug_fails = true);
    let mut without = config;
    without["disk"] = json!([disk("scsi0", 1)]);
    driver.try_apply(VM, &without).await.unwrap_err().assert_says("still busy in guest");
    assert_eq!(driver.plan(VM, &without).await.action, Action::Update);
}

#[tokio::test(start_paused = true)]
async fn f33_destroy_gives_a_deaf_guest_one_minute() {
    let driver = Driver::new(sim!());
    let deaf = json!({"name": "noagent", "agent": [{"wait_for_ip": [{"disabled": true}]}]});
    for (settings, calls, seconds) in
        [(json!({}), "shutdown", 60..75), (json!({"stop_on_destroy": true}), "stop", 0..5)]
    {
        running(&driver, merged(&deaf, &settings)).await;
        let started = Instant::now();
        driver.destroy(VM).await.unwrap();
        assert_eq!(take_power_calls(&driver.sim), [calls]);
        assert!(seconds.contains(&started.elapsed().as_secs()), "took {:?} of simulated time", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_shutdown_leaves_no_lock_behind() {
    let driver = Driver::new(sim!());
    running(&driver, json!({"name": "noagent", "agent": [{"wait_for_ip": [{"disabled": true}]}]})).await;
    let interrupt = async {
        tokio::time::sleep(Duration::from_secs(20)).await;
        driver.interrupt();
    };
    tokio::join!(driver.destroy(VM), interrupt).0.unwrap_err().assert_says("Interrupted");
    driver.sim.call("POST", "/nodes/pve/qemu/100/status/stop", Json::Null).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_protected_vm_is_not_even_stopped() {
    let driver = Driver::new(sim!());
    running(&driver, json!({"protection": true})).await;
    driver.destroy(VM).await.unwrap_err().assert_says("It is protected");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}
