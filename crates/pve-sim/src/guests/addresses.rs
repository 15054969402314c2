//! The interfaces and addresses that a running guest has.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::config::Settings;
use super::devices::Nic;
use super::qemu::NoCloud;
use super::text::Props;
use super::{Behaviour, Kind};

/// The upper half of 198.18.0.0/15, which leaves the lower half to static addresses.
const FIRST_LEASE: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 10);
const LINK_LOCAL: u64 = 0xfe80 << 48;
const DOCUMENTATION: u64 = 0x2001_0db8 << 32;

/// The DHCP server's memory.
#[derive(Default)]
pub struct Leases(BTreeMap<(String, u32), u32>);

impl Leases {
    fn of(&mut self, mac: &str, generation: u32) -> IpNet {
        let next = self.0.len() as u32;
        let offset = *self.0.entry((mac.to_owned(), generation)).or_insert(next);
        let address = Ipv4Addr::from_bits(FIRST_LEASE.to_bits() + offset);
        IpNet::new_assert(address.into(), 15)
    }
}

pub struct Interface {
    name: String,
    mac: String,
    addresses: Vec<IpNet>,
}

/// What decides a running guest's interfaces.
pub struct Network<'a> {
    pub kind: Kind,
    pub current: &'a Settings,
    /// The settings that the guest was booted with.
    pub booted: &'a Settings,
    pub seed: Option<&'a NoCloud>,
    pub behaviour: &'a Behaviour,
    pub uptime: Duration,
    pub leases_at: Duration,
    pub boots: u32,
}

impl Network<'_> {
    pub fn interfaces(&self, leases: &mut Leases) -> Vec<Interface> {
        let fixed = |name: &str, mac: &str, addresses: &[&str]| Interface {
            name: name.to_owned(),
            mac: mac.to_owned(),
            addresses: addresses.iter().filter_map(|a| a.parse().ok()).collect(),
        };
        let mut all = vec![fixed("lo", "00:00:00:00:00:00", &["127.0.0.1/8", "::1/128"])];
        if self.behaviour.docker {
            all.push(fixed("docker0", "02:42:0a:00:00:01", &["172.17.0.1/16"]));
            all.push(fixed("veth0", "02:42:0a:00:00:02", &[]));
        }
        for (index, nic) in self.current.nics(self.kind) {
            let mac = nic.mac.clone().unwrap_or_default().to_lowercase();
            let name = nic.options.get("name");
            let name = name.map_or(format!("eth{index}"), str::to_owned);
            let mut addresses = self.addresses(index, &nic, &mac, leases);
            if self.behaviour.foreign_macs {
                all.push(Interface {
                    name: format!("br{index}"),
                    mac: format!("02:fe:00:00:00:{index:02x}"),
                    addresses: std::mem::take(&mut addresses),
                });
            }
            if self.kind == Kind::Vm {
                addresses.push(from_mac(LINK_LOCAL, &mac));
            }
            all.push(Interface { name, mac, addresses });
        }
        all
    }

    fn addresses(&self, index: u32, nic: &Nic, mac: &str, leases: &mut Leases) -> Vec<IpNet> {
        let up_at = self.behaviour.late_nics.get(&index);
        if up_at.is_some_and(|&up_at| self.uptime < up_at) {
            return Vec::new();
        }
        let wanted = self.wanted(index, nic);
        let connected = nic.bridge().is_some() && !nic.options.flag("link_down");
        let generation = self.boots * u32::from(self.behaviour.new_lease_each_boot);
        let ipv4 = match wanted.get("ip") {
            _ if self.behaviour.no_ipv4 => None,
            Some("dhcp") if connected && self.uptime >= self.leases_at => Some(leases.of(mac, generation)),
            other => other.and_then(|text| text.parse().ok()),
        };
        let automatic = self.behaviour.slaac || matches!(wanted.get("ip6"), Some("auto" | "dhcp"));
        let ipv6 = wanted.get("ip6").and_then(|text| text.parse().ok());
        let ipv6 = ipv6.or_else(|| (automatic && connected).then(|| from_mac(DOCUMENTATION, mac)));
        ipv4.into_iter().chain(ipv6).collect()
    }

    /// A container is told by its NIC. A VM is told by cloud-init at boot, or else asks DHCP.
    fn wanted(&self, index: u32, nic: &Nic) -> Props {
        if self.kind == Kind::Container {
            return nic.options.clone();
        }
        let mac = nic.mac.as_deref().unwrap_or_default();
        if let Some(told) = self.seed.and_then(|seed| seed.addresses(mac, index == 0)) {
            return told;
        }
        let seeded = self.booted.disks().iter().any(|(_, d)| d.is_cloudinit());
        let custom = self.booted.props("cicustom", "").get("network").is_some();
        let told = self.booted.text(&format!("ipconfig{index}"));
        Props::parse(told.filter(|_| seeded && !custom).unwrap_or("ip=dhcp"), "")
    }
}

impl Interface {
    /// An entry of the QEMU agent's `network-get-interfaces`.
    pub fn agent_entry(&self) -> Value {
        let counters = ["bytes", "dropped", "errs", "packets"].into_iter();
        let counters = counters.flat_map(|name| [format!("rx-{name}"), format!("tx-{name}")]);
        let statistics: Value = counters.map(|name| (name, 0)).collect();
        let mut entry = json!({ "name": self.name, "hardware-address": self.mac, "statistics": statistics });
        if !self.addresses.is_empty() {
            entry["ip-addresses"] = self.listed(["ipv4", "ipv6"], Value::from);
        }
        entry
    }

    /// An entry of a container's `interfaces`.
    pub fn container_entry(&self) -> Value {
        let families = ["inet", "inet6"];
        let mut entry = json!({
            "name": self.name,
            "hwaddr": self.mac,
            "hardware-address": self.mac,
            "ip-addresses": self.listed(families, |prefix| prefix.to_string().into()),
        });
        for net in &self.addresses {
            entry[families[usize::from(net.addr().is_ipv6())]] = net.to_string().into();
        }
        entry
    }

    fn listed(&self, families: [&str; 2], prefix: fn(u8) -> Value) -> Value {
        let entries = self.addresses.iter().map(|net| {
            json!({
                "ip-address": net.addr().to_string(),
                "ip-address-type": families[usize::from(net.addr().is_ipv6())],
                "prefix": prefix(net.prefix_len()),
            })
        });
        entries.collect()
    }
}

/// The EUI-64 address of a MAC within a /64.
fn from_mac(network: u64, mac: &str) -> IpNet {
    let mac = u64::from_str_radix(&mac.replace(':', ""), 16).unwrap_or_default();
    let host = (((mac >> 24) << 40) | (0xfffe << 24) | (mac & 0xff_ffff)) ^ (2 << 56);
    let address = Ipv6Addr::from_bits((u128::from(network) << 64) | u128::from(host));
    IpNet::new_assert(IpAddr::V6(address), 64)
}
