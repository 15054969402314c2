//! Notification targets and matchers.

use crate::harness::*;

fn mail(name: &'static str, own: Json) -> EveryField {
    EveryField::new(name, merged(&json!({"name": "mail", "mailto": ["a@example.com"]}), &own)).sample(
        "mailto_user",
        ["root@pam"],
        ["ada@pve", "root@pam"],
    )
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_targets() {
    let driver = Driver::new(sim!());
    let targets = [
        mail("proxmox_notification_sendmail", json!({})),
        mail("proxmox_notification_smtp", json!({"server": "a.invalid", "from_address": "pve@example.com"})),
        EveryField::new(
            "proxmox_notification_gotify",
            json!({"name": "push", "server": "https://a.invalid", "token": "t"}),
        )
        .sample("server", "https://b.invalid", "http://c.invalid")
        .along_with("token_wo", json!({"token": null, "token_wo": "u"})),
        EveryField::new("proxmox_notification_webhook", json!({"name": "hook", "url": "https://a.invalid"}))
            .sample("url", "https://b.invalid", "https://c.invalid/{{ secrets.key }}")
            .sample("headers", json!({"Accept": "a, b;q=1"}), json!({"Accept": "c", "X-Other": "d"}))
            .sample("body", "{\"text\":\n \"é\"}", "{{ title }}")
            .tested_elsewhere(["secrets_wo"]),
    ];
    for target in targets {
        target.run(&driver).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_field_of_a_matcher() {
    let driver = Driver::new(sim!());
    driver.apply("proxmox_notification_sendmail.a", &json!({"name": "mail", "mailto": ["a@example.com"]})).await;
    EveryField::new("proxmox_notification_matcher", json!({"name": "route"}))
        .sample("targets", ["mail"], ["mail-to-root", "mail"])
        .sample("match_field", ["exact:type=vzdump,replication"], ["regex:hostname=^pve\\d$", "exact:type=fencing"])
        .sample("match_calendar", ["mon..fri 8:00-17:00"], ["sat,sun", "22:00-23:00"])
        .run(&driver)
        .await;
    driver
        .apply("proxmox_notification_matcher.a", &json!({"name": "route", "match_severity": ["error", "Warning"]}))
        .await;
    assert_eq!(
        get(&driver.sim, "/cluster/notifications/matchers/route").await["match-severity"],
        json!(["error,warning"])
    );
}

#[tokio::test(start_paused = true)]
async fn write_only_secrets_are_sent_and_removed_but_never_kept() {
    let (driver, address) = (Driver::new(sim!()), "proxmox_notification_webhook.a");
    let (base, path) =
        (json!({"name": "hook", "url": "https://a.invalid"}), "/cluster/notifications/endpoints/webhook/hook");
    let state =
        driver.apply(address, &merged(&base, &json!({"secrets_wo": {"key": "hidden"}, "secrets_wo_version": 1}))).await;
    assert!(!state.to_string().contains("hidden"));
    assert_eq!(get(&driver.sim, path).await["secret"], json!(["name=key"]));
    driver.apply(address, &base).await;
    assert_eq!(get(&driver.sim, path).await["secret"], Json::Null);
}

#[tokio::test]
async fn a_target_and_its_matcher_come_and_go_under_the_cli() {
    let cli = Cli::new(sim!()).await;
    cli.apply(
        r#"
resource "proxmox_notification_gotify" "phones" {
  name   = "phones"
  server = "https://gotify.invalid"
  token  = "application-token"
}
resource "proxmox_notification_matcher" "errors" {
  name           = "errors"
  match_severity = ["warning", "error"]
  targets        = [proxmox_notification_gotify.phones.name]
}"#,
    )
    .await;
    assert_eq!(get(&cli.sim, "/cluster/notifications/matchers/errors").await["target"], json!(["phones"]));
    cli.destroy().await.success();
    assert_eq!(get(&cli.sim, "/cluster/notifications/endpoints/gotify").await, json!([]));
}
