//! The firewall's files, of the cluster, each node and each guest (pve-firewall, `API2/Firewall`). Nothing is filtered.

mod aliases;
mod checks;
mod rules;
mod sets;

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::{Value, json};

use super::demand;
use crate::call::Call;
use crate::cluster::{Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::captures;
use crate::registry::Registry;
use crate::sections::{Section, from_json, to_json};
use crate::util::{check_digest, items, number, sha1, text};

const CLUSTER: &str = "/cluster/firewall";
const NODE: &str = "/nodes/{node}/firewall";
const GUESTS: [&str; 2] = ["/nodes/{node}/qemu/{vmid}/firewall", "/nodes/{node}/lxc/{vmid}/firewall"];

#[derive(Default)]
pub struct Firewall(BTreeMap<Scope, File>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Cluster,
    Node(String),
    Guest(u32),
}

#[derive(Clone, Default)]
struct File {
    options: Section,
    rules: Vec<Section>,
    groups: BTreeMap<String, Named>,
    sets: BTreeMap<String, Named>,
    /// By name in lower case.
    aliases: BTreeMap<String, Section>,
}

/// A security group with its rules, or an IP set with its entries.
#[derive(Clone, Debug, Default)]
struct Named {
    comment: String,
    members: Vec<Section>,
}

impl Firewall {
    pub fn copy_guest(&mut self, from: u32, to: u32) {
        if let Some(file) = self.0.get(&Scope::Guest(from)).cloned() {
            self.0.insert(Scope::Guest(to), file);
        }
    }

    pub fn remove_guest(&mut self, vmid: u32) {
        self.0.remove(&Scope::Guest(vmid));
    }

    /// The files in which a name used in `scope` is looked up, the nearest first.
    fn visible(&self, scope: &Scope) -> Vec<&File> {
        [scope, &Scope::Cluster].into_iter().filter_map(|scope| self.0.get(scope)).collect()
    }
}

impl Scope {
    fn of(path: &str) -> Self {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "nodes", _, "qemu" | "lxc", vmid, ..] => Self::Guest(vmid.parse().unwrap_or_default()),
            ["", "nodes", node, ..] => Self::Node(node.into()),
            _ => Self::Cluster,
        }
    }
}

pub fn register(registry: &mut Registry) {
    for base in [CLUSTER, NODE].into_iter().chain(GUESTS) {
        registry.route(&format!("GET {base}/options"), options);
        registry.route(&format!("PUT {base}/options"), set_options);
        rules::register(registry, &format!("{base}/rules"));
        if base != NODE {
            aliases::register(registry, base);
            sets::register(registry, base);
            registry.route(&format!("GET {base}/refs"), references);
        }
    }
    rules::register_groups(registry);
    checks::register(registry);
    registry.loader(load);
}

/// The file at `path`. No call checks that its guest exists.
fn file<'a>(state: &'a mut State, path: &str) -> &'a mut File {
    state.network.firewall.0.entry(Scope::of(path)).or_default()
}

fn digest(content: &impl Debug) -> String {
    sha1(&format!("{content:?}"))
}

/// The rows of a list, each with the digest of the whole.
fn with_digest(content: &impl Debug, rows: impl Iterator<Item = Value>) -> Value {
    let digest = digest(content);
    let stamp = |mut row: Value| {
        row["digest"] = json!(digest);
        row
    };
    rows.map(stamp).collect()
}

fn options(state: &mut State, call: &Call) -> Result<Value> {
    let options = &file(state, &call.path).options;
    let mut reply: Value = options.iter().map(|(key, value)| (key, number(value))).collect();
    reply["digest"] = json!(digest(options));
    Ok(reply)
}

