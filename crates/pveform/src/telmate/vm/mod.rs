//! `proxmox_vm_qemu`: Telmate's way of describing a VM.

mod addresses;
mod cpu;
mod devices;
mod disks;
mod table;
mod upgrade;

use pve::{Secret, VmId};
use pve_guest::{
    AddressWait, Addresses, CloneSource, Disposal, Kind, Observed, Origin, Place, Power, Spec, Step, Timeouts, keys,
};

use super::guest;
use crate::bpg::placement::spare;
use crate::guest::binding::{self, Silence};
use crate::guest::fields::{MASK, complete_password};
use crate::guest::hardware::{is_pinned, mark_smbios_encoded};
use crate::guest::{Creation, Dialect, Memory, Names};
use crate::prelude::*;

const SYNONYMS: [&[&str]; 4] = [
    &["cpu", "cores", "cpu_type", "numa", "sockets", "vcpus"],
    &["description", "desc"],
    &["start_at_node_boot", "onboot"],
    &["startup_shutdown", "startup"],
];

pub struct Vm;

impl Dialect for Vm {
    fn kind(&self) -> Kind {
        Kind::Vm
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "target_node",
            pool: "pool",
            tags: "tags",
            addresses: &["ssh_host", "ssh_port", "default_ipv4_address", "default_ipv6_address"],
            harmless: &["desc", "description", "name", "tags", "pool", "ssh_private_key", "ssh_user"],
        }
    }

    fn definition(&self) -> Definition {
        table::definition()
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        if config["pxe"].is_true() && !config["boot"].is_unknown() && !config["boot"].text().contains("net") {
            return Err(Diagnostic::error(
                "A VM with pxe must boot from the network",
                "Name a network card in boot, as in \"order=scsi0;net0\".",
            )
            .at("boot"));
        }
        guest::validate(config)?;
        devices::validate(config)?;
        disks::validate(config)
    }

    fn place(&self, state: &Value) -> Result<Place> {
        self.import(state["id"].text())
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        guest::identify(state, place, "vmid")
    }

    fn import(&self, id: &str) -> Result<Place> {
        guest::place(Kind::Vm, id)
    }

    fn upgrade(&self, state: Value) -> Value {
        upgrade::upgrade(state)
    }

    fn adjust(&self, cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        let table = &cx.definition().table;
        guest::plan_place(plan, memory, Kind::Vm, "vmid")?;
        guest::plan_origin(plan, memory, &["clone", "clone_id"], &["full_clone"]);
        if memory.imported {
            spare(plan, "force_recreate_on_change_of");
        }
        if !plan.planned["vm_state"].is_zero() {
            plan.planned.take("power_state");
        } else if memory.restart_cut_short
            && plan.config["power_state"].is_zero()
            && plan.prior["power_state"] == "stopped"
        {
            plan.planned.set("power_state", "running");
        }
        disks::adjust(table, plan, memory);
        guest::keep_synonyms(plan, &SYNONYMS, &|state| self.lower(table, state, &Value::Null))
    }

    fn foresee(&self, plan: &mut Plan, steps: &pve_guest::Plan) {
        let switches = steps.steps.contains(&Step::Start) != steps.steps.contains(&Step::Stop)
            && plan.planned["power_state"] == plan.prior["power_state"]
            && plan.planned["vm_state"].is_zero();
        let renames = guest::renames(steps, None);
        for (name, changes) in [
            ("boot", steps.changes_boot_order),
            ("power_state", switches),
            ("unused_disk", renames),
            ("linked_vmid", renames),
        ] {
            if changes && plan.config[name].is_zero() {
                plan.planned.set(name, Value::Unknown);
            }
        }
        guest::foresee_reboot(plan, steps);
        disks::foresee(&table::TABLE, plan, steps);
    }

    fn creation(&self, planned: &Value, _config: &Value) -> Result<Creation> {
        let (node, id) = guest::birthplace(planned, "vmid");
        let source = guest::clone_source(Kind::Vm, &planned["clone"], &planned["clone_id"], &node);
        let origin = source.map_or(Origin::Blank, |source| {
            Origin::Clone(CloneSource { full: planned["full_clone"].as_bool(), ..source })
        });
        Ok(Creation { node, id, origin, reboot: None })
    }

    fn recycles(&self, planned: &Value) -> bool {
        planned["force_create"].is_true()
    }

    fn ha_names(&self) -> Option<[&'static str; 2]> {
        Some(guest::HA_NAMES)
    }

    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec> {
        let legacy = Some(&state["vm_state"]).filter(|legacy| !legacy.is_zero());
        let mut spec = guest::spec(state, guest::power(legacy.unwrap_or(&state["power_state"])));
        binding::lower(table, &in_current_terms(table, state), earlier, Silence::Default, &mut spec)?;
        if inherits_args(state) && earlier["args"].is_zero() {
            spec.settings.remove("args");
        }
        spec.password = state["cipassword"].non_empty().map(Secret::new).into();
        cpu::lower_flags(state, &mut spec);
        devices::lower(table, state, &mut spec)?;
        disks::lower(table, state, &mut spec)?;
        Ok(spec)
    }

    fn complete(&self, spec: &mut Spec, prior: &Value, planned: &Value, config: &Value, _id: Option<VmId>) {
        mark_smbios_encoded(spec);
        disks::complete(&table::TABLE, spec, prior, planned);
        if prior.is_null() {
            spec.power.get_or_insert(Power::Running);
            // After a move back, Telmate would read a template's `enabled=1` as off.
            spec.spelled_out.insert("agent");
        }
        complete_password(spec, "cipassword", prior, planned, config);
        // A written order is insisted on even if it is unchanged, since Proxmox edits the order by itself.
        if let Some(order) =
            planned["boot"].non_empty().filter(|_| !config["boot"].is_zero() && !spec.volumes.is_empty())
        {
            spec.set("boot", order);
        }
        spec.restart = guest::restart(planned, config, &["ciupgrade", "sshkeys"]);
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let mut state = binding::lift(table, guest, &in_current_terms(table, shape), Silence::Default);
        if inherits_args(shape) {
            state.set("args", &shape["args"]);
        }
        // Proxmox upgrades unless it is told not to, but releases that never told it have always shown false.
        if guest.get("ciupgrade").is_none() {
            state.set("ciupgrade", everything || shape["ciupgrade"].is_true());
        }
        if guest.is_windows()
            && shape["machine"].is_set()
            && is_pinned(state["machine"].text(), shape["machine"].text())
        {
            state.set("machine", &shape["machine"]);
        }
        match guest.get("cipassword") {
            None if !shape["cipassword"].is_zero() => state.set("cipassword", ""),
            Some(_) if everything => state.set("cipassword", MASK),
            _ => {}
        }
        if !shape["vm_state"].is_zero() {
            state.take("power_state");
        } else if guest::ha_power(shape).is_none() || !shape["power_state"].is_set() {
            state.set("power_state", guest::power_name(guest.running));
        }
        if guest::ha_power(shape).is_none() && guest::power(&shape["vm_state"]).is_some() {
            state.set("vm_state", guest::power_name(guest.running));
        }
        state.set("pool", guest.pool.as_deref().unwrap_or_default());
        state.set("reboot_required", guest.running && !guest.pending.is_empty());
        cpu::lift(guest, shape, &mut state);
        back_to_written_terms(guest, shape, &mut state);
        devices::lift(table, guest, &mut state, everything);
        disks::lift(table, guest, &mut state, everything);
        addresses::show_static(&mut state, guest);
        state
    }

    fn widen(&self, prior: &Value, planned: &Value) -> Value {
        let mut shape = prior.clone();
        devices::FAMILIES
            .iter()
            .chain(&disks::FAMILIES)
            .for_each(|family| family.widen(&table::TABLE, &mut shape, planned));
        shape
    }

    fn timeouts(&self, cx: &Context, state: &Value) -> Timeouts {
        guest::limits(cx, state)
    }

    fn disposal(&self, _state: &Value, _guest: &Observed) -> Disposal {
        guest::DISPOSAL
    }

    fn address_wait(&self, state: &Value, _config: &Value, guest: &Observed) -> Option<AddressWait> {
        addresses::wait(state, guest)
    }

    fn show_addresses(&self, state: &mut Value, guest: &Observed, addresses: Option<&Addresses>) {
        addresses::show(state, guest, addresses);
    }

    fn attribute(&self, table: &Table, state: &Value, key: &str) -> Option<String> {
        let family = devices::FAMILIES.iter().chain(&disks::FAMILIES).find(|family| family.has(key));
        family.map(|family| family.attribute(state).to_owned()).or_else(|| binding::attribute(table, key))
    }
}

