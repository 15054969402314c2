//! What every generic resource does on a bad day, shown on a directory storage.

use crate::harness::*;

const ADDRESS: &str = "proxmox_storage_directory.a";

fn config() -> Json {
    json!({"id": "extra", "path": "/srv/extra", "preallocation": "off"})
}

#[tokio::test(start_paused = true)]
async fn an_update_sends_only_what_changed() {
    let driver = Driver::new(sim!());
    driver.apply(ADDRESS, &config()).await;
    driver.apply(ADDRESS, &merged(&config(), &json!({"disable": true, "preallocation": null}))).await;
    let update = driver.sim.requests().into_iter().rfind(|request| request.is_write()).unwrap();
    assert_eq!(json!(update.params), json!({"disable": "1", "delete": "preallocation"}));
}

#[tokio::test(start_paused = true)]
async fn f24_a_failed_read_back_still_records_the_object() {
    let driver = Driver::new(sim!());
    driver.sim.inject(On::request("GET", "/storage*").always(), Fault::Refused);
    assert_eq!(driver.try_apply(ADDRESS, &config()).await.unwrap()["id"], "extra");
    assert!(driver.take_warnings().concat().contains("could not be read back"));
    driver.sim.clear_faults();
    driver.assert_no_changes(ADDRESS, &config()).await;
    assert!(driver.state(ADDRESS)["content"].is_set());
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_looked_into() {
    let driver = Driver::new(sim!());
    driver.sim.inject(On::request("POST", "/storage"), Fault::RequestLost);
    driver.try_apply(ADDRESS, &config()).await.unwrap_err();
    assert!(driver.state(ADDRESS).is_null());
    driver.sim.inject(On::request("POST", "/storage"), Fault::ReplyLost);
    driver.apply(ADDRESS, &config()).await;
    driver.sim.inject(On::request("DELETE", "/storage/*"), Fault::ReplyLost);
    driver.destroy(ADDRESS).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_not_ours_is_not_adopted() {
    let driver = Driver::new(sim!());
    let taken = merged(&config(), &json!({"id": "local"}));
    driver.try_apply(ADDRESS, &taken).await.unwrap_err().assert_says("Import it with the id \"local\"");
    driver.sim.inject(On::request("POST", "/storage"), Fault::ReplyLost);
    driver.try_apply(ADDRESS, &taken).await.unwrap_err();
    assert!(driver.state(ADDRESS).is_null());
    driver.import(ADDRESS, "local-lvm").await.unwrap_err().assert_says("Its type is lvmthin, not dir");
}

#[tokio::test(start_paused = true)]
async fn a_failure_never_passes_for_a_deletion_or_an_update() {
    let driver = Driver::new(sim!());
    let before = driver.apply(ADDRESS, &config()).await;
    driver.sim.inject(On::request("PUT", "*"), Fault::Refused);
    driver.try_apply(ADDRESS, &merged(&config(), &json!({"disable": true}))).await.unwrap_err();
    driver.sim.inject(On::request("DELETE", "*"), Fault::Refused);
    driver.destroy(ADDRESS).await.unwrap_err();
    for fault in [
        Fault::Unreachable,
        Fault::Error(403, "Permission check failed".into()),
        Fault::Raw(200, r#"{"data":7}"#.into()),
    ] {
        driver.sim.inject(On::request("GET", "*").always(), fault);
        driver.refresh(ADDRESS).await.unwrap_err();
        driver.sim.clear_faults();
    }
    assert_eq!(driver.state(ADDRESS), before);
}

#[tokio::test(start_paused = true)]
async fn a_provider_block_that_is_still_unknown_plans_without_a_request() {
    let driver = Driver::new(sim!());
    driver.apply(ADDRESS, &config()).await;
    driver.sim.take_requests();
    let driver = driver.with_provider(json!({"endpoint": UNKNOWN}));
    driver.assert_no_changes(ADDRESS, &config()).await;
    assert_eq!(driver.plan("proxmox_storage_directory.b", &config()).await.action, Action::Create);
    assert!(driver.sim.requests().is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_during_a_write_still_saves_the_object() {
    use std::time::Duration;

    let cli = Cli::new(sim!()).await;
    cli.sim.inject(On::request("POST", "/storage"), Fault::Slow(Duration::from_secs(1)));
    let sent = async {
        while !cli.sim.requests().iter().any(|request| request.is_write()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let hcl = "resource \"proxmox_storage_directory\" \"a\" {\n id = \"extra\"\n path = \"/srv/extra\"\n}\n";
    cli.interrupt_apply(hcl, sent).await.assert_says("Interrupt");
    assert_eq!(cli.attributes(ADDRESS)["id"], "extra");
    cli.assert_no_changes().await;
}
