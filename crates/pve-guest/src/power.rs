//! Starts and stops guests.

use std::time::Duration;

use pve::{Method, Params, Urgency, Version};

use crate::guests::ATTEMPTS;
use crate::{Answer, Guests, Kind, Observed, Summary, Timeouts, boxed};

/// Beyond its own timeout, a task needs time to kill the guest and tidy up.
const TASK_SLACK: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Halt {
    /// Asks the guest to shut down, and fails if it does not.
    Graceful,
    /// Asks, and then pulls the plug.
    Forced,
    AtOnce,
}

impl Guests {
    pub(crate) async fn start(&self, guest: &mut Observed) -> pve::Result<()> {
        let limit = self.timeouts.start;
        let params = Params::new().with_some("timeout", Some(limit.as_secs()).filter(|_| guest.place.kind == Kind::Vm));
        self.switch(guest, "start", params, limit).await
    }

    #[boxed]
    pub(crate) async fn halt(&self, guest: &mut Observed, halt: Halt) -> pve::Result<()> {
        if halt == Halt::AtOnce {
            // A shutdown that the guest ignores holds its lock. PVE 8.2 is the first that can overrule one.
            let can_overrule = !guest.under_ha && self.client.version().await? >= Version(8, 2, 0);
            let params = Params::new().with_some("overrule-shutdown", can_overrule.then_some(true));
            return self.switch(guest, "stop", params, self.timeouts.stop).await;
        }
        let limit = self.patience(guest, halt).await;
        let params = Params::new()
            .with("timeout", limit.as_secs())
            .with_some("forceStop", (halt == Halt::Forced).then_some(true));
        match self.switch(guest, "shutdown", params, limit).await {
            // The HA manager is not told to force a shutdown.
            Err(error) if error.is(pve::Kind::TimedOut) && halt == Halt::Forced => self.halt(guest, Halt::AtOnce).await,
            Err(error) if matches!(error.kind(), pve::Kind::TaskFailed | pve::Kind::TimedOut) && halt == Halt::Graceful => Err(error.advise(format!(
                "It was given {} s to shut down, and is not forced off for an update. Raise its shutdown timeout, stop it \
                 yourself, or first apply a configuration that has it stopped, which does force it.",
                limit.as_secs()
            ))),
            outcome => outcome,
        }
    }

    /// A guest that answers is shutting down, however slowly. One that does not may never have heard.
    async fn patience(&self, guest: &Observed, halt: Halt) -> Duration {
        let unanswered = match halt {
            Halt::Graceful => self.timeouts.unanswered_shutdown,
            _ => self.timeouts.shutdown.min(Timeouts::UNANSWERED),
        };
        if (guest.place.kind, halt) == (Kind::Container, Halt::Graceful) {
            return unanswered.max(self.timeouts.shutdown);
        }
        let worth_asking = unanswered < self.timeouts.shutdown && guest.has_agent();
        // An account that may not ask learns nothing against the guest.
        let answers = worth_asking && !matches!(self.ask(guest, true).await, Answer::Silent);
        if answers || guest.place.kind == Kind::Container { self.timeouts.shutdown } else { unanswered }
    }

    /// Runs a power action until the guest is in the state that it leads to.
    #[boxed]
    async fn switch(
        &self,
        guest: &mut Observed,
        action: &'static str,
        params: Params,
        limit: Duration,
    ) -> pve::Result<()> {
        let (place, running) = (&guest.place, action == "start");
        let path = place.path().sub("status").sub(action);
        let urgency = if running && guest.is_slow_to_get_addresses() { Urgency::Low } else { Urgency::High };
        let client = self.client.with_timeout(limit.saturating_add(TASK_SLACK)).with_urgency(urgency);
        let arrived = || async { Ok((Summary::of(&self.status(place).await?).is_running() == running).then_some(())) };
        for attempt in 1.. {
            let outcome = match action {
                "shutdown" => {
                    self.run_stoppable(limit.saturating_add(TASK_SLACK), Method::POST, path.clone(), params.clone())
                        .await
                }
                _ => client.run_to_end(Method::POST, &path, params.clone()).await,
            };
            match outcome {
                Ok(finished) => self.note(place, finished),
                Err(error)
                    if matches!(error.kind(), pve::Kind::AlreadyRunning | pve::Kind::NotRunning)
                        && arrived().await?.is_some() => {}
                Err(error) if error.is(pve::Kind::OutcomeUnknown) && attempt < ATTEMPTS => {
                    self.await_tasks(place).await?;
                    if arrived().await?.is_none() {
                        continue;
                    }
                }
                Err(error) => return Err(error),
            }
            break;
        }
        // Under HA the task has only filed a request.
        if guest.under_ha {
            client.waiter().until(&format!("the HA manager to {action} {place}"), arrived).await?;
        }
        guest.running = running;
        Ok(())
    }
}
