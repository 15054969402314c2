//! Reads scalars whichever way Perl happened to type them.

use serde_json::Value;

use crate::{Error, Kind, Result, parse_flag};

/// Call this before searching `rows` by `keys`: a row that lacks one could be the one sought, which would then
/// pass for deleted.
pub fn require_keys(rows: &[Value], keys: &[&str]) -> Result<()> {
    let is_lacking = |key: &&&str| rows.iter().any(|row| row[**key].text().is_none());
    keys.iter()
        .find(is_lacking)
        .map_or(Ok(()), |key| Err(Error::new(Kind::BadReply, format!("Proxmox listed an entry that has no {key}."))))
}

/// Accessors that take a string for a number and the reverse. Use them as `reply["key"].int()`:
/// indexing a value that is no object, or lacks the key, gives null.
pub trait Lenient {
    fn text(&self) -> Option<String>;
    fn int(&self) -> Option<i64>;
    fn uint(&self) -> Option<u64>;
    fn float(&self) -> Option<f64>;
    /// `0`, `1`, their quoted forms, JSON booleans, and Perl's empty string for false.
    fn flag(&self) -> Option<bool>;
    /// The elements of an array, and nothing for any other value.
    fn items(&self) -> &[Value];
}

impl Lenient for Value {
    fn text(&self) -> Option<String> {
        match self {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            Value::Bool(flag) => Some(u8::from(*flag).to_string()),
            _ => None,
        }
    }

    fn int(&self) -> Option<i64> {
        let whole = || self.float().filter(|n| n.fract() == 0.0 && n.abs() < i64::MAX as f64);
        let exact = self.as_i64().or_else(|| self.as_str()?.trim().parse().ok());
        exact.or_else(|| whole().map(|n| n as i64))
    }

    fn uint(&self) -> Option<u64> {
        self.as_u64().or_else(|| self.int()?.try_into().ok())
    }

    fn float(&self) -> Option<f64> {
        self.text()?.trim().parse().ok().filter(|n: &f64| n.is_finite())
    }

    fn flag(&self) -> Option<bool> {
        let text = self.text()?;
        parse_flag(&text).or(text.is_empty().then_some(false))
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
