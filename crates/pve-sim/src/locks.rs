//! A node's file locks and the cluster's locks, with Proxmox's timeouts and messages.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::storage::Storages;
use crate::timing::pause;

/// How long Proxmox waits for a lock unless a caller says otherwise.
pub const LOCK_WAIT: Duration = Duration::from_secs(10);

/// A lock, held until dropped.
pub type Held = OwnedSemaphorePermit;

/// A shared lock takes one of these permits, and an exclusive lock all.
const PERMITS: u32 = 1 << 20;

#[derive(Default)]
pub struct Locks {
    /// By node and name; a cluster lock's node is empty.
    known: HashMap<(String, String), Arc<Semaphore>>,
    /// How long each operation holds a storage's lock.
    pub storage_delay: Duration,
}

impl Cluster {
    pub async fn lock_file(&self, node: &str, path: &str, wait: Duration) -> Result<Held> {
        self.acquire(node, path, PERMITS, wait).await.ok_or_else(|| timed_out(path))
    }

    pub async fn lock_file_shared(&self, node: &str, path: &str, wait: Duration) -> Result<Held> {
        self.acquire(node, path, 1, wait).await.ok_or_else(|| timed_out(path))
    }

    pub async fn lock_cluster(&self, id: &str) -> Result<Held> {
        let held = self.acquire("", id, PERMITS, LOCK_WAIT).await;
        held.ok_or_else(|| Error::new(format!("cfs-lock '{id}' error: got lock request timeout")))
    }

    /// Takes the lock that allocating, freeing, renaming and linked cloning need.
    pub async fn lock_storage(&self, node: &str, storage: &str) -> Result<Held> {
        let held = if self.with(|state| state.storage.get(storage).map(|found| found.is_shared()))? {
            self.lock_cluster(&format!("storage-{storage}")).await?
        } else {
            self.lock_file(node, &format!("/var/lock/pve-manager/pve-storage-{storage}"), LOCK_WAIT).await?
        };
        pause(self.with(|state| state.locks.storage_delay)).await;
        Ok(held)
    }

    /// Changes volumes under the lock of a storage, which is named by its id or by a volume id on it.
    pub async fn with_storage<T>(
        &self,
        node: &str,
        storage: &str,
        change: impl FnOnce(&mut Storages) -> Result<T>,
    ) -> Result<T> {
        let _held = self.lock_storage(node, storage.split(':').next().unwrap_or(storage)).await?;
        change(&mut self.state().storage)
    }

    async fn acquire(&self, node: &str, name: &str, permits: u32, wait: Duration) -> Option<Held> {
        let fresh = || Arc::new(Semaphore::new(PERMITS as usize));
        let lock = self.with(|state| state.locks.known.entry((node.into(), name.into())).or_insert_with(fresh).clone());
        tokio::time::timeout(wait, lock.acquire_many_owned(permits)).await.ok()?.ok()
    }
}

fn timed_out(path: &str) -> Error {
    Error::new(format!("can't lock file '{path}' - got timeout"))
}
