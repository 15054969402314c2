//! Data sources that are derived from a generic resource's table.

use async_trait::async_trait;
use tf_plugin::{Diagnostic, Result, Value};

use super::{Generic, id};
use crate::plugin::{Context, DataSource, Handler};
use crate::table::{Definition, Field, Flavour, list, nested, set};

/// One object, found by its keys. Every attribute that Proxmox returns is an output.
pub struct Lookup {
    generic: Generic,
}

/// All the objects of a type, in the order of their ids.
pub struct Listing {
    generic: Generic,
    definition: Definition,
    id: Option<&'static str>,
    /// Each output, with the field that it collects, or `None` for whole objects.
    outputs: Vec<(Field, Option<&'static str>)>,
}

impl Generic {
    /// Keeps only these fields, whose names are separated by spaces, for a data source that shows less.
    pub fn showing(mut self, names: &str) -> Self {
        let table = &self.definition.table;
        self.definition.table = names.split(' ').filter_map(|name| table.field(name)).cloned().collect();
        self
    }

    /// Its example in the manual looks up the object that the resource's import id names.
    pub fn lookup(mut self, description: &'static str) -> Lookup {
        let derive = |field: &Field| match &*field.name {
            name if self.path.keys().any(|key| key == name) => Some(argument(field)),
            "id" => Some(field.clone()),
            _ => Some(field.clone().output()).filter(|field| !field.api.unreadable),
        };
        let table = self.definition.table.fields().iter().filter_map(derive).collect();
        let form = self.import.unwrap_or(self.id);
        self.definition = Definition {
            description,
            example: "",
            example_arguments: self.definition.import_id.and_then(|id| form.parse(id)).into(),
            table,
            import_id: None,
            identity: None,
            ..self.definition
        };
        Lookup { generic: self }
    }

    /// Add its outputs with [`Listing::column`] or [`Listing::rows`]. Keys in the list's path become arguments.
    pub fn listing(mut self, description: &'static str) -> Listing {
        let keys = self.list_template().keys().filter_map(|key| self.definition.table.field(key));
        let arguments: Vec<_> = keys.map(argument).collect();
        let definition = match self.definition.flavour {
            Flavour::Sdk => Definition::sdk(description, arguments),
            Flavour::Framework => Definition::framework(description, arguments),
        };
        let fields = self.definition.table.fields().iter().cloned();
        self.definition.table = fields.map(Field::output).collect();
        Listing { generic: self, definition, id: None, outputs: Vec::new() }
    }
}

impl Lookup {
    /// Makes an argument of a key that is not in the path.
    pub fn asking_for(self, name: &str) -> Self {
        match self.generic.definition.table.field(name).map(argument) {
            Some(key) => self.with(key),
            None => self,
        }
    }

    /// The value of an argument in the manual's example, where the import id does not give it.
    pub fn for_example(mut self, name: &str, value: &str) -> Self {
        self.generic.definition.example_arguments.set(name, value);
        self
    }

    /// Adds a field, or replaces the one of that name.
    pub fn with(mut self, field: Field) -> Self {
        let table = &mut self.generic.definition.table;
        let others = table.fields().iter().filter(|other| other.name != field.name);
        *table = others.cloned().chain([field.clone()]).collect();
        self
    }
}

impl Handler for Lookup {
    fn definition(&self) -> Definition {
        self.generic.definition.clone()
    }
}

#[async_trait]
impl DataSource for Lookup {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let generic = &self.generic;
        generic.require_version(cx).await?;
        generic.hooks.read(generic, cx, config).await?.ok_or_else(|| {
            Diagnostic::error(
                format!("{} {} does not exist", cx.type_name(), generic.id.fill(config)),
                "Check its name. If this configuration creates it, refer to that resource or add depends_on.",
            )
        })
    }
}

impl Listing {
    /// The fixed value of the data source's `id`.
    pub fn id(self, id: &'static str) -> Self {
        Self { id: Some(id), ..self }
    }

    /// A list called `name` of each object's `field`.
    pub fn column(self, name: &'static str, field: &'static str) -> Self {
        match self.generic.definition.table.field(field).cloned() {
            Some(element) => self.column_of(list(element.named(name)), field),
            None => self,
        }
    }

    /// The same, as a set.
    pub fn set_column(self, name: &'static str, field: &'static str) -> Self {
        match self.generic.definition.table.field(field).cloned() {
            Some(element) => self.column_of(set(element.named(name)), field),
            None => self,
        }
    }

    /// A column with a shape and a description of its own.
    pub fn column_of(mut self, output: Field, field: &'static str) -> Self {
        self.outputs.push((output.output(), Some(field)));
        self
    }

    /// A nested list called `name` of the objects themselves.
    pub fn rows(mut self, name: &'static str, doc: &'static str) -> Self {
        let readable =
            self.generic.definition.table.fields().iter().filter(|field| !field.api.unreadable || field.name == "id");
        let fields: Vec<_> = readable.cloned().collect();
        let rows = list(nested(name, fields)).output().doc(doc);
        self.outputs.push((rows, None));
        self
    }

    /// The same, as a plain attribute of type `list(object)`.
    pub fn plain_rows(self, name: &'static str, doc: &'static str) -> Self {
        let mut listing = self.rows(name, doc);
        if let Some((rows, _)) = listing.outputs.last_mut() {
            rows.syntax = tf_plugin::Syntax::Plain;
        }
        listing
    }
}

impl Handler for Listing {
    fn definition(&self) -> Definition {
        let own_id = self.id.filter(|_| self.definition.table.field("id").is_none()).map(|_| id());
        let outputs = self.outputs.iter().map(|(field, _)| field.clone());
        let table = self.definition.table.fields().iter().cloned().chain(own_id).chain(outputs).collect();
        Definition { table, ..self.definition.clone() }
    }
}

#[async_trait]
impl DataSource for Listing {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let generic = &self.generic;
        generic.require_version(cx).await?;
        let entries = generic.entries(cx, config).await?;
        let ours = entries.iter().filter(|entry| generic.foreign_constant(entry).is_none());
        let mut objects: Vec<_> = ours.map(|entry| generic.state_from(entry, config)).collect();
        objects.sort_by_cached_key(|object| generic.id.fill(object));
        let outputs = self.outputs.iter().map(|(output, field)| {
            let cell = |object: &Value| field.map_or(object, |field| &object[field]).clone();
            (&*output.name, objects.iter().map(cell).collect())
        });
        Ok(Value::object(outputs).with("id", self.id))
    }
}

fn argument(key: &Field) -> Field {
    let mut argument = key.clone().required();
    argument.replace = None;
    argument
}
