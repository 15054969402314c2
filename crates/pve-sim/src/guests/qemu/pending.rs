//! Putting a VM's pending changes into force: all of them when it is stopped, and those that can
//! be hot-plugged when it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::access::CLOUDINIT_KEYS;
use super::{cloudinit, max_cpus};
use crate::error::Result;
use crate::guests::Kind;
use crate::guests::config::{Config, Settings};
use crate::guests::devices::{Disk, Nic, is_disk};
use crate::guests::op::Op;
use crate::guests::text::{Props, among, family, list};

const IMMEDIATE: &str = "description hookscript lock migrate_downtime migrate_speed name onboot \
    protection shares startup tags vmstatestorage";
const COLD_DRIVE_OPTIONS: &str = "aio cache discard iothread product queues ro ssd vendor";
const UNPLUG_PATIENCE: Duration = Duration::from_secs(6);
const STATIC_MEMORY_MIB: u64 = 1024;

/// Messages by key.
pub type Errors = BTreeMap<String, String>;

pub async fn apply(op: &Op) -> Result<Errors> {
    let mut config = op.config()?;
    let mut errors = Errors::new();
    for (key, forced) in config.deletions.clone() {
        match remove_drive(op, &mut config, &key, forced).await {
            Ok(()) => config.commit(&key),
            Err(error) => {
                let text = format!("unable to apply pending change {key} : {error}");
                op.log(&text);
                errors.insert(key, text + "\n");
            }
        }
    }
    for key in config.pending.keys() {
        let [old, new] = [&config.current, &config.pending].map(|section| section.disk(&key));
        if let (true, Some(old), Some(new)) = (is_disk(&key), old, new)
            && old.volume != new.volume
        {
            op.release(&mut config, &old).await?;
        }
        config.commit(&key);
    }
    op.write(config)?;
    Ok(errors)
}

/// Tries the `touched` keys on a running VM. What fails or needs a restart stays pending.
pub async fn hotplug(op: &Op, touched: &BTreeSet<String>) -> Result<Errors> {
    let mut config = op.config()?;
    let mut errors = Errors::new();
    let features = hotplug_features(&config.current).to_owned();
    let deletions = config.deletions.keys().cloned();
    let keys: Vec<_> = deletions.chain(config.pending.keys()).collect();
    for key in keys.into_iter().filter(|key| touched.contains(key)) {
        let old = config.current.get(&key).map(str::to_owned);
        match plug(op, &mut config, &key, &features).await {
            Ok(true) => {
                config.commit(&key);
                cloudinit::record_change(&mut config, &key, old);
            }
            Ok(false) => {}
            Err(error) => drop(errors.insert(key, format!("hotplug problem - {error}\n"))),
        }
    }
    let rebuilds = list(&features).any(|f| f == "cloudinit") && !config.in_image.is_empty();
    op.write(config)?;
    if rebuilds {
        cloudinit::rebuild(op)?;
    }
    Ok(errors)
}

pub fn hotplug_features(settings: &Settings) -> &str {
    match settings.get("hotplug") {
        None | Some("1") => "network,disk,usb",
        Some(features) => features,
    }
}

/// Whether the change has taken effect.
async fn plug(op: &Op, config: &mut Config, key: &str, features: &str) -> Result<bool> {
    let allows = |feature| list(features).any(|allowed| allowed == feature);
    let current = config.current.clone();
    let (old, new) = (current.get(key), config.pending.get(key).map(str::to_owned));
    let new = new.as_deref();
    Ok(match (key, family(key)) {
        _ if among(key, IMMEDIATE) || among(key, CLOUDINIT_KEYS) => true,
        ("cpulimit" | "cpuunits", _) | (_, "ipconfig") => true,
        ("hotplug", _) => {
            let mut values = old.into_iter().chain(new);
            !values.any(|value| value.contains("cpu") || value.contains("memory"))
        }
        ("tablet", _) => allows("usb"),
        (_, "usb") => allows("usb") && among(current.get("ostype").unwrap_or(""), "l26 win8 win10 win11"),
        ("balloon", _) => (old == Some("0")) == (new == Some("0")),
        ("agent", _) => old.zip(new).is_some_and(|(old, new)| {
            let [old, new] = [old, new].map(|value| Props::parse(value, "enabled"));
            old.flag("enabled") == new.flag("enabled") && !old.differs(&new, "type")
        }),
        ("vcpus", _) if allows("cpu") => {
            if config.pending.number(key).is_some_and(|count| count > max_cpus(&current)) {
                fail!("you can't add more vcpus than maxcpus");
            }
            true
        }
        ("memory", _) if allows("memory") => {
            plug_memory(config)?;
            true
        }
        (_, "net") => plug_nic(op, key, old, new, allows("network")).await?,
        (_, "ide" | "sata" | "scsi" | "virtio") => plug_drive(op, config, key, allows("disk")).await?,
        _ => false,
    })
}

