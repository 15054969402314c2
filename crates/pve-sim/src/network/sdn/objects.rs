//! Lists, reads and writes SDN objects of every kind. A write that fails its checks changes nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Config, Kind, checks};
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::network::value;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::Section;
use crate::util::{check_digest, split_list};

type Handler = fn(Kind, &mut State, &Call) -> Result<Value>;

pub fn register(registry: &mut Registry) {
    for kind in Kind::ALL {
        let (collection, key) = kind.address();
        let (all, one) = (format!("/cluster/sdn/{collection}"), format!("/cluster/sdn/{collection}/{{{key}}}"));
        let routes: [(_, _, Handler); 5] = [
            ("GET", &all, list),
            ("GET", &one, read),
            ("POST", &all, create),
            ("PUT", &one, update),
            ("DELETE", &one, delete),
        ];
        for (method, path, handler) in routes {
            let route = format!("{method} {path}");
            registry.route(&route, move |state, call| handler(kind, state, call)).since_9 = kind.is_of_fabric();
            registry.params_since_9(&route, &["lock-token", "fabric"]);
        }
    }
    registry.route("GET /cluster/sdn/fabrics/node", |state, call| list(Kind::FabricNode, state, call)).since_9();
    let everything = |state: &mut State, call: &Call| {
        Ok(json!({"fabrics": list(Kind::Fabric, state, call)?, "nodes": list(Kind::FabricNode, state, call)?}))
    };
    registry.route("GET /cluster/sdn/fabrics/all", everything).since_9();
}

fn list(kind: Kind, state: &mut State, call: &Call) -> Result<Value> {
    let sdn = &state.network.sdn;
    let parent = match kind {
        Kind::Subnet => existing(&sdn.desired, Kind::Vnet, call.require("vnet")?).map(|_| "vnet")?,
        Kind::FabricNode => "fabric_id",
        _ => "type",
    };
    let ids: BTreeSet<_> = sdn.desired.all(kind).chain(sdn.running.all(kind)).map(|(id, _)| id).collect();
    let is_shown = |id: &&str| {
        sdn.desired.get(kind, id).or(sdn.running.get(kind, id)).is_some_and(|section| {
            call.get(parent).is_none_or(|wanted| value(section, parent) == wanted)
                && state.access.may_any(&call.user, &acl_path(kind, id, section), &["SDN.Audit", "SDN.Allocate"])
        })
    };
    let digest = sdn.digest(kind);
    Ok(ids.into_iter().filter(is_shown).filter_map(|id| sdn.view(kind, id, call, &digest)).collect())
}

fn read(kind: Kind, state: &mut State, call: &Call) -> Result<Value> {
    let (sdn, id) = (&state.network.sdn, id(kind, call)?);
    check_vnet_access(kind, state, call, &["SDN.Audit", "SDN.Allocate"])?;
    sdn.view(kind, &id, call, &sdn.digest(kind)).ok_or_else(|| missing(kind, &id))
}

fn create(kind: Kind, state: &mut State, call: &Call) -> Result<Value> {
    let (mut id, mut section) = (id(kind, call)?, given(kind, call));
    match kind {
        Kind::Vnet => drop(section.insert("type".into(), "vnet".into())),
        Kind::Subnet => {
            check_vnet_access(kind, state, call, &["SDN.Allocate"])?;
            let vnet = existing(&state.network.sdn.desired, Kind::Vnet, call.require("vnet")?)?;
            id = format!("{}-{}", value(vnet, "zone"), id.replace('/', "-"));
        }
        _ => {}
    }
    if let Some(rules) = checks::rules(kind, &section)? {
        rules.check_new(&without_type(&section))?;
    }
    if kind == Kind::Zone && value(&section, "type") == "evpn" {
        let [a, b, c, _] = state.rng.u32(..).to_be_bytes();
        section.entry("mac".into()).or_insert(format!("BC:24:11:{a:02X}:{b:02X}:{c:02X}"));
    }
    edit(kind, state, call, "create", |config| {
        ensure(config.get(kind, &id).is_none(), || match kind {
            Kind::Fabric => format!("fabric '{id}' already exists in config"),
            Kind::FabricNode => format!("node '{id}' already exists in config"),
            _ => format!("sdn {} object ID '{id}' already defined", kind.key()),
        })?;
        checks::written(config, kind, &id, &section, &section)?;
        config.0.insert((kind, id), section);
        Ok(())
    })
}

