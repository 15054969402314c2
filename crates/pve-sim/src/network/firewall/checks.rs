//! What makes a rule valid (pve-firewall, `verify_rule`).

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Firewall, Scope};
use crate::error::{Error, Result};
use crate::network::value;
use crate::pattern::{captures, is_match};
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::Section;

const MACROS: &str = "Amanda Auth BGP BitTorrent BitTorrent32 Ceph CVS Citrix DAAP DCC DHCPfwd DNS Distcc FTP Finger GNUnet GRE Git \
    HKP HTTP HTTPS ICPV2 ICQ IMAP IMAPS IPIP IPsec IPsecah IPsecnat IRC Jetdirect L2TP LDAP LDAPS MSNP MSSQL Mail \
    MDNS Munin MySQL NNTP NNTPS NTP OSPF OpenVPN PCA PMG POP3 POP3S PPtP Ping PostgreSQL Printer RDP RIP RNDC \
    Razor Rdate Rsync SANE SMB SMBswat SMTP SMTPS SNMP SPAMD SSH SVN SixXS SPICEproxy Squid Submission Syslog \
    TFTP Telnet Telnets Time Trcrt VNC VNCL Web Webcache Webmin Whois NeighborDiscovery DHCPv6";
const WITH_PORTS: &str = "tcp udp udplite dccp sctp 6 17 33 132 136";

#[derive(Default)]
pub struct Verdict {
    pub ip_version: Option<u8>,
    /// Each with its key, in the order in which Proxmox finds them.
    pub faults: Vec<(&'static str, String)>,
}

pub fn register(registry: &mut Registry) {
    registry.format("pve-fw-addr-spec", |list| address_version(list).map(drop));
    registry.format("pve-fw-dport-spec", check_ports);
    registry.format("pve-fw-sport-spec", check_ports);
    registry.format("IPorCIDR", check_network);
    registry.format("IPorCIDRorAlias", |text| if alias_name(text).is_some() { Ok(()) } else { check_network(text) });
}

pub fn preferred_macro(name: &str) -> Option<&'static str> {
    MACROS.split(' ').find(|known| known.eq_ignore_ascii_case(name))
}

/// The name in `name`, `dc/name` or `guest/name`.
pub fn alias_name(text: &str) -> Option<&str> {
    captures(r"^(?:dc/|guest/)?([A-Za-z][\w-]+)$", text).map(|[name]| name)
}

/// A network, or an address as a network of one.
pub fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

pub fn ip_version(address: &str) -> u8 {
    if address.contains(':') { 6 } else { 4 }
}

pub fn verify(firewall: &Firewall, scope: &Scope, in_group: bool, rule: &Section) -> Verdict {
    let [kind, action, iface, name, proto] = ["type", "action", "iface", "macro", "proto"].map(|key| value(rule, key));
    let in_guest = matches!(scope, Scope::Guest(_));
    let mut verdict = Verdict::default();
    let environment = if in_group { "group" } else { "vm" };
    let misplaced = in_guest && kind == "forward" || in_group && kind == "group";
    verdict.refuse(kind.is_empty(), "type", "missing property");
    verdict.refuse(misplaced, "type", format!("invalid rule type '{kind}' for rule_env '{environment}'"));
    verdict.refuse(kind == "forward" && action == "REJECT", "action", "cannot define REJECT rules on forward chain");
    let is_verdict = matches!(action, "ACCEPT" | "DROP" | "REJECT");
    verdict.refuse(kind != "group" && !is_verdict, "action", format!("unknown action '{action}'"));
    if !iface.is_empty() {
        verdict.refuse(in_group, "type", "parameter -i not allowed for this rule type");
        verdict.refuse(
            in_guest && !is_match(r"^net\d+$", iface),
            "iface",
            r"value does not match the regex pattern 'net\d+'",
        );
    }
    verdict.refuse(!name.is_empty() && preferred_macro(name).is_none(), "macro", format!("unknown macro '{name}'"));
    verdict.ip_version = match proto {
        "icmp" => Some(4),
        "icmpv6" | "ipv6-icmp" => Some(6),
        _ => None,
    };
    let is_icmp = verdict.ip_version.is_some();
    verdict.refuse(
        rule.contains_key("icmp-type") && !is_icmp,
        "proto",
        "missing property - 'icmp-type' requires this property",
    );
    for key in ["dport", "sport"].into_iter().filter(|key| rule.contains_key(*key)) {
        verdict.refuse(proto.is_empty(), "proto", format!("missing property - '{key}' requires this property"));
        let has_ports = WITH_PORTS.split(' ').any(|own| own == proto) || is_icmp && key == "dport";
        verdict.refuse(!has_ports, key, format!("protocol '{proto}' does not support ports"));
    }
    for key in ["source", "dest"] {
        match resolve(firewall, scope, value(rule, key)) {
            Ok(None) => {}
            Ok(Some(version)) => {
                let mixed = *verdict.ip_version.get_or_insert(version) != version;
                verdict.refuse(mixed, key, "detected mixed ipv4/ipv6 addresses in rule");
            }
            Err(error) => verdict.refuse(true, key, error.message),
        }
    }
    verdict
}

