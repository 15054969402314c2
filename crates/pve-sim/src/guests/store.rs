//! The storage layer, as an operation on a guest uses it.

use super::Kind;
use super::op::Op;
use crate::error::{Error, Result};
use crate::storage::{Feature, Storage, split_volid};

/// The guest whose id a volume's name bears.
pub fn owner(volume: &str) -> Option<u32> {
    let (_, name) = split_volid(volume)?;
    let mut parts = name.rsplit('/');
    let (file, directory) = (parts.next()?, parts.next());
    match directory.filter(|directory| !directory.starts_with("base")) {
        Some(directory) => directory.parse().ok(),
        None => file.split('-').nth(1)?.parse().ok(),
    }
}

#[derive(Clone)]
pub struct Image {
    pub size: u64,
    pub format: String,
    pub data: u64,
}

#[derive(Clone, Copy, Default)]
pub struct NewVolume<'a> {
    pub storage: &'a str,
    pub format: Option<&'a str>,
    pub size: u64,
    /// What follows `vm-<id>-` in the name, instead of the lowest free `disk-<n>`.
    pub suffix: Option<&'a str>,
    pub data: Data,
}

/// What a new volume holds, by the identity of data.
#[derive(Clone, Copy, Default)]
pub enum Data {
    #[default]
    Blank,
    Moved(u64),
    CopyOf(u64),
}

impl Storage {
    pub(super) fn supports(&self, format: &str) -> bool {
        self.formats().contains(&format)
    }

    pub(super) fn check_holds_vm_images(&self) -> Result<()> {
        match self.holds("images") {
            true => Ok(()),
            false => {
                let text = format!("storage '{}' does not support vm images", self.id);
                Err(Error::param("storage", text))
            }
        }
    }
}

impl Op {
    pub fn store(&self, id: &str) -> Result<Storage> {
        self.state().storage.enabled(&self.node, id).cloned()
    }

    pub fn content_type(&self, volume: &str) -> Result<&'static str> {
        Ok(self.state().storage.parse(volume)?.content)
    }

    pub fn require_volume(&self, volume: &str, content: Option<&str>) -> Result<()> {
        self.state().check_volume_access(&self.call.user, Some(self.id), volume, content)
    }

    pub fn volume(&self, volume: &str) -> Result<Image> {
        let storage = &self.state().storage;
        Ok(Image {
            size: storage.size(&self.node, volume)?,
            format: storage.parse(volume)?.format,
            data: storage.find(&self.node, volume).map_or(0, |found| found.data_id),
        })
    }

    /// The image that a volume id or a path on the node names.
    pub fn import_source(&self, source: &str) -> Result<Image> {
        let storages = &self.state().storage;
        let path = storages.path(source).unwrap_or(source.to_owned());
        let at_path = || storages.find(&self.node, &storages.file_at(&self.node, &path)?);
        let Some(volume) = storages.find(&self.node, source).or_else(at_path) else {
            fail!("failed to stat '{path}'");
        };
        let inner = volume.blob.as_ref().and_then(|blob| blob.disk_size);
        Ok(Image {
            size: inner.filter(|_| !source.ends_with(".raw")).unwrap_or(volume.size),
            format: "raw".into(),
            data: volume.data_id,
        })
    }

    pub async fn allocate(&self, new: NewVolume<'_>) -> Result<String> {
        let store = self.store(new.storage)?;
        let format = match self.kind {
            Kind::Vm => new.format.unwrap_or(store.default_format()),
            Kind::Container if store.kind == "zfspool" => "subvol",
            Kind::Container if new.size == 0 && store.supports("subvol") => "subvol",
            Kind::Container => "raw",
        };
        let name = new.suffix.map(|suffix| match store.path() {
            Some(_) => format!("vm-{}-{suffix}.{format}", self.id),
            None => format!("vm-{}-{suffix}", self.id),
        });
        let _lock = self.cluster.lock_storage(&self.node, new.storage).await?;
        let mut state = self.state();
        let storages = &mut state.storage;
        let volume = storages.alloc(&self.node, new.storage, self.id, Some(format), name.as_deref(), new.size)?;
        let data = &mut storages.existing_mut(&self.node, &volume)?.data_id;
        match (new.data, *data) {
            (Data::Blank, _) => {}
            (Data::Moved(moved), _) => *data = moved,
            (Data::CopyOf(source), own) => drop(state.guests.origins.insert(own, source)),
        }
        Ok(volume)
    }

    pub async fn free(&self, volume: &str) -> Result<()> {
        let free = self.cluster.with_storage(&self.node, volume, |all| all.free(&self.node, volume));
        free.await.map(drop)
    }

    /// Frees a volume that was never put to use.
    pub fn discard(&self, volume: &str) {
        let _ = self.state().storage.free(&self.node, volume);
    }

    /// Makes a linked clone for this guest.
    pub async fn link(&self, base: &str) -> Result<String> {
        let source = self.volume(base)?.data;
        let own = self.state().rng.u64(1 << 32..);
        self.state().guests.origins.insert(own, source);
        let link = self.cluster.with_storage(&self.node, base, |all| {
            let volume = all.linked_clone(&self.node, base, self.id)?;
            all.existing_mut(&self.node, &volume)?.data_id = own;
            Ok(volume)
        });
        link.await
    }

    /// A storage without base volumes keeps the volume as it is.
    pub async fn make_base(&self, volume: &str) -> Result<String> {
        if !self.has_feature(volume, Feature::Template, false) {
            return Ok(volume.to_owned());
        }
        let node = &self.node;
        self.cluster.with_storage(node, volume, |all| all.make_base(node, volume)).await
    }

    /// Renames another guest's volume to be this one's.
    pub async fn adopt(&self, volume: &str) -> Result<String> {
        let node = &self.node;
        self.cluster.with_storage(node, volume, |all| all.rename(node, volume, self.id)).await
    }

    pub fn set_volume_size(&self, volume: &str, size: u64) -> Result<()> {
        self.state().storage.resize(&self.node, volume, size).map(drop)
    }

    pub fn can_link(&self, volume: &str, from_snapshot: bool) -> bool {
        self.has_feature(volume, Feature::LinkedClone, from_snapshot)
    }

    pub fn supports_snapshots(&self, volume: &str) -> bool {
        self.has_feature(volume, Feature::Snapshot, false)
    }

    pub fn has_linked_clones(&self, volume: &str) -> bool {
        self.state().storage.has_linked_clones(&self.node, volume)
    }

    pub fn volumes_bearing_id(&self) -> Vec<String> {
        self.state().storage.owned_by(&self.node, self.id, self.kind.content())
    }

    fn has_feature(&self, volume: &str, feature: Feature, of_snapshot: bool) -> bool {
        self.state().storage.supports(volume, feature, of_snapshot) == Ok(true)
    }
}
