//! What both dialects know alike about a VM's hardware.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pve_guest::{Setting, Spec, Want, keys};

use crate::prelude::*;

pub fn smbios() -> Field {
    let decode = |text: &Value| {
        STANDARD
            .decode(text.text())
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .map_or(text.clone(), Value::from)
    };
    let text =
        |name, doc| string(name).default("").convert(|text| STANDARD.encode(text.text()).into(), decode).doc(doc);
    let fields = [
        text("family", "Product family."),
        text("manufacturer", "Maker of the system."),
        text("product", "Product name."),
        text("serial", "Serial number, from which cloud-init can also read a data source."),
        text("sku", "Stock-keeping unit."),
        text("version", "Product version."),
        string("uuid")
            .optional_computed()
            .normalize(|uuid| uuid.trim().to_lowercase())
            .pattern("([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?", "a UUID")
            .doc("UUID of the system. By default a random one."),
    ];
    block("smbios", fields).api("smbios1").always_sent().doc("What the guest reads from its SMBIOS system table.")
}

/// Tells Proxmox that the texts of [`smbios`] are in base64.
pub fn mark_smbios_encoded(spec: &mut Spec) {
    if let Some(Want::Set(Setting::Properties(smbios))) = spec.settings.get_mut("smbios1")
        && smbios.iter().any(|(name, value)| name != "uuid" && value.is_some())
    {
        smbios.insert("base64".to_owned(), Some("1".to_owned()));
    }
}

/// Whether `actual` is `asked` with the version that Proxmox pins for a Windows guest.
pub fn is_pinned(actual: &str, asked: &str) -> bool {
    let split = |machine: &'_ str| {
        machine
            .split_once(',')
            .map_or((machine.to_owned(), String::new()), |(kind, rest)| (kind.to_owned(), rest.to_owned()))
    };
    let ((actual, actual_options), (asked, asked_options)) = (split(actual), split(asked));
    let prefix = match asked.as_str() {
        "" | "pc" => "pc-i440fx-",
        "q35" => "pc-q35-",
        _ => return false,
    };
    actual.starts_with(prefix) && actual_options == asked_options
}

pub fn encode_serial(serial: &Value) -> Value {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(serial.text(), ESCAPED).to_string().into()
}

pub fn decode_serial(serial: &Value) -> Value {
    percent_encoding::percent_decode_str(serial.text()).decode_utf8_lossy().as_ref().into()
}

/// Whether the bus of `slot` does without a drive option that others have.
pub fn lacks_option(slot: &str, option: &str) -> bool {
    matches!((keys::family(slot), option), ("virtio", "ssd" | "wwn") | ("ide" | "sata", "iothread" | "ro"))
}
