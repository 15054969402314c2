//! The time that no provider can save: Proxmox's on the critical path, and the CLI's own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pve_sim::{Durations, typical};
use pveform::plugin::Pveform;
use tf_plugin::{
    Call, Change, Diagnostic, Found, ImportKey, Instance, Kind, Plan, Private, Provider, Query, Result, Schema, Value,
};

use super::scenarios::{Action, Objects, Scenario};
use super::stand::Setting;

const WORKERS: u32 = 3;

/// How long the least work takes, with the durations that a simulator with this seed draws.
pub fn critical_path(setting: Setting, seed: u64) -> Duration {
    let Setting { scenario, workload, dialect, .. } = setting;
    let objects = if workload.objects == Objects::Image { 1 } else { scenario.size };
    let longest_lane = longest_lane(workload.least_work(dialect), objects, scenario, Durations::new(seed));
    match (workload.action, workload.objects) {
        // A firewall takes its rules one at a time, and each write takes one of three workers.
        (Action::Create, Objects::Small) => {
            let rules = (typical::WORKER_REQUEST + scenario.latency) * scenario.size.div_ceil(4);
            rules.max(typical::WORKER_REQUEST * scenario.size / WORKERS.min(scenario.parallelism))
        }
        (Action::Plan, Objects::Small) => typical::PROXY_REQUEST + scenario.latency,
        // Only a node's own list says which of its guests run just now.
        (Action::Plan, _) => {
            let rows = typical::GUEST_LIST_ROW * scenario.size.div_ceil(scenario.nodes as u32);
            typical::WORKER_REQUEST + rows + longest_lane
        }
        _ => longest_lane,
    }
}

/// When the last object is done. Durations are drawn in the order in which work begins, as in the simulator.
fn longest_lane(work: &[Duration], objects: u32, scenario: &Scenario, mut durations: Durations) -> Duration {
    let lanes = scenario.parallelism.min(objects);
    // When each lane is next free, and how many pieces of its object's work are done by then.
    let mut lanes_by_time = BinaryHeap::from(vec![Reverse((Duration::ZERO, 0)); lanes as usize]);
    let (mut not_begun, mut end) = (objects - lanes, Duration::ZERO);
    while let Some(Reverse((now, done))) = lanes_by_time.pop() {
        end = now;
        if let Some(&piece) = work.get(done) {
            let round_trip = if piece == typical::AGENT_BOOT { Duration::ZERO } else { scenario.latency };
            lanes_by_time.push(Reverse((now + durations.draw(piece) + round_trip, done + 1)));
        } else if not_begun > 0 {
            not_begun -= 1;
            lanes_by_time.push(Reverse((now, 0)));
        }
    }
    end
}

pub async fn serve_instant_provider() -> anyhow::Result<()> {
    Ok(tf_plugin::serve(Arc::new(Instant(Pveform::default()))).await?)
}

/// Has pveform's schemas, believes every configuration, and does nothing. What the CLI spends on those schemas thus
/// counts towards the floor.
struct Instant(Pveform);

#[async_trait]
impl Provider for Instant {
    fn names(&self, kind: Kind) -> Vec<String> {
        self.0.names(kind)
    }

    fn schema(&self, kind: Kind, name: &str) -> Option<Arc<Schema>> {
        self.0.schema(kind, name)
    }

    fn identity(&self, name: &str, state: &Value) -> Value {
        self.0.identity(name, state)
    }

    fn validate(&self, _: &Call, _: Kind, _: &str, _: &Value) -> Result<()> {
        Ok(())
    }

    fn configure(&self, _: &Call, _: Value) -> Result<()> {
        Ok(())
    }

    fn move_state(&self, _: &Call, _: &str, _: &str, _: &mut Instance) -> Result<()> {
        unused()
    }

    async fn read(&self, _: &Call, _: &str, _: &mut Instance) -> Result<()> {
        Ok(())
    }

    async fn plan(&self, _: &Call, _: &str, plan: &mut Plan) -> Result<()> {
        plan.legacy = true;
        plan.planned = match plan.config {
            Value::Null => Value::Null,
            _ => overlay(&plan.prior, &plan.config),
        };
        Ok(())
    }

    async fn apply(&self, _: &Call, _: &str, change: &mut Change) -> Result<()> {
        change.state = change.planned.clone();
        Ok(())
    }

    async fn import(&self, _: &Call, _: &str, _: ImportKey) -> Result<Instance> {
        unused()
    }

    async fn read_data(&self, _: &Call, _: &str, _: Value) -> Result<Value> {
        unused()
    }

    async fn open(&self, _: &Call, _: &str, _: Value) -> Result<Instance> {
        unused()
    }

    async fn close(&self, _: &Call, _: &str, _: Private) -> Result<()> {
        unused()
    }

    async fn invoke(&self, _: &Call, _: &str, _: Value) -> Result<()> {
        unused()
    }

    async fn list(&self, _: &Call, _: &str, _: Query) -> Result<Vec<Found>> {
        unused()
    }
}

fn unused<T>() -> Result<T> {
    Err(Diagnostic::error("Not supported", "The benchmark's instant provider only plans and applies resources."))
}

/// `prior`, with whatever `config` spells out.
fn overlay(prior: &Value, config: &Value) -> Value {
    match (prior, config) {
        (Value::Map(old), Value::Map(new)) => {
            let written = new.iter().map(|(name, value)| (name.clone(), overlay(&prior[name.as_str()], value)));
            Value::Map(BTreeMap::from_iter(old.clone().into_iter().chain(written)))
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            let pairs = old.iter().zip(new);
            pairs.map(|(old, new)| overlay(old, new)).collect()
        }
        _ => config.or(prior).clone(),
    }
}
