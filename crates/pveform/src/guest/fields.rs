//! Table entries and small conversions that several guest resources share.

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pve::{Secret, VmId};
use pve_guest::{Spec, Want, keys};

use crate::prelude::*;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// What Proxmox shows for any password, and what a peer may keep in its state.
pub const MASK: &str = "**********";

pub fn node_name() -> Field {
    string("node_name").local().api("node").required().normalize(trimmed).length(1..=253)
}

pub fn description() -> Field {
    string("description").length(0..=8192).normalize(|text| text.replace("\r\n", "\n").trim().to_owned())
}

/// One tag. Wrap it in a list or a set.
pub fn tag() -> Field {
    string("tags")
        .normalize(|tag| tag.trim().to_owned())
        .pattern(r"[\w][\w+.-]*([,; ]+[\w][\w+.-]*)*", "a tag of letters, digits and the marks _ + . -")
        .same_if(|prior, new| tag_set(prior) == tag_set(new))
        .convert(
            |tags| keys::words(&tags.strings().collect::<Vec<_>>().join(";")).join(";").into(),
            |text| keys::words(text.text()).into(),
        )
}

fn tag_set(tags: &Value) -> BTreeSet<String> {
    tags.strings().flat_map(keys::words).map(str::to_lowercase).collect()
}

pub fn dns_name(name: &'static str) -> Field {
    string(name).normalize(trimmed).pattern(
        r"([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*)?",
        "a DNS name: letters, digits and hyphens, with dots between labels",
    )
}

pub fn mac_address(name: &'static str) -> Field {
    string(name)
        .normalize(|mac| mac.trim().to_ascii_uppercase().replace('-', ":"))
        .pattern("([0-9A-F]{2}(:[0-9A-F]{2}){5})?", "a MAC address, such as BC:24:11:00:00:01")
}

pub fn volume_id(name: &'static str) -> Field {
    string(name).normalize(trimmed).pattern(r"([a-zA-Z][\w.-]*:.+)?", "a file's id, such as local:iso/debian.iso")
}

pub fn guest_id(name: &'static str) -> Field {
    int(name).local().check(|id| match id.as_i64() {
        Some(-1 | 0) | None => Ok(()),
        Some(id) => VmId::new(id).map(drop).map_err(|error| error.to_string()),
    })
}

/// A limit in seconds, which [`seconds`] reads.
pub fn timeout(name: &'static str, default: u32) -> Field {
    int(name).local().default(default).range(0..)
}

pub fn seconds(value: &Value) -> Duration {
    Duration::from_secs(value.as_int().unwrap_or(1800))
}

/// A duration such as `15m` or `1h30m`.
pub fn duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    if text == "0" { Some(Duration::ZERO) } else { text.parse::<jiff::SignedDuration>().ok()?.try_into().ok() }
}

pub fn duration_field(name: &'static str) -> Field {
    string(name)
        .local()
        .same_if(|prior, new| duration(prior.text()).is_some() && duration(prior.text()) == duration(new.text()))
        .check(|text| {
            duration(text.text())
                .map(drop)
                .ok_or_else(|| "It must be a duration, such as 90s, 15m or 1h30m.".to_owned())
        })
}

/// The `startup` block.
pub fn startup() -> Field {
    let part = |name, key| {
        int(name).api(key).default(-1).range(-1..).convert(
            |value| value.as_i64().filter(|number| *number >= 0).into(),
            |text| text.to_string().parse::<i64>().ok().into(),
        )
    };
    block(
        "startup",
        [
            part("order", "order")
                .doc("Position among the guests that the node starts; they stop in reverse. -1 for last."),
            part("up_delay", "up").doc("Seconds to wait before starting the next guest. -1 for none."),
            part("down_delay", "down")
                .doc("Seconds that the guest gets to shut down with the node. -1 for Proxmox's default."),
        ],
    )
    .doc("Place of the guest in the node's start and shutdown sequence.")
}

/// Public keys one to a line, however they were split among strings and whatever white space surrounds them.
pub fn key_lines(keys: &Value) -> Vec<&str> {
    keys.strings()
        .chain(keys.as_str())
        .flat_map(str::lines)
        .map(|line| line.trim_start_matches('\u{feff}').trim())
        .filter(|line| !line.is_empty())
        .collect()
}

/// Proxmox wants `sshkeys` percent-encoded, on top of the request's own encoding.
pub fn encode_keys(keys: &Value) -> Value {
    utf8_percent_encode(&key_lines(keys).join("\n"), ESCAPED).to_string().into()
}

pub fn decode_keys(text: &Value) -> Value {
    key_lines(&percent_decode_str(text.text()).decode_utf8_lossy().as_ref().into()).into()
}

pub fn trimmed(text: &str) -> String {
    text.trim().to_owned()
}

/// A list of names as Proxmox stores it, whatever separated them.
pub fn spaced(list: &str) -> String {
    list.replace([',', ';'], " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Settles whether cloud-init's password is written, given the objects that hold the attribute `name` and its
/// write-only form. Each write makes cloud-init take the guest for a new one.
pub fn complete_password(spec: &mut Spec, name: &str, prior: &Value, planned: &Value, config: &Value) {
    if spec.password.value().is_some_and(|password| password.expose() == MASK) {
        spec.password = Want::Keep;
    }
    let (write_only, version) = (format!("{name}_wo"), format!("{name}_wo_version"));
    let had_readable = !prior[name].is_zero() && planned[name].is_zero();
    if let Some(password) = config[&*write_only].non_empty() {
        let due = prior.is_null() || had_readable || prior[&*version] != planned[&*version];
        spec.password = if due { Want::Set(Secret::new(password)) } else { Want::Keep };
    }
}
