//! `iso` and `cloudinit_cdrom_storage`, which are now entries among the disks.

use super::super::syntax::{Body, Expr, Item};
use super::Rewrite;
use super::position::next_index;

const CLOUD_INIT: &str = "cloudinit_cdrom_storage";

struct Drive {
    old_name: &'static str,
    kind: &'static str,
    new_name: &'static str,
    slot: &'static str,
}

impl Rewrite<'_> {
    pub(super) fn drives(&mut self, vm: &mut Body, had_old_disks: bool) {
        for name in ["iso", CLOUD_INIT] {
            if vm.value(name).is_none_or(Expr::is_unset) {
                vm.remove(name);
                self.renames.gone(name);
            }
        }
        let is_clone = vm.value("clone").is_some_and(|source| !source.is_unset());
        let (has_iso, has_cloud_init) = (vm.get("iso").is_some(), vm.get(CLOUD_INIT).is_some());
        // 2.9 put the cloud-init drive on ide2. 3.0.1-rc1, the first with `disks`, put it on ide3.
        let has_disks_block = vm.items().iter().any(|item| item.makes("disks"));
        let doubt = if has_iso && is_clone {
            Some("this VM has both `clone` and `iso`, and only one can have been in use")
        } else if has_cloud_init && !has_disks_block && !had_old_disks {
            Some(
                "the cloud-init drive was on ide2 in Telmate 2.9 and on ide3 later, and a clone that declares it must declare its other disks",
            )
        } else if has_cloud_init && has_iso && !has_disks_block {
            Some("Telmate 2.9 put both the ISO and the cloud-init drive on ide2")
        } else {
            None
        };
        let cloud_init_slot = if has_disks_block { "ide3" } else { "ide2" };
        for drive in [
            Drive { old_name: "iso", kind: "cdrom", new_name: "iso", slot: "ide2" },
            Drive { old_name: CLOUD_INIT, kind: "cloudinit", new_name: "storage", slot: cloud_init_slot },
        ] {
            let Some(line) = vm.get(drive.old_name).map(|item| item.line) else {
                continue;
            };
            let outcome = match doubt {
                Some(doubt) => Err(doubt),
                None if has_disks_block => self.add_to_disks_block(vm, &drive),
                None => self.add_disk_block(vm, &drive),
            };
            if let Err(reason) = outcome {
                self.findings.by_hand(
                    line,
                    format!("`{}` is now a disk of type \"{}\", but {reason}.", drive.old_name, drive.kind),
                );
            }
        }
        if had_old_disks && is_clone && !has_iso && !has_cloud_init {
            self.keep_inherited_cloud_init(vm);
        }
    }

    fn add_disk_block(&mut self, vm: &mut Body, drive: &Drive) -> Result<(), &'static str> {
        if uses_slot(vm, drive.slot) {
            return Err("another disk is in its slot");
        }
        match next_index(vm, "disk") {
            Some(index) => self.renames.moved(drive.old_name, format!("disk[{index}].{}", drive.new_name)),
            None => self.renames.lost(drive.old_name),
        }
        let setting = take_setting(vm, drive);
        append_disk(vm, drive.slot, drive.kind, setting);
        Ok(())
    }

    fn add_to_disks_block(&mut self, vm: &mut Body, drive: &Drive) -> Result<(), &'static str> {
        let mut changed = vm.clone();
        let setting = take_setting(&mut changed, drive);
        let dynamic = "its place in `disks` is dynamic";
        let disks = changed.block_mut("disks").ok_or(dynamic)?;
        if !disks.items().iter().any(|item| item.makes("ide")) {
            disks.insert(0, Item::block("ide", Body::of([])));
        }
        let ide = disks.block_mut("ide").ok_or(dynamic)?;
        if ide.items().iter().any(|item| item.makes(drive.slot)) {
            return Err("another disk is in its slot");
        }
        ide.push(Item::block(drive.slot, Body::of([Item::block(drive.kind, Body::of(setting))])));
        *vm = changed;
        self.renames
            .moved(drive.old_name, format!("disks[0].ide[0].{}[0].{}[0].{}", drive.slot, drive.kind, drive.new_name));
        Ok(())
    }

    /// 2.9 left a template's cloud-init drive alone. Today a clone loses what it does not declare.
    fn keep_inherited_cloud_init(&mut self, vm: &mut Body) {
        let is_cloud_init =
            |item: &&Item| ["ipconfig0", "ciuser", "cipassword", "cicustom", "sshkeys"].contains(&item.name.as_str());
        let Some(line) = vm.items().iter().find(is_cloud_init).map(|item| item.line) else {
            return;
        };
        if vm.changed() && !uses_slot(vm, "ide2") {
            append_disk(vm, "ide2", "ignore", None);
            self.findings.check(line, "new clones keep the template's cloud-init drive only if it is on ide2. If it is elsewhere, change the slot of the `ignore` disk.");
        }
    }
}

fn uses_slot(vm: &Body, slot: &str) -> bool {
    vm.blocks("disk").any(|(_, disk)| disk.value("slot").and_then(Expr::string) == Some(slot))
}

fn take_setting(vm: &mut Body, drive: &Drive) -> Option<Item> {
    let mut setting = vm.take(drive.old_name)?;
    setting.name = drive.new_name.into();
    Some(setting)
}

/// After the other disks, whose indexes references rely on.
fn append_disk(vm: &mut Body, slot: &str, kind: &str, setting: Option<Item>) {
    let head = [("slot", slot), ("type", kind)].map(|(name, value)| Item::attribute(name, Expr::constant(value)));
    let last = vm.items().iter().rposition(|item| item.makes("disk"));
    let index = last.map_or(vm.items().len(), |last| last + 1);
    vm.insert(index, Item::block("disk", Body::of(head.into_iter().chain(setting))));
}
