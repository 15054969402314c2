//! Groups of users. Membership is written through the user.

use super::acl::{self, Subject};
use crate::prelude::*;

pub fn group() -> Generic {
    let definition = Definition::sdk(
        "A group of users.",
        [
            string("group_id").api("groupid").required().replace().doc("Name of the group."),
            string("comment").default("").doc("Free text about the group."),
            set(string("members")).computed().doc("Users that belong to the group."),
            acl::blocks_field().deprecated("Use the proxmox_acl resource instead."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_group" "auditors" {
  group_id = "auditors"
  comment  = "May look at everything"
}"#,
    )
    .import_id("auditors");
    Generic::new("/access/groups/{group_id}", definition).listed("/access/groups").updates(Updates::Blank).hooks(Group)
}

pub fn listing() -> Listing {
    group()
        .listing("All groups, as lists in the same order.")
        .id("groups")
        .column("group_ids", "group_id")
        .column("comments", "comment")
}

struct Group;

#[async_trait]
impl Hooks for Group {
    /// The list calls the members `users`.
    fn reshape(&self, mut reply: Value) -> Value {
        match reply.take("users") {
            Value::Null => reply,
            users => reply.with("members", users),
        }
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        acl::read_with_blocks(generic, cx, prior, "group_id").await
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        request.send(cx, change).await?;
        match change.planned["group_id"].as_str().map(String::from) {
            Some(group) => Subject(&group).write_blocks(&cx.client()?, change).await,
            None => Ok(()),
        }
    }
}
