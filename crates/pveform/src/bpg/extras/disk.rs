//! `proxmox_disk`: a volume that outlives the VMs that it is attached to.

use pve::{Size, VmId, VolumeId};
use pve_guest::{Disk, Drive, Kind, Timeouts, lasting_name};

use super::failed;
use crate::guest::fields::trimmed;
use crate::guest::guests;
use crate::prelude::*;

const EXAMPLE: &str = r#"resource "proxmox_disk" "data" {
  node_name    = "pve"
  datastore_id = "local-lvm"
  name         = "data"
  size         = 20
}

resource "proxmox_virtual_environment_vm" "db" {
  node_name = "pve"

  disk {
    interface         = "scsi1"
    datastore_id      = proxmox_disk.data.datastore_id
    path_in_datastore = proxmox_disk.data.path_in_datastore
  }
}"#;

pub struct LastingDisk;

impl Handler for LastingDisk {
    fn definition(&self) -> Definition {
        let text = |name| string(name).required().normalize(trimmed);
        let fields = [
            string("id").computed().doc("The volume's id: its storage, a colon and `path_in_datastore`."),
            text("node_name").doc("Node that has the storage. Unless the storage is shared, changing it replaces the disk."),
            text("datastore_id").replace().doc("Storage for the disk. Changing it replaces the disk."),
            text("name")
                .pattern("[a-zA-Z0-9][a-zA-Z0-9_-]{0,59}", "up to 60 letters, digits, hyphens and underscores")
                .replace()
                .doc("Name of the disk, which is unique on its storage. Changing it replaces the disk."),
            int("size").required().range(1..=1 << 24).doc("Size in GiB, which can only grow."),
            string("file_format")
                .optional_computed()
                .one_of(["qcow2", "raw", "vmdk"])
                .replace()
                .doc("Format: by default `qcow2` on file storage, and otherwise `raw`. Changing it replaces the disk."),
            int("owner_id")
                .default(999_999_999)
                .range(100..=999_999_999)
                .replace()
                .doc("The guest id that the volume's name bears, and that Proxmox checks privileges on. A VM with this id cannot attach the disk."),
            string("path_in_datastore").computed().doc("Name of the volume, for the attribute of the same name in a VM's `disk` block."),
        ];
        Definition::framework(
            "A disk of its own, which keeps its data when the VM that has it is replaced or destroyed.",
            fields,
        )
        .example(EXAMPLE)
        .import_id("pve/local-lvm:vm-999999999-keep-data")
    }
}

#[async_trait]
impl Resource for LastingDisk {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_null() {
            return Ok(());
        }
        let disk = disk_in(&plan.prior)?;
        if plan.planned["node_name"] != plan.prior["node_name"] {
            let guests = guests(cx, Timeouts::default())?;
            let node = plan.planned["node_name"].as_str();
            let node = node.map_or(disk.node.as_str(), str::trim);
            if !guests.is_shared(node, &disk.volume.storage).await? {
                plan.replace.push("node_name".into());
            }
        }
        if !plan.replace.is_empty() {
            cx.warn(
                format!("The disk {} will be replaced, and its data lost", disk.volume),
                "Proxmox cannot rename or move a disk that belongs to no guest. To keep the data, add a second disk \
                 and copy it over inside a VM.",
            );
        } else if let Some((old, new)) =
            (plan.prior["size"].as_i64()).zip(plan.planned["size"].as_i64()).filter(|(old, new)| new < old)
        {
            return Err(Diagnostic::error(
                format!("The disk {} cannot shrink", disk.volume),
                format!("It has {old} GiB and the configuration asks for {new}, but Proxmox can only grow disks. Set size to {old} or more."),
            )
            .at("size"));
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (guests, planned) = (guests(cx, Timeouts::default())?, &change.planned);
        let summary = format!("Could not create the disk {}", planned["name"]);
        let disk = guests.name_disk(
            planned["node_name"].text(),
            planned["datastore_id"].text(),
            VmId::new(planned["owner_id"].as_i64().unwrap_or_default())?,
            planned["name"].text(),
            planned["file_format"].as_str(),
        );
        let disk = disk.await.map_err(failed(summary.clone()))?;
        let outcome = guests.make_disk(&disk, size(planned)).await;
        let in_doubt = |error: &pve::Error| error.is(pve::Kind::OutcomeUnknown);
        if outcome.as_ref().err().is_none_or(in_doubt) {
            change.state = state_of(&disk).with("size", &planned["size"]);
        }
        outcome.map_err(failed(summary))
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        let disk = disk_in(state)?;
        let summary = format!("Could not read the disk {}", disk.volume);
        match guests(cx, Timeouts::default())?.disk_size(&disk).await {
            Err(error) if error.status() == Some(595) && state["size"].is_set() => {
                cx.warn(summary, format!("Its state is kept as it was.\n\n{error}"));
                Ok(Some(state.clone()))
            }
            found => {
                let found = found.map_err(failed(summary))?;
                Ok(found.map(|size| state_of(&disk).with("size", size.bytes() >> 30)))
            }
        }
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        if change.planned["size"] == change.prior["size"] {
            return Ok(());
        }
        let disk = disk_in(&change.planned)?;
        let guests = guests(cx, Timeouts::default())?;
        let grown = guests.grow_disk(&disk, size(&change.planned)).await;
        grown.map_err(failed(format!("Could not grow the disk {}", disk.volume)))
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        let disk = disk_in(state)?;
        let deleted = guests(cx, Timeouts::default())?.delete_disk(&disk).await;
        deleted.map_err(failed(format!("The disk {} was not destroyed", disk.volume)))
    }

    async fn import(&self, _cx: &Context, id: &str, _: &mut Private) -> Result<Value> {
        let parts = id.split_once('/').and_then(|(node, volume)| Some((node, volume.parse::<VolumeId>().ok()?)));
        let Some((node, volume)) = parts else {
            return Err(Diagnostic::error(
                format!("{id:?} is not an import id"),
                "Write the node and the volume's id, as in pve/local-lvm:vm-999999999-keep-data.",
            ));
        };
        if lasting_name(&volume.to_string()).is_none() {
            return Err(Diagnostic::error(
                format!("{volume} is not named as a disk of its own"),
                "Proxmox would delete it with the guest whose id it bears. Detach it, rename it on the node to \
                 vm-999999999-keep-<name> (with lvrename, zfs rename, rbd rename, or mv into images/999999999), and \
                 import that.",
            ));
        }
        let node = node.trim().to_owned();
        Ok(state_of(&Disk { node, volume }))
    }
}

fn disk_in(state: &Value) -> Result<Disk> {
    Ok(Disk { node: state["node_name"].text().to_owned(), volume: state["id"].text().parse()? })
}

fn size(state: &Value) -> Size {
    Size::gib(state["size"].as_int().unwrap_or_default())
}

/// Everything that follows from the volume's name.
fn state_of(Disk { node, volume }: &Disk) -> Value {
    let id = volume.to_string();
    Value::empty()
        .with("node_name", node)
        .with("datastore_id", &volume.storage)
        .with("path_in_datastore", &volume.name)
        .with("name", lasting_name(&id))
        .with("owner_id", volume.owner().map(VmId::get))
        .with("file_format", Drive::parse(Kind::Vm, "scsi0", &id).format())
        .with("id", id)
}
