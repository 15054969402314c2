//! Aliases: names for addresses, which are looked up without regard to case.

use serde_json::Value;

use super::checks::ip_version;
use super::{digest, file, with_digest};
use crate::call::Call;
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::network::{demand, value};
use crate::registry::Registry;
use crate::sections::{Section, to_json};
use crate::util::check_digest;

pub fn register(registry: &mut Registry, base: &str) {
    registry.route(&format!("GET {base}/aliases"), |state, call| {
        let aliases = &file(state, &call.path).aliases;
        Ok(with_digest(aliases, aliases.values().map(row)))
    });
    registry.route(&format!("GET {base}/aliases/{{name}}"), |state, call| {
        let alias = file(state, &call.path).aliases.get(&call.require("name")?.to_lowercase());
        alias.map(row).ok_or_else(|| Error::param("name", "no such alias"))
    });
    registry.route(&format!("POST {base}/aliases"), write);
    registry.route(&format!("PUT {base}/aliases/{{name}}"), write);
    registry.route(&format!("DELETE {base}/aliases/{{name}}"), |state, call| {
        let aliases = &mut file(state, &call.path).aliases;
        check_digest(&digest(aliases), call.get("digest"))?;
        aliases.remove(&call.require("name")?.to_lowercase());
        Ok(Value::Null)
    });
}

fn row(alias: &Section) -> Value {
    let mut row = to_json(alias, "");
    row["ipversion"] = ip_version(value(alias, "cidr")).into();
    row
}

fn write(state: &mut State, call: &Call) -> Result<Value> {
    let aliases = &mut file(state, &call.path).aliases;
    check_digest(&digest(aliases), call.get("digest"))?;
    let (given, cidr) = (call.require("name")?, call.require("cidr")?);
    let (old, is_new) = (given.to_lowercase(), call.method == "POST");
    demand(is_new || aliases.contains_key(&old), "name", "no such alias")?;
    let name = call.get("rename").filter(|new| new.to_lowercase() != old).unwrap_or(given);
    let key = name.to_lowercase();
    let taken = aliases.contains_key(&key) && (is_new || key != old);
    demand(!taken, "name", format!("alias '{name}' already exists"))?;
    let cidr = cidr.trim_end_matches(if ip_version(cidr) == 6 { "/128" } else { "/32" });
    let alias = [("name", name), ("cidr", cidr), ("comment", call.get("comment").unwrap_or_default().trim())];
    aliases.remove(&old);
    aliases.insert(key, alias.map(|(key, value)| (key.into(), value.into())).into());
    Ok(Value::Null)
}
