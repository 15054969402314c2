//! ACL entries, as resources of their own and as blocks of a user or a group.
//!
//! Invariant: entries are added and removed one by one, and one that the state does not name is never touched.

use pve::{Client, Kind, Params};

use crate::generic::Template;
use crate::prelude::*;

const LIST: &str = "/access/acl";
const ID: Template = Template("{path}?{subject}?{role_id}");
/// Proxmox takes entries for this user, and stores none.
const ROOT: &str = "root@pam";
const SUBJECTS: [&str; 3] = ["user_id", "group_id", "token_id"];

pub struct Acl;

impl Handler for Acl {
    fn definition(&self) -> Definition {
        Definition::framework(
            "Gives a user, a group or an API token a role on a path.",
            [
                id(),
                path().replace(),
                role().replace(),
                propagate().default(true),
                super::user_id().replace().doc("User that gets the role."),
                string("group_id").replace().pattern(r"[\w.-]+", "a group's name").doc("Group that gets the role."),
                string("token_id")
                    .replace()
                    .pattern(r"[^\s,;]+@[^\s,;]+![\w.-]+", "a token's full id, such as `ada@pve!ci`")
                    .doc("API token that gets the role."),
            ],
        )
        .example(
            r#"resource "proxmox_acl" "auditors" {
  path     = "/vms"
  role_id  = "PVEAuditor"
  group_id = "auditors"
}"#,
        )
        .import_id("/vms?auditors?PVEAuditor")
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        if config["user_id"] == ROOT {
            call.warn(
                "An ACL for root@pam has no effect",
                "That user may do everything, and Proxmox discards its entries. Remove this one.",
            );
        }
        exactly_one_of(config, &SUBJECTS)
    }
}

#[async_trait]
impl Resource for Acl {
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (subject, entry) = (Subject::of(&change.planned), &change.planned);
        subject.grant(&cx.client()?, entry).await?;
        change.state = entry.clone().with("id", ID.fill(&entry.clone().with("subject", subject.0)));
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        if state["user_id"] == ROOT {
            return Ok(Some(state.clone()));
        }
        let entries = Subject::of(state).entries(&cx.client()?).await?;
        let found = entries.iter().find(|entry| is_same_entry(entry, state));
        Ok(found.map(|entry| state.clone().with("propagate", &entry["propagate"])))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        Ok(Subject::of(&change.planned).grant(&cx.client()?, &change.planned).await?)
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        Ok(Subject::of(state).revoke(&cx.client()?, state).await?)
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        let mut state = ID.import(id)?;
        let subject = state.take("subject");
        Ok(state.with(format!("{}_id", Subject(subject.text()).kind()), &subject).with("id", id))
    }
}

/// A user, a group or a token, which the form of its id tells apart.
#[derive(Clone, Copy)]
pub struct Subject<'a>(pub &'a str);

impl<'a> Subject<'a> {
    fn of(acl: &'a Value) -> Self {
        Self(SUBJECTS.iter().find_map(|name| acl[*name].non_empty()).unwrap_or_default())
    }

    /// Brings the `acl` blocks from `change.prior` to `change.planned`, recording each step in the state.
    pub async fn write_blocks(self, client: &Client, change: &mut Change) -> Result<()> {
        let (wanted, mut held) = (change.planned["acl"].items(), change.prior["acl"].items().to_vec());
        change.state.set("acl", held.clone());
        // Granting comes first, so that nobody is locked out in between.
        for entry in wanted.iter().filter(|entry| !change.prior["acl"].items().contains(entry)) {
            self.grant(client, entry).await?;
            held.retain(|old| !is_same_entry(old, entry));
            held.push(entry.clone());
            change.state.set("acl", held.clone());
        }
        while let Some(position) = held.iter().position(|old| !wanted.iter().any(|entry| is_same_entry(old, entry))) {
            self.revoke(client, &held.remove(position)).await?;
            change.state.set("acl", held.clone());
        }
        Ok(())
    }

