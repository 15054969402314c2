//! IP sets. An entry is normalised when it is added, and later found only by that text.

use serde_json::Value;

use super::checks::{alias_name, network, resolve};
use super::{Scope, digest, file, list_named, post_named, with_digest};
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::network::{demand, value};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Section, to_json};
use crate::util::check_digest;

pub fn register(registry: &mut Registry, base: &str) {
    let (list, set) = (format!("{base}/ipset"), format!("{base}/ipset/{{name}}"));
    registry.route(&format!("GET {list}"), |state, call| Ok(list_named(&file(state, &call.path).sets, "name")));
    registry.route(&format!("POST {list}"), |state, call| {
        post_named(&mut file(state, &call.path).sets, call, "name", "IPSet")
    });
    registry.route(&format!("GET {set}"), |state, call| {
        let all = entries(state, call)?;
        Ok(with_digest(all, all.iter().map(|entry| to_json(entry, "nomatch"))))
    });
    registry.route(&format!("POST {set}"), add);
    registry.route(&format!("DELETE {set}"), |state, call| {
        let name = call.require("name")?;
        ensure(entries(state, call)?.is_empty() || call.flag("force"), || format!("IPSet '{name}' is not empty"))?;
        file(state, &call.path).sets.remove(name);
        Ok(Value::Null)
    });
    registry.route(&format!("GET {set}/{{cidr}}"), |state, call| {
        let all = entries(state, call)?;
        let mut row = to_json(&all[position(all, call)?], "nomatch");
        row["digest"] = digest(all).into();
        Ok(row)
    });
    registry.route(&format!("PUT {set}/{{cidr}}"), |state, call| {
        let all = entries(state, call)?;
        let position = position(all, call)?;
        all[position] = entry(call, call.require("cidr")?);
        Ok(Value::Null)
    });
    registry.route(&format!("DELETE {set}/{{cidr}}"), |state, call| {
        entries(state, call)?.retain(|entry| Some(value(entry, "cidr")) != call.get("cidr"));
        Ok(Value::Null)
    });
}

fn entries<'a>(state: &'a mut State, call: &Call) -> Result<&'a mut Vec<Section>> {
    let name = call.require("name")?;
    let Some(set) = file(state, &call.path).sets.get_mut(name) else { fail!("no such IPSet '{name}'") };
    if call.has("digest") {
        check_digest(&digest(&set.members), call.get("digest"))?;
    }
    Ok(&mut set.members)
}

fn position(entries: &[Section], call: &Call) -> Result<usize> {
    let found = entries.iter().position(|entry| Some(value(entry, "cidr")) == call.get("cidr"));
    found.ok_or_else(|| Error::param("cidr", "no such IP/Network"))
}

fn add(state: &mut State, call: &Call) -> Result<Value> {
    let given = call.require("cidr")?;
    if alias_name(given).is_some() {
        resolve(&state.network.firewall, &Scope::of(&call.path), given)?;
    }
    // A bare address keeps its spelling (pve-firewall, `clean_cidr`).
    let cidr = match network(given).filter(|_| given.contains('/')) {
        Some(host) if host.prefix_len() == host.max_prefix_len() => host.addr().to_string(),
        Some(network) => network.trunc().to_string(),
        None => given.into(),
    };
    demand(!cidr.ends_with("/0"), "cidr", "a zero prefix is not allowed in ipset entries")?;
    let all = entries(state, call)?;
    match all.binary_search_by(|entry| value(entry, "cidr").cmp(&cidr)) {
        Ok(_) => {
            return Err(Error::param("cidr", format!("address '{cidr}' already exists")));
        }
        Err(place) => all.insert(place, entry(call, &cidr)),
    }
    Ok(Value::Null)
}

fn entry(call: &Call, cidr: &str) -> Section {
    let comment = call.get("comment").unwrap_or_default().trim();
    let nomatch = if call.flag("nomatch") { "1" } else { "" };
    [("cidr", cidr), ("comment", comment), ("nomatch", nomatch)].map(|(key, value)| (key.into(), value.into())).into()
}
