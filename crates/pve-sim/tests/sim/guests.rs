//! What the recordings cannot show of guests: several nodes, HA, backups, and the passing of time.

use std::time::Duration;

use pve_sim::{CloudInitOutcome, Options, Release, Sim, Timing};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::options;

const VM: &str = "/nodes/pve/qemu/100";

async fn post(sim: &Sim, path: &str, params: Value) -> Value {
    sim.call("POST", path, params).await.unwrap()
}

async fn get(sim: &Sim, path: &str) -> Value {
    sim.call("GET", path, Value::Null).await.unwrap()
}

/// Two nodes, and a running VM with a local disk and an agent.
async fn cluster(pve: Release, timing: Timing) -> Sim {
    let sim = Sim::new(Options { nodes: 2, pve, timing, ..options() });
    let vm = json!({"vmid": 100, "name": "web", "agent": 1, "scsi0": "local-lvm:8", "net0": "virtio,bridge=vmbr0"});
    post(&sim, "/nodes/pve/qemu", vm).await;
    post(&sim, &format!("{VM}/status/start"), Value::Null).await;
    sim
}

#[tokio::test(start_paused = true)]
async fn a_busy_guest_moves_its_counters_and_then_answers() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    sim.behave("web", |guest| guest.busy_for = Duration::from_secs(600));
    let question = format!("{VM}/agent/network-get-interfaces");
    let asked = Instant::now();
    let silence = sim.call("GET", &question, Value::Null).await.unwrap_err();
    assert_eq!(silence.message, "QEMU guest agent is not running");
    assert_eq!(asked.elapsed().as_secs(), 3);
    sleep(Duration::from_secs(700)).await;
    assert_eq!(get(&sim, &format!("{VM}/status/current")).await["diskwrite"], 600 << 20);
    let interfaces = get(&sim, &question).await;
    assert_eq!(interfaces["result"][1]["ip-addresses"][0]["ip-address"], "198.19.0.10");
}

#[tokio::test(start_paused = true)]
async fn the_cluster_list_lags() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    let status =
        async || sim.call("GET", "/cluster/resources", json!({"type": "vm"})).await.unwrap()[0]["status"].clone();
    assert_eq!(status().await, "unknown");
    sleep(Duration::from_secs(11)).await;
    post(&sim, &format!("{VM}/status/stop"), Value::Null).await;
    assert_eq!(status().await, "running");
    sleep(Duration::from_secs(10)).await;
    assert_eq!(status().await, "stopped");
}

#[tokio::test(start_paused = true)]
async fn live_migration_needs_leave_to_copy_local_disks_and_keeps_their_data() {
    let sim = cluster(Release::V9, Timing::Realistic).await;
    let (before, path) = (sim.guest(100).unwrap(), format!("{VM}/migrate"));
    let refused = sim.call("POST", &path, json!({"target": "pve2", "online": 1})).await;
    assert_eq!(refused.unwrap_err().message, "migration aborted");
    let params = json!({"target": "pve2", "online": 1, "with-local-disks": 1, "targetstorage": "other"});
    post(&sim, &path, params).await;
    let after = sim.guest(100).unwrap();
    assert_eq!((after.node.as_str(), after.running, after.boots), ("pve2", true, 1));
    assert_eq!(after.config["scsi0"], "other:100/vm-100-disk-0.raw,size=8G");
    assert!(!after.config.contains_key("lock"));
    assert_eq!(after.data, before.data);
    assert_eq!(sim.guest_volumes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_container_migrates_with_a_restart() {
    let sim = cluster(Release::V9, Timing::Realistic).await;
    let container = json!({"vmid": 200, "ostemplate": "local:vztmpl/tiny.tar.gz", "rootfs": "local-lvm:1", "start": 1});
    post(&sim, "/nodes/pve/lxc", container).await;
    sim.settle().await;
    let before = sim.guest(200).unwrap();
    post(&sim, "/nodes/pve/lxc/200/migrate", json!({"target": "pve2", "restart": 1})).await;
    let after = sim.guest(200).unwrap();
    assert_eq!((after.node.as_str(), after.running, after.boots), ("pve2", true, 2));
    assert_eq!(after.data, before.data);
}

#[tokio::test(start_paused = true)]
async fn only_a_guest_on_shared_storage_clones_to_another_node() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    let (path, params) = (format!("{VM}/clone"), json!({"newid": 101, "target": "pve2"}));
    let refused = sim.call("POST", &path, params.clone()).await.unwrap_err();
    assert_eq!(refused.message, "can't clone VM to node 'pve2' (VM uses local storage)");
    post(&sim, &format!("{VM}/move_disk"), json!({"disk": "scsi0", "storage": "shared", "delete": 1})).await;
    post(&sim, &path, params).await;
    assert_eq!(sim.guest(101).unwrap().node, "pve2");
    assert_eq!(sim.guest_volumes()[1].origin, Some(sim.guest(100).unwrap().data["scsi0"]));
}

#[tokio::test(start_paused = true)]
async fn ha_acts_a_cycle_after_its_task_has_ended() {
    let sim = cluster(Release::V9, Timing::Realistic).await;
    post(&sim, "/cluster/ha/resources", json!({"sid": "vm:100"})).await;
    post(&sim, &format!("{VM}/migrate"), json!({"target": "pve2", "online": 1})).await;
    assert_eq!(sim.guest(100).unwrap().node, "pve");
    sleep(Duration::from_secs(60)).await;
    post(&sim, "/nodes/pve2/qemu/100/status/stop", Value::Null).await;
    assert!(sim.guest(100).unwrap().running);
    sleep(Duration::from_secs(60)).await;
    assert!(!sim.guest(100).unwrap().running);
    assert_eq!(get(&sim, "/cluster/ha/resources/vm:100").await["state"], "stopped");
}

#[tokio::test(start_paused = true)]
async fn pve_8_places_by_group_and_has_no_rules() {
    let sim = cluster(Release::V8, Timing::Instant).await;
    assert_eq!(sim.call("GET", "/cluster/ha/rules", Value::Null).await.unwrap_err().status, 501);
    post(&sim, "/cluster/ha/groups", json!({"group": "east", "nodes": "pve,pve2:2"})).await;
    post(&sim, "/cluster/ha/resources", json!({"sid": "vm:100", "group": "east"})).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(sim.guest(100).unwrap().node, "pve2");
}

#[tokio::test(start_paused = true)]
async fn a_backup_restores_under_another_id() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    post(&sim, "/nodes/pve/vzdump", json!({"vmid": 100, "compress": "zstd"})).await;
    let backups = sim.call("GET", "/nodes/pve/storage/local/content", json!({"content": "backup"})).await.unwrap();
    post(&sim, "/nodes/pve/qemu", json!({"vmid": 101, "archive": backups[0]["volid"], "unique": 1})).await;
    let [original, restored] = [100, 101].map(|id| sim.guest(id).unwrap());
    assert_eq!(restored.config["scsi0"], "local-lvm:vm-101-disk-0,size=8G");
    assert_ne!(restored.config["net0"], original.config["net0"]);
    assert_eq!(sim.guest_volumes()[1].origin, Some(original.data["scsi0"]));
}

