//! What is particular to containers.

use super::settings::differing;
use super::{Effect, Work};
use crate::{Kind, Observed, Problem, keys};

/// What writing `after` to `key` does to the running container (pve-container, `vmconfig_hotplug_pending`).
pub(super) fn effect(guest: &Observed, key: &str, after: Option<&str>) -> Effect {
    let live = match keys::family(key) {
        "description" | "onboot" | "startup" | "protection" | "hostname" | "hookscript" | "cores" | "tags"
        | "memory" | "swap" | "cpulimit" | "cpuunits" => true,
        "net" => after.is_some() || keys::index(key) < Some(10),
        "mp" | "dev" => guest.in_force(key).is_none(),
        _ => false,
    };
    if live { Effect::Live } else { Effect::AtNextStart }
}

/// Others may change `nesting` alone, and only on an unprivileged container.
pub(super) fn features_need_root(guest: &Observed, after: Option<&str>) -> bool {
    let changed =
        differing(Kind::Container, "features", guest.get("features").unwrap_or_default(), after.unwrap_or_default());
    !guest.is_set("unprivileged") || changed.iter().any(|name| name != "nesting")
}

/// Whether a container is privileged is settled when it is unpacked, and its clones take that over.
pub(super) fn check_privileges(guest: &Observed, work: &Work) -> Result<(), Problem> {
    if work.edit.get("unprivileged").is_none() || guest.get("digest").is_none() {
        return Ok(());
    }
    let state = if guest.is_set("unprivileged") { "unprivileged" } else { "privileged" };
    Err(Problem::new(
        "unprivileged",
        format!("{} is {state}", guest.place),
        "Proxmox cannot change that, not even in a clone. Leave unprivileged out, or start from another source.",
    ))
}
