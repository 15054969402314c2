//! Making, changing and removing volumes. The caller takes the storage's lock where Proxmox does.

use std::collections::BTreeMap;

use super::names::image_format;
use super::{Blob, Storage, Storages, VolumeName};
use crate::error::{Error, Result};
use crate::schema::ensure;

/// A guest's volume or a file.
#[derive(Clone, Debug)]
pub struct Volume {
    /// In bytes; for a file, its length.
    pub size: u64,
    /// Stands for the data: a move or rename keeps it, and a blank volume has a new one.
    pub data_id: u64,
    /// A file's content.
    pub blob: Option<Blob>,
    pub ctime: u64,
    /// The name of the base volume that this one cannot live without.
    pub(super) base: Option<String>,
}

impl Storages {
    pub fn find(&self, node: &str, volid: &str) -> Option<&Volume> {
        let name = self.parse(volid).ok()?;
        // A disk inside an OVA exists if the archive does.
        let key = if name.format.starts_with("ova+") { name.key.rsplit_once('/')?.0 } else { &name.key };
        self.volumes.get(&self.get(&name.storage).ok()?.place(node))?.get(key)
    }

    /// The size of the disk that a volume holds, which for an image file is not its length.
    pub fn size(&self, node: &str, volid: &str) -> Result<u64> {
        let (name, volume) = self.existing(node, volid)?;
        let inner = volume.blob.as_ref().and_then(|blob| blob.disk_size);
        Ok(inner.filter(|_| name.format != "raw").unwrap_or(volume.size))
    }

    /// The ids and volumes on a storage, sorted by id.
    pub fn list(&self, node: &str, storage: &Storage) -> Vec<(String, &Volume)> {
        let volumes = self.volumes.get(&storage.place(node)).into_iter().flatten();
        let mut all: Vec<_> = volumes.map(|(key, volume)| (volid_of(storage, key, volume), volume)).collect();
        all.sort_by_cached_key(|(volid, _)| volid.to_lowercase());
        all
    }

    /// The volumes that bear a guest's id, on the node's storages that hold `content` (`images` or `rootdir`).
    pub fn owned_by(&self, node: &str, vmid: u32, content: &str) -> Vec<String> {
        let usable = self
            .definitions
            .values()
            .filter(|storage| storage.holds(content) && self.enabled(node, &storage.id).is_ok());
        let marker = vmid.to_string();
        let volids = usable
            .flat_map(|storage| self.list(node, storage))
            .map(|(volid, _)| volid)
            .filter(|id| id.contains(&marker));
        volids
            .filter(|volid| self.parse(volid).is_ok_and(|name| name.content == "images" && name.owner == Some(vmid)))
            .collect()
    }

    pub fn used(&self, node: &str, storage: &Storage) -> u64 {
        let volumes = self.volumes.get(&storage.place(node)).into_iter().flat_map(BTreeMap::values);
        volumes.filter(|volume| volume.blob.is_some()).map(|volume| volume.size).sum()
    }

    /// The size of everything in the pool behind a storage, which need not be defined.
    pub fn allocated(&self, node: &str, storage: &Storage) -> u64 {
        let volumes = self.list(node, storage);
        volumes.iter().map(|(_, volume)| volume.size).sum()
    }

    /// Destroys everything in the pool behind a storage.
    pub fn wipe(&mut self, node: &str, storage: &Storage) {
        self.volumes.remove(&storage.place(node));
    }

    /// Allocates a blank volume and gives its id. `name` includes any extension, and defaults to the lowest free
    /// `vm-<vmid>-disk-<n>`.
    pub fn alloc(
        &mut self,
        node: &str,
        storage: &str,
        vmid: u32,
        format: Option<&str>,
        name: Option<&str>,
        bytes: u64,
    ) -> Result<String> {
        let storage = self.enabled(node, storage)?.clone();
        let format = format.unwrap_or(storage.default_format());
        let key = self.vacancy(node, &storage, vmid, format, name)?;
        let volume = self.blank(rounded(&storage, bytes));
        Ok(self.insert(node, &storage, key, volume))
    }

