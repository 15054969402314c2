//! What each type of SDN object takes, and how objects depend on each other (pve-network's plugins).

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use super::objects::existing;
use super::{Config, Kind};
use crate::error::Result;
use crate::network::{demand, is_on, value};
use crate::props;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Rules, Section};

macro_rules! zone {
    ($own:literal) => {
        concat!("nodes? mtu? dns? reversedns? dnszone? ipam? ", $own)
    };
}

pub fn register(registry: &mut Registry) {
    for (route, key) in [("POST /cluster/sdn/zones", "zone"), ("POST /cluster/sdn/vnets", "vnet")] {
        let pattern = "[a-zA-Z][a-zA-Z0-9]*[a-zA-Z0-9]";
        registry.amend(route, key, json!({"pattern": pattern, "maxLength": 8}));
    }
    let address = json!({"type": "string", "format": "ip"});
    registry
        .property_format("pve-sdn-dhcp-range", json!({"start-address": address, "end-address": address}), |_| Ok(()));
}

/// The options of a section's type. Fabrics are not a section file.
pub fn rules(kind: Kind, section: &Section) -> Result<Option<Rules>> {
    Ok(Some(Rules(match (kind, value(section, "type")) {
        (Kind::Fabric | Kind::FabricNode, _) => return Ok(None),
        (Kind::Zone, "simple") => zone!("dhcp?"),
        (Kind::Zone, "vlan") => zone!("bridge bridge-disable-mac-learning?"),
        (Kind::Zone, "qinq") => zone!("bridge tag vlan-protocol? bridge-disable-mac-learning?"),
        (Kind::Zone, "vxlan") => zone!("peers? fabric? vxlan-port?"),
        (Kind::Zone, "evpn") => zone!(
            "controller vrf-vxlan exitnodes? exitnodes-local-routing? exitnodes-primary? advertise-subnets? \
             disable-arp-nd-suppression? bridge-disable-mac-learning? rt-import? vxlan-port? mac?"
        ),
        (Kind::Vnet, _) => "zone tag? alias? vlanaware? isolate-ports?",
        (Kind::Subnet, _) => "vnet gateway? snat? dnszoneprefix? dhcp-range? dhcp-dns-server?",
        (Kind::Controller, "evpn") => "asn peers? fabric?",
        (Kind::Controller, "bgp") => "node asn peers ebgp? ebgp-multihop? loopback? bgp-multipath-as-path-relax?",
        (Kind::Controller, "isis") => "node isis-domain isis-ifaces isis-net loopback?",
        (Kind::Ipam, "pve") => "",
        (Kind::Ipam, "netbox" | "phpipam") => "url token section? fingerprint?",
        (Kind::Dns, "powerdns") => "url key ttl? reversemaskv6? fingerprint?",
        (_, unknown) => fail!("unknown section type '{unknown}'"),
    })))
}

/// Checks `new`, which is to take the place of `id` in `config`. `given` is what the request held.
pub fn written(config: &Config, kind: Kind, id: &str, new: &Section, given: &Section) -> Result<()> {
    match kind {
        Kind::Zone => zone(config, id, new, given),
        Kind::Vnet => vnet(config, id, new),
        Kind::Subnet => subnet(config, id, new),
        Kind::Controller if value(new, "type") == "evpn" => {
            let is_first = config.find(kind, "type", "evpn").is_none_or(|other| other == id);
            ensure(is_first, || "only 1 global evpn controller can be defined".into())?;
            ensure(is_on(new, "peers") != is_on(new, "fabric"), || ONE_SOURCE_OF_PEERS.into())
        }
        Kind::Fabric => {
            ensure(is_on(new, "ip_prefix") || is_on(new, "ip6_prefix"), || format!("fabric '{id}' has no IP prefix"))?;
            let mut members = config.all(Kind::FabricNode).filter(|(_, node)| value(node, "fabric_id") == id);
            members.try_for_each(|(_, node)| fabric_node(new, node))
        }
        Kind::FabricNode => fabric_node(existing(config, Kind::Fabric, value(new, "fabric_id"))?, new),
        _ => Ok(()),
    }
}

const ONE_SOURCE_OF_PEERS: &str = "must have exactly one of peers / fabric defined";

pub fn unused(config: &Config, kind: Kind, id: &str) -> Result<()> {
    let refuse = |user: Kind, key: &str, by: &str| match config.find(user, key, id) {
        Some(user) => fail!("{key} {id} is used by {by}{user}"),
        None => Ok(()),
    };
    match kind {
        Kind::Zone => refuse(Kind::Vnet, "zone", "vnet "),
        Kind::Vnet => {
            demand(config.find(Kind::Subnet, "vnet", id).is_none(), "vnet", "Can't delete vnet if subnets exists")
        }
        Kind::Controller => refuse(Kind::Zone, "controller", ""),
        Kind::Fabric => refuse(Kind::Zone, "fabric", "zone ").and(refuse(Kind::Controller, "fabric", "controller ")),
        _ => Ok(()),
    }
}

