//! What is particular to containers.

use super::Effect;
use super::settings::differing;
use crate::{Kind, Observed, keys};

/// What writing `after` to `key` does to the running container (pve-container, `vmconfig_hotplug_pending`).
pub(super) fn effect(guest: &Observed, key: &str, after: Option<&str>) -> Effect {
    let live = match keys::family(key) {
        "description" | "onboot" | "startup" | "protection" | "hostname" | "hookscript"
        | "cores" | "tags" | "memory" | "swap" | "cpulimit" | "cpuunits" => true,
        "net" => after.is_some() || keys::index(key) < Some(10),
        "mp" | "dev" => guest.in_force(key).is_none(),
        _ => false,
    };
    if live {
        Effect::Live
    } else {
        Effect::AtNextStart
    }
}

/// Others may change `nesting` alone, and only on an unprivileged container.
pub(super) fn features_need_root(guest: &Observed, after: Option<&str>) -> bool {
    let changed = differing(
        Kind::Container,
        "features",
        guest.get("features").unwrap_or_default(),
        after.unwrap_or_default(),
    );
    !guest.is_set("unprivileged") || changed.iter().any(|name| name != "nesting")
}
