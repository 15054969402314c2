//! Paths and ids in which `{field}` stands for that field's value.

use pve::{Params, Path};
use tf_plugin::{Diagnostic, Result, Value};

use crate::table::Table;

pub fn invalid_import_id(id: &str, forms: &str) -> Diagnostic {
    Diagnostic::error("Invalid import id", format!("{id:?} does not have the form {forms}."))
}

#[derive(Clone, Copy)]
pub struct Template(pub &'static str);

impl Template {
    /// The fields that it names, in order.
    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        self.0.split(['{', '}']).skip(1).step_by(2)
    }

    pub fn fill(self, object: &Value) -> String {
        let piece = |(index, text): (usize, &str)| {
            if index % 2 == 0 { text.into() } else { object[text].to_string() }
        };
        self.0.split(['{', '}']).enumerate().map(piece).collect()
    }

    /// The keys in `id`, as strings. One with no keys takes any id.
    pub fn parse(self, id: &str) -> Option<Value> {
        if self.keys().next().is_none() {
            return Some(Value::empty());
        }
        let mut literals = self.0.split(['{', '}']).step_by(2);
        let mut rest = id.strip_prefix(literals.next()?)?;
        let mut keys = Value::empty();
        for (key, literal) in self.keys().zip(literals) {
            let (value, after) = match literal {
                "" => (rest, ""),
                _ => rest.split_once(literal)?,
            };
            keys.set(key, Some(value).filter(|value| !value.is_empty())?);
            rest = after;
        }
        rest.is_empty().then_some(keys)
    }

    /// Like [`Self::parse`], for the id that a user imports by.
    pub fn import(self, id: &str) -> Result<Value> {
        self.parse(id).ok_or_else(|| invalid_import_id(id, self.0))
    }

    /// The API path, each key escaped, and the parameters after a `?`.
    pub(super) fn target(self, table: &Table, object: &Value) -> (Path, Params) {
        let (path, query) = self.0.split_once('?').unwrap_or((self.0, ""));
        let segments: Vec<_> = Self(path).keys().map(|key| object[key].to_string()).collect();
        let mut params = Params::new();
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            params.set(name, Self(value).fill(object));
        }
        for field in query.split('&').filter_map(|key| table.field(key.strip_prefix('{')?.strip_suffix('}')?)) {
            params.set(field.api_key(), object[&*field.name].to_string());
        }
        (Path::fill(path, &segments), params)
    }

    /// Without its query or, if it has none, its last segment.
    pub(super) fn parent(self) -> Self {
        Self(self.0.split_once('?').or(self.0.rsplit_once('/')).map_or("", |(parent, _)| parent))
    }

    pub(super) fn last_key(self) -> Self {
        let braces = self.0.rfind('{').zip(self.0.rfind('}'));
        braces.and_then(|(open, close)| self.0.get(open..=close)).map_or(self, Self)
    }
}
