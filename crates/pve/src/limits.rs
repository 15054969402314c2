//! Limits work by what it contends for. Nothing here is global.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Client, Error, Kind, Result, VmId, lock};

/// Something that only so many operations should use at once.
///
/// To rule out deadlock, take several in the order in which they are listed here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contended {
    /// One guest, for changes that must not interleave.
    Guest(VmId),
    /// The source of clones. A stopped one is locked shared, so they can run side by side.
    Template(VmId),
    /// A storage's allocation lock. `node` is `None` where the storage is shared.
    Storage { node: Option<String>, storage: String },
    /// A node's staged network configuration.
    Network(String),
    /// Anything else, with the number that may use it at once.
    Named(String, usize),
    /// Questions to the guest agents on a node. A silent agent holds one of the node's three
    /// workers, so one always stays free.
    Agents(String),
    /// Requests in flight to a node, or with `None` to the cluster. The client takes this itself.
    /// It is well above three, as workers would otherwise idle for each network round trip.
    Node(Option<String>),
}

impl Contended {
    fn capacity(&self) -> usize {
        match self {
            Self::Guest(_) | Self::Network(_) => 1,
            Self::Agents(_) => 2,
            Self::Template(_) | Self::Storage { .. } => 10,
            Self::Node(_) => 24,
            Self::Named(_, capacity) => (*capacity).clamp(1, Semaphore::MAX_PERMITS),
        }
    }
}

/// A turn, which ends when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    _held: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(crate) struct Limits(Mutex<HashMap<Contended, Arc<Semaphore>>>);

impl Client {
    /// Waits for a turn, first come first served.
    pub async fn acquire(&self, contended: Contended) -> Result<Permit> {
        let semaphore = lock(&self.inner.limits.0)
            .entry(contended)
            .or_insert_with_key(|contended| Arc::new(Semaphore::new(contended.capacity())))
            .clone();
        let turn = self.waiter().guard("other operations to finish", semaphore.acquire_owned());
        let held = turn.await?.map_err(|closed| Error::new(Kind::Other, closed.to_string()))?;
        Ok(Permit { _held: held })
    }
}
