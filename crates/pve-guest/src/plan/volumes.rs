//! Decides, slot by slot, which volumes are made, attached, moved, grown or detached.
//!
//! Invariant: no step here deletes a volume that holds data. One that leaves its slot becomes `unusedN`.

use std::collections::BTreeMap;

use pve::{PropertyString, Size};

use super::settings::{merge, put};
use super::{Step, Work};
use crate::{
    CloudInitDrive, Content, Drive, Extent, Kind, Observed, Problem, Spec, Volume, Want, disks, keys, lasting_name,
};

/// Properties that are settled when a volume is made.
const FIXED: [&str; 3] = ["efitype", "pre-enrolled-keys", "version"];

pub(super) fn compare(spec: &Spec, guest: &Observed, work: &mut Work) -> Result<(), Problem> {
    let wanted = wanted_slots(spec, guest)?;
    for (slot, want) in &wanted {
        let mut slot = Slot { name: slot, spec, guest, work };
        match (want, guest.drive(slot.name)) {
            (Want::Absent, Some(drive))
                if spec.spares_foreign.contains(slot.name)
                    && drive.owner().is_some_and(|owner| owner != guest.place.id) => {}
            (Want::Absent, Some(drive)) => slot.detach(&drive),
            (Want::Set(volume), Some(drive)) if holds(&drive, volume, guest) => slot.adapt(&drive, volume)?,
            (Want::Set(volume), Some(drive)) => slot.displace(&drive, volume)?,
            (Want::Set(volume), None) => slot.fill(volume)?,
            (Want::Absent, None) | (Want::Keep, _) => {}
        }
    }
    work.detached.retain(|slot, _| !work.reattached.contains_key(slot));
    check_lasting_disks(spec, guest, work)?;
    check_protection(guest, work)
}

/// Refuses what would make a lasting disk the guest's own.
fn check_lasting_disks(spec: &Spec, guest: &Observed, work: &Work) -> Result<(), Problem> {
    // A guest that is yet to be made has neither its id nor a uuid.
    if guest.uuid().is_some() {
        let mut named = spec.lasting_disks();
        named.try_for_each(|volume| disks::check_owner(volume, guest.place.id))?;
    }
    let stays = |drive: &Drive| !work.detached.contains_key(&drive.slot);
    let attached = guest.drives().filter(stays).map(|drive| drive.volume);
    let mut volumes = attached.chain(spec.lasting_disks().map(str::to_owned));
    match volumes.find(|volume| lasting_name(volume).is_some()) {
        Some(volume) if spec.template && !guest.is_set("template") => Err(Problem::new(
            "template",
            format!("A template cannot have the disk {volume}"),
            "Proxmox would rename the disk and make it read-only. Detach it first.",
        )),
        _ => Ok(()),
    }
}

/// The spec's slots, with its cloud-init drive given a slot and the families that it owns spelled out.
fn wanted_slots(spec: &Spec, guest: &Observed) -> Result<BTreeMap<String, Want<Volume>>, Problem> {
    let mut wanted = spec.volumes.clone();
    let current = guest.cloud_init_drive();
    if let (Some(current), Want::Absent | Want::Set(_)) = (&current, &spec.cloud_init) {
        wanted.entry(current.slot.clone()).or_insert(Want::Absent);
    }
    if let Some(seed) = guest.seed_drive() {
        let leaves = match &spec.seed {
            Want::Set(own) => cloud_init_slot(own.slot.as_deref(), spec, guest)? != seed.slot,
            Want::Absent => true,
            Want::Keep => spec.cloud_init != Want::Keep,
        };
        if leaves {
            wanted.entry(seed.slot).or_insert(Want::Absent);
        }
    }
    if let Want::Set(drive) = &spec.cloud_init {
        let (slot, volume) = cloud_init_volume(drive, current.as_ref(), spec, guest)?;
        wanted.insert(slot, Want::Set(volume));
    }

    let ours = |drive: &Drive| !drive.is_data() || drive.owner() == Some(guest.place.id);
    let unnamed = |drive: &Drive| spec.owned.contains(keys::family(&drive.slot)) && !wanted.contains_key(&drive.slot);
    let mut dropped: Vec<Drive> = guest.drives().filter(|drive| unnamed(drive) && ours(drive)).collect();
    // Blank disks cannot boot, so the disk that does stays unless another one with contents is kept.
    let keeps_contents = wanted.iter().any(|(slot, want)| {
        let bootable = guest.boot_order().contains(slot) && guest.drive(slot).is_some_and(|drive| drive.is_data());
        *want != Want::Absent && (bootable || want.value().is_some_and(|volume| volume.import_from.is_some()))
    });
    let order = guest.boot_order();
    let place_in_order = |drive: &&Drive| order.iter().position(|slot| *slot == drive.slot).unwrap_or(usize::MAX);
    let boot_disk =
        dropped.iter().filter(|drive| drive.is_data()).min_by_key(place_in_order).map(|drive| drive.slot.clone());
    dropped.retain(|drive| keeps_contents || Some(&drive.slot) != boot_disk.as_ref());
    wanted.extend(dropped.into_iter().map(|drive| (drive.slot, Want::Absent)));
    Ok(wanted)
}

