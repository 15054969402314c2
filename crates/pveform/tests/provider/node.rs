//! A node's settings, certificates, package sources, pools of disks and hardware.

use crate::harness::*;

fn on_pve(config: Json) -> Json {
    merged(&json!({"node_name": "pve"}), &config)
}

fn every_field(name: &'static str, config: Json) -> EveryField {
    EveryField::new(name, on_pve(config))
        .sample("node_name", "pve2", "pve")
        .import_id(|state| state["node_name"].to_string())
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_settings() {
    let driver = Driver::new(sim!(nodes: 2));
    let hosts = json!({"entry": [{"address": "127.0.0.1", "hostnames": ["localhost"]}]});
    let all = [
        every_field("proxmox_virtual_environment_dns", json!({"domain": "a.invalid"})).sample(
            "servers",
            ["192.0.2.1"],
            ["192.0.2.3", "2001:db8::1", "192.0.2.1"],
        ),
        every_field("proxmox_virtual_environment_hosts", hosts).sample("entry.address", "192.0.2.1", "::1"),
        every_field("proxmox_virtual_environment_time", json!({"time_zone": "UTC"})).sample(
            "time_zone",
            "Europe/Vienna",
            "Asia/Tokyo",
        ),
        every_field("proxmox_node_config", json!({"description": "Notes"})).sample(
            "description",
            "One\nTwo\n",
            "Three",
        ),
    ];
    for settings in all {
        settings.permanent().run(&driver).await;
    }
    driver.apply("proxmox_node_config.a", &on_pve(json!({"description": "Notes"}))).await;
    for (name, output, expected) in [
        ("proxmox_virtual_environment_dns", "domain", json!("a.invalid")),
        ("proxmox_virtual_environment_hosts", "hostnames", json!([["localhost"]])),
        ("proxmox_virtual_environment_time", "id", json!("pve_time")),
        ("proxmox_node_config", "description", json!("Notes")),
    ] {
        assert_eq!(driver.data(name, &on_pve(json!({}))).await.unwrap()[output].to_json(), expected);
    }
    driver.apply("proxmox_node_config.a", &on_pve(json!({}))).await;
    assert_eq!(get(&driver.sim, "/nodes/pve/config").await, json!({}));
}

fn self_signed(name: &str) -> Json {
    let identity = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    json!({"certificate": identity.cert.pem(), "private_key": identity.signing_key.serialize_pem()})
}

#[tokio::test(start_paused = true)]
async fn a_certificate_is_replaced_in_place_and_never_overwrites_anothers() {
    let (driver, name) = (Driver::new(sim!(nodes: 2)), "proxmox_virtual_environment_certificate");
    let (first, second) = (self_signed("a.invalid"), self_signed("b.invalid"));
    every_field(name, first.clone())
        .tested_elsewhere(["certificate", "certificate_chain", "private_key"])
        .run(&driver)
        .await;

    let (ours, other) = (format!("{name}.a"), format!("{name}.b"));
    driver.apply(&ours, &on_pve(first.clone())).await;
    let chain = first["certificate"].as_str().unwrap();
    let chained = merged(
        &on_pve(second.clone()),
        &json!({"certificate_chain": format!("Bag Attributes\r\n{}", chain.replace('\n', "\r\n"))}),
    );
    assert_eq!(driver.plan(&ours, &chained).await.action, Action::Update);
    assert_eq!(driver.apply(&ours, &chained).await["subject_alternative_names"][0], "b.invalid");
    let bundle = format!("{}{chain}", second["certificate"].as_str().unwrap());
    assert_eq!(get(&driver.sim, "/nodes/pve/certificates/info").await[0]["pem"], bundle);
    driver.assert_no_changes(&ours, &merged(&on_pve(second), &json!({"certificate": bundle}))).await;

    driver.try_apply(&other, &on_pve(first.clone())).await.unwrap_err().assert_says("overwrite = true");
    driver.apply(&other, &merged(&on_pve(first), &json!({"overwrite": true}))).await;
    assert_eq!(driver.plan(&ours, &chained).await.action, Action::Update);
}

fn account() -> Json {
    json!({"contact": "a@example.com", "tos": "https://acme.invalid/terms"})
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_acme_account() {
    let driver = Driver::new(sim!()).as_root();
    let binding = json!({"eab_kid": "kid", "eab_hmac_key": "key"});
    EveryField::new("proxmox_acme_account", account())
        .import_id(|state| state["name"].to_string())
        .sample("contact", "b@example.com", "b@example.com, c@example.com")
        .sample("directory", "https://a.invalid", "https://b.invalid")
        .along_with("eab_kid", binding.clone())
        .along_with("eab_hmac_key", binding)
        .tested_elsewhere(["tos"])
        .run(&driver)
        .await;
    driver.apply("proxmox_acme_account.a", &account()).await;
    driver.apply("proxmox_acme_account.a", &merged(&account(), &json!({"tos": "https://acme.invalid/new"}))).await;
    assert!(driver.take_warnings().concat().contains("tos is recorded but not applied"));
    let found = driver.data("proxmox_acme_account", &json!({})).await.unwrap();
    assert_eq!(
        (found["account"]["contact"][0].text(), found["tos"].text()),
        ("mailto:a@example.com", "https://acme.invalid/terms")
    );
    assert_eq!(
        driver.data("proxmox_acme_accounts", &json!({})).await.unwrap()["accounts"].to_json(),
        json!(["default"])
    );
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_acme_plugin() {
    let (driver, base) = (Driver::new(sim!()), json!({"plugin": "dns", "api": "cf"}));
    EveryField::new("proxmox_acme_dns_plugin", base.clone())
        .import_id(|state| state["plugin"].to_string())
        .sample("api", "aws", "azure")
        .tested_elsewhere(["data_wo", "digest"])
        .run(&driver)
        .await;
    let address = "proxmox_acme_dns_plugin.a";
    for (version, token) in [(1, "hidden=1"), (2, "hidden=2")] {
        let state = driver
            .apply(address, &merged(&base, &json!({"data_wo": {"CF_Token": token}, "data_wo_version": version})))
            .await;
        assert!(!format!("{state}{}", driver.refresh(address).await.unwrap()).contains("hidden"));
        assert_eq!(
            driver.data("proxmox_acme_plugin", &json!({"plugin": "dns"})).await.unwrap()["data"]["CF_Token"],
            token
        );
    }
    let stale = merged(&base, &json!({"api": "aws", "digest": "0".repeat(40)}));
    driver.try_apply(address, &stale).await.unwrap_err().assert_says("modified configuration");
    let all = driver.data("proxmox_acme_plugins", &json!({})).await.unwrap();
    assert_eq!((all["plugins"][0]["plugin"].text(), all["plugins"][1]["type"].text()), ("dns", "standalone"));
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_acme_certificate() {
    let driver = Driver::new(sim!(nodes: 2)).as_root();
    for name in ["default", "other"] {
        driver.apply(&format!("proxmox_acme_account.{name}"), &merged(&account(), &json!({"name": name}))).await;
        driver.apply(&format!("proxmox_acme_dns_plugin.{name}"), &json!({"plugin": name, "api": "cf"})).await;
    }
    let base = json!({"account": "default", "domains": [{"domain": "a.invalid"}]});
    every_field("proxmox_acme_certificate", base.clone())
        .sample("account", "other", "default")
        .sample("domains.plugin", "other", "default")
        .along_with("domains.alias", json!({"domains": [{"plugin": "other"}]}))
        .run(&driver)
        .await;
    assert_eq!(get(&driver.sim, "/nodes/pve/config").await, json!({}));

    let address = "proxmox_acme_certificate.a";
    driver.apply(address, &on_pve(base)).await;
    let before = get(&driver.sim, "/nodes/pve/config").await;
    let wider = on_pve(
        json!({"account": "default", "domains": [{"domain": "B.invalid", "plugin": "other"}, {"domain": "a.invalid"}]}),
    );
    driver.sim.inject(On::request("POST", "/nodes/pve/certificates/acme/certificate"), Fault::TaskFails);
    driver.try_apply(address, &wider).await.unwrap_err();
    assert_eq!(get(&driver.sim, "/nodes/pve/config").await, before);
    assert_eq!(
        driver.apply(address, &wider).await["subject_alternative_names"].to_json(),
        json!(["a.invalid", "b.invalid"])
    );
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_apt_repositories() {
    let (driver, debian) = (Driver::new(sim!(nodes: 2)), "/etc/apt/sources.list.d/debian.sources");
    let entry = json!({"node": "pve", "file_path": debian, "index": 0});
    EveryField::new("proxmox_apt_repository", entry.clone())
        .import_id(|state| format!("{},{},{}", state["node"], state["file_path"], state["index"]))
        .sample("node", "pve2", "pve")
        .sample("file_path", "/etc/apt/sources.list.d/ceph.sources", debian)
        .sample("index", 1, 0)
        .permanent()
        .run(&driver)
        .await;
    EveryField::new("proxmox_apt_standard_repository", json!({"node": "pve", "handle": "no-subscription"}))
        .import_id(|state| format!("{},{}", state["node"], state["handle"]))
        .sample("node", "pve2", "pve")
        .sample("handle", "test", "ceph-squid-no-subscription")
        .permanent()
        .run(&driver)
        .await;
    let found = driver.data("proxmox_apt_repository", &entry).await.unwrap();
    assert_eq!(
        (found["id"].text(), found["suites"][0].text()),
        ("apt_repository_pve_etc_apt_sources_list_d_debian_sources_0", "trixie")
    );
    for (handle, index) in [("ceph-squid-no-subscription", json!(1)), ("ceph-squid-test", json!(null))] {
        let found =
            driver.data("proxmox_apt_standard_repository", &json!({"node": "pve", "handle": handle})).await.unwrap();
        assert_eq!(found["index"].to_json(), index);
    }
}

#[tokio::test(start_paused = true)]
async fn hardware_and_ceph_are_read() {
    let driver = Driver::new(sim!(nodes: 2));
    for (config, count) in [
        (json!({}), 3),
        (json!({"pci_class_blacklist": []}), 4),
        (json!({"filters": {"class": "0X03", "vendor_id": "8086"}}), 1),
    ] {
        assert_eq!(driver.data("proxmox_hardware_pci", &on_pve(config)).await.unwrap()["devices"].items().len(), count);
    }
    for config in [json!({}), on_pve(json!({}))] {
        let status = driver.data("proxmox_ceph_status", &config).await.unwrap();
        assert_eq!((status["health_status"].text(), status["quorum_names"][1].text()), ("HEALTH_OK", "pve2"));
    }
}

fn tank() -> Json {
    on_pve(
        json!({"name": "tank", "raidlevel": "mirror", "devices": ["/dev/sdb", "/dev/sdc", "/dev/sdd"], "cleanup_disks": true}),
    )
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_zfs_pool() {
    let driver = Driver::new(sim!(nodes: 2));
    let draid = json!({"raidlevel": "draid", "draid_config": {"data": 1, "spares": 0}});
    EveryField::new("proxmox_node_disk_zfs", tank())
        .sample("node_name", "pve2", "pve")
        .sample("devices", ["/dev/sde", "/dev/sdf"], ["/dev/sdg", "/dev/sdh"])
        .sample("raidlevel", "raidz", "mirror")
        .sample("draid_config.spares", 0, 1)
        .along_with("draid_config", draid)
        .tested_elsewhere(["add_storage", "cleanup_disks"])
        .run(&driver)
        .await;

    let (address, config) =
        ("proxmox_node_disk_zfs.a", merged(&tank(), &json!({"add_storage": true, "cleanup_config": true})));
    driver.apply(address, &config).await;
    driver.import(address, "pve/tank").await.unwrap();
    driver.sim.take_requests();
    driver.apply(address, &config).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    assert_eq!(get(&driver.sim, "/storage/tank").await["nodes"], "pve");
    driver.destroy(address).await.unwrap();
    driver.sim.call("GET", "/storage/tank", Json::Null).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_ceph_pool() {
    let (driver, base) = (Driver::new(sim!(nodes: 2)), on_pve(json!({"name": "guests"})));
    EveryField::new("proxmox_ceph_pool", base.clone())
        .sample("size", 4, 5)
        .sample("crush_rule", "replicated_hdd", "replicated_ssd")
        .sample("target_size", "1G", "1.5T")
        .sample("target_size_ratio", 0.5, 1)
        .sample("erasure_coding", "k=2,m=1", "k=4,m=2")
        .tested_elsewhere(["node_name", "application", "add_storages"])
        .run(&driver)
        .await;

    let (address, coded) =
        ("proxmox_ceph_pool.a", merged(&base, &json!({"erasure_coding": "k=2,m=1", "application": "rgw"})));
    assert_eq!(driver.apply(address, &coded).await["application"], "rgw");
    let moved = merged(&coded, &json!({"node_name": "pve2", "size": 4, "pg_num": 64}));
    assert_eq!(driver.plan(address, &moved).await.action, Action::Update);
    assert_eq!(driver.apply(address, &moved).await["id"], "pve2/guests");
    let pools = get(&driver.sim, "/nodes/pve/ceph/pool").await;
    assert_eq!(
        json!([pools[0]["size"], pools[0]["pg_num"], pools[1]["size"], pools[1]["pg_num"]]),
        json!([3, 64, 4, 32])
    );
    driver.try_apply("proxmox_ceph_pool.b", &coded).await.unwrap_err().assert_says("already exists");
    driver.destroy(address).await.unwrap();
    assert_eq!(get(&driver.sim, "/nodes/pve/ceph/pool").await, json!([]));

    driver
        .try_apply(address, &merged(&base, &json!({"add_storages": true})))
        .await
        .unwrap_err()
        .assert_says("The storage guests already exists");
    let faulty = merged(&base, &json!({"crush_rule": "missing"}));
    driver.try_apply(address, &faulty).await.unwrap_err().assert_says("Could not set: crush_rule");
    assert!(driver.is_tainted(address));
    driver.apply(address, &base).await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_with_data_is_lost_only_after_force_destroy_was_applied() {
    let pools = [
        ("proxmox_node_disk_zfs.a", merged(&tank(), &json!({"add_storage": true}))),
        ("proxmox_ceph_pool.a", on_pve(json!({"name": "tank", "add_storages": true}))),
    ];
    for (address, config) in pools {
        let driver = Driver::new(sim!());
        driver.apply(address, &config).await;
        let volume = json!({"vmid": 100, "filename": "vm-100-disk-0", "size": "1G"});
        driver.sim.call("POST", "/nodes/pve/storage/tank/content", volume).await.unwrap();
        let renamed = merged(&config, &json!({"name": "other", "force_destroy": true}));
        driver.try_plan(address, &renamed).await.unwrap_err().assert_says("is not empty");
        driver.destroy(address).await.unwrap_err().assert_says("is not empty");
        driver.sim.remove_storage("tank");
        driver.destroy(address).await.unwrap_err().assert_says("MiB of data");

        driver.apply(address, &merged(&config, &json!({"force_destroy": true}))).await;
        driver.destroy(address).await.unwrap();
        assert!(driver.take_warnings().concat().contains("everything in it will be lost"));
    }
}
