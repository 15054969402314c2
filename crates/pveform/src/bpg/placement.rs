//! The attributes that say which guest a bpg resource is and where it came from, and when they replace it.

use pve::VmId;
use pve_guest::{CloneSource, Kind, Place};

use crate::guest::Memory;
use crate::guest::binding::Silence;
use crate::prelude::*;

pub fn identify(state: Value, place: &Place) -> Value {
    state.with("id", place.id.to_string()).with("vm_id", place.id.get()).with("node_name", &place.node)
}

/// The id that was asked for. Old configurations ask for none with -1.
pub fn wanted_id(id: &Value) -> Option<VmId> {
    VmId::new(id.as_i64()?).ok()
}

pub fn silence(state: &Value) -> Silence {
    match &state["clone"][0] {
        _ if state["restore"][0].is_set() => Silence::Untouched,
        clone if clone["inherit"].is_true() => Silence::Untouched,
        clone if clone.is_set() => Silence::Inherited,
        _ => Silence::Default,
    }
}

pub fn clone_source(kind: Kind, planned: &Value) -> Result<Option<CloneSource>> {
    let clone = &planned["clone"][0];
    let Some(id) = clone["vm_id"].as_i64() else {
        return Ok(None);
    };
    let node = clone["node_name"].non_empty().unwrap_or(planned["node_name"].text()).to_owned();
    Ok(Some(CloneSource {
        full: clone["full"].as_bool(),
        storage: clone["datastore_id"].non_empty().map(str::to_owned),
        tries: clone["retries"].as_int().unwrap_or(1),
        ..CloneSource::new(Place { kind, id: VmId::new(id)?, node })
    }))
}

pub fn plan_id(plan: &mut Plan) {
    if wanted_id(&plan.config["vm_id"]).is_none() && !plan.config["vm_id"].is_unknown() {
        plan.planned.set("vm_id", plan.prior["vm_id"].or(&Value::Unknown));
    } else if plan.prior.is_set() && plan.planned["vm_id"].to_string() != plan.prior["id"].to_string() {
        plan.replace.push("vm_id".into());
    }
}

/// `clone` and `restore` only record where a guest came from. Dropping one changes nothing, and adding one replaces
/// the guest only if we know that to have been made otherwise.
pub fn plan_clone(plan: &mut Plan, memory: &Memory) {
    let names_origin = !plan.planned["clone"].is_zero() || !plan.planned["restore"].is_zero();
    for origin in ["clone", "restore"] {
        let (had, has) = (!plan.prior[origin].is_zero(), !plan.planned[origin].is_zero());
        if had && !names_origin {
            plan.planned.set(origin, &plan.prior[origin]);
        }
        if had != has && (had || !memory.made_here) {
            spare(plan, origin);
        }
    }
}

/// Keeps the changes under one top-level attribute from replacing the guest.
pub fn spare(plan: &mut Plan, attribute: &str) {
    plan.replace.retain(|path| path.steps().first() != Some(&tf_plugin::Step::Attribute(attribute.to_owned())));
}

/// Decides between migrating, staying and replacing when the guest is not on the configured node.
pub fn plan_node(cx: &Context, plan: &mut Plan, memory: &Memory) {
    let (wanted, actual) = (&plan.planned["node_name"], &plan.prior["node_name"]);
    if actual.is_null() || wanted == actual {
        return;
    }
    let edited = memory.node.as_deref() != wanted.as_str();
    let under_ha = memory.seen.as_ref().is_some_and(|guest| guest.under_ha);
    // A state that bpg wrote does not tell whether HA has moved the guest.
    let perhaps_moved = memory.moved || memory.imported || (under_ha && !memory.made_here);
    let stays = match (plan.config["migrate"] == false, edited) {
        (true, true) if !perhaps_moved => {
            return plan.replace.push("node_name".into());
        }
        (true, true) => {
            let detail = format!(
                "It came to be on {actual} by other means, and `migrate` is false. Remove `migrate` to bring it to {wanted}."
            );
            cx.warn(format!("Guest {} stays on {actual}", plan.prior["id"]), detail);
            true
        }
        (true, false) => true,
        (false, edited) => under_ha && !edited,
    };
    if stays && wanted.is_set() {
        plan.planned.set("node_name", actual.clone());
    }
}

/// As with bpg, a list or map that is taken out becomes empty, since `length` and `for` refuse a null.
pub fn plan_emptied(plan: &mut Plan, attributes: &[&str]) {
    for name in attributes {
        match (&plan.prior[*name], &plan.planned[*name]) {
            (Value::List(_), Value::Null) => plan.planned.set(*name, Value::List(Vec::new())),
            (Value::Map(_), Value::Null) => plan.planned.set(*name, Value::empty()),
            _ => {}
        }
    }
}

/// A template is never started, and has no way back.
pub fn plan_template(plan: &mut Plan) -> Result<()> {
    if plan.prior["template"].is_true() && plan.planned["template"].is_zero() && plan.replace.is_empty() {
        let summary = format!("Template {} cannot become a guest again", plan.prior["id"]);
        return Err(Diagnostic::error(summary, "Set template = true, or have it rebuilt by marking it with `taint`.")
            .at("template"));
    }
    // Were it true, bpg would wait for the template's agent after a switch back.
    match (&plan.planned["template"], &plan.planned["started"]) {
        (_, Value::Null) => {}
        (Value::Bool(true), _) => plan.planned.set("started", false),
        (Value::Unknown, _) => plan.planned.set("started", Value::Unknown),
        _ => {}
    }
    Ok(())
}