/// The slot for cloud-init's data: the one that is asked for, the one that holds it now, or a free one.
pub(crate) fn cloud_init_slot(asked: Option<&str>, spec: &Spec, guest: &Observed) -> Result<String, Problem> {
    let claimed = |slot: &str| spec.volumes.get(slot).and_then(Want::value).is_some();
    let vacant = |slot: &&str| !claimed(slot) && guest.drive(slot).is_none_or(|drive| drive.volume == "none");
    let current = guest.cloud_init_drive().or(guest.seed_drive());
    let slot = asked
        .or(current.as_ref().map(|drive| drive.slot.as_str()).filter(|slot| !claimed(slot)))
        .or(["ide2", "ide0", "ide1", "ide3"].into_iter().find(vacant))
        .unwrap_or("ide2");
    if claimed(slot) {
        let summary = format!("The cloud-init drive and another drive are both on {slot}");
        return Err(Problem::new(slot, summary, "Give one of them another interface."));
    }
    Ok(slot.to_owned())
}

fn cloud_init_volume(
    wanted: &CloudInitDrive,
    current: Option<&Drive>,
    spec: &Spec,
    guest: &Observed,
) -> Result<(String, Volume), Problem> {
    let slot = cloud_init_slot(wanted.slot.as_deref(), spec, guest)?;
    let storage = wanted.storage.as_deref().or(current.and_then(Drive::storage)).map(str::to_owned);
    Ok((slot, Volume { content: Content::CloudInit, storage, format: wanted.format.clone(), ..Volume::default() }))
}

/// Whether the slot already holds what is wanted, give or take what can be changed in place.
fn holds(drive: &Drive, volume: &Volume, guest: &Observed) -> bool {
    let fixed_alike = FIXED.iter().all(|name| {
        let same = |value: &Option<String>| {
            keys::same(guest.place.kind, &drive.slot, Some(name), value.as_deref(), drive.properties.get(name))
        };
        volume.options.get(*name).is_none_or(same)
    });
    match &volume.content {
        Content::Own => {
            drive.is_data()
                && (drive.storage().is_some() || volume.storage.is_none())
                && fixed_alike
                && (volume.managed || drive.owner() == Some(guest.place.id))
        }
        Content::FromSlot(from) => drive.is_data() && guest.drive(from).is_none_or(|source| !source.is_data()),
        Content::Named(name) => drive.volume == *name,
        Content::Medium(_) => drive.is_cdrom(),
        Content::CloudInit => drive.is_cloud_init() && relocation(drive, volume).is_none(),
    }
}

/// The storage that a volume has to be copied to, if any.
fn relocation<'a>(drive: &'a Drive, volume: &'a Volume) -> Option<&'a str> {
    let current = drive.storage()?;
    let storage = volume.storage.as_deref().unwrap_or(current);
    let reformat = volume.format.as_deref().zip(drive.file_format()).is_some_and(|(wanted, format)| wanted != format);
    (storage != current || reformat).then_some(storage)
}

struct Slot<'a> {
    name: &'a str,
    spec: &'a Spec,
    guest: &'a Observed,
    work: &'a mut Work,
}

