//! A node's interfaces. Edits go to one staged file, which a reload puts in place (pve-manager, `API2/Network.pm`).

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use ipnet::Ipv6Net;
use serde_json::{Value, json};

use super::{demand, is_on, value};
use crate::call::Call;
use crate::cluster::{Cluster, Snapshot, State};
use crate::error::{Error, Result};
use crate::pattern::captures;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Section, comment_lines, from_json, to_json};
use crate::timing::typical;
use crate::util::{items, split_list, text};

const PORT_KEYS: [&str; 4] = ["bridge_ports", "ovs_ports", "slaves", "ovs_bonds"];
/// Stands for the node's address, which moves to loopback when SSH is served.
const OWN_ADDRESS: &str = "own";

type Interfaces = BTreeMap<String, Section>;

static PRISTINE: LazyLock<Interfaces> = LazyLock::new(|| {
    let port = json!({"type": "eth", "exists": 1, "method": "manual", "method6": "manual"});
    let bridge = json!({
        "type": "bridge", "autostart": 1, "method": "static", "method6": "manual", "address": OWN_ADDRESS,
        "netmask": 24, "bridge_ports": "eno1", "bridge_stp": "off", "bridge_fd": 0,
    });
    let all = [("eno1", &port), ("eno2", &port), ("vmbr0", &bridge)];
    all.map(|(name, settings)| (name.to_owned(), from_json(settings, &[]))).into()
});

/// By node.
#[derive(Default)]
pub struct Files {
    active: BTreeMap<String, Interfaces>,
    staged: BTreeMap<String, Interfaces>,
}

impl Files {
    pub fn active_bridge(&self, node: &str, name: &str) -> Option<&Section> {
        self.active(node).get(name).filter(|interface| is_bridge(interface) && is_on(interface, "autostart"))
    }

    fn active(&self, node: &str) -> &Interfaces {
        self.active.get(node).unwrap_or(&PRISTINE)
    }

    fn shown(&self, node: &str) -> &Interfaces {
        self.staged.get(node).unwrap_or(self.active(node))
    }
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/network", list);
    registry.route("GET /nodes/{node}/network/{iface}", |state, call| row(state, call.node(), call.require("iface")?));
    registry.route("POST /nodes/{node}/network", write);
    registry.route("PUT /nodes/{node}/network/{iface}", write);
    registry.route("DELETE /nodes/{node}/network/{iface}", |state, call| {
        let mut interfaces = state.network.interfaces.shown(call.node()).clone();
        interfaces.remove(call.require("iface")?).ok_or_else(missing)?;
        stage(state, call.node(), interfaces)
    });
    registry.route("DELETE /nodes/{node}/network", |state, call| {
        state.network.interfaces.staged.remove(call.node());
        Ok(Value::Null)
    });
    registry.route_async("PUT /nodes/{node}/network", reload);
    registry.params_since_9("PUT /nodes/{node}/network", &["regenerate-frr"]);
    registry.format("pve-vlan-id-or-range", |range| {
        let ids: Vec<_> = range.splitn(2, '-').map(|id| id.parse().unwrap_or(0u32)).collect();
        let valid = ids.is_sorted() && ids.iter().all(|id| (2..=4094).contains(id));
        ensure(valid, || format!("invalid VLAN configuration '{range}'"))
    });
    registry.loader(load);
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let (node, files) = (call.node(), &state.network.interfaces);
    let (active, shown) = (files.active(node), files.shown(node));
    if active != shown {
        call.beside_data("changes", stanzas('-', active, shown) + &stanzas('+', shown, active));
    }
    let may_use = |zone: &str, name: &str| {
        state.access.may_any(&call.user, &format!("/sdn/zones/{zone}/{name}"), &["SDN.Audit", "SDN.Use"])
    };
    let mut rows = Vec::new();
    for (name, interface) in shown {
        let wanted = match call.get("type") {
            None | Some("include_sdn") => true,
            Some("any_bridge" | "any_local_bridge") => is_bridge(interface),
            Some(kind) => value(interface, "type") == kind,
        };
        if wanted && (!is_bridge(interface) || may_use("localnetwork", name)) {
            rows.push(row(state, node, name)?);
            rows.last_mut().into_iter().for_each(|row| row["iface"] = json!(name));
        }
    }
    if matches!(call.get("type"), Some("any_bridge" | "include_sdn")) {
        let vnets = state.network.sdn.active_vnets(node);
        let usable = vnets.filter(|name| may_use(super::zone_of(state, name), name));
        rows.extend(usable.map(|name| json!({"iface": name, "type": "vnet", "active": "1"})));
    }
    Ok(rows.into())
}

