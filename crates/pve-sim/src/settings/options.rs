//! `/cluster/options`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::Result;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, comment_lines, props_to_json};
use crate::util::{items, split_list, text};
use crate::{guests, props, resources};

/// Written as property strings and read as objects.
const OBJECTS: [&str; 10] =
    ["crs", "ha", "migration", "replication", "next-id", "notify", "u2f", "webauthn", "tag-style", "user-tag-access"];
const FLAGS: [&str; 4] = ["ha-rebalance-on-start", "ha-auto-rebalance", "case-sensitive", "allow-subdomains"];

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/options", read);
    registry.route("PUT /cluster/options", update);
    registry.params_since_9("PUT /cluster/options", &["replication"]);
    registry.loader(load);
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let mut options = json!({"description": "", "mac_prefix": "BC:24:11"});
    for (name, value) in &state.datacenter {
        options[name] = match name.as_str() {
            "registered-tags" => json!(split_list(value)),
            name if OBJECTS.contains(&name) => props_to_json(value, Some("type"), &FLAGS),
            _ => value.as_str().into(),
        };
    }
    if let Some(list) = options.pointer_mut("/user-tag-access/user-allow-list") {
        *list = json!(split_list(&text(list)));
    }
    options["allowed-tags"] = json!(allowed_tags(state, call, &options));
    if !state.access.may(&call.user, "/", "Sys.Audit")
        && let Some(options) = options.as_object_mut()
    {
        options.retain(|name, _| ["console", "tag-style", "allowed-tags"].contains(&name.as_str()));
    }
    Ok(options)
}

fn allowed_tags(state: &mut State, call: &Call, options: &Value) -> BTreeSet<String> {
    let privileged = state.access.may(&call.user, "/", "Sys.Modify");
    let policy = options["user-tag-access"]["user-allow"].as_str().unwrap_or("free");
    let mut tags = BTreeSet::new();
    if privileged || policy != "none" {
        tags.extend(items(&options["user-tag-access"]["user-allow-list"]).iter().map(text));
    }
    for guest in guests::resource_rows(state).iter().filter(|_| privileged || matches!(policy, "free" | "existing")) {
        if resources::vmid_of(guest)
            .is_some_and(|vmid| state.access.may(&call.user, &format!("/vms/{vmid}"), "VM.Audit"))
        {
            tags.extend(split_list(&text(&guest["tags"])).into_iter().map(String::from));
        }
    }
    for registered in items(&options["registered-tags"]).iter().map(text) {
        if privileged {
            tags.insert(registered)
        } else {
            tags.remove(&registered)
        };
    }
    tags
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let mut options = state.datacenter.clone();
    // Lists that were read from the file are written back sorted; those of this request are written as given.
    if let Some(tags) = options.get_mut("registered-tags") {
        *tags = sorted(tags);
    }
    if let Some(access) = options.get_mut("user-tag-access") {
        let mut parts = props::parse(access, None)?;
        parts.entry("user-allow-list".into()).and_modify(|tags| *tags = sorted(tags));
        *access = props::print(&parts, None, &[]);
    }
    options.extend(call.scalars_except(&["delete"]));
    options.retain(|name, value| !value.is_empty() && !call.list("delete").contains(&name.as_str()));
    options.entry("description".into()).and_modify(|description| *description = comment_lines(description));
    options.entry("console".into()).and_modify(|console| *console = console.replace("applet", "html5"));
    if let Some(insecure) = options.remove("migration_unsecure") {
        options
            .entry("migration".into())
            .or_insert(if insecure == "1" { "type=insecure" } else { "type=secure" }.into());
    }
    let range = props::parse(options.get("next-id").map_or("", String::as_str), None)?;
    let bound = |name: &str, default: u64| range.get(name).and_then(|bound| bound.parse().ok()).unwrap_or(default);
    let (lower, upper) = (bound("lower", 100), bound("upper", 1_000_000));
    ensure(lower <= upper, || format!("lower ({lower}) <= upper ({upper}) boundary rule broken"))?;
    state.datacenter = options;
    Ok(Value::Null)
}

fn sorted(tags: &str) -> String {
    Vec::from_iter(BTreeSet::from_iter(split_list(tags))).join(";")
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    if let Some(options) = snapshot.get("/cluster/options") {
        state.datacenter = sections::from_json(options, &["allowed-tags"]);
    }
    Ok(())
}
