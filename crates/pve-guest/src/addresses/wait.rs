//! Waits until a guest has the addresses that are wanted, or until there is a reason to stop.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use tokio::time::Instant;

use super::idle::IdleWatch;
use super::{Addresses, Answer, ContainerQueue, asks_for_ipv4, is_connected};
use crate::{Guests, Kind, Observed, Problem, boxed};

const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// Router advertisements usually beat DHCP, and most users want the IPv4 address.
const IPV4_GRACE: Duration = Duration::from_secs(10);
const FOREIGN_GRACE: Duration = Duration::from_secs(30);
/// Each question takes one of the node's workers.
pub(super) const BETWEEN_QUESTIONS: Duration = Duration::from_millis(200);

/// What to wait for. With nothing set, that is IPv4 on the first NIC configured for it, or else any global address.
#[derive(Clone, Debug, Default)]
pub struct AddressWait {
    pub ipv4: bool,
    pub ipv6: bool,
    /// NICs, such as `net0`, that must each have an address.
    pub devices: Vec<String>,
    /// Networks that must each hold an address.
    pub networks: Vec<IpNet>,
    /// If set, the only limit: an idle guest is waited for too.
    pub timeout: Option<Duration>,
    /// The guest was just made with blank disks and no cloud-init source.
    pub blank: bool,
    /// Names the settings that wait longer, or not at all.
    pub advice: &'static str,
}

impl Guests {
    /// Returns what the guest reported last, if it ever answered. Not getting what was wanted is a warning, since
    /// an error would taint a healthy guest.
    #[boxed]
    pub async fn await_addresses(&self, guest: &Observed, wanted: &AddressWait) -> Option<Addresses> {
        let mut seen = None;
        if let Err(reason) = self.watch(guest, wanted, &mut seen).await {
            let report = match &seen {
                None => "The guest agent never answered.".to_owned(),
                Some(addresses) => format!("The guest reported {}.", describe(addresses)),
            };
            let detail = format!("{reason}\n\nWanted: {}. {report}\n\n{}", wanted.describe(guest), wanted.advice);
            self.warn(Problem::new(
                "agent",
                format!("{} runs, but without the address that was waited for", guest.place),
                detail,
            ));
        }
        seen
    }

    async fn watch(&self, guest: &Observed, wanted: &AddressWait, seen: &mut Option<Addresses>) -> Result<(), String> {
        let limit = wanted.timeout.unwrap_or(LONGEST_WAIT);
        let waiter = self.client.waiter().with_timeout(limit);
        let started = Instant::now();
        let mut wait = waiter.start("its addresses");
        let queue = (guest.place.kind == Kind::Container).then(|| self.ledger.containers.clone());
        let lease_queue = queue.as_ref().filter(|_| guest.lives_on_leases());
        if let Some(queue) = lease_queue {
            // Even if that uses up the time, one question is put.
            _ = wait.pause_at_least(queue.pause_for_lease()).await;
        }
        let mut idle = IdleWatch::new(guest, wanted.blank);
        let (mut only_ipv6_since, mut only_foreign_since) = (None, None);
        loop {
            // A question is seen through, or a guest could time out in the queue behind silent ones, never asked.
            match self.ask(guest, seen.is_some()).await {
                Answer::Given(addresses) => {
                    // Once the agent is up the address is near, however long the boot took.
                    if seen.is_none() {
                        wait = waiter.start("its addresses");
                    }
                    let addresses = seen.insert(addresses);
                    let own = addresses.on_nics(guest);
                    let met = wanted.is_met(guest, addresses);
                    let hopes_for_ipv4 =
                        met && wanted.is_default() && !own.is_empty() && !own.iter().any(IpAddr::is_ipv4);
                    if met && (!hopes_for_ipv4 || lasted(&mut only_ipv6_since, true, IPV4_GRACE)) {
                        lease_queue.inspect(|queue| queue.note_lease(started.elapsed()));
                        return Ok(());
                    }
                    let foreign = wanted.names_nothing() && own.is_empty() && !addresses.all_global().is_empty();
                    if lasted(&mut only_foreign_since, foreign, FOREIGN_GRACE) {
                        return Err("Its only addresses are on interfaces that are none of its NICs, such as a bridge inside it.".into());
                    }
                }
                Answer::Failed(error) if !error.is_transient() => return Err(error.to_string()),
                _ if seen.is_none() && wanted.timeout.is_none() && idle.is_idle(self, guest).await => {
                    let seconds = idle.window.unwrap_or_default().as_secs();
                    return Err(format!("It has been idle for {seconds} s, so no agent is being installed in it."));
                }
                _ => {}
            }
            let pause = queue.as_ref().map_or(BETWEEN_QUESTIONS, ContainerQueue::pause);
            wait.pause_at_least(pause).await.map_err(reason)?;
        }
    }

