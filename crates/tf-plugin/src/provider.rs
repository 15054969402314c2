//! What a provider implements: the protocol's requests, in terms of [`Value`].

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Call, Path, Private, Result, Schema, Value};

/// The name spaces of a provider's schemas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The provider block, whose name is empty.
    Provider,
    Resource,
    DataSource,
    Ephemeral,
    Action,
    /// A `list` block, named after the resource that it finds.
    List,
    /// The identity of the resource with that name.
    Identity,
}

/// A managed object as the CLI stores it.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub state: Value,
    pub private: Private,
}

/// A change being planned.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Null when the object is to be destroyed.
    pub config: Value,
    /// Null when the object is to be created, which includes the second plan of a replacement.
    pub prior: Value,
    pub planned: Value,
    /// The attributes that force a replacement.
    pub replace: Vec<Path>,
    pub private: Private,
    /// Asks the CLI to tolerate a plan that departs from the configuration, as it does for SDKv2.
    pub legacy: bool,
}

/// A change being applied.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Knows nothing of `ignore_changes`: use it only for write-only values, and to see what was written out.
    pub config: Value,
    /// Null on create.
    pub prior: Value,
    /// Null on delete.
    pub planned: Value,
    /// What the CLI will save, **even after an error**. Starts as `prior`; set it as soon as the object exists.
    pub state: Value,
    pub private: Private,
}

#[derive(Clone, Debug)]
pub enum ImportKey {
    Id(String),
    Identity(Value),
}

/// A `list` block of `terraform query`.
#[derive(Clone, Debug)]
pub struct Query {
    pub config: Value,
    /// Whether whole states are wanted, or only enough of them for an identity.
    pub full: bool,
    pub limit: usize,
}

/// One result of a [`Query`].
#[derive(Clone, Debug)]
pub struct Found {
    pub display_name: String,
    pub state: Value,
}

/// Each `name` is one that [`Provider::schema`] knows, and each value conforms to that schema.
#[async_trait]
pub trait Provider: Send + Sync {
    fn names(&self, kind: Kind) -> Vec<String>;
    fn schema(&self, kind: Kind, name: &str) -> Option<Arc<Schema>>;
    /// The identity of the resource in `state`, or null if its type has none.
    fn identity(&self, name: &str, state: &Value) -> Value;
    fn validate(&self, call: &Call, kind: Kind, name: &str, config: &Value) -> Result<()>;
    fn configure(&self, call: &Call, config: Value) -> Result<()>;
    /// Reshapes a saved state, which conforms to no schema yet, if an older release wrote it.
    fn upgrade(&self, _name: &str, state: Value) -> Value {
        state
    }
    /// What a user would write for the resource in `state`, for `-generate-config-out`.
    fn configuration(&self, _name: &str, state: &Value) -> Value {
        state.clone()
    }
    /// Turns the state of a `source` resource, which conforms to no schema yet, into that of a `name`.
    fn move_state(&self, call: &Call, name: &str, source: &str, instance: &mut Instance) -> Result<()>;

    /// Sets the state to null if the object is gone.
    async fn read(&self, call: &Call, name: &str, instance: &mut Instance) -> Result<()>;
    async fn plan(&self, call: &Call, name: &str, plan: &mut Plan) -> Result<()>;
    async fn apply(&self, call: &Call, name: &str, change: &mut Change) -> Result<()>;
    /// Returns enough for the [`Provider::read`] that follows.
    async fn import(&self, call: &Call, name: &str, key: ImportKey) -> Result<Instance>;
    async fn read_data(&self, call: &Call, name: &str, config: Value) -> Result<Value>;
    async fn open(&self, call: &Call, name: &str, config: Value) -> Result<Instance>;
    async fn close(&self, call: &Call, name: &str, private: Private) -> Result<()>;
    async fn invoke(&self, call: &Call, name: &str, config: Value) -> Result<()>;
    async fn list(&self, call: &Call, name: &str, query: Query) -> Result<Vec<Found>>;
}