impl Verdict {
    fn refuse(&mut self, is_wrong: bool, key: &'static str, fault: impl Into<String>) {
        self.faults.extend(is_wrong.then(|| (key, fault.into())));
    }
}

/// The IP version of a source or destination, whose set or alias must exist.
pub fn resolve(firewall: &Firewall, scope: &Scope, spec: &str) -> Result<Option<u8>> {
    let files = firewall.visible(scope);
    if let Some([owner, name]) = captures(r"^\+(dc/|guest/|sdn/)?(.*)$", spec) {
        let exists = owner == "sdn/" || files.iter().any(|file| file.sets.contains_key(name));
        return ensure(exists, || format!("no such ipset '{name}'")).map(|()| None);
    }
    let Some(name) = alias_name(spec) else {
        return address_version(spec);
    };
    match files.iter().find_map(|file| file.aliases.get(&name.to_lowercase())) {
        Some(alias) => Ok(Some(ip_version(value(alias, "cidr")))),
        None => fail!("no such alias '{spec}'"),
    }
}

fn address_version(list: &str) -> Result<Option<u8>> {
    if list.is_empty() || list.starts_with('+') || alias_name(list).is_some() {
        return Ok(None);
    }
    for address in list.split([',', '-']) {
        let parsed = network(address.trim())
            .ok_or_else(|| Error::new(format!("invalid IP address: Invalid chars in IP {address}")))?;
        ensure(parsed.trunc() == parsed, || format!("invalid IP address: Invalid prefix {}", bits(parsed)))?;
        ensure(ip_version(address) == ip_version(list), || {
            format!("detected mixed ipv4/ipv6 addresses in address list '{list}'")
        })?;
    }
    ensure(!(list.contains(',') && list.contains('-')), || "you can't use a range in a list".into())?;
    Ok(Some(ip_version(list)))
}

fn check_network(text: &str) -> Result<()> {
    let Some(parsed) = network(text) else { fail!("value does not look like a valid IP address or CIDR network") };
    ensure(parsed.prefix_len() > 0 || parsed.addr().is_unspecified(), || format!("Invalid prefix {}", bits(parsed)))
}

/// A network as `Net::IP` names it in errors.
fn bits(network: IpNet) -> String {
    match network.addr() {
        IpAddr::V4(address) => format!("{:032b}/{}", address.to_bits(), network.prefix_len()),
        IpAddr::V6(address) => format!("{:0128b}/{}", address.to_bits(), network.prefix_len()),
    }
}

/// Any word passes for the name of a service.
fn check_ports(list: &str) -> Result<()> {
    let ports: Vec<_> = list.split([',', ':']).filter(|_| !list.is_empty()).collect();
    for port in &ports {
        ensure(port.parse::<u16>().is_ok() || is_match(r"^[a-zA-Z][\w-]*$", port), || {
            format!("invalid port '{port}'")
        })?;
    }
    ensure(ports.len() <= 15, || "too many entries in port list (> 15 numbers)".into())
}
