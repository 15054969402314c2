//! Commands run through the agent. Nothing is executed: each has a scripted result.

use std::time::Duration;

use serde_json::json;

use crate::guests::{Behaviour, CloudInitOutcome, Execution};

/// The result of a command, or the agent's refusal to start it.
pub fn outcome(behaviour: &Behaviour, command: &[String], uptime: Duration) -> Result<Execution, String> {
    let line = command.join(" ");
    let mut scripted = behaviour.commands.iter();
    if let Some((_, execution)) = scripted.find(|(part, _)| line.contains(*part)) {
        return Ok(execution.clone());
    }
    let program = command.first().map_or("", String::as_str);
    let (exit_code, stdout) = match program.rsplit('/').next() {
        _ if line.contains("cloud-init status") => {
            return cloud_init_status(behaviour, program, &line, uptime);
        }
        Some("false") => (1, String::new()),
        Some("echo") => (0, command[1..].join(" ") + "\n"),
        _ => (0, String::new()),
    };
    Ok(Execution { exit_code, stdout, ..Execution::default() })
}

fn cloud_init_status(behaviour: &Behaviour, program: &str, line: &str, uptime: Duration) -> Result<Execution, String> {
    let remaining = behaviour.cloud_init.finishes_after.saturating_sub(uptime);
    let waits = line.contains("--wait") || line.contains(" -w");
    let (exit_code, status, extended, problem) = match &behaviour.cloud_init.outcome {
        CloudInitOutcome::NotInstalled if program.ends_with("cloud-init") => {
            return Err(format!(
                "Guest agent command failed, error was 'Failed to execute child process \
                 \u{201c}{program}\u{201d} (No such file or directory)'"
            ));
        }
        CloudInitOutcome::NotInstalled => {
            return Ok(Execution {
                exit_code: 127,
                stderr: "sh: 1: cloud-init: not found\n".into(),
                ..Execution::default()
            });
        }
        CloudInitOutcome::Disabled => (0, "disabled", "disabled", None),
        _ if !waits && !remaining.is_zero() => (0, "running", "running", None),
        CloudInitOutcome::Done => (0, "done", "done", None),
        CloudInitOutcome::Degraded(problem) => (2, "done", "degraded done", Some(problem)),
        CloudInitOutcome::Failed(problem) => (1, "error", "error - done", Some(problem)),
    };
    let errors: Vec<_> = problem.filter(|_| exit_code == 1).into_iter().collect();
    let warning = problem.filter(|_| exit_code == 2);
    let stdout = if line.contains("json") {
        let report = json!({
            "status": status,
            "extended_status": extended,
            "errors": errors,
            "recoverable_errors": warning.map_or(json!({}), |text| json!({ "WARNING": [text] })),
        });
        format!("{report:#}\n")
    } else if line.contains("--long") {
        let errors = errors.first().map_or(" []".into(), |e| format!("\n\t- {e}"));
        let warning = warning.map_or(" {}".into(), |w| format!("\nWARNING:\n\t- {w}"));
        format!(
            "status: {status}\nextended_status: {extended}\nerrors:{errors}\n\
             recoverable_errors:{warning}\n"
        )
    } else {
        format!("status: {status}\n")
    };
    Ok(Execution { takes: if waits { remaining } else { Duration::ZERO }, exit_code, stdout, stderr: String::new() })
}
