//! What a handler can reach: the request, its own definition, and what the whole run shares.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pve::transport::Transport;
use pve::{Client, Version};
use tf_plugin::{Call, Diagnostic, Kind, Result, Value};

use super::{AnyHandler, Registration, registration};
use crate::provider::Settings;
use crate::table::{Definition, Flavour};

/// Derefs to the [`Call`], for `cx.warn(..)`, `cx.report(..)`, `cx.progress(..)` and `cx.cancel()`.
#[derive(Clone)]
pub struct Context {
    pub(super) call: Call,
    pub(super) run: Option<Arc<Run>>,
    pub(super) registration: &'static Registration,
}

/// One configured provider, which lives for one plan or one apply.
pub(super) struct Run {
    settings: Settings,
    transport: Option<Arc<dyn Transport>>,
    client: OnceLock<pve::Result<Client>>,
    shared: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Run {
    pub fn new(settings: Settings, transport: Option<Arc<dyn Transport>>) -> Self {
        Self { settings, transport, client: OnceLock::new(), shared: Mutex::default() }
    }

    pub fn client(&self) -> pve::Result<Client> {
        let connect = || match self.transport.clone() {
            Some(transport) => Client::with_transport(self.settings.client.clone(), transport),
            None => Client::new(self.settings.client.clone()),
        };
        self.client.get_or_init(connect).clone()
    }
}

impl Context {
    /// False while planning with a provider block whose values are not known yet. Only plan hooks need to ask.
    pub fn is_configured(&self) -> bool {
        self.run.is_some()
    }

    /// The run's client, which heeds Ctrl-C. It connects with its first request.
    pub fn client(&self) -> Result<Client> {
        Ok(self.run()?.client()?.with_cancel(self.cancel().clone()))
    }

    pub fn settings(&self) -> Result<&Settings> {
        Ok(&self.run()?.settings)
    }

    /// The one `T` that all resources of this run share.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        let mut shared = self.run()?.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = shared.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        Ok(entry.clone().downcast().expect("entries are keyed by their type"))
    }

    pub fn definition(&self) -> &'static Definition {
        self.registration.definition()
    }

    /// The type's current name, even if the user wrote its old one.
    pub fn type_name(&self) -> &'static str {
        self.registration.name
    }

    /// What the resource type `name` makes of `state` as an identity, in full; or null.
    pub fn identity_as(&self, name: &str, state: &Value) -> Value {
        match registration(Kind::Resource, name).map(Registration::handler) {
            Some(AnyHandler::Resource(resource)) => resource.identity(state),
            _ => Value::Null,
        }
    }

    /// Refuses `feature` by name unless the connected Proxmox VE is at least `needed`.
    pub async fn require(&self, needed: Version, feature: &str) -> Result<()> {
        let found = self.client()?.version().await?;
        if found >= needed {
            return Ok(());
        }
        let spelled = |Version(major, minor, patch)| match needed.2 {
            0 => format!("{major}.{minor}"),
            _ => format!("{major}.{minor}.{patch}"),
        };
        Err(Diagnostic::error(
            format!("{feature} needs Proxmox VE {}", spelled(needed)),
            format!("The cluster runs {}. Upgrade it, or remove {feature} from the configuration.", spelled(found)),
        ))
    }

    /// Refuses each field that `object` uses and whose `since` the connected Proxmox VE does not meet.
    pub async fn require_fields(&self, object: &Value) -> Result<()> {
        let mut pending = vec![(&self.definition().table, object)];
        while let Some((table, object)) = pending.pop() {
            for field in table.fields() {
                let value = &object[&*field.name];
                if !value.is_set() || *value == field.default {
                    continue;
                }
                // Outside SDKv2, a `false` or `0` that is written out is sent like any other value.
                let is_sent = self.definition().flavour == Flavour::Framework
                    && matches!(value, Value::Bool(_) | Value::Number(_))
                    && !field.api.zero_means_unset;
                if let Some(needed) = field.api.since.filter(|_| is_sent || !value.is_zero()) {
                    self.require(needed, &field.name).await?;
                }
                if let Some(inner) = field.shape.table() {
                    pending.extend(field.shape.leaves(value).into_iter().map(|object| (inner, object)));
                }
            }
        }
        Ok(())
    }

    fn run(&self) -> Result<&Run> {
        self.run.as_deref().ok_or_else(|| {
            Diagnostic::error(
                format!("{} needs a provider block that is known", self.type_name()),
                "The provider block uses values that are known only after apply. Create what it depends on first, \
                 with -target, or add depends_on to put this off until then.",
            )
        })
    }
}

impl Deref for Context {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

/// However a request ends, it carries the client's warnings, such as a new SSH host key, to the user.
impl Drop for Context {
    fn drop(&mut self) {
        let client = self.run.as_ref().and_then(|run| run.client.get()?.as_ref().ok());
        for warning in client.into_iter().flat_map(Client::take_warnings) {
            let (summary, detail) = warning.split_once('\n').unwrap_or((&warning, ""));
            self.warn(summary, detail);
        }
    }
}
