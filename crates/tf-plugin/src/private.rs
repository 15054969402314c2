//! What a provider keeps beside a resource's state, out of the user's sight.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use crate::Value;

/// A JSON object whose values are JSON in base64, as terraform-plugin-framework has it.
/// Entries that another provider wrote pass through untouched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Private(Map<String, Json>);

impl Private {
    /// The entry, or null.
    pub fn get(&self, key: &str) -> Value {
        self.load::<Json>(key).into()
    }

    /// Sets the entry, or removes it if `value` is null.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.0.remove(key)),
            value => self.store(key, &value.to_json()),
        }
    }

    /// The entry, if it is a `T`.
    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&STANDARD.decode(self.0.get(key)?.as_str()?).ok()?).ok()
    }

    pub fn store(&mut self, key: &str, value: &impl Serialize) {
        self.0.insert(key.into(), STANDARD.encode(serde_json::to_vec(value).unwrap_or_default()).into());
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(serde_json::from_slice(bytes).unwrap_or_default())
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        if self.0.is_empty() { Vec::new() } else { Json::Object(self.0).to_string().into_bytes() }
    }
}
