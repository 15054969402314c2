//! What is wanted of a guest, in Proxmox's own keys.
//!
//! A dialect lowers a state to the `Spec` of everything that state manages. Whatever a spec does not name is kept.

use std::collections::{BTreeMap, BTreeSet};

use pve::{Secret, Size};

use crate::{Drive, HaEntry, Observed, OwnSeed, keys};

/// What a configuration asks of one thing.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Want<T> {
    /// Leave it as it is, for instance as inherited from a template.
    #[default]
    Keep,
    Absent,
    Set(T),
}

/// Keys of a property string: a value, or `None` to remove the key. Keys not listed are kept.
pub type Properties = BTreeMap<String, Option<String>>;

/// The value of a configuration key that holds no volume.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Text(String),
    Properties(Properties),
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// `None` leaves the guest where it is.
    pub node: Option<String>,
    pub pool: Want<String>,
    pub settings: BTreeMap<String, Want<Setting>>,
    /// Disks, CD-ROMs, EFI and TPM state, root file systems and mount points, by slot.
    pub volumes: BTreeMap<String, Want<Volume>>,
    /// Mount points that have no slot yet. Each takes the one with its volume or its path, or else a free one.
    pub mounts: Vec<Volume>,
    pub cloud_init: Want<CloudInitDrive>,
    /// Takes the place of that drive. An update keeps it whole, since other settings go into it.
    pub seed: Want<OwnSeed>,
    /// Cloud-init's password, which cannot be read back and so is written whenever it is set here.
    pub password: Want<Secret>,
    /// The values of a container's `lxc.idmap` lines.
    pub id_map: Option<Vec<String>>,
    /// Families of slots (`net`, `serial`, `scsi`) whose unnamed members are removed.
    pub owned: BTreeSet<&'static str>,
    /// Slots that are not emptied while they hold another guest's volume.
    pub spares_foreign: BTreeSet<String>,
    /// Keys that are written in our spelling, even over another or an absence that means the same. A volume's
    /// option is named as in `rootfs.replicate`.
    pub spelled_out: BTreeSet<&'static str>,
    /// Further parameters of the call that makes a guest, unless that is a clone.
    pub at_creation: BTreeMap<&'static str, String>,
    pub ha: Want<HaEntry>,
    pub template: bool,
    /// `None` leaves the guest running or stopped, as it was found.
    pub power: Option<Power>,
    pub restart: Restart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Power {
    Running,
    Stopped,
}

impl From<bool> for Power {
    fn from(running: bool) -> Self {
        if running { Self::Running } else { Self::Stopped }
    }
}

/// Whether a running guest may be restarted so that a change takes effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Restart {
    /// It may, except for the sake of these keys, whose changes can stay pending.
    Allowed { except_for: BTreeSet<String> },
    /// It may not. `because` ends the sentence "It is not restarted, because".
    Refused { because: String },
    /// It may not, and a change that would stay pending for that reason is an error.
    Forbidden { because: String },
}

