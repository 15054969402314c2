//! Reads a generic object, from its run-wide list where it has one.

use pve::{Kind, Lenient};
use tf_plugin::{Diagnostic, Result, Value};

use super::Generic;
use crate::plugin::Context;

impl Generic {
    /// [`Self::fetch`], then [`Self::state_from`].
    pub async fn read_state(&self, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        Ok(self.fetch(cx, prior).await?.map(|reply| self.state_from(&reply, prior)))
    }

    /// What the API holds for the object whose keys are in `keys`, or `None` if it is gone.
    pub async fn fetch(&self, cx: &Context, keys: &Value) -> Result<Option<Value>> {
        // After a write, one read is cheaper than the whole list again.
        let mut reply = None;
        if self.list.is_some() && !self.list_is_stale(cx)? {
            // We may be allowed to read the object and not the list.
            reply = self.find_in_list(cx, keys).await.unwrap_or_default();
        }
        if reply.is_none() {
            reply = self.fetch_alone(cx, keys).await?;
        }
        let Some(reply) = reply else { return Ok(None) };
        match self.foreign_constant(&reply) {
            None => Ok(Some(reply)),
            Some((key, expected)) => Err(Diagnostic::error(
                format!("{} is not a {}", self.id.fill(keys), cx.type_name()),
                format!("Its {key} is {}, not {expected}. Use the resource for that {key}.", reply[key]),
            )),
        }
    }

    /// The state that `reply` describes. Keys, and what the API never returns, come from `prior`.
    pub fn state_from(&self, reply: &Value, prior: &Value) -> Value {
        let mut state = self.definition.table.read_api(reply, prior);
        for key in self.path.keys().filter(|key| prior[*key].is_set()) {
            state.set(key, &prior[key]);
        }
        self.with_id(state)
    }

    /// The entries of the object's list, or else of its parent path.
    pub(super) async fn entries(&self, cx: &Context, keys: &Value) -> Result<Vec<Value>> {
        let (path, params) = self.list_template().target(&self.definition.table, keys);
        let list = cx.client()?.shared_list(path, params).await?;
        Ok(list.iter().map(|entry| self.hooks.reshape(entry.into())).collect())
    }

    pub(super) fn list_template(&self) -> super::Template {
        self.list.unwrap_or(self.path.parent())
    }

    pub(super) fn foreign_constant(&self, reply: &Value) -> Option<(&'static str, &'static str)> {
        self.constants.iter().copied().find(|(key, value)| reply[*key].is_set() && reply[*key] != *value)
    }

    pub(super) fn with_id(&self, mut state: Value) -> Value {
        if !state["id"].is_set() && self.definition.table.field("id").is_some() {
            state.set("id", self.id.fill(&state));
        }
        state
    }

    async fn find_in_list(&self, cx: &Context, keys: &Value) -> Result<Option<Value>> {
        let (table, list) = (&self.definition.table, self.list_template());
        let own_keys = self.path.keys().filter(|key| list.keys().all(|outer| outer != *key));
        let wanted: Vec<_> =
            own_keys.filter_map(|key| Some((table.field(key)?.api_key(), keys[key].to_string()))).collect();
        let (path, params) = list.target(table, keys);
        let entries = match cx.client()?.shared_list(path, params).await {
            Err(error) if error.is(Kind::Missing) => return Ok(None),
            entries => entries?,
        };
        pve::require_keys(&entries, &Vec::from_iter(wanted.iter().map(|(key, _)| *key)))?;
        let is_it =
            |entry: &&serde_json::Value| wanted.iter().all(|(key, value)| entry[key].text().as_ref() == Some(value));
        Ok(entries.iter().find(is_it).map(|entry| self.hooks.reshape(entry.into())))
    }

    async fn fetch_alone(&self, cx: &Context, keys: &Value) -> Result<Option<Value>> {
        let (path, params) = self.path.target(&self.definition.table, keys);
        let reply = match cx.client()?.get(&path, params).await {
            Err(error) if error.is(Kind::Missing) => return Ok(None),
            reply => Value::from(reply?),
        };
        // An object that is named by a parameter comes as a list of one.
        let reply = if self.path.0.contains('?') { reply[0].or(&reply).clone() } else { reply };
        match self.hooks.reshape(reply) {
            object @ Value::Map(_) => Ok(Some(object)),
            _ => Err(pve::Error::new(Kind::BadReply, format!("The reply from {path} is not an object.")).into()),
        }
    }
}
