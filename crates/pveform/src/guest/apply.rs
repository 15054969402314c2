//! Creates, updates and destroys a guest.
//!
//! Invariant: from the moment a guest may exist, `change.state` names it.

use futures_util::future::OptionFuture;
use pve::{Contended, Permit};
use pve_guest::{AddressWait, Addresses, Content, Guests, Observed, Origin, Place, Problem, Restart, Spec, Want};

use super::{Creation, Memory, Operation};
use crate::prelude::*;

impl Operation<'_> {
    pub(super) async fn create(&self, change: &mut Change) -> Result<()> {
        let _turn = self.turn().await?;
        let guests = self.guests(&change.planned)?;
        let mut memory = Memory { made_here: true, ..Memory::default() };
        let outcome = self.make(&guests, change, &mut memory).await;
        self.pass_on_warnings(&guests);
        memory.store(&mut change.private);
        outcome
    }

    async fn make(&self, guests: &Guests, change: &mut Change, memory: &mut Memory) -> Result<()> {
        let (planned, config) = (change.planned.clone(), change.config.clone());
        let creation = self.dialect.creation(&planned, &config)?;
        let mut spec = self.dialect.lower(self.table, &planned, &Value::Null)?;
        self.dialect.complete(&mut spec, &Value::Null, &planned, &config, creation.id);
        spec.node.get_or_insert_with(|| creation.node.clone());
        if let Some(id) = creation.id.filter(|_| self.dialect.recycles(&planned))
            && let Some(guest) =
                guests.find(&Place { kind: self.dialect.kind(), id, node: creation.node.clone() }).await?
        {
            change.state = self.dialect.identify(planned.clone(), &guest.place);
            return self.finish(guests, guest, spec, &creation, change, memory).await;
        }
        let random_ids = self.cx.settings()?.random_vm_ids.clone();
        let place = match guests.create(&creation.origin, &creation.node, creation.id, random_ids, &mut spec).await {
            Ok(place) => place,
            Err(unborn) => {
                if let Some((place, nonce)) = unborn.perhaps {
                    change.state = self.dialect.identify(planned.clone(), &place);
                    memory.nonce = Some(nonce);
                }
                return Err(self.diagnostic(&planned, unborn.problem));
            }
        };
        change.state = self.dialect.identify(planned.clone(), &place);
        memory.node = Some(creation.node.clone());
        if creation.id.is_none() {
            self.dialect.complete(&mut spec, &Value::Null, &planned, &config, Some(place.id));
        }

        let unread = |cause| {
            self.diagnostic(&planned, Problem::failed(format!("{place} was made, but could not be read"), &cause))
        };
        let guest = guests.read_new(&place, spec.pool.value()).await.map_err(unread)?;
        self.finish(guests, guest, spec, &creation, change, memory).await
    }

    /// Brings a guest that has just become ours to its spec.
    async fn finish(
        &self,
        guests: &Guests,
        mut guest: Observed,
        mut spec: Spec,
        creation: &Creation,
        change: &mut Change,
        memory: &mut Memory,
    ) -> Result<()> {
        let planned = change.planned.clone();
        let blank = is_blank(&creation.origin, &self.dialect.lower(self.table, &planned, &Value::Null)?);
        memory.seeded |= spec.seed.value().is_some();
        let description = spec.postpone_description(&guest);
        let mut outcome = guests.converge(&mut guest, spec).await;
        if outcome.is_ok() {
            outcome = self.await_cloud_init(guests, &guest, &planned).await;
        }
        if let (Ok(()), Some(limit), true) = (&outcome, creation.reboot, guest.running) {
            outcome = guests.reboot_when_booted(&mut guest, limit, blank).await;
            if outcome.is_ok() {
                outcome = self.await_cloud_init(guests, &guest, &planned).await;
            }
        }
        memory.uuid = guest.uuid();
        memory.seen = Some(guest.for_planning());
        let made = guest.clone();
        let describe = OptionFuture::from(description.map(|description| guests.converge(&mut guest, description)));
        let ask = OptionFuture::from(outcome.is_ok().then(|| self.await_addresses(guests, &made, change, blank)));
        let (described, answer) = tokio::join!(describe, ask);
        change.state = self.lift(&guest, &planned, false);
        if let Some(addresses) = answer {
            self.keep_addresses(&guest, addresses.as_ref(), change, memory);
        }
        outcome.and(described.unwrap_or(Ok(()))).map_err(|problem| self.diagnostic(&planned, problem))
    }

    pub(super) async fn update(&self, change: &mut Change) -> Result<()> {
        let _turn = self.turn().await?;
        let guests = self.guests(&change.planned)?;
        let mut memory = Memory::load(&change.private);
        let outcome = self.change(&guests, change, &mut memory).await;
        self.pass_on_warnings(&guests);
        Memory { stop_announced: false, ..memory }.store(&mut change.private);
        outcome
    }

    async fn change(&self, guests: &Guests, change: &mut Change, memory: &mut Memory) -> Result<()> {
        let place = self.dialect.place(&change.prior)?;
        let gone = || {
            Diagnostic::error(
                format!("{place} no longer exists"),
                "It was deleted after the plan was made. Plan again.",
            )
        };
        let mut spec = self.update_spec(&change.prior, &change.planned, &change.config, memory)?;
        if !memory.stop_announced && matches!(spec.restart, Restart::Allowed { .. }) {
            spec.restart = Restart::Refused { because: "the plan did not announce that".to_owned() };
        }
        let relabelled = match &memory.seen {
            Some(seen) if seen.place == place && memory.recognise(seen).is_ok() => guests.relabel(seen, &spec).await,
            _ => None,
        };
        let (guest, outcome) = match relabelled {
            Some(guest) => (guest, Ok(())),
            None => {
                let mut guest = self.find(guests, &change.prior, memory).await?.ok_or_else(gone)?;
                self.keep_hidden_pool(guests, &mut guest, &change.prior).await?;
                memory.seeded |= spec.seed.value().is_some();
                let outcome = guests.converge(&mut guest, spec).await;
                (guest, outcome)
            }
        };
        memory.uuid = guest.uuid();
        memory.seen = Some(guest.for_planning());
        memory.restart_cut_short = outcome.is_err() && (memory.stop_announced || memory.restart_cut_short);
        if let Err(problem) = outcome {
            let shape = self.dialect.widen(&change.prior, &change.planned);
            change.state = self.cx.definition().refreshed(&change.prior, self.lift(&guest, &shape, false));
            // A migration that we made is no move behind our back.
            if guest.place.node != place.node {
                memory.node = Some(guest.place.node.clone());
            }
            return Err(self.diagnostic(&change.planned, problem));
        }
        let configured = change.config[self.names.node].non_empty().unwrap_or(&guest.place.node).to_owned();
        (memory.imported, memory.moved, memory.node) = (false, configured != guest.place.node, Some(configured));
        change.state = self.lift(&guest, &change.planned, false);
        if self.names.addresses.iter().any(|name| change.planned[*name].is_unknown()) {
            self.await_cloud_init(guests, &guest, &change.planned)
                .await
                .map_err(|problem| self.diagnostic(&change.planned, problem))?;
            let addresses = self.await_addresses(guests, &guest, change, false).await;
            self.keep_addresses(&guest, addresses.as_ref(), change, memory);
        }
        Ok(())
    }

    pub(super) async fn delete(&self, state: &Value, private: &Private) -> Result<()> {
        let _turn = self.turn().await?;
        let guests = self.guests(state)?;
        let memory = Memory::load(private);
        let Some(guest) = self.find(&guests, state, &memory).await? else {
            return Ok(());
        };
        let disposal = self.dialect.disposal(state, &guest);
        let outcome = guests.destroy(guest, &disposal, memory.seeded).await;
        self.pass_on_warnings(&guests);
        outcome.map_err(|problem| self.diagnostic(state, problem))
    }

    /// The guest in `state`, and no other that has its id.
    async fn find(&self, guests: &Guests, state: &Value, memory: &Memory) -> Result<Option<Observed>> {
        let place = self.dialect.place(state)?;
        let unread = |error| Diagnostic::from(error).context(format!("Could not read {place}"));
        let Some(mut guest) = guests.find(&place).await.map_err(unread)? else {
            return Ok(None);
        };
        if memory.nonce.is_some() {
            guests.await_unlock(&mut guest).await.map_err(unread)?;
        }
        memory.recognise(&guest)?;
        Ok(Some(guest).filter(|guest| memory.owns(guest)))
    }

    async fn await_cloud_init(&self, guests: &Guests, guest: &Observed, planned: &Value) -> Result<(), Problem> {
        match self.dialect.cloud_init_wait(planned) {
            Some(limit) if guest.running => guests.await_cloud_init(guest, limit).await,
            _ => Ok(()),
        }
    }

    async fn await_addresses(
        &self,
        guests: &Guests,
        guest: &Observed,
        change: &Change,
        blank: bool,
    ) -> Option<Addresses> {
        let wait =
            self.dialect.address_wait(&change.planned, &change.config, guest).filter(|_| guest.reports_addresses())?;
        guests.await_addresses(guest, &AddressWait { blank, ..wait }).await
    }

    fn keep_addresses(
        &self,
        guest: &Observed,
        addresses: Option<&Addresses>,
        change: &mut Change,
        memory: &mut Memory,
    ) {
        memory.answered = Some(addresses.is_some());
        self.dialect.show_addresses(&mut change.state, guest, addresses);
    }

    /// A written `pm_parallel` limits how many guests are changed at once.
    async fn turn(&self) -> Result<Option<Permit>> {
        let Some(limit) = self.cx.settings()?.parallel else {
            return Ok(None);
        };
        Ok(Some(self.cx.client()?.acquire(Contended::Named("guest operations".to_owned(), limit)).await?))
    }
}

/// Whether nothing on the new guest's disks, and nothing that cloud-init is given, could install an agent.
fn is_blank(origin: &Origin, spec: &Spec) -> bool {
    let mut volumes = spec.volumes.values().filter_map(Want::value);
    matches!(origin, Origin::Blank)
        && spec.cloud_init.value().is_none()
        && spec.seed.value().is_none()
        && volumes.all(|volume| volume.import_from.is_none() && !matches!(volume.content, Content::Named(_)))
}
