//! The handle through which one operation reads and changes guests.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pve::{Client, Contended, Finished, Lenient, Method, Params, Path, Permit, path};

use crate::addresses::{ContainerQueue, Silences};
use crate::ids::Ids;
use crate::inventory::Inventory;
use crate::{Place, Problem, boxed};

/// What the operations of one run share.
#[derive(Default)]
pub struct Ledger {
    pub(crate) inventory: Inventory,
    pub(crate) ids: Ids,
    pub(crate) silences: Silences,
    pub(crate) containers: ContainerQueue,
}

/// The longest that each kind of step may take.
#[derive(Clone, Debug)]
pub struct Timeouts {
    pub create: Duration,
    pub clone: Duration,
    pub migrate: Duration,
    /// Writing the configuration, and importing, moving or growing a volume.
    pub update: Duration,
    pub start: Duration,
    pub shutdown: Duration,
    /// The shutdown, for a restart, of a VM whose agent does not answer.
    pub unanswered_shutdown: Duration,
    pub stop: Duration,
}

impl Timeouts {
    /// How long a VM that gives no sign of life is given to heed its power button.
    pub const UNANSWERED: Duration = Duration::from_secs(60);

    pub fn all(limit: Duration) -> Self {
        Self {
            create: limit,
            clone: limit,
            migrate: limit,
            update: limit,
            start: limit,
            shutdown: limit,
            unanswered_shutdown: limit.min(Self::UNANSWERED),
            stop: limit,
        }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self::all(Duration::from_secs(1800))
    }
}

pub struct Guests {
    pub(crate) client: Client,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) timeouts: Timeouts,
    warnings: Mutex<Vec<Problem>>,
}

/// How often a step is tried when its outcome keeps being lost, or somebody else keeps getting in first.
pub(crate) const ATTEMPTS: usize = 5;

impl Guests {
    pub fn new(client: Client, ledger: Arc<Ledger>, timeouts: Timeouts) -> Self {
        Self { client, ledger, timeouts, warnings: Mutex::default() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A handle that outlasts an interrupt, to learn what became of a guest.
    pub fn uninterruptible(&self) -> Self {
        Self::new(self.client.uninterruptible(), self.ledger.clone(), self.timeouts.clone())
    }

    pub fn take_warnings(&self) -> Vec<Problem> {
        std::mem::take(&mut lock(&self.warnings))
    }

    pub(crate) fn warn(&self, warning: Problem) {
        lock(&self.warnings).push(warning);
    }

    /// Passes on the warnings of a task that succeeded.
    pub(crate) fn note(&self, place: &Place, finished: Finished) {
        if !finished.warnings.is_empty() {
            self.warn(Problem::new("", format!("Proxmox warned about {place}"), finished.warnings.join("\n")));
        }
    }

    /// Runs a task that may be long. An interrupt or the time limit stops it, so that no lock is left behind.
    #[boxed]
    pub(crate) async fn run_stoppable(
        &self,
        limit: Duration,
        method: Method,
        path: Path,
        params: Params,
    ) -> pve::Result<Finished> {
        let client = self.client.with_timeout(limit);
        let Some(task) = client.start(method, path, params).await? else {
            return Ok(Finished::default());
        };
        match client.finish(&task).await {
            Err(ended) if matches!(ended.kind(), pve::Kind::Cancelled | pve::Kind::TimedOut) => {
                let steady = client.uninterruptible();
                // If it cannot be stopped, awaiting it still tells how it ended.
                _ = steady.stop(&task).await;
                steady.finish(&task).await.map_err(|_| ended)
            }
            outcome => outcome,
        }
    }

    /// After a lost reply, waits for whatever task the request may have started.
    #[boxed]
    pub(crate) async fn await_tasks(&self, place: &Place) -> pve::Result<()> {
        let client = self.client.with_timeout(self.timeouts.update);
        let active = Params::new().with("source", "active").with("vmid", place.id);
        let idle = || async {
            let tasks = client.get_list(path!("/nodes/{}/tasks", place.node), active.clone()).await?;
            let busy = |task: &serde_json::Value| {
                task["endtime"].is_null()
                    && task["upid"]
                        .text()
                        .and_then(|id| id.parse::<pve::Upid>().ok())
                        .is_some_and(|id| id.user == client.identity())
            };
            Ok((!tasks.iter().any(busy)).then_some(()))
        };
        client.waiter().until(&format!("the tasks of {place} to end"), idle).await
    }

    /// A turn at a storage, whose lock gives up on those who queue for it too long.
    pub(crate) async fn storage_turn(&self, node: &str, storage: Option<&str>) -> pve::Result<Option<Permit>> {
        let Some(storage) = storage else {
            return Ok(None);
        };
        self.client
            .acquire(Contended::Storage { node: Some(node.to_owned()), storage: storage.to_owned() })
            .await
            .map(Some)
    }
}

/// Locks state that stays consistent even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
