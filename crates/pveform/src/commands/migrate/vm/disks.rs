//! The `disk` blocks of Telmate 2.9, whose `type` was the bus and whose position was the slot.

use super::super::syntax::{Body, Expr};
use super::Rewrite;
use super::position::{Device, devices};

/// Each bus, with its number of slots.
const BUSES: [(&str, i64); 4] = [("ide", 4), ("sata", 6), ("scsi", 31), ("virtio", 16)];

const RENAMED: [(&str, &str); 11] = [
    ("aio", "asyncio"),
    ("mbps_rd", "mbps_r_concurrent"),
    ("mbps_rd_max", "mbps_r_burst"),
    ("mbps_wr", "mbps_wr_concurrent"),
    ("mbps_wr_max", "mbps_wr_burst"),
    ("iops_rd", "iops_r_concurrent"),
    ("iops_rd_max", "iops_r_burst"),
    ("iops_rd_max_length", "iops_r_burst_length"),
    ("iops_wr", "iops_wr_concurrent"),
    ("iops_wr_max", "iops_wr_burst"),
    ("iops_wr_max_length", "iops_wr_burst_length"),
];

const SPLIT_LIMIT: &str = "Limit reading and writing separately.";
const NAMED_VOLUME: &str = "For a host device use `passthrough` and `disk_file`; otherwise drop it.";

/// Settings with no equivalent, each with advice.
const RETIRED: [(&str, &str); 8] = [
    ("mbps", SPLIT_LIMIT),
    ("iops", SPLIT_LIMIT),
    ("iops_max", SPLIT_LIMIT),
    ("iops_max_length", SPLIT_LIMIT),
    ("volume", NAMED_VOLUME),
    ("file", NAMED_VOLUME),
    ("media", "Use `type = \"cdrom\"` or `type = \"cloudinit\"`."),
    ("import_from", "Drop it if the disk exists."),
];

impl Rewrite<'_> {
    /// Says whether the VM had such blocks.
    pub(super) fn disks(&mut self, vm: &mut Body) -> bool {
        let mut old = devices(vm, "disk", self.lists);
        old.retain(|disk| is_old(disk.body));
        for disk in &mut old {
            match slot(disk).and_then(|slot| obstacle(disk.body).map_or(Ok(slot), Err)) {
                Ok(slot) => self.disk(disk, slot),
                Err(reason) => self.findings.by_hand(disk.line, reason),
            }
        }
        for (name, new) in RENAMED {
            self.renames.moved(format!("disk.{name}"), new);
        }
        self.renames.reshaped("disk.ssd", "emulatessd");
        for name in RETIRED.map(|(name, _)| name).into_iter().chain(["storage_type"]) {
            self.renames.gone(format!("disk.{name}"));
        }
        if !old.is_empty() {
            self.renames.reshaped("disk.type", "slot");
            for name in ["slot", "iothread", "discard", "replicate"] {
                self.renames.reshaped(format!("disk.{name}"), name);
            }
        }
        !old.is_empty()
    }

    fn disk(&mut self, Device { body: disk, line, .. }: &mut Device, slot: Expr) {
        for name in RETIRED.map(|(name, _)| name).into_iter().chain(["storage_type"]) {
            disk.remove(name);
        }
        if named_slot(disk).is_none() {
            if disk.value("slot").is_some_and(|slot| slot.literal.is_none()) {
                self.findings.check(
                    *line,
                    "`slot` now follows the block's position, as Telmate 2.9 did whatever the expression gave.",
                );
            }
            disk.remove("slot");
            disk.rename("type", "slot");
            disk.set("slot", slot);
        } else if disk.value("type").is_some_and(|kind| kind.literal.is_none() || bus(kind).is_some()) {
            disk.remove("type");
        }
        for (old, new) in RENAMED {
            disk.rename(old, new);
        }
        disk.rename("ssd", "emulatessd");
        for name in ["emulatessd", "iothread"] {
            convert(disk, name, |flag| match flag.literal {
                Some(_) => Expr::constant(flag.integer().is_some_and(|flag| flag > 0) || flag.is_true()),
                None => Expr::code(format!("tonumber({}) == 1", flag.hcl)),
            });
        }
        convert(disk, "discard", |mode| match mode.literal {
            Some(_) => Expr::constant(mode.string() == Some("on") || mode.is_true()),
            None => Expr::code(format!("{} == \"on\"", mode.operand())),
        });
        if let Some(size) = disk.value("size").and_then(Expr::string).and_then(plain_size) {
            disk.set("size", Expr::constant(size));
        }
        // 2.9 sent neither this nor any zero, and so got Proxmox's defaults: backed up, replicated.
        if disk.value("cache").and_then(Expr::string) == Some("none") {
            disk.remove("cache");
        }
        for name in ["backup", "replicate"] {
            let Some(flag) = disk.value(name).and_then(Expr::integer) else {
                continue;
            };
            if flag == 0 {
                self.findings.check(
                    *line,
                    format!("`{name} = 0` never reached Proxmox, so it becomes `true`. Write `false` to turn it off."),
                );
            }
            disk.set(name, Expr::constant(true));
        }
        match disk.value("replicate").map(|flag| &flag.literal) {
            Some(Some(flag)) if flag.is_boolean() => return,
            Some(None) => self
                .findings
                .check(*line, "`replicate` becomes `true`, which the disk was whatever the expression gave."),
            _ => {}
        }
        disk.set("replicate", Expr::constant(true));
    }
}

