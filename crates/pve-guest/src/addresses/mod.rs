//! A guest's addresses: what it reports, what is wanted of them, and the wait between the two.

mod ask;
mod idle;
mod queue;
mod wait;

use std::net::IpAddr;

use pve::Lenient;
use serde_json::Value;

pub use ask::Answer;
pub(crate) use ask::Silences;
pub(crate) use queue::ContainerQueue;
pub use wait::AddressWait;

use crate::{Kind, Observed, keys};

/// A guest's interfaces, in the order in which it reports them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addresses(pub Vec<Interface>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    pub name: String,
    /// In upper case, and empty where the interface has none.
    pub mac: String,
    /// As reported, which may include a zone such as `%3`.
    pub ipv4: Vec<String>,
    pub ipv6: Vec<String>,
}

impl Addresses {
    fn parse(list: &Value) -> Self {
        Self(list.items().iter().map(Interface::parse).collect())
    }

    /// The global addresses, private ranges included, of the NIC in `slot`. Its configured ones come first.
    pub fn on_nic(&self, guest: &Observed, slot: &str) -> Vec<IpAddr> {
        let nic = guest.properties(slot);
        let mac = nic.get("macaddr").or(nic.get("hwaddr")).unwrap_or("no MAC");
        let matching = self.0.iter().filter(|interface| interface.mac.eq_ignore_ascii_case(mac));
        let mut addresses: Vec<IpAddr> = matching.flat_map(Interface::global).collect();
        let settings = ip_settings(guest, slot);
        let configured = |address: &IpAddr| {
            settings.iter().any(|(_, cidr)| cidr.split('/').next().and_then(|ip| ip.parse().ok()) == Some(*address))
        };
        addresses.sort_by_key(|address| !configured(address));
        addresses
    }

    /// The global addresses that are the guest's own, and not those of a bridge inside it. The best come first.
    pub fn on_nics(&self, guest: &Observed) -> Vec<IpAddr> {
        let mut nics = guest.slots("net");
        if nics.is_empty() {
            return self.all_global();
        }
        nics.sort_by_key(|slot| !asks_for_ipv4(guest, slot));
        nics.into_iter().flat_map(|slot| self.on_nic(guest, slot)).collect()
    }

    fn all_global(&self) -> Vec<IpAddr> {
        self.0.iter().flat_map(Interface::global).collect()
    }
}

impl Interface {
    fn parse(entry: &Value) -> Self {
        let listed = entry["ip-addresses"].items().iter().filter_map(|address| address["ip-address"].text());
        // Before pve-container 5.2 there is one address for each family, with its prefix.
        let single = ["inet", "inet6"]
            .into_iter()
            .filter_map(|family| Some(entry[family].as_str()?.split('/').next()?.to_owned()));
        let all: Vec<String> = if entry["ip-addresses"].is_array() { listed.collect() } else { single.collect() };
        let (ipv6, ipv4) = all.into_iter().partition(|address| address.contains(':'));
        let mac = entry["hardware-address"].text().or(entry["hwaddr"].text()).unwrap_or_default();
        Self { name: entry["name"].text().unwrap_or_default(), mac: mac.to_ascii_uppercase(), ipv4, ipv6 }
    }

    pub fn global(&self) -> impl Iterator<Item = IpAddr> {
        let parsed = self.ipv4.iter().chain(&self.ipv6).filter_map(|text| text.split('%').next()?.parse().ok());
        parsed.filter(|address: &IpAddr| {
            let link_local = match address {
                IpAddr::V4(address) => address.is_link_local(),
                IpAddr::V6(address) => address.is_unicast_link_local(),
            };
            !(link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
        })
    }
}

impl Observed {
    /// Whether seconds pass between the guest's start and its addresses: for an agent to come up, or for a lease.
    pub(crate) fn is_slow_to_get_addresses(&self) -> bool {
        self.has_agent() || self.lives_on_leases()
    }

    /// Whether this is a container that has NICs, and takes a lease on each.
    fn lives_on_leases(&self) -> bool {
        let (nics, lease) = (self.slots("net"), ("ip", "dhcp".to_owned()));
        let takes_lease = |slot: &&str| ip_settings(self, slot).contains(&lease);
        self.place.kind == Kind::Container && !nics.is_empty() && nics.iter().all(takes_lease)
    }
}

/// The `ip` and `ip6` that a NIC is given: by cloud-init for a VM, and with the NIC itself for a container.
fn ip_settings(guest: &Observed, slot: &str) -> Vec<(&'static str, String)> {
    let settings = match (guest.place.kind, keys::index(slot)) {
        (Kind::Vm, Some(index)) if guest.cloud_init_drive().or(guest.seed_drive()).is_some() => {
            guest.properties(&format!("ipconfig{index}"))
        }
        (Kind::Vm, _) => return Vec::new(),
        (Kind::Container, _) => guest.properties(slot),
    };
    let given = |family| Some((family, settings.get(family).filter(|value| *value != "manual")?.to_owned()));
    ["ip", "ip6"].into_iter().filter_map(given).collect()
}

fn asks_for_ipv4(guest: &Observed, slot: &str) -> bool {
    is_connected(guest, slot) && ip_settings(guest, slot).iter().any(|(family, _)| *family == "ip")
}

fn is_connected(guest: &Observed, slot: &str) -> bool {
    guest.properties(slot).flag("link_down") != Some(true)
}
