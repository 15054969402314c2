//! Moving a guest to another node, with its local volumes.

use serde_json::{Value, json};

use super::Kind;
use super::config::{Config, Settings};
use super::devices::{Disk, is_unused};
use super::ha::Request;
use super::op::Op;
use super::ownership::Undo;
use super::power::Halt;
use super::store::{Data, NewVolume, owner};
use super::text::{Props, among, family, list};
use crate::error::{Error, Result};
use crate::timing::typical;

const RESTART_TIMEOUT: u64 = 180;

pub async fn migrate(op: Op) -> Result<Value> {
    let target = op.param("target");
    if target == op.node {
        return Err(Error::param("target", "target is local node."));
    }
    op.check_node(target)?;
    op.refuse_unless_root("force migration_type migration_network")?;
    let config = op.kind.pick(op.unlocked_config(), op.config())?;
    if op.is_running() && !op.params.flag("online") && !op.params.flag("restart") {
        return Err(Error::new(op.kind.pick(
            "can't migrate running VM without --online",
            "can't migrate running container without --online or --restart",
        )));
    }
    let there = op.on_node(target);
    let mapped = list(storage_map(&op)).filter(|entry| *entry != "1");
    let mapped: Vec<_> = mapped.filter_map(|entry| entry.rsplit(':').next()).collect();
    for storage in &mapped {
        op.require_on_guest(&["VM.Config.Disk"])?;
        let store = there.store(storage)?;
        op.require_space(storage)?;
        if !store.holds(op.kind.content()) {
            fail!("storage '{storage}' does not support {}", op.kind.pick("vm images", "CT rootdirs"));
        }
    }
    if op.kind == Kind::Vm && mapped.is_empty() {
        for (_, disk) in config.current.disks() {
            disk.storage().map(|storage| there.store(storage)).transpose()?;
        }
    }
    if op.is_ha_managed() {
        return op.request_of_ha("hamigrate", Request::Migrate(target.to_owned()));
    }
    op.spawn(op.kind.pick("qmigrate", "vzmigrate"), run)
}

/// Migrates in whichever way the guest allows, and waits for the end.
pub async fn move_as_needed(op: &Op, target: &str) -> Result<()> {
    op.check_node(target)?;
    let mut op = op.clone();
    op.params.set("target", target);
    op.params.set(op.kind.pick("online", "restart"), 1);
    op.params.set("with-local-disks", 1);
    op.finished(&op.spawn(op.kind.pick("qmigrate", "vzmigrate"), run)?).await
}

/// The exit status gives no cause: that is only in the log.
async fn run(op: Op) -> Result<()> {
    let _lock = op.lock().await?;
    let there = op.on_node(op.param("target"));
    let restarts = op.kind == Kind::Container && op.is_running();
    op.log(format!("starting migration of {} {} to node '{}'", op.kind.label(), op.id, there.node));
    if let Err(error) = transfer(&op, &there).await {
        op.log(format!("ERROR: migration aborted (duration 00:00:00): {error}"));
        fail!("migration aborted");
    }
    if restarts && let Err(error) = there.boot().await {
        op.log(format!("ERROR: {error}"));
        fail!("migration problems");
    }
    op.log("migration finished successfully");
    Ok(())
}

