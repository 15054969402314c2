//! `/cluster/ha/rules`: which nodes a resource prefers, and which resources stay together or apart.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{digest, is_set, manager, members, priorities, show, show_all};
use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::guests::text::list;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Rules, Section};
use crate::util::{check_digest, text};

const NODE_AFFINITY: &str = "node-affinity";

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/ha/rules", index).since_9();
    let read = |state: &mut State, call: &Call| {
        let id = call.require("rule")?;
        show(&state.guests.ha.rules, "rule", id).ok_or_else(|| Error::new(format!("no such ha rule '{id}'")))
    };
    registry.route("GET /cluster/ha/rules/{rule}", read).since_9();
    registry.route_async("POST /cluster/ha/rules", write).since_9();
    registry.route_async("PUT /cluster/ha/rules/{rule}", write).since_9();
    let delete = |state: &mut State, call: &Call| {
        state.guests.ha.rules.remove(call.require("rule")?);
        Ok(Value::Null)
    };
    registry.route("DELETE /cluster/ha/rules/{rule}", delete).since_9();
}

fn index(state: &mut State, call: &Call) -> Result<Value> {
    let mut rules = show_all(&state.guests.ha.rules, "rule");
    rules.retain(|rule| {
        let names = |service| list(&text(&rule["resources"])).any(|member| member == service);
        call.get("type").is_none_or(|kind| rule["type"] == kind) && call.get("resource").is_none_or(names)
    });
    rules.sort_by_key(|rule| rule["order"].as_u64());
    Ok(rules.into())
}

async fn write(cluster: Cluster, call: Call) -> Result<Value> {
    let action = if call.method == "POST" { "create ha rule" } else { "update HA rules" };
    store(&mut cluster.state(), &call).map_err(|error| error.prefixed(format!("{action} failed: ")))?;
    manager::wake_all(&cluster);
    Ok(Value::Null)
}

fn store(state: &mut State, call: &Call) -> Result<()> {
    let (id, kind, all) = (call.require("rule")?, call.require("type")?, &state.guests.ha.rules);
    let options = match kind {
        NODE_AFFINITY => Rules("nodes resources affinity? comment? disable? strict?"),
        _ => Rules("affinity resources comment? disable?"),
    };
    let mut values = call.scalars_except(&["rule", "type", "digest", "delete"]);
    values.retain(|name, value| name != "disable" || value == "1");
    let mut rule = match (call.method.as_str(), all.get(id).cloned()) {
        ("POST", Some(_)) => fail!("HA rule '{id}' already defined"),
        ("POST", None) => {
            options.check_new(&values)?;
            let last = all.values().filter_map(|rule| rule.get("order")?.parse::<u32>().ok()).max();
            values.insert("order".into(), (last.unwrap_or(0) + 1).to_string());
            values.insert("type".into(), kind.into());
            values
        }
        (_, None) => fail!("HA rule '{id}' does not exist"),
        (_, Some(mut rule)) => {
            check_digest(&digest(all), call.get("digest"))?;
            options.update(&mut rule, values, &call.list("delete"))?;
            rule
        }
    };
    for option in ["nodes", "resources"] {
        let sorted: BTreeSet<_> = members(&rule, option).map(|item| item.strip_suffix(":0").unwrap_or(item)).collect();
        let sorted = Vec::from_iter(sorted).join(",");
        rule.entry(option.into()).and_modify(|value| *value = sorted);
    }
    check_references(state, &rule)?;
    if !is_set(&rule, "disable") {
        check_conflicts(state, id, &rule)?;
    }
    state.guests.ha.rules.insert(id.into(), rule);
    Ok(())
}

fn check_references(state: &State, rule: &Section) -> Result<()> {
    let unmanaged: Vec<_> = members(rule, "resources").filter(|id| !state.guests.ha.is_configured(id)).collect();
    ensure(unmanaged.is_empty(), || format!("cannot use unmanaged resource(s) {}.", unmanaged.join(", ")))?;
    let unknown: Vec<_> = priorities(rule).into_keys().filter(|node| state.node(node).is_err()).collect();
    ensure(unknown.is_empty(), || format!("cannot use non-existent node(s) {}.", unknown.join(", ")))
}

fn check_conflicts(state: &State, id: &str, rule: &Section) -> Result<()> {
    let resources: Vec<_> = members(rule, "resources").collect();
    let shared = |other: &Section| -> Vec<_> {
        resources.iter().filter(|own| members(other, "resources").any(|member| member == **own)).collect()
    };
    let others = state.guests.ha.rules.iter().filter(|(other, rule)| *other != id && !is_set(rule, "disable"));
    let places = |rule: &Section| rule.get("type").is_some_and(|kind| kind == NODE_AFFINITY);
    let (placing, relating): (Vec<_>, Vec<_>) = others.map(|(_, rule)| rule).partition(|rule| places(rule));
    let placing: Vec<_> = placing.into_iter().filter(|other| !shared(other).is_empty()).collect();
    let mut problems = Vec::new();
    if places(rule) {
        let taken = placing.iter().flat_map(|other| shared(other));
        problems.extend(taken.map(|id| format!("resource '{id}' is already used in another node affinity rule")));
    } else {
        let apart = rule.get("affinity").is_some_and(|affinity| affinity == "negative");
        let opposed =
            relating.iter().any(|other| other.get("affinity") != rule.get("affinity") && shared(other).len() > 1);
        let crowded = placing.iter().any(|other| shared(other).len() > priorities(other).len());
        let opposite = if apart { "positive" } else { "negative" };
        let checks = [
            (resources.len() < 2, "rule is ineffective as there are less than two resources".into()),
            (apart && resources.len() > state.nodes.len(), "rule defines more resources than available nodes".into()),
            (opposed, format!("rule shares two or more resources with a {opposite} resource affinity rule")),
            (!apart && placing.len() > 1, "resources are in multiple node affinity rules".into()),
            (
                apart && crowded,
                "two or more resources are restricted to less nodes than available to the resources".into(),
            ),
        ];
        problems.extend(checks.into_iter().filter(|(found, _)| *found).map(|(_, problem)| problem));
    }
    ensure(problems.is_empty(), || format!("400 Rule '{id}' is invalid.\nresources: {}", problems.join(", ")))
}
