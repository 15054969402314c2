//! Creating a container from a template. Templates have no content here, so their names decide
//! what is found in them.

use serde_json::Value;

use super::update::{checked_value, sent_values};
use super::{access, drop_false_unprivileged, pending};
use crate::error::{Error, Result};
use crate::guests::access::check_ssh_keys;
use crate::guests::config::{Config, Settings};
use crate::guests::devices::{is_disk, is_unused};
use crate::guests::op::Op;
use crate::guests::ownership::Undo;
use crate::guests::{Kind, backup};
use crate::pattern::is_match;
use crate::timing::typical;

const DISTRIBUTIONS: &str = "alpine archlinux centos devuan fedora gentoo nixos opensuse ubuntu";
const WITH_NEW_SYSTEMD: &str = r"debian-1[1-9]|ubuntu-2\d|archlinux|fedora";

pub async fn create(op: Op) -> Result<Value> {
    let restores = op.params.flag("restore");
    let mut values = sent_values(&op);
    values.0.retain(|key, _| !is_unused(key));
    if !restores {
        values.set_default("unprivileged", u8::from(!op.is_pve8()));
        if !values.flag("unprivileged") && !op.is_pve8() {
            op.require("/", &["Sys.Modify"])?;
        }
    }
    if !(restores && op.params.flag("force")) {
        op.check_id_is_free()?;
    }
    check_ssh_keys(op.param("ssh-public-keys"))?;
    op.require_creation()?;
    let mut blank = Settings::default();
    blank.set("unprivileged", values.get("unprivileged").unwrap_or("0"));
    for (key, value) in values.iter().filter(|(key, _)| *key != "unprivileged") {
        access::require_key(&op, &blank, key, Some(value))?;
    }
    op.require_volume(op.param("ostemplate"), Some(if restores { "backup" } else { "vztmpl" }))?;
    check_storages(&op, &mut values, restores)?;
    for (key, value) in values.clone().iter().filter(|(key, _)| !is_disk(key)) {
        values.store(Kind::Container, key, &checked_value(&op, key, value)?);
    }
    if restores {
        return backup::restore(op, values);
    }
    let mut undo = op.reserve("create")?;
    op.spawn("vzcreate", |op| async move {
        let lock = op.lock().await?;
        let built = build(&op, values, &mut undo).await;
        built.map_err(|error| error.prefixed(format!("unable to create CT {} - ", op.id)))?;
        undo.keep();
        op.join_pool().await?;
        drop(lock);
        op.finish_creation()
    })
}

fn check_storages(op: &Op, values: &mut Settings, restores: bool) -> Result<()> {
    let default = op.params.get("storage").unwrap_or("local");
    let check = |storage: &str| {
        if !op.store(storage)?.holds("rootdir") {
            let text = format!("storage '{storage}' does not support container directories");
            return Err(Error::param("storage", text));
        }
        op.require_space(storage)
    };
    if !values.has("rootfs") {
        if !values.disks().is_empty() {
            fail!("mount points configured, but 'rootfs' not set - aborting");
        }
        if restores {
            return check(default);
        }
        values.set("rootfs", 4);
    }
    for (key, mut disk) in values.disks() {
        if disk.volume.parse::<f64>().is_ok() {
            disk.volume = format!("{default}:{}", disk.volume);
            values.set(&key, disk.print());
        }
        disk.storage().map_or(Ok(()), check)?;
    }
    Ok(())
}

async fn build(op: &Op, values: Settings, undo: &mut Undo) -> Result<()> {
    let mut config = Config::of(values);
    for (key, disk) in config.current.disks() {
        let is_new = disk.allocation().is_some();
        let disk = pending::realise(op, disk).await?;
        if is_new {
            undo.volumes.push(disk.volume.clone());
        }
        config.current.set(&key, disk.print());
    }
    let template = op.param("ostemplate");
    if !template.starts_with('/') {
        op.volume(template)?;
    }
    op.log(format!("extracting archive '{template}'"));
    op.spend(typical::CREATE_CONTAINER).await?;
    if template.ends_with(".tar") && !op.is_pve8() {
        op.log("Detected OCI archive");
        apply_oci_image(op, &mut config);
    }
    let settings = &mut config.current;
    let distribution = DISTRIBUTIONS.split(' ').find(|name| template.contains(name));
    settings.set_default("ostype", distribution.unwrap_or("debian"));
    settings.set_default("arch", "amd64");
    settings.set_default("hostname", format!("CT{}", op.id));
    settings.set_default("memory", 512);
    settings.set_default("swap", 512);
    drop_false_unprivileged(settings);
    let nests = settings.props("features", "").flag("nesting");
    if is_match(WITH_NEW_SYSTEMD, template) && !nests && !op.is_pve8() {
        op.warn("Systemd 255 detected. You may need to enable nesting.");
    }
    op.write(config)
}

/// An application image brings its own environment and command, and cannot set up its network.
fn apply_oci_image(op: &Op, config: &mut Config) {
    let settings = &mut config.current;
    settings.set("env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    settings.set("entrypoint", "/docker-entrypoint.sh");
    settings.set("cmode", "console");
    for (index, mut nic) in settings.nics(op.kind) {
        nic.options.0.entry("host-managed".into()).or_insert("1".into());
        settings.set(&format!("net{index}"), nic.print());
    }
    config.raw.push(("lxc.signal.halt".into(), "SIGTERM".into()));
}
