//! What Proxmox's configuration keys mean: their families, their syntax and the values they imply.

use pve::{PropertyString, parse_flag};

use crate::Kind;

/// The buses that a VM's disks and CD-ROMs sit on.
pub const BUSES: [&str; 4] = ["ide", "sata", "scsi", "virtio"];

const NIC_MODELS: [&str; 14] = [
    "e1000",
    "e1000-82540em",
    "e1000-82544gc",
    "e1000-82545em",
    "e1000e",
    "i82551",
    "i82557b",
    "i82559er",
    "ne2k_isa",
    "ne2k_pci",
    "pcnet",
    "rtl8139",
    "virtio",
    "vmxnet3",
];

/// A key without its slot number: `scsi` for `scsi10`.
pub fn family(key: &str) -> &str {
    key.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// A key's slot number: 10 for `scsi10`. No family has more than 256 slots.
pub fn index(key: &str) -> Option<usize> {
    key.strip_prefix(family(key))?.parse::<u8>().ok().map(usize::from)
}

pub fn is_bus_slot(key: &str) -> bool {
    BUSES.contains(&family(key)) && index(key).is_some()
}

/// Whether the key attaches a volume, which `unusedN` does not.
pub fn is_volume_slot(key: &str) -> bool {
    is_bus_slot(key) || matches!(family(key), "efidisk" | "tpmstate" | "rootfs" | "mp")
}

/// Whether the key can tie a VM to the hardware of its node.
pub fn is_host_device(key: &str) -> bool {
    matches!(family(key), "hostpci" | "usb" | "serial" | "parallel" | "virtiofs" | "ivshmem")
}

/// Stands among the changed keys for the content of a VM's own seed.
pub(crate) const SEED: &str = "cloud-init data";

/// Whether the key is part of the data that cloud-init hands to the guest.
pub fn is_cloud_init(key: &str) -> bool {
    matches!(
        family(key),
        SEED | "ciuser"
            | "cipassword"
            | "citype"
            | "ciupgrade"
            | "cicustom"
            | "sshkeys"
            | "nameserver"
            | "searchdomain"
            | "ipconfig"
    )
}

/// The property that a bare value stands for in this key's property string.
pub(crate) fn default_property(kind: Kind, key: &str) -> Option<&'static str> {
    Some(match (kind, family(key)) {
        (Kind::Container, "rootfs" | "mp" | "unused") => "volume",
        (Kind::Container, "dev") => "path",

        (Kind::Container, _) => return None,
        (Kind::Vm, "ide" | "sata" | "scsi" | "virtio" | "efidisk" | "tpmstate" | "unused") => "file",
        (Kind::Vm, "net" | "watchdog") => "model",
        (Kind::Vm, "cpu") => "cputype",
        (Kind::Vm, "agent") => "enabled",
        (Kind::Vm, "vga" | "amd-sev" | "machine") => "type",
        (Kind::Vm, "memory") => "current",
        (Kind::Vm, "hostpci" | "usb") => "host",
        (Kind::Vm, "rng") => "source",
        (Kind::Vm, "virtiofs") => "dirid",
        (Kind::Vm, "boot") => "legacy",
        (Kind::Vm, _) => return None,
    })
}

/// Parses a key's property string, spelling out a NIC's `virtio=<MAC>` as `model` and `macaddr`, and a bare
/// startup order, which bpg could not read back.
pub fn parse(kind: Kind, key: &str, text: &str) -> PropertyString {
    let spelled_out = |part: &str| match (kind, family(key), part.split_once('=')) {
        (Kind::Vm, "net", Some((model, mac))) if NIC_MODELS.contains(&model) => {
            format!("model={model},macaddr={mac}")
        }
        (_, "startup", None) if !part.is_empty() => format!("order={part}"),
        _ => part.to_owned(),
    };
    let text = text.split(',').map(spelled_out).collect::<Vec<_>>().join(",");
    PropertyString::parse_with_default(&text, default_property(kind, key).unwrap_or_default())
}

