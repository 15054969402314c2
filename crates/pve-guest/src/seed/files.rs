//! Puts a VM's seed on a storage, and takes it off again.
//!
//! Invariant: only files that bear this VM's id are deleted, and none that a guest could still need.

use std::collections::BTreeSet;

use pve::{Content, Lenient, Method, Params, Path, VolumeId, path};
use serde_json::Value;

use super::documents::{Outset, Resolver, file_prefix};
use crate::destroy::refers_to;
use crate::{Drive, Guests, Observed, Problem, Spec, Want, boxed};

impl Guests {
    /// Settles which storage of `node` gets the seed: the one that is asked for, or else any that takes ISOs.
    pub(crate) async fn choose_seed_storage(&self, spec: &mut Spec, node: &str) -> Result<(), Problem> {
        let Want::Set(seed) = &mut spec.seed else {
            return Ok(());
        };
        let summary = format!("Could not find a storage for the cloud-init data on {node}");
        let storages = self.storages_of(node).await;
        let storages = storages.map_err(|cause| Problem::failed(&summary, &cause))?;
        let usable = |row: &&Value| takes_isos(row) && row["active"].flag() != Some(false);
        let names = storages.iter().filter(usable).filter_map(|row| row["storage"].text());
        let rank = |name: &String| (seed.storage.as_ref() != Some(name), name != "local");
        let best = names.min_by_key(|name| (rank(name), name.clone()));
        seed.storage = Some(best.ok_or_else(|| {
            let detail = "The data goes on an ISO, and the account sees no active storage there that takes ISOs. Allow \
                          the content \"ISO image\" on one, and give the account Datastore.Audit, \
                          Datastore.AllocateTemplate and Datastore.Allocate on it.";
            Problem::new("cicustom", summary, detail)
        })?);
        Ok(())
    }

    /// Tells the planner what it cannot see in a configuration.
    #[boxed]
    pub(crate) async fn prepare_seed(&self, spec: &mut Spec, guest: &Observed) -> Result<(), Problem> {
        let node = spec.node.clone().unwrap_or(guest.place.node.clone());
        self.choose_seed_storage(spec, &node).await?;
        let Some(mut seed) = spec.seed.value().cloned() else {
            return Ok(());
        };
        let slot = crate::plan::cloud_init_slot(seed.slot.as_deref(), spec, guest)?;
        let attached = guest.seed_drive();
        let failed = |cause| {
            let summary = format!("Could not look for the cloud-init data of {}", guest.place);
            Problem::failed(summary, &cause)
        };
        let storages = self.storages_of(&guest.place.node).await.map_err(failed)?;
        let storage = attached.as_ref().and_then(Drive::storage);
        seed.outset = Some(Outset {
            shared: storages.iter().any(|row| row["storage"].as_str() == storage && is_shared(row)),
            lost: self.seed_is_lost(guest).await.map_err(failed)?,
            ..crate::plan::seed_outset(guest, &slot)
        });
        seed.slot = Some(slot);
        spec.seed = Want::Set(seed);
        Ok(())
    }

