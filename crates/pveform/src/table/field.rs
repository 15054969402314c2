//! One attribute or block, and its builder. Rules are added in `validate`, and the API's side in `api`.

use std::borrow::Cow;

use tf_plugin::{Syntax, Value};

use super::{Api, Rule, Table};

/// Compares two values of a field.
type Relation = fn(&Value, &Value) -> bool;

#[derive(Clone)]
pub struct Field {
    pub name: Cow<'static, str>,
    pub shape: Shape,
    pub syntax: Syntax,
    pub presence: Presence,
    /// Null for none.
    pub default: Value,
    pub doc: &'static str,
    pub deprecation: Option<&'static str>,
    pub sensitive: bool,
    pub write_only: bool,
    pub max_items: Option<usize>,
    pub rules: Vec<Rule>,
    pub api: Api,
    /// Whether going from the first value to the second needs a new object.
    pub replace: Option<Relation>,
    pub key: Option<&'static str>,
    pub(super) volatile: bool,
    pub(super) implied: bool,
    pub(super) unordered: bool,
    pub(super) normalize: Option<fn(&str) -> String>,
    pub(super) same_if: Option<Relation>,
}

#[derive(Clone)]
pub enum Shape {
    Bool,
    Int,
    Float,
    String,
    List(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<Shape>),
    Object(Table),
}

/// Who supplies a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    /// The user or else Proxmox. Left out, it keeps the value in state.
    OptionalComputed,
    Computed,
}

type Name = Cow<'static, str>;

pub fn string(name: impl Into<Name>) -> Field {
    Field::new(name.into(), Shape::String, Syntax::Plain)
}

pub fn flag(name: impl Into<Name>) -> Field {
    Field::new(name.into(), Shape::Bool, Syntax::Plain)
}

pub fn int(name: impl Into<Name>) -> Field {
    Field::new(name.into(), Shape::Int, Syntax::Plain)
}

pub fn float(name: impl Into<Name>) -> Field {
    Field::new(name.into(), Shape::Float, Syntax::Plain)
}

/// A list of what `element` describes, as in `list(string("tags"))`. Its rules apply to each element.
pub fn list(element: Field) -> Field {
    Field { shape: Shape::List(element.shape.into()), ..element }
}

/// Like [`list`]. `set(single_block(..))` is a set of blocks.
pub fn set(element: Field) -> Field {
    Field { shape: Shape::Set(element.shape.into()), ..element }
}

/// Like [`list`], with strings for keys.
pub fn map(element: Field) -> Field {
    Field { shape: Shape::Map(element.shape.into()), ..element }
}

/// A block whose value is an object, as in the framework and in `timeouts`.
pub fn single_block(name: impl Into<Name>, fields: impl Into<Table>) -> Field {
    Field::new(name.into(), Shape::Object(fields.into()), Syntax::Block)
}

/// A block that may be repeated.
pub fn blocks(name: impl Into<Name>, fields: impl Into<Table>) -> Field {
    list(single_block(name, fields))
}

/// SDKv2's single block, a list of at most one: read it as `state["cpu"][0]["cores"]`.
pub fn block(name: impl Into<Name>, fields: impl Into<Table>) -> Field {
    blocks(name, fields).max_items(1)
}

/// The framework's nested attribute, `name = { .. }`. Wrap it in [`list`], [`set`] or [`map`] for many.
pub fn nested(name: impl Into<Name>, fields: impl Into<Table>) -> Field {
    Field::new(name.into(), Shape::Object(fields.into()), Syntax::Nested)
}

/// An attribute of type `list(object)`, which may also be written as blocks.
pub fn objects(name: impl Into<Name>, fields: impl Into<Table>) -> Field {
    list(Field::new(name.into(), Shape::Object(fields.into()), Syntax::Plain))
}

impl Field {
    fn new(name: Name, shape: Shape, syntax: Syntax) -> Self {
        Self {
            name,
            shape,
            syntax,
            presence: Presence::Optional,
            default: Value::Null,
            doc: "",
            deprecation: None,
            sensitive: false,
            write_only: false,
            max_items: None,
            rules: Vec::new(),
            api: Api::default(),
            replace: None,
            key: None,
            volatile: false,
            implied: false,
            unordered: false,
            normalize: None,
            same_if: None,
        }
    }

    pub fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub fn required(self) -> Self {
        Self { presence: Presence::Required, ..self }
    }

