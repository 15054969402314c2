//! The four kinds of notification target.

use base64::prelude::*;
use pve::PropertyString;

use super::{fields, generic};
use crate::prelude::*;

pub fn sendmail() -> Generic {
    let sender =
        string("from_address").api("from-address").doc("Sender's address. By default the cluster's `email_from`.");
    let definition = Definition::framework(
        "Sends notifications by mail, through the node's own mail system.",
        fields(mail([sender])),
    )
    .example(
        r#"resource "proxmox_notification_sendmail" "admins" {
  name   = "admins"
  mailto = ["admins@example.com"]
}"#,
    )
    .import_id("mail-to-root");
    generic("/cluster/notifications/endpoints/sendmail/{name}", definition).hooks(Mail)
}

pub fn smtp() -> Generic {
    let own = [
        string("from_address").api("from-address").required().doc("Sender's address."),
        string("server").required().doc("Host name or address of the mail server."),
        int("port").range(1..=65535).doc("Port. By default 465, 587 or 25, according to `mode`."),
        string("mode").default("tls").one_of(["tls", "starttls", "insecure"]).doc("How the connection is encrypted."),
        string("username").doc("Name to log in with."),
        string("password").sensitive().unreadable().doc("Password to log in with."),
    ];
    let definition = Definition::framework("Sends notifications by mail, through an SMTP server.", fields(mail(own)))
        .example(
            r#"resource "proxmox_notification_smtp" "relay" {
  name         = "relay"
  server       = "mail.example.com"
  from_address = "pve@example.com"
  mailto       = ["admins@example.com"]
}"#,
        )
        .import_id("relay")
        .with_write_only("password");
    generic("/cluster/notifications/endpoints/smtp/{name}", definition).hooks(Mail)
}

pub fn gotify() -> Generic {
    let own = [
        url("server").doc("URL of the Gotify server."),
        string("token").sensitive().unreadable().doc("Token of the Gotify application."),
    ];
    let definition = Definition::framework("Sends notifications to a Gotify server.", fields(own))
        .example(
            r#"resource "proxmox_notification_gotify" "phones" {
  name   = "phones"
  server = "https://gotify.example.com"
  token  = "application-token"
}"#,
        )
        .import_id("phones")
        .with_write_only("token");
    generic("/cluster/notifications/endpoints/gotify/{name}", definition).hooks(Gotify)
}

pub fn webhook() -> Generic {
    let own = [
        url("url").doc("URL to call. Like headers and the body, it is a Handlebars template."),
        string("method").default("post").one_of(["post", "put", "get"]).doc("HTTP method."),
        named_values("headers").api("header").doc("HTTP headers by name."),
        string("body")
            .convert(encode, |body| decode(body.text()))
            .doc("Body of the request, in which `{{ title }}`, `{{ message }}` and the like are filled in."),
        named_values("secrets")
            .api("secret")
            .sensitive()
            .unreadable()
            .doc("Values for `{{ secrets.name }}` in the templates, which Proxmox never shows."),
    ];
    let definition =
        Definition::framework("Sends notifications as HTTP requests. It needs Proxmox VE 8.3.", fields(own))
            .example(
                r#"resource "proxmox_notification_webhook" "chat" {
  name    = "chat"
  url     = "https://chat.example.com/hooks/{{ secrets.key }}"
  headers = { Content-Type = "application/json" }
  body    = "{\"text\": \"{{ escape title }}\"}"
  secrets = { key = "hook-key" }
}"#,
            )
            .import_id("chat")
            .with_write_only("secrets");
    generic("/cluster/notifications/endpoints/webhook/{name}", definition).since(8, 3)
}

fn mail(own: impl IntoIterator<Item = Field>) -> impl Iterator<Item = Field> {
    own.into_iter().chain([
        set(string("mailto")).array().doc("Addresses that get the mail."),
        set(string("mailto_user"))
            .api("mailto-user")
            .array()
            .doc("Proxmox users, such as `root@pam`, whose addresses get the mail."),
        string("author").doc("Sender's name. By default `Proxmox VE`."),
    ])
}

fn url(name: &'static str) -> Field {
    string(name).required().pattern("https?://.+", "a URL that starts with `https://` or `http://`")
}

/// An array of `name=..,value=..`, each value in Base64.
fn named_values(name: &'static str) -> Field {
    fn to_api(values: &Value) -> Value {
        values
            .entries()
            .filter(|(_, value)| value.is_set())
            .map(|(name, value)| format!("name={name},value={}", encode(value)))
            .collect()
    }
    fn from_api(pairs: &Value) -> Value {
        Value::object(pairs.strings().map(PropertyString::parse).map(|pair| {
            (pair.get("name").unwrap_or_default().to_owned(), decode(pair.get("value").unwrap_or_default()))
        }))
    }
    map(string(name).pattern("(?s).+", "at least one character, as Proxmox cannot store an empty value"))
        .keys("[A-Za-z0-9_.-]+", "made of letters, digits, `-`, `_` and `.`")
        .convert(to_api, from_api)
}

fn encode(text: &Value) -> Value {
    BASE64_STANDARD.encode(text.text()).into()
}

fn decode(encoded: &str) -> Value {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).as_ref().into()
}

struct Mail;

impl Hooks for Mail {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        if config["mailto"].is_zero() && config["mailto_user"].is_zero() {
            return Err(Diagnostic::error("The mail has no recipient", "Set mailto, mailto_user or both.").at("mailto"));
        }
        Ok(())
    }
}

struct Gotify;

impl Hooks for Gotify {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        exactly_one_of(config, &["token", "token_wo"])
    }
}
