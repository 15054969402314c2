//! One decoded request, as a handler sees it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::storage::Blob;
use crate::util::{items, split_list, text};

pub const ROOT: &str = "root@pam";
pub const MISSING: &str = "property is missing and it is not optional";

/// Parameters by name. Every scalar is a string, as in Perl; a repeated key is an array.
pub type Params = Map<String, Value>;

#[derive(Clone, Default)]
pub struct Call {
    pub method: String,
    /// Below `/api2/json`, decoded.
    pub path: String,
    /// The user or the full token id; empty before login.
    pub user: String,
    /// From the path, the query and the body.
    pub params: Params,
    pub upload: Option<Blob>,
    /// An injected fault: the task that this call starts is to fail.
    pub task_fails: bool,
    pub(crate) extras: Arc<Mutex<Map<String, Value>>>,
}

impl Call {
    /// `params` is a JSON object or null.
    pub fn new(user: &str, method: &str, path: &str, params: &Value) -> Self {
        let given = params.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let params = given.map(|(name, value)| (name.clone(), stringify(value))).collect();
        Self { method: method.into(), path: path.into(), user: user.into(), params, ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.params.get(name)?.as_str()
    }

    pub fn has(&self, name: &str) -> bool {
        self.params.contains_key(name)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::param(name, MISSING))
    }

    pub fn opt_flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| !matches!(value, "" | "0"))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.opt_flag(name) == Some(true)
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// The items of a `*-list` parameter.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.array(name).into_iter().flat_map(split_list).collect()
    }

    /// The elements of an array parameter, which may be a single scalar.
    pub fn array(&self, name: &str) -> Vec<&str> {
        match self.params.get(name) {
            Some(Value::String(only)) => vec![only],
            Some(many) => items(many).iter().filter_map(Value::as_str).collect(),
            None => Vec::new(),
        }
    }

    /// The scalar parameters, but for those named.
    pub fn scalars_except(&self, except: &[&str]) -> BTreeMap<String, String> {
        let kept = self.params.iter().filter(|(name, _)| !except.contains(&name.as_str()));
        kept.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
    }

    /// The node in the path, or else the one that received the request.
    pub fn node(&self) -> &str {
        self.get("node").filter(|_| self.path.starts_with("/nodes/")).unwrap_or(crate::nodes::ENTRY)
    }

    pub fn vmid(&self) -> Result<u32> {
        let given = self.require("vmid")?;
        given.parse().map_err(|_| Error::param("vmid", format!("type check ('integer') failed - got '{given}'")))
    }

    /// True for `root@pam` itself, and for none of its tokens.
    pub fn is_root(&self) -> bool {
        self.user == ROOT
    }

    /// Puts a member such as `total` or `changes` beside the reply's `data`.
    pub fn beside_data(&self, name: &str, value: impl Into<Value>) {
        self.extras.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), value.into());
    }

    pub fn take_extras(&self) -> Map<String, Value> {
        std::mem::take(&mut self.extras.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn stringify(value: &Value) -> Value {
    match value {
        Value::Array(elements) => elements.iter().map(stringify).collect(),
        Value::Object(_) => value.clone(),
        scalar => text(scalar).into(),
    }
}