    /// Whether the file of the attached seed is gone, which keeps the VM from starting.
    pub async fn seed_is_lost(&self, guest: &Observed) -> pve::Result<bool> {
        let drive = guest.seed_drive();
        let Some((drive, storage)) = drive.as_ref().zip(drive.as_ref().and_then(Drive::storage)) else {
            return Ok(false);
        };
        match self.isos(&guest.place.node, storage).await {
            Ok(files) => Ok(!files.contains(&drive.volume)),
            Err(error) if error.is(pve::Kind::Missing) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Uploads the seed and puts it in `slot`. An upload can be repeated, since the name decides the content.
    #[boxed]
    pub(crate) async fn insert_seed(
        &self,
        guest: &Observed,
        spec: &Spec,
        slot: &str,
        volume: &str,
        guarded: Params,
    ) -> pve::Result<()> {
        let (Want::Set(seed), place) = (&spec.seed, &guest.place) else {
            return Ok(());
        };
        let guest = &guest.as_seeded(spec);
        let resolver = match seed.lacks_name_servers(guest) {
            true => self.resolver_of(guest).await?,
            false => Resolver::default(),
        };
        let image = Content::Bytes(seed.image(guest, &resolver)?.into());
        let file: VolumeId = volume.parse()?;
        let client = self.client.with_timeout(self.timeouts.update);
        let uploaded = client.upload(&place.node, &file, &image).await;
        client.forget_list(content_path(&place.node, &file.storage));
        self.note(place, uploaded?);
        let medium = guarded.with(slot, format!("{volume},media=cdrom"));
        let path = place.path().sub("config");
        client.put(path, medium).await.map(drop)
    }

    async fn resolver_of(&self, guest: &Observed) -> pve::Result<Resolver> {
        let path = path!("/nodes/{}/dns", guest.place.node);
        match self.client.get(path, Params::new()).await {
            Ok(dns) => Ok(Resolver {
                servers: ["dns1", "dns2", "dns3"].iter().filter_map(|key| dns[key].text()).collect(),
                search: dns["search"].text().unwrap_or_default(),
            }),
            Err(error) if error.is(pve::Kind::Forbidden) => Err(error.advise(
                "A VM with a static address and no name servers of its own gets its node's. Name its servers, or \
                 give the account Sys.Audit on the node.",
            )),
            Err(error) => Err(error),
        }
    }

    /// After the steps from `found` to `guest`, whatever their outcome: deletes the seeds that nothing refers to.
    pub(crate) async fn tidy_seeds(&self, found: &Observed, guest: &Observed) {
        // A rollback would bring back a seed that its snapshot names.
        if guest.get("parent").is_some() {
            return;
        }
        if let Err(error) = self.delete_seeds(found, Some(guest)).await {
            self.warn_of_seeds(guest, &error);
        }
    }

    /// Deletes all seeds of a VM that is about to be destroyed.
    pub(crate) async fn discard_seeds(&self, guest: &Observed) -> pve::Result<()> {
        match self.delete_seeds(guest, None).await {
            Err(error) if error.is(pve::Kind::Forbidden) => self.warn_of_seeds(guest, &error),
            outcome => outcome?,
        }
        Ok(())
    }

    fn warn_of_seeds(&self, guest: &Observed, cause: &pve::Error) {
        self.warn(Problem::new(
            "cicustom",
            format!("Old cloud-init data of {} was not deleted", guest.place),
            format!("Files named {}*.iso are left on the storage. {cause}", file_prefix(guest)),
        ));
    }

    /// Looks on every node, since a migration or a failed run may have left a seed on any.
    #[boxed]
    async fn delete_seeds(&self, guest: &Observed, keeper: Option<&Observed>) -> pve::Result<()> {
        let filter = Params::new().with("type", "storage");
        let storages = self.client.shared_list("/cluster/resources", filter).await?;
        let attached =
            guest.seed_drive().filter(|drive| drive.seed_owner() == Some(guest.place.id)).map(|drive| drive.volume);
        let home = keeper.unwrap_or(guest).place.node.as_str();
        let mut rows: Vec<&Value> = storages.iter().filter(|row| takes_isos(row)).collect();
        rows.sort_by_key(|row| row["node"] != home);
        let mut seen_shared = BTreeSet::new();
        for row in rows {
            let (Some(node), Some(storage)) = (row["node"].as_str(), row["storage"].as_str()) else {
                continue;
            };
            if (node != home && row["status"] != "available") || (is_shared(row) && !seen_shared.insert(storage)) {
                continue;
            }
            let files = match self.isos(node, storage).await {
                Ok(files) => files,
                // A broken storage that the VM has no seed on must not stand in its way.
                Err(error)
                    if !error.is_transient()
                        && !error.is(pve::Kind::Cancelled)
                        && !attached.iter().any(|volume| volume.starts_with(&format!("{storage}:"))) =>
                {
                    continue;
                }
                Err(error) => return Err(error),
            };
            let prefix = format!("{storage}:{}", file_prefix(keeper.unwrap_or(guest)));
            for file in files {
                let ours = file.starts_with(&prefix) || attached.as_ref() == Some(&file);
                let in_use = (node == home || is_shared(row)) && keeper.is_some_and(|keeper| refers_to(keeper, &file));
                if !ours || in_use || self.clones_need(guest, &file).await? {
                    continue;
                }
                let path = content_path(node, storage);
                let deleted = self.client.run_to_end(Method::DELETE, path.join(&file), Params::new()).await;
                self.client.forget_list(path);
                deleted?;
            }
        }
        Ok(())
    }

    /// A clone with no cloud-init of its own goes on reading its template's seed.
    async fn clones_need(&self, guest: &Observed, file: &String) -> pve::Result<bool> {
        if !guest.is_set("template") {
            return Ok(false);
        }
        let obstacle = self.other_user(guest, std::slice::from_ref(file)).await?;
        if let Some(obstacle) = &obstacle {
            self.warn(Problem::new(
                "cicustom",
                format!("Old cloud-init data of {} was kept", guest.place),
                format!("Kept {file}, because {obstacle}."),
            ));
        }
        Ok(obstacle.is_some())
    }

    async fn isos(&self, node: &str, storage: &str) -> pve::Result<Vec<String>> {
        let filter = Params::new().with("content", "iso");
        let rows = self.client.shared_list(content_path(node, storage), filter);
        let rows = rows.await?;
        Ok(rows.iter().filter_map(|row| row["volid"].text()).collect())
    }

    pub(crate) async fn storages_of(&self, node: &str) -> pve::Result<std::sync::Arc<Vec<Value>>> {
        let path = path!("/nodes/{}/storage", node);
        self.client.shared_list(path, Params::new()).await
    }
}

pub(crate) fn content_path(node: &str, storage: &str) -> Path {
    path!("/nodes/{}/storage/{}/content", node, storage)
}

fn takes_isos(storage: &Value) -> bool {
    crate::keys::words(storage["content"].as_str().unwrap_or_default()).contains(&"iso")
}

pub(crate) fn is_shared(storage: &Value) -> bool {
    storage["shared"].flag() == Some(true)
}
