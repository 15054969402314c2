//! Which volumes are a guest's own, and what becomes of them.

use super::config::Config;
use super::devices::Disk;
use super::op::Op;
use super::store::{Data, NewVolume, owner};
use super::text::MIB;
use crate::error::Result;
use crate::timing::typical;

pub const CLOUDINIT_SIZE: u64 = 4 * MIB;

/// Removes what an operation has made so far, unless it reaches `keep`. Being dropped covers a
/// task that fails and one that is stopped alike.
pub struct Undo {
    op: Op,
    pub volumes: Vec<String>,
    pub config: bool,
    pub lock: bool,
}

impl Undo {
    pub fn new(op: &Op) -> Self {
        Self { op: op.clone(), volumes: Vec::new(), config: false, lock: false }
    }

    /// Sets the `lock` key until this is dropped.
    pub fn locking(op: &Op, lock: &str) -> Result<Self> {
        op.edit(|config| config.current.set("lock", lock))?;
        let mut undo = Self::new(op);
        undo.lock = true;
        Ok(undo)
    }

    pub fn keep(&mut self) {
        self.volumes.clear();
        self.config = false;
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        for volume in &self.volumes {
            self.op.discard(volume);
        }
        if self.config {
            self.op.state().guests.remove(self.op.id);
        } else if self.lock {
            let mut state = self.op.state();
            if let Some(guest) = state.guests.by_id.get_mut(&self.op.id) {
                guest.config.current.take("lock");
            }
        }
    }
}

/// Where a copy of a disk goes.
#[derive(Clone, Copy, Default)]
pub struct Destination<'a> {
    pub storage: Option<&'a str>,
    pub format: Option<&'a str>,
    /// A move carries the data's identity along, and a clone starts a new one.
    pub is_move: bool,
}

impl Op {
    pub fn owns(&self, disk: &Disk) -> bool {
        !disk.is_removable() && owner(&disk.volume) == Some(self.id)
    }

    /// Lets go of a disk that has left its slot: the guest's own stays on record as unused.
    pub async fn release(&self, config: &mut Config, disk: &Disk) -> Result<()> {
        if disk.is_cloudinit() {
            if let Err(error) = self.free(&disk.volume).await {
                self.log(error.to_string());
            }
            config.in_image.clear();
        } else if self.owns(disk) {
            config.current.add_unused(&disk.volume);
        }
        Ok(())
    }

    /// Copies a disk in full into a new volume of this guest.
    pub async fn copy_disk(&self, key: &str, source: &Disk, to: Destination<'_>, undo: &mut Undo) -> Result<Disk> {
        let image = self.volume(&source.volume)?;
        let store = self.store(to.storage.or(source.storage()).unwrap_or_default())?;
        let format = match to.format.unwrap_or(&image.format) {
            _ if key == "tpmstate0" => "raw",
            format if store.supports(format) => format,
            format => {
                if to.format.is_some() {
                    self.log(format!(
                        "format '{format}' is not supported by the target storage '{}' - using \
                         'raw' instead",
                        store.id
                    ));
                }
                "raw"
            }
        };
        let size = match key {
            "efidisk0" => super::qemu::efi_size(source),
            _ if source.is_cloudinit() => CLOUDINIT_SIZE,
            _ => image.size,
        };
        let request = NewVolume {
            storage: &store.id,
            format: Some(format),
            size,
            suffix: source.is_cloudinit().then_some("cloudinit"),
            data: if to.is_move { Data::Moved(image.data) } else { Data::CopyOf(image.data) },
        };
        let mut copy = source.clone();
        copy.volume = self.allocate(request).await?;
        undo.volumes.push(copy.volume.clone());
        self.log(format!("allocated target volume '{}'", copy.volume));
        if !source.is_cloudinit() && !key.starts_with("efidisk") && !key.starts_with("tpm") {
            self.spend(typical::COPY_DISK).await?;
        }
        copy.options.take("format");
        copy.set_size(self.volume(&copy.volume)?.size);
        Ok(copy)
    }

    /// Makes the guest a template, turning its disks into base volumes.
    pub async fn convert_to_template(&self, only: Option<&str>) -> Result<()> {
        self.edit(|config| config.current.set("template", 1))?;
        for (key, mut disk) in self.config()?.current.disks() {
            let chosen = only.is_none_or(|only| only == key);
            if chosen && !disk.is_cdrom() && disk.storage().is_some() {
                disk.volume = self.make_base(&disk.volume).await?;
                self.edit(|config| config.current.set(&key, disk.print()))?;
            }
        }
        Ok(())
    }
}
