//! The cloud-init documents that Proxmox generates from a VM's settings.

use ipnet::Ipv4Net;
use percent_encoding::percent_decode_str;

use crate::guests::Kind;
use crate::guests::config::{HIDDEN_PASSWORD, Settings};
use crate::util::sha1;

pub fn user_data(id: u32, settings: &Settings) -> String {
    let name = settings.get("name").map_or(format!("VM{id}"), str::to_owned);
    let (host, fqdn) = match (name.split_once('.'), settings.text("searchdomain")) {
        (Some((host, _)), _) => (host, name.clone()),
        (None, Some(domain)) => (name.as_str(), format!("{name}.{domain}")),
        (None, None) => (name.as_str(), name.clone()),
    };
    let mut text = format!("#cloud-config\nhostname: {host}\nmanage_etc_hosts: true\nfqdn: {fqdn}\n");
    let user = settings.get("ciuser");
    if let Some(user) = user {
        text += &format!("user: {user}\n");
    }
    if user == Some("root") {
        text += "disable_root: False\n";
    }
    if settings.has("cipassword") {
        text += &format!("password: {HIDDEN_PASSWORD}\n");
    }
    if let Some(keys) = settings.get("sshkeys") {
        text += "ssh_authorized_keys:\n";
        let keys = percent_decode_str(keys).decode_utf8_lossy();
        for key in keys.lines().filter(|key| !key.trim().is_empty()) {
            text += &format!("  - {key}\n");
        }
    }
    text += "chpasswd:\n  expire: False\n";
    if user != Some("root") {
        text += "users:\n  - default\n";
    }
    if settings.get("ciupgrade") != Some("0") {
        text += "package_upgrade: true\n";
    }
    text
}

pub fn network_data(settings: &Settings) -> String {
    let mut text = String::from("version: 1\nconfig:\n");
    for (index, nic) in settings.nics(Kind::Vm) {
        let key = format!("ipconfig{index}");
        if !settings.has(&key) {
            continue;
        }
        let mac = nic.mac.unwrap_or_default().to_lowercase();
        text += &format!("    - type: physical\n      name: eth{index}\n");
        text += &format!("      mac_address: '{mac}'\n      subnets:\n");
        let wanted = settings.props(&key, "");
        for (address, gateway, dhcp) in [("ip", "gw", "dhcp4"), ("ip6", "gw6", "dhcp6")] {
            let Some(address) = wanted.get(address) else {
                continue;
            };
            let (subnet, fields) = match (address, address.parse::<Ipv4Net>()) {
                ("dhcp", _) => (dhcp, vec![]),
                ("auto", _) => ("ipv6_slaac", vec![]),
                (_, Ok(net)) => {
                    let fields = [("address", net.addr()), ("netmask", net.netmask())];
                    ("static", fields.map(|(k, v)| (k, v.to_string())).to_vec())
                }
                (_, Err(_)) => ("static6", vec![("address", address.to_owned())]),
            };
            text += &format!("      - type: {subnet}\n");
            let gateway = wanted.get(gateway).filter(|_| !fields.is_empty());
            let gateway = gateway.map(|gateway| ("gateway", gateway.to_owned()));
            for (name, value) in fields.into_iter().chain(gateway) {
                text += &format!("        {name}: '{value}'\n");
            }
        }
    }
    text += "    - type: nameserver\n";
    for (heading, key) in [("address", "nameserver"), ("search", "searchdomain")] {
        if let Some(values) = settings.text(key) {
            text += &format!("      {heading}:\n");
            for value in values.split_whitespace() {
                text += &format!("      - '{value}'\n");
            }
        }
    }
    text
}

/// A guest repeats its first boot whenever this changes.
pub fn instance_id(id: u32, settings: &Settings) -> String {
    let password = settings.get("cipassword").unwrap_or_default();
    sha1(&(user_data(id, settings) + password + &network_data(settings)))
}
