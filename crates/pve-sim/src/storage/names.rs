//! What a volume's name says, on each type of storage.

use super::{Storage, Storages};
use crate::cluster::State;
use crate::error::{Error, Result};
use crate::pattern::{captures, is_match};
use crate::registry::Registry;
use crate::schema::ensure;

/// The content types that are plain files.
pub const FILE_CONTENT: [&str; 5] = ["iso", "vztmpl", "backup", "snippets", "import"];

pub fn register(registry: &mut Registry) {
    registry.format("pve-storage-id", |id| {
        ensure(id.len() > 1, || format!("storage ID '{id}' cannot be shorter than 2 characters"))?;
        ensure(is_storage_id(id), || format!("storage ID '{id}' contains illegal characters"))
    });
    registry.format("pve-volume-id", check_volid);
    registry.format("pve-volume-id-or-absolute-path", |id| if id.starts_with('/') { Ok(()) } else { check_volid(id) });
    registry.format("pve-volume-id-or-qm-path", |id| {
        if id.starts_with('/') || matches!(id, "none" | "cdrom") { Ok(()) } else { check_volid(id) }
    });
    registry.format("pve-storage-content", |content| {
        let known = ["images", "rootdir", "vztmpl", "iso", "backup", "snippets", "import", "none"];
        ensure(known.contains(&content), || format!("invalid content type '{content}'"))
    });
}

/// A parsed volume id.
#[derive(Clone, Debug)]
pub struct VolumeName {
    pub storage: String,
    /// `images` for any guest's volume; else `iso`, `vztmpl`, `import`, `snippets` or `backup`.
    pub content: &'static str,
    /// The last part, such as `vm-100-disk-0.qcow2`.
    pub name: String,
    pub owner: Option<u32>,
    /// For a linked clone whose id names its base: the base's own name on the storage.
    pub base: Option<String>,
    pub is_base: bool,
    pub format: String,
    /// Its name on the storage, without any base.
    pub(super) key: String,
}

/// What a storage may be able to do with a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Snapshot,
    LinkedClone,
    Template,
}

/// The storage and the name in a volume id; `None` for a path or anything else.
pub fn split_volid(volid: &str) -> Option<(&str, &str)> {
    volid.split_once(':').filter(|(storage, name)| is_storage_id(storage) && !name.is_empty())
}

