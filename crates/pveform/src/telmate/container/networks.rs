//! A container's network cards.

use pve_guest::{Observed, Properties};

use super::super::fields::{mac, optional_number};
use super::super::slots::{Entry, slot_blocks};
use crate::guest::fields::{mac_address, trimmed};
use crate::prelude::*;

/// For each family: its block, the keys of its address and gateway, and the flags that stand for an address.
type AddressFamily = (&'static str, [&'static str; 2], &'static [(&'static str, &'static str)]);
const FAMILIES: [AddressFamily; 2] =
    [("ipv4", ["ip", "gw"], &[("dhcp", "dhcp")]), ("ipv6", ["ip6", "gw6"], &[("dhcp", "dhcp"), ("slaac", "auto")])];

fn common() -> [Field; 3] {
    [
        string("name").required().normalize(trimmed).doc("Name of the interface in the container, such as `eth0`."),
        string("bridge").normalize(trimmed).doc("Bridge or VNet to connect to."),
        optional_number("mtu").range(0..=65535).doc("Largest packet in bytes. By default the bridge's."),
    ]
}

fn address(name: impl Into<std::borrow::Cow<'static, str>>, doc: &'static str) -> Field {
    string(name).normalize(|text| text.trim().to_lowercase()).without_commas().doc(doc)
}

/// `proxmox_lxc`'s block.
pub fn classic() -> Field {
    let own = [
        int("id").local().computed().doc("Number of the slot, which is the block's position."),
        mac_address("hwaddr").optional_computed().doc("MAC address. By default Proxmox chooses one."),
        flag("firewall").doc("Apply the container's firewall rules to this card."),
        address("ip", "IPv4 address with its prefix length, `dhcp` or `manual`."),
        address("gw", "IPv4 gateway."),
        address("ip6", "IPv6 address with its prefix length, `auto`, `dhcp` or `manual`."),
        address("gw6", "IPv6 gateway."),
        optional_number("rate").range(0..).doc("Most MB each second. 0 is no limit."),
        optional_number("tag")
            .optional_computed()
            .absent(0)
            .range(0..=4094)
            .doc("VLAN that the card's traffic is tagged with. Left out, it stays as it is."),
        string("trunks").optional_computed().absent("").doc("VLANs that pass through tagged, such as `10;20`."),
        string("type").optional_computed().one_of(["veth"]).doc("Kind of interface."),
    ];
    blocks("network", common().into_iter().chain(own).collect::<Table>())
        .unsent()
        .doc("A network card: the first is `net0`.")
}

/// A written `tag = 0` removes the tag, where one that is left out keeps it.
pub fn finish_classic(entry: &Entry, properties: &mut Properties) {
    if entry.item["tag"] == 0 {
        properties.insert("tag".to_owned(), None);
    }
}

/// `proxmox_lxc_guest`'s list and tree.
pub fn modern() -> [Field; 2] {
    let card = || {
        let [name, bridge, mtu] = common();
        vec![
            name,
            bridge.required(),
            mtu,
            mac("mac").api("hwaddr"),
            flag("connected").api("link_down").inverted().default(true).doc("Whether the cable is plugged in."),
            flag("firewall").default(true).absent(false).doc("Apply the container's firewall rules to this card."),
            flag("host_managed").api("host-managed").optional_computed().absent(false).doc(
                "Have the node set the card up, for a container with no network tools. Left out, it stays as it is.",
            ),
            optional_number("vlan_native")
                .api("tag")
                .range(0..=4094)
                .doc("VLAN that the card's traffic is tagged with."),
            optional_number("rate_limit")
                .api("rate")
                .range(0..)
                .convert(
                    |limit| limit.as_f64().map(|kilobytes| kilobytes / 1000.0).into(),
                    |rate| rate.text().parse::<f64>().ok().map(|megabytes| (megabytes * 1000.0).round()).into(),
                )
                .doc("Most kB each second. 0 is no limit."),
        ]
    };
    let addressing = |(family, _, modes): AddressFamily, listed: bool| {
        let name = move |setting| attribute(family, setting, listed);
        let doc = |mode| {
            if mode == "dhcp" { "Get the address by DHCP." } else { "Get the address from router advertisements." }
        };
        let rivals: &[&str] = match (listed, family) {
            (true, "ipv4") => &["ipv4_dhcp"],
            (true, _) => &["ipv6_dhcp", "slaac"],
            (false, "ipv4") => &["dhcp"],
            (false, _) => &["dhcp", "slaac"],
        };
        let own = address(name("address"), "Address with its prefix length.");
        let fixed = [
            rivals.iter().fold(own, |field, rival| field.conflicts_with(rival)),
            address(name("gateway"), "Default gateway."),
        ];
        fixed.into_iter().chain(modes.iter().map(move |(mode, _)| flag(name(mode)).doc(doc(*mode)))).map(Field::unsent)
    };
    let id = string("id")
        .local()
        .required()
        .normalize(|slot| format!("net{}", slot.trim().to_lowercase().trim_start_matches("net")))
        .pattern("net([0-9]|1[0-5])", "net0 to net15")
        .doc("Slot, such as `net0`.");
    let listed: Table = card()
        .into_iter()
        .chain([id])
        .chain(FAMILIES.into_iter().flat_map(|family| addressing(family, true)))
        .collect();
    let families = FAMILIES.map(|family| {
        block(family.0, addressing(family, false).collect::<Table>())
            .unsent()
            .implied()
            .doc("How the card gets this kind of address.")
    });
    let slots = slot_blocks(
        "net",
        0..16,
        card().into_iter().chain(families).collect::<Table>(),
        "The network card in this slot.",
    );
    [
        blocks("network", listed).unsent().keyed_by("id").max_items(16).doc("A network card."),
        block("networks", slots)
            .unsent()
            .conflicts_with("network")
            .doc("Network cards by slot, in place of `network`."),
    ]
}

/// In the list a setting bears its family's name, where the tree has a block for each family.
fn attribute(family: &str, setting: &str, listed: bool) -> String {
    if listed && setting != "slaac" { format!("{family}_{setting}") } else { setting.to_owned() }
}

pub fn lower_addresses(entry: &Entry, properties: &mut Properties) {
    for (family, [address, gateway], modes) in FAMILIES {
        let listed = entry.table.field(family).is_none();
        let holder = if listed { entry.item } else { &entry.item[family][0] };
        let setting = |name| &holder[attribute(family, name, listed).as_str()];
        let mode = modes.iter().find(|(flag, _)| setting(flag).is_true()).map(|(_, mode)| *mode);
        properties.insert(address.to_owned(), mode.or(setting("address").non_empty()).map(str::to_owned));
        properties.insert(gateway.to_owned(), setting("gateway").non_empty().map(str::to_owned));
    }
}

pub fn lift_addresses(entry: &Entry, guest: &Observed, card: &mut Value) {
    let properties = guest.properties(&entry.slot);
    for (family, [address, gateway], modes) in FAMILIES {
        let (listed, address) = (entry.table.field(family).is_none(), properties.get(address));
        let fixed = address.filter(|address| modes.iter().all(|(_, mode)| mode != address));
        let flags = modes.iter().map(|(flag, mode)| (*flag, Value::from(address == Some(mode))));
        let found = flags.chain([("address", fixed.into()), ("gateway", properties.get(gateway).into())]);
        if listed {
            found.for_each(|(name, value)| card.set(attribute(family, name, true), value));
        } else {
            card.set(family, (address.is_some() || !entry.item[family].is_zero()).then(|| [Value::object(found)]));
        }
    }
}
