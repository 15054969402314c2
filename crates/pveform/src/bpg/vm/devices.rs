//! The blocks of devices that hold no volume.

use crate::guest::fields::{mac_address, trimmed};
use crate::prelude::*;

pub fn fields() -> Vec<Field> {
    vec![network_device(), host_pci(), usb(), serial(), virtiofs(), rng(), audio(), vga(), watchdog()]
}

fn network_device() -> Field {
    let optional = |name, key| int(name).api(key).default(0).zero_means_unset();
    let fields = [
        string("bridge")
            .default("vmbr0")
            .absent("")
            .normalize(trimmed)
            .doc("Bridge or VNet to attach to. Empty for QEMU's own NAT."),
        string("model")
            .default("virtio")
            .one_of(["e1000", "e1000e", "rtl8139", "virtio", "vmxnet3"])
            .doc("Model of the card."),
        mac_address("mac_address")
            .api("macaddr")
            .optional_computed()
            .absent("")
            .doc("MAC address. By default Proxmox makes one up, which then stays."),
        optional("vlan_id", "tag").range(0..=4094).doc("VLAN that the card's traffic is tagged with. 0 for none."),
        string("trunks")
            .default("")
            .normalize(|list| list.replace(',', ";").replace(' ', ""))
            .pattern(r"(\d+(-\d+)?(;\d+(-\d+)?)*)?", "VLAN ids, such as 10;20;30")
            .doc("VLANs to pass through, such as `10;20;30`."),
        flag("firewall").default(false).doc("Apply the VM's firewall rules to this card."),
        flag("disconnected").api("link_down").default(false).doc("Pull the cable."),
        optional("mtu", "mtu")
            .range(0..=65520)
            .doc("MTU of a `virtio` card. 1 takes the bridge's, and 0 leaves it to Proxmox."),
        optional("queues", "queues").range(0..=64).doc("Number of packet queues. 0 for one."),
        float("rate_limit")
            .api("rate")
            .default(0)
            .range(0..)
            .zero_means_unset()
            .doc("Most traffic in MB/s. 0 for no limit."),
        flag("enabled")
            .local()
            .default(true)
            .deprecated("Leave the block out in place of disabling it.")
            .doc("False leaves the slot empty."),
    ];
    objects("network_device", fields)
        .optional_computed()
        .max_items(32)
        .api("net")
        .doc("Network cards: the first is `net0`. Left out, the VM keeps those that it has; `[]` removes them all.")
}

fn host_pci() -> Field {
    let fields = [
        string("device")
            .local()
            .required()
            .pattern("hostpci([0-9]|1[0-5])", "hostpci0 to hostpci15")
            .doc("Slot, from `hostpci0` to `hostpci15`."),
        string("id")
            .api("host")
            .normalize(trimmed)
            .doc("PCI address on the node, or several joined with `;`. Needs a root login."),
        string("mapping").doc("Name of a PCI mapping, in place of `id`."),
        string("mdev").doc("Type of mediated device to make, such as a share of a GPU."),
        flag("pcie").default(false).doc("Attach it as PCI Express, which needs the `q35` machine."),
        flag("rombar").default(false).absent(true).doc("Show the device's ROM to the guest."),
        string("rom_file").api("romfile").doc("ROM file in the node's `/usr/share/kvm`. Needs a root login."),
        flag("xvga").api("x-vga").default(false).doc("Make it the VM's primary display."),
    ];
    blocks("hostpci", fields).keyed_by("device").max_items(16).doc("A PCI device of the node, passed through.")
}

fn usb() -> Field {
    let fields = [
        string("host")
            .normalize(trimmed)
            .doc("`spice`, or a device of the node as `vendor:product` or `bus-port`, which needs a root login."),
        string("mapping").doc("Name of a USB mapping, in place of `host`."),
        flag("usb3").default(false).doc("Attach it to a USB 3 controller."),
    ];
    blocks("usb", fields).doc("A USB device: the first is `usb0`.")
}

