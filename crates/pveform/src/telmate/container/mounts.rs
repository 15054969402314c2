//! Root file systems and mount points, in the words of any of the container resources.

use pve_guest::{Content, Drive, Observed, Spec, Volume, Want};

use super::super::fields::{extent, shown_size, size, storage};
use super::super::slots::{Entry, Family, inner};
use crate::guest::binding;
use crate::guest::fields::trimmed;
use crate::prelude::*;

const OPTIONS: [&str; 6] = ["discard", "lazytime", "noatime", "nodev", "noexec", "nosuid"];
/// The blocks in which a mount may keep its options.
const OPTION_BLOCKS: [&str; 2] = ["mountoptions", "options"];

/// The attribute for one of `mount`'s own options.
pub fn option(name: impl Into<std::borrow::Cow<'static, str>>, key: &'static str) -> Field {
    let doc = match key {
        "discard" => "Give freed space back to the storage.",
        "lazytime" => "Write timestamps lazily.",
        "noatime" => "Do not record when files are read.",
        "nodev" => "Ignore device files.",
        "noexec" => "Refuse to run programs from it.",
        _ => "Ignore the setuid and setgid bits.",
    };
    flag(name).api(key).unsent().doc(doc)
}

pub fn mount_storage() -> Field {
    storage().doc("Storage for the volume. Changing it moves the volume, with the container stopped.")
}

/// What `proxmox_lxc` and `proxmox_lxc_disk` say of any volume.
pub fn classic_flags() -> [Field; 4] {
    let off = |name, doc| flag(name).default(false).zero_means_unset().doc(doc);
    [
        off("acl", "Turn ACLs on, whatever the file system's default."),
        off("quota", "Allow user quotas in a privileged container."),
        off("shared", "Promise that a path is the same on every node."),
        off("replicate", "Written out as false, it leaves the volume out of replication jobs."),
    ]
}

/// What they say of a mount point.
pub fn classic_fields() -> Vec<Field> {
    let own =
        [
            int("slot").local().required().range(0..=255).doc("Number of the slot: 0 for `mp0`."),
            string("mp").required().normalize(trimmed).doc("Path in the container."),
            string("volume").unsent().optional_computed().normalize(trimmed).doc(
                "Id of the volume. Written out, it attaches that volume, or with a root login that path of the node.",
            ),
            flag("backup").default(false).doc("Include the volume in backups."),
        ];
    own.into_iter().chain(classic_flags()).collect()
}

pub fn sized(required: bool) -> [Field; 2] {
    match required {
        true => [mount_storage().required(), size().required()],
        // Left out, it is whatever the volume has.
        false => [mount_storage(), size().same_if(|_, new| new.is_zero())],
    }
}

pub fn volume(entry: &Entry) -> Result<Volume> {
    let item = entry.item;
    let mut options = binding::properties(entry.table, item)?;
    if let Some((table, holder)) = option_holder(entry.table, item) {
        let is_on =
            |field: &&Field| is_option(field) && matches!(holder[&*field.name].to_string().as_str(), "true" | "1");
        let mut names: Vec<&str> = table.fields().iter().filter(is_on).map(Field::api_key).collect();
        names.sort_unstable();
        options.insert("mountoptions".to_owned(), (!names.is_empty()).then(|| names.join(";")));
    }
    // `proxmox_lxc` has a path of the node as its storage, its volume, or both.
    let path = ["host_path", "volume", "storage"]
        .into_iter()
        .find_map(|name| item[name].as_str().filter(|path| path.starts_with('/')));
    Ok(match path {
        Some(path) => Volume { content: Content::Named(path.to_owned()), options, ..Volume::default() },
        None => {
            let named = item["volume"].non_empty().filter(|_| entry.slot != "rootfs");
            let content = named.map_or(Content::Own, |name| Content::Named(name.to_owned()));
            Volume {
                content,
                storage: item["storage"].non_empty().map(str::to_owned),
                size: extent(item),
                options,
                ..Volume::default()
            }
        }
    })
}

