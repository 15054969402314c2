//! A guest's configuration file: the values in force, pending changes and snapshots.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::Kind;
use super::devices::{Disk, Nic, is_disk, is_unused};
use super::text::{Props, among, list, slot, truthy};
use crate::error::Result;
use crate::util::sha1;

/// Keys that are answered as JSON numbers. A container's `memory` is one too.
const NUMERIC: &str = "acpi allow-ksm autostart balloon ciupgrade console cores cpuunits debug \
    freeze keephugepages kvm localtime migrate_speed numa onboot protection reboot shares smp \
    snaptime sockets swap tablet tdf template tty unprivileged vcpus";
pub const HIDDEN_PASSWORD: &str = "**********";

/// One section of the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(pub BTreeMap<String, String>);

impl Settings {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// A value that is present and not blank.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.trim().is_empty())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key).is_some_and(truthy)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    pub fn props(&self, key: &str, default_key: &str) -> Props {
        Props::parse(self.get(key).unwrap_or_default(), default_key)
    }

    pub fn disk(&self, key: &str) -> Option<Disk> {
        self.get(key).map(Disk::parse)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    pub fn set_default(&mut self, key: &str, value: impl ToString) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Stores a value as it would read back after a trip through the file.
    pub fn store(&mut self, kind: Kind, key: &str, value: &str) {
        let value = match (key, kind) {
            ("description", _) if among(value.trim(), "0") || value.trim().is_empty() => "".into(),
            ("description", Kind::Vm) => value.trim_end().to_owned(),
            ("description", Kind::Container) => format!("{}\n", value.trim_end_matches('\n')),
            _ if value.trim().is_empty() => " ".to_owned(),
            _ if among(key, NUMERIC) => value.parse::<i64>().map_or(value.into(), |n| n.to_string()),
            _ => value.trim().to_owned(),
        };
        self.set(key, value);
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(k, v)| (k.as_str(), v.as_str()))
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// Attached disks, by key; a container's root comes first.
    pub fn disks(&self) -> Vec<(String, Disk)> {
        let disks = self.iter().filter(|(key, _)| is_disk(key));
        let mut disks: Vec<_> = disks.map(|(k, v)| (k.to_owned(), Disk::parse(v))).collect();
        disks.sort_by_key(|(key, _)| key != "rootfs");
        disks
    }

    /// Attached and unused disks, and saved memory.
    pub fn volumes(&self) -> Vec<(String, Disk)> {
        let idle = self.iter().filter(|(k, _)| is_unused(k) || *k == "vmstate");
        let mut volumes = self.disks();
        volumes.extend(idle.map(|(k, v)| (k.to_owned(), Disk::parse(v))));
        volumes
    }

    pub fn nics(&self, kind: Kind) -> BTreeMap<u32, Nic> {
        let nics = self.iter().filter_map(|(key, value)| match slot(key)? {
            ("net", index) => Some((index, Nic::parse(kind, value))),
            _ => None,
        });
        nics.collect()
    }

    pub fn memory_mib(&self) -> u64 {
        let memory = self.props("memory", "current");
        let current = memory.get("current").and_then(|text| text.parse().ok());
        current.unwrap_or(512)
    }

    pub fn boot_order(&self) -> Vec<String> {
        let boot = self.props("boot", "legacy");
        let order = list(boot.get("order").unwrap_or_default());
        order.map(str::to_owned).collect()
    }

    pub fn set_boot_order(&mut self, order: &[String]) {
        match order {
            [] => self.set("boot", " "),
            _ => self.set("boot", format!("order={}", order.join(";"))),
        }
    }

    pub fn is_windows(&self) -> bool {
        self.get("ostype").is_some_and(|os| os.starts_with('w'))
    }

    pub fn agent_enabled(&self) -> bool {
        self.props("agent", "enabled").flag("enabled")
    }

    /// Records a volume under the lowest free `unusedN`, and returns that key.
    pub fn add_unused(&mut self, volume: &str) -> String {
        let known = self.iter().find(|(k, v)| is_unused(k) && *v == volume);
        let key = known
            .map(|(key, _)| key.to_owned())
            .or_else(|| (0..).map(|index| format!("unused{index}")).find(|key| !self.has(key)));
        let key = key.unwrap_or_default();
        self.set(&key, volume);
        key
    }

    /// The section in the file's own syntax.
    pub fn print(&self) -> String {
        let comment = self.get("description").unwrap_or_default().lines();
        let comment = comment.map(|line| format!("#{line}\n"));
        let values = self.iter().filter(|(key, _)| *key != "description");
        let values = values.map(|(key, value)| format!("{key}: {value}\n"));
        comment.chain(values).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub current: Settings,
    pub pending: Settings,
    /// Pending deletions, and whether each is forced.
    pub deletions: BTreeMap<String, bool>,
    pub snapshots: BTreeMap<String, Settings>,
    /// What a VM's cloud-init image holds for keys that have changed since it was built.
    pub in_image: BTreeMap<String, Option<String>>,
    /// A container's `lxc.*` lines, which only an editor on the node can change.
    pub raw: Vec<(String, String)>,
}

impl Config {
    pub fn of(current: Settings) -> Self {
        Self { current, ..Self::default() }
    }

    pub fn digest(&self) -> String {
        sha1(&format!("{self:?}"))
    }

    pub fn check_protection(&self, action: &str) -> Result<()> {
        if self.current.flag("protection") {
            fail!("{action} - protection mode enabled");
        }
        Ok(())
    }

    /// The values that will be in force once everything pending is applied.
    pub fn merged(&self) -> Settings {
        let mut merged = self.current.clone();
        merged.0.extend(self.pending.0.clone());
        // Proxmox tests the value's truth here, so a `0` that is being deleted still shows.
        merged.0.retain(|key, value| !self.deletions.contains_key(key) || value == "0");
        merged
    }

    /// Drops pending entries that would change nothing.
    pub fn drop_idle_changes(&mut self) {
        let current = &self.current;
        self.pending.0.retain(|key, value| current.get(key) != Some(value));
        self.deletions.retain(|key, _| current.has(key));
    }

    /// What writing the file does by itself: a volume that is attached is no longer unused.
    pub fn tidy(&mut self) {
        let disks = [self.current.disks(), self.pending.disks()].concat();
        let attached: BTreeSet<_> = disks.into_iter().map(|(_, disk)| disk.volume).collect();
        self.current.0.retain(|key, value| match key.as_str() {
            "description" => !value.is_empty(),
            _ => !(is_unused(key) && attached.contains(value)),
        });
    }

    /// Puts one pending value or deletion into force.
    pub fn commit(&mut self, key: &str) {
        if self.deletions.remove(key).is_some() {
            self.current.take(key);
        }
        if let Some(value) = self.pending.take(key) {
            self.current.set(key, value);
        }
    }

    pub fn sections(&self) -> impl Iterator<Item = &Settings> {
        [&self.current, &self.pending].into_iter().chain(self.snapshots.values())
    }

    pub fn sections_mut(&mut self) -> impl Iterator<Item = &mut Settings> {
        [&mut self.current, &mut self.pending].into_iter().chain(self.snapshots.values_mut())
    }

    /// Every volume that any section names, once, with the first key that names it.
    pub fn all_volumes(&self) -> Vec<(String, Disk)> {
        let mut seen = BTreeSet::new();
        let volumes = self.sections().flat_map(Settings::volumes);
        volumes.filter(|(_, disk)| seen.insert(disk.volume.clone())).collect()
    }

    pub fn in_snapshot(&self, volume: &str) -> bool {
        let mut volumes = self.snapshots.values().flat_map(Settings::volumes);
        volumes.any(|(_, disk)| disk.volume == volume)
    }

    /// Whether a snapshot, or a key in force other than `key`, names the volume.
    pub fn used_elsewhere(&self, volume: &str, key: &str) -> bool {
        let mut disks = self.current.disks().into_iter();
        self.in_snapshot(volume) || disks.any(|(other, disk)| other != key && disk.volume == volume)
    }
}

/// How settings become JSON.
#[derive(Clone, Copy)]
pub struct View {
    pub numeric_memory: bool,
}

impl View {
    pub fn value(self, key: &str, value: &str) -> Value {
        let numeric = among(key, NUMERIC) || (key == "memory" && self.numeric_memory);
        match value.parse::<i64>() {
            _ if key == "cipassword" => HIDDEN_PASSWORD.into(),
            Ok(number) if numeric => number.into(),
            _ => value.into(),
        }
    }

    pub fn settings(self, settings: &Settings) -> Map<String, Value> {
        let pairs = settings.iter();
        pairs.map(|(key, value)| (key.to_owned(), self.value(key, value))).collect()
    }

    /// The reply to `GET pending`.
    pub fn pending(self, config: &Config) -> Vec<Value> {
        let keys = config.current.0.keys().chain(config.pending.0.keys());
        let entries = keys.collect::<BTreeSet<_>>().into_iter().map(|key| {
            let mut entry = json!({ "key": key });
            for (field, section) in [("value", &config.current), ("pending", &config.pending)] {
                if let Some(value) = section.get(key) {
                    entry[field] = self.value(key, value);
                }
            }
            if let Some(&forced) = config.deletions.get(key) {
                entry["delete"] = (1 + u8::from(forced)).into();
            }
            entry
        });
        let digest = json!({ "key": "digest", "value": config.digest() });
        entries.chain([digest]).collect()
    }
}