impl Slot<'_> {
    fn detach(&mut self, drive: &Drive) {
        // A VM has one cloud-init drive at a time, even within a request.
        let edit = if drive.is_cloud_init() { &mut self.work.clear } else { &mut self.work.edit };
        edit.put(self.name, None);
        if drive.is_data() {
            self.work.detached.insert(self.name.to_owned(), drive.volume.clone());
        }
    }

    fn displace(&mut self, drive: &Drive, volume: &Volume) -> Result<(), Problem> {
        let firmware = !keys::is_bus_slot(self.name) && self.guest.place.kind == Kind::Vm;
        if self.name == "rootfs" || (drive.is_data() && !volume.managed && !firmware) {
            return Err(self.refusal(
                format!("already holds {}", drive.volume),
                "The configuration asks for something else there. Use a free slot, or detach that volume first.".into(),
            ));
        }
        // Swapped in one request, the old disk stays in its slot if the new one turns out not to exist.
        let is_unattached = |name: &String| self.guest.drives().all(|other| other.volume != *name);
        let swaps = keys::is_bus_slot(self.name)
            && drive.is_data()
            && !self.guest.is_set("protection")
            && matches!(&volume.content, Content::Named(name) if is_unattached(name));
        if !swaps {
            self.work.clear.put(self.name, None);
        }
        self.work.offline.insert(self.name.to_owned());
        if drive.is_data() {
            self.work.detached.insert(self.name.to_owned(), drive.volume.clone());
        }
        self.fill(volume)
    }

    fn fill(&mut self, volume: &Volume) -> Result<(), Problem> {
        let storage = || {
            let missing = || {
                self.refusal("has no storage".into(), "A new volume has to be made for it. Name its storage.".into())
            };
            volume.storage.as_deref().ok_or_else(missing)
        };
        let name = match &volume.content {
            Content::Named(name) | Content::Medium(name) => name.clone(),
            Content::CloudInit => format!("{}:cloudinit", storage()?),
            Content::FromSlot(from) => self.guest.drive(from).map(|drive| drive.volume).ok_or_else(|| {
                self.refusal(
                    format!("cannot take over the disk of {from}"),
                    format!("{from} is empty now. Plan again."),
                )
            })?,
            Content::Own if volume.import_from.is_some() => format!("{}:0", storage()?),
            // The size of EFI and TPM state is Proxmox's to choose, whatever is sent.
            Content::Own => format!("{}:{}", storage()?, gibibytes(volume.size.map_or(Size::gib(8), Extent::size))),
        };
        if let Some(source) =
            self.guest.drives().find(|drive| drive.is_data() && drive.volume == name && drive.slot != self.name)
        {
            self.work.offline.extend([source.slot.clone(), self.name.to_owned()]);
            self.work.reattached.insert(source.slot, self.name.to_owned());
        }

        let mut properties = keys::parse(self.guest.place.kind, self.name, "");
        self.name_volume(&mut properties, &name)?;
        self.merge_options(&mut properties, volume)?;
        match (&volume.content, &volume.format) {
            (Content::Medium(_), _) => put(self.name, &mut properties, "media", "cdrom")?,
            (Content::Own | Content::CloudInit, Some(format)) => put(self.name, &mut properties, "format", format)?,
            _ => {}
        }
        let Some(image) = volume.import_from.as_ref().filter(|_| volume.content == Content::Own) else {
            self.work.edit.put(self.name, Some(properties.to_string()));
            return Ok(());
        };
        if image.split_once(':').is_some_and(|(_, name)| name.starts_with("iso/")) {
            self.work.imports.push(Step::Import {
                slot: self.name.to_owned(),
                drive: properties.to_string(),
                image: image.clone(),
            });
        } else {
            put(self.name, &mut properties, "import-from", image)?;
            self.work.edit.put(self.name, Some(properties.to_string()));
        }
        self.work
            .imports
            .extend(volume.size.map(|extent| Step::Grow { slot: self.name.to_owned(), size: extent.size() }));
        // A disk that is only pending cannot be grown.
        if volume.size.is_some() && !super::vm::hot_plugs(self.guest, self.name) {
            self.work.offline.insert(self.name.to_owned());
        }
        Ok(())
    }

    fn adapt(&mut self, drive: &Drive, volume: &Volume) -> Result<(), Problem> {
        let mut properties = drive.properties.clone();
        let mut changed = self.merge_options(&mut properties, volume)?;
        match &volume.content {
            Content::Medium(medium) if *medium != drive.volume => {
                self.name_volume(&mut properties, medium)?;
                properties.remove("size");
                changed = true;
            }
            Content::Medium(_) | Content::CloudInit => {}
            _ => {
                self.relocate(drive, volume)?;
                self.resize(drive, volume)?;
                // Applying a pending entry would bring back the size that it remembers.
                if let Some(size) =
                    drive.size.filter(|size| properties.get("size").and_then(|text| text.parse().ok()) != Some(*size))
                {
                    put(self.name, &mut properties, "size", &size.to_string())?;
                    changed = true;
                }
            }
        }
        if changed {
            self.work.edit.put(self.name, Some(properties.to_string()));
        }
        Ok(())
    }

    /// Brings the volume's options into `properties`, and says whether anything changed.
    fn merge_options(&self, properties: &mut PropertyString, volume: &Volume) -> Result<bool, Problem> {
        let mut changed = merge(self.guest.place.kind, self.name, properties, &volume.options)?;
        for (name, value) in &volume.options {
            let literal = self.spec.spelled_out.iter().any(|key| key.split_once('.') == Some((self.name, name)));
            if let Some(value) = value.as_deref().filter(|_| literal && properties.get(name).is_none()) {
                put(self.name, properties, name, value)?;
                changed = true;
            }
        }
        Ok(changed)
    }

    fn relocate(&mut self, drive: &Drive, volume: &Volume) -> Result<(), Problem> {
        let Some(storage) = relocation(drive, volume).filter(|_| !matches!(volume.content, Content::Named(_))) else {
            return Ok(());
        };
        self.require_ownership(drive, "moved")?;
        // A pending entry would go on naming the old volume.
        if self.guest.place.kind == Kind::Container
            || self.name == "tpmstate0"
            || self.guest.pending.contains_key(self.name)
        {
            self.work.offline.insert(self.name.to_owned());
        }
        self.work.storage.push(Step::Move {
            slot: self.name.to_owned(),
            storage: storage.to_owned(),
            format: volume.format.clone(),
        });
        Ok(())
    }

    fn resize(&mut self, drive: &Drive, volume: &Volume) -> Result<(), Problem> {
        let (Some(extent), Some(current)) = (volume.size, drive.size) else {
            return Ok(());
        };
        let size = extent.size();
        // Attaching somebody else's volume says nothing about its size.
        let borrowed = drive.owner() != Some(self.guest.place.id)
            && (!volume.managed || lasting_name(&drive.volume).is_some() || matches!(extent, Extent::AtLeast(_)));
        if borrowed || size == current || (size < current && matches!(extent, Extent::AtLeast(_))) {
            return Ok(());
        }
        if size < current {
            return Err(self.refusal(
                "cannot shrink".into(),
                format!(
                    "The volume has {current} and the configuration asks for {size}, but Proxmox can only grow volumes. \
                     Set the size to {}G or more, or have the guest rebuilt by marking it with `taint`.",
                    gibibytes(current).ceil()
                ),
            ));
        }
        self.require_ownership(drive, "grown")?;
        if self.guest.running && self.guest.in_force(self.name).is_none() {
            self.work.offline.insert(self.name.to_owned());
        }
        self.work.storage.push(Step::Grow { slot: self.name.to_owned(), size });
        Ok(())
    }

    fn require_ownership(&self, drive: &Drive, action: &str) -> Result<(), Problem> {
        if drive.owner() == Some(self.guest.place.id) {
            return Ok(());
        }
        let detail =
            format!("It holds {}, which this guest does not own. Change the volume where it is defined.", drive.volume);
        Err(self.refusal(format!("cannot be {action}"), detail))
    }

    fn name_volume(&self, properties: &mut PropertyString, name: &str) -> Result<(), Problem> {
        put(self.name, properties, keys::default_property(self.guest.place.kind, self.name).unwrap_or("file"), name)
    }

    fn refusal(&self, problem: String, detail: String) -> Problem {
        Problem::new(self.name, format!("{} of {} {problem}", self.name, self.guest.place), detail)
    }
}

/// Proxmox would refuse half way through, perhaps with the guest already stopped.
fn check_protection(guest: &Observed, work: &Work) -> Result<(), Problem> {
    let blocked = |(key, value): &(&str, Option<&str>)| {
        keys::is_volume_slot(key) && (value.is_none() || guest.place.kind == Kind::Container)
    };
    match work.writes().find(blocked) {
        Some((slot, _)) if guest.is_set("protection") && work.edit.get("protection").is_none() => Err(Problem::new(
            slot,
            format!("{} is protected", guest.place),
            format!("Proxmox refuses this change to {slot} while protection is on. Turn protection off for it."),
        )),
        _ => Ok(()),
    }
}

fn gibibytes(size: Size) -> f64 {
    size.bytes() as f64 / f64::from(1 << 30)
}
