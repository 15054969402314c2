//! Listing, reading and stopping tasks.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Record, is_failure};
use crate::access::user_of;
use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::registry::Registry;
use crate::util::without_nulls;

pub fn register(registry: &mut Registry) {
    registry.route("GET /cluster/tasks", list_cluster);
    registry.route("GET /nodes/{node}/tasks", list);
    registry.route("GET /nodes/{node}/tasks/{upid}/status", status).protected();
    registry.route("GET /nodes/{node}/tasks/{upid}/log", log).protected();
    registry.route_async("DELETE /nodes/{node}/tasks/{upid}", stop);
}

fn list_cluster(state: &mut State, call: &Call) -> Result<Value> {
    let auditor = state.access.may(&call.user, "/", "Sys.Audit");
    let mut rows = Vec::new();
    for node in &state.nodes {
        let own = || state.tasks.all.iter().rev().filter(|task| task.node == node.name);
        let running = own().filter(|task| task.ended.is_none());
        let room = 25usize.saturating_sub(running.clone().count());
        let shown = running.chain(own().filter(|task| task.ended.is_some()).take(room));
        rows.extend(shown.filter(|task| auditor || user_of(&task.user) == call.user).map(list_row));
    }
    Ok(rows.into())
}

fn list(state: &mut State, call: &Call) -> Result<Value> {
    let auditor = state.access.may(&call.user, &format!("/nodes/{}", call.node()), "Sys.Audit");
    let source = call.get("source").unwrap_or("archive");
    let verdicts = call.list("statusfilter");
    let wanted = |task: &&Record| {
        let verdict = task.ended.as_ref().map(|(_, status)| match status.as_str() {
            "OK" => "ok",
            status if is_failure(status) => "error",
            _ => "warning",
        });
        task.node == call.node()
            && (auditor || owns(call, task))
            && (source == "all" || (source == "active") == verdict.is_none())
            && call.get("typefilter").is_none_or(|kind| kind == task.kind)
            && call.get("vmid").is_none_or(|id| id == task.id)
            && call.get("userfilter").is_none_or(|user| task.user.to_lowercase().contains(&user.to_lowercase()))
            && call.number("since").is_none_or(|since| task.started >= since)
            && call.number("until").is_none_or(|until| task.started <= until)
            && !(call.flag("errors") && verdict == Some("ok"))
            && (verdicts.is_empty() || verdicts.iter().any(|v| v.eq_ignore_ascii_case(verdict.unwrap_or("unknown"))))
    };
    let found: Vec<_> = state.tasks.all.iter().rev().filter(wanted).collect();
    if !found.is_empty() {
        call.beside_data("total", found.len());
    }
    let row = |task: &Record| {
        let mut row = list_row(task);
        if task.ended.is_none() {
            row["status"] = "RUNNING".into();
            row["user"] = task.user.as_str().into();
            row["tokenid"] = Value::Null;
        }
        without_nulls(row)
    };
    Ok(page(call, found.into_iter()).map(row).collect())
}

fn status(state: &mut State, call: &Call) -> Result<Value> {
    let task = find(state, call, "Sys.Audit")?;
    let mut row = identity(task);
    row["status"] = if task.ended.is_some() { "stopped" } else { "running" }.into();
    row["exitstatus"] = json!(task.ended.as_ref().map(|(_, status)| status));
    Ok(without_nulls(row))
}

fn log(state: &mut State, call: &Call) -> Result<Value> {
    let placeholder = ["no content".to_owned()];
    let lines = match find(state, call, "Sys.Audit") {
        Ok(task) if task.log.is_empty() => &placeholder[..],
        Ok(task) => &task.log,
        Err(error) if error.errors.get("upid").is_some_and(|problem| problem == NO_SUCH_TASK) => {
            &["unable to open file - No such file or directory".to_owned()]
        }
        Err(error) => return Err(error),
    };
    call.beside_data("total", lines.len());
    Ok(page(call, lines.iter().zip(1..)).map(|(text, n)| json!({"n": n, "t": text})).collect())
}

async fn stop(cluster: Cluster, call: Call) -> Result<Value> {
    cluster.with(|state| find(state, &call, "Sys.Modify").map(Record::interrupt))?;
    let _ = tokio::time::timeout(Duration::from_secs(5), cluster.await_task(call.require("upid")?)).await;
    Ok(Value::Null)
}

const NO_SUCH_TASK: &str = "no such task";

fn find<'a>(state: &'a State, call: &Call, privilege: &str) -> Result<&'a Record> {
    let upid = call.require("upid")?;
    if !upid.starts_with("UPID:") || !upid.ends_with(':') || upid.split(':').count() != 9 {
        return Err(Error::param("upid", "unable to parse worker upid"));
    }
    let task = state.tasks.find(upid).filter(|task| task.node == call.node());
    let task = task.ok_or_else(|| Error::param("upid", NO_SUCH_TASK))?;
    if !owns(call, task) {
        state.access.check(&call.user, &format!("/nodes/{}", task.node), &[privilege])?;
    }
    Ok(task)
}

fn owns(call: &Call, task: &Record) -> bool {
    call.user == task.user || call.user == user_of(&task.user)
}

fn page<T>(call: &Call, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let limit = call.number("limit").unwrap_or(50);
    all.skip(call.number("start").unwrap_or(0)).take(if limit == 0 { usize::MAX } else { limit })
}

fn list_row(task: &Record) -> Value {
    let mut row = identity(task);
    if let Some((time, status)) = &task.ended {
        row["endtime"] = (*time).into();
        row["status"] = status.as_str().into();
    }
    row
}

fn identity(task: &Record) -> Value {
    without_nulls(json!({
        "upid": task.upid, "node": task.node, "type": task.kind, "id": task.id,
        "user": user_of(&task.user), "tokenid": task.user.split_once('!').map(|(_, token)| token),
        "pid": task.pid, "pstart": task.pstart, "starttime": task.started,
    }))
}
