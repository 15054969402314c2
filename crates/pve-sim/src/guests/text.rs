//! The small grammars of a guest's configuration: slots, lists and property strings.
//!
//! Input has passed the schema's checks, so parsing here is lenient and never fails.

use std::collections::BTreeMap;

use crate::props::parse_bool;
use crate::util::split_list;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Sub-keys whose `on`, `yes` and `true` are reprinted as `1`.
const FLAGS: &str = "acl backup detect_zeroes firewall host-managed iothread keepattrs link_down \
    pre-enrolled-keys quota replicate ro scsiblock shared snapshot ssd";

/// Whether `word` is one of the space-separated `words`.
pub fn among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// `scsi12` as `("scsi", 12)`.
pub fn slot(key: &str) -> Option<(&str, u32)> {
    let family = key.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((family, key[family.len()..].parse().ok()?))
}

/// The name of a numbered key without its number, and nothing for any other key.
pub fn family(key: &str) -> &str {
    slot(key).map_or("", |(family, _)| family)
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    split_list(text).into_iter()
}

pub fn truthy(text: &str) -> bool {
    parse_bool(text) == Some(true)
}

/// A property string such as `local:1,ssd=1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Props(pub BTreeMap<String, String>);

impl Props {
    /// A part without `=` belongs to `default_key`.
    pub fn parse(text: &str, default_key: &str) -> Self {
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        let pairs = parts.map(|part| {
            let (key, value) = part.split_once('=').unwrap_or((default_key, part));
            let value = match among(key, FLAGS) {
                true => u8::from(truthy(value)).to_string(),
                false => value.to_owned(),
            };
            (key.to_owned(), value)
        });
        Self(pairs.collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key).is_some_and(truthy)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// Whether any of the space-separated `keys` has another value in `other`.
    pub fn differs(&self, other: &Self, keys: &str) -> bool {
        keys.split_whitespace().any(|key| self.get(key) != other.get(key))
    }

    /// Proxmox's order: `head`, then the `required` key, then the rest by name.
    pub fn print(&self, head: Option<&str>, required: &str) -> String {
        let (first, rest): (Vec<_>, Vec<_>) = self.0.iter().partition(|(key, _)| *key == required);
        let pairs = first.into_iter().chain(rest);
        let parts = head.map(str::to_owned).into_iter();
        let parts = parts.chain(pairs.map(|(key, value)| format!("{key}={value}")));
        parts.collect::<Vec<_>>().join(",")
    }
}
