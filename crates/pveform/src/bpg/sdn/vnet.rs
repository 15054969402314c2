//! VNets, which guests use as bridges, and their subnets. Older releases replace either on update, so all is sent.

use ipnet::IpNet;
use pve::{Kind, Lenient, Params, path};

use super::{Staged, short_name};
use crate::bpg::network::{cidr, ip};
use crate::prelude::*;

pub fn vnet() -> Generic {
    let settings = [
        short_name("zone").doc("Zone that carries the VNet. It cannot change while there are subnets."),
        string("alias")
            .length(0..=256)
            .pattern(r"[()._a-zA-Z0-9 -]*", "letters, digits, spaces and ()._-")
            .normalize(|text| text.trim().into())
            .doc("A longer name to show."),
        int("tag").range(1..=16_777_215).doc("VLAN tag or VXLAN id. A simple zone takes none."),
        flag("vlan_aware").api("vlanaware").doc("Passes guests' own VLAN tags. Such a VNet cannot have subnets."),
        flag("isolate_ports")
            .api("isolate-ports")
            .since(8, 3)
            .doc("Keeps guests on one node from reaching each other."),
    ];
    let name = short_name("id").api("vnet").replace().doc("Name of the VNet, which guests give as their bridge.");
    let fields = Vec::from_iter([name].into_iter().chain(settings.map(Field::always_sent)));
    let definition = Definition::framework("A virtual network in an SDN zone.", fields)
        .example(
            r#"resource "proxmox_sdn_zone_simple" "lab" {
  id = "lab"
}

resource "proxmox_sdn_vnet" "sandbox" {
  id   = "sandbox"
  zone = proxmox_sdn_zone_simple.lab.id
}"#,
        )
        .import_id("sandbox");
    Generic::new("/cluster/sdn/vnets/{id}", definition).listed("/cluster/sdn/vnets").hooks(Staged(&[]))
}

pub fn vnets() -> Listing {
    vnet().listing("Lists the VNets.").plain_rows("vnets", "The VNets, in the order of their names.")
}

pub fn subnet() -> Generic {
    let fields = [
        subnet_id(),
        short_name("vnet").replace().doc("VNet that the subnet is on."),
        network().replace(),
        ip("gateway").always_sent().doc("Address of the gateway, which simple and EVPN zones take on themselves."),
        flag("snat").always_sent().doc("Sends outgoing traffic from the node's address."),
        string("dns_zone_prefix")
            .api("dnszoneprefix")
            .always_sent()
            .doc("Goes between a guest's name and the zone's `dns_zone`."),
        ip("dhcp_dns_server").api("dhcp-dns-server").always_sent().doc("Name server that DHCP hands out."),
        dhcp_range().always_sent(),
    ];
    let definition = Definition::framework("A range of addresses on a VNet.", fields)
        .example(
            r#"resource "proxmox_sdn_zone_simple" "lab" {
  id = "lab"
}

resource "proxmox_sdn_vnet" "sandbox" {
  id   = "sandbox"
  zone = proxmox_sdn_zone_simple.lab.id
}

resource "proxmox_sdn_subnet" "sandbox" {
  vnet    = proxmox_sdn_vnet.sandbox.id
  cidr    = "192.0.2.0/24"
  gateway = "192.0.2.1"
}"#,
        )
        .import_id("sandbox/lab-192.0.2.0-24");
    Generic::new("/cluster/sdn/vnets/{vnet}/subnets/{id}", definition)
        .imported_as("{vnet}/{id}")
        .listed("/cluster/sdn/vnets/{vnet}/subnets")
        .constant("type", "subnet")
        .hooks(Subnet)
}

pub fn subnet_lookup() -> Lookup {
    subnet()
        .lookup("Reads a subnet.")
        .for_example("cidr", "192.0.2.0/24")
        .with(subnet_id())
        .with(network())
        .with(dhcp_range().output().optional_computed())
}

fn subnet_id() -> Field {
    string("id").api("subnet").computed().doc("Zone, address and prefix length, joined by hyphens.")
}

fn network() -> Field {
    cidr("cidr").required().unsent().doc("The network, in CIDR form.")
}

fn dhcp_range() -> Field {
    let ends = [
        ip("start_address").api("start-address").required().doc("First address."),
        ip("end_address").api("end-address").required().doc("Last address."),
    ];
    nested("dhcp_range", ends)
        .api("dhcp-range")
        .doc("Addresses that DHCP hands out. Further ranges that were added in Proxmox are kept while this is set.")
}

struct Subnet;

#[async_trait]
impl Hooks for Subnet {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        let Ok(network) = config["cidr"].text().parse::<IpNet>() else {
            return Ok(());
        };
        let range = ["start_address", "end_address"].map(|end| ("dhcp_range", &config["dhcp_range"][end]));
        // A single address may have its gateway anywhere.
        let gateway = (network.prefix_len() < network.max_prefix_len()).then_some(("gateway", &config["gateway"]));
        for (name, address) in range.into_iter().chain(gateway) {
            if address.text().parse::<std::net::IpAddr>().is_ok_and(|address| !network.contains(&address)) {
                return Err(Diagnostic::error(
                    format!("Invalid {name}"),
                    format!("{address} must be within the subnet {network}."),
                )
                .at(name));
            }
        }
        Ok(())
    }

    fn reshape(&self, mut reply: Value) -> Value {
        let ranges = reply.take("dhcp-range");
        reply.with("dhcp-range", &ranges[0]).with("ranges", ranges)
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        if prior["id"].is_set() {
            return generic.read_state(cx, prior).await;
        }
        match id_of(cx, prior).await? {
            Some(id) => generic.read_state(cx, &prior.clone().with("id", id)).await,
            None => Ok(None),
        }
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        if request.operation == Operation::Create {
            let missing = || {
                Diagnostic::error(
                    format!("VNet {} does not exist", change.planned["vnet"]),
                    "Create it first, or refer to its resource.",
                )
                .at("vnet")
            };
            let id = id_of(cx, &change.planned).await?.ok_or_else(missing)?;
            request.params.set("subnet", change.planned["cidr"].text());
            change.planned.set("id", id);
        } else if request.params.get("dhcp-range").is_some() {
            let live = Value::from(request.generic.fetch(cx, &change.prior).await?);
            for further in live["ranges"].items().iter().skip(1) {
                request.params.push(
                    "dhcp-range",
                    format!("start-address={},end-address={}", further["start-address"], further["end-address"]),
                );
            }
        }
        super::write(cx, change, request).await
    }
}

/// The id that Proxmox gives a subnet, or `None` if its VNet is missing.
async fn id_of(cx: &Context, subnet: &Value) -> Result<Option<String>> {
    let vnet = match cx.client()?.get(path!("/cluster/sdn/vnets/{}", subnet["vnet"].text()), Params::new()).await {
        Err(error) if error.is(Kind::Missing) => return Ok(None),
        vnet => vnet?,
    };
    Ok(vnet["zone"].text().map(|zone| format!("{zone}-{}", subnet["cidr"].text().replace('/', "-"))))
}
