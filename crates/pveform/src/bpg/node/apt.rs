//! A node's APT sources. Proxmox can add its own and switch any on or off, but can remove none.

use pve::{Contended, Method, Params, path};

use super::node_name;
use crate::prelude::*;

const PATH: &str = "/nodes/{node}/apt/repositories";

pub fn repository() -> Generic {
    let words = |name, key| list(string(name)).api(key).computed();
    let definition = Definition::framework(
        "Switches an entry of a node's APT sources on or off. Destroying it leaves the entry as it is.",
        [
            id(),
            node_name().named("node"),
            string("file_path").api("path").required().replace().always_sent().doc("File that holds the entry."),
            int("index")
                .required()
                .replace()
                .always_sent()
                .range(0..)
                .doc("Position of the entry in that file, from 0."),
            flag("enabled").default(true).doc("Whether APT uses the entry."),
            string("comment")
                .api("Comment")
                .computed()
                .convert(Value::clone, |text| text.text().trim_end().into())
                .doc("Comment beside the entry."),
            string("file_type").api("FileType").computed().doc("`list` or `sources`."),
            words("package_types", "Types").doc("`deb`, `deb-src` or both."),
            words("uris", "URIs").doc("Where the packages come from."),
            words("suites", "Suites").doc("Releases, such as `trixie`."),
            words("components", "Components").doc("Components, such as `main`."),
        ],
    )
    .example(
        r#"resource "proxmox_apt_repository" "enterprise" {
  node      = "pve"
  file_path = "/etc/apt/sources.list.d/pve-enterprise.sources"
  index     = 0
  enabled   = false
}"#,
    )
    .import_id("pve,/etc/apt/sources.list.d/pve-enterprise.sources,0");
    Generic::new(PATH, definition).id("{node},{file_path},{index}").kept_on_destroy().hooks(Entry)
}

pub fn standard() -> Generic {
    let definition = Definition::framework(
        "Adds one of Proxmox's own repositories to a node's APT sources. Destroying it leaves the entry as it is.",
        [
            id(),
            node_name().named("node"),
            string("handle")
                .required()
                .replace()
                .pattern(
                    "(ceph-[a-z]+-)?(enterprise|no-subscription|test)",
                    "`enterprise`, `no-subscription` or `test`, or one of these after a prefix like `ceph-squid-`",
                )
                .doc("Which repository, such as `no-subscription` or `ceph-squid-enterprise`."),
            string("name").computed().doc("Its name in the web interface."),
            string("description").computed().doc("What Proxmox says of it."),
            int("status")
                .computed()
                .convert(Value::clone, |on| i32::from(!on.is_zero() && *on != "0").into())
                .doc("1 if it is switched on, 0 if it is off, and null if the node lacks it."),
            string("file_path").api("path").computed().doc("File that holds the entry."),
            int("index").computed().doc("Position of the entry in that file, from 0."),
        ],
    )
    .example(
        r#"resource "proxmox_apt_standard_repository" "community" {
  node   = "pve"
  handle = "no-subscription"
}"#,
    )
    .import_id("pve,no-subscription");
    Generic::new(PATH, definition).id("{node},{handle}").kept_on_destroy().hooks(Standard { must_be_added: true })
}

pub fn repository_lookup() -> Lookup {
    repository().lookup("One entry of a node's APT sources.").asking_for("file_path").asking_for("index")
}

pub fn standard_lookup() -> Lookup {
    standard()
        .hooks(Standard { must_be_added: false })
        .lookup("One of Proxmox's own repositories, and where a node has it.")
        .asking_for("handle")
}

async fn sources(cx: &Context, state: &Value) -> Result<Value> {
    let path = path!("/nodes/{}/apt/repositories", state["node"]);
    let sources = cx.client()?.get(path, Params::new()).await?;
    for (list, key) in [("files", "path"), ("standard-repos", "handle")] {
        let missing = || pve::Error::new(pve::Kind::BadReply, format!("Proxmox's list of repositories has no {list}."));
        pve::require_keys(sources[list].as_array().ok_or_else(missing)?, &[key])?;
    }
    Ok(sources.into())
}

/// Every entry, with the `path` of its file and its `index` there.
fn entries(sources: &Value) -> impl Iterator<Item = Value> {
    sources["files"].items().iter().flat_map(|file| {
        let entries = file["repositories"].items().iter().enumerate();
        entries.map(|(index, entry)| entry.clone().with("path", &file["path"]).with("index", index))
    })
}

/// bpg's ids turn the digit 0 into `_` too.
fn slug(text: &Value) -> String {
    text.text().trim_start_matches('/').to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() || c == '0', "_")
}

/// Proxmox rewrites a whole file without a lock, so two writes at once could lose one.
async fn send(cx: &Context, change: &mut Change, mut request: Request<'_>, method: Method, id: String) -> Result<()> {
    let node = change.planned["node"].to_string();
    let _turn = cx.client()?.acquire(Contended::Named(format!("apt {node}"), 1)).await?;
    (request.method, request.path) = (method, path!("/nodes/{}/apt/repositories", node));
    request.send(cx, change).await?;
    change.state.set("id", id);
    Ok(())
}

struct Entry;

fn entry_id(state: &Value) -> String {
    format!("apt_repository_{}_{}_{}", state["node"].text().to_lowercase(), slug(&state["file_path"]), state["index"])
}

#[async_trait]
impl Hooks for Entry {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let sources = sources(cx, prior).await?;
        let found =
            entries(&sources).find(|entry| entry["path"] == prior["file_path"] && entry["index"] == prior["index"]);
        Ok(found.map(|entry| {
            generic.state_from(&entry.clone().with("enabled", &entry["Enabled"]), prior).with("id", entry_id(prior))
        }))
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let id = entry_id(&change.planned);
        send(cx, change, request, Method::POST, id).await
    }
}

struct Standard {
    must_be_added: bool,
}

fn standard_id(state: &Value) -> String {
    format!("apt_standard_repository_{}_{}", state["node"].text().to_lowercase(), slug(&state["handle"]))
}

fn serves(entry: &Value, handle: &str) -> bool {
    let has = |component: &str| entry["Components"].strings().any(|own| own == component);
    match handle.strip_prefix("ceph-").and_then(|rest| rest.split_once('-')) {
        Some((release, channel)) => {
            has(channel) && entry["URIs"].strings().any(|uri| uri.contains(&format!("ceph-{release}")))
        }
        // Proxmox VE 8 spells one of them `pvetest`.
        None => has(&format!("pve-{handle}")) || has(&format!("pve{handle}")),
    }
}

#[async_trait]
impl Hooks for Standard {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let sources = sources(cx, prior).await?;
        let known = sources["standard-repos"].items().iter().find(|known| known["handle"] == prior["handle"]);
        Ok(known.filter(|known| known["status"].is_set() || !self.must_be_added).map(|known| {
            let entry = Value::from(entries(&sources).find(|entry| serves(entry, prior["handle"].text())));
            let reply = known.clone().with("path", &entry["path"]).with("index", &entry["index"]);
            generic.state_from(&reply, prior).with("id", standard_id(prior))
        }))
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let id = standard_id(&change.planned);
        send(cx, change, request, Method::PUT, id).await
    }
}
