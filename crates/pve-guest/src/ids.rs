//! Hands out guest ids. Proxmox's `nextid` reserves nothing, so only making the guest settles who gets one.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use pve::{Error, Kind, Lenient, Params, VmId};

use crate::Guests;
use crate::boxed;
use crate::guests::lock;

/// Ids that this run has tried, or has freed: another of its operations may still be looking at those.
#[derive(Default)]
pub(crate) struct Ids(Mutex<BTreeSet<u32>>);

impl Guests {
    /// Keeps `id` from being handed out in this run.
    pub fn claim_id(&self, id: VmId) {
        lock(&self.ledger.ids.0).insert(id.get());
    }

    /// An id that looks free: the lowest, or any in `random`.
    pub(crate) async fn next_id(&self, random: Option<&RangeInclusive<u32>>) -> pve::Result<VmId> {
        let lowest = async {
            match random {
                Some(range) if !range.is_empty() => Ok(fastrand::u32(range.clone())),
                _ => self.lowest_free_id().await,
            }
        };
        let (members, from) = tokio::try_join!(self.members(), lowest)?;
        let range = random.cloned().unwrap_or(from..=999_999_999);
        let mut claimed = lock(&self.ledger.ids.0);
        let candidates = (from..=*range.end()).chain(*range.start()..from);
        let mut ids = candidates.filter(|id| !claimed.contains(id)).filter_map(|id| VmId::new(id.into()).ok());
        let id = ids.find(|id| !members.contains_key(id)).ok_or_else(|| {
            Error::invalid(format!(
                "Every guest id from {} to {} is taken. Widen the range.",
                range.start(),
                range.end()
            ))
        })?;
        claimed.insert(id.get());
        Ok(id)
    }

    async fn lowest_free_id(&self) -> pve::Result<u32> {
        let reply = self.client.get("/cluster/nextid", Params::new()).await?;
        let id = reply.int().and_then(|id| VmId::new(id).ok());
        id.map(VmId::get).ok_or_else(|| Error::new(Kind::BadReply, "The reply from /cluster/nextid is not a guest id."))
    }

    /// The one test of existence that privileges cannot distort.
    #[boxed]
    pub(crate) async fn is_free(&self, id: VmId) -> pve::Result<bool> {
        match self.client.get("/cluster/nextid", Params::new().with("vmid", id)).await {
            Ok(reply) => Ok(reply.int() == Some(id.get().into())),
            Err(error) if error.is(Kind::AlreadyExists) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
