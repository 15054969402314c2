//! Stops and deletes a guest, and nothing that another one uses.

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use pve::{Lenient, Method, Params, path};

use crate::guests::ATTEMPTS;
use crate::power::Halt;
use crate::{Drive, Guests, Kind, Observed, Place, Problem, boxed, keys, lasting_name};

/// How many configurations are read at once when looking for a volume's other users.
const PARALLEL_READS: usize = 16;

#[derive(Clone, Debug)]
pub struct Disposal {
    /// Pull the plug without asking the guest to shut down, unless one of its volumes outlives it.
    pub at_once: bool,
    /// Also remove the guest from HA, replication and backup jobs.
    pub purge: bool,
    /// Also delete volumes that bear its id without being in its configuration.
    pub sweep: bool,
}

impl Guests {
    /// `was_seeded` says that seeds of its own may lie on a storage, even if none is attached.
    #[boxed]
    pub async fn destroy(&self, mut guest: Observed, disposal: &Disposal, was_seeded: bool) -> Result<(), Problem> {
        let place = guest.place.clone();
        let summary = format!("{place} cannot be destroyed");
        let failed = |cause| Problem::failed(format!("{place} could not be destroyed"), &cause);
        if guest.is_set("protection") {
            return Err(Problem::new(
                "protection",
                summary,
                "It is protected. Apply a configuration with protection off first.",
            ));
        }
        if guest.under_ha && !disposal.purge {
            return Err(Problem::new(
                "purge",
                summary,
                "It is an HA resource. Remove that resource first, or turn purging on.",
            ));
        }
        let is_lasting = |drive: &Drive| lasting_name(&drive.volume).is_some();
        if let Some(Drive { slot, volume, .. }) = guest.owned_volumes().find(is_lasting) {
            let detail = format!(
                "The disk {volume} is meant to last, but bears the guest's id and is its {slot}, so Proxmox would \
                 delete it. So would detaching it: remove the line {slot} from the guest's file under /etc/pve."
            );
            return Err(Problem::new(&slot, summary, detail));
        }
        if let Some(user) = self.user_of_unused(&guest).await {
            let detail = format!(
                "{user}, which this guest holds as unused, so Proxmox would delete it. Detach it there first, or make that \
                 guest its owner."
            );
            return Err(Problem::new("", summary, detail));
        }
        self.claim_id(place.id);
        self.await_unlock(&mut guest).await.map_err(failed)?;

        let before = guest.clone();
        let sweep = async { disposal.sweep && self.may_sweep(&before).await };
        let (stopped, sweep) = tokio::join!(self.stop_for_good(&mut guest, disposal), sweep);
        stopped.map_err(failed)?;
        // Once the guest is gone, nothing would remember them.
        if was_seeded || guest.seed_drive().is_some() {
            self.discard_seeds(&guest).await.map_err(failed)?;
        }
        let params = Params::new().with("purge", disposal.purge).with("destroy-unreferenced-disks", sweep);
        self.delete(&guest, params).await.map_err(failed)?;
        self.record_gone(&place).await;
        Ok(())
    }

    async fn stop_for_good(&self, guest: &mut Observed, disposal: &Disposal) -> pve::Result<()> {
        if guest.under_ha {
            // Leaving HA first spares the wait for its manager. Without Sys.Console, the manager does the stopping.
            let service = crate::ha::service(&guest.place);
            match self.client.delete(path!("/cluster/ha/resources/{}", service), Params::new()).await {
                Err(error) if error.is(pve::Kind::Forbidden) => {}
                outcome => guest.under_ha = outcome.map(|_| false)?,
            }
        }
        if !guest.running {
            return Ok(());
        }
        let survivor = guest.drives().any(|drive| drive.is_data() && drive.owner() != Some(guest.place.id));
        self.halt(guest, if disposal.at_once && !survivor { Halt::AtOnce } else { Halt::Forced }).await
    }

    async fn delete(&self, guest: &Observed, params: Params) -> pve::Result<()> {
        let place = &guest.place;
        let client = self.client.with_timeout(self.timeouts.update);
        let volumes: Vec<Drive> = guest.owned_volumes().chain(guest.cloud_init_drive()).collect();
        let turn = self.storage_turn(&place.node, volumes.iter().find_map(Drive::storage)).await?;
        let mut attempt = 0;
        let mut finished = loop {
            attempt += 1;
            let error = match client.run_to_end(Method::DELETE, place.path(), params.clone()).await {
                Ok(finished) => break finished,
                Err(error) if matches!(error.kind(), pve::Kind::OutcomeUnknown | pve::Kind::Missing) => error,
                Err(error) => return Err(error),
            };
            self.await_tasks(place).await?;
            // Whatever has the id now is somebody else's, unless it is the very guest that we read.
            let identity = |guest: &Observed| {
                (guest.uuid(), guest.get("rootfs").map(str::to_owned), guest.get("net0").map(str::to_owned))
            };
            match self.find(place).await? {
                Some(now) if identity(&now) != identity(guest) => return Ok(()),
                Some(_) if error.is(pve::Kind::OutcomeUnknown) && attempt < ATTEMPTS => {}
                Some(_) => return Err(error),
                None => return Ok(()),
            }
        };
        drop(turn);

        // A volume whose storage stayed locked is only warned about, and would be left behind for good.
        for drive in &volumes {
            let about_it = |warning: &String| warning.contains(&format!("'{}'", drive.volume));
            let (Some(storage), true) = (drive.storage(), finished.warnings.iter().any(about_it)) else {
                continue;
            };
            let path = path!("/nodes/{}/storage/{}/content/{}", place.node, storage, drive.volume);
            if client.run_to_end(Method::DELETE, path, Params::new()).await.is_ok() {
                finished.warnings.retain(|warning| !about_it(warning));
            }
        }
        self.note(place, finished);
        Ok(())
    }