fn update(kind: Kind, state: &mut State, call: &Call) -> Result<Value> {
    check_vnet_access(kind, state, call, &["SDN.Allocate"])?;
    let (id, given, digest) = (id(kind, call)?, given(kind, call), state.network.sdn.digest(kind));
    edit(kind, state, call, "update", |config| {
        check_digest(&digest, call.get("digest"))?;
        let mut section = existing(config, kind, &id)?.clone();
        let unset = call.list("delete");
        if let Some(rules) = checks::rules(kind, &section)? {
            rules.update(&mut section, given.clone(), &unset)?;
        } else {
            ensure(call.get("protocol").is_none_or(|own| own == value(&section, "protocol")), || {
                "protocol mismatch".into()
            })?;
            section.extend(given.clone());
            section.retain(|key, _| !unset.contains(&key.as_str()));
        }
        checks::written(config, kind, &id, &section, &given)?;
        config.0.insert((kind, id), section);
        Ok(())
    })
}

fn delete(kind: Kind, state: &mut State, call: &Call) -> Result<Value> {
    check_vnet_access(kind, state, call, &["SDN.Allocate"])?;
    let id = id(kind, call)?;
    edit(kind, state, call, "delete", |config| {
        existing(config, kind, &id)?;
        checks::unused(config, kind, &id)?;
        config.0.retain(|(own, name), section| {
            let is_member = kind == Kind::Fabric && value(section, "fabric_id") == id;
            !(is_member || *own == kind && *name == id)
        });
        Ok(())
    })
}

fn edit(
    kind: Kind,
    state: &mut State,
    call: &Call,
    verb: &str,
    change: impl FnOnce(&mut Config) -> Result<()>,
) -> Result<Value> {
    let sdn = &mut state.network.sdn;
    let noun = if kind.is_of_fabric() { "fabric" } else { kind.key() };
    let outcome = sdn.check_lock(call).and_then(|()| change(&mut sdn.desired));
    outcome.map(|()| Value::Null).map_err(|error| error.prefixed(format!("{verb} sdn {noun} object failed: ")))
}

fn id(kind: Kind, call: &Call) -> Result<String> {
    let own = call.require(kind.key())?;
    Ok(call.get("fabric_id").map_or(own.into(), |fabric| format!("{fabric}_{own}")))
}

/// The settings in a request, as they will read back.
fn given(kind: Kind, call: &Call) -> Section {
    let key = if kind == Kind::FabricNode { "" } else { kind.key() };
    let mut section = call.scalars_except(&[key, "delete", "digest", "lock-token"]);
    for key in ["dhcp-range", "interfaces"].into_iter().filter(|key| call.has(key)) {
        section.insert(key.into(), call.array(key).join("\n"));
    }
    for key in ["nodes", "exitnodes"].into_iter().filter(|key| call.has(key)) {
        let sorted: BTreeSet<_> = split_list(value(&section, key)).into_iter().collect();
        section.insert(key.into(), Vec::from_iter(sorted).join(","));
    }
    section.retain(|_, value| !value.is_empty());
    section
}

fn without_type(section: &Section) -> Section {
    let mut options = section.clone();
    options.remove("type");
    options
}

/// Calls on a vnet or below it first look it up in the desired configuration.
fn check_vnet_access(kind: Kind, state: &State, call: &Call, privileges: &[&str]) -> Result<()> {
    if !matches!(kind, Kind::Vnet | Kind::Subnet) {
        return Ok(());
    }
    let name = call.require("vnet")?;
    let vnet = existing(&state.network.sdn.desired, Kind::Vnet, name)?;
    state.access.check_any(&call.user, &acl_path(Kind::Vnet, name, vnet), privileges)
}

fn acl_path(kind: Kind, id: &str, section: &Section) -> String {
    match kind {
        Kind::Vnet => format!("/sdn/zones/{}/{id}", value(section, "zone")),
        Kind::Subnet => format!("/sdn/zones/{}/{}", id.split('-').next().unwrap_or(id), value(section, "vnet")),
        Kind::Fabric | Kind::FabricNode => {
            format!("/sdn/fabrics/{}", id.split('_').next().unwrap_or(id))
        }
        _ => format!("/sdn/{}/{id}", kind.address().0),
    }
}

pub(super) fn existing<'a>(config: &'a Config, kind: Kind, id: &str) -> Result<&'a Section> {
    config.get(kind, id).ok_or_else(|| missing(kind, id))
}

fn missing(kind: Kind, id: &str) -> Error {
    Error::new(match (kind, id.split_once('_')) {
        (Kind::Vnet | Kind::Subnet, _) => format!("sdn {} '{id}' does not exist", kind.key()),
        (Kind::FabricNode, Some((fabric, node))) => {
            format!("node '{node}' does not exist in fabric '{fabric}'")
        }
        (Kind::Fabric, _) => format!("fabric '{id}' does not exist in configuration"),
        _ => format!("sdn '{id}' does not exist"),
    })
}
