//! Tells a guest that will never start an agent from one that is still installing it: only the second keeps busy.

use std::time::Duration;

use pve::Lenient;
use tokio::time::Instant;

use crate::{Guests, Observed};

const QUIET_BYTES: u64 = 1 << 20;
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// With blank disks and no cloud-init there is nothing that could install an agent by itself.
const BLANK_WINDOW: Duration = Duration::from_secs(60);
/// First boots can stall for minutes, on a package lock or a network timeout.
const WINDOW: Duration = Duration::from_secs(300);

pub(super) struct IdleWatch {
    /// `None` for a guest whose counters say nothing about its progress.
    pub window: Option<Duration>,
    /// When the guest fell quiet, and its counters then.
    quiet_since: Option<(Instant, u64)>,
    next_look: Instant,
}

impl IdleWatch {
    pub fn new(guest: &Observed, blank: bool) -> Self {
        // Windows sets itself up in long silences, and a passed-through disk or NIC is not counted.
        let countable = !guest.is_windows() && guest.slots("hostpci").is_empty();
        let window = countable.then_some(if blank { BLANK_WINDOW } else { WINDOW });
        Self { window, quiet_since: None, next_look: Instant::now() + LOOK_EVERY }
    }

    pub async fn is_idle(&mut self, guests: &Guests, guest: &Observed) -> bool {
        let Some(window) = self.window.filter(|_| Instant::now() >= self.next_look) else {
            return false;
        };
        self.next_look = Instant::now() + LOOK_EVERY;
        let status = guests.status(&guest.place).await.unwrap_or_default();
        let counters = ["diskread", "diskwrite", "netout"].map(|name| status[name].uint());
        let moved = counters.into_iter().try_fold(0, |sum: u64, counter| sum.checked_add(counter?));
        let still_quiet = |(_, then): &(Instant, u64)| {
            moved.and_then(|now| now.checked_sub(*then)).is_some_and(|bytes| bytes < QUIET_BYTES)
        };
        self.quiet_since = self.quiet_since.filter(still_quiet).or(moved.map(|bytes| (Instant::now(), bytes)));
        self.quiet_since.is_some_and(|(since, _)| since.elapsed() >= window)
    }
}
