//! Terraform's actions.

use std::time::Duration;

use pve_sim::Execution;

use super::*;
use crate::vm::{VM, disk, edit, networked};

async fn with_guests(sim: Sim) -> Driver {
    let driver = Driver::new(sim);
    driver.apply(VM, &networked(json!({"disk": [disk("scsi0", 1)]}))).await;
    container(&driver.sim).await;
    driver
}

#[tokio::test]
async fn the_example_acts_under_terraform_and_opentofu_is_not_disturbed() {
    let cli = Cli::new(sim!()).await;
    if !cli.is_terraform() {
        let schema = cli.run(&["providers", "schema", "-json"]).await.success();
        return schema.assert_says("proxmox_snapshot");
    }
    let output = cli.apply(&example("actions")).await;
    output.assert_says("VM 100 has the snapshot before_1");
    assert_eq!(cli.sim.guest(100).unwrap().commands, [["systemctl", "restart", "shop"]]);
    let output = cli.run(&["apply", "-auto-approve", "-invoke=action.proxmox_backup.shop"]).await;
    output.success().assert_says(&backups(&cli.sim).await[0]);
}

#[tokio::test(start_paused = true)]
async fn either_kind_of_guest_is_stopped_started_and_rebooted() {
    let driver = with_guests(sim!()).await;
    edit(&driver.sim, json!({"cores": 2})).await;
    for (id, name) in [(100, "VM 100"), (200, "Container 200")] {
        for (action, news, running, boots) in [
            ("proxmox_start", vec!["is running"], true, 1),
            ("proxmox_reboot", vec!["is shutting down", "is stopped", "is running"], true, 2),
            ("proxmox_stop", vec!["is shutting down", "is stopped"], false, 2),
            ("proxmox_reboot", vec!["is stopped, and stays so"], false, 2),
            ("proxmox_start", vec!["is starting", "is running"], true, 3),
        ] {
            let progress = driver.invoke(action, &json!({"vm_id": id})).await.unwrap();
            assert_eq!(progress, news.iter().map(|news| format!("{name} {news}")).collect::<Vec<_>>());
            let guest = driver.sim.guest(id).unwrap();
            assert_eq!((guest.running, guest.boots), (running, boots));
            assert!(boots == 1 || guest.pending.is_empty());
        }
    }
    driver.invoke("proxmox_start", &json!({"vm_id": 300})).await.unwrap_err().assert_says("Guest 300 does not exist");
}

#[tokio::test(start_paused = true)]
async fn only_force_pulls_the_plug() {
    let driver = with_guests(sim!()).await;
    driver.sim.behave(100, |guest| guest.ignores_shutdown = true);
    driver.invoke("proxmox_stop", &json!({"vm_id": 100})).await.unwrap_err().assert_says("or set force");
    assert!(driver.sim.guest(100).unwrap().running);
    driver.invoke("proxmox_stop", &json!({"vm_id": 100, "force": true, "timeout": "10s"})).await.unwrap();
    assert!(!driver.sim.guest(100).unwrap().running);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_is_named_after_the_time_by_default() {
    let driver = with_guests(sim!()).await;
    driver.invoke("proxmox_snapshot", &json!({"vm_id": 200})).await.unwrap();
    assert!(snapshot_names(&driver.sim, "lxc/200").await[0].starts_with("terraform_2"));
}

#[tokio::test(start_paused = true)]
async fn a_backup_prunes_nothing_and_is_made_once_though_its_reply_is_lost() {
    let driver = with_guests(sim!()).await;
    driver.sim.inject(On::request("POST", "*/vzdump"), Fault::ReplyLost);
    let config = json!({"vm_id": 200, "datastore_id": "local", "notes": "C:\\a\nb", "protected": true, "mode": "stop"});
    let progress = driver.invoke("proxmox_backup", &config).await.unwrap();
    assert_eq!([progress[1].strip_prefix("Container 200 is backed up to ").unwrap()], backups(&driver.sim).await[..]);
    let sent = driver.sim.requests().into_iter().find(|request| request.is("POST", "*/vzdump")).unwrap().params;
    assert_eq!(
        ["remove", "notes-template", "protected", "mode"].map(|name| &sent[name]),
        ["0", r"C:\\a\nb", "1", "stop"]
    );
    let wrong = json!({"vm_id": 200, "datastore_id": "local-lvm"});
    driver.invoke("proxmox_backup", &wrong).await.unwrap_err().assert_says("wrong content type");
}

#[tokio::test(start_paused = true)]
async fn a_command_runs_once_with_its_words_as_they_are() {
    let driver = with_guests(sim!()).await;
    let exec = async |config: Json| driver.invoke("proxmox_exec", &merged(&json!({"vm_id": 100}), &config)).await;
    let progress = exec(json!({"command": ["echo", "a b; $(c)", "é&=,"], "input": "text"})).await.unwrap();
    assert_eq!(progress, ["VM 100 runs echo", "a b; $(c) é&=,", "VM 100 has run echo"]);
    assert!(
        driver
            .sim
            .requests()
            .iter()
            .any(|request| { request.params.get("input-data").is_some_and(|input| input == "text") })
    );

    driver.sim.inject(On::request("POST", "*/agent/exec"), Fault::ReplyLost);
    exec(json!({"command": ["migrate"]})).await.unwrap_err();
    assert_eq!(driver.sim.guest(100).unwrap().commands, [vec!["echo", "a b; $(c)", "é&=,"], vec!["migrate"]]);

    let slow_failure = Execution {
        takes: Duration::from_secs(60),
        exit_code: 3,
        stderr: "no such unit".into(),
        ..Execution::default()
    };
    driver.sim.behave(100, |guest| drop(guest.commands.insert("deploy".into(), slow_failure)));
    for (config, message) in [
        (json!({"command": ["deploy"]}), "It exited with 3.\n\nno such unit"),
        (json!({"command": ["deploy"], "timeout": "10s"}), "the limit of 10 s"),
        (json!({"command": []}), "The command is empty"),
        (json!({"command": ["ls"], "vm_id": 200}), "only in VMs"),
    ] {
        exec(config).await.unwrap_err().assert_says(message);
    }
}
