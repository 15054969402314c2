//! Metric servers. Proxmox tests the connection to one; here every test succeeds.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cluster::{Release, State};
use crate::error::Result;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{self, Rules, Section};

const NUMERIC: &str =
    "disable max-body-size mtu otel-max-body-size otel-timeout otel-verify-ssl port timeout verify-certificate";

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/metrics/server", list);
    registry.route("GET /cluster/metrics/server/{id}", read);
    registry.route("POST /cluster/metrics/server/{id}", create);
    registry.route("PUT /cluster/metrics/server/{id}", update);
    registry.route("DELETE /cluster/metrics/server/{id}", remove);
    registry.format("graphite-path", |path| {
        let valid = crate::schema::check_format("dns-name", path, "").is_ok();
        ensure(valid, || "value does not look like a valid graphite path".into())
    });
}

fn rules(kind: &str, pve: Release) -> Result<Rules> {
    Ok(Rules(match kind {
        "influxdb" => {
            "server port mtu? disable? organization? bucket? token? influxdbproto? timeout? max-body-size? api-path-prefix? verify-certificate?"
        }
        "graphite" => "server port? mtu? proto? timeout? path? disable?",
        "opentelemetry" if pve >= Release::V9 => {
            "server port? disable? otel-protocol? otel-path? otel-timeout? otel-headers? otel-verify-ssl? otel-max-body-size? \
            otel-resource-attributes? otel-compression?"
        }
        _ => fail!("unknown section type '{kind}'"),
    }))
}

fn list(state: &mut State, _: &Call) -> Result<Value> {
    let row = |(id, (kind, options)): (&String, &(String, Section))| {
        let own = sections::to_json(options, NUMERIC);
        json!({"id": id, "type": kind, "server": own["server"], "port": own["port"], "disable": u8::from(own["disable"] == 1)})
    };
    Ok(state.settings.metric_servers.iter().map(row).collect())
}

fn read(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("id")?;
    let Some((kind, options)) = state.settings.metric_servers.get(id) else {
        fail!("status server entry '{id}' does not exist")
    };
    let mut row = sections::to_json(options, NUMERIC);
    row["type"] = kind.as_str().into();
    Ok(row)
}

fn create(state: &mut State, call: &Call) -> Result<Value> {
    let (id, kind) = (call.require("id")?, call.require("type")?);
    ensure(!state.settings.metric_servers.contains_key(id), || format!("Metric server '{id}' already exists"))?;
    let options = call.scalars_except(&["id", "type", "token"]);
    rules(kind, state.pve)?.check_new(&options)?;
    state.settings.metric_servers.insert(id.into(), (kind.into(), options));
    keep_token(state, call, id);
    Ok(Value::Null)
}

fn update(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("id")?;
    let Some((kind, options)) = state.settings.metric_servers.get_mut(id) else { fail!("no such server '{id}'") };
    rules(kind, state.pve)?.update(
        options,
        call.scalars_except(&["id", "digest", "delete", "token"]),
        &call.list("delete"),
    )?;
    keep_token(state, call, id);
    Ok(Value::Null)
}

fn remove(state: &mut State, call: &Call) -> Result<Value> {
    let id = call.require("id")?;
    if state.settings.metric_servers.remove(id).is_none() {
        fail!("cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Cluster/MetricServer.pm line 295.");
    }
    state.settings.metric_tokens.remove(id);
    Ok(Value::Null)
}

fn keep_token(state: &mut State, call: &Call, id: &str) {
    let tokens = &mut state.settings.metric_tokens;
    if let Some(token) = call.get("token") {
        tokens.insert(id.into(), token.into());
    } else if call.list("delete").contains(&"token") {
        tokens.remove(id);
    }
}
