//! One operation on one guest: a request, or the task that carries on with it.
//!
//! As in Proxmox, a configuration is loaded, changed and written back, and only the guest's file
//! lock keeps two operations apart. Each method here locks the state for itself.

use std::fmt::Display;
use std::sync::MutexGuard;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::addresses::{Interface, Network};
use super::config::{Config, Settings, View};
use super::ownership::Undo;
use super::text::Props;
use super::{Behaviour, Guest, Kind, Run};
use crate::call::{Call, ROOT};
use crate::cluster::{Cluster, Release, State};
use crate::error::{Error, Result};
use crate::locks::{Held, LOCK_WAIT};
use crate::tasks::Task;
use crate::timing::pause;
use crate::util::check_digest;

#[derive(Clone)]
pub struct Op {
    pub cluster: Cluster,
    pub call: Call,
    task: Option<Task>,
    pub kind: Kind,
    pub id: u32,
    pub node: String,
    /// The request's scalar parameters, without the node and the guest's id.
    pub params: Settings,
}

impl Op {
    pub fn new(cluster: Cluster, call: Call, kind: Kind) -> Self {
        Self {
            id: call.number("vmid").unwrap_or_default(),
            node: call.node().to_owned(),
            params: Settings(call.scalars_except(&["node", "vmid"])),
            cluster,
            call,
            task: None,
            kind,
        }
    }

    /// An operation that Proxmox itself begins, wherever the guest is.
    pub fn internal(cluster: &Cluster, id: u32) -> Result<Self> {
        let found = cluster.with(|state| {
            let guest = state.guests.by_id.get(&id)?;
            Some((guest.kind, guest.node.clone()))
        });
        let Some((kind, node)) = found else {
            fail!("no such VM ('{id}')");
        };
        let op = Self::new(cluster.clone(), Call::default(), kind);
        Ok(op.as_root().for_guest(id).on_node(&node))
    }

    pub fn for_guest(&self, id: u32) -> Self {
        Self { id, ..self.clone() }
    }

    pub fn on_node(&self, node: &str) -> Self {
        Self { node: node.to_owned(), ..self.clone() }
    }

    pub fn as_root(&self) -> Self {
        let mut op = self.clone();
        op.call.user = ROOT.into();
        op
    }

    pub fn param(&self, name: &str) -> &str {
        self.params.get(name).unwrap_or_default()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.cluster.state();
        state.guests.catch_up();
        state
    }

    pub fn is_pve8(&self) -> bool {
        self.state().pve == Release::V8
    }

    pub fn epoch(&self) -> u64 {
        self.state().now()
    }

    pub fn cluster_option(&self, name: &str) -> Option<String> {
        self.state().datacenter.get(name).cloned()
    }

    pub fn cluster_props(&self, name: &str) -> Props {
        Props::parse(&self.cluster_option(name).unwrap_or_default(), "")
    }

    pub fn nodes(&self) -> Vec<String> {
        self.state().nodes.iter().map(|node| node.name.clone()).collect()
    }

    pub fn is_online(&self, node: &str) -> bool {
        self.state().node(node).is_ok_and(|node| node.online)
    }

    pub fn check_node(&self, node: &str) -> Result<()> {
        self.state().node(node).map(drop)
    }

    pub fn bridge_mtu(&self, bridge: &str) -> Option<u32> {
        crate::network::bridge_mtu(&self.state(), &self.node, bridge)
    }

    pub fn is_root(&self) -> bool {
        self.call.is_root()
    }

    /// Needs any one of the privileges.
    pub fn require(&self, path: &str, privileges: &[&str]) -> Result<()> {
        self.state().access.check_any(&self.call.user, path, privileges)
    }

    pub fn config_path(&self) -> String {
        let directory = self.kind.pick("qemu-server", "lxc");
        format!("nodes/{}/{directory}/{}.conf", self.node, self.id)
    }

    pub(super) fn with_guest<T>(&self, change: impl FnOnce(&mut Guest) -> T) -> Result<T> {
        match self.state().guests.by_id.get_mut(&self.id) {
            Some(guest) if guest.kind == self.kind && guest.node == self.node => Ok(change(guest)),
            _ => fail!("Configuration file '{}' does not exist", self.config_path()),
        }
    }

    pub(super) fn with_run<T>(&self, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        self.with_guest(|guest| guest.run.as_mut().map(change)).ok()?
    }

    pub fn is_running(&self) -> bool {
        self.with_run(|_| ()).is_some()
    }

    pub fn behaviour(&self) -> Behaviour {
        self.state().guests.behaviour(self.id)
    }

    pub fn interfaces(&self) -> Vec<Interface> {
        let behaviour = self.behaviour();
        let guests = &mut self.state().guests;
        let found = guests.by_id.get(&self.id);
        let Some((guest, run)) = found.and_then(|guest| Some((guest, guest.run.as_ref()?))) else {
            return Vec::new();
        };
        let network = Network {
            kind: guest.kind,
            current: &guest.config.current,
            booted: &run.booted,
            seed: run.seed.as_ref(),
            behaviour: &behaviour,
            uptime: run.since.elapsed(),
            leases_at: run.leases_at(&behaviour),
            boots: guest.boots,
        };
        network.interfaces(&mut guests.leases)
    }

    pub fn view(&self) -> View {
        View { numeric_memory: self.kind == Kind::Container || self.state().guests.numeric_memory }
    }

    pub fn config(&self) -> Result<Config> {
        self.with_guest(|guest| guest.config.clone())
    }