/// Memory comes in DIMMs: 32 of 512 MiB, then 32 of twice that, and so on.
fn plug_memory(config: &mut Config) -> Result<()> {
    let wanted = config.pending.memory_mib();
    if wanted < STATIC_MEMORY_MIB {
        fail!("memory can't be lower than {STATIC_MEMORY_MIB} MB");
    }
    let mut total = STATIC_MEMORY_MIB;
    for dimm in (0..8 * 32).map(|index| 512 << (index / 32)) {
        if total < wanted {
            total += dimm;
        }
    }
    config.pending.set("memory", total);
    Ok(())
}

async fn plug_nic(op: &Op, key: &str, old: Option<&str>, new: Option<&str>, allowed: bool) -> Result<bool> {
    let [old, new] = [old, new].map(|value| value.map(|value| Nic::parse(Kind::Vm, value)));
    let same_device = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
        old.mac == new.mac
            && !old.options.differs(&new.options, "model mtu queues")
            && old.bridge().is_some() == new.bridge().is_some()
    });
    if !same_device {
        if !allowed {
            return Ok(false);
        }
        if old.is_some() {
            unplug(op, key).await?;
        }
    }
    new.map_or(Ok(()), |nic| op.check_bridge_exists(&nic))?;
    Ok(true)
}

async fn plug_drive(op: &Op, config: &mut Config, key: &str, allowed: bool) -> Result<bool> {
    let pluggable = among(family(key), "scsi virtio");
    let (old, new) = (config.current.disk(key), config.pending.disk(key));
    let Some(old) = old else {
        return Ok(allowed && pluggable);
    };
    if let Some(new) = &new {
        if old.is_cdrom() != new.is_cdrom() {
            fail!("unable to change media type");
        }
        if old.is_cdrom() {
            if old.is_cloudinit() && new.volume == "none" {
                op.release(config, &old).await?;
            }
            return Ok(true);
        }
        if old.volume == new.volume {
            return Ok(!old.options.differs(&new.options, COLD_DRIVE_OPTIONS));
        }
    }
    if !allowed || (new.is_none() && !pluggable) {
        return Ok(false);
    }
    if config.current.boot_order().iter().any(|device| device == key) {
        fail!("can't unplug bootdisk '{key}'");
    }
    if !pluggable {
        fail!("can't unplug device '{key}'");
    }
    unplug(op, key).await?;
    let forced = config.deletions.get(key) == Some(&true);
    remove_drive(op, config, key, forced).await?;
    Ok(true)
}

async fn unplug(op: &Op, key: &str) -> Result<()> {
    if op.behaviour().unplug_fails {
        op.spend(UNPLUG_PATIENCE).await?;
        fail!("error on hot-unplugging device '{key}' - still busy in guest?");
    }
    Ok(())
}

async fn remove_drive(op: &Op, config: &mut Config, key: &str, forced: bool) -> Result<()> {
    match config.current.disk(key).filter(|_| is_disk(key)) {
        Some(disk) if forced => deallocate(op, config, key, &disk).await,
        Some(disk) => op.release(config, &disk).await,
        None => Ok(()),
    }
}

/// Destroys the volume if it is the VM's own.
pub async fn deallocate(op: &Op, config: &Config, key: &str, disk: &Disk) -> Result<()> {
    if !op.owns(disk) {
        return Ok(());
    }
    op.require_space(disk.storage().unwrap_or_default())?;
    if config.used_elsewhere(&disk.volume, key) {
        fail!("unable to delete '{}' - volume is still in use (snapshot?)", disk.volume);
    }
    op.free(&disk.volume).await
}