fn is_storage_id(id: &str) -> bool {
    id.len() > 1
        && id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.ends_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn check_volid(volid: &str) -> Result<()> {
    ensure(split_volid(volid).is_some(), || format!("unable to parse volume ID '{volid}'"))
}

impl Storages {
    pub fn parse(&self, volid: &str) -> Result<VolumeName> {
        check_volid(volid)?;
        let (storage, name) = volid.split_once(':').unwrap_or_default();
        self.get(storage)?.parse(name)
    }

    /// Where the node sees a volume.
    pub fn path(&self, volid: &str) -> Result<String> {
        let volume = self.parse(volid)?;
        let storage = self.get(&volume.storage)?;
        let (pool, name) = (storage.get("pool").unwrap_or("rbd"), &volume.name);
        Ok(match (storage.path(), storage.kind.as_str()) {
            (Some(root), _) if volume.content == "images" => {
                format!("{root}/images/{}", volume.key)
            }
            (Some(root), _) => format!("{root}/{}/{name}", directory_of(volume.content)),
            (_, "zfspool") if volume.format == "subvol" => format!("/{pool}/{name}"),
            (_, "zfspool" | "zfs") => format!("/dev/zvol/{pool}/{name}"),
            (_, "rbd") => format!("rbd:{pool}/{name}"),
            _ => format!("/dev/{}/{name}", storage.get("vgname").unwrap_or(&storage.id)),
        })
    }

    /// The id that a file at this path has or would have. Names that begin with a dot are never listed.
    pub fn file_at(&self, node: &str, path: &str) -> Option<String> {
        let (directory, name) = path.rsplit_once('/').filter(|(_, name)| !name.starts_with('.'))?;
        self.definitions.values().filter(|storage| storage.is_on(node)).find_map(|storage| {
            let below = directory.strip_prefix(storage.path()?)?.strip_prefix('/')?;
            let content = FILE_CONTENT.into_iter().find(|content| directory_of(content) == below)?;
            file_format(content, name).map(|_| format!("{}:{content}/{name}", storage.id))
        })
    }

    /// Whether a volume, or a snapshot of it, supports a feature.
    pub fn supports(&self, volid: &str, feature: Feature, of_snapshot: bool) -> Result<bool> {
        let volume = self.parse(volid)?;
        let storage = self.get(&volume.storage)?;
        let kind = storage.kind.as_str();
        let native = matches!(kind, "lvmthin" | "zfspool" | "zfs" | "rbd" | "btrfs");
        let snapshots = native || volume.format == "qcow2";
        let layered = native || storage.path().is_some();
        let current = !of_snapshot && !volume.is_base;
        Ok(match feature {
            Feature::Snapshot => snapshots && !volume.is_base,
            Feature::LinkedClone if of_snapshot => matches!(kind, "lvmthin" | "rbd" | "btrfs"),
            Feature::LinkedClone => volume.is_base && layered && (native || volume.format != "subvol"),
            Feature::Template => current && layered,
        })
    }
}

/// Where a directory storage keeps a content type.
pub fn directory_of(content: &str) -> &str {
    match content {
        "iso" => "template/iso",
        "vztmpl" => "template/cache",
        "backup" => "dump",
        other => other,
    }
}

impl Storage {
    pub(super) fn parse(&self, volname: &str) -> Result<VolumeName> {
        let volume = |content, key: &str, owner: &str, base: &str, format: &str| {
            let name = key.split_once('/').map_or(key, |(_, name)| name);
            VolumeName {
                storage: self.id.clone(),
                content,
                name: name.into(),
                owner: owner.parse().ok(),
                base: (!base.is_empty()).then(|| base.into()),
                is_base: content == "images" && name.starts_with("base"),
                format: format.into(),
                key: key.into(),
            }
        };
        if self.path().is_none() {
            let found = captures(r"^(?:(base(?:vol)?-\d+-[^/ ]+)/)?((vm|base|subvol|basevol)-(\d+)-[^/ ]+)$", volname);
            let (family, is_lvm) = match self.kind.as_str() {
                "lvm" | "lvmthin" => ("lvm", true),
                "zfspool" => ("zfs", false),
                other => (other, false),
            };
            let Some([base, key, prefix, owner]) =
                found.filter(|[base, _, prefix, _]| !is_lvm || (base.is_empty() && !prefix.ends_with("vol")))
            else {
                ensure(!is_lvm || is_match(r"^[a-zA-Z0-9][\w.-]*[a-zA-Z0-9]$", volname), || {
                    format!("lvm name '{volname}' contains illegal characters")
                })?;
                fail!("unable to parse {family} volume name '{volname}'");
            };
            let format = match () {
                () if prefix.ends_with("vol") => "subvol",
                () if self.kind == "lvm" && key.ends_with(".qcow2") => "qcow2",
                () => "raw",
            };
            return Ok(volume("images", key, owner, base, format));
        }
        if let Some([base, key, owner, name]) = captures(r"^(?:(\d+/[^/ ]+)/)?((\d+)/([^ ]+))$", volname) {
            return Ok(volume("images", key, owner, base, image_format(name)?));
        }
        let (directory, name) = volname.split_once('/').unwrap_or_default();
        let content = FILE_CONTENT.into_iter().find(|content| *content == directory);
        match content.and_then(|content| Some((content, file_format(content, name)?))) {
            Some(("import", format)) => Ok(volume("import", volname, "", "", &format)),
            Some((content, _)) => {
                let guest = name.strip_prefix("vzdump-").filter(|_| content == "backup");
                Ok(volume(content, volname, guest.and_then(|rest| rest.split('-').nth(1)).unwrap_or(""), "", "raw"))
            }
            None => fail!("unable to parse directory volume name '{volname}'"),
        }
    }
}

pub fn image_format(filename: &str) -> Result<&str> {
    let known = |format: &&str| ["raw", "qcow2", "vmdk", "subvol"].contains(format) && !filename.contains(['/', ' ']);
    let format = filename.rsplit_once('.').map(|(_, extension)| extension).filter(known);
    format.ok_or_else(|| Error::new(format!("unable to parse volume filename '{filename}'")))
}

/// The format under which a file is listed, or `None` if its name does not suit the content type.
pub fn file_format(content: &str, name: &str) -> Option<String> {
    let lower = name.to_ascii_lowercase();
    let by_ending = |text: &str, table: &[(&str, &str)]| {
        table
            .iter()
            .find(|(ending, _)| text.len() > ending.len() && text.ends_with(ending))
            .map(|(_, format)| format.to_string())
    };
    if let Some((archive, disk)) = name.split_once('/') {
        let format = image_format(disk).ok().filter(|_| content == "import" && archive.ends_with(".ova"));
        return format.map(|format| format!("ova+{format}"));
    }
    match content {
        "iso" => by_ending(&lower, &[(".iso", "iso"), (".img", "iso")]),
        "vztmpl" => by_ending(
            &lower,
            &[(".tar.gz", "tgz"), (".tar.xz", "txz"), (".tar.zst", "tzst"), (".tar.bz2", "tbz2"), (".tar", "tar")],
        ),
        "import" if name.chars().all(|c| c.is_ascii_alphanumeric() || " -.+=_".contains(c)) => by_ending(
            name,
            &[(".ova", "ova"), (".ovf", "ovf"), (".qcow2", "qcow2"), (".raw", "raw"), (".vmdk", "vmdk")],
        ),
        "backup" => captures(r".\.(tgz|(?:tar|vma)(?:\.(?:gz|lzo|zst|bz2))?)$", name).map(|[format]| format.into()),
        "snippets" if !name.is_empty() => Some("snippet".into()),
        _ => None,
    }
}

impl State {
    /// Checks that a user may use a volume or path, for the guest `vmid` if any, as the given content type if any.
    pub fn check_volume_access(&self, user: &str, vmid: Option<u32>, volid: &str, content: Option<&str>) -> Result<()> {
        if split_volid(volid).is_none() {
            return ensure(user == crate::call::ROOT, || {
                "Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651.".into()
            });
        }
        let volume = self.storage.parse(volid)?;
        if let Some(wanted) =
            content.filter(|wanted| *wanted != volume.content && (*wanted, volume.content) != ("rootdir", "images"))
        {
            fail!("unable to use volume {volid} - content type needs to be '{wanted}'");
        }
        let path = format!("/storage/{}", volume.storage);
        let (on_storage, on_guest, owner) = match (volume.content, volume.owner) {
            _ if self.access.may(user, &path, "Datastore.Allocate") => return Ok(()),
            ("iso" | "vztmpl" | "import", _) => {
                return self.access.check_any(user, &path, &["Datastore.AllocateSpace", "Datastore.Audit"]);
            }
            (_, Some(owner)) if Some(owner) == vmid => return Ok(()),
            ("backup", Some(owner)) => ("Datastore.AllocateSpace", "VM.Backup", owner),
            (_, Some(owner)) => ("Datastore.Audit", "VM.Config.Disk", owner),
            (_, None) => fail!("missing privileges to access {volid}"),
        };
        self.access.check(user, &path, &[on_storage])?;
        self.access.check_guest(user, owner, None, &[on_guest])
    }
}
