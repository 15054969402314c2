//! Creates, updates and deletes a generic object.
//!
//! Invariant: once Proxmox has taken a write, the state says so, whatever fails afterwards.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use pve::{Client, Kind, Method, Params, Path, Secret, Upid};
use tf_plugin::{Change, Diagnostic, Result, Value};

use super::{Generic, IMPORTED, Updates};
use crate::plugin::Context;
use crate::table::{Codec, Encoded, Field};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// A write that is about to be sent.
pub struct Request<'a> {
    pub generic: &'a Generic,
    pub operation: Operation,
    pub method: Method,
    pub path: Path,
    pub params: Params,
    /// False for an update that changes nothing in Proxmox. A hook that adds a parameter sets it.
    pub is_needed: bool,
}

/// The lists that this run has written to.
#[derive(Default)]
struct StaleLists(Mutex<BTreeSet<&'static str>>);

impl Generic {
    pub(super) async fn write(&self, cx: &Context, change: &mut Change, operation: Operation) -> Result<()> {
        if self.is_singleton {
            self.mind_left_out(change, operation);
        }
        let request = match operation {
            Operation::Create => self.create_request(cx, change).await?,
            Operation::Delete if !self.is_singleton => {
                self.request(operation, Method::DELETE, self.path, &change.prior)
            }
            Operation::Update | Operation::Delete => self.update_request(cx, change, operation).await?,
        };
        self.hooks.write(cx, change, request).await?;
        change.private.set(IMPORTED, Value::Null);
        if change.state.has_unknown() {
            self.read_back(cx, change).await;
        }
        Ok(())
    }

    pub(super) fn list_is_stale(&self, cx: &Context) -> Result<bool> {
        let stale = cx.shared::<StaleLists>()?;
        Ok(stale.0.lock().unwrap_or_else(PoisonError::into_inner).contains(self.list_template().0))
    }

    /// A failure is only a warning, since an error would taint an object that is sound.
    async fn read_back(&self, cx: &Context, change: &mut Change) {
        let known = change.state.clone().without_unknowns();
        let reason = match self.hooks.read(self, cx, &known).await {
            Ok(Some(found)) => {
                return change.state = self.definition.table.settle(change.state.clone(), &found);
            }
            Ok(None) => "Proxmox does not list it.".into(),
            Err(error) => error.to_string(),
        };
        cx.warn(
            format!("{} {} was written, but could not be read back", cx.type_name(), self.id.fill(&known)),
            format!("{reason}\n\nIt is in the state, and the next refresh fills in its computed attributes."),
        );
    }

    async fn create_request(&self, cx: &Context, change: &Change) -> Result<Request<'_>> {
        let (method, path) = self.create.clone();
        let mut request = self.request(Operation::Create, method, path, &change.planned);
        let live = if self.is_singleton { self.live(cx, &change.planned).await? } else { Value::Null };
        let wanted = self.with_others_parts(&change.planned, change, &live);
        let mut values = self.definition.table.to_api(&wanted, &live)?;
        self.add_write_only(change, &mut Encoded::new(), &mut values)?;
        for field in path.keys().filter_map(|key| self.definition.table.field(key)) {
            values.remove(field.api_key());
        }
        request.is_needed = !self.is_singleton || !values.is_empty();
        request.add(values);
        Ok(request)
    }

    async fn update_request(&self, cx: &Context, change: &Change, operation: Operation) -> Result<Request<'_>> {
        let table = &self.definition.table;
        let mut request = self.request(operation, Method::PUT, self.path, &change.prior);
        let live = self.live(cx, &change.prior).await?;
        let (mut before, mut after) = (
            table.to_api(&self.with_others_parts(&change.prior, change, &live), &live)?,
            table.to_api(&self.with_others_parts(&change.planned, change, &live), &live)?,
        );
        self.add_write_only(change, &mut before, &mut after)?;

        let (mut send, mut unset) = (Encoded::new(), BTreeSet::new());
        request.is_needed = false;
        for (field, _) in table.api_fields(&Value::Null).into_iter().filter(|(field, _)| self.is_updatable(field)) {
            let key = field.api_key();
            let changed = before.get(key) != after.get(key);
            request.is_needed |= changed;
            match after.get(key) {
                Some(values) if changed || field.api.always_sent || self.updates == Updates::Whole => {
                    send.insert(key.into(), values.clone());
                }
                None if changed && self.updates == Updates::Blank => {
                    send.insert(key.into(), vec![field.to_api(&field.api.absent, &Value::Null)?.concat()]);
                }
                None if changed => drop(unset.insert(key.to_owned())),
                _ => {}
            }
        }
        let unset = Vec::from_iter(unset);
        match self.updates {
            Updates::DeleteList if !unset.is_empty() => send.insert("delete".into(), vec![unset.join(",")]),
            Updates::DeleteArray => send.insert("delete".into(), unset),
            _ => None,
        };
        request.add(send);
        Ok(request)
    }

    fn is_updatable(&self, field: &Field) -> bool {
        let adopted = field.replace.is_some() && field.api.unreadable;
        !(field.api.create_only || field.api.unsent || adopted || self.path.keys().any(|key| key == field.name))
    }

    /// A write-only `x` is sent on create, when `x_version` changes, and when it takes over from a stored secret.
    /// It is unset when it goes together with its version.
    fn add_write_only(&self, change: &Change, before: &mut Encoded, after: &mut Encoded) -> Result<()> {
        for field in self.definition.table.fields().iter().filter(|field| field.write_only && !field.api.unsent) {
            let (key, version) = (field.api_key(), format!("{}_version", field.name));
            let values = field.to_api(&change.config[&*field.name], &Value::Null)?;
            let is_due = change.prior.is_null() || change.prior[&*version] != change.planned[&*version];
            if !values.is_empty() && (before.remove(key).is_some() || is_due) {
                after.insert(key.into(), values);
            } else if values.is_empty() && change.prior[&*version].is_set() && change.planned[&*version].is_null() {
                before.insert(key.into(), Vec::new());
            }
        }
        Ok(())
    }

    /// The object as it is, if a write could otherwise drop parts of a property string that we do not model.
    async fn live(&self, cx: &Context, keys: &Value) -> Result<Value> {
        let is_composed = |field: &Field| {
            field.api.part.is_some() || field.shape.table().is_some() && matches!(field.api.codec, Codec::Plain)
        };
        let fields = self.definition.table.api_fields(&Value::Null);
        let needed = fields.iter().any(|(field, _)| is_composed(field) && !field.api.unsent);
        Ok(if needed { self.fetch(cx, keys).await?.into() } else { Value::Null })
    }

    fn request(&self, operation: Operation, method: Method, path: super::Template, keys: &Value) -> Request<'_> {
        let (path, mut params) = path.target(&self.definition.table, keys);
        if operation == Operation::Create || self.repeats_constants && method == Method::PUT {
            self.constants.iter().for_each(|(key, value)| params.set(key, *value));
        }
        Request { generic: self, operation, method, path, params, is_needed: true }
    }
}

