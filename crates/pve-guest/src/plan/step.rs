//! The things that can be done to a guest, one request or task each.

use std::collections::BTreeMap;
use std::fmt;

use pve::Size;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    JoinPool(String),
    LeavePool(String),
    Stop,
    /// `storages` sends the volumes of one storage to another on the way.
    Migrate {
        node: String,
        storages: BTreeMap<String, String>,
    },
    Move {
        slot: String,
        storage: String,
        format: Option<String>,
    },
    Grow {
        slot: String,
        size: Size,
    },
    Configure(Edit),
    /// Fills `slot` from an image that the API's `import-from` refuses. `drive` is the slot's value, less the image.
    Import {
        slot: String,
        drive: String,
        image: String,
    },
    /// Uploads the spec's seed as `volume`, and puts that in `slot`.
    InsertSeed {
        slot: String,
        volume: String,
    },
    MapIds(Vec<String>),
    MakeTemplate,
    Start,
}

impl Step {
    pub(super) fn slot(&self) -> Option<&str> {
        match self {
            Self::Move { slot, .. } | Self::Grow { slot, .. } | Self::Import { slot, .. } => Some(slot),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::JoinPool(pool) => write!(out, "join the pool {pool}"),
            Self::LeavePool(pool) => write!(out, "leave the pool {pool}"),
            Self::Stop => write!(out, "stop"),
            Self::Migrate { node, storages } => {
                write!(out, "migrate to {node}")?;
                storages.iter().try_for_each(|(from, to)| write!(out, ", {from} to {to}"))
            }
            Self::Move { slot, storage, format: None } => write!(out, "move {slot} to {storage}"),
            Self::Move { slot, storage, format: Some(format) } => write!(out, "move {slot} to {storage} as {format}"),
            Self::Grow { slot, size } => write!(out, "grow {slot} to {size}"),
            Self::Configure(edit) => write!(out, "change {}", edit.0.keys().cloned().collect::<Vec<_>>().join(", ")),
            Self::Import { slot, image, .. } => write!(out, "import {image} as {slot}"),
            Self::InsertSeed { slot, .. } => write!(out, "get its cloud-init data in {slot}"),
            Self::MapIds(_) => write!(out, "change idmap"),
            Self::MakeTemplate => write!(out, "become a template"),
            Self::Start => write!(out, "start"),
        }
    }
}

/// Keys to write, and keys to remove, in one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit(BTreeMap<String, Option<String>>);

impl Edit {
    /// Stands for the spec's password, so that steps can be printed and compared.
    pub const PASSWORD: &str = "(the password)";

    /// Writes `value` to `key`, or removes the key if there is none.
    pub fn put(&mut self, key: &str, value: Option<String>) {
        self.0.insert(key.to_owned(), value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().map(String::as_str)
    }

    /// `Some(None)` if the key is removed.
    pub(crate) fn get(&self, key: &str) -> Option<Option<&str>> {
        self.0.get(key).map(Option::as_deref)
    }

    /// Takes one key out, to be sent on its own.
    pub(super) fn take_if(&mut self, key: &str, wanted: bool) -> Option<Self> {
        let entry = if wanted { self.0.remove_entry(key) } else { None };
        entry.map(|entry| Self([entry].into()))
    }
}
