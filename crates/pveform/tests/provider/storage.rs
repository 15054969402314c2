//! The seven storage types.

use crate::harness::*;

fn storage(name: &'static str, base: Json) -> EveryField {
    EveryField::new(name, merged(&base, &json!({"id": "extra"}))).sample("nodes", ["pve"], ["pve2", "pve"])
}

fn pbs() -> Json {
    json!({"id": "extra", "server": "pbs.test", "datastore": "main", "username": "pve@pbs", "password": "secret"})
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_directory() {
    let fields = storage("proxmox_storage_directory", json!({"path": "/srv/extra"}));
    fields.sample("path", "/srv/a", "/srv/b").run(&Driver::new(sim!(nodes: 2))).await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_nfs_and_cifs() {
    let driver = Driver::new(sim!(nodes: 2));
    let nfs = storage("proxmox_storage_nfs", json!({"server": "nas.test", "export": "/pve"}));
    nfs.sample("export", "/a", "/b").run(&driver).await;
    let cifs = storage(
        "proxmox_storage_cifs",
        json!({"server": "nas.test", "share": "pve", "username": "pve", "password": "secret"}),
    );
    cifs.sample("subdirectory", "/a", "/b").run(&driver).await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_lvm_and_zfs() {
    let driver = Driver::new(sim!(nodes: 2));
    storage("proxmox_storage_lvm", json!({"volume_group": "pve"})).run(&driver).await;
    storage("proxmox_storage_lvmthin", json!({"volume_group": "pve", "thin_pool": "data"})).run(&driver).await;
    storage("proxmox_storage_zfspool", json!({"zfs_pool": "tank"}))
        .sample("blocksize", "16k", "64k")
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_backup_server() {
    let key = |fingerprint: &str| json!({"data": "AAAA", "fingerprint": fingerprint}).to_string();
    storage("proxmox_storage_pbs", pbs())
        .sample("content", ["none"], ["backup"])
        .sample("fingerprint", ["AB"; 32].join(":"), ["cd"; 32].join(":"))
        .sample("encryption_key", key("aa:aa"), key("bb:bb"))
        .run(&Driver::new(sim!(nodes: 2)))
        .await;
}

#[tokio::test(start_paused = true)]
async fn retention_is_left_alone_until_a_block_declares_it() {
    let (driver, address) = (Driver::new(sim!()), "proxmox_storage_directory.a");
    let config = json!({"id": "extra", "path": "/srv/extra"});
    driver.apply(address, &config).await;
    let by_hand = json!({"prune-backups": "keep-last=9", "max-protected-backups": 2});
    driver.sim.call("PUT", "/storage/extra", by_hand).await.unwrap();
    driver.apply(address, &merged(&config, &json!({"disable": true}))).await;
    assert_eq!(get(&driver.sim, "/storage/extra").await["prune-backups"], "keep-last=9");

    driver.apply(address, &merged(&config, &json!({"backups": {"keep_daily": 7}}))).await;
    let held = get(&driver.sim, "/storage/extra").await;
    assert_eq!(json!([held["prune-backups"], held["max-protected-backups"]]), json!(["keep-daily=7", null]));
}

#[tokio::test(start_paused = true)]
async fn an_imported_backup_server_keeps_its_encryption_key() {
    let (driver, config) = (Driver::new(sim!()), merged(&pbs(), &json!({"generate_encryption_key": true})));
    let made = driver.apply("proxmox_storage_pbs.made", &config).await;
    driver.import("proxmox_storage_pbs.a", "extra").await.unwrap();
    assert_eq!(driver.plan("proxmox_storage_pbs.a", &config).await.action, Action::Update);
    let adopted = driver.apply("proxmox_storage_pbs.a", &config).await;
    assert!(made["encryption_key_fingerprint"].is_set());
    assert_eq!(adopted["encryption_key_fingerprint"], made["encryption_key_fingerprint"]);

    driver.take_warnings();
    driver.plan("proxmox_storage_pbs.a", &merged(&config, &json!({"datastore": "other"}))).await;
    assert!(driver.take_warnings().concat().contains("deletes its encryption key"));
}

#[tokio::test]
async fn switching_storage() {
    switch_case("bpg/storage").await;
}

#[tokio::test(start_paused = true)]
async fn destroying_a_backup_server_announces_the_loss_of_its_key() {
    let driver = Driver::new(sim!());
    for has_key in [false, true] {
        let config = merged(&pbs(), &json!({"generate_encryption_key": has_key}));
        driver.apply("proxmox_storage_pbs.a", &config).await;
        driver.destroy("proxmox_storage_pbs.a").await.unwrap();
        let warnings = driver.take_warnings().concat();
        assert_eq!(warnings.contains("deletes its encryption key"), has_key);
    }
}
