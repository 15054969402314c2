//! What tests can see of guests, and do to them behind the API's back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::op::Op;
use super::{Behaviour, Kind, Who, migration, qemu};
use crate::controls::Sim;
use crate::error::Result;

/// A guest as it really is.
#[derive(Clone, Debug)]
pub struct GuestInfo {
    pub id: u32,
    pub node: String,
    pub is_container: bool,
    pub running: bool,
    /// How often it has been started or reset.
    pub boots: u32,
    /// The values in force, with passwords unmasked.
    pub config: BTreeMap<String, String>,
    /// Pending values; `None` is a deletion.
    pub pending: BTreeMap<String, Option<String>>,
    /// The identity of the data in each slot (`scsi0`, `mp0`, `unused0`), as in `GuestVolume`.
    pub data: BTreeMap<String, u64>,
    /// Cloud-init's instance id at the current boot. A new one repeats the first-boot steps.
    pub instance_id: Option<String>,
    /// The files of the NoCloud ISO that it found at the current boot.
    pub seed: BTreeMap<String, String>,
    /// Every command that its agent was asked to run.
    pub commands: Vec<Vec<String>>,
}

/// A guest's volume, whether or not any guest refers to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestVolume {
    /// `None` on shared storage.
    pub node: Option<String>,
    pub volid: String,
    pub size: u64,
    /// Stands for the data. It survives moves, renames and migration; a clone has its own.
    pub data: u64,
    /// For a clone, an import or a restored volume, the `data` that it was copied from.
    pub origin: Option<u64>,
}

impl Sim {
    /// Changes how a guest acts, by id or by name, now or once it exists.
    pub fn behave(&self, who: impl Into<Who>, change: impl FnOnce(&mut Behaviour)) {
        let (who, guests) = (who.into(), &mut self.cluster.state().guests);
        let usual = match &who {
            Who::Id(id) => guests.behaviour(*id),
            Who::Name(name) => Behaviour::by_name(name),
        };
        change(guests.behaviours.entry(who).or_insert(usual));
    }

    pub fn guest(&self, id: u32) -> Option<GuestInfo> {
        let state = self.cluster.state();
        let guest = state.guests.by_id.get(&id)?;
        let config = &guest.config;
        let changes = config.pending.0.iter().map(|(k, v)| (k.clone(), Some(v.clone())));
        let deletions = config.deletions.keys().map(|key| (key.clone(), None));
        let data = config
            .current
            .volumes()
            .into_iter()
            .filter_map(|(key, disk)| Some((key, state.storage.find(&guest.node, &disk.volume)?.data_id)));
        Some(GuestInfo {
            id,
            node: guest.node.clone(),
            is_container: guest.kind == Kind::Container,
            running: guest.run.is_some(),
            boots: guest.boots,
            config: config.current.0.clone(),
            pending: changes.chain(deletions).collect(),
            data: data.collect(),
            instance_id: guest.run.as_ref().map(|run| match &run.seed {
                Some(seed) => seed.instance_id(),
                None => qemu::instance_id(id, &run.booted),
            }),
            seed: guest.run.as_ref().and_then(|run| run.seed.clone()).unwrap_or_default().0,
            commands: guest.commands.clone(),
        })
    }

    /// Every guest, by id.
    pub fn guests(&self) -> Vec<GuestInfo> {
        let ids: Vec<_> = self.cluster.state().guests.by_id.keys().copied().collect();
        ids.into_iter().filter_map(|id| self.guest(id)).collect()
    }

    /// Every guest volume on every storage.
    pub fn guest_volumes(&self) -> Vec<GuestVolume> {
        let state = self.cluster.state();
        let mut all = Vec::new();
        for storage in state.storage.definitions.values() {
            let places = if storage.is_shared() { 1 } else { state.nodes.len() };
            for node in &state.nodes[..places] {
                for (volid, volume) in state.storage.list(&node.name, storage) {
                    if state.storage.parse(&volid).is_ok_and(|name| name.content == "images") {
                        all.push(GuestVolume {
                            node: (!storage.is_shared()).then(|| node.name.clone()),
                            volid,
                            size: volume.size,
                            data: volume.data_id,
                            origin: state.guests.origins.get(&volume.data_id).copied(),
                        });
                    }
                }
            }
        }
        all
    }

    /// Brings `/cluster/resources` up to date, which otherwise happens every ten seconds.
    pub fn refresh_resources(&self) {
        self.cluster.state().guests.broadcast_now();
    }

    /// Answers a VM's `memory` as a JSON number, as releases before 8.1 did.
    pub fn set_numeric_memory(&self, numeric: bool) {
        self.cluster.state().guests.numeric_memory = numeric;
    }

    /// Migrates a guest with its local disks, as an operator would.
    pub async fn move_guest(&self, id: u32, node: &str) -> Result<()> {
        migration::move_as_needed(&Op::internal(&self.cluster, id)?, node).await
    }

    /// Does what HA does after fencing a node: the configuration moves, local disks stay behind,
    /// and a guest that was running boots on the new node.
    pub async fn fail_over(&self, id: u32, node: &str) -> Result<()> {
        let op = Op::internal(&self.cluster, id)?;
        op.check_node(node)?;
        let was_running = op.with_guest(|guest| {
            guest.node = node.to_owned();
            guest.run.take().is_some()
        })?;
        if was_running {
            op.finished(&op.on_node(node).spawn_start()?).await?;
        }
        Ok(())
    }

    /// Sets how long HA takes to act on a request.
    pub fn set_ha_cycle(&self, cycle: Duration) {
        self.cluster.state().guests.ha.cycle = Some(cycle);
    }
}
