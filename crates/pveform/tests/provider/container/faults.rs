//! The containers' rows of the fault sweep.

use super::*;
use crate::sweep::Operation;

fn server(settings: Json) -> Json {
    merged(&networked(json!({"mount_point": [mount("/a", "1G"), mount("/b", "1G")]})), &settings)
}

#[tokio::test(start_paused = true)]
async fn creating() {
    Operation::new(CT, None, server(json!({"vm_id": null, "pool_id": "a"}))).sweep(make_pools).await;
}

#[tokio::test(start_paused = true)]
async fn cloning_to_another_node() {
    let settings = json!({
        "vm_id": null, "node_name": "pve2", "clone": [{"inherit": true}], "mount_point": [mount("/data", "2G"), mount("/b", "1G")],
    });
    Operation::new(CT, None, clone(settings)).sweep(template).await;
}

#[tokio::test(start_paused = true)]
async fn updating() {
    let added = json!({"volume": "other", "path": "/c", "size": "1G"});
    let after = server(json!({
        "pool_id": "a", "disk": [{"datastore_id": "other", "size": 5}], "mount_point": [mount("/b", "2G"), added],
    }));
    Operation::new(CT, server(json!({})), after).sweep(make_pools).await;
}

#[tokio::test(start_paused = true)]
async fn migrating() {
    let after = server(json!({"node_name": "pve2", "description": "moved"}));
    Operation::new(CT, server(json!({})), after).sweep(async |_| ()).await;
}

#[tokio::test(start_paused = true)]
async fn destroying() {
    Operation::new(CT, server(json!({})), None).sweep(async |_| ()).await;
}

#[tokio::test(start_paused = true)]
async fn a_container_that_cannot_start_has_its_description_all_the_same() {
    for driver in drivers() {
        driver.sim.inject(On::request("POST", "*/status/start"), Fault::TaskFails);
        driver.try_apply(CT, &server(json!({"description": "Notes"}))).await.unwrap_err();
        assert_eq!(setting(&driver.sim, "description").trim(), "Notes");
    }
}
