//! Plays the CLI in process and without a socket, so that it works on a paused clock.
//!
//! Resources are addressed as `type.name` and configured as JSON, with blocks as lists of objects. A command touches
//! only the addresses that it is given, and starts a fresh provider for its plan and another for its apply.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use pveform::plugin::Pveform;
use tf_plugin::{
    Call, CancellationToken, Change, Diagnostic, Found, ImportKey, Instance, Kind, Plan, Private, Provider, Query,
    Schema,
};

use super::consistency::{assert_valid_plan, keeps_known, through_the_wire};
use super::{Json, Sim, Value, json, merged};

/// In a configuration, stands for a value that is known only after apply.
pub const UNKNOWN: &str = "(unknown)";

pub struct Driver {
    pub sim: Sim,
    /// The provider block.
    pub provider: Json,
    states: Mutex<BTreeMap<String, Instance>>,
    tainted: Mutex<BTreeSet<String>>,
    warnings: Mutex<Vec<Diagnostic>>,
    stop: Mutex<CancellationToken>,
    editor: Arc<Mutex<Option<Editor>>>,
}

type Editor = Box<dyn FnMut(&str, &mut Json) + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    Create,
    Update,
    Replace,
}

#[derive(Debug)]
pub struct Planned {
    pub action: Action,
    pub plan: Plan,
}

/// The errors of a command.
pub struct Failure(pub Vec<Diagnostic>);

type Outcome<T> = Result<T, Failure>;

impl Driver {
    pub fn new(sim: Sim) -> Self {
        Self {
            sim,
            provider: json!({"endpoint": "https://pve.test:8006", "api_token": pve_sim::ROOT_TOKEN}),
            states: Mutex::default(),
            tainted: Mutex::default(),
            warnings: Mutex::default(),
            stop: Mutex::default(),
            editor: Arc::default(),
        }
    }

    /// Merges `settings` into the provider block. A null removes one.
    pub fn with_provider(self, settings: Json) -> Self {
        Self { provider: merged(&self.provider, &settings), ..self }
    }

    /// Logs in with the default password of `root@pam`, in place of the token.
    pub fn as_root(self) -> Self {
        self.with_provider(json!({"api_token": null, "username": "root@pam", "password": "pveform"}))
    }

    /// Applies, demands an empty second plan, and returns the state.
    pub async fn apply(&self, address: &str, config: &Json) -> Value {
        if let Err(failure) = self.try_apply(address, config).await {
            panic!("applying {address} = {config} failed: {failure}");
        }
        self.assert_no_changes(address, config).await;
        self.state(address)
    }

    pub async fn try_apply(&self, address: &str, config: &Json) -> Outcome<Value> {
        self.try_apply_all(&[(address.into(), config.clone())]).await?;
        Ok(self.state(address))
    }

    /// Applies independent resources all at once, in one run.
    pub async fn try_apply_all(&self, resources: &[(String, Json)]) -> Outcome<()> {
        self.try_apply_in_lanes(resources, usize::MAX).await
    }

    /// The same, as with `-parallelism`.
    pub async fn try_apply_in_lanes(&self, resources: &[(String, Json)], lanes: usize) -> Outcome<()> {
        let plans = self.try_plan_all(resources).await?;
        let provider = self.start().await?;
        let applies = resources.iter().zip(plans).map(|((address, _), plan)| self.carry_out(&provider, address, plan));
        all(stream::iter(applies).buffer_unordered(lanes).collect().await).map(drop)
    }

    /// Applies a plan that was made earlier.
    pub async fn apply_saved(&self, address: &str, planned: Planned) -> Outcome<()> {
        self.carry_out(&self.start().await?, address, planned).await
    }

    /// Refreshes and plans. Unlike a real plan, it saves the refreshed state.
    pub async fn plan(&self, address: &str, config: &Json) -> Planned {
        self.try_plan(address, config).await.unwrap()
    }

    pub async fn try_plan(&self, address: &str, config: &Json) -> Outcome<Planned> {
        self.plan_with(&self.start().await?, address, config).await
    }

