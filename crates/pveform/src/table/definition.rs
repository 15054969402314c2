//! A type's whole table, with what the schema and the manual say of the type itself.

use std::sync::{Arc, OnceLock};

use tf_plugin::{Attribute, Schema, Syntax, Type, Value};

use super::{Field, Presence, Shape, int, string};

/// Which of HashiCorp's libraries the peer built a type on. Existing states rely on its habits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// SDKv2: null equals the zero value, and a plan may depart from the configuration.
    Sdk,
    /// terraform-plugin-framework: the CLI's strict rules. Use it for new types.
    Framework,
}

/// A resource, data source or other type, as the user sees it.
#[derive(Clone)]
pub struct Definition {
    pub flavour: Flavour,
    pub description: &'static str,
    pub table: Table,
    pub deprecation: Option<&'static str>,
    /// HCL for the manual.
    pub example: &'static str,
    /// For a data source with no `example`: the values of its required attributes, from which one is written.
    pub example_arguments: Value,
    /// An id that `import` accepts, for the manual.
    pub import_id: Option<&'static str>,
    pub identity: Option<Table>,
}

impl Definition {
    pub fn framework(description: &'static str, fields: impl Into<Table>) -> Self {
        Self {
            flavour: Flavour::Framework,
            description,
            table: fields.into(),
            deprecation: None,
            example: "",
            example_arguments: Value::Null,
            import_id: None,
            identity: None,
        }
    }

    /// Adds the `id` that SDKv2 gives every type, unless `fields` has one.
    pub fn sdk(description: &'static str, fields: impl IntoIterator<Item = Field>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        if !fields.iter().any(|field| field.name == "id") {
            fields.push(string("id").optional_computed().local().doc("Identifier of this object in the state."));
        }
        Self { flavour: Flavour::Sdk, ..Self::framework(description, fields) }
    }

    /// Adds `x_wo`, the write-only form of the secret `x`, and the `x_wo_version` that has it sent again.
    pub fn with_write_only(mut self, secret: &'static str) -> Self {
        let twin = self.table.field(secret).cloned().map(|field| {
            let doc = "Like the attribute without `_wo`, but never in a plan or the state. It is sent on create, and when its version changes.";
            field.named(format!("{secret}_wo")).write_only().conflicts_with(secret).doc(doc)
        });
        let version =
            int(format!("{secret}_wo_version")).local().doc("Change this number to send the write-only value again.");
        let fields = self.table.fields().iter().cloned();
        self.table = fields.chain(twin).chain([version]).collect();
        self
    }

    pub fn deprecated(self, advice: &'static str) -> Self {
        Self { deprecation: Some(advice), ..self }
    }

    pub fn example(self, example: &'static str) -> Self {
        Self { example, ..self }
    }

    pub fn import_id(self, example: &'static str) -> Self {
        Self { import_id: Some(example), ..self }
    }

    /// The attributes that identify an object for `import` blocks and `terraform query`.
    pub fn identity(self, fields: impl Into<Table>) -> Self {
        Self { identity: Some(fields.into()), ..self }
    }

    /// A `data` block for the type `name`, with [`Self::example_arguments`].
    pub fn data_block(&self, name: &str) -> String {
        let fields = self.table.fields().iter();
        let required = fields.filter(|field| field.presence == Presence::Required);
        let width = required.clone().map(|field| field.name.len()).max().unwrap_or(0);
        let line = |field: &Field| {
            let value = &self.example_arguments[&*field.name];
            match field.shape {
                Shape::Int => format!("\n  {:width$} = {value}", field.name),
                _ => format!("\n  {:width$} = \"{value}\"", field.name),
            }
        };
        let lines: String = required.map(line).collect();
        let end = if lines.is_empty() { "" } else { "\n" };
        format!("data {name:?} \"example\" {{{lines}{end}}}")
    }

    pub fn schema(&self) -> Schema {
        Schema {
            description: self.description.into(),
            deprecation: self.deprecation.map(Into::into),
            ..self.table.schema(self.flavour).as_ref().clone()
        }
    }
}

/// The fields of one object. Clones share them and their schema, so repeated slots cost nothing.
#[derive(Clone)]
pub struct Table(Arc<Shared>);

struct Shared {
    fields: Vec<Field>,
    schema_by_flavour: [OnceLock<Arc<Schema>>; 2],
}

impl Table {
    pub fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    /// The field called `name`, or the one that a path like `disk.speed.read` leads to.
    pub fn field(&self, name: &str) -> Option<&Field> {
        match name.split_once('.') {
            Some((outer, inner)) => self.field(outer)?.shape.table()?.field(inner),
            None => self.fields().iter().find(|field| field.name == name),
        }
    }

    pub fn schema(&self, flavour: Flavour) -> &Arc<Schema> {
        self.0.schema_by_flavour[flavour as usize].get_or_init(|| {
            let attributes = self.fields().iter().map(|field| (field.name.to_string(), attribute(field, flavour)));
            Arc::new(Schema { attributes: attributes.collect(), ..Schema::default() })
        })
    }
}

impl FromIterator<Field> for Table {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        Vec::from_iter(fields).into()
    }
}

impl From<Vec<Field>> for Table {
    fn from(fields: Vec<Field>) -> Self {
        Self(Arc::new(Shared { fields, schema_by_flavour: Default::default() }))
    }
}

impl<const N: usize> From<[Field; N]> for Table {
    fn from(fields: [Field; N]) -> Self {
        Vec::from(fields).into()
    }
}

fn attribute(field: &Field, flavour: Flavour) -> Attribute {
    // The strict rules let a plan fill in a default only where the attribute is computed.
    // Where it is not, OpenTofu generates null for an imported `false`, which would then plan a default of `true`.
    let defaulted = match flavour {
        Flavour::Framework => !field.default.is_null(),
        Flavour::Sdk => !field.default.is_zero(),
    };
    let required = field.presence == Presence::Required;
    Attribute {
        ty: type_of(&field.shape, flavour),
        syntax: field.syntax,
        description: field.doc,
        deprecation: field.deprecation,
        required,
        optional: matches!(field.presence, Presence::Optional | Presence::OptionalComputed),
        computed: field.is_computed() || defaulted,
        sensitive: field.sensitive,
        write_only: field.write_only,
        min_items: usize::from(required && field.syntax == Syntax::Block && !matches!(field.shape, Shape::Object(_))),
        max_items: field.max_items.unwrap_or(0),
    }
}

fn type_of(shape: &Shape, flavour: Flavour) -> Type {
    match shape {
        Shape::Bool => Type::Bool,
        Shape::Int | Shape::Float => Type::Number,
        Shape::String => Type::String,
        Shape::List(element) => Type::List(type_of(element, flavour).into()),
        Shape::Set(element) => Type::Set(type_of(element, flavour).into()),
        Shape::Map(element) => Type::Map(type_of(element, flavour).into()),
        Shape::Object(table) => Type::Object(table.schema(flavour).clone()),
    }
}
