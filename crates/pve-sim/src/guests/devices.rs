//! Disks and network interfaces, as VMs and containers write them.

use super::Kind;
use super::text::{GIB, Props, among, family};
use crate::props::{format_size, parse_size};

const NIC_MODELS: &str = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b \
    i82559er ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3";

/// Whether `key` attaches a volume: a VM's drive or a container's mount point.
pub fn is_disk(key: &str) -> bool {
    key == "rootfs" || among(family(key), "ide sata scsi virtio efidisk tpmstate mp")
}

pub fn is_unused(key: &str) -> bool {
    family(key) == "unused"
}

/// A VM's drive or a container's mount point.
#[derive(Clone, Debug)]
pub struct Disk {
    /// A volume id, a path, `none`, `cdrom`, or a request such as `local-lvm:8`.
    pub volume: String,
    pub options: Props,
}

impl Disk {
    pub fn parse(text: &str) -> Self {
        let mut options = Props::parse(text, "volume");
        let volume = options.take("volume").or_else(|| options.take("file"));
        Self { volume: volume.unwrap_or_default(), options }
    }

    pub fn print(&self) -> String {
        self.options.print(Some(&self.volume), "mp")
    }

    pub fn storage(&self) -> Option<&str> {
        let (storage, _) = self.volume.split_once(':')?;
        (!self.is_path()).then_some(storage)
    }

    pub fn is_path(&self) -> bool {
        self.volume.starts_with('/')
    }

    /// The storage and size that `local-lvm:8` asks for.
    pub fn allocation(&self) -> Option<(&str, u64)> {
        let (storage, size) = self.volume.split_once(':')?;
        let numeric = size.chars().all(|c| c.is_ascii_digit() || c == '.');
        let gib: f64 = size.parse().ok().filter(|_| numeric)?;
        Some((storage, (gib * GIB as f64) as u64))
    }

    /// Whether this is `storage:cloudinit`, which asks for a new cloud-init volume.
    pub fn asks_for_cloudinit(&self) -> bool {
        self.volume.ends_with(":cloudinit")
    }

    pub fn is_cloudinit(&self) -> bool {
        let name = self.volume.rsplit([':', '/']).next().unwrap_or_default();
        let stem = name.split('.').next().unwrap_or_default();
        self.asks_for_cloudinit() || (stem.starts_with("vm-") && stem.ends_with("-cloudinit"))
    }

    /// True of the cloud-init drive too.
    pub fn is_cdrom(&self) -> bool {
        self.options.get("media") == Some("cdrom")
    }

    /// A CD-ROM drive other than cloud-init's.
    pub fn is_removable(&self) -> bool {
        self.is_cdrom() && !self.is_cloudinit()
    }

    /// What Proxmox calls a container's mount point that is not a volume.
    pub fn host_mount_type(&self) -> Option<&'static str> {
        let device = self.volume.starts_with("/dev/");
        self.is_path().then_some(if device { "device" } else { "bind" })
    }

    pub fn size(&self) -> Option<u64> {
        parse_size(self.options.get("size")?)
    }

    pub fn set_size(&mut self, bytes: u64) {
        self.options.set("size", format_size(bytes));
    }
}

/// A `netN` value.
#[derive(Clone, Debug)]
pub struct Nic {
    kind: Kind,
    pub mac: Option<String>,
    pub options: Props,
}

impl Nic {
    pub fn parse(kind: Kind, text: &str) -> Self {
        let mut options = Props::parse(text, "model");
        let mut mac = options.take("macaddr").or_else(|| options.take("hwaddr"));
        for model in NIC_MODELS.split_whitespace() {
            if let Some(address) = options.take(model) {
                mac = Some(address);
                options.set("model", model);
            }
        }
        Self { kind, mac, options }
    }

    pub fn print(&self) -> String {
        let mut options = self.options.clone();
        let mac = self.mac.as_deref().unwrap_or_default();
        match self.kind {
            Kind::Vm => {
                let model = options.take("model").unwrap_or_default();
                options.print(Some(&format!("{model}={mac}")), "")
            }
            Kind::Container => {
                options.set("hwaddr", mac);
                options.set("type", "veth");
                options.print(None, "name")
            }
        }
    }

    pub fn bridge(&self) -> Option<&str> {
        self.options.get("bridge")
    }
}
