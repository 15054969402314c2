//! The cluster's nodes.

use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::call::Call;
use crate::cluster::{Release, State};
use crate::error::Result;
use crate::registry::Registry;

/// The node that receives every request.
pub const ENTRY: &str = "pve";
pub const CLUSTER_NAME: &str = "sim";
pub const CPUS: u64 = 32;
pub const MEMORY: u64 = 256 << 30;
const USED_MEMORY: u64 = 2 << 30;
const DISK: u64 = 250 << 30;
const USED_DISK: u64 = 14 << 30;
const WORKERS: usize = 3;

pub struct Node {
    pub name: String,
    /// A documentation address, until the SSH server puts it on loopback.
    pub address: Ipv4Addr,
    pub online: bool,
    /// pvedaemon's workers.
    pub workers: Arc<Semaphore>,
    /// The SHA-256 of its certificate.
    pub fingerprint: String,
}

impl Node {
    /// `number` counts from 1.
    pub fn new(number: usize) -> Self {
        Self {
            name: if number == 1 { ENTRY.into() } else { format!("{ENTRY}{number}") },
            address: Ipv4Addr::from_bits(Ipv4Addr::new(198, 51, 100, 9).to_bits() + number as u32),
            online: true,
            workers: Arc::new(Semaphore::new(WORKERS)),
            fingerprint: ["00"; 32].join(":"),
        }
    }
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /version", version);
    registry.route("GET /nodes/{node}/version", version);
    registry.route("GET /nodes", list);
    registry.route("GET /nodes/{node}/status", status);
    registry.route("GET /cluster/status", cluster_status).protected();
}

fn version(state: &mut State, _: &Call) -> Result<Value> {
    let (release, version) = match state.pve {
        Release::V8 => ("8.4", "8.4.14"),
        Release::V9 => ("9.2", "9.2.11"),
    };
    Ok(json!({"release": release, "version": version, "repoid": "0000000000000000"}))
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let row = |node: &Node| {
        let mut row = resource_row(state, node, &call.user);
        row["ssl_fingerprint"] = node.fingerprint.as_str().into();
        row
    };
    Ok(state.nodes.iter().map(row).collect())
}

/// A node as lists show it: with its usage if it is up and the user may audit it.
pub fn resource_row(state: &State, node: &Node, user: &str) -> Value {
    let name = &node.name;
    let mut row = if node.online && state.access.may(user, &format!("/nodes/{name}"), "Sys.Audit") {
        json!({
            "cpu": 0, "maxcpu": CPUS, "mem": USED_MEMORY, "maxmem": MEMORY, "disk": USED_DISK, "maxdisk": DISK,
            "uptime": uptime(state),
        })
    } else {
        json!({})
    };
    row["id"] = format!("node/{name}").into();
    row["node"] = name.as_str().into();
    row["type"] = "node".into();
    row["status"] = if node.online { "online" } else { "offline" }.into();
    if node.online {
        row["level"] = "".into();
    }
    row
}

fn uptime(state: &State) -> u64 {
    1000 + state.clock.elapsed().as_secs()
}

fn status(state: &mut State, call: &Call) -> Result<Value> {
    let manager = format!("pve-manager/{}/0000000000000000", crate::util::text(&version(state, call)?["version"]));
    Ok(json!({
        "cpu": 0, "wait": 0, "idle": 0, "loadavg": ["0.00", "0.00", "0.00"], "uptime": uptime(state),
        "cpuinfo": {
            "cpus": CPUS, "cores": CPUS / 2, "sockets": 1, "model": "Simulated CPU", "mhz": "3000.000", "hvm": "1",
            "flags": "", "user_hz": 100,
        },
        "memory": {"total": MEMORY, "used": USED_MEMORY, "free": MEMORY - USED_MEMORY, "available": MEMORY - USED_MEMORY},
        "swap": {"total": 0, "used": 0, "free": 0},
        "rootfs": {"total": DISK, "used": USED_DISK, "free": DISK - USED_DISK, "avail": DISK - USED_DISK},
        "ksm": {"shared": 0}, "boot-info": {"mode": "efi", "secureboot": 0},
        "kversion": "Linux 6.14.0-pve", "pveversion": manager,
        "current-kernel": {"sysname": "Linux", "release": "6.14.0-pve", "version": "#1", "machine": "x86_64"},
    }))
}

fn cluster_status(state: &mut State, _: &Call) -> Result<Value> {
    let count = state.nodes.len();
    // Quorum is never lost, as if a QDevice voted too.
    let cluster = json!({
        "id": "cluster", "type": "cluster", "name": CLUSTER_NAME, "nodes": count, "version": count,
        "quorate": 1,
    });
    let nodes = state.nodes.iter().zip(1..).map(|(node, number)| {
        json!({
            "id": format!("node/{}", node.name), "type": "node", "name": node.name, "ip": node.address, "level": "",
            "local": u8::from(number == 1), "online": u8::from(node.online), "nodeid": if count > 1 { number } else { 0 },
        })
    });
    Ok((count > 1).then_some(cluster).into_iter().chain(nodes).collect())
}