/// One side of the diff: the stanzas of `these` that `those` lacks or has otherwise.
fn stanzas(sign: char, these: &Interfaces, those: &Interfaces) -> String {
    let mut lines = Vec::new();
    for (name, interface) in these.iter().filter(|(name, own)| those.get(*name) != Some(own)) {
        lines.push(format!("{sign}iface {name} inet {}\n", value(interface, "method")));
        lines.extend(interface.iter().map(|(key, value)| format!("{sign}\t{key} {}\n", value.trim_end())));
    }
    lines.concat()
}

fn row(state: &State, node: &str, name: &str) -> Result<Value> {
    let files = &state.network.interfaces;
    let mut interface = files.shown(node).get(name).ok_or_else(missing)?.clone();
    if value(&interface, "address") == OWN_ADDRESS {
        interface.insert("address".into(), state.node(node)?.address.to_string());
    }
    let mut row = to_json(&interface, "autostart bridge_vlan_aware exists");
    for family in ["", "6"] {
        if let Some(address) = interface.get(&format!("address{family}")) {
            let mask = value(&interface, &format!("netmask{family}"));
            row[format!("cidr{family}")] = json!(format!("{address}/{mask}"));
        }
    }
    row["families"] = match (value(&interface, "method"), value(&interface, "method6")) {
        ("static", "static") => json!(["inet", "inet6"]),
        (_, "static") => json!(["inet6"]),
        _ => json!(["inet"]),
    };
    row["priority"] = json!(3 + files.shown(node).keys().take_while(|other| *other != name).count());
    match value(&interface, "type") {
        "bridge" => row["bridge_ports"] = json!(value(&interface, "bridge_ports")),
        "vlan" => row["exists"] = Value::Null,
        _ => {}
    }
    if files.active(node).get(name).is_some_and(|active| is_on(active, "autostart")) {
        row["active"] = json!(1);
    }
    Ok(row)
}

fn write(state: &mut State, call: &Call) -> Result<Value> {
    let name = call.require("iface")?;
    call.require("type")?;
    let mut interfaces = state.network.interfaces.shown(call.node()).clone();
    let mut interface = match (interfaces.remove(name), call.method.as_str()) {
        (Some(_), "POST") => return Err(Error::param("iface", "interface already exists")),
        (None, "PUT") => return Err(missing()),
        (existing, _) => existing.unwrap_or_default(),
    };
    for key in call.list("delete") {
        interface.remove(key);
        if let Some(family) = key.strip_prefix("cidr") {
            interface.remove(&format!("address{family}"));
            interface.remove(&format!("netmask{family}"));
        }
    }
    let mut given = call.scalars_except(&["node", "iface", "delete"]);
    check_conflicts(&given, &interfaces)?;
    for family in ["", "6"] {
        read_address(&mut given, family)?;
    }
    interface.extend(given);
    if value(&interface, "method6") != "static" {
        interface.retain(|key, _| !matches!(key.as_str(), "address6" | "netmask6" | "gateway6"));
    }
    as_reread(name, &mut interface);
    interfaces.insert(name.into(), interface);
    stage(state, call.node(), interfaces)
}

fn check_conflicts(given: &Section, others: &Interfaces) -> Result<()> {
    for (name, other) in others {
        for (key, what) in [("gateway", "Default gateway"), ("gateway6", "Default ipv6 gateway")] {
            let clash = is_on(given, key) && is_on(other, key);
            demand(!clash, key, format!("{what} already exists on interface '{name}'."))?;
        }
        for key in PORT_KEYS {
            for port in split_list(value(given, key)) {
                let taken = PORT_KEYS.iter().any(|key| split_list(value(other, key)).contains(&port));
                demand(!taken, key, format!("{port} is already used on interface '{name}'."))?;
            }
        }
    }
    Ok(())
}

/// Splits a family's `cidr`, and derives its method from this request alone.
fn read_address(given: &mut Section, family: &str) -> Result<()> {
    let [cidr, address, netmask, method] = ["cidr", "address", "netmask", "method"].map(|key| format!("{key}{family}"));
    if let Some((host, length)) = given.remove(&cidr).as_deref().and_then(|cidr| cidr.split_once('/')) {
        for (key, part) in [(&address, host), (&netmask, length)] {
            demand(given.insert(key.clone(), part.into()).is_none(), key, format!("{key} conflicts with {cidr}"))?;
        }
    }
    if let Ok(mask) = value(given, &netmask).parse::<Ipv4Addr>() {
        given.insert(netmask, mask.to_bits().count_ones().to_string());
    }
    let host = value(given, &address);
    if let Ok(network) = format!("{host}/32").parse::<Ipv6Net>() {
        let problem = format!("{host} with type 'DOCUMENTATION', cannot be used as host IPv6 address.");
        demand(network.addr().segments()[..2] != [0x2001, 0xdb8], "address", problem)?;
    }
    let how = if host.is_empty() { "manual" } else { "static" };
    given.insert(method, how.into());
    Ok(())
}

