//! Values that are fetched once for each run and shared.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::{Error, Kind, Result, lock};

/// A cache in which concurrent callers share one fetch, and its failure too.
/// A failure is not kept for later callers.
pub struct Shared<K, V>(Mutex<HashMap<K, Arc<Slot<V>>>>);

struct Slot<V> {
    failures: AtomicU64,
    outcome: tokio::sync::Mutex<Option<Result<Arc<V>, Error>>>,
}

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Shared<K, V> {
    /// The value for `key`. `fetch` runs only if there is none yet.
    pub async fn get(&self, key: K, fetch: impl Future<Output = Result<V>>) -> Result<Arc<V>> {
        let empty = || Arc::new(Slot { failures: AtomicU64::new(0), outcome: None.into() });
        let slot = lock(&self.0).entry(key).or_insert_with(empty).clone();
        let failures = slot.failures.load(Ordering::Relaxed);
        let mut outcome = slot.outcome.lock().await;
        let failed_meanwhile = slot.failures.load(Ordering::Relaxed) != failures;
        if let Some(known) = outcome.as_ref().filter(|known| known.is_ok() || failed_meanwhile) {
            return known.clone();
        }
        let fetched = fetch.await.map(Arc::new);
        match &fetched {
            // One caller's deadline says nothing about another's.
            Err(error) if matches!(error.kind(), Kind::Cancelled | Kind::TimedOut) => {
                return fetched;
            }
            Err(_) => _ = slot.failures.fetch_add(1, Ordering::Relaxed),
            Ok(_) => {}
        }
        outcome.insert(fetched).clone()
    }

    /// Applies one of our own writes to the value, if it has been fetched. A fetch that is under
    /// way ends first and may already show the write, so `edit` must be safe to repeat.
    pub async fn patch(&self, key: &K, edit: impl FnOnce(&mut V))
    where
        V: Clone,
    {
        let slot = lock(&self.0).get(key).cloned();
        if let Some(slot) = slot
            && let Some(Ok(value)) = slot.outcome.lock().await.as_mut()
        {
            edit(Arc::make_mut(value));
        }
    }

    /// Makes the next caller fetch again.
    pub fn forget(&self, key: &K) {
        lock(&self.0).remove(key);
    }

    pub fn forget_where(&self, stale: impl Fn(&K) -> bool) {
        lock(&self.0).retain(|key, _| !stale(key));
    }
}
