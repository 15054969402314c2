//! Fails each request of an operation in turn, in each way, and demands that nothing is lost or left behind.
//!
//! The requests are found by running the operation once, so a new step is covered without a new test.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::extras::seed::{seeded, seeds};
use crate::harness::*;
use crate::vm::{VM, disk, networked, template, vm};

/// One operation on guest 100, or on whichever guest a create makes. `None` before is a create, and after a destroy.
pub struct Operation {
    pub address: &'static str,
    pub before: Option<Json>,
    pub after: Option<Json>,
    /// The provider block's further settings.
    pub provider: Json,
}

#[derive(Clone, Debug)]
enum Mishap {
    Once(Fault),
    /// This request is carried out without a reply, and none after it gets through.
    Outage,
    Interrupt,
}

const MISHAPS: [Mishap; 8] = [
    Mishap::Once(Fault::Refused),
    Mishap::Once(Fault::RequestLost),
    Mishap::Once(Fault::ReplyLost),
    Mishap::Once(Fault::Unreachable),
    Mishap::Once(Fault::TimedOut),
    Mishap::Once(Fault::TaskFails),
    Mishap::Outage,
    Mishap::Interrupt,
];

impl Operation {
    pub fn new(address: &'static str, before: impl Into<Option<Json>>, after: impl Into<Option<Json>>) -> Self {
        Self { address, before: before.into(), after: after.into(), provider: json!({}) }
    }

    /// Sweeps on two nodes. `prepare` makes what the operation needs, such as a template with an id from 9000 up.
    pub async fn sweep(self, prepare: impl AsyncFn(&Sim)) {
        let reference = self.start(sim!(nodes: 2), &prepare).await;
        self.run(&reference).await.unwrap();
        let requests = reference.sim.take_requests();
        assert!(requests.iter().any(|request| request.is_write()));

        for (index, request) in requests.iter().enumerate() {
            // The client repeats a read by itself, so the ways of losing one are all alike.
            let distinct = |mishap: &&Mishap| {
                request.is_write()
                    || !matches!(mishap, Mishap::Once(Fault::RequestLost | Fault::TimedOut | Fault::TaskFails))
            };
            for mishap in MISHAPS.iter().filter(distinct) {
                // Shown if the test fails.
                eprintln!("{mishap:?} at request {index}, {} {}", request.method, request.path);
                let driver = self.start(sim!(nodes: 2), &prepare).await;
                let data = data_of(&driver.sim);
                self.suffer(&driver, index + 1, mishap).await;
                self.check_aftermath(&driver, &data);
                let only_waiting = request.path.contains("/agent/") || request.path.ends_with("/interfaces");
                assert!(
                    !(only_waiting && driver.is_tainted(self.address)),
                    "a guest that was only waited for is tainted"
                );

                self.run(&driver).await.unwrap();
                if let Some(config) = &self.after {
                    driver.assert_no_changes(self.address, config).await;
                }
                self.check_aftermath(&driver, &data);
                assert_eq!(outline(&driver.sim), outline(&reference.sim));
                if !seeds(&driver.sim).await.is_empty() {
                    driver.destroy(self.address).await.unwrap();
                    assert_eq!(seeds(&driver.sim).await, [""; 0], "seeds outlive their VM");
                }
            }
        }
    }

    async fn start(&self, sim: Sim, prepare: &impl AsyncFn(&Sim)) -> Driver {
        let driver = Driver::new(sim).with_provider(self.provider.clone());
        prepare(&driver.sim).await;
        if let Some(config) = &self.before {
            driver.try_apply(self.address, config).await.unwrap();
        }
        driver.sim.take_requests();
        driver
    }

    async fn run(&self, driver: &Driver) -> Result<(), Failure> {
        match &self.after {
            Some(config) => driver.try_apply(self.address, config).await.map(drop),
            None => driver.destroy(self.address).await,
        }
    }

