//! Credentials, restarts, spellings and privileges.

use super::*;

fn account(fields: Json) -> Json {
    container(json!({"mount_point": [mount("/a", "1G")], "initialization": [{"user_account": [fields]}]}))
}

#[tokio::test(start_paused = true)]
async fn f02_whitespace_is_no_change_and_new_credentials_name_the_lost_volumes() {
    for driver in drivers() {
        driver.apply(CT, &account(json!({"password": "first", "keys": [KEY]}))).await;
        driver.assert_no_changes(CT, &account(json!({"password": "first\n", "keys": [format!(" {KEY}\r\n")]}))).await;
        for changed in [json!({"password": "second", "keys": [KEY]}), json!({"password": "first"})] {
            assert_eq!(driver.plan(CT, &account(changed)).await.action, Action::Replace);
            assert_warned(
                &driver,
                &[
                    "Container 100 will be replaced",
                    "(mp0)",
                    "(rootfs)",
                    "ignore_changes = [initialization[0].user_account[0].",
                ],
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn f41_a_write_only_password_is_sent_and_never_kept() {
    let driver = Driver::new(sim!());
    let hidden = |version: u32| account(json!({"password_wo": "planted", "password_wo_version": version}));
    driver.apply(CT, &account(json!({"password": "planted"}))).await;
    take_writes(&driver.sim);
    driver.apply(CT, &hidden(1)).await;
    assert_eq!(take_writes(&driver.sim), [""; 0]);

    assert_eq!(driver.plan(CT, &hidden(2)).await.action, Action::Replace);
    driver.apply(CT, &hidden(2)).await;
    assert!(driver.sim.requests().iter().any(|request| request.params.values().any(|value| value == "planted")));
    assert!(!format!("{:?}", driver.instance(CT)).contains("planted"));
}

#[tokio::test(start_paused = true)]
async fn f12_an_import_adopts_the_template_password_and_keys() {
    for driver in drivers() {
        let config = account(json!({"password": "first", "keys": [KEY]}));
        driver.apply(CT, &config).await;
        assert!(driver.import(CT, "pve/100").await.unwrap()["unprivileged"].is_true());
        take_writes(&driver.sim);
        driver.apply(CT, &config).await;
        assert_eq!(take_writes(&driver.sim), [""; 0]);
        let other_file = json!({"operating_system": [{"template_file_id": "local:vztmpl/other.tar.gz"}]});
        for change in [other_file, json!({"vm_id": 101}), json!({"unprivileged": false})] {
            assert_eq!(driver.plan(CT, &merged(&config, &change)).await.action, Action::Replace);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn f30_f31_only_what_needs_it_restarts_once_and_as_announced() {
    for driver in drivers() {
        let sim = &driver.sim;
        driver.apply(CT, &networked(json!({}))).await;
        take_writes(sim);
        let live = networked(
            json!({"memory": [{"dedicated": 1024}], "cpu": [{"cores": 2}], "network_interface": [{"vlan_id": 5}]}),
        );
        driver.apply(CT, &live).await;
        assert_eq!((take_power_calls(sim), driver.take_warnings()), (vec![], vec![]));

        let nesting = merged(&live, &json!({"features": [{"nesting": true}]}));
        driver.apply(CT, &nesting).await;
        assert_warned(&driver, &["Container 100 will have pending changes", "features"]);
        assert_eq!(pending(sim), ["features"]);

        let at_start = json!({"disk": [{"size": 5}], "console": [{"tty_count": 1}], "initialization": [{"dns": [{"domain": "example.invalid"}]}]});
        driver.apply(CT, &merged(&nesting, &at_start)).await;
        assert_warned(&driver, &["Container 100 will be restarted", "initialization.dns.domain", "console.tty_count"]);
        assert_eq!(take_power_calls(sim), ["shutdown", "start"]);
        assert!(pending(sim).is_empty() && setting(sim, "rootfs").contains("size=5G"));
    }
}

#[tokio::test(start_paused = true)]
async fn f33_a_container_that_ignores_shutdown_is_forced_off_only_to_destroy_it() {
    for driver in drivers() {
        driver.sim.behave(100, |guest| guest.ignores_shutdown = true);
        driver.apply(CT, &container(json!({}))).await;
        let failure = driver.try_apply(CT, &container(json!({"console": [{"tty_count": 1}]}))).await.unwrap_err();
        failure.assert_says("It was given 300 s");
        driver.destroy(CT).await.unwrap();
        assert_eq!(node_of(&driver.sim, 100), None);
    }
}

#[tokio::test(start_paused = true)]
async fn f34_tags_and_descriptions_keep_the_users_spelling() {
    for driver in drivers() {
        let config = container(json!({"tags": ["Web", "b,a"], "description": "One\r\nTwo"}));
        let state = driver.apply(CT, &config).await;
        assert_eq!((state["tags"].to_json(), state["description"].text()), (config["tags"].clone(), "One\r\nTwo"));
        assert_eq!(setting(&driver.sim, "tags"), "a;b;web");
    }
}

#[tokio::test(start_paused = true)]
async fn f36_f37_what_is_not_modelled_survives() {
    for driver in drivers() {
        let sim = &driver.sim;
        driver.apply(CT, &networked(json!({}))).await;
        let tuned = format!("{},trunks=4;5", setting(sim, "net0"));
        edit(sim, json!({"net0": tuned, "timezone": "host"})).await;
        driver.assert_no_changes(CT, &networked(json!({}))).await;
        driver.apply(CT, &networked(json!({"network_interface": [{"firewall": true}]}))).await;
        assert!(tuned.split(',').all(|part| setting(sim, "net0").contains(part)));
        assert_eq!(get(sim, "/nodes/pve/lxc/100/config").await["timezone"], "host");
    }
}

#[tokio::test(start_paused = true)]
async fn a_generated_mac_stays_with_its_interface() {
    for driver in drivers() {
        let with = |interfaces: Json| container(json!({"network_interface": interfaces}));
        let mac = |state: &Value, index: usize| state["network_interface"][index]["mac_address"].clone();
        let first = driver.apply(CT, &with(json!([{"name": "eth0"}, {"name": "eth1"}]))).await;
        let second = driver.apply(CT, &with(json!([{"name": "eth1"}]))).await;
        assert_eq!(mac(&second, 0), mac(&first, 1));
        let third = driver.apply(CT, &with(json!([{"name": "eth2"}, {"name": "eth1"}]))).await;
        assert!(mac(&third, 1) == mac(&first, 1) && mac(&third, 0) != mac(&first, 1));
        driver.apply(CT, &with(json!([{"name": "eth2", "enabled": false}, {"name": "eth1"}]))).await;
        assert!(
            setting(&driver.sim, "net0").is_empty() && setting(&driver.sim, "net1").contains(mac(&first, 1).text())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn f38_root_only_settings_are_never_sent_unasked_and_are_named_in_the_plan() {
    for driver in drivers() {
        driver.apply(CT, &networked(json!({"features": [{"nesting": true, "keyctl": false}]}))).await;
        assert_eq!((setting(&driver.sim, "features"), driver.take_warnings()), ("nesting=1".to_owned(), vec![]));
        for (attribute, value) in [
            ("features", json!([{"keyctl": true}])),
            ("device_passthrough", json!([{"path": "/dev/fuse"}])),
            ("mount_point", json!([{"volume": "/mnt/a", "path": "/a"}])),
            ("hook_script_file_id", json!("local:snippets/a.sh")),
        ] {
            let config = networked(json!({attribute: value, "initialization": [{"hostname": "www"}]}));
            driver.plan(CT, &config).await;
            assert_warned(&driver, &["Container 100 needs a root login", attribute]);
            driver.plan(&format!("{TYPE}.new"), &config).await;
            assert_warned(&driver, &["www needs a root login", attribute]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_images_command_and_environment_stay_unless_they_are_written() {
    let driver = Driver::new(sim!());
    let sim = &driver.sim;
    sim.put_file("pve", "local:vztmpl/nginx.tar", "image").unwrap();
    let image = container(json!({"operating_system": [{"template_file_id": "local:vztmpl/nginx.tar"}]}));
    driver.apply(CT, &image).await;
    driver.import(CT, "pve/100").await.unwrap();
    driver.apply(CT, &image).await;
    assert!(setting(sim, "entrypoint") == "/docker-entrypoint.sh" && setting(sim, "env").starts_with("PATH="));

    driver.destroy(CT).await.unwrap();
    let own = json!({"environment_variables": {"A": "1=2, 3", "B": ""}, "initialization": [{"entrypoint": "/run me"}]});
    driver.apply(CT, &merged(&image, &own)).await;
    assert_eq!([setting(sim, "entrypoint"), setting(sim, "env")], ["/run me", "A=1=2, 3\0B="]);
    let injected = container(json!({"environment_variables": {"A": "1\0B=2"}}));
    driver.try_plan(CT, &injected).await.unwrap_err().assert_says("cannot store the variable \"A\"");

    let old = Driver::new(sim!(pve: Release::V8));
    old.try_plan(CT, &container(own)).await.unwrap_err().assert_says("needs Proxmox VE 9.1");
}
