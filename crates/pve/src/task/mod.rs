//! Starts tasks, and follows them to their end.

mod board;
mod pace;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::time::Instant;

use board::{Board, Entry, Scope};
use pace::Pace;
pub use pace::Urgency;

use crate::client::wrong_type;
use crate::{Client, Error, Kind, Lenient, Params, Path, Result, Upid, lock, path};

/// Once this many tasks have been awaited at once, or a kind of task comes round again, the rest of the run follows its
/// tasks through a shared list.
const CROWD: usize = 3;
/// A node that goes down leaves its tasks running in the cluster's list, so each is asked about this often too.
const TRUST_IN_LISTS: Duration = Duration::from_secs(10);
/// How long a task's node may stay out of reach, for instance while pveproxy restarts.
const OUTAGE_LIMIT: Duration = Duration::from_secs(300);
const PAGE: u64 = 500;
const LOG_LINES_SHOWN: usize = 12;
/// Task times and the `Date` header count whole seconds, and nodes' clocks differ a little.
const CLOCK_SLACK: i64 = 2;

/// A task that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Finished {
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    /// Each task that is being awaited holds a reference to this.
    awaited: Arc<()>,
    crowded: AtomicBool,
    /// The cluster's list has shown nothing while a task of ours ran.
    cluster_is_hidden: AtomicBool,
    pace: Mutex<Pace>,
    boards: Mutex<HashMap<Scope, Arc<Board>>>,
    /// Tasks that some caller already knows to be its own.
    claimed: Mutex<HashSet<Upid>>,
}

impl Client {
    /// Sends a write and awaits its task, if it starts one. A task that fails on a lock timeout
    /// has not done its work, so it is started again.
    pub async fn run(&self, method: Method, path: impl Into<Path>, params: Params) -> Result<Finished> {
        self.run_awaiting_with(self, method, path.into(), params).await
    }

    /// The same, but a task that has started is awaited past cancellation and the deadline.
    pub async fn run_to_end(&self, method: Method, path: impl Into<Path>, params: Params) -> Result<Finished> {
        self.run_awaiting_with(&self.uninterruptible(), method, path.into(), params).await
    }

    async fn run_awaiting_with(
        &self,
        awaiting: &Client,
        method: Method,
        path: Path,
        params: Params,
    ) -> Result<Finished> {
        let mut wait = self.waiter().start("a lock");
        loop {
            let Some(task) = self.start(method.clone(), &path, params.clone()).await? else {
                return Ok(Finished::default());
            };
            match awaiting.finish(&task).await {
                Err(error) if error.is(Kind::LockTimeout) => self.pause_for_lock(&mut wait, error).await?,
                outcome => return outcome,
            }
        }
    }

    /// Sends a write and returns its task. Some calls answer null when they needed none.
    pub async fn start(&self, method: Method, path: impl Into<Path>, params: Params) -> Result<Option<Upid>> {
        let path = path.into();
        let reply = self.request(method, path.clone(), params).await?;
        self.task_in(&reply, &path)
    }

    pub(crate) fn task_in(&self, reply: &Value, path: &Path) -> Result<Option<Upid>> {
        if reply.is_null() || reply == "" {
            return Ok(None);
        }
        let task: Option<Upid> = reply.as_str().and_then(|text| text.parse().ok());
        let task = task.ok_or_else(|| Error::new(Kind::OutcomeUnknown, wrong_type(path, "a task id").message()))?;
        lock(&self.inner.tasks.claimed).insert(task.clone());
        Ok(Some(task))
    }

    /// Awaits a task. Cancellation and the deadline leave it running, and it can be awaited again
    /// through [`Client::uninterruptible`].
    pub async fn finish(&self, task: &Upid) -> Result<Finished> {
        let name = format!("{} {} on {}", task.kind, task.subject, task.node).replace("  ", " ");
        let what = format!("the task {name}");
        // Only the guard below may end the wait, so that its error names the task.
        let steady = self.uninterruptible();
        let exit_status = self.waiter().guard(&what, Box::pin(steady.exit_status(task))).await??;
        if exit_status == "OK" {
            return Ok(Finished::default());
        }
        // The verdict stands even if the log cannot be read.
        let mut log = steady.log_end(task).await.unwrap_or_default();
        if exit_status.starts_with("WARNINGS") {
            let warnings = log.iter().filter_map(|line| line.strip_prefix("WARN: "));
            let mut warnings: Vec<String> = warnings.map(Into::into).collect();
            warnings.iter_mut().for_each(|text| self.hide_secrets(text));
            return Ok(Finished { warnings });
        }
        log.drain(..log.len().saturating_sub(LOG_LINES_SHOWN));
        let error = Error::from_task(&exit_status, log).edited(|text| self.hide_secrets(text));
        Err(error.during(format!("The task {name}")))
    }

