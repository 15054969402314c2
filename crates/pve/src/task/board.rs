//! One list of tasks, polled on behalf of all who await one.
//!
//! A task's own status takes one of its node's three privileged workers. A list takes none.

use std::collections::HashMap;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::PAGE;
use crate::{Client, Lenient, Params, Upid, Wait, lock, path};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    /// Every node's running tasks, and its latest finished ones. A token without Sys.Audit on `/` sees none.
    Cluster,
    /// A node's running tasks.
    Node(String),
}

pub(super) enum Entry {
    Running,
    /// With its exit status.
    Ended(String),
    Unlisted,
    /// The list is empty, or could not be read.
    NoList,
}

#[derive(Default)]
pub(super) struct Board {
    latest: watch::Sender<Listing>,
    polling: Mutex<()>,
}

#[derive(Default)]
struct Listing {
    asked: Option<Instant>,
    /// The exit status of each task that has one.
    tasks: HashMap<String, Option<String>>,
}

impl Board {
    /// What the next list says of `task`. Whoever's interval runs out first fetches it for all.
    pub async fn next(&self, client: &Client, scope: &Scope, task: &Upid, wait: &Wait) -> Entry {
        let mut latest = self.latest.subscribe();
        let pace = &client.inner.tasks.pace;
        let interval = lock(pace).interval(&task.kind, client.urgency, wait);
        if timeout(interval, latest.changed()).await.is_err() {
            let _polling = self.polling.lock().await;
            if !latest.has_changed().unwrap_or_default() {
                lock(pace).note_look();
                self.latest.send_replace(Listing::fetch(client, scope).await);
            }
        }
        let listing = latest.borrow();
        match listing.tasks.get(&task.to_string()) {
            Some(Some(status)) => Entry::Ended(status.clone()),
            Some(None) => Entry::Running,
            // The list is older than the task.
            None if listing.asked.is_some_and(|asked| asked.elapsed() > wait.elapsed()) => Entry::Running,
            None if listing.tasks.is_empty() => Entry::NoList,
            None => Entry::Unlisted,
        }
    }
}

impl Listing {
    async fn fetch(client: &Client, scope: &Scope) -> Self {
        let asked = Some(Instant::now());
        let (path, params) = match scope {
            Scope::Cluster => (path!("/cluster/tasks"), Params::new()),
            Scope::Node(node) => {
                (path!("/nodes/{}/tasks", node), Params::new().with("source", "active").with("limit", PAGE))
            }
        };
        let rows = client.get_list(path, params).await.unwrap_or_default();
        let entry = |row: &serde_json::Value| {
            let status = if row["endtime"].is_null() { None } else { Some(row["status"].text()?) };
            Some((row["upid"].text()?, status))
        };
        Self { asked, tasks: rows.iter().filter_map(entry).collect() }
    }
}