    pub async fn try_plan_all(&self, resources: &[(String, Json)]) -> Outcome<Vec<Planned>> {
        let provider = self.start().await?;
        all(join_all(resources.iter().map(|(address, config)| self.plan_with(&provider, address, config))).await)
    }

    pub async fn assert_no_changes(&self, address: &str, config: &Json) {
        let Planned { action, plan } = self.plan(address, config).await;
        let names: BTreeSet<_> = plan.prior.entries().chain(plan.planned.entries()).map(|(name, _)| name).collect();
        let changed = names.into_iter().filter(|name| plan.prior[*name] != plan.planned[*name]);
        let changes: Vec<_> =
            changed.map(|name| format!("{name}: {} -> {}", plan.prior[name], plan.planned[name])).collect();
        assert!(action == Action::Nothing, "{address} = {config} plans {action:?}:\n{}", changes.join("\n"));
    }

    /// The refreshed state, which is null if the object is gone.
    pub async fn refresh(&self, address: &str) -> Outcome<Value> {
        self.refresh_with(&self.start().await?, address).await?;
        Ok(self.state(address))
    }

    pub async fn destroy(&self, address: &str) -> Outcome<()> {
        self.try_destroy_all(&[address.to_owned()]).await
    }

    /// Destroys independent resources all at once, in one run.
    pub async fn try_destroy_all(&self, addresses: &[String]) -> Outcome<()> {
        let (planner, provider) = (self.start().await?, self.start().await?);
        let destroy = async |address: &String| {
            let prior = self.refresh_with(&planner, address).await?;
            if prior.state.is_null() {
                return Ok(());
            }
            let plan = self.plan_change(&planner, address, Value::Null, prior);
            self.apply_change(&provider, address, plan.await?).await
        };
        all(join_all(addresses.iter().map(destroy)).await).map(drop)
    }

    pub async fn import(&self, address: &str, id: &str) -> Outcome<Value> {
        self.import_by(address, ImportKey::Id(id.into())).await
    }

    pub async fn import_by(&self, address: &str, key: ImportKey) -> Outcome<Value> {
        let (provider, call) = (self.start().await?, self.call());
        let imported = self.finish(&call, provider.import(&call, type_of(address), key).await)?;
        self.save(address, imported);
        let state = self.refresh_with(&provider, address).await?.state;
        if state.is_null() {
            return Err(Failure(vec![Diagnostic::error("Cannot import non-existent remote object", "")]));
        }
        Ok(state)
    }

    /// Does what a `moved` block between two types does.
    pub async fn move_state(&self, from: &str, to: &str) -> Outcome<()> {
        let (mut instance, call) = (self.instance(from), self.call());
        self.finish(&call, self.start().await?.move_state(&call, type_of(to), type_of(from), &mut instance))?;
        self.forget(from);
        self.save(to, instance);
        Ok(())
    }

    pub async fn data(&self, name: &str, config: &Json) -> Outcome<Value> {
        let (provider, call) = (self.start().await?, self.call());
        let config = self.validated(Kind::DataSource, name, config)?;
        let state = self.finish(&call, provider.read_data(&call, name, config).await)?;
        Ok(through_the_wire(&schema(Kind::DataSource, name), state))
    }

    pub async fn open(&self, name: &str, config: &Json) -> Outcome<Instance> {
        let (provider, call) = (self.start().await?, self.call());
        let config = self.validated(Kind::Ephemeral, name, config)?;
        self.finish(&call, provider.open(&call, name, config).await)
    }

    pub async fn close(&self, name: &str, private: Private) -> Outcome<()> {
        let (provider, call) = (self.start().await?, self.call());
        self.finish(&call, provider.close(&call, name, private).await)
    }

    /// Runs an action, and returns its progress messages.
    pub async fn invoke(&self, name: &str, config: &Json) -> Outcome<Vec<String>> {
        let (sender, progress) = std::sync::mpsc::channel();
        let call = self.call().on_progress(move |message| sender.send(message).unwrap());
        let config = self.validated(Kind::Action, name, config)?;
        self.finish(&call, self.start().await?.invoke(&call, name, config).await)?;
        Ok(progress.try_iter().collect())
    }