impl Default for Restart {
    fn default() -> Self {
        Self::Allowed { except_for: BTreeSet::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub content: Content,
    /// The image that fills the volume, if one has to be made.
    pub import_from: Option<String>,
    pub storage: Option<String>,
    pub size: Option<Extent>,
    pub format: Option<String>,
    pub options: Properties,
    /// An earlier spec named this slot too, so what it holds is ours to displace.
    pub managed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Content {
    /// The volume that the slot holds, or a new one.
    #[default]
    Own,
    /// This volume or host path.
    Named(String),
    /// The volume that another slot holds, as when a disk changes its bus.
    FromSlot(String),
    /// A CD-ROM holding this ISO, `none`, or the host's drive `cdrom`.
    Medium(String),
    /// Proxmox's generated cloud-init image.
    CloudInit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// A larger volume is an error.
    Exactly(Size),
    AtLeast(Size),
}

impl Extent {
    pub fn size(self) -> Size {
        let (Self::Exactly(size) | Self::AtLeast(size)) = self;
        size
    }
}

/// A VM's one cloud-init drive. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudInitDrive {
    pub slot: Option<String>,
    pub storage: Option<String>,
    pub format: Option<String>,
}

impl Spec {
    /// Wants `key` to hold `text`, or to be absent if that is empty.
    pub fn set(&mut self, key: impl Into<String>, text: impl Into<String>) {
        let text = text.into();
        let want = if text.is_empty() { Want::Absent } else { Want::Set(Setting::Text(text)) };
        self.settings.insert(key.into(), want);
    }

    /// The update from `prior` to `self`: what both say alike is kept, and what only `prior` set is removed.
    pub fn since(mut self, prior: &Spec) -> Spec {
        self.settings = changes(self.settings, &prior.settings, narrow_setting);
        self.volumes = changes(self.volumes, &prior.volumes, narrow_volume);
        self.follow_bus_changes(prior);
        self.mounts.retain(|mount| !prior.mounts.contains(mount));
        self.node = self.node.filter(|node| prior.node.as_ref() != Some(node));
        self.id_map = self.id_map.filter(|lines| prior.id_map.as_ref() != Some(lines));
        self.pool = self.pool.clone().unless(self.pool == prior.pool);
        narrow_whole(&mut self.cloud_init, &prior.cloud_init);
        narrow_whole(&mut self.ha, &prior.ha);
        narrow_whole(&mut self.password, &prior.password);
        self.template &= !prior.template;
        self.power = self.power.filter(|power| prior.power != Some(*power));
        self.owned.clear();
        self
    }

    /// Drops what `other` does not name, so that an update to `other` removes nothing.
    pub fn forget_all_but(&mut self, other: &Spec) {
        self.settings.retain(|key, _| other.settings.contains_key(key));
        self.volumes.retain(|slot, _| other.volumes.contains_key(slot));
        self.cloud_init = std::mem::take(&mut self.cloud_init).unless(other.cloud_init == Want::Keep);
        self.password = std::mem::take(&mut self.password).unless(other.password == Want::Keep);
    }

    /// Gives each of `mounts` its slot in `guest`.
    pub(crate) fn place_mounts(&mut self, guest: &Observed) {
        for mount in std::mem::take(&mut self.mounts) {
            let unclaimed = || {
                guest
                    .drives()
                    .filter(|drive| keys::family(&drive.slot) == "mp" && !self.volumes.contains_key(&drive.slot))
            };
            let path = mount.options.get("mp").and_then(Option::as_deref);
            let has_volume =
                |drive: &Drive| drive.storage().is_some() && mount.content == Content::Named(drive.volume.clone());
            let has_path = |drive: &Drive| {
                let bare = |path: &'_ str| path.trim_matches('/').to_owned();
                drive.properties.get("mp").map(bare) == path.map(bare)
            };
            let is_free =
                |slot: &String| !self.volumes.contains_key(slot) && guest.get(slot).or(guest.in_force(slot)).is_none();
            let slot = (unclaimed().find(has_volume).or_else(|| unclaimed().find(has_path)))
                .map(|drive| drive.slot)
                .or_else(|| (0..).map(|index: usize| format!("mp{index}")).find(is_free));
            self.volumes.extend(slot.map(|slot| (slot, Want::Set(mount))));
        }
    }

    /// The storage that a drive's volume is wanted on.
    pub(crate) fn storage_for(&self, drive: &Drive) -> Option<&str> {
        if drive.is_cloud_init() {
            return self.cloud_init.value()?.storage.as_deref();
        }
        self.volumes.get(&drive.slot)?.value().filter(|volume| volume.content == Content::Own)?.storage.as_deref()
    }

    /// Takes a write as done. Proxmox hides a password, pins a machine's version, and may give a new volume
    /// another format or name than was asked for: none of that must lead to the same write again.
    pub(crate) fn settle(&mut self, key: &str, value: &str) {
        if key == "cipassword" {
            self.password = Want::Keep;
        } else if key != "boot" && matches!(self.settings.get(key), Some(Want::Set(Setting::Text(_)))) {
            self.settings.remove(key);
        } else if let (Want::Set(drive), true) =
            (&mut self.cloud_init, keys::is_bus_slot(key) && value.contains(":cloudinit"))
        {
            drive.format = None;
        } else if let Some(Want::Set(volume)) = self.volumes.get_mut(key) {
            volume.format = None;
            if matches!(volume.content, Content::Named(_)) {
                let size = volume.size.map(|extent| Extent::AtLeast(extent.size()));
                *volume = Volume { size, options: volume.options.clone(), managed: true, ..Volume::default() };
            }
        }
    }

    /// A slot removed and one added, alike in storage and size, are one disk on a new bus. Among several such
    /// disks the slots' numbers decide, and whatever stays ambiguous is a removal and an addition.
    fn follow_bus_changes(&mut self, prior: &Spec) {
        let disks = |volumes: &BTreeMap<String, Want<Volume>>, keep: &dyn Fn(&str) -> bool| -> Vec<(String, Volume)> {
            let named = volumes.iter().filter(|(slot, _)| keys::is_bus_slot(slot) && keep(slot));
            named.filter_map(|(slot, want)| Some((slot.clone(), want.value()?.clone()))).collect()
        };
        let removed = disks(&prior.volumes, &|slot| self.volumes.get(slot) == Some(&Want::Absent));
        let added = disks(&self.volumes, &|slot| prior.volumes.get(slot).and_then(Want::value).is_none());
        let alike = |old: &Volume, new: &Volume| {
            matches!((&old.content, &new.content), (Content::Own | Content::Named(_), Content::Own))
                && old.storage == new.storage
                && match new.size {
                    Some(Extent::AtLeast(size)) => old.size.map(Extent::size) >= Some(size),
                    exact => old.size.map(Extent::size) == exact.map(Extent::size),
                }
                && (new.import_from.is_none() || new.import_from == old.import_from)
        };
        let mut pairs: Vec<(&String, &String)> = Vec::new();
        for (from, old) in &removed {
            pairs.extend(added.iter().filter(|(_, new)| alike(old, new)).map(|(to, _)| (from, to)));
        }
        let alone = |among: &[(&String, &String)], (from, to): (&String, &String)| {
            among.iter().filter(|pair| pair.0 == from || pair.1 == to).count() == 1
        };
        let numbered: Vec<_> =
            pairs.iter().copied().filter(|(from, to)| keys::index(from) == keys::index(to)).collect();
        for &pair in &pairs {
            let certain = alone(&pairs, pair) || (numbered.contains(&pair) && alone(&numbered, pair));
            if let (true, Some(Want::Set(volume))) = (certain, self.volumes.get_mut(pair.1)) {
                volume.content = Content::FromSlot(pair.0.clone());
                volume.size = volume.size.map(|extent| Extent::AtLeast(extent.size()));
            }
        }
    }
}

impl<T> Want<T> {
    fn unless(self, keep: bool) -> Self {
        if keep { Self::Keep } else { self }
    }

    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep | Self::Absent => None,
        }
    }
}

