//! The life cycle that every guest resource shares.
//!
//! A [`Dialect`] only translates between its state and the engine's terms. Every request, wait and ordering is here or
//! in `pve-guest`.

mod adopt;
mod apply;
pub mod binding;
pub mod fields;
mod ha;
pub mod hardware;
mod memory;
mod plan;
mod refresh;

use std::time::Duration;

use pve::VmId;
use pve_guest::{AddressWait, Addresses, Disposal, Guests, Kind, Observed, Origin, Place, Problem, Spec, Timeouts};

pub use adopt::{Finder, identity};
pub use memory::Memory;

use crate::prelude::*;

/// The resource that a dialect describes.
pub struct Guest(Box<dyn Dialect>);

impl Guest {
    pub fn new(dialect: impl Dialect + 'static) -> Self {
        Self(Box::new(dialect))
    }
}

/// How a new guest comes into being.
pub struct Creation {
    pub node: String,
    pub id: Option<VmId>,
    pub origin: Origin,
    /// Restart it once its first boot is over, waiting this long at most for that.
    pub reboot: Option<Duration>,
}

/// The top-level attributes that the shared life cycle reads.
pub struct Names {
    pub node: &'static str,
    pub pool: &'static str,
    /// A list or set, if the dialect has one.
    pub tags: &'static str,
    /// The outputs that are unknown whenever the guest's addresses may change.
    pub addresses: &'static [&'static str],
    /// Attributes that no running guest is restarted for, whatever their values turn out to be.
    pub harmless: &'static [&'static str],
}

/// One peer's way of describing one kind of guest. All values arrive in their standard spelling, except a plan's.
pub trait Dialect: Send + Sync {
    fn kind(&self) -> Kind;
    fn names(&self) -> &'static Names;
    fn definition(&self) -> Definition;

    /// Checks what the table cannot. Any value may be unknown.
    fn validate(&self, _call: &Call, _config: &Value) -> Result<()> {
        Ok(())
    }

    /// Where the guest in `state` was last seen.
    fn place(&self, state: &Value) -> Result<Place> {
        let id = state["id"].to_string().parse()?;
        Ok(Place { kind: self.kind(), id, node: state[self.names().node].text().to_owned() })
    }

    /// `state` with the attributes that say which guest it is, and where.
    fn identify(&self, state: Value, place: &Place) -> Value;

    fn import(&self, id: &str) -> Result<Place> {
        let malformed = || {
            Diagnostic::error(
                format!("{id:?} is not an import id"),
                "Write the node and the guest's id, as in pve/100.",
            )
        };
        let (node, id) = id.split_once('/').ok_or_else(malformed)?;
        Ok(Place { kind: self.kind(), id: id.parse().map_err(|_| malformed())?, node: node.trim().to_owned() })
    }

    /// Takes out of a generated configuration what Proxmox made up for the guest `id`, and no user would write.
    fn tidy(&self, _config: &mut Value, _id: VmId) {}

    /// Reshapes a saved state that an older release of the peer wrote. It conforms to no schema yet.
    fn upgrade(&self, state: Value) -> Value {
        state
    }

    /// Adjusts the table's plan: what is replaced, adopted or unknown. It is in the user's spelling.
    fn adjust(&self, _cx: &Context, _plan: &mut Plan, _memory: &Memory) -> Result<()> {
        Ok(())
    }

    /// Marks as unknown what the engine's `steps` will change, besides the addresses.
    fn foresee(&self, _plan: &mut Plan, _steps: &pve_guest::Plan) {}

    fn creation(&self, planned: &Value, config: &Value) -> Result<Creation>;

    /// Whether a guest that already has the wanted id is taken over, where it would be an error.
    fn recycles(&self, _planned: &Value) -> bool {
        false
    }

    /// The attributes that hold the guest's HA state and group, if the dialect has them.
    fn ha_names(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Whether `state` tells of pending changes, which a refresh then has to look for in a container too.
    fn shows_pending(&self, _state: &Value) -> bool {
        false
    }

    /// Everything that `state` asks of a guest. `earlier` is the state before it, or null: what that managed is
    /// managed still.
    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec>;

    /// Finishes the spec of a create or an update, with what only the configuration says or the guest's id gives.
    /// `prior` is null for a create, and `id` is `None` until the guest has one.
    fn complete(&self, _spec: &mut Spec, _prior: &Value, _planned: &Value, _config: &Value, _id: Option<VmId>) {}

    /// Whether `planned` takes over a guest that it did not make, so that what it does not name is to be kept.
    fn adopts(&self, _prior: &Value, _planned: &Value) -> bool {
        false
    }

    /// The state of `guest`. `shape` is the state or plan that says what is shown and holds what cannot be read.
    /// An import has no shape to speak of, and shows `everything`.
    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value;

    /// The shape after a failed update: `prior`, with room for whatever of `planned` came to exist.
    fn widen(&self, prior: &Value, _planned: &Value) -> Value {
        prior.clone()
    }

    fn timeouts(&self, cx: &Context, state: &Value) -> Timeouts;
    /// The longest that a refresh of the guest may take, if the dialect has such a limit.
    fn read_limit(&self, _state: &Value) -> Option<Duration> {
        None
    }

    fn disposal(&self, state: &Value, guest: &Observed) -> Disposal;

    /// What to wait for, or `None` if the guest is not to be asked. `config` is null outside an apply.
    fn address_wait(&self, _state: &Value, _config: &Value, _guest: &Observed) -> Option<AddressWait> {
        None
    }

    /// How long to wait for cloud-init to finish in a guest that has been started, if at all.
    fn cloud_init_wait(&self, _state: &Value) -> Option<Duration> {
        None
    }

    /// Sets the address outputs. `addresses` is `None` if the guest reports none.
    fn show_addresses(&self, _state: &mut Value, _guest: &Observed, _addresses: Option<&Addresses>) {}

    /// The attribute behind one of the engine's keys, as a dotted path.
    fn attribute(&self, table: &Table, _state: &Value, key: &str) -> Option<String> {
        binding::attribute(table, key)
    }
}

impl Handler for Guest {
    fn definition(&self) -> Definition {
        self.0.definition()
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        self.0.validate(call, config)
    }
}

#[async_trait]
impl Resource for Guest {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        Operation::new(self, cx).plan(plan).await
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        Operation::new(self, cx).create(change).await
    }