fn is_old(disk: &Body) -> bool {
    let mut old_names = RENAMED.iter().chain(&RETIRED).map(|(name, _)| *name).chain(["ssd", "storage_type"]);
    disk.value("slot").is_none_or(|slot| slot.integer().is_some())
        || disk.value("type").is_some_and(|kind| bus(kind).is_some())
        || old_names.any(|name| disk.get(name).is_some())
}

fn bus(kind: &Expr) -> Option<(&'static str, i64)> {
    BUSES.into_iter().find(|(name, _)| kind.string() == Some(name))
}

/// A slot in today's form, which someone has already worked out.
fn named_slot(disk: &Body) -> Option<&Expr> {
    disk.value("slot").filter(|slot| BUSES.iter().any(|(bus, _)| slot.hcl.starts_with(&format!("\"{bus}"))))
}

/// Disks were counted across buses: a `virtio` block after a `scsi` one was `virtio1`.
fn slot(disk: &Device) -> Result<Expr, String> {
    if let Some(slot) = named_slot(disk.body) {
        return Ok(slot.clone());
    }
    let no_bus =
        "this disk's `type` names no bus. Write its `slot`, such as \"scsi0\", and today's names for its settings.";
    let kind = disk.body.value("type").ok_or(no_bus)?;
    let index = disk.position.expr().hcl;
    let constant = disk.position.constant();
    if let Some(written) = disk.body.value("slot").and_then(Expr::integer).filter(|&written| Some(written) != constant)
    {
        return Err(format!(
            "this disk says `slot = {written}`, but Telmate 2.9 went by its position, {index}. See where the VM has it, and write that `slot`, such as \"scsi{written}\"."
        ));
    }
    match (bus(kind), constant) {
        (Some((bus, slots)), Some(index)) if index >= slots => {
            Err(format!("this disk would be {bus}{index}, which does not exist."))
        }
        (Some((bus, _)), Some(index)) => Ok(Expr::constant(format!("{bus}{index}"))),
        (Some((bus, _)), None) => Ok(Expr::code(format!("\"{bus}${{{index}}}\""))),
        (None, _) if kind.literal.is_some() => Err(no_bus.into()),
        (None, Some(index)) => Ok(Expr::code(format!("\"${{{}}}{index}\"", kind.hcl))),
        (None, None) => Ok(Expr::code(format!("\"${{{}}}${{{index}}}\"", kind.hcl))),
    }
}

fn obstacle(disk: &Body) -> Option<String> {
    let matters = |value: &Expr| !value.is_unset() && value.integer() != Some(0) && value.string() != Some("disk");
    if let Some((name, advice)) = RETIRED.iter().find(|(name, _)| disk.value(name).is_some_and(matters)) {
        return Some(format!("this disk's `{name}` has no equivalent. {advice}"));
    }
    let mut pairs = RENAMED.iter().chain(&[("ssd", "emulatessd")]);
    if let Some((old, new)) = pairs.find(|(old, new)| disk.get(old).and(disk.get(new)).is_some()) {
        return Some(format!("this disk has both `{old}` and `{new}`. Keep one."));
    }
    let size = disk.value("size")?.string()?;
    plain_size(size).is_none().then(|| {
        format!("the size \"{size}\" is not a whole number of K, M, G or T. Write the size that the disk has.")
    })
}

/// 2.9 also took `10GB`.
fn plain_size(size: &str) -> Option<String> {
    let size = size.trim_end_matches('B');
    size.trim_end_matches(['K', 'M', 'G', 'T']).parse::<u64>().ok().map(|_| size.into())
}

fn convert(disk: &mut Body, name: &str, new: impl Fn(&Expr) -> Expr) {
    if let Some(value) = disk.value(name).map(new) {
        disk.set(name, value);
    }
}
