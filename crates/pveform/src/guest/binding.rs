//! Lowers a table's fields to a guest's settings, and lifts them back.
//!
//! A field's `api` key says where it lives:
//! - a scalar is that key, or with `part` one property of it;
//! - a `flat` block's fields have keys of their own;
//! - any other single block is that key's property string;
//! - a repeated block is that family of slots, by position or by the field that it is `keyed_by`.
//!
//! `local` fields are left to the dialect, but a local `enabled = false` in a block leaves its slot empty.
//! `always_sent` makes a left-out block mean its defaults, and a scalar apply to a clone even at its default.

use pve::PropertyString;
use pve_guest::{Observed, Properties, Setting, Spec, Want, keys};

use crate::prelude::*;

/// What it means to leave something out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    /// The default.
    Default,
    /// A clone's own value, unless it is left out of a block that is written.
    Inherited,
    /// The guest's own value, wherever it is left out. The plan has it unknown, or as the guest has it.
    Untouched,
}

/// Adds what `object` asks for to `spec`. What `earlier` managed is managed still.
pub fn lower(table: &Table, object: &Value, earlier: &Value, silence: Silence, spec: &mut Spec) -> Result<()> {
    for field in bound(table) {
        let (value, earlier) = (&object[&*field.name], &earlier[&*field.name]);
        let Some(inner) = field.shape.table() else {
            if silence != Silence::Inherited
                || field.api.always_sent
                || !is_default(field, value)
                || !is_default(field, earlier)
            {
                lower_scalar(field, value, spec)?;
            }
            continue;
        };
        if value.is_unknown() || (value.is_null() && field.is_computed()) {
            continue;
        }
        if !is_single(field) {
            for (index, item) in value.items().iter().enumerate() {
                spec.settings.insert(slot_of(field, index, item), property_string(inner, item)?);
            }
            continue;
        }
        let item = match (&value[0], silence) {
            (item, _) if item.is_set() => item.clone(),
            (_, Silence::Untouched) if earlier[0].is_set() => {
                Value::object(inner.fields().iter().map(|field| (&*field.name, Value::Unknown)))
            }
            (_, Silence::Default) if field.api.always_sent => inner.with_defaults(Value::empty()),
            (_, Silence::Inherited) if field.api.always_sent && earlier[0].is_set() => {
                inner.with_defaults(Value::empty())
            }
            _ => continue,
        };
        if is_flat(field) {
            lower_flat(inner, &item, &earlier[0], silence, spec)?;
        } else {
            spec.settings.insert(field.api_key().to_owned(), property_string(inner, &item)?);
        }
    }
    Ok(())
}

fn lower_flat(table: &Table, object: &Value, earlier: &Value, silence: Silence, spec: &mut Spec) -> Result<()> {
    let (blocks, scalars): (Vec<_>, Vec<_>) = bound(table).partition(|field| field.shape.table().is_some());
    for field in scalars {
        let name = &*field.name;
        if !(is_inherited(field, &object[name], silence) && is_inherited(field, &earlier[name], silence)) {
            lower_scalar(field, &object[name], spec)?;
        }
    }
    lower(&blocks.into_iter().cloned().collect(), object, earlier, silence, spec)
}

/// Within a block that a clone writes, a key of its own that is left empty stays the template's.
fn is_inherited(field: &Field, value: &Value, silence: Silence) -> bool {
    let whole_key = field.api.part.is_none() || field.api.zero_means_unset;
    silence == Silence::Inherited
        && whole_key
        && !field.is_computed()
        && value.is_zero()
        && matches!(text(field, value), Ok(None))
}

fn lower_scalar(field: &Field, value: &Value, spec: &mut Spec) -> Result<()> {
    let key = field.api_key();
    match (field.api.part, is_kept(field, value)) {
        // Only a block that was removed leaves a computed field null, and what it held goes with it.
        (None, true) if value.is_null() => {}
        (None, true) => drop(spec.settings.insert(key.to_owned(), Want::Keep)),
        (None, false) => spec.set(key, text(field, value)?.unwrap_or_default()),
        (Some(part), kept) => {
            let setting =
                spec.settings.entry(key.to_owned()).or_insert(Want::Set(Setting::Properties(Properties::new())));
            if let (Want::Set(Setting::Properties(properties)), false) = (setting, kept) {
                properties.insert(part.to_owned(), property(field, value)?);
            }
        }
    }
    Ok(())
}

