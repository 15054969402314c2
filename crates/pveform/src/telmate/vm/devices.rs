//! The devices that hold no volume.

use pve_guest::{Observed, Properties, Spec};

use super::super::fields::{mac, optional_number};
use super::super::slots::{Entry, Family, Key, slot_blocks, variants};
use crate::guest::fields::trimmed;
use crate::guest::hardware::smbios;
use crate::prelude::*;

pub const FAMILIES: [Family; 8] = [
    Family::listed("network", "net", Key::Field("id")),
    Family::listed("serial", "serial", Key::Field("id")),
    Family::listed("usb", "usb", Key::Field("id")).or_tree("usbs"),
    Family::listed("pci", "hostpci", Key::Field("id")).or_tree("pcis"),
    Family::listed("hostpci", "hostpci", Key::Position),
    Family::only("rng", "rng0"),
    Family::only("vga", "vga"),
    Family::only("smbios", "smbios1"),
];

/// A bridge that stands for none, which gives the card QEMU's own NAT.
const NAT: &str = "nat";
/// The attributes that can name a USB device of the node.
const USB_HOSTS: [&str; 3] = ["host", "device_id", "port_id"];

pub fn fields() -> Vec<Field> {
    let serial = [
        slot_number(3),
        string("type")
            .api("")
            .default("socket")
            .pattern("socket|/dev/.+", "socket, or a path under /dev")
            .doc("`socket`, or a port of the node, which needs a root login."),
    ];
    let rng = [
        string("source")
            .default("/dev/urandom")
            .one_of(["/dev/hwrng", "/dev/random", "/dev/urandom"])
            .doc("Where the node takes the entropy from."),
        int("limit").api("max_bytes").default(1024).range(0..).doc("Most bytes in each `period`. 0 is no limit."),
        optional_number("period").range(0..).doc("Length of a period in milliseconds. By default 1000."),
    ];
    let vga = [
        string("type").default("std").doc("Kind of display, such as `qxl`, `serial0` or `none`."),
        optional_number("memory").range(0..=512).doc("Video memory in MiB."),
    ];
    let mut smbios = smbios();
    smbios.max_items = None;
    let single = [
        network(),
        set(single_block("serial", serial)).keyed_by("id").doc("A serial port."),
        block("rng", rng).doc("A VirtIO random number generator."),
        set(single_block("vga", vga)).doc("The display. Left out, a clone keeps its template's."),
        smbios.optional_computed(),
    ];
    single.into_iter().chain(usb()).chain(pci()).map(Field::unsent).collect()
}

fn slot_number(last: i64) -> Field {
    int("id").local().required().range(0..=last).doc("Number of the slot.")
}

fn network() -> Field {
    let fields = [
        slot_number(31),
        string("model")
            .required()
            .normalize(|model| model.trim().to_lowercase())
            .doc("Model of the card, such as `virtio` or `e1000`."),
        string("bridge")
            .default(NAT)
            .normalize(trimmed)
            .convert(|bridge| bridge.as_str().filter(|name| *name != NAT).into(), Value::clone)
            .same_if(|prior, new| [prior, new].iter().all(|bridge| matches!(bridge.text(), "" | NAT)))
            .doc("Bridge or VNet to connect to. `nat` is QEMU's own NAT."),
        mac("macaddr"),
        optional_number("tag").range(0..=4094).doc("VLAN that the card's traffic is tagged with."),
        flag("firewall").default(false).doc("Apply the VM's firewall rules to this card."),
        flag("link_down").default(false).doc("Unplug the cable."),
        optional_number("mtu").range(0..=65520).doc("MTU of a `virtio` card. 1 takes the bridge's."),
        optional_number("queues").range(0..=64).doc("Number of packet queues."),
        optional_number("rate").range(0..).doc("Most MB each second. 0 is no limit."),
    ];
    blocks("network", fields).keyed_by("id").max_items(32).doc("A network card.")
}

