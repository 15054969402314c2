//! Both container resources, and the one for a mount point.

use super::*;

const MOUNT: &str = "proxmox_lxc_disk.subject";

fn mountpoint(key: &str, slot: u32, size: &str) -> Json {
    merged(&volume(size), &json!({"key": key, "slot": slot, "mp": format!("/srv/{key}")}))
}

#[tokio::test(start_paused = true)]
async fn mount_points_and_the_root_change_in_place() {
    let driver = Driver::new(sim!());
    driver.apply(LXC, &lxc(json!({"mountpoint": [mountpoint("a", 0, "1G"), mountpoint("b", 1, "1G")]}))).await;
    let before = driver.sim.guest(100).unwrap().data;
    let edited = lxc(json!({"rootfs": [{"storage": "other", "size": "3G"}], "mountpoint": [mountpoint("b", 4, "2G")]}));
    assert!(update(&driver, LXC, &edited).await["rootfs"][0]["volume"].text().starts_with("other:"));
    assert_eq!(
        ["rootfs", "mp4", "unused0"].map(|slot| data_in(&driver.sim, slot)),
        ["rootfs", "mp1", "mp0"].map(|slot| before[slot])
    );
    assert!(setting(&driver.sim, "mp4").contains("size=2G") && setting(&driver.sim, "rootfs").contains("size=3G"));
    driver
        .try_plan(LXC, &merged(&edited, &json!({"unprivileged": false})))
        .await
        .err()
        .unwrap()
        .assert_says("Set unprivileged = true");
    driver.try_plan(LXC, &merged(&edited, &json!({"lock": "backup"}))).await.err().unwrap().assert_says("Remove lock");
}

