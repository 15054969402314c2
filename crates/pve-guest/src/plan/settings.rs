//! Finds the settings that really differ, and the least that has to be written for them.

use pve::PropertyString;

use super::{Edit, Work};
use crate::{Kind, Observed, Problem, Properties, Setting, Spec, Want, keys};

pub(super) fn compare(spec: &Spec, guest: &Observed, work: &mut Work) -> Result<(), Problem> {
    let kind = guest.place.kind;
    for (key, want) in &spec.settings {
        let (current, literal) = (guest.get(key), spec.spelled_out.contains(key.as_str()));
        match want {
            Want::Keep => {}
            Want::Absent if current.is_none() || !literal && keys::same(kind, key, None, current, None) => {}
            Want::Absent => work.edit.put(key, None),
            Want::Set(Setting::Text(text))
                if current == Some(text) || !literal && keys::same(kind, key, None, current, Some(text)) => {}
            Want::Set(Setting::Text(text)) => work.edit.put(key, Some(text.clone())),
            Want::Set(Setting::Properties(wanted)) => {
                let mut properties = guest.properties(key);
                let changed = merge(kind, key, &mut properties, wanted)?;
                if changed || literal && current.is_some_and(|text| text != text_of(key, &properties)) {
                    work.edit.put(key, Some(text_of(key, &properties)).filter(|text| !text.is_empty()));
                }
            }
        }
    }
    let unnamed = spec.owned.iter().flat_map(|family| guest.slots(family));
    for slot in unnamed.filter(|slot| !keys::is_volume_slot(slot) && !spec.settings.contains_key(*slot)) {
        work.edit.put(slot, None);
    }
    match spec.password {
        Want::Set(_) => work.edit.put("cipassword", Some(Edit::PASSWORD.to_owned())),
        Want::Absent if guest.get("cipassword").is_some() => work.edit.put("cipassword", None),
        _ => {}
    }
    Ok(())
}

/// Proxmox keeps these two as they are sent. Other tools read a start order only by its name, and whether the agent
/// is enabled only from the first character.
fn text_of(key: &str, properties: &PropertyString) -> String {
    if !matches!(key, "agent" | "startup") {
        return properties.to_string();
    }
    let named = properties.iter().filter(|(name, _)| *name != "enabled").map(|(name, value)| format!("{name}={value}"));
    let parts: Vec<String> = properties.get("enabled").map(str::to_owned).into_iter().chain(named).collect();
    parts.join(",")
}

/// Brings `wanted` into `properties`, keeping every other key, and says whether anything changed.
pub(super) fn merge(
    kind: Kind,
    key: &str,
    properties: &mut PropertyString,
    wanted: &Properties,
) -> Result<bool, Problem> {
    let mut changed = false;
    for (name, value) in wanted {
        let same = |other| keys::same(kind, key, Some(name), value.as_deref(), other);
        if same(properties.get(name)) {
            continue;
        }
        changed = true;
        match value {
            Some(value) if !same(None) => put(key, properties, name, value)?,
            _ => drop(properties.remove(name)),
        }
    }
    // These two are required as soon as their strings hold anything at all.
    let required = match (kind, key) {
        (Kind::Vm, "agent") => Some(("enabled", "0")),
        (Kind::Vm, "memory") => Some(("current", "512")),
        _ => None,
    };
    if let Some((name, implied)) = required.filter(|(name, _)| changed && properties.get(name).is_none()) {
        put(key, properties, name, implied)?;
    }
    Ok(changed)
}

pub(super) fn put(key: &str, properties: &mut PropertyString, name: &str, value: &str) -> Result<(), Problem> {
    properties
        .set(name, value)
        .map_err(|error| Problem::new(key, format!("Proxmox cannot store the {name} of {key}"), error.to_string()))
}

/// The properties whose text differs, which is how Proxmox decides what it can apply to a running guest.
pub(super) fn differing(kind: Kind, key: &str, before: &str, after: &str) -> Vec<String> {
    let (before, after) = (keys::parse(kind, key, before), keys::parse(kind, key, after));
    let names = before.iter().chain(after.iter()).map(|(name, _)| name);
    names.filter(|name| before.get(name) != after.get(name)).map(str::to_owned).collect()
}
