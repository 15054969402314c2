//! What no recording shows: time, contention, faults, a second node and PVE 8.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use pve_sim::{Fault, On, Options, ROOT_TOKEN, Release, ReplyLost, Sim};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{options, shared};

async fn send_as(
    sim: &Sim,
    authorization: &str,
    method: &str,
    path: &str,
    form: &str,
) -> Result<(u16, Value), ReplyLost> {
    let request =
        http::Request::builder().method(method).uri(format!("/api2/json{path}")).header("Authorization", authorization);
    let reply = sim.handle(request.body(Bytes::from(form.to_owned())).unwrap()).await?;
    Ok((reply.status().as_u16(), serde_json::from_slice(reply.body()).unwrap_or_default()))
}

async fn send(sim: &Sim, method: &str, path: &str, form: &str) -> Result<(u16, Value), ReplyLost> {
    send_as(sim, &format!("PVEAPIToken={ROOT_TOKEN}"), method, path, form).await
}

async fn log_in(sim: &Sim, form: &str) -> (u16, Value) {
    let (status, reply) =
        send_as(sim, "", "POST", "/access/ticket", &format!("username=root@pam&{form}")).await.unwrap();
    (status, reply["data"].clone())
}

fn escaped(ticket: &Value) -> String {
    form_urlencoded::byte_serialize(ticket.as_str().unwrap().as_bytes()).collect()
}

async fn status_with(sim: &Sim, login: &Value) -> u16 {
    send_as(sim, &format!("PVEAuthCookie={}", escaped(&login["ticket"])), "GET", "/version", "").await.unwrap().0
}

