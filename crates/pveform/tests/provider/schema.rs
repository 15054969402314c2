//! Our schemas against the peers': the same names, shapes and sensitivity. Optional additions are allowed.

use std::collections::BTreeSet;

use pveform::plugin::{Pveform, registrations};
use pveform::table::{Rule, Table};
use tf_plugin::{Attribute, Kind, Provider, Schema, Syntax, Type};

use crate::harness::*;

const SECTIONS: [(Kind, &str); 2] = [(Kind::Resource, "resource_schemas"), (Kind::DataSource, "data_source_schemas")];

fn peers() -> Option<[Json; 2]> {
    Some([read_json(&shared("peers/bpg-schema.json")?), read_json(&shared("peers/telmate-schema.json")?)])
}

fn entries(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

#[test]
fn every_type_has_its_peers_shape() {
    let Some(peers) = peers() else { return };
    let mut faults = Vec::new();
    for peer in &peers {
        for (kind, section) in SECTIONS {
            for (name, theirs) in entries(&peer[section]) {
                if let Some(ours) = Pveform::default().schema(kind, name) {
                    compare(&format!("{kind:?} {name}"), &ours, &theirs["block"], &mut faults);
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_type_of_the_peers_is_served() {
    let Some(peers) = peers() else { return };
    let mut missing = Vec::new();
    for (kind, section) in SECTIONS {
        let names = peers.iter().flat_map(|peer| entries(&peer[section])).map(|(name, _)| name);
        missing.extend(
            names.filter(|name| Pveform::default().schema(kind, name).is_none()).map(|name| format!("{kind:?} {name}")),
        );
    }
    assert!(missing.is_empty(), "{}", missing.join("\n"));
}

#[test]
fn the_provider_block_takes_both_peers_settings() {
    let Some(peers) = peers() else { return };
    let ours = Pveform::default().schema(Kind::Provider, "").unwrap();
    for peer in &peers {
        let block = &peer["provider"]["block"];
        let names = entries(&block["attributes"]).chain(entries(&block["block_types"])).map(|(name, _)| name);
        assert_eq!(names.filter(|name| !ours.attributes.contains_key(*name)).collect::<Vec<_>>(), [""; 0]);
    }
}

/// One object-typed attribute anywhere in a resource stops `network_device { .. }` and its like from parsing.
#[test]
fn attributes_written_as_blocks_keep_parsing() {
    fn any(schema: &Schema, test: fn(&Attribute) -> bool) -> bool {
        let inside = |entry: &Attribute| entry.syntax == Syntax::Block && any(entry.ty.object().unwrap(), test);
        schema.attributes.values().any(|entry| test(entry) || inside(entry))
    }
    let as_blocks = |entry: &Attribute| {
        entry.syntax == Syntax::Plain
            && entry.optional
            && entry.ty.object().is_some()
            && matches!(entry.ty, Type::List(_) | Type::Set(_))
    };
    let breaks_them = |entry: &Attribute| match entry.syntax {
        Syntax::Nested => true,
        Syntax::Plain => entry.ty.object().is_some() && matches!(entry.ty, Type::Object(_) | Type::Map(_)),
        Syntax::Block => false,
    };
    for entry in registrations() {
        let schema = entry.definition().schema();
        assert!(!(any(&schema, as_blocks) && any(&schema, breaks_them)), "{}", entry.name);
    }
}

#[test]
fn tables_are_documented_and_well_formed() {
    fn check(path: &str, table: &Table, faults: &mut BTreeSet<String>) {
        let mut names = BTreeSet::new();
        for field in table.fields() {
            let path = format!("{path}.{}", field.name);
            let broken_rule = field.rules.iter().any(|rule| match rule {
                Rule::Pattern { source, .. } => regex::Regex::new(source).is_err(),
                Rule::ConflictsWith(other) | Rule::Requires(other) => table.field(other).is_none(),
                _ => false,
            });
            let checks = [
                (field.doc.is_empty(), "has no description"),
                (!names.insert(&field.name), "is there twice"),
                (broken_rule, "has a broken rule"),
            ];
            faults.extend(checks.iter().filter(|(failed, _)| *failed).map(|(_, fault)| format!("{path} {fault}")));
            if let Some(inner) = field.shape.table() {
                check(&path, inner, faults);
            }
        }
    }
    let (mut faults, mut names) = (BTreeSet::new(), BTreeSet::new());
    for entry in registrations() {
        assert!(names.insert((entry.kind, entry.name)), "{} is registered twice", entry.name);
        assert_ne!(entry.definition().description, "", "{}", entry.name);
        check(entry.name, &entry.definition().table, &mut faults);
    }
    assert!(faults.is_empty(), "{:#?}", faults.iter().take(50).collect::<Vec<_>>());
}

fn compare(path: &str, ours: &Schema, theirs: &Json, faults: &mut Vec<String>) {
    for (name, theirs) in entries(&theirs["attributes"]).chain(entries(&theirs["block_types"])) {
        let path = format!("{path}.{name}");
        let Some(ours) = ours.attributes.get(name) else {
            faults.push(format!("{path} is missing"));
            continue;
        };
        faults.extend(mismatch(ours, theirs).map(|fault| format!("{path} {fault}")));
        let inner = theirs.get("block").or(theirs.get("nested_type"));
        if let Some((ours, theirs)) = ours.ty.object().zip(inner) {
            compare(&path, ours, theirs, faults);
        }
    }
    let is_new = |name: &str| theirs["attributes"][name].is_null() && theirs["block_types"][name].is_null();
    let demanded = ours.attributes.iter().filter(|(name, entry)| entry.required && is_new(name));
    faults.extend(demanded.map(|(name, _)| format!("{path}.{name} is new, so it cannot be required")));
}

fn mismatch(ours: &Attribute, theirs: &Json) -> Option<String> {
    let nesting = match ours.ty {
        Type::List(_) => "list",
        Type::Set(_) => "set",
        Type::Map(_) => "map",
        _ => "single",
    };
    let same_shape = match ours.syntax {
        Syntax::Plain => theirs["type"] == ours.ty.to_json(),
        Syntax::Nested => theirs["nested_type"]["nesting_mode"] == nesting,
        Syntax::Block => theirs["nesting_mode"] == nesting,
    };
    let has = |flag: &str| theirs[flag] == true;
    let limit = |name: &str| theirs[name].as_u64().unwrap_or(0) as usize;
    let is_block = ours.syntax == Syntax::Block;
    let faults = [
        (!same_shape, "has another shape"),
        (has("sensitive") && !ours.sensitive, "must be sensitive"),
        (has("write_only") != ours.write_only, "differs in being write-only"),
        (has("optional") && !ours.optional, "must be optional"),
        (has("required") && !ours.required && !ours.optional, "must be settable"),
        (has("computed") && !ours.computed, "must be computed"),
        (is_block && ours.min_items > limit("min_items"), "demands more blocks"),
        (is_block && ours.max_items != 0 && !(1..=ours.max_items).contains(&limit("max_items")), "allows fewer blocks"),
    ];
    faults
        .iter()
        .find(|(failed, _)| *failed)
        .map(|(_, fault)| format!("{fault}: the peer has {:.200}", theirs.to_string()))
}
