//! Moves a guest to another node.

use std::collections::BTreeMap;

use pve::{Error, Lenient, Method, Params, path};

use crate::{Guests, Kind, Observed, Problem, Step};

impl Guests {
    /// Refuses, before any write, a migration that the storages or the target node rule out.
    pub(crate) async fn check_migration(&self, guest: &Observed, steps: &[Step]) -> Result<(), Problem> {
        let Some(at) = steps.iter().position(|step| matches!(step, Step::Migrate { .. })) else {
            return Ok(());
        };
        let Step::Migrate { node, storages } = &steps[at] else {
            return Ok(());
        };
        let summary = format!("{} cannot migrate to {node}", guest.place);
        let there = self.client.shared_list(path!("/nodes/{}/storage", node), Params::new()).await;
        let there = there.map_err(|cause| Problem::new("node", &summary, cause.to_string()))?;
        // The list leaves out what the account may not see, so only the guest's own node can say what is missing.
        let here = self
            .client
            .shared_list(path!("/nodes/{}/storage", guest.place.node), Params::new())
            .await
            .unwrap_or_default();
        let leaves_first = |slot: &str| {
            steps[..at].iter().any(|step| matches!(step, Step::Configure(edit) if edit.get(slot).is_some()))
        };

        for drive in guest.drives().filter(|drive| !leaves_first(&drive.slot)) {
            let Some(storage) = drive.storage() else {
                continue;
            };
            let Some(known) = here.iter().find(|row| row["storage"] == storage) else {
                continue;
            };
            let local = known["shared"].flag() != Some(true);
            let destination = storages.get(storage).filter(|_| local).map_or(storage, String::as_str);
            let (slot, volume) = (&drive.slot, &drive.volume);
            let obstacle = if local && drive.is_cdrom() {
                format!("{slot} holds {volume}, which is on local storage. Eject it, or use an ISO on shared storage.")
            } else if local && drive.owner().is_some_and(|owner| owner != guest.place.id) {
                format!("{slot} holds {volume}, a local volume of another guest. Detach it first.")
            } else if local && drive.name().contains("base-") && drive.name().contains("/vm-") {
                format!("{slot} is a linked clone on the local storage {storage}. Move it to another storage first.")
            } else if !there.iter().any(|row| row["storage"] == destination && row["enabled"].flag() != Some(false)) {
                format!(
                    "{slot} needs the storage {destination}, which {node} does not have. Name a storage of {node} for it."
                )
            } else {
                continue;
            };
            return Err(Problem::new(slot, summary, obstacle));
        }
        Ok(())
    }

    pub(crate) async fn migrate(
        &self,
        guest: &mut Observed,
        node: &str,
        storages: &BTreeMap<String, String>,
    ) -> pve::Result<()> {
        let pairs: Vec<String> = storages.iter().map(|(from, to)| format!("{from}:{to}")).collect();
        let pairs = Some(pairs.join(",")).filter(|pairs| !pairs.is_empty());
        let params = Params::new().with("target", node);
        let params = match guest.place.kind {
            Kind::Vm => {
                params.with("online", guest.running).with("with-local-disks", true).with_some("targetstorage", pairs)
            }
            Kind::Container => params.with_some("target-storage", pairs),
        };
        let finished =
            self.run_stoppable(self.timeouts.migrate, Method::POST, guest.place.path().sub("migrate"), params).await?;
        self.note(&guest.place, finished);
        if guest.under_ha {
            self.await_arrival(guest, node).await?;
        }
        guest.place.node = node.to_owned();
        self.record(guest).await;
        Ok(())
    }

    /// Under HA the task has only filed a request.
    async fn await_arrival(&self, guest: &Observed, node: &str) -> pve::Result<()> {
        let waiter = self.client.waiter().with_timeout(self.timeouts.migrate);
        let mut wait = waiter.start(format!("the HA manager to move {} to {node}", guest.place));
        let mut set_out = false;
        loop {
            wait.pause_at_least(std::time::Duration::from_millis(500)).await?;
            let members = self.fresh_members().await?;
            let Some(member) = members.get(&guest.place.id) else {
                continue;
            };
            let moving = matches!(member.ha_state.as_deref(), Some("migrate" | "relocate"));
            if !moving && member.place.node == node {
                return Ok(());
            }
            if !moving && (set_out || member.ha_state.as_deref() == Some("error")) {
                let failure =
                    Error::new(pve::Kind::TaskFailed, format!("The HA manager left it on {}.", member.place.node));
                return Err(
                    failure.advise("The log of its migration task has the cause. Check the guest's HA rules as well.")
                );
            }
            set_out |= moving;
        }
    }
}
