//! The resource that most types are: a table, and the path of the object that it describes.
//!
//! ```text
//! Generic::new("/cluster/ha/groups/{group}", Definition::framework("A group of nodes.", [
//!     id(),
//!     string("group").required().replace().doc("Name of the group."),
//!     string("comment").doc("Free text."),
//! ]))
//! ```
//!
//! That is created by a POST to the parent path, updated by a PUT of what changed, and imported by its last key.
//! Whatever is peculiar to a type goes in its [`Hooks`].

mod lookup;
mod read;
mod singleton;
mod template;
mod write;

use async_trait::async_trait;
use pve::{Method, Version};
use tf_plugin::{Call, Change, Plan, Private, Result, Value};

pub use lookup::{Listing, Lookup};
pub use template::{Template, invalid_import_id};
pub use write::{Operation, Request};

use crate::plugin::{Context, Handler, Resource};
use crate::table::{Definition, Field, string};

/// In `private`: the object was imported, and no apply has touched it since.
const IMPORTED: &str = "imported";
/// In `private`: the next read is that of an import.
const IMPORTING: &str = "importing";

/// The computed `id` of a framework type, which [`Generic`] fills in.
pub fn id() -> Field {
    string("id").computed().local().doc("Identifier of this object in the state.")
}

pub struct Generic {
    pub definition: Definition,
    path: Template,
    create: (Method, Template),
    id: Template,
    import: Option<Template>,
    list: Option<Template>,
    constants: Vec<(&'static str, &'static str)>,
    repeats_constants: bool,
    updates: Updates,
    is_singleton: bool,
    is_kept_on_destroy: bool,
    since: Option<Version>,
    hooks: Box<dyn Hooks>,
}

/// How an API's PUT unsets a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Updates {
    /// `delete=a,b`, the usual way.
    DeleteList,
    /// `delete=a&delete=b`.
    DeleteArray,
    /// By an empty string, or by the field's `absent` value.
    Blank,
    /// By leaving it out, so every key is sent every time.
    Whole,
}

/// What is peculiar to a type. Each method's default does the usual thing.
#[async_trait]
pub trait Hooks: Send + Sync {
    fn validate(&self, _call: &Call, _config: &Value) -> Result<()> {
        Ok(())
    }

    async fn plan(&self, _cx: &Context, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// Warns of what destroying the object in `state` will do.
    fn plan_destroy(&self, _cx: &Context, _state: &Value) {}

    /// Rearranges each reply or list entry before the table reads it.
    fn reshape(&self, reply: Value) -> Value {
        reply
    }

    /// The state of the object whose keys are in `prior`. Serves refreshes, read-backs and [`Lookup`].
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        generic.read_state(cx, prior).await
    }

    /// Surrounds every create, update and delete: edit the request, take a lock, or follow it with more.
    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        request.send(cx, change).await.map(drop)
    }
}

struct Plain;

impl Hooks for Plain {}

impl Generic {
    /// `path` names its key fields in braces. Where the API takes a key as a parameter, write `/pools?{pool_id}`.
    pub fn new(path: &'static str, definition: Definition) -> Self {
        let path = Template(path);
        Self {
            definition,
            create: (Method::POST, path.parent()),
            id: path.last_key(),
            path,
            import: None,
            list: None,
            constants: Vec::new(),
            repeats_constants: false,
            updates: Updates::DeleteList,
            is_singleton: false,
            is_kept_on_destroy: false,
            since: None,
            hooks: Box::new(Plain),
        }
    }

    /// The form of `id`, and of the import id, such as `{user_id}!{token_name}`.
    pub fn id(self, template: &'static str) -> Self {
        Self { id: Template(template), ..self }
    }

    /// The form of the import id, where it is not that of `id`.
    pub fn imported_as(self, template: &'static str) -> Self {
        Self { import: Some(Template(template)), ..self }
    }

    pub fn created_by(self, method: Method, path: &'static str) -> Self {
        Self { create: (method, Template(path)), ..self }
    }

    /// Refreshes from this list, such as `/access/users?full=1`, which is read once for each run.
    /// Its entries must hold every field. A list hides what we may not audit, so absence from it is confirmed.
    pub fn listed(self, list: &'static str) -> Self {
        Self { list: Some(Template(list)), ..self }
    }

