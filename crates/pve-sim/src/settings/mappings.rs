//! Names for PCI devices, USB devices and directories, which differ from node to node.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::Result;
use crate::props;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Rules, Section};
use crate::util::{check_digest, items, sha1, text};

const KINDS: [&str; 3] = ["pci", "usb", "dir"];

#[derive(Debug)]
pub struct Mapping {
    /// One property string for each device, as written.
    pub map: Vec<String>,
    options: Section,
}

pub fn register(registry: &mut Registry) {
    for kind in KINDS {
        let failed = move |action: &str| {
            format!("{action} {} mapping failed: ", if kind == "dir" { "directory" } else { "hardware" })
        };
        let all = format!("/cluster/mapping/{kind}");
        registry.route(&format!("GET {all}"), move |state, call| list(state, call, kind));
        registry.route(&format!("GET {all}/{{id}}"), move |state, call| read(state, kind, call.require("id")?));
        registry.route(&format!("POST {all}"), move |state, call| {
            check_directories(state, call, kind)?;
            create(state, call, kind).map_err(|error| error.prefixed(failed("create")))
        });
        registry.route(&format!("PUT {all}/{{id}}"), move |state, call| {
            check_directories(state, call, kind)?;
            update(state, call, kind).map_err(|error| error.prefixed(failed("update")))
        });
        registry.route(&format!("DELETE {all}/{{id}}"), move |state, call| {
            state.settings.mappings.remove(&(kind.into(), call.require("id")?.into()));
            Ok(Value::Null)
        });
    }
    registry.format("pve-storage-path-in-property-string", |path| {
        ensure(path.starts_with('/') && !path.contains([';', ',', '=', '(', ')']), || {
            "Value does not look like a valid absolute path. These symbols are currently not allowed in path: ;,=()"
                .into()
        })
    });
    registry.loader(load);
}

fn digest(state: &State, kind: &str) -> String {
    sha1(&format!("{:?}", Vec::from_iter(state.settings.mappings.iter().filter(|((own, _), _)| own == kind))))
}

fn list(state: &mut State, call: &Call, kind: &str) -> Result<Value> {
    let privileges = ["Mapping.Audit", "Mapping.Use", "Mapping.Modify"];
    let visible = |(own, id): &&(String, String)| {
        own == kind && state.access.may_any(&call.user, &format!("/mapping/{kind}/{id}"), &privileges)
    };
    let row = |(_, id): &(String, String)| {
        let mut row = read(state, kind, id)?;
        row["id"] = id.as_str().into();
        if let Some(node) = call.get("check-node") {
            let mut parts =
                crate::util::items(&row["map"]).iter().filter_map(Value::as_str).flat_map(|entry| entry.split(','));
            let is_mapped = parts.any(|part| part.strip_prefix("node=") == Some(node));
            let warning =
                (!is_mapped).then(|| json!({"severity": "warning", "message": format!("No mapping for node {node}.")}));
            row[if kind == "usb" { "errors" } else { "checks" }] = warning.into_iter().collect();
        }
        Ok(row)
    };
    state.settings.mappings.keys().filter(visible).map(row).collect()
}

fn read(state: &State, kind: &str, id: &str) -> Result<Value> {
    let Some(mapping) = state.settings.mappings.get(&(kind.into(), id.into())) else {
        fail!("mapping '{id}' not found")
    };
    let mut row = sections::to_json(&mapping.options, "mdev live-migration-capable");
    row["map"] = json!(mapping.map);
    row["type"] = kind.into();
    row["digest"] = digest(state, kind).into();
    Ok(row)
}

/// A directory must exist if it is on the node that takes the request. Those that do are a Debian system's own, and
/// whatever lies in or above a storage.
fn check_directories(state: &State, call: &Call, kind: &str) -> Result<()> {
    let mut nodes = BTreeSet::new();
    for entry in call.array("map").into_iter().filter(|_| kind == "dir") {
        let entry = props::parse(entry, None)?;
        let (Some(node), Some(path)) = (entry.get("node"), entry.get("path")) else {
            continue;
        };
        let usual = ["/etc", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/usr", "/var"];
        let storages = state.storage.definitions.values().filter_map(|storage| storage.path());
        let exists = usual.into_iter().chain(storages).any(|known| std::path::Path::new(path).starts_with(known));
        ensure(exists || node != call.node(), || format!("Path {path} does not exist"))?;
        ensure(nodes.insert(node.clone()), || format!("Node '{node}' is specified 2 times."))?;
    }
    Ok(())
}

fn create(state: &mut State, call: &Call, kind: &str) -> Result<Value> {
    let id = call.require("id")?;
    ensure(read(state, kind, id).is_err(), || format!("{kind} ID '{id}' already defined"))?;
    let mapping = Mapping { map: map(call)?, options: call.scalars_except(&["id", "map"]) };
    state.settings.mappings.insert((kind.into(), id.into()), mapping);
    Ok(Value::Null)
}

fn update(state: &mut State, call: &Call, kind: &str) -> Result<Value> {
    let id = call.require("id")?;
    check_digest(&digest(state, kind), call.get("digest"))?;
    let Some(mapping) = state.settings.mappings.get_mut(&(kind.into(), id.into())) else {
        fail!("{kind} ID '{id}' does not exist")
    };
    let map = map(call)?;
    let rules =
        Rules(if kind == "pci" { "map description? mdev? live-migration-capable?" } else { "map description?" });
    rules.update(
        &mut mapping.options,
        call.scalars_except(&["id", "map", "digest", "delete"]),
        &call.list("delete"),
    )?;
    mapping.map = map;
    Ok(Value::Null)
}

fn map(call: &Call) -> Result<Vec<String>> {
    ensure(call.has("map"), || "missing value for required option 'map'".into())?;
    Ok(call.array("map").into_iter().map(String::from).collect())
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for kind in KINDS {
        for row in snapshot.get(&format!("/cluster/mapping/{kind}")).map_or(&[][..], items) {
            let options = sections::from_json(row, &["id", "map", "type", "digest"]);
            let mapping = Mapping { map: items(&row["map"]).iter().map(text).collect(), options };
            state.settings.mappings.insert((kind.into(), text(&row["id"])), mapping);
        }
    }
    Ok(())
}
