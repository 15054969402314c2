//! `pveform doctor`, through the built program, and the accounts that it and the manual describe.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::harness::*;

const ACCOUNTS: &str = include_str!("../../../../docs/accounts.md");
const TOKEN: &str = "PROXMOX_VE_API_TOKEN";

/// Does on the simulator what the `pveum` lines in `text` do on a node, and returns the last token that they made.
async fn pveum(sim: &Sim, text: &str) -> String {
    let mut token = String::new();
    for line in text.lines().filter_map(|it| it.trim().strip_prefix("pveum ")) {
        let line = line.split('#').next().unwrap().replace('\'', "");
        let (command, options) = line.split_once("--").unwrap_or((&line, ""));
        let options = options.split("--").filter_map(|it| it.trim().split_once(' '));
        let mut params: Json = options.collect();
        let (method, path) = match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["user", "token", "add", user, name] => ("POST", format!("users/{user}/token/{name}")),
            ["role", "modify", role] => ("PUT", format!("roles/{role}")),
            ["acl", "modify", path] => {
                params["path"] = path.into();
                ("PUT", "acl".into())
            }
            [kind, "add", id] => {
                params[format!("{kind}id")] = id.into();
                ("POST", format!("{kind}s"))
            }
            _ => panic!("unknown command: {line}"),
        };
        let reply = sim.call(method, &format!("/access/{path}"), params).await;
        let reply = Value::from(reply.unwrap());
        if reply["value"].is_set() {
            token = format!("{}={}", reply["full-tokenid"], reply["value"]);
        }
    }
    token
}

fn manual_for(release: Release) -> String {
    let other = match release {
        Release::V8 => "# PVE 9",
        Release::V9 => "# PVE 8",
    };
    let lines = ACCOUNTS.lines().filter(|line| !line.ends_with(other));
    lines.collect::<Vec<_>>().join("\n")
}

fn random_password() -> String {
    format!("{:032x}", fastrand::u128(..))
}

#[track_caller]
fn assert_fails(output: &Output, text: &str) {
    assert_eq!(output.code, Some(1), "{}", output.text());
    output.assert_says(text);
}

#[tokio::test]
async fn a_healthy_cluster_passes_and_nothing_is_written() {
    let cli = Cli::new(sim!(nodes: 3)).await;
    let authority = [("PROXMOX_VE_CA_CERTIFICATE", &*cli.listener.certificate_pem)];
    let output = cli.pveform(&["doctor"], &authority).await.success();
    output.assert_says("ok Version: Proxmox VE 9.2");
    output.assert_says("ok Node pve3: images on local-lvm, other, shared;");
    output.assert_says("skip SSH");
    output.assert_says("All is well.");
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}

#[tokio::test]
async fn each_way_of_not_getting_in_is_named() {
    let cli = Cli::new(sim!()).await;
    let doctor = async |env| cli.pveform(&["doctor"], &[env]).await;
    assert_fails(&doctor(("PROXMOX_VE_ENDPOINT", "")).await, "No Proxmox endpoint is set");
    let refused = doctor((TOKEN, "root@pam!sim=planted-secret")).await;
    assert_fails(&refused, "FAIL Login");
    assert!(!refused.says("planted-secret"));
    let untrusted = doctor(("PROXMOX_VE_INSECURE", "false")).await;
    assert_fails(&untrusted, "FAIL Certificate");
    let fingerprint = untrusted.stdout.split('"').nth(1).unwrap();
    let pinned = doctor(("PROXMOX_VE_FINGERPRINT", fingerprint)).await;
    pinned.success().assert_says("trusted by its fingerprint");

    let gone = cli.sim.listen(0).await.unwrap();
    gone.stop();
    let url = gone.url();
    let spare = doctor(("PROXMOX_VE_ENDPOINTS", &url)).await;
    spare.success().assert_says("warn Endpoint");
    assert_fails(&doctor(("PROXMOX_VE_ENDPOINT", &url)).await, "FAIL Endpoint");
}

#[tokio::test]
async fn a_dead_node_and_missing_content_types_are_warnings_with_a_remedy() {
    let cli = Cli::new(sim!(nodes: 2)).await;
    cli.sim.remove_storage("shared");
    let content = json!({"content": "iso,vztmpl,backup"});
    cli.sim.call("PUT", "/storage/local", content).await.unwrap();
    cli.sim.set_node_down("pve2", true).unwrap();
    let output = cli.pveform(&["doctor"], &[]).await.success();
    output.assert_says("warn Node pve2: offline");
    output.assert_says("no storage holds import (cloud images) or snippets");
    let remedy = output.stdout.split("pvesm set local --content ").nth(1).unwrap();
    let mut types: Vec<_> = remedy.lines().next().unwrap().split(',').collect();
    types.sort();
    assert_eq!(types, ["backup", "import", "iso", "snippets", "vztmpl"]);
}

