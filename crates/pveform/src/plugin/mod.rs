//! The provider as the CLI sees it: finds each request's type, lets its table do the common work, and calls its handler.

mod context;
mod handlers;
mod registry;

use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use async_trait::async_trait;
use pve::transport::Transport;
use tf_plugin::{
    Call, Change, Diagnostic, Found, ImportKey, Instance, Kind, Plan, Private, Query, Result, Schema, Value,
};

pub use context::Context;
use context::Run;
pub use handlers::{Action, DataSource, Ephemeral, Handler, Lister, Resource};
use registry::AnyHandler;
pub use registry::{Registration, registration, registrations};

use crate::provider;
use crate::table::{Definition, Flavour};

static PROVIDER_BLOCK: LazyLock<Definition> = LazyLock::new(provider::definition);

#[derive(Default)]
pub struct Pveform {
    /// Empty until the provider block is wholly known.
    run: RwLock<Option<Arc<Run>>>,
    transport: Option<Arc<dyn Transport>>,
}

impl Pveform {
    /// A provider that sends its requests through `transport`, and ignores the environment.
    pub fn with_transport(transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..Self::default() }
    }

    /// A provider that a command has configured, with the client that it will use.
    pub fn with_settings(settings: provider::Settings) -> pve::Result<(Self, pve::Client)> {
        let run = Run::new(settings, None);
        let client = run.client()?;
        let provider = Self { run: RwLock::new(Some(Arc::new(run))), transport: None };
        Ok((provider, client))
    }

    fn find(&self, call: &Call, kind: Kind, name: &str) -> Result<(&'static AnyHandler, Context)> {
        let registration = registration(kind, name).ok_or_else(|| unknown_type(name))?;
        let run = self.run.read().unwrap_or_else(PoisonError::into_inner).clone();
        Ok((registration.handler(), Context { call: call.clone(), run, registration }))
    }

    fn resource(&self, call: &Call, name: &str) -> Result<(&'static dyn Resource, Context)> {
        match self.find(call, Kind::Resource, name)? {
            (AnyHandler::Resource(resource), cx) => Ok((resource.as_ref(), cx)),
            _ => Err(unknown_type(name)),
        }
    }
}

#[async_trait]
impl tf_plugin::Provider for Pveform {
    fn names(&self, kind: Kind) -> Vec<String> {
        registry::names(if kind == Kind::Identity { Kind::Resource } else { kind })
    }

    fn schema(&self, kind: Kind, name: &str) -> Option<Arc<Schema>> {
        match kind {
            Kind::Provider => Some(Arc::new(PROVIDER_BLOCK.schema())),
            Kind::Identity => {
                let identity = registration(Kind::Resource, name)?.definition().identity.as_ref()?;
                Some(identity.schema(Flavour::Framework).clone())
            }
            _ => Some(registration(kind, name)?.schema(name)),
        }
    }

    fn identity(&self, name: &str, state: &Value) -> Value {
        match (self.schema(Kind::Identity, name), self.resource(&Call::default(), name)) {
            (Some(schema), Ok((resource, _))) => schema.conform(resource.identity(state)),
            _ => Value::Null,
        }
    }

    fn validate(&self, call: &Call, kind: Kind, name: &str, config: &Value) -> Result<()> {
        if kind == Kind::Provider {
            PROVIDER_BLOCK.table.validate(call, config);
            return Ok(());
        }
        let registration = registration(kind, name).ok_or_else(|| unknown_type(name))?;
        if let Some(advice) = registration.deprecation(name) {
            call.warn(format!("{name} is deprecated"), advice);
        }
        let table = &registration.definition().table;
        table.validate(call, config);
        if call.has_errors() {
            return Ok(());
        }
        registration.common().validate(call, &table.canonical(config.clone()))
    }

    fn configure(&self, call: &Call, config: Value) -> Result<()> {
        let env = |name: &str| std::env::var(name).ok().filter(|_| self.transport.is_none());
        let run = if config.has_unknown() {
            None
        } else {
            let settings = provider::settings(call, &PROVIDER_BLOCK.table.canonical(config), &env)?;
            Some(Arc::new(Run::new(settings, self.transport.clone())))
        };
        *self.run.write().unwrap_or_else(PoisonError::into_inner) = run;
        Ok(())
    }

    fn upgrade(&self, name: &str, state: Value) -> Value {
        match self.resource(&Call::default(), name) {
            Ok((resource, _)) => resource.upgrade(state),
            Err(_) => state,
        }
    }

    fn configuration(&self, name: &str, state: &Value) -> Value {
        let Ok((resource, cx)) = self.resource(&Call::default(), name) else {
            return Value::Null;
        };
        let mut config = cx.definition().configuration(state);
        resource.tidy(&mut config, state);
        config
    }