#[tokio::test(start_paused = true)]
async fn f02_f12_credentials_replace_only_when_they_really_change() {
    let credentials = json!({"password": "first-secret", "ssh_public_keys": KEY});
    for (address, config) in [(LXC, lxc(credentials.clone())), (LXC_GUEST, lxc_guest(credentials))] {
        let driver = Driver::new(sim!());
        driver.apply(address, &config).await;
        driver.assert_no_changes(address, &merged(&config, &json!({"ssh_public_keys": format!("  {KEY}\r\n")}))).await;
        assert_eq!(
            driver.plan(address, &merged(&config, &json!({"password": "second-secret"}))).await.action,
            Action::Replace
        );
        assert_warned(&driver, "local-lvm:vm-100-disk-0 (rootfs)");

        driver.forget(address);
        driver.import(address, "pve/lxc/100").await.unwrap();
        take_writes(&driver.sim);
        update(&driver, address, &config).await;
        assert_eq!(take_writes(&driver.sim), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn containers_are_cloned_by_name_or_id_and_migrate() {
    let driver = Driver::new(sim!(nodes: 2));
    driver
        .apply(
            "proxmox_lxc.base",
            &lxc(json!({"vmid": 9000, "hostname": "golden", "template": true, "nameserver": "198.18.0.2"})),
        )
        .await;
    let classic = lxc(
        json!({"ostemplate": null, "unprivileged": null, "clone": "golden", "full": true, "clone_storage": "other", "rootfs": [{"storage": "other"}], "start": true}),
    );
    driver.apply(LXC, &classic).await;
    assert_eq!(setting(&driver.sim, "nameserver"), "198.18.0.2");
    assert_eq!(update(&driver, LXC, &merged(&classic, &json!({"target_node": "pve2"}))).await["id"], "pve2/lxc/100");
    assert!(driver.sim.guest(100).unwrap().running);

    for source in [json!({"id": 9000, "linked": true}), json!({"name": "golden", "storage": "local-lvm"})] {
        driver.sim.take_requests();
        driver.apply(LXC_GUEST, &lxc_guest(json!({"guest_id": 101, "template": null, "clone": [source]}))).await;
        let clone = driver.sim.requests().into_iter().find(|request| request.is("POST", "*/lxc/9000/clone")).unwrap();
        assert_eq!(clone.params["full"], if source["linked"] == true { "0" } else { "1" });
    }
}

#[tokio::test(start_paused = true)]
async fn what_steers_the_unpacking_is_sent_with_it() {
    let driver = Driver::new(sim!());
    let config =
        lxc(json!({"bwlimit": 1000, "ignore_unpack_errors": true, "force": true, "restore": true, "unique": true}));
    _ = driver.try_apply(LXC, &config).await;
    let request = driver.sim.requests().into_iter().find(|request| request.is("POST", "/nodes/pve/lxc")).unwrap();
    assert_eq!(
        ["bwlimit", "ignore-unpack-errors", "force", "restore", "unique"].map(|name| &request.params[name]),
        ["1000", "1", "1", "1", "1"]
    );
}

#[tokio::test(start_paused = true)]
async fn replication_is_turned_off_only_when_that_is_written_out() {
    let driver = Driver::new(sim!());
    driver.apply(LXC, &lxc(json!({"mountpoint": [mountpoint("a", 0, "1G")], "rootfs": [{"replicate": false}]}))).await;
    assert_eq!(["rootfs", "mp0"].map(|slot| setting(&driver.sim, slot).contains("replicate=0")), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_pending_change_shows_until_the_container_restarts() {
    let driver = Driver::new(sim!());
    driver.apply(LXC_GUEST, &lxc_guest(json!({}))).await;
    let config = lxc_guest(json!({"automatic_reboot": false, "dns": [{"searchdomain": "example.invalid"}]}));
    assert!(driver.apply(LXC_GUEST, &config).await["reboot_required"].is_true());
    driver.sim.call("POST", "/nodes/pve/lxc/100/status/reboot", Json::Null).await.unwrap();
    assert!(!driver.refresh(LXC_GUEST).await.unwrap()["reboot_required"].is_true());
    assert_eq!(
        driver.plan(LXC_GUEST, &merged(&config, &json!({"unprivileged": null, "privileged": true}))).await.action,
        Action::Replace
    );
}

#[tokio::test(start_paused = true)]
async fn every_slot_of_the_trees_is_bound() {
    let driver = Driver::new(sim!()).as_root();
    let mounts: Json = (0..256)
        .map(|slot| {
            (
                format!("mp{slot}"),
                json!([{"bind": [{"host_path": format!("/srv/{slot}"), "guest_path": format!("/mnt/{slot}")}]}]),
            )
        })
        .collect();
    let cards: Json = (0..16)
        .map(|slot| (format!("net{slot}"), json!([{"name": format!("eth{slot}"), "bridge": "vmbr0"}])))
        .collect();
    driver
        .apply(LXC_GUEST, &lxc_guest(json!({"power_state": "stopped", "mounts": [mounts], "networks": [cards]})))
        .await;
    let config = driver.sim.guest(100).unwrap().config;
    assert!((0..256).all(|slot| config[&format!("mp{slot}")].starts_with(&format!("/srv/{slot},"))));
    assert!((0..16).all(|slot| config[&format!("net{slot}")].starts_with(&format!("name=eth{slot},"))));
}

#[tokio::test(start_paused = true)]
async fn a_separate_mount_point_grows_changes_slot_and_leaves_its_volume() {
    let driver = Driver::new(sim!());
    let container = lxc(json!({"mountpoint": [mountpoint("a", 0, "1G")]}));
    driver.apply(LXC, &container).await;
    let mount =
        |slot: u32, size| merged(&volume(size), &json!({"container": "pve/lxc/100", "slot": slot, "mp": "/data"}));
    driver.try_apply(MOUNT, &mount(0, "1G")).await.unwrap_err().assert_says("mp0 of Container 100 is taken");
    driver.apply(MOUNT, &mount(1, "1G")).await;
    let data = data_in(&driver.sim, "mp1");
    driver.assert_no_changes(LXC, &container).await;

    update(&driver, MOUNT, &mount(2, "2G")).await;
    assert!(data_in(&driver.sim, "mp2") == data && setting(&driver.sim, "mp2").contains("size=2G"));
    driver.try_plan(MOUNT, &mount(2, "1G")).await.err().unwrap().assert_says("cannot shrink");
    driver.destroy(MOUNT).await.unwrap();
    assert_eq!(data_in(&driver.sim, "unused0"), data);

    let attached = merged(&mount(3, "2G"), &json!({"volume": setting(&driver.sim, "unused0")}));
    driver.apply(MOUNT, &attached).await;
    assert_eq!(data_in(&driver.sim, "mp3"), data);
}

#[tokio::test(start_paused = true)]
async fn a_write_only_password_is_sent_and_leaves_the_state() {
    let write_only = |version: u32| json!({"password_wo": "second-secret", "password_wo_version": version});
    for (address, with) in [(LXC, lxc as fn(Json) -> Json), (LXC_GUEST, lxc_guest)] {
        let driver = Driver::new(sim!());
        driver.apply(address, &with(json!({"password": "first-secret"}))).await;
        assert!(!update(&driver, address, &with(write_only(1))).await.to_string().contains("-secret"));

        assert_eq!(driver.plan(address, &with(write_only(2))).await.action, Action::Replace);
        driver.sim.take_requests();
        assert!(!driver.apply(address, &with(write_only(2))).await.to_string().contains("-secret"));
        let sent = driver.sim.take_requests().into_iter().filter_map(|request| request.params.get("password").cloned());
        assert_eq!(sent.collect::<Vec<_>>(), ["second-secret"]);
    }
}
