//! Rewrites the retired syntax of `proxmox_vm_qemu`, the only Telmate resource that has any.
//!
//! Invariant: the result describes the guest that the old release really built, which is not always
//! the one that its manual promised. Whatever leaves that in doubt is reported and left alone.

mod devices;
mod disks;
mod drives;
mod position;
mod references;
mod renames;

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use self::renames::Renames;
use super::findings::Findings;
use super::project::{File, Module};
use super::syntax::{Body, Expr, Item};

const TYPE: &str = "proxmox_vm_qemu";

/// Accepted by 2.9.14, which never read them, each with what does the job today.
const IDLE: [(&str, &str); 9] = [
    ("storage", "disk.storage"),
    ("storage_type", "disk.slot"),
    ("disk_gb", "disk.size"),
    ("nic", "network.model"),
    ("bridge", "network.bridge"),
    ("vlan", "network.tag"),
    ("mac", "network.macaddr"),
    ("guest_agent_ready_timeout", "agent_timeout"),
    ("preprovision", "a provisioner"),
];

/// The top-level settings that conflict with a `cpu` block, and their names inside it.
const CPU: [(&str, &str); 6] = [
    ("cpu_type", "type"),
    ("cpu", "type"),
    ("cores", "cores"),
    ("sockets", "sockets"),
    ("vcpus", "vcores"),
    ("numa", "numa"),
];

/// The rewrite of one resource.
struct Rewrite<'a> {
    /// The module's variables that are declared as lists.
    lists: &'a HashSet<String>,
    findings: &'a mut Findings,
    renames: Renames,
}

pub fn rewrite(module: &mut Module) -> Result<()> {
    let lists = position::list_variables(module);
    let overrides = module.files.iter().filter(|file| file.is_override());
    let overridden: HashSet<String> = overrides.flat_map(vms).map(|(vm, _)| vm.label(1).into()).collect();
    let attempt = |vm: &Item, body: &Body, findings: &mut Findings| {
        let mut body = body.clone();
        let mut rewrite = Rewrite { lists: &lists, findings, renames: Renames::default() };
        rewrite.vm(&mut body);
        if body.changed() && overridden.contains(vm.label(1)) {
            let message =
                "this VM has retired syntax and an override file. Merge the override into it, and run this again.";
            rewrite.findings.by_hand(vm.line, message);
            return (None, Renames::default());
        }
        (body.changed().then_some(body), rewrite.renames)
    };

    // References go first: that moves no line, so every finding has its line in the original.
    let all = module.files.iter().flat_map(vms);
    let renames: HashMap<String, Renames> =
        all.map(|(vm, body)| (vm.label(1).into(), attempt(vm, body, &mut Findings::default()).1)).collect();
    for file in &mut module.files {
        let edits = references::rewrite(&file.document, &renames, &mut file.findings);
        file.edit(edits)?;
        let mut findings = std::mem::take(&mut file.findings);
        let changed = vms(file).filter_map(|(vm, body)| attempt(vm, body, &mut findings).0);
        let edits = changed.map(|body| file.document.replace_body(&body)).collect();
        file.findings = findings;
        file.edit(edits)?;
    }
    Ok(())
}

fn vms(file: &File) -> impl Iterator<Item = (&Item, &Body)> {
    file.document.root.blocks("resource").filter(|(resource, _)| resource.label(0) == TYPE)
}

impl Rewrite<'_> {
    fn vm(&mut self, vm: &mut Body) {
        self.networks(vm);
        self.usb_devices(vm);
        let had_old_disks = self.disks(vm);
        self.drives(vm, had_old_disks);
        // The default description came in 3.0.1-rc6. Of all this syntax, only `cpu` was left by then.
        let predates_default =
            vm.changed() || vm.get("oncreate").is_some() || IDLE.iter().any(|(name, _)| vm.get(name).is_some());
        self.cpu(vm);
        self.idle_settings(vm);
        self.start_on_create(vm);
        if predates_default && vm.changed() && vm.get("desc").or(vm.get("description")).is_none() {
            vm.set("description", Expr::constant(""));
            self.renames.moved("desc", "description");
        }
    }

    fn idle_settings(&mut self, vm: &mut Body) {
        for (name, successor) in IDLE {
            if let Some(item) = vm.get(name) {
                self.findings.check(
                    item.line,
                    format!("`{name}` is dropped, as Telmate 2.9.14 ignored it. Its successor is {successor}."),
                );
                vm.remove(name);
            }
            self.renames.gone(name);
        }
    }

    fn start_on_create(&mut self, vm: &mut Body) {
        match vm.get("oncreate") {
            Some(item) if !item.value().is_some_and(|value| value.is_true() || value.is_unset()) => {
                return self.findings.by_hand(item.line,
                    "`oncreate` is gone. `power_state = \"stopped\"` comes nearest, but it also stops a VM that was started since.");
            }
            _ => vm.remove("oncreate"),
        }
        self.renames.gone("oncreate");
    }

    fn cpu(&mut self, vm: &mut Body) {
        let (Some(index), Some(_)) = (vm.position("cpu"), vm.value("cpu")) else {
            return;
        };
        if vm.get("cpu_type").is_some() || vm.items().iter().any(|item| item.makes("cpu")) {
            return self
                .findings
                .by_hand(vm.items()[index].line, "the CPU type is set twice. Keep only `cpu { type = ... }`.");
        }
        let mut settings = Vec::new();
        for (old, new) in CPU {
            if let Some(mut setting) = vm.take(old) {
                setting.name = new.into();
                settings.push(setting);
            }
            self.renames.moved(old, format!("cpu[0].{new}"));
        }
        let opening = vm.items().iter().take_while(|item| item.value().is_some()).count();
        vm.insert(opening, Item::block("cpu", Body::of(settings)));
    }
}
