//! For any guest and any spec, planning anew after each step ends at the spec, with every kept volume's data.

use std::collections::BTreeMap;

use fastrand::Rng;
use pve::Size;

use super::{disk, properties, vm, want};
use crate::{CloudInitDrive, Content, Drive, Kind, Observed, Power, Restart, Spec, Step, Volume, Want, keys, plan};

const SLOTS: [&str; 6] = ["scsi0", "scsi1", "scsi10", "virtio0", "virtio1", "sata0"];
const STORAGES: [&str; 2] = ["a", "b"];

/// A stand-in for Proxmox that knows only what steps do, and which data each volume holds.
struct World {
    guest: Observed,
    data: BTreeMap<String, u32>,
    volumes_made: u32,
}

impl World {
    fn allocate(&mut self, storage: &str, data: Option<u32>) -> String {
        self.volumes_made += 1;
        let volume = format!("{storage}:vm-100-disk-{}", self.volumes_made);
        self.data.insert(volume.clone(), data.unwrap_or(self.volumes_made));
        volume
    }

    fn data_in(&self, slot: &str) -> Option<u32> {
        self.data.get(&self.guest.drive(slot)?.volume).copied()
    }

    fn rewrite(&mut self, slot: &str, name: &str, value: &str) {
        let mut properties = self.guest.properties(slot);
        properties.set(name, value).unwrap();
        self.guest.config.insert(slot.into(), properties.to_string());
    }

    fn take(&mut self, step: &Step) {
        match step {
            Step::Stop | Step::Start => self.guest.running = *step == Step::Start,
            Step::JoinPool(pool) => self.guest.pool = Some(pool.clone()),
            Step::Migrate { node, .. } => self.guest.place.node = node.clone(),
            Step::Grow { slot, size } => {
                assert!(self.guest.drive(slot).unwrap().size < Some(*size), "{slot} would shrink");
                self.rewrite(slot, "size", &size.to_string());
            }
            Step::Move { slot, storage, .. } => {
                let data = self.data.remove(&self.guest.drive(slot).unwrap().volume);
                let volume = self.allocate(storage, data);
                self.rewrite(slot, "file", &volume);
            }
            Step::Configure(edit) => edit.iter().for_each(|(key, value)| self.write(key, value)),
            other => panic!("no spec here leads to the step {other}"),
        }
    }

    fn write(&mut self, key: &str, value: Option<&str>) {
        let Some(value) = value else {
            self.guest.config.remove(key);
            return;
        };
        self.guest.config.insert(key.into(), value.into());
        if !keys::is_volume_slot(key) {
            return;
        }
        let drive = Drive::parse(Kind::Vm, key, value);
        let storage = drive.storage().unwrap_or_default();
        if drive.name() == "cloudinit" {
            self.rewrite(key, "file", &format!("{storage}:vm-100-cloudinit"));
        } else if let Ok(gib) = drive.name().parse::<u64>() {
            let volume = self.allocate(storage, None);
            self.rewrite(key, "file", &volume);
            self.rewrite(key, "size", &Size::gib(gib.max(1)).to_string());
            self.rewrite(key, "import-from", "");
        } else if drive.is_data() && drive.size.is_none() {
            self.rewrite(key, "size", "64G");
        }
    }

    /// Takes first steps until none is left, and returns how often the guest was stopped. `None` is a refusal.
    fn converge(&mut self, spec: &Spec) -> Option<usize> {
        plan(spec, &self.guest).ok()?;
        let mut stops = 0;
        for _ in 0..40 {
            let steps = plan(spec, &self.guest).expect("a refusal comes before the first step").steps;
            let Some(step) = steps.first() else {
                return Some(stops);
            };
            stops += usize::from(*step == Step::Stop);
            self.take(step);
        }
        panic!("no end to the steps for {spec:?}");
    }
}

