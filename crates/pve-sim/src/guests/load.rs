//! Loading guests from a recorded cluster.

use serde_json::Value;

use super::config::Config;
use super::{Guest, Kind, Run, Who};
use crate::cluster::{Snapshot, State};
use crate::error::Result;
use crate::util::{items, members, text};

pub fn load(state: &mut State, recorded: &Snapshot) -> Result<()> {
    for (path, config) in recorded {
        let parts: Vec<_> = path.split('/').collect();
        let ["", "nodes", node, kind @ ("qemu" | "lxc"), id, "config"] = parts[..] else {
            continue;
        };
        let Ok(id) = id.parse() else { continue };
        let beside = |leaf: &str| recorded.get(&format!("/nodes/{node}/{kind}/{id}/{leaf}"));
        let kind = if kind == "qemu" { Kind::Vm } else { Kind::Container };
        let mut guest = Guest::new(kind, node, read_config(config, beside("pending")));
        if beside("status/current").is_some_and(|status| status["status"] == "running") {
            guest.run = Some(Run::new(guest.config.current.clone()));
        }
        for (_, disk) in guest.config.all_volumes() {
            if let Some(size) = disk.size().filter(|_| disk.storage().is_some() && !disk.is_removable()) {
                state.storage.restore(node, &disk.volume, size)?;
            }
        }
        let running = guest.run.is_some();
        state.guests.by_id.insert(id, guest);
        let question = kind.pick("agent/network-get-interfaces", "interfaces");
        if let Some(reply) = beside(question).filter(|_| running) {
            let mut behaviour = state.guests.behaviour(id);
            behaviour.pinned.insert(question.replace("agent/", ""), reply.clone());
            state.guests.behaviours.insert(Who::Id(id), behaviour);
        }
    }
    state.guests.ha.load(recorded);
    state.guests.broadcast_now();
    Ok(())
}

/// `config` shows pending changes as if they were in force, so `pending` corrects it.
fn read_config(merged: &Value, pending: Option<&Value>) -> Config {
    let mut config = Config::default();
    for (key, value) in members(merged).filter(|(key, _)| *key != "lxc") {
        config.current.set(key, text(value));
    }
    let raw = items(&merged["lxc"]).iter();
    config.raw = raw.map(|pair| (text(&pair[0]), text(&pair[1]))).collect();
    for entry in pending.map_or(&[][..], items) {
        let key = text(&entry["key"]);
        config.current.take(&key);
        for (field, section) in [("value", &mut config.current), ("pending", &mut config.pending)] {
            if let Some(value) = entry.get(field).filter(|value| !value.is_array()) {
                section.set(&key, text(value));
            }
        }
        if let Some(delete) = entry.get("delete") {
            config.deletions.insert(key, delete == 2);
        }
    }
    config.current.take("digest");
    config
}