    /// Removes a volume, and says whether it existed.
    pub fn free(&mut self, node: &str, volid: &str) -> Result<bool> {
        let name = self.parse(volid)?;
        let place = self.enabled(node, &name.storage)?.place(node);
        ensure(!self.has_linked_clones(node, volid), || {
            format!("base volume '{}' is still in use by linked clones", name.key)
        })?;
        Ok(self.volumes.entry(place).or_default().remove(&name.key).is_some())
    }

    /// Whether a linked clone depends on this base volume. LVM-thin's never do.
    pub fn has_linked_clones(&self, node: &str, volid: &str) -> bool {
        let Ok(name) = self.parse(volid) else {
            return false;
        };
        let volumes = self.get(&name.storage).ok().and_then(|storage| self.volumes.get(&storage.place(node)));
        name.is_base && volumes.into_iter().flatten().any(|(_, volume)| volume.base.as_ref() == Some(&name.key))
    }

    /// Sets a volume's size, and gives the size after the storage's rounding.
    pub fn resize(&mut self, node: &str, volid: &str, bytes: u64) -> Result<u64> {
        let size = rounded(self.get(&self.parse(volid)?.storage)?, bytes);
        self.existing_mut(node, volid)?.size = size;
        Ok(size)
    }

    /// Turns a volume into a template's base volume, and gives its new id.
    pub fn make_base(&mut self, node: &str, volid: &str) -> Result<String> {
        let name = self.existing(node, volid)?.0;
        ensure(!name.is_base, || "create_base not possible with base image".into())?;
        let storage = self.get(&name.storage)?.clone();
        let prefix = if storage.kind == "zfspool" && name.format == "subvol" { "basevol" } else { "base" };
        let renamed = format!("{prefix}-{}", name.name.split_once('-').map_or("", |(_, rest)| rest));
        self.rekey(node, &storage, &name.key, name.key.replace(&name.name, &renamed))
    }

    /// Makes a linked clone of a base volume for a guest, and gives its id.
    pub fn linked_clone(&mut self, node: &str, volid: &str, vmid: u32) -> Result<String> {
        let (name, source) = self.existing(node, volid)?;
        let storage = self.get(&name.storage)?.clone();
        let overlay = storage.path().is_some() && storage.kind != "btrfs";
        let independent = matches!(storage.kind.as_str(), "lvmthin" | "btrfs");
        let key = self.vacancy(node, &storage, vmid, if overlay { "qcow2" } else { &name.format }, None)?;
        let volume = Volume { base: (!independent).then_some(name.key), ctime: self.clock.now(), ..source.clone() };
        Ok(self.insert(node, &storage, key, volume))
    }

    /// Gives a volume to another guest, and gives its new id.
    pub fn rename(&mut self, node: &str, volid: &str, vmid: u32) -> Result<String> {
        let name = self.existing(node, volid)?.0;
        let storage = self.get(&name.storage)?.clone();
        let key = self.vacancy(node, &storage, vmid, &name.format, None)?;
        self.rekey(node, &storage, &name.key, key)
    }

    /// Writes a file, over any that has this id.
    pub fn put_file(&mut self, node: &str, volid: &str, blob: Blob) -> Result<()> {
        let volume = Volume { blob: Some(blob.clone()), ..self.blank(blob.size) };
        self.put(node, volid, volume)
    }

    /// Makes a guest's volume exist under exactly this id, unless it does already.
    pub fn restore(&mut self, node: &str, volid: &str, bytes: u64) -> Result<()> {
        if self.find(node, volid).is_some() {
            return Ok(());
        }
        let volume = Volume { base: self.parse(volid)?.base, ..self.blank(bytes) };
        self.put(node, volid, volume)
    }

    fn put(&mut self, node: &str, volid: &str, volume: Volume) -> Result<()> {
        let name = self.parse(volid)?;
        self.insert(node, &self.get(&name.storage)?.clone(), name.key, volume);
        Ok(())
    }

    fn blank(&mut self, size: u64) -> Volume {
        self.next_data_id += 1;
        Volume { size, data_id: self.next_data_id, blob: None, ctime: self.clock.now(), base: None }
    }

