//! The privileges that each key of a VM's configuration needs.

use crate::error::{Error, Result};
use crate::guests::config::Settings;
use crate::guests::devices::{Disk, is_disk, is_unused};
use crate::guests::op::Op;
use crate::guests::store::owner;
use crate::guests::text::{Props, among, family};

pub const CLOUDINIT_KEYS: &str = "cicustom cipassword citype ciupgrade ciuser nameserver searchdomain sshkeys";
const ROOT_ONLY: &str = "affinity amd-sev arch args hookscript hugepages intel-tdx ivshmem \
    keephugepages lock parallel# spice_enhancements vmgenid";
/// Keys that are judged by their value.
const BY_VALUE: &str = "cdrom efidisk# hostpci# ide# sata# scsi# serial# tags tpmstate# unused# \
    usb# virtio# virtiofs#";
/// `#` stands for a slot's number. Any one of a row's privileges is enough.
const PRIVILEGES: [(&str, &[&str]); 9] = [
    ("cores cpu cpulimit cpuunits numa numa# smp sockets vcpus", &["VM.Config.CPU"]),
    ("allow-ksm balloon memory shares", &["VM.Config.Memory"]),
    ("acpi audio# hotplug kvm machine rng# scsihw smbios# tablet vga watchdog", &["VM.Config.HWType"]),
    (
        "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name \
         onboot ostype protection reboot startdate startup tdf template",
        &["VM.Config.Options"],
    ),
    ("freeze", &["VM.PowerMgmt"]),
    ("boot bootdisk vmstate vmstatestorage", &["VM.Config.Disk"]),
    ("net#", &["VM.Config.Network"]),
    (CLOUDINIT_KEYS, &["VM.Config.Cloudinit", "VM.Config.Network"]),
    ("ipconfig#", &["VM.Config.Cloudinit", "VM.Config.Network"]),
];

fn listed(key: &str, keys: &str) -> bool {
    among(key, keys) || among(&format!("{}#", family(key)), keys)
}

fn privileges(key: &str) -> Option<&'static [&'static str]> {
    let row = PRIVILEGES.iter().find(|(keys, _)| listed(key, keys));
    row.map(|(_, privileges)| *privileges)
}

pub fn is_option(key: &str) -> bool {
    privileges(key).is_some() || listed(key, ROOT_ONLY) || listed(key, BY_VALUE)
}

/// What sending or deleting a key needs, whatever its value.
pub fn require_key(op: &Op, key: &str) -> Result<()> {
    if op.is_root() || listed(key, BY_VALUE) {
        return Ok(());
    }
    let Some(privileges) = privileges(key) else {
        fail!("only root can set '{key}' config");
    };
    op.require_on_guest(privileges)?;
    if key == "startup" {
        op.require("/", &["Sys.Modify"])?;
    }
    Ok(())
}

/// What adding or removing this device needs. `verb` is for the message about serial ports.
pub fn require_device(op: &Op, key: &str, value: &str, verb: &str) -> Result<()> {
    if op.is_root() {
        return Ok(());
    }
    let mapping = |kind: &str, id: &str| op.require(&format!("/mapping/{kind}{id}"), &["Mapping.Use"]);
    let device = Props::parse(value, "host");
    let hardware = || op.require_on_guest(&["VM.Config.HWType"]);
    match (family(key), device.get("host"), device.get("mapping")) {
        ("net", ..) => op.require_bridge(value),
        ("serial", ..) if value == "socket" => hardware(),
        ("serial", ..) => fail!("only root can {verb} '{key}' config for real devices"),
        ("usb", Some(host), _) if host.eq_ignore_ascii_case("spice") => hardware(),
        ("usb", Some(_), _) => fail!("only root can set '{key}' config for real devices"),
        ("usb", _, Some(id)) => hardware().and(mapping("usb/", id)),
        ("hostpci", Some(_), _) => fail!("only root can set '{key}' config for non-mapped devices"),
        ("hostpci", ..) if device.get("romfile").is_some() => {
            Err(Error::param(key, "only root@pam can set 'romfile' option"))
        }
        ("hostpci", _, Some(id)) => mapping("pci/", id).and(hardware()),
        ("usb" | "hostpci", ..) => fail!("either 'host' or 'mapping' must be set."),
        ("rng", ..) if value.contains("/dev/hwrng") => mapping("hwrng", ""),
        ("virtiofs", id, _) => {
            op.require_on_guest(&["VM.Config.Disk"])?;
            mapping("dir/", id.or(device.get("dirid")).unwrap_or_default())
        }
        _ => Ok(()),
    }
}

pub fn require_drive(op: &Op, disk: &Disk) -> Result<()> {
    if disk.is_cloudinit() {
        op.require_on_guest(&["VM.Config.Cloudinit"])?;
    }
    match disk.is_cloudinit() || disk.is_cdrom() {
        true => op.require_on_guest(&["VM.Config.CDROM"]),
        false => op.require_on_guest(&["VM.Config.Disk"]),
    }
}

/// What the volumes named by new values need.
pub fn require_storage(op: &Op, values: &Settings) -> Result<()> {
    for (key, value) in values.iter().filter(|(key, _)| is_disk(key) || is_unused(key)) {
        let disk = Disk::parse(value);
        if disk.volume == "cdrom" {
            op.require("/", &["Sys.Console"])?;
        } else if let Some((storage, _)) = disk.allocation().filter(|_| !disk.is_cdrom()) {
            op.require_space(storage)?;
            // Whether the storage is enabled shows only when the volume is allocated.
            op.state().storage.get(storage)?.check_holds_vm_images()?;
        } else if disk.volume != "none" && !disk.asks_for_cloudinit() {
            op.require_volume(&disk.volume, None)?;
            if !disk.is_path() && !among(op.content_type(&disk.volume)?, "images iso") {
                return Err(Error::param(key, "content type needs to be 'images' or 'iso'"));
            }
        }
        if let Some(source) = disk.options.get("import-from") {
            require_import(op, key, source)?;
        }
    }
    values.get("vmstatestorage").map_or(Ok(()), |storage| op.require_space(storage))
}

fn require_import(op: &Op, key: &str, source: &str) -> Result<()> {
    if !source.starts_with('/') {
        let content = op.content_type(source)?;
        if !among(content, "images import") {
            let text = format!("{source} has wrong type '{content}' - needs to be 'images' or 'import'");
            return Err(Error::param(key, text));
        }
    }
    match owner(source) {
        Some(owner) => op.require(&format!("/vms/{owner}"), &["VM.Clone"]),
        None => op.require_volume(source, None),
    }
}

/// Cloning needs the use of the source's media and host devices.
pub fn require_clone_access(op: &Op, source: &Settings) -> Result<()> {
    for (key, value) in source.iter() {
        let device = Props::parse(value, "host");
        let spice = device.get("host").is_some_and(|h| h.eq_ignore_ascii_case("spice"));
        match family(key) {
            "usb" | "hostpci" if device.get("host").is_some() && !spice => {
                require_device(op, key, value, "set")?;
            }
            kind @ ("usb" | "hostpci") if !spice => {
                let (kind, id) = (kind.trim_start_matches("host"), device.get("mapping"));
                let path = format!("/mapping/{kind}/{}", id.unwrap_or_default());
                op.require(&path, &["Mapping.Use"])?;
            }
            _ if is_disk(key) && Disk::parse(value).volume == "cdrom" => {
                op.require("/", &["Sys.Console"])?;
            }
            _ => {}
        }
    }
    Ok(())
}
