//! What can be read of a guest: its configuration, its live status and the cluster's stale list.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::op::Op;
use super::text::{MIB, among, family};
use super::{Guest, Guests, Kind, qemu, snapshots};
use crate::error::{Error, Result};
use crate::timing::typical;

/// How often `pvestatd` tells the cluster about a node's guests.
const BROADCAST_INTERVAL: Duration = Duration::from_secs(10);
/// A container without `cores` sees all of the node's.
const NODE_CPUS: u64 = 2;
/// Bytes a second that a busy guest adds to each counter.
const BUSY_RATE: f64 = MIB as f64;
const RESIDENT: u64 = 16 * MIB;

pub async fn config(op: Op) -> Result<Value> {
    if op.params.has("snapshot") && op.params.flag("current") {
        let text = "cannot use 'snapshot' parameter with 'current'";
        return Err(Error::param("snapshot", text));
    }
    let config = op.config()?;
    let settings = match op.params.get("snapshot") {
        Some(name) => snapshots::find(&config, name)?.clone(),
        None if op.params.flag("current") => config.current.clone(),
        None => config.merged(),
    };
    let mut reply = op.view().settings(&settings);
    reply.insert("digest".into(), config.digest().into());
    if !config.raw.is_empty() {
        reply.insert("lxc".into(), json!(config.raw));
    }
    if settings.has("env") && op.require_on_guest(&["VM.Config.Options"]).is_err() {
        reply.remove("env");
    }
    Ok(reply.into())
}

pub async fn pending(op: Op) -> Result<Value> {
    Ok(op.view().pending(&op.config()?).into())
}

pub async fn current(op: Op) -> Result<Value> {
    let settings = op.config()?.current;
    let managed = op.is_ha_managed();
    let state = op.state();
    let mut status = state.guests.status(op.id, true);
    status["ha"] = json!({ "managed": u8::from(managed) });
    if let Some(state) = state.guests.ha.state_of(&op.service_id()) {
        status["ha"]["state"] = state.into();
    }
    if settings.agent_enabled() {
        status["agent"] = 1.into();
    }
    if settings.has("vga") {
        status["clipboard"] = settings.props("vga", "type").get("clipboard").into();
    }
    Ok(status)
}

pub async fn list(op: Op) -> Result<Value> {
    let ids: Vec<u32> = {
        let state = op.state();
        let guests = state.guests.by_id.iter();
        let here = guests.filter(|(_, guest)| guest.kind == op.kind && guest.node == op.node);
        here.map(|(&id, _)| id).collect()
    };
    op.spend(typical::GUEST_LIST_ROW * ids.len() as u32).await?;
    let visible = |id: &u32| op.require(&format!("/vms/{id}"), &["VM.Audit"]).is_ok();
    let ids: Vec<_> = ids.into_iter().filter(visible).collect();
    let state = op.state();
    let statuses = ids.iter().map(|&id| state.guests.status(id, op.params.flag("full")));
    Ok(statuses.filter(|status| !status.is_null()).collect())
}

pub async fn next_id(op: Op) -> Result<Value> {
    let range = op.cluster_props("next-id");
    let bound = |key, default| range.get(key).and_then(|n| n.parse().ok()).unwrap_or(default);
    let (lower, upper) = (bound("lower", 100), bound("upper", 1_000_000));
    let state = op.state();
    let is_free = |id: &u32| !state.guests.by_id.contains_key(id);
    match op.id {
        0 => match (lower..upper).find(is_free) {
            Some(id) => Ok(id.to_string().into()),
            None => fail!("unable to get any free VMID in range [{lower}, {upper}]"),
        },
        id if is_free(&id) => Ok(id.to_string().into()),
        id => Err(Error::param("vmid", format!("VM {id} already exists"))),
    }
}

/// The guests' figures as last broadcast.
pub struct Broadcast {
    next: Instant,
    figures: BTreeMap<u32, Value>,
}

impl Default for Broadcast {
    fn default() -> Self {
        Self { next: Instant::now() + BROADCAST_INTERVAL, figures: BTreeMap::new() }
    }
}

impl Guests {
    /// Makes a broadcast that has fallen due. Called before any change, this needs no timer.
    pub(super) fn catch_up(&mut self) {
        let now = Instant::now();
        if self.broadcast.next <= now {
            let late = (now - self.broadcast.next).as_secs() / BROADCAST_INTERVAL.as_secs();
            self.broadcast.next += BROADCAST_INTERVAL * (late as u32 + 1);
            self.broadcast_now();
        }
    }

