//! The named formats that several areas share.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::props::parse_size;
use crate::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry.format("pve-vmid", |id| valid(is_match(r"^[1-9]\d{2,8}$", id), "VM ID"));
    registry.format("pve-node", |name| valid(is_label(name), "node name"));
    registry.format("dns-name", |name| valid(is_dns_name(name), "DNS name"));
    registry.format("ip", |ip| valid(ip.parse::<IpAddr>().is_ok(), "IP address"));
    registry.format("ipv4", |ip| valid(ip.parse::<Ipv4Addr>().is_ok(), "IPv4 address"));
    registry.format("ipv6", |ip| valid(ip.parse::<Ipv6Addr>().is_ok(), "IPv6 address"));
    registry.format("address", |host| {
        valid(host.parse::<IpAddr>().is_ok() || is_dns_name(host), &format!("address: {host}"))
    });
    registry.format("CIDR", |cidr| valid(is_cidr4(cidr) || is_cidr6(cidr), "CIDR network"));
    registry.format("CIDRv4", |cidr| valid(is_cidr4(cidr), "IPv4 CIDR network"));
    registry.format("CIDRv6", |cidr| valid(is_cidr6(cidr), "IPv6 CIDR network"));
    registry.format("pve-ipv4-config", |config| {
        valid(matches!(config, "dhcp" | "manual") || is_cidr4(config), "ipv4 network configuration")
    });
    registry.format("pve-ipv6-config", |config| {
        valid(matches!(config, "auto" | "dhcp" | "manual") || is_cidr6(config), "ipv6 network configuration")
    });
    registry.format("mac-addr", |mac| {
        valid(is_match(r"(?i)^[a-f0-9][02468ace](?::[a-f0-9]{2}){5}$", mac), "unicast MAC address")
    });
    registry.format("mac-prefix", |prefix| {
        valid(is_match(r"(?i)^[a-f0-9][02468ace](?::[a-f0-9]{2}){0,2}:?$", prefix), "unicast MAC address prefix")
            .map_err(|_| Error::new("value is not a valid unicast MAC address prefix"))
    });
    registry.format("disk-size", |size| valid(parse_size(size).is_some(), &format!("disk size: {size}")));
    registry.format("email", |address| valid(is_email(address), "email address"));
    registry.format("email-or-username", |who| {
        valid(is_email(who) || is_match(r"^[\w+~-]+(\.[\w+~-]+)*$", who), "email address or user name")
    });
    registry.format("pve-configid", |id| {
        ensure(is_match(r"^[a-zA-Z][\w-]+$", id), || format!("invalid configuration ID '{id}'"))
    });
    registry.format("pve-bridge-id", |id| ensure(is_match(r"^[-.\w]+$", id), || format!("invalid bridge ID '{id}'")));
    registry.format("pve-iface", |name| {
        ensure(is_match(r"^[a-zA-Z]\w{1,20}([:.]\d+)?$", name), || format!("invalid network interface name '{name}'"))
    });
    registry.format("pve-tag", |tag| ensure(is_match(r"^\w[\w+.-]*$", tag), || "invalid characters in tag".into()));
    registry.format("pve-startup-order", |order| {
        let known = |part: &str| part.trim().is_empty() || is_match(r"^(order=|up=|down=)?\d+$", part);
        ensure(order.split(',').any(|part| !part.trim().is_empty()) && order.split(',').all(known), || {
            "unable to parse startup options".into()
        })
    });
    registry.format("pve-calendar-event", |event| {
        let named = "minutely|hourly|daily|weekly|monthly|yearly|annually|quarterly|semi-?annually";
        let (day, field) = ("(mon|tue|wed|thu|fri|sat|sun)[a-z]*", r"[\d*][\d*,./]*");
        let spelled = format!(r"({day}((,|\.\.){day})* *)?({field}(-{field}){{1,2}} *)?({field}(:{field}){{0,2}})?");
        ensure(is_match(&format!("(?i)^({named}|{spelled})( UTC)?$"), event.trim()), || {
            format!("invalid calendar event '{event}' - unable to parse calendar event")
        })
    });
    registry.format("urlencoded", |text| {
        ensure(is_match(r"^[-%\w.!~*'()]*$", text), || format!("invalid urlencoded string: {text}"))
    });
    registry.format("pve-task-status-type", |status| {
        ensure(is_match("(?i)^(ok|error|warning|unknown)$", status), || format!("invalid status '{status}'"))
    });
}

pub fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(problem())) }
}

fn valid(holds: bool, what: &str) -> Result<()> {
    ensure(holds, || format!("value does not look like a valid {what}"))
}

fn is_label(label: &str) -> bool {
    !label.is_empty()
        && label.trim_matches('-') == label
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn is_dns_name(name: &str) -> bool {
    name.split('.').all(is_label)
}

fn is_email(address: &str) -> bool {
    is_match(r"^[\w+~-]+(\.[\w+~-]+)*@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*$", address)
}

fn is_cidr4(cidr: &str) -> bool {
    cidr.parse::<ipnet::Ipv4Net>().is_ok_and(|network| network.prefix_len() > 7)
}

fn is_cidr6(cidr: &str) -> bool {
    cidr.parse::<ipnet::Ipv6Net>().is_ok_and(|network| network.prefix_len() > 7)
}