    pub fn optional(self) -> Self {
        Self { presence: Presence::Optional, ..self }
    }

    /// Left out, it is unknown on create and keeps the value in state afterwards. Blocks too, under SDKv2.
    pub fn optional_computed(self) -> Self {
        Self { presence: Presence::OptionalComputed, ..self }
    }

    /// An output: unknown on create, and kept on update unless it is [`Self::volatile`].
    pub fn computed(self) -> Self {
        Self { presence: Presence::Computed, ..self }
    }

    /// A top-level computed value that any update may change, such as a digest.
    pub fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    /// Planned when the attribute is left out, and filled in when a read leaves it null.
    pub fn default(self, value: impl Into<Value>) -> Self {
        Self { default: value.into(), ..self }
    }

    pub fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    /// A secret that is only ever in the configuration, never in a plan or the state.
    pub fn write_only(self) -> Self {
        Self { write_only: true, ..self.sensitive().unreadable() }
    }

    /// Warns with `advice` whenever the attribute is written.
    pub fn deprecated(self, advice: &'static str) -> Self {
        Self { deprecation: Some(advice), ..self }
    }

    /// A change replaces the object. On a block, only a change in the number of blocks does.
    pub fn replace(self) -> Self {
        self.replace_if(|_, _| true)
    }

    /// A change replaces the object if `needed(prior, planned)`. The planned value may be unknown.
    pub fn replace_if(self, needed: Relation) -> Self {
        Self { replace: Some(needed), ..self }
    }

    pub fn max_items(self, limit: usize) -> Self {
        Self { max_items: Some(limit), ..self }
    }

    /// Matches these objects by their field `key`, which must be unique, so that their order means nothing.
    pub fn keyed_by(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// A list whose order means nothing.
    pub fn unordered(self) -> Self {
        Self { unordered: true, ..self }
    }

    /// Under SDKv2, leaving this block out means the same as writing it with all its defaults.
    pub fn implied(self) -> Self {
        Self { implied: true, ..self }
    }

    /// Gives each string its standard spelling, which is what gets checked, compared and applied.
    /// The state keeps the user's.
    pub fn normalize(self, spelling: fn(&str) -> String) -> Self {
        Self { normalize: Some(spelling), ..self }
    }

    /// Also counts two whole values as equal if `same(prior, new)`. Either may be null; neither is unknown.
    pub fn same_if(self, same: Relation) -> Self {
        Self { same_if: Some(same), ..self }
    }

    /// The same entry under another name.
    pub fn named(self, name: impl Into<Name>) -> Self {
        let api = Api { key: Some(self.api_key().to_owned().into()), ..self.api };
        Self { name: name.into(), api, ..self }
    }

    /// This entry as a data source shows it: computed throughout, with no default.
    pub fn output(self) -> Self {
        let api = Api { absent: self.api.absent.or(&self.default).clone(), ..self.api };
        let syntax = if self.syntax == Syntax::Block { Syntax::Plain } else { self.syntax };
        Self {
            shape: self.shape.output(),
            presence: Presence::Computed,
            default: Value::Null,
            replace: None,
            syntax,
            api,
            ..self
        }
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.presence, Presence::Computed | Presence::OptionalComputed)
    }
}

impl Shape {
    /// The table of this object, or of this collection's objects.
    pub fn table(&self) -> Option<&Table> {
        match self.leaf() {
            Self::Object(table) => Some(table),
            _ => None,
        }
    }

    /// What is inside all the collections.
    pub fn leaf(&self) -> &Shape {
        match self {
            Self::List(element) | Self::Set(element) | Self::Map(element) => element.leaf(),
            leaf => leaf,
        }
    }

    /// The scalars or objects inside all the collections of `value`.
    pub fn leaves<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match self {
            Self::List(element) | Self::Set(element) => {
                value.items().iter().flat_map(|item| element.leaves(item)).collect()
            }
            Self::Map(element) => value.entries().flat_map(|(_, item)| element.leaves(item)).collect(),
            _ => vec![value],
        }
    }

    fn output(&self) -> Self {
        match self {
            Self::List(element) => Self::List(element.output().into()),
            Self::Set(element) => Self::Set(element.output().into()),
            Self::Map(element) => Self::Map(element.output().into()),
            Self::Object(table) => Self::Object(table.fields().iter().cloned().map(Field::output).collect()),
            scalar => scalar.clone(),
        }
    }
}