fn property_string(table: &Table, object: &Value) -> Result<Want<Setting>> {
    if is_disabled(table, object) {
        return Ok(Want::Absent);
    }
    Ok(Want::Set(Setting::Properties(properties(table, object)?)))
}

/// `object` as the properties of one string, with those of the flat blocks in it.
pub fn properties(table: &Table, object: &Value) -> Result<Properties> {
    let named =
        table.api_fields(object).into_iter().filter(|(field, value)| !field.api.unsent && !is_kept(field, value));
    named.map(|(field, value)| Ok((field.api_key().to_owned(), property(field, value)?))).collect()
}

fn property(field: &Field, value: &Value) -> Result<Option<String>> {
    let text = text(field, value)?;
    field.check_as_property(text.as_deref().unwrap_or_default())?;
    Ok(text)
}

fn text(field: &Field, value: &Value) -> Result<Option<String>> {
    let values = field.to_api(value, &Value::Null).map_err(|error| error.context(format!("Invalid {}", field.name)))?;
    Ok(values.into_iter().next())
}

/// `shape` with what `guest` has. Only what `shape` manages is shown, unless silence means the defaults.
pub fn lift(table: &Table, guest: &Observed, shape: &Value, silence: Silence) -> Value {
    lift_fields(table, guest, shape, silence, |field, prior| {
        silence == Silence::Inherited && !field.api.always_sent && is_default(field, prior)
    })
}

fn lift_fields(
    table: &Table,
    guest: &Observed,
    shape: &Value,
    silence: Silence,
    hidden: impl Fn(&Field, &Value) -> bool,
) -> Value {
    let mut object = shape.or(&Value::empty()).clone();
    for field in bound(table) {
        let prior = &shape[&*field.name];
        let value = match field.shape.table() {
            None if hidden(field, prior) => continue,
            None => {
                let parsed = field.api.part.map(|part| (part, guest.properties(field.api_key())));
                let raw = parsed
                    .as_ref()
                    .map_or_else(|| guest.get(field.api_key()), |(part, properties)| properties.get(part));
                field.read_api(&raw.into(), prior)
            }
            Some(_) if silence != Silence::Default && prior.is_zero() && !field.is_computed() => {
                continue;
            }
            Some(inner) if is_single(field) => {
                lift_block(field, inner, guest, &prior[0], silence).into_iter().collect()
            }
            Some(inner) => lift_slots(field, inner, guest, prior, silence),
        };
        object.set(&*field.name, value);
    }
    object
}

fn lift_block(field: &Field, table: &Table, guest: &Observed, prior: &Value, silence: Silence) -> Option<Value> {
    let read = |guest: &Observed| match is_flat(field) {
        true => lift_fields(table, guest, prior, silence, |field, prior| is_inherited(field, prior, silence)),
        false => read_slot(table, guest, field.api_key(), prior),
    };
    let found = read(guest);
    if !is_flat(field) && !field.api.always_sent && !field.is_computed() {
        let asks_nothing = || properties(table, prior).is_ok_and(|properties| properties.values().all(Option::is_none));
        let shown =
            guest.get(field.api_key()).is_some() || (prior.is_set() && (is_disabled(table, prior) || asks_nothing()));
        return shown.then_some(found);
    }
    // What Proxmox generates, such as a uuid, is no reason to show a block.
    let is_generated = |field: &Field| field.is_computed() && field.api.absent.is_null();
    let blank = || read(&Observed::new(guest.place.clone()));
    let says_something = |blank: Value| {
        table
            .fields()
            .iter()
            .any(|field| !is_generated(field) && !field.same(Flavour::Sdk, &blank[&*field.name], &found[&*field.name]))
    };
    (prior.is_set() || says_something(blank())).then_some(found)
}

fn lift_slots(field: &Field, table: &Table, guest: &Observed, prior: &Value, silence: Silence) -> Value {
    let all = silence == Silence::Default || field.is_computed();
    let slots = guest.slots(field.api_key());
    if let Some(key) = field.key {
        let prior_of = |slot: &str| prior.items().iter().find(|item| item[key] == slot);
        let shown = slots.into_iter().filter(|slot| all || prior_of(slot).is_some());
        return shown
            .map(|slot| read_slot(table, guest, slot, prior_of(slot).unwrap_or(&Value::Null)).with(key, slot))
            .collect();
    }
    let used = slots.into_iter().filter_map(keys::index).filter(|index| all || *index < prior.items().len());
    let meant_empty = |item: &Value| {
        is_disabled(table, item)
            || properties(table, item).is_ok_and(|properties| properties.values().all(Option::is_none))
    };
    let count =
        used.chain(prior.items().iter().rposition(meant_empty)).max().map_or(0, |last| last + 1).min(MOST_SLOTS);
    (0..count).map(|index| read_slot(table, guest, &format!("{}{index}", field.api_key()), &prior[index])).collect()
}

