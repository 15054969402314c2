use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use pve::{CancellationToken, Method, Params};
use pve_sim::{Blob, Download, Fault, On, Timing};
use serde_json::json;
use tokio::time::Instant;

use crate::*;

const DOWNLOAD: &str = "/nodes/pve/storage/local/download-url";

fn slow_sim() -> Sim {
    let sim = Sim::new(Options { timing: Timing::Realistic, ..options() });
    sim.set_download("http://images.test/a.iso", Download::File(Blob::of_size(1 << 30)));
    sim
}

fn download(name: impl std::fmt::Display) -> Params {
    Params::new().with("url", "http://images.test/a.iso").with("content", "iso").with("filename", format!("{name}.iso"))
}

#[tokio::test(start_paused = true)]
async fn a_failed_task_shows_the_end_of_its_log() {
    let sim = sim();
    sim.inject(On::request("POST", DOWNLOAD), Fault::TaskFails);
    let error = client(&sim).run(Method::POST, DOWNLOAD, download("a")).await.unwrap_err();
    assert!(error.is(Kind::TaskFailed) && error.is_from_task());
    assert_says(&error, &["The task download a.iso on pve failed", "log ends:", "TASK ERROR: simulated task failure"]);
}

#[tokio::test(start_paused = true)]
async fn warnings_are_a_success() {
    let sim = sim();
    let reply = |data| Fault::Raw(200, json!({ "data": data }).to_string().into());
    sim.inject(On::request("GET", "*/status"), reply(json!({"status": "stopped", "exitstatus": "WARNINGS: 1"})));
    sim.inject(On::request("GET", "*/log"), reply(json!([{"t": "copying"}, {"t": "WARN: no efidisk"}])));
    assert_eq!(client(&sim).run(Method::POST, DOWNLOAD, download("a")).await.unwrap().warnings, ["no efidisk"]);
}

#[tokio::test(start_paused = true)]
async fn f19_a_task_that_timed_out_on_a_lock_is_started_again() {
    let sim = sim();
    let status = json!({"data": {"status": "stopped", "exitstatus": "can't lock file '/x' - got timeout"}});
    sim.inject(On::request("GET", "*/status"), Fault::Raw(200, status.to_string().into()));
    let removal = "/nodes/pve/storage/local/content/iso/tiny.iso";
    client(&sim).run(Method::DELETE, removal, Params::new()).await.unwrap();
    assert_eq!(count(&sim, "DELETE", removal), 2);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_followed_through_an_outage_and_past_cancellation() {
    let (sim, cancel) = (slow_sim(), CancellationToken::new());
    let client = client(&sim).with_cancel(cancel.clone());
    let task = client.start(Method::POST, DOWNLOAD, download("a")).await.unwrap().unwrap();
    cancel.cancel();
    assert_eq!(client.finish(&task).await.unwrap_err().kind(), Kind::Cancelled);
    sim.inject(On::request("GET", "*/status").times(40), Fault::Unreachable);
    client.uninterruptible().finish(&task).await.unwrap();
    assert!(sim.volume("pve", "local:iso/a.iso").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_task_fails() {
    let client = client(&slow_sim());
    let task = client.start(Method::POST, DOWNLOAD, download("a")).await.unwrap().unwrap();
    client.stop(&task).await.unwrap();
    assert!(client.finish(&task).await.unwrap_err().is_from_task());
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_reply_only_our_recent_task_is_found() {
    let sim = sim();
    client(&sim).run(Method::POST, DOWNLOAD, download("a")).await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    let (client, sent) = (client(&sim), Instant::now());
    let find = || client.find_task("pve", "download", "a.iso", sent);
    assert_eq!(find().await.unwrap(), None);

    sim.inject(On::request("POST", DOWNLOAD), Fault::ReplyLost);
    client.start(Method::POST, DOWNLOAD, download("a")).await.unwrap_err();
    assert!(find().await.unwrap().is_some());
    assert_eq!(find().await.unwrap(), None);
}

async fn twenty_downloads(client: &Client) -> Vec<pve::Result<pve::Finished>> {
    join_all((0..20).map(|name| client.run(Method::POST, DOWNLOAD, download(name)))).await
}

#[tokio::test(start_paused = true)]
async fn many_tasks_share_their_polls_and_each_gets_its_own_verdict() {
    let sim = slow_sim();
    let client = client(&sim);
    client.run(Method::POST, DOWNLOAD, download("alone")).await.unwrap();
    let alone = sim.take_requests().len();
    sim.inject(On::request("POST", DOWNLOAD), Fault::TaskFails);
    let failures: Vec<_> = twenty_downloads(&client).await.into_iter().filter_map(Result::err).collect();
    assert_eq!(failures.len(), 1);
    assert_says(&failures[0], &["TASK ERROR: simulated task failure"]);
    assert!(count(&sim, "GET", "*/status") <= 2, "only those that came before the crowd ask for themselves");
    assert!(count(&sim, "GET", "/cluster/tasks") <= alone);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_sees_no_task_of_the_cluster_follows_its_nodes_list() {
    let sim = slow_sim();
    sim.inject(On::request("GET", "/cluster/tasks").times(1000), Fault::Raw(200, r#"{"data":[]}"#.into()));
    assert!(twenty_downloads(&client(&sim)).await.iter().all(Result::is_ok));
    assert_eq!(count(&sim, "GET", "/cluster/tasks"), 1);
    assert!(count(&sim, "GET", "*/status") <= 22, "each is asked once, for its verdict");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_has_gone_stale_does_not_hold_a_task_for_ever() {
    let sim = slow_sim();
    let client = client(&sim);
    let tasks = try_join_all((0..3).map(|name| client.start(Method::POST, DOWNLOAD, download(name)))).await.unwrap();
    let frozen = json!({"data": sim.call("GET", "/cluster/tasks", json!({})).await.unwrap()});
    sim.inject(On::request("GET", "/cluster/tasks").times(100_000), Fault::Raw(200, frozen.to_string().into()));
    let client = client.with_timeout(Duration::from_secs(60));
    try_join_all(tasks.iter().flatten().map(|task| client.finish(task))).await.unwrap();
}