    pub(super) fn broadcast_now(&mut self) {
        let figures = self.by_id.keys().map(|&id| {
            let live = self.status(id, true);
            let mut figures = json!({ "maxcpu": live["cpus"], "name": live["name"] });
            figures["status"] = live.get("qmpstatus").unwrap_or(&live["status"]).clone();
            let counters = "cpu disk diskread diskwrite maxdisk maxmem mem netin netout template uptime";
            for key in counters.split(' ') {
                figures[key] = live.get(key).cloned().unwrap_or(0.into());
            }
            (id, figures)
        });
        self.broadcast.figures = figures.collect();
    }

    /// A guest's entry in `/cluster/resources`, without its pool.
    pub(crate) fn resource(&mut self, id: u32) -> Option<Value> {
        self.catch_up();
        let guest = self.by_id.get(&id)?;
        let figures = self.broadcast.figures.get(&id).cloned();
        let mut entry = figures.unwrap_or(json!({ "status": "unknown" }));
        entry["id"] = format!("{}/{id}", guest.kind.path()).into();
        entry["type"] = guest.kind.path().into();
        entry["vmid"] = id.into();
        entry["node"] = guest.node.as_str().into();
        add_labels(&mut entry, guest);
        if let Some(state) = self.ha.state_of(&guest.kind.service_id(id)) {
            entry["hastate"] = state.into();
        }
        Some(entry)
    }

    /// `full` adds what has to be asked of QEMU.
    fn status(&self, id: u32, full: bool) -> Value {
        let Some(guest) = self.by_id.get(&id) else {
            return Value::Null;
        };
        let (settings, run) = (&guest.config.current, guest.run.as_ref());
        let uptime = run.map_or(Duration::ZERO, |run| run.since.elapsed());
        let moved = (uptime.min(self.behaviour(id).busy_for).as_secs_f64() * BUSY_RATE) as u64;
        let mut status = json!({
            "vmid": id,
            "name": guest.name(id),
            "status": if run.is_some() { "running" } else { "stopped" },
            "uptime": uptime.as_secs(),
            "cpu": 0,
            "disk": 0,
            "mem": run.map_or(0, |_| RESIDENT),
            "maxmem": settings.memory_mib().saturating_mul(MIB),
            "netin": moved,
            "netout": moved,
        });
        add_labels(&mut status, guest);
        if settings.flag("template") {
            status["template"] = 1.into();
        }
        if let Some(run) = run {
            status["pid"] = run.pid.into();
        }
        if guest.kind == Kind::Container || (full && run.is_some()) {
            status["diskread"] = moved.into();
            status["diskwrite"] = moved.into();
        }
        match guest.kind {
            Kind::Vm => add_vm_status(&mut status, guest, full),
            Kind::Container => {
                let root = settings.disk("rootfs").and_then(|disk| disk.size());
                status["type"] = "lxc".into();
                status["cpus"] = settings.number("cores").unwrap_or(NODE_CPUS).into();
                status["maxdisk"] = root.unwrap_or(4096 * MIB).into();
                status["swap"] = 0.into();
                status["maxswap"] = settings.number("swap").unwrap_or(512).saturating_mul(MIB).into();
            }
        }
        status
    }
}

fn add_labels(entry: &mut Value, guest: &Guest) {
    let settings = guest.config.current.iter();
    for (key, value) in settings.filter(|(key, _)| among(key, "lock tags")) {
        entry[key] = value.into();
    }
}

fn add_vm_status(status: &mut Value, guest: &Guest, full: bool) {
    let settings = &guest.config.current;
    let order = settings.boot_order();
    let mut boot_disks = order.iter().filter_map(|key| settings.disk(key));
    let size = boot_disks.find_map(|disk| disk.size().filter(|_| !disk.is_cdrom()));
    status["maxdisk"] = size.unwrap_or(0).into();
    status["cpus"] = settings.number("vcpus").unwrap_or(qemu::max_cpus(settings)).into();
    status["memhost"] = status["mem"].clone();
    if let Some(balloon) = settings.number("balloon").filter(|&mib| mib > 0) {
        status["balloon_min"] = balloon.saturating_mul(MIB).into();
        status["shares"] = settings.number("shares").unwrap_or(1000).into();
    }
    if settings.iter().any(|(key, _)| family(key) == "serial") {
        status["serial"] = 1.into();
    }
    if !full {
        return;
    }
    status["qmpstatus"] = status["status"].clone();
    if let Some(run) = &guest.run {
        if run.paused {
            status["qmpstatus"] = "paused".into();
        }
        status["running-machine"] = qemu::versioned_machine(&run.booted, 0).into();
        status["running-qemu"] = qemu::QEMU_VERSION.into();
    }
}