    /// Asks Proxmox to end a task. Await it to learn how it ended.
    pub async fn stop(&self, task: &Upid) -> Result<()> {
        self.delete(task_path(task), Params::new()).await.map(drop)
    }

    /// After a lost reply, finds the task that a request sent at `sent` started, if it did.
    /// A task that this client has returned before is never returned again.
    pub async fn find_task(&self, node: &str, kind: &str, subject: &str, sent: Instant) -> Result<Option<Upid>> {
        let params = Params::new().with("source", "all").with("typefilter", kind).with("limit", PAGE);
        let listed = self.get_list(path!("/nodes/{}/tasks", node), params).await?;
        let earliest = self.server_time() - sent.elapsed().as_secs() as i64 - CLOCK_SLACK;
        let user = self.identity();
        let tasks = listed.iter().filter_map(|entry| entry["upid"].as_str()?.parse::<Upid>().ok());
        let mut ours = tasks.filter(|task| task.subject == subject && task.user == user && task.started >= earliest);
        Ok(ours.find(|task| lock(&self.inner.tasks.claimed).insert(task.clone())))
    }

    async fn exit_status(&self, task: &Upid) -> Result<String> {
        let tasks = &self.inner.tasks;
        let awaited = tasks.awaited.clone();
        let is_one_of_many = Arc::strong_count(&awaited) > CROWD || lock(&tasks.pace).knows(&task.kind);
        tasks.crowded.fetch_or(is_one_of_many, Ordering::Relaxed);
        lock(&tasks.pace).note_start(self.urgency);
        let path = task_path(task).sub("status");
        let mut wait = self.waiter().start("a task");
        let mut answered = Instant::now();
        let status = loop {
            if tasks.crowded.load(Ordering::Relaxed) && answered.elapsed() < TRUST_IN_LISTS {
                let hidden = tasks.cluster_is_hidden.load(Ordering::Relaxed);
                let scope = if hidden { Scope::Node(task.node.clone()) } else { Scope::Cluster };
                let board = lock(&tasks.boards).entry(scope.clone()).or_default().clone();
                match board.next(self, &scope, task, &wait).await {
                    Entry::Running => continue,
                    Entry::Ended(status) => break status,
                    Entry::NoList if !hidden => {
                        tasks.cluster_is_hidden.store(true, Ordering::Relaxed);
                        continue;
                    }
                    Entry::NoList | Entry::Unlisted => {}
                }
            }
            match self.get(&path, Params::new()).await {
                Ok(status) if status["status"] == "running" => answered = Instant::now(),
                Ok(status) => {
                    let garbled = || lost(task, &wrong_type(&path, "a task's status"));
                    break status["exitstatus"].text().ok_or_else(garbled)?;
                }
                Err(error) if error.is_transient() && answered.elapsed() < OUTAGE_LIMIT => {}
                Err(error) => return Err(lost(task, &error)),
            }
            wait.pause().await?;
        };
        lock(&tasks.pace).note_end(&task.kind, wait.elapsed());
        Ok(status)
    }

    /// The first and the last page of a log. Copying a disk logs a line for each percent.
    async fn log_end(&self, task: &Upid) -> Result<Vec<String>> {
        let page = |start: u64| {
            self.get_envelope(task_path(task).sub("log"), Params::new().with("start", start).with("limit", PAGE))
        };
        let mut pages = vec![page(0).await?];
        if let Some(total) = pages[0]["total"].uint().filter(|total| *total > PAGE) {
            pages.push(page(PAGE.max(total - PAGE)).await?);
        }
        let lines = pages.iter().flat_map(|page| page["data"].items());
        Ok(lines.filter_map(|line| line["t"].text()).collect())
    }
}

fn task_path(task: &Upid) -> Path {
    path!("/nodes/{}/tasks/{}", task.node, task)
}

/// Failing to read a task's status must not pass for the task's own failure.
fn lost(task: &Upid, cause: &Error) -> Error {
    Error::new(Kind::OutcomeUnknown, format!("Lost track of the task {task}: {}", cause.message()))
}
