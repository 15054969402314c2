//! Finds a type by name. A type's handler and table are built when it is first used, and no other's are.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use tf_plugin::{Kind, Schema};

use super::{Action, DataSource, Ephemeral, Handler, Lister, Resource};
use crate::table::Definition;

/// One entry in a family's list of types.
pub struct Registration {
    pub kind: Kind,
    pub name: &'static str,
    /// A deprecated name for the same type, from which state can be moved.
    pub old_names: Vec<String>,
    handler: LazyLock<AnyHandler, Box<dyn FnOnce() -> AnyHandler + Send>>,
    definition: OnceLock<Definition>,
    current_and_old_schema: [OnceLock<Arc<Schema>>; 2],
}

pub(super) enum AnyHandler {
    Resource(Box<dyn Resource>),
    DataSource(Box<dyn DataSource>),
    Ephemeral(Box<dyn Ephemeral>),
    Action(Box<dyn Action>),
    Lister(Box<dyn Lister>),
}

impl Registration {
    /// As in `Registration::resource("proxmox_acl", || Acl)`.
    pub fn resource<H: Resource + 'static>(name: &'static str, build: fn() -> H) -> Self {
        Self::new(Kind::Resource, name, Box::new(move || AnyHandler::Resource(Box::new(build()))))
    }

    pub fn data_source<H: DataSource + 'static>(name: &'static str, build: fn() -> H) -> Self {
        Self::new(Kind::DataSource, name, Box::new(move || AnyHandler::DataSource(Box::new(build()))))
    }

    pub fn ephemeral<H: Ephemeral + 'static>(name: &'static str, build: fn() -> H) -> Self {
        Self::new(Kind::Ephemeral, name, Box::new(move || AnyHandler::Ephemeral(Box::new(build()))))
    }

    pub fn action<H: Action + 'static>(name: &'static str, build: fn() -> H) -> Self {
        Self::new(Kind::Action, name, Box::new(move || AnyHandler::Action(Box::new(build()))))
    }

    pub fn list<H: Lister + 'static>(name: &'static str, build: fn() -> H) -> Self {
        Self::new(Kind::List, name, Box::new(move || AnyHandler::Lister(Box::new(build()))))
    }

    /// Also serves `proxmox_x` under its old name, `proxmox_virtual_environment_x`.
    pub fn with_long_name(self) -> Self {
        let long = self.name.replacen("proxmox_", "proxmox_virtual_environment_", 1);
        self.with_old_name(long)
    }

    pub fn with_old_name(mut self, name: impl Into<String>) -> Self {
        self.old_names.push(name.into());
        self
    }

    pub fn definition(&self) -> &Definition {
        self.definition.get_or_init(|| {
            let mut definition = self.common().definition();
            if self.kind == Kind::DataSource && definition.example.is_empty() {
                // Registrations last as long as the process.
                definition.example = definition.data_block(self.name).leak();
            }
            definition
        })
    }

    /// Why `name`, which is one of this type's, is deprecated.
    pub(super) fn deprecation(&self, name: &str) -> Option<String> {
        let renamed = || (name != self.name).then(|| format!("Use {} instead. It has the same attributes.", self.name));
        self.definition().deprecation.map(String::from).or_else(renamed)
    }

    pub(super) fn schema(&self, name: &str) -> Arc<Schema> {
        let build = || Arc::new(Schema { deprecation: self.deprecation(name), ..self.definition().schema() });
        self.current_and_old_schema[usize::from(name != self.name)].get_or_init(build).clone()
    }

    pub(super) fn handler(&self) -> &AnyHandler {
        &self.handler
    }

    pub(super) fn common(&self) -> &dyn Handler {
        match self.handler() {
            AnyHandler::Resource(handler) => handler.as_ref(),
            AnyHandler::DataSource(handler) => handler.as_ref(),
            AnyHandler::Ephemeral(handler) => handler.as_ref(),
            AnyHandler::Action(handler) => handler.as_ref(),
            AnyHandler::Lister(handler) => handler.as_ref(),
        }
    }

    fn new(kind: Kind, name: &'static str, build: Box<dyn FnOnce() -> AnyHandler + Send>) -> Self {
        Self {
            kind,
            name,
            old_names: Vec::new(),
            handler: LazyLock::new(build),
            definition: OnceLock::new(),
            current_and_old_schema: Default::default(),
        }
    }
}

/// Every type, once.
pub fn registrations() -> &'static [Registration] {
    static ALL: LazyLock<Vec<Registration>> = LazyLock::new(crate::types);
    &ALL
}

/// The type that has `name`, now or formerly.
pub fn registration(kind: Kind, name: &str) -> Option<&'static Registration> {
    by_name().get(&kind)?.get(name).copied()
}

pub(super) fn names(kind: Kind) -> Vec<String> {
    by_name().get(&kind).into_iter().flatten().map(|(name, _)| name.to_string()).collect()
}

type Index = BTreeMap<Kind, BTreeMap<&'static str, &'static Registration>>;

fn by_name() -> &'static Index {
    static INDEX: LazyLock<Index> = LazyLock::new(|| {
        let mut index = Index::new();
        for entry in registrations() {
            let names = entry.old_names.iter().map(String::as_str).chain([entry.name]);
            index.entry(entry.kind).or_default().extend(names.map(|name| (name, entry)));
        }
        index
    });
    &INDEX
}
