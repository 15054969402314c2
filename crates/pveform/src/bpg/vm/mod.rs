//! `proxmox_virtual_environment_vm`: bpg's way of describing a VM.

mod agent;
mod cloud_init;
mod devices;
mod drives;
mod machine;
mod seed;
mod table;

use pve::VmId;
use pve_guest::{
    AddressWait, Addresses, Disposal, Kind, Observed, Origin, Place, Power, Restart, Spec, Timeouts, Want, keys,
};

use super::placement::{self, silence};
use super::restore;
use crate::guest::binding::{self, Silence};
use crate::guest::fields::seconds;
use crate::guest::hardware::is_pinned;
use crate::guest::{Creation, Dialect, Finder, Guest, Memory, Names};
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let name = "proxmox_virtual_environment_vm";
    vec![Registration::resource(name, || Guest::new(Vm)), Registration::list(name, || Finder::new(Vm))]
}

struct Vm;

impl Dialect for Vm {
    fn kind(&self) -> Kind {
        Kind::Vm
    }

    fn names(&self) -> &'static Names {
        &Names {
            node: "node_name",
            pool: "pool_id",
            tags: "tags",
            addresses: agent::OUTPUTS,
            harmless: &["description", "name", "tags", "pool_id", "hook_script_file_id"],
        }
    }

    fn definition(&self) -> Definition {
        table::definition()
    }

    fn validate(&self, _call: &Call, config: &Value) -> Result<()> {
        devices::validate(config)?;
        agent::validate(config)?;
        seed::validate(config)?;
        drives::validate(config)
    }

    fn identify(&self, state: Value, place: &Place) -> Value {
        placement::identify(state, place)
    }

    fn tidy(&self, config: &mut Value, id: VmId) {
        config.take("mac_addresses");
        drives::tidy(config, id);
    }

    fn adjust(&self, cx: &Context, plan: &mut Plan, memory: &Memory) -> Result<()> {
        placement::plan_id(plan);
        placement::plan_clone(plan, memory);
        placement::plan_node(cx, plan, memory);
        if silence(&plan.planned) == Silence::Untouched {
            binding::leave_untouched(&cx.definition().table, &plan.config, &plan.prior, &mut plan.planned);
        }
        if plan.config["mac_addresses"].is_set() {
            plan.planned.set("mac_addresses", plan.prior["mac_addresses"].or(&Value::Unknown));
        }
        let is_windows = memory.seen.as_ref().is_some_and(Observed::is_windows);
        if is_windows
            && plan.planned["machine"].is_set()
            && is_pinned(plan.prior["machine"].text(), plan.planned["machine"].text())
        {
            plan.planned.set("machine", &plan.prior["machine"]);
        }
        placement::plan_emptied(plan, &["tags"]);
        drives::adjust(cx, plan, memory);
        cloud_init::adjust(plan, memory);
        placement::plan_template(plan)
    }

    fn foresee(&self, plan: &mut Plan, steps: &pve_guest::Plan) {
        if steps.changes_boot_order && plan.config["boot_order"].is_zero() {
            plan.planned.set("boot_order", Value::Unknown);
        }
    }

    fn creation(&self, planned: &Value, _config: &Value) -> Result<Creation> {
        Ok(Creation {
            node: planned["node_name"].text().to_owned(),
            id: placement::wanted_id(&planned["vm_id"]),
            origin: placement::clone_source(Kind::Vm, planned)?
                .map(Origin::Clone)
                .or(restore::origin(Kind::Vm, planned))
                .unwrap_or(Origin::Blank),
            reboot: planned["reboot"].is_true().then(|| seconds(&planned["timeout_reboot"])),
        })
    }

    fn lower(&self, table: &Table, state: &Value, earlier: &Value) -> Result<Spec> {
        let mut spec = Spec {
            node: state["node_name"].non_empty().map(str::to_owned),
            pool: state["pool_id"].non_empty().map_or(Want::Keep, |pool| Want::Set(pool.to_owned())),
            template: state["template"].is_true(),
            power: state["started"].as_bool().map(|started| if started { Power::Running } else { Power::Stopped }),
            ..Spec::default()
        };
        binding::lower(table, state, earlier, silence(state), &mut spec)?;
        drives::lower(table, state, silence(state), &mut spec)?;
        cloud_init::lower(state, &mut spec);
        seed::lower(state, &mut spec);
        spec.owned.extend(state["network_device"].is_set().then_some("net"));
        spec.owned.extend((!state["serial_device"].is_zero()).then_some("serial"));
        Ok(spec)
    }

    fn complete(&self, spec: &mut Spec, prior: &Value, planned: &Value, config: &Value, id: Option<VmId>) {
        machine::complete(spec, id);
        cloud_init::complete(spec, prior, planned, config);
        seed::complete(spec, prior, planned, config);
        // A written order is insisted on even if it is unchanged, since Proxmox edits the order by itself.
        if !config["boot_order"].is_zero() && (spec.settings.contains_key("boot") || !spec.volumes.is_empty()) {
            spec.set("boot", format!("order={}", planned["boot_order"].strings().collect::<Vec<_>>().join(";")));
        } else if prior.is_null() && silence(planned) == Silence::Default {
            spec.set("boot", format!("order={}", default_boot_order(planned).join(";")));
        } else {
            spec.settings.remove("boot");
        }
        spec.restart = if planned["reboot_after_update"].is_true() {
            let patient =
                spec.settings.keys().filter(|key| matches!(keys::family(key), "net" | "smbios" | "hotplug")).cloned();
            Restart::Allowed { except_for: patient.chain(drives::patient_slots(spec, prior, planned)).collect() }
        } else {
            Restart::Refused { because: "reboot_after_update is false".to_owned() }
        };
    }

    fn adopts(&self, prior: &Value, planned: &Value) -> bool {
        silence(prior) == Silence::Default && silence(planned) != Silence::Default
    }

    fn lift(&self, table: &Table, guest: &Observed, shape: &Value, everything: bool) -> Value {
        let silence = silence(shape);
        let mut state = binding::lift(table, guest, shape, silence);
        drives::lift(table, guest, &mut state, everything);
        cloud_init::lift(guest, shape, &mut state, silence == Silence::Default, everything);
        state.set("pool_id", guest.pool.as_deref().unwrap_or_default());
        state.set("template", guest.is_set("template"));
        state.set("started", guest.running);
        if guest.is_windows()
            && !everything
            && is_pinned(state["machine"].text(), shape["machine"].text())
            && !shape["machine"].is_unknown()
        {
            state.set("machine", &shape["machine"]);
        }
        state
    }

    fn widen(&self, prior: &Value, planned: &Value) -> Value {
        drives::widen(prior, planned)
    }

    fn timeouts(&self, _cx: &Context, state: &Value) -> Timeouts {
        let limit = |name: &str| seconds(&state[name]);
        let shutdown = limit("timeout_shutdown_vm");
        Timeouts {
            create: limit("timeout_create"),
            clone: limit("timeout_clone"),
            migrate: limit("timeout_migrate"),
            update: limit("timeout_create").max(limit("timeout_move_disk")),
            start: limit("timeout_start_vm"),
            shutdown,
            unanswered_shutdown: if shutdown == Timeouts::default().shutdown { Timeouts::UNANSWERED } else { shutdown },
            stop: limit("timeout_stop_vm"),
        }
    }

    fn disposal(&self, state: &Value, guest: &Observed) -> Disposal {
        Disposal {
            at_once: state["stop_on_destroy"].is_true() || !guest.has_agent(),
            purge: state["purge_on_destroy"] != false,
            sweep: state["delete_unreferenced_disks_on_destroy"] != false,
        }
    }

    fn address_wait(&self, state: &Value, config: &Value, _guest: &Observed) -> Option<AddressWait> {
        agent::address_wait(state, config)
    }

    fn cloud_init_wait(&self, state: &Value) -> Option<std::time::Duration> {
        agent::cloud_init_wait(state)
    }

    fn show_addresses(&self, state: &mut Value, guest: &Observed, addresses: Option<&Addresses>) {
        agent::show_addresses(state, guest, addresses);
    }

    fn attribute(&self, table: &Table, state: &Value, key: &str) -> Option<String> {
        let holds = |block: &&str| state[*block].items().iter().any(|item| item["interface"] == key);
        match ["cdrom", "initialization"].into_iter().find(holds) {
            Some(block) => Some(block.to_owned()),
            None if keys::is_bus_slot(key) => Some("disk".to_owned()),
            None => binding::attribute(table, key),
        }
    }
}

/// The order that bpg gives a new VM, which names `net0` whether or not there is one.
fn default_boot_order(planned: &Value) -> Vec<&str> {
    let has_disk = |slot: &&str| planned["disk"].items().iter().any(|disk| disk["interface"] == *slot);
    let disks = ["ide0", "sata0", "scsi0", "virtio0"].into_iter().filter(has_disk);
    planned["cdrom"][0]["interface"].non_empty().into_iter().chain(disks).chain(["net0"]).collect()
}