    /// The configuration, unless its `lock` key forbids a change.
    pub fn unlocked_config(&self) -> Result<Config> {
        let config = self.config()?;
        match config.current.get("lock") {
            Some(lock) if !self.params.flag("skiplock") => {
                fail!("{} is locked ({lock})", self.kind.label())
            }
            _ => Ok(config),
        }
    }

    pub fn edit<T>(&self, change: impl FnOnce(&mut Config) -> T) -> Result<()> {
        self.with_guest(|guest| {
            change(&mut guest.config);
            guest.config.tidy();
        })
    }

    pub fn write(&self, config: Config) -> Result<()> {
        self.edit(|stored| *stored = config)
    }

    pub fn check_digest(&self, config: &Config) -> Result<()> {
        let checked = self.check_file_digest(config, "digest");
        let vm_wording = Error::new("checksum mismatch (file change by other user?)");
        checked.map_err(|error| self.kind.pick(vm_wording, error))
    }

    pub fn check_file_digest(&self, config: &Config, param: &str) -> Result<()> {
        check_digest(&config.digest(), self.params.get(param))
    }

    /// Takes the id with a configuration that holds only `lock`.
    pub fn reserve(&self, lock: &str) -> Result<Undo> {
        let mut config = Config::default();
        config.current.set("lock", lock);
        let guests = &mut self.state().guests;
        guests.check_free(self.id)?;
        guests.by_id.insert(self.id, Guest::new(self.kind, &self.node, config));
        let mut undo = Undo::new(self);
        undo.config = true;
        Ok(undo)
    }

    pub fn check_id_is_free(&self) -> Result<()> {
        self.state().guests.check_free(self.id)
    }

    pub async fn join_pool(&self) -> Result<()> {
        if let Some(pool) = self.params.get("pool") {
            let _lock = self.cluster.lock_cluster("file-user_cfg").await?;
            self.state().access.add_to_pool(pool, self.id);
        }
        Ok(())
    }

    /// What `start` and `ha-managed` ask for once a guest has been made.
    pub fn finish_creation(&self) -> Result<()> {
        let starts = self.params.flag("start");
        if starts {
            self.log("Execute autostart");
            self.spawn_start()?;
        }
        if self.params.flag("ha-managed") {
            self.set_ha_state(if starts { "started" } else { "stopped" });
            self.wake_ha(Default::default());
        }
        Ok(())
    }

    pub async fn lock(&self) -> Result<Held> {
        self.lock_within(LOCK_WAIT.as_secs()).await
    }

    pub async fn lock_within(&self, seconds: u64) -> Result<Held> {
        let wait = Duration::from_secs(seconds);
        self.cluster.lock_file(&self.node, &self.lock_path(), wait).await
    }

    pub async fn lock_shared(&self, seconds: u64) -> Result<Held> {
        let wait = Duration::from_secs(seconds);
        self.cluster.lock_file_shared(&self.node, &self.lock_path(), wait).await
    }

    fn lock_path(&self) -> String {
        match self.kind {
            Kind::Vm => format!("/var/lock/qemu-server/lock-{}.conf", self.id),
            Kind::Container => format!("/run/lock/lxc/pve-config-{}.lock", self.id),
        }
    }

    /// Carries on in a task, and gives its UPID.
    pub fn spawn<F>(&self, kind: &str, body: impl FnOnce(Self) -> F) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawn_as(kind, &self.id.to_string(), body)
    }

    pub fn spawn_as<F>(&self, kind: &str, id: &str, body: impl FnOnce(Self) -> F) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let upid = self.cluster.spawn_task_on(&self.node, &self.call, kind, id, |task| {
            let op = Self { task: Some(task), ..self.clone() };
            Box::pin(body(op)) as BoxFuture<'static, _>
        });
        Ok(upid.into())
    }

    /// Waits for the end of a task that `spawn` began.
    pub async fn finished(&self, upid: &Value) -> Result<()> {
        self.cluster.await_task(upid.as_str().unwrap_or_default()).await
    }

    /// Stops this guest's tasks of one kind: the caller's own, or all with `Sys.Modify`.
    pub fn abort_tasks(&self, kind: &str) -> Vec<String> {
        let any = self.require(&format!("/nodes/{}", self.node), &["Sys.Modify"]).is_ok();
        let state = self.state();
        let chosen = state.tasks.running().filter(|task| {
            let own = task.user == self.call.user || task.user.split('!').next() == Some(&self.call.user);
            task.kind == kind && task.id == self.id.to_string() && (any || own)
        });
        chosen.inspect(|task| task.interrupt()).map(|task| task.upid.clone()).collect()
    }

    /// Outside a task, nobody reads the log.
    pub fn log(&self, line: impl Into<String>) {
        if let Some(task) = &self.task {
            task.log(line);
        }
    }

    pub fn warn(&self, text: impl Display) {
        if let Some(task) = &self.task {
            task.warn(text);
        }
    }

    /// Takes the time of some work. This is where a task fails if it is stopped or made to fail.
    pub async fn spend(&self, typical: Duration) -> Result<()> {
        match &self.task {
            Some(task) => return task.work(typical).await,
            None => self.cluster.work(typical).await,
        }
        Ok(())
    }

    /// Waits for exactly this long under any timing, unless the task is stopped.
    pub async fn wait(&self, duration: Duration) -> Result<()> {
        match &self.task {
            Some(task) => task.sleep(duration).await?,
            None => pause(duration).await,
        }
        self.spend(Duration::ZERO).await
    }

    pub fn duration(&self, typical: Duration) -> Duration {
        self.state().duration(typical)
    }
}