fn zone(config: &Config, id: &str, zone: &Section, given: &Section) -> Result<()> {
    let keeps_ipam = config.get(Kind::Zone, id).is_none_or(|old| old.get("ipam") == zone.get("ipam"));
    let has_subnets = config.all(Kind::Subnet).any(|(subnet, _)| subnet.starts_with(&format!("{id}-")));
    demand(keeps_ipam || !has_subnets, "ipam", "can't change ipam if a subnet is already defined in this zone")?;
    for (key, kind, fault) in [
        ("dns", Kind::Dns, "don't exist"),
        ("reversedns", Kind::Dns, "don't exist"),
        ("ipam", Kind::Ipam, "not existing"),
    ] {
        let name = value(given, key);
        demand(name.is_empty() || config.get(kind, name).is_some(), key, format!("{name} {fault}"))?;
    }
    demand(!is_on(given, "dnszone") || is_on(given, "dns"), "dnszone", "missing dns server")?;
    match value(zone, "type") {
        "vxlan" => demand(is_on(zone, "peers") != is_on(zone, "fabric"), "peers", ONE_SOURCE_OF_PEERS),
        "evpn" => {
            let [controller, vrf] = ["controller", "vrf-vxlan"].map(|key| value(zone, key));
            let Some(found) = config.get(Kind::Controller, controller) else {
                fail!("controller {controller} don't exist")
            };
            ensure(value(found, "type") == "evpn", || format!("{controller} is not a evpn controller type"))?;
            match config.find(Kind::Zone, "vrf-vxlan", vrf).filter(|other| *other != id) {
                Some(other) => fail!("vrf-vxlan {vrf} is already declared in {other}"),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

fn vnet(config: &Config, id: &str, vnet: &Section) -> Result<()> {
    let [zone, tag] = ["zone", "tag"].map(|key| value(vnet, key));
    let has_subnets = config.find(Kind::Subnet, "vnet", id).is_some();
    let stays = config.get(Kind::Vnet, id).is_none_or(|old| value(old, "zone") == zone);
    demand(stays || !has_subnets, "zone", "can't change zone if subnets exist")?;
    demand(!has_subnets || !is_on(vnet, "vlanaware"), "vlanaware", "vlanaware vnet is not compatible with subnets")?;
    let kind = value(existing(config, Kind::Zone, zone)?, "type");
    let is_overlay = |kind: &str| matches!(kind, "vxlan" | "evpn");
    let (noun, highest) = if is_overlay(kind) { ("vxlan", 16_777_216) } else { ("vlan", 4096) };
    if kind == "simple" {
        return demand(tag.is_empty(), "tag", "vlan tag is not allowed on simple zone");
    }
    demand(kind == "qinq" || !tag.is_empty(), "tag", format!("missing {noun} tag"))?;
    demand(tag.parse().unwrap_or(0u64) <= highest, "tag", format!("{noun} tag max value is {highest}"))?;
    demand(kind != "evpn" || !is_on(vnet, "vlanaware"), "vlan-aware", "vlan-aware option can't be enabled with evpn")?;
    for (name, other) in config.all(Kind::Vnet).filter(|(name, other)| *name != id && value(other, "tag") == tag) {
        let theirs = value(other, "zone");
        let both_overlays = is_overlay(kind) && is_overlay(value(existing(config, Kind::Zone, theirs)?, "type"));
        demand(theirs != zone && !both_overlays, "tag", format!("tag {tag} already exist in vnet {name}"))?;
    }
    Ok(())
}

fn subnet(config: &Config, id: &str, subnet: &Section) -> Result<()> {
    let vnet = existing(config, Kind::Vnet, value(subnet, "vnet"))?;
    demand(!is_on(vnet, "vlanaware"), "vnet", "you can't add a subnet on a vlanaware vnet")?;
    let cidr = id.split('-').skip(1).collect::<Vec<_>>().join("/");
    demand(cidr.parse::<IpNet>().is_ok(), "subnet", "value does not look like a valid CIDR network")?;
    let gateway = value(subnet, "gateway");
    let is_reachable = gateway.is_empty() || cidr.ends_with("/32") || contains(&cidr, gateway);
    demand(is_reachable, "gateway", format!("{gateway} is not in subnet {cidr}"))?;
    for range in value(subnet, "dhcp-range").lines() {
        let range = props::parse(range, None)?;
        let ends = ["start-address", "end-address"].map(|key| (key, value(&range, key)));
        let ordered = ends.map(|(_, address)| address.parse::<IpAddr>().ok()).is_sorted();
        demand(
            ordered,
            "dhcp-range",
            format!("start-address {} must be smaller than end-address {}", ends[0].1, ends[1].1),
        )?;
        for (key, address) in ends {
            demand(contains(&cidr, address), "dhcp-range", format!("{key} {address} is not in subnet {cidr}"))?;
        }
    }
    Ok(())
}

fn fabric_node(fabric: &Section, node: &Section) -> Result<()> {
    ensure(fabric.get("protocol") == node.get("protocol"), || "protocol mismatch".into())?;
    ensure(is_on(node, "ip") || is_on(node, "ip6"), || "node has no IP address".into())?;
    for key in ["ip", "ip6"] {
        let (address, prefix) = (value(node, key), value(fabric, &format!("{key}_prefix")));
        ensure(address.is_empty() || contains(prefix, address), || {
            format!("node IP {address} is outside the IP prefix {prefix} of the fabric")
        })?;
    }
    Ok(())
}

fn contains(cidr: &str, address: &str) -> bool {
    matches!((cidr.parse::<IpNet>(), address.parse::<IpAddr>()), (Ok(network), Ok(address)) if network.contains(&address))
}