fn any_spec(rng: &mut Rng) -> Spec {
    let mut spec = want().text("cores", &rng.u8(1..3).to_string()).text("name", rng.choice(["", "a", "b"]).unwrap());
    spec = spec.keys(
        "agent",
        &[("enabled", rng.choice(["0", "1"]).unwrap()), ("fstrim_cloned_disks", rng.choice(["0", "1"]).unwrap())],
    );
    if rng.bool() {
        spec = spec.keys("net0", &[("model", "virtio"), ("tag", rng.choice(["", "7"]).unwrap())]);
    }
    for slot in SLOTS {
        let options = properties(&[
            ("cache", rng.choice(["none", "unsafe"]).unwrap()),
            ("backup", rng.choice(["0", "1"]).unwrap()),
        ]);
        let import_from = (rng.u8(..6) == 0).then(|| "local:import/a.qcow2".to_owned());
        match rng.u8(..8) {
            0..3 => {
                spec = spec
                    .volume(slot, Volume { options, import_from, ..disk(rng.choice(STORAGES).unwrap(), rng.u64(1..4)) })
            }
            3 if slot == "sata0" => {
                spec = spec.volume(slot, Volume { content: Content::Medium("none".into()), ..Volume::default() })
            }
            _ => {}
        }
    }
    let drive = CloudInitDrive {
        slot: rng.choice(["ide0", "ide2"]).map(Into::into),
        storage: rng.choice(STORAGES).map(Into::into),
        format: None,
    };
    spec.cloud_init = rng.bool().then_some(drive).into();
    spec.node = rng.choice(["pve", "pve2"]).map(Into::into);
    spec.pool = rng.choice([Want::Keep, Want::Set("p".to_owned())]).unwrap();
    spec.power = rng.choice([Power::Running, Power::Stopped]);
    spec
}

#[test]
fn planning_after_any_step_converges_and_keeps_the_data() {
    let (mut converged, mut bus_changes) = (0, 0);
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World { guest: vm("scsi5: a:vm-9999-foreign,size=1G"), data: BTreeMap::new(), volumes_made: 0 };
        let (prior, mut planned) = (any_spec(&mut rng), any_spec(&mut rng));
        world.converge(&prior).unwrap();
        if rng.u8(..4) == 0 {
            planned.restart = Restart::Refused { because: "of the test".into() };
        }
        let update = Spec { power: planned.power, ..planned.clone().since(&prior) };

        let source =
            |slot: &'static str| match update.volumes.get(slot).and_then(Want::value).map(|volume| &volume.content) {
                Some(Content::FromSlot(from)) => from.as_str(),
                _ => slot,
            };
        let is_disk = |slot: &&str| {
            planned.volumes.get(*slot).and_then(Want::value).is_some_and(|volume| volume.content == Content::Own)
        };
        let kept: Vec<_> =
            SLOTS.into_iter().filter(is_disk).filter_map(|slot| Some((slot, world.data_in(source(slot))?))).collect();
        let data_before = world.data.len();
        let Some(stops) = world.converge(&update) else {
            continue;
        };

        assert!(stops <= 1, "seed {seed} stopped the guest {stops} times");
        assert!(kept.iter().all(|(slot, data)| world.data_in(slot) == Some(*data)), "seed {seed} lost data");
        assert!(world.data.len() >= data_before, "seed {seed} deleted a volume");
        assert_eq!(world.guest.get("scsi5"), Some("a:vm-9999-foreign,size=1G"), "seed {seed}");
        for (slot, _) in kept.iter().filter(|(slot, _)| source(slot) != *slot) {
            bus_changes += 1;
            // The stand-in does not remember the size of a volume that is attached again.
            planned.volumes.remove(*slot);
        }
        assert_eq!(plan(&planned, &world.guest).unwrap().steps, [], "seed {seed} fell short of its spec");
        converged += 1;
    }
    assert!(converged > 500 && bus_changes > 50, "only {converged} cases converged, with {bus_changes} bus changes");
}
