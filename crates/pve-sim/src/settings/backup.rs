//! Backup jobs, which never run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Section, props_to_json};
use crate::util::{items, split_list, text, uuid};

const NUMERIC: &str = "all bwlimit enabled ionice lockwait maxfiles pigz protected quiet remove repeat-missed stdexcludes stop stopwait zstd";
const TEXTUAL: &str = "comment compress dumpdir exclude exclude-path fleecing mailnotification mailto mode node notes-template \
    notification-mode pbs-change-detection-mode performance pool prune-backups script storage tmpdir vmid";

/// Each job's options; `exclude-path` holds one path a line.
#[derive(Default)]
pub struct Jobs(BTreeMap<String, Section>);

impl Jobs {
    /// Takes a guest out of every job, and removes a job that named no other.
    pub fn purge(&mut self, vmid: u32) {
        self.0.retain(|_, job| {
            for list in ["vmid", "exclude"] {
                let without = |ids: &str| {
                    split_list(ids).into_iter().filter(|id| *id != vmid.to_string()).collect::<Vec<_>>().join(",")
                };
                job.entry(list.into()).and_modify(|ids| *ids = without(ids));
            }
            job.retain(|name, ids| name != "exclude" || !ids.is_empty());
            job.get("vmid").is_none_or(|ids| !ids.is_empty())
        });
    }
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/backup", list);
    registry.route("POST /cluster/backup", create);
    registry.route("GET /cluster/backup/{id}", |state, call| {
        let id = call.require("id")?;
        Ok(describe(id, state.settings.backup_jobs.0.get(id).ok_or_else(|| no_such_job(id))?))
    });
    registry.route("PUT /cluster/backup/{id}", update);
    registry.route("DELETE /cluster/backup/{id}", |state, call| {
        let id = call.require("id")?;
        state.settings.backup_jobs.0.remove(id).map(|_| Value::Null).ok_or_else(|| no_such_job(id).prefixed(""))
    });
    let count = |most: u32| json!({"type": "integer", "minimum": 1, "maximum": most, "optional": 1});
    registry.property_format(
        "backup-performance",
        json!({"max-workers": count(256), "pbs-entries-max": count(u32::MAX)}),
        |_| Ok(()),
    );
    let fleecing = json!({
        "enabled": {"type": "boolean", "default_key": 1, "optional": 1},
        "storage": {"format": "pve-storage-id", "optional": 1},
    });
    registry.property_format("backup-fleecing", fleecing, |fleecing| {
        ensure(fleecing.get("enabled").is_none_or(|on| on == "0") || fleecing.contains_key("storage"), || {
            "'storage' parameter is required when 'enabled' is set".into()
        })
    });
    registry.format("pve-day-of-week", |day| {
        ensure(["mon", "tue", "wed", "thu", "fri", "sat", "sun"].contains(&day), || format!("invalid day '{day}'"))
    });
    registry.loader(load);
}

fn no_such_job(id: &str) -> Error {
    Error::param("id", format!("No such job '{id}'"))
}

fn describe(id: &str, job: &Section) -> Value {
    let mut row = sections::to_json(job, NUMERIC);
    for (name, value) in job {
        match name.as_str() {
            "prune-backups" | "performance" | "fleecing" => {
                row[name] = props_to_json(value, Some("enabled"), &["enabled", "keep-all"])
            }
            "exclude-path" => row[name] = value.lines().collect(),
            _ => {}
        }
    }
    row["id"] = id.into();
    row["type"] = "vzdump".into();
    row["enabled"] = u8::from(row["enabled"] != 0).into();
    row
}

fn list(state: &mut State, _: &Call) -> Result<Value> {
    let row = |(id, job): (&String, &Section)| {
        let mut row = describe(id, job);
        row["next-run"] = state.now().next_multiple_of(24 * 60 * 60).into();
        row
    };
    Ok(state.settings.backup_jobs.0.iter().map(row).collect())
}

