//! The library's entry point, and the controls that tests use.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::cluster::{Cluster, Options};
use crate::error::{Error, Result};
use crate::faults::{Fault, LoggedRequest, On, ReplyLost};
use crate::registry::REGISTRY;
use crate::schema::Schema;
use crate::storage::{Blob, Download, Volume};

/// A simulated cluster. Clones share it.
#[derive(Clone)]
pub struct Sim {
    pub(crate) cluster: Cluster,
    /// The password, if one was given.
    pub(crate) password: Option<String>,
}

impl Sim {
    /// A pristine cluster.
    ///
    /// # Panics
    /// If `options.api_schema` cannot be read; `try_new` reports that instead.
    pub fn new(options: Options) -> Self {
        Self::try_new(options).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn try_new(options: Options) -> Result<Self> {
        let schema = options.api_schema.as_deref().map(Schema::read).transpose()?;
        Ok(Self { cluster: Cluster::new(&options, schema), password: options.password })
    }

    /// Answers one HTTP request without a socket. The reason phrase is the reply's `hyper::ext::ReasonPhrase`.
    pub async fn handle(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, ReplyLost> {
        let (head, body) = request.into_parts();
        crate::http::answer(&self.cluster, head, Box::pin(futures_util::stream::iter([Ok(body)]))).await
    }

    /// Calls the API as `root@pam`, unseen by the log and by faults, and waits for the task that it starts, if any.
    /// `path` is below `/api2/json`; `params` is an object or null. Gives the reply's `data`.
    pub async fn call(&self, method: &str, path: &str, params: Value) -> Result<Value> {
        self.cluster.complete_as_root(method, path, &params).await
    }

    /// Makes each call of `[{method, path, params}]` in turn, like `call`.
    pub async fn call_each(&self, calls: &Value) -> Result<()> {
        for call in crate::util::items(calls) {
            let text = |key: &str| call[key].as_str().unwrap_or_default();
            self.call(text("method"), text("path"), call["params"].clone()).await?;
        }
        Ok(())
    }

    /// Like `call`, but leaves a task running.
    pub async fn call_in_background(&self, method: &str, path: &str, params: Value) -> Result<Value> {
        self.cluster.call_as_root(method, path, &params).await
    }

    /// Waits until no task is running.
    pub async fn settle(&self) {
        while let Some(upid) = self.cluster.with(|state| Some(state.tasks.running().next()?.upid.clone())) {
            let _ = self.cluster.await_task(&upid).await;
        }
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.cluster.state().traffic.log.iter().flat_map(|log| log.values().cloned()).collect()
    }

    /// The requests so far, which are then forgotten.
    pub fn take_requests(&self) -> Vec<LoggedRequest> {
        self.cluster
            .state()
            .traffic
            .log
            .replace(Default::default())
            .into_iter()
            .flat_map(|log| log.into_values())
            .collect()
    }

    /// Keeps no request log, until `take_requests` is called.
    pub fn stop_logging(&self) {
        self.cluster.state().traffic.log = None;
    }

    /// How many TLS connections have been accepted.
    pub fn connections(&self) -> usize {
        self.cluster.state().traffic.connections
    }

    pub fn inject(&self, on: On, fault: Fault) {
        self.cluster.state().traffic.faults.push((on, fault));
    }

    pub fn clear_faults(&self) {
        self.cluster.state().traffic.faults.clear();
    }

    /// Takes a node down or brings it back. Calls for a node that is down get a 595.
    pub fn set_node_down(&self, node: &str, down: bool) -> Result<()> {
        self.cluster.state().node_mut(node)?.online = !down;
        Ok(())
    }

    /// Decides how long work takes from now on.
    pub fn set_timing(&self, timing: crate::Timing) {
        self.cluster.state().timing = timing;
    }

    /// Adds this much to every request's round trip.
    pub fn set_latency(&self, latency: Duration) {
        self.cluster.state().traffic.latency = latency;
    }

    /// Makes each allocation, removal, rename and linked clone hold its storage's lock for this long.
    pub fn set_storage_lock_time(&self, time: Duration) {
        self.cluster.state().locks.storage_delay = time;
    }

    /// Decides what a node finds at a URL. One that is not in this table is invented.
    pub fn set_download(&self, url: &str, download: Download) {
        self.cluster.state().storage.downloads.insert(url.into(), download);
    }

    /// Puts a file such as `local:snippets/a.yaml` on a storage.
    pub fn put_file(&self, node: &str, volid: &str, content: impl Into<Blob>) -> Result<()> {
        self.cluster.state().storage.put_file(node, volid, content.into())
    }

    /// A file's bytes, if it exists and is small enough to have been kept.
    pub fn file(&self, node: &str, volid: &str) -> Option<Bytes> {
        self.volume(node, volid)?.blob?.bytes
    }

    pub fn volume(&self, node: &str, volid: &str) -> Option<Volume> {
        self.cluster.state().storage.find(node, volid).cloned()
    }

    pub fn remove_storage(&self, storage: &str) {
        self.cluster.state().storage.definitions.remove(storage);
    }

    /// Loads a recorded cluster, `{GET path: data}`, over this one. The storage `shared` goes, since no recorded
    /// cluster has it.
    pub fn load(&self, recorded: &Value) -> Result<()> {
        let snapshot = recorded.as_object().ok_or_else(|| Error::new("a recorded cluster is a JSON object"))?;
        self.remove_storage("shared");
        self.cluster.with(|state| REGISTRY.loaders.iter().try_for_each(|load| load(state, snapshot)))
    }
}
