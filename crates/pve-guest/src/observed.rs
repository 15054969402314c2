//! A guest as Proxmox last showed it.

use std::collections::BTreeMap;
use std::fmt;

use pve::{Path, PropertyString, Size, VmId, VolumeId, parse_flag, path};
use serde::{Deserialize, Serialize};

use crate::keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Vm,
    Container,
}

impl Kind {
    /// The kind's name in API paths and resource lists.
    pub fn api_name(self) -> &'static str {
        match self {
            Self::Vm => "qemu",
            Self::Container => "lxc",
        }
    }
}

/// Where to find a guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub kind: Kind,
    #[serde(with = "id_as_number")]
    pub id: VmId,
    pub node: String,
}

impl Place {
    pub fn path(&self) -> Path {
        path!("/nodes/{}/{}/{}", self.node, self.kind.api_name(), self.id)
    }

    pub(crate) fn on(&self, node: &str) -> Self {
        Self { node: node.to_owned(), ..*self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Vm => write!(out, "VM {}", self.id),
            Kind::Container => write!(out, "Container {}", self.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub place: Place,
    /// The configuration as it will be after the next start. Blank values are left out.
    pub config: BTreeMap<String, String>,
    /// For each key with a pending change, the value that the running guest still has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: BTreeMap<String, Option<String>>,
    /// A container's raw `lxc.*` lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raw_lines: Vec<(String, String)>,
    pub pool: Option<String>,
    pub running: bool,
    pub under_ha: bool,
}

impl Observed {
    /// A guest with an empty configuration.
    pub fn new(place: Place) -> Self {
        let (config, pending, raw_lines) = Default::default();
        Self { place, config, pending, raw_lines, pool: None, running: false, under_ha: false }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    /// The value that a running guest has now, whatever is pending.
    pub fn in_force(&self, key: &str) -> Option<&str> {
        self.pending.get(key).map_or_else(|| self.get(key), Option::as_deref)
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.get(key).and_then(parse_flag) == Some(true)
    }

    /// A key's property string, which is empty if the key is absent.
    pub fn properties(&self, key: &str) -> PropertyString {
        keys::parse(self.place.kind, key, self.get(key).unwrap_or_default())
    }

    /// The slots of a family that are in use, in numerical order.
    pub fn slots(&self, family: &str) -> Vec<&str> {
        let in_family = |key: &&str| keys::family(key) == family && keys::index(key).is_some();
        let mut slots: Vec<&str> = self.config.keys().map(String::as_str).filter(in_family).collect();
        slots.sort_by_key(|slot| keys::index(slot));
        slots
    }

    pub fn drive(&self, slot: &str) -> Option<Drive> {
        let mut drive = Drive::parse(self.place.kind, slot, self.get(slot)?);
        // A pending entry remembers the size that the volume had when the entry was written.
        if let Some(in_force) = self.in_force(slot).map(|text| Drive::parse(self.place.kind, slot, text))
            && in_force.volume == drive.volume
        {
            drive.size = drive.size.max(in_force.size);
        }
        Some(drive)
    }

    /// Every attached drive.
    pub fn drives(&self) -> impl Iterator<Item = Drive> {
        self.config.keys().filter(|key| keys::is_volume_slot(key)).filter_map(|slot| self.drive(slot))
    }

    /// The volumes, attached or unused, that go when the guest is destroyed.
    pub fn owned_volumes(&self) -> impl Iterator<Item = Drive> {
        let unused = self.slots("unused").into_iter().filter_map(|slot| self.drive(slot));
        self.drives().chain(unused).filter(|drive| drive.is_data() && drive.owner() == Some(self.place.id))
    }

    pub fn cloud_init_drive(&self) -> Option<Drive> {
        self.drives().find(Drive::is_cloud_init)
    }

    pub fn boot_order(&self) -> Vec<String> {
        boot_order(self.get("boot"))
    }

    /// The SMBIOS uuid, which tells a VM from an earlier one with the same id.
    pub fn uuid(&self) -> Option<String> {
        self.properties("smbios1").get("uuid").map(str::to_ascii_lowercase)
    }

    /// Whether the running VM has the channel that a guest agent answers on.
    pub fn has_agent(&self) -> bool {
        let agent = keys::parse(self.place.kind, "agent", self.in_force("agent").unwrap_or_default());
        agent.flag("enabled") == Some(true)
    }

    /// Whether the guest runs, and has anything to ask for its addresses.
    pub fn reports_addresses(&self) -> bool {
        match self.place.kind {
            _ if !self.running => false,
            Kind::Vm => self.has_agent(),
            Kind::Container => !self.slots("net").is_empty(),
        }
    }

    pub fn is_windows(&self) -> bool {
        self.get("ostype").is_some_and(|os| os.starts_with('w'))
    }

    pub fn id_map(&self) -> Vec<String> {
        self.raw_lines.iter().filter(|(key, _)| key == "lxc.idmap").map(|(_, value)| value.clone()).collect()
    }

    /// A copy that is enough to plan from, without what is bulky or changes by itself.
    pub fn for_planning(&self) -> Self {
        let mut copy = self.clone();
        copy.config.retain(|key, _| !matches!(key.as_str(), "description" | "digest" | "meta" | "vmgenid" | "lock"));
        // It may hold secrets, and a plan only needs to know that it is there.
        copy.config.entry("env".to_owned()).and_modify(|env| "(set)".clone_into(env));
        copy.pending.remove("env");
        copy
    }
}

pub(crate) fn boot_order(boot: Option<&str>) -> Vec<String> {
    let boot = keys::parse(Kind::Vm, "boot", boot.unwrap_or_default());
    boot.get("order").unwrap_or_default().split(';').filter(|device| !device.is_empty()).map(str::to_owned).collect()
}

/// One slot's volume or medium.
#[derive(Clone, Debug)]
pub struct Drive {
    pub slot: String,
    /// A volume id, a host path, `none` or `cdrom`.
    pub volume: String,
    pub size: Option<Size>,
    pub properties: PropertyString,
}

impl Drive {
    pub fn parse(kind: Kind, slot: &str, text: &str) -> Self {
        let properties = keys::parse(kind, slot, text);
        let volume = properties.get("file").or(properties.get("volume")).unwrap_or_default().to_owned();
        let size = properties.get("size").and_then(|size| size.parse().ok());
        Self { slot: slot.to_owned(), volume, size, properties }
    }

    pub fn storage(&self) -> Option<&str> {
        self.volume.split_once(':').filter(|_| !self.volume.starts_with('/')).map(|(storage, _)| storage)
    }

    /// The volume's name on its storage, or the host path.
    pub fn name(&self) -> &str {
        self.storage().and_then(|storage| self.volume.get(storage.len() + 1..)).unwrap_or(&self.volume)
    }

    fn file_name(&self) -> &str {
        self.name().rsplit('/').next().unwrap_or_default()
    }

    /// The guest whose id the volume's name bears.
    pub fn owner(&self) -> Option<VmId> {
        self.volume.parse::<VolumeId>().ok()?.owner()
    }

    /// The format that a file's name declares. Block storage has no choice of format, and no such names.
    pub fn file_format(&self) -> Option<&str> {
        self.file_name()
            .rsplit_once('.')
            .map(|(_, format)| format)
            .filter(|format| matches!(*format, "raw" | "qcow2" | "vmdk"))
    }

    pub fn format(&self) -> &str {
        self.properties.get("format").or(self.file_format()).unwrap_or("raw")
    }

    pub fn is_cloud_init(&self) -> bool {
        self.owner().is_some() && self.file_name().split('.').next().is_some_and(|stem| stem.ends_with("-cloudinit"))
    }

    pub fn is_cdrom(&self) -> bool {
        !self.is_cloud_init()
            && (self.properties.get("media") == Some("cdrom") || matches!(self.volume.as_str(), "none" | "cdrom"))
    }

    /// Whether the guest keeps data on it.
    pub fn is_data(&self) -> bool {
        !self.is_cloud_init() && !self.is_cdrom()
    }
}

mod id_as_number {
    use pve::VmId;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(id: &VmId, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u32(id.get())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<VmId, D::Error> {
        VmId::new(i64::deserialize(input)?).map_err(Error::custom)
    }
}
