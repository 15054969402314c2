//! The addresses that provisioners connect to: those that cloud-init is given, or else those that the agent reports.

use std::net::IpAddr;

use pve_guest::{AddressWait, Addresses, Observed};

use crate::guest::fields::seconds;
use crate::prelude::*;

/// For IPv4 and IPv6: the key in `ipconfig0`, the attribute that skips the wait, and the output.
const FAMILIES: [[&str; 3]; 2] =
    [["ip", "skip_ipv4", "default_ipv4_address"], ["ip6", "skip_ipv6", "default_ipv6_address"]];

pub fn fields() -> Vec<Field> {
    let output = |name, doc| string(name).local().computed().doc(doc);
    vec![
        flag("define_connection_info")
            .local()
            .default(true)
            .doc("Find the VM's addresses. Otherwise the outputs for them stay empty."),
        int("agent_timeout")
            .local()
            .default(90)
            .range(1..)
            .doc("Seconds to wait for the agent to report the addresses, after the VM starts."),
        flag("skip_ipv4").local().default(false).conflicts_with("skip_ipv6").doc("Do not wait for an IPv4 address."),
        flag("skip_ipv6").local().default(false).doc("Do not wait for an IPv6 address."),
        output(
            "default_ipv4_address",
            "IPv4 address of the first network card: the one in `ipconfig0`, or else the agent's.",
        ),
        output("default_ipv6_address", "Global IPv6 address of the first network card."),
        output("ssh_host", "The IPv4 address or, if there is none, the IPv6 address."),
        output("ssh_port", "`22` while the VM runs."),
    ]
}

fn is_shown(state: &Value, guest: &Observed) -> bool {
    guest.running && state["define_connection_info"] != false
}

fn fixed(guest: &Observed, key: &str) -> Option<IpAddr> {
    guest.cloud_init_drive()?;
    guest.properties("ipconfig0").get(key)?.split('/').next()?.parse().ok()
}

pub fn wait(state: &Value, guest: &Observed) -> Option<AddressWait> {
    let anything_goes = guest.cloud_init_drive().is_none() || guest.properties("cicustom").get("network").is_some();
    let [ipv4, ipv6] = FAMILIES.map(|[key, skip, _]| {
        let expected = anything_goes || guest.properties("ipconfig0").get(key).is_some();
        expected && !state[skip].is_true() && fixed(guest, key).is_none()
    });
    (is_shown(state, guest) && (ipv4 || ipv6)).then(|| AddressWait {
        ipv4,
        ipv6,
        devices: guest.slots("net").into_iter().take(1).map(str::to_owned).collect(),
        timeout: Some(seconds(&state["agent_timeout"])),
        advice: "To wait longer, raise agent_timeout. To do without one kind of address, set skip_ipv4 or skip_ipv6, and not to \
                 wait at all, set define_connection_info to false. Later plans pick the addresses up when they appear.",
        ..AddressWait::default()
    })
}

pub fn show(state: &mut Value, guest: &Observed, reported: Option<&Addresses>) {
    let found = reported.map_or_else(Vec::new, |addresses| match guest.slots("net").first() {
        Some(card) => addresses.on_nic(guest, card),
        None => addresses.on_nics(guest),
    });
    let shown = is_shown(state, guest);
    for [key, _, output] in FAMILIES {
        let address = fixed(guest, key).or(found.iter().copied().find(|address| address.is_ipv4() == (key == "ip")));
        state.set(output, address.filter(|_| shown).map(|address| address.to_string()).unwrap_or_default());
    }
    let host = FAMILIES.iter().find_map(|[.., output]| state[*output].non_empty()).unwrap_or_default().to_owned();
    state.set("ssh_host", host);
    state.set("ssh_port", if shown { "22" } else { "" });
}

/// Where no agent is asked, the configuration alone gives the outputs.
pub fn show_static(state: &mut Value, guest: &Observed) {
    if wait(state, guest).is_none() {
        show(state, guest, None);
    }
}
