//! Zones, which decide how VNets are carried between nodes, and the controller of EVPN zones.

use pve::Params;

use super::{Staged, short_name};
use crate::bpg::network::ip;
use crate::prelude::*;

const ZONES: &str = "/cluster/sdn/zones";

pub fn simple() -> Generic {
    let own = vec![string("dhcp").one_of(["dnsmasq"]).doc("Server that hands out the subnets' DHCP ranges.")];
    let example = r#"resource "proxmox_sdn_zone_simple" "lab" {
  id   = "lab"
  ipam = "pve"
}"#;
    zone(
        "simple",
        definition("A zone whose VNets are isolated bridges on each node.", own).example(example).import_id("lab"),
    )
}

pub fn vlan() -> Generic {
    let example = r#"resource "proxmox_sdn_zone_vlan" "campus" {
  id     = "campus"
  bridge = "vmbr0"
}"#;
    zone(
        "vlan",
        definition("A zone whose VNets are VLANs on a bridge.", vec![bridge()]).example(example).import_id("campus"),
    )
}

pub fn qinq() -> Generic {
    let own = vec![
        bridge(),
        int("service_vlan").api("tag").required().range(1..=4094).doc("Outer VLAN tag."),
        string("service_vlan_protocol")
            .api("vlan-protocol")
            .one_of(["802.1ad", "802.1q"])
            .default("802.1q")
            .doc("Protocol of the outer tag."),
    ];
    let example = r#"resource "proxmox_sdn_zone_qinq" "tenant" {
  id           = "tenant"
  bridge       = "vmbr0"
  service_vlan = 100
}"#;
    zone(
        "qinq",
        definition("A zone whose VNets are VLANs inside one outer VLAN.", own).example(example).import_id("tenant"),
    )
}

pub fn vxlan() -> Generic {
    let own = vec![set(ip("peers")).required().doc("Address of each node on the network that carries the tunnels.")];
    let example = r#"resource "proxmox_sdn_zone_vxlan" "overlay" {
  id    = "overlay"
  peers = ["192.0.2.1", "192.0.2.2"]
  mtu   = 1450
}"#;
    zone(
        "vxlan",
        definition("A zone whose VNets are VXLAN tunnels between nodes.", own).example(example).import_id("overlay"),
    )
}

pub fn evpn() -> Generic {
    let switch = |name, key: &'static str| flag(name).api(key).default(false);
    let own = vec![
        string("controller").required().doc("EVPN controller that exchanges the routes."),
        int("vrf_vxlan")
            .api("vrf-vxlan")
            .required()
            .doc("VXLAN id for routing between the VNets. No VNet may have it as its tag."),
        switch("advertise_subnets", "advertise-subnets")
            .doc("Announces whole subnets, so that silent guests can be reached."),
        switch("disable_arp_nd_suppression", "disable-arp-nd-suppression")
            .doc("Lets ARP and neighbour discovery through, as floating addresses need."),
        set(string("exit_nodes")).api("exitnodes").optional_computed().doc("Nodes that route to the outside."),
        switch("exit_nodes_local_routing", "exitnodes-local-routing")
            .doc("Lets the exit nodes themselves reach guests."),
        string("primary_exit_node").api("exitnodes-primary").doc("Exit node that takes all traffic while it is up."),
        string("rt_import")
            .api("rt-import")
            .pattern(r"\d+:\d+(,\d+:\d+)*", "route targets such as 65000:100")
            .doc("Route targets to import, separated by commas."),
    ];
    let example = r#"resource "proxmox_sdn_controller_evpn" "main" {
  id    = "main"
  asn   = 65000
  peers = ["192.0.2.1", "192.0.2.2"]
}

resource "proxmox_sdn_zone_evpn" "routed" {
  id         = "routed"
  controller = proxmox_sdn_controller_evpn.main.id
  vrf_vxlan  = 4000
}"#;
    zone(
        "evpn",
        definition("A zone whose VNets are routed across the cluster with BGP EVPN.", own)
            .example(example)
            .import_id("routed"),
    )
}

