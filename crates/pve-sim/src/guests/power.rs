//! Starting and stopping guests.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::ha::Request;
use super::op::Op;
use super::{Kind, Run, lxc, qemu};
use crate::error::{Error, Result};
use crate::timing::typical;

const DEFAULT_TIMEOUT: u64 = 60;

#[derive(Clone, Copy)]
pub enum Halt {
    Kill,
    /// Ask the guest and wait. `force` kills it afterwards.
    Ask {
        timeout: Option<u64>,
        force: bool,
    },
}

pub async fn start(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock stateuri migratedfrom migration_type targetstorage force-cpu")?;
    if op.kind == Kind::Container && op.is_running() {
        fail!("CT {} already running", op.id);
    }
    if op.is_ha_managed() {
        return op.request_of_ha("hastart", Request::Review);
    }
    op.spawn_start()
}

pub async fn stop(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock keepActive migratedfrom")?;
    op.check_container_runs()?;
    let overrules = op.params.flag("overrule-shutdown");
    if op.is_ha_managed() {
        if overrules {
            let text = "Not applicable for HA resources.";
            return Err(Error::param("overrule-shutdown", text));
        }
        return op.request_of_ha("hastop", Request::Stop(0));
    }
    op.spawn(&op.kind.task("stop"), move |op| async move {
        if overrules {
            let shutdown = op.kind.task("shutdown");
            let overruled = op.abort_tasks(&shutdown);
            if !overruled.is_empty() {
                op.log(format!("overruled {shutdown} tasks: {}", overruled.join(" ")));
            }
        }
        let _lock = op.lock().await?;
        op.halt(Halt::Kill).await
    })
}

pub async fn shutdown(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock keepActive")?;
    op.check_container_runs()?;
    let (timeout, force) = (op.params.number("timeout"), op.params.flag("forceStop"));
    let how = match op.is_paused() {
        true if force => Halt::Kill,
        true => fail!("VM is paused - cannot shutdown"),
        false => Halt::Ask { timeout, force },
    };
    if op.is_ha_managed() {
        return op.request_of_ha("hastop", Request::Stop(timeout.unwrap_or(DEFAULT_TIMEOUT)));
    }
    op.spawn_halt(how)
}

pub async fn reboot(op: Op) -> Result<Value> {
    if op.is_paused() {
        fail!("VM is paused - cannot shutdown");
    }
    op.check_runs()?;
    op.spawn(&op.kind.task("reboot"), |op| async move {
        let _lock = op.lock().await?;
        let (timeout, force) = (op.params.number("timeout"), op.kind == Kind::Container);
        op.halt(Halt::Ask { timeout, force }).await?;
        match op.kind {
            // The task ends with the VM stopped. Proxmox's clean-up then starts it.
            Kind::Vm => op.as_root().spawn_start().map(drop),
            Kind::Container => op.boot().await,
        }
    })
}

pub async fn reset(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock")?;
    op.check_runs()?;
    op.spawn("qmreset", |op| async move {
        let _lock = op.lock().await?;
        op.unlocked_config()?;
        op.with_guest(|guest| {
            guest.boots += 1;
            if let Some(run) = &mut guest.run {
                run.since = Instant::now();
            }
        })
    })
}

pub async fn suspend(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock")?;
    op.check_runs()?;
    let to_disk = op.params.flag("todisk");
    let task = if to_disk { "qmsuspend" } else { "qmpause" };
    op.spawn(task, move |op| async move {
        let _lock = op.lock().await?;
        let config = op.unlocked_config()?;
        if !to_disk {
            return op.set_paused(true);
        }
        let state = op.save_memory(&config.current, "suspend").await?;
        op.with_guest(|guest| {
            guest.run = None;
            guest.config.current.set("vmstate", state);
            guest.config.current.set("lock", "suspended");
        })
    })
}

pub async fn resume(op: Op) -> Result<Value> {
    op.refuse_unless_root("skiplock nocheck")?;
    if op.config()?.current.has("vmstate") {
        return op.spawn_start();
    }
    op.check_runs()?;
    op.spawn("qmresume", |op| async move {
        let _lock = op.lock().await?;
        op.unlocked_config()?;
        op.set_paused(false)
    })
}

impl Op {
    pub fn spawn_start(&self) -> Result<Value> {
        self.spawn(&self.kind.task("start"), |op| async move {
            let _lock = op.lock().await?;
            op.boot().await
        })
    }

    pub fn spawn_halt(&self, how: Halt) -> Result<Value> {
        self.spawn(&self.kind.task("shutdown"), move |op| async move {
            let _lock = op.lock().await?;
            op.halt(how).await
        })
    }

