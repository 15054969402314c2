//! Replication jobs. They are kept and checked, but copy nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::op::Op;
use crate::call::Call;
use crate::cluster::{Cluster, Release, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Rules, Section, to_json};
use crate::util::{check_digest, number, sha1};

const RULES: Rules = Rules("target! comment? disable? rate? remove_job? schedule? source?");
/// The scheduler runs once a minute, so on average it finds a marked job after half of one.
const REMOVAL_DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Jobs(BTreeMap<String, Section>);

impl Jobs {
    pub fn job_of(&self, guest: u32) -> Option<String> {
        self.0.keys().find(|id| guest_of(id) == guest).cloned()
    }

    pub fn purge(&mut self, guest: u32) {
        self.0.retain(|id, _| guest_of(id) != guest);
    }

    /// A job whose target the guest has moved to runs the other way from now on.
    pub fn follow(&mut self, guest: u32, from: &str, to: &str) {
        for (_, job) in self.0.iter_mut().filter(|(id, _)| guest_of(id) == guest) {
            job.insert("source".into(), to.into());
            if job.get("target").is_some_and(|target| target == to) {
                job.insert("target".into(), from.into());
            }
        }
    }

    fn digest(&self) -> String {
        sha1(&format!("{:?}", self.0))
    }
}

pub fn register(registry: &mut Registry) {
    registry.format("pve-replication-job-id", |id| {
        ensure(is_match(r"^[1-9]\d{2,8}-\d{1,9}$", id), || format!("invalid replication job id '{id}'"))
    });
    registry.route("GET /cluster/replication", |state, call| {
        let visible = |id: &str| state.access.may(&call.user, &format!("/vms/{}", guest_of(id)), "VM.Audit");
        let jobs = state.guests.replication.0.iter().filter(|(id, _)| visible(id));
        Ok(jobs.map(|(id, job)| show(id, job)).collect())
    });
    registry.route("GET /cluster/replication/{id}", |state, call| {
        let (id, jobs) = (call.require("id")?, &state.guests.replication);
        let Some(job) = jobs.0.get(id) else {
            fail!("no such replication job '{id}'");
        };
        state.access.check(&call.user, &format!("/vms/{}", guest_of(id)), &["VM.Audit"])?;
        let mut reply = show(id, job);
        reply["digest"] = jobs.digest().into();
        Ok(reply)
    });
    registry.route_async("POST /cluster/replication", create);
    registry.route("PUT /cluster/replication/{id}", |state, call| {
        let id = authorised_id(state, call)?;
        check_digest(&state.guests.replication.digest(), call.get("digest"))?;
        let values = call.scalars_except(&["id", "digest", "delete"]);
        RULES.update(find(state, id)?, values, &call.list("delete"))?;
        Ok(Value::Null)
    });
    registry.route_async("DELETE /cluster/replication/{id}", delete);
}

async fn create(cluster: Cluster, call: Call) -> Result<Value> {
    let id = authorised_id(&cluster.state(), &call)?;
    let (guest, target) = (guest_of(id), call.require("target")?);
    let Ok(op) = Op::internal(&cluster, guest) else {
        fail!("Guest '{guest}' does not exist.");
    };
    ensure(op.check_node(target).is_ok(), || format!("Target '{target}' does not exist."))?;
    if let Some(source) = call.get("source").filter(|source| *source != op.node) {
        fail!("Source '{source}' does not match current node of guest '{guest}' ({})", op.node);
    }
    ensure(target != op.node, || "Source and target must not be identical".into())?;
    let mut replicable = false;
    for (_, disk) in op.config()?.current.volumes() {
        let wanted = op.owns(&disk) && disk.options.get("replicate") != Some("0");
        if let Some(store) = disk.storage().filter(|_| wanted).map(|id| op.store(id)).transpose()? {
            replicable |= store.kind == "zfspool";
            ensure(store.kind == "zfspool" || store.is_shared(), || {
                format!("missing replicate feature on volume '{}'", disk.volume)
            })?;
        }
    }
    ensure(replicable, || "No replicatable volumes found".into())?;
    let mut job = call.scalars_except(&["id", "type"]);
    job.insert("source".into(), op.node.clone());
    let jobs = &mut op.state().guests.replication.0;
    ensure(!jobs.contains_key(id), || format!("replication job '{id}' already exists"))?;
    jobs.insert(id.to_owned(), job);
    Ok(Value::Null)
}

/// Without `force` the job is only marked, and goes when the scheduler next runs.
async fn delete(cluster: Cluster, call: Call) -> Result<Value> {
    let id = authorised_id(&cluster.state(), &call)?.to_owned();
    if call.flag("force") {
        if call.flag("keep") {
            return Err(Error::param("keep", "conflicts with parameter 'force'"));
        }
        cluster.state().guests.replication.0.remove(&id);
        return Ok(Value::Null);
    }
    let extent = if call.flag("keep") { "local" } else { "full" };
    find(&mut cluster.state(), &id)?.insert("remove_job".into(), extent.into());
    tokio::spawn(async move {
        let delay = cluster.with(|state| state.duration(REMOVAL_DELAY));
        tokio::time::sleep(delay.max(Duration::from_secs(1))).await;
        let jobs = &mut cluster.state().guests.replication.0;
        jobs.retain(|other, job| *other != id || !job.contains_key("remove_job"));
    });
    Ok(Value::Null)
}

fn authorised_id<'a>(state: &State, call: &'a Call) -> Result<&'a str> {
    let id = call.require("id")?;
    let (path, privilege) = match state.pve {
        Release::V8 => ("/storage".to_owned(), "Datastore.Allocate"),
        Release::V9 => (format!("/vms/{}", guest_of(id)), "VM.Replicate"),
    };
    state.access.check(&call.user, &path, &[privilege])?;
    Ok(id)
}

fn find<'a>(state: &'a mut State, id: &str) -> Result<&'a mut Section> {
    let job = state.guests.replication.0.get_mut(id);
    job.ok_or_else(|| Error::new(format!("no such job '{id}'")))
}

fn guest_of(id: &str) -> u32 {
    id.split('-').next().and_then(|guest| guest.parse().ok()).unwrap_or_default()
}

fn show(id: &str, job: &Section) -> Value {
    let mut reply = to_json(job, "disable");
    reply["id"] = id.into();
    reply["type"] = "local".into();
    reply["guest"] = guest_of(id).into();
    reply["jobnum"] = number(id.rsplit('-').next().unwrap_or_default());
    if let Some(rate) = job.get("rate").and_then(|rate| rate.parse::<f64>().ok()) {
        reply["rate"] = rate.into();
    }
    reply
}