pub fn controller() -> Generic {
    let fields = [
        string("id")
            .api("controller")
            .required()
            .replace()
            .pattern("[A-Za-z][A-Za-z0-9_-]*[A-Za-z0-9]", "letters, digits, and inner - or _, starting with a letter")
            .doc("Name of the controller."),
        int("asn").required().range(0..=4_294_967_295).doc("Number of the BGP autonomous system."),
        string("fabric").since(9, 0).doc("Fabric whose nodes are the peers, in place of `peers`."),
        set(ip("peers")).doc("Addresses of the BGP peers."),
        string("digest").computed().volatile().doc("Checksum of the configuration of all controllers."),
    ];
    let definition =
        Definition::framework("The BGP controller that EVPN zones use. A cluster has at most one.", fields)
            .example(
                r#"resource "proxmox_sdn_controller_evpn" "main" {
  id    = "main"
  asn   = 65000
  peers = ["192.0.2.1", "192.0.2.2"]
}"#,
            )
            .import_id("main");
    Generic::new("/cluster/sdn/controllers/{id}", definition)
        .constant("type", "evpn")
        .hooks(Staged(&["fabric", "peers"]))
}

fn bridge() -> Field {
    string("bridge").required().doc("Bridge that carries the zone on each node.")
}

fn definition(description: &'static str, own: Vec<Field>) -> Definition {
    let common = vec![
        short_name("id").api("zone").replace().doc("Name of the zone."),
        set(string("nodes")).optional_computed().doc("Nodes that have the zone. Empty means all."),
        int("mtu").optional_computed().doc("Largest packet on the zone's VNets, in bytes."),
        string("ipam").doc("Plugin that keeps track of addresses, such as `pve`."),
        // Proxmox looks for it in each request that has `dnszone`.
        string("dns").always_sent().doc("DNS plugin that registers guests' names."),
        string("dns_zone").api("dnszone").doc("Domain under which guests are registered. Needs `dns`."),
        string("reverse_dns").api("reversedns").doc("DNS plugin that registers guests' addresses."),
        flag("pending")
            .computed()
            .volatile()
            .doc("True while the zone has changes that are not applied. Otherwise null, or false in a list of zones."),
        string("state").computed().volatile().doc("`new` or `changed` until the zone is applied, and then null."),
    ];
    Definition::framework(description, [common, own].concat())
}

fn zone(kind: &'static str, definition: Definition) -> Generic {
    Generic::new("/cluster/sdn/zones/{id}", definition).listed(ZONES).constant("type", kind).hooks(Zone)
}

struct Zone;

#[async_trait]
impl Hooks for Zone {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let Some(zone) = generic.read_state(cx, prior).await? else {
            return Ok(None);
        };
        with_progress(cx, zone).await.map(Some)
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        super::write(cx, change, request).await
    }
}

/// Adds `state` and `pending`, which only another view of the list has.
async fn with_progress(cx: &Context, zone: Value) -> Result<Value> {
    let rows = cx.client()?.shared_list(ZONES, Params::new().with("pending", true)).await?;
    let row = rows.iter().find(|row| row["zone"] == zone["id"].text());
    let state = row.and_then(|row| row["state"].as_str());
    Ok(zone.with("state", state).with("pending", state.map(|_| true)))
}

/// Holds the fields of every type of zone.
pub struct Zones(Table);

impl Zones {
    pub fn new() -> Self {
        let mut fields = vec![string("type").doc("Type of the zone.")];
        for zone in [simple(), vlan(), qinq(), vxlan(), evpn()] {
            for field in zone.definition.table.fields() {
                if fields.iter().all(|known| known.name != field.name) {
                    // One type's default says nothing about another's zones.
                    fields.push(field.clone().default(Value::Null).output());
                }
            }
        }
        Self(fields.into())
    }
}

impl Handler for Zones {
    fn definition(&self) -> Definition {
        let fields = [
            string("type").one_of(["simple", "vlan", "qinq", "vxlan", "evpn"]).doc("Lists only zones of this type."),
            objects("zones", self.0.clone()).output().doc("The zones, in the order of their names."),
        ];
        Definition::framework("Lists the SDN zones.", fields)
    }
}

#[async_trait]
impl DataSource for Zones {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let rows = cx.client()?.shared_list(ZONES, Params::new()).await?;
        let mut zones = Vec::new();
        for row in rows.iter().filter(|row| config["type"].as_str().is_none_or(|kind| row["type"] == kind)) {
            let zone = with_progress(cx, self.0.read_api(&row.into(), &Value::Null)).await?;
            let pending = zone["pending"].is_true();
            zones.push(zone.with("pending", pending));
        }
        zones.sort_by(|a, b| a["id"].text().cmp(b["id"].text()));
        Ok(Value::empty().with("zones", zones))
    }
}
