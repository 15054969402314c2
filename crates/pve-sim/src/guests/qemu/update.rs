//! Editing a VM's configuration. Each key is written to the pending section as it is handled, so
//! a request that fails halfway leaves its earlier keys behind.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::create::requested_values;
use super::{access, drives, pending, pinned_machine};
use crate::error::{Error, Result};
use crate::guests::config::{Config, Settings};
use crate::guests::devices::{Disk, is_disk, is_unused};
use crate::guests::op::Op;
use crate::guests::ownership::Undo;
use crate::timing::typical;
use crate::util::sha1;

pub async fn put(op: Op) -> Result<Value> {
    let edit = Edit::parse(&op)?;
    edit.apply(op).await?;
    Ok(Value::Null)
}

pub async fn post(op: Op) -> Result<Value> {
    let edit = Edit::parse(&op)?;
    if op.is_pve8() {
        drop(op.lock().await?);
    }
    let upid = op.spawn("qmconfig", |op| async move {
        op.spend(typical::WORKER_REQUEST).await?;
        edit.apply(op).await
    })?;
    let Some(delay) = op.params.number("background_delay") else {
        return Ok(upid);
    };
    match tokio::time::timeout(Duration::from_secs(delay), op.finished(&upid)).await {
        Err(_) => Ok(upid),
        Ok(Ok(())) => Ok(Value::Null),
        Ok(Err(status)) => fail!("failed to update VM {}: {status}", op.id),
    }
}

pub async fn unlink(mut op: Op) -> Result<Value> {
    let keys = op.param("idlist").to_owned();
    op.params.set("delete", keys);
    put(op).await
}

struct Edit {
    values: Settings,
    deletions: Vec<String>,
    reverts: Vec<String>,
}

impl Edit {
    /// The checks that are made in the request, even when a task does the rest.
    fn parse(op: &Op) -> Result<Self> {
        op.refuse_unless_root("skiplock")?;
        let [mut deletions, reverts] = op.removals(access::is_option)?;
        for key in deletions.iter_mut().filter(|key| *key == "cdrom") {
            *key = "ide2".into();
        }
        let sets_nothing = !op.params.iter().any(|(key, _)| access::is_option(key));
        if sets_nothing && deletions.is_empty() && reverts.is_empty() {
            fail!("no options specified");
        }
        let values = requested_values(op)?;
        if let Some(script) = values.get("hookscript") {
            let refused = |error| Error::param("hookscript", format!("{error}\n"));
            op.check_hookscript(script).map_err(refused)?;
        }
        for key in deletions.iter().chain(&values.keys()) {
            access::require_key(op, key)?;
        }
        access::require_storage(op, &values)?;
        for nic in values.nics(op.kind).values() {
            op.require_bridge(&nic.print())?;
        }
        let edit = Self { values, deletions, reverts };
        edit.checked_config(op)?;
        Ok(edit)
    }

    fn checked_config(&self, op: &Op) -> Result<Config> {
        op.check_digest(&op.config()?)?;
        let config = op.unlocked_config()?;
        if self.values.has("memory") || self.values.has("balloon") {
            let mut next = config.merged();
            next.0.extend(self.values.0.clone());
            if next.number("balloon").is_some_and(|mib| mib > next.memory_mib()) {
                fail!("balloon value too large (must be smaller than assigned memory)");
            }
        }
        Ok(config)
    }

    async fn apply(mut self, op: Op) -> Result<()> {
        let _lock = op.lock().await?;
        let config = self.checked_config(&op)?;
        log_request(&op);
        for key in std::mem::take(&mut self.reverts) {
            match config.current.get(&key) {
                Some(value) => self.values.set(&key, value),
                None if config.pending.has(&key) => self.deletions.push(key),
                None => {}
            }
        }
        let mut order = config.current.boot_order();
        for key in &self.deletions {
            delete(&op, key, &mut order).await?;
        }
        let mut keys = self.values.keys();
        op.state().rng.shuffle(&mut keys);
        for key in &keys {
            self.set(&op, key, &mut order).await?;
        }
        op.edit(Config::drop_idle_changes)?;
        let errors = match op.is_running() {
            true => {
                let touched: BTreeSet<_> = keys.into_iter().chain(self.deletions).collect();
                pending::hotplug(&op, &touched).await?
            }
            false => pending::apply(&op).await?,
        };
        match errors.is_empty() {
            true => Ok(()),
            false => Err(Error::params(errors)),
        }
    }