#[tokio::test(start_paused = true)]
async fn cloud_init_reports_its_failure_once_it_has_finished() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    sim.behave(100, |guest| {
        guest.cloud_init.finishes_after = Duration::from_secs(90);
        guest.cloud_init.outcome = CloudInitOutcome::Failed("no such package".into());
    });
    let pid = post(&sim, &format!("{VM}/agent/exec"), json!({"command": ["cloud-init", "status", "--wait"]})).await;
    let path = format!("{VM}/agent/exec-status");
    assert_eq!(sim.call("GET", &path, pid.clone()).await.unwrap(), json!({"exited": 0}));
    sleep(Duration::from_secs(90)).await;
    let ended = json!({"exited": 1, "exitcode": 1, "out-data": "status: error\n"});
    assert_eq!(sim.call("GET", &path, pid).await.unwrap(), ended);
}

#[tokio::test(start_paused = true)]
async fn a_replication_job_needs_zfs_and_outlives_its_deletion() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    let job = json!({"id": "100-0", "type": "local", "target": "pve2"});
    let refused = sim.call("POST", "/cluster/replication", job.clone()).await.unwrap_err();
    assert_eq!(refused.message, "missing replicate feature on volume 'local-lvm:vm-100-disk-0'");
    post(&sim, "/storage", json!({"storage": "tank", "type": "zfspool", "pool": "tank"})).await;
    post(&sim, &format!("{VM}/move_disk"), json!({"disk": "scsi0", "storage": "tank", "delete": 1})).await;
    post(&sim, "/cluster/replication", job).await;
    sim.call("DELETE", "/cluster/replication/100-0", Value::Null).await.unwrap();
    assert_eq!(get(&sim, "/cluster/replication/100-0").await["remove_job"], "full");
    sleep(Duration::from_secs(60)).await;
    assert_eq!(get(&sim, "/cluster/replication").await, json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_start_needs_enough_cpus_and_mappings_for_its_node() {
    let sim = cluster(Release::V9, Timing::Instant).await;
    let mapping = json!({"id": "key", "map": ["node=pve2,id=1050:0407"]});
    post(&sim, "/cluster/mapping/usb", mapping).await;
    for (vmid, node, key, value, refusal) in [
        (101, "pve", "cores", "33", Some("MAX 32 vcpus allowed")),
        (102, "pve", "hostpci0", "mapping=gpu", Some("PCI device mapping not found for 'gpu'")),
        (103, "pve", "usb0", "mapping=key", Some("USB device mapping not found for 'key'")),
        (104, "pve2", "usb0", "mapping=key", None),
    ] {
        let vms = format!("/nodes/{node}/qemu");
        post(&sim, &vms, json!({"vmid": vmid, key: value})).await;
        let start = format!("{vms}/{vmid}/status/start");
        match (sim.call("POST", &start, Value::Null).await, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(text)) if error.message.contains(text) => {}
            (outcome, _) => panic!("{key}={value} on {node}: {outcome:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_container_that_is_still_starting_runs_but_has_no_interfaces() {
    let sim = cluster(Release::V9, Timing::Realistic).await;
    let container = json!({
        "vmid": 101, "ostemplate": "local:vztmpl/tiny.tar.gz", "rootfs": "local-lvm:1", "start": 1,
        "net0": "name=eth0,bridge=vmbr0,ip=192.0.2.7/24",
    });
    post(&sim, "/nodes/pve/lxc", container).await;
    assert_eq!(get(&sim, "/nodes/pve/lxc/101/status/current").await["status"], "running");
    assert_eq!(get(&sim, "/nodes/pve/lxc/101/interfaces").await, Value::Null);
    sim.settle().await;
    assert_eq!(get(&sim, "/nodes/pve/lxc/101/interfaces").await[1]["inet"], "192.0.2.7/24");
}
