//! The `restore` block, by which a guest of either kind is made from a backup.

use pve_guest::{Archive, Kind, Origin};

use crate::guest::fields::{trimmed, volume_id};
use crate::prelude::*;

pub fn field() -> Field {
    let fields = [
        volume_id("file_id").local().required().length(3..=512).replace().doc("The backup, such as `local:backup/vzdump-qemu-100-2026_01_31-02_00_00.vma.zst`. Changing it replaces the guest."),
        string("datastore_id").local().normalize(trimmed).doc("Storage that the volumes are restored to. By default the one that they were on."),
        flag("unique").local().default(true).doc("Give the guest new MAC addresses, so that it can run beside the original."),
    ];
    block("restore", fields)
        .local()
        .api("restore")
        .conflicts_with("clone")
        .doc("Makes the guest from a backup. Whatever is not written here stays as the backup has it.")
}

pub fn origin(kind: Kind, planned: &Value) -> Option<Origin> {
    let restore = &planned["restore"][0];
    Some(Origin::Backup(Archive {
        kind,
        volume: restore["file_id"].non_empty()?.to_owned(),
        storage: restore["datastore_id"].non_empty().map(str::to_owned),
        unique: restore["unique"] != false,
    }))
}
