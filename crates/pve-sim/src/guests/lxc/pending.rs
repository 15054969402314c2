//! Putting a container's pending changes into force.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::guests::Kind;
use crate::guests::config::Config;
use crate::guests::devices::{Disk, Nic, is_unused};
use crate::guests::op::Op;
use crate::guests::store::NewVolume;
use crate::guests::text::{MIB, among, family, slot};

const IMMEDIATE: &str = "cores cpulimit cpuunits description hookscript hostname lock memory \
    onboot protection startup swap tags";

/// Applies those of `keys` that the container's state allows, and gives the errors by key.
pub async fn apply(op: &Op, config: &mut Config, keys: &BTreeSet<String>) -> BTreeMap<String, String> {
    let running = op.is_running();
    let mut errors = BTreeMap::new();
    let changes: Vec<_> = config.deletions.keys().cloned().chain(config.pending.keys()).collect();
    for key in changes {
        if !keys.contains(&key) || (running && !is_hot(config, &key)) {
            continue;
        }
        match prepare(op, config, &key, running).await {
            Ok(()) => config.commit(&key),
            Err(error) => {
                let text = match running {
                    true => format!("unable to hotplug {key}: {error}"),
                    false => format!("unable to apply pending change {key} : {error}"),
                };
                op.log(&text);
                errors.insert(key, text + "\n");
            }
        }
    }
    errors
}

fn is_hot(config: &Config, key: &str) -> bool {
    let deleted = config.deletions.contains_key(key);
    match slot(key) {
        Some(("net", index)) => !deleted || index < 10,
        Some(("mp" | "dev", _)) => !config.current.has(key),
        Some(("unused", _)) => deleted,
        _ => among(key, IMMEDIATE),
    }
}

/// Does to volumes and bridges what the change implies. `rootfs` is stored unseen.
async fn prepare(op: &Op, config: &mut Config, key: &str, running: bool) -> Result<()> {
    let (old, new) = (config.current.disk(key), config.pending.get(key).map(str::to_owned));
    match (family(key), new) {
        ("net", Some(nic)) if running => op.check_bridge_exists(&Nic::parse(Kind::Container, &nic))?,
        ("mp", new) => {
            if let Some(new) = new {
                config.pending.set(key, realise(op, Disk::parse(&new)).await?.print());
            }
            if let Some(old) = old.filter(|old| !old.is_path()) {
                config.current.add_unused(&old.volume);
            }
        }
        (_, None) if is_unused(key) => {
            if let Some(old) = old.filter(|old| op.owns(old) && !config.used_elsewhere(&old.volume, key)) {
                op.free(&old.volume).await?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Allocates a mount point's volume or looks it up, and records its size.
pub async fn realise(op: &Op, mut disk: Disk) -> Result<Disk> {
    if let Some((storage, size)) = disk.allocation() {
        let size = size / MIB * MIB;
        let request = NewVolume { storage, size, ..NewVolume::default() };
        disk.volume = op.allocate(request).await?;
        disk.set_size(size);
    } else if !disk.is_path() {
        disk.set_size(op.volume(&disk.volume)?.size);
    }
    Ok(disk)
}