    /// A parameter of every create, such as `type=nfs`. An object that has another value is not of this type.
    pub fn constant(mut self, key: &'static str, value: &'static str) -> Self {
        self.constants.push((key, value));
        self
    }

    /// Sends the constants with updates too.
    pub fn repeating_constants(self) -> Self {
        Self { repeats_constants: true, ..self }
    }

    pub fn updates(self, updates: Updates) -> Self {
        Self { updates, ..self }
    }

    /// Settings that always exist. Create is a PUT, destroy unsets what was set, and other keys are left alone.
    pub fn singleton(self) -> Self {
        Self { is_singleton: true, create: (Method::PUT, self.path), ..self }
    }

    /// Destroying only forgets the object.
    pub fn kept_on_destroy(self) -> Self {
        Self { is_kept_on_destroy: true, ..self }
    }

    /// The first version of Proxmox VE that has this type.
    pub fn since(self, major: u32, minor: u32) -> Self {
        Self { since: Some(Version(major, minor, 0)), ..self }
    }

    pub fn hooks(self, hooks: impl Hooks + 'static) -> Self {
        Self { hooks: Box::new(hooks), ..self }
    }

    async fn require_version(&self, cx: &Context) -> Result<()> {
        match self.since {
            Some(needed) => cx.require(needed, cx.type_name()).await,
            None => Ok(()),
        }
    }

    /// Proxmox cannot tell us these settings, so after an import the configuration's word is taken for them.
    fn adopt_unreadable(&self, cx: &Context, plan: &mut Plan) {
        let table = &self.definition.table;
        for field in table.fields().iter().filter(|field| field.api.unreadable && plan.prior[&*field.name].is_null()) {
            if let Some(position) = plan.replace.iter().position(|path| path.to_string() == field.name) {
                plan.replace.remove(position);
                cx.warn(
                    format!("{} of {} is recorded but not applied", field.name, self.id.fill(&plan.prior)),
                    "Proxmox takes it only at creation and never returns it, so the imported object is assumed to \
                     have it. If it does not, use -replace.",
                );
            }
        }
    }
}

impl Handler for Generic {
    fn definition(&self) -> Definition {
        self.definition.clone()
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        self.hooks.validate(call, config)
    }
}

#[async_trait]
impl Resource for Generic {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_null() && cx.is_configured() {
            self.require_version(cx).await?;
        }
        if plan.private.get(IMPORTED).is_true() {
            self.adopt_unreadable(cx, plan);
        }
        self.hooks.plan(cx, plan).await
    }

    async fn plan_destroy(&self, cx: &Context, plan: &Plan) -> Result<()> {
        self.hooks.plan_destroy(cx, &plan.prior);
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.write(cx, change, Operation::Create).await
    }

    async fn read(&self, cx: &Context, state: &Value, private: &mut Private) -> Result<Option<Value>> {
        let mut found = self.hooks.read(self, cx, state).await?;
        if let Some(found) = found.as_mut().filter(|_| self.is_singleton && private.get(IMPORTING).is_null()) {
            let optional =
                self.definition.table.fields().iter().filter(|field| !field.is_computed() && field.default.is_null());
            for unmanaged in optional.filter(|field| state[&*field.name].is_null()) {
                found.take(&unmanaged.name);
            }
        }
        private.set(IMPORTING, Value::Null);
        Ok(found)
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.write(cx, change, Operation::Update).await
    }

    async fn delete(&self, cx: &Context, state: &Value, private: &Private) -> Result<()> {
        if self.is_kept_on_destroy {
            return Ok(());
        }
        let mut change = Change { prior: state.clone(), private: private.clone(), ..Change::default() };
        self.write(cx, &mut change, Operation::Delete).await
    }

    async fn import(&self, _cx: &Context, id: &str, private: &mut Private) -> Result<Value> {
        let keys = self.import.unwrap_or(self.id).import(id)?;
        private.set(IMPORTED, true);
        private.set(IMPORTING, true);
        Ok(self.definition.table.schema(self.definition.flavour).conform(keys))
    }
}