fn usb() -> [Field; 2] {
    let fast = || flag("usb3").default(false).doc("Attach it to a USB 3 controller.");
    let host = |name, doc| string(name).unsent().normalize(trimmed).without_commas().doc(doc);
    let device = || host("device_id", "A device of the node, as `vendor:product`. It needs a root login.");
    let port = || host("port_id", "A port of the node, as `bus-port`. It needs a root login.");
    let mapping = || string("mapping_id").api("mapping").doc("Name of a USB mapping.");
    let listed = [
        slot_number(4),
        mapping(),
        device().conflicts_with("mapping_id"),
        port().conflicts_with("mapping_id").conflicts_with("device_id"),
        host("host", "A device or a port of the node.")
            .conflicts_with("mapping_id")
            .conflicts_with("device_id")
            .conflicts_with("port_id")
            .deprecated("Use device_id or port_id."),
        fast(),
    ];
    let slot = variants(vec![
        ("device", vec![device().required(), fast()], "A device, wherever it is plugged in."),
        ("mapping", vec![mapping().required(), fast()], "A device that is mapped on each node."),
        ("port", vec![port().required(), fast()], "Whatever is plugged into a port."),
        ("spice", vec![fast()], "A device of the SPICE client."),
    ]);
    [
        blocks("usb", listed)
            .keyed_by("id")
            .max_items(5)
            .doc("A USB device. One that names nothing is the SPICE client's."),
        block("usbs", slot_blocks("usb", 0..5, slot, "The USB device in this slot."))
            .conflicts_with("usb")
            .doc("USB devices by slot, in place of `usb`."),
    ]
}

fn pci() -> [Field; 3] {
    let id = |name, key, doc| {
        let spelling = |id: &str| {
            Some(id.trim().to_lowercase())
                .filter(|id| !id.is_empty())
                .map_or_else(String::new, |id| format!("0x{}", id.trim_start_matches("0x")))
        };
        string(name)
            .api(key)
            .default("")
            .normalize(spelling)
            .pattern("(0x[0-9a-f]{4})?", "four hexadecimal digits")
            .doc(doc)
    };
    let with_options = |own: Vec<Field>| {
        let options = [
            flag("pcie").doc("Attach it as PCI Express, which needs the `q35` machine."),
            flag("primary_gpu").api("x-vga").default(false).doc("Make it the VM's main display."),
            flag("rombar").default(true).doc("Show the guest the device's ROM."),
            string("mdev")
                .normalize(trimmed)
                .default("")
                .doc("Type of mediated device to make, such as a share of a GPU."),
            id("vendor_id", "vendor-id", "Vendor id that the guest sees."),
            id("device_id", "device-id", "Device id that the guest sees."),
            id("sub_vendor_id", "sub-vendor-id", "Subsystem vendor id that the guest sees."),
            id("sub_device_id", "sub-device-id", "Subsystem device id that the guest sees."),
        ];
        own.into_iter().chain(options).collect::<Vec<_>>()
    };
    let mapping = || string("mapping_id").api("mapping").doc("Name of a PCI mapping.");
    let raw = |name| {
        string(name)
            .api("host")
            .normalize(trimmed)
            .doc("Address of a device of the node, such as `0000:01:00.0`. It needs a root login.")
    };
    let slot = variants(vec![
        ("mapping", with_options(vec![mapping().required()]), "A device that is mapped on each node."),
        ("raw", with_options(vec![raw("raw_id").required()]), "A device of this node."),
    ]);
    let legacy = [
        raw("host").required(),
        int("pcie").range(0..=1).doc("1 attaches it as PCI Express."),
        int("rombar").default(0).range(0..=1).doc("1 shows the guest the device's ROM."),
    ];
    [
        blocks("pci", with_options(vec![slot_number(15), mapping(), raw("raw_id").conflicts_with("mapping_id")]))
            .keyed_by("id")
            .max_items(16)
            .doc("A PCI device that is passed through."),
        block("pcis", slot_blocks("pci", 0..15, slot, "The PCI device in this slot."))
            .conflicts_with("pci")
            .doc("PCI devices by slot, in place of `pci`."),
        blocks("hostpci", legacy)
            .max_items(16)
            .conflicts_with("pci")
            .conflicts_with("pcis")
            .deprecated("Use pci.")
            .doc("A PCI device that is passed through: the first is `hostpci0`."),
    ]
}

