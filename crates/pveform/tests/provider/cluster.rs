//! Options, high availability, jobs, metric servers and hardware mappings.

use crate::harness::*;

const OPTIONS: &str = "proxmox_cluster_options.this";

async fn with_guests(sim: Sim) -> Driver {
    for id in [100, 101, 102] {
        sim.call("POST", "/nodes/pve/qemu", json!({"vmid": id})).await.unwrap();
    }
    Driver::new(sim)
}

async fn under_ha(sim: Sim) -> Driver {
    let driver = with_guests(sim).await;
    for id in [100, 101, 102] {
        let config = json!({"resource_id": format!("vm:{id}"), "state": "ignored"});
        driver.apply(&format!("proxmox_haresource.vm{id}"), &config).await;
    }
    driver
}

#[tokio::test]
async fn the_peers_case_passes_both_ways() {
    switch_case("bpg/cluster-settings").await;
}

#[tokio::test]
async fn the_peers_data_sources_pass_both_ways() {
    switch_case("bpg/data-sources").await;
}

#[tokio::test(start_paused = true)]
async fn every_option() {
    let driver = Driver::new(sim!());
    let mut options = EveryField::new("proxmox_cluster_options", json!({}))
        .permanent()
        .sample("language", "en", "pt_BR")
        .sample("email_from", "a@example.com", "b@example.com")
        .sample("http_proxy", "http://a.invalid", "http://b.invalid")
        .sample("mac_prefix", "02:00:00", "02:00:01")
        .sample("migration_cidr", "198.18.1.0/24", "198.18.2.0/24")
        .sample("next_id.upper", 2000, 3000)
        .sample("description", "One\nTwo", "Three");
    for name in [
        "crs_ha_auto_rebalance_threshold",
        "crs_ha_auto_rebalance_hold_duration",
        "crs_ha_auto_rebalance_margin",
        "crs_ha_auto_rebalance_method",
    ] {
        options = options.along_with(name, json!({"crs_ha_auto_rebalance": true}));
    }
    options.run(&driver).await;
}

