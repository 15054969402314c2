//! What each kind of type implements.
//!
//! The table has done its work before a handler runs: configurations are valid, and plans and states arrive in their
//! standard spelling. Afterwards it restores the user's.

use async_trait::async_trait;
use tf_plugin::{Call, Change, Diagnostic, Found, Instance, Plan, Private, Query, Result, Value};

use super::Context;
use crate::table::Definition;

/// What all kinds have in common.
pub trait Handler: Send + Sync {
    /// Called once, when the type is first used. Afterwards it is [`Context::definition`].
    fn definition(&self) -> Definition;

    /// Checks what the table cannot. Any value may be unknown. Report further faults through `call`.
    fn validate(&self, _call: &Call, _config: &Value) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait Resource: Handler {
    /// Adjusts the table's plan, which is in the user's spelling, and warns of its effects.
    /// The provider may be unconfigured: see [`Context::is_configured`].
    async fn plan(&self, _cx: &Context, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// Warns of what destroying the object in `plan.prior` will do, or refuses.
    async fn plan_destroy(&self, _cx: &Context, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// Set `change.state` as soon as the object exists: after an error, that is what gets saved.
    /// After success, the plan is saved, with its unknown values taken from `change.state`.
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()>;

    /// The object as it is now, or `None` if it is gone. Nulls that have a default are filled in afterwards.
    async fn read(&self, cx: &Context, state: &Value, private: &mut Private) -> Result<Option<Value>>;

    /// Like [`Self::create`], but `change.state` starts as the prior state.
    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()>;

    async fn delete(&self, cx: &Context, state: &Value, private: &Private) -> Result<()>;

    /// Enough state for the [`Self::read`] that follows.
    async fn import(&self, cx: &Context, _id: &str, _private: &mut Private) -> Result<Value> {
        let summary = format!("{} cannot be imported", cx.type_name());
        Err(Diagnostic::error(summary, "Remove the import, and let Terraform create the object."))
    }

    /// The import id for an identity, where the definition has one.
    fn import_id(&self, identity: &Value) -> String {
        identity["id"].to_string()
    }

    /// The identity for a state. Attributes that the definition's identity lacks are dropped afterwards.
    fn identity(&self, state: &Value) -> Value {
        state.clone()
    }

    /// Corrects the configuration that the table has generated for `state`.
    fn tidy(&self, _config: &mut Value, _state: &Value) {}

    /// Reshapes a saved state that an older release of the peer wrote. It conforms to no schema yet.
    fn upgrade(&self, state: Value) -> Value {
        state
    }

    /// Converts the state of another type for a `moved` block. The type's own old name needs no help.
    fn move_from(&self, cx: &Context, source: &str, _instance: &mut Instance) -> Result<()> {
        let summary = format!("A {source} cannot be moved to a {}", cx.type_name());
        Err(Diagnostic::error(summary, "Use a removed block and an import block in place of the moved block."))
    }
}

#[async_trait]
pub trait DataSource: Handler {
    /// `config` has its defaults. Its top-level attributes are copied into the result afterwards.
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value>;
}

#[async_trait]
pub trait Ephemeral: Handler {
    /// Like [`DataSource::read`]. Put in `private` what [`Self::close`] needs.
    async fn open(&self, cx: &Context, config: &Value, private: &mut Private) -> Result<Value>;

    async fn close(&self, cx: &Context, private: &Private) -> Result<()>;
}

#[async_trait]
pub trait Action: Handler {
    /// `config` has its defaults. Tell the user how it goes with [`Call::progress`].
    async fn invoke(&self, cx: &Context, config: &Value) -> Result<()>;
}

/// A list resource, registered under the name of the resource that it finds. That one needs an identity.
#[async_trait]
pub trait Lister: Handler {
    async fn list(&self, cx: &Context, query: &Query) -> Result<Vec<Found>>;
}
