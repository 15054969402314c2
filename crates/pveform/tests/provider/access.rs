//! Users, tokens, groups, roles, ACLs, realms and pools.

use crate::harness::*;

const USER: &str = "proxmox_virtual_environment_user";
const GROUP: &str = "proxmox_virtual_environment_group";
const ROLE: &str = "proxmox_virtual_environment_role";
const POOL: &str = "proxmox_virtual_environment_pool";

/// Adds the users `ann@pve` and `bob@pve`, each with a token `ci`, and the groups and pools `one` and `two`.
async fn populated(sim: Sim) -> Driver {
    for (user, name) in [("ann@pve", "one"), ("bob@pve", "two")] {
        sim.call("POST", "/access/users", json!({"userid": user})).await.unwrap();
        sim.call("POST", &format!("/access/users/{user}/token/ci"), Json::Null).await.unwrap();
        sim.call("POST", "/access/groups", json!({"groupid": name})).await.unwrap();
        sim.call("POST", "/pools", json!({"poolid": name})).await.unwrap();
    }
    Driver::new(sim)
}

async fn acl_entries(sim: &Sim) -> Vec<String> {
    let list = Value::from(get(sim, "/access/acl").await);
    let line =
        |entry: &Value| format!("{} {} {} {}", entry["path"], entry["ugid"], entry["roleid"], entry["propagate"]);
    let mut lines: Vec<_> = list.items().iter().map(line).collect();
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_user() {
    EveryField::new(USER, json!({"user_id": "cy@pve"}))
        .sample("user_id", "di@pve", "ed@pam")
        .sample("comment", "a: 100% \"ok\", café", "x=y")
        .sample("email", "a@example.com", "b@example.com")
        .sample("expiration_date", "2035-01-01T02:00:00+02:00", "2036-01-01T00:00:00Z")
        .sample("groups", ["one"], ["two", "one"])
        .tested_elsewhere(["acl"])
        .run(&populated(sim!()).await.as_root())
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_group_a_role_and_a_pool() {
    let driver = Driver::new(sim!());
    EveryField::new(GROUP, json!({"group_id": "staff"})).tested_elsewhere(["acl"]).run(&driver).await;
    EveryField::new(ROLE, json!({"role_id": "Staff", "privileges": []}))
        .sample("privileges", ["VM.Audit"], ["VM.Console", "Sys.Audit"])
        .run(&driver)
        .await;
    EveryField::new(POOL, json!({"pool_id": "staff"})).tested_elsewhere(["members"]).run(&driver).await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_token() {
    EveryField::new("proxmox_user_token", json!({"user_id": "ann@pve", "token_name": "deploy"}))
        .sample("user_id", "bob@pve", "root@pam")
        .sample("expiration_date", "2035-01-01T00:00:00Z", "2036-01-01T00:00:00Z")
        .run(&populated(sim!()).await)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_acl() {
    EveryField::new("proxmox_acl", json!({"path": "/vms", "role_id": "PVEAuditor", "user_id": "ann@pve"}))
        .sample("path", "/storage//local/", "/")
        .sample("role_id", "PVEVMUser", "NoAccess")
        .sample("user_id", "bob@pve", "ann@pve")
        .sample("group_id", "one", "two")
        .along_with("group_id", json!({"user_id": null, "group_id": "two"}))
        .sample("token_id", "ann@pve!ci", "bob@pve!ci")
        .along_with("token_id", json!({"user_id": null, "token_id": "bob@pve!ci"}))
        .run(&populated(sim!()).await)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_pool_membership() {
    let driver = populated(sim!()).await;
    for id in [100, 101] {
        driver.sim.call("POST", "/nodes/pve/qemu", json!({"vmid": id})).await.unwrap();
    }
    EveryField::new("proxmox_pool_membership", json!({"pool_id": "one", "storage_id": "local"}))
        .sample("pool_id", "two", "one")
        .sample("storage_id", "other", "local-lvm")
        .sample("vm_id", 100, 101)
        .along_with("vm_id", json!({"storage_id": null, "vm_id": 101}))
        .run(&driver)
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_ldap_realm() {
    EveryField::new("proxmox_realm_ldap", json!({"realm": "corp", "server1": "ldap.test", "base_dn": "dc=test"}))
        .sample("base_dn", "dc=a,dc=test", "dc=b,dc=test")
        .sample("bind_dn", "cn=a,dc=test", "cn=b,dc=test")
        .sample("group_dn", "ou=a,dc=test", "ou=b,dc=test")
        .sample("sync_attributes", "email=mail", "email=mail,firstname=givenName")
        .sample("sync_defaults_options", "scope=users,enable-new=1", "purge=1,full=1,scope=both")
        .run(&Driver::new(sim!()))
        .await;
}

#[tokio::test(start_paused = true)]
async fn every_field_of_an_openid_realm() {
    EveryField::new(
        "proxmox_realm_openid",
        json!({"realm": "sso", "issuer_url": "https://sso.test", "client_id": "pve"}),
    )
    .run(&Driver::new(sim!()))
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_the_cluster_lacks_is_refused_by_name_before_any_write() {
    let driver = Driver::new(sim!(pve: Release::V8));
    let config = json!({"realm": "sso", "issuer_url": "https://sso.test", "client_id": "pve", "audiences": "other"});
    driver.try_apply("proxmox_realm_openid.a", &config).await.unwrap_err().assert_says("audiences needs Proxmox VE 9.");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_realm_sync() {
    let driver = Driver::new(sim!());
    for realm in ["corp", "other"] {
        let config = json!({"realm": realm, "server1": "ldap.test", "base_dn": "dc=test"});
        driver.apply(&format!("proxmox_realm_ldap.{realm}"), &config).await;
    }
    let base = json!({"realm": "corp", "scope": "both"});
    EveryField::new("proxmox_realm_sync", base.clone())
        .sample("realm", "other", "corp")
        .sample("remove_vanished", "acl;entry", "none")
        .without_import()
        .permanent()
        .run(&driver)
        .await;
    assert_eq!(driver.import("proxmox_realm_sync.a", "corp").await.unwrap()["realm"], "corp");
    driver.destroy("proxmox_realm_ldap.corp").await.unwrap();
    assert_eq!(driver.plan("proxmox_realm_sync.a", &base).await.action, Action::Create);
}

#[tokio::test(start_paused = true)]
async fn acl_blocks_are_edited_one_by_one_and_leave_other_entries_alone() {
    for (name, key, subject) in [(USER, "user_id", "cy@pve"), (GROUP, "group_id", "staff")] {
        let (driver, address) = (Driver::new(sim!()), format!("{name}.a"));
        let entry =
            |path: &str, propagate: bool| json!({"path": path, "role_id": "PVEAuditor", "propagate": propagate});
        driver
            .apply(
                &address,
                &json!({key: subject, "acl": [entry("/vms", false), entry("/nodes", true), entry("/pool", true)]}),
            )
            .await;
        driver.apply("proxmox_acl.a", &json!({key: subject, "path": "/storage", "role_id": "NoAccess"})).await;
        driver.sim.take_requests();

        let config = json!({key: subject, "acl": [entry("/nodes", true), entry("/vms/", true)]});
        driver.apply(&address, &config).await;
        assert_eq!(take_writes(&driver.sim), ["PUT /access/acl"; 2]);
        let expected = ["/nodes {} PVEAuditor 1", "/storage {} NoAccess 1", "/vms {} PVEAuditor 1"];
        assert_eq!(acl_entries(&driver.sim).await, expected.map(|line| line.replace("{}", subject)));
        assert_eq!(driver.data(name, &json!({key: subject})).await.unwrap()["acl"].items().len(), 3);

        let by_hand = json!({"path": "/nodes", "roles": "PVEAuditor", key.replace("_id", "s"): subject, "delete": 1});
        driver.sim.call("PUT", "/access/acl", by_hand).await.unwrap();
        assert_eq!(driver.plan(&address, &config).await.action, Action::Update);
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_of_each_apply_at_once_and_refresh_from_one_list_each() {
    let driver = populated(sim!(timing: Timing::Realistic)).await;
    let resources = (100..120).flat_map(|n| {
        [
            (
                format!("proxmox_acl.{n}"),
                json!({"path": format!("/vms/{n}"), "role_id": "PVEAuditor", "group_id": "one"}),
            ),
            (format!("{USER}.{n}"), json!({"user_id": format!("u{n}@pve")})),
            (format!("proxmox_user_token.{n}"), json!({"user_id": "ann@pve", "token_name": format!("t{n}")})),
        ]
    });
    let resources: Vec<_> = resources.collect();
    driver.try_apply_all(&resources).await.unwrap();
    assert_eq!(acl_entries(&driver.sim).await.len(), 20);
    assert_eq!(driver.sim.take_requests().len(), 60);

    let plans = driver.try_plan_all(&resources).await.unwrap();
    assert!(plans.iter().all(|plan| plan.action == Action::Nothing));
    assert_eq!(driver.sim.take_requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_password_change_with_a_token_is_refused_before_any_write() {
    let (driver, address) = (Driver::new(sim!()), format!("{USER}.a"));
    driver.apply(&address, &json!({"user_id": "cy@pve", "password": "first-secret"})).await;
    driver.sim.take_requests();
    let config = json!({"user_id": "cy@pve", "password": "second-secret", "comment": "new"});
    driver.try_apply(&address, &config).await.unwrap_err().assert_says("cannot be changed with a token");
    assert_eq!(take_writes(&driver.sim), [""; 0]);
    assert_eq!(driver.state(&address)["password"], "first-secret");

    let driver = driver.as_root();
    driver.apply(&address, &config).await;
    let login = json!({"username": "cy@pve", "password": "second-secret"});
    driver.sim.call("POST", "/access/ticket", login).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_token_whose_user_is_gone_is_planned_again() {
    let (driver, config) = (populated(sim!()).await, json!({"user_id": "ann@pve", "token_name": "deploy"}));
    let state = driver.apply("proxmox_user_token.a", &config).await;
    let with_token = Driver::new(driver.sim.clone()).with_provider(json!({"api_token": state["value"].text()}));
    with_token.data("proxmox_virtual_environment_roles", &json!({})).await.unwrap();

    driver.sim.call("DELETE", "/access/users/ann@pve", Json::Null).await.unwrap();
    assert_eq!(driver.plan("proxmox_user_token.a", &config).await.action, Action::Create);
}

#[tokio::test(start_paused = true)]
async fn data_sources_show_what_the_cluster_holds() {
    let driver = populated(sim!()).await;
    driver
        .apply(&format!("{USER}.a"), &json!({"user_id": "al@pve", "groups": ["one"], "email": "al@example.com"}))
        .await;
    driver.apply(&format!("{POOL}.a"), &json!({"pool_id": "one/inner"})).await;
    driver.apply("proxmox_pool_membership.a", &json!({"pool_id": "one/inner", "storage_id": "local"})).await;
    driver.import("proxmox_pool_membership.b", "one/inner/storage/local").await.unwrap();
    let read = async |name: &str, config: Json| driver.data(name, &config).await.unwrap().to_json();

    let user = json!({"id": "al@pve", "user_id": "al@pve", "acl": [], "comment": "", "email": "al@example.com", "enabled": true,
        "expiration_date": "1970-01-01T00:00:00Z", "first_name": "", "last_name": "", "groups": ["one"], "keys": ""});
    assert_eq!(read(USER, json!({"user_id": "al@pve"})).await, user);
    let users = read(&format!("{USER}s"), json!({})).await;
    assert_eq!(users["user_ids"], json!(["al@pve", "ann@pve", "bob@pve", "root@pam"]));
    assert_eq!(users["groups"], json!([["one"], [], [], []]));
    assert_eq!(read(GROUP, json!({"group_id": "one"})).await["members"], json!(["al@pve"]));
    assert_eq!(
        read(&format!("{GROUP}s"), json!({})).await,
        json!({"id": "groups", "group_ids": ["one", "two"], "comments": ["", ""]})
    );
    assert_eq!(read(ROLE, json!({"role_id": "PVEPoolUser"})).await["privileges"], json!(["Pool.Audit"]));
    let roles = read(&format!("{ROLE}s"), json!({})).await;
    assert_eq!(
        json!([roles["role_ids"][1], roles["privileges"][1], roles["special"][1]]),
        json!(["NoAccess", [], true])
    );
    let member =
        json!({"id": "storage/pve/local", "type": "storage", "node_name": "pve", "datastore_id": "local", "vm_id": 0});
    assert_eq!(read(POOL, json!({"pool_id": "one/inner"})).await["members"], json!([member]));
    assert_eq!(read(&format!("{POOL}s"), json!({})).await["pool_ids"], json!(["one", "one/inner", "two"]));
    driver.data(USER, &json!({"user_id": "no@pve"})).await.unwrap_err().assert_says("no@pve does not exist");
}

#[tokio::test(start_paused = true)]
async fn a_run_token_whose_acl_fails_is_revoked_at_once() {
    let driver = populated(sim!()).await;
    let config = json!({"user_id": "ann@pve", "acl": [{"path": "/", "role_id": "Nonesuch"}]});
    driver.open("proxmox_token", &config).await.unwrap_err().assert_says("Nonesuch");
    assert_eq!(get(&driver.sim, "/access/users/ann@pve/token").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_run_token_logs_in_and_leaves_no_trace_and_neither_does_a_write_only_password() {
    let cli = Cli::new(sim!()).await;
    let hcl = r#"
        ephemeral "proxmox_token" "run" {
          comment  = "One run"
          lifetime = 600
          acl {
            path      = "/"
            role_id   = "Administrator"
            propagate = true
          }
        }
        provider "proxmox" {
          alias     = "limited"
          endpoint  = "ENDPOINT"
          insecure  = true
          api_token = ephemeral.proxmox_token.run.value
        }
        resource "proxmox_virtual_environment_user" "cy" {
          provider            = proxmox.limited
          user_id             = "cy@pve"
          password_wo         = "planted-secret"
          password_wo_version = 1
        }"#;
    cli.apply(&hcl.replace("ENDPOINT", &cli.listener.url())).await;
    let requests = cli.sim.requests();
    let create = requests.iter().find(|request| request.is("POST", "/access/users")).unwrap();
    assert!(create.user.starts_with("root@pam!pveform-") && create.params["password"] == "planted-secret");
    assert!(!cli.state().to_string().contains("planted-secret"));
    assert_eq!(get(&cli.sim, "/access/users/root@pam/token").await.as_array().unwrap().len(), 1);
    assert_eq!(acl_entries(&cli.sim).await, [""; 0]);
}

#[tokio::test]
async fn a_long_name_warns_and_moves_to_its_short_one_with_no_write() {
    let cli = Cli::new(populated(sim!()).await.sim).await;
    let acl =
        |name| format!("resource {name:?} \"a\" {{\n path = \"/\"\n role_id = \"NoAccess\"\n group_id = \"one\"\n}}\n");
    cli.apply(&acl("proxmox_virtual_environment_acl")).await.assert_says("Use proxmox_acl instead");
    cli.sim.take_requests();
    cli.apply(&(acl("proxmox_acl") + "moved {\n from = proxmox_virtual_environment_acl.a\n to = proxmox_acl.a\n}\n"))
        .await;
    assert_eq!(take_writes(&cli.sim), [""; 0]);
    assert_eq!(cli.attributes("proxmox_acl.a")["id"], "/?one?NoAccess");
    cli.destroy().await;
    assert_eq!(acl_entries(&cli.sim).await, [""; 0]);
}

#[tokio::test]
async fn switching_access_and_pools() {
    switch_case("bpg/access-and-pools").await;
}

#[tokio::test(start_paused = true)]
async fn an_acl_for_root_which_proxmox_discards_warns_and_plans_no_change() {
    let driver = Driver::new(sim!());
    let config = json!({"path": "/", "role_id": "Administrator", "user_id": "root@pam"});
    driver.apply("proxmox_acl.root", &config).await;
    assert!(driver.take_warnings().concat().contains("has no effect"));
    driver.assert_no_changes("proxmox_acl.root", &config).await;
    driver.destroy("proxmox_acl.root").await.unwrap();
}