#[tokio::test]
async fn the_printed_lines_mend_an_account_and_agree_with_the_manual() {
    for release in [Release::V8, Release::V9] {
        let cli = Cli::new(sim!(pve: release)).await;
        let bare = "pveum user add a@pve\npveum user token add a@pve ci --privsep 1";
        let token = pveum(&cli.sim, bare).await;
        let before = cli.pveform(&["doctor"], &[(TOKEN, &token)]).await;
        assert_fails(&before, "may not manage guests");
        let roles = |text: &str| {
            let lines = text.lines().filter_map(|it| it.split('#').next());
            let mut roles: Vec<_> =
                (lines.map(str::trim)).filter(|line| line.starts_with("pveum role add")).map(str::to_owned).collect();
            roles.sort();
            roles
        };
        assert_eq!(roles(&before.stdout), roles(&manual_for(release)));

        pveum(&cli.sim, &before.stdout).await;
        let after = cli.pveform(&["doctor"], &[(TOKEN, &token)]).await.success();
        assert!(!after.says("may not"), "{}", after.text());
    }
}

#[cfg(unix)]
async fn the_manuals_account_is_enough(release: Release) {
    let password = random_password();
    let cli = Cli::new(sim!(pve: release, password: Some(password.clone()))).await;
    let token = pveum(&cli.sim, &manual_for(release)).await;
    let trial = ["doctor", "--trial", "--yes"];
    let report = cli.pveform(&trial, &[(TOKEN, &token)]).await.success();
    assert!(!report.says("may not"), "{}", report.text());

    let port = cli.sim.listen_ssh(0).await.unwrap().port;
    let node = format!("node {{\nname = \"pve\"\naddress = \"127.0.0.1\"\nport = {port}\n}}");
    let ssh = format!("ssh {{\nusername = \"root\"\npassword = {password:?}\n{node}\n}}");
    cli.provider(&format!("api_token = {token:?}\n{ssh}"));
    let [from, to] = ["provider.tf", "provider_override.tf"].map(|name| cli.dir().join(name));
    std::fs::rename(from, to).unwrap();
    cli.apply(include_str!("../../../../examples/quickstart/main.tf")).await;
    let addresses = Value::from(cli.output("addresses"));
    assert!(addresses["web-3"].text().starts_with("198.1"), "{addresses}");
    cli.destroy().await;
    assert!(cli.sim.guests().is_empty());
    let requests = cli.sim.take_requests();
    let refused: Vec<_> = requests.iter().filter(|it| it.status == Some(403)).collect();
    assert!(refused.is_empty(), "{refused:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn the_manuals_account_runs_the_quickstart_on_pve_8() {
    the_manuals_account_is_enough(Release::V8).await;
}

#[cfg(unix)]
#[tokio::test]
async fn the_manuals_account_runs_the_quickstart_on_pve_9() {
    the_manuals_account_is_enough(Release::V9).await;
}

#[tokio::test]
async fn an_account_confined_to_a_pool_passes_and_runs_the_trial_there() {
    let cli = Cli::new(sim!()).await;
    cli.sim.call("POST", "/pools", json!({"poolid": "lab"})).await.unwrap();
    let manual = manual_for(Release::V9).replace("/vms --roles ", "/pool/lab --roles PVEPoolUser,");
    let token = pveum(&cli.sim, &manual).await;
    let trial = ["doctor", "--trial", "--yes", "--pool", "lab"];
    let output = cli.pveform(&trial, &[(TOKEN, &token)]).await.success();
    output.assert_says("may manage guests, on /pool/lab");
    assert!(cli.sim.guests().is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn ssh_is_tried_only_with_a_login_of_its_own_and_leaves_known_hosts_alone() {
    let password = random_password();
    let cli = Cli::new(sim!(password: Some(password.clone()))).await;
    let server = cli.sim.listen_ssh(0).await.unwrap();
    let args = ["doctor", "--ssh-node", &format!("pve=127.0.0.1:{}", server.port)];
    let api_password = [(TOKEN, ""), ("PROXMOX_VE_USERNAME", "root@pam"), ("PROXMOX_VE_PASSWORD", &password)];
    cli.pveform(&args, &api_password).await.success().assert_says("skip SSH");
    assert_eq!(server.connections(), 0);

    let as_ops = async |password: &str| {
        let login = [("PROXMOX_VE_SSH_USERNAME", "ops"), ("PROXMOX_VE_SSH_PASSWORD", password)];
        cli.pveform(&args, &login).await
    };
    as_ops(&password).await.success().assert_says("ok SSH to pve: ops logs in");
    assert!(!cli.home().join(".ssh").exists());
    server.set_sudo_rules(&[]);
    as_ops(&password).await.success().assert_says("ops ALL=(root) NOPASSWD: /usr/sbin/pvesm");
    assert_fails(&as_ops("wrong").await, "FAIL SSH to pve");
}

#[tokio::test]
async fn each_reason_for_having_no_address_is_named() {
    let cli = Cli::new(sim!()).await;
    let healthy = json!({"agent": 1, "net0": "virtio,bridge=vmbr0,tag=7", "start": 1});
    cli.sim.behave("unleased", |guest| guest.no_ipv4 = true);
    cli.sim.behave("bridged", |guest| guest.foreign_macs = true);
    let cases = [
        (json!({}), 0, "ok Address: 198.1"),
        (json!({"start": 0}), 1, "is stopped"),
        (json!({"net0": null}), 1, "no network card"),
        (json!({"agent": 0}), 1, "Agent: not enabled"),
        (json!({"name": "noagent"}), 1, "does not answer"),
        (json!({"net0": "virtio,bridge=vmbr0,link_down=1"}), 1, "disconnected"),
        (json!({"name": "unleased"}), 1, "DHCP server answers on vmbr0, in VLAN 7"),
        (json!({"name": "bridged"}), 1, "wait_for_ip.cidrs"),
    ];
    let explain = async |id: u32| cli.pveform(&["doctor", "--vm", &id.to_string()], &[]).await;
    for (id, (settings, code, text)) in (100..).zip(cases) {
        let settings = merged(&merged(&healthy, &settings), &json!({"vmid": id}));
        cli.sim.call("POST", "/nodes/pve/qemu", settings).await.unwrap();
        cli.sim.settle().await;
        let output = explain(id).await;
        output.assert_says(text);
        assert_eq!(output.code, Some(code), "{}", output.text());
    }
    let enable = cli.sim.call("PUT", "/nodes/pve/qemu/103/config", json!({"agent": 1}));
    enable.await.unwrap();
    assert_fails(&explain(103).await, "that is pending");
    let container = json!({
        "vmid": 200, "ostemplate": "local:vztmpl/tiny.tar.gz", "rootfs": "local-lvm:1", "net0": "name=eth0,bridge=vmbr0", "start": 1,
    });
    cli.sim.call("POST", "/nodes/pve/lxc", container).await.unwrap();
    assert_fails(&explain(200).await, "Nothing gives it an IPv4 setting");
    assert_fails(&explain(999).await, "there is none with the id 999");
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}

#[tokio::test]
async fn the_trial_asks_first_and_touches_nothing_else() {
    let cli = Cli::new(sim!()).await;
    let bystander = json!({"vmid": 100, "scsi0": "local-lvm:1"});
    cli.sim.call("POST", "/nodes/pve/qemu", bystander).await.unwrap();
    let orphan = json!({"vmid": 101, "filename": "vm-101-disk-7", "size": "1G"});
    let content = "/nodes/pve/storage/local-lvm/content";
    cli.sim.call("POST", content, orphan).await.unwrap();
    let volumes = cli.sim.guest_volumes();
    let answering = async |answer: &str| {
        let mut child = cli.spawn_pveform(&["doctor", "--trial"], &[]);
        let mut input = child.stdin.take().unwrap();
        input.write_all(answer.as_bytes()).await.unwrap();
        drop(input);
        Output::of(child).await
    };
    for refusal in ["", "\n", "no\n"] {
        assert_fails(&answering(refusal).await, "nothing was changed");
        assert_eq!(take_writes(&cli.sim), [""; 0]);
    }

    let output = answering("Yes\r\n").await.success();
    output.assert_says("ok Clone and start: VM 102");
    output.assert_says("ok Destroy: VM 101");
    assert!(!output.says(pve_sim::ROOT_TOKEN.split_once('=').unwrap().1));
    for write in take_writes(&cli.sim) {
        let ours = write.contains("/qemu/101") || write.contains("/qemu/102");
        assert!(ours || write == "POST /nodes/pve/qemu", "{write}");
    }
    assert_eq!((cli.sim.guests().len(), cli.sim.guest_volumes()), (1, volumes));
}

#[tokio::test]
async fn a_failed_trial_cleans_up_or_says_what_is_left() {
    let cli = Cli::new(sim!()).await;
    let trial = async || cli.pveform(&["doctor", "--trial", "--yes"], &[]).await;
    for (method, path) in [("POST", "*/qemu"), ("PUT", "*/resize"), ("POST", "*/clone"), ("POST", "*/start")] {
        cli.sim.inject(On::request(method, path).always(), Fault::Refused);
        assert_fails(&trial().await, "simulated failure");
        assert!(cli.sim.guests().is_empty() && cli.sim.guest_volumes().is_empty(), "{path}");
        cli.sim.clear_faults();
    }
    cli.sim.inject(On::request("DELETE", "*/101").always(), Fault::Refused);
    assert_fails(&trial().await, "VM 101 may be left on pve");
    assert!(cli.sim.guest(100).is_none());
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_trial_cleans_up() {
    for path in ["*/qemu", "*/clone"] {
        let cli = Cli::new(sim!()).await;
        cli.sim.inject(On::request("POST", path), Fault::Slow(Duration::from_secs(2)));
        let child = cli.spawn_pveform(&["doctor", "--trial", "--yes"], &[]);
        let under_way = async {
            while !cli.sim.requests().iter().any(|it| it.is("POST", path)) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), under_way).await.unwrap();
        let id = child.id().unwrap().to_string();
        let mut kill = tokio::process::Command::new("sh");
        kill.args(["-c", "kill -s INT \"$0\"", &id]).status().await.unwrap();
        assert_fails(&Output::of(child).await, "Interrupted");
        cli.sim.settle().await;
        assert!(cli.sim.guests().is_empty() && cli.sim.guest_volumes().is_empty(), "{path}");
    }
}
