//! Cloud-init data given as text, which goes on an ISO of the VM's own and so needs no SSH.

use pve::Secret;
use pve_guest::{Observed, OwnSeed, Spec, Want};

use crate::guest::fields::MASK;
use crate::prelude::*;

const TEXTS: [&str; 4] = ["user_data", "network_data", "vendor_data", "meta_data"];
/// Proxmox's limit for a snippet.
const LONGEST_TEXT: usize = 1 << 20;

pub fn fields() -> [Field; 4] {
    let text = |name, doc| {
        string(name)
            .local()
            // Either would keep cloud-init or a shell from recognising the first line.
            .normalize(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
            .doc(doc)
    };
    [
        text(
            "user_data",
            "User data as text. With any such text the VM gets an ISO of its own in place of Proxmox's drive, which needs no SSH.",
        ),
        text("network_data", "Network configuration as text, in place of `ip_config` and `dns`."),
        text("vendor_data", "Vendor data as text, which adds to the rest."),
        text(
            "meta_data",
            "Metadata as text. A fixed `instance-id` in it keeps later changes from repeating the first boot.",
        ),
    ]
}

pub fn validate(config: &Value) -> Result<()> {
    let block = &config["initialization"][0];
    let has = |name: &str| !block[name].is_zero() && !block[name].is_unknown();
    let Some(text) = TEXTS.into_iter().find(|name| has(name)) else {
        return Ok(());
    };
    let length = |name: &str| block[name].text().len();
    let too_long = TEXTS.into_iter().find(|name| length(name) > LONGEST_TEXT);
    let mut files = TEXTS.iter().map(|name| format!("{name}_file_id"));
    let fault = if let Some(name) = too_long {
        format!("{name} has {} bytes, and the limit is 1 MiB. Have the guest download what is large.", length(name))
    } else if let Some(file) = files.find(|file| has(file)) {
        format!(
            "{text} goes on an ISO of the VM's own, and the API cannot read the snippet in {file} to add it. Give both as text, or both as snippets."
        )
    } else if has("type") && block["type"] != "nocloud" {
        format!("{text} is always laid out as nocloud. Remove type.")
    } else if has("network_data") && (has("ip_config") || has("dns")) {
        "network_data takes the place of ip_config and dns. Remove those blocks, or network_data.".to_owned()
    } else if has("user_data") && has("vendor_data") && (has("user_account") || has("upgrade")) {
        "user_account and upgrade go into the user data or else the vendor data, and both are given. Put those settings in your text, or merge the two texts.".to_owned()
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("Invalid cloud-init data", fault).at("initialization"))
}

/// The seed that `state` asks for, if it has any text.
fn wanted(state: &Value) -> Option<OwnSeed> {
    let block = &state["initialization"][0];
    let texts = TEXTS.map(|name| block[name].text().to_owned());
    let given = texts.iter().any(|text| !text.is_empty());
    let [user_data, network_data, vendor_data, meta_data] = texts;
    given.then(|| OwnSeed {
        user_data,
        network_data,
        vendor_data,
        meta_data,
        slot: block["interface"].non_empty().map(str::to_owned),
        storage: block["datastore_id"].non_empty().map(str::to_owned),
        ..OwnSeed::default()
    })
}

pub fn lower(state: &Value, spec: &mut Spec) {
    if let Some(seed) = wanted(state) {
        (spec.seed, spec.cloud_init) = (Want::Set(seed), Want::Absent);
    }
}

pub fn complete(spec: &mut Spec, prior: &Value, planned: &Value, config: &Value) {
    let Want::Set(seed) = &mut spec.seed else {
        if wanted(prior).is_some() {
            spec.seed = Want::Absent;
        }
        return;
    };
    let [account, written] = [planned, config].map(|state| &state["initialization"][0]["user_account"][0]);
    // Proxmox hides the password, so each new seed needs it from the configuration.
    let passwords = [&written["password_wo"], &account["password"], &written["password"]];
    let mut passwords = passwords.into_iter().filter_map(Value::non_empty);
    seed.password = passwords.find(|text| *text != MASK).map(Secret::new);
    if written["password_wo"].non_empty().is_some() {
        seed.password_version = Some(account["password_wo_version"].as_i64().unwrap_or(0));
    }
    spec.cloud_init = Want::Absent;
    spec.settings.insert("cicustom".to_owned(), Want::Absent);
}

/// Says whether `block` describes a seed. Its texts stay only while the attached seed is made of them.
pub fn lift(guest: &Observed, shape: &Value, block: &mut Value) -> bool {
    let Some(seed) = wanted(shape) else {
        return false;
    };
    if let Some(drive) = guest.seed_drive() {
        block.set("interface", drive.slot);
    }
    if block["file_format"].is_unknown() {
        block.set("file_format", "");
    }
    let attached = seed.is_attached(guest);
    if !attached {
        TEXTS.iter().for_each(|name| drop(block.take(name)));
    }
    attached
}
