//! Schemas: what the CLI is told about a type, and what gives a [`Value`] its types.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::Value;

/// The attributes and blocks of a resource, a block or an object. Its version is always 0.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub attributes: BTreeMap<String, Attribute>,
    pub description: String,
    pub deprecation: Option<String>,
}

/// An attribute or a block.
#[derive(Clone, Debug, Default)]
pub struct Attribute {
    pub ty: Type,
    pub syntax: Syntax,
    pub description: &'static str,
    pub deprecation: Option<&'static str>,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub min_items: usize,
    /// Zero for no limit.
    pub max_items: usize,
}

#[derive(Clone, Debug, Default)]
pub enum Type {
    Bool,
    Number,
    #[default]
    String,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Object(Arc<Schema>),
}

/// How an object, or a collection of objects, is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// An attribute with one set of flags for the whole value. A list of objects may also be written as blocks.
    #[default]
    Plain,
    /// An attribute whose own attributes each have their flags.
    Nested,
    Block,
}

impl Schema {
    /// Gives `value` this schema's types. Drops nulls, empty lists of blocks, and whatever does not fit.
    pub fn conform(&self, mut value: Value) -> Value {
        match value {
            Value::Map(_) => {
                value.retain(|name, value| {
                    self.attributes.get(name).is_some_and(|attribute| {
                        *value = attribute.ty.conform(std::mem::take(value));
                        !(value.is_null() || attribute.is_block_list() && value.is_zero())
                    })
                });
                value
            }
            Value::Unknown => Value::Unknown,
            _ => Value::Null,
        }
    }
}

impl Attribute {
    /// Whether this is a list or set of blocks, which is never null.
    pub fn is_block_list(&self) -> bool {
        self.syntax == Syntax::Block && matches!(self.ty, Type::List(_) | Type::Set(_))
    }
}

impl Type {
    /// The schema of this object, or of this collection's objects.
    pub fn object(&self) -> Option<&Arc<Schema>> {
        match self {
            Self::Object(schema) => Some(schema),
            Self::List(element) | Self::Set(element) | Self::Map(element) => element.object(),
            _ => None,
        }
    }

    /// The type as Terraform writes it, such as `["list","string"]`.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Bool => json!("bool"),
            Self::Number => json!("number"),
            Self::String => json!("string"),
            Self::List(element) => json!(["list", element.to_json()]),
            Self::Set(element) => json!(["set", element.to_json()]),
            Self::Map(element) => json!(["map", element.to_json()]),
            Self::Object(schema) => {
                let types = schema.attributes.iter().map(|(name, attribute)| (name, attribute.ty.to_json()));
                json!(["object", types.collect::<Json>()])
            }
        }
    }

    fn conform(&self, value: Value) -> Value {
        match (self, value) {
            (Self::Object(schema), value) => schema.conform(value),
            (_, value @ Value::Unknown)
            | (Self::Bool, value @ Value::Bool(_))
            | (Self::Number, value @ Value::Number(_))
            | (Self::String, value @ Value::String(_)) => value,
            (Self::Bool, Value::String(text)) => text.parse::<bool>().ok().into(),
            // The CLI sends as text any number that a float cannot hold exactly.
            (Self::Number, Value::String(text)) => text.parse::<f64>().ok().into(),
            (Self::String, value @ (Value::Number(_) | Value::Bool(_))) => value.to_string().into(),
            (Self::List(element) | Self::Set(element), Value::List(items)) => {
                items.into_iter().map(|item| element.conform(item)).collect()
            }
            (Self::Map(element), Value::Map(entries)) => {
                Value::Map(entries.into_iter().map(|(key, item)| (key, element.conform(item))).collect())
            }
            _ => Value::Null,
        }
    }
}
