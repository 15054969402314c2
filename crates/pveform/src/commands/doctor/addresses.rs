//! Says why a guest has no address, following the way that one takes: power, card, agent, lease.

use std::net::IpAddr;

use pve::{Client, Lenient, Params, VmId};
use pve_guest::{Addresses, Answer, Guests, Kind, Observed, Timeouts, keys};

use super::report::Finding;

/// A first boot that installs the agent may well take this long.
const BOOT_SECONDS: u64 = 300;

pub async fn explain(client: &Client, id: VmId) -> Vec<Finding> {
    let guests = Guests::new(client.clone(), Default::default(), Timeouts::default());
    let mut findings = Vec::new();
    if let Err(cause) = follow(&guests, id, &mut findings).await {
        findings.push(cause);
    }
    findings
}

/// The error is the first thing that rules an address out.
async fn follow(guests: &Guests, id: VmId, findings: &mut Vec<Finding>) -> Result<(), Finding> {
    let unread = |error| Finding::failure("Guest", error);
    let absent = || {
        let text = format!("there is none with the id {id}, or the account lacks VM.Audit on it.");
        Finding::failure("Guest", text)
    };
    let members = guests.members().await.map_err(unread)?;
    let place = &members.get(&id).ok_or_else(absent)?.place;
    let guest = guests.find(place).await.map_err(unread)?.ok_or_else(absent)?;
    let place = &guest.place;
    let status = guests.client().get(place.path().sub("status/current"), Params::new());
    let status = status.await.map_err(unread)?;
    let halted = match status["qmpstatus"].as_str() {
        _ if guest.is_set("template") => Some("is a template, which never runs. Clone it.".into()),
        _ if !guest.running => Some("is stopped. Start it.".into()),
        None | Some("running") => None,
        Some(state) => Some(format!("is not running, but {state}. Resume it.")),
    };
    if let Some(why) = halted {
        return Err(Finding::failure("Guest", format!("{place} {why}")));
    }
    let uptime = status["uptime"].uint().unwrap_or(0);
    let text = format!("{place} has run on {} for {uptime} s", place.node);
    findings.push(Finding::fine("Guest", text));

    let nics = guest.slots("net");
    if nics.is_empty() && guest.slots("hostpci").is_empty() && guest.slots("usb").is_empty() {
        return Err(Finding::failure("Network", "it has no network card. Add one."));
    }
    let addresses = ask(guests, &guest, uptime).await?;
    if place.kind == Kind::Vm {
        findings.push(Finding::fine("Agent", "answers"));
    }
    let judged = nics.iter().map(|slot| judge_nic(&guest, slot, &addresses));
    findings.extend(judged);
    match addresses.on_nics(&guest).first() {
        Some(address) => findings.push(Finding::fine("Address", address)),
        None => return Err(Finding::failure("Address", elsewhere(&addresses))),
    }
    Ok(())
}

async fn ask(guests: &Guests, guest: &Observed, uptime: u64) -> Result<Addresses, Finding> {
    let no_agent = |text: &str| Err(Finding::failure("Agent", text));
    if guest.place.kind == Kind::Vm && !guest.has_agent() {
        return no_agent(match guest.properties("agent").flag("enabled") {
            Some(true) => {
                "enabled, but that is pending. Shut the VM down and start it: a reboot from inside is not enough."
            }
            _ => {
                "not enabled, and Proxmox learns a VM's addresses only from it.\n\
                  Set agent { enabled = true }, or agent = 1 in a proxmox_vm_qemu, and install qemu-guest-agent in the guest."
            }
        });
    }
    match guests.glance(guest, true).await {
        Answer::Given(addresses) => Ok(addresses),
        Answer::Failed(error) => no_agent(&error.to_string()),
        Answer::Silent | Answer::NotAsked => {
            let remedy = match (guest.is_windows(), guest.cloud_init_drive()) {
                (true, _) => "Install the guest agent and the serial driver from the virtio-win ISO.",
                (_, Some(_)) => {
                    "Most cloud images lack it. Have cloud-init install and start qemu-guest-agent, for which the guest must reach its package mirror."
                }
                _ => {
                    "Install qemu-guest-agent in the guest and start it. If it has one, see on its console whether it booted."
                }
            };
            let patience = match uptime {
                ..BOOT_SECONDS => " The VM may still be booting.",
                _ => "",
            };
            no_agent(&format!("enabled, but does not answer.{patience}\n{remedy}"))
        }
    }
}

fn judge_nic(guest: &Observed, slot: &str, addresses: &Addresses) -> Finding {
    let found = addresses.on_nic(guest, slot);
    let listed = join(found.iter().copied());
    if found.iter().any(IpAddr::is_ipv4) {
        return Finding::fine(slot, listed);
    }
    let has = match listed.as_str() {
        "" => "no address".to_owned(),
        _ => format!("only IPv6 ({listed})"),
    };
    Finding::warning(slot, format!("{has}. {}", cause(guest, slot)))
}

/// Why a card would have no IPv4 address.
fn cause(guest: &Observed, slot: &str) -> String {
    let nic = guest.properties(slot);
    let number = keys::index(slot).unwrap_or(0);
    let configured = match guest.place.kind {
        Kind::Container => Some(nic.clone()),
        Kind::Vm if guest.properties("cicustom").get("network").is_some() => None,
        Kind::Vm => (guest.cloud_init_drive()).map(|_| guest.properties(&format!("ipconfig{number}"))),
    };
    match configured.as_ref().map(|settings| settings.get("ip")) {
        _ if guest.pending.contains_key(slot) => "A change to it is pending. Restart the guest.".into(),
        _ if nic.flag("link_down") == Some(true) => "It is disconnected. Connect it.".into(),
        Some(None | Some("manual")) => {
            "Nothing gives it an IPv4 setting. Give it `dhcp` or an address in its IP configuration.".into()
        }
        Some(Some(address)) if address != "dhcp" => format!(
            "It is meant to have {address}, which the guest has not taken up. Restart it, and see that its image can be configured so."
        ),
        _ => {
            let bridge = nic.get("bridge").unwrap_or("its network");
            let vlan = nic.get("tag").map(|tag| format!(", in VLAN {tag}"));
            let firewall = match nic.flag("firewall") {
                Some(true) => " The card's firewall is on, so its DHCP option must be on too.",
                _ => "",
            };
            format!(
                "It has no lease. See that the guest asks for one, and that a DHCP server answers on {bridge}{}.{firewall}",
                vlan.unwrap_or_default()
            )
        }
    }
}

fn elsewhere(addresses: &Addresses) -> String {
    let others = addresses.0.iter().filter(|it| it.global().next().is_some());
    let others: Vec<_> = others.map(|interface| format!("{} ({})", interface.name, join(interface.global()))).collect();
    if others.is_empty() {
        return "the guest has none, beyond loopback and link-local ones.".to_owned();
    }
    format!(
        "none is on a card of the guest. These have a MAC that none of its cards has: {}.\n\
         To wait for such an address, name its network in agent.wait_for_ip.cidrs.",
        others.join(", ")
    )
}

fn join(addresses: impl Iterator<Item = IpAddr>) -> String {
    let texts: Vec<_> = addresses.map(|address| address.to_string()).collect();
    texts.join(", ")
}
