//! A VM's cloud-init image, and the changes that have not reached it.

use serde_json::{Value, json};

use super::access::CLOUDINIT_KEYS;
use super::seed;
use crate::error::Result;
use crate::guests::config::Config;
use crate::guests::op::Op;
use crate::guests::text::{among, family};

pub async fn changes(op: Op) -> Result<Value> {
    let config = op.config()?;
    let shown = |key: &str, value: &str| match key {
        "cipassword" => op.view().value(key, value),
        _ => value.into(),
    };
    let changed = config.in_image.keys().map(String::as_str);
    let others = changed.filter(|key| !among(key, CLOUDINIT_KEYS));
    let keys = CLOUDINIT_KEYS.split(' ').chain(others);
    let entries = keys.filter_map(|key| {
        let now = config.current.get(key).map(|value| shown(key, value));
        Some(match (config.in_image.get(key), now) {
            (Some(None), now) => json!({ "key": key, "pending": now }),
            (Some(_), None) => json!({ "key": key, "delete": 1 }),
            _ if !among(key, CLOUDINIT_KEYS) => return None,
            (Some(Some(old)), now) => {
                json!({ "key": key, "value": shown(key, old), "pending": now })
            }
            (None, now) => json!({ "key": key, "value": now? }),
        })
    });
    Ok(entries.collect())
}

pub async fn regenerate(op: Op) -> Result<Value> {
    let _lock = op.lock().await?;
    op.unlocked_config()?;
    rebuild(&op)?;
    Ok(Value::Null)
}

pub async fn dump(op: Op) -> Result<Value> {
    let settings = op.config()?.current;
    Ok(Value::String(match op.param("type") {
        "user" => seed::user_data(op.id, &settings),
        "network" => seed::network_data(&settings),
        _ => format!("instance-id: {}\n", seed::instance_id(op.id, &settings)),
    }))
}

/// Builds the image, if the VM has a cloud-init drive.
pub fn rebuild(op: &Op) -> Result<()> {
    let settings = op.config()?.current;
    if !settings.disks().iter().any(|(_, disk)| disk.is_cloudinit()) {
        return Ok(());
    }
    for snippet in settings.props("cicustom", "").0.values() {
        op.volume(snippet)?;
        if op.content_type(snippet)? != "snippets" {
            fail!("{snippet} is not in the snippets directory");
        }
    }
    op.log("generating cloud-init ISO");
    op.edit(|config| config.in_image.clear())
}

/// Notes that a running VM's key has changed from `old`, which the image still holds.
pub fn record_change(config: &mut Config, key: &str, old: Option<String>) {
    if among(key, CLOUDINIT_KEYS) || key == "name" || among(family(key), "ipconfig net") {
        let held = config.in_image.entry(key.to_owned()).or_insert(old);
        if held.as_deref() == config.current.get(key) {
            config.in_image.remove(key);
        }
    }
}
