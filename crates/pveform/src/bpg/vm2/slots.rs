//! The maps that are keyed by slot: `cdrom`, `network` and `disk`. A slot that is declared is described whole.

use pve::Size;
use pve_guest::{Content, Drive, Extent, Observed, Setting, Spec, Volume, Want, keys};

use super::settings::{properties, read};
use crate::guest::hardware::lacks_option;
use crate::prelude::*;

const MAPS: [&str; 3] = ["cdrom", "disk", "network"];

pub fn inner<'a>(table: &'a Table, attribute: &str) -> Option<&'a Table> {
    table.field(attribute)?.shape.table()
}

fn deleted(state: &Value) -> impl Iterator<Item = &str> {
    state["delete"]["disk"].strings().chain(state["delete"]["network"].strings())
}

pub fn is_slot_of(attribute: &str, slot: &str) -> bool {
    let count = match (attribute, keys::family(slot)) {
        ("network", "net") => 32,
        ("cdrom" | "disk", "ide") => 4,
        ("cdrom" | "disk", "sata") => 6,
        ("cdrom" | "disk", "scsi") => 31,
        ("disk", "virtio") => 16,
        _ => 0,
    };
    keys::index(slot).is_some_and(|index| index < count)
}

pub fn validate(config: &Value) -> Result<()> {
    for attribute in MAPS {
        for (slot, _) in config[attribute].entries() {
            let uses = MAPS.iter().filter(|map| !config[**map][slot].is_null()).count()
                + deleted(config).filter(|other| *other == slot).count();
            let detail = match () {
                () if !is_slot_of(attribute, slot) => "Write a slot that a VM has for it, such as ide2, scsi0 or net0.",
                () if uses > 1 => "It is named more than once among cdrom, disk, network and delete. Keep one.",
                () => continue,
            };
            return Err(Diagnostic::error(format!("{attribute} cannot have the slot {slot:?}"), detail).at(attribute));
        }
    }
    Ok(())
}

pub fn lower(table: &Table, state: &Value, spec: &mut Spec) -> Result<()> {
    let medium = |file: &Value| Volume {
        content: Content::Medium(file.non_empty().unwrap_or("cdrom").to_owned()),
        ..Volume::default()
    };
    for (slot, cdrom) in state["cdrom"].entries() {
        spec.volumes.insert(slot.to_owned(), Want::Set(medium(&cdrom["file_id"])));
    }
    for (slot, disk) in state["disk"].entries() {
        let text = |name: &str| disk[name].non_empty().map(str::to_owned);
        let mut volume = match disk["media"].text() {
            "cdrom" => medium(disk["file"].or(&"none".into())),
            _ => Volume {
                content: text("file").map_or(Content::Own, Content::Named),
                managed: disk["file"].is_set(),
                import_from: text("import_from"),
                storage: text("datastore_id"),
                size: disk["size_gb"].as_int().map(Size::gib).map(Extent::Exactly),
                format: text("format"),
                options: properties(table, "disk", disk)?,
            },
        };
        volume.options.retain(|name, _| !lacks_option(slot, name));
        spec.volumes.insert(slot.to_owned(), Want::Set(volume));
    }
    for (slot, card) in state["network"].entries() {
        let mut properties = properties(table, "network", card)?;
        properties.retain(|name, value| name != "macaddr" || value.is_some());
        properties.entry("model".to_owned()).or_default().get_or_insert("virtio".to_owned());
        spec.settings.insert(slot.to_owned(), Want::Set(Setting::Properties(properties)));
    }
    for slot in deleted(state) {
        if keys::is_bus_slot(slot) {
            spec.volumes.insert(slot.to_owned(), Want::Absent);
        } else {
            spec.settings.insert(slot.to_owned(), Want::Absent);
        }
    }
    Ok(())
}

pub fn lift(table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    for attribute in MAPS {
        let (Some(inner), shape) = (inner(table, attribute), &state[attribute]) else {
            continue;
        };
        let belongs = |slot: &str| match (attribute, guest.drive(slot)) {
            ("cdrom", Some(drive)) => drive.is_cdrom(),
            ("disk", Some(drive)) => drive.is_data() || shape[slot].is_set(),
            _ => true,
        };
        let slots = guest.config.keys().map(String::as_str);
        let shown =
            slots.filter(|slot| (everything || shape[*slot].is_set()) && is_slot_of(attribute, slot) && belongs(slot));
        let found = Value::object(shown.map(|slot| (slot, lift_slot(inner, guest, slot, &shape[slot], everything))));
        if shape.is_set() || !found.is_zero() {
            state.set(attribute, found);
        }
    }
}

fn lift_slot(table: &Table, guest: &Observed, slot: &str, shape: &Value, everything: bool) -> Value {
    let drive = guest.drive(slot);
    Value::object(table.fields().iter().map(|field| {
        let (name, prior) = (&*field.name, &shape[&*field.name]);
        let value = match &drive {
            _ if prior.is_null() && !everything => Value::Null,
            Some(_) if lacks_option(slot, name) => prior.clone(),
            Some(drive) if field.api.unsent => read_volume(name, drive, prior),
            _ => read(field, guest, slot, Some(field.api_key()), prior),
        };
        (name, value)
    }))
}

fn read_volume(name: &str, drive: &Drive, prior: &Value) -> Value {
    match name {
        "file_id" => (&drive.volume).into(),
        "datastore_id" => drive.storage().into(),
        "size_gb" => drive.size.map(|size| size.bytes() >> 30).filter(|gib| *gib > 0).into(),
        // Block storage has one format whatever is asked for.
        "format" => drive.file_format().or(prior.as_str()).into(),
        "file" if prior.is_set() => (&drive.volume).into(),
        "media" if prior.is_set() => if drive.is_data() { "disk" } else { "cdrom" }.into(),
        _ => prior.clone(),
    }
}
