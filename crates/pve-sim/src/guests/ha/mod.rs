//! High availability: its configuration, and the manager that acts on it.

mod groups;
mod manager;
mod resources;
mod rules;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

pub use manager::Request;

use super::text::list;
use crate::cluster::Snapshot;
use crate::registry::Registry;
use crate::sections::{Section, from_json, to_json};
use crate::util::{items, sha1, text};

const NUMERIC: &str = "auto-rebalance disable failback max_relocate max_restart nofailback order restricted strict";

type Sections = BTreeMap<String, Section>;

pub fn register(registry: &mut Registry) {
    resources::register(registry);
    groups::register(registry);
    rules::register(registry);
    manager::register(registry);
}

#[derive(Default)]
pub struct Ha {
    resources: Sections,
    groups: Sections,
    rules: Sections,
    /// What the manager last made of each resource.
    states: BTreeMap<String, &'static str>,
    pub cycle: Option<Duration>,
}

impl Ha {
    pub fn is_configured(&self, service: &str) -> bool {
        self.resources.contains_key(service)
    }

    /// The state asked for, unless the resource is not managed.
    fn wanted_state(&self, service: &str) -> Option<&str> {
        match self.resources.get(service)?.get("state").map(String::as_str) {
            None | Some("enabled") => Some("started"),
            Some("ignored") => None,
            other => other,
        }
    }

    pub fn state_of(&self, service: &str) -> Option<&str> {
        let wanted = self.wanted_state(service)?;
        Some(self.states.get(service).copied().unwrap_or(wanted))
    }

    /// Says whether there was such a resource. `purge` also takes it out of the rules.
    pub fn remove(&mut self, service: &str, purge: bool) -> bool {
        if purge {
            self.rules.retain(|_, rule| {
                let others: Vec<_> = members(rule, "resources").filter(|other| *other != service).collect();
                let others = others.join(",");
                rule.insert("resources".into(), others.clone());
                !others.is_empty()
            });
        }
        self.states.remove(service);
        self.resources.remove(service).is_some()
    }

    pub fn load(&mut self, recorded: &Snapshot) {
        let files = [
            ("resources", "sid", &mut self.resources),
            ("groups", "group", &mut self.groups),
            ("rules", "rule", &mut self.rules),
        ];
        for (name, key, sections) in files {
            for entry in recorded.get(&format!("/cluster/ha/{name}")).map_or(&[][..], items) {
                sections.insert(text(&entry[key]), from_json(entry, &[key, "digest"]));
            }
        }
    }
}

fn members<'a>(section: &'a Section, option: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    list(section.get(option).map_or("", String::as_str))
}

/// A group's or a rule's nodes, with their priorities.
fn priorities(section: &Section) -> BTreeMap<&str, u32> {
    let nodes = members(section, "nodes").map(|entry| entry.split_once(':').unwrap_or((entry, "0")));
    nodes.map(|(node, priority)| (node, priority.parse().unwrap_or_default())).collect()
}

fn is_set(section: &Section, option: &str) -> bool {
    section.get(option).is_some_and(|value| value == "1")
}

fn digest(sections: &Sections) -> String {
    sha1(&format!("{sections:?}"))
}

/// Every section as a reply shows it, with its id under `key`.
fn show_all(sections: &Sections, key: &str) -> Vec<Value> {
    let digest = digest(sections);
    let entries = sections.iter().map(|(id, section)| {
        let mut entry = to_json(section, NUMERIC);
        entry[key] = id.as_str().into();
        entry["digest"] = digest.as_str().into();
        entry
    });
    entries.collect()
}

fn show(sections: &Sections, key: &str, id: &str) -> Option<Value> {
    show_all(sections, key).into_iter().find(|entry| entry[key] == id)
}
