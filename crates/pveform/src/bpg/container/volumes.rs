//! The root file system and the mount points, to and from the engine's volumes.
//!
//! Only mount points that the state names are read, so those that others add are never shown, and never removed.

use pve::Size;
use pve_guest::{Content, Drive, Extent, Observed, Spec, Volume, Want};

use super::mounts::{self, Source};
use super::{inner, silence};
use crate::guest::binding::{self, Silence};
use crate::guest::fields::trimmed;
use crate::prelude::*;

const ROOT_GIB: u32 = 4;
const ROOT_STORAGE: &str = "local";

pub fn fields() -> Vec<Field> {
    let common = || {
        vec![
            flag("acl").default(false).doc("Turn POSIX ACLs on."),
            flag("quota").default(false).doc("Turn user quotas on. Needs a privileged container."),
            list(string("mount_options").normalize(trimmed))
                .api("mountoptions")
                .unordered()
                .joined(";")
                .doc("Options of the mount, such as `noatime`."),
            string("path_in_datastore").local().computed().doc("Full id of the volume, or the path on the node."),
        ]
    };
    let root = [
        string("datastore_id")
            .unsent()
            .default(ROOT_STORAGE)
            .normalize(trimmed)
            .without_commas()
            .doc("Storage for the volume. Changing it moves the volume, with the container stopped."),
        int("size").unsent().default(ROOT_GIB).range(0..).doc("Size in GiB, which can only grow."),
        flag("replicate")
            .default(false)
            .doc("Include the volume in replication jobs. Proxmox does so until this goes from true to false."),
    ];
    let mount = [
        string("volume").unsent().required().normalize(trimmed).length(1..=4096).doc(
            "A storage, for a volume of `size` there; the id of an existing volume; or a path on the node, which needs a root login.",
        ),
        string("path").api("mp").required()
            .normalize(|path| format!("/{}", path.trim().trim_matches('/')))
            .doc("Where it appears in the container."),
        string("size").unsent().default("")
            .normalize(|text| mounts::parse_size(text).map_or(trimmed(text), |size| size.to_string()))
            .check(|text| match text.non_empty().map(mounts::parse_size) {
                Some(None) => Err("It must be a size, such as 512M, 10G or 1T.".to_owned()),
                _ => Ok(()),
            })
            .doc("Size of the volume, such as `10G`, which can only grow."),
        string("slot").local().computed().doc("Proxmox's name for the mount point, such as `mp0`."),
        flag("backup").default(false).doc("Include the volume in backups."),
        flag("read_only").api("ro").default(false).doc("Mount it read-only."),
        flag("replicate").default(true).doc("Include the volume in replication jobs."),
        flag("shared").default(false).doc("The path is the same on every node, so the container may migrate."),
    ];
    vec![
        block("disk", common().into_iter().chain(root).collect::<Table>()).unsent().api("rootfs")
            .doc("The root file system. Left out, a new container gets 4 GiB on `local`, and it is then left alone."),
        blocks("mount_point", common().into_iter().chain(mount).collect::<Table>()).unsent().max_items(256).doc(
            "A further volume or a directory of the node, known by its volume or else its path. Removing the block keeps the volume as unused.",
        ),
    ]
}

/// What is left out of `disk` never moves a clone's volume, or shrinks any.
pub fn adjust_root(plan: &mut Plan) {
    let (config, prior) = (&plan.config["disk"], &plan.prior["disk"]);
    if config.is_zero() {
        return plan.planned.set("disk", prior);
    }
    let is_clone = silence(&plan.planned) != Silence::Default;
    let [root] = plan.planned.items_mut("disk") else {
        return;
    };
    let grown = prior[0]["size"].as_int() > Some(ROOT_GIB);
    let unseen = plan.prior.is_set() && prior.is_zero();
    for (name, kept) in [("datastore_id", is_clone), ("size", is_clone || grown || unseen)] {
        if kept && config[0][name].is_null() {
            root.set(name, prior[0][name].or(&Value::Unknown));
        }
    }
    if root["datastore_id"] != prior[0]["datastore_id"] {
        root.set("path_in_datastore", Value::Unknown);
    }
}

/// Migrating and converting to a template rename volumes.
pub fn forget_names(plan: &mut Plan) {
    if ["node_name", "template"].iter().all(|name| plan.planned[*name] == plan.prior[*name]) {
        return;
    }
    for block in ["disk", "mount_point"] {
        for volume in plan.planned.items_mut(block) {
            volume.set("path_in_datastore", Value::Unknown);
        }
    }
}

