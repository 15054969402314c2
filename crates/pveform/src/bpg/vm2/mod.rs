//! bpg's two newer VM types: `proxmox_vm`, which owns all that it can describe, and `proxmox_cloned_vm`, which manages
//! only what it declares.

mod lookup;
mod settings;
mod slots;
mod table;

use std::time::Duration;

use pve::VmId;
use pve_guest::{CloneSource, Disposal, Kind, Observed, Origin, Place, Power, Restart, Spec, Timeouts, Want, keys};

use super::placement;
use crate::guest::fields::duration;
use crate::guest::{Creation, Dialect, Guest, Memory, Names, binding};
use crate::prelude::*;

const OLD_NAME: &str = "proxmox_virtual_environment_vm2";

pub fn types() -> Vec<Registration> {
    vec![
        Registration::resource("proxmox_vm", || Guest::new(Vm::Blank)).with_old_name(OLD_NAME),
        Registration::resource("proxmox_cloned_vm", || Guest::new(Vm::Cloned)).with_long_name(),
        Registration::data_source("proxmox_vm", || lookup::VmLookup).with_old_name(OLD_NAME),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Vm {
    Blank,
    Cloned,
}

/// One of `timeouts`, or else that many minutes.
fn limit(state: &Value, operation: &str, minutes: u64) -> Duration {
    duration(state["timeouts"][operation].text()).unwrap_or(Duration::from_secs(minutes * 60))
}

impl Dialect for Vm {
    fn kind(&self) -> Kind {
        Kind::Vm
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "node_name",
            pool: "",
            tags: "tags",
            addresses: &[],
            // Neither type ever restarts a VM.
            harmless: &["cdrom", "cpu", "description", "disk", "memory", "name", "network", "rng", "tags", "vga"],
        }
    }

    fn definition(&self) -> Definition {
        match self {
            Self::Blank => table::blank(),
            Self::Cloned => table::cloned(),
        }
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        slots::validate(config)
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        state.with("id", place.id.get()).with("node_name", &place.node)
    }

    fn adjust(&self, cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        if *self == Self::Cloned && plan.prior.is_null() && plan.config["clone"].is_null() {
            let detail = "Set clone = { source_vm_id = ... }. Only an imported VM does without.";
            return Err(Diagnostic::error("A new clone needs a source", detail).at("clone"));
        }
        if plan.prior["clone"]["source_vm_id"].is_null() || plan.planned["clone"].is_null() {
            placement::spare(plan, "clone");
        }
        placement::plan_node(cx, plan, memory);
        placement::plan_template(plan)
    }

    fn creation(&self, planned: &Value, _config: &Value) -> Result<Creation> {
        let (clone, node) = (&planned["clone"], planned["node_name"].text());
        let text = |name: &str| clone[name].non_empty().map(str::to_owned);
        let origin = match clone["source_vm_id"].as_i64() {
            None => Origin::Blank,
            Some(id) => Origin::Clone(CloneSource {
                full: clone["full"].as_bool(),
                storage: text("target_datastore"),
                format: text("target_format"),
                snapshot: text("snapshot_name"),
                bandwidth: clone["bandwidth_limit"].as_int(),
                tries: clone["retries"].as_int().unwrap_or(1),
                ..CloneSource::new(Place {
                    kind: Kind::Vm,
                    id: VmId::new(id)?,
                    node: text("source_node_name").unwrap_or(node.to_owned()),
                })
            }),
        };
        Ok(Creation { node: node.to_owned(), id: placement::wanted_id(&planned["id"]), origin, reboot: None })
    }

    fn lower(&self, table: &Table, state: &Value, _earlier: &Value) -> Result<Spec> {
        let pool = state["clone"]["pool_id"].non_empty();
        let mut spec = Spec {
            node: state["node_name"].non_empty().map(str::to_owned),
            pool: pool.map_or(Want::Keep, |pool| Want::Set(pool.to_owned())),
            template: state["template"].is_true(),
            power: state["started"].as_bool().map(Power::from),
            restart: Restart::Refused { because: "this type of resource never restarts a VM".to_owned() },
            ..Spec::default()
        };
        // bpg reads these as they are stored, so it tells a default that is written from one that is left out.
        if *self == Self::Blank {
            spec.spelled_out.extend(["cores", "sockets", "numa", "cpulimit"]);
        }
        settings::lower(table, state, &mut spec)?;
        slots::lower(table, state, &mut spec)?;
        Ok(spec)
    }

    fn adopts(&self, _prior: &Value, _planned: &Value) -> bool {
        *self == Self::Cloned
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let everything = everything || *self == Self::Blank;
        let mut state = settings::lift(table, guest, shape, everything);
        slots::lift(table, guest, &mut state, everything);
        match self {
            Self::Cloned => state.with("started", guest.running),
            Self::Blank if guest.is_set("template") => state.with("template", true),
            Self::Blank => state.with("template", shape["template"].is_set().then_some(false)),
        }
    }

    fn timeouts(&self, _cx: &Context, state: &Value) -> Timeouts {
        let (create, delete) = (limit(state, "create", 30), limit(state, "delete", 10));
        Timeouts { create, clone: create, shutdown: delete, stop: delete, ..Timeouts::all(limit(state, "update", 30)) }
    }

    fn read_limit(&self, state: &Value) -> Option<Duration> {
        Some(limit(state, "read", 5))
    }

    fn disposal(&self, state: &Value, _guest: &Observed) -> Disposal {
        Disposal {
            at_once: state["stop_on_destroy"].is_true(),
            purge: state["purge_on_destroy"] != false,
            sweep: state["delete_unreferenced_disks_on_destroy"].is_true(),
        }
    }

    fn attribute(&self, table: &Table, state: &Value, key: &str) -> Option<String> {
        match keys::family(key) {
            _ if state["cdrom"][key].is_set() => Some("cdrom".to_owned()),
            _ if keys::is_bus_slot(key) => Some("disk".to_owned()),
            "net" => Some("network".to_owned()),
            _ => binding::attribute(table, key),
        }
    }
}
