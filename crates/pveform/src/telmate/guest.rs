//! What Telmate's three kinds of guest share: their ids, nodes and origins, and when these replace them.

use pve::VmId;
use pve_guest::{
    CloneSource, Disposal, HaEntry, Kind, Original, Place, Power, Restart, Setting, Spec, Step, Timeouts, Want,
};

use super::timeouts;
use crate::bpg::placement::{spare, wanted_id};
use crate::guest::Memory;
use crate::guest::fields::{guest_id, trimmed};
use crate::prelude::*;

pub const HA_NAMES: [&str; 2] = ["hastate", "hagroup"];
pub const DISPOSAL: Disposal = Disposal { at_once: true, purge: true, sweep: false };

/// `id` is the attribute that holds the guest's number.
pub fn fields(id: &'static str) -> Vec<Field> {
    vec![
        guest_id(id).optional_computed().doc(
            "The guest's id in the cluster. Left out or 0, it is the next free one. Changing it replaces the guest.",
        ),
        string("target_node").local().normalize(trimmed).doc(
            "Node to run on. Changing it migrates the guest. One that has left is brought back, unless HA moved it.",
        ),
        string("current_node").local().computed().doc("Node that the guest is on."),
        string("pool").unsent().normalize(trimmed).doc("Pool that the guest belongs to."),
        timeouts::field(),
    ]
}

pub fn target_nodes() -> Field {
    set(string("target_nodes").normalize(trimmed)).local().doc("Nodes that the guest may run on, in place of `target_node`. A new guest gets any of them, and migrates only if it is on none.")
}

pub fn ha_fields() -> [Field; 2] {
    let state = string("hastate")
        .unsent()
        .normalize(|state| state.trim().to_lowercase().replace("enabled", "started"))
        .one_of(["", "disabled", "ignored", "started", "stopped"])
        .doc("Puts the guest under HA, which keeps it in this state. Unless it is `ignored`, it also decides whether the guest runs.");
    [
        state,
        string("hagroup")
            .unsent()
            .normalize(trimmed)
            .doc("HA group, along with `hastate`. Proxmox VE 9 has rules in place of groups."),
    ]
}

pub fn reboot_fields() -> [Field; 3] {
    [
        flag("automatic_reboot")
            .local()
            .default(true)
            .doc("Restart the guest when a change needs that. Otherwise the change stays pending, with a warning."),
        string("automatic_reboot_severity")
            .local()
            .default("error")
            .one_of(["error", "warning"])
            .doc("Written out as `error`, it refuses a change that would stay pending for want of `automatic_reboot`."),
        flag("reboot_required")
            .local()
            .computed()
            .doc("Whether the running guest has changes that wait for a restart."),
    ]
}

/// Reads an id such as `pve/qemu/100`. The kind may be left out.
pub fn place(kind: Kind, id: &str) -> Result<Place> {
    let parts: Vec<&str> = id.split('/').map(str::trim).collect();
    let place = match parts[..] {
        [_, other, _] if !other.eq_ignore_ascii_case(kind.api_name()) => None,
        [node, _, id] | [node, id] if !node.is_empty() => {
            id.parse().ok().map(|id| Place { kind, id, node: node.to_owned() })
        }
        _ => None,
    };
    place.ok_or_else(|| {
        Diagnostic::error(
            format!("{id:?} is not the id of such a guest"),
            format!("Write the node, the kind and the number, as in pve/{}/100.", kind.api_name()),
        )
    })
}

pub fn id(place: &Place) -> String {
    format!("{}/{}/{}", place.node, place.kind.api_name(), place.id)
}

pub fn identify(mut state: Value, place: &Place, number: &str) -> Value {
    if state["target_nodes"].strings().all(str::is_empty) {
        state = state.with("target_node", &place.node).with("target_nodes", Value::Null);
    }
    state.with("id", id(place)).with(number, place.id.get()).with("current_node", &place.node)
}

pub fn validate(config: &Value) -> Result<()> {
    if config["target_node"].non_empty().is_some() && config["target_nodes"].strings().any(|node| !node.is_empty()) {
        return Err(Diagnostic::error("target_node and target_nodes cannot be used together", "Remove one of them.")
            .at("target_nodes"));
    }
    Ok(())
}

fn nodes(state: &Value) -> Vec<&str> {
    let named = state["target_node"].as_str().into_iter().chain(state["target_nodes"].strings());
    named.map(str::trim).filter(|node| !node.is_empty()).collect()
}

/// The node and the id of a new guest.
pub fn birthplace(planned: &Value, number: &str) -> (String, Option<VmId>) {
    (fastrand::choice(nodes(planned)).unwrap_or_default().to_owned(), wanted_id(&planned[number]))
}

/// A clone of the guest with this name or, failing that, this id.
pub fn clone_source(kind: Kind, name: &Value, id: &Value, node: &str) -> Option<CloneSource> {
    let by_name = name.non_empty().map(|name| Original::Named(kind, name.to_owned()));
    by_name
        .or_else(|| Some(Original::At(Place { kind, id: wanted_id(id)?, node: node.to_owned() })))
        .map(CloneSource::of)
}