    async fn read(&self, cx: &Context, state: &Value, private: &mut Private) -> Result<Option<Value>> {
        Operation::new(self, cx).read(state, private).await
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        Operation::new(self, cx).update(change).await
    }

    async fn delete(&self, cx: &Context, state: &Value, private: &Private) -> Result<()> {
        Operation::new(self, cx).delete(state, private).await
    }

    fn upgrade(&self, state: Value) -> Value {
        self.0.upgrade(state)
    }

    async fn import(&self, cx: &Context, id: &str, private: &mut Private) -> Result<Value> {
        Memory { imported: true, ..Memory::default() }.store(private);
        let place = self.place_to_import(cx, id).await?;
        Ok(self.0.identify(Value::empty(), &place))
    }

    fn import_id(&self, identity: &Value) -> String {
        identity["vm_id"].to_string()
    }

    fn identity(&self, state: &Value) -> Value {
        self.identity_of(state)
    }

    fn tidy(&self, config: &mut Value, state: &Value) {
        if let Ok(place) = self.0.place(state) {
            self.0.tidy(config, place.id);
        }
    }

    fn move_from(&self, cx: &Context, source: &str, instance: &mut Instance) -> Result<()> {
        self.take_over(cx, source, instance)
    }
}

/// The engine, for one request of the CLI.
pub fn guests(cx: &Context, timeouts: Timeouts) -> Result<Guests> {
    Ok(Guests::new(cx.client()?, cx.shared()?, timeouts))
}

pub fn pass_on_warnings(cx: &Context, guests: &Guests) {
    for warning in guests.take_warnings() {
        cx.warn(warning.summary, warning.detail);
    }
}

/// One request about one guest.
struct Operation<'a> {
    dialect: &'a dyn Dialect,
    cx: &'a Context,
    table: &'static Table,
    names: &'static Names,
}

impl<'a> Operation<'a> {
    fn new(guest: &'a Guest, cx: &'a Context) -> Self {
        Self { dialect: guest.0.as_ref(), cx, table: &cx.definition().table, names: guest.0.names() }
    }

    fn guests(&self, state: &Value) -> Result<Guests> {
        guests(self.cx, self.dialect.timeouts(self.cx, state))
    }

    /// What an update from `prior` to `planned` asks of the guest.
    fn update_spec(&self, prior: &Value, planned: &Value, config: &Value, memory: &Memory) -> Result<Spec> {
        let adopts = self.dialect.adopts(prior, planned);
        let wanted = self.dialect.lower(self.table, planned, if adopts { &Value::Null } else { prior })?;
        let mut before = self.dialect.lower(self.table, prior, &Value::Null)?;
        // An import shows everything, also what no configuration ever named.
        if memory.imported {
            before.volumes.retain(|slot, _| wanted.volumes.contains_key(slot));
        }
        if adopts {
            before.forget_all_but(&wanted);
        }
        let mut spec = wanted.since(&before);
        self.dialect.complete(&mut spec, prior, planned, config, Some(self.dialect.place(prior)?.id));
        Ok(spec)
    }

    /// The attribute behind `key` in words, with the key beside it where that says more.
    fn describe(&self, state: &Value, key: &str) -> String {
        match self.dialect.attribute(self.table, state, key) {
            Some(attribute) if pve_guest::keys::index(key).is_some() => {
                format!("{attribute} ({key})")
            }
            Some(attribute) => attribute,
            None => key.to_owned(),
        }
    }

    fn diagnostic(&self, state: &Value, problem: Problem) -> Diagnostic {
        let attribute = self.dialect.attribute(self.table, state, &problem.key).unwrap_or_default();
        let diagnostic = Diagnostic::error(problem.summary, problem.detail);
        match attribute.split('.').next().filter(|name| !name.is_empty()) {
            Some(name) => diagnostic.at(name),
            None => diagnostic,
        }
    }

    fn pass_on_warnings(&self, guests: &Guests) {
        pass_on_warnings(self.cx, guests);
    }
}
