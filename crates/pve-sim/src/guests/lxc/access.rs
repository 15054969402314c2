//! The privileges that each key of a container's configuration needs.

use crate::error::{Error, Result};
use crate::guests::config::Settings;
use crate::guests::devices::{Disk, is_disk};
use crate::guests::op::Op;
use crate::guests::text::{Props, among, family};

const OPTIONS: &str = "arch cmode console cores cpulimit cpuunits debug description entrypoint env \
    features hookscript hostname lock memory nameserver onboot ostype protection rootfs \
    searchdomain startup swap tags template timezone tty unprivileged";

pub fn is_option(key: &str) -> bool {
    among(key, OPTIONS) || among(family(key), "dev mp net unused")
}

/// What changing a key of `old` to `new`, or deleting it, needs.
pub fn require_key(op: &Op, old: &Settings, key: &str, new: Option<&str>) -> Result<()> {
    if op.is_root() {
        return Ok(());
    }
    let require = |privilege| op.require_on_guest(&[privilege]);
    match (key, family(key)) {
        ("cores" | "cpulimit" | "cpuunits", _) => require("VM.Config.CPU"),
        ("memory" | "swap", _) => require("VM.Config.Memory"),
        ("hostname" | "nameserver" | "searchdomain", _) => require("VM.Config.Network"),
        (_, "net") => {
            require("VM.Config.Network")?;
            old.get(key).into_iter().chain(new).try_for_each(|nic| op.require_bridge(nic))
        }
        _ if is_disk(key) => {
            require("VM.Config.Disk")?;
            new.map_or(Ok(()), |value| require_mount(op, &Disk::parse(value)))
        }
        (_, "dev") => Err(root_only("configuring device passthrough")),
        ("hookscript", _) => Err(root_only("changing the hookscript")),
        ("features", _) => require_features(op, old, new),
        ("tags", _) => op.require_tags(old.get(key), new),
        _ => require("VM.Config.Options"),
    }
}

fn require_mount(op: &Op, disk: &Disk) -> Result<()> {
    match (disk.host_mount_type(), disk.allocation()) {
        (Some(kind), _) => Err(root_only(&format!("mount point type {kind}"))),
        (_, Some((storage, _))) => op.require_space(storage),
        _ => op.require_volume(&disk.volume, Some("rootdir")),
    }
}

/// Flags are compared as text, so `keyctl=0` differs from no `keyctl`.
fn require_features(op: &Op, settings: &Settings, new: Option<&str>) -> Result<()> {
    if !settings.flag("unprivileged") {
        return Err(root_only("changing feature flags for privileged container"));
    }
    let [mut old, mut new] = [settings.get("features"), new].map(|text| Props::parse(text.unwrap_or(""), ""));
    let nesting_changes = old.take("nesting") != new.take("nesting");
    if old != new {
        return Err(root_only("changing feature flags (except nesting)"));
    }
    if nesting_changes {
        op.require_on_guest(&["VM.Allocate"])?;
    }
    Ok(())
}

fn root_only(action: &str) -> Error {
    Error::forbidden(format!("{action} is only allowed for root@pam"))
}
