//! Networking: each node's interfaces, the software-defined network, and the firewall.

mod firewall;
mod interfaces;
mod sdn;

use crate::cluster::State;
use crate::registry::Registry;

#[derive(Default)]
pub struct Network {
    pub firewall: firewall::Firewall,
    interfaces: interfaces::Files,
    sdn: sdn::Sdn,
}

pub fn register(registry: &mut Registry) {
    firewall::register(registry);
    interfaces::register(registry);
    sdn::register(registry);
}

/// The MTU of a bridge or vnet that is up on the node, or `None` if there is no such bridge.
pub fn bridge_mtu(state: &State, node: &str, bridge: &str) -> Option<u32> {
    let network = &state.network;
    let settings = network.interfaces.active_bridge(node, bridge);
    let settings = settings.or_else(|| network.sdn.active_zone_of(node, bridge))?;
    Some(settings.get("mtu").and_then(|mtu| mtu.parse().ok()).unwrap_or(1500))
}

/// The zone in a bridge's ACL path, `/sdn/zones/{zone}/{bridge}`.
pub fn zone_of<'a>(state: &'a State, bridge: &str) -> &'a str {
    state.network.sdn.zone_name_of(bridge).unwrap_or("localnetwork")
}

/// A section's value, which is empty if it is unset.
fn value<'a>(section: &'a crate::sections::Section, key: &str) -> &'a str {
    section.get(key).map_or("", String::as_str)
}

/// Whether Perl would take a section's value for true.
fn is_on(section: &crate::sections::Section, key: &str) -> bool {
    !matches!(value(section, key), "" | "0")
}

/// Refuses the parameter `name` unless `holds`.
fn demand(holds: bool, name: &str, problem: impl Into<String>) -> crate::error::Result<()> {
    if holds { Ok(()) } else { Err(crate::error::Error::param(name, problem)) }
}
