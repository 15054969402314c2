//! The software-defined network. Its changes are pending until an applier, or `sdn_auto_apply`, applies them.

mod applier;
mod fabric;
mod vnet;
mod zone;

use super::network::staging::{self, SDN_LIMIT, Target};
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let with_long_names = [
        Registration::resource("proxmox_sdn_applier", || applier::Applier),
        Registration::resource("proxmox_sdn_zone_simple", zone::simple),
        Registration::resource("proxmox_sdn_zone_vlan", zone::vlan),
        Registration::resource("proxmox_sdn_zone_qinq", zone::qinq),
        Registration::resource("proxmox_sdn_zone_vxlan", zone::vxlan),
        Registration::resource("proxmox_sdn_zone_evpn", zone::evpn),
        Registration::resource("proxmox_sdn_vnet", vnet::vnet),
        Registration::resource("proxmox_sdn_subnet", vnet::subnet),
        Registration::resource("proxmox_sdn_fabric_openfabric", fabric::openfabric),
        Registration::resource("proxmox_sdn_fabric_ospf", fabric::ospf),
        Registration::resource("proxmox_sdn_fabric_node_openfabric", fabric::openfabric_node),
        Registration::resource("proxmox_sdn_fabric_node_ospf", fabric::ospf_node),
        Registration::data_source("proxmox_sdn_zones", zone::Zones::new),
        Registration::data_source("proxmox_sdn_vnets", vnet::vnets),
        Registration::data_source("proxmox_sdn_subnet", vnet::subnet_lookup),
        Registration::data_source("proxmox_sdn_zone_simple", || zone::simple().lookup("Reads a simple zone.")),
        Registration::data_source("proxmox_sdn_zone_vlan", || zone::vlan().lookup("Reads a VLAN zone.")),
        Registration::data_source("proxmox_sdn_zone_qinq", || zone::qinq().lookup("Reads a QinQ zone.")),
        Registration::data_source("proxmox_sdn_zone_vxlan", || zone::vxlan().lookup("Reads a VXLAN zone.")),
        Registration::data_source("proxmox_sdn_zone_evpn", || zone::evpn().lookup("Reads an EVPN zone.")),
        Registration::data_source("proxmox_sdn_vnet", || vnet::vnet().lookup("Reads a VNet.")),
        Registration::data_source("proxmox_sdn_fabric_openfabric", || {
            fabric::openfabric().lookup("Reads an OpenFabric fabric.")
        }),
        Registration::data_source("proxmox_sdn_fabric_ospf", || fabric::ospf().lookup("Reads an OSPF fabric.")),
        Registration::data_source("proxmox_sdn_fabric_node_openfabric", || {
            fabric::openfabric_node().lookup("Reads a node's part in an OpenFabric fabric.")
        }),
        Registration::data_source("proxmox_sdn_fabric_node_ospf", || {
            fabric::ospf_node().lookup("Reads a node's part in an OSPF fabric.")
        }),
    ];
    let controllers = [
        Registration::resource("proxmox_sdn_controller_evpn", zone::controller),
        Registration::data_source("proxmox_sdn_controller_evpn", || {
            let fabric =
                string("fabric").computed().absent("").doc("Fabric whose nodes are the peers. Empty if there is none.");
            zone::controller().lookup("Reads an EVPN controller.").with(fabric)
        }),
    ];
    with_long_names.into_iter().map(Registration::with_long_name).chain(controllers).collect()
}

/// The name of a zone or a VNet, which becomes part of interface names.
fn short_name(name: &'static str) -> Field {
    string(name).required().pattern("[A-Za-z][A-Za-z0-9]{1,7}", "2 to 8 letters and digits, starting with a letter")
}

/// Every write to SDN goes through here.
async fn write(cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
    if cx.settings()?.sdn_auto_apply {
        return staging::write_and_activate(cx, Target::Sdn, SDN_LIMIT, change, request).await;
    }
    request.send(cx, change).await.map(drop)
}

/// The hooks of an object that needs at least one of these attributes, if any are named.
struct Staged(&'static [&'static str]);

#[async_trait]
impl Hooks for Staged {
    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        if self.0.is_empty() || self.0.iter().any(|name| !config[*name].is_null()) {
            return Ok(());
        }
        Err(Diagnostic::error("A setting is missing", format!("Set {}.", self.0.join(" or "))))
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        write(cx, change, request).await
    }
}