async fn transfer(op: &Op, there: &Op) -> Result<()> {
    let config = op.unlocked_config()?;
    check_guest(op, there, &config)?;
    if op.kind == Kind::Container && op.is_running() {
        let timeout = op.params.number("timeout").or(Some(RESTART_TIMEOUT));
        op.halt(Halt::Ask { timeout, force: false }).await?;
    }
    let volumes = local_volumes(op, &op.config()?);
    check_volumes(op, there, &config, &volumes)?;
    let _locked = Undo::locking(op, "migrate")?;
    let mut copies = Undo::new(there);
    for (_, disk) in &volumes {
        let image = op.volume(&disk.volume)?;
        let store = there.store(target_storage(op, disk))?;
        let name = disk.volume.rsplit([':', '/']).next().unwrap_or_default();
        let suffix = name.split('.').next().and_then(|stem| stem.splitn(3, '-').nth(2));
        let request = NewVolume {
            storage: &store.id,
            format: Some(image.format.as_str()).filter(|format| store.supports(format)),
            size: image.size,
            // A volume that is mirrored live, or whose name is taken, gets the next free number.
            suffix: suffix.filter(|suffix| !op.is_running() || !suffix.starts_with("disk")),
            data: Data::Moved(image.data),
        };
        let mut copy = match there.allocate(request).await {
            Ok(copy) => copy,
            Err(_) => there.allocate(NewVolume { suffix: None, ..request }).await?,
        };
        if name.starts_with("base") {
            copy = there.make_base(&copy).await?;
        }
        copies.volumes.push(copy);
    }
    op.spend(typical::MIGRATION).await?;
    op.with_guest(|guest| {
        guest.node = there.node.clone();
        for section in guest.config.sections_mut() {
            for (key, mut disk) in section.volumes() {
                if let Some(index) = volumes.iter().position(|(_, old)| old.volume == disk.volume) {
                    disk.volume = copies.volumes[index].clone();
                    section.set(&key, disk.print());
                }
            }
        }
    })?;
    copies.keep();
    op.state().guests.replication.follow(op.id, &op.node, &there.node);
    for (_, disk) in &volumes {
        op.discard(&disk.volume);
    }
    Ok(())
}

fn check_guest(op: &Op, there: &Op, config: &Config) -> Result<()> {
    if !op.is_online(&there.node) {
        fail!("Can't connect to destination address using public key");
    }
    if op.kind == Kind::Container {
        if op.is_running() && op.params.flag("online") {
            fail!("lxc live migration is currently not implemented");
        }
        for (key, disk) in config.current.disks() {
            if let Some(kind) = disk.host_mount_type().filter(|_| !disk.options.flag("shared")) {
                fail!("cannot migrate local {kind} mount point '{key}'");
            }
        }
        return Ok(());
    }
    let (mapped, unmapped): (Vec<_>, Vec<_>) =
        host_devices(&config.current).into_iter().partition(|(_, mapping)| mapping.is_some());
    let names = |devices: &[(String, _)]| devices.iter().map(|d| d.0.clone()).collect::<Vec<_>>().join(", ");
    if !unmapped.is_empty() && (op.is_running() || !op.params.flag("force")) {
        fail!("can't migrate VM which uses local devices: {}", names(&unmapped));
    }
    if op.is_running() {
        if !mapped.is_empty() {
            fail!("can't migrate running VM which uses mapped devices: {}", names(&mapped));
        }
        for nic in config.current.nics(Kind::Vm).values() {
            there.check_bridge_exists(nic)?;
        }
    }
    Ok(())
}

fn check_volumes(op: &Op, there: &Op, config: &Config, volumes: &[(String, Disk)]) -> Result<()> {
    let mut blocked = false;
    for (key, disk) in volumes {
        if let Err(error) = check_volume(op, there, config, key, disk) {
            op.log(format!("can't migrate local disk '{}': {error}", disk.volume));
            blocked = true;
        }
    }
    if blocked {
        fail!("Problem found while scanning volumes - can't migrate {} - check log", op.kind.label());
    }
    Ok(())
}

fn check_volume(op: &Op, there: &Op, config: &Config, key: &str, disk: &Disk) -> Result<()> {
    let Some(storage) = disk.storage() else {
        fail!("local file/device");
    };
    if disk.is_removable() {
        fail!("local cdrom image");
    }
    let target = there.store(target_storage(op, disk))?;
    if !target.holds(op.kind.content()) {
        fail!("content type '{}' is not available on storage '{}'", op.kind.content(), target.id);
    }
    if let Some(owner) = owner(&disk.volume).filter(|&owner| owner != op.id) {
        fail!("owned by other VM (owner = VM {owner})");
    }
    let format = op.volume(&disk.volume)?.format;
    if config.in_snapshot(&disk.volume) && key != "vmstate" && !disk.is_cloudinit() {
        if op.is_running() {
            fail!("online storage migration not possible if non-replicated snapshot exists");
        }
        if format != "qcow2" && !among(&op.store(storage)?.kind, "zfspool btrfs") {
            fail!("non-migratable snapshot exists");
        }
    }
    if op.has_linked_clones(&disk.volume) {
        fail!("referenced by linked clone(s)");
    }
    if let Some(base) = op.state().storage.parse(&disk.volume)?.base {
        fail!("can't migrate '{}' as it's a clone of '{base}'", disk.volume);
    }
    let mirrored = op.is_running() && !is_unused(key) && !disk.is_cloudinit() && key != "tpmstate0";
    if mirrored && !op.params.flag("with-local-disks") {
        fail!("can't live migrate attached local disks without with-local-disks option");
    }
    // Only a live mirror converts. Otherwise the volume is exported and imported as it is.
    if op.kind == Kind::Vm && !mirrored && !disk.is_cloudinit() && format != "raw" && !target.supports(&format) {
        fail!("cannot migrate from storage type '{}' to '{}'", op.store(storage)?.kind, target.kind);
    }
    Ok(())
}