/// The value that Proxmox acts on when a key, or one property of it, is absent.
///
/// Only values that are the same on every cluster and in every version are here: leaving one of them out of a
/// write changes nothing, and writing one over its absence would leave a needless pending change. `ostype` and
/// `memory` are not, because bpg misreads their absence.
pub fn implied(kind: Kind, key: &str, property: Option<&str>) -> Option<&'static str> {
    let Some(property) = property else {
        return Some(match (kind, key) {
            (_, "onboot" | "protection" | "cpulimit" | "template") => "0",
            (Kind::Vm, "acpi" | "kvm" | "tablet" | "ciupgrade" | "cores" | "sockets") => "1",
            (Kind::Vm, "numa" | "keephugepages") => "0",
            (Kind::Vm, "bios") => "seabios",
            (Kind::Vm, "scsihw") => "lsi",

            (Kind::Container, "console") => "1",
            (Kind::Container, "tty") => "2",
            (Kind::Container, "cmode") => "tty",
            _ => return None,
        });
    };
    Some(match (kind, family(key), property) {
        (Kind::Vm, _, "backup" | "rombar" | "allow-smt") | (_, _, "replicate") => "1",

        (Kind::Vm, "agent", "type") => "virtio",
        (Kind::Vm, "virtiofs", "cache") => "auto",
        (Kind::Vm, "efidisk", "efitype") => "2m",
        (Kind::Vm, "tpmstate", "version") => "v1.2",
        (Kind::Vm, _, "cache") => "none",
        (Kind::Vm, _, "aio") => "io_uring",
        (Kind::Vm, _, "discard") => "ignore",
        (Kind::Container, "mp", "backup") | (Kind::Container, "features", "nesting" | "fuse" | "keyctl" | "mknod") => {
            "0"
        }
        (
            _,
            _,
            "enabled"
            | "fstrim_cloned_disks"
            | "iothread"
            | "ssd"
            | "ro"
            | "shared"
            | "quota"
            | "firewall"
            | "link_down"
            | "pre-enrolled-keys"
            | "pcie"
            | "x-vga"
            | "usb3"
            | "direct-io"
            | "expose-acl"
            | "expose-xattr"
            | "deny-write"
            | "kernel-hashes"
            | "no-debug"
            | "no-key-sharing"
            | "host-managed",
        ) => "0",
        _ => return None,
    })
}

/// Whether two values of a key, or of one property of it, mean the same. `None` is an absent value.
pub(crate) fn same(kind: Kind, key: &str, property: Option<&str>, left: Option<&str>, right: Option<&str>) -> bool {
    let implied = implied(kind, key, property);
    let (Some(left), Some(right)) = (left.or(implied), right.or(implied)) else {
        return left.is_none() && right.is_none();
    };
    match (key, property) {
        _ if left == right => true,
        ("description", _) => left.trim_end() == right.trim_end(),
        ("tags" | "hotplug", _) => words(left) == words(right),
        (_, Some("macaddr" | "hwaddr" | "uuid")) => left.eq_ignore_ascii_case(right),
        ("cpulimit", _) | (_, Some("rate")) => left.parse::<f64>().is_ok_and(|number| right.parse() == Ok(number)),
        (_, Some(_)) => parse_flag(left).is_some() && parse_flag(left) == parse_flag(right),
        (_, None) => false,
    }
}

/// The members of a list as Proxmox splits it, in order.
pub fn words(list: &str) -> Vec<&str> {
    let mut words: Vec<_> = list.split([',', ';', ' ']).filter(|word| !word.is_empty()).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Whether only a login as root@pam, and no token, may write `value` to `key` (qemu-server and pve-container,
/// `check_*_modify_config_perm`). A container's `features` are judged by what changes, in the planner.
pub(crate) fn needs_root(kind: Kind, key: &str, value: &str) -> bool {
    let properties = parse(kind, key, value);
    let is_path = |property| properties.get(property).is_some_and(|volume| volume.starts_with('/'));
    match (kind, family(key)) {
        (_, "hookscript") | (Kind::Container, "dev") => true,
        (Kind::Container, "mp") => is_path("volume"),
        (Kind::Container, _) => false,
        (Kind::Vm, "affinity" | "amd-sev" | "arch" | "args" | "hugepages" | "ivshmem" | "keephugepages") => true,
        (Kind::Vm, "serial") => value != "socket",
        (Kind::Vm, "usb") => properties.get("host").is_some_and(|host| !host.eq_ignore_ascii_case("spice")),
        (Kind::Vm, "hostpci") => properties.get("host").or(properties.get("romfile")).is_some(),
        (Kind::Vm, _) => is_bus_slot(key) && is_path("file"),
    }
}
