//! The one dynamic value that stands for configurations, plans and states.
//!
//! Invariant: no accessor panics. A missing key, or a value of another type, reads as null.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;

use serde_json::Value as Json;

use crate::{Path, Step};

/// A Terraform value. Sets are lists and objects are maps: the schema tells them apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    Bool(bool),
    Number(f64),
    String(String),
    List(Vec<Value>),
    /// A missing key means null or, for a list of blocks, no blocks.
    Map(BTreeMap<String, Value>),
}

static NULL: Value = Value::Null;

impl Value {
    /// An object with no attribute set.
    pub fn empty() -> Self {
        Self::Map(BTreeMap::new())
    }

    /// An object of the entries that are not null.
    pub fn object<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let present = entries.into_iter().filter(|(_, value)| !value.is_null());
        Self::Map(present.map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    /// Neither null nor unknown.
    pub fn is_set(&self) -> bool {
        !self.is_null() && !self.is_unknown()
    }

    /// Whether anything is unknown, at any depth.
    pub fn has_unknown(&self) -> bool {
        self.is_unknown()
            || self.items().iter().any(Self::has_unknown)
            || self.entries().any(|(_, value)| value.has_unknown())
    }

    /// Null, `false`, `0`, `""` or an empty collection.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Unknown => false,
            Self::Bool(flag) => !flag,
            Self::Number(number) => *number == 0.0,
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
        }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        let whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        self.as_f64().filter(whole).map(|number| number as i64)
    }

    /// A whole number that fits `T`.
    pub fn as_int<T: TryFrom<i64>>(&self) -> Option<T> {
        self.as_i64()?.try_into().ok()
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The string, or `""`.
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// The string, unless it is empty.
    pub fn non_empty(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    /// The elements of a list or set; none for anything else.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The strings in a list or set.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Self::as_str)
    }

    /// The entries of a map or object; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = match self {
            Self::Map(entries) => Some(entries),
            _ => None,
        };
        entries.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    /// The value at `path`.
    pub fn at(&self, path: &Path) -> &Value {
        path.steps().iter().fold(self, |value, step| match step {
            Step::Attribute(key) | Step::Key(key) => &value[key.as_str()],
            Step::Index(index) => &value[*index],
        })
    }

    /// This value, or `fallback` if it is null.
    pub fn or<'a>(&'a self, fallback: &'a Value) -> &'a Value {
        if self.is_null() { fallback } else { self }
    }

    /// Sets an attribute, or removes it if `value` is null. Anything but a map first becomes an empty one.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        if !matches!(self, Self::Map(_)) {
            *self = Self::empty();
        }
        if let Self::Map(entries) = self {
            match value.into() {
                Self::Null => entries.remove(&key.into()),
                value => entries.insert(key.into(), value),
            };
        }
    }

    /// [`Self::set`], for chaining.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    /// Removes an attribute and returns it.
    pub fn take(&mut self, key: &str) -> Value {
        match self {
            Self::Map(entries) => entries.remove(key).unwrap_or_default(),
            _ => Self::Null,
        }
    }

    /// Keeps the entries of a map or object that `keep` approves of, which may also edit them.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Value) -> bool) {
        if let Self::Map(entries) = self {
            entries.retain(|key, value| keep(key, value));
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        match self {
            Self::Map(entries) => entries.get_mut(key),
            _ => None,
        }
    }

    /// The elements of the list under `key`, such as its blocks, for editing.
    pub fn items_mut(&mut self, key: &str) -> &mut [Value] {
        match self.get_mut(key) {
            Some(Self::List(items)) => items,
            _ => &mut [],
        }
    }

    /// This value with null for whatever is unknown.
    #[must_use]
    pub fn without_unknowns(self) -> Self {
        match self {
            Self::Unknown => Self::Null,
            Self::List(items) => items.into_iter().map(Self::without_unknowns).collect(),
            Self::Map(entries) => {
                let known = entries.into_iter().filter(|(_, value)| !value.is_unknown());
                Self::Map(known.map(|(key, value)| (key, value.without_unknowns())).collect())
            }
            known => known,
        }
    }

    /// JSON, in which an unknown value is null.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null | Self::Unknown => Json::Null,
            Self::Bool(flag) => Json::from(*flag),
            Self::Number(number) => self.as_i64().map_or_else(|| Json::from(*number), Json::from),
            Self::String(text) => Json::from(text.as_str()),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(_) => self.entries().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }
}

/// A string as it is, with no quotes; anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String(text) => f.write_str(text),
            Self::Unknown => f.write_str("(known after apply)"),
            other => other.to_json().fmt(f),
        }
    }
}

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        match self {
            Self::Map(entries) => entries.get(key).unwrap_or(&NULL),
            _ => &NULL,
        }
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(&NULL)
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => number.as_f64().into(),
            Json::String(text) => text.into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(entries) => Self::object(entries.iter().map(|(key, value)| (key, value.into()))),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$value:ident| $body:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($value: $from) -> Self {
                $body
            }
        }
    )*};
}

conversions! {
    Json => |json| Self::from(&json);
    &Value => |value| value.clone();
    bool => |flag| Self::Bool(flag);
    String => |text| Self::String(text);
    &String => |text| Self::String(text.clone());
    &str => |text| Self::String(text.into());
    f64 => |number| Self::Number(number);
    u8 => |number| Self::Number(number.into());
    u16 => |number| Self::Number(number.into());
    i32 => |number| Self::Number(number.into());
    u32 => |number| Self::Number(number.into());
    i64 => |number| Self::Number(number as f64);
    u64 => |number| Self::Number(number as f64);
    usize => |number| Self::Number(number as f64);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<bool> for Value {
    fn eq(&self, flag: &bool) -> bool {
        self.as_bool() == Some(*flag)
    }
}

impl PartialEq<i64> for Value {
    fn eq(&self, number: &i64) -> bool {
        self.as_i64() == Some(*number)
    }
}