pub fn validate(config: &Value) -> Result<()> {
    if let Some(name) = ["vga", "smbios"].into_iter().find(|name| config[*name].items().len() > 1) {
        return Err(Diagnostic::error(format!("A VM has one {name} block"), "Remove the others.").at(name));
    }
    match config["pci"].items().iter().find(|device| device["raw_id"].is_zero() && device["mapping_id"].is_zero()) {
        Some(device) => Err(Diagnostic::error(
            format!("The PCI device {} is not named", device["id"]),
            "Set its mapping_id or its raw_id.",
        )
        .at("pci")),
        None => Ok(()),
    }
}

pub fn lower(table: &Table, state: &Value, spec: &mut Spec) -> Result<()> {
    spec.owned.extend(["net", "serial", "usb", "hostpci", "rng"]);
    FAMILIES.iter().try_for_each(|family| family.lower(table, state, spec, finish_properties))
}

fn finish_properties(entry: &Entry, properties: &mut Properties) {
    match pve_guest::keys::family(&entry.slot) {
        "net" if !has_mtu(entry.item) => drop(properties.insert("mtu".to_owned(), None)),
        // Naming a device in one way ends the other.
        "hostpci" => {
            ["host", "mapping"].into_iter().for_each(|name| _ = properties.entry(name.to_owned()).or_default())
        }
        "usb" => {
            let mapped = properties.entry("mapping".to_owned()).or_default().is_some();
            let host = USB_HOSTS.into_iter().find_map(|name| entry.item[name].non_empty()).unwrap_or("spice");
            properties.insert("host".to_owned(), (!mapped).then(|| host.to_owned()));
        }
        _ => {}
    }
}

/// As with Telmate, an MTU is left out on the models that have none.
fn has_mtu(card: &Value) -> bool {
    card["model"] == "virtio"
}

pub fn lift(table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    for family in &FAMILIES {
        if (everything && family.list != "hostpci") || family.list == "smbios" && !state["smbios"][0].is_set() {
            family.name_all(table, guest, state);
        }
        family.lift(table, guest, state, variant, finish_item);
    }
}

fn variant(guest: &Observed, slot: &str) -> Option<&'static str> {
    Some(match guest.properties(slot).get("host") {
        None => "mapping",
        Some(_) if slot.starts_with("hostpci") => "raw",
        Some(host) if host.eq_ignore_ascii_case("spice") => "spice",
        Some(host) if host.contains(':') => "device",
        Some(_) => "port",
    })
}

fn finish_item(entry: &Entry, guest: &Observed, item: &mut Value) {
    let properties = guest.properties(&entry.slot);
    match pve_guest::keys::family(&entry.slot) {
        "net" if !has_mtu(item) => item.set("mtu", &entry.item["mtu"]),
        // Telmate 2.9 took a `rombar` of 0 for none, and so left the ROM on.
        "hostpci" if entry.table.field("host").is_some() && properties.get("rombar").is_none() => {
            item.set("rombar", &entry.item["rombar"])
        }
        "usb" => {
            let holder = match variant(guest, &entry.slot) {
                _ if !entry.item["host"].is_zero() => "host",
                Some("device") => "device_id",
                Some("port") => "port_id",
                _ => "",
            };
            for name in USB_HOSTS {
                item.set(name, properties.get("host").filter(|_| name == holder));
            }
        }
        _ => {}
    }
}
