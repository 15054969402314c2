//! The cluster's state, and the handle through which handlers and tasks reach it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::access::Access;
use crate::error::Result;
use crate::faults::Traffic;
use crate::guests::Guests;
use crate::locks::Locks;
use crate::network::Network;
use crate::nodes::Node;
use crate::schema::Schema;
use crate::settings::Settings;
use crate::storage::Storages;
use crate::tasks::Tasks;
use crate::timing::{Clock, Durations, Timing, pause};

/// A major release of Proxmox VE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Release {
    #[value(name = "8")]
    V8,
    #[default]
    #[value(name = "9")]
    V9,
}

/// What kind of cluster to simulate.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many nodes: `pve`, `pve2`, `pve3` and so on.
    pub nodes: usize,
    pub pve: Release,
    pub timing: Timing,
    /// Proxmox's description of its API. With it, parameters and declared privileges are checked.
    pub api_schema: Option<PathBuf>,
    /// The password of `root@pam`, by default `pveform`. SSH needs one to be given.
    pub password: Option<String>,
    /// Added to every request's round trip.
    pub latency: Duration,
    /// A folder for each host whose files are real. Downloads from other hosts are invented.
    pub web_root: Option<PathBuf>,
    /// Seeds durations, MACs and uuids.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes: 1,
            pve: Release::V9,
            timing: Timing::Instant,
            api_schema: None,
            password: None,
            latency: Duration::ZERO,
            web_root: None,
            seed: 1,
        }
    }
}

pub struct State {
    pub pve: Release,
    pub timing: Timing,
    durations: Durations,
    pub clock: Clock,
    pub rng: fastrand::Rng,
    /// The first receives every request.
    pub nodes: Vec<Node>,
    pub access: Access,
    pub storage: Storages,
    /// `datacenter.cfg`, each value as it was written.
    pub datacenter: BTreeMap<String, String>,
    pub settings: Settings,
    pub network: Network,
    pub guests: Guests,
    pub tasks: Tasks,
    pub locks: Locks,
    pub traffic: Traffic,
}

impl State {
    fn new(options: &Options) -> Self {
        let clock = Clock::start();
        let nodes: Vec<_> = (1..=options.nodes.max(1)).map(Node::new).collect();
        Self {
            pve: options.pve,
            timing: options.timing,
            durations: Durations::new(options.seed),
            clock,
            rng: fastrand::Rng::with_seed(options.seed),
            access: Access::new(options.pve, options.password.as_deref().unwrap_or("pveform")),
            storage: Storages::new(clock, &nodes, options.web_root.clone()),
            nodes,
            datacenter: [("keyboard".into(), "en-us".into())].into(),
            settings: Settings::default(),
            network: Network::default(),
            guests: Guests::default(),
            tasks: Tasks::default(),
            locks: Locks::default(),
            traffic: Traffic::new(options.latency),
        }
    }

    /// Seconds since 1970.
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// How long work of this typical duration takes this time: within 30% of it, or no time under instant timing.
    pub fn duration(&mut self, typical: Duration) -> Duration {
        match self.timing {
            Timing::Instant => Duration::ZERO,
            Timing::Realistic => self.durations.draw(typical),
        }
    }

    /// Removes what other areas keep about a destroyed guest. `purge` also takes it out of backup jobs.
    pub fn forget_guest(&mut self, vmid: u32, purge: bool) {
        if purge {
            self.settings.backup_jobs.purge(vmid);
        }
        self.access.remove_guest(vmid);
        self.network.firewall.remove_guest(vmid);
    }

    pub fn node(&self, name: &str) -> Result<&Node> {
        Ok(&self.nodes[self.node_index(name)?])
    }

    pub fn node_mut(&mut self, name: &str) -> Result<&mut Node> {
        let index = self.node_index(name)?;
        Ok(&mut self.nodes[index])
    }

    fn node_index(&self, name: &str) -> Result<usize> {
        match self.nodes.iter().position(|node| node.name == name) {
            Some(index) => Ok(index),
            None => fail!("no such cluster node '{name}'"),
        }
    }
}

/// A cheap handle to the cluster.
#[derive(Clone)]
pub struct Cluster {
    state: Arc<Mutex<State>>,
    pub schema: Option<Arc<Schema>>,
}

impl Cluster {
    pub fn new(options: &Options, schema: Option<Arc<Schema>>) -> Self {
        Self { state: Arc::new(Mutex::new(State::new(options))), schema }
    }

    /// Locks the state. The lock is not reentrant and cannot be held across an `await`.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `change` on the locked state, which scopes the lock in asynchronous code.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.state())
    }

    /// Takes the time that work of this typical duration takes.
    pub async fn work(&self, typical: Duration) {
        pause(self.with(|state| state.duration(typical))).await;
    }
}

/// A recorded cluster: for each GET path, the `data` that Proxmox answered.
pub type Snapshot = serde_json::Map<String, Value>;