/// Plans the guest's number and node, and so its `id`.
pub fn plan_place(plan: &mut Plan, memory: &Memory, kind: Kind, number: &str) -> Result<()> {
    if wanted_id(&plan.config[number]).is_none() && !plan.config[number].is_unknown() {
        plan.planned.set(number, plan.prior[number].or(&Value::Unknown));
    }
    let undecided = plan.planned["target_node"].is_unknown() || plan.planned["target_nodes"].has_unknown();
    let wanted: Vec<String> = nodes(&plan.planned).into_iter().map(str::to_owned).collect();
    if plan.prior.is_null() {
        match &wanted[..] {
            [] if !undecided => {
                return Err(Diagnostic::error("The guest has no node", "Set target_node.").at("target_node"));
            }
            [only] if !undecided => plan.planned.set("current_node", only),
            _ => {}
        }
        return Ok(());
    }
    let place = place(kind, plan.prior["id"].text())?;
    if plan.planned[number] != plan.prior[number] && wanted_id(&plan.planned[number]) != Some(place.id) {
        plan.replace.push(number.into());
    }
    let edited = match plan.planned["target_node"].non_empty() {
        Some(node) => memory.node.as_deref() != Some(node.trim()),
        None => plan.planned["target_nodes"] != plan.prior["target_nodes"],
    };
    let under_ha = memory.seen.as_ref().is_some_and(|guest| guest.under_ha);
    match wanted.iter().min() {
        _ if undecided => ["id", "current_node"].into_iter().for_each(|name| plan.planned.set(name, Value::Unknown)),
        Some(node) if !wanted.contains(&place.node) && (edited || !under_ha) => {
            plan.planned.set("current_node", node);
            plan.planned.set("id", id(&Place { node: node.clone(), ..place }));
        }
        _ if plan.planned["target_nodes"].is_zero() => {
            plan.planned.set("target_node", plan.prior["target_node"].or(&place.node.into()).clone())
        }
        _ => {}
    }
    Ok(())
}

/// `sources` and their `details` count only while a guest is made. Dropping them changes nothing, and adding them
/// replaces the guest only if we know that to have been made otherwise.
pub fn plan_origin(plan: &mut Plan, memory: &Memory, sources: &[&str], details: &[&str]) {
    let [had, has] = [&plan.prior, &plan.planned].map(|state| sources.iter().any(|name| !state[*name].is_zero()));
    for name in sources.iter().chain(details) {
        if had && !has {
            plan.planned.set(*name, &plan.prior[*name]);
        }
        if !(has && (had || memory.made_here)) {
            spare(plan, name);
        }
    }
}

/// Each of `groups` is several ways to write the same settings. What the state holds in a way that the configuration
/// does not use is no change, if it means the same.
pub fn keep_synonyms(plan: &mut Plan, groups: &[&[&str]], lower: &dyn Fn(&Value) -> Result<Spec>) -> Result<()> {
    for group in groups.iter().filter(|_| plan.prior.is_set()) {
        let changed: Vec<&str> =
            group.iter().copied().filter(|name| plan.planned[*name] != plan.prior[*name]).collect();
        if changed.is_empty() || changed.iter().any(|name| !plan.config[*name].is_null()) {
            continue;
        }
        let kept = changed.iter().fold(plan.planned.clone(), |kept, name| kept.with(*name, &plan.prior[*name]));
        let update = lower(&plan.planned)?.since(&lower(&kept)?);
        if update
            .settings
            .values()
            .all(|want| matches!(want, Want::Set(Setting::Properties(parts)) if parts.is_empty()))
        {
            plan.planned = kept;
        }
    }
    Ok(())
}

/// What `state` asks for beyond the guest's own configuration.
pub fn spec(state: &Value, power: Option<Power>) -> Spec {
    let text = |name: &str| state[name].non_empty().map(str::to_owned);
    Spec {
        node: text("current_node"),
        pool: text("pool").into(),
        ha: text("hastate")
            .map_or(Want::Keep, |ha_state| Want::Set(HaEntry { state: ha_state, group: text("hagroup") })),
        power: ha_power(state).or(power),
        ..Spec::default()
    }
}

/// The HA manager would undo any other power state.
pub fn ha_power(state: &Value) -> Option<Power> {
    match state["hastate"].text() {
        "started" => Some(Power::Running),
        "stopped" | "disabled" => Some(Power::Stopped),
        _ => None,
    }
}

pub fn power(state: &Value) -> Option<Power> {
    [("running", Power::Running), ("stopped", Power::Stopped)]
        .into_iter()
        .find_map(|(name, power)| (*state == name).then_some(power))
}

pub fn power_name(running: bool) -> &'static str {
    if running { "running" } else { "stopped" }
}

/// `patient` are the keys whose changes no guest is restarted for.
pub fn restart(planned: &Value, config: &Value, patient: &[&str]) -> Restart {
    let because = "automatic_reboot is false".to_owned();
    match planned["automatic_reboot"].as_bool() {
        Some(false) if config["automatic_reboot_severity"] == "error" => Restart::Forbidden { because },
        Some(false) => Restart::Refused { because },
        _ => Restart::Allowed { except_for: patient.iter().map(ToString::to_string).collect() },
    }
}

pub fn foresee_reboot(plan: &mut Plan, steps: &pve_guest::Plan) {
    let may_settle = plan.prior["reboot_required"].is_true() && !steps.steps.is_empty();
    if may_settle || !steps.left_pending.is_empty() {
        plan.planned.set("reboot_required", Value::Unknown);
    }
}

/// Whether the volume in `slot`, or with `None` any volume, may get another name.
pub fn renames(steps: &pve_guest::Plan, slot: Option<&str>) -> bool {
    let concerned = |other: &String| slot.is_none_or(|slot| slot == other);
    steps.detached.keys().any(concerned)
        || steps.steps.iter().any(|step| match step {
            Step::Move { slot, .. } => concerned(slot),
            step => matches!(step, Step::Migrate { .. } | Step::MakeTemplate),
        })
}

pub fn limits(cx: &Context, state: &Value) -> Timeouts {
    let [create, update, delete] =
        ["create", "update", "delete"].map(|operation| timeouts::limit(cx, state, operation));
    // Making a guest and destroying one both take steps that an update takes too.
    Timeouts { create, clone: create, update: create.max(update).max(delete), stop: delete, ..Timeouts::all(update) }
}