/// The options of a request, once the caller is known to be allowed them.
fn values(state: &State, call: &Call) -> Result<Section> {
    let touched = |name: &&str| call.has(name) || call.list("delete").contains(name);
    if let Some(name) = ["tmpdir", "dumpdir", "script"].into_iter().find(touched).filter(|_| !call.is_root()) {
        return Err(Error::param(name, "Only root may set this option."));
    }
    if let Some(storage) = call.get("storage").or((call.method == "POST").then_some("local")) {
        state.access.check(&call.user, &format!("/storage/{storage}"), &["Datastore.Allocate"])?;
    }
    if let Some(pool) = call.get("pool") {
        state.access.check_pool_exists(pool)?;
        state.access.check(&call.user, &format!("/pool/{pool}"), &["VM.Backup"])?;
    }
    let is_unknown = |variable: &&str| !["cluster", "guestname", "node", "vmid"].contains(variable);
    let opened = call.get("notes-template").unwrap_or_default().split("{{").skip(1);
    if let Some(variable) = opened.filter_map(|rest| Some(rest.split_once("}}")?.0)).find(is_unknown) {
        return Err(Error::param("notes-template", format!("found unknown: variable '{variable}'")).prefixed(""));
    }
    let mut values = call.scalars_except(&["id", "delete", "starttime", "dow"]);
    if let Some(time) = call.get("starttime") {
        if call.has("schedule") {
            return Err(Error::param("starttime", "'starttime' and 'schedule' cannot both be set"));
        }
        values.insert("schedule".into(), format!("{} {time}", call.list("dow").join(",")).trim().into());
    }
    for name in ["vmid", "exclude", "mailto"] {
        values.entry(name.into()).and_modify(|list| *list = call.list(name).join(","));
    }
    if call.has("exclude-path") {
        values.insert("exclude-path".into(), call.array("exclude-path").join("\n"));
    }
    Ok(values)
}

fn is_set(job: &Section, name: &str) -> bool {
    job.get(name).is_some_and(|value| !matches!(value.as_str(), "" | "0"))
}

fn check_conflicts(job: &Section) -> Result<()> {
    match ["all", "exclude", "pool"].into_iter().find(|other| is_set(job, other) && is_set(job, "vmid")) {
        Some(other) => Err(Error::param(other, "option conflicts with option 'vmid'").prefixed("")),
        None => Ok(()),
    }
}

/// A job selects its guests in exactly one way.
fn check_selection(job: &mut Section) -> Result<()> {
    check_conflicts(job)?;
    if job.contains_key("exclude") && !is_set(job, "pool") {
        job.insert("all".into(), "1".into());
    }
    if !["vmid", "all", "pool", "stop"].iter().any(|name| is_set(job, name)) {
        return Err(Error::param("vmid", "property is missing").prefixed(""));
    }
    Ok(())
}

fn create(state: &mut State, call: &Call) -> Result<Value> {
    let mut job = values(state, call)?;
    if !job.contains_key("schedule") {
        return Err(Error::param("schedule", "neither 'starttime' nor 'schedule' were set"));
    }
    let id = call.get("id").map_or_else(|| uuid(&mut state.rng), String::from);
    ensure(!state.settings.backup_jobs.0.contains_key(&id), || format!("Job '{id}' already exists"))?;
    check_selection(&mut job)?;
    state.settings.backup_jobs.0.insert(id, job);
    Ok(Value::Null)
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let (values, mut unset) = (values(state, call)?, call.list("delete"));
    check_conflicts(&values)?;
    ensure(!values.is_empty() || !unset.is_empty(), || "no options specified".into())?;
    let Some(stored) = state.settings.backup_jobs.0.get_mut(call.require("id")?) else { fail!("no such vzdump job") };
    let known = |name: &str| {
        name != "enabled" && NUMERIC.split_whitespace().chain(TEXTUAL.split_whitespace()).any(|own| own == name)
    };
    if let Some(name) = unset.iter().find(|name| !known(name)) {
        return Err(Error::param("delete", format!("unknown option '{name}'")).prefixed(""));
    }
    let mut job = stored.clone();
    job.retain(|name, _| !unset.contains(&name.as_str()));
    job.extend(values);
    unset = match () {
        () if call.has("vmid") => vec!["all", "exclude", "pool"],
        () if call.flag("all") => vec!["vmid", "pool"],
        () if job.contains_key("pool") => vec!["vmid", "all", "exclude"],
        () => Vec::new(),
    };
    job.retain(|name, _| !unset.contains(&name.as_str()));
    check_selection(&mut job)?;
    *stored = job;
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for row in snapshot.get("/cluster/backup").map_or(&[][..], items) {
        let mut job = sections::from_json(row, &["id", "type", "next-run"]);
        job.entry("exclude-path".into()).and_modify(|paths| *paths = paths.replace(';', "\n"));
        state.settings.backup_jobs.0.insert(text(&row["id"]), job);
    }
    Ok(())
}
