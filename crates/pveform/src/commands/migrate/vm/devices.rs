//! `network` and `usb` blocks, which were numbered by position and now carry an `id`.

use super::super::syntax::{Body, Expr, Item};
use super::Rewrite;
use super::position::{Device, devices};

impl Rewrite<'_> {
    pub(super) fn networks(&mut self, vm: &mut Body) {
        for mut nic in devices(vm, "network", self.lists) {
            let was_numbered = number(&mut nic);
            // -1 used to mean untagged, and is a common default for a module's variable.
            match nic.body.value("tag") {
                Some(tag) if tag.integer().is_some_and(|tag| tag < 0) => nic.body.remove("tag"),
                Some(tag) if tag.literal.is_none() && was_numbered => {
                    nic.body.set("tag", Expr::code(format!("max(0, coalesce({}, 0))", tag.hcl)));
                }
                _ => {}
            }
            if nic.body.value("macaddr").and_then(Expr::string) == Some("repeatable") {
                self.findings.by_hand(
                    nic.line,
                    "`macaddr = \"repeatable\"` is gone. Write the address that the NIC has, or leave it out.",
                );
            }
        }
    }

    pub(super) fn usb_devices(&mut self, vm: &mut Body) {
        for mut usb in devices(vm, "usb", self.lists) {
            // A SPICE port is now a block that names no device.
            if number(&mut usb) && usb.body.value("host").and_then(Expr::string) == Some("spice") {
                usb.body.remove("host");
            }
        }
    }
}

/// Gives a device its position as `id`, and says whether it lacked one.
fn number(device: &mut Device) -> bool {
    let lacks_id = device.body.get("id").is_none();
    if lacks_id {
        device.body.insert(0, Item::attribute("id", device.position.expr()));
    }
    lacks_id
}