    fn insert(&mut self, node: &str, storage: &Storage, key: String, volume: Volume) -> String {
        let volid = volid_of(storage, &key, &volume);
        self.volumes.entry(storage.place(node)).or_default().insert(key, volume);
        volid
    }

    fn rekey(&mut self, node: &str, storage: &Storage, from: &str, to: String) -> Result<String> {
        let volumes = self.volumes.entry(storage.place(node)).or_default();
        ensure(!volumes.contains_key(&to), || format!("target volume '{to}' already exists"))?;
        let volume = volumes.remove(from).ok_or_else(|| missing(from))?;
        Ok(self.insert(node, storage, to, volume))
    }

    fn existing(&self, node: &str, volid: &str) -> Result<(VolumeName, &Volume)> {
        let name = self.parse(volid)?;
        self.enabled(node, &name.storage)?;
        Ok((name, self.find(node, volid).ok_or_else(|| missing(volid))?))
    }

    pub fn existing_mut(&mut self, node: &str, volid: &str) -> Result<&mut Volume> {
        let name = self.parse(volid)?;
        let place = self.enabled(node, &name.storage)?.place(node);
        self.volumes.entry(place).or_default().get_mut(&name.key).ok_or_else(|| missing(volid))
    }

    /// The name on the storage for a new volume.
    fn vacancy(&self, node: &str, storage: &Storage, vmid: u32, format: &str, name: Option<&str>) -> Result<String> {
        if !storage.formats().contains(&format) {
            match storage.kind.as_str() {
                "lvmthin" => {
                    fail!("unsupported format '{format}' at /usr/share/perl5/PVE/Storage/LvmThinPlugin.pm line 102.")
                }
                _ => fail!("unsupported format '{format}'"),
            }
        }
        let taken = || self.volumes.get(&storage.place(node)).into_iter().flat_map(BTreeMap::keys);
        let prefix = if format == "subvol" { "subvol" } else { "vm" };
        let name = name.map(String::from).unwrap_or_else(|| {
            let stem = format!("-{vmid}-disk-");
            let number = |key: &String| key.split_once(&stem)?.1.split('.').next()?.parse::<u32>().ok();
            let numbers: Vec<_> = taken().filter_map(number).collect();
            let free = (0..).find(|number| !numbers.contains(number)).unwrap_or_default();
            let extension =
                if storage.path().is_some() || format == "qcow2" { format!(".{format}") } else { String::new() };
            format!("{prefix}{stem}{free}{extension}")
        });
        let Some(root) = storage.path() else {
            let expected = format!("{prefix}-{vmid}-");
            ensure(name.starts_with(&expected), || format!("illegal name '{name}' - should be '{expected}*'"))?;
            return match (taken().any(|key| *key == name), storage.get("vgname")) {
                (false, _) => Ok(name),
                (true, Some(group)) => {
                    fail!(
                        "lvcreate '{group}/{name}' error:   Logical Volume \"{name}\" already exists in volume group \"{group}\""
                    )
                }
                (true, None) => fail!("cannot create '{name}': volume already exists"),
            };
        };
        let named = image_format(&name)?;
        ensure(named == format, || {
            format!("illegal name '{name}' - wrong extension for format ('{named} != '{format}')")
        })?;
        let key = format!("{vmid}/{name}");
        ensure(taken().all(|other| *other != key), || format!("disk image '{root}/images/{key}' already exists"))?;
        Ok(key)
    }
}

fn missing(volid: &str) -> Error {
    Error::new(format!("volume '{volid}' does not exist"))
}

fn volid_of(storage: &Storage, key: &str, volume: &Volume) -> String {
    match &volume.base {
        Some(base) => format!("{}:{base}/{key}", storage.id),
        None => format!("{}:{key}", storage.id),
    }
}

fn rounded(storage: &Storage, bytes: u64) -> u64 {
    let unit = match storage.kind.as_str() {
        "lvm" | "lvmthin" => 4 << 20,
        "zfspool" | "zfs" => 1 << 20,
        _ => 1,
    };
    bytes.checked_next_multiple_of(unit).unwrap_or(bytes)
}
