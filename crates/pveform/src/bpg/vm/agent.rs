//! The guest agent, the wait for addresses, and the outputs that come of it.

use std::net::IpAddr;
use std::time::Duration;

use pve_guest::{AddressWait, Addresses, Interface, Observed};

use crate::bpg::placement::silence;
use crate::guest::binding::Silence;
use crate::guest::fields::{duration, duration_field, trimmed};
use crate::prelude::*;

pub const OUTPUTS: &[&str] = &[
    "network_interface_names",
    "ipv4_addresses",
    "ipv6_addresses",
    "mac_addresses",
    "primary_ipv4",
    "primary_ipv6",
    "device_ipv4_addresses",
    "device_ipv6_addresses",
];

pub fn fields() -> Vec<Field> {
    let is_network = |cidr: &Value| {
        cidr.text()
            .parse::<ipnet::IpNet>()
            .map(drop)
            .map_err(|_| "It must be a network, such as 192.168.1.0/24.".to_owned())
    };
    let wait = [
        flag("disabled").default(false).doc("Never ask the agent, and leave the address outputs empty."),
        flag("ipv4").default(false).doc("Wait for an IPv4 address."),
        flag("ipv6").default(false).doc("Wait for an IPv6 address."),
        list(
            string("devices")
                .normalize(|slot| slot.trim().to_lowercase())
                .pattern("net([12]?[0-9]|3[01])", "net0 to net31"),
        )
        .doc("Wait for an address on each of these cards, such as `net0`."),
        list(string("cidrs").normalize(trimmed).check(is_network))
            .doc("Wait for an address in each of these networks."),
    ];
    let agent = [
        flag("enabled").default(false).doc("Give the VM the channel for a QEMU guest agent, and ask the agent for its addresses."),
        flag("trim").api("fstrim_cloned_disks").default(false).doc("Trim the guest's file systems after a disk is moved or the VM migrates."),
        string("type").default("virtio").one_of(["isa", "virtio"]).doc("Kind of channel."),
        duration_field("timeout").default("15m").doc("Longest wait for addresses. Unless it is written out, the wait also ends when a guest with no agent goes idle."),
        flag("wait_for_cloud_init").local().doc("After starting the VM, wait up to `timeout` until cloud-init has finished, and fail if it failed."),
        block("wait_for_ip", wait).local().doc("What to wait for. By default IPv4 on the first card whose `ip_config` asks for it, or else any address on a card."),
    ];
    let output = |field: Field, doc| field.local().computed().doc(doc);
    vec![
        block("agent", agent).always_sent().doc("The QEMU guest agent."),
        output(list(string("network_interface_names")), "The guest's interfaces in the agent's order, loopback included."),
        output(list(list(string("ipv4_addresses"))), "IPv4 addresses of each of `network_interface_names`."),
        output(list(list(string("ipv6_addresses"))), "IPv6 addresses of each of `network_interface_names`."),
        list(string("mac_addresses")).local().optional_computed().doc("MAC of each of `network_interface_names`, or without an agent of each `network_device`. An output: set `mac_address` to choose one."),
        output(string("primary_ipv4"), "The VM's main IPv4 address: never loopback, link-local or a bridge's inside the guest."),
        output(string("primary_ipv6"), "The VM's main IPv6 address."),
        output(map(list(string("device_ipv4_addresses"))), "IPv4 addresses by network card: `net0` and so on."),
        output(map(list(string("device_ipv6_addresses"))), "Global IPv6 addresses by network card."),
    ]
}

pub fn validate(config: &Value) -> Result<()> {
    let agent = &config["agent"][0];
    let inherited = agent["enabled"].is_null() && silence(config) == Silence::Untouched;
    let off = agent["enabled"].is_null() || agent["enabled"] == false;
    if agent["wait_for_cloud_init"].is_true() && off && !inherited {
        let detail = "Cloud-init is asked through the guest agent. Set enabled = true.";
        return Err(Diagnostic::error("wait_for_cloud_init needs the agent", detail).at("agent"));
    }
    Ok(())
}

pub fn cloud_init_wait(state: &Value) -> Option<Duration> {
    let agent = &state["agent"][0];
    duration(agent["timeout"].text()).filter(|_| agent["wait_for_cloud_init"].is_true())
}

pub fn address_wait(state: &Value, config: &Value) -> Option<AddressWait> {
    let agent = &state["agent"][0];
    let wanted = &agent["wait_for_ip"][0];
    (!wanted["disabled"].is_true()).then(|| AddressWait {
        ipv4: wanted["ipv4"].is_true(),
        ipv6: wanted["ipv6"].is_true(),
        devices: wanted["devices"].strings().map(str::to_owned).collect(),
        networks: wanted["cidrs"].strings().filter_map(|cidr| cidr.parse().ok()).collect(),
        timeout: duration(agent["timeout"].text()).filter(|_| config["agent"][0]["timeout"].is_set()),
        blank: false,
        advice: "To wait longer, set agent.timeout. To wait for something else, see agent.wait_for_ip, and not to wait at all, \
                 set its `disabled`. Later plans pick the addresses up when they appear.",
    })
}

pub fn show_addresses(state: &mut Value, guest: &Observed, reported: Option<&Addresses>) {
    let none = Addresses::default();
    let addresses = reported.unwrap_or(&none);
    let each = |pick: fn(&Interface) -> Value| addresses.0.iter().map(pick).collect::<Value>();
    state.set("network_interface_names", each(|interface| (&interface.name).into()));
    state.set("ipv4_addresses", each(|interface| interface.ipv4.clone().into()));
    state.set("ipv6_addresses", each(|interface| interface.ipv6.clone().into()));
    let cards: Value =
        state["network_device"].items().iter().map(|card| card["mac_address"].text().to_ascii_uppercase()).collect();
    state.set("mac_addresses", if reported.is_some() { each(|interface| (&interface.mac).into()) } else { cards });

    for (family, is_ipv4) in [("ipv4", true), ("ipv6", false)] {
        let of_family = |found: Vec<IpAddr>| {
            found.into_iter().filter(move |address| address.is_ipv4() == is_ipv4).map(|address| address.to_string())
        };
        state.set(format!("primary_{family}"), of_family(addresses.on_nics(guest)).next());
        let by_card =
            guest.slots("net").into_iter().map(|slot| (slot, of_family(addresses.on_nic(guest, slot)).collect()));
        state.set(format!("device_{family}_addresses"), Value::object(by_card));
    }
}
