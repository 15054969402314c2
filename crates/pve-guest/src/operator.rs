//! What an operator does to a guest that is known only by its id.

use pve::{Contended, Error, Kind, VmId};

use crate::power::Halt;
use crate::{Guests, Observed, boxed};

impl Guests {
    /// The guest of either kind that has `id`, or `None` if the id is free.
    #[boxed]
    pub async fn with_id(&self, id: VmId) -> pve::Result<Option<Observed>> {
        let mut members = self.members().await?;
        if !members.contains_key(&id) {
            if self.is_free(id).await? {
                return Ok(None);
            }
            members = self.fresh_members().await?;
        }
        let hidden = || {
            let message = format!("The id {id} is taken, but the account cannot see its guest.");
            Error::new(Kind::Forbidden, message).advise("Give the account VM.Audit on it.")
        };
        self.find(&members.get(&id).ok_or_else(hidden)?.place).await
    }

    #[boxed]
    pub async fn switch_on(&self, guest: &mut Observed) -> pve::Result<()> {
        let _turn = self.client.acquire(Contended::Guest(guest.place.id)).await?;
        self.await_unlock(guest).await?;
        self.start(guest).await?;
        self.record(guest).await;
        Ok(())
    }

    /// Asks the guest to shut down. With `force`, one that has not done so in time is stopped.
    #[boxed]
    pub async fn switch_off(&self, guest: &mut Observed, force: bool) -> pve::Result<()> {
        let _turn = self.client.acquire(Contended::Guest(guest.place.id)).await?;
        self.await_unlock(guest).await?;
        let halt = if force { Halt::Forced } else { Halt::Graceful };
        match self.halt(guest, halt).await {
            Err(error) if !force && matches!(error.kind(), Kind::TaskFailed | Kind::TimedOut) => {
                return Err(error.advise("It still runs. Raise timeout, or set force."));
            }
            outcome => outcome?,
        }
        self.record(guest).await;
        Ok(())
    }
}