pub fn lower(families: &[Family], table: &Table, state: &Value, spec: &mut Spec) -> Result<()> {
    for entry in families.iter().flat_map(|family| family.entries(table, state)) {
        let mut volume = volume(&entry)?;
        // A path of the node has none of these, and the list of mounts has a default for each.
        volume
            .options
            .retain(|name, _| entry.item["type"] != "bind" || !matches!(name.as_str(), "acl" | "backup" | "quota"));
        spec.volumes.insert(entry.slot, Want::Set(volume));
    }
    Ok(())
}

/// Telmate never sent `replicate = false`, its default, so only one that is written out turns replication off.
pub fn stop_replicating(spec: &mut Spec, slot: &str, written: &Value) {
    if let (Some(Want::Set(volume)), true) = (spec.volumes.get_mut(slot), written["replicate"] == false) {
        volume.options.insert("replicate".to_owned(), Some("0".to_owned()));
    }
}

pub fn lift(families: &[Family], table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    for family in families {
        if everything || (family.prefix == "rootfs" && !state[family.list][0].is_set()) {
            family.name_all(table, guest, state);
        }
        family.edit(table, state, &|entry| guest.drive(&entry.slot).map(|drive| kind(&drive)), &|entry| {
            guest.drive(&entry.slot).map(|drive| read(entry, &drive))
        });
    }
}

fn kind(drive: &Drive) -> &'static str {
    if drive.storage().is_some() { "data" } else { "bind" }
}

pub fn read(entry: &Entry, drive: &Drive) -> Value {
    let (table, prior) = (entry.table, entry.item);
    let mut item = binding::read_properties(table, &drive.properties, prior);
    let is_path = drive.storage().is_none();
    let of_volume = |name: &str, value: Value| if is_path { prior[name].clone() } else { value };
    let found = [
        ("storage", of_volume("storage", drive.storage().into())),
        ("size", of_volume("size", shown_size(drive))),
        ("host_path", is_path.then_some(&drive.volume).into()),
        ("type", kind(drive).into()),
        ("volume", (&drive.volume).into()),
        ("file", drive.name().into()),
        ("key", prior["key"].or(&prior["slot"].to_string().into()).clone()),
    ];
    for (name, value) in found.into_iter().filter(|(name, _)| table.field(name).is_some()) {
        item.set(name, value);
    }
    if item["type"] == "bind" {
        ["acl", "backup", "quota"].into_iter().for_each(|name| item.set(name, &prior[name]));
    }
    if table.field("replicate").is_some_and(|field| field.api.zero_means_unset)
        && drive.properties.get("replicate").is_none()
    {
        item.set("replicate", prior["replicate"].is_true());
    }

    let in_use: Vec<&str> = drive.properties.get("mountoptions").unwrap_or_default().split(';').collect();
    let with_options = |table: &Table, mut holder: Value| {
        for field in table.fields().iter().filter(|field| is_option(field)) {
            let on = in_use.contains(&field.api_key());
            holder.set(
                &*field.name,
                if matches!(field.shape, Shape::String) { on.then_some("true").into() } else { Value::from(on) },
            );
        }
        holder
    };
    match OPTION_BLOCKS.into_iter().find_map(|name| Some((name, inner(table, name)?))) {
        Some((name, options)) => {
            let holder = with_options(options, Value::empty());
            let shown = !prior[name].is_zero() || holder.entries().any(|(_, on)| !on.is_zero());
            item.with(name, shown.then_some([holder]))
        }
        None => with_options(table, item),
    }
}

fn is_option(field: &Field) -> bool {
    field.api.unsent && OPTIONS.contains(&field.api_key())
}

/// The table and the object that hold a mount's options, if its resource has any.
fn option_holder<'a>(table: &'a Table, item: &'a Value) -> Option<(&'a Table, &'a Value)> {
    let in_block = OPTION_BLOCKS.into_iter().find_map(|name| Some((inner(table, name)?, &item[name][0])));
    in_block.or(table.fields().iter().any(is_option).then_some((table, item)))
}