/// No family has more, so a larger number in a reply must not size a list.
const MOST_SLOTS: usize = 256;

fn read_slot(table: &Table, guest: &Observed, slot: &str, prior: &Value) -> Value {
    let present = guest.get(slot).is_some();
    if !present && is_disabled(table, prior) {
        return prior.clone();
    }
    let mut object = read_properties(table, &guest.properties(slot), prior);
    if has_switch(table) {
        object.set("enabled", present);
    }
    object
}

/// The object that a property string describes. `prior` supplies its local fields, and which flat blocks it has.
pub fn read_properties(table: &Table, properties: &PropertyString, prior: &Value) -> Value {
    let reply = Value::object(properties.iter().map(|(name, value)| (name, value.into())));
    let mut object = table.read_api(&reply, prior);
    for (field, inner) in
        table.fields().iter().filter(|field| is_flat(field)).filter_map(|field| Some((field, field.shape.table()?)))
    {
        if prior[&*field.name].is_zero() && !inner.fields().iter().any(|part| reply[part.api_key()].is_set()) {
            object.take(&field.name);
        }
    }
    object
}

/// The dotted path of the field that is bound to `key`.
pub fn attribute(table: &Table, key: &str) -> Option<String> {
    table.fields().iter().find_map(|field| match field.shape.table() {
        Some(inner) if is_flat(field) => Some(format!("{}.{}", field.name, attribute(inner, key)?)),
        Some(_) if !is_single(field) && keys::index(key).is_some() => {
            (field.api_key() == keys::family(key)).then(|| field.name.to_string())
        }
        _ => (field.api.key.is_some() || !field.api.unsent)
            .then(|| field.name.to_string())
            .filter(|_| field.api_key() == key),
    })
}

/// Plans as the guest has it, or as unknown, whatever `config` leaves out: [`Silence::Untouched`].
pub fn leave_untouched(table: &Table, config: &Value, prior: &Value, planned: &mut Value) {
    for field in table.fields() {
        let name = &*field.name;
        match field.shape.table() {
            Some(inner) => {
                for (index, item) in planned.items_mut(name).iter_mut().enumerate() {
                    let among = |items: &'_ Value| {
                        field
                            .key
                            .map_or(Some(index), |key| items.items().iter().position(|other| other[key] == item[key]))
                    };
                    let [config, prior] = [&config[name], &prior[name]]
                        .map(|items| among(items).map_or(&Value::Null, |index| &items[index]));
                    if config.is_set() {
                        leave_untouched(inner, config, prior, item);
                    }
                }
            }
            None if field.api.unsent || field.presence == Presence::Computed || !config[name].is_null() => {}
            None => planned.set(name, if prior.is_set() { prior[name].clone() } else { Value::Unknown }),
        }
    }
}

fn bound(table: &Table) -> impl Iterator<Item = &Field> {
    table.fields().iter().filter(|field| !field.api.unsent && field.presence != Presence::Computed)
}

fn slot_of(field: &Field, index: usize, item: &Value) -> String {
    field.key.map_or_else(|| format!("{}{index}", field.api_key()), |key| item[key].to_string())
}

fn is_single(field: &Field) -> bool {
    field.max_items == Some(1)
}

fn is_flat(field: &Field) -> bool {
    matches!(field.api.codec, Codec::Flat)
}

fn is_default(field: &Field, value: &Value) -> bool {
    !field.is_computed() && (value.is_null() || *value == field.default || (value.is_zero() && field.default.is_zero()))
}

/// A computed field that has no value leaves the choice to Proxmox.
fn is_kept(field: &Field, value: &Value) -> bool {
    value.has_unknown() || (field.is_computed() && value.is_zero() && value.as_bool().is_none())
}

fn has_switch(table: &Table) -> bool {
    table.field("enabled").is_some_and(|field| field.api.unsent)
}

fn is_disabled(table: &Table, object: &Value) -> bool {
    has_switch(table) && object["enabled"] == false
}