fn set_options(state: &mut State, call: &Call) -> Result<Value> {
    let known = match Scope::of(&call.path) {
        Scope::Cluster => "enable ebtables log_ratelimit policy_in policy_out policy_forward",
        Scope::Guest(_) => "enable dhcp ipfilter macfilter ndp radv log_level_in log_level_out policy_in policy_out",
        Scope::Node(_) => {
            "enable log_level_in log_level_out log_level_forward log_nf_conntrack ndp nftables nosmurfs tcpflags \
             nf_conntrack_allow_invalid nf_conntrack_helpers nf_conntrack_max nf_conntrack_tcp_timeout_established \
             nf_conntrack_tcp_timeout_syn_recv protection_synflood protection_synflood_burst \
             protection_synflood_rate smurf_log_level tcp_flags_log_level"
        }
    };
    let options = &mut file(state, &call.path).options;
    check_digest(&digest(options), call.get("digest"))?;
    let unset = call.list("delete");
    for key in &unset {
        demand(known.split(' ').any(|own| own == *key), "delete", format!("no such option '{key}'"))?;
    }
    options.retain(|key, _| !unset.contains(&key.as_str()));
    options.extend(call.scalars_except(&["node", "vmid", "digest", "delete"]));
    Ok(Value::Null)
}

fn references(state: &mut State, call: &Call) -> Result<Value> {
    let mut scopes = vec![(Scope::Cluster, "dc")];
    scopes.extend(call.has("vmid").then(|| (Scope::of(&call.path), "guest")));
    let mut rows = Vec::new();
    for (scope, label) in scopes {
        let file = state.network.firewall.0.entry(scope).or_default();
        let sets = file.sets.iter().map(|(name, set)| ("ipset", "+", name.as_str(), set.comment.as_str()));
        let aliases = file
            .aliases
            .values()
            .map(|alias| ("alias", "", super::value(alias, "name"), super::value(alias, "comment")));
        for (kind, sign, name, comment) in sets.chain(aliases) {
            let row =
                json!({"type": kind, "name": name, "ref": format!("{sign}{name}"), "scope": label, "comment": comment});
            rows.extend(
                call.get("type").is_none_or(|wanted| wanted == kind).then(|| to_json(&from_json(&row, &[]), "")),
            );
        }
    }
    Ok(rows.into())
}

/// The list of groups or of sets, whose names go under `key`.
fn list_named(all: &BTreeMap<String, Named>, key: &str) -> Value {
    let row = |(name, comment): &(&String, &String)| {
        to_json(&[(key.into(), (*name).clone()), ("comment".into(), (*comment).clone())].into(), "")
    };
    let heads = heads(all);
    with_digest(&heads, heads.iter().map(row))
}

fn heads(all: &BTreeMap<String, Named>) -> Vec<(&String, &String)> {
    all.iter().map(|(name, named)| (name, &named.comment)).collect()
}

/// Creates a group or a set, or with `rename` edits one. Names are looked up as given, and read back in lower case.
fn post_named(all: &mut BTreeMap<String, Named>, call: &Call, key: &str, noun: &str) -> Result<Value> {
    let name = call.require(key)?;
    let old = call.get("rename");
    demand(old == Some(name) || !all.contains_key(name), key, format!("{noun} '{name}' already exists"))?;
    let mut named = Named::default();
    if let Some(old) = old {
        check_digest(&digest(&heads(all)), call.get("digest"))?;
        named = all.remove(old).ok_or_else(|| Error::param(key, format!("{noun} '{old}' does not exist")))?;
    }
    if let Some(comment) = call.get("comment") {
        named.comment = comment.trim().into();
    }
    all.entry(name.to_lowercase()).or_insert(named);
    Ok(Value::Null)
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for (path, data) in snapshot {
        let Some([kind, name]) = captures(r"/firewall/(\w+)/?([^/]*)$", path) else {
            continue;
        };
        let file = file(state, path);
        let section = |row: &Value| from_json(row, &["digest", "pos", "ipversion", "errors"]);
        let rows = items(data).iter().map(section);
        let (all, key) = if kind == "groups" { (&mut file.groups, "group") } else { (&mut file.sets, "name") };
        match (kind, name) {
            ("options", "") => file.options = section(data),
            ("rules", "") => file.rules = rows.collect(),
            ("aliases", "") => {
                file.aliases = rows.map(|alias| (super::value(&alias, "name").to_lowercase(), alias)).collect()
            }
            ("groups" | "ipset", "") => {
                for row in items(data) {
                    all.entry(text(&row[key])).or_default().comment = text(&row["comment"]);
                }
            }
            ("groups" | "ipset", _) => all.entry(name.into()).or_default().members = rows.collect(),
            _ => {}
        }
    }
    Ok(())
}
