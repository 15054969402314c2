//! The `cpu` block, and the deprecated attributes that came before it.

use pve_guest::{Observed, Setting, Spec, Want};

use super::super::fields::optional_number;
use crate::guest::fields::trimmed;
use crate::prelude::*;

/// The deprecated attributes, and their names in the block.
pub const LEGACY: [(&str, &str); 5] =
    [("cpu_type", "type"), ("cores", "cores"), ("sockets", "sockets"), ("vcpus", "vcores"), ("numa", "numa")];

/// Each flag's attribute, its name in Proxmox, and what it does.
const FLAGS: [(&str, &str, &str); 12] = [
    ("aes", "aes", "AES instructions."),
    ("amd_no_ssb", "amd-no-ssb", "Tells the guest that an AMD processor is safe from Spectre V4."),
    ("amd_ssbd", "amd-ssbd", "The faster protection from Spectre V4 on AMD."),
    ("hv_evmcs", "hv-evmcs", "Faster nested virtualisation on Intel."),
    ("hv_tlbflush", "hv-tlbflush", "Faster Windows guests on an overcommitted node."),
    ("ibpb", "ibpb", "Protection from Spectre V2 on AMD."),
    ("md_clear", "md-clear", "Tells the guest that MDS is mitigated."),
    ("pbpe1gb", "pdpe1gb", "Pages of 1 GiB."),
    ("pcid", "pcid", "Cheaper protection from Meltdown on Intel."),
    ("spec_ctrl", "spec-ctrl", "Protection from Spectre V2 on Intel."),
    ("ssbd", "ssbd", "Protection from Spectre V4 on Intel."),
    ("virt_ssbd", "virt-ssbd", "The basic protection from Spectre V4 on AMD."),
];

const SIGNS: [(&str, char); 2] = [("on", '+'), ("off", '-')];

pub fn fields() -> Vec<Field> {
    let flags = FLAGS.map(|(name, _, doc)| string(name).one_of(["", "off", "on"]).doc(doc));
    let settings = Table::from([
        string("type")
            .api("cpu")
            .part("cputype")
            .default("host")
            .absent("kvm64")
            .normalize(trimmed)
            .doc("Processor model, such as `x86-64-v2-AES`."),
        int("cores").default(1).range(1..).doc("Cores in each socket."),
        int("sockets").default(1).range(1..).doc("Number of sockets."),
        optional_number("vcores")
            .api("vcpus")
            .default(0)
            .range(0..)
            .doc("Cores that are plugged in at the start. 0 for all."),
        flag("numa").default(false).doc("Show the guest a NUMA topology."),
        optional_number("limit")
            .api("cpulimit")
            .default(0)
            .range(0..=128)
            .doc("Most processor time, in cores. 0 is no limit."),
        optional_number("units")
            .api("cpuunits")
            .default(0)
            .range(0..=262_144)
            .doc("Weight against other guests. 0 for Proxmox's default."),
        string("affinity")
            .default("")
            .same_if(|prior, new| cores(prior).is_some() && cores(prior) == cores(new))
            .doc("Cores of the node to run on, such as `0,2-5`. Setting it needs a root login."),
        block("flags", flags).unsent().implied().doc("Features to turn `on` or `off`, whatever the model has."),
    ]);
    let legacy = LEGACY.into_iter().filter_map(|(old, new)| {
        let mut field = settings.field(new)?.clone().named(old).default(Value::Null);
        field.rules.clear();
        if matches!(field.shape, Shape::String) {
            field = field.without_commas();
        }
        Some(field.local().conflicts_with("cpu").deprecated("Use the cpu block."))
    });
    [block("cpu", settings.clone()).flat().always_sent().doc("Processors.")].into_iter().chain(legacy).collect()
}

/// The cores in a list such as `0,2-5`.
fn cores(list: &Value) -> Option<std::collections::BTreeSet<u16>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
    };
    let ranges: Option<Vec<_>> = list.text().split(',').map(range).collect();
    Some(ranges?.into_iter().flatten().collect())
}

fn uses_legacy(state: &Value) -> bool {
    LEGACY.iter().any(|(old, _)| !state[*old].is_zero())
}

/// The block that `state` amounts to. The deprecated attributes leave alone what they cannot express.
pub fn in_effect(state: &Value) -> Value {
    let defaults = Value::from(serde_json::json!({"type": "host", "cores": 1, "sockets": 1, "numa": false}));
    if !state["cpu"].is_zero() {
        return state["cpu"][0].clone();
    }
    let written = LEGACY.into_iter().filter(|(old, _)| !state[*old].is_zero());
    let block = written.fold(defaults, |block, (old, new)| block.with(new, &state[old]));
    let untouched = ["limit", "units", "affinity"].into_iter().filter(|_| uses_legacy(state));
    untouched.fold(block, |block, name| block.with(name, Value::Unknown))
}

pub fn lower_flags(state: &Value, spec: &mut Spec) {
    let written = &state["cpu"][0]["flags"][0];
    let flag = |(name, flag, _): &(&str, &str, &str)| {
        SIGNS.iter().find(|(word, _)| written[*name] == *word).map(|(_, sign)| format!("{sign}{flag}"))
    };
    if let Some(Want::Set(Setting::Properties(cpu))) = spec.settings.get_mut("cpu")
        && (!state["cpu"].is_zero() || !uses_legacy(state))
    {
        let flags: Vec<String> = FLAGS.iter().filter_map(flag).collect();
        cpu.insert("flags".to_owned(), (!flags.is_empty()).then(|| flags.join(";")));
    }
}

/// Adds the flags to the block that was read, and shows it in each way that `shape` has it.
pub fn lift(guest: &Observed, shape: &Value, state: &mut Value) {
    let cpu = guest.properties("cpu");
    let has = |flag: String| cpu.get("flags").unwrap_or_default().split(';').any(|other| other == flag);
    let flags = Value::object(FLAGS.map(|(name, flag, _)| {
        (name, SIGNS.iter().find(|(_, sign)| has(format!("{sign}{flag}"))).map(|(word, _)| *word).into())
    }));
    let shown = !flags.is_zero() || !shape["cpu"][0]["flags"].is_zero();
    let block = state["cpu"][0].clone().with("flags", shown.then_some([flags]));
    if uses_legacy(shape) {
        LEGACY.into_iter().for_each(|(old, new)| state.set(old, &block[new]));
    }
    state.set("cpu", (!shape["cpu"].is_zero() || !uses_legacy(shape)).then_some([block]));
}
