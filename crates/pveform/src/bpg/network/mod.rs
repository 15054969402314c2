//! A node's bridges, bonds and VLANs.

pub mod staging;

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use crate::prelude::*;
use staging::Target;

const RELOAD_SECONDS: i64 = 100;
const BOND_MODES: [&str; 7] =
    ["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_network_linux_bridge", bridge).with_long_name(),
        Registration::resource("proxmox_network_linux_vlan", vlan).with_long_name(),
        Registration::resource("proxmox_network_linux_bond", bond),
    ]
}

fn bridge() -> Generic {
    let own = vec![
        name()
            .pattern("[A-Za-z][A-Za-z0-9_]{0,9}", "a letter and up to nine letters, digits or underscores")
            .doc("Name of the bridge, such as `vmbr1`."),
        list(string("ports")).api("bridge_ports").joined(" ").unordered().doc("Interfaces that the bridge connects."),
        // Proxmox only tests whether the key is there, so 0 would turn it on.
        flag("vlan_aware")
            .api("bridge_vlan_aware")
            .optional_computed()
            .zero_means_unset()
            .absent(false)
            .doc("Passes tagged traffic, so that guests can choose a VLAN."),
        string("vids")
            .api("bridge_vids")
            .optional_computed()
            .normalize(|ids| ids.replace([',', ';'], " ").split_whitespace().collect::<Vec<_>>().join(" "))
            .pattern(r"\d+(-\d+)?( \d+(-\d+)?)*", "ids and ranges such as \"10 20-30\"")
            .doc("VLANs that a VLAN-aware bridge passes, as in `10 20-30`. At first, all."),
    ];
    let example = r#"resource "proxmox_network_linux_bridge" "lab" {
  node_name = "pve"
  name      = "vmbr1"
  address   = "192.0.2.1/24"
}"#;
    interface("bridge", definition("A Linux bridge on a node.", own).example(example).import_id("pve:vmbr1"))
}

fn vlan() -> Generic {
    let own = vec![
        name().doc(
            "Name of the VLAN: either its parent and tag, as in `eno1.40`, or any name with `interface` and `vlan`.",
        ),
        string("interface")
            .api("vlan-raw-device")
            .optional_computed()
            .doc("Parent interface, where the name does not give it."),
        int("vlan")
            .api("vlan-id")
            .optional_computed()
            .range(1..=4094)
            .doc("VLAN tag, where the name does not give it."),
    ];
    let example = r#"resource "proxmox_network_linux_vlan" "storage" {
  node_name = "pve"
  name      = "eno2.40"
  address   = "198.51.100.1/24"
}"#;
    interface("vlan", definition("A VLAN interface on a node.", own).example(example).import_id("pve:eno2.40"))
}

fn bond() -> Generic {
    let own = vec![
        name()
            .pattern("[A-Za-z][A-Za-z0-9]{0,9}", "a letter and up to nine letters or digits")
            .doc("Name of the bond, such as `bond0`."),
        list(string("slaves")).required().joined(" ").unordered().doc("Interfaces that are bonded."),
        string("bond_mode")
            .optional_computed()
            .one_of(BOND_MODES)
            .doc("How traffic is spread. At first, `balance-rr`."),
        string("bond_primary").api("bond-primary").doc("Interface that `active-backup` prefers."),
        string("bond_xmit_hash_policy")
            .one_of(["layer2", "layer2+3", "layer3+4"])
            .doc("What `balance-xor` and `802.3ad` choose an interface by."),
    ];
    let example = r#"resource "proxmox_network_linux_bond" "uplink" {
  node_name = "pve"
  name      = "bond0"
  slaves    = ["eno2"]
  bond_mode = "active-backup"
}"#;
    interface("bond", definition("A Linux bond on a node.", own).example(example).import_id("pve:bond0"))
}

fn name() -> Field {
    string("name").api("iface").required().replace()
}

fn definition(description: &'static str, own: Vec<Field>) -> Definition {
    let common = vec![
        id(),
        string("node_name").required().replace().doc("Name of the node."),
        // An update that leaves an address out turns its method to `manual`.
        cidr("address").api("cidr").always_sent().doc("IPv4 address with its prefix length."),
        cidr("address6").api("cidr6").always_sent().doc("IPv6 address with its prefix length."),
        ip("gateway").doc("Default IPv4 gateway, of which a node has one."),
        ip("gateway6").doc("Default IPv6 gateway, of which a node has one."),
        flag("autostart").default(true).absent(false).doc("Brings the interface up at boot and on a reload."),
        int("mtu").range(1280..=65520).doc("Largest packet, in bytes."),
        string("comment")
            .api("comments")
            // Proxmox ends each line of it with a line break.
            .convert(Value::clone, |text| text.to_string().trim().into())
            .normalize(|text| text.replace("\r\n", "\n").trim().into())
            .doc("Free text."),
        int("timeout_reload")
            .range(5..)
            .default(RELOAD_SECONDS)
            .local()
            .doc("Seconds to wait for the node's network to reload."),
    ];
    Definition::framework(description, [common, own].concat())
}

