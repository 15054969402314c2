//! Runs commands in a VM through its guest agent, and asks cloud-init how far it is.

use std::time::Duration;

use pve::{Contended, Error, Kind, Lenient, Method, Params};
use serde_json::Value;

use crate::{Guests, Observed, Problem, boxed};

/// Each look at cloud-init starts a Python interpreter in the guest.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// How a command ended. The agent cuts long output short.
#[derive(Debug)]
pub struct Exit {
    /// `None` if a signal ended it.
    pub code: Option<i64>,
    pub stdout: String,
    pub stderr: String,
}

impl Guests {
    /// Runs a program once the agent is up, and never a second time.
    #[boxed]
    pub async fn run_command(
        &self,
        guest: &Observed,
        command: &[&str],
        input: Option<&str>,
        limit: Duration,
    ) -> pve::Result<Exit> {
        let timed = self.within(limit);
        let ping = || async {
            match timed.agent(guest, Method::POST, "ping", Params::new()).await {
                Err(error) if error.is(Kind::AgentSilent) || error.is_transient() => Ok(None),
                answer => answer.map(Some),
            }
        };
        timed.client.waiter().until("the guest agent", ping).await?;
        timed.execute(guest, command, input).await
    }

    /// Waits until cloud-init has finished. It is an error if that failed or did not end in time, and a warning if
    /// there is no way to ask.
    #[boxed]
    pub async fn await_cloud_init(&self, guest: &Observed, limit: Duration) -> Result<(), Problem> {
        let place = &guest.place;
        let warn = |summary: &str, detail: String| {
            self.warn(Problem::new("agent", format!("{place} {summary}"), detail));
            Ok(())
        };
        let report = match self.within(limit).cloud_init_report(guest).await {
            Ok(report) => report,
            Err(error) if error.is(Kind::TimedOut) => {
                return Err(Problem::new(
                    "agent",
                    format!("Cloud-init has not finished in {place}"),
                    format!(
                        "{} Look at /var/log/cloud-init-output.log in the guest, check that qemu-guest-agent gets \
                         installed and started there, or raise the agent's timeout.",
                        error.message()
                    ),
                ));
            }
            Err(error) => {
                return warn("was not waited for until cloud-init ended", error.to_string());
            }
        };
        let said = format!("{}{}", report.stdout, report.stderr);
        let detail = format!("`cloud-init status --long` says:\n\n{}", said.trim());
        match (status(&report), report.code) {
            (Some("done"), Some(0)) => Ok(()),
            (Some("done"), _) => warn("is ready, but cloud-init had problems", detail),
            (Some("error"), _) => Err(Problem::new(
                "agent",
                format!("Cloud-init failed in {place}"),
                detail + "\n\nThe guest's /var/log/cloud-init-output.log has more.",
            )),
            _ => warn("does not run cloud-init", detail),
        }
    }

    /// Asks again and again in place of `status --wait`, whose process a reboot by cloud-init would end.
    async fn cloud_init_report(&self, guest: &Observed) -> pve::Result<Exit> {
        if !guest.has_agent() {
            return Err(Error::invalid("It runs without a channel for the guest agent."));
        }
        let mut wait = self.client.waiter().start("cloud-init");
        self.await_boot(guest, Duration::MAX, false).await?;
        loop {
            let command = ["cloud-init", "status", "--long"];
            match self.execute(guest, &command, None).await {
                Ok(report) => match status(&report) {
                    Some("running" | "not run" | "not started") => {}
                    None if report.code.is_none() => {}
                    _ => return Ok(report),
                },
                // The guest may be rebooting, and its agent then forgets the process.
                Err(error) if error.is_transient() || matches!(error.kind(), Kind::AgentSilent | Kind::Missing) => {}
                Err(error) => return Err(error),
            }
            wait.pause_at_least(BETWEEN_LOOKS).await?;
        }
    }

    async fn execute(&self, guest: &Observed, command: &[&str], input: Option<&str>) -> pve::Result<Exit> {
        let mut params = Params::new().with_some("input-data", input.map(pve::Secret::new));
        command.iter().for_each(|word| params.push("command", word));
        let started = self.agent(guest, Method::POST, "exec", params).await?;
        let pid = started["pid"].int().ok_or_else(|| Error::new(Kind::BadReply, "The agent named no process."))?;
        let ended = || async {
            let params = Params::new().with("pid", pid);
            match self.agent(guest, Method::GET, "exec-status", params).await {
                // A busy guest's agent misses a ping now and then.
                Err(error) if error.is(Kind::AgentSilent) => Ok(None),
                Ok(status) if status["exited"].flag() != Some(true) => Ok(None),
                status => status.map(Some),
            }
        };
        let status = self.client.waiter().until("the command", ended).await?;
        Ok(Exit {
            code: status["exitcode"].int(),
            stdout: status["out-data"].text().unwrap_or_default(),
            stderr: status["err-data"].text().unwrap_or_default(),
        })
    }

    #[boxed]
    async fn agent(&self, guest: &Observed, method: Method, call: &'static str, params: Params) -> pve::Result<Value> {
        let agents = Contended::Agents(guest.place.node.clone());
        let _turn = self.client.acquire(agents).await?;
        let path = guest.place.path().sub("agent").sub(call);
        self.client.request(method, path, params).await
    }

    fn within(&self, limit: Duration) -> Self {
        let client = self.client.with_timeout(limit);
        Self::new(client, self.ledger.clone(), self.timeouts.clone())
    }
}

fn status(report: &Exit) -> Option<&str> {
    let mut lines = report.stdout.lines();
    lines.find_map(|line| Some(line.strip_prefix("status:")?.trim()))
}