async fn allocate(sim: &Sim, storage: &str, vmid: u32) -> (u16, Value) {
    let extension = if storage == "local-lvm" { "" } else { ".raw" };
    let form = format!("vmid={vmid}&filename=vm-{vmid}-disk-0{extension}&size=1G");
    send(sim, "POST", &format!("/nodes/pve/storage/{storage}/content"), &form).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_ticket_lasts_two_hours_unless_it_is_renewed() {
    let sim = Sim::new(options());
    let first = log_in(&sim, "password=pveform").await.1;
    sleep(Duration::from_secs(7000)).await;
    let renewed = log_in(&sim, &format!("password={}", escaped(&first["ticket"]))).await.1;
    assert_eq!(status_with(&sim, &first).await, 200);
    sleep(Duration::from_secs(300)).await;
    assert_eq!((status_with(&sim, &first).await, status_with(&sim, &renewed).await), (401, 200));
}

#[tokio::test(start_paused = true)]
async fn a_second_factor_completes_a_login() {
    let sim = Sim::new(options());
    let code = sim.require_totp("root@pam").unwrap();
    let challenge = log_in(&sim, "password=pveform").await.1;
    assert_eq!((&challenge["NeedTFA"], status_with(&sim, &challenge).await), (&json!(1), 401));
    let answer = |code: &str| format!("tfa-challenge={}&password=totp:{code}", escaped(&challenge["ticket"]));
    assert_eq!(log_in(&sim, &answer("wrong")).await.0, 401);
    assert_eq!(status_with(&sim, &log_in(&sim, &answer(&code)).await.1).await, 200);
}

#[tokio::test(start_paused = true)]
async fn three_busy_workers_stall_only_protected_calls() {
    let sim = Sim::new(options());
    sim.set_storage_lock_time(Duration::from_secs(4));
    let start = Instant::now();
    let seconds_until = async |path: &str| {
        sleep(Duration::from_millis(1)).await;
        send(&sim, "GET", path, "").await.unwrap();
        start.elapsed().as_secs()
    };
    let busy = join_all(["local-lvm", "other", "shared"].map(|storage| allocate(&sim, storage, 100)));
    let (_, cheap, protected) = tokio::join!(busy, seconds_until("/version"), seconds_until("/cluster/status"));
    assert_eq!((cheap, protected), (0, 4));
}

#[tokio::test(start_paused = true)]
async fn a_storage_lock_is_awaited_for_ten_seconds() {
    let sim = Sim::new(options());
    sim.set_storage_lock_time(Duration::from_secs(6));
    for (storage, message) in [
        ("other", "can't lock file '/var/lock/pve-manager/pve-storage-other' - got timeout\n"),
        ("shared", "cfs-lock 'storage-shared' error: got lock request timeout\n"),
    ] {
        let replies = join_all([100, 101, 102].map(|vmid| allocate(&sim, storage, vmid))).await;
        let refused: Vec<_> =
            replies.iter().filter(|(status, _)| *status != 200).map(|(_, body)| &body["message"]).collect();
        assert_eq!(refused, [message]);
    }
}

#[tokio::test(start_paused = true)]
async fn work_carries_on_after_a_596() {
    let sim = Sim::new(options());
    sim.set_storage_lock_time(Duration::from_secs(40));
    assert_eq!(allocate(&sim, "local-lvm", 100).await.0, 596);
    sleep(Duration::from_secs(11)).await;
    assert_eq!(sim.volume("pve", "local-lvm:vm-100-disk-0").unwrap().size, 1 << 30);
}

#[tokio::test(start_paused = true)]
async fn a_fault_strikes_once_and_decides_whether_the_write_happened() {
    for (fault, reply, done) in [
        (Fault::Refused, Ok(500), false),
        (Fault::RequestLost, Err(ReplyLost), false),
        (Fault::ReplyLost, Err(ReplyLost), true),
        (Fault::Unreachable, Ok(595), false),
        (Fault::TimedOut, Ok(596), true),
        (Fault::Slow(Duration::from_secs(5)), Ok(200), true),
        (Fault::Raw(502, "<html>".into()), Ok(502), false),
    ] {
        let sim = Sim::new(options());
        sim.inject(On::request("POST", "/po*").after(1), fault.clone());
        let create =
            async |id: &str| send(&sim, "POST", "/pools", &format!("poolid={id}")).await.map(|(status, _)| status);
        assert_eq!([create("a").await, create("b").await, create("c").await], [Ok(200), reply, Ok(200)], "{fault:?}");
        assert_eq!(sim.call("GET", "/pools/b", Value::Null).await.is_ok(), done, "{fault:?}");
        assert_eq!(
            sim.requests().iter().map(|request| request.status).collect::<Vec<_>>(),
            [Some(200), reply.ok(), Some(200)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_made_to_fail_has_no_effect() {
    let sim = Sim::new(options());
    sim.inject(On::nth(1), Fault::TaskFails);
    let (_, started) = send(&sim, "DELETE", "/nodes/pve/storage/local/content/iso/tiny.iso", "").await.unwrap();
    sim.settle().await;
    let status =
        sim.call("GET", &format!("/nodes/pve/tasks/{}/status", started["data"].as_str().unwrap()), Value::Null).await;
    assert_eq!(status.unwrap()["exitstatus"], "simulated task failure");
    assert!(sim.volume("pve", "local:iso/tiny.iso").is_some());
}

#[tokio::test(start_paused = true)]
async fn nodes_share_only_shared_storage_and_can_be_down() {
    let sim = Sim::new(Options { nodes: 2, ..options() });
    sim.put_file("pve", "local:snippets/a", "a").unwrap();
    sim.put_file("pve", "shared:snippets/b", "b").unwrap();
    assert_eq!((sim.file("pve2", "local:snippets/a"), sim.file("pve2", "shared:snippets/b")), (None, Some("b".into())));
    sim.set_node_down("pve2", true).unwrap();
    assert_eq!(send(&sim, "GET", "/nodes/pve2/status", "").await.unwrap().0, 595);
    assert_eq!(send(&sim, "GET", "/nodes", "").await.unwrap().1["data"][1]["status"], "offline");
}

#[tokio::test(start_paused = true)]
async fn pve_8_has_vm_monitor_and_lacks_what_is_new_in_9() {
    let sim = Sim::new(Options { pve: Release::V8, ..options() });
    let status = async |path: &str, form: &str| send(&sim, "POST", path, form).await.unwrap().0;
    assert_eq!(status("/access/roles", "roleid=a&privs=VM.Monitor").await, 200);
    assert_eq!(status("/access/roles", "roleid=b&privs=VM.GuestAgent.Audit").await, 400);
    assert_eq!(status("/nodes/pve/storage/local/oci-registry-pull", "reference=a:b").await, 501);
    assert_eq!(status("/storage", "storage=vg&type=lvm&vgname=vg&snapshot-as-volume-chain=1").await, 400);
}

#[tokio::test(start_paused = true)]
async fn a_right_through_a_pool_reaches_its_storage() {
    if shared("pve/api-schema.json").is_none() {
        return;
    }
    let sim = Sim::new(options());
    let token = sim.call("POST", "/access/users/root@pam/token/split", Value::Null).await.unwrap();
    let authorization = format!("PVEAPIToken=root@pam!split={}", token["value"].as_str().unwrap());
    sim.call("POST", "/pools", json!({"poolid": "p"})).await.unwrap();
    sim.call("PUT", "/pools", json!({"poolid": "p", "storage": "other"})).await.unwrap();
    sim.call("PUT", "/access/acl", json!({"path": "/pool/p", "tokens": "root@pam!split", "roles": "PVEAuditor"}))
        .await
        .unwrap();
    let status = async |storage: &str| {
        send_as(&sim, &authorization, "GET", &format!("/nodes/pve/storage/{storage}/status"), "").await.unwrap().0
    };
    assert_eq!((status("other").await, status("local").await), (200, 403));
}

#[tokio::test]
async fn a_web_root_decides_what_its_hosts_serve() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("images.test")).unwrap();
    std::fs::write(root.path().join("images.test/a.iso"), "abc").unwrap();
    std::fs::write(root.path().join("beside"), "abc").unwrap();
    let sim = Sim::new(Options { web_root: Some(root.path().into()), ..options() });
    for (url, size) in [
        ("https://images.test/a.iso?v=1", Some(3)),
        ("https://images.test/b.iso", None),
        ("https://images.test/../beside", None),
        ("https://other.test/a.iso", Some(4 << 20)),
    ] {
        let reply = sim.call("GET", "/nodes/pve/query-url-metadata", json!({"url": url}));
        let found = reply.await.ok().and_then(|data| data["size"].as_u64());
        assert_eq!(found, size, "{url}");
    }
}

#[tokio::test]
async fn only_the_list_of_fabrics_has_a_pending_view() {
    let (sim, all) = (Sim::new(options()), "/cluster/sdn/fabrics/fabric");
    let fabric = json!({"id": "core", "protocol": "ospf", "area": "0", "ip_prefix": "10.0.0.0/16"});
    sim.call("POST", all, fabric).await.unwrap();
    let pending = async |path: &str| sim.call("GET", path, json!({"pending": 1})).await.unwrap();
    assert_eq!(pending(all).await[0]["pending"]["area"], "0");
    assert_eq!(pending(&format!("{all}/core")).await["area"], "0");
}
