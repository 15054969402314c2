//! The HA manager. A request is only filed, and is carried out a cycle later.

use std::time::Duration;

use serde_json::{Value, json};

use super::{is_set, members, priorities};
use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::Result;
use crate::guests::migration;
use crate::guests::op::Op;
use crate::guests::power::Halt;
use crate::nodes::ENTRY;
use crate::registry::Registry;

const CYCLE: Duration = Duration::from_secs(10);
/// Even instant timing leaves a gap, or a client that does not wait for HA would go unnoticed.
const SHORTEST_CYCLE: Duration = Duration::from_secs(3);
const STOP_TIMEOUT: u64 = 60;

#[derive(Clone, Default)]
pub enum Request {
    /// Bring the resource to the state and the node that the configuration asks for.
    #[default]
    Review,
    /// Stop it within this many seconds.
    Stop(u64),
    Migrate(String),
}

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/ha/status/current", current_status);
    registry.route("GET /cluster/ha/status/manager_status", |state, _| {
        let status = |(service, node, status)| (service, json!({"node": node, "state": status}));
        let nodes = state.nodes.iter().map(|node| (&node.name, if node.online { "online" } else { "unknown" }));
        Ok(json!({
            "quorum": {"node": ENTRY, "quorate": "1"},
            "manager_status": {
                "master_node": ENTRY, "timestamp": state.now(), "node_status": nodes.collect::<Value>(),
                "service_status": services(state).map(status).collect::<Value>(),
            },
        }))
    });
}

fn current_status(state: &mut State, _: &Call) -> Result<Value> {
    let mut rows = vec![json!({"id": "quorum", "type": "quorum", "node": ENTRY, "status": "OK", "quorate": 1})];
    rows.extend(services(state).map(|(service, node, status)| {
        json!({
            "id": format!("service:{service}"), "type": "service", "sid": service, "node": node,
            "state": status, "crm_state": status, "status": format!("{service} ({node}, {status})"),
            "request_state": state.guests.ha.wanted_state(service),
        })
    }));
    Ok(rows.into())
}

/// Each managed resource, with its node and its state.
fn services(state: &State) -> impl Iterator<Item = (&str, &str, &str)> {
    let guests = &state.guests;
    let services = guests.ha.resources.keys().map(String::as_str);
    services.filter_map(|id| Some((id, guests.node_of(guest_of(id)?)?, guests.ha.state_of(id)?)))
}

fn guest_of(service: &str) -> Option<u32> {
    service.split_once(':')?.1.parse().ok()
}

pub fn wake_all(cluster: &Cluster) {
    let services: Vec<_> = cluster.state().guests.ha.resources.keys().cloned().collect();
    for service in services {
        wake(cluster, service, Request::Review);
    }
}

pub fn wake(cluster: &Cluster, service: String, request: Request) {
    let cluster = cluster.clone();
    let cycle = cluster.with(|state| state.guests.ha.cycle.unwrap_or(state.duration(CYCLE).max(SHORTEST_CYCLE)));
    tokio::spawn(async move {
        tokio::time::sleep(cycle).await;
        let _turn = cluster.lock_file("", &service, Duration::from_secs(86_400)).await;
        if let Some(op) = guest_of(&service).and_then(|id| Op::internal(&cluster, id).ok()) {
            act(op, request).await;
        }
    });
}

async fn act(op: Op, request: Request) {
    let service = op.service_id();
    let Some(wanted) = op.state().guests.ha.wanted_state(&service).map(str::to_owned) else {
        return;
    };
    let failed = op.state().guests.ha.state_of(&service) == Some("error");
    if !op.is_online(&op.node) || (failed && wanted != "disabled") {
        return;
    }
    let report = |status| op.state().guests.ha.states.insert(service.clone(), status);
    let target = match &request {
        Request::Migrate(node) => Some(node.clone()).filter(|node| *node != op.node && op.is_online(node)),
        _ => better_node(&op).filter(|_| wanted == "started"),
    };
    if let Some(target) = target {
        report("migrate");
        // A failed migration leaves the guest where it is, and nobody is told.
        let moved = migration::move_as_needed(&op, &target).await.is_ok();
        report(if wanted == "started" { "started" } else { "stopped" });
        if moved {
            return op.wake_ha(Request::Review);
        }
    }
    let how = match request {
        Request::Stop(0) => Halt::Kill,
        Request::Stop(seconds) => Halt::Ask { timeout: Some(seconds), force: true },
        _ => Halt::Ask { timeout: Some(STOP_TIMEOUT), force: true },
    };
    let task = match (wanted == "started", op.is_running()) {
        (true, false) => op.spawn_start().ok(),
        (false, true) => op.spawn_halt(how).ok(),
        _ => None,
    };
    let succeeded = match task {
        Some(upid) => op.finished(&upid).await.is_ok(),
        None => true,
    };
    report(match wanted.as_str() {
        _ if !succeeded => "error",
        "started" => "started",
        "disabled" => "disabled",
        _ => "stopped",
    });
}

/// The node that the resource's group or node affinity rule would rather have it on.
fn better_node(op: &Op) -> Option<String> {
    let (service, state) = (op.service_id(), op.state());
    let ha = &state.guests.ha;
    let resource = ha.resources.get(&service)?;
    let mut rules = ha.rules.values().filter(|rule| rule.contains_key("nodes") && !is_set(rule, "disable"));
    let rule = rules.find(|rule| members(rule, "resources").any(|member| member == service));
    let placement = rule.or_else(|| ha.groups.get(resource.get("group")?))?;
    let mut nodes = priorities(placement);
    nodes.retain(|node, _| state.node(node).is_ok_and(|node| node.online));
    let (best, priority) = nodes.iter().rev().max_by_key(|(_, priority)| **priority)?;
    let stays = is_set(placement, "nofailback") || resource.get("failback").is_some_and(|flag| flag == "0");
    let confined = is_set(placement, "strict") || is_set(placement, "restricted");
    let content = match nodes.get(op.node.as_str()) {
        Some(own) => stays || own == priority,
        None => stays && !confined,
    };
    (!content).then(|| best.to_string())
}

impl Op {
    pub fn service_id(&self) -> String {
        self.kind.service_id(self.id)
    }

    pub fn is_ha_managed(&self) -> bool {
        self.state().guests.ha.wanted_state(&self.service_id()).is_some()
    }

    /// Asks for a state, making the guest a resource if it is none.
    pub fn set_ha_state(&self, wanted: &str) {
        let resources = &mut self.state().guests.ha.resources;
        let section = resources.entry(self.service_id()).or_default();
        section.insert("type".into(), self.kind.pick("vm", "ct").into());
        section.insert("state".into(), wanted.into());
    }

    pub fn wake_ha(&self, request: Request) {
        wake(&self.cluster, self.service_id(), request);
    }

    /// Starts a task that files a request and ends at once.
    pub fn request_of_ha(&self, task: &str, request: Request) -> Result<Value> {
        self.spawn(task, |op| async move {
            op.spend(Duration::ZERO).await?;
            if op.state().guests.ha.state_of(&op.service_id()) == Some("error") {
                fail!("service '{}' in error state, must be disabled and fixed first", op.service_id());
            }
            match request {
                Request::Review => op.set_ha_state("started"),
                Request::Stop(_) => op.set_ha_state("stopped"),
                Request::Migrate(_) => {}
            }
            op.wake_ha(request);
            Ok(())
        })
    }
}