impl<T> From<Option<T>> for Want<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Set)
    }
}

fn narrow_whole<T: PartialEq>(wanted: &mut Want<T>, prior: &Want<T>) {
    match (&*wanted, prior) {
        _ if wanted == prior => *wanted = Want::Keep,
        (Want::Keep, Want::Set(_)) => *wanted = Want::Absent,
        _ => {}
    }
}

fn changes<T: PartialEq>(
    mut wanted: BTreeMap<String, Want<T>>,
    prior: &BTreeMap<String, Want<T>>,
    narrow: fn(&str, &mut T, &T),
) -> BTreeMap<String, Want<T>> {
    for (key, before) in prior {
        match (wanted.get_mut(key), before) {
            (Some(now), _) if now == before => *now = Want::Keep,
            (Some(Want::Set(now)), Want::Set(before)) => narrow(key, now, before),
            (None, Want::Set(_)) => drop(wanted.insert(key.clone(), Want::Absent)),
            _ => {}
        }
    }
    wanted.retain(|_, want| *want != Want::Keep);
    wanted
}

fn narrow_setting(key: &str, now: &mut Setting, before: &Setting) {
    // A host device is removed for a migration and written anew afterwards, so all of it is needed.
    if let (Setting::Properties(now), Setting::Properties(before), false) = (now, before, keys::is_host_device(key)) {
        now.retain(|name, value| before.get(name) != Some(value));
    }
}

fn narrow_volume(_slot: &str, now: &mut Volume, before: &Volume) {
    now.managed = true;
    // Migrating and converting to a template rename volumes, so an unchanged name must not be insisted on.
    if matches!(now.content, Content::Named(_)) && now.content == before.content {
        now.content = Content::Own;
    }
    // A state's size is rounded down, and must not read as a wish to shrink.
    if now.size == before.size {
        now.size = now.size.map(|extent| Extent::AtLeast(extent.size()));
    }
}
