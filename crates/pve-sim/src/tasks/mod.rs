//! Tasks: work that outlives the request that started it.

mod routes;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use routes::register;

use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::timing::pause;

const INJECTED_FAILURE: &str = "simulated task failure";

#[derive(Default)]
pub struct Tasks {
    /// Oldest first.
    all: Vec<Record>,
    by_upid: HashMap<String, usize>,
}

pub struct Record {
    pub upid: String,
    pub node: String,
    pub kind: String,
    pub id: String,
    pub user: String,
    pid: usize,
    pstart: u64,
    started: u64,
    pub log: Vec<String>,
    warnings: usize,
    /// The end time and the exit status.
    pub ended: Option<(u64, String)>,
    interrupt: CancellationToken,
    done: CancellationToken,
}

impl Record {
    /// Asks the task to stop, which it notices in `Task::work` or `Task::sleep`.
    pub fn interrupt(&self) {
        self.interrupt.cancel();
    }
}

impl Tasks {
    pub fn find(&self, upid: &str) -> Option<&Record> {
        self.by_upid.get(upid).map(|index| &self.all[*index])
    }

    pub fn running(&self) -> impl Iterator<Item = &Record> {
        self.all.iter().filter(|record| record.ended.is_none())
    }
}

/// What a task's body logs and waits through.
#[derive(Clone)]
pub struct Task {
    pub cluster: Cluster,
    pub upid: String,
    index: usize,
    interrupt: CancellationToken,
    doomed: bool,
}

impl Task {
    /// Locks the state, so the caller must not hold it.
    pub fn log(&self, line: impl Into<String>) {
        self.cluster.state().tasks.all[self.index].log.push(line.into());
    }

    /// Logs a `WARN:` line, which makes the exit status `WARNINGS: n`. Locks the state.
    pub fn warn(&self, text: impl std::fmt::Display) {
        self.log(format!("WARN: {text}"));
        self.cluster.state().tasks.all[self.index].warnings += 1;
    }

    /// Takes the time of work with this typical duration. A stop request or an injected fault fails it, so a body
    /// calls this before its main effect, from where its clean-up covers it.
    pub async fn work(&self, typical: Duration) -> Result<()> {
        self.sleep(self.cluster.with(|state| state.duration(typical))).await?;
        if self.doomed { Err(Error::new(INJECTED_FAILURE)) } else { Ok(()) }
    }

    /// Waits for exactly this long under any timing, unless the task is stopped.
    pub async fn sleep(&self, duration: Duration) -> Result<()> {
        self.interrupt.run_until_cancelled(pause(duration)).await.ok_or_else(|| Error::new("received interrupt"))
    }

    fn run(self, body: BoxFuture<'static, Result<()>>) -> String {
        let upid = self.upid.clone();
        tokio::spawn(async move {
            let outcome = match tokio::spawn(body).await {
                Ok(Ok(())) if self.doomed => Err(Error::new(INJECTED_FAILURE)),
                Ok(outcome) => outcome,
                Err(panic) => Err(Error::new(format!("the simulator failed: {panic}"))),
            };
            self.finish(&mut self.cluster.state(), outcome);
        });
        upid
    }

    fn finish(&self, state: &mut State, outcome: Result<()>) {
        let now = state.now();
        let record = &mut state.tasks.all[self.index];
        let (label, status) = match outcome {
            // A parameter's message keeps its own final newline, which shows as a space.
            Err(error) if !error.errors.is_empty() => ("ERROR: ", error.to_string().replace('\n', " ")),
            Err(error) => ("ERROR: ", error.to_string().trim_end_matches('\n').replace('\n', " ")),
            Ok(()) if record.warnings > 0 => ("", format!("WARNINGS: {}", record.warnings)),
            Ok(()) => ("", "OK".to_owned()),
        };
        record.log.push(format!("TASK {label}{status}"));
        record.ended = Some((now, status));
        record.done.cancel();
    }
}

impl Cluster {
    /// Starts a task on the call's node and gives its UPID.
    pub fn spawn_task<F>(&self, call: &Call, kind: &str, id: impl ToString, body: impl FnOnce(Task) -> F) -> String
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawn_task_on(call.node(), call, kind, id, body)
    }

    pub fn spawn_task_on<F>(
        &self,
        node: &str,
        call: &Call,
        kind: &str,
        id: impl ToString,
        body: impl FnOnce(Task) -> F,
    ) -> String
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let task = self.open_task(node, call, kind, id.to_string());
        let body = Box::pin(body(task.clone()));
        task.run(body)
    }

    /// Waits for a task's end, and fails with its exit status unless it succeeded.
    pub async fn await_task(&self, upid: &str) -> Result<()> {
        let Some(done) = self.with(|state| Some(state.tasks.find(upid)?.done.clone())) else { fail!("no such task") };
        done.cancelled().await;
        match self.with(|state| state.tasks.find(upid)?.ended.clone()) {
            Some((_, status)) if is_failure(&status) => Err(Error::new(status)),
            _ => Ok(()),
        }
    }

    fn open_task(&self, node: &str, call: &Call, kind: &str, id: String) -> Task {
        let mut state = self.state();
        let index = state.tasks.all.len();
        let (pid, pstart, started) =
            (1000 + index, 100_000 + state.clock.elapsed().as_millis() as u64 / 10, state.now());
        let upid = format!("UPID:{node}:{pid:08X}:{pstart:08X}:{started:08X}:{kind}:{id}:{}:", call.user);
        let interrupt = CancellationToken::new();
        state.tasks.by_upid.insert(upid.clone(), index);
        state.tasks.all.push(Record {
            upid: upid.clone(),
            node: node.into(),
            kind: kind.into(),
            id,
            user: call.user.clone(),
            pid,
            pstart,
            started,
            log: Vec::new(),
            warnings: 0,
            ended: None,
            interrupt: interrupt.clone(),
            done: CancellationToken::new(),
        });
        Task { cluster: self.clone(), upid, index, interrupt, doomed: call.task_fails }
    }
}

fn is_failure(status: &str) -> bool {
    status != "OK" && !status.starts_with("WARNINGS: ")
}
