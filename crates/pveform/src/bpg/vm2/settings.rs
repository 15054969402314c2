//! Lowers and lifts attributes that have no defaults, where null stands for a key that Proxmox does not have.

use pve_guest::{Kind, Observed, Properties, Setting, Spec, Want, keys};

use crate::guest::binding;
use crate::prelude::*;

/// Adds each key that `state` gives a value. Of a property string it then describes every part that the table has.
pub fn lower(table: &Table, state: &Value, spec: &mut Spec) -> Result<()> {
    let mut fields = table.api_fields(state);
    fields.retain(|(field, _)| !field.api.unsent);
    for (field, value) in &fields {
        let key = field.api_key();
        let written = |(other, value): &(&Field, &Value)| other.api_key() == key && value.is_set();
        if value.has_unknown() || !fields.iter().any(written) {
            continue;
        }
        let text = field.to_api(value, &Value::Null)?.pop();
        let Some(part) = field.api.part else {
            spec.set(key, text.unwrap_or_default());
            continue;
        };
        let blank = Want::Set(Setting::Properties(Properties::new()));
        if let Want::Set(Setting::Properties(parts)) = spec.settings.entry(key.to_owned()).or_insert(blank) {
            parts.insert(part.to_owned(), text);
        }
    }
    Ok(())
}

/// `shape` with what `guest` has for each attribute that is not null there, or for `everything`.
pub fn lift(table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
    let mut object = shape.or(&Value::empty()).clone();
    for field in table.fields().iter().filter(|field| !field.api.unsent) {
        let prior = &shape[&*field.name];
        let found = match field.shape.table() {
            _ if prior.is_null() && !everything => continue,
            Some(inner) => Some(lift(inner, guest, prior, everything))
                .filter(|found| prior.is_set() || found.entries().any(|(_, value)| *value != Value::List(Vec::new())))
                .into(),
            None => read(field, guest, field.api_key(), field.api.part, prior),
        };
        object.set(&*field.name, found);
    }
    object
}

/// One key of `guest`, or one `part` of it. What Proxmox implies is shown only where it was asked for.
pub fn read(field: &Field, guest: &Observed, key: &str, part: Option<&str>, prior: &Value) -> Value {
    let properties = guest.properties(key);
    let stored = part.map_or(guest.get(key), |part| properties.get(part));
    let implied = keys::implied(Kind::Vm, key, part);
    let raw = match prior {
        Value::Null if field.is_computed() => stored,
        Value::Null => stored.filter(|_| stored != implied),
        _ => stored.or(implied),
    };
    field.read_api(&raw.into(), prior)
}

/// `object` as the properties of one slot.
pub fn properties(table: &Table, attribute: &str, object: &Value) -> Result<Properties> {
    binding::properties(super::slots::inner(table, attribute).unwrap_or(table), object)
}
