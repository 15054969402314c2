//! The QEMU guest agent. Every question pings it first, and holds a worker while it waits.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::exec;
use crate::error::{Error, Result};
use crate::guests::addresses::Interface;
use crate::guests::op::Op;
use crate::guests::power::Halt;

const PING_TIMEOUT: Duration = Duration::from_secs(3);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PID: usize = 1000;

pub const QUERIES: &str = "exec-status get-host-name get-osinfo get-time info network-get-interfaces";
pub const ACTIONS: &str = "exec fsfreeze-status fstrim ping set-user-password shutdown";

pub async fn command(op: Op) -> Result<Value> {
    let name = op.call.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let settings = op.config()?.current;
    if !settings.has("agent") {
        fail!("No QEMU guest agent configured");
    }
    if !op.is_running() {
        fail!("VM {} is not running", op.id);
    }
    if !settings.agent_enabled() || !ping(&op).await {
        fail!("QEMU guest agent is not running");
    }
    let mut behaviour = op.behaviour();
    if behaviour.agent_hangs && name != "ping" {
        sleep(COMMAND_TIMEOUT).await;
        let channel = if op.is_pve8() { "qmp" } else { "qga" };
        fail!("VM {} {channel} command 'guest-{name}' failed - got timeout", op.id);
    }
    if let Some(reply) = behaviour.pinned.remove(name) {
        return Ok(reply);
    }
    let result = match name {
        "exec" => return execute(&op),
        "exec-status" => return execution_status(&op),
        "network-get-interfaces" => op.interfaces().iter().map(Interface::agent_entry).collect(),
        "get-host-name" => json!({ "host-name": settings.get("name").unwrap_or("localhost") }),
        "get-osinfo" => json!({ "id": "debian", "name": "Debian GNU/Linux", "machine": "x86_64" }),
        "get-time" => json!(op.epoch().saturating_mul(1_000_000_000)),
        "info" => json!({ "version": super::QEMU_VERSION, "supported_commands": [] }),
        "fsfreeze-status" => json!("thawed"),
        "shutdown" => {
            let _lock = op.lock().await?;
            op.halt(Halt::Kill).await?;
            json!({})
        }
        _ => json!({}),
    };
    Ok(json!({ "result": result }))
}

/// Whether the agent answers within three seconds. One that comes up meanwhile finds the ping.
pub async fn ping(op: &Op) -> bool {
    let behaviour = op.behaviour();
    let wait = op.with_run(|run| {
        let wait = run.agent_at(&behaviour).saturating_sub(run.since.elapsed());
        (!run.paused && !behaviour.agent_dead && wait < PING_TIMEOUT).then_some(wait)
    });
    let wait = wait.flatten();
    if wait != Some(Duration::ZERO) {
        sleep(wait.unwrap_or(PING_TIMEOUT)).await;
    }
    wait.is_some()
}

fn execute(op: &Op) -> Result<Value> {
    let behaviour = op.behaviour();
    let command: Vec<_> = op.call.array("command").into_iter().map(String::from).collect();
    let uptime = op.with_run(|run| run.since.elapsed()).unwrap_or_default();
    let refused = |reason| Error::new(format!("Agent error: {reason}"));
    let execution = exec::outcome(&behaviour, &command, uptime).map_err(refused)?;
    op.with_guest(|guest| guest.commands.push(command))?;
    let pid = op.with_run(|run| {
        run.executions.push(Some((Instant::now(), execution)));
        FIRST_PID + run.executions.len() - 1
    });
    Ok(json!({ "pid": pid }))
}

/// The agent forgets a process once it has reported its end.
fn execution_status(op: &Op) -> Result<Value> {
    let pid = op.params.number("pid").unwrap_or_default() as usize;
    let status = op.with_run(|run| {
        let entry = run.executions.get_mut(pid.checked_sub(FIRST_PID)?)?;
        let (since, execution) = entry.clone()?;
        if since.elapsed() < execution.takes {
            return Some(json!({ "exited": 0 }));
        }
        *entry = None;
        let mut status = json!({ "exited": 1, "exitcode": execution.exit_code });
        for (key, text) in [("out-data", execution.stdout), ("err-data", execution.stderr)] {
            if !text.is_empty() {
                status[key] = text.into();
            }
        }
        Some(status)
    });
    let unknown = || Error::new(format!("Agent error: PID {pid} does not exist"));
    status.flatten().ok_or_else(unknown)
}
