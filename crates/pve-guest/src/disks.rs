//! Disks that belong to no guest.
//!
//! Proxmox gives every volume an owner, the id in its name, and deletes it with the guest of that id. A lasting disk
//! bears an id that no guest should have, and a mark in its name for when one does.

use pve::{Error, Kind, Lenient, Method, Params, Size, VmId, VolumeId};

use crate::guests::ATTEMPTS;
use crate::seed::{content_path, is_shared};
use crate::{Content, Disposal, Drive, Guests, Observed, Origin, Problem, Spec, Step, Want, boxed};

const MARK: &str = "keep";
/// The name of the VM that is made for a moment to grow a disk, as Proxmox resizes only what a VM holds.
const HELPER: &str = "pveform-growing-a-disk";
/// The types of storage whose volumes are files.
const FILE_STORAGES: [&str; 5] = ["dir", "nfs", "cifs", "glusterfs", "btrfs"];

#[derive(Clone, Debug)]
pub struct Disk {
    pub node: String,
    pub volume: VolumeId,
}

/// The name that a lasting disk was given, or `None` for any other volume.
pub fn lasting_name(volume: &str) -> Option<&str> {
    let owner = volume.parse::<VolumeId>().ok()?.owner()?;
    let file = volume.rsplit(['/', ':']).next()?;
    let name = file.strip_prefix(&format!("vm-{owner}-{MARK}-"))?;
    name.split('.').next()
}

/// Refuses to attach a lasting disk to the guest whose id it bears: not even detaching it could save it then.
pub(crate) fn check_owner(volume: &str, guest: VmId) -> Result<(), Problem> {
    if owner_of(volume) != Some(guest) {
        return Ok(());
    }
    Err(Problem::new(
        "vmid",
        format!("VM {guest} cannot have the disk {volume}"),
        "The disk bears that very id, so Proxmox would delete it with the VM. Give the VM another id.",
    ))
}

pub(crate) fn owner_of(volume: &str) -> Option<VmId> {
    lasting_name(volume)?;
    volume.parse::<VolumeId>().ok()?.owner()
}

impl Spec {
    /// The lasting disks that it attaches.
    pub(crate) fn lasting_disks(&self) -> impl Iterator<Item = &str> {
        let volumes = self.volumes.values().filter_map(Want::value);
        volumes.filter_map(|volume| match &volume.content {
            Content::Named(name) => lasting_name(name).map(|_| name.as_str()),
            _ => None,
        })
    }
}

impl Guests {
    /// Where a disk of this name would be. By default a file is `qcow2`, which can have snapshots.
    pub async fn name_disk(
        &self,
        node: &str,
        storage: &str,
        owner: VmId,
        name: &str,
        format: Option<&str>,
    ) -> pve::Result<Disk> {
        let kind = self.storage(node, storage).await?["type"].text();
        let kind = kind.unwrap_or_default();
        let stem = format!("vm-{owner}-{MARK}-{name}");
        let name = match (FILE_STORAGES.contains(&kind.as_str()), format) {
            (true, None) if kind == "btrfs" => format!("{owner}/{stem}.raw"),
            (true, format) => format!("{owner}/{stem}.{}", format.unwrap_or("qcow2")),
            (false, None | Some("raw")) => stem,
            (false, Some(format)) => format!("{stem}.{format}"),
        };
        Ok(Disk { node: node.to_owned(), volume: VolumeId::new(storage, name) })
    }

    pub async fn is_shared(&self, node: &str, storage: &str) -> pve::Result<bool> {
        Ok(is_shared(&self.storage(node, storage).await?))
    }

    async fn storage(&self, node: &str, storage: &str) -> pve::Result<serde_json::Value> {
        for fresh in [false, true] {
            // The storage may have been added in this run.
            if fresh {
                let list = pve::path!("/nodes/{}/storage", node);
                self.client.forget_list(list);
            }
            let storages = self.storages_of(node).await?;
            if let Some(row) = storages.iter().find(|row| row["storage"] == storage) {
                return Ok(row.clone());
            }
        }
        Err(Error::invalid(format!("{node} has no storage {storage}, or the account has no Datastore.Audit on it.")))
    }