/// `GET migrate`: a dry run.
pub async fn preconditions(op: Op) -> Result<Value> {
    let config = op.unlocked_config()?;
    let (mut allowed, mut refused) = (Vec::new(), json!({}));
    for node in op.nodes().into_iter().filter(|node| *node != op.node) {
        let disks = config.current.disks();
        let storages = disks.iter().filter_map(|(_, disk)| disk.storage());
        let missing: Vec<_> = storages.filter(|id| op.on_node(&node).store(id).is_err()).collect();
        if op.kind == Kind::Vm && !missing.is_empty() {
            refused[node] = json!({ "unavailable_storages": missing });
        } else {
            allowed.push(node);
        }
    }
    let running = u8::from(op.is_running());
    if op.kind == Kind::Container {
        return Ok(json!({"running": running, "allowed-nodes": allowed, "not-allowed-nodes": refused}));
    }
    let disks = local_volumes(&op, &config).into_iter().map(|(key, disk)| {
        json!({
            "volid": disk.volume, "drivename": key, "size": disk.size(), "shared": 0,
            "cdrom": u8::from(disk.is_cdrom()), "is_cloudinit": u8::from(disk.is_cloudinit()),
            "is_unused": u8::from(is_unused(&key)), "is_attached": u8::from(!is_unused(&key)),
        })
    });
    let devices = host_devices(&config.current);
    let keys = |wanted: &dyn Fn(&str, bool) -> bool| -> Vec<_> {
        let chosen = devices.iter().filter(|(key, mapping)| wanted(key, mapping.is_some()));
        chosen.map(|(key, _)| key.clone()).collect()
    };
    Ok(json!({
        "running": running, "allowed_nodes": allowed, "not_allowed_nodes": refused,
        "local_disks": disks.collect::<Value>(),
        "local_resources": keys(&|key, mapped| !mapped || running == 1 || family(key) != "hostpci"),
        "mapped-resources": keys(&|_, mapped| mapped),
    }))
}

/// The volumes and media that the other node cannot see.
fn local_volumes(op: &Op, config: &Config) -> Vec<(String, Disk)> {
    let mut volumes = config.all_volumes();
    volumes.retain(|(_, disk)| match disk.storage() {
        Some(_) if disk.allocation().is_some() => false,
        Some(storage) => !op.store(storage).is_ok_and(|store| store.is_shared()),
        None => disk.volume != "none" && !disk.options.flag("shared"),
    });
    volumes
}

/// A VM's devices of the node's, each with its mapping if it has one.
pub(super) fn host_devices(settings: &Settings) -> Vec<(String, Option<String>)> {
    let devices = settings.iter().filter_map(|(key, value)| {
        let mut device = Props::parse(value, if family(key) == "virtiofs" { "dirid" } else { "host" });
        let emulated = device.get("host").is_some_and(|host| among(host, "socket spice"));
        let local = key == "ivshmem" || among(family(key), "usb hostpci serial parallel virtiofs");
        (local && !emulated).then(|| (key.to_owned(), device.take("mapping").or(device.take("dirid"))))
    });
    devices.collect()
}

fn storage_map(op: &Op) -> &str {
    op.param(op.kind.pick("targetstorage", "target-storage"))
}

fn target_storage<'a>(op: &'a Op, disk: &'a Disk) -> &'a str {
    let source = disk.storage().unwrap_or_default();
    let pair = list(storage_map(op)).find_map(|entry| entry.strip_prefix(source)?.strip_prefix(':'));
    let default = list(storage_map(op)).find(|entry| !entry.contains(':') && *entry != "1");
    pair.or(default).unwrap_or(source)
}