    async fn set(&self, op: &Op, key: &str, order: &mut Vec<String>) -> Result<()> {
        let mut config = op.config()?;
        let mut value = self.values.get(key).unwrap_or_default().to_owned();
        if config.pending.get(key) == Some(&value) {
            return Ok(());
        }
        let old = config.current.get(key).map(str::to_owned);
        for device in old.iter().chain([&value]) {
            access::require_device(op, key, device, "modify")?;
        }
        match key {
            _ if is_disk(key) => {
                let disk = Disk::parse(&value);
                value = set_drive(op, &mut config, key, &value).await?;
                if disk.is_removable() && !order.is_empty() && !order.iter().any(|k| k == key) {
                    order.push(key.to_owned());
                    config.pending.set_boot_order(order);
                }
            }
            "tags" => op.require_tags(old.as_deref(), Some(&value))?,
            "ostype" if self.values.is_windows() => {
                let chosen = self.values.has("machine") || config.pending.has("machine");
                let deleted = self.deletions.iter().any(|key| key == "machine");
                if let Some(machine) = pinned_machine(&config.current).filter(|_| !chosen && !deleted) {
                    config.pending.set("machine", machine);
                }
            }
            "cipassword" => {
                if !config.current.is_windows() && !is_hash(&value) {
                    value = format!("$5${}${}", &op.new_uuid()[..8], sha1(&value));
                }
                config.current.set(key, &value);
            }
            "boot" => {
                for device in self.values.boot_order() {
                    let known = [&config.current, &config.pending, &self.values];
                    if !known.iter().any(|s| s.has(&device)) || self.deletions.contains(&device) {
                        fail!("invalid bootorder: device '{device}' does not exist'");
                    }
                    config.deletions.insert("bootdisk".into(), false);
                }
            }
            _ => {}
        }
        config.pending.set(key, value);
        config.deletions.remove(key);
        op.write(config)
    }
}

async fn set_drive(op: &Op, config: &mut Config, key: &str, value: &str) -> Result<String> {
    let new = Disk::parse(value);
    if let Some(old) = config.current.disk(key) {
        access::require_drive(op, &old)?;
        let version = |disk: &Disk| disk.options.get("version").unwrap_or("v1.2").to_owned();
        if key == "tpmstate0" && old.volume == new.volume && version(&old) != version(&new) {
            fail!("cannot change TPM state version after creation");
        }
    }
    access::require_drive(op, &new)?;
    if let Some(superseded) = config.pending.disk(key) {
        op.release(config, &superseded).await?;
    }
    let mut undo = Undo::new(op);
    let value = drives::realise(op, config, key, value, &mut undo).await?;
    undo.keep();
    Ok(value)
}

async fn delete(op: &Op, key: &str, order: &mut Vec<String>) -> Result<()> {
    let mut config = op.config()?;
    let pending = config.pending.take(key);
    let Some(value) = config.current.get(key).map(str::to_owned).or(pending.clone()) else {
        op.log(format!("cannot delete '{key}' - not set in current configuration!"));
        return Ok(());
    };
    if order.iter().any(|device| device == key) {
        order.retain(|device| device != key);
        config.pending.set_boot_order(order);
    }
    let disk = Disk::parse(&value);
    if is_unused(key) {
        config.check_protection(&format!("can't remove unused disk '{}'", disk.volume))?;
        op.require_on_guest(&["VM.Config.Disk"])?;
        pending::deallocate(op, &config, key, &disk).await?;
        config.current.take(key);
    } else if key == "tags" {
        op.require_tags(Some(&value), None)?;
        config.current.take(key);
    } else {
        if is_disk(key) {
            config.check_protection(&format!("can't remove drive '{key}'"))?;
            access::require_drive(op, &disk)?;
            if pending.is_some() {
                op.release(&mut config, &disk).await?;
            }
        }
        access::require_device(op, key, &value, "delete")?;
        config.deletions.insert(key.to_owned(), op.params.flag("force"));
    }
    op.write(config)
}

fn is_hash(password: &str) -> bool {
    let parts: Vec<_> = password.split('$').collect();
    matches!(parts[..], ["", "1" | "5" | "6" | "2a" | "2y", _, _, ..])
}

fn log_request(op: &Op) {
    let shown = op.params.iter().filter(|(key, _)| !matches!(*key, "digest" | "background_delay"));
    let words = shown.map(|(key, value)| match key {
        "cipassword" => "-cipassword <hidden>".to_owned(),
        _ => format!("-{key} {value}"),
    });
    op.log(format!("update VM {}: {}", op.id, words.collect::<Vec<_>>().join(" ")));
}