    pub async fn list(&self, name: &str, config: &Json) -> Outcome<Vec<Found>> {
        let (provider, call) = (self.start().await?, self.call());
        let query = Query { config: self.validated(Kind::List, name, config)?, full: true, limit: usize::MAX };
        self.finish(&call, provider.list(&call, name, query).await)
    }

    /// From now on, `edit` gets each request, as `GET /version`, and may change the body of its reply.
    pub fn edit_replies(&self, edit: impl FnMut(&str, &mut Json) + Send + 'static) {
        *self.editor.lock().unwrap() = Some(Box::new(edit));
    }

    /// Presses Ctrl-C on the command that is running.
    pub fn interrupt(&self) {
        std::mem::take(&mut *self.stop.lock().unwrap()).cancel();
    }

    /// The warnings since this was last called, each as its summary and detail.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap().drain(..).map(|warning| warning.to_string()).collect()
    }

    /// Null if there is none.
    pub fn state(&self, address: &str) -> Value {
        self.instance(address).state
    }

    pub fn instance(&self, address: &str) -> Instance {
        self.states.lock().unwrap().get(address).cloned().unwrap_or_default()
    }

    pub fn save(&self, address: &str, mut instance: Instance) {
        instance.state = through_the_wire(&schema(Kind::Resource, type_of(address)), instance.state);
        self.states.lock().unwrap().insert(address.into(), instance);
    }

    /// Like `state rm`.
    pub fn forget(&self, address: &str) {
        self.states.lock().unwrap().remove(address);
    }

    pub fn is_tainted(&self, address: &str) -> bool {
        self.tainted.lock().unwrap().contains(address)
    }

    async fn start(&self) -> Outcome<Pveform> {
        let (sim, editor) = (self.sim.clone(), self.editor.clone());
        let provider = Pveform::with_transport(pve::transport::from_fn(move |request| {
            let (sim, editor) = (sim.clone(), editor.clone());
            let lost = |_| pve::Error::new(pve::Kind::OutcomeUnknown, "the connection broke");
            async move {
                let path = request.uri().path().trim_start_matches("/api2/json");
                let line = format!("{} {path}", request.method());
                let mut reply = sim.handle(request).await.map_err(lost)?;
                if let Some(edit) = editor.lock().unwrap().as_mut()
                    && let Ok(mut body) = serde_json::from_slice(reply.body())
                {
                    edit(&line, &mut body);
                    *reply.body_mut() = body.to_string().into();
                }
                Ok(reply)
            }
        }));
        let (config, call) = (self.validated(Kind::Provider, "", &self.provider)?, self.call());
        self.finish(&call, provider.configure(&call, config))?;
        Ok(provider)
    }

    pub fn validated(&self, kind: Kind, name: &str, config: &Json) -> Outcome<Value> {
        let (config, call) = (through_the_wire(&schema(kind, name), with_unknowns(config.into())), self.call());
        self.finish(&call, Pveform::default().validate(&call, kind, name, &config))?;
        Ok(config)
    }

    async fn refresh_with(&self, provider: &Pveform, address: &str) -> Outcome<Instance> {
        let (mut instance, call) = (self.instance(address), self.call());
        if instance.state.is_set() {
            self.finish(&call, provider.read(&call, type_of(address), &mut instance).await)?;
            assert!(!instance.state.has_unknown(), "a read returned an unknown value");
            self.save(address, instance);
        }
        Ok(self.instance(address))
    }

    async fn plan_with(&self, provider: &Pveform, address: &str, config: &Json) -> Outcome<Planned> {
        let config = self.validated(Kind::Resource, type_of(address), config)?;
        let prior = self.refresh_with(provider, address).await?;
        let plan = self.plan_change(provider, address, config.clone(), prior).await?;
        let forced = plan.replace.iter().any(|path| plan.prior.at(path) != plan.planned.at(path));
        if plan.prior.is_set() && (forced || self.is_tainted(address)) {
            let fresh = Instance { state: Value::Null, private: plan.private };
            let second = self.plan_change(provider, address, config, fresh).await?;
            return Ok(Planned {
                action: Action::Replace,
                plan: Plan { prior: plan.prior, replace: plan.replace, ..second },
            });
        }
        let action = match &plan.prior {
            Value::Null => Action::Create,
            prior if *prior == plan.planned => Action::Nothing,
            _ => Action::Update,
        };
        Ok(Planned { action, plan })
    }

    async fn plan_change(&self, provider: &Pveform, address: &str, config: Value, prior: Instance) -> Outcome<Plan> {
        let (name, call) = (type_of(address), self.call());
        let mut plan = Plan { config, prior: prior.state, private: prior.private, ..Plan::default() };
        self.finish(&call, provider.plan(&call, name, &mut plan).await)?;
        let schema = schema(Kind::Resource, name);
        plan.planned = through_the_wire(&schema, plan.planned);
        if !plan.legacy {
            assert_valid_plan(&schema, &plan.config, &plan.prior, &plan.planned);
        }
        Ok(plan)
    }

    async fn carry_out(&self, provider: &Pveform, address: &str, Planned { action, plan }: Planned) -> Outcome<()> {
        if action == Action::Nothing {
            return Ok(());
        }
        if action == Action::Replace {
            let Instance { state: prior, private } = self.instance(address);
            self.apply_change(provider, address, Plan { prior, private, ..Plan::default() }).await?;
        }
        let prior = if action == Action::Update { self.instance(address) } else { Instance::default() };
        let last = self.plan_change(provider, address, plan.config, prior).await?;
        assert!(
            keeps_known(&plan.planned, &last.planned),
            "inconsistent final plan:\n{}\n{}",
            plan.planned,
            last.planned
        );
        self.apply_change(provider, address, last).await
    }

    async fn apply_change(&self, provider: &Pveform, address: &str, plan: Plan) -> Outcome<()> {
        let Plan { config, prior, planned, private, .. } = plan;
        let creates = prior.is_null();
        let mut change = Change { config, state: prior.clone(), prior, planned: planned.clone(), private };
        let call = self.call();
        let outcome = self.finish(&call, provider.apply(&call, type_of(address), &mut change).await);
        if outcome.is_ok() {
            assert!(keeps_known(&planned, &change.state), "inconsistent result:\n{planned}\n{}", change.state);
        }
        if change.state.is_null() {
            self.tainted.lock().unwrap().remove(address);
        } else if creates && outcome.is_err() {
            self.tainted.lock().unwrap().insert(address.into());
        }
        self.save(address, Instance { state: change.state.without_unknowns(), private: change.private });
        outcome
    }

    fn call(&self) -> Call {
        Call::new(self.stop.lock().unwrap().clone())
    }

    fn finish<T>(&self, call: &Call, result: tf_plugin::Result<T>) -> Outcome<T> {
        let value = result.map_err(|error| call.report(error));
        let (errors, warnings): (Vec<_>, _) = call.take_diagnostics().into_iter().partition(Diagnostic::is_error);
        self.warnings.lock().unwrap().extend(warnings);
        value.ok().filter(|_| errors.is_empty()).ok_or(Failure(errors))
    }
}

impl Failure {
    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.to_string().contains(text), "{text:?} is not in:\n{self}");
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|error| writeln!(f, "{error}"))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn all<T>(outcomes: Vec<Outcome<T>>) -> Outcome<Vec<T>> {
    let mut errors = Vec::new();
    let values =
        outcomes.into_iter().filter_map(|outcome| outcome.map_err(|failure| errors.extend(failure.0)).ok()).collect();
    if errors.is_empty() { Ok(values) } else { Err(Failure(errors)) }
}

fn type_of(address: &str) -> &str {
    address.split('.').next().unwrap()
}

fn schema(kind: Kind, name: &str) -> Arc<Schema> {
    Pveform::default().schema(kind, name).unwrap_or_else(|| panic!("no {kind:?} is called {name}"))
}

fn with_unknowns(value: Value) -> Value {
    match value {
        Value::List(items) => items.into_iter().map(with_unknowns).collect(),
        Value::Map(entries) => Value::object(entries.into_iter().map(|(key, item)| (key, with_unknowns(item)))),
        text if text == UNKNOWN => Value::Unknown,
        known => known,
    }
}