    /// Names a guest that has attached one of this one's detached volumes, as far as that can be seen.
    async fn user_of_unused(&self, guest: &Observed) -> Option<String> {
        let unused: Vec<String> = guest
            .owned_volumes()
            .filter(|drive| !keys::is_volume_slot(&drive.slot))
            .map(|drive| drive.volume)
            .collect();
        if unused.is_empty() {
            return None;
        }
        self.seen_user(guest, &unused).await.ok()?
    }

    /// Whether there are stray volumes with the guest's id, and no other guest refers to any of them.
    async fn may_sweep(&self, guest: &Observed) -> bool {
        let check = async {
            let strays = self.stray_volumes(guest).await?;
            let lasting = strays.iter().find(|volume| lasting_name(volume).is_some());
            let obstacle = if let Some(volume) = lasting {
                Some(format!("{volume} is a disk of its own"))
            } else if strays.is_empty() {
                None
            } else {
                self.other_user(guest, &strays).await?
            };
            Ok::<_, pve::Error>((strays, obstacle))
        };
        let detail = match check.await {
            Ok((strays, None)) => return !strays.is_empty(),
            Ok((strays, Some(obstacle))) => {
                format!("Kept {}, because {obstacle}.", strays.join(", "))
            }
            Err(error) => {
                format!("Any that exist were kept, because their use could not be checked. {error}")
            }
        };
        self.warn(Problem::new("sweep", format!("Unreferenced volumes of {} were not deleted", guest.place), detail));
        false
    }

    async fn stray_volumes(&self, guest: &Observed) -> pve::Result<Vec<String>> {
        let place = &guest.place;
        let content = if place.kind == Kind::Vm { "images" } else { "rootdir" };
        let filter = Params::new().with("content", content);
        let storages = self
            .client
            .shared_list(path!("/nodes/{}/storage", place.node), filter.clone().with("enabled", true))
            .await?;
        let names =
            storages.iter().filter(|row| row["active"].flag() != Some(false)).filter_map(|row| row["storage"].text());
        let list = |storage: String| {
            self.client.get_list(
                path!("/nodes/{}/storage/{}/content", place.node, storage),
                filter.clone().with("vmid", place.id),
            )
        };
        let listed = try_join_all(names.map(list)).await?;
        Ok(listed
            .iter()
            .flatten()
            .filter_map(|row| row["volid"].text())
            .filter(|volume| !refers_to(guest, volume))
            .collect())
    }

    /// Why the guest's `volumes` must not be deleted, if another guest uses one or might.
    pub(crate) async fn other_user(&self, guest: &Observed, volumes: &[String]) -> pve::Result<Option<String>> {
        if !self.sees_all_guests().await? {
            return Ok(Some("without VM.Audit on /vms it cannot be seen whether another guest uses them".to_owned()));
        }
        self.seen_user(guest, volumes).await
    }

    async fn seen_user(&self, guest: &Observed, volumes: &[String]) -> pve::Result<Option<String>> {
        let users = self.users_of(volumes, &|place| place.id != guest.place.id).await?;
        Ok(users.first().and_then(|other| {
            let volume = volumes.iter().find(|volume| refers_to(other, volume))?;
            Some(format!("{} uses {volume}", other.place))
        }))
    }

    pub(crate) async fn sees_all_guests(&self) -> pve::Result<bool> {
        let rights = self.client.get("/access/permissions", Params::new().with("path", "/vms")).await?;
        Ok(rights["/vms"]["VM.Audit"].flag() == Some(true))
    }

    /// The guests `among` the cluster's that refer to any of `volumes`.
    #[boxed]
    pub(crate) async fn users_of(
        &self,
        volumes: &[String],
        among: &(dyn Fn(&Place) -> bool + Sync),
    ) -> pve::Result<Vec<Observed>> {
        let members = self.fresh_members().await?;
        let places: Vec<_> = members.values().map(|member| member.place.clone()).filter(among).collect();
        let user = |place| async move {
            match self.read_config(&place, false).await {
                Ok(other) => Ok(Some(other).filter(|other| volumes.iter().any(|volume| refers_to(other, volume)))),
                Err(error) if error.is(pve::Kind::Missing) && self.is_free(place.id).await? => Ok(None),
                Err(error) => Err(error),
            }
        };
        let users: Vec<Option<Observed>> =
            stream::iter(places).map(user).buffered(PARALLEL_READS).try_collect().await?;
        Ok(users.into_iter().flatten().collect())
    }
}

/// Compares names without their base, since a linked clone is listed with it and may be attached without.
pub(crate) fn refers_to(guest: &Observed, volume: &str) -> bool {
    let identity = |volume: &str| {
        (volume.split(':').next().map(str::to_owned), volume.rsplit(['/', ':']).next().map(str::to_owned))
    };
    let values = guest.config.values().chain(guest.pending.values().flatten());
    let mut words = values.flat_map(|value| value.split([',', '='])).filter(|word| word.contains(':'));
    words.any(|word| identity(word) == identity(volume))
}