    fn move_state(&self, call: &Call, name: &str, source: &str, instance: &mut Instance) -> Result<()> {
        let (resource, cx) = self.resource(call, name)?;
        if registration(Kind::Resource, source).is_some_and(|source| source.name == cx.type_name()) {
            return Ok(());
        }
        resource.move_from(&cx, source, instance)
    }

    async fn read(&self, call: &Call, name: &str, instance: &mut Instance) -> Result<()> {
        let (resource, cx) = self.resource(call, name)?;
        if cx.is_configured() {
            let definition = cx.definition();
            let prior = definition.table.canonical(instance.state.clone());
            let found = resource.read(&cx, &prior, &mut instance.private).await?;
            instance.state = found.map(|found| definition.refreshed(&instance.state, found)).into();
        }
        Ok(())
    }

    async fn plan(&self, call: &Call, name: &str, plan: &mut Plan) -> Result<()> {
        let (resource, cx) = self.resource(call, name)?;
        cx.definition().plan(plan);
        if plan.config.is_null() {
            return resource.plan_destroy(&cx, plan).await;
        }
        resource.plan(&cx, plan).await?;
        // The CLI plans again just before it applies, so this also comes before any write.
        if cx.is_configured() && plan.planned != plan.prior {
            cx.require_fields(&plan.config).await?;
        }
        Ok(())
    }

    async fn apply(&self, call: &Call, name: &str, change: &mut Change) -> Result<()> {
        let (resource, cx) = self.resource(call, name)?;
        let table = &cx.definition().table;
        let planned = change.planned.clone();
        for value in [&mut change.config, &mut change.prior, &mut change.planned] {
            *value = table.canonical(std::mem::take(value));
        }
        if planned.is_null() {
            resource.delete(&cx, &change.prior, &change.private).await?;
        } else if change.prior.is_null() {
            resource.create(&cx, change).await?;
        } else {
            resource.update(&cx, change).await?;
        }
        if !call.has_errors() {
            change.state = table.settle(planned, &change.state);
        }
        Ok(())
    }

    async fn import(&self, call: &Call, name: &str, key: ImportKey) -> Result<Instance> {
        let (resource, cx) = self.resource(call, name)?;
        let id = match key {
            ImportKey::Id(id) => id,
            ImportKey::Identity(identity) => resource.import_id(&identity),
        };
        let mut private = Private::default();
        let state = resource.import(&cx, id.trim(), &mut private).await?;
        Ok(Instance { state, private })
    }

    async fn read_data(&self, call: &Call, name: &str, config: Value) -> Result<Value> {
        let (AnyHandler::DataSource(source), cx) = self.find(call, Kind::DataSource, name)? else {
            return Err(unknown_type(name));
        };
        Ok(overlay(source.read(&cx, &prepared(&cx, &config)).await?, &config))
    }

    async fn open(&self, call: &Call, name: &str, config: Value) -> Result<Instance> {
        let (AnyHandler::Ephemeral(ephemeral), cx) = self.find(call, Kind::Ephemeral, name)? else {
            return Err(unknown_type(name));
        };
        let mut private = Private::default();
        let result = ephemeral.open(&cx, &prepared(&cx, &config), &mut private).await?;
        Ok(Instance { state: overlay(result, &config), private })
    }

    async fn close(&self, call: &Call, name: &str, private: Private) -> Result<()> {
        let (AnyHandler::Ephemeral(ephemeral), cx) = self.find(call, Kind::Ephemeral, name)? else {
            return Err(unknown_type(name));
        };
        ephemeral.close(&cx, &private).await
    }

    async fn invoke(&self, call: &Call, name: &str, config: Value) -> Result<()> {
        let (AnyHandler::Action(action), cx) = self.find(call, Kind::Action, name)? else {
            return Err(unknown_type(name));
        };
        action.invoke(&cx, &prepared(&cx, &config)).await
    }

    async fn list(&self, call: &Call, name: &str, query: Query) -> Result<Vec<Found>> {
        let (AnyHandler::Lister(lister), cx) = self.find(call, Kind::List, name)? else {
            return Err(unknown_type(name));
        };
        lister.list(&cx, &Query { config: prepared(&cx, &query.config), ..query }).await
    }
}

/// `config` with its defaults, in its standard spelling.
fn prepared(cx: &Context, config: &Value) -> Value {
    let table = &cx.definition().table;
    table.canonical(table.with_defaults(config.or(&Value::empty()).clone()))
}

fn overlay(result: Value, config: &Value) -> Value {
    config.entries().fold(result, |result, (name, value)| result.with(name, value))
}

fn unknown_type(name: &str) -> Diagnostic {
    Diagnostic::error(format!("Unknown type {name}"), "This version of pveform does not have it.")
}