fn interface(kind: &'static str, definition: Definition) -> Generic {
    Generic::new("/nodes/{node_name}/network/{name}", definition)
        .id("{node_name}:{name}")
        .listed("/nodes/{node_name}/network")
        .constant("type", kind)
        .repeating_constants()
        .hooks(Interface)
}

struct Interface;

#[async_trait]
impl Hooks for Interface {
    /// Refuses what Proxmox would drop or overrule without a word.
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        let in_mode = |modes: &[&str]| config["bond_mode"].as_str().is_none_or(|mode| modes.contains(&mode));
        let (parent, tag) = config["name"].text().rsplit_once('.').unzip();
        let fits = |name: &str, part: Option<&str>| {
            let written = config[name].to_string();
            part.is_none_or(|part| part == written)
        };
        let conditions = [
            ("vids", config["vlan_aware"].is_true() || config["vlan_aware"].is_unknown(), "vlan_aware = true"),
            ("bond_primary", in_mode(&["active-backup"]), "bond_mode = \"active-backup\""),
            ("bond_xmit_hash_policy", in_mode(&["balance-xor", "802.3ad"]), "a bond_mode of balance-xor or 802.3ad"),
            ("gateway6", !config["address6"].is_null(), "an address6"),
            ("interface", fits("interface", parent), "a name that gives no other parent"),
            ("vlan", fits("vlan", tag), "a name that gives no other tag"),
        ];
        match conditions.into_iter().find(|(name, holds, _)| config[*name].is_set() && !holds) {
            Some((name, _, needed)) => Err(Diagnostic::error(
                format!("{name} requires {needed}"),
                format!("Proxmox would ignore it. Change that, or remove {name}."),
            )
            .at(name)),
            None => Ok(()),
        }
    }

    async fn plan(&self, _cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.config["vids"].is_null() {
            let vids = match &plan.planned["vlan_aware"] {
                _ if plan.config["vlan_aware"].is_unknown() => Value::Unknown,
                Value::Bool(true) => plan.prior["vids"].as_str().unwrap_or("2-4094").into(),
                _ => Value::Null,
            };
            plan.planned.set("vids", vids);
        }
        Ok(())
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Update && request.is_needed {
            let live = request.generic.fetch(cx, &change.prior).await?;
            refuse_to_drop_lease(&live.into(), &change.planned)?;
        }
        let object = change.planned.or(&change.prior);
        let target = Target::Node(object["node_name"].to_string());
        let limit = Duration::from_secs(object["timeout_reload"].as_int().unwrap_or(RELOAD_SECONDS as u64));
        staging::write_and_activate(cx, target, limit, change, request).await
    }
}

/// The API knows only `static` and `manual`, and every update sets one of them.
fn refuse_to_drop_lease(live: &Value, planned: &Value) -> Result<()> {
    for (key, address) in [("method", "address"), ("method6", "address6")] {
        if let method @ ("dhcp" | "auto") = live[key].text()
            && planned[address].is_zero()
        {
            let summary = format!("{} gets its {address} by {method}", planned["name"]);
            let detail = format!(
                "Proxmox would switch that off with any update, which can cut the node off, so nothing was written. Set {address}, or make this change in /etc/network/interfaces on the node."
            );
            return Err(Diagnostic::error(summary, detail).at(address));
        }
    }
    Ok(())
}

/// An IP address, whichever way it is spelled.
pub fn ip(name: &'static str) -> Field {
    string(name)
        .normalize(|text| text.trim().parse::<IpAddr>().map_or_else(|_| text.into(), |address| address.to_string()))
        .check(|value| {
            value.text().parse::<IpAddr>().map(drop).map_err(|_| "It must be an IP address, such as 192.0.2.1.".into())
        })
}

/// An IP address with a prefix length, whichever way it is spelled.
pub fn cidr(name: &'static str) -> Field {
    string(name)
        .normalize(|text| text.trim().parse::<IpNet>().map_or_else(|_| text.into(), |network| network.to_string()))
        .check(|value| {
            value
                .text()
                .parse::<IpNet>()
                .map(drop)
                .map_err(|_| "It must have a prefix length, as in 192.0.2.0/24.".into())
        })
}