fn is_clone(state: &Value) -> bool {
    !state["clone"].is_zero() || !state["clone_id"].is_zero()
}

/// Only root may remove a template's `args`, and Telmate never tried.
fn inherits_args(state: &Value) -> bool {
    is_clone(state) && state["args"].is_zero()
}

/// `state` with what its deprecated attributes say in their successors.
fn in_current_terms(table: &Table, state: &Value) -> Value {
    let mut current = state.clone().with("cpu", [cpu::in_effect(state)]);
    for (old, new) in [("desc", "description"), ("onboot", "start_at_node_boot")] {
        if !state[old].is_zero() {
            current.set(new, &state[old]);
        }
    }
    if let (Some(text), Some(parts)) = (state["startup"].non_empty(), super::slots::inner(table, "startup_shutdown")) {
        current.set(
            "startup_shutdown",
            [binding::read_properties(parts, &keys::parse(Kind::Vm, "startup", text), &Value::Null)],
        );
    }
    current
}

/// Moves what was read into the deprecated attributes that `shape` uses.
fn back_to_written_terms(guest: &Observed, shape: &Value, state: &mut Value) {
    let found = [
        ("desc", "description", state["description"].clone()),
        ("onboot", "start_at_node_boot", guest.is_set("onboot").into()),
        ("startup", "startup_shutdown", guest.get("startup").into()),
    ];
    for (old, new, value) in found.into_iter().filter(|(old, ..)| !shape[*old].is_zero()) {
        state.set(old, value);
        state.set(new, &shape[new]);
    }
}