#[tokio::test(start_paused = true)]
async fn options_that_the_configuration_never_named_survive() {
    let driver = Driver::new(sim!());
    let by_hand = json!({"bwlimit": "clone=5", "crs": "ha=static", "mac_prefix": "02:00:07"});
    driver.sim.call("PUT", "/cluster/options", by_hand).await.unwrap();
    let before = get(&driver.sim, "/cluster/options").await;
    for limit in [7, 8] {
        let config =
            json!({"bandwidth_limit_move": limit, "crs_ha_rebalance_on_start": true, "description": "Notes\r\n"});
        driver.apply(OPTIONS, &config).await;
    }
    driver.destroy(OPTIONS).await.unwrap();
    assert_eq!(get(&driver.sim, "/cluster/options").await, before);
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_ha_resource() {
    let driver = with_guests(sim!()).await;
    EveryField::new("proxmox_haresource", json!({"resource_id": "vm:100"}))
        .sample("resource_id", "vm:101", "vm:102")
        .tested_elsewhere(["type", "group"])
        .run(&driver)
        .await;
    let config = json!({"resource_id": "vm:100", "type": "ct"});
    driver.try_plan("proxmox_haresource.a", &config).await.unwrap_err().assert_says("type is ct");
    driver.apply("proxmox_haresource.a", &json!({"resource_id": "vm:100", "type": "vm", "state": "enabled"})).await;
    let found = driver.data("proxmox_haresource", &json!({"resource_id": "vm:100"})).await.unwrap();
    assert_eq!((found["type"].text(), found["state"].text()), ("vm", "started"));
    for (kind, ids) in [("vm", json!(["vm:100"])), ("ct", json!([]))] {
        let all = driver.data("proxmox_haresources", &json!({"type": kind})).await.unwrap();
        assert_eq!(all["resource_ids"].to_json(), ids);
    }
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_ha_rule() {
    let driver = under_ha(sim!(nodes: 2)).await;
    let base = json!({"rule": "near", "type": "node-affinity", "resources": ["vm:100"], "nodes": {"pve": 1}});
    EveryField::new("proxmox_harule", base.clone())
        .sample("resources", ["vm:101"], ["vm:102", "vm:101"])
        .sample("nodes", json!({"pve": 2}), json!({"pve": 0, "pve2": 3}))
        .tested_elsewhere(["type", "affinity"])
        .run(&driver)
        .await;
    driver.apply("proxmox_harule.a", &base).await;
    for (affinity, action) in [("positive", Action::Replace), ("negative", Action::Update)] {
        let config = json!({"rule": "near", "type": "resource-affinity", "resources": ["vm:100", "vm:101"], "affinity": affinity});
        assert_eq!(driver.plan("proxmox_harule.a", &config).await.action, action);
        driver.apply("proxmox_harule.a", &config).await;
        assert_eq!(get(&driver.sim, "/cluster/ha/rules/near").await["affinity"], affinity);
    }
}

#[tokio::test(start_paused = true)]
async fn taking_a_guest_out_of_ha_leaves_its_rule_to_the_rule() {
    let driver = under_ha(sim!()).await;
    let rule =
        |guest: &str| json!({"rule": "near", "type": "node-affinity", "resources": [guest], "nodes": {"pve": 1}});
    driver.apply("proxmox_harule.a", &rule("vm:100")).await;
    driver.destroy("proxmox_haresource.vm100").await.unwrap();
    assert_eq!(driver.plan("proxmox_harule.a", &rule("vm:101")).await.action, Action::Update);
}

#[tokio::test]
async fn a_node_without_a_priority_stays_null() {
    let cli = Cli::new(sim!(nodes: 2, pve: Release::V8)).await;
    cli.apply("resource \"proxmox_hagroup\" \"a\" {\n group = \"front\"\n nodes = { pve = null, pve2 = 2 }\n}").await;
    assert_eq!(cli.attributes("proxmox_hagroup.a")["nodes"], json!({"pve": null, "pve2": 2}));
}

#[tokio::test(start_paused = true)]
async fn f40_groups_work_on_8_and_stay_manageable_after_the_upgrade() {
    let old = with_guests(sim!(nodes: 2, pve: Release::V8)).await;
    let group = json!({"group": "front", "nodes": {"pve": 1}});
    EveryField::new("proxmox_hagroup", group.clone())
        .sample("nodes", json!({"pve": 2}), json!({"pve": 0, "pve2": 3}))
        .run(&old)
        .await;
    let member = json!({"resource_id": "vm:100", "state": "ignored", "group": "front"});
    old.apply("proxmox_hagroup.a", &group).await;
    old.apply("proxmox_haresource.a", &member).await;
    assert_eq!(get(&old.sim, "/cluster/ha/resources/vm:100").await["group"], "front");
    assert_eq!(old.data("proxmox_hagroup", &json!({"group": "front"})).await.unwrap()["nodes"]["pve"], 1);
    assert_eq!(old.data("proxmox_hagroups", &json!({})).await.unwrap()["group_ids"][0], "front");
    let telmates = old.data("proxmox_ha_groups", &json!({"group_name": "front"})).await.unwrap();
    assert_eq!((telmates["id"].text(), telmates["nodes"][0].text()), ("front", "pve:1"));

    let new = under_ha(sim!(nodes: 2)).await;
    for (address, config) in [("proxmox_hagroup.a", &group), ("proxmox_haresource.a", &member)] {
        new.try_plan(address, config).await.unwrap_err().assert_says("proxmox_harule");
        new.save(address, old.instance(address));
        new.assert_no_changes(address, config).await;
        assert!(new.take_warnings().concat().contains("has become a rule"));
    }
    new.apply("proxmox_haresource.a", &merged(&member, &json!({"max_restart": 4}))).await;
    new.apply("proxmox_haresource.a", &merged(&member, &json!({"group": null}))).await;
    new.destroy("proxmox_hagroup.a").await.unwrap();
    new.data("proxmox_ha_groups", &json!({"group_name": "front"})).await.unwrap_err().assert_says("proxmox_harule");
}

#[tokio::test(start_paused = true)]
async fn what_a_release_lacks_is_refused_by_name_before_any_write() {
    let driver = Driver::new(sim!(pve: Release::V8));
    let cases = [
        (
            "proxmox_harule.a",
            json!({"rule": "near", "type": "node-affinity", "resources": ["vm:100"], "nodes": {"pve": 1}}),
            "proxmox_harule needs",
        ),
        ("proxmox_haresource.a", json!({"resource_id": "vm:100", "failback": true}), "failback needs"),
        ("proxmox_haresource.a", json!({"resource_id": "vm:100", "failback": false}), "failback needs"),
        (OPTIONS, json!({"crs_ha": "dynamic"}), "\"dynamic\" needs"),
        (OPTIONS, json!({"crs_ha_auto_rebalance": true}), "crs_ha_auto_rebalance needs"),
        (OPTIONS, json!({"crs_ha_auto_rebalance": false}), "crs_ha_auto_rebalance needs"),
        (
            "proxmox_metrics_server.a",
            json!({"name": "otel", "type": "opentelemetry", "server": "a.invalid", "port": 1}),
            "\"opentelemetry\" needs",
        ),
    ];
    for (address, config, message) in cases {
        driver.try_apply(address, &config).await.unwrap_err().assert_says(message);
    }
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

fn nightly(extra: Json) -> Json {
    merged(&json!({"id": "nightly", "schedule": "02:30", "storage": "local", "vmid": ["100"]}), &extra)
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_backup_job() {
    let driver = with_guests(sim!(nodes: 2)).await.as_root();
    EveryField::new("proxmox_backup_job", nightly(json!({})))
        .sample("schedule", "sat 04:00", "03:15")
        .sample("storage", "shared", "local")
        .sample("node", "pve", "pve2")
        .sample("vmid", ["101"], ["102", "100"])
        .sample("prune_backups", json!({"keep-daily": "7"}), json!({"keep-daily": "3", "keep-last": "1"}))
        .sample("exclude_path", ["/a b,c"], ["/d", "/e"])
        .sample("script", "/usr/bin/a", "/usr/bin/b")
        .sample("tmpdir", "/tmp", "/var/tmp")
        .sample("fleecing.storage", "local-lvm", "other")
        .along_with("fleecing", json!({"fleecing": {"storage": "local-lvm"}}))
        .tested_elsewhere(["id", "all", "pool", "maxfiles", "starttime"])
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_backup_job_changes_how_it_selects_guests() {
    let (driver, job) = (with_guests(sim!()).await, "proxmox_backup_job.a");
    driver.sim.call("POST", "/pools", json!({"poolid": "lab"})).await.unwrap();
    for (selection, key) in [
        (json!({"all": true, "vmid": null}), "all"),
        (json!({"pool": "lab", "vmid": null}), "pool"),
        (json!({}), "vmid"),
    ] {
        let state = driver.apply(job, &nightly(selection)).await;
        let held = get(&driver.sim, "/cluster/backup/nightly").await;
        assert_eq!(Vec::from_iter(["all", "pool", "vmid"].into_iter().filter(|key| !held[key].is_null())), [key]);
        assert_eq!(state["all"].is_true(), key == "all");
    }
    let all = driver.data("proxmox_backup_jobs", &json!({})).await.unwrap();
    assert_eq!((all["jobs"][0]["id"].text(), all["jobs"][0]["vmid"][0].text()), ("nightly", "100"));
    for (extra, advice) in [
        (json!({"maxfiles": 2}), "keep-last"),
        (json!({"starttime": "02:30"}), "Put the time in schedule"),
        (json!({"prune_backups": {"keep-last=1,keep-all": "1"}}), "has the key"),
    ] {
        driver.try_plan(job, &nightly(extra)).await.unwrap_err().assert_says(advice);
    }
    let old = Driver::new(sim!(pve: Release::V8));
    old.apply(job, &nightly(json!({"maxfiles": 2}))).await;
    assert_eq!(get(&old.sim, "/cluster/backup/nightly").await["maxfiles"], 2);
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_replication_job() {
    let driver = Driver::new(sim!(nodes: 3));
    driver.sim.call("POST", "/storage", json!({"storage": "tank", "type": "zfspool", "pool": "tank"})).await.unwrap();
    driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": 100, "scsi0": "tank:1"})).await.unwrap();
    let base = json!({"id": "100-0", "type": "local", "target": "pve2"});
    EveryField::new("proxmox_replication", base.clone())
        .sample("target", "pve3", "pve2")
        .sample("schedule", "*/5", "02:30")
        .sample("rate", 1.5, 10)
        .tested_elsewhere(["id", "type"])
        .run(&driver)
        .await;
    driver.apply("proxmox_replication.a", &base).await;
    assert_eq!(driver.data("proxmox_replication", &json!({"id": "100-0"})).await.unwrap()["source"], "pve");
    assert_eq!(driver.data("proxmox_replications", &json!({})).await.unwrap()["replications"][0]["guest"], 100);

    driver.sim.move_guest(100, "pve2").await.unwrap();
    assert_eq!(get(&driver.sim, "/cluster/replication/100-0").await["target"], "pve");
    driver.assert_no_changes("proxmox_replication.a", &base).await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_metric_server() {
    let driver = Driver::new(sim!());
    let base = json!({"name": "metrics", "type": "influxdb", "server": "a.invalid", "port": 8089});
    let table =
        &pveform::plugin::registration(tf_plugin::Kind::Resource, "proxmox_metrics_server").unwrap().definition().table;
    let mut server = EveryField::new("proxmox_metrics_server", base.clone());
    for name in table.fields().iter().map(|field| &*field.name) {
        if let Some((kind @ ("graphite" | "opentelemetry"), _)) = name.split_once('_') {
            server = server.along_with(name, json!({"type": kind}));
        }
    }
    server.run(&driver).await;

    let address = "proxmox_metrics_server.a";
    driver.apply(address, &merged(&base, &json!({"influx_token_wo": "secret", "influx_token_wo_version": 1}))).await;
    driver.sim.take_requests();
    driver.apply(address, &base).await;
    assert!(
        driver
            .sim
            .requests()
            .iter()
            .any(|request| { request.params.get("delete").is_some_and(|keys| keys == "token") })
    );
    assert_eq!(driver.data("proxmox_metrics_server", &json!({"name": "metrics"})).await.unwrap()["port"], 8089);
    let mixed = merged(&base, &json!({"graphite_path": "pve"}));
    driver.try_plan(address, &mixed).await.unwrap_err().assert_says("is for the type graphite");
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_mappings() {
    let driver = Driver::new(sim!(nodes: 2));
    let kinds = [
        (
            "proxmox_hardware_mapping_pci",
            "pci",
            json!({"id": "8086:4680", "path": "0000:00:02.0"}),
            ["0000:01:00", "0000:01:00.0;0000:01:00.1"],
        ),
        ("proxmox_hardware_mapping_usb", "usb", json!({"id": "10c4:ea60"}), ["1-2", "1-2.3"]),
        ("proxmox_hardware_mapping_dir", "dir", json!({"path": "/srv/other"}), ["/srv", "/var/lib/vz"]),
    ];
    for (name, kind, entry, [first, second]) in kinds {
        let base = json!({"name": "thing", "map": [merged(&entry, &json!({"node": "pve"}))]});
        let mut mapping =
            EveryField::new(name, base.clone()).sample("map.node", "pve2", "pve").sample("map.path", first, second);
        if kind != "dir" {
            mapping = mapping.sample("map.id", "10DE:2204", "1002:73bf");
        }
        if kind == "pci" {
            mapping = mapping.sample("map.subsystem_id", "8086:2212", "8086:2213");
        }
        mapping.run(&driver).await;

        let long = format!("{}.a", name.replace("proxmox_", "proxmox_virtual_environment_"));
        driver.apply(&long, &base).await;
        driver.move_state(&long, &format!("{name}.a")).await.unwrap();
        driver.assert_no_changes(&format!("{name}.a"), &base).await;
        assert_eq!(driver.data(name, &json!({"name": "thing"})).await.unwrap()["map"][0]["node"], "pve");
        let all = driver.data("proxmox_hardware_mappings", &json!({"type": kind, "check_node": "pve2"})).await.unwrap();
        assert_eq!((all["ids"][0].text(), all["checks"][0]["mapping_id"].text()), ("thing", "thing"));
    }
}

#[tokio::test(start_paused = true)]
async fn every_field_of_telmates_pool() {
    let (driver, base) = (Driver::new(sim!()), json!({"poolid": "lab"}));
    EveryField::new("proxmox_pool", base.clone()).tested_elsewhere(["timeouts"]).run(&driver).await;
    driver.sim.inject(On::request("POST", "/pools"), Fault::Slow(std::time::Duration::from_secs(9)));
    let hurried = merged(&base, &json!({"timeouts": {"create": "2s"}}));
    driver.try_apply("proxmox_pool.a", &hurried).await.unwrap_err().assert_says("within 2s");
}

#[tokio::test(start_paused = true)]
async fn a_backup_job_may_have_an_id_that_proxmox_invented() {
    let config = nightly(json!({"id": "3f2b6c1e-9d7a-4c55-8e10-0a1b2c3d4e5f"}));
    let driver = Driver::new(sim!());
    driver.plan("proxmox_backup_job.a", &config).await;
}

#[tokio::test(start_paused = true)]
async fn a_setting_is_taken_from_the_very_version_that_brought_it() {
    let detection = nightly(json!({"pbs_change_detection_mode": "data"}));
    let balanced = json!({"crs_ha": "dynamic", "crs_ha_auto_rebalance": true});
    let realm = json!({"realm": "sso", "issuer_url": "https://sso.test", "client_id": "pve", "audiences": "a"});
    for (address, config, lacking, having, named) in [
        ("proxmox_backup_job.a", detection, "8.2.3", "8.2.4", "8.2.4"),
        (OPTIONS, balanced, "9.1.7", "9.1.8", "9.1.8"),
        ("proxmox_realm_openid.a", realm, "9.1.9", "9.2.0", "9.2"),
    ] {
        let sim = sim!(pve: Release::V9);
        let plan_on = async |version: &'static str| {
            let driver = Driver::new(sim.clone());
            driver.edit_replies(move |path, reply| {
                if path.ends_with("/version") {
                    reply["data"]["version"] = json!(version);
                }
            });
            driver.try_plan(address, &config).await.map(drop)
        };
        plan_on(having).await.unwrap();
        let failure = plan_on(lacking).await.unwrap_err();
        failure.assert_says(&format!("needs Proxmox VE {named}"));
    }
}
