//! VMs and containers. What the two kinds share is here; `qemu` and `lxc` hold the rest.

mod access;
mod addresses;
mod backup;
mod behaviour;
mod cloning;
mod config;
mod controls;
mod destroy;
mod devices;
mod disks;
mod formats;
mod ha;
mod load;
mod lxc;
mod migration;
mod op;
mod ownership;
mod power;
mod qemu;
mod replication;
mod routes;
mod shell;
mod snapshots;
mod status;
mod store;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use behaviour::{Behaviour, CloudInitOutcome, Execution, Who};
use config::{Config, Settings};
pub use lxc::file::{container_files, write_container_file};
pub use shell::shim;

use crate::cluster::State;
use crate::error::Result;
use crate::registry::Registry;

/// Types that the crate exports for tests.
pub mod public {
    pub use super::behaviour::{Behaviour, CloudInit, CloudInitOutcome, Execution, Who};
    pub use super::controls::{GuestInfo, GuestVolume};
}

pub fn register(registry: &mut Registry) {
    formats::register(registry);
    routes::register(registry);
    ha::register(registry);
    replication::register(registry);
    registry.loader(load::load);
}

/// Whether a container has this id, which decides how its volumes are listed.
pub fn is_container(state: &State, vmid: u32) -> bool {
    state.guests.kind_of(vmid) == Some(Kind::Container)
}

/// Every guest's row of `/cluster/resources`, without `pool` and not yet filtered by privilege.
pub fn resource_rows(state: &mut State) -> Vec<Value> {
    let ids: Vec<_> = state.guests.by_id.keys().copied().collect();
    ids.into_iter().filter_map(|id| state.guests.resource(id)).collect()
}

#[derive(Default)]
pub struct Guests {
    by_id: BTreeMap<u32, Guest>,
    behaviours: BTreeMap<Who, Behaviour>,
    leases: addresses::Leases,
    broadcast: status::Broadcast,
    /// For the data of each clone, import or restored volume, the data that it was copied from.
    origins: BTreeMap<u64, u64>,
    backups: BTreeMap<String, backup::Backup>,
    ha: ha::Ha,
    replication: replication::Jobs,
    /// Makes a VM's `memory` a JSON number, as it was before PVE 8.1.
    numeric_memory: bool,
}

impl Guests {
    fn kind_of(&self, id: u32) -> Option<Kind> {
        Some(self.by_id.get(&id)?.kind)
    }

    fn node_of(&self, id: u32) -> Option<&str> {
        Some(&self.by_id.get(&id)?.node)
    }

    fn check_free(&self, id: u32) -> Result<()> {
        match self.by_id.get(&id) {
            Some(Guest { kind, node, .. }) => {
                fail!("{} {id} already exists on node '{node}'", kind.label())
            }
            None => Ok(()),
        }
    }

    fn remove(&mut self, id: u32) {
        self.by_id.remove(&id);
    }

    fn uses_tag(&self, tag: &str) -> bool {
        let tags = self.by_id.values().filter_map(|guest| guest.config.current.get("tags"));
        tags.flat_map(text::list).any(|used| used == tag)
    }

    fn behaviour(&self, id: u32) -> Behaviour {
        let name = self.by_id.get(&id).map(|guest| guest.name(id)).unwrap_or_default();
        let chosen = [Who::Id(id), Who::Name(name.clone())];
        let chosen = chosen.iter().find_map(|who| self.behaviours.get(who));
        chosen.cloned().unwrap_or_else(|| Behaviour::by_name(&name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vm,
    Container,
}

impl Kind {
    fn pick<T>(self, vm: T, container: T) -> T {
        match self {
            Self::Vm => vm,
            Self::Container => container,
        }
    }

    fn label(self) -> &'static str {
        self.pick("VM", "CT")
    }

    fn path(self) -> &'static str {
        self.pick("qemu", "lxc")
    }

    /// The content type of a storage that can hold this kind's disks.
    fn content(self) -> &'static str {
        self.pick("images", "rootdir")
    }

    fn task(self, action: &str) -> String {
        format!("{}{action}", self.pick("qm", "vz"))
    }

    fn service_id(self, id: u32) -> String {
        format!("{}:{id}", self.pick("vm", "ct"))
    }
}

struct Guest {
    kind: Kind,
    node: String,
    config: Config,
    run: Option<Run>,
    boots: u32,
    /// Every command that its agent was asked to run.
    commands: Vec<Vec<String>>,
}

impl Guest {
    fn new(kind: Kind, node: &str, config: Config) -> Self {
        Self { kind, node: node.to_owned(), config, run: None, boots: 0, commands: Vec::new() }
    }

    fn name(&self, id: u32) -> String {
        match self.config.current.get(self.kind.pick("name", "hostname")) {
            Some(name) => name.to_owned(),
            None => format!("{}{id}", self.kind.pick("VM ", "CT")),
        }
    }
}

/// One boot of a guest.
struct Run {
    pid: u32,
    since: Instant,
    booted: Settings,
    seed: Option<qemu::NoCloud>,
    paused: bool,
    /// A container counts as running before its init process exists.
    starting: bool,
    boot_time: Duration,
    lease_delay: Duration,
    /// The agent's processes, until their end has been reported.
    executions: Vec<Option<(Instant, Execution)>>,
}

impl Run {
    fn new(booted: Settings) -> Self {
        Self {
            pid: 1000,
            since: Instant::now(),
            booted,
            seed: None,
            paused: false,
            starting: false,
            boot_time: Duration::ZERO,
            lease_delay: Duration::ZERO,
            executions: Vec::new(),
        }
    }

    fn boot_time(&self, behaviour: &Behaviour) -> Duration {
        behaviour.boot_time.unwrap_or(self.boot_time)
    }

    fn agent_at(&self, behaviour: &Behaviour) -> Duration {
        self.boot_time(behaviour).max(behaviour.busy_for)
    }

    fn leases_at(&self, behaviour: &Behaviour) -> Duration {
        let delay = behaviour.lease_delay.unwrap_or(self.lease_delay);
        self.agent_at(behaviour).saturating_add(delay)
    }
}
