//! Property strings (`virtio0,size=8G`), sizes and booleans, as in pve-common's `JSONSchema.pm`.

use std::collections::BTreeMap;

use crate::error::Result;

pub type Props = BTreeMap<String, String>;

/// Splits a property string, filing a bare value under `default_key`. Aliases and types are the caller's business;
/// `schema::check_props` handles both.
pub fn parse(text: &str, default_key: Option<&str>) -> Result<Props> {
    let mut props = Props::new();
    for part in text.split(',').filter(|part| !part.trim().is_empty()) {
        let (key, value) = match (part.split_once('='), default_key) {
            (Some((key, value)), _) if !key.is_empty() && !value.is_empty() => (key, value),
            (Some(_), _) => fail!("missing key in comma-separated list property"),
            (None, Some(key)) => (key, part),
            (None, None) => fail!("value without key, but schema does not define a default key"),
        };
        if props.insert(key.to_owned(), value.to_owned()).is_some() {
            fail!("duplicate key in comma-separated list property: {key}");
        }
    }
    Ok(props)
}

/// Prints the default key bare, then the `required` keys, then the rest in ASCII order.
pub fn print(props: &Props, default_key: Option<&str>, required: &[&str]) -> String {
    let is_default = |key: &str| Some(key) == default_key;
    let mut entries: Vec<_> = props.iter().collect();
    entries.sort_by_key(|(key, _)| (!is_default(key), !required.contains(&key.as_str())));
    let part = |(key, value): (&String, &String)| {
        if is_default(key) { value.clone() } else { format!("{key}={value}") }
    };
    entries.into_iter().map(part).collect::<Vec<_>>().join(",")
}

pub fn parse_bool(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

const UNITS: [(&str, u64); 4] = [("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10)];

/// The bytes in `8G`, `1.5T`, `512MiB` or `4096`.
pub fn parse_size(text: &str) -> Option<u64> {
    let short = text.strip_suffix("iB").unwrap_or(text);
    let scaled = UNITS.iter().find_map(|(unit, bytes)| Some((short.strip_suffix(unit)?, *bytes)));
    let (amount, unit) = scaled.unwrap_or((text, 1));
    let plain = amount.split('.').all(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()));
    amount.parse::<f64>().ok().filter(|_| plain).map(|amount| (amount * unit as f64) as u64)
}

/// A size in the largest unit that divides it.
pub fn format_size(bytes: u64) -> String {
    let unit = UNITS.iter().find(|(_, unit)| bytes.is_multiple_of(*unit));
    unit.map_or_else(|| bytes.to_string(), |(name, unit)| format!("{}{name}", bytes / unit))
}