    /// Those of `prior`'s `acl` blocks that still hold; for a data source, all of the subject's entries.
    async fn read_blocks(self, cx: &Context, prior: &Value) -> Result<Value> {
        let wants_all = cx.definition().table.field("acl").is_some_and(Field::is_computed);
        if !wants_all && (prior["acl"].is_zero() || self.0 == ROOT) {
            return Ok(prior["acl"].clone());
        }
        let is_ours = |entry: &Value| wants_all || prior["acl"].items().iter().any(|old| is_same_entry(old, entry));
        Ok(self.entries(&cx.client()?).await?.into_iter().filter(is_ours).collect())
    }

    pub async fn grant(self, client: &Client, entry: &Value) -> pve::Result<()> {
        self.write(client, entry, Params::new().with("propagate", entry["propagate"].is_true())).await
    }

    async fn revoke(self, client: &Client, entry: &Value) -> pve::Result<()> {
        match self.write(client, entry, Params::new().with("delete", true)).await {
            // The entry went with its role or its subject.
            Err(error) if error.is(Kind::Missing) => Ok(()),
            outcome => outcome,
        }
    }

    async fn write(self, client: &Client, entry: &Value, params: Params) -> pve::Result<()> {
        let params = params.with("path", entry["path"].text()).with("roles", entry["role_id"].text());
        let params = params.with(&format!("{}s", self.kind()), self.0);
        let outcome = match client.put(LIST, params.clone()).await {
            // Saying it twice does no harm.
            Err(error) if error.is(Kind::OutcomeUnknown) => client.put(LIST, params).await,
            outcome => outcome,
        };
        client.forget_list(LIST);
        outcome.map(drop)
    }

    async fn entries(self, client: &Client) -> Result<Vec<Value>> {
        let table = entry_table();
        let list = client.shared_list(LIST, Params::new()).await?;
        pve::require_keys(&list, &["ugid", "type", "path", "roleid"])?;
        let own = list.iter().filter(|entry| entry["ugid"] == self.0 && entry["type"] == self.kind());
        Ok(own.map(|entry| table.read_api(&entry.into(), &Value::Null)).collect())
    }

    fn kind(self) -> &'static str {
        match self.0.rsplit_once('@') {
            Some((_, realm)) if realm.contains('!') => "token",
            Some(_) => "user",
            None => "group",
        }
    }
}

/// Reads a user or a group, whose name is in `key`, with its `acl` blocks.
pub async fn read_with_blocks(generic: &Generic, cx: &Context, prior: &Value, key: &str) -> Result<Option<Value>> {
    let Some(state) = generic.read_state(cx, prior).await? else {
        return Ok(None);
    };
    let blocks = Subject(prior[key].text()).read_blocks(cx, prior).await?;
    Ok(Some(state.with("acl", blocks)))
}

/// The `acl` blocks of a user or a group.
pub fn blocks_field() -> Field {
    set(single_block("acl", entry_table())).unsent().doc("Roles that it has on paths.")
}

pub fn entry_table() -> Table {
    [path(), role(), propagate().default(false)].into()
}

fn path() -> Field {
    let tidy = |path: &str| {
        let segments: Vec<_> = path.trim().split('/').filter(|segment| !segment.is_empty()).collect();
        // A blank path must not become the root, where a role applies to everything.
        if path.trim().is_empty() { String::new() } else { format!("/{}", segments.join("/")) }
    };
    string("path")
        .required()
        .normalize(tidy)
        .pattern("/.*", "a path such as `/` or `/vms/100`")
        .doc("Path on which the role is given, such as `/` or `/vms/100`.")
}

fn role() -> Field {
    string("role_id").api("roleid").required().pattern(r"[\w.-]+", "one role's name").doc("Role that is given.")
}

fn propagate() -> Field {
    flag("propagate").doc("Whether the role also applies below the path.")
}

fn is_same_entry(a: &Value, b: &Value) -> bool {
    a["path"] == b["path"] && a["role_id"] == b["role_id"]
}
