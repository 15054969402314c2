//! Creating a VM.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{QEMU_VERSION, access, drives, pinned_machine};
use crate::error::{Error, Result};
use crate::guests::access::{check_ssh_keys, clamp_cpu_units};
use crate::guests::config::{Config, Settings};
use crate::guests::devices::{Disk, is_disk};
use crate::guests::op::Op;
use crate::guests::ownership::Undo;
use crate::guests::text::{family, slot};
use crate::guests::{Kind, backup};
use crate::timing::typical;

pub async fn create(op: Op) -> Result<Value> {
    op.require_creation()?;
    if op.params.flag("start") {
        op.require_on_guest(&["VM.PowerMgmt"])?;
    }
    let values = requested_values(&op)?;
    access::require_storage(&op, &values)?;
    for (key, value) in values.iter() {
        access::require_key(&op, key)?;
        access::require_device(&op, key, value, "set")?;
    }
    if op.params.has("archive") {
        if let Some((key, _)) = values.disks().first() {
            return Err(Error::param(key, "option conflicts with option 'archive'"));
        }
        return backup::restore(op, values);
    }
    let context = format!("unable to create VM {}", op.id);
    let failed = move |error| Error::new(format!("{context} - {error}"));
    let mut undo = op.reserve("create").map_err(&failed)?;
    op.spawn("qmcreate", |op| async move {
        let lock = op.lock_within(1).await.map_err(&failed)?;
        build(&op, values, &mut undo).await.map_err(&failed)?;
        undo.keep();
        op.join_pool().await.map_err(&failed)?;
        drop(lock);
        op.finish_creation()
    })
}

/// The request's configuration keys, each as it will be stored.
pub fn requested_values(op: &Op) -> Result<Settings> {
    let mut values = Settings::default();
    for (key, value) in op.params.iter().filter(|(key, _)| access::is_option(key)) {
        let (key, value) = match key {
            "cdrom" => ("ide2", drives::normalise(op, "ide2", &format!("{value},media=cdrom"))?),
            "sshkeys" if value.is_empty() => continue,
            "sshkeys" => {
                check_ssh_keys(&percent_decode_str(value).decode_utf8_lossy())?;
                (key, value.to_owned())
            }
            "cpuunits" => (key, clamp_cpu_units(value)),
            "tags" => (key, op.unique_tags(value)),
            "vmgenid" if value == "1" => (key, op.new_uuid()),
            _ if is_disk(key) => (key, drives::normalise(op, key, value)?),
            _ if family(key) == "net" => (key, op.complete_nic(value)),
            _ => (key, value.to_owned()),
        };
        values.store(Kind::Vm, key, &value);
    }
    Ok(values)
}

async fn build(op: &Op, values: Settings, undo: &mut Undo) -> Result<()> {
    let mut config = Config::of(values);
    for key in config.current.keys().iter().filter(|key| is_disk(key)) {
        let value = config.current.get(key).unwrap_or_default();
        let value = drives::realise(op, &config, key, value, undo).await?;
        config.current.set(key, value);
    }
    let settings = &mut config.current;
    if settings.text("boot").is_none() {
        settings.set_boot_order(&default_boot_order(settings));
    }
    settings.set_default("smbios1", format!("uuid={}", op.new_uuid()));
    if settings.get("arch") != Some("aarch64") {
        settings.set_default("vmgenid", op.new_uuid());
    }
    settings.set("meta", format!("creation-qemu={QEMU_VERSION},ctime={}", op.epoch()));
    if let Some(machine) = pinned_machine(settings).filter(|_| settings.is_windows()) {
        op.log(format!("pinning machine type to '{machine}' for Windows guest OS"));
        settings.set("machine", machine);
    }
    // Before 9.1, a new VM's tags were stored as they were sent.
    if let Some(tags) = op.params.text("tags").filter(|_| op.is_pve8()) {
        settings.set("tags", tags);
    }
    let is_template = settings.flag("template");
    op.spend(typical::CREATE_VM).await?;
    op.write(config)?;
    if is_template {
        op.convert_to_template(None).await?;
    }
    Ok(())
}

/// The first disk, the first CD-ROM and the first NIC.
fn default_boot_order(settings: &Settings) -> Vec<String> {
    let buses = ["ide", "scsi", "virtio", "sata"];
    let first = |wanted: fn(&Disk) -> bool| {
        let disks = settings.disks().into_iter().filter(|(_, disk)| wanted(disk));
        let ranked = disks.filter_map(|(key, _)| {
            let (bus, index) = slot(&key)?;
            Some((buses.iter().position(|known| *known == bus)?, index, key))
        });
        ranked.min().map(|(.., key)| key)
    };
    let nic = settings.nics(Kind::Vm).into_keys().next();
    let devices = [first(|disk| !disk.is_cdrom()), first(Disk::is_cdrom), nic.map(|index| format!("net{index}"))];
    devices.into_iter().flatten().collect()
}
