//! Editing a container's configuration. It is written once, and not at all after an error.

use serde_json::Value;

use super::{access, pending};
use crate::error::{Error, Result};
use crate::guests::Kind;
use crate::guests::access::clamp_cpu_units;
use crate::guests::config::Settings;
use crate::guests::devices::{Disk, Nic, is_disk, is_unused};
use crate::guests::op::Op;
use crate::guests::text::{Props, among, family, list};

/// The devices that a simulated node has, by the start of their paths.
const DEVICES: [&str; 10] = [
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/fuse",
    "/dev/kvm",
    "/dev/net/tun",
    "/dev/dri/",
    "/dev/tty",
    "/dev/loop",
];

pub async fn update(op: Op) -> Result<Value> {
    if !op.params.iter().any(|(key, _)| key != "digest") {
        fail!("no options specified");
    }
    let [deletions, reverts] = op.removals(access::is_option)?;
    let sent = sent_values(&op);
    let old = op.config()?.current;
    for key in deletions.iter().chain(&reverts).chain(&sent.keys()) {
        access::require_key(&op, &old, key, sent.get(key))?;
    }
    let _lock = op.lock().await?;
    let mut config = op.unlocked_config()?;
    op.check_digest(&config)?;
    for key in &reverts {
        config.pending.take(key);
        config.deletions.remove(key);
    }
    for key in &deletions {
        if config.pending.take(key).is_none() && !config.current.has(key) {
            continue;
        } else if among(key, "memory rootfs ostype") {
            fail!("unable to delete required option '{key}'");
        } else if key == "unprivileged" {
            fail!("unable to delete read-only option: '{key}'");
        } else if is_disk(key) || is_unused(key) {
            config.check_protection(&format!("can't remove CT {} drive '{key}'", op.id))?;
        }
        config.deletions.insert(key.clone(), false);
    }
    for (key, value) in sent.iter() {
        if is_disk(key) {
            config.check_protection(&format!("can't update CT {} drive '{key}'", op.id))?;
        } else if key == "unprivileged" {
            fail!("unable to modify read-only option: '{key}'");
        }
        config.pending.store(Kind::Container, key, &checked_value(&op, key, value)?);
        config.deletions.remove(key);
    }
    config.drop_idle_changes();
    let touched = deletions.into_iter().chain(sent.keys()).collect();
    let errors = pending::apply(&op, &mut config, &touched).await;
    if !errors.is_empty() {
        return Err(Error::params(errors));
    }
    op.write(config)?;
    Ok(Value::Null)
}

pub fn sent_values(op: &Op) -> Settings {
    let mut values = op.params.clone();
    values.0.retain(|key, _| access::is_option(key));
    values
}

/// Checks a value against the node, and gives what is stored.
pub fn checked_value(op: &Op, key: &str, value: &str) -> Result<String> {
    match (key, family(key)) {
        ("tags", _) => return Ok(op.unique_tags(value)),
        ("cpuunits", _) => return Ok(clamp_cpu_units(value)),
        ("nameserver" | "searchdomain", _) => return Ok(list(value).collect::<Vec<_>>().join(" ")),
        ("hookscript", _) => op.check_hookscript(value)?,
        (_, "net") => {
            check_nic(op, key, &Nic::parse(Kind::Container, value))?;
            return Ok(op.complete_nic(value));
        }
        (_, "dev") => {
            let device = Props::parse(value, "path");
            let path = device.get("path").unwrap_or_default();
            if !DEVICES.iter().any(|known| path.starts_with(known)) {
                fail!("Device {path} does not exist");
            }
        }
        _ if is_disk(key) => {
            if let Some(storage) = Disk::parse(value).storage()
                && !op.store(storage)?.holds("rootdir")
            {
                fail!("storage '{storage}' does not allow content type 'rootdir' (Container)");
            }
        }
        _ => {}
    }
    Ok(value.to_owned())
}

fn check_nic(op: &Op, key: &str, nic: &Nic) -> Result<()> {
    if let Some(mtu) = nic.options.get("mtu").and_then(|mtu| mtu.parse::<u32>().ok()) {
        op.check_bridge_exists(nic)?;
        let limit = nic.bridge().and_then(|bridge| op.bridge_mtu(bridge));
        if let Some(limit) = limit.filter(|&limit| mtu > limit) {
            fail!("{key}: MTU size '{mtu}' is bigger than bridge MTU '{limit}'");
        }
    }
    if nic.options.get("host-managed").is_some() && op.is_pve8() {
        let unknown = crate::schema::UNKNOWN;
        let text = format!("invalid format - format error\n{key}.host-managed: {unknown}\n");
        return Err(Error::param(key, text));
    }
    let managed = nic.options.flag("host-managed") && !nic.options.flag("link_down");
    if managed && nic.options.get("ip6") == Some("auto") {
        fail!("{key}: SLAAC is not supported for host-managed network configuration.");
    }
    Ok(())
}