    /// `None` if there is no such disk.
    #[boxed]
    pub async fn disk_size(&self, disk: &Disk) -> pve::Result<Option<Size>> {
        let (path, id) = (disk.storage_path(), disk.volume.to_string());
        let filter = Params::new().with_some("vmid", disk.volume.owner());
        let listed = self.client.get_list(&path, filter).await?;
        if let Some(row) = listed.iter().find(|row| row["volid"] == id) {
            return Ok(Some(Size(row["size"].uint().unwrap_or_default())));
        }
        // The list leaves out what the account may not see, but each type of storage words absence in its own way.
        match self.client.get(path.join(&id), Params::new()).await {
            Ok(details) => Ok(Some(Size(details["size"].uint().unwrap_or_default()))),
            Err(error) if error.status() == Some(500) && !error.is(Kind::Forbidden) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// An error of the kind `OutcomeUnknown` means that the disk may exist, and is ours if it does.
    #[boxed]
    pub async fn make_disk(&self, disk: &Disk, size: Size) -> pve::Result<()> {
        if self.disk_size(disk).await?.is_some() {
            let taken = Error::new(Kind::AlreadyExists, "A disk of that name already exists.");
            return Err(
                taken.advise(format!("Choose another name, or import it with the id {}/{}.", disk.node, disk.volume))
            );
        }
        let params = Params::new()
            .with_some("vmid", disk.volume.owner())
            .with_some("filename", disk.volume.name.rsplit('/').next())
            .with("size", size.bytes() >> 10);
        let storage = Some(disk.volume.storage.as_str());
        let _turn = self.storage_turn(&disk.node, storage).await?;
        let mut attempt = 0;
        loop {
            attempt += 1;
            match self.client.post(disk.storage_path(), params.clone()).await {
                // The name was free, so it is an earlier attempt that has taken it.
                Err(error) if attempt > 1 && error.is(Kind::AlreadyExists) => return Ok(()),
                Err(error) if error.is(Kind::OutcomeUnknown) && attempt < ATTEMPTS => {}
                Err(error) if attempt > 1 => {
                    return Err(Error::new(Kind::OutcomeUnknown, error.message()));
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Grows the disk through the VM that has it, which then sees the new size at once.
    #[boxed]
    pub async fn grow_disk(&self, disk: &Disk, size: Size) -> pve::Result<()> {
        let mut holders = self.holders(disk).await?;
        holders.sort_by_key(|(guest, _)| !guest.running);
        let slot_of = |(guest, drive): (Observed, Option<Drive>)| Some((guest, drive?.slot));
        let held = holders.into_iter().find_map(slot_of);
        let (mut guest, slot) = match held {
            Some(held) => held,
            None => (self.make_helper(disk).await?, "scsi0".to_owned()),
        };
        let grow = async {
            self.await_unlock(&mut guest).await?;
            let step = Step::Grow { slot, size };
            self.take(&step, &mut guest, &Spec::default()).await
        };
        let grown = grow.await;
        let removed = self.uninterruptible().remove_helper(&guest).await;
        grown.and(removed.map(drop))
    }

    #[boxed]
    pub async fn delete_disk(&self, disk: &Disk) -> pve::Result<()> {
        if self.disk_size(disk).await?.is_none() {
            return Ok(());
        }
        if !self.sees_all_guests().await? {
            return Err(Error::invalid(
                "Without VM.Audit on /vms it cannot be seen whether a guest has it attached. Give the account that.",
            ));
        }
        if let Some((guest, _)) = self.holders(disk).await?.first() {
            return Err(Error::invalid(format!("It is attached to {}.", guest.place))
                .advise("Detach it in an apply of its own, and then destroy it."));
        }
        let path = disk.storage_path().join(&disk.volume);
        let deleted = self.client.run_to_end(Method::DELETE, path, Params::new());
        deleted.await.map(drop)
    }

    /// The guests that refer to the disk, each with its drive if it has one. A failed run's helper is removed first.
    async fn holders(&self, disk: &Disk) -> pve::Result<Vec<(Observed, Option<Drive>)>> {
        let shared = self.is_shared(&disk.node, &disk.volume.storage).await?;
        let id = disk.volume.to_string();
        let reaches = |place: &crate::Place| shared || place.node == disk.node;
        let mut holders = Vec::new();
        for user in self.users_of(std::slice::from_ref(&id), &reaches).await? {
            let Some(guest) = self.find(&user.place).await? else {
                continue;
            };
            if !self.remove_helper(&guest).await? {
                let drive = guest.drives().find(|drive| drive.volume == id);
                holders.push((guest, drive));
            }
        }
        Ok(holders)
    }

    async fn make_helper(&self, disk: &Disk) -> pve::Result<Observed> {
        disk.volume.owner().inspect(|owner| self.claim_id(*owner));
        let mut spec = Spec::default();
        spec.set("name", HELPER);
        spec.at_creation.insert("scsi0", disk.volume.to_string());
        let made = self.create(&Origin::Blank, &disk.node, None, None, &mut spec);
        let place = made.await.map_err(|unborn| {
            Error::new(Kind::Other, unborn.problem.to_string()).advise(
                "Proxmox grows only a disk that a VM has, so one is made for a moment. Attaching the disk avoids that.",
            )
        })?;
        self.read_new(&place, None).await
    }

    /// Destroys `guest` if it is a helper, and says whether it was.
    async fn remove_helper(&self, guest: &Observed) -> pve::Result<bool> {
        let is_helper = guest.get("name") == Some(HELPER) && !guest.running && guest.owned_volumes().next().is_none();
        if is_helper {
            let disposal = Disposal { at_once: true, purge: true, sweep: false };
            let destroyed = self.destroy(guest.clone(), &disposal, false).await;
            destroyed.map_err(|problem| Error::new(Kind::Other, problem.to_string()))?;
        }
        Ok(is_helper)
    }
}

impl Disk {
    fn storage_path(&self) -> pve::Path {
        content_path(&self.node, &self.volume.storage)
    }
}
