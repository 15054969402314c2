//! Lists of rules, which have no identity but their position, and the security groups that hold some of them.

use serde_json::{Value, json};

use super::checks::{preferred_macro, verify};
use super::{Scope, digest, file, list_named, post_named, with_digest};
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::network::{demand, is_on, value};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Section, to_json};
use crate::util::check_digest;

const KEYS: [&str; 13] = [
    "type",
    "action",
    "enable",
    "iface",
    "comment",
    "source",
    "dest",
    "proto",
    "dport",
    "sport",
    "macro",
    "log",
    "icmp-type",
];
/// A rule that refers to a group keeps only the first so many keys.
const GROUP_KEYS: usize = 5;

pub fn register(registry: &mut Registry, list: &str) {
    registry.route(&format!("GET {list}"), |state, call| {
        let all = rules(state, call)?.clone();
        Ok(with_digest(&all, all.iter().enumerate().map(|(pos, rule)| row(state, call, rule, json!(pos)))))
    });
    registry.route(&format!("GET {list}/{{pos}}"), |state, call| {
        let all = rules(state, call)?;
        let (rule, digest) = (all[position(all, call)?].clone(), digest(all));
        let mut row = row(state, call, &rule, json!(call.require("pos")?));
        row["digest"] = digest.into();
        Ok(row)
    });
    registry.route(&format!("POST {list}"), |state, call| {
        rules(state, call)?;
        let rule = edited(state, call, [("enable".into(), "0".into())].into())?;
        rules(state, call)?.insert(0, rule);
        Ok(Value::Null)
    });
    registry.route(&format!("PUT {list}/{{pos}}"), update);
    registry.route(&format!("DELETE {list}/{{pos}}"), |state, call| {
        let all = rules(state, call)?;
        all.remove(position(all, call)?);
        Ok(Value::Null)
    });
}

pub fn register_groups(registry: &mut Registry) {
    register(registry, "/cluster/firewall/groups/{group}");
    registry
        .route("GET /cluster/firewall/groups", |state, call| Ok(list_named(&file(state, &call.path).groups, "group")));
    registry.route("POST /cluster/firewall/groups", |state, call| {
        post_named(&mut file(state, &call.path).groups, call, "group", "Security group")?;
        for rule in state.network.firewall.0.values_mut().flat_map(|file| &mut file.rules) {
            if value(rule, "type") == "group" && call.get("rename") == Some(value(rule, "action")) {
                rule.insert("action".into(), call.require("group")?.into());
            }
        }
        Ok(Value::Null)
    });
    registry.route("DELETE /cluster/firewall/groups/{group}", |state, call| {
        let name = call.require("group")?;
        ensure(rules(state, call)?.is_empty(), || format!("Security group '{name}' is not empty"))?;
        file(state, &call.path).groups.remove(name);
        Ok(Value::Null)
    });
}

fn rules<'a>(state: &'a mut State, call: &Call) -> Result<&'a mut Vec<Section>> {
    let file = file(state, &call.path);
    let Some(name) = call.get("group") else {
        return Ok(&mut file.rules);
    };
    let group = file.groups.get_mut(name).map(|group| &mut group.members);
    group.ok_or_else(|| Error::new(format!("no such security group '{name}'")))
}

fn position(rules: &[Section], call: &Call) -> Result<usize> {
    check_digest(&digest(&rules), call.get("digest"))?;
    let given = call.require("pos")?;
    given
        .parse()
        .ok()
        .filter(|pos| *pos < rules.len())
        .ok_or_else(|| Error::new(format!("no rule at position {given}")))
}

fn row(state: &State, call: &Call, rule: &Section, pos: Value) -> Value {
    let mut row = to_json(rule, "enable");
    row["pos"] = pos;
    let verdict = verify(&state.network.firewall, &Scope::of(&call.path), call.has("group"), rule);
    if let Some(version) = verdict.ip_version {
        row["ipversion"] = version.into();
    }
    if !verdict.faults.is_empty() {
        row["errors"] = verdict.faults.into_iter().rev().collect();
    }
    row
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let all = rules(state, call)?;
    let pos = position(all, call)?;
    // A move ignores every other parameter, and puts the rule before the one that was at `moveto`.
    if let Some(before) = call.number::<usize>("moveto").filter(|before| *before != pos) {
        let rule = all.remove(pos);
        all.insert((before - usize::from(before > pos)).min(all.len()), rule);
    } else {
        let rule = all[pos].clone();
        let rule = edited(state, call, rule)?;
        rules(state, call)?[pos] = rule;
    }
    Ok(Value::Null)
}

/// `rule` with the call's changes, as it will read back.
fn edited(state: &State, call: &Call, mut rule: Section) -> Result<Section> {
    rule.extend(KEYS.iter().filter_map(|key| Some((key.to_string(), call.get(key)?.trim().to_owned()))));
    rule.retain(|_, value| !matches!(value.as_str(), "" | "-"));
    for key in call.list("delete") {
        demand(KEYS.contains(&key), "delete", format!("no such property ('{key}')"))?;
        demand(!matches!(key, "type" | "action"), "delete", format!("unable to delete required property '{key}'"))?;
        rule.remove(key);
    }
    let verdict = verify(&state.network.firewall, &Scope::of(&call.path), call.has("group"), &rule);
    if let Some((key, fault)) = verdict.faults.into_iter().next() {
        return Err(Error::param(key, fault));
    }
    if let Some(name) = preferred_macro(value(&rule, "macro")) {
        rule.insert("macro".into(), name.into());
    }
    let enabled = !rule.contains_key("enable") || is_on(&rule, "enable");
    rule.insert("enable".into(), u8::from(enabled).to_string());
    if value(&rule, "type") == "group" {
        rule.retain(|key, _| KEYS[..GROUP_KEYS].contains(&key.as_str()));
    }
    Ok(rule)
}
