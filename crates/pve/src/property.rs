//! Property strings, such as `local-lvm:vm-100-disk-0,cache=none,size=8G`.
//!
//! Invariant: what was not edited prints as it was read, and no value can add a key.

use std::fmt;

use crate::{Error, Param, Result};

/// Equality ignores the order of keys, and whether the default key is spelled out.
#[derive(Clone, Debug, Default)]
pub struct PropertyString {
    default_key: &'static str,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
struct Part {
    key: String,
    value: String,
    bare: bool,
}

impl PropertyString {
    /// Parses a format that has no default key. A bare value is kept under the empty key.
    pub fn parse(text: &str) -> Self {
        Self::parse_with_default(text, "")
    }

    /// Parses a format in which a bare value belongs to `default_key`.
    pub fn parse_with_default(text: &str, default_key: &'static str) -> Self {
        let part = |text: &str| {
            let pair = text.split_once('=');
            let (key, value) = pair.unwrap_or((default_key, text));
            Part { key: key.into(), value: value.into(), bare: pair.is_none() }
        };
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        Self { default_key, parts: parts.map(part).collect() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        parse_flag(self.get(key)?)
    }

    /// Sets a key where it stands, or adds it. Proxmox has no blank values, so one removes the key.
    pub fn set(&mut self, key: &str, value: impl Param) -> Result<()> {
        let value = value.to_param();
        // The format has no quoting. The value stays out of the message, as it may be a secret.
        let separates = |c: char| c == ',' || c.is_control();
        if value.contains(separates) || key.contains(separates) || key.contains('=') {
            return Err(Error::invalid(format!(
                "{key:?} cannot hold a comma, a line break or another control character, because \
                 Proxmox stores it in a comma-separated list that has no quoting."
            )));
        }
        let bare = key == self.default_key && !value.contains('=');
        if value.trim().is_empty() {
            self.remove(key);
        } else if let Some(part) = self.parts.iter_mut().find(|part| part.key == key) {
            part.bare &= bare;
            part.value = value;
        } else {
            let position = if key == self.default_key { 0 } else { self.parts.len() };
            self.parts.insert(position, Part { key: key.into(), value, bare });
        }
        Ok(())
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let position = self.parts.iter().position(|part| part.key == key)?;
        Some(self.parts.remove(position).value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().map(|part| (part.key.as_str(), part.value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn sorted(&self) -> Vec<(&str, &str)> {
        let mut pairs: Vec<_> = self.iter().collect();
        pairs.sort_unstable();
        pairs
    }
}

impl PartialEq for PropertyString {
    fn eq(&self, other: &Self) -> bool {
        self.sorted() == other.sorted()
    }
}

impl Eq for PropertyString {}

impl fmt::Display for PropertyString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.parts.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            if !part.bare {
                write!(f, "{}=", part.key)?;
            }
            f.write_str(&part.value)?;
        }
        Ok(())
    }
}

/// Reads a boolean in any spelling that Proxmox takes in a property string.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}