/// What is left of the settings after writing the file and parsing it again (pve-common, `Network/Interfaces.pm`).
fn as_reread(name: &str, interface: &mut Section) {
    let comments = ["comments", "comments6"].map(|key| comment_lines(&interface.remove(key).unwrap_or_default()));
    interface.insert("comments".into(), comments.concat());
    for key in PORT_KEYS.into_iter().chain(["bridge_vids"]) {
        interface.insert(key.into(), split_list(value(interface, key)).join(" "));
    }
    interface.retain(|key, value| !(value.is_empty() || key == "autostart" && value == "0"));
    // Only its presence is tested, so 0 turns it on.
    let aware = interface.get_mut("bridge_vlan_aware").map(|flag| *flag = "1".into()).is_some();
    let defaults = match value(interface, "type") {
        "bridge" => vec![("bridge_stp", "off"), ("bridge_fd", "0"), ("bridge_vids", "2-4094")],
        "bond" => vec![("bond_miimon", "100"), ("bond_mode", "balance-rr")],
        _ => Vec::new(),
    };
    for (key, default) in defaults {
        interface.entry(key.into()).or_insert(default.into());
    }
    if let Some([parent, id]) = captures(r"^(\S+)\.(\d+)$", name) {
        interface.insert("vlan-raw-device".into(), parent.into());
        interface.insert("vlan-id".into(), id.into());
    } else if let Some([id]) = captures(r"^vlan(\d+)$", name) {
        interface.entry("vlan-id".into()).or_insert(id.into());
    }
    let mode = value(interface, "bond_mode").to_owned();
    interface.retain(|key, _| match key.as_str() {
        "bridge_vids" => aware,
        "bond_xmit_hash_policy" => mode == "balance-xor" || mode == "802.3ad",
        "bond-primary" => mode == "active-backup",
        _ => true,
    });
}

/// Checks the whole file, and stages it.
fn stage(state: &mut State, node: &str, mut interfaces: Interfaces) -> Result<Value> {
    let mut slaves = Vec::new();
    for (name, interface) in &interfaces {
        let (key, role) = match value(interface, "type") {
            "bridge" => ("bridge_ports", "bridge port"),
            "bond" => ("slaves", "slave"),
            "vlan" => ("vlan-raw-device", "parent"),
            _ => continue,
        };
        let kind = value(interface, "type");
        ensure(kind != "vlan" || interface.contains_key(key), || {
            format!("vlan '{name}' - missing vlan-raw-device option")
        })?;
        for port in split_list(value(interface, key)) {
            // A bridge may name a VLAN that has no stanza of its own.
            let base = port.split('.').next().filter(|_| kind == "bridge");
            let Some(found) = interfaces.get(port).or_else(|| interfaces.get(base?)) else {
                fail!("{kind} '{name}' - unable to find {role} '{port}'");
            };
            let addressed =
                interfaces.contains_key(port) && ["method", "method6"].iter().any(|key| value(found, key) == "static");
            ensure(kind != "bridge" || !addressed, || {
                format!("iface {port} - ip address can't be set on interface if bridged in {name}")
            })?;
            slaves.extend((kind == "bond").then(|| port.to_owned()));
        }
    }
    for slave in slaves {
        interfaces.entry(slave).or_default().insert("autostart".into(), "1".into());
    }
    state.network.interfaces.staged.insert(node.into(), interfaces);
    Ok(Value::Null)
}

async fn reload(cluster: Cluster, call: Call) -> Result<Value> {
    let node = call.node().to_owned();
    let upid = cluster.spawn_task(&call, "srvreload", "networking", |task| async move {
        // The file is in place even if the reload then fails.
        task.cluster.with(|state| {
            let files = &mut state.network.interfaces;
            files.active.extend(files.staged.remove_entry(&node));
        });
        task.work(typical::SMALL_TASK).await
    });
    Ok(upid.into())
}

fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    for (path, rows) in snapshot {
        if let Some([node]) = captures(r"^/nodes/([^/]+)/network$", path) {
            let derived = ["iface", "active", "priority", "families", "cidr", "cidr6"];
            let interfaces = items(rows).iter().map(|row| {
                let mut interface = from_json(row, &derived);
                interface.retain(|_, value| !value.is_empty());
                (text(&row["iface"]), interface)
            });
            state.network.interfaces.active.insert(node.into(), interfaces.collect());
        }
    }
    Ok(())
}

fn is_bridge(interface: &Section) -> bool {
    matches!(value(interface, "type"), "bridge" | "OVSBridge")
}

fn missing() -> Error {
    Error::param("iface", "interface does not exist")
}