impl Request<'_> {
    /// Sends the write, awaits its task if it starts one, and records the planned state.
    /// Returns the reply, which is null if it was lost and the write turned out to have been made.
    pub async fn send(self, cx: &Context, change: &mut Change) -> Result<Value> {
        let generic = self.generic;
        let mut reply = Value::Null;
        if self.is_needed {
            let outcome = self.exchange(cx, cx.client()?).await;
            self.forget_list(cx, change.planned.or(&change.prior))?;
            match outcome {
                Ok(data) => reply = data,
                Err(error) => self.excuse(cx, change, error).await?,
            }
        }
        if self.operation != Operation::Delete {
            change.state = generic.with_id(change.planned.clone());
        }
        Ok(reply)
    }

    fn add(&mut self, values: Encoded) {
        let fields = self.generic.definition.table.api_fields(&Value::Null);
        for (key, values) in values {
            let is_secret = fields.iter().any(|(field, _)| field.sensitive && field.api_key() == key);
            for value in values {
                match is_secret {
                    true => self.params.push(&key, Secret::new(value)),
                    false => self.params.push(&key, value),
                }
            }
        }
    }

    async fn exchange(&self, cx: &Context, client: Client) -> pve::Result<Value> {
        let reply = Value::from(client.request(self.method.clone(), self.path.clone(), self.params.clone()).await?);
        if let Ok(task) = reply.text().parse::<Upid>() {
            // Only its end tells whether the object exists.
            for warning in client.uninterruptible().finish(&task).await?.warnings {
                cx.warn(format!("Proxmox warned about {}", self.path), warning);
            }
        }
        Ok(reply)
    }

    fn forget_list(&self, cx: &Context, keys: &Value) -> Result<()> {
        let list = self.generic.list_template();
        cx.client()?.forget_list(list.target(&self.generic.definition.table, keys).0);
        cx.shared::<StaleLists>()?.0.lock().unwrap_or_else(PoisonError::into_inner).insert(list.0);
        Ok(())
    }

    /// Passes over `error` if the object is as wanted all the same.
    async fn excuse(&self, cx: &Context, change: &Change, error: pve::Error) -> Result<()> {
        let generic = self.generic;
        let definition = &generic.definition;
        let wanted = change.planned.or(&change.prior).clone().without_unknowns();
        let name = format!("{} {}", cx.type_name(), generic.id.fill(&wanted));
        let is_done = match self.operation {
            Operation::Create if error.is(Kind::AlreadyExists) => {
                let id = generic.import.unwrap_or(generic.id).fill(&wanted);
                let advice = format!("{}\n\nImport it with the id {id:?}, or choose another name.", error.message());
                return Err(Diagnostic::error(format!("{name} already exists"), advice));
            }
            // One that differs from the plan may be somebody else's.
            Operation::Create if error.is(Kind::OutcomeUnknown) => {
                let found =
                    generic.fetch(cx, &wanted).await.ok().flatten().map(|reply| generic.state_from(&reply, &wanted));
                found.is_some_and(|found| {
                    let found = definition.refreshed(&wanted, found);
                    wanted.entries().all(|(name, _)| !definition.differs(name, &wanted, &found))
                })
            }
            // Each API words "it is gone already" in its own way.
            Operation::Delete => matches!(generic.hooks.read(generic, cx, &wanted).await, Ok(None)),
            _ => false,
        };
        if is_done {
            return Ok(());
        }
        let blamed = definition.table.fields().iter().find(|field| error.parameters().contains_key(field.api_key()));
        let verb = format!("{:?}", self.operation).to_lowercase();
        let diagnostic = Diagnostic::from(error).context(format!("Could not {verb} {name}"));
        Err(match blamed {
            Some(field) => diagnostic.at(&*field.name),
            None => diagnostic,
        })
    }
}
