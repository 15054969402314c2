//! `/cluster/ha/resources`: the guests that HA manages.

use serde_json::{Value, json};

use super::{Request, digest, manager, show, show_all};
use crate::call::Call;
use crate::cluster::{Cluster, Release, State};
use crate::error::{Error, Result};
use crate::pattern::is_match;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::Rules;
use crate::util::check_digest;

const RULES: Rules = Rules("auto-rebalance? comment? failback? group? max_relocate? max_restart? state?");

pub fn register(registry: &mut Registry) {
    registry.format("pve-ha-resource-id", |id| {
        ensure(is_match(r"^[a-z]+:\S+$", id), || "value does not look like a valid ha resource id".into())
    });
    registry.format("pve-ha-resource-or-vm-id", |id| {
        ensure(is_match(r"^([a-z]+:\S+|\d+)$", id), || "value does not look like a valid ha resource id".into())
    });
    registry.route("GET /cluster/ha/resources", |state, call| {
        let all = show_all(&state.guests.ha.resources, "sid").into_iter();
        Ok(all.filter(|entry| call.get("type").is_none_or(|kind| entry["type"] == kind)).collect())
    });
    registry.route("GET /cluster/ha/resources/{sid}", |state, call| {
        let service = service_id(state, call)?;
        show(&state.guests.ha.resources, "sid", &service).ok_or_else(|| missing(&service))
    });
    registry.route_async("POST /cluster/ha/resources", |cluster, call| change(cluster, call, create));
    registry.route_async("PUT /cluster/ha/resources/{sid}", |cluster, call| change(cluster, call, update));
    registry.route("DELETE /cluster/ha/resources/{sid}", |state, call| {
        let (service, purge) = (service_id(state, call)?, call.opt_flag("purge").unwrap_or(true));
        ensure(state.guests.ha.is_configured(&service), || {
            format!("cannot delete service '{service}', not HA managed!")
        })?;
        state.guests.ha.remove(&service, purge);
        Ok(Value::Null)
    });
    for action in ["migrate", "relocate"] {
        registry.route_async(&format!("POST /cluster/ha/resources/{{sid}}/{action}"), migrate);
    }
    registry.params_since_9("POST /cluster/ha/resources", &["failback"]);
    registry.params_since_9("PUT /cluster/ha/resources/{sid}", &["failback"]);
    registry.params_since_9("DELETE /cluster/ha/resources/{sid}", &["purge"]);
}

async fn change(cluster: Cluster, call: Call, write: fn(&mut State, &Call, &str) -> Result<()>) -> Result<Value> {
    let service = service_id(&cluster.state(), &call)?;
    if call.has("group") && cluster.state().pve == Release::V9 {
        fail!("invalid parameter 'group': ha groups have been migrated to rules");
    }
    write(&mut cluster.state(), &call, &service)?;
    manager::wake(&cluster, service, Request::Review);
    Ok(Value::Null)
}

fn create(state: &mut State, call: &Call, service: &str) -> Result<()> {
    let (kind, id) = service.split_once(':').unwrap_or_default();
    ensure(call.get("type").is_none_or(|given| given == kind), || "types does not match".into())?;
    let exists = id.parse().is_ok_and(|id| state.guests.kind_of(id).is_some());
    ensure(exists, || format!("resource '{service}' does not exist in cluster"))?;
    ensure(!state.guests.ha.is_configured(service), || {
        format!("create resource failed: resource ID '{service}' already defined")
    })?;
    let mut section = call.scalars_except(&["sid"]);
    section.insert("type".into(), kind.into());
    state.guests.ha.resources.insert(service.into(), section);
    Ok(())
}

fn update(state: &mut State, call: &Call, service: &str) -> Result<()> {
    let ha = &mut state.guests.ha;
    if let Some(group) = call.get("group").filter(|group| !ha.groups.contains_key(*group)) {
        fail!("HA group '{group}' does not exist");
    }
    if ha.state_of(service) == Some("error") && call.get("state") != Some("disabled") {
        fail!("service '{service}' in error state, must be disabled and fixed first");
    }
    let written = check_digest(&digest(&ha.resources), call.get("digest")).and_then(|()| {
        let section = ha.resources.get_mut(service).ok_or_else(|| missing(service))?;
        RULES.update(section, call.scalars_except(&["sid", "digest", "delete"]), &call.list("delete"))
    });
    written.map_err(|error| error.prefixed("update resources config failed: "))
}

async fn migrate(cluster: Cluster, call: Call) -> Result<Value> {
    let (service, node) = (service_id(&cluster.state(), &call)?, call.require("node")?);
    let managed = cluster.state().guests.ha.wanted_state(&service).is_some();
    ensure(managed, || format!("resource '{service}' is not HA managed"))?;
    manager::wake(&cluster, service.clone(), Request::Migrate(node.into()));
    Ok(json!({ "sid": service, "requested-node": node }))
}

/// A bare id stands for a guest, and so only while that exists.
fn service_id(state: &State, call: &Call) -> Result<String> {
    let given = call.require("sid")?;
    let Ok(id) = given.parse() else {
        return Ok(given.to_owned());
    };
    match state.guests.kind_of(id) {
        Some(kind) => Ok(kind.service_id(id)),
        None => fail!("unable to detect SID from VMID - VM/CT {id} does not exist"),
    }
}

fn missing(service: &str) -> Error {
    Error::new(format!("no such resource '{service}'"))
}