fn serial() -> Field {
    let device = string("device")
        .api("")
        .default("socket")
        .absent("")
        .pattern("(socket|/dev/.+)?", "socket, or a path under /dev");
    blocks("serial_device", [device.doc("`socket` for a console, or a device of the node, which needs a root login.")])
        .max_items(4)
        .api("serial")
        .doc("A serial port: the first is `serial0`. Many cloud images need one to boot.")
}

fn virtiofs() -> Field {
    let fields = [
        string("mapping").api("dirid").required().length(1..=128).doc("Name of the directory mapping."),
        string("cache")
            .default("auto")
            .one_of(["always", "auto", "metadata", "never"])
            .doc("How much the guest may cache."),
        flag("direct_io").api("direct-io").default(false).doc("Honour the guest's requests for direct I/O."),
        flag("expose_acl")
            .api("expose-acl")
            .default(false)
            .doc("Pass POSIX ACLs through, and with them extended attributes."),
        flag("expose_xattr").api("expose-xattr").default(false).doc("Pass extended attributes through."),
    ];
    blocks("virtiofs", fields).max_items(8).doc("A directory of the node, shared with the guest.")
}

fn rng() -> Field {
    let fields = [
        string("source")
            .required()
            .one_of(["/dev/hwrng", "/dev/random", "/dev/urandom"])
            .doc("The node's source of entropy."),
        int("max_bytes")
            .optional_computed()
            .absent(1024)
            .range(1..)
            .doc("Most bytes that the guest gets in each period. By default 1024."),
        int("period")
            .optional_computed()
            .absent(1000)
            .range(1..)
            .doc("Length of a period in milliseconds. By default 1000."),
    ];
    blocks("rng", fields).doc("A VirtIO random number generator. Proxmox has room for one.")
}

fn audio() -> Field {
    let fields = [
        string("device")
            .default("intel-hda")
            .one_of(["AC97", "ich9-intel-hda", "intel-hda"])
            .doc("Model of the sound card."),
        string("driver").default("spice").one_of(["none", "spice"]).doc("Where the sound goes."),
        flag("enabled").local().default(true).doc("False leaves the VM without the card."),
    ];
    block("audio_device", fields).api("audio0").doc("A sound card.")
}

fn vga() -> Field {
    let kinds = "cirrus none qxl qxl2 qxl3 qxl4 serial0 serial1 serial2 serial3 std virtio virtio-gl vmware";
    let fields = [
        string("type")
            .default("std")
            .one_of(kinds.split(' '))
            .doc("Model of the display. `serial0` shows that port as the console."),
        int("memory").default(16).range(4..=512).doc("Video memory in MiB."),
        string("clipboard").default("").one_of(["vnc"]).doc("`vnc` shares the clipboard with the VNC console."),
    ];
    block("vga", fields).optional_computed().doc("The display. Left out, the VM keeps the one that it has.")
}

fn watchdog() -> Field {
    let fields = [
        flag("enabled").local().default(false).doc("Give the VM the watchdog."),
        string("model").default("i6300esb").one_of(["i6300esb", "ib700"]).doc("Model of the watchdog."),
        string("action")
            .default("none")
            .one_of(["debug", "none", "pause", "poweroff", "reset", "shutdown"])
            .doc("What happens when the guest stops feeding it."),
    ];
    block("watchdog", fields).doc("A hardware watchdog.")
}

pub fn validate(config: &Value) -> Result<()> {
    if config["rng"].items().len() > 1 {
        return Err(
            Diagnostic::error("A VM has one random number generator", "Remove all but one rng block.").at("rng")
        );
    }
    for (index, device) in config["hostpci"].items().iter().enumerate() {
        if device["id"].is_zero() == device["mapping"].is_zero() && !device.has_unknown() {
            let summary = format!("{} needs either id or mapping", device["device"]);
            return Err(
                Diagnostic::error(summary, "Set exactly one of the two.").at(format!("hostpci.{index}").as_str())
            );
        }
    }
    Ok(())
}