pub fn lower(table: &Table, state: &Value, earlier: &Value, spec: &mut Spec) -> Result<()> {
    let (root, root_table) = (&state["disk"][0], inner(table, "disk"));
    // Without the block this is the same before and after an update, and so only shapes a new container.
    let unwritten = root.is_null() && silence(state) == Silence::Default;
    if root.is_set() || unwritten {
        let root = if unwritten { &root_table.with_defaults(Value::empty()) } else { root };
        let was = &earlier["disk"][0];
        let size = root["size"].as_int().map(Size::gib);
        let lenient = has_nominal_size(state) && (was.is_null() || has_nominal_size(earlier));
        let volume = Volume {
            storage: root["datastore_id"].non_empty().map(str::to_owned),
            size: size.map(if lenient { Extent::AtLeast } else { Extent::Exactly }),
            ..with_options(root_table, root, was, &["acl", "replicate"])?
        };
        // bpg takes its absence for false, where Proxmox takes it for true.
        if root["replicate"].is_true() && !was["replicate"].is_true() {
            spec.spelled_out.insert("rootfs.replicate");
        }
        spec.volumes.insert("rootfs".to_owned(), Want::Set(volume));
    }

    for mount in state["mount_point"].items() {
        let slot = mount["slot"].non_empty();
        let was = earlier["mount_point"].items().iter().find(|was| slot.is_some() && was["slot"] == mount["slot"]);
        let mut volume = with_options(inner(table, "mount_point"), mount, was.unwrap_or(&Value::Null), &["acl"])?;
        match Source::of(mount) {
            Source::Storage(storage) => volume.storage = Some(storage.to_owned()),
            Source::Named(name) => volume.content = Content::Named(name.to_owned()),
        }
        volume.size = mounts::size(mount).map(Extent::Exactly);
        match slot {
            Some(slot) => drop(spec.volumes.insert(slot.to_owned(), Want::Set(volume))),
            None => spec.mounts.push(volume),
        }
    }
    Ok(())
}

/// bpg takes a clone's default size for whatever size its source has.
fn has_nominal_size(state: &Value) -> bool {
    silence(state) == Silence::Inherited && state["disk"][0]["size"].as_int() == Some(ROOT_GIB)
}

/// The `reluctant` flags mean more to Proxmox when false than when absent, so false is sent only to undo true.
fn with_options(table: &Table, block: &Value, earlier: &Value, reluctant: &[&str]) -> Result<Volume> {
    let mut options = binding::properties(table, block)?;
    options.retain(|name, _| {
        !reluctant.contains(&name.as_str()) || block[name.as_str()].is_true() || earlier[name.as_str()].is_true()
    });
    Ok(Volume { options, ..Volume::default() })
}

pub fn lift(table: &Table, guest: &Observed, state: &mut Value, everything: bool) {
    let prior = &state["disk"][0];
    if let Some(drive) = guest.drive("rootfs").filter(|_| everything || prior.is_set()) {
        let mut root = read_options(inner(table, "disk"), &drive, prior)
            .with("datastore_id", drive.storage().unwrap_or_default())
            .with("size", drive.size.map(|size| size.bytes() >> 30));
        if has_nominal_size(state) {
            root.set("size", ROOT_GIB);
        }
        if drive.properties.get("replicate").is_none() {
            root.set("replicate", prior["replicate"].is_true());
        }
        state.set("disk", [root]);
    }

    let shown = mounts::find(guest, state["mount_point"].items(), everything);
    let table = inner(table, "mount_point");
    let mounts: Value = shown.iter().map(|(prior, drive)| lift_mount(table, guest, drive, prior)).collect();
    state.set("mount_point", mounts);
}

fn lift_mount(table: &Table, guest: &Observed, drive: &Drive, prior: &Value) -> Value {
    let owned = |drive: &Drive| drive.owner() == Some(guest.place.id);
    let describes = match Source::of(prior) {
        Source::Storage(storage) => drive.storage() == Some(storage),
        // Proxmox renames the container's own volumes as it sees fit.
        Source::Named(name) => {
            let named = Drive::parse(guest.place.kind, &drive.slot, name);
            owned(&named) && owned(drive) && named.storage() == drive.storage()
        }
    };
    // The size of somebody else's volume is theirs to manage.
    let size = match drive.size {
        Some(size) if prior.is_null() || owned(drive) && mounts::size(prior).is_some_and(|had| had != size) => {
            size.to_string()
        }
        _ => prior["size"].text().to_owned(),
    };
    read_options(table, drive, prior)
        .with("volume", if describes { prior["volume"].text() } else { &drive.volume })
        .with("size", size)
        .with("slot", &drive.slot)
}

fn read_options(table: &Table, drive: &Drive, prior: &Value) -> Value {
    binding::read_properties(table, &drive.properties, prior).with("path_in_datastore", &drive.volume)
}