    /// Waits for a sign that booting is over: an answer from the agent, or idleness.
    #[boxed]
    pub(crate) async fn await_boot(&self, guest: &Observed, limit: Duration, blank: bool) -> pve::Result<()> {
        let mut wait =
            self.client.waiter().with_timeout(limit.min(LONGEST_WAIT)).start(format!("{} to boot", guest.place));
        let mut idle = IdleWatch::new(guest, blank);
        while !(guest.has_agent() && matches!(self.ask(guest, false).await, Answer::Given(_))
            || idle.is_idle(self, guest).await)
        {
            match wait.pause_at_least(BETWEEN_QUESTIONS).await {
                Err(error) if error.is(pve::Kind::TimedOut) => break,
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

impl AddressWait {
    fn names_nothing(&self) -> bool {
        self.devices.is_empty() && self.networks.is_empty()
    }

    fn is_default(&self) -> bool {
        self.names_nothing() && !self.ipv4 && !self.ipv6
    }

    fn is_met(&self, guest: &Observed, addresses: &Addresses) -> bool {
        let nics = guest.slots("net");
        if self.is_default() {
            let unplugged = !nics.iter().any(|slot| is_connected(guest, slot))
                && guest.slots("hostpci").is_empty()
                && guest.slots("usb").is_empty();
            return match nics.iter().find(|slot| asks_for_ipv4(guest, slot)) {
                Some(slot) => addresses.on_nic(guest, slot).iter().any(IpAddr::is_ipv4),
                None => unplugged || !addresses.on_nics(guest).is_empty(),
            };
        }
        let has_families = |found: Vec<IpAddr>| {
            !found.is_empty()
                && (!self.ipv4 || found.iter().any(IpAddr::is_ipv4))
                && (!self.ipv6 || found.iter().any(IpAddr::is_ipv6))
        };
        let all = addresses.all_global();
        self.networks.iter().all(|network| all.iter().any(|address| network.contains(address)))
            && self.devices.iter().all(|slot| has_families(addresses.on_nic(guest, slot)))
            && (!self.devices.is_empty() || !(self.ipv4 || self.ipv6) || has_families(addresses.on_nics(guest)))
    }

    fn describe(&self, guest: &Observed) -> String {
        let families = match (self.ipv4, self.ipv6) {
            (true, true) => "an IPv4 and an IPv6 address",
            (true, false) => "an IPv4 address",
            (false, true) => "an IPv6 address",
            (false, false) => "an address",
        };
        let mut wishes: Vec<String> = self.devices.iter().map(|slot| format!("{families} on {slot}")).collect();
        if let (true, Some(slot)) =
            (self.is_default(), guest.slots("net").into_iter().find(|slot| asks_for_ipv4(guest, slot)))
        {
            wishes.push(format!("an IPv4 address on {slot}"));
        } else if wishes.is_empty() && (self.ipv4 || self.ipv6 || self.networks.is_empty()) {
            wishes.push(format!("{families} on any NIC"));
        }
        wishes.extend(self.networks.iter().map(|network| format!("an address in {network}")));
        wishes.join(", and ")
    }
}

/// Whether `condition` has held for `duration`, going by the calls so far.
fn lasted(since: &mut Option<Instant>, condition: bool, duration: Duration) -> bool {
    *since = since.or(Some(Instant::now())).filter(|_| condition);
    since.is_some_and(|since| since.elapsed() >= duration)
}

fn reason(ended: pve::Error) -> String {
    ended.message().to_owned()
}

fn describe(addresses: &Addresses) -> String {
    let describe_one = |interface: &super::Interface| {
        let all: Vec<&str> = interface.ipv4.iter().chain(&interface.ipv6).map(String::as_str).collect();
        format!("{} ({})", interface.name, if all.is_empty() { "no address".to_owned() } else { all.join(", ") })
    };
    let interfaces: Vec<String> = addresses.0.iter().map(describe_one).collect();
    if interfaces.is_empty() { "no interfaces".to_owned() } else { interfaces.join(", ") }
}
