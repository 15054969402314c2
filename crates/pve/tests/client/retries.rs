use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use pve::{CancellationToken, Contended, Params, Version, Waiter};
use pve_sim::{Fault, On};
use tokio::time::{Instant, sleep};

use crate::*;

const LOCKED: &str = "cfs-lock 'file-user_cfg' error: got lock request timeout";

async fn writes_sent(fault: Fault) -> (Option<Kind>, usize) {
    let sim = sim();
    sim.inject(On::request("POST", "/pools").times(2), fault);
    let outcome = client(&sim).post("/pools", Params::new().with("poolid", "a")).await;
    (outcome.err().map(|error| error.kind()), count(&sim, "POST", "/pools"))
}

#[tokio::test(start_paused = true)]
async fn f20_a_write_is_repeated_only_if_it_cannot_have_run() {
    assert_eq!(writes_sent(Fault::Unreachable).await, (None, 3));
    assert_eq!(writes_sent(Fault::Error(500, LOCKED.into())).await, (None, 3));
    assert_eq!(writes_sent(Fault::TimedOut).await, (Some(Kind::OutcomeUnknown), 1));
    assert_eq!(writes_sent(Fault::ReplyLost).await, (Some(Kind::OutcomeUnknown), 1));
}

#[tokio::test(start_paused = true)]
async fn f20_a_read_outlasts_passing_faults() {
    for fault in [Fault::Unreachable, Fault::TimedOut, Fault::ReplyLost] {
        let sim = sim();
        sim.inject(On::request("GET", "*").times(3), fault);
        assert!(client(&sim).version().await.unwrap() > Version(9, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reply_ends_at_the_stated_limit() {
    let sim = sim();
    sim.inject(On::request("GET", "*").always(), Fault::Slow(Duration::from_secs(9999)));
    assert_says(&client(&sim).version().await.unwrap_err(), &["within the limit of 90 s"]);
    assert_eq!(sim.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_contended_for_until_the_deadline() {
    let sim = sim();
    sim.inject(On::request("POST", "*").always(), Fault::Error(500, LOCKED.into()));
    let (client, start) = (client(&sim).with_timeout(Duration::from_secs(600)), Instant::now());
    assert_eq!(client.post("/pools", Params::new()).await.unwrap_err().kind(), Kind::LockTimeout);
    assert_eq!(start.elapsed().as_secs(), 600);
}

#[tokio::test(start_paused = true)]
async fn cancellation_hears_out_a_write_that_was_sent_and_sends_no_other() {
    let (sim, cancel) = (sim(), CancellationToken::new());
    sim.set_latency(Duration::from_secs(2));
    let client = client(&sim).with_cancel(cancel.clone());
    let write = |pool| client.post("/pools", Params::new().with("poolid", pool));
    let interrupt = async {
        sleep(Duration::from_secs(1)).await;
        cancel.cancel();
    };
    tokio::join!(write("a"), interrupt).0.unwrap();
    assert_eq!(write("b").await.unwrap_err().kind(), Kind::Cancelled);
    assert_eq!(sim.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_is_noticed_within_a_tenth_of_the_wait_and_a_second_at_most() {
    for ready_ms in [30, 500, 4_000, 600_000] {
        let (start, ready) = (Instant::now(), Duration::from_millis(ready_ms));
        Waiter::default().until("it", || async { Ok((start.elapsed() >= ready).then_some(())) }).await.unwrap();
        assert!(start.elapsed() - ready <= (ready / 10).clamp(Duration::from_millis(21), Duration::from_millis(1001)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_fetched_once_and_can_be_patched_or_forgotten() {
    let sim = sim();
    sim.set_latency(Duration::from_millis(30));
    let client = client(&sim);
    let nodes = || client.shared_list("/nodes", Params::new());

    sim.inject(On::nth(1), Fault::Refused);
    assert!(join_all([nodes(), nodes(), nodes()]).await.iter().all(Result::is_err));
    try_join_all([nodes(), nodes(), nodes()]).await.unwrap();
    client.patch_list("/nodes", Params::new(), Vec::clear).await;
    assert_eq!((nodes().await.unwrap().len(), sim.requests().len()), (0, 2));
    client.forget_list("/nodes");
    assert_eq!((nodes().await.unwrap().len(), sim.requests().len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_limit_holds_up_only_its_own_key() {
    let client = client(&sim()).with_timeout(Duration::from_secs(1));
    let agents = |node: &str| client.acquire(Contended::Agents(node.into()));
    let _held = try_join_all([agents("pve"), agents("pve"), agents("pve2")]).await.unwrap();
    assert_eq!(agents("pve").await.unwrap_err().kind(), Kind::TimedOut);
}
