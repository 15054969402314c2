//! Fabrics, which route between nodes, and each node's part in one.

use pve::PropertyString;

use super::Staged;
use crate::bpg::network::{cidr, ip};
use crate::prelude::*;

pub fn openfabric() -> Generic {
    let fields = [
        name("id").doc("Name of the fabric."),
        ip_prefix(),
        cidr("ip6_prefix").doc("IPv6 network that the nodes' addresses are in."),
        int("hello_interval").range(1..=600).doc("Seconds between hello packets."),
        int("csnp_interval").range(1..=600).doc("Seconds between summaries of the link state."),
    ];
    let example = r#"resource "proxmox_sdn_fabric_openfabric" "mesh" {
  id        = "mesh"
  ip_prefix = "198.51.100.0/24"
}"#;
    let definition =
        Definition::framework("A fabric that routes with OpenFabric.", fields).example(example).import_id("mesh");
    fabric("openfabric", definition).hooks(Staged(&["ip_prefix", "ip6_prefix"]))
}

pub fn ospf() -> Generic {
    let fields = [
        name("id").doc("Name of the fabric."),
        ip_prefix().required(),
        string("area").required().doc("OSPF area, as a number or in the form of an IPv4 address."),
    ];
    let example = r#"resource "proxmox_sdn_fabric_ospf" "core" {
  id        = "core"
  area      = "0"
  ip_prefix = "203.0.113.0/24"
}"#;
    let definition =
        Definition::framework("A fabric that routes with OSPF.", fields).example(example).import_id("core");
    fabric("ospf", definition).hooks(Staged(&[]))
}

pub fn openfabric_node() -> Generic {
    let own = vec![node_ip(), ip("ip6").doc("The node's IPv6 address, within the fabric's `ip6_prefix`.")];
    let example = r#"resource "proxmox_sdn_fabric_openfabric" "mesh" {
  id        = "mesh"
  ip_prefix = "198.51.100.0/24"
}

resource "proxmox_sdn_fabric_node_openfabric" "pve" {
  fabric_id       = proxmox_sdn_fabric_openfabric.mesh.id
  node_id         = "pve"
  ip              = "198.51.100.1"
  interface_names = ["eno2"]
}"#;
    node(
        "openfabric",
        node_definition("A node's part in an OpenFabric fabric.", own).example(example).import_id("mesh/pve"),
    )
}

pub fn ospf_node() -> Generic {
    let example = r#"resource "proxmox_sdn_fabric_ospf" "core" {
  id        = "core"
  area      = "0"
  ip_prefix = "203.0.113.0/24"
}

resource "proxmox_sdn_fabric_node_ospf" "pve" {
  fabric_id       = proxmox_sdn_fabric_ospf.core.id
  node_id         = "pve"
  ip              = "203.0.113.1"
  interface_names = ["eno2"]
}"#;
    node(
        "ospf",
        node_definition("A node's part in an OSPF fabric.", vec![node_ip().required()])
            .example(example)
            .import_id("core/pve"),
    )
}

fn name(name: &'static str) -> Field {
    string(name)
        .required()
        .replace()
        .pattern("[A-Za-z0-9][A-Za-z0-9-]{0,6}[A-Za-z0-9]", "2 to 8 letters, digits and inner hyphens")
}

fn ip_prefix() -> Field {
    cidr("ip_prefix").doc("IPv4 network that the nodes' addresses are in.")
}

fn node_ip() -> Field {
    ip("ip").doc("The node's IPv4 address, within the fabric's `ip_prefix`.")
}

fn node_definition(description: &'static str, own: Vec<Field>) -> Definition {
    let common = vec![
        id(),
        name("fabric_id").doc("Name of the fabric."),
        string("node_id").required().replace().doc("Name of the node."),
        set(string("interface_names").pattern(r"[\w.:-]+", "the name of an interface"))
            .api("interfaces")
            .required()
            .convert(
                |names| names.strings().map(|name| format!("name={name}")).collect(),
                |interfaces| interfaces.strings().map(name_in).collect(),
            )
            .doc("Interfaces that link the node to others in the fabric."),
    ];
    Definition::framework(description, [common, own].concat())
}

fn name_in(interface: &str) -> Option<String> {
    PropertyString::parse(interface).get("name").map(String::from)
}

fn fabric(protocol: &'static str, definition: Definition) -> Generic {
    speaking(
        protocol,
        Generic::new("/cluster/sdn/fabrics/fabric/{id}", definition).listed("/cluster/sdn/fabrics/fabric"),
    )
}

fn node(protocol: &'static str, definition: Definition) -> Generic {
    let generic = Generic::new("/cluster/sdn/fabrics/node/{fabric_id}/{node_id}", definition);
    speaking(protocol, generic).id("{fabric_id}/{node_id}").listed("/cluster/sdn/fabrics/node").hooks(Node)
}

fn speaking(protocol: &'static str, generic: Generic) -> Generic {
    generic.constant("protocol", protocol).repeating_constants().updates(Updates::DeleteArray).since(9, 0)
}

struct Node;

#[async_trait]
impl Hooks for Node {
    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        Staged(&["ip", "ip6"]).validate(call, config)
    }

    /// The list of interfaces is replaced whole, so those that stay are sent with the addresses that they have.
    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Update && request.params.get("interfaces").is_some() {
            let live = Value::from(request.generic.fetch(cx, &change.prior).await?);
            request.params.remove("interfaces");
            for name in change.planned["interface_names"].strings() {
                let kept = live["interfaces"].strings().find(|interface| name_in(interface).as_deref() == Some(name));
                request.params.push("interfaces", kept.map_or_else(|| format!("name={name}"), String::from));
            }
        }
        super::write(cx, change, request).await
    }
}
