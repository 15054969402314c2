//! Reads a guest into its state.

use std::pin::pin;

use futures_util::future::{Either, select};
use pve_guest::{Answer, Guests, Observed, Place};

use super::{Memory, Operation};
use crate::prelude::*;

impl Operation<'_> {
    pub(super) async fn read(&self, state: &Value, private: &mut Private) -> Result<Option<Value>> {
        let mut memory = Memory::load(private);
        let just_imported = memory.imported && memory.seen.is_none();
        let (guests, place) = (self.guests(state)?, self.dialect.place(state)?);
        let (read, answer) = self.read_and_ask(&guests, &place, state, &memory).await;
        let mut guest = match read {
            Ok(Some(guest)) if memory.owns(&guest) => guest,
            // It may yet get the description that proves it ours.
            Ok(Some(guest)) if guest.get("lock").is_some() => return Ok(Some(state.clone())),
            Ok(_) => return Ok(None),
            Err(error) if error.status() == Some(595) && !just_imported => {
                self.cx.warn(
                    format!("{place} was not refreshed"),
                    format!("Its node does not answer, so its state is kept as it was.\n\n{error}"),
                );
                return Ok(Some(state.clone()));
            }
            Err(error) => {
                return Err(Diagnostic::from(error).context(format!("Could not read {place}")));
            }
        };
        self.keep_hidden_pool(&guests, &mut guest, state).await?;
        let recognition = memory.recognise(&guest);
        if recognition.is_ok() || memory.seen.is_none() {
            memory.seen = Some(guest.for_planning());
        }
        if let Err(stranger) = recognition {
            self.cx.warn(stranger.summary, stranger.detail);
        }

        // A seed whose file is gone is as good as none. One that cannot be looked for is taken to be there.
        let mut shown = guest.clone();
        if guests.seed_is_lost(&guest).await.unwrap_or(false) {
            guest.seed_drive().and_then(|drive| shown.config.remove(&drive.slot));
        }
        let mut found = self.lift(&shown, state, just_imported);
        self.refresh_ha(&guests, &guest, &mut found, just_imported).await?;
        self.refresh_addresses(&guests, &guest, &mut found, &mut memory, answer).await;
        let configured =
            memory.node.get_or_insert_with(|| if just_imported { guest.place.node.clone() } else { place.node });
        memory.moved |= *configured != guest.place.node;
        memory.uuid = memory.uuid.or(guest.uuid());
        memory.nonce = None;
        memory.restart_cut_short &= !guest.running;
        memory.store(private);
        Ok(Some(found))
    }

    /// Reads the guest. One that gave its addresses last time is asked for them meanwhile, which saves a round trip.
    async fn read_and_ask(
        &self,
        guests: &Guests,
        place: &Place,
        state: &Value,
        memory: &Memory,
    ) -> (pve::Result<Option<Observed>>, Option<Answer>) {
        let read = async {
            if self.dialect.shows_pending(state) { guests.find(place).await } else { guests.refresh(place).await }
        };
        let read = async {
            let Some(limit) = self.dialect.read_limit(state) else { return read.await };
            guests.client().waiter().with_timeout(limit).guard("its configuration", read).await.flatten()
        };
        let is_asked_here = |guest: &Observed| guest.place == *place && self.is_asked(state, guest);
        let Some(seen) = memory.seen.as_ref().filter(|seen| memory.answered == Some(true) && is_asked_here(seen))
        else {
            return (read.await, None);
        };
        let still_applies = |read: &pve::Result<_>| matches!(read, Ok(Some(guest)) if is_asked_here(guest));
        match select(pin!(read), pin!(guests.glance(seen, true))).await {
            Either::Left((read, question)) if still_applies(&read) => (read, Some(question.await)),
            Either::Left((read, _)) => (read, None),
            Either::Right((answer, read)) => {
                let read = read.await;
                let answer = still_applies(&read).then_some(answer);
                (read, answer)
            }
        }
    }

    fn is_asked(&self, state: &Value, guest: &Observed) -> bool {
        guest.reports_addresses() && self.dialect.address_wait(state, &Value::Null, guest).is_some()
    }

    pub(super) fn lift(&self, guest: &Observed, shape: &Value, everything: bool) -> Value {
        self.dialect.identify(self.dialect.lift(self.table, guest, shape, everything), &guest.place)
    }

    /// Without Pool.Audit the cluster's list names no pool, which must not read as having left it.
    pub(super) async fn keep_hidden_pool(&self, guests: &Guests, guest: &mut Observed, state: &Value) -> Result<()> {
        if let (None, Some(pool)) = (&guest.pool, state[self.names.pool].non_empty())
            && !guests.sees_pool(pool).await?
        {
            guest.pool = Some(pool.to_owned());
        }
        Ok(())
    }

    /// Asks once. A running guest that does not answer keeps the addresses that it had.
    async fn refresh_addresses(
        &self,
        guests: &Guests,
        guest: &Observed,
        state: &mut Value,
        memory: &mut Memory,
        answer: Option<Answer>,
    ) {
        let had_addresses = self.names.addresses.first().is_some_and(|name| !state[*name].is_zero());
        if !guest.reports_addresses() || self.names.addresses.first().is_some_and(|name| state[*name].is_null()) {
            self.dialect.show_addresses(state, guest, None);
        }
        if !self.is_asked(state, guest) {
            return;
        }
        let answer = match answer {
            Some(answer) => answer,
            None => guests.glance(guest, memory.answered.unwrap_or(had_addresses)).await,
        };
        let why = match answer {
            Answer::Given(addresses) => {
                memory.answered = Some(true);
                return self.dialect.show_addresses(state, guest, Some(&addresses));
            }
            Answer::Failed(error) => error.to_string(),
            Answer::Silent | Answer::NotAsked if !had_addresses => return,
            Answer::Silent => {
                memory.answered = Some(false);
                "Its guest agent does not answer.".to_owned()
            }
            Answer::NotAsked => {
                "It was not asked, because other agents on its node are silent and each takes seconds.".to_owned()
            }
        };
        self.cx.warn(format!("{} keeps its last known addresses", guest.place), why);
    }
}
