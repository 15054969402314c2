//! API tokens: those kept in the state, and those that last for one run.

use jiff::Timestamp;
use pve::{Client, Kind, Method, Params, path};

use super::acl::{self, Subject};
use super::{expiration_date, user_id, users};
use crate::prelude::*;

const PATH: &str = "/access/users/{user_id}/token/{token_name}";
const VALUE_DOC: &str = "The whole token, `user@realm!name=secret`, as a provider's `api_token` takes it.";

pub fn token() -> Generic {
    let definition = Definition::framework(
        "An API token of a user. Its secret is kept in the state; the ephemeral `proxmox_token` avoids that.",
        [
            id(),
            user_id().required().replace().doc("User that the token belongs to."),
            string("token_name")
                .required()
                .replace()
                .pattern(r"[A-Za-z][A-Za-z0-9._-]+", "a letter followed by letters, digits, `.`, `_` or `-`")
                .doc("Name of the token."),
            string("comment").doc("Free text about the token."),
            expiration_date().doc("When the token expires, in RFC 3339."),
            flag("privileges_separation")
                .api("privsep")
                .default(true)
                .doc("Whether the token has only the rights that its own ACLs and its user's both give."),
            string("value").computed().sensitive().local().doc(VALUE_DOC),
        ],
    )
    .example(
        r#"resource "proxmox_user_token" "ci" {
  user_id    = "ada@pve"
  token_name = "ci"
}"#,
    )
    .import_id("ada@pve!ci");
    Generic::new(PATH, definition)
        .id("{user_id}!{token_name}")
        .created_by(Method::POST, PATH)
        .updates(Updates::Blank)
        .hooks(Token)
}

struct Token;

#[async_trait]
impl Hooks for Token {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        // Asking for the token of a user that is gone gives a bare 403, so the user comes first.
        let user = users::user().fetch(cx, prior).await;
        let Some(user) = user.unwrap_or(Some(Value::Null)) else {
            return Ok(None);
        };
        match user["tokens"].items().iter().find(|token| token["tokenid"] == prior["token_name"]) {
            Some(token) => Ok(Some(generic.state_from(token, prior))),
            None => generic.read_state(cx, prior).await,
        }
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let creates = request.operation == Operation::Create;
        let reply = request.send(cx, change).await?;
        if creates {
            let id = &change.state["id"];
            let secret = reply["value"].non_empty().ok_or_else(|| {
                let detail = "The reply that held it never arrived. The next apply replaces the token.";
                Diagnostic::error(format!("The secret of token {id} was lost"), detail)
            })?;
            change.state.set("value", format!("{id}={secret}"));
        }
        Ok(())
    }
}

pub struct RunToken;

impl Handler for RunToken {
    fn definition(&self) -> Definition {
        Definition::framework(
            "An API token that never reaches the state or a plan file, and is revoked when the run ends.",
            [
                user_id().optional_computed().doc("User that the token belongs to. By default, the provider's own."),
                string("comment").doc("Free text about the token."),
                int("lifetime")
                    .default(86_400)
                    .range(60..=31_536_000)
                    .doc("Seconds after which the token expires, in case the run is killed before it can revoke it."),
                blocks("acl", acl::entry_table())
                    .doc("Limits the token to these roles. With no such block it has all the rights of its user."),
                string("id").computed().doc("Id of the token, `user@realm!name`."),
                string("secret").computed().sensitive().doc("The secret alone."),
                string("value").computed().sensitive().doc(VALUE_DOC),
            ],
        )
        .example(
            r#"ephemeral "proxmox_token" "audit" {
  acl {
    path      = "/"
    role_id   = "PVEAuditor"
    propagate = true
  }
}"#,
        )
    }
}

#[async_trait]
impl Ephemeral for RunToken {
    async fn open(&self, cx: &Context, config: &Value, private: &mut Private) -> Result<Value> {
        let client = cx.client()?;
        let identity = client.identity();
        let own_user = identity.rsplit_once('!').map_or(identity.as_str(), |(user, _)| user);
        let user = config["user_id"].non_empty().unwrap_or(own_user);
        let name = format!("pveform-{:016x}", fastrand::u64(..));
        let id = format!("{user}!{name}");
        private.set("user", user);
        private.set("name", &name);

        let params = Params::new()
            .with("privsep", !config["acl"].is_zero())
            .with("expire", Timestamp::now().as_second() + config["lifetime"].as_i64().unwrap_or_default())
            .with_some("comment", config["comment"].non_empty());
        let create = async {
            let reply = Value::from(client.post(path!("/access/users/{}/token/{}", user, name), params).await?);
            for entry in config["acl"].items() {
                Subject(&id).grant(&client, entry).await?;
            }
            let secret = reply["value"].non_empty().map(String::from);
            secret.ok_or_else(|| pve::Error::new(Kind::BadReply, "The reply holds no token secret."))
        };
        match create.await {
            Ok(secret) => {
                let result = Value::empty().with("user_id", user).with("value", format!("{id}={secret}"));
                Ok(result.with("id", id).with("secret", secret))
            }
            Err(error) => {
                // The CLI closes only what was opened. Should this fail too, the token still expires.
                let _ = revoke(&client, private).await;
                Err(error.into())
            }
        }
    }

    async fn close(&self, cx: &Context, private: &Private) -> Result<()> {
        Ok(revoke(&cx.client()?, private).await?)
    }
}

async fn revoke(client: &Client, private: &Private) -> pve::Result<()> {
    let path = path!("/access/users/{}/token/{}", private.get("user"), private.get("name"));
    match client.uninterruptible().delete(path, Params::new()).await {
        Err(error) if !error.is(Kind::Missing) => Err(error),
        _ => Ok(()),
    }
}
