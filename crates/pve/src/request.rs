//! The path and the parameters of a request.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Error, PropertyString, Result, Secret, Size, Upid, VmId, VolumeId};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Builds a [`Path`], escaping each argument: `path!("/nodes/{}/qemu/{}", node, id)`.
#[macro_export]
macro_rules! path {
    ($template:literal $(, $segment:expr)* $(,)?) => {
        $crate::Path::fill($template, &[$($segment.to_string()),*])
    };
}

/// A path below `/api2/json`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path(Vec<String>);

impl Path {
    /// Puts `values` in the place of the template's `{}` or `{name}` segments, in order.
    pub fn fill(template: &str, values: &[String]) -> Self {
        let mut values = values.iter().cloned();
        let segments = template.split('/').filter(|segment| !segment.is_empty());
        let fill = |segment: &str| match segment.starts_with('{') {
            true => values.next().unwrap_or_default(),
            false => segment.to_owned(),
        };
        Self(segments.map(fill).collect())
    }

    /// Adds one segment, whatever characters it holds.
    pub fn join(&self, segment: impl fmt::Display) -> Self {
        let mut path = self.clone();
        path.0.push(segment.to_string());
        path
    }

    /// Adds fixed segments, such as `status/current`.
    pub fn sub(&self, segments: &'static str) -> Self {
        Self([self.0.clone(), Self::from(segments).0].concat())
    }

    /// The node that serves the path.
    pub fn node(&self) -> Option<&str> {
        match &self.0[..] {
            [nodes, node, ..] if nodes == "nodes" => Some(node),
            _ => None,
        }
    }

    pub(crate) fn encode(&self) -> Result<String> {
        // Proxmox decodes a path before it splits it, so a slash always starts a new segment.
        // Only a volume's id and an IP set's entry take up all the rest.
        let open_ended = match &self.0[..] {
            [.., storage, _, content, _] if storage == "storage" && content == "content" => true,
            [.., ipset, _, _] => ipset == "ipset",
            _ => false,
        };
        let escapes = |(index, name): &(usize, &String)| {
            // Each of these would address the parent, where a DELETE means something else.
            name.split('/').any(|piece| matches!(piece, "" | "." | ".."))
                || name.contains('/') && !(open_ended && index + 1 == self.0.len())
        };
        if let Some((_, name)) = self.0.iter().enumerate().find(escapes) {
            return Err(Error::invalid(format!(
                "{name:?} cannot be used as a name (in {self}), as Proxmox would read it as another path."
            )));
        }
        let encode = |segment: &String| format!("/{}", utf8_percent_encode(segment, ESCAPED));
        Ok(self.0.iter().map(encode).collect())
    }
}

impl From<&'static str> for Path {
    fn from(fixed: &'static str) -> Self {
        Self::fill(fixed, &[])
    }
}

impl From<&Path> for Path {
    fn from(path: &Path) -> Self {
        path.clone()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| write!(f, "/{}", segment.escape_debug()))
    }
}

/// A value in the form that Proxmox takes: booleans are `0` and `1`.
pub trait Param {
    fn to_param(&self) -> String;

    fn is_secret(&self) -> bool {
        false
    }
}

macro_rules! displayed_params {
    ($($type:ty),*) => {$(
        impl Param for $type {
            fn to_param(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

displayed_params!(str, String, u8, u16, u32, u64, usize, i32, i64, f64);
displayed_params!(PropertyString, Size, Upid, VmId, VolumeId);

impl Param for bool {
    fn to_param(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Param for Secret {
    fn to_param(&self) -> String {
        self.expose().to_owned()
    }

    fn is_secret(&self) -> bool {
        true
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn to_param(&self) -> String {
        (**self).to_param()
    }

    fn is_secret(&self) -> bool {
        (**self).is_secret()
    }
}

/// A request's parameters. `Debug` shows their names only.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Params(Vec<Entry>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    name: String,
    value: String,
    secret: bool,
}

impl Params {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, name: &str, value: impl Param) -> Self {
        self.set(name, value);
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl Param>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Sets a parameter, replacing any earlier value.
    pub fn set(&mut self, name: &str, value: impl Param) {
        self.remove(name);
        self.push(name, value);
    }

    /// Adds a value beside any earlier ones, which is how an array is sent.
    pub fn push(&mut self, name: &str, value: impl Param) {
        let named_as_secret = ["password", "secret", "token", "key", "keyring"].iter().any(|word| name.ends_with(word));
        let secret = value.is_secret() || named_as_secret;
        self.0.push(Entry { name: name.into(), value: value.to_param(), secret });
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|entry| entry.name != name);
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|entry| (entry.name.as_str(), entry.value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|entry| entry.secret).map(|entry| entry.value.as_str())
    }

    pub(crate) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(self.iter()).finish()
    }
}

impl<K: AsRef<str>, V: Param> Extend<(K, V)> for Params {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.push(name.as_ref(), value);
        }
    }
}

impl<K: AsRef<str>, V: Param> FromIterator<(K, V)> for Params {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut params = Self::new();
        params.extend(pairs);
        params
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}
