use std::time::Duration;

use futures_util::future::try_join_all;
use pve::{Lenient, Params};
use serde_json::json;
use tokio::time::sleep;

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

async fn write(client: &Client, pool: &str) -> pve::Result<serde_json::Value> {
    client.post("/pools", Params::new().with("poolid", pool)).await
}

fn refusals(sim: &Sim) -> usize {
    sim.requests().iter().filter(|request| request.status == Some(401)).count()
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_share_one_lazy_login() {
    let sim = sim();
    sim.set_latency(Duration::from_millis(30));
    let client = client_with(&sim, |config| config.login = password("pveform", None));
    assert!(client.is_root() && sim.requests().is_empty());
    try_join_all(["a", "b", "c"].map(|pool| write(&client, pool))).await.unwrap();
    assert_eq!(count(&sim, "POST", "/access/ticket"), 1);
    assert!(!crate::client(&sim).is_root());
}

#[tokio::test(start_paused = true)]
async fn a_ticket_is_renewed_before_it_expires() {
    let sim = sim();
    let client = client_with(&sim, |config| config.login = password("pveform", None));
    for round in 0..6 {
        write(&client, &format!("p{round}")).await.unwrap();
        sleep(HOUR * 3 / 4).await;
    }
    assert_eq!((count(&sim, "POST", "/access/ticket"), refusals(&sim)), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_password_logs_in_again_after_a_long_pause_or_a_revocation() {
    let sim = sim();
    let client = client_with(&sim, |config| config.login = password("pveform", None));
    write(&client, "a").await.unwrap();
    sleep(HOUR * 5).await;
    write(&client, "b").await.unwrap();
    sim.revoke_tickets();
    write(&client, "c").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_one_time_code_is_sent_once_and_its_ticket_outlives_a_long_pause() {
    let sim = sim();
    let code = sim.require_totp("root@pam").unwrap();
    let client = client_with(&sim, |config| config.login = password("pveform", Some(&code)));
    write(&client, "a").await.unwrap();
    sleep(HOUR * 5).await;
    write(&client, "b").await.unwrap();
    assert_eq!(sim.requests().iter().filter(|request| request.params.contains_key("tfa-challenge")).count(), 1);

    let without = client_with(&sim, |config| config.login = password("pveform", None));
    assert_says(&write(&without, "c").await.unwrap_err(), &["needs a second factor", "otp"]);
}

#[tokio::test(start_paused = true)]
async fn a_given_ticket_is_used_and_renewed() {
    let sim = sim();
    let reply =
        sim.call("POST", "/access/ticket", json!({"username": "root@pam", "password": "pveform"})).await.unwrap();
    let [ticket, csrf_token] = ["ticket", "CSRFPreventionToken"].map(|key| Secret::new(reply[key].text().unwrap()));
    let client = client_with(&sim, |config| config.login = Login::Ticket { ticket, csrf_token });
    assert!(client.is_root());
    write(&client, "a").await.unwrap();
    sleep(HOUR * 5).await;
    write(&client, "b").await.unwrap();
    assert_eq!(refusals(&sim), 0);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_is_tried_once() {
    let sim = sim();
    let client = client_with(&sim, |config| config.login = password("wrong-planted", None));
    for pool in ["a", "b"] {
        let error = write(&client, pool).await.unwrap_err();
        assert_says(&error, &["refused the login of root@pam", "realm"]);
        assert!(!format!("{error:?}").contains("planted"));
    }
    assert_eq!(sim.requests().len(), 1);
}