    async fn suffer(&self, driver: &Driver, nth: usize, mishap: &Mishap) {
        let sim = &driver.sim;
        match mishap {
            Mishap::Once(fault) => sim.inject(On::nth(nth), fault.clone()),
            Mishap::Outage => {
                sim.inject(On::nth(nth), Fault::ReplyLost);
                sim.inject(On::nth(nth + 1).always(), Fault::Unreachable);
            }
            Mishap::Interrupt => sim.inject(On::nth(nth), Fault::Slow(Duration::from_secs(1))),
        }
        let interrupt = async {
            if matches!(mishap, Mishap::Interrupt) {
                while sim.requests().len() < nth {
                    tokio::time::sleep(Duration::from_millis(400)).await;
                }
                driver.interrupt();
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.run(driver) => drop(outcome.inspect_err(|failure| eprintln!("  {}", failure.0[0].summary))),
            () = interrupt => {}
        }
        sim.clear_faults();
        sim.settle().await;
    }

    fn check_aftermath(&self, driver: &Driver, data: &BTreeSet<u64>) {
        let guests = driver.sim.guests();
        let state = driver.state(self.address);
        for guest in guests.iter().filter(|guest| guest.id < 9000) {
            assert!(
                state["id"].to_string().ends_with(&guest.id.to_string()),
                "the state does not know guest {}",
                guest.id
            );
            assert!(!guest.config.contains_key("lock"), "guest {} is left locked", guest.id);
        }
        let attached: BTreeSet<u64> = guests.iter().flat_map(|guest| guest.data.values().copied()).collect();
        let strays: Vec<_> = driver
            .sim
            .guest_volumes()
            .into_iter()
            .filter(|volume| !attached.contains(&volume.data) && !volume.volid.contains("cloudinit"))
            .collect();
        assert_eq!(strays, [], "volumes were left behind");
        assert!(self.after.is_none() || data.is_subset(&attached), "data was lost");
    }
}

fn data_of(sim: &Sim) -> BTreeSet<u64> {
    sim.guest_volumes()
        .into_iter()
        .filter(|volume| !volume.volid.contains("cloudinit"))
        .map(|volume| volume.data)
        .collect()
}

/// What two runs must agree on: each guest's node, power, keys, pending keys and user data, and the volumes' sizes.
fn outline(sim: &Sim) -> (Vec<String>, Vec<u64>) {
    let guests = sim.guests().into_iter().map(|guest| {
        format!(
            "{} {} {:?} {:?} {:?}",
            guest.node,
            guest.running,
            guest.config.keys(),
            guest.pending.keys(),
            guest.seed.get("user-data")
        )
    });
    let mut sizes: Vec<u64> = sim.guest_volumes().into_iter().map(|volume| volume.size).collect();
    sizes.sort_unstable();
    (guests.collect(), sizes)
}

fn server() -> Json {
    networked(
        json!({"disk": [disk("scsi0", 4), disk("scsi1", 1)], "initialization": [{"user_account": [{"password": "secret"}]}]}),
    )
}

async fn nothing(_: &Sim) {}

#[tokio::test(start_paused = true)]
async fn creating_a_vm() {
    Operation::new(VM, None, merged(&server(), &json!({"vm_id": null}))).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn cloning_a_vm_to_another_node() {
    let clone = vm(
        json!({"vm_id": null, "node_name": "pve2", "clone": [{"vm_id": 9000}], "disk": [disk("scsi0", 6), disk("scsi1", 1)]}),
    );
    Operation::new(VM, None, clone).sweep(template).await;
}

#[tokio::test(start_paused = true)]
async fn updating_a_vm() {
    let mut after =
        merged(&server(), &json!({"pool_id": "a", "cpu": [{"cores": 2}], "initialization": [{"interface": "ide0"}]}));
    after["disk"] =
        json!([{"interface": "scsi0", "size": 6, "datastore_id": "other"}, disk("virtio1", 1), disk("scsi2", 2)]);
    let pool = async |sim: &Sim| drop(sim.call("POST", "/pools", json!({"poolid": "a"})).await.unwrap());
    Operation::new(VM, server(), after).sweep(pool).await;
}

#[tokio::test(start_paused = true)]
async fn migrating_a_vm() {
    Operation::new(VM, server(), merged(&server(), &json!({"node_name": "pve2", "name": "moved"})))
        .sweep(nothing)
        .await;
}

#[tokio::test(start_paused = true)]
async fn destroying_a_vm() {
    Operation::new(VM, server(), None).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn creating_a_vm_with_a_seed() {
    Operation::new(VM, None, seeded(json!({}))).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn replacing_a_seed() {
    Operation::new(VM, seeded(json!({})), seeded(json!({"user_data": "#!/bin/sh\n"}))).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn migrating_a_vm_with_a_seed() {
    let moved = merged(&seeded(json!({})), &json!({"node_name": "pve2"}));
    Operation::new(VM, seeded(json!({})), moved).sweep(nothing).await;
}

#[tokio::test(start_paused = true)]
async fn destroying_a_vm_with_a_seed() {
    Operation::new(VM, seeded(json!({})), None).sweep(nothing).await;
}