    /// Starts the guest. The caller holds its file lock.
    pub async fn boot(&self) -> Result<()> {
        let current = self.config()?.current;
        if current.flag("template") {
            let noun = self.kind.pick("vm", "CT");
            fail!("you can't start a {noun} if it's a template");
        }
        if current.get("lock") != Some("suspended") {
            self.unlocked_config()?;
        }
        if self.is_running() {
            fail!("{} {} already running", self.kind.label(), self.id);
        }
        if !current.has("vmstate") {
            self.apply_all_pending().await?;
        }
        let current = self.config()?.current;
        if let Some(script) = current.get("hookscript") {
            let failed = |error| Error::new(format!("hookscript error for {} on pre-start: {error}", self.id));
            self.check_hookscript(script).map_err(failed)?;
        }
        match self.kind {
            Kind::Vm => qemu::prepare_start(self, &current)?,
            Kind::Container => lxc::prepare_start(self, &current)?,
        }
        if let Some(cause) = self.behaviour().start_fails {
            self.log(cause);
            return Err(self.start_failure());
        }
        if self.kind == Kind::Container {
            // `PVE::LXC::check_running` looks only for the command socket, which `lxc-start` opens first.
            let run = Run { starting: true, ..Run::new(current.clone()) };
            self.with_guest(|guest| guest.run = Some(run))?;
        }
        if let Err(error) = self.spend(typical::START).await {
            self.with_guest(|guest| guest.run = None)?;
            return Err(error);
        }
        if let Some(state) = current.get("vmstate") {
            self.free(state).await?;
            self.edit(|config| config.current.0.retain(|k, _| k != "vmstate" && k != "lock"))?;
        }
        let run = self.new_run()?;
        self.with_guest(|guest| {
            guest.boots += 1;
            guest.run = Some(run);
        })
    }

    pub fn start_failure(&self) -> Error {
        Error::new(match self.kind {
            Kind::Vm => "start failed: QEMU exited with code 1".to_owned(),
            Kind::Container => format!("startup for container '{}' failed", self.id),
        })
    }

    fn new_run(&self) -> Result<Run> {
        let mut run = Run::new(self.config()?.current);
        run.seed = qemu::NoCloud::find(self, &run.booted);
        run.pid = self.state().rng.u32(1000..4_000_000);
        run.lease_delay = self.duration(typical::DHCP_LEASE);
        if self.kind == Kind::Vm {
            run.boot_time = self.duration(typical::AGENT_BOOT);
        }
        Ok(run)
    }

    /// Stops the guest if it runs. The caller holds its file lock.
    pub async fn halt(&self, how: Halt) -> Result<()> {
        self.check_vm_exists()?;
        if !self.is_running() {
            return Ok(());
        }
        let current = self.unlocked_config()?.current;
        match how {
            Halt::Kill => self.spend(typical::STOP).await?,
            Halt::Ask { timeout, force } => {
                let startup = current.props("startup", "order");
                let configured = startup.get("down").and_then(|down| down.parse().ok());
                let timeout = timeout.or(configured).unwrap_or(DEFAULT_TIMEOUT);
                if !self.ask_to_shut_down(Duration::from_secs(timeout)).await? {
                    if !force {
                        let vm = "VM quit/powerdown failed - got timeout";
                        return Err(Error::new(self.kind.pick(vm, "container did not stop")));
                    }
                    if self.kind == Kind::Vm {
                        self.log("VM still running - terminating now with SIGTERM");
                    }
                }
            }
        }
        self.with_guest(|guest| guest.run = None)?;
        self.apply_all_pending().await
    }

    async fn ask_to_shut_down(&self, timeout: Duration) -> Result<bool> {
        if self.config()?.current.agent_enabled() && !qemu::ping_agent(self).await {
            self.log(format!(
                "QEMU Guest Agent is not running - VM {} qga command 'guest-ping' failed - got \
                 timeout",
                self.id
            ));
        }
        let behaviour = self.behaviour();
        let booted = self.with_run(|run| run.since.elapsed() >= run.boot_time(&behaviour));
        let needed = self.duration(typical::SHUTDOWN);
        let obeys = booted != Some(false) && !behaviour.ignores_shutdown && needed < timeout;
        let wait = if obeys { needed } else { timeout };
        self.wait(wait).await?;
        Ok(obeys)
    }

    /// A change that cannot be applied is only logged, and stays pending.
    async fn apply_all_pending(&self) -> Result<()> {
        match self.kind {
            Kind::Vm => qemu::apply_pending(self).await.map(drop),
            Kind::Container => lxc::apply_pending(self).await,
        }
    }

    fn is_paused(&self) -> bool {
        self.with_run(|run| run.paused) == Some(true)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        self.with_run(|run| run.paused = paused);
        self.check_runs()
    }

    /// Proxmox says `VM` here of a container too.
    fn check_runs(&self) -> Result<()> {
        self.check_vm_exists()?;
        if !self.is_running() {
            fail!("VM {} not running", self.id);
        }
        Ok(())
    }

    fn check_container_runs(&self) -> Result<()> {
        if self.kind == Kind::Container && !self.is_running() {
            fail!("CT {} not running", self.id);
        }
        Ok(())
    }

    /// Asking whether a missing VM runs fails with words of its own.
    pub fn check_vm_exists(&self) -> Result<()> {
        if self.kind == Kind::Vm && self.config().is_err() {
            let (id, node) = (self.id, &self.node);
            fail!("unable to find configuration file for VM {id} on node '{node}'");
        }
        Ok(())
    }
}
