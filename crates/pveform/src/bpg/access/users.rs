//! Users and their passwords.

use pve::{Login, Params};

use super::acl::{self, Subject};
use super::{NEVER, expiration_date, user_id};
use crate::prelude::*;

pub fn user() -> Generic {
    let definition = Definition::sdk(
        "A user account.",
        [
            user_id().required().replace().doc("Name and realm of the user, such as `ada@pve`."),
            string("comment").default("").doc("Free text about the user."),
            string("email").default("").doc("Email address."),
            string("first_name").api("firstname").default("").doc("Given name."),
            string("last_name").api("lastname").default("").doc("Family name."),
            flag("enabled").api("enable").default(true).doc("Whether the user may log in."),
            expiration_date().default(NEVER).doc("When the account expires, in RFC 3339. The default means never."),
            set(string("groups")).default([""; 0]).doc("Groups that the user belongs to."),
            string("keys").default("").doc("Key ids for a realm with Yubico two-factor login."),
            string("password").sensitive().unreadable().create_only().doc(
                "Password, which is kept in the state. Changing it needs a provider that logs in without a token.",
            ),
            acl::blocks_field().deprecated("Use the proxmox_acl resource instead."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_user" "ada" {
  user_id = "ada@pve"
  email   = "ada@example.com"
}"#,
    )
    .import_id("ada@pve")
    .with_write_only("password");
    Generic::new("/access/users/{user_id}", definition)
        .listed("/access/users?full=1")
        .updates(Updates::Blank)
        .hooks(User)
}

pub fn lookup() -> Lookup {
    user().lookup("One user account.").with(group_list())
}

pub fn listing() -> Listing {
    user()
        .listing("All user accounts, as lists in the same order.")
        .id("users")
        .column("user_ids", "user_id")
        .column("comments", "comment")
        .column("emails", "email")
        .column("enabled", "enabled")
        .column("expiration_dates", "expiration_date")
        .column("first_names", "first_name")
        .column("last_names", "last_name")
        .column("keys", "keys")
        .column_of(list(group_list()), "groups")
}

fn group_list() -> Field {
    list(string("groups")).computed().doc("Groups that the user belongs to.")
}

struct User;

#[async_trait]
impl Hooks for User {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        acl::read_with_blocks(generic, cx, prior, "user_id").await
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let user = change.planned.or(&change.prior)["user_id"].to_string();
        match request.operation {
            Operation::Delete if user == "root@pam" => {
                cx.warn(
                    "root@pam was not deleted",
                    "Its API tokens would stop working. It is only gone from the state.",
                );
                return Ok(());
            }
            Operation::Delete => return request.send(cx, change).await.map(drop),
            Operation::Update => change_password(cx, change, &user).await?,
            Operation::Create => {}
        }
        request.send(cx, change).await?;
        Subject(&user).write_blocks(&cx.client()?, change).await
    }
}

async fn change_password(cx: &Context, change: &mut Change, user: &str) -> Result<()> {
    let changed = |name| cx.definition().differs(name, &change.prior, &change.planned);
    let password = match change.config["password_wo"].non_empty() {
        Some(password) => Some(password).filter(|_| changed("password_wo_version") || changed("password")),
        None => change.planned["password"].non_empty().filter(|_| changed("password")),
    };
    let Some(password) = password.filter(|password| change.prior["password"] != *password) else {
        return Ok(());
    };

    let client = cx.client()?;
    let mut params = Params::new().with("userid", user).with("password", password);
    match &client.config().login {
        Login::Token(_) => {
            let advice = "Proxmox takes no password change from an API token. Log the provider in with a username and \
                          a password for this apply, or put the password in ignore_changes.";
            return Err(Diagnostic::error(format!("The password of {user} cannot be changed with a token"), advice));
        }
        Login::Password { password: own, .. } if !client.is_root() => params.set("confirmation-password", own.expose()),
        _ => {}
    }
    client.put("/access/password", params).await?;
    for name in ["password", "password_wo_version"] {
        change.state.set(name, &change.planned[name]);
    }
    Ok(())
}
