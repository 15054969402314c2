//! Carries a plan out: take its first step, look again, and plan again, until nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use pve::Kind::{AlreadyRunning, GuestLocked, LockTimeout, Missing, OutcomeUnknown, StaleDigest};

use crate::guests::ATTEMPTS;
use crate::power::Halt;
use crate::{Drive, Edit, Guests, Observed, OwnSeed, Plan, Power, Problem, Spec, Step, Want, boxed, keys, plan};

/// A lock may be a crash's leftover, which no wait would end.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

impl Guests {
    /// Brings `guest` to `spec`. Whatever the outcome, `guest` is left as it was last seen.
    #[boxed]
    pub async fn converge(&self, guest: &mut Observed, mut spec: Spec) -> Result<(), Problem> {
        let found = guest.clone();
        spec.place_mounts(guest);
        self.prepare_seed(&mut spec, guest).await?;
        let first = plan(&spec, guest)?;
        pin(&mut spec, guest, &first);
        self.check_migration(guest, &first.steps).await?;

        // Outside HA a step takes effect at once, so a guest leaves it first and joins it last.
        if spec.ha == Want::Absent {
            self.enrol(guest, None).await?;
        }
        let mut done = Vec::new();
        let mut outcome = self.take_steps(guest, &mut spec, &mut done).await;
        if let (Ok(()), Want::Set(entry)) = (&outcome, &spec.ha) {
            outcome = self.enrol(guest, Some(entry)).await;
        }
        if outcome.is_err() {
            let wanted_running = found.running && spec.power == Some(Power::Running) && !spec.template;
            self.uninterruptible().recover(guest, &found, wanted_running).await;
        } else if guest.running {
            let new = |key: &&String| first.changed.contains(*key) || !found.pending.contains_key(*key);
            let unread = first.left_pending.iter().filter(|key| keys::is_cloud_init(key) || *key == "idmap");
            self.warn_of_pending(guest, guest.pending.keys().filter(new).chain(unread).collect());
        }
        // A first seed that went straight into an empty slot has left nothing behind.
        let refills = |seed: &OwnSeed| seed.slot.iter().any(|slot| found.get(slot).is_some());
        let may_leave_seeds =
            found.seed_drive().is_some() || spec.seed.value().is_some_and(|seed| outcome.is_err() || refills(seed));
        match (may_leave_seeds, &outcome) {
            (false, _) => {}
            (true, Ok(())) => self.tidy_seeds(&found, guest).await,
            (true, Err(_)) => self.uninterruptible().tidy_seeds(&found, guest).await,
        }
        self.record(guest).await;
        outcome
    }

    async fn take_steps(&self, guest: &mut Observed, spec: &mut Spec, done: &mut Vec<Step>) -> Result<(), Problem> {
        let mut setbacks = 0;
        // A start changes the configuration only by resuming, or by applying what is pending.
        let starts_as_is = !guest.running && guest.pending.is_empty() && guest.get("lock").is_none();
        let mut contention = self.client.waiter().with_timeout(self.timeouts.update).start("a lock");
        while let [step, later @ ..] = steps_left(spec, guest, done)?.as_slice() {
            if !guest.running {
                spec.note_stop();
            }
            let place = guest.place.clone();
            let failed = |cause| Problem::failed(format!("{place} could not {step}"), &cause);
            if self.await_unlock(guest).await.map_err(failed)? {
                continue;
            }
            let error = match self.take(step, guest, spec).await {
                Ok(()) => {
                    if let Step::Configure(edit) = step {
                        edit.iter()
                            .for_each(|(key, value)| value.into_iter().for_each(|value| spec.settle(key, value)));
                    }
                    let is_known = match step {
                        Step::Start => starts_as_is,
                        // Any other step would need the new digest.
                        Step::Configure(edit) if matches!(later, [] | [Step::Start]) => note_description(edit, guest),
                        _ => false,
                    };
                    if !is_known {
                        // An interrupt must not hide what the step did.
                        *guest = self.uninterruptible().reread(guest).await.map_err(failed)?;
                    }
                    done.push(step.clone());
                    continue;
                }
                Err(error) => error,
            };
            setbacks += usize::from(!error.is(LockTimeout));
            let worth_another_look = matches!(
                error.kind(),
                OutcomeUnknown | StaleDigest | LockTimeout | GuestLocked | AlreadyRunning | Missing
            );
            if !worth_another_look || setbacks >= ATTEMPTS || contention.pause().await.is_err() {
                return Err(failed(error));
            }
            if error.is(OutcomeUnknown) {
                self.await_tasks(&place).await.map_err(failed)?;
                self.fresh_members().await.map_err(failed)?;
            }
            *guest = self.find(&place).await.map_err(failed)?.ok_or_else(|| failed(error.clone()))?;
            // What was missing was not the guest, unless that has moved.
            if error.is(Missing) && guest.place == place {
                return Err(failed(error));
            }
        }
        Ok(())
    }

