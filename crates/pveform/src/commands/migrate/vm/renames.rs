//! Where a VM's attributes went, for whatever names them elsewhere.

use std::collections::HashMap;

/// Keyed by the old path without indexes, such as `cores` or `disk.aio`.
#[derive(Default)]
pub struct Renames(HashMap<String, Fate>);

/// A new path takes the place of the old path's last name.
pub enum Fate {
    /// The same value is at a new path.
    Moved(String),
    /// The setting is at this path, but its value is spelled differently.
    Reshaped(String),
    /// The setting exists, but no fixed path leads to it.
    Lost,
    Gone,
}

impl Renames {
    pub fn moved(&mut self, old: impl Into<String>, new: impl Into<String>) {
        self.0.insert(old.into(), Fate::Moved(new.into()));
    }

    pub fn reshaped(&mut self, old: impl Into<String>, new: &str) {
        self.0.insert(old.into(), Fate::Reshaped(new.into()));
    }

    pub fn lost(&mut self, old: &str) {
        self.0.insert(old.into(), Fate::Lost);
    }

    pub fn gone(&mut self, old: impl Into<String>) {
        self.0.insert(old.into(), Fate::Gone);
    }

    pub fn fate(&self, old: &str) -> Option<&Fate> {
        self.0.get(old)
    }
}
