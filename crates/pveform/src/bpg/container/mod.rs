//! `proxmox_virtual_environment_container`: bpg's way of describing a container.

mod identity;
mod mounts;
mod network;
mod origin;
mod table;
mod volumes;

use std::time::Duration;

use pve::VmId;
use pve_guest::{AddressWait, Addresses, Disposal, Kind, Observed, Place, Power, Restart, Spec, Timeouts, Want, keys};

use super::placement::{self, silence};
use crate::guest::binding::{self, Silence};
use crate::guest::fields::seconds;
use crate::guest::{Creation, Dialect, Finder, Guest, Memory, Names};
use crate::prelude::*;

/// How long a container that is being restarted gets to shut down, at the least.
const RESTART_PATIENCE: Duration = Duration::from_secs(300);

pub fn types() -> Vec<Registration> {
    let name = "proxmox_virtual_environment_container";
    vec![Registration::resource(name, || Guest::new(Container)), Registration::list(name, || Finder::new(Container))]
}

pub struct Container;

impl Dialect for Container {
    fn kind(&self) -> Kind {
        Kind::Container
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "node_name",
            pool: "pool_id",
            tags: "tags",
            addresses: &["ipv4", "ipv6"],
            harmless: &["description", "tags", "pool_id", "hook_script_file_id"],
        }
    }

    fn definition(&self) -> Definition {
        table::definition()
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        network::validate(call, config);
        identity::validate(config)
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        placement::identify(state, place)
    }

    fn adjust(&self, cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        placement::plan_id(plan);
        placement::plan_clone(plan, memory);
        placement::plan_node(cx, plan, memory);
        origin::adjust(plan, memory)?;
        if silence(&plan.planned) == Silence::Untouched {
            let table = &cx.definition().table;
            binding::leave_untouched(table, &plan.config, &plan.prior, &mut plan.planned);
        }
        placement::plan_emptied(plan, &["tags", "environment_variables"]);
        identity::adjust(plan);
        network::adjust(plan);
        volumes::adjust_root(plan);
        mounts::adjust(cx.definition(), plan)?;
        volumes::forget_names(plan);
        placement::plan_template(plan)
    }

    fn creation(&self, planned: &Value, config: &Value) -> Result<Creation> {
        Ok(Creation {
            node: planned["node_name"].text().to_owned(),
            id: placement::wanted_id(&planned["vm_id"]),
            origin: origin::origin(planned, config)?,
            reboot: None,
        })
    }

    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec> {
        let mut spec = Spec {
            node: state["node_name"].non_empty().map(str::to_owned),
            pool: match state["pool_id"].non_empty() {
                Some(pool) => Want::Set(pool.to_owned()),
                None if earlier["pool_id"].is_zero() => Want::Keep,
                None => Want::Absent,
            },
            template: state["template"].is_true(),
            power: state["started"].as_bool().map(Power::from),
            ..Spec::default()
        };
        binding::lower(table, state, earlier, silence(state), &mut spec)?;
        identity::lower(table, state, earlier, &mut spec)?;
        network::lower(table, state, earlier, &mut spec)?;
        volumes::lower(table, state, earlier, &mut spec)?;
        Ok(spec)
    }

    fn complete(&self, spec: &mut Spec, prior: &Value, planned: &Value, _config: &Value, _id: Option<VmId>) {
        origin::complete(spec, prior, planned);
        network::complete(spec, prior, planned);
        // Without this key, bpg would plan to remove a `console` block at every run after a switch back.
        spec.spelled_out.extend(prior.is_null().then_some("console"));
        // As with bpg, these stay pending unless something else restarts the container.
        let remounts = prior["disk"][0]["mount_options"].items() != planned["disk"][0]["mount_options"].items();
        let patient = ["features", "arch"].into_iter().chain((!remounts).then_some("rootfs"));
        spec.restart = Restart::Allowed { except_for: patient.map(str::to_owned).collect() };
    }

    fn adopts(&self, prior: &Value, planned: &Value) -> bool {
        silence(prior) == Silence::Default && silence(planned) != Silence::Default
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let mut state = binding::lift(table, guest, shape, silence(shape));
        identity::lift(table, guest, shape, &mut state, everything);
        network::lift(table, guest, shape, &mut state);
        volumes::lift(table, guest, &mut state, everything);
        if everything || !shape["pool_id"].is_zero() {
            state.set("pool_id", guest.pool.as_deref().unwrap_or_default());
        }
        if silence(shape) == Silence::Default || shape["unprivileged"].is_true() {
            state.set("unprivileged", guest.is_set("unprivileged"));
        }
        state.set("template", guest.is_set("template"));
        state.set("started", guest.running);
        state
    }

    fn widen(&self, prior: &Value, planned: &Value) -> Value {
        mounts::widen(prior, planned)
    }

    fn timeouts(&self, _cx: &Context, state: &Value) -> Timeouts {
        let limit = |name: &str| seconds(&state[name]);
        Timeouts {
            create: limit("timeout_create"),
            clone: limit("timeout_clone"),
            start: limit("timeout_start"),
            shutdown: limit("timeout_delete"),
            unanswered_shutdown: RESTART_PATIENCE,
            ..Timeouts::all(limit("timeout_update"))
        }
    }

    fn disposal(&self, _state: &Value, _guest: &Observed) -> Disposal {
        Disposal { at_once: false, purge: true, sweep: false }
    }

    fn address_wait(&self, state: &Value, _config: &Value, _guest: &Observed) -> Option<AddressWait> {
        Some(network::address_wait(state))
    }

    fn show_addresses(&self, state: &mut Value, _guest: &Observed, addresses: Option<&Addresses>) {
        network::show_addresses(state, addresses);
    }

    fn attribute(&self, table: &Table, _state: &Value, key: &str) -> Option<String> {
        match keys::family(key) {
            "mp" => Some("mount_point".to_owned()),
            _ => binding::attribute(table, key),
        }
    }
}

/// The entry at a dotted `path` of the container's table.
fn entry<'a>(table: &'a Table, path: &str) -> &'a Field {
    table.field(path).expect("the path is in the container's table")
}

/// The table of the block at `path`.
fn inner<'a>(table: &'a Table, path: &str) -> &'a Table {
    entry(table, path).shape.table().unwrap_or(table)
}

/// Sets one attribute of `initialization`, and adds that block if it then says anything.
fn set_initialization(state: &mut Value, name: &str, value: Value) {
    match state.items_mut("initialization") {
        [block] => block.set(name, value),
        _ if value.is_zero() => {}
        _ => state.set("initialization", [Value::empty().with(name, value)]),
    }
}
