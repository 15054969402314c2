//! Compares a cluster with a recorded one in meaning: defaults may be spelled out or not, and what Proxmox generates
//! is free to differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::{Value, json};

use crate::Sim;
use crate::util::{items, members, text};

/// Keys whose values are generated, or measure usage.
const GENERATED: &str =
    "digest meta vmgenid uuid ctime next-run time localtime used disk maxdisk priority order active";
/// Keys whose values are lists in no particular order.
const UNORDERED: &str = "content nodes privs users groups tags hotplug resources flags mountoptions";
const GUEST_DEFAULTS: &str = "acpi=1 arch=amd64 bios=seabios ciupgrade=1 cmode=tty console=1 cores=1 cpulimit=0 kvm=1 \
    hotplug=disk,network,usb memory=512 numa=0 onboot=0 ostype=other protection=0 scsihw=lsi sockets=1 swap=512 \
    tablet=1 template=0 tty=2 unprivileged=0";
/// Defaults inside a guest's property strings. Any other key defaults to 0.
const PART_DEFAULTS: &str = "aio=io_uring backup=1 cache=none discard=ignore media=disk replicate=1 rombar=1 \
    max_bytes=1024 period=1000 efitype=2b";
/// For each setting that is a property string, the key of its bare value.
const DEFAULT_KEYS: &str = "agent=enabled cpu=cputype vga=type rng=source watchdog=model tpmstate=file efidisk=file \
    ide=file sata=file scsi=file virtio=file unused=file rootfs=volume mp=volume hostpci=host usb=host virtiofs=dirid \
    dev=path startup=order amd-sev=type machine=type net= ipconfig= numa= audio= smbios= features= cicustom= ivshmem=";

impl Sim {
    /// How this cluster differs from `recorded`, which is `{GET path: data}`, with a line for each difference.
    pub async fn differences(&self, recorded: &Value) -> Vec<String> {
        let mut lines = Vec::new();
        for (target, theirs) in members(recorded) {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let params: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
            match self.call("GET", path, json!(params)).await {
                Ok(ours) => compare(target, &meaning(path, theirs), &meaning(path, &ours), &mut lines),
                Err(error) => lines.push(format!("{target}: {error}")),
            }
        }
        lines
    }
}

fn compare(place: &str, theirs: &Value, ours: &Value, lines: &mut Vec<String>) {
    match (theirs, ours) {
        _ if theirs == ours => {}
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{place} {key}"), &theirs[key], &ours[key], lines);
            }
        }
        (Value::Array(a), Value::Array(b)) => {
            let only = |these: &[Value], those: &[Value]| -> Value {
                these.iter().filter(|item| !those.contains(item)).cloned().collect()
            };
            lines.push(format!("{place}: recorded {}, found {}", only(a, b), only(b, a)));
        }
        _ => lines.push(format!("{place}: recorded {theirs}, found {ours}")),
    }
}

fn meaning(path: &str, data: &Value) -> Value {
    let only =
        |object: &Value, keys: &[&str]| -> Value { keys.iter().map(|key| (*key, object[key].clone())).collect() };
    let is_guest = path.contains("/qemu/") || path.contains("/lxc/");
    let essence = match path.rsplit('/').next().unwrap_or_default() {
        "config" if is_guest => {
            return members(data).filter_map(|(key, value)| Some((key.as_str(), setting(key, value)?))).collect();
        }
        "pending" => {
            let waiting = items(data).iter().filter(|row| row.get("pending").or(row.get("delete")).is_some());
            waiting.map(|row| row["key"].clone()).collect()
        }
        "current" => only(data, &["status"]),
        // The management bridge has the address of whichever host it is on.
        "network" => items(data).iter().filter(|row| row["iface"] != "vmbr0").cloned().collect(),
        "network-get-interfaces" | "interfaces" => Value::Null,
        "content" => items(data).iter().map(|volume| only(volume, &["volid", "content", "format", "vmid"])).collect(),
        "pools" => {
            let pool = |pool: &Value| {
                let ids: Value = items(&pool["members"]).iter().map(|member| member["id"].clone()).collect();
                json!({"poolid": pool["poolid"], "comment": pool["comment"], "members": ids})
            };
            items(data).iter().map(pool).collect()
        }
        _ => data.clone(),
    };
    plain("", &essence)
}

/// With every scalar as text, every list sorted, and nothing blank or generated.
fn plain(key: &str, value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Object(_) => {
            let kept = members(value).filter(|(key, _)| !has(GENERATED, key));
            kept.map(|(key, item)| (key.as_str(), plain(key, item))).filter(|(_, item)| !item.is_null()).collect()
        }
        Value::Array(list) => {
            let mut list: Vec<_> = list.iter().map(|item| plain(key, item)).collect();
            list.sort_by_cached_key(Value::to_string);
            if list.is_empty() { Value::Null } else { list.into() }
        }
        _ => Some(scalar(key, &text(value))).filter(|text| !text.is_empty()).into(),
    }
}

fn scalar(key: &str, text: &str) -> String {
    static GENERATED_PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?<=-disk-)\d+|(?<=BC:24:11)(:[0-9A-F]{2}){3}").expect("the pattern is valid")
    });
    let text = GENERATED_PARTS.replace_all(text.trim(), "*");
    // A list of pairs is a property string, whose order means nothing either.
    if has(UNORDERED, key) || text.contains('=') {
        return text.split([',', ';']).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(",");
    }
    text.parse::<f64>().map_or_else(|_| text.to_string(), |number| number.to_string())
}

/// One setting of a guest, unless it is generated or a default.
fn setting(key: &str, value: &Value) -> Option<Value> {
    let kind = key.trim_end_matches(|c: char| c.is_ascii_digit());
    let raw = text(value);
    if has(GENERATED, key) || lookup(GUEST_DEFAULTS, key) == Some(&scalar(key, &raw)) {
        return None;
    }
    let Some(default_key) = lookup(DEFAULT_KEYS, kind).filter(|_| key != "numa") else {
        return Some(plain(key, value)).filter(|value| !value.is_null());
    };
    let parts = raw.split(',').map(|part| part.split_once('=').unwrap_or((default_key, part)));
    // Proxmox notes the size of its own cloud-init drive when it clones one, and not when it makes one.
    // The size of a seed ISO depends on the library that built it.
    let parts: BTreeMap<_, _> = parts
        .filter(|(name, _)| *name != "size" || !(raw.contains("-cloudinit") || raw.contains(":iso/tf-ci-")))
        .filter_map(|(name, value)| Some((name, part(kind, name, value)?)))
        .collect();
    (!parts.is_empty()).then(|| json!(parts))
}

fn part(kind: &str, name: &str, value: &str) -> Option<String> {
    let default = match (kind, name) {
        // bpg writes `replicate=0` on a root disk that it grows, without being asked to.
        ("smbios", "uuid" | "base64") | ("rootfs", "replicate") => value,
        ("mp", "backup") => "0",
        ("agent", "type") => "virtio",
        ("net", "type") => "veth",
        ("vga", "type") => "std",
        ("startup", _) => "",
        _ => lookup(PART_DEFAULTS, name).unwrap_or("0"),
    };
    let unit = value.chars().last().and_then(|unit| "KMGT".find(unit)).filter(|_| name == "size");
    let bytes =
        unit.and_then(|power| Some(value[..value.len() - 1].parse::<f64>().ok()? * 1024f64.powi(power as i32 + 1)));
    (value != default).then(|| bytes.map_or_else(|| scalar(name, value), |bytes| bytes.to_string()))
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

fn lookup<'a>(pairs: &'a str, key: &str) -> Option<&'a str> {
    pairs.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}
