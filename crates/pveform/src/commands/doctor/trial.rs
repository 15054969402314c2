//! Takes the provider itself through a VM's life on a real cluster.
//!
//! Invariant: however the trial ends, each VM that it may have made is destroyed or named in the report.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tf_plugin::{Call, CancellationToken, Change, Diagnostic, Instance, Plan, Provider, Value};

use super::nodes::DiskStorage;
use super::report::{Finding, Report};
use crate::commands::session::show_progress;
use crate::plugin::Pveform;

const VM: &str = "proxmox_virtual_environment_vm";

#[derive(clap::Args)]
#[command(next_help_heading = "Trial options")]
pub struct Options {
    /// The node for the VMs [default: the first that has a storage for disks]
    #[arg(long, requires = "trial")]
    node: Option<String>,
    /// The storage for their disks [default: local-lvm, local-zfs or the first other]
    #[arg(long, requires = "trial")]
    storage: Option<String>,
    /// The pool for the VMs, if the account may work only in one
    #[arg(long, requires = "trial")]
    pool: Option<String>,
    /// Do not ask first
    #[arg(long, requires = "trial")]
    yes: bool,
}

pub async fn run(provider: &Pveform, options: &Options, storages: &[DiskStorage], report: &Report) -> Result<()> {
    let allows = |wish: &Option<String>, name: &str| wish.as_ref().is_none_or(|it| it.trim() == name);
    let storage = (storages.iter())
        .filter(|it| allows(&options.node, &it.node) && allows(&options.storage, &it.name))
        .min_by_key(|it| !matches!(it.name.as_str(), "local-lvm" | "local-zfs"))
        .context("the trial needs a node with a storage for disks, and none above matches")?;
    let DiskStorage { node, name, kind } = storage;
    ensure!(options.yes || agreed(storage)?, "the trial was not agreed to, and nothing was changed");
    report.add(Finding::fine("Trial", format!("on the node {node} and the storage {name} ({kind})")));

    let interrupt = CancellationToken::new();
    catch_interrupts(interrupt.clone())?;
    let trial = |call| Trial { provider, report, call };
    let mut vms = [Instance::default(), Instance::default()];
    trial(Call::new(interrupt)).live(storage, options, &mut vms).await;
    for (vm, step) in vms.iter_mut().zip(["Destroy", "Destroy the clone"]).rev() {
        if vm.state.is_set() && trial(Call::default()).step(step, vm, &Value::Null).await.is_none() {
            let id = &vm.state["id"];
            let text = format!(
                "VM {id} may be left on {node}. If it is called pveform-trial or pveform-trial-clone, run there:\n  qm stop {id}; qm destroy {id}"
            );
            report.add(Finding::failure("Trial", text));
        }
    }
    Ok(())
}

fn agreed(DiskStorage { node, name, .. }: &DiskStorage) -> Result<bool> {
    eprint!(
        "\nThe trial makes a VM on {node} with 64 MiB of memory, an empty disk of 1 GiB on {name} and no network.\n\
         It grows the disk to 2 GiB, clones the VM, starts the clone, and destroys both. Nothing else is touched.\n\
         Go ahead? [y/N] "
    );
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    eprintln!();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// From here on Ctrl-C, a closed terminal and a request to terminate end only the steps before the clean-up.
fn catch_interrupts(interrupt: CancellationToken) -> Result<()> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [SignalKind::interrupt(), SignalKind::hangup(), SignalKind::terminate()].map(signal)
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()];
    for signal in signals {
        let (mut signal, interrupt) = (signal?, interrupt.clone());
        tokio::spawn(async move {
            while signal.recv().await.is_some() {
                interrupt.cancel();
                show_progress("Interrupted. Waiting to remove what the trial made...");
            }
        });
    }
    Ok(())
}

struct Trial<'a> {
    provider: &'a Pveform,
    report: &'a Report,
    call: Call,
}

impl Trial<'_> {
    /// Stops at the first step that fails.
    async fn live(&self, storage: &DiskStorage, options: &Options, [vm, clone]: &mut [Instance; 2]) -> Option<()> {
        let disk = |size: u32| json!([{"interface": "scsi0", "datastore_id": storage.name, "size": size}]);
        let memory = |size: u32| json!([{"dedicated": size}]);
        let common = Value::from(json!({
            "node_name": storage.node, "pool_id": options.pool, "on_boot": false, "stop_on_destroy": true,
            "description": "Made by `pveform doctor --trial`, and safe to destroy.",
            // Jobs and volumes that an earlier guest with the same id left behind are not ours.
            "purge_on_destroy": false, "delete_unreferenced_disks_on_destroy": false,
        }));
        let config =
            (common.clone().with("name", "pveform-trial").with("started", false)).with("boot_order", ["scsi0"]);
        let small = config.clone().with("disk", disk(1)).with("memory", memory(64));
        self.step("Create", vm, &small).await?;
        let grown = config.with("disk", disk(2)).with("memory", memory(128));
        self.step("Change the memory and grow the disk", vm, &grown).await?;
        let source = Value::empty().with("vm_id", &vm.state["vm_id"]);
        let copy = common.with("name", "pveform-trial-clone").with("clone", [source]);
        self.step("Clone and start", clone, &copy).await
    }

    async fn step(&self, name: &str, vm: &mut Instance, config: &Value) -> Option<()> {
        show_progress(&format!("{name}..."));
        let (started, earlier_id) = (Instant::now(), vm.state["id"].clone());
        let outcome = self.call.run(self.converge(vm, config)).await;
        for diagnostic in self.call.take_diagnostics() {
            self.report.add(match diagnostic.is_error() {
                true => Finding::failure(name, diagnostic),
                false => Finding::warning(name, diagnostic),
            });
        }
        let (id, seconds) = (vm.state["id"].or(&earlier_id), started.elapsed().as_secs_f64());
        outcome.map(|()| self.report.add(Finding::fine(name, format!("VM {id}, in {seconds:.1} s"))))
    }

    /// Does what `apply` does, or with a null `config` what `destroy` does, and demands an empty plan afterwards.
    async fn converge(&self, vm: &mut Instance, config: &Value) -> tf_plugin::Result<()> {
        let Plan { planned, private, .. } = self.plan(vm, config).await?;
        let mut change =
            Change { config: config.clone(), prior: vm.state.clone(), state: vm.state.clone(), planned, private };
        let applied = self.provider.apply(&self.call, VM, &mut change).await;
        *vm = Instance { state: change.state.without_unknowns(), private: change.private };
        applied?;
        if config.is_null() {
            return Ok(());
        }
        let mut refreshed = vm.clone();
        self.provider.read(&self.call, VM, &mut refreshed).await?;
        let Plan { prior, planned, .. } = self.plan(&refreshed, config).await?;
        let changes: Vec<_> = (planned.entries())
            .filter(|(name, value)| prior[*name] != **value)
            .map(|(name, value)| format!("{name}: {} -> {value}", prior[name]))
            .collect();
        if changes.is_empty() {
            return Ok(());
        }
        Err(Diagnostic::error("The next plan is not empty", changes.join("\n")))
    }

    async fn plan(&self, vm: &Instance, config: &Value) -> tf_plugin::Result<Plan> {
        let mut plan =
            Plan { config: config.clone(), prior: vm.state.clone(), private: vm.private.clone(), ..Plan::default() };
        self.provider.plan(&self.call, VM, &mut plan).await?;
        Ok(plan)
    }
}