    /// Waits for a backup, snapshot or migration to release the guest, and says whether it had to.
    #[boxed]
    pub async fn await_unlock(&self, guest: &mut Observed) -> pve::Result<bool> {
        let held = |guest: &Observed| guest.get("lock").filter(|lock| *lock != "suspended").map(str::to_owned);
        let Some(lock) = held(guest) else {
            return Ok(false);
        };
        let locked = || pve::Error::new(GuestLocked, format!("It is locked ({lock})."));
        let released = || async {
            Ok(Some(self.find(&guest.place).await?).filter(|found| found.as_ref().and_then(held).is_none()))
        };
        let waiter = self.client.waiter().with_timeout(LOCK_PATIENCE);
        *guest = match waiter.until(&format!("the {lock} of {}", guest.place), released).await {
            Ok(found) => found.ok_or_else(|| pve::Error::new(Missing, "It no longer exists."))?,
            Err(error) if error.is(pve::Kind::TimedOut) => return Err(locked()),
            Err(error) => return Err(error),
        };
        Ok(true)
    }

    /// After a failure: withdraws what was left half applied, and starts again what we stopped.
    /// Nothing here may hide the failure itself, so its own errors are dropped.
    async fn recover(&self, guest: &mut Observed, found: &Observed, wanted_running: bool) {
        _ = self.fresh_members().await;
        let Ok(Some(now)) = self.find(&guest.place).await else {
            return;
        };
        *guest = now;
        let ejected = |seed: &Drive| guest.drive(&seed.slot).is_some_and(|now| now.volume == "none");
        if let Some(seed) = found.seed_drive().filter(ejected).filter(|_| guest.place == found.place) {
            let medium = pve::Params::new().with(&seed.slot, seed.properties);
            _ = self.client.put(guest.place.path().sub("config"), medium).await;
        }
        let ours = |key: &&String| !found.pending.contains_key(*key);
        let half_applied: Vec<&str> = guest.pending.keys().filter(ours).map(String::as_str).collect();
        if !half_applied.is_empty() {
            _ = self
                .client
                .put(guest.place.path().sub("config"), pve::Params::new().with("revert", half_applied.join(",")))
                .await;
        }
        if wanted_running && !guest.running {
            _ = self.start(guest).await;
        }
        if let Ok(now) = self.reread(guest).await {
            *guest = now;
        }
    }

    fn warn_of_pending(&self, guest: &Observed, keys: BTreeSet<&String>) {
        let Some(first) = keys.first() else { return };
        let names: Vec<&str> = keys.iter().map(|key| key.as_str()).collect();
        self.warn(Problem::new(
            first,
            format!("{} has changes that wait for a restart", guest.place),
            format!(
                "Proxmox has stored {}, but the running guest does not see that yet. Restart it from Proxmox when it suits: \
                 a reboot from inside the guest is not enough.",
                names.join(", ")
            ),
        ));
    }

    /// Restarts a guest once it has finished booting, since one that is still booting ignores its power button.
    #[boxed]
    pub async fn reboot_when_booted(&self, guest: &mut Observed, limit: Duration, blank: bool) -> Result<(), Problem> {
        let place = guest.place.clone();
        let mut restart = async || {
            self.await_boot(guest, limit, blank).await?;
            self.halt(guest, Halt::Forced).await?;
            self.start(guest).await
        };
        match restart().await {
            Err(error) if error.is(pve::Kind::Cancelled) => {
                self.warn(Problem::failed(format!("{place} was made, but not rebooted"), &error));
                Ok(())
            }
            outcome => outcome.map_err(|error| Problem::failed(format!("{place} could not reboot"), &error)),
        }
    }
}

/// Proxmox may store a value other than the one sent, as when it rounds memory, so no step is taken twice.
fn steps_left(spec: &Spec, guest: &Observed, done: &[Step]) -> Result<Vec<Step>, Problem> {
    Ok(plan(spec, guest)?.steps.into_iter().filter(|step| !done.contains(step)).collect())
}

/// Notes in `guest` a write of nothing but its description, such as replaces a nonce, and says whether it was one.
fn note_description(edit: &Edit, guest: &mut Observed) -> bool {
    match edit.iter().collect::<Vec<_>>()[..] {
        // Any write also applies what is pending.
        _ if !guest.pending.is_empty() => return false,
        [(key @ "description", Some(text))] => guest.config.insert(key.to_owned(), text.to_owned()),
        [(key @ "description", None)] => guest.config.remove(key),
        _ => return false,
    };
    true
}

/// Writes into the spec what is to be kept but would be forgotten on the way: by stopping the guest, or by emptying a
/// slot in order to fill it again.
fn pin(spec: &mut Spec, guest: &Observed, plan: &Plan) {
    spec.power.get_or_insert(guest.running.into());
    if let (Want::Set(wanted), Some(drive)) = (&mut spec.cloud_init, guest.cloud_init_drive()) {
        wanted.storage = wanted.storage.take().or(drive.storage().map(str::to_owned));
        if spec.volumes.get(&drive.slot).and_then(Want::value).is_none() {
            wanted.slot.get_or_insert(drive.slot);
        }
    }
    let mut order = guest.boot_order();
    let refilled =
        |slot: &String| plan.detached.contains_key(slot) && spec.volumes.get(slot).and_then(Want::value).is_some();
    if order.iter().any(refilled) && !spec.settings.contains_key("boot") {
        let leaves = |device: &String| {
            spec.volumes.get(device) == Some(&Want::Absent) || spec.settings.get(device) == Some(&Want::Absent)
        };
        order.retain(|device| guest.get(device).is_some() && !leaves(device));
        spec.set("boot", format!("order={}", order.join(";")));
    }
}
